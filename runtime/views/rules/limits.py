"""How much of each limit is used: what the gate would read now, before it adds a proposed call."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

from cc2.arith.resource import inexact
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    EXACT_FLOATS,
    MICROSECONDS,
    WITHHELD,
    Amount,
    Audience,
    Frame,
    Rule,
    Sums,
    UsageLimit,
    microseconds,
    reader,
    show,
    show_value,
)
from cc2.runtime.calls import SEPARATOR
from cc2.runtime.counts import ClauseCounts, PlanClauses
from cc2.runtime.gate import BudgetCheck
from cc2.runtime.runs import IndexUsage, PinCache, Wanted, reads, short_history, usage_across_threads, usage_on_thread
from cc2.runtime.store import KeyUnavailable, Transaction
from cc2.runtime.wording import counted

from .catalog import LiveClause

_LONGEST_KEY = 120
# A long thread's index lacks fewer events than this.
_LEAST_READ = 200


class Effort(NamedTuple):
    """The most `keys` to show for a limit, and the most `threads` and `calls` to read for it."""

    keys: int
    threads: int
    calls: int


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyUsage:
    """What is used of a limit under one key.

    `key` has the value of each of the limit's `keys`, as a rule would write it, and is empty if it was `erased`.
    A limit on each thread has the `thread`, its latest `run`, and the `member` if only that agent's calls count.
    `used` is null if the gate reads it as unknown, for the reason in `unknown`.
    """

    key: list[str]
    erased: bool = False
    thread: str | None = None
    run: str | None = None
    member: str | None = None
    used: int | float | None
    unknown: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class LimitUsage:
    """One limit of a clause, with its fullest keys first. `not_shown` says why there are none, if it cannot have any.

    `measure` may be at most `bound`, or must stay below it if the limit is `strict`. `bound` is null if `bound_text`
    is computed for each call. `window` is in seconds. If the list is `partial`, a fuller key may be missing from it,
    and that says why. `notes` say whatever else keeps it from being the whole story.
    """

    measure: str
    bound: int | float | None
    bound_text: str
    strict: bool
    across_threads: bool
    window: int | None
    keys: list[str]
    usage: list[KeyUsage]
    partial: str | None
    notes: list[str]
    not_shown: str | None


class _ThreadView(NamedTuple):
    """A thread as a clause sees it. `member` is set if the clause counts only that agent's calls there."""

    thread: str
    run: str
    member: str | None
    rule: Rule
    frame: Frame


class LimitReader:
    """Reads the limits of one clause."""

    def __init__(
        self, tx: Transaction, pins: PinCache, counts: ClauseCounts, live: LiveClause, generation: int, effort: Effort
    ) -> None:
        self._tx, self._pins, self._counts, self._live = tx, pins, counts, live
        self._generation, self._effort = generation, effort

    def read(self) -> list[LimitUsage]:
        return list(map(self._limit, self._live.limits))

    def _limit(self, limit: UsageLimit) -> LimitUsage:
        index, usage, notes, obstacle = limit.index, list[KeyUsage](), list[str](), limit.obstacle
        gaps: list[str] = []
        if obstacle is None:
            try:
                found = (self._across if index and index.across else self._on_threads)(limit, gaps, notes)
            except KeyUnavailable:
                obstacle = "its figures are encrypted, and this server lacks the store's key"
            else:
                if found is None:
                    obstacle = "no verdict has built its index yet, and the next one that reads it will"
                # Unknown lets no call through, so it is as full as a limit gets.
                usage = sorted(found or (), key=lambda each: (each.used is None, each.used or 0), reverse=True)
        if len(usage) > self._effort.keys:
            notes.append(f"These are the {self._effort.keys} fullest{' of those read' if gaps else ''}.")
        if not obstacle and not limit.alone:
            notes.append("The clause has other conditions, so passing this bound does not decide it by itself.")
        return LimitUsage(
            measure=limit.text,
            bound=None if limit.bound is None else _number(limit.bound),
            bound_text=limit.bound_text,
            strict=limit.strict,
            across_threads=bool(index and index.across),
            window=index.window if index else None,
            keys=[show(key) for key in index.keys] if index else [],
            usage=usage[: self._effort.keys],
            partial=" ".join(gaps) or None,
            notes=notes,
            not_shown=obstacle,
        )

    def _across(self, limit: UsageLimit, gaps: list[str], notes: list[str]) -> list[KeyUsage] | None:
        held, path = self._live.held, self._live.path
        assert limit.index is not None and path is not None
        own = () if held.holder_kind == "scope" else (held.holder,)
        audience = Audience(own, () if held.behavior else (path,))
        found = usage_across_threads(self._tx, limit.index, audience, self._generation, self._wanted(limit, 1))
        if found is None:
            return None
        if not found.whole:
            gaps.append(
                f"The keys are those of the latest {self._effort.calls:,} calls. Each figure is of the whole window."
            )
        notes += _doubts(found.doubtful)
        return list(_key_usage(limit, found))

    def _on_threads(self, limit: UsageLimit, gaps: list[str], notes: list[str]) -> list[KeyUsage]:
        views, unread, whole = self._threads
        usage, doubtful, cut = list[KeyUsage](), 0, False
        for view in views:
            place = partial(replace, thread=view.thread, run=view.run, member=view.member)
            if limit.index is None:
                usage.append(place(_from_tally(limit, view)))
            elif found := usage_on_thread(
                self._tx, limit.index, view.thread, view.member, self._wanted(limit, len(views))
            ):
                usage += map(place, _key_usage(limit, found))
                doubtful, cut = doubtful + found.doubtful, cut or not found.whole
            else:
                unread += 1
        if not whole:
            read = counted(len({view.thread for view in views}), "thread")
            gaps.append(f"This is read from {read} where the clause lately fired or judged a call.")
        if unread:
            gaps.append(f"Not read: {unread} of its threads, being too long or encrypted under another key.")
        if cut:
            gaps.append("On a long thread the keys are those of its latest calls.")
        notes += _doubts(doubtful)
        return usage

    def _wanted(self, limit: UsageLimit, shares: int) -> Wanted:
        window = limit.index.window if limit.index else None
        since = 0 if window is None else max(0, microseconds(self._tx.now()) - window * MICROSECONDS)

        def fullness(sums: Sums) -> tuple[bool, Amount]:
            used, _ = _from_sums(limit, sums)
            return used is None, used or 0

        keys, _, calls = self._effort
        # One key more than is shown tells that there are others.
        return Wanted(since, fullness, keys + 1, max(calls // shares, min(calls, _LEAST_READ)))

    @cached_property
    def _threads(self) -> tuple[list[_ThreadView], int, bool]:
        """The clause's latest threads, the number of those that could not be read, and whether it has no others."""
        tx, views, unread, plans = self._tx, [], 0, PlanClauses(self._tx)
        steps, whole = self._counts.latest_steps(
            self._live.held.id, threads=self._effort.threads, calls=self._effort.calls
        )
        for thread, step_id in steps.items():
            step = reads.step(tx, step_id)
            run = reads.run(tx, step.run)
            pin = self._pins.at(tx, run.generation, run.kind, run.agent)
            if (history := short_history(tx, pin, thread, most_events=self._effort.calls)) is None:
                unread += 1
                continue
            team, names = history.team, step.path.split(SEPARATOR)
            if team is not None and names[0] not in team.gates.plan.agents:
                # It has left the coalition, and makes no more calls here.
                continue
            # The callee and each of its callers that the clause binds has its own figure.
            for path in (SEPARATOR.join(names[:end]) for end in range(1, len(names) + 1)):
                actor = pin.actor(path, team.gates if team else None)
                bound = plans.of(actor.digest, run.generation, actor.gate.plan)
                if rule := next((each.rule for each in bound if each.held.id == self._live.held.id), None):
                    frame = history.of(path).frame()
                    frame = frame.of_all_members() if rule.sees_every_member else frame
                    tally = BudgetCheck(rule).tally(frame) if rule.clause.kind == "budget" else frame.tally
                    member = None if tally is frame.shared else actor.gate.plan.agent
                    views.append(_ThreadView(thread, run.id, member, rule, frame))
        return list({(view.thread, view.member): view for view in views}.values()), unread, whole


def _from_tally(limit: UsageLimit, view: _ThreadView) -> KeyUsage:
    if isinstance(limit.measure, str):
        budget = BudgetCheck(view.rule)
        used = budget.calls_made(view.frame) if limit.measure == "calls" else budget.cost_spent(view.frame)
        return KeyUsage(key=[], used=_number(used))
    assert limit.measure is not None
    if (total := reader(limit.measure)(view.frame)) is None:
        return KeyUsage(key=[], used=None, unknown="an amount in it is negative, missing or not a number")
    return KeyUsage(key=[], used=_number(total))


def _from_sums(limit: UsageLimit, sums: Sums) -> tuple[Amount | None, str | None]:
    node = limit.measure
    assert isinstance(node, ex.Selected)
    if node.function == "calls":
        return sums.calls, None
    if sums.unreadable or (sums.negative and not node.signed):
        return None, f"an amount in it is {'missing or not a number' if sums.unreadable else 'negative'}"
    return sums.net, None


def _key_usage(limit: UsageLimit, found: IndexUsage) -> Iterator[KeyUsage]:
    for values, sums in found.keys:
        used, unknown = _from_sums(limit, sums)
        key = list(map(_key_text, values or ()))
        yield KeyUsage(key=key, erased=values is None, used=None if used is None else _number(used), unknown=unknown)


def _number(amount: Amount) -> int | float:
    """A sum of floats can be too large to be one."""
    return inexact(amount) if -EXACT_FLOATS < amount < EXACT_FLOATS else round(amount)


def _key_text(value: Any) -> str:
    # A key that was readable when its call was made can be unreadable only because a secret has been withheld.
    text = show_value(WITHHELD if value is None else value)
    return text if len(text) <= _LONGEST_KEY else f"{text[:_LONGEST_KEY]}…"


def _doubts(calls: int) -> list[str]:
    if not calls:
        return []
    return [
        f"{'1 call has' if calls == 1 else f'{calls:,} calls have'} a key that is secret, erased, missing "
        "or of another type, or a `where:` that cannot be judged. "
        "The gate reads the figure as unknown for each key that such a call may have."
    ]
