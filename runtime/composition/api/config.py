"""Config given in Python, to stored constants and back. What must not or cannot be stored stays in this process."""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from cc2.compiler.model import expressions as ex
from cc2.runtime.observability.redaction import Redactor

from .errors import InvalidSpec

MAX_CONFIG_DEPTH = 32

_SECRET_KEY = re.compile(
    r"secret|passw|passphrase|credential|apikey"
    r"|(^|_)(token|pwd|pass|auth|authorization|bearer|cookie|dsn|signature|key|keys)$"
)
_PLAIN_KEY = re.compile(r"(^|_)(sort|primary|foreign|partition|cache|public|group|routing|idempotency)_keys?$")
_PASSWORD_IN_TEXT = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@|\b(?:password|pwd|token|secret|api_?key|access_token)=([^&;\s]+)", re.IGNORECASE
)
_AFTER_SCHEME = re.compile(r"(?:bearer|basic|token) +(\S+)", re.IGNORECASE)


def looks_secret(key: str) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", key).lower()
    return bool(_SECRET_KEY.search(words)) and not _PLAIN_KEY.search(words)


class ConfigEncoder:
    """Turns values into constants, and collects in `held` those that the store does not get.

    A withheld value is named by its place alone. A digest of the value itself would let a reader of the store guess it.
    """

    def __init__(self, redactor: Redactor) -> None:
        self.held: dict[str, object] = {}
        self._redactor = redactor
        # What is withheld is part of a revision's content, so it must not depend on what else this process has seen.
        self._own_secrets = Redactor()

    def constants(self, owner: str, values: Mapping[str, object]) -> dict[str, ex.Expression]:
        # The first pass finds the secrets, so that the second withholds any other value that repeats one.
        for key, value in values.items():
            self._under(key, value, (owner,))
        return {key: self._under(key, value, (owner,)) for key, value in values.items()}

    def _under(self, key: str, value: object, place: tuple[str, ...]) -> ex.Expression:
        if looks_secret(key) and not isinstance(value, bool | ex.Secret | None):
            return self._secret(value, (*place, key))
        return self._constant(value, (*place, key))

    def _secret(self, value: Any, place: tuple[str, ...]) -> ex.Expression:
        if _is_container(value, place):
            return self._container(value, place, lambda key, item, at: self._secret(item, (*at, key)))
        if isinstance(value, ex.Secret):
            return value
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        if hasattr(value, "get_secret_value"):
            text = value.get_secret_value()
        if isinstance(text, str):
            for spelling in (text, *_passwords(text), *_AFTER_SCHEME.findall(text)):
                self._learn(spelling)
        return self._withhold(value, place)

    def _constant(self, value: Any, place: tuple[str, ...]) -> ex.Expression:
        kind = type(value)
        if value is None:
            return ex.Nil()
        if kind is bool:
            return ex.Truth(value)
        if kind is int or (kind is float and math.isfinite(value)):
            return ex.Number(value)
        if kind is ex.Secret:
            return ex.Secret(value.name)
        if kind is str:
            passwords = list(_passwords(value))
            for password in passwords:
                self._learn(password)
            return self._withhold(value, place) if passwords or self._own_secrets.reveals(value) else ex.Text(value)
        if _is_container(value, place):
            return self._container(value, place, self._under)
        return self._secret(value, place) if hasattr(value, "get_secret_value") else self._withhold(value, place)

    def _container(
        self, value: Any, place: tuple[str, ...], convert: Callable[[str, Any, tuple[str, ...]], ex.Expression]
    ) -> ex.Expression:
        if isinstance(value, dict):
            keys = tuple(sorted(value))
            return ex.MapOf(keys, tuple(convert(key, value[key], place) for key in keys))
        return ex.ListOf(tuple(convert(str(index), item, place) for index, item in enumerate(value)))

    def _learn(self, secret: str) -> None:
        self._redactor.add(secret)
        self._own_secrets.add(secret)

    def _withhold(self, value: object, place: tuple[str, ...]) -> ex.Withheld:
        name = sha256(repr(place).encode()).hexdigest()[:24]
        self.held[name] = value
        return ex.Withheld(name)


def _is_container(value: object, place: tuple[str, ...]) -> bool:
    if len(place) > MAX_CONFIG_DEPTH:
        raise InvalidSpec(f"{place[0]}: {place[1]} is nested more than {MAX_CONFIG_DEPTH} deep, or contains itself")
    if type(value) is dict:
        return all(type(key) is str for key in value)
    return type(value) in (list, tuple)


def _passwords(text: str) -> Iterator[str]:
    for match in _PASSWORD_IN_TEXT.finditer(text):
        password = match[1] or match[2]
        yield from (password, unquote(password))


def python_value(node: ex.Expression, hidden: Callable[[ex.Secret | ex.Withheld], object]) -> Any:
    """`hidden` gives what stands for a secret or a withheld value."""
    match node:
        case ex.Truth() | ex.Number() | ex.Text():
            return node.value
        case ex.ListOf():
            return [python_value(item, hidden) for item in node.items]
        case ex.MapOf():
            return {key: python_value(item, hidden) for key, item in zip(node.keys, node.items, strict=True)}
        case ex.Secret() | ex.Withheld():
            return hidden(node)
    return None


def references(config: Mapping[str, ex.Expression]) -> Iterator[tuple[str, ex.Secret | ex.Withheld]]:
    """Each value that the config names but does not hold, with the key that it stands under."""
    for key, value in config.items():
        yield from ((key, part) for part in ex.walk(value) if isinstance(part, ex.Secret | ex.Withheld))


def fingerprint(value: object) -> Hashable:
    """Equal for withheld values that count as the same: plain ones by value, and objects by identity."""
    if isinstance(value, str | bytes | int | float):
        return sha256(repr(value).encode()).digest()
    try:
        return hash(value), value
    except TypeError:
        return id(value)
