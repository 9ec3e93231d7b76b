"""Serializes records as JSON, whatever values a tool has put into them."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

from litestar import Response

T = TypeVar("T")


class Json(Response[T]):
    """A JSON response. It leaves out a record's private fields, which are those kept out of its repr."""

    def render(self, content: Any, media_type: str, enc_hook: Any = None) -> bytes:
        return json.dumps(_plain(content), separators=(",", ":")).encode()


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value) if field.repr}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
