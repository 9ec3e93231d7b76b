"""Splits items into the classes that shared keys connect."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


def connected(items: Sequence[T], keys_of: Callable[[T], Iterable[Hashable]]) -> list[list[T]]:
    """Two items are in one class if they have a key in common, or through others that do. Their order is kept."""
    keys = [list(keys_of(item)) for item in items]
    holders: dict[Hashable, list[int]] = defaultdict(list)
    for index, found in enumerate(keys):
        for key in found:
            holders[key].append(index)
    classes, placed = [], set()
    for first in range(len(items)):
        if first not in placed:
            placed.add(first)
            reached = [first]
            for index in reached:
                news = {other for key in keys[index] for other in holders.pop(key, ())} - placed
                placed |= news
                reached += news
            classes.append([items[index] for index in sorted(reached)])
    return classes
