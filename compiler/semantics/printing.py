"""Writes expressions, clauses and calls as .cc2 text, for messages and certificates."""

import json
from collections.abc import Mapping
from typing import Any, assert_never

from ..model import Call, Clause, Pipeline
from ..model import expressions as ex
from .builtins import BUILTINS, Builtin, unpack

# Levels of precedence, loosest first.
_OR, _AND, _COMPARISON, _NOT = range(4)
_LEVELS = {"or": _OR, "and": _AND}
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def show(node: ex.Expression) -> str:
    """The expression as text that parses back to it."""
    return _show(node, _OR, outermost=True)


def show_atom(name: str) -> str:
    return f":{_key(name)}"


def show_clause(clause: Clause) -> str:
    match clause.kind:
        case "budget":
            limits = (("cost", clause.cost), ("calls", clause.calls))
            text = "budget " + ", ".join(f"{name}: {limit}" for name, limit in limits if limit is not None)
        case "floor":
            text = f"floor entrench({show(clause.condition)})"
        case "escalate":
            text = f"escalate when: {show(clause.condition)}"
        case "hard" | "shield" | "prefer" | "soft":
            text = f"{clause.kind} {show(clause.condition)}"
        case _:
            assert_never(clause.kind)
    if clause.weight != 1:
        text += f", weight: {clause.weight}"
    return text if clause.on is None else f"{text}, on: [{', '.join(map(show_atom, clause.on))}]"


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
    match value:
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


def _show(node: ex.Expression, context: int = _OR, *, outermost: bool = False) -> str:
    """`context` is the loosest level that needs no brackets. `outermost` says that no temporal operator encloses it."""
    if isinstance(node, ex.Application):
        return _application(*_as_written(node, outermost), context, outermost)
    match node:
        case ex.Field():
            return ".".join((node.root, *map(_key, node.keys)))
        case ex.Truth() | ex.Number() | ex.Text():
            return show_value(node.value)
        case ex.Fact():
            return _call(node.name, {})
        case ex.Nil():
            return "nil"
        case ex.ListOf():
            return f"[{', '.join(map(_show, node.items))}]"
        case ex.MapOf():
            pairs = zip(node.keys, node.items, strict=True)
            return "%{" + ", ".join(f"{_key(key)}: {show(item)}" for key, item in pairs) + "}"
        case ex.Withheld():
            return "(withheld)"
        case ex.Prose():
            return show_value(node.text)
        case _:
            assert_never(node)


def _as_written(node: ex.Application, outermost: bool) -> tuple[Builtin, tuple[Any, ...]]:
    """The built-in and its arguments, with the usual shorthands restored."""
    if isinstance(node, ex.TemporalUntil) and outermost and node.left == ex.FALSE:
        return BUILTINS["at_start"], (node.right,)
    if isinstance(node, ex.TemporalAlways) and isinstance(node.operand, ex.Negation):
        return BUILTINS["never"], (node.operand.operand,)
    if isinstance(node, ex.Negation) and isinstance(node.operand, ex.Compare) and node.operand.operator == "in":
        return BUILTINS["not in"], ex.children(node.operand)
    return unpack(node)


def _application(builtin: Builtin, arguments: tuple[Any, ...], context: int, outermost: bool) -> str:
    outermost = outermost and builtin.name in ("not", "and", "or", "implies")
    if builtin.notation == "prefix":
        return f"{builtin.name} {_show(arguments[0], _NOT, outermost=outermost)}"
    if builtin.notation == "infix":
        level = _LEVELS.get(builtin.name, _COMPARISON)
        text = f" {builtin.name} ".join([_show(operand, level + 1, outermost=outermost) for operand in arguments])
        return text if level >= context else f"({text})"
    parts, path = [], ""
    for parameter, argument in builtin.bind(arguments):
        match parameter.role:
            case "value" | "list" | "condition" | "body" | "claim":
                parts.append(_show(argument, outermost=outermost))
            case "tool" | "argument" | "fact":
                parts.append(show_atom(argument))
            case "secret":
                parts.append(show_value(argument))
            case "confidence":
                parts.append(str(argument))
            case "flag":
                parts += [f"{parameter.name}: true"] if argument else []
            case "path":
                path = "".join(f".{_key(key)}" for key in argument)
            case _:
                assert_never(parameter.role)
    return f"{builtin.name}({', '.join(parts)}){path}"
