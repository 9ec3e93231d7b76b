"""Pins, which fix the rules of a run when it starts, and a cache of them."""

from collections import deque
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal
from weakref import WeakKeyDictionary

from cc2.compiler.model import ROOT_SCOPE, AgentPlan, CoalitionPlan, Program, codec
from cc2.compiler.semantics import (
    Audience,
    DelegationGraph,
    VerdictPlan,
    build_verdict_plan,
    caller_plan,
    named_callees,
)
from cc2.errors import NotFound

from ..calls import SEPARATOR, Actor
from ..forks import after_fork, leave_to_parent
from ..gate import CoalitionGate, Gate
from ..registry import AgentView, CoalitionView, LruCache, Registry, Snapshot, generation_label
from ..store import Transaction
from .errors import RuntimeUnavailable
from .secret_sources import SecretSources

KEPT_NAMES = 2048
KEPT_PER_NAME = 3


@dataclass(frozen=True, kw_only=True, eq=False)
class Pin:
    """An agent or a coalition as one generation had it, with its gates. A run keeps its pin until it ends."""

    name: str
    generation: int
    # It stays the same across generations for as long as nothing that governs the run changes.
    key: Hashable
    # None for a registered runtime with no spec, which runs under the root scope's rules.
    plan: AgentPlan | CoalitionPlan | None
    # The agent itself, or the members of a coalition.
    actors: Mapping[str, Actor]
    # The `view tools:` of each actor that has one, for a guard. A run has it applied when its tools are mounted.
    visible_tools: dict[str, frozenset[str] | None] = field(default_factory=dict)
    team: CoalitionGate | None = field(default=None, repr=False)
    # Each agent that those can delegate to, at any depth.
    callees: Mapping[str, "Pin"] = field(default_factory=dict, repr=False)
    # The built-in runtimes made from the plan, which pins with the same key share. `RuntimeSelector` fills it.
    builtin_runtimes: dict[bool, Any] = field(default_factory=dict, repr=False)
    # The agents that each of its rules across threads counts, with the generation at which they were looked up.
    audiences: dict[Audience, tuple[int, tuple[str, ...] | None]] = field(default_factory=dict, repr=False)
    # The members of the runs whose coalition has changed, by their gates.
    regrouped: WeakKeyDictionary[CoalitionGate, dict[str, Actor]] = field(default_factory=WeakKeyDictionary, repr=False)

    @cached_property
    def chooses(self) -> bool:
        """Whether it is a coalition whose agents choose their own steps."""
        return self.team is not None and self.team.chooses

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
        """The keys of an input that could fill a `:secret` argument."""
        return self._secret_sources.input_keys.union(*(each.secret_inputs for each in self.callees.values()))

    def secret_results(self, tool: str) -> set[str]:
        """The keys of the tool's result that a step passes as a `:secret` argument."""
        return self._secret_sources.result_keys(tool).union(
            *(each.secret_results(tool) for each in self.callees.values())
        )

    @cached_property
    def _secret_sources(self) -> SecretSources:
        return SecretSources(self.plan, self.actors.values())

    @cached_property
    def judges_the_end(self) -> bool:
        """Whether any actor has a rule that is checked when a run ends."""
        # An agent that joins a coalition may bring such a rule.
        return self.team is not None or self.actor().gate.judges_the_end

    @cached_property
    def reads_past(self) -> bool:
        """Whether any actor has a selection or `said()`."""
        gates = (*(actor.gate for actor in self.actors.values()), *self.callee_gates.values())
        return any(gate.tracked.reads_past for gate in gates)

    @cached_property
    def callee_gates(self) -> Mapping[str, Gate]:
        return {name: pin.gate() for name, pin in self.callees.items()}

    def has_actor(self, path: str) -> bool:
        """Whether it names the agent or a member, or a callee after the callers that can delegate to it."""
        first, *below = path.split(SEPARATOR)
        actor = self.actors.get(first)
        for name in below:
            actor = self.callees[name].actor() if actor and name in actor.delegating.values() else None
        return actor is not None

    def actor(self, name: str | None = None, gates: CoalitionGate | None = None) -> Actor:
        """The agent, a member by its name, or a callee by its path, under a coalition's first `gates` or these.

        An agent that has joined since is found too, though only its run's present gates have the rules to judge it by.
        """
        if name is not None and SEPARATOR in name:
            outermost = self.actor(name.partition(SEPARATOR)[0], gates)
            known = outermost.delegated
            return known.get(name) or known.setdefault(name, self._callee_at(name, outermost, gates or self.team))
        if self.team is not None and name and name in self.team.program.agents:
            return self.member(gates or self.team, name)
        if (actor := self.actors.get(name or self.name)) is None:
            raise NotFound(f"{name or 'the owner of a step'} must be one of {', '.join(self.actors)} in this run")
        return actor

    def member(self, gates: CoalitionGate, name: str) -> Actor:
        """That agent under the gates that its run has now."""
        if gates is self.team and name in self.actors:
            return self.actors[name]
        known = self.regrouped.setdefault(gates, {})
        if name not in known:
            gate, cited = gates.gate(name), self.actors.get(name) or next(iter(self.actors.values()))
            known[name] = Actor(
                gate, codec.digest(gate.plan), {**cited.sources, **gates.sources}, callee_facts=cited.callee_facts
            )
        return known[name]

    def gate(self, actor: str | None = None) -> Gate:
        return self.actor(actor).gate

    def _callee_at(self, path: str, outermost: Actor, gates: CoalitionGate | None) -> Actor:
        _, *between, name = path.split(SEPARATOR)
        own, callers = self.callees[name].actor(), []
        sources = dict(own.sources)
        for caller in (outermost, *(self.callees[each].actor() for each in between)):
            plan = caller_plan(caller.gate.plan, own.gate.plan)
            callers.append(Actor(gates.gate_of(plan) if gates else Gate(plan), codec.digest(plan), {}))
            sources |= caller.sources
        gate = gates.as_callee(own.gate.plan) if gates else own.gate
        return replace(own, gate=gate, sources=sources, callers=tuple(callers))


class PinCache:
    """Builds pins, and caches the latest few of each name. An older one is built again when its run resumes."""

    def __init__(self, registry: Registry, *, for_guards: bool = False) -> None:
        self._registry, self._for_guards = registry, for_guards
        self._latest: LruCache[deque[Pin]] = LruCache(KEPT_NAMES)
        after_fork(self, PinCache._leave_to_parent)

    def _leave_to_parent(self) -> None:
        """A coalition's pin holds decision diagrams, whose library has threads that a forked child lacks."""
        leave_to_parent(self._latest)
        self._latest = LruCache(KEPT_NAMES)

    def of(self, tx: Transaction, generation: int, view: AgentView | CoalitionView) -> Pin:
        """The pin of an agent or a coalition that the registry has in that generation."""
        name = view.plan.name
        if isinstance(view, CoalitionView):
            key = (name, view.key, generation)
            return self._cached(
                name, key, generation, lambda: self._with_callees(tx, self._coalition_pin(tx, generation, view, key))
            )
        # The view's key does not follow the agents that it delegates to.
        own = (name, view.key, generation) if view.delegates else (name, view.key)
        return self._cached(name, own, generation, lambda: self._with_callees(tx, _agent_pin(generation, view, own)))

    def _with_callees(self, tx: Transaction, pin: Pin) -> Pin:
        """The pin, with each agent of its generation that it can delegate to. Any agent may yet join a coalition."""
        named = {name for actor in pin.actors.values() for name in actor.delegating.values()}
        if pin.team is not None:
            named |= named_callees(*pin.team.program.agents.values(), *pin.team.program.scopes.values())
        if not named:
            return pin
        views: dict[str, AgentView] = {}

        def plan_of(name: str) -> VerdictPlan | None:
            view = self._registry.agent(tx, name, pin.generation)
            return views.setdefault(name, view).verdict_plan if view else None

        graph = DelegationGraph(plan_of)
        facts = {name: graph.facts_changed_by(name) for name in graph.reach(*sorted(named))}

        def knowing_facts(each: Pin) -> Pin:
            return replace(each, actors={name: replace(one, callee_facts=facts) for name, one in each.actors.items()})

        callees = {name: knowing_facts(_agent_pin(pin.generation, views[name], name)) for name in facts}
        return replace(knowing_facts(pin), callees=callees)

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
        """Refuses to resume a run of a runtime by its own name, once an agent refers to that runtime."""
        if pin.plan is None:
            self._refuse_if_used(tx, pin.name, advice="cancel this run, and ")

    def _refuse_if_used(self, tx: Transaction, runtime: str, advice: str = "") -> None:
        if agent := self._registry.agent_using(tx, runtime):
            raise RuntimeUnavailable(
                f"{runtime} is or has been the runtime of the agent {agent}, and by its own name it would run "
                f"without that agent's rules; {advice}run the agent instead"
            )

    def _at_root(self, tx: Transaction, generation: int, name: str) -> Pin:
        return self._cached(
            name,
            (name, None, generation),
            generation,
            lambda: self._with_callees(tx, _root_pin(Snapshot(tx, generation), name)),
        )

    def _cached(self, name: str, key: Hashable, generation: int, make: Callable[[], Pin]) -> Pin:
        latest = self._latest.get(name, lambda: deque(maxlen=KEPT_PER_NAME))
        pin = next((pin for pin in tuple(latest) if pin.key == key), None)
        if pin is None or pin.generation != generation:
            pin = make() if pin is None else replace(pin, generation=generation)
            latest.appendleft(pin)
        return pin

    def _coalition_pin(self, tx: Transaction, generation: int, view: CoalitionView, key: Hashable) -> Pin:
        team = CoalitionGate(self._registry.program(tx, generation), view.plan.name, guarded=self._for_guards)
        actors = {}
        for member in view.plan.agents:
            own, gate = self._registry.agent(tx, member, generation), team.gate(member)
            actors[member] = Actor(gate, codec.digest(gate.plan), {**view.sources, **(own.sources if own else {})})
        return Pin(name=view.plan.name, generation=generation, key=key, plan=view.plan, actors=actors, team=team)


def _agent_pin(generation: int, view: AgentView, key: Hashable) -> Pin:
    name, actor = view.plan.name, Actor(Gate(view.verdict_plan), view.digest, view.sources)
    return Pin(
        name=name,
        generation=generation,
        key=key,
        plan=view.plan,
        visible_tools={name: view.visible_tools},
        actors={name: actor},
    )


def _root_pin(snapshot: Snapshot, name: str) -> Pin:
    """The pin of a runtime that has no spec: an agent with nothing of its own, in the root scope."""
    plan, generation = VerdictPlan(agent=name, revision=""), snapshot.generation
    if (root := snapshot.get("scope", ROOT_SCOPE)) is not None:
        stand_in = AgentPlan(name=name, revision="", scope=ROOT_SCOPE)
        facts = {fact: snapshot.plan("fact", fact) for fact in snapshot.facts_read_by(stand_in)}
        plan = build_verdict_plan(Program(facts=facts, scopes={ROOT_SCOPE: root.plan}, agents={name: stand_in}), name)
    actors = {name: Actor(Gate(plan), codec.digest(plan), root.files if root else {})}
    return Pin(name=name, generation=generation, key=(name, None, generation), plan=None, actors=actors)
