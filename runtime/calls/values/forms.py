"""The one JSON form of a call's arguments, which rules judge, reviewers see and certificates keep.

It is read from the attributes of the very objects that the tool gets. Serializers, serialization aliases and
`exclude=` describe some other view of a model, so none of them takes part.
"""

import copy
import dataclasses
import math
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from numbers import Integral
from pathlib import PurePath
from typing import Any, NamedTuple, NewType
from uuid import UUID
from zoneinfo import ZoneInfo

from pydantic import (
    AnyUrl,
    BaseModel,
    MongoDsn,
    NameEmail,
    NatsDsn,
    PostgresDsn,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
)
from pydantic_core import MultiHostUrl, Url, to_jsonable_python

from cc2.compiler.semantics import EXACT_FLOATS, MAX_DEPTH, MAX_INTEGER_BITS
from cc2.runtime.observability import MASK, SHORTEST_SECRET

from .storable import dumps

# The objects that the tool gets. They may hold secrets, and need not be JSON.
RawArguments = NewType("RawArguments", dict[str, Any])
# Their JSON form with secrets in clear, which only the gate sees.
JudgedArguments = NewType("JudgedArguments", dict[str, Any])
# That form with secrets masked. A step and a certificate take no other.
StoredArguments = NewType("StoredArguments", dict[str, Any])

SEQUENCES = (list, tuple, deque)
SETS = (set, frozenset)

_SCALARS = (str, bool, int, float, type(None))
_SECRETS = (SecretStr, SecretBytes, Secret)
_URLS = (AnyUrl, PostgresDsn, MongoDsn, NatsDsn, Url, MultiHostUrl)
_ADDRESSES = (IPv4Address, IPv6Address, IPv4Network, IPv6Network)
_WRITTEN_AS_STR = (UUID, PurePath, ZoneInfo, NameEmail, complex, *_URLS, *_ADDRESSES)
_MOST_DIGITS = int(MAX_INTEGER_BITS * math.log10(2))


class NoJsonForm(ValueError):
    """A value that JSON cannot represent exactly. `path` leads to it."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path)} {self.args[0]}".strip()


class TooDeep(ValueError):
    """A value that is nested past the limit."""

    def __init__(self) -> None:
        super().__init__(f"a value is nested more than {MAX_DEPTH} deep")


class JsonForm(NamedTuple):
    """The JSON form of a call's arguments.

    `masked` has a mask for each value of one of Pydantic's secret types, and `secrets` the texts behind them.
    """

    judged: JudgedArguments
    masked: dict[str, Any]
    secrets: list[str]


class RecordFields(NamedTuple):
    """The attributes of a model or a dataclass. `defaulted` names those that no caller has set."""

    values: dict[str, Any]
    defaulted: Collection[str]


def form_of(arguments: Mapping[str, Any], defaulted: Collection[str] = ()) -> JsonForm:
    """The arguments as JSON, less any default with no form, such as a client. Raises `NoJsonForm` or `TooDeep`."""
    secrets: list[Any] = []

    def revealed(secret: Any) -> Any:
        secrets.append(value := _form(secret.get_secret_value(), 0, revealed))
        # What masks cannot find again would be stored in clear, so rules do not get it.
        return value if _can_be_masked(value) else None

    judged = _entries(arguments, defaulted, 0, revealed)
    masked = _entries(arguments, defaulted, 0, _masked) if secrets else judged
    return JsonForm(JudgedArguments(judged), masked, list(filter(_can_be_masked, secrets)))


def masked_form(value: Any) -> Any:
    """The form of one value, with secrets masked."""
    return _form(value, 0, _masked)


def same_form(left: Any, right: Any) -> bool:
    """Whether rules would see the two values as the same."""
    if left is right:
        return True
    try:
        forms = [form_of({"": value}) for value in (left, right)]
    except ValueError:
        return False
    # Secrets that rules do not get cannot be told apart here.
    return all(form.judged is form.masked or form.secrets for form in forms) and dumps(forms[0]) == dumps(forms[1])


def fields_of(value: Any) -> RecordFields | None:
    """The attributes of a model or a dataclass, and None for any other value."""
    if isinstance(value, BaseModel):
        model, extra = type(value), value.model_extra or {}
        values = {name: item for name, item in vars(value).items() if name in model.model_fields}
        values |= {name: getattr(value, name) for name in model.model_computed_fields}
        # The tool reads a property of the model, whatever an extra field of that name says.
        if twice := [name for name in extra if name in values or _is_own_attribute(model, name)]:
            raise NoJsonForm(f"gives {min(twice)} twice")
        return RecordFields(values | extra, values.keys() - value.model_fields_set)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = [field for field in dataclasses.fields(value) if hasattr(value, field.name)]
        values = {field.name: getattr(value, field.name) for field in fields}
        if getattr(value, "__pydantic_config__", {}).get("extra") == "allow":
            values = vars(value) | values
        return RecordFields(values, [field.name for field in fields if values[field.name] is field.default])
    if hasattr(type(value), "__fields_set__"):
        # A model of Pydantic 1, which LangChain's tools may still take.
        return RecordFields(dict(value), dict(value).keys() - value.__fields_set__)
    return None


def _is_own_attribute(model: type[BaseModel], name: str) -> bool:
    return hasattr(model, name) and not hasattr(BaseModel, name)


def entries_of(value: Any) -> Mapping[str, Any] | None:
    """The parts of a value whose form is a map, under their keys in that form."""
    if isinstance(value, Mapping):
        return {_key_text(key): item for key, item in value.items()}
    fields = fields_of(value)
    return fields and fields.values


def detached(value: Any, depth: int = 0) -> Any:
    """A copy that shares no container, model or dataclass with the value, so nobody can change it once it is judged."""
    if (kind := type(value)) in _SCALARS or isinstance(value, Enum):
        return value
    if depth >= MAX_DEPTH:
        raise TooDeep
    if kind is dict:
        return {key: detached(item, depth + 1) for key, item in value.items()}
    # Pydantic validates an `Iterable` only as it is read, which would be after the verdict.
    if kind is list or (isinstance(value, Iterator) and kind.__name__ == "ValidatorIterator"):
        return [detached(item, depth + 1) for item in value]
    if isinstance(value, tuple):
        items = [detached(item, depth + 1) for item in value]
        return kind(items) if kind is tuple else tuple.__new__(kind, items) if hasattr(kind, "_fields") else value
    if isinstance(value, list | deque | MutableMapping):
        other = copy.copy(value)
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            other[key] = detached(item, depth + 1)
        return other
    if isinstance(value, set | bytearray):
        return copy.copy(value)
    if (fields := fields_of(value)) is None:
        return value
    other = copy.copy(value)
    extra = getattr(other, "model_extra", None) or {}
    for name, item in fields.values.items():
        if name in extra:
            extra[name] = detached(item, depth + 1)
        elif name not in getattr(kind, "model_computed_fields", ()):
            object.__setattr__(other, name, detached(item, depth + 1))
    return other


def _form(value: Any, depth: int, secret: Callable[[Any], Any]) -> Any:
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        if value.bit_length() > MAX_INTEGER_BITS:
            raise NoJsonForm(f"is a number of more than {MAX_INTEGER_BITS} bits")
        return value
    if kind is float:
        if not math.isfinite(value):
            raise NoJsonForm(f"is {value}, which is not a finite number")
        return value
    if depth >= MAX_DEPTH:
        raise TooDeep
    if isinstance(value, Enum):
        return _form(value.value, depth + 1, secret)
    if isinstance(value, Mapping):
        return _entries(value, (), depth, secret)
    if isinstance(value, SEQUENCES + SETS):
        items = [_form(item, depth + 1, secret) for item in value]
        return sorted(items, key=dumps) if isinstance(value, SETS) else items
    if isinstance(value, _SECRETS):
        return secret(value)
    if isinstance(value, RootModel):
        return _form(value.root, depth + 1, secret)
    if (fields := fields_of(value)) is not None:
        return _entries(fields.values, fields.defaulted, depth, secret)
    return _form(_scalar(value), depth, secret)


def _entries(
    entries: Mapping[Any, Any], defaulted: Collection[str], depth: int, secret: Callable[[Any], Any]
) -> dict[str, Any]:
    forms: dict[str, Any] = {}
    for key, item in entries.items():
        name = key if type(key) is str else _key_text(key)
        if name in forms:
            raise NoJsonForm("has two keys that are written alike")
        try:
            forms[name] = _form(item, depth + 1, secret)
        except NoJsonForm as error:
            if name not in defaulted:
                error.path.insert(0, name)
                raise
    return forms


def _key_text(key: Any) -> str:
    form = masked_form(key)
    return form if type(form) is str else str(form)


def _scalar(value: Any) -> str | int | float:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, float):
        return float(value)
    if isinstance(value, Decimal | Fraction):
        return _exact(value)
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return str(to_jsonable_python(value))
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, re.Pattern):
        return _scalar(value.pattern)
    if isinstance(value, _WRITTEN_AS_STR):
        return str(value)
    raise NoJsonForm(f"holds a {type(value).__name__}, which has no JSON form")


def _exact(number: Decimal | Fraction) -> str | int | float:
    """Rounding could carry an amount under a limit, so one with too many digits for a float stays text."""
    if isinstance(number, Decimal):
        if not number.is_finite():
            raise NoJsonForm(f"is {number}, which is not a finite number")
        if abs(number.adjusted()) > _MOST_DIGITS:
            return str(number)
    ratio = Fraction(number)
    if ratio.denominator == 1:
        return ratio.numerator
    return float(ratio) if abs(ratio) < EXACT_FLOATS and Fraction(repr(float(ratio))) == ratio else str(number)


def _masked(_: Any) -> str:
    return MASK


def _can_be_masked(form: Any) -> bool:
    return type(form) is str and len(form) >= SHORTEST_SECRET
