"""Turns the value of a graph's channel into an entry of a checkpoint log, and back.

A list is stored item by item, so that the log can tell which items are new.
"""

from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from .. import _compat
from .serializer import packed, unpacked

# The first item of an entry says what the rest are.
_WHOLE, _ITEMS = b"whole", b"items"
_IMMUTABLE = frozenset((str, int, float, bool, bytes, type(None)))


class _Packed(NamedTuple):
    """A message, its bytes, and a copy of its fields as they were when it had those bytes."""

    message: BaseMessage
    data: bytes
    fields: list[Any]

    def is_current(self) -> bool:
        try:
            return self.fields == [vars(self.message), self.message.__pydantic_extra__]
        except Exception:
            # A node has put in something that cannot be compared, such as an array.
            return False


class ChannelCodec:
    """The codec of one channel. It remembers the messages that it last saw, and converts only those that are new.

    Nodes change messages in place, so a message that is the same object must also still have the same fields.
    """

    def __init__(self, serde: SerializerProtocol) -> None:
        self._serde = serde
        self._messages: list[_Packed] = []

    def encode(self, value: Any, before: list[bytes]) -> list[bytes]:
        """`before` is the channel's entry in the parent checkpoint."""
        if isinstance(value, _compat.TranscriptWrite):
            # It is read back as a plain list, which a TranscriptChannel takes.
            added = (packed(self._serde, entry.value) for entry in value.entries)
            return [_ITEMS, *before[1 : value.base + 1], *added]
        # A list of numbers is more likely a vector than a history.
        if type(value) is not list or (value and isinstance(value[0], int | float)):
            return [_WHOLE, packed(self._serde, value)]
        known = {id(each.message): each for each in self._messages}
        entry, self._messages = [_ITEMS], []
        for item in value:
            if (seen := known.get(id(item))) is not None and seen.is_current():
                self._messages.append(seen)
                entry.append(seen.data)
            else:
                entry.append(packed(self._serde, item))
                self._remember(item, entry[-1])
        return entry

    def decode(self, entry: list[bytes]) -> Any:
        if entry[0] == _WHOLE:
            return unpacked(self._serde, entry[1])
        known = {each.data: each for each in self._messages}
        items, self._messages = [], []
        for data in entry[1:]:
            # Popped, so that equal messages do not become one object.
            if (seen := known.pop(data, None)) is not None and seen.is_current():
                self._messages.append(seen)
                items.append(seen.message)
            else:
                items.append(unpacked(self._serde, data))
                self._remember(items[-1], data)
        return items

    def _remember(self, item: Any, data: bytes) -> None:
        if isinstance(item, BaseMessage):
            try:
                self._messages.append(_Packed(item, data, _copied([vars(item), item.__pydantic_extra__])))
            except TypeError:
                return


def _copied(value: Any) -> Any:
    """A deep copy of plain data. Raises TypeError for anything else, as a change inside that might not show."""
    if type(value) is dict:
        return {key: item if type(item) in _IMMUTABLE else _copied(item) for key, item in value.items()}
    if type(value) is list:
        return [item if type(item) in _IMMUTABLE else _copied(item) for item in value]
    raise TypeError
