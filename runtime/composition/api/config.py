"""Converts plugin config given in Python to stored constants, and back.

A value that looks secret, or that is not JSON, is withheld: the store gets a placeholder, and the value stays in this
process.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from hashlib import sha256
from typing import Any
from urllib.parse import unquote

from cc2.compiler.model import expressions as ex
from cc2.errors import InvalidSpec
from cc2.runtime.observability import Redactor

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
    """Whether a config key, such as `api_key` or `accessToken`, suggests that its value is a secret."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+", "_", key).lower()
    return bool(_SECRET_KEY.search(words)) and not _PLAIN_KEY.search(words)


class ConfigEncoder:
    """Encodes config values as constants, and collects in `withheld` the values that must not be stored.

    A placeholder is a hash of the value's position. A hash of the value itself would let a reader of the store guess
    it.
    """

    def __init__(self, redactor: Redactor) -> None:
        self.withheld: dict[str, object] = {}
        self._redactor = redactor
        # What is withheld is part of a revision's content, so it must not depend on what else this process has seen.
        self._own_secrets = Redactor()

    def constants(self, owner: str, values: Mapping[str, object]) -> dict[str, ex.Expression]:
        # The first pass finds the secrets, so that the second withholds any other value that repeats one.
        for key, value in values.items():
            self._under(key, value, (owner,))
        return {key: self._under(key, value, (owner,)) for key, value in values.items()}

    def _under(self, key: str, value: object, position: tuple[str, ...]) -> ex.Expression:
        if looks_secret(key) and not isinstance(value, bool | ex.Secret | None):
            return self._secret(value, (*position, key))
        return self._constant(value, (*position, key))

    def _secret(self, value: Any, position: tuple[str, ...]) -> ex.Expression:
        if _is_container(value, position):
            return self._container(value, position, lambda key, item, at: self._secret(item, (*at, key)))
        if isinstance(value, ex.Secret):
            return value
        text = value.decode(errors="replace") if isinstance(value, bytes) else value
        if hasattr(value, "get_secret_value"):
            text = value.get_secret_value()
        if isinstance(text, str):
            for spelling in (text, *_passwords(text), *_AFTER_SCHEME.findall(text)):
                self._learn(spelling)
        return self._withhold(value, position)

    def _constant(self, value: Any, position: tuple[str, ...]) -> ex.Expression:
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
            return self._withhold(value, position) if passwords or self._own_secrets.reveals(value) else ex.Text(value)
        if _is_container(value, position):
            return self._container(value, position, self._under)
        return self._secret(value, position) if hasattr(value, "get_secret_value") else self._withhold(value, position)

    def _container(
        self, value: Any, position: tuple[str, ...], convert: Callable[[str, Any, tuple[str, ...]], ex.Expression]
    ) -> ex.Expression:
        if isinstance(value, dict):
            keys = tuple(sorted(value))
            return ex.MapOf(keys, tuple(convert(key, value[key], position) for key in keys))
        return ex.ListOf(tuple(convert(str(index), item, position) for index, item in enumerate(value)))

    def _learn(self, secret: str) -> None:
        self._redactor.add(secret)
        self._own_secrets.add(secret)

    def _withhold(self, value: object, position: tuple[str, ...]) -> ex.Withheld:
        name = sha256(repr(position).encode()).hexdigest()[:24]
        self.withheld[name] = value
        return ex.Withheld(name)


def _is_container(value: object, position: tuple[str, ...]) -> bool:
    if len(position) > MAX_CONFIG_DEPTH:
        raise InvalidSpec(
            f"{position[0]}: {position[1]} is nested more than {MAX_CONFIG_DEPTH} deep, or contains itself"
        )
    if type(value) is dict:
        return all(type(key) is str for key in value)
    return type(value) in (list, tuple)


def _passwords(text: str) -> Iterator[str]:
    for match in _PASSWORD_IN_TEXT.finditer(text):
        password = match[1] or match[2]
        yield from (password, unquote(password))


def python_value(node: ex.Expression, look_up: Callable[[ex.Secret | ex.Withheld], object]) -> Any:
    """Decodes a constant. `look_up` supplies the value of each secret or withheld value in it."""
    match node:
        case ex.Truth() | ex.Number() | ex.Text():
            return node.value
        case ex.ListOf():
            return [python_value(item, look_up) for item in node.items]
        case ex.MapOf():
            return {key: python_value(item, look_up) for key, item in zip(node.keys, node.items, strict=True)}
        case ex.Secret() | ex.Withheld():
            return look_up(node)
    return None


def references(config: Mapping[str, ex.Expression]) -> Iterator[tuple[str, ex.Secret | ex.Withheld]]:
    """Each secret or withheld value that the config refers to, with its top-level key."""
    for key, value in config.items():
        yield from ((key, part) for part in ex.walk(value) if isinstance(part, ex.Secret | ex.Withheld))


def fingerprint(value: object) -> Hashable:
    """A key for comparing withheld values: hashable ones by value, and others by identity."""
    if isinstance(value, str | bytes | int | float):
        return sha256(repr(value).encode()).digest()
    try:
        return hash(value), value
    except TypeError:
        return id(value)
