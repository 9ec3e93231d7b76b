"""What a person needs, beside the call itself, to answer it: the end of its thread, and what its rules counted."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from cc2.compiler.semantics import CallRecord
from cc2.runtime.calls import StepRecord
from cc2.runtime.gate import Gate, callers_in, counted_calls
from cc2.runtime.registry import Registry
from cc2.runtime.runs import EarlierCalls, Run, ThreadReader, find_steps
from cc2.runtime.store import KeyUnavailable, Transaction
from cc2.runtime.store.repositories import thread_entries
from cc2.runtime.store.repositories.thread_entries import KINDS, EntryKey, ThreadEntryRow

from .decisions import StepDecision, decisions_on
from .threads import ThreadEntry, entries_of

_LAST_ENTRIES = 5
_MOST_CALLS = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class CountedCall:
    """An earlier call that a rule counted. It may be of another thread."""

    id: str
    thread: str
    tool: str
    arguments: Mapping[str, Any]
    time: float


@dataclass(frozen=True, slots=True, kw_only=True)
class CallContext:
    """What surrounds a step.

    `entries` end its thread or, once it has been answered, end with it. If the user's last message is not among them,
    `opening` has that, or else the start of the run, and it `skips` if other calls lie between. `counted` has the
    latest calls that the escalating rules read, oldest first, and with `may_count_more` there may be others.
    """

    thread: str
    locked: bool
    opening: list[ThreadEntry]
    skips: bool
    entries: list[ThreadEntry]
    counted: list[CountedCall]
    may_count_more: bool
    decisions: list[StepDecision]


def context_of(
    tx: Transaction, registry: Registry, run: Run, step: StepRecord, verdict: Mapping[str, Any]
) -> CallContext:
    """`verdict` is the data of the step's latest certificate."""
    reader, thread = ThreadReader(tx, run.thread), run.thread
    end = None if step.open else EntryKey(step.created_at, KINDS.index("step"), step.run, step.number + 1)
    latest = thread_entries.entries(tx, thread, end, backwards=True, limit=_LAST_ENTRIES + 1, kinds=("said", "step"))
    rows, opening = latest[:_LAST_ENTRIES][::-1], []
    if not any(row.kind == "said" for row in rows):
        opening = thread_entries.entries(tx, thread, end, backwards=True, limit=1, kinds=("said",))
    if not run.is_guard and all(row.kind != "said" or row.key.time < run.started_at for row in (*opening, *rows)):
        # No message of this run was recorded, so its input says what it is for.
        opening = [ThreadEntryRow(EntryKey(run.started_at, KINDS.index("run_started"), run.id, 0), run.id)]
        rows = [row for row in rows if row.key > opening[0].key]
    counted, may_count_more = _counted(tx, registry, run, step, verdict)
    return CallContext(
        thread=thread,
        locked=reader.locked,
        opening=entries_of(tx, reader, opening)[-1:],
        skips=bool(opening) and len(latest) > _LAST_ENTRIES and latest[-1].key > opening[0].key,
        entries=entries_of(tx, reader, rows),
        counted=counted,
        may_count_more=may_count_more,
        decisions=decisions_on(tx, [step]).get(step.id, []),
    )


def _counted(
    tx: Transaction, registry: Registry, run: Run, step: StepRecord, verdict: Mapping[str, Any]
) -> tuple[list[CountedCall], bool]:
    if step.state != "waiting" or "evidence" not in verdict:
        return [], False
    judged_at = verdict["evidence"].get("now")
    now = judged_at if isinstance(judged_at, int | float) else step.wait.since
    past = EarlierCalls(tx, run.generation, now)
    try:
        calls = {call.id: call for call in _calls_read(tx, registry, run, verdict, past, now)}
    except KeyUnavailable:
        return [], True
    latest = sorted(calls.values(), key=lambda call: call.index)[-_MOST_CALLS:]
    # A step's arguments are masked, and an event's are not.
    arguments = {each.id: each.arguments for each in find_steps(tx, [call.id for call in latest])}
    shown = [
        CountedCall(id=call.id, thread=call.thread, tool=call.tool, arguments=arguments[call.id], time=call.at or 0)
        for call in latest
        if call.id in arguments
    ]
    return shown, past.partial or len(calls) > len(shown)


def _calls_read(
    tx: Transaction, registry: Registry, run: Run, verdict: Mapping[str, Any], past: EarlierCalls, now: float
) -> Iterator[CallRecord]:
    """The first few calls of each selection in the rules that escalated, whether the agent's own or a caller's."""
    rules = {rule["text"] for rule in verdict["rules"] if rule["effect"] == "escalate"}
    for digest, evidence in ((verdict["plan"], verdict["evidence"]), *callers_in(verdict["evidence"])):
        if (plan := registry.plan(tx, digest)) is None:
            continue
        for selection, calls in counted_calls(Gate(plan), evidence, rules, past, thread=run.thread, now=now):
            found = list(islice(calls, _MOST_CALLS + 1))
            # The first of the latest calls need not be the first of all.
            yield from () if selection.function == "first" and past.partial else found
