"""A compiled program as JSON: what `cc2 compile` writes, and what `cc2 check --json` reports."""

import json
from collections.abc import Iterable
from typing import Any

from .model import codec
from .model.arith_operations import operation_of
from .model.plans import AgentPlan, Behavior, Capability, Clause, CoalitionPlan, Composition, Placed, Program
from .model.printing import show, show_atom, show_clause, show_pipeline
from .model.verdict_plan import verdict_plan
from .pipeline import Compilation
from .proofs.reporting import summary
from .proofs.results import Proof
from .rendering import diagnostic_json

# The version of the documents below. The records inside them have `codec.PLAN_FORMAT`.
FORMAT = 1

Document = dict[str, Any]


def report(compilation: Compilation, *, strict: bool = False) -> Document:
    return {
        "ok": compilation.ok and not (strict and compilation.diagnostics),
        "diagnostics": [diagnostic_json(found) for found in compilation.diagnostics],
        "coalitions": {name: summary(proof) for name, proof in compilation.proofs.items()},
    }


def documents(compilation: Compilation, *, sources: bool = True) -> Document:
    """Every spec and plan. Only the `source` entries, left out without `sources`, depend on how it was written."""
    program = compilation.require_program()
    return {
        **_header("program"),
        "agents": {
            name: {"spec": _spec(agent), "plan": _plan(program, name, sources=sources)}
            for name, agent in program.agents.items()
        },
        "coalitions": {
            name: _coalition(coalition, compilation.proofs[name], sources=sources)
            for name, coalition in program.coalitions.items()
        },
        "world": {
            **_header("world"),
            "facts": codec.meaning(program.facts),
            "environments": codec.meaning(program.environments),
            "scopes": {path: _composition(scope.composition) for path, scope in program.scopes.items()},
        },
    }


def _header(kind: str) -> Document:
    return {"format": FORMAT, "plan_format": codec.PLAN_FORMAT, "kind": kind}


def _spec(agent: AgentPlan) -> Document:
    return {
        **_header("agent_spec"),
        "name": agent.name,
        "revision": agent.revision,
        "scope": agent.scope,
        "runtime_ref": agent.runtime,
        "profile": agent.profile,
        **_composition(agent.composition),
        "digest": codec.digest(agent),
    }


def _composition(composition: Composition) -> Document:
    """Config and metadata are given by key, never by value."""
    plugins = composition.plugins
    return {
        "capabilities": composition.capability_view,
        "tools": composition.tool_view,
        "requires": composition.requires,
        "optional": composition.optional,
        "providers": composition.providers,
        "plugins": {name: {"type": use.type, "config_keys": sorted(use.config)} for name, use in plugins.items()},
        "metadata_keys": sorted(composition.metadata),
    }


def _plan(program: Program, name: str, *, sources: bool) -> Document:
    plan = verdict_plan(program, name)
    clauses = [_clause(rule.clause, sources, holder=f"{rule.holder_kind} {rule.holder}") for rule in plan.rules]
    clauses += [line for capability in plan.capabilities.values() for line in _requirement(capability, sources)]
    clauses += [line for behavior in plan.behaviors.values() for line in _behavior(behavior, sources)]
    return {
        **_header("verdict_plan"),
        "agent": name,
        "revision": plan.revision,
        "digest": codec.digest(plan),
        "clauses": _sorted(clauses),
        "record": codec.meaning(plan),
    }


def _requirement(capability: Capability, sources: bool) -> Iterable[Document]:
    if (condition := show(capability.requires)) != "true":
        yield _line("requires", f"requires: {condition}", capability, sources, holder=f"capability {capability.name}")


def _behavior(behavior: Behavior, sources: bool) -> Iterable[Document]:
    return (_clause(clause, sources, holder=f"behavior {behavior.name}") for clause in behavior.clauses)


def _coalition(coalition: CoalitionPlan, proof: Proof, *, sources: bool) -> Document:
    clauses = [_clause(clause, sources) for clause in coalition.clauses]
    clauses.append(_line("ensure", f"ensure {show(coalition.ensure.condition)}", coalition.ensure, sources))
    for known in coalition.common_knowledge:
        clauses.append(_line("common_knowledge", f"common_knowledge {show(known.condition)}", known, sources))
    for claim in coalition.claims:
        text = f"owns {show_atom(claim.agent)}, &{show_atom(claim.task)[1:]}/1, priority: {claim.priority}"
        clauses.append(_line("owns", text, claim, sources))
    if coalition.broadcast:
        clauses.append(
            _line("broadcast", f"broadcast [{', '.join(map(show_atom, coalition.broadcast))}]", coalition, sources)
        )
    if coalition.compose:
        clauses.append(_line("compose", f"compose {show_pipeline(coalition.compose)}", coalition.compose, sources))
    return {
        **_header("coalition_plan"),
        "name": coalition.name,
        "revision": coalition.revision,
        "digest": codec.digest(coalition),
        "clauses": _sorted(clauses),
        "record": codec.meaning(coalition),
        "proof": _proof(proof, sources=sources),
    }


def _clause(clause: Clause, sources: bool, **more: str) -> Document:
    return _line(clause.kind, show_clause(clause), clause, sources, **more)


def _line(keyword: str, text: str, placed: Placed, sources: bool, **more: str) -> Document:
    operation = operation_of(keyword)
    line: Document = {"kind": keyword, "text": text, "arith": operation.name, "rung": operation.rung, **more}
    if sources and placed.span:
        line["source"] = {"file": placed.span.file, "line": placed.span.line}
    return line


def _sorted(lines: Iterable[Document]) -> list[Document]:
    return sorted(lines, key=lambda line: json.dumps([line.get("holder"), line["text"], line.get("source")]))


def _proof(proof: Proof, *, sources: bool) -> Document:
    """Without `sources` the reasons are left out too, as they name rules and places."""
    entry = summary(proof) | {"owners": dict(sorted(proof.owners.items()))}
    if not sources:
        entry["gates"] = [{key: gate[key] for key in ("gate", "rung", "status")} for gate in entry["gates"]]
    return entry
