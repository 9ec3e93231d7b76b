"""Finds gaps: ways to bypass a floor that a program leaves open, judged by the remembered declarations.

An example is an agent that may call `release` without declaring that it sets `deployed`. The gaps of the last published
program are remembered with the floor, and only a new one is a model change.
"""

from collections.abc import Iterator, Mapping, Sequence

from cc2.compiler.model import Capability
from cc2.compiler.semantics import SignedRead, signed_reads
from cc2.compiler.source import Span

from ..conjuncts import conjuncts_of
from ..implication import implied_syntactically
from .actors import ActorIndex
from .delegation_gaps import delegation_gaps
from .memory import TOWARD, Effect, Floor, FloorMemory, FoundGap, Holder


class GapFinder:
    """Iterates over one holder's gaps.

    `reasons` maps each signed read that helps a floor to that floor. `replaced` maps a new agent to the retiring ones
    that it seems to replace.
    """

    def __init__(
        self,
        actors: ActorIndex,
        holder: Holder,
        memory: FloorMemory,
        reasons: Mapping[SignedRead, Floor],
        replaced: Mapping[str, Sequence[str]],
    ) -> None:
        self._actors, self._program = actors, actors.program
        self._holder, self._memory, self._reasons, self._replaced = holder, memory, reasons, replaced
        self._judged = set(actors.judged_by(holder, memory))
        # The agents that a coalition's floors have bound, and their successors.
        self._bound_or_successors = {agent for path in memory.paths for agent in actors.under(path)}
        self._bound_or_successors |= {new for new, old in replaced.items() if not set(old).isdisjoint(memory.bound)}
        self._bound_or_successors |= self._program.agents.keys() & memory.bound

    def __iter__(self) -> Iterator[FoundGap]:
        kind = self._holder[0]
        for signed_read, floor in self._reasons.items():
            if signed_read.reading == "fact" and self._memory.facts[signed_read.fact].everywhere:
                yield from self._undeclared_effects(signed_read.opposite, floor)
            elif signed_read.reading in ("cost", "confidence") and kind in ("scope", "path"):
                yield from self._undeclared_quantities(signed_read, floor)
        yield from delegation_gaps(self._actors, self._memory, self._reasons, self._judged)
        if kind == "agent":
            yield from self._calls_outside_behaviors()
        for floor in self._memory.floors if kind == "coalition" else ():
            for signed_read in sorted(signed_reads([floor.clause.condition])):
                yield from self._freed_members(signed_read.opposite, floor)
                yield from self._dropped_opponents(signed_read.opposite, floor)

    def _undeclared_effects(self, harm: SignedRead, floor: Floor) -> Iterator[FoundGap]:
        """Agents that may call a tool known to work against the floor, without declaring that effect."""
        declared: dict[str, list[Effect]] = {}
        for effect in self._effects(harm):
            declared.setdefault(effect.capability, []).append(effect)
        answerable = self._judged | self._bound_or_successors
        successors = {new for new, old in self._replaced.items() if old}
        for tool, effects in declared.items():
            least = min(effects, key=lambda effect: (effect.is_sure, effect.owner_kind != "agent"))
            declaring = {effect.owner for effect in effects if effect.owner_kind == "agent"}
            # A floor that works by stopping this tool asks nothing of agents that it does not judge.
            stops_it = floor.clause.covers(tool) and harm.opposite in signed_reads([floor.clause.condition])
            inside = all(self._was_judged(effect) for effect in effects)
            for agent in self._actors.callers(tool, answerable | successors):
                if agent in declaring or (stops_it and inside and agent not in answerable):
                    continue
                own_declaration = self._actors.capabilities(agent).get(tool, Capability(name=tool))
                options = [option for option in TOWARD[harm.upward] if harm.fact in getattr(own_declaration, option)]
                if not options or (least.is_sure and harm.fact not in own_declaration.certain):
                    known = f"{least.subject} {least.verb} {harm.fact}"
                    if agent in self._judged and agent not in self._memory.members and self._holder[0] != "agent":
                        what = f"{known}, and that of the new member {agent} does not"
                    else:
                        what = f"{known}, and {agent} may call it without declaring so"
                    yield ("effect", agent, tool, harm.fact), floor, what, own_declaration.span or self._span(agent)

    def _undeclared_quantities(self, signed_read: SignedRead, floor: Floor) -> Iterator[FoundGap]:
        """Agents that may call a tool without declaring it, so that it costs nothing and has full confidence."""
        for tool, was in (self._memory.costs if signed_read.reading == "cost" else self._memory.confidences).items():
            now = getattr(Capability(name=tool), signed_read.reading)
            for agent in (
                self._actors.callers(tool, self._judged) if now != was and (now > was) is signed_read.upward else ()
            ):
                if agent in self._judged and tool not in self._actors.capabilities(agent):
                    what = f"{agent} may call {tool} without declaring its {signed_read.reading} of {was}"
                    yield (signed_read.reading, agent, tool), floor, what, self._span(agent)

    def _calls_outside_behaviors(self) -> Iterator[FoundGap]:
        """Runtimes and coalitions that can call the agent's tools, which a behavior's floor does not judge."""
        agent = self._holder[1]
        for way in self._actors.outside_behaviors(agent):
            for floor in self._memory.floors:
                reached = floor.clause.on is None or any(self._actors.may_call(agent, t) for t in floor.clause.on)
                if floor.behavior and reached and not self._always_bound(agent, floor):
                    what = f"{way} can now call the tools of {agent} outside the behavior {floor.behavior}"
                    yield ("outside", way, floor.behavior), floor, what, self._span(agent)

    def _freed_members(self, harm: SignedRead, floor: Floor) -> Iterator[FoundGap]:
        """Former members of a coalition, and their successors, that can break its floor and are not bound by it."""
        for agent in sorted(self._bound_or_successors - self._judged):
            if self._actors.can_move(agent, harm) and not self._always_bound(agent, floor):
                if agent in self._memory.bound:
                    what = no_longer_a_member(agent, harm.fact)
                else:
                    what = f"{agent} takes the place of a member and can change {harm.fact}, but is not a member"
                yield ("member", agent, harm.fact), floor, what, self._span(agent)

    def _dropped_opponents(self, harm: SignedRead, floor: Floor) -> Iterator[FoundGap]:
        """Actors that can break the floor and have left the opposition of the coalition, or of its successors."""
        program, memory, actors = self._program, self._memory, self._actors
        name = self._holder[1]
        teams = {name} if name in program.coalitions else {t for one in memory.bound for t in actors.coalitions_of(one)}
        for team in (program.coalitions[each] for each in sorted(teams)):
            newcomers = [agent for agent in actors.opposition(team.name) if agent not in memory.opponents]
            replacement_tools = {tool for agent in newcomers for tool in actors.can_move(agent, harm)}
            for effect in memory.facts[harm.fact].effects:
                actor = effect.owner
                if effect.option not in TOWARD[harm.upward] or actor not in memory.opponents or actor in team.agents:
                    continue
                if actor in program.agents or actor in program.environments:
                    dropped, how = team.against is not None and actor not in team.against, "left out"
                else:
                    dropped, how = effect.capability not in replacement_tools, "retired"
                if dropped:
                    what = f"{actor} can change {harm.fact} and no longer opposes {team.name}"
                    yield ("opponent", team.name, actor, how), floor, what, team.span

    def _effects(self, harm: SignedRead) -> list[Effect]:
        """The tools' effects that move the fact that way. An environment's moves are not tools, and are left out."""
        effects = self._memory.facts[harm.fact].effects
        return [each for each in effects if each.option in TOWARD[harm.upward] and each.owner_kind != "environment"]

    def _was_judged(self, effect: Effect) -> bool:
        return effect.owner_kind == "scope" or effect.owner in self._judged or effect.owner in self._memory.members

    def _always_bound(self, agent: str, floor: Floor) -> bool:
        """Whether the floor is among those that judge all of the agent's calls."""
        standing = conjuncts_of(rule.clause for rule in self._actors.rules(agent) if rule.clause.kind == "floor")
        return all(implied_syntactically(conjunct, standing) for conjunct in conjuncts_of([floor.clause]))

    def _span(self, agent: str) -> Span | None:
        return self._program.agents[agent].span


def no_longer_a_member(agent: str, fact: str) -> str:
    return f"{agent} can change {fact} and is no longer a member, so the gate no longer holds it back"
