"""Syntax highlighting of .cc2 text, even text that does not parse. JSON is close enough to share the rules."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from markupsafe import Markup, escape

from cc2.compiler.checking import FORMS
from cc2.compiler.semantics import BUILTINS

_KEYWORDS = "|".join([*FORMS, "do", "end"])
_SYMBOLS = (each.symbol or each.name for each in BUILTINS.values() if each.notation in ("prefix", "infix"))
_OPERATORS = sorted(dict.fromkeys(_SYMBOLS), key=len, reverse=True)
_WORD_OPERATORS = "|".join(name for name in _OPERATORS if name.isalpha())
_SIGN_OPERATORS = "|".join(re.escape(name) for name in _OPERATORS if not name[0].isalpha())
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_TOKEN = re.compile(
    "|".join(
        f"(?P<{kind}>{pattern})"
        for kind, pattern in {
            "comment": r"\#.*",
            "atom": rf"(?<![\w\"]):(?:\w++[?!]?|{_STRING})|&\w++/\d+",
            "key": rf"(?:\w++[?!]?|{_STRING}):(?!\S)",
            "string": _STRING,
            "number": r"\d[\d_]*+(?:\.\d++)?(?:[eE][-+]?\d++)?(?!\w)|(?:true|false|nil|null)\b",
            "operator": rf"\|>|&|=>|<-(?!\d)|{_SIGN_OPERATORS}|(?:{_WORD_OPERATORS})\b",
            "call": r"\w++[?!]?(?=\()",
            "keyword": rf"(?:{_KEYWORDS})\b",
            "plain": r"\w++(?:\.\w++)*+",
        }.items()
    )
)


def highlight(line: str, marked: Sequence[tuple[int, int]] = ()) -> Markup:
    """One line as HTML, with the `marked` ranges of characters wrapped in <mark>."""
    kinds: dict[int, str | None] = {0: None, len(line): None}
    for token in _TOKEN.finditer(line):
        if token.lastgroup != "plain":
            kinds[token.start()], kinds[token.end()] = token.lastgroup, None
    edges = {min(edge, len(line)) for pair in marked for edge in pair}
    pieces, kind = [], None
    for start, end in pairwise(sorted(edges.union(kinds))):
        kind = kinds.get(start, kind)
        piece = str(escape(line[start:end]))
        if kind:
            piece = f'<span class="t-{kind}">{piece}</span>'
        pieces.append(f"<mark>{piece}</mark>" if any(low <= start < high for low, high in marked) else piece)
    return Markup("".join(pieces))


def highlight_source(line: str) -> Markup:
    """`highlight` with a cache, since the same lines of a program are drawn again on every live update."""
    return _cached_highlight(line) if len(line) <= 200 else highlight(line)


_cached_highlight = lru_cache(maxsize=4096)(highlight)


def highlight_text(text: str) -> Markup:
    return Markup("\n").join(map(highlight, text.split("\n")))
