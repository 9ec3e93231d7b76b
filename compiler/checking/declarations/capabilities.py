"""Lowers `capability` lines."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, get_args

from cc2.compiler.limits import MAX_TIMES
from cc2.compiler.model import EMIT_EVENT, ArgumentType, Capability, Phase
from cc2.compiler.semantics import show_atom
from cc2.compiler.syntax import LiteralNode, Node

from .. import reading, types
from ..checker import Checker
from ..keywords import FACT_LISTS
from ..outline import DeclaredTools, pairs_of
from ..placement import TypeContext
from ..reading import Statement

_PHASES, _ARGUMENT_TYPES = get_args(Phase), get_args(ArgumentType)


def capabilities(
    checker: Checker, lines: Iterable[Statement], context: TypeContext, enclosing: Iterable[DeclaredTools] = ()
) -> dict[str, Capability]:
    """The capabilities among `lines`. None may repeat one of the `enclosing` scopes."""
    found: dict[str, Capability] = {}
    places: dict[str, Node] = {}
    for line in lines:
        if line.keyword != "capability" or not (name := reading.name(checker, place := line.arguments[0])):
            continue
        if places.setdefault(name, place) is not place:
            checker.duplicate(f"the capability `{show_atom(name)}`", place, places[name])
        elif name == EMIT_EVENT:
            checker.error(
                "reserved_name", "`emit_event` is built in", place, "remove this line, or choose another name"
            )
        elif scope := next((scope for scope in enclosing if name in scope.capabilities), None):
            message = f'the capability `{show_atom(name)}` is already declared by the scope "{scope.path}"'
            checker.error("duplicate", message, place, "remove one of them; a scope's capabilities reach all below it")
        options = _options(checker, line.options, replace(context, covered=(name,)))
        found[name] = Capability(name=name, span=checker.span(line.node), **options)
    return dict(sorted(found.items()))


def _options(checker: Checker, written: Mapping[str, Node], context: TypeContext) -> dict[str, Any]:
    options: dict[str, Any] = _changes(checker, written)
    for key, node in written.items():
        match key:
            case "requires":
                options[key] = types.condition(checker, node, context)
            case "times":
                options[key] = reading.number(checker, node, "`times:`", most=MAX_TIMES, whole=True)
            case "cost" | "latency":
                options[key] = reading.number(checker, node, f"`{key}:`")
            case "confidence" | "min_confidence":
                options[key] = reading.number(checker, node, f"`{key}:`", most=1)
            case "accepts_from" | "feeds_into":
                options[key] = tuple(sorted(reading.names(checker, node)))
            case "phase":
                options[key] = reading.one_of(checker, node, _PHASES, "phase")
            case "args":
                options[key] = _arguments(checker, node)
            case "repeatable" | "fair":
                options[key] = _flag(checker, node, key)
            case "reveals":
                options[key] = tuple(sorted(reading.declared_names(checker, node, "fact")))
            case "tries":
                options[key] = reading.number(checker, node, "`tries:`", least=1, most=MAX_TIMES, whole=True)
            case "delegates_to":
                options[key] = _callee(checker, node, context)
    if options.get("fair") and options.get("reveals"):
        hint = "remove `fair: true`, or move `reveals:` to a capability of its own"
        checker.error("conflict", "a fair step cannot reveal a fact", written["reveals"], hint)
    return options


def _callee(checker: Checker, node: Node, context: TypeContext) -> str | None:
    if not context.data:
        hint = "remove `delegates_to:`, or move this capability to an agent"
        checker.error("bad_value", "an environment's move cannot delegate", node, hint)
        return None
    name = reading.name(checker, node)
    return name if name and checker.resolve(name, node, "agent") else None


def _flag(checker: Checker, node: Node, option: str) -> bool:
    if isinstance(node, LiteralNode) and isinstance(node.value, bool):
        return node.value
    checker.error("bad_value", f"`{option}:` must be true or false", node, f"write `{option}: true`, or leave it out")
    return False


def _changes(checker: Checker, written: Mapping[str, Node]) -> dict[str, tuple[str, ...]]:
    changes = {}
    certain: dict[str, str] = {}
    for key in FACT_LISTS:
        if key not in written:
            continue
        facts = reading.declared_names(checker, written[key], "fact")
        changes[key] = tuple(sorted(facts))
        for fact, place in facts.items():
            if fact in certain:
                hint = "keep it in one; for a fact that may go either way, use both `may_set:` and `may_clear:`"
                checker.error(
                    "conflict", f"`{show_atom(fact)}` is in both `{certain[fact]}:` and `{key}:`", place, hint
                )
            elif key in ("sets", "clears"):
                certain[fact] = key
    return changes


def _arguments(checker: Checker, node: Node) -> dict[str, str | None] | None:
    pairs = pairs_of(node)
    if pairs is None:
        hint = "write `args: [order: :string, amount: :number]`"
        checker.error("bad_value", "`args:` must give each argument a type", node, hint)
        return None
    written = sorted(reading.entries(checker, pairs).items())
    return {name: reading.one_of(checker, kind, _ARGUMENT_TYPES, "argument type") for name, kind in written}
