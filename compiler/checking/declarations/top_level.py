"""Lowers the top-level declarations of one file."""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeAlias

from cc2.compiler.model import AgentPlan, CoalitionPlan, EnvironmentPlan, FactPlan, PolicyTest, ScopePlan
from cc2.compiler.semantics import CALLABLE
from cc2.compiler.syntax import CallNode, Node, tree

from .. import reading
from ..checker import Checker
from ..expressions import BROKEN, ExpressionLowering
from ..keywords import CONTENTS
from ..outline import Definition, name_of
from ..placement import TypeContext
from ..reading import Statement
from ..rules import Expansion
from ..types import TypeCheck
from . import actors
from .coalitions import coalition
from .pipelines import NamedPipeline, named_pipeline
from .policy_tests import policy_test

Declaration: TypeAlias = FactPlan | ScopePlan | AgentPlan | EnvironmentPlan | CoalitionPlan | PolicyTest

_RULE = TypeContext(where="a rule", time=True, nullable=True)
_BLOCKS: Mapping[str, Callable[[Checker, Statement], Declaration | None]] = {
    "scope": actors.scope,
    "agent": actors.agent,
    "defmodule": actors.module,
    "environment": actors.environment,
    "coalition": coalition,
    "test": policy_test,
}


def declarations(checker: Checker) -> list[Declaration]:
    """Lowers a file, except the bodies of rules and pipelines, which `expansion` lowers first."""
    found: list[Declaration] = []
    for line in reading.statements(checker, checker.file.statements, "file"):
        if line.keyword == "fact":
            found += _facts(checker, line)
        elif line.keyword in _BLOCKS:
            found += filter(None, [_BLOCKS[line.keyword](checker, line)])
        elif line.keyword == "rule" and isinstance(line.arguments[0], CallNode):
            _check_signature(checker, line.arguments[0])
        elif name := reading.name(checker, line.arguments[0]):
            check_name = _check_condition_name if line.keyword == "rule" else _check_pipeline_name
            check_name(checker, name, line.arguments[0])
    return found


def expansion(checker: Checker, definition: Definition) -> Expansion | NamedPipeline | None:
    """The expanded body of a rule or a pipeline, or None if it has an error."""
    if len(definition.statement.arguments) < 2:
        return None
    body = definition.statement.arguments[1]
    expanded: Expansion | NamedPipeline
    if definition.kind == "pipeline":
        expanded = named_pipeline(checker, body)
    else:
        lowering = ExpressionLowering(checker, definition.parameters)
        expanded = Expansion.of(lowering.whole(body), definition.parameters)
        TypeCheck(checker, lowering.places).expect(expanded.value, body, _RULE)
        if id(BROKEN) in lowering.places:
            return None
    return None if any(found.severity == "error" for found in checker.diagnostics) else expanded


def _facts(checker: Checker, line: Statement) -> Iterator[FactPlan]:
    initially = _initially(checker, line.options["initially"]) if "initially" in line.options else False
    known_to = None
    if written := line.options.get("known_to"):
        known_to = tuple(sorted(reading.declared_names(checker, written, "agent", "environment")))
    span = checker.span(line.node)
    for name, place in reading.names(checker, line.arguments[0]).items():
        _check_condition_name(checker, name, place)
        yield FactPlan(name=name, initially=initially, known_to=known_to, span=span)


def _initially(checker: Checker, node: Node) -> bool | None:
    if isinstance(node, tree.LiteralNode) and isinstance(node.value, bool):
        return node.value
    if name_of(node) != "unknown":
        checker.error("bad_value", "this is not how a fact can start", node, "write `true`, `false` or `:unknown`")
    return None


def _check_signature(checker: Checker, signature: CallNode) -> None:
    """The `name(a, b)` of a rule."""
    _check_condition_name(checker, signature.name, signature.head)
    seen: dict[str, Node] = {}
    for parameter in (*signature.arguments, *signature.options):
        if not isinstance(parameter, tree.NameNode):
            hint = f"write a bare name, as in `rule {signature.name}(x), x > 0`"
            checker.error("bad_form", "this is not a parameter", parameter, hint)
        elif seen.setdefault(parameter.name, parameter) is not parameter:
            checker.duplicate(f"the parameter `{parameter.name}`", parameter, seen[parameter.name])


def _check_condition_name(checker: Checker, name: str, place: Node) -> None:
    if name in CALLABLE and CALLABLE[name].reserved:
        checker.error("reserved_name", f"`{name}()` is built in", place, "choose another name")


def _check_pipeline_name(checker: Checker, name: str, place: Node) -> None:
    if name in CONTENTS["sequence"]:
        checker.error("reserved_name", f"`{name}` is built in", place, "choose another name")
    elif checker.lookup("capability", name) or checker.lookup("viewed", name):
        checker.error("duplicate", f"`{name}()` would be both a pipeline and a tool", place, "rename the pipeline")
