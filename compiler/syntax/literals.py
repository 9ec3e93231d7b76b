"""Converts the text of a name, a string or a number to its value."""

import re
from unicodedata import normalize

from ..limits import MAX_NAME_CHARACTERS, MAX_NUMBER, MAX_NUMBER_CHARACTERS
from .errors import ParseError, stray_character

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "e": "\x1b", "s": " ", "0": "\0", "\n": ""}
_SPECIAL = re.compile(r"\\u(?:([0-9a-fA-F]{4})|\{([0-9a-fA-F]{1,6})\})|\\(.)|#\{", re.DOTALL)


def word(text: str, start: int) -> str:
    """A name, bare or in quotes. It is in NFC, so that one spelling is one name however the file was saved."""
    if text[0] == '"':
        name = string(text, start)
    elif text.isascii():
        name = text
    else:
        for index, character in enumerate(text.rstrip("?!")):
            if not f"_{character}".isidentifier():
                raise stray_character(character, start + index)
        name = normalize("NFC", text)
    if len(name) > MAX_NAME_CHARACTERS:
        message = f"this name is longer than the limit of {MAX_NAME_CHARACTERS} characters"
        raise ParseError(message, start, start + len(text), "shorten it", code="limit")
    return name


def string(text: str, start: int) -> str:
    """The value of a string, given with its quotes."""
    for found in _SPECIAL.finditer(text):
        _refuse_unreadable(found, start)
    body = _dedented(text) if text.startswith('"""') else text[1:-1]
    return _SPECIAL.sub(_unescaped, normalize("NFC", body))


def number(text: str, start: int) -> int | float:
    """The value of a number. A whole number is an `int` however it was written, so that `1` and `1.0` give one plan."""
    end, digits = start + len(text), text.lstrip("-")
    if digits[0] == "0" and digits[1:2].isdigit():
        raise ParseError("a number cannot begin with 0", start, end, "group digits with `_`, as in `1_000`")
    if len(text) <= MAX_NUMBER_CHARACTERS:
        value = int(text) if digits.replace("_", "").isdigit() else float(text)
        vanished = value == 0 and digits.lower().partition("e")[0].strip("0._")
        if abs(value) <= type(value)(MAX_NUMBER) and not vanished:
            return int(value) if abs(value) < 2**53 and value == int(value) else value
    hint = f"a number lies within ±{MAX_NUMBER:.0e} and has at most {MAX_NUMBER_CHARACTERS} characters"
    raise ParseError("this number is out of range", start, end, hint, code="limit")


def _dedented(heredoc: str) -> str:
    """As in Elixir, the indentation of the closing quotes is taken off every line."""
    *lines, last = heredoc[:-3].split("\n")[1:]
    margin, tail = (last, "") if last.isspace() else ("", last)
    return "".join(line.removeprefix(margin) + "\n" for line in lines) + tail


def _refuse_unreadable(found: re.Match[str], offset: int) -> None:
    start, end = offset + found.start(), offset + found.end()
    if found[0] == "#{":
        hint = "write the text out, or pass the value itself, as in `input.name`; `\\#{` gives these two characters"
        raise ParseError("strings have no `#{…}` interpolation", start, end, hint, code="outside_subset")
    if code := found[1] or found[2]:
        if int(code, 16) > 0x10FFFF or 0xD800 <= int(code, 16) <= 0xDFFF:
            raise ParseError(f"`{found[0]}` is not a character", start, end, "write one escape, as in `\\u{1F600}`")
    elif found[3] not in _ESCAPES and found[3] not in "\"\\#'/":
        raise ParseError(f"unknown escape `{found[0]}`", start, end, "write `\\\\` for a backslash")


def _unescaped(found: re.Match[str]) -> str:
    code = found[1] or found[2]
    return chr(int(code, 16)) if code else _ESCAPES.get(found[3], found[3] or found[0])
