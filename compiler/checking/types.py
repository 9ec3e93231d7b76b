"""The type checker: an expression's types, and the tools and arguments that it names."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, assert_never, cast

from ..model import expressions as ex
from ..semantics import (
    CALLABLE,
    Builtin,
    Parameter,
    invariant_of,
    is_closed,
    reads_other_threads,
    show_atom,
    unpack,
)
from ..syntax import Node
from ..wording import alternatives, with_article
from . import selections
from .checker import Checker
from .constants import ConstantCheck, brief
from .expressions import BROKEN, ExpressionLowering
from .names import Toolbox
from .placement import TypeContext, is_parameter, may_stand

_DECLARED = {kind: kind for kind in ("number", "string", "boolean", "list", "map")} | {"secret": "string"}


def condition(checker: Checker, node: Node, context: TypeContext) -> ex.Expression:
    return value(checker, node, context, "boolean")


def formula(checker: Checker, node: Node, context: TypeContext) -> ex.Expression:
    """The condition of a shield or a floor. If any part says when it must hold, every part must."""
    lowering, earlier = ExpressionLowering(checker), len(checker.diagnostics)
    lowered = lowering.whole(node)
    TypeCheck(checker, lowering.places).expect(lowered, node, replace(context, time=True), "boolean")
    if ex.is_temporal(lowered) and all(each.severity != "error" for each in checker.diagnostics[earlier:]):
        plain = (part for part in ex.outermost(lowered) if not isinstance(part, ex.Temporal | ex.Truth))
        if (part := next(plain, BROKEN)) is not BROKEN:
            message = f"`{brief(part)}` stands outside every temporal operator, so it is unclear when it must hold"
            hint = (
                "put `always(…)` round the whole condition if it must hold at every moment, "
                f"or write `at_start({brief(part)})` if this part speaks of the start alone"
            )
            checker.error("untimed_condition", message, lowering.places.get(id(part), (part, node))[1], hint)
        elif invariant_of(lowered) is None and reads_other_threads(lowered):
            message = (
                "a rule about the order of a thread's states cannot read other threads, whose past it cannot replay"
            )
            hint = (
                "give the part with `across:` a clause of its own, with no `next`, `until`, `eventually` or `at_start`"
            )
            checker.error("not_allowed_here", message, node, hint)
    return lowered


def value(checker: Checker, node: Node, context: TypeContext, *wanted: str) -> ex.Expression:
    lowering = ExpressionLowering(checker)
    lowered = lowering.whole(node)
    TypeCheck(checker, lowering.places).expect(lowered, node, context, *wanted)
    return lowered


def declared_type(written: str) -> str | None:
    return _DECLARED.get(written)


class TypeCheck:
    """Checks one lowered expression.

    A type is None where only the run can tell. A part that came from a rule is blamed where the rule is used.
    """

    def __init__(self, checker: Checker, places: Mapping[int, tuple[ex.Expression, Node]]) -> None:
        self._checker, self._places = checker, places
        self._constants = ConstantCheck(checker)
        # By `id`, the type of the items of each list for which it is known.
        self._items: dict[int, str | None] = {}

    def expect(self, node: ex.Expression, place: Node, context: TypeContext, *wanted: str) -> str | None:
        place, earlier = self._place_of(node, place), len(self._checker.diagnostics)
        if node is BROKEN or not may_stand(self._checker, node, place, context):
            return None
        found = self._type(node, place, context, wanted)
        if isinstance(node, ex.Apply) and context.surely_read and len(self._checker.diagnostics) == earlier:
            self._constants.check(node, lambda part: self._place_of(part, place), nullable=context.nullable)
        if found is None or not wanted or found in wanted:
            return found
        if found == "nil" and context.nullable:
            return found
        needed = "a condition" if wanted == ("boolean",) else alternatives([_described(kind) for kind in wanted])
        self._mismatch(f"expected {needed}, but `{brief(node)}` is {_described(found)}", place, _fix(node, wanted))
        return None

    def _place_of(self, node: ex.Expression, otherwise: Node) -> Node:
        return entry[1] if (entry := self._places.get(id(node))) else otherwise

    def _type(self, node: ex.Expression, place: Node, context: TypeContext, wanted: tuple[str, ...]) -> str | None:
        if isinstance(node, ex.Application):
            return self._application(node, place, context, wanted)
        match node:
            case ex.Fact() | ex.Truth() | ex.Prose():
                return "boolean"
            case ex.Selected():
                return self._selection(node, place, context)
            case ex.Field("it") if selection := context.calls.get(len(context.variables) - 1 - node.binder):
                return self._call_field(selection, node.keys, place, context.toolbox)
            case ex.Field():
                return self._field(node, place, context)
            case ex.Number():
                return "number"
            case ex.Text():
                return "string"
            case ex.Nil():
                return "nil"
            case ex.ListOf() | ex.MapOf():
                inside = replace(context, time=False, nullable=True)
                self._items[id(node)] = _common([self.expect(item, place, inside) for item in node.items])
                return "list" if isinstance(node, ex.ListOf) else "map"
            case ex.Withheld():
                return None
            case _:
                assert_never(node)

    def _field(self, node: ex.Field, place: Node, context: TypeContext) -> str | None:
        kind, hint = None, "take fields only of a map"
        if node.root == "args":
            if node.keys and context.toolbox:
                return self._argument(node.keys, context.covered or (), place, context.toolbox, narrowable=True)
            kind = "map"
        elif node.root in ("user", "tenant"):
            kind = "string"
            hint = f"have the host put it in the run's input, and read `input.{next(iter(node.keys), '')}`"
        elif node.root == "it" and not is_parameter(node, context):
            kind = context.variables[node.binder]
        if node.keys and kind not in (None, "map"):
            whole = brief(replace(node, keys=()))
            self._mismatch(f"`{whole}` is {_described(str(kind))}, which has no field `{node.keys[0]}`", place, hint)
        return None if node.keys else kind

    def _application(
        self, node: ex.Application, place: Node, context: TypeContext, wanted: tuple[str, ...]
    ) -> str | None:
        """Checks the arguments against the built-in's signature, and gives the type of its result."""
        builtin, arguments = unpack(node)
        if isinstance(node, ex.Compare) and any(isinstance(side, ex.Nil) for side in arguments):
            hint = "write `present(x)` or `not present(x)`; a missing value already makes a clause deny or escalate"
            self._checker.warn("nil_comparison", "a comparison with `nil` is always unknown", place, hint)
            for side in arguments:
                self.expect(side, place, _timeless(context))
            return builtin.result
        if isinstance(node, ex.Temporal):
            context = replace(context, later=True)
        elif builtin.formula is None:
            context = _timeless(context)
        if builtin.parameters and builtin.parameters[0].role == "tool":
            return self._over_a_tool(builtin, arguments, place, context.toolbox)
        if builtin.name == "if" and is_closed(arguments[0]):
            context = replace(context, surely_read=False)
        found: list[str | None] = []
        calls = arguments[0] if isinstance(node, ex.Quantified | ex.Comprehension) else None
        for parameter, argument in builtin.bind(arguments):
            inside = _inside(context, parameter, self._items.get(id(arguments[0])))
            parameter = replace(parameter, types=cast(Any, wanted)) if parameter.is_result else parameter
            found.append(self._operand(parameter, argument, found[0] if found else None, place, inside))
            if isinstance(calls, ex.Selected) and calls.function == "history":
                context = context.over(calls)
            if parameter.items and (items := self._items.get(id(argument))) not in (None, parameter.items):
                message = f"`{builtin.name}` takes {parameter.items}s, but `{brief(argument)}` holds {items}s"
                self._mismatch(message, place, "convert each, as in `for(x <- list, do: number(x))`")
        self._check_combination(builtin, arguments, found, place)
        self._items[id(node)] = found[2] if isinstance(node, ex.Comprehension) and not node.nested else builtin.items
        if builtin.name == "[]" and found[0] == "list":
            return self._items.get(id(arguments[0]))
        return builtin.result or _common([kind for each, kind in builtin.bind(found) if each.is_result])

    def _check_combination(
        self, builtin: Builtin, arguments: tuple[Any, ...], found: list[str | None], place: Node
    ) -> None:
        """Reports operands whose types each fit their parameter, but not each other."""
        if builtin.name in ("[]", "in"):
            whole, part = (0, 1) if builtin.name == "[]" else (1, 0)
            needed = {"map": "string", "list": "number" if builtin.name == "[]" else self._items.get(id(arguments[1]))}
            if (kind := needed.get(found[whole] or "")) and found[part] not in (None, kind):
                message = f"`{brief(arguments[whole])}` is a {found[whole]}, so `{brief(arguments[part])}`"
                hint = "take a list's item as in `list[0]`, and a map's value as in `map.key`"
                self._mismatch(f"{message} must be a {kind}", place, hint if builtin.name == "[]" else f"use a {kind}")
        elif builtin.name in ("min", "max") and found[0] == ("number" if len(found) == 1 else "list"):
            hint = f"write `{builtin.name}(a, b)` or `{builtin.name}(list)`"
            self._mismatch(f"`{builtin.name}` takes two or more numbers, or one list", place, hint)

    def _selection(self, node: ex.Selected, place: Node, context: TypeContext) -> str | None:
        context, toolbox = _timeless(context), context.toolbox
        named = (
            () if toolbox is None else [self._checker.resolve_tool(tool, place, toolbox) for tool in node.tools or ()]
        )
        if not all(named):
            return None
        if node.where:
            self.expect(node.where, place, replace(context.over(node), variables=(None, *context.variables)), "boolean")
        earlier = len(self._checker.diagnostics)
        if node.within:
            self.expect(node.within, place, context, "number")
        if len(self._checker.diagnostics) == earlier:
            selections.check_selection(self._checker, node, place)
        if node.argument and (kind := self._call_field(node, ("args", node.argument), place, toolbox)) not in (
            None,
            "number",
        ):
            self._mismatch(f"`total` sums numbers, but `{node.argument}` is a {kind}", place, "name another")
        if node.function in ("first", "last"):
            return self._call_field(node, node.keys, place, toolbox)
        return CALLABLE[node.function].result

    def _call_field(self, node: ex.Selected, keys: tuple[str, ...], place: Node, toolbox: Toolbox | None) -> str | None:
        """The type of a field of a selected call."""
        if not (toolbox and keys[:1] == ("args",) and keys[1:]):
            return selections.field_type(self._checker, keys, place)
        tools = selections.tools_with(keys[1], node, toolbox)
        if selections.is_secret(keys[1], tools, toolbox):
            self._mismatch(f"`{keys[1]}` is a secret, which no rule can read", place, "select on another argument")
            return None
        declared = all(each.arguments is not None for tool in tools for each in toolbox.get(tool, ()))
        kind = self._argument(keys[1:], tools, place, toolbox)
        return kind if declared else None

    def _operand(
        self, parameter: Parameter, argument: Any, first_type: str | None, place: Node, context: TypeContext
    ) -> str | None:
        like_first = [first_type] if first_type and first_type in parameter.like_first else []
        match parameter.role:
            case "value" | "nullable" | "condition":
                return self.expect(argument, place, context, *(like_first or parameter.types))
            case "list" if parameter.like_first and isinstance(argument, ex.ListOf):
                for item in argument.items:
                    self.expect(item, place, context, *like_first)
                return "list"
            case "list":
                return self.expect(argument, place, context, *parameter.types)
            case "body" | "each":
                return self.expect(argument, place, context, *parameter.types)
            case "claim":
                return self.expect(argument, place, replace(context, where="`knows`", data=False), "boolean")
            case "tool" | "argument" | "fact" | "secret" | "confidence" | "flag" | "path":
                return None
            case _:
                assert_never(parameter.role)

    def _over_a_tool(
        self, builtin: Builtin, arguments: tuple[Any, ...], place: Node, toolbox: Toolbox | None
    ) -> str | None:
        """The type of a built-in whose arguments name a tool and perhaps something of its calls."""
        tool = arguments[0]
        if toolbox is None or not self._checker.resolve_tool(tool, place, toolbox) or not toolbox:
            return builtin.result
        for parameter, argument in builtin.bind(arguments):
            if parameter.role == "path" and argument[0] == "args" and argument[1:]:
                return self._argument(argument[1:], [tool], place, toolbox)
            if parameter.role == "argument":
                declared = self._argument((argument,), [tool], place, toolbox)
                if declared is not None and declared not in parameter.types:
                    message = f"`{builtin.name}` sums numbers, but `{argument}` is a {declared}"
                    self._mismatch(message, place, "name another")
        return builtin.result

    def _argument(
        self, keys: tuple[str, ...], tools: Iterable[str], place: Node, toolbox: Toolbox, *, narrowable: bool = False
    ) -> str | None:
        """The type of an argument, if every one of the tools that declares its arguments agrees on it."""
        key = keys[0]
        declared = [(tool, each.arguments) for tool in tools for each in toolbox.get(tool, ())]
        lacking = [(tool, arguments) for tool, arguments in declared if arguments is not None and key not in arguments]
        having = {tool: declared_type(arguments[key]) for tool, arguments in declared if arguments and key in arguments}
        if lacking:
            tool, arguments = lacking[0]
            hint = f"add `{key}` to the `args:` of `{tool}`"
            if nearest := not having and self._checker.nearest(key, arguments):
                hint = f"did you mean `{nearest}`? If not, {hint}"
            if narrowable:
                others = ", ".join(map(show_atom, sorted(set(having) - {tool for tool, _ in lacking})[:8]))
                hint += f", or name the tools that the clause is for with `on: [{others or '…'}]`"
            self._checker.error("unknown_argument", f"`{tool}` has no argument `{key}`", place, hint)
            return None
        kinds = set(having.values())
        kind = kinds.pop() if len(kinds) == 1 else None
        if kind not in (None, "map") and keys[1:]:
            self._mismatch(f"`{key}` is a {kind}, which has no field `{keys[1]}`", place, "declare it as a `:map`")
        return None if keys[1:] else kind

    def _mismatch(self, message: str, place: Node, hint: str) -> None:
        self._checker.error("type_mismatch", message, place, hint)


def _inside(context: TypeContext, parameter: Parameter, item: str | None) -> TypeContext:
    """The context of an operand. `item` is the type of the variable, if the parameter binds one."""
    variables = (item, *context.variables) if parameter.role in ("body", "each") else context.variables
    nullable = parameter.role in ("nullable", "each")
    unchanged = variables is context.variables and nullable == context.nullable
    return context if unchanged else replace(context, variables=variables, nullable=nullable)


def _common(kinds: Iterable[str | None]) -> str | None:
    """The one type that all have, `nil` aside."""
    distinct = set(kinds) - {"nil"}
    return distinct.pop() if len(distinct) == 1 else None


def _timeless(context: TypeContext) -> TypeContext:
    return replace(context, time=False) if context.time else context


def _described(kind: str) -> str:
    return kind if kind == "nil" else with_article(kind)


def _fix(node: ex.Expression, wanted: tuple[str, ...]) -> str:
    if isinstance(node, ex.Text) and wanted == ("boolean",) and node.value.isidentifier():
        return f"write `{node.value}`" if node.value in ("true", "false") else f"a fact is read as `{node.value}()`"
    if isinstance(node, ex.Text) and "number" in wanted:
        if re.match(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", node.value):
            return f'read it as a time, as in `time({brief(node)}, "UTC")`'
        if any(map(str.isalpha, node.value)) or "-" in node.value[1:]:
            return "only numbers are ordered or summed; test a string with `==`, `in`, `starts_with` or `ends_with`"
        return "write the number without quotes"
    if isinstance(node, ex.ListOf) and wanted == ("boolean",):
        return "join the conditions with `and`, or give each a clause of its own"
    if isinstance(node, ex.Number) and "string" in wanted:
        return f'write `"{node.value}"`'
    if wanted == ("boolean",):
        return "compare it with something, as in `args.amount > 0` or `not (args.amount == 0)`"
    is_declared = isinstance(node, ex.Last | ex.Selected) or (isinstance(node, ex.Field) and bool(node.keys))
    remedy = ", or correct the type in `args:`" if is_declared else ""
    return f"use {alternatives([_described(kind) for kind in wanted])} here{remedy}"
