"""Finds the limits in a clause: its budget, and each total or count that it keeps below a bound."""

from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from ..model import Clause
from ..model import expressions as ex
from .evaluator import constant_value, is_closed
from .past import CallIndex
from .printing import show
from .selections import plan_selection
from .values import Amount, amount, plain

Summed: TypeAlias = ex.Calls | ex.Total | ex.Spent | ex.Selected

_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


class UsageLimit(NamedTuple):
    """A `measure` that may be at most `bound`, or must stay below it if the limit is `strict`.

    A budget's measure is "calls" or "cost". `bound` is None if it is computed for each call, from `bound_text`.
    Passing the bound does not decide the clause by itself unless the limit stands `alone`. A selection has an `index`.
    If no one figure for each key says how much is used, there is no measure, and `obstacle` says why.
    """

    text: str
    measure: Summed | Literal["calls", "cost"] | None = None
    bound: Amount | None = None
    bound_text: str = ""
    strict: bool = False
    alone: bool = True
    index: CallIndex | None = None  # type: ignore[assignment]
    obstacle: str | None = None


def limits_in(clause: Clause) -> list[UsageLimit]:
    if clause.kind != "budget":
        return list(dict.fromkeys(_limits(clause.condition, wanted=clause.kind != "escalate", alone=True)))
    parts: dict[Literal["calls", "cost"], float | None] = {"cost": clause.cost, "calls": clause.calls}
    return [UsageLimit(name, name, amount(plain(most)), str(most)) for name, most in parts.items() if most is not None]


def _limits(node: ex.Expression, *, wanted: bool, alone: bool) -> Iterator[UsageLimit]:
    """`wanted` is the truth of the node that lets a call through."""
    match node:
        case ex.Negation():
            yield from _limits(node.operand, wanted=not wanted, alone=alone)
        case ex.TemporalAlways() if wanted:
            yield from _limits(node.operand, wanted=wanted, alone=alone)
        case ex.Conjunction() | ex.Disjunction():
            each_decides = alone and wanted == isinstance(node, ex.Conjunction)
            for operand in node.operands:
                yield from _limits(operand, wanted=wanted, alone=each_decides)
        case ex.Implies():
            yield from _limits(node.left, wanted=not wanted, alone=alone and not wanted)
            yield from _limits(node.right, wanted=wanted, alone=alone and not wanted)
        case ex.Compare(operator, left, right) if operator in _NEGATED and _adds_up(left) != _adds_up(right):
            summed, relation, bound = (
                (left, operator, right) if _adds_up(left) else (right, ex.MIRRORED[operator], left)
            )
            if not (_is_sum(summed) and isinstance(summed, Summed)):
                yield UsageLimit(show(node), obstacle="it compares a value that is computed from totals or lists")
            # A least amount is no limit.
            elif (relation := relation if wanted else _NEGATED[relation]) in ("<", "<="):
                most = amount(constant_value(bound)) if is_closed(bound) else None
                yield _with_index(
                    UsageLimit(show(summed), summed, most, show(bound, by_rule=True), relation == "<", alone)
                )
        case _ if any(map(_is_sum, ex.walk(node))):
            yield UsageLimit(show(node), obstacle="it does not compare one total or count with an upper bound")


def _is_sum(node: ex.Expression) -> bool:
    return node.function in ("calls", "total") if isinstance(node, ex.Selected) else isinstance(node, Summed)


def _adds_up(node: ex.Expression) -> bool:
    return any(
        _is_sum(part) or (isinstance(part, ex.Selected) and part.function == "history") for part in ex.walk(node)
    )


def _with_index(limit: UsageLimit) -> UsageLimit:
    if not isinstance(limit.measure, ex.Selected):
        return limit
    plan = plan_selection(limit.measure, constant_value)
    if plan.bound or not plan.exact:
        return UsageLimit(
            limit.text, obstacle="its `where:` does more than match keys, so each call has its own figure"
        )
    if plan.starts or (limit.measure.within and plan.index.window is None):
        return UsageLimit(limit.text, obstacle="its window is computed for each call")
    return limit._replace(index=plan.index, alone=limit.alone and not plan.guards)
