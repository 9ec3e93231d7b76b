"""Revoking an agent, or one of its tools. It holds for every revision and every pinned run until it is lifted."""

from dataclasses import dataclass

from cc2.errors import BadInput, Refused

from ..store.audit import certificates
from ..store.repositories import registry_state
from ..store.repositories import revocations as revocation_rows
from ..store.store import Store
from ..store.transactions import Transaction
from . import bindings, history
from .errors import Stale


@dataclass(frozen=True, slots=True)
class Revocation:
    """`tool` is None when the whole agent is revoked."""

    agent: str
    tool: str | None
    time: float
    reason: str
    reviewer: str
    certificate: str

    @property
    def sentence(self) -> str:
        return f"{_subject(self.agent, self.tool)} is revoked{history.attribution(self.reason, self.reviewer)}"


def active(tx: Transaction, agent: str | None = None) -> list[Revocation]:
    rows = revocation_rows.in_force(tx, agent)
    return [Revocation(row.agent, row.tool or None, *row[2:]) for row in rows]


def revoke(
    store: Store,
    agent: str,
    *,
    tool: str | None = None,
    reason: str = "",
    reviewer: str = "",
    expected_revision: str | None = None,
) -> Revocation:
    """Once this returns, no worker starts a run or a call that it covers."""
    with store.write() as tx:
        generation, revision = _hold(tx, agent, tool)
        if expected_revision not in (None, revision):
            raise Stale(f"{agent} is now at revision {revision}, not {expected_revision}; nothing was changed")
        if any(found.tool == tool for found in active(tx, agent)):
            raise Refused(f"{_subject(agent, tool)} is already revoked")
        sentence = f"{_subject(agent, tool)} is revoked"
        certificate = _certify(tx, "revoked", sentence, agent, revision, generation, tool, reason, reviewer)
        now = tx.now()
        revocation_rows.insert(tx, revocation_rows.RevocationRow(agent, tool or "", now, reason, reviewer, certificate))
    return Revocation(agent, tool, now, reason, reviewer, certificate)


def lift(
    store: Store,
    agent: str,
    *,
    tool: str | None = None,
    reason: str = "",
    reviewer: str = "",
    expected_certificate: str | None = None,
) -> str:
    """Lifts exactly one revocation, and returns the id of the certificate."""
    with store.write() as tx:
        generation, revision = _hold(tx, agent, tool)
        standing = {found.tool: found for found in active(tx, agent)}
        if tool not in standing:
            others = "".join(f"; {_subject(agent, other)} is" for other in standing)
            raise Refused(f"{_subject(agent, tool)} is not revoked{others}")
        if expected_certificate not in (None, standing[tool].certificate):
            raise Stale(f"since then, {standing[tool].sentence}; nothing was changed")
        revocation_rows.remove(tx, agent, tool or "")
        sentence = f"{_subject(agent, tool)} is no longer revoked"
        return _certify(tx, "lifted", sentence, agent, revision, generation, tool, reason, reviewer)


def _hold(tx: Transaction, agent: str, tool: str | None) -> tuple[int, str | None]:
    if tool == "":
        raise BadInput("a tool's name cannot be empty; leave it out to mean the whole agent")
    generation = registry_state.lock(tx).generation
    binding = bindings.latest(tx, "agent", agent, generation)
    if binding is None:
        if team := bindings.latest(tx, "coalition", agent, generation):
            members = ", ".join(team.plan.agents)
            raise BadInput(f"{agent} is a coalition: retire it, or revoke one of its members ({members})")
        raise history.unknown_name(tx, agent)
    registry_state.advance(tx, generation)
    return generation, binding.revision


def _certify(
    tx: Transaction,
    outcome: str,
    sentence: str,
    agent: str,
    revision: str | None,
    generation: int,
    tool: str | None,
    reason: str,
    reviewer: str,
) -> str:
    return certificates.append(
        tx,
        kind="revoke",
        outcome=outcome,
        sentence=sentence + history.attribution(reason, reviewer),
        data={"tool": tool, "reason": reason, "reviewer": reviewer},
        agent=agent,
        revision=revision,
        generation=generation,
    ).id


def _subject(agent: str, tool: str | None) -> str:
    return f"the agent {agent}" if tool is None else f"the tool {tool} of {agent}"


NOT_REVOKED = revocation_rows.NOT_REVOKED
