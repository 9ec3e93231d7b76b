"""Finds the changes that make a floor easier to satisfy by changing which calls its selections find.

    total(:pay, :amount, within: days(1), across: :threads) <= 500     starts afresh if its agent takes a new name
    called(:approve, within: days(1), across: :threads)                is met by any agent that it newly counts
    called(:approve)                                                   is easier if `approve` loses its guard

Implication takes the old and new floors to select from the same calls, so these are model changes.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from cc2.compiler.model import Capability, Program, lineage
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import Audience, reads_of, reads_other_threads
from cc2.compiler.source import Span

from ..selection_uses import SelectionUse, selection_uses
from . import guards
from .actors import ActorIndex, HeldCapability
from .memory import CountedAgent, Floor, FloorMemory, Guard, Holder

# Whether a floor follows from some others.
FloorImplication = Callable[[Sequence[Floor], Floor], bool]


class SelectionModel:
    """What the selections of one holder's floors find in one program."""

    def __init__(self, actors: ActorIndex, holder: Holder) -> None:
        self._actors, self._program, self._holder = actors, actors.program, holder

    def remembered(self, memory: FloorMemory, earlier: Collection[FloorMemory]) -> FloorMemory:
        """The record with the agents that its floors have counted, and the guards on the calls that help them."""
        before = {agent for each in earlier for agents in each.counted.values() for agent in agents}
        counted: dict[str, set[CountedAgent]] = {}
        for floor in (each for each in memory.floors if reads_other_threads(each.clause.condition)):
            audience = self._audience(floor)
            still_counted = {agent for agent in before if self._counts(audience, agent.name, before)}
            counted.setdefault(_key(floor), set()).update(
                self._callers(audience, selection_uses(floor.clause.condition)), still_counted
            )
        own = (floor for floor in memory.floors if self._is_own(floor))
        called_on = [guard for each in earlier for guard in each.selected_guards if guard.callers]
        helpful = (guards.with_former_callers(each, called_on) for floor in own for each in self._helpful_guards(floor))
        kept = {guard.key: guards.trimmed(guard) for guard in helpful}
        return replace(
            memory,
            counted={key: tuple(sorted(agents)) for key, agents in counted.items()},
            selected_guards=tuple(guard for _, guard in sorted(kept.items())),
        )

    def recounted(
        self, old: FloorMemory, owed: Floor, floors: Sequence[Floor], implies: FloorImplication
    ) -> str | None:
        """How the new floors count other agents than an old one did, unless those that do not are enough for it."""
        if not reads_other_threads(owed.clause.condition):
            return None
        changes = {floor: self._recounting(old.counted.get(_key(owed), ()), floor) for floor in floors}
        if any(changes.values()) and not implies([floor for floor in floors if not changes[floor]], owed):
            return next(filter(None, changes.values()))
        return None

    def loosened_guards(
        self, old: FloorMemory, implies: guards.ImplicationCheck
    ) -> Iterator[tuple[Floor, str, Span | None]]:
        """The calls that help a floor and have become easier to make. A new caller is compared with the others."""
        for floor in old.floors if old.selected_guards else ():
            for guard in self._helpful_guards(floor):
                tool = guard.capability.name
                peers = [each for each in old.selected_guards if each.capability.name == tool]
                before = [each for each in peers if each.key == guard.key] or peers
                if before and all(found := [guards.how_loosened(each, guard, implies) for each in before]):
                    what = f"calls of {tool} by {guard.owner} count for the floor, and now {found[0]}"
                    yield floor, what, guard.capability.span or self._program.agents[guard.owner].span

    def _recounting(self, before: Collection[CountedAgent], floor: Floor) -> str | None:
        uses = [use for use in selection_uses(floor.clause.condition) if use.node.across]
        audience = self._audience(floor) if uses else Audience(())
        for agent in sorted(before) if any(use.fewer_help for use in uses) else ():
            if not self._counts(audience, agent.name, before):
                return f"the calls that {agent.name} has made on other threads are no longer counted"
        for agent in sorted(self._callers(audience, [use for use in uses if use.more_help])):
            if not any(agent.name == each.name or agent.path == each.path for each in before):
                return f"the calls of {agent.name} on other threads are now counted"
        return None

    def _counts(self, audience: Audience, name: str, known: Iterable[CountedAgent]) -> bool:
        """Whether the agent is in the audience: by its name, or by a path that it has or once had."""
        paths = [each.path for each in known if each.name == name]
        paths += [self._program.agents[name].scope] if name in self._program.agents else []
        return name in audience.agents or any(not set(audience.scopes).isdisjoint(lineage(path)) for path in paths)

    def _callers(self, audience: Audience, uses: Iterable[SelectionUse]) -> set[CountedAgent]:
        """The agents of the audience that may call a tool which these selections read on other threads."""
        names = {*audience.agents, *(name for scope in audience.scopes for name in self._actors.under(scope))}
        selected = [use.node.tools for use in uses if use.node.across]
        return {
            CountedAgent(name=name, path=self._program.agents[name].scope)
            for name in names.intersection(self._program.agents)
            if any(tools is None or any(self._actors.may_call(name, tool) for tool in tools) for tools in selected)
        }

    def _audience(self, floor: Floor) -> Audience:
        kind, name = self._holder
        if floor.holder_kind == "scope":
            return Audience((), (floor.holder,))
        if kind == "path":
            return Audience((floor.holder,), (name,))
        team = self._program.coalitions.get(name) if kind == "coalition" else None
        agents = (
            [name]
            if kind == "agent"
            else [each for each in team.agents if each in self._program.agents]
            if team
            else []
        )
        rules = (rule for agent in agents for rule in self._actors.rules(agent) if floor.behavior is None)
        found = (
            rule.audience for rule in rules if (rule.holder_kind, rule.holder) == (floor.holder_kind, floor.holder)
        )
        return next(filter(None, found), Audience(tuple(agents)))

    def _is_own(self, floor: Floor) -> bool:
        return self._holder[0] == "path" or (floor.holder_kind, floor.holder) == self._holder

    def _helpful_guards(self, floor: Floor) -> Iterator[Guard]:
        """The guards on the calls that can help the floor, but for those of a count that the floor itself judges."""
        for use in (each for each in selection_uses(floor.clause.condition) if each.more_help):
            for tool in use.node.tools or ():
                if use.node.function in ("calls", "total") and floor.clause.covers(tool):
                    continue
                for agent in self._actors.callers(tool, self._program.agents):
                    capability = self._actors.capabilities(agent).get(tool, Capability(name=tool))
                    yield guards.guard_of(self._actors, HeldCapability("agent", agent, capability))


def renamed_agents(floor: Floor, before: Program, now: Program) -> list[str]:
    """The agents that the floor tells apart by `it.agent`, and that retire as a new one comes."""
    condition = floor.clause.condition
    if now.agents.keys() <= before.agents.keys() or all(read.path != ("agent",) for read in reads_of(condition)):
        return []
    named = {part.value for part in ex.walk(condition) if isinstance(part, ex.Text)}
    return sorted(named.intersection(before.agents).difference(now.agents))


def _key(floor: Floor) -> str:
    return " ".join(filter(None, (floor.holder_kind, floor.holder, floor.behavior)))
