import difflib
from collections.abc import Collection


class UserError(Exception):
    """A request that cannot be met. The message names the cause and the fix."""


def unknown(what: str, name: str, known: Collection[str]) -> UserError:
    nearest = difflib.get_close_matches(name.lower(), known, n=1)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    return UserError(f"There is no {what} {name!r}.{hint} Choose from: {', '.join(known)}.")
