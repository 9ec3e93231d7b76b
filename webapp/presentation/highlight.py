"""Colours .cc2 text, even text that does not parse. JSON is close enough to share the rules."""

import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from markupsafe import Markup, escape

_KEYWORDS = (
    "agent behavior broadcast budget capability choose coalition common_knowledge compose defmodule deliberate do "
    "emit_event end ensure environment escalate expect fact floor given govern hard metadata optional owns pipeline "
    "plugin prefer provider requires rule scope sequence shield soft test use view"
)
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
            "operator": r"\|>|&|[<>=!]=|=>|[<>]|(?:and|or|not|in)\b",
            "call": r"\w++[?!]?(?=\()",
            "keyword": rf"(?:{_KEYWORDS.replace(' ', '|')})\b",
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
    """The same lines of a program are drawn again on every live update."""
    return _remembered(line) if len(line) <= 200 else highlight(line)


_remembered = lru_cache(maxsize=4096)(highlight)


def highlight_text(text: str) -> Markup:
    return Markup("\n").join(map(highlight, text.split("\n")))
