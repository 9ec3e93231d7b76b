"""Functions of text. Each reads its arguments in NFC, as comparisons do."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache
from typing import Any

from ..values import Amount, text
from ..work import WorkLimitExceeded, within_limit
from .functions import function
from .record import Parameter

_DECIMAL = re.compile(r"[-+]?(?:[0-9]{1,1000}(?:\.[0-9]{1,1000})?|\.[0-9]{1,1000})(?:[eE][-+]?[0-9]{1,3})?")
# At worst, RE2 runs each instruction of a pattern for each character. This many make one step.
_INSTRUCTIONS_A_STEP = 256
# What it takes RE2 to find that a pattern is too large.
_STEPS_OF_A_BAD_PATTERN = 50_000


def string(name: str, fault: Callable[[Any], tuple[str, str] | None] | None = None) -> Parameter:
    return Parameter(name, types=("string",), fault=fault)


def in_nfc(compute: Callable[..., Any]) -> Callable[..., Any]:
    """The function of strings in NFC as one of any strings."""
    return lambda *strings: None if None in (normal := list(map(text, strings))) else compute(*normal)


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> Any:
    """The compiled pattern, or RE2's words for what is wrong with it."""
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors, options.never_capture, options.max_mem = False, True, 2**20
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        return str(error.args[0].decode(errors="replace"))
    except UnicodeError:
        return "it holds half of a character"


def _matches(whole: str, pattern: str) -> bool | None:
    with suppress(UnicodeError):
        if not isinstance(compiled := _compiled(pattern), str):
            return compiled.fullmatch(whole) is not None
    return None


def _steps_of_match(whole: str, pattern: str) -> int:
    compiled = _compiled(text(pattern) or "")
    if isinstance(compiled, str):
        return _STEPS_OF_A_BAD_PATTERN
    return 4 + int(compiled.programsize) * (len(whole) + _INSTRUCTIONS_A_STEP // 4) // _INSTRUCTIONS_A_STEP


def _likely_matches(pattern: str) -> Iterator[str]:
    """Strings that may match: the least that RE2 finds possible, and the pattern with a letter for each wildcard."""
    if not isinstance(compiled := _compiled(pattern), str):
        with suppress(Exception):
            yield from (
                least for size in (8, 40) if (least := compiled.possiblematchrange(size)[0].decode()).isprintable()
            )
        yield re.sub(r"\\(\W)", r"\1", re.sub(r"(?:(?<!\\)\.|\\[wS]|\[[^]]*\])[*+]", "a", pattern))


def _fault_of_pattern(pattern: str) -> tuple[str, str] | None:
    if not isinstance(fault := _compiled(text(pattern) or ""), str):
        return None
    hint = "write RE2's syntax, which has no look-around or back-reference; `\\\\` before a sign means the sign itself"
    return f"is not a pattern ({fault[:100]})", hint


def _number(written: str) -> Amount | None:
    with suppress(WorkLimitExceeded):
        if _DECIMAL.fullmatch(written):
            return within_limit(Fraction(written))
    return None


STRINGS = (
    function(
        "downcase",
        string("text"),
        result="string",
        doc="The string in lower case, by Unicode's rules for no particular language.",
        example="downcase(args.email)",
        # Not in NFC, which would hide from `contains` a sign that is followed by a combining stroke.
        compute=str.lower,
        try_also=lambda text: [text.upper(), text.lower()],
    ),
    function(
        "trim",
        string("text"),
        result="string",
        doc="The string without white space at either end.",
        example="trim(args.name)",
        compute=str.strip,
        try_also=lambda text: [f" {text}"],
    ),
    function(
        "split",
        string("text"),
        string("by", lambda by: None if by else ("is empty", 'split by a separator, such as `","`')),
        result="list",
        items="string",
        doc="The parts of the string between the separators, empty ones included.",
        example='split(args.tags, ",")',
        unknown=("has an empty separator", 'split by one such as `","`'),
        steps=lambda whole, by: whole.count(by),
        compute=in_nfc(lambda whole, by: whole.split(by) if by else None),
        try_also=lambda by: [by.join("ab"), by.join("abc")],
    ),
    function(
        "matches",
        string("text"),
        string("pattern", _fault_of_pattern),
        result="boolean",
        doc="Whether the whole string matches the regular expression, in RE2's syntax. `.` matches no line break.",
        example='matches(args.id, "[A-Z][0-9]+")',
        unknown=("has a pattern or a text that RE2 cannot read", "correct the pattern"),
        steps=_steps_of_match,
        compute=in_nfc(_matches),
        try_also=_likely_matches,
    ),
    function(
        "number",
        string("text"),
        result="number",
        doc="The number that the string spells in decimal digits. A space, a comma or a unit makes it unknown.",
        example="number(args.price)",
        unknown=("is given text that is not a decimal number", 'write digits, as in `"-12.50"`'),
        steps=lambda written: 8 + min(len(written), 1000),
        compute=_number,
    ),
)
