"""All that governs an agent or a coalition in one generation, which can change while its revision stays."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from cc2.compiler.model import codec, lineage
from cc2.compiler.semantics import DelegationGraph

from ..store import hashing
from ..store.repositories.registry import bindings as binding_rows
from . import bindings
from .bindings import Key
from .records import AgentView, Kind, RevisedKind
from .snapshot import Snapshot

_TOOL = "tool:"


@dataclass(frozen=True, slots=True)
class EffectivePlan:
    """A revision together with its scopes, facts, inherited rules, callees or members, and the app's tools.

    `digest` is of their meaning, and None if the name is not live. `parts` are the names whose bindings could change
    it, and `since` is the last generation that changed one of those, or 0.
    """

    digest: str | None
    parts: frozenset[Key]
    since: int


def effective_plan(at: Snapshot, kind: RevisedKind, name: str) -> EffectivePlan:
    own = at.get(kind, name)
    if own is None:
        return EffectivePlan(None, frozenset(), binding_rows.last_change(at.tx, kind, [name], at.generation))
    graph = DelegationGraph(lambda agent: view.verdict_plan if (view := at.agent(agent)) else None)
    views = list(filter(None, map(at.agent, graph.reach(*(own.plan.agents if kind == "coalition" else [name])))))
    # These count whole. Of the agents above and the coalitions, only what reaches a verdict plan or a view counts.
    whole: set[Key] = {(kind, name), *(("fact", fact) for fact in bindings.facts_named_by(own))}
    whole.update(key for view in views for key in _whole_parts(at, view))
    parts = whole.union(key for view in views for key in _inherited_from(at, view))
    digests = [
        *(binding.digest for key in sorted(whole) if (binding := at.get(*key))),
        *(view.digest for view in views),
        *(codec.digest(upper.composition) for view in views for upper in view.above),
    ]
    names: dict[Kind, list[str]] = defaultdict(list)
    for of_kind, part in parts:
        names[of_kind].append(part)
    since = max(binding_rows.last_change(at.tx, *each, at.generation) for each in names.items())
    return EffectivePlan(hashing.digest("".join(digests)), frozenset(parts), since)


def _whole_parts(at: Snapshot, view: AgentView) -> Iterator[Key]:
    yield "agent", view.plan.name
    yield from (("scope", path) for path in lineage(view.plan.scope))
    yield from (("fact", fact) for fact in view.verdict_plan.facts)
    for entry in binding_rows.names_ever_bound(at.tx, "host"):
        tool = entry.removeprefix(_TOOL)
        seen = view.verdict_plan.may_call(tool) and (view.visible_tools is None or tool in view.visible_tools)
        if entry.startswith(_TOOL) and seen:
            yield "host", entry


def _inherited_from(at: Snapshot, view: AgentView) -> Iterator[Key]:
    """Agents and coalitions that have ended count too, since their floors go on binding."""
    paths = lineage(view.plan.scope)[1:-1]
    above = {owner.name for path in paths for owner in bindings.ever_at(at.tx, path, at.generation)}
    yield from (("agent", agent) for agent in above)
    for agent in (*above, view.plan.name):
        yield from (("coalition", team) for team in binding_rows.coalitions_ever_joined(at.tx, agent))
