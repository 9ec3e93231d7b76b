"""How the facts behind a floor behave, and which changes to that would hollow the floor out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Literal

from ..model.plans import Capability, Program, lineage
from ..model.verdict_plan import capabilities_of
from ..source import Span
from .leanings import Leaning, leanings
from .memory import Effect, FactMemory, Floor, FloorMemory, Holder

_OPTIONS: tuple[Literal["sets", "clears", "may_set", "may_clear"], ...] = ("sets", "clears", "may_set", "may_clear")
_TOWARD = {True: ("may_set", "sets"), False: ("may_clear", "clears")}
_VERBS = {"sets": "sets", "clears": "clears", "may_set": "may set", "may_clear": "may clear"}
_LENIENT_UPWARD = {"cost": False, "confidence": True}

Change = tuple[str, Span | None]


class FactModel:
    """What one program says of its facts."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def memory(self, holder: Holder, floors: Sequence[Floor], old: FloorMemory) -> FloorMemory:
        kind, name = holder
        leans = leanings(floor.clause.condition for floor in floors)
        own = leanings(floor.clause.condition for floor in floors if (floor.holder_kind, floor.holder) == holder)
        everywhere, facts = {leaning.fact for leaning in own}, {}
        for fact in sorted({leaning.fact for leaning in leans if leaning.reading == "fact"}):
            # A retired agent's effects stay, to be held against it if it comes back.
            dormant = [effect for effect in old.facts.get(fact, FactMemory()).effects if self._dormant(effect)]
            asked = {Leaning("knowledge", True, fact), Leaning("knowledge", False, fact)} & leans
            facts[fact] = FactMemory(
                initially=self._program.facts[fact].initially,
                knowers=self._knowers(fact) if asked else None,
                effects=tuple(sorted({*self._effects(holder, fact, everywhere=fact in everywhere), *dormant})),
                everywhere=fact in everywhere,
            )
        readings = {leaning.reading for leaning in leans}
        return FloorMemory(
            floors=tuple(floors),
            facts=facts,
            costs=self._figures(holder, "cost", old.costs) if "cost" in readings else {},
            confidences=self._figures(holder, "confidence", old.confidences) if "confidence" in readings else {},
            members=self._members_to_remember(holder, old) if kind == "coalition" or facts else (),
            triggers={
                behavior: tuple(sorted({*old.triggers.get(behavior, ()), *self.triggers(name).get(behavior, ())}))
                for behavior in sorted({floor.behavior for floor in floors if floor.behavior})
            },
        )

    def changes(self, holder: Holder, old: FloorMemory) -> Iterator[tuple[Leaning, Change]]:
        """Each change since `old` that makes its floors easier to satisfy."""
        leans = leanings(floor.clause.condition for floor in old.floors)
        for leaning in sorted(leans, key=lambda each: (each.reading, each.fact, each.upward)):
            if leaning.reading in ("cost", "confidence"):
                found = self._figure_changes(holder, old, leaning)
            elif leaning.fact not in self._program.facts:
                continue
            elif leaning.reading == "knowledge":
                found = self._knowledge_changes(holder, old.facts[leaning.fact], leaning)
            else:
                found = self._fact_changes(holder, old, leaning)
            yield from ((leaning, change) for change in found)

    def triggers(self, agent: str) -> dict[str, tuple[str, ...]]:
        """The events that start each behavior.

        One that bears an event's name takes it from the others if it lists it too, and gets it if none lists it.
        """
        listed = {name: behavior.triggers_on for name, behavior in self._program.agents[agent].behaviors.items()}
        unlisted = set(listed).difference(*listed.values())
        return {
            name: (*(one for one in events if one == name or one not in listed.get(one, ())), *unlisted & {name})
            for name, events in listed.items()
        }

    @cached_property
    def _declared(self) -> Mapping[str, list[Effect]]:
        program, found = self._program, dict[str, list[Effect]]()
        for kind, owners in (
            ("agent", program.agents),
            ("scope", program.scopes),
            ("environment", program.environments),
        ):
            for owner, plan in owners.items():
                for fact, effect in _effects_of(kind, owner, plan.capabilities.values()):
                    found.setdefault(fact, []).append(effect)
        return found

    def _effects(self, holder: Holder, fact: str, *, everywhere: bool) -> set[Effect]:
        found = set(self._declared.get(fact, ())) if everywhere else set()
        scoped = not everywhere or any(effect.owner_kind == "scope" for effect in found)
        for agent in self._governed(holder) if scoped else ():
            own = self._program.agents[agent].capabilities
            for tool, capability in capabilities_of(self._program, agent).items():
                effects = _effects_of("agent", agent, [capability], inherited=tool not in own)
                found.update(effect for name, effect in effects if name == fact)
        return found

    def _governed(self, holder: Holder) -> list[str]:
        kind, name = holder
        agents = self._program.coalitions[name].agents if kind == "coalition" else [name] * (kind == "agent")
        return [agent for agent in agents if agent in self._program.agents]

    def _bound(self, holder: Holder) -> Sequence[str]:
        """The agents whose calls the holder's floors judge."""
        return self._members(holder) if holder[0] == "scope" else self._governed(holder)

    def _figures(self, holder: Holder, reading: str, old: Mapping[str, float]) -> dict[str, float]:
        """By tool. A scope keeps the most lenient that it has seen, to hold against whichever agent comes next."""
        figures = dict(old) if holder[0] == "scope" else {}
        lenient = max if _LENIENT_UPWARD[reading] else min
        for agent in self._bound(holder):
            for tool, capability in capabilities_of(self._program, agent).items():
                figure = getattr(capability, reading)
                figures[tool] = lenient(figures.get(tool, figure), figure)
        return figures

    def _dormant(self, effect: Effect) -> bool:
        return effect.owner_kind == "agent" and effect.owner not in self._program.agents

    def _members(self, holder: Holder) -> Sequence[str]:
        kind, name = holder
        if kind == "scope":
            return [agent.name for agent in self._program.agents.values() if name in lineage(agent.scope)]
        return self._program.coalitions[name].agents if kind == "coalition" else ()

    def _members_to_remember(self, holder: Holder, old: FloorMemory) -> tuple[str, ...]:
        retired = (member for member in old.members if member not in self._program.agents)
        return tuple(sorted({*self._members(holder), *retired}))

    def _knowers(self, fact: str) -> tuple[str, ...] | None:
        if (known_to := self._program.facts[fact].known_to) is None:
            return None
        telling = (each for each in self._program.coalitions.values() if fact in each.broadcast)
        return tuple(sorted({*known_to, *(f"{agent} in {each.name}" for each in telling for agent in each.agents)}))

    def _fact_changes(self, holder: Holder, memory: FloorMemory, leaning: Leaning) -> Iterator[Change]:
        fact, old = self._program.facts[leaning.fact], memory.facts[leaning.fact]
        # Every run on a thread may give an `:unknown` fact either value, which undoes what earlier calls did to it.
        if fact.initially is not old.initially and fact.initially in (None, leaning.upward):
            start = "unknown" if fact.initially is None else str(fact.initially).lower()
            yield f"{fact.name} now starts {start}", fact.span
        now = self._effects(holder, fact.name, everywhere=old.everywhere)
        for effect in _unmatched(now, old.effects, leaning.upward):
            if not effect.inherited:
                yield f"{_whose(effect)} now {_VERBS[effect.option]} {fact.name}", self._span(effect)
        breaking = _TOWARD[not leaning.upward]
        for effect in _unmatched(old.effects, now, not leaning.upward):
            if not self._dormant(effect) and not (effect.inherited and effect.owner not in self._governed(holder)):
                yield f"{_whose(effect)} no longer {_VERBS[effect.option]} {fact.name}", self._span(effect)
        if holder[0] == "coalition":
            yield from self._departures(holder, memory, fact.name, breaking)
        yield from self._stand_ins(holder, memory, fact.name, breaking)

    def _departures(self, holder: Holder, memory: FloorMemory, fact: str, breaking: Sequence[str]) -> Iterator[Change]:
        for member in sorted((set(memory.members) & self._program.agents.keys()).difference(self._governed(holder))):
            held = capabilities_of(self._program, member).values()
            if any(fact in getattr(capability, option) for capability in held for option in breaking):
                span = self._program.coalitions[holder[1]].span
                yield f"{member} can change {fact} and is no longer a member, so the gate no longer holds it back", span

    def _stand_ins(self, holder: Holder, memory: FloorMemory, fact: str, breaking: Sequence[str]) -> Iterator[Change]:
        """A new member's capability that has the name of one that could break the floor, and not its change."""
        risky = [
            each for each in memory.facts[fact].effects if each.option in breaking and each.owner in memory.members
        ]
        for member in sorted(set(self._members(holder)).difference(memory.members)):
            held = capabilities_of(self._program, member)
            for effect in risky:
                if (twin := held.get(effect.capability)) and not any(fact in getattr(twin, way) for way in breaking):
                    what = (
                        f"{_whose(effect)} {_VERBS[effect.option]} {fact}, and that of the new member {member} does not"
                    )
                    yield what, twin.span

    def _knowledge_changes(self, holder: Holder, old: FactMemory, leaning: Leaning) -> Iterator[Change]:
        now = self._knowers(leaning.fact)
        fewer, more = (old.knowers, now) if leaning.upward else (now, old.knowers)
        if fewer is None:
            return
        governed = self._bound(holder)
        gained = [
            knower
            for knower in (governed if more is None else more)
            if knower not in fewer and (agent := knower.partition(" in ")[0]) not in fewer and agent in governed
        ]
        if gained:
            span = self._program.facts[leaning.fact].span
            yield f"{leaning.fact} is {'now' if leaning.upward else 'no longer'} known to {', '.join(gained)}", span

    def _figure_changes(self, holder: Holder, old: FloorMemory, leaning: Leaning) -> Iterator[Change]:
        own, before = holder[0] == "agent", old.costs if leaning.reading == "cost" else old.confidences
        for agent in self._bound(holder) if own or leaning.upward is _LENIENT_UPWARD[leaning.reading] else ():
            held = capabilities_of(self._program, agent)
            for tool in sorted({*before, *held} if own else before.keys() & held.keys()):
                default = Capability(name=tool)
                was = before.get(tool, getattr(default, leaning.reading))
                now = getattr(capability := held.get(tool, default), leaning.reading)
                if now != was and (now > was) is leaning.upward:
                    yield f"the {leaning.reading} of {agent}'s {tool} went from {was} to {now}", capability.span

    def _span(self, effect: Effect) -> Span | None:
        owners = getattr(self._program, f"{effect.owner_kind}s")
        if (owner := owners.get(effect.owner)) is None:
            return None
        span: Span | None = owner.capabilities.get(effect.capability, owner).span
        return span


def _effects_of(
    kind: str, owner: str, capabilities: Iterable[Capability], *, inherited: bool = False
) -> Iterator[tuple[str, Effect]]:
    for capability in capabilities:
        for option in _OPTIONS:
            for fact in getattr(capability, option):
                effect = Effect(
                    owner_kind=kind, owner=owner, capability=capability.name, option=option, inherited=inherited
                )
                yield fact, effect


def _unmatched(these: Iterable[Effect], those: Iterable[Effect], value: bool) -> list[Effect]:
    """Those of `these` that move a fact toward the value more surely than any of `those` does."""
    options = _TOWARD[value]
    sureness = {
        (effect.owner_kind, effect.owner, effect.capability): options.index(effect.option)
        for effect in those
        if effect.option in options
    }
    return sorted(
        effect
        for effect in these
        if effect.option in options
        and options.index(effect.option) > sureness.get((effect.owner_kind, effect.owner, effect.capability), -1)
    )


def _whose(effect: Effect) -> str:
    return f"{effect.capability} of {effect.owner_kind} {effect.owner}"
