"""Lowers the clauses of `govern` blocks, and a coalition's shields, floors and budgets."""

from collections.abc import Iterable
from typing import Any, cast

from cc2.compiler.model import Clause, ClauseKind
from cc2.compiler.model import expressions as ex
from cc2.compiler.syntax import Node, tree

from .. import reading, types
from ..checker import Checker
from ..expressions import BROKEN
from ..names import Toolbox
from ..reading import Statement
from ..types import TypeContext

_MEASURES = ("low_cost", "low_latency", "high_confidence")


def governing(
    checker: Checker, lines: Iterable[Statement], toolbox: Toolbox, covered: Iterable[str]
) -> tuple[Clause, ...]:
    """The clauses of the `govern` blocks among `lines`. One without `on:` judges the calls of `covered`."""
    found = []
    for block in lines:
        if block.keyword == "govern":
            for line in reading.statements(checker, block.body, "govern"):
                on = _tools(checker, line.options["on"], toolbox) if "on" in line.options else None
                context = TypeContext(where=f"`{line.keyword}`", toolbox=toolbox, covered=covered if on is None else on)
                found.append(clause(checker, line, context, on))
    return tuple(found)


def clause(checker: Checker, line: Statement, context: TypeContext, on: tuple[str, ...] | None = None) -> Clause:
    kind = cast(ClauseKind, line.keyword)
    fields: dict[str, Any] = {}
    if kind == "budget":
        fields = _budget(checker, line)
    elif written := _written_condition(checker, line):
        if kind in ("prefer", "soft") and (measure := _bare_call(written)) in _MEASURES:
            fields["condition"] = ex.Measure(cast(Any, measure))
        else:
            read = types.formula if kind in ("shield", "floor") else types.condition
            fields = {"condition": read(checker, written, context), "label": rule_label(checker, written)}
    else:
        fields["condition"] = BROKEN
    if "weight" in line.options:
        fields["weight"] = reading.number(checker, line.options["weight"], "`weight:`", least=None)
    return Clause(kind=kind, on=on, span=checker.span(line.node), **fields)


def rule_label(checker: Checker, node: Node) -> str | None:
    name = _bare_call(node)
    return name if name and checker.lookup("rule", name) else None


def _bare_call(node: Node) -> str | None:
    node = tree.ungrouped(node)
    return node.name if isinstance(node, tree.CallNode) and not node.arguments and not node.options else None


def _written_condition(checker: Checker, line: Statement) -> Node | None:
    if line.keyword == "escalate":
        return reading.required(checker, line, "when")
    if line.keyword != "floor":
        return line.arguments[0]
    call = tree.ungrouped(line.arguments[0])
    if isinstance(call, tree.CallNode) and call.name == "entrench" and len(call.arguments) == 1 and not call.options:
        return call.arguments[0]
    hint = "write `floor entrench(condition)`; for a rule that a later revision may change, write `shield`"
    checker.error("bad_form", "a floor is one condition inside `entrench(…)`", line.arguments[0], hint)
    return None


def _budget(checker: Checker, line: Statement) -> dict[str, Any]:
    limits = {key: node for key, node in line.options.items() if key != "on"}
    if not limits:
        reading.required(checker, line, "cost")
    return {key: reading.number(checker, node, f"`{key}:`", whole=key == "calls") for key, node in limits.items()}


def _tools(checker: Checker, node: Node, toolbox: Toolbox) -> tuple[str, ...]:
    if isinstance(node, tree.ListNode) and not node.items and not node.pairs:
        checker.error("bad_value", "with `on: []` this clause covers no tool", node, "name tools, or leave `on:` out")
    written = reading.names(checker, node)
    return tuple(sorted(name for name, place in written.items() if checker.resolve_tool(name, place, toolbox)))
