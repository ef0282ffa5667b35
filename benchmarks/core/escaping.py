"""Keep users' text as text in markdown, LaTeX, spreadsheets and the terminal."""

import re
import sys
import unicodedata

_MARKDOWN_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# An underscore between two letters or digits starts no emphasis, so snake_case stays readable.
_MARKDOWN_INLINE = re.compile(r"[\\`*\[\]|~$&<>]|(?<![^\W_])_|_(?![^\W_])")
_MARKDOWN_BLOCK_START = re.compile(r"^(#|[-+](?= )|[-=](?=[-=]{2}))")
_MARKDOWN_NUMBERED_ITEM = re.compile(r"^(\d+)([.)] )")

_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a table row, these would be read as arguments of the \\ before them.
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "±": r"$\pm$",
        **{
            letter: rf"$\{unicodedata.name(letter).split()[-1].lower().replace('lamda', 'lambda')}$"
            for letter in "αβγδεζηθικλμνξπρστυφχψω"
        },
        "×": r"$\times$",
        "²": r"$^{2}$",
        "−": "$-$",
        "→": r"$\rightarrow$",
        "↑": r"$\uparrow$",
        "↓": r"$\downarrow$",
        "†": r"$\dagger$",
        "–": "--",
    }
)

_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
_PLAIN_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?%?")
_DIRECTION_OVERRIDES = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def markdown(text: str) -> str:
    """Return `text` on one line, safe in a markdown paragraph, heading or table cell."""
    escaped = _MARKDOWN_INLINE.sub(
        lambda match: _MARKDOWN_ENTITIES.get(match[0], "\\" + match[0]), _one_line(text)
    )
    escaped = _MARKDOWN_BLOCK_START.sub(r"\\\1", escaped)
    return _MARKDOWN_NUMBERED_ITEM.sub(r"\1\\\2", escaped)


def latex(text: str) -> str:
    """Return `text` on one line for LaTeX's text mode, with the reports' symbols as commands."""
    return _one_line(text).translate(_LATEX)


def csv_cell(text: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula.

    Plain numbers such as -0.5 and +1.2% are unchanged. Quoting is left to the CSV writer.
    """
    if _PLAIN_NUMBER.fullmatch(text):
        return text
    if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_STARTS):
        return "'" + text
    return text


def terminal(text: str) -> str:
    r"""Spell out control characters (\x1b, \n), so that `text` cannot move or recolour output.

    Print the result as plain text: through rich, that takes `markup=False` or `rich.text.Text`.
    """
    return "".join(
        character.encode("unicode_escape").decode("ascii") if _is_control(character) else character
        for character in text
    )


def _one_line(text: str) -> str:
    return "".join(" " if _is_control(character) else character for character in text)


def _is_control(character: str) -> bool:
    category = unicodedata.category(character)
    return category in ("Cc", "Cs", "Zl", "Zp") or character in _DIRECTION_OVERRIDES


def say(*lines: str) -> None:
    """Print progress or notes on standard error, which leaves standard output to the result."""
    print(*map(terminal, lines), sep="\n", file=sys.stderr, flush=True)
