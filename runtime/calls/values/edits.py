"""Relates the arguments that a reviewer saw or wrote to those that the tool will get."""

import dataclasses
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import lru_cache
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, BaseModel, PydanticUserError, RootModel, TypeAdapter

from cc2.runtime.observability import MASK

from .forms import SEQUENCES, SETS, entries_of, masked_form
from .storable import dumps

# The types whose values can be written in several ways. Their names are stored with waiting calls.
_TYPES: Mapping[str, type] = {
    "decimal": Decimal,
    "datetime": datetime,
    "date": date,
    "time": time,
    "duration": timedelta,
    "url": AnyUrl,
    "uuid": UUID,
    "path": PurePath,
}
_adapter: Callable[[Any], TypeAdapter[Any]] = lru_cache(maxsize=256)(TypeAdapter)


def types_in(value: Any) -> Any:
    """Where the value holds a set or one of those types, as JSON, so that `normalized` needs no tool at hand."""
    if value is None or isinstance(value, str | int | float):
        return None
    if isinstance(value, RootModel):
        return types_in(value.root)
    if isinstance(value, SEQUENCES + SETS):
        items = next(filter(None, map(types_in, value)), None)
        return ["set", items] if isinstance(value, SETS) else items and ["list", items]
    if (entries := entries_of(value)) is not None:
        return {name: types for name, item in entries.items() if (types := types_in(item))} or None
    return next((name for name, kind in _TYPES.items() if isinstance(value, kind)), None)


def normalized(value: Any, types: Any) -> Any:
    """JSON as a person wrote it, spelt as the form of the same value is: `"12.50"` for a Decimal becomes 12.5."""
    match types, value:
        case dict(), dict():
            return {name: normalized(item, types.get(name)) for name, item in value.items()}
        case ["list", inner], list():
            return [normalized(item, inner) for item in value]
        case ["set", inner], list():
            items = {dumps(form): form for form in (normalized(item, inner) for item in value)}
            return [items[text] for text in sorted(items)]
        case str(), _ if types in _TYPES:
            with suppress(ValueError):
                return masked_form(_adapter(_TYPES[types]).validate_python(value))
    return value


def altered(before: Any, after: Any, *, losses: bool) -> bool:
    """Whether a value in one form differs in the other. Keys may be added, and lost too unless `losses` count."""
    if isinstance(before, dict) and isinstance(after, dict):
        return any(altered(item, after[key], losses=losses) if key in after else losses for key, item in before.items())
    if isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        return any(altered(*pair, losses=losses) for pair in zip(before, after, strict=True))
    return bool(before != after)


def restore_defaults(value: Any, seen: Any) -> None:
    """Sets what a `default_factory` made inside the value, such as a fresh id, back to what the reviewer has seen."""
    if isinstance(value, RootModel):
        restore_defaults(value.root, seen)
    elif isinstance(value, SEQUENCES) and isinstance(seen, list):
        for pair in zip(value, seen, strict=False):
            restore_defaults(*pair)
    elif isinstance(seen, dict) and (entries := entries_of(value)):
        made = _made_by_factories(value)
        for name in entries.keys() & seen.keys():
            restore_defaults(item := entries[name], seen[name])
            if name in made and MASK not in dumps(seen[name]):
                # If it cannot be put back the forms differ, and the call waits again.
                with suppress(ValueError, PydanticUserError):
                    if masked_form(item) != seen[name] and not isinstance(item, (Mapping, *SEQUENCES, *SETS)):
                        object.__setattr__(value, name, _adapter(type(item)).validate_python(seen[name]))


def _made_by_factories(value: Any) -> set[str]:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields.items()
        return {name for name, field in fields if field.default_factory} - value.model_fields_set
    if dataclasses.is_dataclass(value):
        return {field.name for field in dataclasses.fields(value) if field.default_factory is not dataclasses.MISSING}
    return set()
