"""One generation, or a candidate for the next, read only as far as it is needed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from cc2.compiler.model.plans import AgentPlan, Program, lineage
from cc2.compiler.model.verdict_plan import mentioned_facts, verdict_plan

from ..store import blobs
from ..store.transactions import Transaction
from . import bindings
from .bindings import PLAN_TYPES, Binding, Key
from .records import AgentView, CoalitionView, Kind, Sources


class Snapshot:
    """Lives no longer than its transaction."""

    def __init__(self, tx: Transaction, generation: int) -> None:
        self.tx = tx
        self.generation = generation
        self._known: dict[Key, Binding | None] = {}
        self._whole: set[Kind] = set()

    def overlaid(self, changes: Mapping[Key, Binding | None]) -> "Snapshot":
        candidate = Snapshot(self.tx, self.generation)
        candidate._known = {**self._known, **changes}
        candidate._whole = set(self._whole)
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
        return _without_absent_opponents(program)

    def sources(self) -> Sources:
        return _files([binding for kind in PLAN_TYPES for binding in self.all(kind)])

    def coalitions_of(self, agent: str) -> list[Binding]:
        names = set(self._teams_at_hand.get(agent, ()))
        if "coalition" not in self._whole:
            names.update(bindings.coalitions_ever_joined(self.tx, agent))
        return [team for team in self._present("coalition", sorted(names)) if agent in team.plan.agents]

    @cached_property
    def _teams_at_hand(self) -> dict[str, list[str]]:
        teams = defaultdict(list)
        known = self.all("coalition") if self._whole else filter(None, self._known.values())
        for binding in known:
            for agent in binding.plan.agents if binding.kind == "coalition" else ():
                teams[agent].append(binding.name)
        return teams

    def facts_read_by(self, agent: AgentPlan) -> set[str]:
        """Those of its verdict plan, whether or not they are declared."""
        holders = [agent, *(scope.plan for scope in self._present("scope", lineage(agent.scope)))]
        capabilities = [capability for holder in holders for capability in holder.capabilities.values()]
        clauses = [clause for holder in holders for clause in holder.clauses]
        clauses += [c for team in self.coalitions_of(agent.name) for c in team.plan.clauses if c.kind == "floor"]
        return mentioned_facts(capabilities, clauses, agent.behaviors.values())

    def agent(self, name: str) -> AgentView | None:
        own = self.get("agent", name)
        if own is None:
            return None
        scopes = self._present("scope", lineage(own.plan.scope))
        facts = self._present("fact", sorted(self.facts_read_by(own.plan)))
        teams = [team for team in self.coalitions_of(name) if any(c.kind == "floor" for c in team.plan.clauses)]
        part = Program(facts=_plans(facts), scopes=_plans(scopes), agents=_plans([own]), coalitions=_plans(teams))
        parts = [*facts, *teams, *scopes, own]
        return AgentView(
            plan=own.plan,
            scopes=tuple(part.scopes.values()),
            verdict_plan=verdict_plan(part, name),
            sources=_files(parts),
            key=_key(parts),
        )

    def coalition(self, name: str) -> CoalitionView | None:
        own = self.get("coalition", name)
        if own is None:
            return None
        members = self._present("agent", own.plan.agents)
        return CoalitionView(plan=own.plan, sources=_files([*members, own]), key=_key([*members, own]))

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


def _plans(found: Iterable[Binding]) -> dict[str, Any]:
    return {binding.name: binding.plan for binding in found}


def _files(parts: Sequence[Binding]) -> Sources:
    return {path: digest for binding in parts for path, digest in binding.files.items()}


def _key(parts: Sequence[Binding]) -> str:
    return blobs.digest("".join(binding.fingerprint for binding in parts))
