"""Lowers `test` blocks."""

from cc2.compiler.model import Call, ExpectCall, ExpectCoalition, Given, PolicyTest
from cc2.compiler.syntax import tree

from .. import reading, types
from ..checker import Checker
from ..keywords import FORMS
from ..outline import name_of
from ..reading import Statement
from ..types import TypeContext
from .pipelines import called_tool

_ARGUMENT = TypeContext(where="a test's call", facts=False)
_OUTCOMES = ("allow", "deny", "escalate", "admissible", "inadmissible")


def policy_test(checker: Checker, line: Statement) -> PolicyTest:
    title = name_of(line.arguments[0])
    if not title:
        checker.error("bad_value", "a test needs a title", line.arguments[0], 'write `test "what it shows" do`')
    lines = (
        _given(checker, each) if each.keyword == "given" else _expectation(checker, each)
        for each in reading.statements(checker, line.body, "test")
    )
    return PolicyTest(title=title or "", lines=tuple(filter(None, lines)), span=checker.span(line.node))


def _given(checker: Checker, line: Statement) -> Given:
    facts = {}
    for key, value, _, _ in line.node.options:
        name = name_of(key) or ""
        checker.resolve(name, key, "fact")
        if isinstance(value, tree.LiteralNode) and isinstance(value.value, bool):
            facts[name] = value.value
        else:
            checker.error("bad_value", "a fact is given as `true` or `false`", value, f"write `{name}: true`")
    return Given(facts=facts, span=checker.span(line.node))


def _expectation(checker: Checker, line: Statement) -> ExpectCall | ExpectCoalition | None:
    written, subject, *rest = line.arguments
    outcome, name = reading.one_of(checker, written, _OUTCOMES, "outcome"), reading.name(checker, subject)
    if not outcome or not name:
        return None
    span = checker.span(line.node)
    match outcome, rest:
        case "admissible" | "inadmissible", []:
            checker.resolve(name, subject, "coalition")
            return ExpectCoalition(coalition=name, admissible=outcome == "admissible", span=span)
        case ("allow" | "deny" | "escalate") as verdict, [tree.CallNode() as node]:
            call = _call(checker, name, node) if checker.resolve(name, subject, "agent") else None
            return ExpectCall(outcome=verdict, agent=name, call=call, span=span) if call else None
    checker.error("bad_form", "this is not how `expect` is written", line.node, f"write `{FORMS['expect'].example}`")
    return None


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
    arguments = {key: types.value(checker, value, _ARGUMENT) for key, value in written.items()}
    return Call(tool=tool, arguments=arguments, span=checker.span(node))
