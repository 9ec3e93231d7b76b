"""Lowers the syntax of a condition or a value to stored nodes, expanding rules. `types` checks the result."""

from typing import Any, NamedTuple, assert_never, cast

from ..limits import MAX_CONDITION_TERMS, MAX_NESTING
from ..model import expressions as ex
from ..semantics import BUILTINS, CALLABLE, Builtin, Parameter
from ..syntax import OUTSIDE_SUBSET, CallNode, Node, tree
from ..wording import alternatives
from . import reading
from .checker import Checker

# Stands for whatever was reported as wrong, and passes every later check, so that one fault is one error.
BROKEN = ex.Prose("")

FIELD_ROOTS = ("args", "input", "result", "user", "tenant", "it")
_NOT_OF_BOOLEANS = ("<", "<=", ">", ">=", "in", "not in")


class Expansion(NamedTuple):
    """A rule's condition with the rules in it expanded, and its size, which counts against the limits at each use."""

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
        lowered = self._lower_bare(node) if within else BROKEN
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
            case tree.CaptureNode():
                hint = "write `calling(:task)` or `calls(:task)`"
                return self._fail("`&task/1` names a task only in `owns`", node, hint)
            case tree.GroupNode():
                return self._lower_bare(tree.ungrouped(node))
            case _:
                assert_never(node)

    def _operation(self, node: tree.OperatorNode) -> ex.Expression:
        if node.operator in ("&", "|>"):
            hint = "write `and`" if node.operator == "&" else "write a call, as in `length(args.items)`"
            return self._fail(f"`{node.operator}` joins the steps of a pipeline, not conditions", node, hint)
        first = node.operands[0]
        if node.operator in _NOT_OF_BOOLEANS and isinstance(first, tree.OperatorNode) and first.operator == "not":
            return self._fail("`not` applies to the left side alone here", first, f"write `not (a {node.operator} b)`")
        builtin = BUILTINS[node.operator]
        operands = [self._argument(*pair) for pair in builtin.bind(node.operands)]
        if builtin.variadic:
            kind = ex.Conjunction if node.operator == "and" else ex.Disjunction
            operands = [part for operand in operands for part in self._flattened(operand, kind)]
        return builtin.build(*operands)

    def _flattened(
        self, operand: ex.Expression, kind: type[ex.Conjunction | ex.Disjunction]
    ) -> tuple[ex.Expression, ...]:
        if not isinstance(operand, kind):
            return (operand,)
        for part in operand.operands:
            self.places.setdefault(id(part), (part, self.places[id(operand)][1]))
        return operand.operands

    def _field(self, node: tree.AccessNode | tree.NameNode) -> ex.Expression:
        base, keys = (tree.ungrouped(node.base), node.keys) if isinstance(node, tree.AccessNode) else (node, ())
        if isinstance(base, tree.NameNode):
            return ex.Field(cast(Any, base.name), keys) if base.name in FIELD_ROOTS else self._bare_word(base)
        if isinstance(base, tree.AtomNode):
            return self._fail("an atom with a dot needs quotes", node, f'write `:"{".".join((base.name, *keys))}"`')
        if not (isinstance(base, CallNode) and base.name in CALLABLE and CALLABLE[base.name].takes_path):
            return self._fail("only a run's data has fields", node, "write `args.x`, `input.x` or `last(:tool).args.x`")
        if keys[0] not in ("args", "result"):
            return self._misused(base.name, node)
        return self._builtin_call(base, node, keys)

    def _bare_word(self, word: tree.NameNode) -> ex.Expression:
        if word.name in OUTSIDE_SUBSET:
            reading.outside_subset(self._checker, word)
        elif (declared := self._checker.find(word.name, word, "fact", "rule")) or word.name in CALLABLE:
            written = f"{word.name}()" if declared else CALLABLE[word.name].example
            self._fail(f"`{word.name}` needs brackets", word, f"write `{written}`")
        else:
            remedy = f'write `args.{word.name}` for an argument, `{word.name}()` for a fact or `"{word.name}"` for text'
            self._checker.unknown(
                f"unknown name `{word.name}`", word.name, word, (*FIELD_ROOTS, "true", "false"), remedy
            )
        return BROKEN

    def _call(self, node: CallNode) -> ex.Expression:
        name, arguments = node.name, node.arguments
        if not arguments and not node.options:
            if name not in CALLABLE or self._checker.find(name, node.head, "fact", "rule"):
                return self.named(name, node.head)
        elif name == "call" and len(arguments) == 1 and not node.options:
            return self._named_by(arguments[0])
        return self._builtin_call(node, node) if name in CALLABLE else self._unknown_function(node)

    def _builtin_call(self, call: CallNode, whole: Node, path: tuple[str, ...] = ()) -> ex.Expression:
        """`whole` is the call together with the `path` of fields after it."""
        builtin = CALLABLE[call.name]
        given, needed = len(call.arguments), len(builtin.positional)
        right_count = given >= needed if builtin.variadic else given == needed
        if not right_count or (call.options and not builtin.flags) or builtin.takes_path != bool(path):
            return self._misused(call.name, whole)
        arguments = [self._argument(*pair) for pair in builtin.bind(call.arguments)]
        arguments += self._flags(builtin, call) + ([path] if path else [])
        return BROKEN if any(argument is None for argument in arguments) else builtin.build(*arguments)

    def _argument(self, parameter: Parameter, node: Node) -> Any:
        """What `Builtin.build` takes for the argument, or None if it was reported as wrong."""
        match parameter.role:
            case "value" | "condition" | "body":
                return self._lower(node)
            case "list":
                return _as_list(self._lower(node))
            case "claim":
                return self._named_by(node) if isinstance(node, tree.AtomNode) else self._lower(node)
            case "tool" | "argument" | "secret":
                return reading.name(self._checker, node) or None
            case "fact":
                name = reading.name(self._checker, node)
                return name if name and self._checker.resolve(name, node, "fact") else None
            case "confidence":
                return reading.number(self._checker, node, "a confidence", most=1)
            case "flag" | "path":
                raise ValueError(f"{parameter.name} is not a positional parameter")
            case _:
                assert_never(parameter.role)

    def _flags(self, builtin: Builtin, call: CallNode) -> list[Any]:
        """The value of each flag, or a None if an option was reported as wrong."""
        values = {flag.name: False for flag in builtin.flags}
        for name, node in reading.entries(self._checker, call.options).items():
            if name not in values or not (isinstance(node, tree.LiteralNode) and isinstance(node.value, bool)):
                options, first = alternatives([f"`{each}:`" for each in values]), builtin.flags[0]
                message = f"the only option of `{builtin.name}` is {options}, which is `true` or `false`"
                self._fail(message, call, f"write `{builtin.example[:-1]}, {first.name}: true)` to {first.purpose}")
                return [None]
            values[name] = node.value
        return list(values.values())

    def _named_by(self, node: Node) -> ex.Expression:
        name = reading.name(self._checker, node)
        return self.named(name, node) if name else BROKEN

    def named(self, name: str, place: Node) -> ex.Expression:
        """A fact, or the expansion of a rule."""
        kind = self._checker.resolve(name, place, "fact", "rule", also=CALLABLE)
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
            hint = self._checker.choice_hint(name, CALLABLE)
            self._checker.error("unknown_name", f"unknown function `{name}`", node.head, hint)
        return BROKEN

    def _misused(self, function: str, node: Node) -> ex.Expression:
        return self._fail(f"this is not how `{function}` is written", node, f"write `{CALLABLE[function].example}`")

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
