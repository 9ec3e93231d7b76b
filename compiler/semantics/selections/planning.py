"""Splits a selection into the index that keeps its calls and the values that a verdict looks them up by.

Each conjunct of `where:` is sorted by whether it reads the past call, the verdict's own data, or both:

    it.args.kind == "card"            the call alone       a filter of the index
    args.amount > 0                   the verdict alone    a guard, tested once
    it.args.who == args.who           both, an equality    a key
    it.args.amount >= args.amount     both, an order       the rank, if it is the first such
    contains(it.args.note, args.id)   both, anything else  tested on each call that the rest leave
"""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ...model import expressions as ex
from ...model import variables
from ..past import CallIndex
from ..reads import reads_of
from ..values import amount

_AT = ex.Field("it", ("at",))
_CHARGED = dict.fromkeys(("running", "returned", "raised", "unknown", "not_run"), True)
_PENDING = {"returned": True, "running": False, "unknown": False}


class SelectionPlan(NamedTuple):
    """A split selection. Its expressions stand under the binder of `it`, whether they read it or not.

    `keys` are what the index's keys must equal. `bound` is what its rank is compared with, and each of `starts` is what
    `it.at` is. A plan is `exact` if no more than these and `guards` is asked of a call. `required` are the fields,
    as `whole[part]`, without which a call does not match.
    """

    index: CallIndex  # type: ignore[assignment]
    keys: list[ex.Expression]
    guards: list[ex.Expression]
    bound: tuple[str, ex.Expression] | None
    starts: list[tuple[str, ex.Expression]]
    required: list[ex.Expression]
    exact: bool


def plan_selection(node: ex.Selected, constant: Callable[[ex.Expression], Any]) -> SelectionPlan:
    """`constant` gives the value of an expression that reads nothing."""
    filters, guards, exact = [], [], True
    keys: list[tuple[ex.Expression, ex.Expression]] = []
    starts: list[tuple[str, ex.Expression]] = []
    rank = bound = None
    for part in conjuncts(node.where):
        if _of_the_call(part):
            filters.append(part)
        elif 0 not in variables.free_variables(part):
            guards.append(part)
        else:
            match _sides(part):
                case ("==", own, other):
                    keys.append((own, other))
                case (">" | ">=" as operator, own, other) if own == _AT:
                    starts.append((operator, other))
                case ("<" | "<=" | ">" | ">=" as operator, own, other) if bound is None:
                    rank, bound = own, (operator, other)
                case _:
                    exact = False
    required = required_fields(node)
    window = amount(constant(node.within)) if node.within and _reads_only(node.within, set()) else None
    index = CallIndex(
        tools=node.tools,
        statuses=_statuses(node),
        keys=tuple(own for own, _ in keys),
        filters=tuple(filters),
        required=tuple(filter(_of_the_call, required)),
        rank=rank,
        argument=node.argument,
        windowed=bool(node.within or starts),
        window=None if window is None else math.ceil(window),
        across=node.across,
    )
    exact &= len(index.required) == len(required)
    return SelectionPlan(index, [other for _, other in keys], guards, bound, starts, required, exact)


def conjuncts(node: ex.Expression | None) -> Iterator[ex.Expression]:
    if isinstance(node, ex.Conjunction):
        for operand in node.operands:
            yield from conjuncts(operand)
    elif node is not None:
        yield node


def _statuses(node: ex.Selected) -> Mapping[str, bool]:
    if node.function in ("calls", "total"):
        return _CHARGED
    if node.function == "called":
        return _PENDING | {"raised": False}
    return _PENDING if node.where or node.within else {"returned": True}


def _reads_only(node: ex.Expression, allowed: set[int]) -> bool:
    return all(read.source == "it" for read in reads_of(node)) and variables.free_variables(node) <= allowed


def _of_the_call(node: ex.Expression) -> bool:
    return _reads_only(node, {0})


def _sides(node: ex.Expression) -> tuple[str, ex.Expression, ex.Expression] | None:
    """A comparison of what reads the past call alone with what does not read it, in that order."""
    if isinstance(node, ex.Compare) and node.operator in ex.RELATIONS:
        for operator, own, other in (
            (node.operator, node.left, node.right),
            (ex.MIRRORED[node.operator], node.right, node.left),
        ):
            # A comparison of a disputed belief is not one of two values.
            if _of_the_call(own) and 0 not in variables.free_variables(other) and not _reads_belief(other):
                return operator, own, other
    return None


def _reads_belief(node: ex.Expression) -> bool:
    return any(read.source == "belief" for read in reads_of(node))


def required_fields(node: ex.Selected) -> list[ex.Expression]:
    """The fields, each as `whole[part]`, without which a call does not match."""
    return list(dict.fromkeys(_required(node.where, 0))) if node.where else []


def _required(node: ex.Expression, depth: int) -> Iterator[ex.Expression]:
    """The fields and items that are taken from `it.result`, which is `depth` binders out."""
    if isinstance(node, ex.Apply) and node.function in ("present", "default"):
        return
    if _is_from_result(node, depth) and min(variables.free_variables(node)) >= depth:
        taken = variables.shifted(node, -depth)
        if not isinstance(taken, ex.Field):
            yield taken
        elif taken.keys[1:]:
            yield ex.Apply("[]", (ex.Field("it", taken.keys[:-1]), ex.Text(taken.keys[-1])))
    for child, bound in zip(ex.children(node), ex.binds(node), strict=True):
        yield from _required(child, depth + bound)


def _is_from_result(node: ex.Expression, depth: int) -> bool:
    while isinstance(node, ex.Apply) and node.function == "[]":
        node = node.operands[0]
    return isinstance(node, ex.Field) and (node.root, node.binder, node.keys[:1]) == ("it", depth, ("result",))
