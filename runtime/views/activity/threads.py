"""Threads: a list in which to find one, and one thread's messages, calls and verdicts in order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from cc2.errors import BadInput, NotFound
from cc2.runtime.calls import StepRecord
from cc2.runtime.observability import MASK
from cc2.runtime.runs import Run, ThreadReader
from cc2.runtime.store import Transaction, storable_text
from cc2.runtime.store.repositories import runs, steps, thread_entries
from cc2.runtime.store.repositories.erasing import erased_threads
from cc2.runtime.store.repositories.thread_entries import KINDS, EntryKey, EntryKind, ThreadEntryRow

from ..paging import PAGE_SIZE, Page, paged
from .decisions import StepDecision, decisions_on

ENTRIES_A_PAGE = 50
# How many entries come before the one that an address names.
_LEAD = 5
_MOST_PARTIES = 20
_MOST_WAITING = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadSummary:
    """A thread in a list, with the agent, user and state of its latest run."""

    id: str
    run: str
    kind: str
    agent: str
    revision: str
    user_id: str | None
    tenant_id: str | None
    state: str
    updated_at: float


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadEntry:
    """One thing that happened on a thread.

    A run's start or end has the `run`. `text` is what the user said or, at the end of a chat's run, the agent's reply.
    A `step` has its verdict, the `decisions` on it if a person had a part, and the entries that it `delegated`.
    """

    id: str
    kind: EntryKind
    time: float
    run: Run | None = None
    text: str | None = None
    step: StepRecord | None = None
    verdict: Literal["allow", "deny", "escalate"] | None = None
    decisions: list[StepDecision] = field(default_factory=list)
    delegated: list["ThreadEntry"] = field(default_factory=list)


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadParty:
    """An agent or a coalition that has run on a thread."""

    kind: str
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadDetail:
    """A thread, with one page of its entries, oldest first.

    Pass `entries.next` as `after` for the later ones, and `earlier` as `before`. `calls` counts all of its calls by
    state. A thread is `locked` if it is encrypted under a key that this server lacks: messages, inputs and results are
    then null, whatever they were.
    """

    id: str
    named: bool
    agents: list[ThreadParty]
    users: list[str]
    tenant_id: str | None
    runs: int
    calls: dict[str, int]
    started_at: float
    updated_at: float
    encrypted: bool
    locked: bool
    waiting: list[StepRecord]
    entries: Page[ThreadEntry]
    earlier: str | None
    # The erasure's certificate. `id` is then the thread's alias, and its entries are only its runs.
    erased_by: str | None


def listing(
    tx: Transaction,
    *,
    containing: str | None = None,
    user: str | None = None,
    agent: str | None = None,
    before: str | None = None,
    limit: int = PAGE_SIZE,
) -> Page[ThreadSummary]:
    """Named threads, by their latest run, newest first. One whose id is just `containing` comes first, named or not."""
    ids = thread_entries.latest_runs(tx, containing=containing, user=user, agent=agent, before=before, limit=limit + 1)
    page = paged([_summary(tx, run) for run in ids], limit, lambda thread: thread.run)
    if containing is None or user is not None or agent is not None:
        return page
    others = [thread for thread in page.items if thread.id != containing]
    latest = thread_entries.entries(
        tx, storable_text(containing), None, backwards=True, limit=1, kinds=("run_started",)
    )
    exact = [_summary(tx, row.id) for row in latest if before is None]
    return Page(exact + others, page.next)


def _summary(tx: Transaction, run_id: str) -> ThreadSummary:
    row = runs.get(tx, run_id)
    copied = ("kind", "agent", "revision", "user_id", "tenant_id", "state", "updated_at")
    return ThreadSummary(id=row.thread, run=row.id, **{name: getattr(row, name) for name in copied})


def detail(
    tx: Transaction,
    thread: str,
    *,
    after: str | None = None,
    before: str | None = None,
    at: str | None = None,
    from_end: bool = False,
    limit: int = ENTRIES_A_PAGE,
) -> ThreadDetail:
    """The page `after` or `before` a cursor, or `at` a step or run. Otherwise the first, or the last `from_end`."""
    if erased := erased_threads.find(tx, storable_text(thread)):
        thread = erased.alias
    if not (parties := thread_entries.parties(tx, thread := storable_text(thread))):
        raise NotFound(f"there is no thread {thread}")
    reader = ThreadReader(tx, thread)
    if at and (place := _just_before(tx, thread, storable_text(at))):
        rows = _around(tx, thread, place, limit)
    elif before or at or (from_end and not after):
        rows = thread_entries.entries(tx, thread, _key_in(before), backwards=True, limit=limit)[::-1]
    else:
        rows = thread_entries.entries(tx, thread, _key_in(after), backwards=False, limit=limit)
    is_named = (first := runs.find(tx, thread)) is None or first.thread_id is not None
    return ThreadDetail(
        id=thread,
        named=is_named,
        agents=list(dict.fromkeys(ThreadParty(kind=each.kind, name=each.agent) for each in parties))[:_MOST_PARTIES],
        users=list(dict.fromkeys(each.user_id for each in parties if each.user_id))[:_MOST_PARTIES],
        tenant_id=parties[0].tenant_id,
        runs=sum(each.runs for each in parties),
        calls=thread_entries.calls_by_state(tx, thread),
        started_at=parties[0].started_at,
        updated_at=max(each.updated_at for each in parties),
        encrypted=reader.encrypted,
        locked=reader.locked,
        waiting=list(map(reader.step, thread_entries.open_step_ids(tx, thread, limit=_MOST_WAITING))),
        entries=Page(_nested(entries_of(tx, reader, rows)), _cursor_if_more(tx, thread, rows[-1:], backwards=False)),
        earlier=_cursor_if_more(tx, thread, rows[:1], backwards=True),
        erased_by=erased.certificate if erased else None,
    )


def _just_before(tx: Transaction, thread: str, name: str) -> EntryKey | None:
    """The place before a step or a run's start, if the thread has it. An erased thread has no steps."""
    step = steps.find(tx, name)
    run = runs.find(tx, step.run if step else name)
    if run is None or run.thread != thread:
        return None
    if step is None:
        return EntryKey(run.started_at, KINDS.index("run_started"), run.id, -1)
    return EntryKey(step.created_at, KINDS.index("step"), run.id, step.number - 1)


def _around(tx: Transaction, thread: str, key: EntryKey, limit: int) -> list[ThreadEntryRow]:
    """A full page on which the entry after the key comes early."""
    later = thread_entries.entries(tx, thread, key, backwards=False, limit=max(limit - _LEAD, 1))
    earlier = thread_entries.entries(tx, thread, later[0].key, backwards=True, limit=limit - len(later))
    rows = earlier[::-1] + later
    room = limit - len(rows)
    return rows + (thread_entries.entries(tx, thread, rows[-1].key, backwards=False, limit=room) if room else [])


def _cursor_if_more(tx: Transaction, thread: str, edge: Sequence[ThreadEntryRow], *, backwards: bool) -> str | None:
    has_more = edge and thread_entries.entries(tx, thread, edge[0].key, backwards=backwards, limit=1)
    return "~".join(map(str, edge[0].key)) if has_more else None


def _key_in(cursor: str | None) -> EntryKey | None:
    if not cursor:
        return None
    try:
        time, rank, run, number = cursor.split("~")
        key = EntryKey(float(time), int(rank), storable_text(run), int(number))
    except ValueError:
        key = None
    if key is None or not all(0 <= each < 2**31 for each in (key.time / 2**10, key.rank, key.number)):
        raise BadInput(f"{cursor} is not a place on a thread. Pass back the `next` or `earlier` of an answer.")
    return key


def entries_of(tx: Transaction, reader: ThreadReader, rows: Sequence[ThreadEntryRow]) -> list[ThreadEntry]:
    """The entries that the rows stand for, in their order, with none under another."""
    said = reader.said([row.key.number for row in rows if row.kind == "said"])
    found = {row.id: reader.step(row.id) for row in rows if row.kind == "step"}
    decided = decisions_on(tx, found.values())
    entries: list[ThreadEntry] = []
    for row in rows:
        entry = ThreadEntry(id=row.id, kind=row.kind, time=row.key.time)
        if row.kind == "step":
            step = found[row.id]
            entries.append(replace(entry, step=step, verdict=_verdict(step), decisions=decided.get(step.id, [])))
        elif row.kind == "said":
            entries.append(replace(entry, id=f"said-{row.key.number}", text=said[row.key.number]))
        elif row.kind == "run_ended":
            run = reader.run(row.id)
            entries.append(replace(entry, id=f"{run.id}-end", run=run, text=reader.reply(run)))
        else:
            run = reader.run(row.id)
            entries.append(replace(entry, run=run))
            for number, text in enumerate(reader.said_in_input(run)):
                entries.append(replace(entry, id=f"{run.id}-said-{number}", kind="said", text=text))
    return _with_whole_messages(entries)


def _verdict(step: StepRecord) -> Literal["allow", "deny", "escalate"] | None:
    """The gate's latest verdict on a call, as its state implies it. One that was cancelled may have had either."""
    if step.kind != "call" or step.state == "cancelled":
        return None
    return (
        "deny"
        if step.state == "denied"
        else "escalate"
        if step.state in ("waiting", "approved", "refused")
        else "allow"
    )


def _with_whole_messages(entries: Sequence[ThreadEntry]) -> list[ThreadEntry]:
    """A message with a secret in it is stored as the parts around the secret, all at one moment."""
    whole: list[ThreadEntry] = []
    for entry in entries:
        last = whole[-1] if whole and entry.kind == whole[-1].kind == "said" and entry.time == whole[-1].time else None
        if last and last.text and (last.text.endswith(MASK) or entry.text == MASK):
            whole[-1] = replace(last, text=f"{last.text} {entry.text}")
        else:
            whole.append(entry)
    return whole


def _nested(entries: Sequence[ThreadEntry]) -> list[ThreadEntry]:
    """Puts each callee's step under the call that delegated to it. If that is not among them, it stays at the top."""
    by_id = {entry.id: entry for entry in entries}
    top: list[ThreadEntry] = []
    for entry in entries:
        parent = by_id.get(entry.step.parent or "") if entry.step else None
        (top if parent is None else parent.delegated).append(entry)
    return top
