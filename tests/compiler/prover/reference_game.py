"""The game of docs/proofs.md on explicit states, read straight from the program.

It has its own evaluation of conditions, its own counting and its own monitors, so it checks the prover's lowering too.
From the compiler it takes only which rules bind an actor, and which undeclared tools an opponent is given.
"""

import operator
from fractions import Fraction
from functools import cache
from itertools import product
from typing import NamedTuple

from cc2.arith import temporal
from cc2.compiler.model import expressions as ex
from cc2.compiler.prover.game.undeclared import undeclared_moves
from cc2.compiler.semantics.formulas import watches_every_state
from cc2.compiler.semantics.invariants import needs_monitor
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "in": lambda item, items: item in items,
}


# A state holds each residual by its index here, since formulas are slow to hash.
_FORMULAS, _FALSE = [temporal.FALSE], 0


class State(NamedTuple):
    facts: frozenset
    counts: tuple
    residuals: tuple


class Action(NamedTuple):
    actor: str
    task: str


class Count(NamedTuple):
    """The calls, or their cost, that some actors made to some tools. None is every tool."""

    actors: frozenset
    tools: tuple | None
    by_cost: bool


class Watch(NamedTuple):
    """A shield or floor. `actor` is None for the coalition's own. It counts and sees the calls of `counted`."""

    index: int
    actor: str | None
    clause: object
    counted: frozenset
    every_state: bool
    # Whether a member must have met it by the end of this run.
    owed: bool = False


def value(node, facts, hidden, tool=None, count=None):
    """The value of an expression where every fact is true or false."""

    def of(part):
        return value(part, facts, hidden, tool, count)

    match node:
        case ex.Fact(name):
            return name in facts
        case ex.Negation(operand):
            return not of(operand)
        case ex.Conjunction(operands):
            return all(map(of, operands))
        case ex.Disjunction(operands):
            return any(map(of, operands))
        case ex.Implies(left, right):
            return of(right) if of(left) else True
        case ex.Knows(claim):
            unseen = hidden.intersection(part.name for part in ex.walk(claim) if isinstance(part, ex.Fact))
            return all(value(claim, (facts - unseen) | world, hidden) for world in _subsets(unseen))
        case ex.Compare(symbol, left, right):
            return _COMPARISONS[symbol](of(left), of(right))
        case ex.Truth(constant) | ex.Text(constant):
            return constant
        case ex.Number(number):
            return _scaled(number)
        case ex.ListOf(items):
            return list(map(of, items))
        case ex.Belief(name):
            return _scaled(int(name in facts))
        case ex.Calling(named):
            return tool == named
        case ex.Calls(named):
            return count((named,), False)
        case ex.Spent():
            return count(None, True)
    raise NotImplementedError(node)


class ReferenceGame:
    def __init__(self, program, name, recruits=None):
        self.program, self.coalition = program, program.coalitions[name]
        team = self.coalition
        members = {*team.agents, *(recruits or ())}
        others = [*program.agents, *program.environments] if team.against is None else team.against
        self.capability, self._rules, self._hidden, self._limits, self.watches = {}, {}, {}, {}, []
        for actor in sorted({*members, *others}):
            self._add_actor(actor, member=actor in members)
        self._hidden[None] = frozenset().union(*(self._hidden[member] for member in team.agents))
        for clause in team.clauses if recruits is None else ():
            if clause.kind != "budget":
                self.watches.append(Watch(len(self.watches), None, clause, frozenset(), True))
        self.floors, self.shields = (
            [watch for watch in self.watches if watch.actor is None and watch.clause.kind == kind]
            for kind in ("floor", "shield")
        )
        # A pipeline's budget is judged on the pipeline. In a game it only takes fairness from the steps that it limits.
        self.budgets, self._members = [one for one in team.clauses if one.kind == "budget"], frozenset(members)
        for budget in () if team.compose else self.budgets:
            self._track(Count(self._members, None, False), budget.calls)
            self._track(Count(self._members, None, True), budget.cost)
        self.steps = [action for action in self.capability if action.actor in members]
        self.opposing = [action for action in self.capability if action.actor not in members]
        self._place = {count: index for index, count in enumerate(self._limits)}
        self.landings, self._progress = cache(self._landings), cache(self._progress)
        unknown = [name for name, fact in program.facts.items() if fact.initially is None]
        self.starts = [self.start(dict.fromkeys(true, True)) for true in _subsets(unknown)]

    def start(self, unknown):
        declared = self.program.facts.items()
        facts = frozenset(
            name for name, fact in declared if fact.initially or (fact.initially is None and unknown.get(name))
        )
        formulas = [_number(_formula(watch.clause.condition, outermost=True)) for watch in self.watches]
        residuals = (
            self._progress(watch.actor, formula, facts) if watch.every_state else formula
            for watch, formula in zip(self.watches, formulas, strict=True)
        )
        return State(facts, (0,) * len(self._limits), tuple(residuals))

    def at_goal(self, state):
        return value(self.coalition.ensure.condition, state.facts, self._hidden[None])

    def is_fair(self, step):
        """The design's rule, apart from the counts in a state, which say the same of `times:` and of most budgets."""
        capability = self.capability[step]
        limited = any(one.calls is not None or (one.cost is not None and capability.cost) for one in self.budgets)
        return capability.fair and not limited

    def is_bounded(self, move):
        """Whether `times:` or a budget of its actor limits it."""
        capability = self.capability[move]
        budgets = [one for one, _ in self._rules[move.actor] if one.kind == "budget" and one.covers(move.task)]
        return capability.times is not None or any(one.calls is not None or capability.cost for one in budgets)

    def violated(self, state, watches):
        return any(state.residuals[watch.index] == _FALSE for watch in watches)

    def unmet(self, state, watches):
        return not all(temporal.close(_FORMULAS[state.residuals[watch.index]]) for watch in watches)

    def _add_actor(self, actor, *, member):
        known = self.coalition.broadcast if member else ()
        self._hidden[actor] = frozenset(
            name
            for name, fact in self.program.facts.items()
            if fact.known_to is not None and actor not in fact.known_to and name not in known
        )
        if actor in self.program.agents:
            plan = build_verdict_plan(self.program, actor, playing_for=self.coalition.name)
            held, rules = {**plan.capabilities, **({} if member else undeclared_moves(plan))}, plan.rules
        else:
            held, rules = self.program.environments[actor].capabilities, ()
        alone, self._rules[actor] = frozenset([actor]), []
        for task, capability in sorted(held.items()):
            self.capability[Action(actor, task)] = capability
            self._track(Count(alone, (task,), False), capability.times)
            self._track_reads(capability.requires, alone)
        for rule in rules if held or member else ():
            clause = rule.clause
            counted = alone.union(self.coalition.agents) if rule.sees_every_member else alone
            if clause.kind == "budget":
                self._track(Count(alone, clause.on, False), clause.calls)
                self._track(Count(alone, clause.on, True), clause.cost)
            elif clause.kind in ("hard", "shield", "floor"):
                self._track_reads(clause.condition, counted)
            if clause.kind in ("shield", "floor") and needs_monitor(clause):
                every_state, owed = watches_every_state(clause), rule.holder_kind != "coalition"
                self.watches.append(Watch(len(self.watches), actor, clause, counted, every_state, owed))
            else:
                self._rules[actor].append((clause, counted))

    def _track(self, count, limit):
        if limit is not None:
            self._limits[count] = max(self._limits.get(count, 0), _scaled(limit))

    def _track_reads(self, condition, actors):
        for test in (part for part in ex.walk(condition) if isinstance(part, ex.Compare)):
            largest = max((part.value for part in ex.walk(test) if isinstance(part, ex.Number)), default=None)
            for side in (test.left, test.right):
                if isinstance(side, ex.Calls):
                    self._track(Count(actors, (side.tool,), False), largest)
                elif isinstance(side, ex.Spent):
                    self._track(Count(actors, None, True), largest)

    def _landings(self, state, action):
        """The states that the action can lead to, or none if its actor's gate would deny it."""
        actor, task = action
        capability, alone = self.capability[action], frozenset([actor])
        counts = tuple(
            # No condition tells apart the counts above its largest constant.
            limit + 1 if (total := so_far + _charge(count, actor, capability)) > limit else total
            for (count, limit), so_far in zip(self._limits.items(), state.counts, strict=True)
        )

        def counter(actors):
            return lambda tools, by_cost: counts[self._place[Count(actors, tools, by_cost)]]

        def holds(condition, facts, counted):
            return value(condition, facts, self._hidden[actor], task, counter(counted))

        def within(limit, tools, by_cost, actors=alone):
            return limit is None or counter(actors)(tools, by_cost) <= _scaled(limit)

        def allows(clause, counted):
            if clause.kind == "budget":
                return within(clause.calls, clause.on, False) and within(clause.cost, clause.on, True)
            if clause.kind in ("shield", "floor"):
                formula = _formula(clause.condition, outermost=True)
                residuals = (
                    temporal.progress(formula, lambda atom, at=at: holds(atom, at, counted)) for at in outcomes
                )
                return temporal.FALSE not in residuals
            return clause.kind != "hard" or holds(clause.condition, state.facts, counted)

        def sees(watch):
            return watch.every_state or (actor in watch.counted and watch.clause.covers(task))

        def advanced(watch, facts):
            residual = state.residuals[watch.index]
            if watch.every_state:
                return self._progress(watch.actor, residual, facts)
            hidden, count = self._hidden[watch.actor], counter(watch.counted)
            return _step(residual, lambda atom: value(atom, facts, hidden, task, count)) if sees(watch) else residual

        if not (holds(capability.requires, state.facts, alone) and within(capability.times, (task,), False)):
            return []
        for budget in self.budgets if actor in self._members and not self.coalition.compose else ():
            if not (
                within(budget.calls, None, False, self._members) and within(budget.cost, None, True, self._members)
            ):
                return []
        sure = state.facts.union(capability.sets).difference(capability.clears)
        free = {*(set(capability.may_set) - sure), *(set(capability.may_clear) & sure)}
        outcomes = [sure ^ flipped for flipped in _subsets(free)]
        if not all(allows(clause, counted) for clause, counted in self._rules[actor] if clause.covers(task)):
            return []
        landings = [State(facts, counts, tuple(advanced(one, facts) for one in self.watches)) for facts in outcomes]
        own = [watch for watch in self.watches if watch.actor == actor and sees(watch)]
        return [] if any(self.violated(landing, own) for landing in landings) else landings

    def _progress(self, actor, residual, facts):
        return _step(residual, lambda atom: value(atom, facts, self._hidden[actor]))


@cache
def _number(formula):
    if formula == temporal.FALSE:
        return _FALSE
    _FORMULAS.append(formula)
    return len(_FORMULAS) - 1


def _step(residual, holds):
    return _number(temporal.progress(_FORMULAS[residual], holds))


def _charge(count, actor, capability):
    if actor not in count.actors or (count.tools is not None and capability.name not in count.tools):
        return 0
    return _scaled(capability.cost if count.by_cost else 1)


@cache
def _formula(node, *, outermost=False):
    """A plain condition is an atom, and as a whole clause it must always hold."""
    if not any(
        isinstance(part, ex.TemporalAlways | ex.TemporalEventually | ex.TemporalNext | ex.TemporalUntil)
        for part in ex.walk(node)
    ):
        atom = {ex.TRUE: temporal.TRUE, ex.FALSE: temporal.FALSE}.get(node, temporal.Atom(node))
        return temporal.Always(atom) if outermost else atom
    parts = [_formula(child) for child in ex.children(node)]
    match node:
        case ex.Negation():
            return temporal.Not(*parts)
        case ex.Conjunction():
            return temporal.And(tuple(parts))
        case ex.Disjunction():
            return temporal.Or(tuple(parts))
        case ex.Implies():
            return temporal.Or((temporal.Not(parts[0]), parts[1]))
    return getattr(temporal, type(node).__name__.removeprefix("Temporal"))(*parts)


def _subsets(names):
    names = sorted(names)
    choices = product((False, True), repeat=len(names))
    return [frozenset(name for name, chosen in zip(names, choice, strict=True) if chosen) for choice in choices]


@cache
def _scaled(number):
    """In millionths, so that sums are exact and quick."""
    return int(Fraction(str(number)) * 1_000_000)
