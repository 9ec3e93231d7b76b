"""The registry's errors."""

from collections.abc import Mapping, Sequence

from cc2.compiler.diagnostics import Diagnostic
from cc2.compiler.prover import Proof
from cc2.compiler.rendering import render_diagnostics
from cc2.compiler.source import Source
from cc2.errors import NotFound, Refused


class AgentNotFound(NotFound):
    """No agent or coalition of that name was ever published."""


class AgentRetired(Refused):
    """The agent or coalition is retired, so it takes no new runs."""


class AgentRevoked(Refused):
    """The agent is revoked: it takes no new runs, and its pinned runs are denied every call."""


class Stale(Refused):
    """What the request was checked against has changed since."""


class PublishRefused(Refused):
    """A change was refused, and the old generation still serves. `certificate` is the refusal's id, if it has one."""

    def __init__(
        self,
        problems: Sequence[Diagnostic],
        *,
        sources: Sequence[Source] = (),
        proofs: Mapping[str, Proof] | None = None,
        certificate: str | None = None,
    ) -> None:
        # Whoever prints an exception says "error" already.
        super().__init__(render_diagnostics(problems, sources).removeprefix("error: "))
        self.problems = tuple(problems)
        self.proofs = proofs or {}
        self.certificate = certificate
