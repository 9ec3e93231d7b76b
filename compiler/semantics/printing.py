"""Expressions and clauses written back as .cc2 text, for messages and certificates."""

import json
from collections.abc import Iterable, Mapping

from ..model import expressions as ex
from ..model.plans import Call, Clause, Pipeline

_OR, _AND, _COMPARISON, _NOT = range(4)
_FUNCTION_OPERATORS = ("starts_with", "ends_with", "contains")
_as_json = json.JSONEncoder(ensure_ascii=False, default=str).encode


def show(node: ex.Expression) -> str:
    return _show(node, _OR, True)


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
        case _:
            text = f"{clause.kind} {show(clause.condition)}"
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


def _show(node: ex.Expression, context: int, outermost: bool = False) -> str:
    """`outermost` says that no temporal operator encloses the node."""
    match node:
        case ex.Until(ex.FALSE, operand) if outermost:
            return f"at_start({_listed([operand])})"
        case ex.Implies(left, right):
            return f"implies({_show(left, _OR, outermost)}, {_show(right, _OR, outermost)})"
        case ex.Or():
            level, text = _OR, " or ".join(_show(operand, _AND, outermost) for operand in node.operands)
        case ex.And():
            level, text = _AND, " and ".join(_show(operand, _COMPARISON, outermost) for operand in node.operands)
        case ex.Not(ex.Compare("in", left, right)):
            level, text = _COMPARISON, f"{_show(left, _NOT)} not in {_show(right, _NOT)}"
        case ex.Compare(operator, left, right) if operator not in _FUNCTION_OPERATORS:
            level, text = _COMPARISON, f"{_show(left, _NOT)} {operator} {_show(right, _NOT)}"
        case ex.Not():
            return f"not {_show(node.operand, _NOT, outermost)}"
        case _:
            return _primary(node)
    return text if level >= context else f"({text})"


def _primary(node: ex.Expression) -> str:
    match node:
        case ex.Truth() | ex.Number() | ex.Text():
            return show_value(node.value)
        case ex.Nil():
            return "nil"
        case ex.ListOf():
            return f"[{_listed(node.items)}]"
        case ex.MapOf():
            pairs = zip(node.keys, node.items, strict=True)
            return "%{" + ", ".join(f"{_key(key)}: {show(item)}" for key, item in pairs) + "}"
        case ex.Secret():
            return f"secret({show_value(node.name)})"
        case ex.Withheld():
            return "(withheld)"
        case ex.Fact():
            return _call(node.name, {})
        case ex.Field():
            return ".".join((node.root, *map(_key, node.keys)))
        case ex.Last():
            return ".".join((f"last({show_atom(node.tool)})", node.part, *map(_key, node.keys)))
        case ex.Compare():
            return f"{node.operator}({_listed(ex.children(node))})"
        case ex.Quantified():
            return f"{node.quantifier}({_listed(ex.children(node))})"
        case ex.Calling():
            return f"calling({show_atom(node.tool)})"
        case ex.Calls():
            return f"calls({show_atom(node.tool)})"
        case ex.Total():
            return f"total({show_atom(node.tool)}, {show_atom(node.argument)}{', signed: true' * node.signed})"
        case ex.Belief():
            return f"belief({show_atom(node.fact)})"
        case ex.ConfidenceBelow():
            return f"confidence_below({node.threshold})"
        case ex.Prose():
            return show_value(node.text)
        case ex.Measure():
            return f"{node.name}()"
        case ex.Always(ex.Not(operand)):
            return f"never({_listed([operand])})"
    return f"{type(node).__name__.lower()}({_listed(ex.children(node))})"


def _listed(nodes: Iterable[ex.Expression]) -> str:
    return ", ".join(_show(node, _OR) for node in nodes)
