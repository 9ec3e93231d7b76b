"""Encodes the gate's verdict as z3 terms. It mirrors `runtime/gate/tool_checks.py`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, assert_never

from cc2.arith import temporal
from cc2.arith.resource import exact
from cc2.compiler.model import REQUESTER, Capability, Clause
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    HAS_REQUESTER,
    Leaf,
    Rule,
    facts_in,
    needs_monitor,
    watched_formula,
    watches_every_state,
)

from ..limits import MAX_FACTS_TO_ENUMERATE, Undecided
from .encoder import StateEncoder
from .solver import UNKNOWN, Kleene, LazyDict, Term, all_of, any_of, decided, kleene_and, kleene_or, not_
from .state import SymbolicFact, SymbolicHistory
from .symbolic import NO_HISTORY, WELL_TYPED, SymbolicValue, number

# Each state that the monitors have seen, with the tool whose call led to it.
StateSequence = Sequence[tuple[str | None, StateEncoder]]


class SymbolicVerdict(NamedTuple):
    """When the gate denies, and when a rule escalates. A denial takes precedence."""

    denied: Term
    escalated: Term

    def exceeds(self, other: "SymbolicVerdict") -> Term:
        return all_of(not_(other.denied), any_of(self.denied, all_of(self.escalated, not_(other.escalated))))


def verdict_on_call(
    capability: Capability,
    rules: Sequence[Rule],
    state: StateEncoder,
    seen_states: StateSequence,
    members: SymbolicHistory | None,
) -> SymbolicVerdict:
    """The verdict on a proposed call. `members` holds the calls of the other members, in a coalition's run."""
    denials, escalations = list(_own_limits(capability, state)), []
    whole = state if members is None else replace(state, history=_with_other_members(state.history, members))
    for rule in rules:
        clause = rule.clause
        if not clause.covers(capability.name):
            continue
        counted = (whole if rule.sees_every_member else state).for_rule(rule)
        if clause.kind == "hard":
            denials.append(not_(counted.truth(clause.condition).true))
        elif clause.kind == "escalate":
            escalations.append(not_(counted.truth(clause.condition).false))
            if clause.terms.by == REQUESTER:
                denials.append(all_of(escalations[-1], not_(counted.truth(HAS_REQUESTER).true)))
        elif clause.kind == "budget":
            denials += _over_budget(clause, whole if rule.holder_kind == "coalition" else state)
        else:
            seen = _seen(rule, seen_states) if needs_monitor(clause) else []
            state.context.solver.prefer(
                WELL_TYPED, not_(_progress(watched_formula(clause), seen, _decided_so_far).false)
            )
            for after in outcomes(capability, counted, clause.condition):
                denials.append(_progress(watched_formula(clause), [*seen, after], _decided_so_far).false)
    return SymbolicVerdict(any_of(*denials), any_of(*escalations))


def verdict_at_end(rules: Sequence[Rule], seen_states: StateSequence) -> SymbolicVerdict:
    """The verdict at the end of a run: an unmet floor denies, and an unmet shield escalates."""
    unmet: dict[str, list[Term]] = {"floor": [], "shield": []}
    for rule in (rule for rule in rules if needs_monitor(rule.clause)):
        truth = _progress(
            watched_formula(rule.clause), _seen(rule, seen_states), lambda left: decided(temporal.close(left))
        )
        unmet[rule.clause.kind].append(truth.false)
    return SymbolicVerdict(any_of(*unmet["floor"]), any_of(*unmet["shield"]))


def _own_limits(capability: Capability, state: StateEncoder) -> Iterator[Term]:
    yield not_(state.truth(capability.requires).true)
    if capability.times is not None:
        yield state.history.calls(capability.name) > capability.times
    for name, kind in (capability.args or {}).items():
        if kind != "secret":
            value = state.context.values.entry(state.roots["args"], name)
            state.context.solver.prefer(NO_HISTORY, not_(value.known))
            yield not_(any_of(value.absent, value.is_(kind)))


def _with_other_members(own: SymbolicHistory, others: SymbolicHistory) -> SymbolicHistory:
    def total(*key: Any) -> SymbolicValue:
        mine, theirs = own.total(*key), others.total(*key)
        return number(mine.number + theirs.number, when=all_of(mine.known, theirs.known))

    return replace(
        own,
        calls=lambda tool: own.calls(tool) + others.calls(tool),
        spent=lambda tool: own.spent(tool) + others.spent(tool),
        total=total,
        log=replace(own.log, own_only=False),
    )


def _over_budget(clause: Clause, state: StateEncoder) -> Iterator[Term]:
    tools = clause.on or state.context.tools
    if clause.calls is not None:
        yield sum(map(state.history.calls, tools)) > clause.calls
    if clause.cost is not None:
        limit = state.context.solver.real(exact(clause.cost))
        yield sum(map(state.history.spent, tools)) > limit


def _seen(rule: Rule, seen_states: StateSequence) -> list[StateEncoder]:
    always, covers = watches_every_state(rule.clause), rule.clause.covers
    return [state.for_rule(rule) for tool, state in seen_states if always or (tool is not None and covers(tool))]


def outcomes(capability: Capability, state: StateEncoder, reading: ex.Expression) -> Iterator[StateEncoder]:
    """The state after the call, for each way in which the facts that are read could fall."""
    read = sorted(facts_in(reading) & capability.changes)
    if not read:
        yield state
        return
    yes, no = state.context.constant_fact(True), state.context.constant_fact(False)
    choices: list[list[SymbolicFact]] = []
    for name in read:
        may = [state.facts[name], *[yes] * (name in capability.may_set), *[no] * (name in capability.may_clear)]
        choices.append([yes] if name in capability.sets else [no] if name in capability.clears else may)
    if sum(len(values) - 1 for values in choices) > MAX_FACTS_TO_ENUMERATE:
        raise Undecided(f"{capability.name} may change more than {MAX_FACTS_TO_ENUMERATE} facts of one rule")
    for values in itertools.product(*choices):
        facts = LazyDict(state.facts.__getitem__)
        facts.update(zip(read, values, strict=True))
        yield replace(state, facts=facts)


def _decided_so_far(left: temporal.Formula) -> Kleene:
    return decided(left == temporal.TRUE) if left in (temporal.TRUE, temporal.FALSE) else UNKNOWN


def _progress(
    whole: temporal.Formula, states: Sequence[StateEncoder], at_end: Callable[[temporal.Formula], Kleene]
) -> Kleene:
    """False exactly when progressing the formula through the states leaves a residual that `at_end` finds false."""

    def truth_at(key: tuple[temporal.Formula, int]) -> Kleene:
        formula, step = key
        if step == len(states):
            return at_end(formula)
        match formula:
            case temporal.Atom(leaf):
                assert isinstance(leaf, Leaf)
                truth = states[step].truth(leaf.condition)
                return decided(truth.true if leaf.wanted else not_(truth.false))
            case temporal.Not(operand):
                return at[operand, step].negated()
            case temporal.And(operands):
                return kleene_and(at[operand, step] for operand in operands)
            case temporal.Or(operands):
                return kleene_or(at[operand, step] for operand in operands)
            case temporal.Next(operand):
                return at[operand, step + 1]
            case temporal.Always(operand):
                return kleene_and([at[operand, step], at[formula, step + 1]])
            case temporal.Eventually(operand):
                return kleene_or([at[operand, step], at[formula, step + 1]])
            case temporal.Until(left, right):
                return kleene_or([at[right, step], kleene_and([at[left, step], at[formula, step + 1]])])
            case _:
                assert_never(formula)

    at = LazyDict(truth_at)
    return at[whole, 0]
