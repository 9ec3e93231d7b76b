"""Looks for the shortest calls that refute a `NeverClaim`, by bounded model checking. The caller confirms them.

The last call is on the first thread. Each earlier step is there too, or on another thread, which is new or is that of
the latest step that was elsewhere.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cc2.arith.resource import inexact
from cc2.compiler.model import expressions as ex

from ..bounds import BOUNDS, SizeBound, is_exact
from ..limits import MAX_REFUTING_CALLS, MAX_REFUTING_STEPS, SHORT_REFUTING_CALLS, Undecided
from ..smt import (
    NO_HISTORY,
    RAISED,
    ROUND,
    SMALL,
    LazyDict,
    Listed,
    SmtContext,
    Solution,
    SymbolicValue,
    Term,
    ValueReader,
    all_of,
    concrete_fact,
    if_then_else,
    not_,
)
from ..witnesses import FIRST_THREAD
from .claims import ActorAction, NeverClaim
from .steps import Occasion, StepEncoder, SymbolicAction, ThreadTerms


@dataclass(frozen=True, kw_only=True)
class RefutingStep:
    """A call by `agent`, or with no `tool` a change of `facts`: an environment's `move`, or a run's starting values.

    A call's `facts` are those that its tool reports. `said` is what the user wrote before it, and `host` holds its
    input, user and tenant.
    """

    thread: str
    at: int | float
    agent: str = ""
    tool: str | None = None
    move: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)
    returns: Any = None
    raises: bool = False
    facts: Mapping[str, bool | float | None] = field(default_factory=dict)
    said: Sequence[str] = ()
    host: Mapping[str, Any] = field(default_factory=dict)
    callers: tuple[str, ...] = ()


def refutations(claim: NeverClaim, finals: Sequence[ActorAction]) -> Iterator[list[RefutingStep]]:
    """Candidates that end in a call of one of these tools, the shortest first. Raises `Undecided` at a limit."""
    runs = [_Run(claim, finals, BOUNDS[1])]
    parts = [part for node in runs[0].conditions for part in ex.walk(node)]
    if not all(is_exact(part) for part in parts if not isinstance(part, ex.Selected)) or any(
        isinstance(part, ex.Quantified) for part in parts
    ):
        runs += [_Run(claim, finals, bound) for bound in (BOUNDS[0], *BOUNDS[2:])]
    limit = None
    for length in range(1, MAX_REFUTING_CALLS + 1):
        if length > SHORT_REFUTING_CALLS and runs:
            runs = runs[:1]
            if runs[0].is_spent:
                raise Undecided(f"the solver reached its limit, after runs of {length - 1} steps")
        for run in list(runs):
            try:
                yield from run.endings()
            except Undecided as error:
                limit = error
                runs.remove(run)
        runs = [run for run in runs if run.extend()]
    if limit:
        raise limit


class _Run:
    """Some symbolic steps, from the start."""

    def __init__(self, claim: NeverClaim, finals: Sequence[ActorAction], bound: SizeBound) -> None:
        context = self._context = SmtContext(claim.named_tools, bound)
        self._finals, self._solver, self._encoder = finals, context.solver, StepEncoder(claim, context, finals)
        self._solver.allow(MAX_REFUTING_STEPS)
        self.conditions = self._encoder.conditions
        self._log = replace(self._encoder.log.view(), earlier=lambda _: Listed([]))
        self._first = self._here = self._elsewhere = self._encoder.new_thread()
        self._other_thread: Term = None
        # Each step, with the state of its thread if that may be new.
        self._steps: list[tuple[SymbolicAction, ThreadTerms]] = []

    @property
    def is_spent(self) -> bool:
        return self._solver.steps_taken > MAX_REFUTING_STEPS

    def endings(self) -> Iterator[list[RefutingStep]]:
        """The steps so far and a last call that refutes the claim, for each tool that has one."""
        encoder, occasion = self._encoder, self._occasion(self._log.thread)
        for final in self._finals:
            refutes = encoder.refutes(final, self._here, encoder.judging(final, self._here, occasion))
            self._context.finish()
            if (solution := self._solver.solve_readably(refutes)) is not None:
                yield list(self._concrete(solution, final, occasion))

    def extend(self) -> bool:
        """Adds a step, unless nothing can happen before the last call."""
        solver, encoder, thread = self._solver, self._encoder, self._log.thread
        is_here, fresh = True, self._first
        if encoder.crosses_threads:
            is_here, fresh = solver.new_bool(), encoder.new_thread()
            is_new = self._other_thread is None or solver.new_bool()
            solver.prefer(NO_HISTORY, is_here, not_(is_new))
            name = self._context.values.strings.literal(f"t{len(self._steps) + 1}")
            self._other_thread = if_then_else(is_new, name, self._other_thread)
            self._elsewhere = fresh.or_else(is_new, self._elsewhere)
            solver.require(self._other_thread is name or not_(all_of(is_here, is_new)))
            thread = if_then_else(is_here, thread, self._other_thread)
        step = encoder.step(self._here.or_else(is_here, self._elsewhere), occasion := self._occasion(thread))
        solver.require(step.possible)
        self._here, self._elsewhere = (
            step.after.or_else(is_here, self._here),
            self._elsewhere.or_else(is_here, step.after),
        )
        self._log = replace(self._log.followed_by(step.calls), now=occasion.log.now)
        self._steps.append((step, fresh))
        return step.possible is not False

    def _occasion(self, thread: Term) -> Occasion:
        solver, values, before = self._solver, self._context.values, self._log.now
        now = self._encoder.log.new_time() if self._steps else before
        solver.require(now >= before)
        solver.prefer(NO_HISTORY, now == before)
        solver.prefer(ROUND, *(solver.is_whole((now - before) / unit) for unit in (60, 3600)))
        solver.prefer(SMALL, *(now - before <= 10**digits for digits in range(8, 1, -1)))
        host = LazyDict[str, SymbolicValue](
            lambda root: values.of(values.apply(f"thread's {root}", values.sort, thread))
        )
        return self._encoder.occasion(replace(self._log, now=now, thread=thread), host)

    def _concrete(self, solution: Solution, final: ActorAction, last: Occasion) -> Iterator[RefutingStep]:
        read, actions, begun = ValueReader(self._context.values, solution), self._encoder.actions, set[str]()
        said = self._encoder.log.concrete_said(solution, read)
        for step, fresh in [*self._steps, (None, self._first)]:
            occasion = step.occasion if step else last
            blank = RefutingStep(thread=read.text(occasion.log.thread), at=inexact(solution.number(occasion.log.now)))
            if blank.thread not in begun:
                begun.add(blank.thread)
                start = self._first if blank.thread == FIRST_THREAD else fresh
                facts = {name: concrete_fact(solution, start.facts[name]) for name in start.open}
                yield replace(
                    blank, said=said, facts={name: value for name, value in facts.items() if value is not None}
                )
            place = int(solution.number(step.choice)) if step else None
            action = final if place is None else actions[place] if place < len(actions) else None
            given = step.reports.items() if step else ()
            facts = {
                name: concrete_fact(solution, fact) for name, (is_given, fact) in given if solution.holds(is_given)
            }
            if action is None:
                yield replace(blank, facts={name: value for name, value in facts.items() if name in self._first.open})
                continue
            capability = action.capability
            facts = {
                name: value
                for name, value in facts.items()
                if (
                    value is not None
                    and (value is False or name in capability.may_set)
                    and (value is True or name in capability.may_clear)
                )
            }
            if action.version is None:
                yield replace(blank, agent=action.actor, move=action.tool, facts=capability.certain | facts)
                continue
            roots = {root: read(value) for root, value in occasion.roots[action.tool].items()}
            yield replace(
                blank,
                agent=action.actor,
                tool=action.tool,
                callers=action.callers,
                arguments=roots.pop("args", {}),
                returns=roots.pop("result", None),
                raises=bool(step and solution.holds(step.status == RAISED)),
                facts=facts,
                host={root: value for root, value in roots.items() if value is not None},
            )
