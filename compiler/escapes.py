"""Writes as an escape each character that cannot be seen or that reorders others, so that text reads as what it is.

The escapes are JSON's, so JSON text keeps its value. Pages, the command line and notices all use this one definition.
"""

import json
import re
import unicodedata
from collections.abc import Iterator

# Controls, format characters, surrogates, private use, and every space and separator.
_UNSEEN_CATEGORIES = {"Cc", "Cf", "Cs", "Co", "Zs", "Zl", "Zp"}
# Letters, marks and unassigned characters that are drawn as nothing or as a blank: fillers and variation selectors.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2065\u2800\u3164\ufe00-\ufe0f\uffa0\ufff0-\ufff8"
    r"\U000e0000-\U000e0fff]"
)
_JOINERS = "\u200c\u200d"
_EMOJI_STYLES = "\ufe0e\ufe0f"
# Latin, Greek and Cyrillic come before this code point, and no joiner changes how they look.
_FIRST_JOINING = 0x0590
# The flags of England, Scotland and Wales are the only emoji that are written with tag characters.
_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"gb{code}\x7f") for code in ("eng", "sct", "wls")
)
_SUSPECT = re.compile(rf"{_FLAGS}|[#*0-9]\ufe0f\u20e3|[^ -~]")
_LAYOUT = re.compile(r"(\r?\n|\t)")


def spelt_out(line: str) -> str:
    """The text on one line, with every unseen character as an escape such as `\\u202e`."""
    return "".join(piece for piece, _ in pieces(line))


def spelt_out_lines(text: str) -> str:
    """As `spelt_out`, but line breaks and tabs stay."""
    return "".join(piece for piece, _ in pieces_of_lines(text))


def pieces(line: str) -> Iterator[tuple[str, bool]]:
    """The parts of `spelt_out(line)`, each with whether it is an escape."""
    start = 0
    is_plain = line.isprintable() and not _BLANK.search(line)
    for found in () if is_plain else _SUSPECT.finditer(line):
        if len(found[0]) == 1 and _is_unseen(found[0]) and not _belongs(line, found.start()):
            yield line[start : found.start()], False
            yield (f"\\u{ord(found[0]):04x}" if found[0].isascii() else json.dumps(found[0])[1:-1]), True
            start = found.end()
    yield line[start:], False


def pieces_of_lines(text: str) -> Iterator[tuple[str, bool]]:
    for number, part in enumerate(_LAYOUT.split(text)):
        yield from [(part, False)] if number % 2 else pieces(part)


def _is_unseen(character: str) -> bool:
    return unicodedata.category(character) in _UNSEEN_CATEGORIES or bool(_BLANK.match(character))


def _belongs(line: str, at: int) -> bool:
    """Whether the character is part of how its neighbours are written, as in Persian, Hindi, Japanese and emoji."""
    before, character, after = line[at - 1 : at], line[at], line[at + 1 : at + 2]
    if character in _EMOJI_STYLES:
        return not before.isascii() and not _is_unseen(before) and unicodedata.category(before)[0] in "SPC"
    if character in _JOINERS:
        follows_style = at > 0 and before in _EMOJI_STYLES and _belongs(line, at - 1)
        return (_can_join(before) or follows_style) and _can_join(after)
    return character == "\u3000" and _can_join(before) and _can_join(after)


def _can_join(character: str) -> bool:
    return bool(character) and ord(character) >= _FIRST_JOINING and not _is_unseen(character)
