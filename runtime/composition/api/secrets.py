"""References to secrets by name, and reading their values from a provider."""

from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Protocol

from cc2.compiler.model import Secret
from cc2.errors import InvalidSpec
from cc2.runtime.calls import maybe_await
from cc2.runtime.observability import Redactor
from cc2.runtime.store import KEY_VARIABLE

from .errors import SecretUnavailable


class SecretProvider(Protocol):
    """A source of secrets by name, such as a dict or `os.environ`."""

    def get(self, name: str, /) -> str | Awaitable[str | None] | None: ...


def secret(name: str) -> Secret:
    """A reference, for a plugin's config, to the value that the secret provider has under `name`."""
    if not isinstance(name, str) or not name:
        raise InvalidSpec('secret() takes the name of a secret, as in secret("API_KEY")')
    return Secret(name)


@dataclass(frozen=True, slots=True, eq=False)
class SecretReader:
    """Reads secrets from one provider, and adds each value to the redactor before returning it."""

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
