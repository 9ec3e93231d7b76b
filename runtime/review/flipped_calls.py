"""Finds the stored calls that another plan would decide differently."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cc2.compiler.model import EMIT_EVENT
from cc2.compiler.semantics import VerdictPlan

from ..gate import Event, Gate, GateVerdict, escaped, judge_again
from ..runs import Run, reads, thread_events
from ..store import Certificate, CertificateFilter, Store, certificates

MAX_REPLAYED = 5_000
_PAGE = 500
_WORDS = {"allow": "allowed", "deny": "denied", "escalate": "sent to a person"}


@dataclass(frozen=True, slots=True)
class PlanInForce:
    """A plan, and the tools that its views leave visible: None for all."""

    plan: VerdictPlan
    tools: frozenset[str] | None

    def outcome(self, verdict: GateVerdict) -> str:
        hidden = self.tools is not None and verdict.tool not in self.tools and verdict.tool != EMIT_EVENT
        return "deny" if hidden else verdict.outcome


@dataclass(frozen=True, slots=True, kw_only=True)
class Flip:
    """A stored call whose verdict would change. `rule` is the one that would decide it, if any."""

    certificate: str
    run: str | None
    agent: str
    call: str
    before: str
    after: str
    rule: str | None

    @property
    def sentence(self) -> str:
        because = f": {self.rule}" if self.rule else ""
        return f"{self.call} was {_WORDS[self.before]} and would be {_WORDS[self.after]}{because}"


@dataclass(frozen=True, slots=True)
class FlippedCalls:
    """The result of replaying stored calls. `partial` is set when there are older calls than those replayed."""

    replayed: int = 0
    flips: tuple[Flip, ...] = ()
    partial: bool = False

    def __add__(self, other: "FlippedCalls") -> "FlippedCalls":
        return FlippedCalls(self.replayed + other.replayed, self.flips + other.flips, self.partial or other.partial)


def find_flipped_calls(
    store: Store, old: PlanInForce, new: PlanInForce, *, coalition: str | None = None
) -> FlippedCalls:
    """Replays the agent's latest calls under both plans, each in its thread's history.

    A call that the old plan does not decide as it was recorded is left out.
    """
    threads: dict[str, list[Certificate]] = defaultdict(list)
    calls, partial = _latest_calls(store, old.plan.agent)
    for call in calls:
        if "evidence" in call.data and coalition in (None, call.data.get("coalition")):
            threads[call.data["thread"]].append(call)
    if not threads:
        return FlippedCalls(partial=partial)
    gates, replayed, flips = (Gate(old.plan), Gate(new.plan)), 0, []
    for thread, decided in threads.items():
        for call, was, would in _judged_twice(store, gates, thread, decided):
            before, after = old.outcome(was), new.outcome(would)
            if before == call.outcome or (before == "escalate" and call.data["evidence"].get("approved")):
                replayed += 1
                flips += [_flip(call, would, before, after)] if before != after else []
    return FlippedCalls(replayed, tuple(sorted(flips, key=lambda flip: flip.certificate, reverse=True)), partial)


def _latest_calls(store: Store, agent: str) -> tuple[list[Certificate], bool]:
    calls: list[Certificate] = []
    while len(calls) < MAX_REPLAYED:
        with store.read() as tx:
            before = calls[-1].id if calls else None
            page = certificates.search(tx, CertificateFilter(agent=agent, kind="call"), before=before, limit=_PAGE)
        calls += page
        if len(page) < _PAGE:
            return calls, False
    return calls, True


def _judged_twice(
    store: Store, gates: tuple[Gate, Gate], thread: str, calls: Sequence[Certificate]
) -> Iterator[tuple[Certificate, GateVerdict, GateVerdict]]:
    # A call that waited was judged again on approval. Its first verdict stands for both, unless it was edited.
    distinct = list({(call.data["step"], repr(call.data.get("arguments"))): call for call in calls}.values())
    with store.read() as tx:
        events: list[Event] = thread_events(tx, thread)
        runs = {run: reads.run(tx, run) for run in {call.run or "" for call in distinct}}
    evidence = [{**call.data["evidence"], **_given_to(runs[call.run or ""])} for call in distinct]
    was, would = (judge_again(gate, events, evidence) for gate in gates)
    return zip(distinct, was, would, strict=True)


def _given_to(run: Run) -> dict[str, Any]:
    """Evidence holds only what the old plan read of these, and the new one may read more."""
    given = {"input": run.input, "user": run.user_id, "tenant": run.tenant_id}
    return {name: escaped(value) for name, value in given.items() if value is not None}


def _flip(call: Certificate, would: GateVerdict, before: str, after: str) -> Flip:
    deciding = f"{would.deciding[0].place}: {would.deciding[0].text}" if would.deciding else None
    return Flip(
        certificate=call.id,
        run=call.run,
        agent=call.agent or "",
        call=GateVerdict("allow", call.data["tool"], call.data.get("arguments")).subject,
        before=before,
        after=after,
        rule=deciding if after == would.outcome else "the tool is no longer visible",
    )
