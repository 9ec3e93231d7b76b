"""Writes expressions, clauses and calls as .cc2 text, for messages and certificates."""

import json
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from itertools import count
from typing import Any, NamedTuple, assert_never

from ..model import ApprovalTerms, Call, Clause, Pipeline, variables
from ..model import expressions as ex
from .builtins import BUILTINS, Builtin, unpack
from .values import WITHHELD

# Levels of precedence, loosest first.
_OR, _AND, _COMPARISON, _JOIN, _SUM, _PRODUCT, _PREFIX, _ACCESS = range(8)
_LEVELS = {"or": _OR, "and": _AND, "++": _JOIN, "+": _SUM, "-": _SUM, "*": _PRODUCT, "/": _PRODUCT}
_UNITS = {"days": 86_400, "hours": 3_600, "minutes": 60, "seconds": 1}
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def show(node: ex.Expression, *, by_rule: bool = False) -> str:
    """The expression as text that parses back to it. With `by_rule`, what came from a rule is written as its use."""
    return _Printer(by_rule).show(node, outermost=True)


def show_atom(name: str) -> str:
    return f":{_key(name)}"


def show_clause(clause: Clause, *, by_rule: bool = False) -> str:
    condition = show(clause.condition, by_rule=by_rule)
    match clause.kind:
        case "budget":
            limits = (("cost", clause.cost), ("calls", clause.calls))
            text = "budget " + ", ".join(f"{name}: {limit}" for name, limit in limits if limit is not None)
        case "floor":
            text = f"floor entrench({condition})"
        case "escalate":
            text = f"escalate when: {condition}"
        case "hard" | "shield" | "prefer" | "soft":
            text = f"{clause.kind} {condition}"
        case _:
            assert_never(clause.kind)
    if clause.weight != 1:
        text += f", weight: {clause.weight}"
    if clause.on is not None:
        text += f", on: [{', '.join(map(show_atom, clause.on))}]"
    return ", ".join([text, *_options_of(clause.terms)])


def show_duration(seconds: int | float) -> str:
    """The length of time in the largest unit that divides it, such as `hours(4)`."""
    unit = next((unit for unit, length in _UNITS.items() if seconds % length == 0), None)
    return f"seconds({seconds})" if unit is None else f"{unit}({int(seconds) // _UNITS[unit]})"


def _options_of(terms: ApprovalTerms) -> Iterator[str]:
    if terms.by is not None:
        yield f"by: {show_atom(terms.by)}"
    if terms.approvals != 1:
        yield f"approvals: {terms.approvals}"
    if terms.expires is not None:
        yield f"expires: {show_duration(terms.expires)}"


def show_call(call: Call) -> str:
    return _call(call.tool, {name: show(value) for name, value in call.arguments.items()})


def show_concrete_call(tool: str, arguments: Mapping[str, object]) -> str:
    """A call with real values, as in `refund(amount: 900)`."""
    return _call(tool, {name: show_value(value) for name, value in arguments.items()})


def show_pipeline(pipeline: Pipeline) -> str:
    return " |> ".join(" & ".join(map(show_call, stage)) for stage in pipeline.stages) or "id"


def _call(tool: str, arguments: Mapping[str, str]) -> str:
    parts = [f"{_key(name)}: {text}" for name, text in arguments.items()]
    return f"{tool}({', '.join(parts)})" if tool.isidentifier() else f"call({', '.join([show_atom(tool), *parts])})"


def show_value(value: object) -> str:
    if value is WITHHELD:
        return "(withheld)"
    match value:
        case Fraction():
            return show_value(float(value) if abs(value) < 2**53 else round(value))
        case str():
            return _as_json(value)
        case int() if type(value) is int:
            return str(value)
        case None:
            return "nil"
        case float() if value.is_integer() and abs(value) < 2**53:
            # A tool's schema may have made 900 into 900.0.
            return str(int(value))
        case list() | tuple():
            return f"[{', '.join(map(show_value, value))}]"
        case Mapping():
            return "%{" + ", ".join(f"{_key(str(key))}: {show_value(item)}" for key, item in value.items()) + "}"
    return _as_json(value)


def _key(name: str) -> str:
    return name if name.isidentifier() else _as_json(name)


class _Printer(NamedTuple):
    """Writes the expressions at one place. `names` are those of the variables there, innermost first."""

    by_rule: bool
    names: tuple[str, ...] = ()

    def show(self, node: ex.Expression, context: int = _OR, *, outermost: bool = False) -> str:
        """`context` is the loosest level that needs no brackets. `outermost`: no temporal operator encloses it."""
        if self.by_rule and (rule := node.rule) and rule.whole:
            arguments = ", ".join(map(self.show, rule.arguments))
            return (f"{rule.name}({arguments})" if arguments else _call(rule.name, {})) + _path(rule.keys)
        if isinstance(node, ex.Quantified | ex.Comprehension):
            return self._comprehension(node)
        if isinstance(node, ex.Length) and (counting := self._count(node.operand)):
            return counting
        if isinstance(node, ex.Application):
            return self._application(*_as_written(node, outermost), context, outermost)
        match node:
            case ex.Field("it"):
                return (self.names[node.binder] if node.binder < len(self.names) else node.name) + _path(node.keys)
            case ex.Field():
                return node.root + _path(node.keys)
            case ex.Truth() | ex.Number() | ex.Text():
                text = show_value(node.value)
                return f"({text})" if context > _PREFIX and text[0] == "-" else text
            case ex.Selected():
                return self._selection(node)
            case ex.Fact():
                return _call(node.name, {})
            case ex.Nil():
                return "nil"
            case ex.ListOf():
                return f"[{', '.join(map(self.show, node.items))}]"
            case ex.MapOf():
                pairs = zip(node.keys, node.items, strict=True)
                return "%{" + ", ".join(f"{_key(key)}: {self.show(item)}" for key, item in pairs) + "}"
            case ex.Withheld():
                return "(withheld)"
            case ex.Prose():
                return show_value(node.text)
            case _:
                assert_never(node)

    def under(self, wanted: str, *bodies: ex.Expression) -> "_Printer":
        """The printer for the bodies of a binder. Its variable gets another name if the wanted one would mislead."""
        taken = {str(part.root) for body in bodies for part in ex.walk(body) if isinstance(part, ex.Field)} - {"it"}
        # The call in a `where:` can only be named `it`, so a variable that is read in there needs another name.
        taken |= {"it"} if any(_is_read_in_where(body, 0) for body in bodies) else set()
        for number, use in (found for body in bodies for found in variables.free_uses(body, 1)):
            taken.add(self.names[number] if number < len(self.names) else use.name)
        choices = (f"{wanted}{number}" if number > 1 else wanted for number in count(1))
        return self._replace(names=(next(name for name in choices if name not in taken), *self.names))

    def _generator(self, node: ex.Quantified | ex.Comprehension, *, may_be_bare: bool) -> tuple[str, "_Printer"]:
        inner, collection = self.under(node.variable, *ex.children(node)[1:]), self.show(node.collection)
        return (collection if may_be_bare and inner.names[0] == "it" else f"{inner.names[0]} <- {collection}"), inner

    def _comprehension(self, node: ex.Quantified | ex.Comprehension) -> str:
        if isinstance(node, ex.Quantified):
            generator, inner = self._generator(node, may_be_bare=True)
            return f"{node.quantifier}({generator}, {inner.show(node.body)})"
        parts, inner = [], self
        while True:
            generator, inner = inner._generator(node, may_be_bare=False)
            parts += [generator] if node.condition == ex.TRUE else [generator, inner.show(node.condition)]
            if not (node.nested and isinstance(node.body, ex.Comprehension)):
                return f"for({', '.join(parts)}, do: {inner.show(node.body)})"
            node = node.body

    def _selection(self, node: ex.Selected) -> str:
        tools = ", ".join(map(show_atom, node.tools or ("any",)))
        parts = [f"[{tools}]" if node.tools and (node.tools[1:] or node.tools == ("any",)) else tools]
        parts += [show_atom(node.argument)] if node.argument else []
        if node.where:
            inner = self.under("it", node.where)
            parts.append(f"where: {inner.show(node.where)}")
        parts += [f"within: {self.show(node.within)}"] if node.within else []
        parts += ["across: :threads"] * node.across + ["signed: true"] * node.signed
        return f"{node.function}({', '.join(parts)}){_path(node.keys)}"

    def _count(self, node: ex.Expression) -> str | None:
        """The `count` that the length of this list is, if it is one."""
        if not isinstance(node, ex.Comprehension) or node.body != ex.TRUE or (self.by_rule and node.rule):
            return None
        generator, inner = self._generator(node, may_be_bare=True)
        return f"count({generator}, {inner.show(node.condition)})"

    def _application(self, builtin: Builtin, arguments: tuple[Any, ...], context: int, outermost: bool) -> str:
        outermost = outermost and builtin.name in ("not", "and", "or", "implies")
        match builtin.notation:
            case "call":
                return self._function_call(builtin, arguments, outermost)
            case "index":
                whole, index = self.show(arguments[0], _ACCESS), arguments[1]
                return whole + (_path([index.value]) if isinstance(index, ex.Text) else f"[{self.show(index)}]")
            case "prefix":
                level, operand = _PREFIX, self.show(arguments[0], _PREFIX, outermost=outermost)
                # `--` is another token, and `-1` a literal.
                is_bare = operand[0] != "-" and not isinstance(arguments[0], ex.Number)
                text = f"not {operand}" if builtin.name == "not" else f"-{operand}" if is_bare else f"-({operand})"
            case "infix":
                level = _LEVELS.get(builtin.name, _COMPARISON)
                # Arithmetic and `++` group to the left.
                contexts = [level + (index > 0 or level < _JOIN) for index in range(len(arguments))]
                operands = [self.show(*pair, outermost=outermost) for pair in zip(arguments, contexts, strict=True)]
                text = f" {builtin.name} ".join(operands)
            case _:
                assert_never(builtin.notation)
        return text if level >= context else f"({text})"

    def _function_call(self, builtin: Builtin, arguments: tuple[Any, ...], outermost: bool) -> str:
        parts, path = [], ""
        for parameter, argument in builtin.bind(arguments):
            match parameter.role:
                case "value" | "nullable" | "list" | "condition" | "claim":
                    parts.append(f"{parameter.name}: " * parameter.keyword + self.show(argument, outermost=outermost))
                case "body" | "each":
                    parts.append(f"{parameter.name}: " * parameter.keyword + self.under("it", argument).show(argument))
                case "tool" | "argument" | "fact":
                    parts.append(show_atom(argument))
                case "secret":
                    parts.append(show_value(argument))
                case "confidence":
                    parts.append(str(argument))
                case "flag":
                    parts += [f"{parameter.name}: true"] if argument else []
                case "path":
                    path = _path(argument)
                case _:
                    assert_never(parameter.role)
        return f"{builtin.name}({', '.join(parts)}){path}"


def _is_read_in_where(node: ex.Expression, variable: int) -> bool:
    if (
        isinstance(node, ex.Selected)
        and node.where
        and any(number == variable for number, _ in variables.free_uses(node.where, 1))
    ):
        return True
    children = zip(ex.children(node), ex.binds(node), strict=True)
    return any(_is_read_in_where(child, variable + bound) for child, bound in children)


def _path(keys: Iterable[str]) -> str:
    return "".join(f".{_key(key)}" for key in keys)


def _as_written(node: ex.Application, outermost: bool) -> tuple[Builtin, tuple[Any, ...]]:
    """The built-in and its arguments, with the usual shorthands restored."""
    if isinstance(node, ex.TemporalUntil) and outermost and node.left == ex.FALSE:
        return BUILTINS["at_start"], (node.right,)
    if isinstance(node, ex.TemporalAlways) and isinstance(node.operand, ex.Negation):
        return BUILTINS["never"], (node.operand.operand,)
    if isinstance(node, ex.Negation) and isinstance(node.operand, ex.Compare) and node.operand.operator == "in":
        return BUILTINS["not in"], ex.children(node.operand)
    return unpack(node)
