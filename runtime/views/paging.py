"""Cursor paging of long lists."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

PAGE_SIZE = 25


@dataclass(frozen=True, slots=True)
class Page(Generic[T]):
    """One page of a list. `next` is the cursor of the following page, or None on the last."""

    items: list[T]
    next: str | None


def paged(found: Sequence[T], size: int, cursor: Callable[[T], object]) -> Page[T]:
    """Cuts a page from `found`. Fetch one more than `size`, which tells whether another page follows."""
    return Page(list(found[:size]), str(cursor(found[size - 1])) if len(found) > size else None)
