"""A compiled program as JSON: what `cc2 compile` writes, and what `cc2 check --json` reports."""

import json
from collections.abc import Iterable, Mapping
from itertools import takewhile
from pathlib import PurePath
from typing import Any

from .model import AgentPlan, Behavior, Capability, Clause, CoalitionPlan, Composition, Placed, Program, codec
from .pipeline import Compilation
from .prover import Proof, summary
from .rendering import diagnostic_json
from .semantics import OPERATIONS, build_verdict_plan, show, show_atom, show_clause, show_pipeline

# The version of the documents below. The records inside them have `codec.PLAN_FORMAT`.
FORMAT = 1

Document = dict[str, Any]
# The name to give for each source file.
Files = Mapping[str, str]


def report(compilation: Compilation, *, strict: bool = False) -> Document:
    return {
        "ok": compilation.ok and not (strict and compilation.diagnostics),
        "diagnostics": [diagnostic_json(found) for found in compilation.diagnostics],
        "coalitions": {name: summary(proof) for name, proof in compilation.proofs.items()},
    }


def documents(compilation: Compilation, *, sources: bool = True) -> Document:
    """Every spec and plan. Only `source` and `message`, left out without `sources`, depend on how it was written."""
    program = compilation.require_program()
    files = _relative([source.path for source in compilation.sources]) if sources else {}
    return {
        **_header("program"),
        "agents": {
            name: {"spec": _spec(agent), "plan": _plan(program, name, files)} for name, agent in program.agents.items()
        },
        "coalitions": {
            name: _coalition(coalition, compilation.proofs[name], files)
            for name, coalition in program.coalitions.items()
        },
        "world": {
            **_header("world"),
            "facts": codec.meaning(program.facts),
            "environments": codec.meaning(program.environments),
            "scopes": {path: _composition(scope.composition) for path, scope in program.scopes.items()},
        },
    }


def _relative(paths: list[str]) -> Files:
    """Each path from the folder that holds them all, so that output does not depend on where a checkout is."""
    levels = zip(*(PurePath(path).parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    return {path: "/".join(PurePath(path).parts[shared:]) for path in paths}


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
    """A composition as JSON. Config and metadata are given by key, never by value."""
    plugins = composition.plugins
    return {
        "capabilities": composition.capability_view,
        "tools": "all" if composition.all_tools else composition.tool_view,
        "requires": composition.requires,
        "optional": composition.optional,
        "providers": composition.providers,
        "plugins": {name: {"type": use.type, "config_keys": sorted(use.config)} for name, use in plugins.items()},
        "metadata_keys": sorted(composition.metadata),
    }


def _plan(program: Program, name: str, files: Files) -> Document:
    plan = build_verdict_plan(program, name)
    clauses = [_clause(rule.clause, files, holder=f"{rule.holder_kind} {rule.holder}") for rule in plan.rules]
    clauses += [
        _clause(rule.clause, files, holder=f"{rule.holder_kind} {rule.holder}", mode="observe")
        for rule in plan.observed
    ]
    clauses += [line for capability in plan.capabilities.values() for line in _requirement(capability, files)]
    clauses += [line for behavior in plan.behaviors.values() for line in _behavior(behavior, files)]
    return {
        **_header("verdict_plan"),
        "agent": name,
        "revision": plan.revision,
        "digest": codec.digest(plan),
        "clauses": _sorted(clauses),
        "record": codec.meaning(plan),
    }


def _requirement(capability: Capability, files: Files) -> Iterable[Document]:
    if (condition := show(capability.requires)) != "true":
        yield _line("requires", f"requires: {condition}", capability, files, holder=f"capability {capability.name}")


def _behavior(behavior: Behavior, files: Files) -> Iterable[Document]:
    holder = f"behavior {behavior.name}"
    yield from (_clause(clause, files, holder=holder) for clause in behavior.clauses)
    yield from (_clause(clause, files, holder=holder, mode="observe") for clause in behavior.observed)


def _coalition(coalition: CoalitionPlan, proof: Proof, files: Files) -> Document:
    clauses = [_clause(clause, files) for clause in coalition.clauses]
    clauses.append(_line("ensure", f"ensure {show(coalition.ensure.condition)}", coalition.ensure, files))
    for known in coalition.common_knowledge:
        clauses.append(_line("common_knowledge", f"common_knowledge {show(known.condition)}", known, files))
    for claim in coalition.claims:
        text = f"owns {show_atom(claim.agent)}, &{show_atom(claim.task)[1:]}/1, priority: {claim.priority}"
        clauses.append(_line("owns", text, claim, files))
    if coalition.broadcast:
        clauses.append(
            _line("broadcast", f"broadcast [{', '.join(map(show_atom, coalition.broadcast))}]", coalition, files)
        )
    if coalition.compose:
        clauses.append(_line("compose", f"compose {show_pipeline(coalition.compose)}", coalition.compose, files))
    return {
        **_header("coalition_plan"),
        "name": coalition.name,
        "revision": coalition.revision,
        "digest": codec.digest(coalition),
        "clauses": _sorted(clauses),
        "record": codec.meaning(coalition),
        "proof": _proof(proof),
    }


def _clause(clause: Clause, files: Files, **more: str) -> Document:
    line = _line(clause.kind, show_clause(clause), clause, files, **more)
    return line | {"message": clause.message} if clause.message and files else line


def _line(keyword: str, text: str, placed: Placed, files: Files, **more: str) -> Document:
    operation = OPERATIONS[keyword]
    line: Document = {"kind": keyword, "text": text, "arith": operation.name, "rung": operation.rung, **more}
    if placed.span and placed.span.file in files:
        line["source"] = {"file": files[placed.span.file], "line": placed.span.line}
    return line


def _sorted(lines: Iterable[Document]) -> list[Document]:
    return sorted(lines, key=lambda line: json.dumps([line.get("holder"), line["text"], line.get("source")]))


def _proof(proof: Proof) -> Document:
    """A proof as JSON, without its reasons and sample plays, which depend on how the program was written."""
    entry = {key: value for key, value in summary(proof).items() if key != "strategy"}
    gates = [{key: gate[key] for key in ("gate", "rung", "status")} for gate in entry["gates"]]
    return entry | {"gates": gates, "owners": dict(sorted(proof.owners.items()))}
