"""Finds the stored calls that another plan would decide differently."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from cc2.compiler.model import EMIT_EVENT
from cc2.compiler.semantics import MAX_WINDOW_DAYS, VerdictPlan

from ..gate import Gate, GateVerdict, escaped, judge_again
from ..runs import Run, reads, thread_events
from ..store import Certificate, CertificateFilter, Store, Transaction, certificates, display
from ..store.repositories import call_events

MAX_REPLAYED = 5_000
# The most calls of other threads that are read for a rule with `across:`.
MAX_ACROSS = 20_000
_PAGE = 500
_WORDS = {"allow": "allowed", "deny": "denied", "escalate": "sent to a person"}


@dataclass(frozen=True, slots=True)
class PlanInForce:
    """A plan, and the tools that its views leave visible: None for all. `scopes` gives each agent's path."""

    plan: VerdictPlan
    tools: frozenset[str] | None
    scopes: Mapping[str, str]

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
    """The result of replaying stored calls. `partial` is set when there are more calls than those that were read."""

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
    latest, partial = _latest_calls(store, old.plan.agent)
    judged = (call for call in latest if "evidence" in call.data and coalition in (None, call.data.get("coalition")))
    # A call that waited was judged again on approval. Its first verdict stands for both, unless it was edited.
    calls = list({(call.data["step"], repr(call.data.get("arguments"))): call for call in judged}.values())
    if not calls:
        return FlippedCalls(partial=partial)
    gates, replayed, flips = (Gate(old.plan), Gate(new.plan)), 0, []
    with store.read() as tx:
        others, cut_short = _other_threads(tx, gates, min(call.time for call in calls))
    by_thread: dict[str, list[Certificate]] = {}
    for call in calls:
        by_thread.setdefault(call.data["thread"], []).append(call)
    # Unless a rule reads across them, one thread at a time is in memory.
    for group in [calls] if others else by_thread.values():
        for call, was, would in _judged_twice(store, gates, {**old.scopes, **new.scopes}, group, others):
            before, after = old.outcome(was), new.outcome(would)
            if before == call.outcome or (before == "escalate" and call.data["evidence"].get("approved")):
                replayed += 1
                flips += [_flip(call, would, before, after)] if before != after else []
    newest_first = sorted(flips, key=lambda flip: flip.certificate, reverse=True)
    return FlippedCalls(replayed, tuple(newest_first), partial or cut_short)


def last_changes(store: Store, agent: str) -> tuple[str, ...]:
    """The ids of the agent's newest certificate and of the newest erasures. While they stay, so does a replay."""
    erasures = (CertificateFilter(kind=kind) for kind in certificates.ERASURES)
    with store.read() as tx:
        newest = [certificates.search(tx, each, limit=1) for each in (CertificateFilter(agent=agent), *erasures)]
    return tuple(each.id for found in newest for each in found)


def _other_threads(tx: Transaction, gates: Sequence[Gate], earliest: float) -> tuple[set[str], bool]:
    """The threads whose calls a rule with `across:` could count, and whether there are more."""
    threads, cut_short = set[str](), False
    for index in {index for gate in gates for index in gate.tracked.indexes if index.across}:
        window = MAX_WINDOW_DAYS * 24 * 60 * 60 if index.window is None else index.window
        # A minute more, since a certificate is dated a little after its verdict.
        starts = call_events.starts_after(tx, earliest - window - 60, None, index.tools, most=MAX_ACROSS)
        threads.update(row.thread for row in starts if row.kind != call_events.ERASED_CALL)
        cut_short |= len(starts) >= MAX_ACROSS
    return threads, cut_short


def _latest_calls(store: Store, agent: str) -> tuple[list[Certificate], bool]:
    calls: list[Certificate] = []
    while len(calls) < MAX_REPLAYED:
        with store.read() as tx:
            before = calls[-1].id if calls else None
            page = certificates.search(tx, CertificateFilter(agent=agent, kind="call"), before=before, limit=_PAGE)
            calls += display.checked(tx, page)
        if len(page) < _PAGE:
            return calls, False
    return calls, True


def _judged_twice(
    store: Store, gates: Sequence[Gate], scopes: Mapping[str, str], calls: Sequence[Certificate], others: set[str]
) -> Iterator[tuple[Certificate, GateVerdict, GateVerdict]]:
    with store.read() as tx:
        threads = {
            name: thread_events(tx, name) for name in sorted(others.union(call.data["thread"] for call in calls))
        }
        runs = {run: reads.run(tx, run) for run in {call.run or "" for call in calls}}
    decisions = [
        (call.data["thread"], {"now": call.time, **call.data["evidence"], **_given_to(runs[call.run or ""])})
        for call in reversed(calls)
    ]
    was, would = (judge_again(gate, threads, decisions, scopes) for gate in gates)
    return zip(reversed(calls), was, would, strict=True)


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
