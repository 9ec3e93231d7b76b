"""Constant propagation through a pipeline: the values of `args`, `last` and `total` that its written arguments fix.

In `compose pay(amount: 60) |> pay(amount: 60)`, `args.amount` is 60 at both steps and `total(:pay, :amount)` is 60 and
then 120. Where a term is not written, an unsigned total still gets a lower bound. Anything else stays unknown.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias, assert_never

from cc2.arith.resource import exact, inexact
from cc2.compiler.analysis import satisfiable
from cc2.compiler.model import Call, Capability
from cc2.compiler.model import expressions as ex

# A step of a pipeline: the index of its stage, and its index there.
StepIndex: TypeAlias = tuple[int, int]

# The reads whose values a pipeline can fix.
Reading: TypeAlias = ex.Field | ex.Last | ex.Total
# Unlike `nil`, which is absent, this stays unknown under `present` and `default`.
_UNKNOWN = ex.Withheld("")
_LITERALS = (ex.Truth, ex.Number, ex.Text, ex.Nil, ex.ListOf, ex.MapOf)


@dataclass(frozen=True)
class WrittenValues:
    """The known values at one step. `values` maps a read to its value, perhaps withheld; `least` bounds totals."""

    values: tuple[tuple[ex.Expression, ex.Expression], ...] = ()
    least: tuple[tuple[ex.Total, ex.Number], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.values or self.least)

    def filled(self, node: ex.Expression) -> ex.Expression:
        """The expression with the known values substituted."""
        return _substituted(node, dict(self.values))

    def rule_out(self, condition: ex.Expression) -> bool:
        """Whether it is proved that these values keep the condition from being true."""
        filled = self.filled(condition)
        bounds = [ex.Compare(">=", total, least) for total, least in self.least if total in ex.walk(filled)]
        return (filled != condition or bool(bounds)) and not _satisfiable(ex.Conjunction((filled, *bounds)))


def written_values(
    stages: Sequence[Sequence[Call]],
    readings: Collection[Reading],
    capabilities: Mapping[str, Capability],
    *,
    counted: Collection[str],
) -> Iterator[tuple[StepIndex, WrittenValues]]:
    """For each call of a `counted` tool, the values of those readings that the pipeline fixes.

    Totals take in the calls of those tools alone.
    """
    sums = {total: _Sum() for total in readings if isinstance(total, ex.Total)}
    latest: dict[str, list[Call]] = {}
    for number, stage in enumerate(stages):
        by_tool: dict[str, list[Call]] = {}
        for call in stage:
            by_tool.setdefault(call.tool, []).append(call)
        # A run takes a stage's calls of one tool in their order.
        earlier = dict(sums)
        for index, call in enumerate(stage):
            if call.tool not in counted:
                continue
            values: dict[ex.Expression, ex.Expression | None] = {}
            least: list[tuple[ex.Total, ex.Number]] = []
            for reading in readings:
                match reading:
                    case ex.Field("args", keys):
                        values[reading] = _argument(call, keys, capabilities)
                    case ex.Last(tool) if len(by_tool.get(tool, ())) == (tool == call.tool):
                        values[reading] = _last(reading, latest.get(tool, []), capabilities)
                    case ex.Total(tool, argument):
                        if tool == call.tool:
                            sums[reading] = sums[reading].plus(_argument(call, (argument,), capabilities), reading)
                        so_far = (sums if tool == call.tool else earlier)[reading]
                        alone = tool not in counted or len(by_tool.get(tool, ())) == (tool == call.tool)
                        if not so_far.usable or (so_far.complete and alone):
                            values[reading] = so_far.number if so_far.usable else _UNKNOWN
                        elif not reading.signed:
                            least.append((reading, so_far.number))
                    case ex.Field() | ex.Last():
                        pass
                    case _:
                        assert_never(reading)
            known = tuple((reading, value) for reading, value in values.items() if value is not None)
            yield (number, index), WrittenValues(known, tuple(least))
        latest |= by_tool


@dataclass(frozen=True)
class _Sum:
    """The sum of a total's written terms.

    It is `complete` if it has no other term, and not `usable` once it is unknown.
    """

    amount: Fraction = Fraction(0)
    complete: bool = True
    usable: bool = True

    @property
    def number(self) -> ex.Number:
        return ex.Number(inexact(self.amount))

    def plus(self, term: ex.Expression | None, total: ex.Total) -> "_Sum":
        if term is None or isinstance(term, ex.Field):
            return replace(self, complete=False)
        if isinstance(term, ex.Number) and (total.signed or term.value >= 0):
            return replace(self, amount=self.amount + exact(term.value))
        return replace(self, usable=False)


def _last(reading: ex.Last, calls: Sequence[Call], capabilities: Mapping[str, Capability]) -> ex.Expression | None:
    """A coalition's run has a thread of its own, so a tool that no earlier step calls has no last call."""
    if not calls:
        return _UNKNOWN
    return _argument(calls[0], reading.keys, capabilities) if len(calls) == 1 and reading.part == "args" else None


def _argument(call: Call, keys: Sequence[str], capabilities: Mapping[str, Capability]) -> ex.Expression | None:
    """A part of a call's arguments, as an expression that has one value throughout the run. None if there is none."""
    if not keys:
        return None
    if keys[0] in capabilities[call.tool].secret_arguments:
        return _UNKNOWN
    value = _part(call.arguments.get(keys[0]), keys[1:])
    return value if value is not None and all(map(_is_fixed, ex.walk(value))) else None


def _part(value: ex.Expression | None, keys: Sequence[str]) -> ex.Expression | None:
    for key in keys:
        if isinstance(value, ex.Field):
            value = replace(value, keys=(*value.keys, key))
        else:
            value = dict(zip(value.keys, value.items, strict=True)).get(key) if isinstance(value, ex.MapOf) else None
    return value


def _is_fixed(node: ex.Expression) -> bool:
    return isinstance(node, _LITERALS) or (isinstance(node, ex.Field) and node.root in ("input", "user", "tenant"))


def _substituted(node: ex.Expression, values: Mapping[Any, ex.Expression | None]) -> ex.Expression:
    if isinstance(node, ex.Terminal):
        return values.get(node) or node
    return _unrolled(ex.map_children(node, lambda child: _substituted(child, values)))


def _unrolled(node: ex.Expression) -> ex.Expression:
    """A test of a written list as a test of each item, so that one item can settle it whatever the others are."""
    if isinstance(node, ex.Length) and isinstance(node.operand, ex.ListOf):
        return ex.Number(len(node.operand.items))
    if isinstance(node, ex.Quantified) and isinstance(node.collection, ex.ListOf) and node.collection.items:
        inner = list(ex.walk(node.body))
        readings = [part for part in inner if isinstance(part, ex.Field) and part.root == "it"]
        cases = [{reading: _part(item, reading.keys) for reading in readings} for item in node.collection.items]
        binds_more = any(any(ex.binds(part)) for part in inner) or any(reading.binder for reading in readings)
        if not binds_more and all(all(one.values()) for one in cases):
            tests = tuple(_substituted(node.body, case) for case in cases)
            return ex.Conjunction(tests) if node.quantifier == "all" else ex.Disjunction(tests)
    return node


# The steps of a long pipeline ask the same few questions.
_satisfiable = lru_cache(maxsize=4096)(satisfiable)
