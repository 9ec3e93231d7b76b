"""Secrets are referred to by name, and read only when they are needed."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Protocol

from cc2.compiler.model.expressions import Secret
from cc2.runtime.calls.extensions.awaiting import maybe_await
from cc2.runtime.observability.redaction import Redactor
from cc2.runtime.store.keys import KEY_VARIABLE

from .errors import InvalidSpec, SecretUnavailable


class SecretProvider(Protocol):
    """A dict or `os.environ` fits."""

    def get(self, name: str, /) -> str | Awaitable[str | None] | None: ...


def secret(name: str) -> Secret:
    """Stands in a plugin's config for the value that the secret provider holds under `name`."""
    if not isinstance(name, str) or not name:
        raise InvalidSpec('secret() takes the name of a secret, as in secret("API_KEY")')
    return Secret(name)


@dataclass(frozen=True, slots=True, eq=False)
class SecretReader:
    """Reads from one provider, and tells the redactor each value before anyone else has it."""

    provider: SecretProvider = field(repr=False)
    redactor: Redactor = field(repr=False)

    async def read(self, name: str) -> str:
        if name.upper() == KEY_VARIABLE:
            raise SecretUnavailable(f"{KEY_VARIABLE} is the store's own key, which no plugin or graph may read")
        try:
            value: str | None = await maybe_await(self.provider.get(name))
        except Exception as error:
            raise SecretUnavailable(f"the secret {name} cannot be read: {self.redactor.error(error)}") from None
        if not isinstance(value, str):
            raise SecretUnavailable(f"the secret {name} is not set")
        self.redactor.add(value)
        return value
