"""Lowers `test` blocks."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime

from cc2.compiler.model import (
    Call,
    ExpectCall,
    ExpectCoalition,
    ExpectNever,
    Given,
    PolicyTest,
    Say,
    SetClock,
    SwitchThread,
    TestLine,
    Wait,
)
from cc2.compiler.semantics import amount, constant_value
from cc2.compiler.syntax import Node, tree

from .. import reading, types
from ..checker import Checker
from ..expressions import BROKEN
from ..keywords import FORMS, OUTCOMES
from ..outline import name_of
from ..placement import TypeContext
from ..reading import Statement
from .pipelines import called_tool
from .plain_values import plain_value

_LONGEST_WAIT = 100 * 366 * 86_400


def policy_test(checker: Checker, line: Statement) -> PolicyTest:
    title = name_of(line.arguments[0])
    if not title:
        checker.error("bad_value", "a test needs a title", line.arguments[0], 'write `test "what it shows" do`')
    lines = (_LINES[each.keyword](checker, each) for each in reading.statements(checker, line.body, "test"))
    return PolicyTest(title=title or "", lines=tuple(filter(None, lines)), span=checker.span(line.node))


def _given(checker: Checker, line: Statement) -> Given:
    facts = {}
    for pair in line.node.options:
        key, value = pair.key, pair.value
        name = name_of(key) or ""
        checker.resolve(name, key, "fact")
        if isinstance(value, tree.LiteralNode) and isinstance(value.value, bool):
            facts[name] = value.value
        else:
            checker.error("bad_value", "a fact is given as `true` or `false`", value, f"write `{name}: true`")
    return Given(facts=facts, span=checker.span(line.node))


def _at(checker: Checker, line: Statement) -> SetClock | None:
    (written,) = line.arguments
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(_text(written) or "")).tzinfo:
            return SetClock(time=moment.timestamp(), span=checker.span(line.node))
    message = "`at` takes a time in ISO 8601, with `Z` or an offset"
    checker.error("bad_value", message, written, f"write `{FORMS['at'].example}`")
    return None


def _wait(checker: Checker, line: Statement) -> Wait | None:
    if (duration := plain_value(checker, line.arguments[0], "`wait`", "number")) is None:
        return None
    seconds = amount(constant_value(duration))
    if seconds is None or not 0 <= seconds <= _LONGEST_WAIT:
        hint = f"write `{FORMS['wait'].example}`, or set the clock with `at`"
        checker.error("bad_value", "a wait is from 0 seconds to 100 years", line.arguments[0], hint)
        return None
    return Wait(seconds=float(seconds), span=checker.span(line.node))


def _thread(checker: Checker, line: Statement) -> SwitchThread | None:
    name = reading.name(checker, line.arguments[0])
    whose = {key: reading.name(checker, node) for key, node in line.options.items()}
    return SwitchThread(name=name, **whose, span=checker.span(line.node)) if name else None


def _say(checker: Checker, line: Statement) -> Say | None:
    if (text := _text(line.arguments[0])) is None:
        checker.error("bad_value", "`say` takes text", line.arguments[0], f"write `{FORMS['say'].example}`")
        return None
    return Say(text=text, span=checker.span(line.node))


def _text(node: Node) -> str | None:
    return node.value if isinstance(node, tree.LiteralNode) and isinstance(node.value, str) else None


def _expectation(checker: Checker, line: Statement) -> TestLine | None:
    written, subject, *rest = line.arguments
    outcome, name = reading.one_of(checker, written, OUTCOMES, "outcome"), reading.name(checker, subject)
    if not outcome or not name:
        return None
    for option, place in line.options.items() if outcome != "allow" else ():
        if option != "for":
            checker.warn("no_effect", f"`{option}:` has no effect, as only an allowed call runs", place, "remove it")
        elif outcome not in ("deny", "escalate"):
            checker.error("bad_form", "`for:` is for a line about one call", place, "remove it")
    span = checker.span(line.node)
    match outcome, rest:
        case "admissible" | "inadmissible", []:
            checker.resolve(name, subject, "coalition")
            return ExpectCoalition(coalition=name, admissible=outcome == "admissible", span=span)
        case "never", [condition]:
            if not checker.resolve(name, subject, "agent"):
                return None
            # The condition may speak of one tool's arguments, so it is not held to those of every tool.
            context = TypeContext(where="`expect :never`", toolbox=checker.with_delegated(checker.tools_of(name)))
            return ExpectNever(agent=name, condition=types.condition(checker, condition, context), span=span)
        case ("allow" | "deny" | "escalate") as verdict, [tree.CallNode() as node]:
            call = _call(checker, name, node) if checker.resolve(name, subject, "agent") else None
            returns = plain_value(checker, line.options["returns"], "`returns:`") if "returns" in line.options else None
            reports = _reports(checker, line.options["reports"]) if "reports" in line.options else {}
            if call is None:
                return None
            callers = _callers(checker, line.options["for"], name) if "for" in line.options else ()
            return ExpectCall(
                outcome=verdict, agent=name, call=call, returns=returns, reports=reports, callers=callers, span=span
            )
    checker.error("bad_form", "this is not how `expect` is written", line.node, f"write `{FORMS['expect'].example}`")
    return None


def _callers(checker: Checker, node: Node, agent: str) -> tuple[str, ...]:
    """The agents of `for:`. Each must delegate to the next, and the last to the one that makes the call."""
    callers = reading.declared_names(checker, node, "agent")
    for (caller, place), callee in zip(callers.items(), [*callers, agent][1:], strict=True):
        if not any(each.callee == callee for signatures in checker.tools_of(caller).values() for each in signatures):
            hint = "list each caller, outermost first, as in `for: [:lead, :support]`"
            checker.error("bad_value", f"{caller} does not delegate to {callee}", place, hint)
    return tuple(callers)


def _reports(checker: Checker, node: Node) -> dict[str, bool | float]:
    if not (isinstance(node, tree.MapNode) or (isinstance(node, tree.ListNode) and not node.items)):
        checker.error("bad_value", "`reports:` gives facts their values", node, "write `reports: [fact_name: true]`")
        return {}
    for pair in node.pairs:
        checker.resolve(name_of(pair.key) or "", pair.key, "fact")
    return {
        name: value.value
        if isinstance(value, tree.LiteralNode) and isinstance(value.value, bool)
        else reading.number(checker, value, "a reported fact that is not `true` or `false`", most=1)
        for name, value in reading.entries(checker, node.pairs).items()
    }


def _call(checker: Checker, agent: str, node: tree.CallNode) -> Call | None:
    """The call of an `expect` line.

    A test may try another agent's tool, or arguments of the wrong name or type, to see them denied.
    """
    tool, place = called_tool(checker, node)
    if tool is None:
        return None
    toolbox = checker.tools_of(agent)
    if tool in toolbox or not (checker.find(tool, place, "capability") or checker.lookup("viewed", tool)):
        checker.resolve_tool(tool, place, toolbox)
    written = reading.entries(checker, node.options)
    arguments = {key: plain_value(checker, value, "a test's call") or BROKEN for key, value in written.items()}
    return Call(tool=tool, arguments=arguments, span=checker.span(node))


_LINES: Mapping[str, Callable[[Checker, Statement], TestLine | None]] = {
    "given": _given,
    "at": _at,
    "wait": _wait,
    "thread": _thread,
    "say": _say,
    "expect": _expectation,
}
