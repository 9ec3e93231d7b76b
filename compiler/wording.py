"""Helpers for the wording of error messages."""

from collections.abc import Iterable, Sequence

from .limits import MAX_NAME_CHARACTERS


def nearest(word: str, candidates: Iterable[str]) -> str | None:
    """The candidate that the word is most likely a misspelling of, whatever its case, if any is near enough."""
    from difflib import get_close_matches

    by_folded = {candidate.casefold(): candidate for candidate in candidates}
    found = get_close_matches(word[:MAX_NAME_CHARACTERS].casefold(), by_folded, n=1, cutoff=0.7)
    return by_folded[found[0]] if found else None


def with_article(noun: str) -> str:
    return f"an {noun}" if noun[0] in "aeiou" else f"a {noun}"


def alternatives(words: Sequence[str]) -> str:
    """As in "a, b or c"."""
    return " or ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))
