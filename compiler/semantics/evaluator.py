"""Expressions compiled to closures over a frame. Each gives a plain value, or None for unknown."""

import itertools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

from cc2.runtime.gate.thread.events import Dispute

from ..model import expressions as ex
from .frames import Frame
from .values import COMPARISONS, Truth, entry, every, length, plain, some, text, value_at

Reader: TypeAlias = Callable[[Frame], Any]
Test: TypeAlias = Callable[[Frame], Truth]

MAX_CASES = 20_000

_TEXTUAL: Mapping[str, Callable[[str, str], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}


@lru_cache(maxsize=8192)
def condition(node: ex.Expression) -> Test:
    """The closure depends on no plan, so agents that share a rule share it."""
    return _test(node)


@lru_cache(maxsize=8192)
def readings(node: ex.Expression) -> frozenset[ex.Expression]:
    """The facts and the run's data that the condition reads."""
    return frozenset(part for part in ex.walk(node) if isinstance(part, ex.Fact | ex.RunData))


def _test(node: ex.Expression) -> Test:
    if (test := _logic(node)) is not None:
        return test
    read = reader(node)
    return lambda frame: value if type(value := read(frame)) is bool else None


def _logic(node: ex.Expression) -> Test | None:
    match node:
        case ex.Fact(name):
            return lambda frame: frame.facts.get(name)
        case ex.Not(operand):
            inner = _test(operand)
            return lambda frame: None if (truth := inner(frame)) is None else not truth
        case ex.And(operands):
            return _junction([_test(operand) for operand in operands], decisive=False)
        case ex.Or(operands):
            return _junction([_test(operand) for operand in operands], decisive=True)
        case ex.Implies(left, right):
            return _test(ex.Or((ex.Not(left), right)))
        case ex.Compare(_, ex.Belief(), _) | ex.Compare(_, _, ex.Belief()):
            return _belief_comparison(node)
        case ex.Compare():
            return _argument_comparison(node) or _comparison(node)
        case ex.Quantified():
            return _quantified(node)
        case ex.Knows(operand):
            return _knows(operand)
        case ex.Calling(tool):
            return lambda frame: frame.tool == tool
        case ex.ConfidenceBelow(threshold):
            return lambda frame: frame.confidence < threshold - ex.CONFIDENCE_TOLERANCE
    return None


def reader(node: ex.Expression) -> Reader:
    match node:
        case ex.Truth(value) | ex.Number(value) | ex.Text(value):
            constant = plain(value)
            return lambda _: constant
        case ex.Nil() | ex.Secret() | ex.Withheld() | ex.Prose():
            return lambda _: None
        case ex.ListOf(items):
            readers = [reader(item) for item in items]
            return lambda frame: [read(frame) for read in readers]
        case ex.MapOf(keys, items):
            entries = list(zip(keys, map(reader, items), strict=True))
            return lambda frame: {key: read(frame) for key, read in entries}
        case ex.Field():
            return _field(node)
        case ex.Last(tool, part, keys):
            path = (tool, part, *keys)
            return lambda frame: value_at(frame.last, path)
        case ex.Length(operand):
            read = reader(operand)
            return lambda frame: length(read(frame))
        case ex.Calls(tool):
            return lambda frame: frame.tally.calls.get(tool, 0) + (frame.tool == tool)
        case ex.Total(tool, argument, signed):
            key = (tool, argument)
            return lambda frame: frame.tally.total_with(
                key, entry(frame.args, argument) if frame.tool == tool else 0, signed=signed
            )
        case ex.Spent():
            return lambda frame: sum(frame.tally.spent.values(), frame.cost)
        case ex.Belief(name):
            return lambda frame: _belief(frame, name)
    if (test := _logic(node)) is None:
        raise ValueError(f"{type(node).__name__} has no value at a single moment")
    return test


def _belief(frame: Frame, name: str) -> float | None:
    if (truth := frame.facts.get(name)) is not None:
        return +truth
    return None if isinstance(belief := frame.beliefs.get(name, 0.5), tuple) else belief


def _disputes(frame: Frame, names: Iterable[str]) -> dict[str, Dispute]:
    return {name: pair for name in names if isinstance(pair := frame.beliefs.get(name), tuple)}


def _belief_comparison(node: ex.Compare) -> Test:
    """Of a disputed fact, it has a truth only where the held value and the reported one give the same."""
    test, names = _comparison(node), [side.fact for side in ex.children(node) if isinstance(side, ex.Belief)]

    def compare(frame: Frame) -> Truth:
        if not (disputes := _disputes(frame, names)):
            return test(frame)
        cases = itertools.product(*disputes.values())
        truths = {test(frame.after(dict(zip(disputes, case, strict=True)))) for case in cases}
        return truths.pop() if len(truths) == 1 else None

    return compare


def _field(node: ex.Field) -> Reader:
    root, keys = operator.attrgetter(node.root), node.keys
    if node.root in ("input", "user", "tenant"):
        # These come straight from the host, and may be large, so only the part that is read is made plain.
        return (lambda frame: plain(value_at(root(frame), keys))) if keys else lambda frame: plain(root(frame))
    return lambda frame: value_at(root(frame), keys)


def _junction(tests: Sequence[Test], *, decisive: bool) -> Test:
    def junction(frame: Frame) -> Truth:
        result: Truth = not decisive
        for test in tests:
            truth = test(frame)
            if truth is decisive:
                return decisive
            if truth is None:
                result = None
        return result

    return junction


def _comparison(node: ex.Compare) -> Test:
    holds, left, right = COMPARISONS[node.operator], reader(node.left), reader(node.right)
    if isinstance(node.right, ex.Text) and node.operator in _TEXTUAL and (written := text(node.right.value)):
        test = _TEXTUAL[node.operator]
        return lambda frame: None if (value := text(left(frame))) is None else test(value, written)
    return lambda frame: holds(left(frame), right(frame))


def _argument_comparison(node: ex.Compare) -> Test | None:
    """The commonest conditions, an argument against a constant, in a single call."""
    if not isinstance(node.left, ex.Field) or node.left.root != "args" or len(node.left.keys) != 1:
        return None
    name, general = node.left.keys[0], _comparison(node)
    if not name.isascii():
        return None
    match node.operator, node.right:
        case symbol, ex.Number(number) if symbol in ex.RELATIONS and (limit := plain(number)) is not None:
            holds = ex.RELATIONS[symbol]
            return lambda frame: holds(value, limit) if type(value := frame.args.get(name)) in (int, float) else None
        case symbol, ex.Text(literal) if symbol in _TEXTUAL and (written := text(literal)):
            test = _TEXTUAL[symbol]
            return lambda frame: None if (value := text(frame.args.get(name))) is None else test(value, written)
        case "in", ex.ListOf(items) if all(isinstance(item, ex.Text) for item in items):
            texts = frozenset(text(item.value) for item in items if isinstance(item, ex.Text))
            return lambda frame: general(frame) if (value := text(frame.args.get(name))) is None else value in texts
    return None


def _quantified(node: ex.Quantified) -> Test:
    collection, body = reader(node.collection), _test(node.body)
    combine = every if node.quantifier == "all" else some

    def quantified(frame: Frame) -> Truth:
        items, outer = collection(frame), frame.it
        if type(items) is not list:
            return None

        def holds_of(item: Any) -> Truth:
            frame.it = item
            return body(frame)

        truth = combine(map(holds_of, items))
        frame.it = outer
        return truth

    return quantified


def _knows(operand: ex.Expression) -> Test:
    claim, names = _test(operand), sorted(ex.facts_in(operand))
    nested = any(isinstance(part, ex.Knows) for part in ex.walk(operand))

    def knows(frame: Frame) -> Truth:
        doubted = [name for name in names if name in frame.hidden or frame.facts.get(name) is None]
        if not doubted:
            return claim(frame)
        facts = {name: frame.facts.get(name) for name in names}
        # An inner `knows` must go on doubting the facts that are being tried out here.
        world = replace(frame, facts=facts, hidden=frozenset(doubted) if nested else frame.hidden)
        cases: list[tuple[bool, ...]] = [()]
        for _ in range(MAX_CASES):
            if not cases:
                return True
            case = cases.pop()
            facts.update(dict.fromkeys(doubted))
            facts.update(zip(doubted, case, strict=False))
            truth = claim(world)
            if truth is None and len(case) < len(doubted):
                cases += [(*case, True), (*case, False)]
            elif not truth:
                return truth
        return None

    def unless_disputed(frame: Frame) -> Truth:
        """A disputed report must not make `not knows(…)` true."""
        if (truth := knows(frame)) is False and (disputes := _disputes(frame, names)):
            return False if knows(frame.after({name: held for name, (held, _) in disputes.items()})) is False else None
        return truth

    return unless_disputed
