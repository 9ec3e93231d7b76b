"""Finds model changes: changes to the declarations behind a floor that make it easier to satisfy.

Input: a holder's remembered record and the new program. Output: a sentence for each change, with the floor that it
helps. Polarity decides which way is easier. `implies(deployed(), tested())` is helped when `tested` goes up or
`deployed` goes down, so a new setter of `tested` is reported, and a new setter of `deployed` is not. A guard that is
not proved to be as strict as before is reported too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

from cc2.compiler.model import Capability
from cc2.compiler.semantics import SignedRead, is_helped_by_unknown, scopes_along, signed_reads
from cc2.compiler.source import Span

from . import guards
from .actors import ActorIndex
from .fact_model import LENIENT_UPWARD, FactModel, agent_of, guards_by_move, own_floors, supporting_reads
from .gaps import GapFinder, no_longer_a_member
from .memory import TOWARD, Effect, Floor, FloorMemory, Guard, Holder

# A sentence about a change, and where to fix it.
Change: TypeAlias = tuple[str, Span | None]
# The changes of cost and confidence by direction, each with its agent.
QuantityChanges: TypeAlias = Mapping[SignedRead, Sequence[tuple[str, Change]]]


class ModelChangeFinder:
    """Iterates over the model changes of one holder, each with the floor that it helps."""

    def __init__(
        self,
        model: FactModel,
        holder: Holder,
        old: FloorMemory,
        *,
        implies: guards.ImplicationCheck,
        replaced: Mapping[str, Sequence[str]],
        quantities: QuantityChanges,
        writer: Holder | None = None,
    ) -> None:
        """`writer` declared the floors, when the holder has only taken its place."""
        self._model, self._actors, self._program = model, model.actors, model.program
        self._holder, self._old, self._implies, self._replaced = holder, old, implies, replaced
        self._own = own_floors(writer or holder, old.floors, old)
        self._guards, self._quantity_changes = guards_by_move(old.guards), quantities

    def __iter__(self) -> Iterator[tuple[Floor, Change]]:
        traced = supporting_reads(self._own, lambda signed_read: self._guards.get(signed_read, ()))
        reasons = {**supporting_reads(self._old.floors, lambda _: ()), **traced}
        reasons = {
            each: floor for each, floor in sorted(reasons.items()) if not each.fact or each.fact in self._old.facts
        }
        for signed_read, floor in reasons.items():
            if signed_read.reading in ("cost", "confidence"):
                found = self._quantities(signed_read, floor)
            elif signed_read.reading == "knowledge":
                found = self._knowledge(signed_read)
            else:
                found = self._fact(signed_read, floor, guarded=signed_read in traced)
            yield from ((floor, change) for change in found)
        yield from self._threats()
        known = set(self._old.gaps)
        for gap, floor, what, span in GapFinder(self._actors, self._holder, self._old, reasons, self._replaced):
            if gap not in known:
                yield floor, (what, span)

    def _fact(self, signed_read: SignedRead, floor: Floor, *, guarded: bool) -> Iterator[Change]:
        name, old = signed_read.fact, self._old.facts[signed_read.fact]
        if fact := self._program.facts.get(name):
            # A run may give an `:unknown` fact either value.
            if fact.initially is not old.initially and fact.initially in (None, signed_read.upward):
                start = "unknown" if fact.initially is None else str(fact.initially).lower()
                yield f"{name} now starts {start}", fact.span
        elif self._holder[0] in ("agent", "scope") or self._holder[1] in self._program.coalitions:
            # The holder's floors have changed too, which the implication check covers.
            return
        now = self._model.effects(self._holder, name, everywhere=old.everywhere)
        for effect in _unmatched(now, old.effects, signed_read.upward):
            if not effect.inherited:
                yield f"{effect.subject} now {effect.verb} {name}", self._span(*effect.key)
        # A report can go either way, so it helps whichever way the floor reads the fact.
        reported = {effect.key for effect in old.effects if effect.option == "reveals"}
        for effect in sorted(now):
            if effect.option == "reveals" and effect.key not in reported and not effect.inherited:
                yield f"{effect.subject} now reveals {name}", self._span(*effect.key)
        for effect in _unmatched(old.effects, now, not signed_read.upward):
            if self._is_dropped(effect, name):
                yield f"{effect.subject} no longer {effect.verb} {name}", self._span(*effect.key)
        for key in sorted(_both_ways(old.effects) - _both_ways(now)):
            for effect in now:
                if effect.key == key and effect.option == TOWARD[not signed_read.upward][0] and not effect.inherited:
                    yield f"{effect.subject} may now leave {name} as it was by not reporting it", self._span(*key)
        if (newly_unknown := _both_ways(now) - _both_ways(old.effects)) and self._helped_by_unknown(signed_read):
            for key in sorted(
                newly_unknown & {each.key for each in old.effects if each.option == TOWARD[signed_read.upward][0]}
            ):
                yield f"{key[2]} of {key[0]} {key[1]} now makes {name} unknown by not reporting it", self._span(*key)
        if guarded:
            yield from self._setters(signed_read)
        if self._holder[0] == "coalition" and signed_read in signed_reads([floor.clause.condition]):
            yield from self._departures(signed_read.opposite)

    def _helped_by_unknown(self, signed_read: SignedRead) -> bool:
        """Whether a floor or a guard can be easier to satisfy when the fact is unknown."""
        asked = [floor.clause.condition for floor in self._old.floors]
        asked += [condition for guard in self._old.guards for condition in guards.conditions(guard)]
        ignorance = SignedRead("knowledge", False, signed_read.fact)
        return ignorance in signed_reads(asked) or any(
            is_helped_by_unknown(condition, signed_read) for condition in asked
        )

    def _is_dropped(self, effect: Effect, fact: str) -> bool:
        """Whether an effect that is no longer declared where it was is really gone."""
        if effect.owner_kind != "agent":
            return True
        if self._model.is_retired(effect):
            return False
        held = self._actors.capabilities(effect.owner).get(effect.capability)
        if held and fact in getattr(held, effect.option):
            return False
        # An inherited effect is checked with its declarer, unless the agent loses it and can still call the tool.
        return not effect.inherited or self._actors.may_call(effect.owner, effect.capability)

    def _setters(self, signed_read: SignedRead) -> Iterator[Change]:
        """Looser guards on the capabilities that move the fact in the floor's favour."""
        remembered = self._guards.get(signed_read, ())
        by_key = {guard.key: guard for guard in remembered}
        for guard in self._model.guards(signed_read):
            tool, before = guard.capability.name, by_key.get(guard.key)
            peers = [each for each in remembered if each.capability.name == tool and each.owner_kind == "agent"]
            looser: str | None = None
            if before and not (guard.owner_kind == "scope" and peers):
                looser = self._loosening(before, guard)
            elif not before and guard.owner_kind == "agent" and not guard.hidden:
                looser = self._inherited(guard, signed_read, peers or remembered)
            if looser:
                does = "can change" if signed_read.fact in guard.capability.changes else "reveals"
                what = f"{tool} of {guard.owner_kind} {guard.owner} {does} {signed_read.fact}, and now {looser}"
                yield what, self._span(*guard.key)

    def _inherited(self, guard: Guard, signed_read: SignedRead, remembered: Sequence[Guard]) -> str | None:
        """How the guard is looser, for an agent that newly inherits a setter, than every earlier holder's."""
        agent, tool = self._program.agents[guard.owner], guard.capability.name
        if (own := agent.capabilities.get(tool)) and signed_read.fact in own.changes.union(own.reveals):
            # It is reported as a new effect.
            return None
        if all(tool not in scope.capabilities for scope in scopes_along(self._program, agent.scope)):
            return "it is inherited from an agent above"
        found = [self._loosening(each, guard) for each in remembered if each.capability.name == tool]
        return found[0] if found and all(found) else None

    def _loosening(self, old: Guard, new: Guard) -> str | None:
        return guards.how_loosened(replace(old, routes=()) if self._model.is_unused(new) else old, new, self._implies)

    def _threats(self) -> Iterator[tuple[Floor, Change]]:
        """Outside agents that are freer to break the floor, and environments assumed to break it less often."""
        remembered = {guard.key: guard for guard in self._old.guards}
        for floor, guard in self._model.threats(self._holder, self._own, self._old):
            if (before := remembered.get(guard.key)) is None:
                continue
            subject = f"{guard.capability.name} of {guard.owner_kind} {guard.owner} can break the floor"
            if guard.owner_kind == "environment":
                if guards.how_loosened(guard, before, self._implies):
                    yield floor, (f"{subject}, and is now assumed to happen in fewer cases", self._span(*guard.key))
            elif looser := self._loosening(before, guard):
                yield floor, (f"{subject}, and now {looser}", self._span(*guard.key))

    def _departures(self, harm: SignedRead) -> Iterator[Change]:
        if team := self._program.coalitions.get(self._holder[1]):
            for member in sorted((self._program.agents.keys() & self._old.members).difference(team.agents)):
                if self._actors.can_move(member, harm):
                    yield no_longer_a_member(member, harm.fact), team.span

    def _knowledge(self, signed_read: SignedRead) -> Iterator[Change]:
        if signed_read.fact not in self._program.facts:
            return
        old, now = self._old.facts[signed_read.fact].knowers, self._model.knowers(signed_read.fact)
        fewer, more = (old, now) if signed_read.upward else (now, old)
        if fewer is None:
            return
        concerned = sorted(self._model.audience(self._holder, self._old.guards, "knowledge"))
        gained = [
            knower
            for knower in (concerned if more is None else more)
            if knower not in fewer and (agent := agent_of(knower)) not in fewer and agent in concerned
        ]
        if gained:
            span = self._program.facts[signed_read.fact].span
            yield (
                f"{signed_read.fact} is {'now' if signed_read.upward else 'no longer'} known to {', '.join(gained)}",
                span,
            )

    def _quantities(self, signed_read: SignedRead, floor: Floor) -> Iterator[Change]:
        # `spent()` counts every call on a thread, and confidence every call of a run, which a coalition shares.
        readers = (
            self._model.audience(self._holder, self._old.guards, "confidence")
            if signed_read in self._quantity_changes
            else ()
        )
        teams = {team for agent in readers for team in self._actors.coalitions_of(agent)}
        for agent, change in self._quantity_changes.get(signed_read, ()):
            if (
                signed_read.reading == "cost"
                or agent in readers
                or teams.intersection(self._actors.coalitions_of(agent))
            ):
                yield change
        own = self._holder[0] == "agent"
        before = self._old.costs if signed_read.reading == "cost" else self._old.confidences
        for agent in (
            self._model.bound(self._holder) if own or signed_read.upward is LENIENT_UPWARD[signed_read.reading] else ()
        ):
            held = self._actors.capabilities(agent)
            for tool in sorted({*before, *held} if own else before.keys() & held.keys()):
                if floor not in self._own and tool not in held and not self._actors.may_call(agent, tool):
                    continue
                default = Capability(name=tool)
                was = before.get(tool, getattr(default, signed_read.reading))
                now = getattr(capability := held.get(tool, default), signed_read.reading)
                if now != was and (now > was) is signed_read.upward:
                    yield _describe_quantity_change(signed_read.reading, agent, tool, was, now), capability.span

    def _span(self, kind: str, name: str, tool: str) -> Span | None:
        if (owner := getattr(self._program, f"{kind}s").get(name)) is None:
            return None
        span: Span | None = owner.capabilities.get(tool, owner).span
        return span


def quantity_changes(before: ActorIndex, now: ActorIndex) -> QuantityChanges:
    """The costs and confidences that have moved. A tool that is new to an agent is compared with all who had it."""
    earlier: dict[str, dict[str, Capability]] = {}
    for agent in before.program.agents:
        for tool in before.named_tools(agent):
            earlier.setdefault(tool, {})[agent] = before.capabilities(agent).get(tool, Capability(name=tool))
    found: dict[SignedRead, list[tuple[str, Change]]] = {}
    for agent in sorted(now.program.agents):
        kept = before.capabilities(agent) if agent in before.program.agents else ()
        for tool in sorted(
            earlier.keys() & {*now.named_tools(agent), *(one for one in kept if now.may_call(agent, one))}
        ):
            new, had = now.capabilities(agent).get(tool, Capability(name=tool)), earlier[tool]
            for reading in ("cost", "confidence"):
                quantity = getattr(new, reading)
                quantities = [getattr(each, reading) for each in ([had[agent]] if agent in had else had.values())]
                if (was := min(max(quantity, min(quantities)), max(quantities))) != quantity:
                    change = _describe_quantity_change(reading, agent, tool, was, quantity), new.span
                    found.setdefault(SignedRead(reading, quantity > was), []).append((agent, change))
    return found


def _describe_quantity_change(reading: str, agent: str, tool: str, was: float, now: float) -> str:
    return f"the {reading} of {agent}'s {tool} went from {was} to {now}"


def _unmatched(these: Iterable[Effect], those: Iterable[Effect], value: bool) -> list[Effect]:
    """The effects in `these` that move a fact toward the value more surely than any in `those` does."""
    matches = {(effect.key, effect.is_sure) for effect in those if effect.option in TOWARD[value]}
    return sorted(
        effect
        for effect in these
        if effect.option in TOWARD[value] and matches.isdisjoint([(effect.key, True), (effect.key, effect.is_sure)])
    )


def _both_ways(effects: Iterable[Effect]) -> set[tuple[str, str, str]]:
    """The capabilities that have the fact in both `may_` lists, so that it is unknown unless they report it."""
    up, down = ({effect.key for effect in effects if effect.option == option} for option in ("may_set", "may_clear"))
    return up & down
