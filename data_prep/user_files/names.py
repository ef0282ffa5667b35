"""Match the names that users type to the names in their files."""

import difflib
import re
import unicodedata
from collections.abc import Sequence
from itertools import count

from data_prep import DataError

_PERSON = (
    "user|usr|customer|cust|client|consumer|visitor|member|patient|person|subject|participant"
    "|respondent|account|acct|device|cookie|employee|student|player|buyer|shopper|subscriber"
    "|household|guest|driver|rider|passenger|borrower|donor|contact|anonymous|anon|distinct"
    "|kunden?|nutzer|benutzer|besucher|mitglieds?|patienten|personen|teilnehmer|mitarbeiter"
    "|gera?e?te?|konto|cliente|usuario|utente|paciente|paziente|persona|pessoa|dispositivo"
    "|utilisateur|visiteur|personne|appareil|klant|gebruiker|kund|klienta?|uzytkownika?|musteri"
    "|клиента?|пользовател[ья]|用户|客户|会员|设备|顧客|会員|고객"
)
_ID = (
    "id|uid|uuid|guid|identifier|identifiant|key|no|nr|num|number|nummer|numero|code|codigo|codice"
    "|cod|ref|hash|name|email|serial|token|номер|код|编号|番号|번호"
)
_PERSON_ID = re.compile(
    rf".*({_PERSON})(pseudo|unique|anonymous)?({_ID})(hash|hashed)?|({_PERSON})"
    rf"|({_ID}|n)(de|del|du|do)?({_PERSON})"
    r"|id|uid|uuid|guid|browserid|email(address)?|login|imei|idfa|idfv|gaid|msisdn|mrn|ssn"
)


def name_key(name: str) -> str:
    """Normalise a name, so that `User ID`, `user_id` and `userid` match."""
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFKC", name)).casefold()


def words(name: str) -> str:
    """Return a name as lower-case words: `OrderDate` and `order_date` are `order date`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def find_all(name: str, names: Sequence[str], what: str = "column") -> list[int]:
    """Return the positions of `name`. An exact match wins over another case or spacing."""
    exact = [position for position, other in enumerate(names) if other == name.strip()]
    keys = [name_key(other) for other in names]
    if found := exact or [position for position, key in enumerate(keys) if key == name_key(name)]:
        return found
    near = difflib.get_close_matches(name_key(name), keys, n=3)
    hint = f" Nearest: {listing([names[keys.index(key)] for key in near])}." if near else ""
    raise DataError(f"There is no {what} {name!r}.{hint} The {what}s found: {listing(names)}.")


def find(name: str, names: Sequence[str], what: str = "column") -> int:
    first, *others = find_all(name, names, what)
    if others:
        raise DataError(
            f"The name {name!r} is repeated: {what}s {first + 1} and {others[0] + 1} both have "
            "it. Rename one of them."
        )
    return first


def distinct(names: Sequence[str]) -> list[str]:
    """Make the names distinct: the second `rooms` becomes `rooms (2)`."""
    taken, result = set(names), []
    for position, name in enumerate(names):
        if names.index(name) < position:
            name = next(x for n in count(2) if (x := f"{name} ({n})") not in taken)
            taken.add(name)
        result.append(name)
    return result


def is_identifier(name: str) -> bool:
    return bool(re.search(r"(?i:(^|[\W_])(id|uid|uuid))$|[a-z]I[dD]$|^(?i:userid)$", name))


def is_person_id(name: str) -> bool:
    """Whether a column of this name identifies a person, a customer or a device."""
    letters = unicodedata.normalize("NFKD", name.casefold())
    # Accents are dropped with the separators; NFC puts Korean syllables together again.
    key = unicodedata.normalize("NFC", re.sub(r"[\W_]+", "", letters))
    return bool(_PERSON_ID.fullmatch(key))


def listing(names: Sequence[str], limit: int = 30) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(quoted(name) for name in names[:limit]) + more


def quoted(text: str) -> str:
    """Quote a file's text for a message: short, and with control characters spelled out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")
