"""Reads the revocations in force. One holds for every revision and every pinned run until it is lifted."""

from dataclasses import dataclass

from ..store import Transaction
from ..store.repositories.registry import revocations as revocation_rows
from . import history


@dataclass(frozen=True, slots=True)
class Revocation:
    """A revoked agent or tool. `tool` is None when the whole agent is revoked."""

    agent: str
    tool: str | None
    time: float
    reason: str
    reviewer: str
    certificate: str

    @property
    def sentence(self) -> str:
        return f"{subject_of(self.agent, self.tool)} is revoked{history.attribution(self.reason, self.reviewer)}"


def active(tx: Transaction, agent: str | None = None) -> list[Revocation]:
    rows = revocation_rows.in_force(tx, agent)
    return [Revocation(row.agent, row.tool or None, *row[2:]) for row in rows]


def subject_of(agent: str, tool: str | None) -> str:
    return f"the agent {agent}" if tool is None else f"the tool {tool} of {agent}"
