"""Lowers the clauses of `govern` blocks, and a coalition's shields, floors and budgets."""

from collections.abc import Iterable
from typing import Any, NamedTuple, cast

from cc2.compiler.limits import MAX_MESSAGE_CHARACTERS
from cc2.compiler.model import Clause, ClauseKind
from cc2.compiler.model import expressions as ex
from cc2.compiler.syntax import Node, tree

from .. import reading, types
from ..checker import Checker
from ..expressions import BROKEN
from ..keywords import MODES
from ..names import Toolbox
from ..placement import TypeContext
from ..reading import Statement
from .approval_terms import approval_terms

_MEASURES = ("low_cost", "low_latency", "high_confidence")
# A floor binds later revisions and a preference changes what runs, so neither can be only observed.
_NOT_OBSERVABLE = {"floor": "write `shield` while you observe it", "prefer": "", "soft": ""}


class Governing(NamedTuple):
    """The clauses of some `govern` blocks: those that are enforced, and those that are only observed."""

    clauses: tuple[Clause, ...]
    observed: tuple[Clause, ...]


def governing(checker: Checker, lines: Iterable[Statement], toolbox: Toolbox, covered: Iterable[str]) -> Governing:
    """The clauses of the `govern` blocks among `lines`. One without `on:` judges the calls of `covered`."""
    found: dict[str, list[Clause]] = {mode: [] for mode in MODES}
    for block in lines:
        if block.keyword == "govern":
            written = block.options.get("mode")
            mode = (written and reading.one_of(checker, written, MODES, "mode")) or "enforce"
            for line in reading.statements(checker, block.body, "govern"):
                if mode == "observe" and line.keyword in _NOT_OBSERVABLE:
                    hint = _NOT_OBSERVABLE[line.keyword] or "move it to a plain `govern` block"
                    message = f"`{line.keyword}` cannot stand in `govern mode: :observe`, which changes nothing"
                    checker.error("misplaced", message, line.node.head, hint)
                on = _tools(checker, line.options["on"], toolbox) if "on" in line.options else None
                context = TypeContext(where=f"`{line.keyword}`", toolbox=toolbox, covered=covered if on is None else on)
                found[mode].append(clause(checker, line, context, on))
    return Governing(tuple(found["enforce"]), tuple(found["observe"]))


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
    if kind == "escalate":
        fields["terms"] = approval_terms(checker, line.options)
    if "weight" in line.options:
        fields["weight"] = reading.number(checker, line.options["weight"], "`weight:`", least=None)
    if "message" in line.options:
        fields["message"] = _message(checker, line.options["message"])
    return Clause(kind=kind, on=on, span=checker.span(line.node), **fields)


def _message(checker: Checker, node: Node) -> str:
    text = node.value if isinstance(node, tree.LiteralNode) and isinstance(node.value, str) else ""
    if not text.strip():
        checker.error("bad_value", "`message:` must be text", node, 'write `message: "What to do instead."`')
    elif len(text) > MAX_MESSAGE_CHARACTERS:
        checker.error("limit", f"this message is longer than {MAX_MESSAGE_CHARACTERS:,} characters", node, "shorten it")
    return " ".join(text.split())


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
