"""Mends a conversation that a provider or its client would refuse, on its way to the model and not in the state."""

from collections.abc import Sequence
from typing import Any

from .tools import malformed_answers


def acceptable(messages: Sequence[Any]) -> list[Any]:
    """Each malformed call has a result, and no text has half a surrogate pair, which a client cannot encode."""
    mended = []
    for turn, message in enumerate(messages):
        fields = getattr(message, "__dict__", {})
        texts = {name: fields[name] for name in ("content", "tool_calls", "invalid_tool_calls") if fields.get(name)}
        mended.append(message if (clean := _encodable(texts)) == texts else message.model_copy(update=clean))
        if "invalid_tool_calls" in texts:
            mended += malformed_answers(messages, turn)
    return mended


def _encodable(value: Any) -> Any:
    if type(value) is str:
        return value if value.isascii() else value.encode(errors="replace").decode()
    if type(value) is dict:
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if type(value) is list else value
