"""Lowers `coalition` blocks. The prover decides whether their claims hold."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from cc2.compiler.model import Assertion, Claim, Clause, CoalitionPlan, Pipeline
from cc2.compiler.semantics import show_atom
from cc2.compiler.syntax import Node, tree

from .. import reading, types
from ..checker import Checker, Reference
from ..expressions import BROKEN, ExpressionLowering
from ..outline import ToolSignature, items_of
from ..placement import TypeContext
from ..reading import Statement
from ..types import TypeCheck
from .actors import with_revision
from .clauses import clause, rule_label
from .pipelines import PipelineLowering

_FACTS_ONLY = TypeContext(where="a coalition", data=False, knowledge=False)
_GOAL = TypeContext(where="`ensure`", data=False, knowledge=False)
_KNOWLEDGE = TypeContext(where="`common_knowledge`", data=False, knowledge=False)


def coalition(checker: Checker, line: Statement) -> CoalitionPlan:
    lines: dict[str, list[Statement]] = defaultdict(list)
    for each in reading.statements(checker, line.body, "coalition"):
        lines[each.keyword].append(each)
    for keyword in ("ensure", "compose"):
        for extra in lines[keyword][1:]:
            hint = f"join the two with `{'and' if keyword == 'ensure' else '|>'}`"
            first = lines[keyword][0].node.head
            checker.error("duplicate", f"a coalition has one `{keyword}`", extra.node.head, hint, first=first)
    members = _members(checker, line)
    broadcast = (reading.declared_names(checker, each.arguments[0], "fact") for each in lines["broadcast"])
    plan = CoalitionPlan(
        name=reading.address(checker, line.arguments[0]) or "?",
        revision="",
        agents=members,
        ensure=_goal(checker, line, lines["ensure"]),
        against=_opposition(checker, line.options["against"], members) if "against" in line.options else None,
        broadcast=tuple(sorted({fact for facts in broadcast for fact in facts})),
        common_knowledge=tuple(_common_knowledge(checker, lines["common_knowledge"])),
        claims=tuple(_claims(checker, lines["owns"])),
        clauses=tuple(_clauses(checker, lines)),
        compose=_compose(checker, lines["compose"][0], members) if lines["compose"] else None,
        runtime=_runtime(checker, line, lines["compose"]),
        span=checker.span(line.node),
    )
    return with_revision(checker, line, plan)


def _members(checker: Checker, line: Statement) -> tuple[str, ...]:
    written = reading.required(checker, line, "agents")
    if written and not items_of(written):
        checker.error("bad_value", "a coalition needs a member", written, "write `agents: [:name]`")
    return tuple(sorted(reading.declared_names(checker, written, "agent"))) if written else ()


def _runtime(checker: Checker, line: Statement, pipelines: list[Statement]) -> str | None:
    if (written := line.options.get("runtime")) is None:
        return None
    if pipelines:
        message = "a coalition with a `runtime:` chooses its own steps, so it cannot have a `compose`"
        hint = "remove `compose` to let the runtime choose, or remove `runtime:` to run the pipeline"
        checker.error("conflict", message, pipelines[0].node.head, hint)
    return reading.name(checker, written)


def _opposition(checker: Checker, node: Node, members: tuple[str, ...]) -> tuple[str, ...]:
    opponents = reading.declared_names(checker, node, "agent", "environment")
    for name in sorted(opponents.keys() & members):
        message = f"`{show_atom(name)}` is both a member and an opponent"
        checker.error("conflict", message, opponents[name], "remove it from `agents:` or from `against:`")
    return tuple(sorted(opponents))


def _goal(checker: Checker, line: Statement, goals: list[Statement]) -> Assertion:
    if goals:
        (written,) = goals[0].arguments
        condition = types.condition(checker, written, _GOAL)
        return Assertion(condition=condition, label=rule_label(checker, written), span=checker.span(goals[0].node))
    if not any(isinstance(node, tree.CallNode | tree.NameNode) and node.name == "ensure" for node in line.body):
        checker.error("bad_form", "this coalition has no goal", line.arguments[0], "add `ensure condition` to it")
    return Assertion(condition=BROKEN)


def _common_knowledge(checker: Checker, lines: Iterable[Statement]) -> Iterator[Assertion]:
    for line in lines:
        for name, place in reading.names(checker, line.arguments[0]).items():
            condition = ExpressionLowering(checker).named(name, place)
            TypeCheck(checker, {}).expect(condition, place, _KNOWLEDGE, "boolean")
            yield Assertion(condition=condition, label=name, span=checker.span(place))


def _claims(checker: Checker, lines: Iterable[Statement]) -> Iterator[Claim]:
    places: dict[tuple[str, str], Node] = {}
    for line in lines:
        owner, tasks = line.arguments
        if agent := reading.name(checker, owner):
            checker.resolve(agent, owner, "agent", "environment")
        written = line.options.get("priority")
        priority = reading.number(checker, written, "`priority:`", least=None) if written else 0
        for place in items_of(tasks):
            if (task := _task(checker, place, agent)) and agent:
                if places.setdefault((agent, task), place) is not place:
                    checker.duplicate(f"the claim of `{show_atom(agent)}` to `{task}`", place, places[agent, task])
                yield Claim(agent=agent, task=task, priority=priority, span=checker.span(line.node))


def _task(checker: Checker, node: Node, agent: str | None) -> str | None:
    if isinstance(node, tree.AtomNode) or (isinstance(node, tree.CaptureNode) and node.arity == "1"):
        owner = checker.lookup("agent", agent or "")
        if owner and node.name in owner.capabilities:
            checker.references.append(Reference(node, "capability", node.name, agent))
            return node.name
        return node.name if checker.resolve(node.name, node, "capability") else None
    name = node.name if isinstance(node, tree.CaptureNode | tree.CallNode | tree.NameNode) else "task"
    checker.error("bad_value", "this does not name a task", node, f"write `&{show_atom(name)[1:]}/1`")
    return None


def _clauses(checker: Checker, lines: dict[str, list[Statement]]) -> Iterator[Clause]:
    for line in sorted((*lines["shield"], *lines["floor"], *lines["budget"]), key=lambda line: line.node.start):
        if "on" in line.options:
            hint = "remove it, or move the clause to an agent's `govern` block"
            checker.error("unknown_option", "a coalition's clause has no `on:`", line.options["on"], hint)
        yield clause(checker, line, _FACTS_ONLY)


def _compose(checker: Checker, line: Statement, members: Iterable[str]) -> Pipeline:
    toolbox: dict[str, list[ToolSignature]] = defaultdict(list)
    for member in members:
        for tool, signatures in checker.tools_of(member).items():
            if signatures:
                toolbox[tool] += signatures
    stages = PipelineLowering(checker, dict(toolbox), anyone=True).pipeline(line.arguments[0]).stages
    fault = checker.file.pipeline_fault
    return Pipeline(stages=stages, fault=fault.text if fault else None, span=checker.span(fault or line.node))
