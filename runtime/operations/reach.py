"""What revoking an agent reaches: the live runs in which it can act, and the tools that it may call there."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from cc2.compiler.semantics import DelegationGraph, step_calls

from ..composition import GenerationResolver, scope_report
from ..registry import Registry, history
from ..store import Transaction
from ..store.repositories import reports
from ..store.repositories.registry import bindings as binding_rows

# The tools that an agent has called are looked for in the newest steps of this many of its newest runs.
_RUNS_READ, _STEPS_READ = 50, 500


@dataclass(frozen=True, slots=True)
class RevocableTool:
    """A tool that an agent may call. `note` says why it might not be expected in a list of them."""

    name: str
    note: str = ""


def runs_reached(tx: Transaction, registry: Registry, agent: str) -> dict[str, int]:
    """The generation of each live run of the agent, of its coalitions and of its callers, by id, newest first."""
    may_be_callee = binding_rows.was_ever_a_callee(tx, agent)
    graph = cache(lambda generation: _delegation(tx, registry, generation))
    return {
        row.id: row.generation
        for row in sorted(reports.pinned_revisions(tx), key=lambda row: row.id, reverse=True)
        if row.kind == "agent"
        and (row.agent == agent or (may_be_callee and agent in graph(row.generation).reach(row.agent)))
    }


def tools_of(tx: Transaction, registry: Registry, agent: str, runs: dict[str, int]) -> list[RevocableTool]:
    """Those of its latest plan, of the plans that these runs of it are pinned to, and those that the runs called."""
    latest = history.revision(tx, "agent", agent, history.status(tx, "agent", agent).revision)
    notes = dict.fromkeys(_planned(tx, registry, agent, latest.generation), "")
    older = defaultdict(list)
    for generation in sorted(set(runs.values()) - {latest.generation}):
        if view := registry.agent(tx, agent, generation):
            for tool in set(_planned(tx, registry, agent, generation)) - notes.keys():
                older[tool].append(f"@{view.plan.revision}")
    latest_revision = f"@{latest.plan.revision}"
    for tool, revisions in older.items():
        notes[tool] = "only in " + ("older plans" if latest_revision in revisions else ", ".join(sorted({*revisions})))
    for run in list(runs)[:_RUNS_READ]:
        for tool in reports.tools_called(tx, run, agent, recent=_STEPS_READ):
            notes.setdefault(tool, "not declared")
    return [RevocableTool(*each) for each in sorted(notes.items())]


def _planned(tx: Transaction, registry: Registry, agent: str, generation: int) -> Iterator[str]:
    """The tools that it names or sees there. Its callees' are among them, since a revocation binds those too."""
    resolver = GenerationResolver(registry, tx, generation)
    for name in _delegation(tx, registry, generation).reach(agent):
        view = registry.agent(tx, name, generation)
        assert view is not None
        plan = view.verdict_plan
        yield from (*plan.capabilities, *(view.visible_tools or ()))
        yield from scope_report(resolver, view.plan.scope).visible_tools
        yield from (call.tool for behavior in plan.behaviors.values() for call in step_calls(behavior.steps))


def _delegation(tx: Transaction, registry: Registry, generation: int) -> DelegationGraph:
    return DelegationGraph(lambda name: view.verdict_plan if (view := registry.agent(tx, name, generation)) else None)
