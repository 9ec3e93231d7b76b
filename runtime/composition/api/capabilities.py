"""Capability keys, which name the services that plugins provide, and the set of capabilities that a scope sees."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .errors import CapabilityUnavailable


class CapabilityKey(str):
    """The name of a capability. A plain string works too."""

    __slots__ = ()

    @property
    def name(self) -> str:
        return str(self)


MODEL = CapabilityKey("model")
DATABASE = CapabilityKey("database")
POLICY = CapabilityKey("policy")
SECRETS = CapabilityKey("secrets")


@dataclass(frozen=True, slots=True)
class ProvidedCapability:
    """A capability's value, with the name of the plugin entry that provides it and its version."""

    provider: str
    version: str
    value: object


class Capabilities:
    """The capabilities that one scope sees, as an immutable mapping from key to value.

    `unavailable` gives the reason for each capability that is known but not in the mapping, for error messages.
    """

    __slots__ = ("_path", "_provided", "_unavailable")

    def __init__(self, path: str, provided: Mapping[str, ProvidedCapability], unavailable: Mapping[str, str]) -> None:
        self._path = path
        self._provided = provided
        self._unavailable = unavailable

    def require(self, key: str) -> Any:
        if key in self._provided:
            return self._provided[key].value
        reason = self._unavailable.get(key, "nothing provides it")
        raise CapabilityUnavailable(f"capability {key} is not available in {self._path}: {reason}")

    def get(self, key: str, default: Any = None) -> Any:
        return self._provided[key].value if key in self._provided else default

    def version(self, key: str) -> str | None:
        return self._provided[key].version if key in self._provided else None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(sorted(self._provided))

    def describe(self) -> dict[str, dict[str, str]]:
        return {
            name: {"provider": self._provided[name].provider, "version": self._provided[name].version} for name in self
        }

    def __contains__(self, key: object) -> bool:
        return key in self._provided

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __repr__(self) -> str:
        return f"Capabilities({', '.join(self.names)})"
