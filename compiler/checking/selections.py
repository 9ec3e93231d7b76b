"""Lowers `history`, `first`, `last`, `called`, `calls` and `total`, and checks what can be known of a selection."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from ..model import expressions as ex
from ..model import variables
from ..semantics import (
    CALL_FIELDS,
    CALLABLE,
    MAX_WINDOW_DAYS,
    SELECTION_OPTIONS,
    WorkLimitExceeded,
    amount,
    constant_value,
    is_closed,
)
from ..syntax import CallNode, Node, tree
from ..wording import alternatives
from . import reading
from .checker import Checker
from .names import Toolbox

Lower = Callable[[Node], ex.Expression]

_ANY = "any"


def lower_selection(checker: Checker, call: CallNode, lower: Lower, lower_where: Lower) -> ex.Expression | None:
    """The node of a call of a selecting function, or None if it was reported as wrong."""
    function, builtin, errors = call.name, CALLABLE[call.name], _error_count(checker)
    if len(call.arguments) != len(builtin.positional):
        checker.error("bad_expression", f"this is not how `{function}` is written", call, f"write `{builtin.example}`")
        return None
    tools, options = _tools(checker, call.arguments[0]), reading.entries(checker, call.options)
    known = (*SELECTION_OPTIONS, *(flag.name for flag in builtin.flags))
    for name, value in options.items():
        if name not in known:
            hint = checker.choice_hint(name, known, "{}:")
            checker.error("bad_expression", f"`{function}` has no option `{name}:`", value, hint)
    if (
        (across := options.get("across"))
        and reading.one_of(checker, across, ("threads",), "`across:`")
        and "within" not in options
    ):
        hint = "add one, as in `within: hours(24)`"
        checker.error("bad_expression", "`across: :threads` needs a window", across, hint)
    node = ex.Selected(
        cast(Any, function),
        tools,
        where=lower_where(options["where"]) if "where" in options else None,
        within=lower(options["within"]) if "within" in options else None,
        across=across is not None,
        argument=reading.name(checker, call.arguments[1]) if function == "total" else None,
        signed=function == "total" and "signed" in options and _is_signed(checker, options["signed"]),
    )
    return None if _error_count(checker) > errors else _as_first_stored(node)


def _error_count(checker: Checker) -> int:
    return sum(each.severity == "error" for each in checker.diagnostics)


def _tools(checker: Checker, node: Node) -> tuple[str, ...] | None:
    if isinstance(node, tree.ListNode) and not node.items and not node.pairs:
        checker.error("bad_value", "an empty list selects no call", node, "name tools, or write `:any`")
    names = tuple(sorted(reading.names(checker, node)))
    if names != (_ANY,) or isinstance(node, tree.ListNode):
        return names
    # A program's own name wins.
    return names if checker.lookup("capability", _ANY) or checker.lookup("viewed", _ANY) else None


def _is_signed(checker: Checker, node: Node) -> bool:
    if isinstance(node, tree.LiteralNode) and isinstance(node.value, bool):
        return node.value
    hint = "write `signed: true` to let negative amounts lower the sum"
    checker.error("bad_expression", "`signed:` is `true` or `false`", node, hint)
    return False


def _as_first_stored(node: ex.Selected) -> ex.Expression:
    """A count or a total of all calls of one tool has a node of its own, which a thread's running tally answers."""
    if (tool := node.only_tool) is not None and node.function in ("calls", "total"):
        return ex.Total(tool, node.argument, node.signed) if node.argument else ex.Calls(tool)
    return node


def check_selection(checker: Checker, node: ex.Selected, place: Node) -> None:
    """Reports a `where:` or a window that could never be judged."""
    uses = (use for number, use in variables.free_uses(node.where) if number == 0) if node.where else ()
    if node.function in ("calls", "total") and any(use.keys[:1] in ((), ("result",)) for use in uses):
        message = f"`{node.function}` counts the proposed call too, so its `where:` cannot read `it.result`"
        hint = "select on `it.args`, or count the calls that returned with `length(history(…))`"
        checker.error("not_allowed_here", message, place, hint)
    if node.within is None or not is_closed(node.within):
        return
    try:
        window = amount(constant_value(node.within))
    except WorkLimitExceeded:
        window = None
    if window is None or window < 0:
        checker.error(
            "bad_value", "`within:` must be a length of time, and not negative", place, "write `within: hours(24)`"
        )
    elif node.across and window > MAX_WINDOW_DAYS * 24 * 60 * 60:
        message = f"this window is more than {MAX_WINDOW_DAYS} days, which is the limit across threads"
        checker.error("limit", message, place, "shorten it, or leave `across:` out")


def field_type(checker: Checker, keys: tuple[str, ...], place: Node) -> str | None:
    """The type of a field of a call. One that no call has is reported."""
    if not keys:
        return "map"
    name, kind = keys[0], CALL_FIELDS.get(keys[0])
    if name not in CALL_FIELDS:
        near, fields = checker.nearest(name, CALL_FIELDS), alternatives([f"`{field}`" for field in CALL_FIELDS])
        hint = f"did you mean `{near}`?" if near else f"write `.args.{name}` or `.result.{name}`; a call has {fields}"
        checker.error("unknown_name", f"a call has no field `{name}`", place, hint)
    elif keys[1:] and name not in ("args", "result"):
        checker.error("type_mismatch", f"a call's `{name}` has no field `{keys[1]}`", place, f"read `.{name}` alone")
    return None if keys[1:] else kind


def tools_with(argument: str, node: ex.Selected, toolbox: Toolbox) -> list[str]:
    """The selected tools that may have the argument, or all of them if none may. `where:` can tell the others apart."""
    tools = list(toolbox if node.tools is None else node.tools)
    having = [tool for tool in tools if any(each is None or argument in each for each in _arguments(tool, toolbox))]
    return having or tools


def is_secret(argument: str, tools: Iterable[str], toolbox: Toolbox) -> bool:
    types = [(each or {}).get(argument) for tool in tools for each in _arguments(tool, toolbox)]
    return set(types) == {"secret"}


def _arguments(tool: str, toolbox: Toolbox) -> list[Any]:
    """What each declaration of the tool gives for `args:`. None stands for any."""
    return [signature.arguments for signature in toolbox.get(tool, ())] or [None]
