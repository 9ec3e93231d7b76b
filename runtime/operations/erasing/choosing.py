"""Which threads an erasure is for, and which of them it must spare.

A thread goes whole or not at all: its messages and checkpoints mix all its runs, and its rules count all its calls.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, Self

from cc2.errors import BadInput
from cc2.runtime.runs import QUEUE_SECONDS, checked_name
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.erasing import candidates
from cc2.runtime.store.repositories.erasing.candidates import CandidateRun, Owner
from cc2.runtime.wording import seconds_in

from .reports import ErasureReport, SparedRun

_CALLS = {
    "waiting": "has a call that waits for a person: answer {call}",
    "unknown": "has a call of unknown outcome: `cc2 settle {call}`",
    "running": "has the call {call} under way",
    "approved": "has an approved call that is about to run: wait, or `cc2 cancel {run}`",
}


@dataclass(frozen=True, slots=True)
class ErasureTarget:
    """The threads of the user, tenant or thread `name`, or those that have not been used for some `seconds`."""

    by: Owner | Literal["age"]
    name: str = ""
    seconds: float = 0

    @classmethod
    def of(cls, *, user: object = None, tenant: object = None, thread: object = None) -> Self:
        owners: dict[Owner, object] = {"user": user, "tenant": tenant, "thread": thread}
        if len(given := [by for by, name in owners.items() if name is not None]) != 1:
            raise BadInput("name exactly one user, tenant or thread to erase")
        return cls(given[0], checked_name(f"a {given[0]} id", owners[given[0]]) or "")

    @classmethod
    def older_than(cls, age: str | timedelta) -> Self:
        """An age of zero takes every thread."""
        seconds = age.total_seconds() if isinstance(age, timedelta) else seconds_in(str(age), or_zero=True)
        if seconds < 0:
            raise BadInput("the age to prune from cannot be negative")
        return cls("age", seconds=seconds)

    @property
    def kind(self) -> str:
        """That of the erasure's certificates."""
        return "prune" if self.by == "age" else "erase"

    def threads(self, tx: Transaction, now: float) -> list[str]:
        if self.by == "age":
            return candidates.threads_begun_before(tx, now - self.seconds)
        return candidates.threads_of(tx, self.by, self.name)

    def left_out_of(self, text: str) -> str:
        """The text without the id that is erased, which a reason is likely to give."""
        return re.sub(rf"(?<!\w){re.escape(self.name)}(?!\w)", "[erased]", text, flags=re.I) if self.name else text


@dataclass(slots=True)
class ThreadSurvey:
    """Some threads as they stand: those that can be erased, with their runs, and what keeps the others."""

    erasable: dict[str, list[CandidateRun]] = field(default_factory=dict)
    spared: list[SparedRun] = field(default_factory=list)
    recent: int = 0

    @property
    def runs(self) -> list[CandidateRun]:
        return [run for runs in self.erasable.values() for run in runs]

    def add_to(self, report: ErasureReport, target: ErasureTarget) -> None:
        report.threads += len(self.erasable)
        report.runs += len(self.runs)
        report.certificates += sum(run.certificates for run in self.runs)
        report.recent_threads += self.recent
        report.spared = list({each.run: each for each in (*report.spared, *self.spared)}.values())
        if target.by == "user":
            own = (None, *candidates.spellings(target.name))
            report.shared_threads += len({run.thread for run in self.runs if run.user not in own})


def survey(tx: Transaction, target: ErasureTarget, threads: Sequence[str], began: float) -> ThreadSurvey:
    """With the threads locked, those that it finds erasable stay so."""
    # In the order in which work moves on, since each statement may see a later state than the one before.
    queued = candidates.waiting_runs(tx, threads, since=tx.now() - QUEUE_SECONDS)
    on_thread: dict[str, list[CandidateRun]] = {name: [] for name in candidates.unstarted_runs(tx, threads)}
    for run in candidates.runs_on(tx, threads):
        on_thread.setdefault(run.thread, []).append(run)
    calls: dict[str, list[candidates.UnfinishedCall]] = {}
    for call in candidates.unfinished_calls(tx, threads):
        calls.setdefault(call.run, []).append(call)
    found = ThreadSurvey()
    for thread, runs in on_thread.items():
        used_at = max((max(run.updated_at, run.last_step_at or 0) for run in runs), default=0)
        spared = [SparedRun(each.id, "is queued for a worker") for each in queued if thread in each]
        spared += (each for run in runs for each in _what_is_live(run, calls.get(run.id, ()), tx.now()))
        if target.by == "age" and used_at >= began - target.seconds and not spared:
            found.recent += 1
        elif spared:
            found.spared += spared
        else:
            found.erasable[thread] = runs
    return found


def _what_is_live(run: CandidateRun, calls: Sequence[candidates.UnfinishedCall], now: float) -> Iterator[SparedRun]:
    is_open = run.is_live and not (run.is_guard and run.lease_until is not None and run.lease_until < now)
    # Nothing but its guard's next request could end an approved call.
    if call := next((each for each in calls if is_open or each.state != "approved"), None):
        yield SparedRun(run.id, _CALLS[call.state].format(call=call.id, run=run.id))
    elif is_open and not run.is_guard:
        yield SparedRun(run.id, f"is {run.state}: let it end, or `cc2 cancel {run.id}`")
    # A guard of the gateway or of HTTP belongs to no process and is never closed, so only its calls count.
    elif is_open and run.worker is not None:
        yield SparedRun(run.id, f"is an open guard: close it, or `cc2 cancel {run.id}`")
