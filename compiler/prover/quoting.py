"""Quotes source text in messages."""

from dataclasses import replace

from ..model import Clause, Fact
from ..semantics import show_clause

_MAX_QUOTE_LENGTH = 120


def quoted(text: str | Clause) -> str:
    """The text or clause in backticks, cut short if it is long."""
    if isinstance(text, Clause):
        text = show_clause(replace(text, condition=Fact(text.label)) if text.label else text)
    return f"`{text}`" if len(text) <= _MAX_QUOTE_LENGTH else f"`{text[:_MAX_QUOTE_LENGTH].rsplit(' ', 1)[0]} …`"
