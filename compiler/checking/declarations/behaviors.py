"""Lowers `behavior` blocks and their sequences."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import assert_never

from cc2.compiler.model import Behavior, Call, Choose, Deliberate, Emit, Pipeline, Step
from cc2.compiler.semantics import show_atom
from cc2.compiler.syntax import Node, tree

from .. import reading, types
from ..checker import Checker
from ..keywords import CONTENTS
from ..names import Toolbox
from ..reading import Statement
from .clauses import governing
from .pipelines import PipelineLowering, calls_in


def behaviors(checker: Checker, lines: Iterable[Statement], toolbox: Toolbox) -> dict[str, Behavior]:
    found: dict[str, Behavior] = {}
    places: dict[str, Node] = {}
    for line in lines:
        if line.keyword == "behavior" and (name := reading.name(checker, place := line.arguments[0])):
            if places.setdefault(name, place) is not place:
                checker.duplicate(f"the behavior `{show_atom(name)}`", place, places[name])
            found[name] = _behavior(checker, name, line, toolbox)
    return dict(sorted(found.items()))


def _behavior(checker: Checker, name: str, line: Statement, toolbox: Toolbox) -> Behavior:
    parts = list(reading.statements(checker, line.body, "behavior"))
    sequences = [part for part in parts if part.keyword == "sequence"]
    for extra in sequences[1:]:
        checker.duplicate("`sequence`", extra.node.head, sequences[0].node.head)
    judged = checker.with_delegated(toolbox)
    calls = PipelineLowering(checker, toolbox)
    calls.context = replace(calls.context, toolbox=judged)
    steps = tuple(step for sequence in sequences for node in sequence.body if (step := _step(checker, node, calls)))
    triggers = line.options.get("triggers_on")
    governed = governing(checker, parts, judged, sorted(checker.with_delegated(toolbox, _tools_called(steps))))
    return Behavior(
        name=name,
        triggers_on=tuple(sorted(reading.names(checker, triggers))) if triggers else (),
        clauses=governed.clauses,
        observed=governed.observed,
        steps=steps,
        span=checker.span(line.node),
    )


def _step(checker: Checker, node: Node, calls: PipelineLowering) -> Step | None:
    if not (isinstance(node, tree.CallNode | tree.NameNode) and node.name in CONTENTS["sequence"]):
        if not isinstance(node, tree.CallNode) or (node.bracketed and not node.block):
            return calls.step(node)
        if node.name in (calls.context.toolbox or ()):
            checker.error("bad_step", "this is not how a tool is called", node, f"write `{node.name}(name: value)`")
            return None
    line = next(reading.statements(checker, [node], "sequence"), None)
    if line is None:
        return None
    span = checker.span(node)
    if line.keyword == "choose":
        if not line.body:
            checker.error("bad_form", "this `choose` has no options", node, "write `choose do a(); b() end`")
        return Choose(options=tuple(filter(None, (_option(checker, each, calls) for each in line.body))), span=span)
    if line.keyword == "deliberate":
        when = reading.required(checker, line, "when")
        context = replace(calls.context, where="`deliberate`", other_threads=True)
        return Deliberate(condition=types.condition(checker, when, context), span=span) if when else None
    fields = {key: types.value(checker, value, calls.context) for key, value in sorted(line.options.items())}
    return Emit(event=reading.name(checker, line.arguments[0]) or "", fields=fields, span=span)


def _option(checker: Checker, node: Node, calls: PipelineLowering) -> Call | Pipeline | None:
    if isinstance(node, tree.CallNode) and not node.bracketed:
        hint = "write a call such as `search(query: input.query)`, or a pipeline"
        checker.error("bad_step", f"`{node.name}` cannot be an option of `choose`", node.head, hint)
        return None
    return calls.step(node)


def _tools_called(steps: Iterable[Step]) -> Iterator[str]:
    for step in steps:
        match step:
            case Call():
                yield step.tool
            case Pipeline():
                yield from (call.tool for call in calls_in(step.stages))
            case Choose():
                yield from _tools_called(step.options)
            case Deliberate() | Emit():
                pass
            case _:
                assert_never(step)
