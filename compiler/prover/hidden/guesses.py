"""Finds the steps whose arguments would be a guess at a hidden fact.

A proof assumes that conditions on run-time data can be met. But one call has the same data in every state that the
members think possible, so `requires: args.call == heads()` can be met only by members who know `heads`.
"""

from collections.abc import Iterator, Set
from functools import lru_cache

from cc2.compiler.analysis import satisfiable
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import facts_in, invariant_of

from ..game import Action, FactIs, Precondition


def must_be_known(step: Action, hidden: Set[str]) -> Iterator[tuple[Precondition, list[FactIs]]]:
    """For each hidden fact whose two values no data can suit at once: a condition on it, and the values that can do."""
    assumed = {one: test for one in step.conditions if one.assumed and (test := invariant_of(one.expression))}
    together = ex.Conjunction(tuple(assumed.values()))
    for fact in sorted(facts_in(together) & hidden):
        cases = {value: _given(together, step.task, fact, value) for value in (False, True)}
        if not _satisfiable(ex.Conjunction(tuple(cases.values()))):
            reader = next(one for one in assumed if fact in one.reads)
            yield reader, [FactIs(fact, value) for value, case in cases.items() if _satisfiable(case)]


def _given(node: ex.Expression, tool: str, fact: str, value: bool) -> ex.Expression:
    """The condition on a call of the tool, where the fact has this value."""
    if node == ex.Fact(fact):
        return ex.Truth(value)
    if node == ex.Belief(fact):
        return ex.Number(int(value))
    if isinstance(node, ex.Calling):
        return ex.Truth(node.tool == tool)
    return node if isinstance(node, ex.Knows) else ex.map_children(node, lambda part: _given(part, tool, fact, value))


# Each arena of a proof asks the same questions.
_satisfiable = lru_cache(maxsize=4096)(satisfiable)
