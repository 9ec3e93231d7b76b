"""Translates a CC1 `ampersand.json` to an agent, and a coalition of that agent alone."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence

from ..syntax import Node, tree
from . import governance
from .building import atom, atoms, call, joined, named
from .contracts import DEFAULT_SOURCE, Contract, Flow, FlowStep, faults
from .fields import JsonField

_REQUIRED = ("agent", "version", "capabilities")
_CAPABILITY = re.compile(r"&(memory|reason|time|space|body|govern)(\.[A-Za-z][\w-]*)?", re.ASCII)
_FAULTS_SHOWN = 8


def ampersand(document: JsonField, contracts: Mapping[str, Contract]) -> tuple[list[Node], tree.ProseNode | None]:
    """The declarations, and why the contracts make the pipelines infeasible, if they do."""
    fields = document.fields(_REQUIRED, ("governance", "pipelines", "provenance", "$schema"))
    if not fields.keys() >= set(_REQUIRED):
        return [], None
    name, revision, at = fields["agent"].atom(), fields["version"].atom(), document.node
    if "provenance" in fields:
        fields["provenance"].flag()
    declared = _capabilities(fields["capabilities"])
    pipelines = fields["pipelines"].entries() if "pipelines" in fields else {}
    flows = [_flow(title, field, declared, checked=bool(contracts)) for title, field in sorted(pipelines.items())]
    steps = [step for flow in flows for step in flow.steps]
    done = {step.tool: atom(f"{name.name}.{step.tool}.done", step.place) for step in reversed(steps)}
    body = [
        call("metadata", at, capabilities=fields["capabilities"].node),
        *(call("capability", place, atom(capability, place)) for capability, place in declared.items()),
        *(call("capability", fact, atom(tool, fact), sets=fact) for tool, fact in done.items()),
        *map(_behavior, flows),
    ]
    if "governance" in fields:
        body.append(call("metadata", at, governance=fields["governance"].node))
        body.append(call("govern", at, body=governance.clauses(fields["governance"], [*declared, *done])))
    declarations: list[Node] = [
        *(call("fact", fact, fact) for fact in done.values()),
        call("agent", at, name, revision=revision, body=body),
        call("coalition", at, name, agents=name, against=atoms((), at), revision=revision, body=_goal(steps, done, at)),
    ]
    return declarations, _infeasibility(flows, contracts) if contracts else None


def _capabilities(capabilities: JsonField) -> dict[str, Node]:
    bindings = capabilities.entries()
    if isinstance(capabilities.node, tree.MapNode) and not bindings:
        capabilities.error("is empty", 'declare one, as in `"&memory.graph": {"provider": "name"}`')
    for name, binding in bindings.items():
        if not _CAPABILITY.fullmatch(name):
            hint = "write `&memory`, `&reason`, `&time`, `&space`, `&body` or `&govern`, and perhaps `.name`"
            binding.error("is not a capability's name", hint, binding.key)
        parts = binding.fields(("provider",), ("config", "need"))
        for key, part in parts.items():
            (part.entries if key == "config" else part.text)()
        if "provider" in parts and parts["provider"].value == "auto" and "need" not in parts:
            binding.error("lacks the field `need`", "say what the provider `auto` is to find", binding.key)
    return {name: binding.key for name, binding in bindings.items()}


def _flow(name: str, pipeline: JsonField, declared: Collection[str], *, checked: bool) -> Flow:
    fields = pipeline.fields(("steps",), ("source_ref", "source_type"))
    sources = {key: field.text() for key, field in fields.items() if key != "steps"}
    steps = list(_steps(fields["steps"], declared)) if "steps" in fields else []
    if not checked:
        pipeline.warn("unchecked_handoffs", "has hand-offs that are unchecked", "give `--contracts DIR` to check them")
    return Flow(name, sources.get("source_ref", DEFAULT_SOURCE), sources.get("source_type"), steps, pipeline.key)


def _steps(steps: JsonField, declared: Collection[str]) -> Iterator[FlowStep]:
    if not steps.items():
        steps.error("is empty", 'add a step, as in `{"capability": "&time.anomaly", "operation": "detect"}`')
    for step in steps.items():
        fields = step.fields(("capability", "operation"))
        if len(fields) == 2:
            capability = fields["capability"].text()
            if capability and capability not in declared:
                fields["capability"].error("is not among the agent's `capabilities`", "declare it there")
            yield FlowStep(capability, fields["operation"].text(), step.node)


def _behavior(flow: Flow) -> Node:
    sequence = call("sequence", flow.place, body=[named(step.tool, step.place) for step in flow.steps])
    name = atom(flow.name, flow.place)
    return call("behavior", flow.place, name, triggers_on=name, body=[sequence])


def _goal(steps: Sequence[FlowStep], done: Mapping[str, tree.AtomNode], at: Node) -> list[Node]:
    """The coalition's goal, which is to complete every pipeline, one after another."""
    if not steps:
        return [call("ensure", at, tree.LiteralNode(True, at.start, at.end))]
    goal = joined("and", [named(fact.name, fact) for _, fact in sorted(done.items())])
    chain = joined("|>", [named(step.tool, step.place) for step in steps])
    return [call("ensure", steps[-1].place, goal), call("compose", steps[0].place, chain)]


def _infeasibility(flows: Sequence[Flow], contracts: Mapping[str, Contract]) -> tree.ProseNode | None:
    found = [(f"in {flow.name}, {fault}", place) for flow in flows for fault, place in faults(flow, contracts)]
    if not found:
        return None
    more = f"; and {len(found) - _FAULTS_SHOWN} more" if len(found) > _FAULTS_SHOWN else ""
    return tree.ProseNode(
        "; ".join(fault for fault, _ in found[:_FAULTS_SHOWN]) + more, found[0][1].start, found[0][1].end
    )
