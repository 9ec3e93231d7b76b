"""Extracts the model of a floor from a program: the declarations that give the floor its meaning.

The model of `implies(deployed(), tested())` is how both facts start, every capability that changes them, and the guards
on those that help the floor. If `verify` sets `tested` and requires `built()`, then `built` joins the model too.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

from cc2.compiler.model import Capability, Program
from cc2.compiler.semantics import SignedRead, fact_moves, signed_reads, watches_every_state

from . import guards
from .actors import ActorIndex, moves_and_reports
from .gaps import GapFinder
from .memory import TOWARD, VERSION, Effect, FactMemory, Floor, FloorMemory, Guard, Holder, Option

LENIENT_UPWARD = {"cost": False, "confidence": True}
_OPTIONS: tuple[Option, ...] = (*TOWARD[True], *TOWARD[False], "reveals")


class FactModel:
    """What one program declares about its facts."""

    def __init__(self, program: Program) -> None:
        self.program, self.actors = program, ActorIndex(program)
        self.guards = cache(self._guards)
        self._by_agent: dict[str, dict[str, list[Effect]]] = {}

    def memory(self, holder: Holder, floors: Sequence[Floor], old: FloorMemory) -> FloorMemory:
        """The record to store for a holder with these floors.

        `old` is its last record, from which some parts carry over.
        """
        kind, name = holder
        own = own_floors(holder, floors, old)
        kept: dict[tuple[str, str, str], Guard] = {}
        earlier = guards_by_move(old.guards)

        def setters(signed_read: SignedRead) -> list[Guard]:
            found = self._guards_to_remember(signed_read, earlier.get(signed_read, ()))
            kept.update((guard.key, guard) for guard in found)
            return found

        traced = supporting_reads(own, setters)
        reasons = {**supporting_reads(floors, lambda _: ()), **traced}
        for _, guard in self.threats(holder, own, old):
            kept[guard.key] = guards.trimmed(guard)
        everywhere, readings = (
            {signed_read.fact for signed_read in traced},
            {signed_read.reading for signed_read in reasons},
        )
        facts = sorted({signed_read.fact for signed_read in reasons if signed_read.fact})
        audience = self.audience(holder, kept.values(), "knowledge")
        memory = FloorMemory(
            floors=tuple(floors),
            facts={one: self._fact(holder, one, old, reasons, audience, everywhere=one in everywhere) for one in facts},
            costs=self._quantities(holder, "cost", old.costs) if "cost" in readings else {},
            confidences=self._quantities(holder, "confidence", old.confidences) if "confidence" in readings else {},
            members=self._members(holder, old) if kind != "scope" or facts else (),
            triggers=self._triggers_to_remember(name, floors, old) if kind == "agent" else old.triggers,
            guards=tuple(guard for _, guard in sorted(kept.items())),
            version=VERSION,
        )
        if kind == "coalition":
            memory = self._with_members_and_opponents(holder, memory, old)
        gaps = GapFinder(self.actors, holder, memory, reasons, {})
        return replace(memory, gaps=tuple(sorted({gap for gap, *_ in gaps})))

    def triggers(self, agent: str) -> dict[str, tuple[str, ...]]:
        """The events that start each behavior.

        A behavior named after an event gets it if it lists it too, or if no behavior lists it.
        """
        listed = {name: behavior.triggers_on for name, behavior in self.program.agents[agent].behaviors.items()}
        unlisted = set(listed).difference(*listed.values())
        return {
            name: (*(one for one in events if one == name or one not in listed.get(one, ())), *unlisted & {name})
            for name, events in listed.items()
        }

    def effects(self, holder: Holder, fact: str, *, everywhere: bool) -> set[Effect]:
        """The changes to a fact that any actor declares, or else only those that the holder's own agents can make."""
        found = set(self._declared.get(fact, ())) if everywhere else set()
        kind, name = holder
        agents = self.actors.opposition(name) if kind == "coalition" and name in self.program.coalitions else []
        for agent in {*self.governed(holder), *agents}:
            found.update(self._effects_of_agent(agent).get(fact, ()))
        return found

    def governed(self, holder: Holder) -> list[str]:
        """The agent itself, or a live coalition's members."""
        kind, name = holder
        team = self.program.coalitions.get(name) if kind == "coalition" else None
        return [
            agent for agent in (team.agents if team else [name] * (kind == "agent")) if agent in self.program.agents
        ]

    def bound(self, holder: Holder) -> Sequence[str]:
        """The agents whose costs and confidences are remembered with the holder."""
        return self.actors.under(holder[1]) if holder[0] in ("scope", "path") else self.governed(holder)

    def audience(self, holder: Holder, remembered: Iterable[Guard], reading: str) -> set[str]:
        """The agents that the holder's floors bind, and those whose guards have that kind of reading."""
        agents = self.actors.under(self.program.agents[holder[1]].scope) if holder[0] == "agent" else self.bound(holder)
        guarded = (
            guard.owner for guard in remembered if any(each.reading == reading for each in guards.helpful_reads(guard))
        )
        return {*agents, *guarded}

    def is_retired(self, declared: Effect | Guard) -> bool:
        return declared.owner_kind == "agent" and declared.owner not in self.program.agents

    def knowers(self, fact: str) -> tuple[str, ...] | None:
        if (known_to := self.program.facts[fact].known_to) is None:
            return None
        telling = (each for each in self.program.coalitions.values() if fact in each.broadcast)
        return tuple(sorted({*known_to, *(f"{agent} in {each.name}" for each in telling for agent in each.agents)}))

    def threats(self, holder: Holder, floors: Sequence[Floor], memory: FloorMemory) -> Iterator[tuple[Floor, Guard]]:
        """The guards on what can break a floor and is not judged by it: environments, and agents outside the holder.

        A coalition's opponents are left to its proof.
        """
        watching = [floor for floor in floors if watches_every_state(floor.clause)]
        exempt = set(self.actors.judged_by(holder, memory)) if watching else set()
        for floor in watching:
            for signed_read in sorted(signed_reads([floor.clause.condition])):
                for guard in self.guards(signed_read.opposite):
                    outsider = guard.owner_kind == "agent" and holder[0] != "coalition" and guard.owner not in exempt
                    can_break = signed_read.opposite in fact_moves(guard.capability)
                    if can_break and (outsider or guard.owner_kind == "environment"):
                        yield floor, guard

    def _guards(self, signed_read: SignedRead) -> list[Guard]:
        """The guards on each capability that can move a fact that way, or report that it has that value."""
        return [guards.guard_of(self.actors, held) for held in self.actors.capabilities_showing(signed_read)]

    def _guards_to_remember(self, signed_read: SignedRead, earlier: Sequence[Guard]) -> list[Guard]:
        routes = {guard.key: guard.routes for guard in earlier}
        called_on = [guard for guard in earlier if guard.callers]
        # A retired agent's guards stay remembered, to be checked if it comes back.
        found = [guard for guard in earlier if self.is_retired(guard)]
        for guard in self.guards(signed_read):
            remembered = guards.trimmed(guards.with_former_callers(guard, called_on))
            found.append(replace(remembered, routes=routes.get(guard.key, ())) if self.is_unused(guard) else remembered)
        return found

    def is_unused(self, guard: Guard) -> bool:
        """Whether only behaviors can call the agent's tools, and none calls this one."""
        if guard.owner_kind != "agent" or guard.routes:
            return False
        return bool(self.program.agents[guard.owner].behaviors) and not self.actors.outside_behaviors(guard.owner)

    def _fact(
        self,
        holder: Holder,
        fact: str,
        old: FloorMemory,
        reasons: Mapping[SignedRead, Floor],
        audience: Collection[str],
        *,
        everywhere: bool,
    ) -> FactMemory:
        before = old.facts.get(fact, FactMemory())
        effects = tuple(
            sorted({*self.effects(holder, fact, everywhere=everywhere), *filter(self.is_retired, before.effects)})
        )
        if fact not in self.program.facts:
            return replace(before, effects=effects, everywhere=everywhere)
        asked = any(SignedRead("knowledge", upward, fact) in reasons for upward in (True, False))
        initially, knowers = self.program.facts[fact].initially, self.knowers(fact) if asked else None
        if knowers is not None and before.knowers is not None:
            # A change for an agent outside the audience was not judged, so it waits until the agent joins.
            judged = (each for each in knowers if agent_of(each) in audience)
            knowers = tuple(sorted({*judged, *(each for each in before.knowers if agent_of(each) not in audience)}))
        return FactMemory(initially=initially, knowers=knowers, effects=effects, everywhere=everywhere)

    def _quantities(self, holder: Holder, reading: str, old: Mapping[str, float]) -> dict[str, float]:
        """The cost or confidence of each tool. A scope keeps the most lenient so far, to compare later agents with."""
        quantities = {} if holder[0] == "agent" else dict(old)
        lenient = max if LENIENT_UPWARD[reading] else min
        for agent in self.bound(holder):
            for tool, capability in self.actors.capabilities(agent).items():
                quantity = getattr(capability, reading)
                quantities[tool] = lenient(quantities.get(tool, quantity), quantity)
        return quantities

    def _members(self, holder: Holder, old: FloorMemory) -> tuple[str, ...]:
        kind, name = holder
        if kind == "agent":
            return ()
        if kind == "path" or (kind == "coalition" and name not in self.program.coalitions):
            return old.members
        retired = (member for member in old.members if member not in self.program.agents)
        return tuple(sorted({*self.bound(holder), *retired}))

    def _triggers_to_remember(
        self, agent: str, floors: Sequence[Floor], old: FloorMemory
    ) -> dict[str, tuple[str, ...]]:
        return {
            behavior: tuple(sorted({*old.triggers.get(behavior, ()), *self.triggers(agent).get(behavior, ())}))
            for behavior in sorted({floor.behavior for floor in floors if floor.behavior})
        }

    def _with_members_and_opponents(self, holder: Holder, memory: FloorMemory, old: FloorMemory) -> FloorMemory:
        """Adds the agents that a coalition's floors have bound, and the actors that have opposed it."""
        program, actors = self.program, self.actors
        harms = [
            signed_read.opposite for signed_read in signed_reads(floor.clause.condition for floor in memory.floors)
        ]

        def is_a_threat(agent: str) -> bool:
            return any(actors.can_move(agent, harm) for harm in harms)

        # Such a member can leave only by an accepted model change, which releases it.
        released = set(filter(is_a_threat, set(old.members).difference(memory.members)))
        bound = {*old.bound, *memory.members, *actors.judged_by(holder, old)} - released
        paths = {*old.paths, *(program.agents[agent].scope for agent in bound if agent in program.agents)}
        opponents = set(old.opponents).difference(memory.members)
        if team := program.coalitions.get(holder[1]):
            opponents.update(filter(is_a_threat, actors.opposition(team.name)))
            moving = (held for harm in harms for held in actors.capabilities_moving(harm) if held.kind == "environment")
            opponents.update(held.name for held in moving if team.against is None or held.name in team.against)
        return replace(
            memory,
            bound=tuple(sorted(bound)),
            paths=tuple(sorted(paths.difference(program.agents[agent].scope for agent in released))),
            opponents=tuple(sorted(opponents)),
        )

    @cached_property
    def _declared(self) -> Mapping[str, list[Effect]]:
        program, found = self.program, dict[str, list[Effect]]()
        for kind, owners in (
            ("agent", program.agents),
            ("scope", program.scopes),
            ("environment", program.environments),
        ):
            for owner, plan in owners.items():
                for capability in plan.capabilities.values():
                    for fact, effect in _effects_of(kind, owner, capability):
                        found.setdefault(fact, []).append(effect)
        return found

    def _effects_of_agent(self, agent: str) -> Mapping[str, list[Effect]]:
        if agent not in self._by_agent:
            own, found = self.program.agents[agent].capabilities, self._by_agent.setdefault(agent, {})
            for tool, capability in self.actors.capabilities(agent).items():
                for fact, effect in _effects_of("agent", agent, capability):
                    inherited = tool not in own or fact not in getattr(own[tool], effect.option)
                    found.setdefault(fact, []).append(replace(effect, inherited=inherited))
        return self._by_agent[agent]


def agent_of(knower: str) -> str:
    """The agent in an entry of `knowers`, which reads "agent" or "agent in coalition"."""
    return knower.partition(" in ")[0]


def own_floors(holder: Holder, floors: Iterable[Floor], memory: FloorMemory) -> list[Floor]:
    """The floors that the holder does not inherit."""
    writer = ("agent", memory.members[0]) if holder[0] == "path" else holder
    return [floor for floor in floors if (floor.holder_kind, floor.holder) == writer]


def supporting_reads(
    floors: Iterable[Floor], setters: Callable[[SignedRead], Iterable[Guard]]
) -> dict[SignedRead, Floor]:
    """Each signed read that helps a floor, with that floor.

    It may help directly, or by opening the guard on a setter.
    """
    pending = deque(
        (signed_read, floor) for floor in floors for signed_read in sorted(signed_reads([floor.clause.condition]))
    )
    found: dict[SignedRead, Floor] = {}
    while pending:
        signed_read, floor = pending.popleft()
        if signed_read not in found:
            found[signed_read] = floor
            pending += ((each, floor) for guard in setters(signed_read) for each in sorted(guards.helpful_reads(guard)))
    return found


def guards_by_move(remembered: Iterable[Guard]) -> dict[SignedRead, list[Guard]]:
    found: dict[SignedRead, list[Guard]] = {}
    for guard in remembered:
        for signed_read in moves_and_reports(guard.capability):
            found.setdefault(signed_read, []).append(guard)
    return found


def _effects_of(kind: str, owner: str, capability: Capability) -> Iterator[tuple[str, Effect]]:
    for option in _OPTIONS:
        for fact in getattr(capability, option):
            yield fact, Effect(owner_kind=kind, owner=owner, capability=capability.name, option=option)
