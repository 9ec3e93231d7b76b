"""A thread-safe cache that drops the least recently used item."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from ..forks import PROCESS_LOCK

T = TypeVar("T")


class LruCache(Generic[T]):
    """Holds up to `size` items."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._items: OrderedDict[Hashable, T] = OrderedDict()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._items

    def take(self, key: Hashable) -> T | None:
        with PROCESS_LOCK:
            return self._items.pop(key, None)

    def put(self, key: Hashable, item: T) -> T:
        with PROCESS_LOCK:
            self._items[key] = item
            if len(self._items) > self._size:
                self._items.popitem(last=False)
        return item

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        with PROCESS_LOCK:
            if key in self._items:
                self._items.move_to_end(key)
                return self._items[key]
        return self.put(key, make())
