"""Lowers the syntax of a condition or a value, with its rules expanded. Types are checked afterwards."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, cast

from ..limits import MAX_CONDITION_TERMS, MAX_NESTING
from ..model import expressions as ex
from ..syntax import tree
from ..syntax.errors import OUTSIDE_SUBSET
from ..syntax.tree import CallNode, Node
from . import reading
from .checker import Checker
from .keywords import FUNCTIONS, arity

# Stands for whatever was reported as wrong, and passes every later check, so that one fault is one error.
BROKEN = ex.Prose("")

# The left side of the `until` that `at_start` stands for. Its identity tells that from an `until` written out.
AT_START = ex.Truth(False)

_ROOTS = ("args", "input", "result", "user", "tenant", "it")
_NOT_OF_BOOLEANS = ("<", "<=", ">", ">=", "in", "not in")
_OVER_NAMES: Mapping[str, Callable[..., ex.Expression]] = {
    "calling": ex.Calling,
    "calls": ex.Calls,
    "total": ex.Total,
    "secret": ex.Secret,
}
_OVER_EXPRESSIONS: Mapping[str, Callable[..., ex.Expression]] = {
    "implies": ex.Implies,
    "length": ex.Length,
    "at_start": lambda operand: ex.Until(AT_START, operand),
    "always": ex.Always,
    "never": lambda operand: ex.Always(ex.Not(operand)),
    "eventually": ex.Eventually,
    "next": ex.Next,
    "until": ex.Until,
    "spent": ex.Spent,
}


class Expansion(NamedTuple):
    """A rule as its users see it."""

    condition: ex.Expression
    terms: int
    depth: int

    @classmethod
    def of(cls, condition: ex.Expression) -> "Expansion":
        terms, depth, level = 0, 0, [condition]
        while level:
            terms, depth = terms + len(level), depth + 1
            level = [child for node in level for child in ex.children(node)]
        return cls(condition, terms, depth)


class ExpressionLowering:
    """Lowers one expression. `places` gives, by `id`, where each part of the result was written."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._depth = 0
        self.places: dict[int, tuple[ex.Expression, Node]] = {}
        self._terms = self._deepest = 0

    def whole(self, node: Node) -> ex.Expression:
        lowered = self._lower(node)
        if self._deepest > MAX_NESTING:
            message = f"with its rules expanded this is nested more than {MAX_NESTING} deep, which is the limit"
        elif self._terms > MAX_CONDITION_TERMS:
            message = f"with its rules expanded this has more than {MAX_CONDITION_TERMS:,} terms, which is the limit"
        else:
            return lowered
        self._checker.error("limit", message, node, "write it more simply, or as several clauses")
        return BROKEN

    def _lower(self, node: Node) -> ex.Expression:
        self._terms += 1
        self._depth += 1
        self._deepest = max(self._deepest, self._depth)
        within = self._deepest <= MAX_NESTING and self._terms <= MAX_CONDITION_TERMS
        lowered = self._lower_bare(tree.ungrouped(node)) if within else BROKEN
        self._depth -= 1
        self.places[id(lowered)] = (lowered, node)
        return lowered

    def _lower_bare(self, node: Node) -> ex.Expression:
        match node:
            case CallNode():
                return self._call(node)
            case tree.OperatorNode():
                return self._operation(node)
            case tree.LiteralNode():
                return _literal(node.value)
            case tree.AccessNode() | tree.NameNode():
                return self._field(node)
            case tree.AtomNode():
                return ex.Text(node.name)
            case tree.ProseNode():
                return ex.Prose(node.text)
            case tree.ListNode() if not node.pairs:
                return ex.ListOf(tuple(map(self._lower, node.items)))
            case tree.MapNode() | tree.ListNode(()):
                entries = sorted(reading.entries(self._checker, node.pairs).items())
                return ex.MapOf(tuple(key for key, _ in entries), tuple(self._lower(value) for _, value in entries))
            case tree.ListNode():
                return self._fail("a list cannot mix items and `key: value` pairs", node, "put the pairs in `%{…}`")
        return self._fail("`&task/1` names a task only in `owns`", node, "write `calling(:task)` or `calls(:task)`")

    def _operation(self, node: tree.OperatorNode) -> ex.Expression:
        if node.operator in ("&", "|>"):
            hint = "write `and`" if node.operator == "&" else "write a call, as in `length(args.items)`"
            return self._fail(f"`{node.operator}` joins the steps of a pipeline, not conditions", node, hint)
        first = node.operands[0]
        if node.operator in _NOT_OF_BOOLEANS and isinstance(first, tree.OperatorNode) and first.operator == "not":
            return self._fail("`not` applies to the left side alone here", first, f"write `not (a {node.operator} b)`")
        operands = [self._lower(operand) for operand in node.operands]
        match node.operator:
            case "not":
                return ex.Not(operands[0])
            case "and" | "or":
                kind = ex.And if node.operator == "and" else ex.Or
                return kind(tuple(part for operand in operands for part in self._flattened(operand, kind)))
            case "in" | "not in":
                member = ex.Compare("in", operands[0], _as_list(operands[1]))
                return member if node.operator == "in" else ex.Not(member)
        return ex.Compare(cast(ex.Operator, node.operator), *operands)

    def _flattened(self, operand: ex.Expression, kind: type[ex.And | ex.Or]) -> tuple[ex.Expression, ...]:
        if not isinstance(operand, kind):
            return (operand,)
        for part in operand.operands:
            self.places.setdefault(id(part), (part, self.places[id(operand)][1]))
        return operand.operands

    def _field(self, node: tree.AccessNode | tree.NameNode) -> ex.Expression:
        base, keys = (tree.ungrouped(node.base), node.keys) if isinstance(node, tree.AccessNode) else (node, ())
        if isinstance(base, tree.NameNode):
            return ex.Field(cast(Any, base.name), keys) if base.name in _ROOTS else self._bare_word(base)
        if isinstance(base, tree.AtomNode):
            return self._fail("an atom with a dot needs quotes", node, f'write `:"{".".join((base.name, *keys))}"`')
        if not (isinstance(base, CallNode) and base.name == "last"):
            return self._fail("only a run's data has fields", node, "write `args.x`, `input.x` or `last(:tool).args.x`")
        if len(base.arguments) != 1 or base.options or keys[0] not in ("args", "result"):
            return self._misused("last", node)
        tool = reading.name(self._checker, base.arguments[0])
        return ex.Last(tool, cast(Any, keys[0]), keys[1:]) if tool else BROKEN

    def _bare_word(self, word: tree.NameNode) -> ex.Expression:
        if word.name in OUTSIDE_SUBSET:
            reading.outside_subset(self._checker, word)
        elif self._checker.find(word.name, word, "fact", "rule") or word.name in FUNCTIONS:
            self._fail(f"`{word.name}` needs brackets", word, f"write `{FUNCTIONS.get(word.name, f'{word.name}()')}`")
        else:
            remedy = f'write `args.{word.name}` for an argument, `{word.name}()` for a fact or `"{word.name}"` for text'
            self._checker.unknown(f"unknown name `{word.name}`", word.name, word, (*_ROOTS, "true", "false"), remedy)
        return BROKEN

    def _call(self, node: CallNode) -> ex.Expression:
        name, arguments = node.name, node.arguments
        if not arguments and not node.options:
            if name not in FUNCTIONS or self._checker.find(name, node.head, "fact", "rule"):
                return self.named(name, node.head)
        elif name == "call" and len(arguments) == 1 and not node.options:
            return self._named_by(arguments[0])
        if name not in FUNCTIONS:
            return self._unknown_function(node)
        if len(arguments) != arity(name) or (node.options and name != "total") or name == "last":
            return self._misused(name, node)
        if node.options:
            return self._total_with_options(node)
        if build := _OVER_EXPRESSIONS.get(name):
            return build(*map(self._lower, arguments))
        return self._function(name, arguments)

    def _total_with_options(self, node: CallNode) -> ex.Expression:
        total = self._function("total", node.arguments)
        match reading.entries(self._checker, node.options):
            case {"signed": tree.LiteralNode(bool() as signed), **others} if not others:
                return replace(total, signed=signed) if isinstance(total, ex.Total) else total
        hint = "write `total(:tool, :argument, signed: true)` to let negative amounts lower the sum"
        return self._fail("the only option of `total` is `signed:`, which is `true` or `false`", node, hint)

    def _function(self, name: str, arguments: tuple[Node, ...]) -> ex.Expression:
        match name:
            case "starts_with" | "ends_with" | "contains":
                return ex.Compare(name, *map(self._lower, arguments))
            case "all" | "any":
                return ex.Quantified(name, _as_list(self._lower(arguments[0])), self._lower(arguments[1]))
            case "knows" | "known_unknown":
                (operand,) = arguments
                known = ex.Knows(
                    self._named_by(operand) if isinstance(operand, tree.AtomNode) else self._lower(operand)
                )
                return known if name == "knows" else ex.Not(known)
            case "low_cost" | "low_latency" | "high_confidence":
                return ex.Measure(name)
            case "confidence_below":
                return ex.ConfidenceBelow(reading.number(self._checker, arguments[0], "a confidence", most=1))
        words = [word for argument in arguments if (word := reading.name(self._checker, argument))]
        if len(words) < len(arguments):
            return BROKEN
        if name == "belief":
            return ex.Belief(*words) if self._checker.resolve(words[0], arguments[0], "fact") else BROKEN
        return _OVER_NAMES[name](*words)

    def _named_by(self, node: Node) -> ex.Expression:
        name = reading.name(self._checker, node)
        return self.named(name, node) if name else BROKEN

    def named(self, name: str, place: Node) -> ex.Expression:
        """A fact, or the expansion of a rule."""
        kind = self._checker.resolve(name, place, "fact", "rule", also=FUNCTIONS)
        if kind != "rule":
            return ex.Fact(name) if kind else BROKEN
        rule = self._checker.lookup("rule", name)
        if not isinstance(rule, Expansion) or not self._checker.expand(rule.terms, place):
            return BROKEN
        self._terms += rule.terms - 1
        self._deepest = max(self._deepest, self._depth + rule.depth - 1)
        return rule.condition

    def _unknown_function(self, node: CallNode) -> ex.Expression:
        name = node.name
        if name in OUTSIDE_SUBSET:
            reading.outside_subset(self._checker, node.head)
        elif name == "entrench":
            self._fail("`entrench` stands only directly after `floor`", node.head, "write `floor entrench(condition)`")
        elif kind := self._checker.find(name, node.head, "fact", "rule"):
            self._fail(f"the {kind} `{name}` takes no arguments", node, f"write `{name}()`")
        else:
            hint = self._checker.choice_hint(name, FUNCTIONS)
            self._checker.error("unknown_name", f"unknown function `{name}`", node.head, hint)
        return BROKEN

    def _misused(self, function: str, node: Node) -> ex.Expression:
        return self._fail(f"this is not how `{function}` is written", node, f"write `{FUNCTIONS[function]}`")

    def _fail(self, message: str, node: Node, hint: str) -> ex.Expression:
        self._checker.error("bad_expression", message, node, hint)
        return BROKEN


def _literal(value: str | float | bool | None) -> ex.Expression:
    if value is None:
        return ex.Nil()
    if isinstance(value, bool):
        return ex.Truth(value)
    return ex.Text(value) if isinstance(value, str) else ex.Number(value)


def _as_list(value: ex.Expression) -> ex.Expression:
    return ex.ListOf((value,)) if isinstance(value, ex.Text | ex.Number | ex.Truth) else value
