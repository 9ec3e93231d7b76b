"""What a run is pinned to: one agent or coalition as one generation had it, with its gates."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import ROOT_SCOPE, AgentPlan, Call, Choose, CoalitionPlan, Pipeline, Program, Step
from cc2.compiler.model.verdict_plan import VerdictPlan, verdict_plan
from cc2.errors import NotFound

from ..gate.coalitions import CoalitionGate
from ..gate.gate import Gate
from ..registry.recent import Recent
from ..registry.records import AgentView, CoalitionView, generation_label
from ..registry.registry import Registry
from ..store.transactions import Transaction

KEPT_PINS = 2048


@dataclass(frozen=True, eq=False)
class Actor:
    """One agent's gate, with what its certificates cite."""

    gate: Gate
    digest: str
    sources: Mapping[str, str]

    def secret_arguments(self, tool: str) -> list[str]:
        capability = self.gate.plan.capabilities.get(tool)
        return [name for name, kind in ((capability and capability.args) or {}).items() if kind == "secret"]

    @cached_property
    def secret_inputs(self) -> frozenset[str]:
        """The keys of a run's input that could fill a `:secret` argument."""
        plan = self.gate.plan
        names = {name for tool in plan.capabilities for name in self.secret_arguments(tool)}
        for call in (call for behavior in plan.behaviors.values() for call in _calls(behavior.steps)):
            written = (call.arguments[name] for name in self.secret_arguments(call.tool) if name in call.arguments)
            fields = (part for node in written for part in ex.walk(node) if isinstance(part, ex.Field))
            names.update(part.keys[0] for part in fields if part.root == "input" and part.keys)
        return frozenset(names)


def _calls(steps: tuple[Step, ...]) -> list[Call]:
    found: list[Call] = []
    for step in steps:
        if isinstance(step, Call):
            found.append(step)
        elif isinstance(step, Choose):
            found += _calls(step.options)
        elif isinstance(step, Pipeline):
            found += [call for stage in step.stages for call in stage]
    return found


@dataclass(frozen=True, kw_only=True, eq=False)
class Pin:
    """`plan` is None for a registered runtime with no spec, which runs under the root scope's rules.

    `key` stays the same across generations for as long as nothing that governs the run changes.
    """

    name: str
    generation: int
    key: Hashable
    plan: AgentPlan | CoalitionPlan | None
    actors: Mapping[str, Actor]
    team: CoalitionGate | None = field(default=None, repr=False)

    @property
    def kind(self) -> Literal["agent", "coalition"]:
        return "agent" if self.team is None else "coalition"

    @property
    def revision(self) -> str | None:
        return None if self.plan is None else self.plan.revision

    @property
    def identity(self) -> str:
        return self.name if self.plan is None else f"{self.name}@{self.plan.revision}"

    @cached_property
    def generation_id(self) -> str:
        return generation_label(self.generation)

    @cached_property
    def secret_inputs(self) -> frozenset[str]:
        return frozenset().union(*(actor.secret_inputs for actor in self.actors.values()))

    def actor(self, name: str | None = None) -> Actor:
        if (actor := self.actors.get(name or self.name)) is None:
            raise NotFound(f"{name or 'the owner of a step'} must be one of {', '.join(self.actors)} in this run")
        return actor

    def gate(self, actor: str | None = None) -> Gate:
        return self.actor(actor).gate


class Pins:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._pins: Recent[Pin] = Recent(KEPT_PINS)
        self._actors: Recent[Actor] = Recent(KEPT_PINS)

    def of(self, tx: Transaction, generation: int, view: AgentView | CoalitionView) -> Pin:
        make: Any = self._agent if isinstance(view, AgentView) else self._coalition
        return self._pins.get((generation, view.plan.name, view.key), lambda: make(tx, generation, view))

    def unspecified(self, tx: Transaction, generation: int, name: str) -> Pin:
        return self._pins.get((generation, name, None), lambda: self._root(tx, generation, name))

    def at(self, tx: Transaction, generation: int, kind: str, name: str) -> Pin:
        """The pin of a run that has already started."""
        find: Any = self._registry.agent if kind == "agent" else self._registry.coalition
        view = find(tx, name, generation)
        return self.unspecified(tx, generation, name) if view is None else self.of(tx, generation, view)

    def _agent(self, tx: Transaction, generation: int, view: AgentView) -> Pin:
        name, key = view.plan.name, (view.plan.name, view.key)
        actor = self._actors.get(key, lambda: Actor(Gate(view.verdict_plan), view.digest, view.sources))
        return Pin(name=name, generation=generation, key=key, plan=view.plan, actors={name: actor})

    def _coalition(self, tx: Transaction, generation: int, view: CoalitionView) -> Pin:
        name = view.plan.name
        team = CoalitionGate(self._registry.program(tx, generation), name)
        actors = {}
        for member in view.plan.agents:
            own, gate = self._registry.agent(tx, member, generation), team.gate(member)
            actors[member] = Actor(gate, codec.digest(gate.plan), {**view.sources, **(own.sources if own else {})})
        key = (generation, name, view.key)
        return Pin(name=name, generation=generation, key=key, plan=view.plan, actors=actors, team=team)

    def _root(self, tx: Transaction, generation: int, name: str) -> Pin:
        plan = VerdictPlan(agent=name, revision="")
        if self._registry.scope(tx, ROOT_SCOPE, generation) is not None:
            program = self._registry.program(tx, generation)
            stand_in = AgentPlan(name=name, revision="", scope=ROOT_SCOPE)
            plan = verdict_plan(Program(facts=program.facts, scopes=program.scopes, agents={name: stand_in}), name)
        actors = {name: Actor(Gate(plan), codec.digest(plan), {})}
        return Pin(name=name, generation=generation, key=(generation, name, None), plan=None, actors=actors)
