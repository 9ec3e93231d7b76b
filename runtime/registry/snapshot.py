"""One generation, or a candidate for the next, read only as far as it is needed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from cc2.compiler.model import AgentPlan, Clause, FormerCoalition, Program, lineage
from cc2.compiler.semantics import build_verdict_plan, mentioned_facts, visible_tools

from ..store import Transaction, hashing
from ..store.repositories.registry import bindings as binding_rows
from . import bindings, former_coalitions
from .bindings import PLAN_TYPES, Binding, Key
from .records import AgentView, CoalitionView, Kind, Sources

# Past this many paths, reading every agent is quicker than asking for those below each.
_FEW_PATHS = 20


class _Ended(NamedTuple):
    """What has ended but still constrains live agents: former coalitions, and the last owners of vacant paths.

    `earlier` holds by path the revisions that had floors. Only the tools that those covered count, not their lines.
    """

    coalitions: list[tuple[Binding, tuple[str, ...]]]
    owners: list[Binding]
    earlier: Mapping[str, list[Binding]]

    @property
    def parts(self) -> list[Binding]:
        return [*(team for team, _ in self.coalitions), *self.owners]

    def added_to(self, program: Program) -> Program:
        teams = (FormerCoalition(name=team.name, agents=bound, floors=_floors(team)) for team, bound in self.coalitions)
        owners = {owner.plan.scope: owner.plan for owner in self.owners}
        earlier = {path: tuple(one.plan for one in found) for path, found in self.earlier.items()}
        return replace(program, former_coalitions=tuple(teams), former_owners=owners, earlier_owners=earlier)


class Snapshot:
    """The bindings of one generation, read on demand. It must not outlive its transaction."""

    def __init__(self, tx: Transaction, generation: int) -> None:
        self.tx = tx
        self.generation = generation
        self._known: dict[Key, Binding | None] = {}
        self._whole: set[Kind] = set()
        self._changes: Mapping[Key, Binding | None] = {}
        self._accepts_model_change = False
        self._histories: dict[str, list[Binding]] = {}
        self._former_members: dict[str, list[tuple[Binding, tuple[str, ...]]]] = {}
        self._views: dict[str, AgentView | None] = {}
        self._stored_coalitions = cache(partial(binding_rows.coalitions_ever_joined, tx))

    def overlaid(self, changes: Mapping[Key, Binding | None], *, accepts_model_change: bool = False) -> "Snapshot":
        candidate = Snapshot(self.tx, self.generation)
        candidate._accepts_model_change = accepts_model_change
        candidate._known = {**self._known, **changes}
        candidate._changes = {**self._changes, **changes}
        candidate._whole = set(self._whole)
        candidate._stored_coalitions = self._stored_coalitions
        return candidate

    def get(self, kind: Kind, name: str) -> Binding | None:
        if (kind, name) not in self._known and kind not in self._whole:
            self._known[kind, name] = bindings.at(self.tx, kind, name, self.generation)
        return self._known.get((kind, name))

    def plan(self, kind: Kind, name: str) -> Any:
        binding = self.get(kind, name)
        return binding and binding.plan

    def all(self, kind: Kind) -> list[Binding]:
        if kind not in self._whole:
            for binding in bindings.all_at(self.tx, kind, self.generation):
                self._known.setdefault((kind, binding.name), binding)
            self._whole.add(kind)
        found = (binding for binding in self._known.values() if binding and binding.kind == kind)
        return sorted(found, key=lambda binding: binding.name)

    def plans(self, kind: Kind) -> dict[str, Any]:
        return {binding.name: binding.plan for binding in self.all(kind)}

    def program(self) -> Program:
        program = Program(**{f"{kind}s": self.plans(kind) for kind in PLAN_TYPES})  # type: ignore[arg-type]
        past = self._past_of_all()
        facts = {**_plans(self._facts(_facts_of(past.parts))), **program.facts}
        return _without_absent_opponents(past.added_to(replace(program, facts=facts)))

    def sources(self) -> Sources:
        return _files([*self._past_of_all().parts, *(binding for kind in PLAN_TYPES for binding in self.all(kind))])

    def agents_below(self, *paths: str) -> list[str]:
        """The live agents whose paths lie under one of these."""
        if "agent" in self._whole or len(paths) > _FEW_PATHS:
            return sorted({name for path in paths for name in self._below.get(path, ())})
        names = {name for path in paths for name in binding_rows.agents_ever_below(self.tx, path, self.generation)}
        found = self._present("agent", sorted(names.union(one.name for one in self._unwritten.values())))
        return [one.name for one in found if any(path in paths for path in lineage(one.plan.scope)[:-1])]

    @cached_property
    def _below(self) -> dict[str, list[str]]:
        below = defaultdict(list)
        for agent in self.all("agent"):
            for ancestor in lineage(agent.scope or "")[:-1]:
                below[ancestor].append(agent.name)
        return below

    def coalitions_of(self, agent: str) -> list[Binding]:
        names = set(self._loaded_coalitions.get(agent, ()))
        if "coalition" not in self._whole:
            names.update(self._stored_coalitions(agent))
        return [team for team in self._present("coalition", sorted(names)) if agent in team.plan.agents]

    @cached_property
    def _loaded_coalitions(self) -> dict[str, list[str]]:
        teams = defaultdict(list)
        known = self.all("coalition") if self._whole else filter(None, self._known.values())
        for binding in known:
            for agent in binding.plan.agents if binding.kind == "coalition" else ():
                teams[agent].append(binding.name)
        return teams

    def facts_read_by(self, agent: AgentPlan) -> set[str]:
        """Those that its verdict plan could hold, whether or not they are declared."""
        above, teams, past = self._surroundings(agent)
        around = [*self._present("scope", lineage(agent.scope)), *above, *teams, *past.parts]
        clauses = (*agent.clauses, *agent.observed)
        return _facts_of(around) | mentioned_facts(agent.capabilities.values(), clauses, agent.behaviors.values())

    def agent(self, name: str) -> AgentView | None:
        if name not in self._views:
            self._views[name] = self._view_of(name)
        return self._views[name]

    def _view_of(self, name: str) -> AgentView | None:
        own = self.get("agent", name)
        if own is None:
            return None
        scopes = self._present("scope", lineage(own.plan.scope))
        facts = self._facts(self.facts_read_by(own.plan))
        above, teams, past = self._surroundings(own.plan)
        agents = _plans([*above, own])
        part = Program(facts=_plans(facts), scopes=_plans(scopes), agents=agents, coalitions=_plans(teams))
        parts = [*facts, *past.parts, *teams, *scopes, *above, own]
        return AgentView(
            plan=own.plan,
            scopes=tuple(part.scopes.values()),
            above=tuple(upper.plan for upper in above),
            verdict_plan=build_verdict_plan(past.added_to(part), name),
            visible_tools=visible_tools(part, name),
            sources=_files(parts),
            key=_key([*parts, *(one for found in past.earlier.values() for one in found)]),
        )

    def coalition(self, name: str) -> CoalitionView | None:
        own = self.get("coalition", name)
        if own is None:
            return None
        members = self._present("agent", own.plan.agents)
        return CoalitionView(plan=own.plan, sources=_files([*members, own]), key=_key([*members, own]))

    def _surroundings(self, agent: AgentPlan) -> tuple[list[Binding], list[Binding], _Ended]:
        """The agents above it, the coalitions with floors that it or they are in, and what has ended of both."""
        paths = lineage(agent.scope)[1:-1]
        above, departed = self._owners(paths)
        names = [*(one.name for one in (*above, *departed)), agent.name]
        teams = {team.name: team for name in names for team in self.coalitions_of(name) if _floors(team)}
        return above, list(teams.values()), _Ended(self._former_coalitions(names), departed, self._earlier(paths))

    def _past_of_all(self) -> _Ended:
        agents = self.all("agent")
        paths = sorted({path for one in agents for path in lineage(one.plan.scope)[1:-1]})
        _, departed = self._owners(paths)
        names = [one.name for one in (*agents, *departed)]
        return _Ended(self._former_coalitions(names), departed, self._earlier(paths))

    def _history(self, path: str) -> list[Binding]:
        """The revisions that have owned the path, the latest first."""
        if path not in self._histories:
            unwritten = [self._unwritten[path]] if path in self._unwritten else []
            self._histories[path] = [*unwritten, *bindings.ever_at(self.tx, path, self.generation)]
        return self._histories[path]

    def _earlier(self, paths: Iterable[str]) -> dict[str, list[Binding]]:
        found = {path: list(filter(_floors, self._history(path)[1:])) for path in paths}
        return {path: revisions for path, revisions in found.items() if revisions}

    def _owners(self, paths: Iterable[str]) -> tuple[list[Binding], list[Binding]]:
        """The agents at these paths, and the last agents of those that are vacant."""
        live, departed = [], []
        for path in paths:
            for last in self._history(path)[:1]:
                if (now := self.get("agent", last.name)) and now.scope == path:
                    live.append(now)
                else:
                    departed.append(former_coalitions.as_last_published(last, self.generation))
        return live, departed

    @cached_property
    def _unwritten(self) -> dict[str, Binding]:
        """By path, the agents of a candidate that the store does not have there yet."""
        return {one.plan.scope: one for one in self._changes.values() if one and one.kind == "agent"}

    def _former_coalitions(self, agents: Sequence[str]) -> list[tuple[Binding, tuple[str, ...]]]:
        names = sorted({name for agent in agents for name in self._ever_joined(agent)})
        for name in names:
            if name not in self._former_members:
                live = self.get("coalition", name)
                self._former_members[name] = former_coalitions.former_members(
                    self.tx, name, self.generation, live, accepting=self._accepts_model_change
                )
        wanted = set(agents)
        return [(team, bound) for name in names for team, bound in self._former_members[name] if wanted & set(bound)]

    def _ever_joined(self, agent: str) -> Sequence[str]:
        return self._memberships.get(agent, ()) if self._whole else self._stored_coalitions(agent)

    @cached_property
    def _memberships(self) -> dict[str, list[str]]:
        teams = defaultdict(list)
        for agent, coalition in binding_rows.memberships(self.tx):
            teams[agent].append(coalition)
        return teams

    def _facts(self, names: Iterable[str]) -> list[Binding]:
        """A fact that only what has ended reads may have been removed, and is then as it was last declared."""
        found = (self.get("fact", name) or self._removed_fact(name) for name in sorted(names))
        return [fact for fact in found if fact]

    def _removed_fact(self, name: str) -> Binding | None:
        last = bindings.latest(self.tx, "fact", name, self.generation)
        return last and former_coalitions.as_last_published(last, self.generation)

    def _present(self, kind: Kind, names: Iterable[str]) -> list[Binding]:
        return [binding for name in names if (binding := self.get(kind, name))]


def _without_absent_opponents(program: Program) -> Program:
    """A retired agent opposes nobody, though a coalition's `against:` may still name it."""
    coalitions = dict(program.coalitions)
    for name, plan in program.coalitions.items():
        present = tuple(a for a in plan.against or () if a in program.agents or a in program.environments)
        if plan.against and present != plan.against:
            coalitions[name] = replace(plan, against=present)
    return replace(program, coalitions=coalitions)


def _floors(holder: Binding) -> tuple[Clause, ...]:
    return tuple(clause for clause in holder.plan.clauses if clause.kind == "floor")


def _facts_of(holders: Sequence[Binding]) -> set[str]:
    """Those that scopes, agents and coalitions can bring into the plan of some other agent."""
    others = [one.plan for one in holders if one.kind != "coalition"]
    clauses = [clause for one in holders for clause in (_floors(one) if one.kind == "coalition" else one.plan.clauses)]
    clauses += [clause for plan in others for clause in plan.observed]
    return mentioned_facts((capability for plan in others for capability in plan.capabilities.values()), clauses)


def _plans(found: Iterable[Binding]) -> dict[str, Any]:
    return {binding.name: binding.plan for binding in found}


def _files(parts: Sequence[Binding]) -> Sources:
    return {path: digest for binding in parts for path, digest in binding.files.items()}


def _key(parts: Sequence[Binding]) -> str:
    return hashing.digest("".join(binding.fingerprint for binding in parts))
