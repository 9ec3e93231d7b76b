"""Proves a running coalition again when an agent joins or leaves, or a revocation reaches a member."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cc2.compiler.model import codec
from cc2.compiler.prover import Proof, diagnostics_of
from cc2.compiler.semantics import capabilities_of
from cc2.errors import BadInput, Refused
from cc2.runtime.calls import CertifiedDecision, JournalEntry, StepChanges, StepRecord
from cc2.runtime.gate import Broadcast, CoalitionState, Event, Regrouped, event_to_json
from cc2.runtime.registry import Revocation

# The kind of the step, and of the certificate, of any such change.
MEMBERS = "members"


class ChangeRefused(Refused):
    """A running coalition would not be admissible after a change. `proof` has the counterexample and the recruits."""

    def __init__(self, message: str, proof: Proof) -> None:
        super().__init__(message)
        self.proof = proof


@dataclass(frozen=True, kw_only=True)
class MemberChange:
    """What an operator asks for, as its step's `details` keep it. `sources` are the files that declare a joiner."""

    agent: str
    joins: bool
    facts: Mapping[str, bool] = field(default_factory=dict)
    sources: Mapping[str, str] = field(default_factory=dict)
    reviewer: str = ""
    # How many moves the game had seen when `facts` were given.
    told_after: int | None = None

    @property
    def verb(self) -> str:
        return "join" if self.joins else "leave"


def prove_change(
    team: CoalitionState, change: MemberChange, revocations: Sequence[Revocation]
) -> tuple[Regrouped, Proof]:
    """The event for the change, with its proof. Raises `ChangeRefused`, or why there is nothing to prove."""
    join, leave = ((change.agent,), ()) if change.joins else ((), (change.agent,))
    members = {*team.gates.plan.agents, *join}.difference(leave)
    revoked = _revoked_tasks(team, members, revocations)
    asked = Regrouped(join=join, leave=leave, revoked=revoked, facts=change.facts, sources=change.sources)
    event, proof = team.prove(asked, told_after=change.told_after)
    if not proof.admissible:
        error = diagnostics_of(proof)[0]
        lines = [f"{change.agent} cannot {change.verb} {proof.coalition}: {_failure(proof)}", *error.notes]
        raise ChangeRefused("\n  ".join(lines), proof)
    return replace(event, sentence=f"{change.agent} {change.verb}s {proof.coalition}, which is proved again"), proof


def change_entry(team: CoalitionState, step: StepRecord, revocations: Sequence[Revocation]) -> JournalEntry:
    """The entry that applies or rejects a queued change. No step of the coalition may be under way."""
    change = MemberChange(**step.details)
    try:
        return applied_change(team, step, *prove_change(team, change, revocations))
    except (BadInput, Refused) as error:
        data = {"proof": codec.encode(error.proof)} if isinstance(error, ChangeRefused) else {}
        decision = CertifiedDecision(MEMBERS, "rejected", str(error).partition("\n")[0], data=data)
        return JournalEntry(step, {"state": "rejected"}, decision)


def revocation_entry(
    team: CoalitionState, new_step: Callable[[], StepRecord], revocations: Sequence[Revocation]
) -> JournalEntry | None:
    """The entry that takes in the revocations in force, if the run's game has other ones. It applies, proved or not."""
    known, revoked = team.revoked, _revoked_tasks(team, team.gates.plan.agents, revocations)
    if revoked == known or team.follower() is None or team.is_finished or not team.is_between_steps:
        return None
    fresh = {(agent, task) for agent, tasks in revoked.items() for task in tasks if task not in known.get(agent, ())}
    causes = [
        each.sentence
        for each in revocations
        if any(each.agent == agent and each.tool in (None, task) for agent, task in fresh)
    ]
    event, proof = team.prove(Regrouped(revoked=revoked))
    result = "is proved again" if proof.admissible else f"is no longer admissible: {_failure(proof)}"
    sentence = f"{'; '.join(causes) or 'a revocation is lifted'}, and {proof.coalition} {result}"
    return applied_change(team, new_step(), replace(event, sentence=sentence, pauses=bool(causes)), proof)


def revisions_of(team: CoalitionState) -> dict[str, str]:
    """The revision of each present member."""
    return {name: team.gates.program.agents[name].revision for name in team.gates.plan.agents}


def _revoked_tasks(
    team: CoalitionState, members: Iterable[str], revocations: Sequence[Revocation]
) -> dict[str, list[str]]:
    program, found = team.gates.program, dict[str, set[str]]()
    present = program.agents.keys() & members
    for each in (each for each in revocations if each.agent in present):
        tasks = (task for task in capabilities_of(program, each.agent) if each.tool in (None, task))
        found.setdefault(each.agent, set()).update(tasks)
    return {agent: sorted(tasks) for agent, tasks in found.items() if tasks}


def applied_change(team: CoalitionState, step: StepRecord, event: Regrouped, proof: Proof) -> JournalEntry:
    """The entry of a change that has been proved in the present state."""
    events: list[Event] = [event]
    if event.join and (facts := team.gates.plan.broadcast):
        events.append(Broadcast(facts=facts, to=event.join))
    data: dict[str, Any] = {"proof": codec.encode(proof), "change": event_to_json(event)}
    data |= {"position": team.overall.position, "reviewer": step.details.get("reviewer", "")}
    changes: StepChanges = {"state": "applied"}
    return JournalEntry(step, changes, CertifiedDecision(MEMBERS, "applied", event.sentence, data=data), events)


def _failure(proof: Proof) -> str:
    """Why the first gate that did not pass failed, and whom to recruit."""
    gate = next(each for each in proof.gates if each.status in ("failed", "undecided"))
    teams = ", or ".join(" and ".join(each) for each in proof.recruit or ())
    return gate.reason + (f"; recruit {teams}" if teams else "")
