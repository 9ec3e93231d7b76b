"""What a run is pinned to: one agent or coalition as one generation had it, with its gates."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import ROOT_SCOPE, AgentPlan, Call, Choose, CoalitionPlan, Pipeline, Program, Step
from cc2.compiler.semantics.verdict_plan import VerdictPlan, verdict_plan
from cc2.errors import NotFound

from ..calls.decisions import Actor
from ..calls.values.masking import WHOLE
from ..gate.coalitions import CoalitionGate
from ..gate.gate import Gate
from ..registry.cache import LruCache
from ..registry.records import AgentView, CoalitionView, generation_label
from ..registry.registry import Registry
from ..registry.snapshot import Snapshot
from ..store.transactions import Transaction
from .errors import RuntimeUnavailable

KEPT_NAMES = 2048
KEPT_PER_NAME = 3


def _secret_sources(actor: Actor, steps: tuple[Step, ...]) -> list[ex.Expression]:
    """Every part of what fills a `:secret` argument in these steps, and in the agent's own behaviors."""
    calls = _calls((*steps, *(step for each in actor.gate.plan.behaviors.values() for step in each.steps)))
    # One that is not written is filled by name, from a result if any has it.
    sources = (
        call.arguments.get(name, ex.Field("result", (name,)))
        for call in calls
        for name in actor.secret_arguments(call.tool)
    )
    return [part for node in sources for part in ex.walk(node)]


def _last_key(keys: tuple[str, ...]) -> str:
    return keys[-1] if keys else WHOLE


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

    `key` stays the same across generations for as long as nothing that governs the run changes, and so
    does `built`, which holds the runtimes made from the plan.
    """

    name: str
    generation: int
    key: Hashable
    plan: AgentPlan | CoalitionPlan | None
    actors: Mapping[str, Actor]
    team: CoalitionGate | None = field(default=None, repr=False)
    built: dict[bool, Any] = field(default_factory=dict, repr=False)

    @cached_property
    def kind(self) -> Literal["agent", "coalition"]:
        return "agent" if self.team is None else "coalition"

    @cached_property
    def revision(self) -> str | None:
        return None if self.plan is None else self.plan.revision

    @cached_property
    def identity(self) -> str:
        return self.name if self.plan is None else f"{self.name}@{self.plan.revision}"

    @cached_property
    def generation_id(self) -> str:
        return generation_label(self.generation)

    @cached_property
    def secret_inputs(self) -> frozenset[str]:
        """The keys of an input, at any depth, that could fill a `:secret` argument. Empty only if there is none."""
        capabilities = (each for actor in self.actors.values() for each in actor.gate.plan.capabilities.values())
        written = (part for part in self._secret_sources if isinstance(part, ex.Field) and part.root == "input")
        return frozenset(_last_key(part.keys) for part in written).union(
            *(each.secret_arguments for each in capabilities)
        )

    def secret_results(self, tool: str) -> set[str]:
        """The keys of the tool's result, at any depth, that a step passes as a `:secret` argument."""
        parts = self._secret_sources
        # A whole `result` goes straight to its call, so nothing can show it before that call masks it.
        keys = {part.keys[-1] for part in parts if isinstance(part, ex.Field) and part.root == "result" and part.keys}
        lasts = [part for part in parts if isinstance(part, ex.Last) and part.part == "result"]
        return keys | {_last_key(part.keys) for part in lasts if part.tool == tool}

    @cached_property
    def _secret_sources(self) -> list[ex.Expression]:
        steps: tuple[Step, ...] = ()
        if isinstance(self.plan, CoalitionPlan):
            # A strategy may call any of the members' tools, and writes no argument.
            tools = {tool for actor in self.actors.values() for tool in actor.gate.plan.capabilities}
            steps = (self.plan.compose,) if self.plan.compose else tuple(Call(tool=tool) for tool in tools)
        return [part for actor in self.actors.values() for part in _secret_sources(actor, steps)]

    @cached_property
    def judges_the_end(self) -> bool:
        """Whether any actor has a rule that could stand against the end of a run."""
        return any(actor.gate.judges_the_end for actor in self.actors.values())

    def actor(self, name: str | None = None) -> Actor:
        if (actor := self.actors.get(name or self.name)) is None:
            raise NotFound(f"{name or 'the owner of a step'} must be one of {', '.join(self.actors)} in this run")
        return actor

    def gate(self, actor: str | None = None) -> Gate:
        return self.actor(actor).gate


class PinCache:
    """Keeps the latest few of each name. A live run holds its own, and an older one is built again when resumed."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._latest: LruCache[deque[Pin]] = LruCache(KEPT_NAMES)

    def of(self, tx: Transaction, generation: int, view: AgentView | CoalitionView) -> Pin:
        name = view.plan.name
        if isinstance(view, CoalitionView):
            key = (name, view.key, generation)
            return self._kept(name, key, generation, lambda: self._coalition(tx, generation, view, key))
        return self._kept(name, (name, view.key), generation, lambda: _agent(generation, view))

    def of_runtime(self, tx: Transaction, generation: int, name: str) -> Pin:
        """The pin of a new run of a registered runtime, by its own name."""
        self._refuse_if_used(tx, name)
        return self._at_root(tx, generation, name)

    def at(self, tx: Transaction, generation: int, kind: str, name: str) -> Pin:
        """The pin of a run that has already started."""
        find = self._registry.agent if kind == "agent" else self._registry.coalition
        view = find(tx, name, generation)
        return self._at_root(tx, generation, name) if view is None else self.of(tx, generation, view)

    def check_resumable(self, tx: Transaction, pin: Pin) -> None:
        """A run of a runtime by its own name cannot go on once an agent refers to that runtime."""
        if pin.plan is None:
            self._refuse_if_used(tx, pin.name, advice="cancel this run, and ")

    def _refuse_if_used(self, tx: Transaction, runtime: str, advice: str = "") -> None:
        if agent := self._registry.agent_using(tx, runtime):
            raise RuntimeUnavailable(
                f"{runtime} is or has been the runtime of the agent {agent}, and by its own name it would run "
                f"without that agent's rules; {advice}run the agent instead"
            )

    def _at_root(self, tx: Transaction, generation: int, name: str) -> Pin:
        return self._kept(name, (name, None, generation), generation, lambda: _root(Snapshot(tx, generation), name))

    def _kept(self, name: str, key: Hashable, generation: int, make: Callable[[], Pin]) -> Pin:
        latest = self._latest.get(name, lambda: deque(maxlen=KEPT_PER_NAME))
        pin = next((pin for pin in tuple(latest) if pin.key == key), None)
        if pin is None or pin.generation != generation:
            pin = make() if pin is None else replace(pin, generation=generation)
            latest.appendleft(pin)
        return pin

    def _coalition(self, tx: Transaction, generation: int, view: CoalitionView, key: Hashable) -> Pin:
        team = CoalitionGate(self._registry.program(tx, generation), view.plan.name)
        actors = {}
        for member in view.plan.agents:
            own, gate = self._registry.agent(tx, member, generation), team.gate(member)
            actors[member] = Actor(gate, codec.digest(gate.plan), {**view.sources, **(own.sources if own else {})})
        return Pin(name=view.plan.name, generation=generation, key=key, plan=view.plan, actors=actors, team=team)


def _agent(generation: int, view: AgentView) -> Pin:
    name, actor = view.plan.name, Actor(Gate(view.verdict_plan), view.digest, view.sources)
    return Pin(name=name, generation=generation, key=(name, view.key), plan=view.plan, actors={name: actor})


def _root(snapshot: Snapshot, name: str) -> Pin:
    plan, generation = VerdictPlan(agent=name, revision=""), snapshot.generation
    if (root := snapshot.get("scope", ROOT_SCOPE)) is not None:
        stand_in = AgentPlan(name=name, revision="", scope=ROOT_SCOPE)
        facts = {fact: snapshot.plan("fact", fact) for fact in snapshot.facts_read_by(stand_in)}
        plan = verdict_plan(Program(facts=facts, scopes={ROOT_SCOPE: root.plan}, agents={name: stand_in}), name)
    actors = {name: Actor(Gate(plan), codec.digest(plan), root.files if root else {})}
    return Pin(name=name, generation=generation, key=(name, None, generation), plan=None, actors=actors)
