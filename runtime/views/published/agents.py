"""Agents: the list, and one revision in full."""

from collections import defaultdict
from dataclasses import dataclass

from cc2.compiler.model import Capability
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import show
from cc2.runtime.composition import AgentExplanation, Inspector
from cc2.runtime.registry import Registry, RevisedKind, Snapshot, history, revocations
from cc2.runtime.runs import Run
from cc2.runtime.store import Transaction, certificates, display
from cc2.runtime.store.repositories import runs as run_rows

from ..activity import runs
from ..excerpts import Excerpt, declaration
from ..paging import PAGE_SIZE, Page, paged
from . import generation_search

_RUNS_SHOWN = 8
_CHANGES_SHOWN = 5


@dataclass(frozen=True, slots=True)
class AgentListItem:
    """An agent or coalition in a list. `pinned` counts the live runs on each revision."""

    standing: history.NameStatus
    pinned: dict[str, int]
    revoked_tools: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class CapabilityLine:
    """A capability, as its row in a table."""

    name: str
    arguments: list[str]
    requires: str | None
    effects: dict[str, tuple[str, ...]]
    cost: int | float
    times: int | None
    delegates_to: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Lineage:
    """What an agent and a coalition both have: revisions, floors, runs, and the last generations that changed it."""

    standing: history.NameStatus
    revisions: list[history.RevisionRecord]
    pinned: dict[str, int]
    runs: Page[Run]
    floors: list[history.FloorRecord]
    changes: Page[generation_search.FoundGeneration]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentDetail:
    """One revision of an agent in full."""

    lineage: Lineage
    explanation: AgentExplanation
    capabilities: list[CapabilityLine]
    events: dict[str, tuple[str, ...]]
    coalitions: list[str]
    revoked: list[revocations.Revocation]
    source: Excerpt | None
    sources: dict[str, str]


def listing(
    tx: Transaction, kind: RevisedKind, *, containing: str = "", after: str | None = None, limit: int = PAGE_SIZE
) -> Page[AgentListItem]:
    held = runs.pinned(tx, kind)
    found = history.statuses(tx, kind, after=after, limit=limit + 1, containing=containing)
    tools = defaultdict(list)
    for each in revocations.active(tx) if kind == "agent" else ():
        if each.tool is not None:
            tools[each.agent].append(each.tool)
    rows = [AgentListItem(each, dict(held.get(each.name, {})), tools[each.name]) for each in found]
    return paged(rows, limit, lambda row: row.standing.name)


def lineage(tx: Transaction, registry: Registry, kind: RevisedKind, name: str) -> Lineage:
    return Lineage(
        standing=history.status(tx, kind, name),
        revisions=history.revisions(tx, kind, name),
        pinned=dict(runs.pinned(tx, kind).get(name, {})),
        runs=runs.listing(tx, state="live", kind=kind, agent=name, limit=_RUNS_SHOWN),
        floors=history.floors(tx, kind, name),
        changes=generation_search.search(tx, registry, name, kind=kind, limit=_CHANGES_SHOWN),
    )


def detail(tx: Transaction, registry: Registry, name: str, revision: str | None = None) -> AgentDetail:
    explanation = Inspector(registry).explain_agent(tx, name, revision)
    view = registry.agent(tx, name, explanation.generation)
    assert view is not None
    return AgentDetail(
        lineage=lineage(tx, registry, "agent", name),
        explanation=explanation,
        capabilities=[capability_line(capability) for _, capability in sorted(view.verdict_plan.capabilities.items())],
        events={behavior.name: behavior.triggers_on for behavior in view.plan.behaviors.values()},
        coalitions=[team.name for team in Snapshot(tx, explanation.generation).coalitions_of(name)],
        revoked=revocations.active(tx, name),
        source=declaration(tx, view.plan.span, view.sources),
        sources=dict(view.sources),
    )


def kind_certified(tx: Transaction, certificate_id: str) -> RevisedKind:
    """Whether the name in a certificate's `agent` is an agent's or a coalition's."""
    (found,) = display.checked(tx, [certificates.get(tx, certificate_id)])
    if found.kind in ("publish", "retire", "rollback"):
        changed = {(each["kind"], each["name"]) for each in found.data.get("changes", ())}
        return "agent" if ("agent", found.agent) in changed else "coalition"
    if found.kind == "run" and found.run and (run := run_rows.find(tx, found.run)) and run.agent == found.agent:
        return "coalition" if run.kind == "coalition" else "agent"
    return "coalition" if found.kind in ("proof", "move", "members", "broadcast") else "agent"


def capability_line(capability: Capability) -> CapabilityLine:
    effects = {name: getattr(capability, name) for name in ("sets", "clears", "may_set", "may_clear", "reveals")}
    return CapabilityLine(
        name=capability.name,
        arguments=list(capability.args or ()),
        requires=None if capability.requires == ex.TRUE else show(capability.requires),
        effects={name: facts for name, facts in effects.items() if facts},
        cost=capability.cost,
        times=capability.times,
        delegates_to=capability.delegates_to,
    )
