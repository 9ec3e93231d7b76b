"""Proves a `NeverClaim` for one tool: in any state at all if it can, and otherwise by an invariant of the steps.

The final call is held fixed, with its arguments, time and thread, and each predicate of the invariant is a condition as
that call would read it after the steps so far. So "this customer's total for the day is at most 500" is one predicate,
which every earlier call keeps because its own window reached further back.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import TypeAlias

from cc2.compiler.model import expressions as ex
from cc2.compiler.model import variables
from cc2.compiler.semantics import Audience, is_closed, reads_data, reads_other_threads, show, unpack

from ..limits import MAX_PREDICATES, Undecided
from ..smt import (
    RAISED,
    RUNNING,
    Items,
    LazyDict,
    Listed,
    Mapped,
    Member,
    SmtContext,
    StateEncoder,
    SymbolicCall,
    SymbolicLog,
    Term,
    all_of,
    any_of,
    if_then_else,
    not_,
)
from .claims import ActorAction, NeverClaim
from .induction import TransitionSystem, is_safe
from .monitors import automaton_of
from .steps import StepEncoder, ThreadTerms

# A condition, and the agents whose other threads it reads.
_Atom: TypeAlias = tuple[ex.Expression, Audience | None]


def is_proved(claim: NeverClaim, final: ActorAction) -> bool:
    """Whether it is proved that no call of this tool refutes the claim."""
    try:
        return _is_proved(claim, final)
    except Undecided:
        return False


def _is_proved(claim: NeverClaim, final: ActorAction) -> bool:
    context = SmtContext(claim.named_tools)
    steps, solver = StepEncoder(claim, context, [final]), context.solver
    thread, log = steps.any_thread(), steps.log.view()
    earlier = steps.occasion(replace(log, now=solver.new_real(), said=steps.log.new_said()))
    occasion = steps.occasion(log)
    before = steps.judging(final, thread, occasion)
    if (bad := steps.refutes(final, thread, before)) is False:
        return True
    context.finish()
    if solver.solve(bad) is None:
        return True
    if claim.mixes_callees([final, *steps.actions]):
        return False

    solver.require(earlier.log.now <= log.now)
    is_here: Term = True
    if steps.crosses_threads:
        earlier = earlier._replace(log=replace(earlier.log, thread=context.values.strings.fresh()))
        is_here = earlier.log.thread == log.thread
    step = steps.step(thread.or_else(is_here, steps.any_thread()), earlier)
    ends_late = solver.new_bool()
    calls = [replace(call, present=all_of(call.present, not_(ends_late))) for call in step.calls]
    following = step.after.or_else(all_of(is_here, not_(ends_late)), thread)
    after = steps.judging(final, following, occasion._replace(log=_ending(log, ends_late, context).followed_by(calls)))

    initial = all_of(steps.log.is_empty, _alike(thread, steps.new_thread()))
    # Most claims need no test of data but their own, and the others can be costly.
    for atoms in dict.fromkeys(_atoms(steps, final, actions) for actions in ((), (final, *steps.actions))):
        pairs = zip(_predicates(thread, before, atoms), _predicates(following, after, atoms), strict=True)
        predicates = [pair for pair in pairs if not isinstance(pair[0], bool)]
        context.finish()
        if is_safe(TransitionSystem(solver, initial, any_of(ends_late, step.possible), bad, predicates)):
            return True
    return False


def _ending(log: SymbolicLog, ends: Term, context: SmtContext) -> SymbolicLog:
    """The log in which, if `ends` holds, one call that was running has returned or raised."""
    index, status = context.solver.new_count(), context.solver.new_count()
    context.solver.require(status <= RAISED)

    def ended(call: SymbolicCall) -> Items[SymbolicCall]:
        changes = all_of(ends, call.index == index, call.status == RUNNING)
        return Listed([Member(True, replace(call, status=if_then_else(changes, status, call.status)))])

    return replace(log, earlier=cache(lambda tool: Mapped(log.earlier(tool), ended)))


def _alike(one: ThreadTerms, other: ThreadTerms) -> Term:
    terms = [one.open[name] == other.open[name] for name in one.open]
    terms += [one.monitors[key] == other.monitors[key] for key in one.monitors]
    for name, fact in one.facts.items():
        terms += [mine == theirs for mine, theirs in zip(fact.truth, other.facts[name].truth, strict=True)]
    return all_of(*terms)


def _predicates(thread: ThreadTerms, state: StateEncoder, atoms: Iterable[_Atom]) -> Iterator[Term]:
    for fact in thread.facts.values():
        yield from fact.truth
    yield from thread.open.values()
    for (_, clause), residual in thread.monitors.items():
        yield from (residual == number for number in range(automaton_of(clause).size))
    states = LazyDict[Audience | None, StateEncoder](
        lambda audience: replace(state, audience=audience) if audience else state
    )
    for atom, audience in atoms:
        yield from states[audience].truth(atom)


def _atoms(steps: StepEncoder, final: ActorAction, actions: Iterable[ActorAction]) -> tuple[_Atom, ...]:
    """The conditions from which an invariant is built: those in the claim and in these actions' rules, and counts."""
    written = [(steps.claim.condition, steps.claim.audience)]
    for action in actions:
        written += [(action.capability.requires, None)]
        written += [(rule.clause.condition, rule.audience) for rule in action.rules]
    parts = [
        (part, audience) for node, audience in written for part in ex.walk(node) if not variables.free_variables(part)
    ]
    tests = [(part, audience) for part, audience in parts if _is_test(part)]
    most = {limit for test, _ in tests for limit in _limits_on_arguments(test)}
    totals = (part for part in ex.walk(steps.claim.condition) if not variables.free_variables(part))
    averages = [(each, steps.claim.audience) for total in totals for each in _averages(total, most)]
    counts = [(each, None) for action in (final, *steps.actions) if action.version for each in _counts(action, final)]
    found = ((atom, audience if reads_other_threads(atom) else None) for atom, audience in (*tests, *averages, *counts))
    return tuple(dict.fromkeys(found))[:MAX_PREDICATES]


def _is_test(node: ex.Expression) -> bool:
    if isinstance(node, ex.Connective | ex.Calling) or ex.is_temporal(node) or not reads_data(node):
        return False
    if isinstance(node, ex.Selected):
        return node.function == "called"
    return isinstance(node, ex.Application) and unpack(node)[0].result == "boolean"


def _limits_on_arguments(test: ex.Expression) -> list[ex.Expression]:
    sides = ex.children(test) if isinstance(test, ex.Compare) and test.operator in ("<", "<=", ">", ">=") else ()
    return list(filter(is_closed, sides)) if any(isinstance(side, ex.Field) for side in sides) else []


def _averages(total: ex.Expression, limits: set[ex.Expression]) -> Iterator[ex.Expression]:
    """For a total, that it is at most each limit times its count, which holds when every term is within that limit."""
    count: ex.Expression
    if isinstance(total, ex.Total):
        count = ex.Calls(total.tool)
    elif isinstance(total, ex.Selected) and total.function == "total":
        count = replace(total, function="calls", argument=None, signed=False)
    else:
        return
    for limit in sorted(limits, key=show):
        yield ex.Compare("<=", total, ex.Apply("*", (limit, count)))


def _counts(action: ActorAction, final: ActorAction) -> Iterator[ex.Expression]:
    """Whether the tool has been called, and the limits of its `times:` and budgets."""
    budgets = [rule.clause for rule in action.rules if rule.clause.kind == "budget"]
    for most in (int(action.tool == final.tool), action.capability.times, *(budget.calls for budget in budgets)):
        if most is not None:
            yield ex.Compare("<=", ex.Calls(action.tool), ex.Number(most))
    yield from (ex.Compare("<=", ex.Spent(), ex.Number(each.cost)) for each in budgets if each.cost is not None)
