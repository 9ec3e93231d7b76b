"""The comparison of two whole programs, agent by agent and coalition by coalition.

Agents share a thread, so each is compared under all that the others' calls do differently. What a change does to
other agents is also counted against the agent that made it.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypeAlias

from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import ROOT_SCOPE, Capability, Clause, Program, lineage
from cc2.compiler.prover.strategy_diff import StrategyDiff
from cc2.compiler.semantics.invariants import needs_monitor

from .agents import compare_agent
from .behaviors import calls_in, compare_arguments, pair_behaviors
from .coalitions import compare_coalition_plans, compare_opposition, owners, steps_of
from .comparison import Comparison, VerdictComparer
from .divergence import StateDivergence, observes_change, redeclared_tools, state_effects
from .rerouting import compare_dropped_steps, compare_fallbacks, compare_stage_order
from .roles import BARE_RUNTIME, PlanFor, ProgramVersion, Role
from .unmodelled import compare_unmodelled, unmodelled
from .versions import AgentVersion, PeerCall

# The one scope that is compared by itself is the root, for the runtimes that run under it with no agent.
Kind: TypeAlias = Literal["agent", "coalition", "scope"]
Pair: TypeAlias = tuple[AgentVersion, AgentVersion]


class RedeclaredTool(NamedTuple):
    """A tool whose calls write something else to the thread, and the agents for which that is so."""

    old: Capability
    new: Capability
    actors: set[str]


class ProgramDiff:
    """Each part is worked out when it is first asked for."""

    def __init__(self, old: Program, new: Program, verdicts: VerdictComparer, plan_for: PlanFor) -> None:
        self.old, self.new = ProgramVersion(old, plan_for), ProgramVersion(new, plan_for)
        self._verdicts = verdicts
        self._compared: dict[Role, Comparison] = {}
        self._bystanders: dict[Role, Pair] = {}
        self._plays: dict[str, Comparison] = {}
        self._readers: dict[int, list[Role]] = {}

    @cached_property
    def changed(self) -> list[tuple[Kind, str]]:
        """All that could mean something else. Together their comparisons cover the whole program."""
        old, new = self.old.program, self.new.program
        agents = {*self._changed_agents, *(old.agents.keys() ^ new.agents.keys())}
        teams = [name for name in sorted({*old.coalitions, *new.coalitions}) if self._coalition_changed(name)]
        found: list[tuple[Kind, str]] = [("agent", name) for name in sorted(agents - {BARE_RUNTIME})]
        found += [("coalition", name) for name in teams]
        return [*found, ("scope", ROOT_SCOPE)] if BARE_RUNTIME in agents or self._beyond.doubts else found

    def whole(self) -> Comparison:
        return Comparison.combined(self.of(kind, name) for kind, name in self.changed)

    def of(self, kind: Kind, name: str) -> Comparison:
        if kind == "scope":
            return Comparison.combined(self._of_agent(BARE_RUNTIME))
        was, now = (name in getattr(sides.program, f"{kind}s") for sides in (self.old, self.new))
        if was != now:
            does = "could not be run and now can" if now else "could be run and now cannot"
            faced = self._plays_with(name) if kind == "agent" and was else ()
            return Comparison.combined([Comparison.declared(f"the {kind} {name} {does}", looser=now), *faced])
        return Comparison.combined(self._of_agent(name) if kind == "agent" else self._of_coalition(name))

    def _of_agent(self, name: str) -> Iterator[Comparison]:
        yield self._of_role(Role(name))
        teams = (Role(name, team) for team in sorted(self.new.program.coalitions))
        yield from (self._of_role(role) for role in teams if self._in_both(role))
        affected = self._affected_by(name)
        yield self._verdicts.compare(list(affected.values()), naming=True)
        for role, pair in affected.items():
            yield pair_behaviors(*pair).found
            yield from compare_fallbacks(*pair, self._verdicts)
            yield from self._coalition_steps(role, *pair)
        yield from self._recorded_input(name)
        own = Role(name)
        yield from compare_dropped_steps(self.old.side(own), self.new.side(own), map(self.new.side, self.new.roles()))
        yield from self._plays_with(name, {role.coalition for role in affected})
        yield self._beyond

    def _of_coalition(self, name: str) -> Iterator[Comparison]:
        old, new = self.old.program, self.new.program
        if absent := [
            agent for each in (old, new) for agent in each.coalitions[name].agents if agent not in each.agents
        ]:
            yield Comparison.undecided(f"{name} needs {absent[0]}, which is retired")
            return
        members = [role for agent in new.coalitions[name].agents if self._in_both(role := Role(agent, name))]
        yield from map(self._of_role, sorted(members, key=self._cannot_break_a_changed_rule))
        yield from compare_coalition_plans(old, new, name)
        if name in self._lasting_coalitions:
            yield self._play(name)
        yield self._beyond

    @cached_property
    def _lasting_coalitions(self) -> list[str]:
        """Those that can run in both programs, with the same members and pipeline."""
        old, new = self.old.program, self.new.program
        return [
            name
            for name, team in sorted(new.coalitions.items())
            if all(self._in_both(Role(agent, name)) for agent in team.agents)
            and len(old.coalitions[name].agents) == len(team.agents)
            and _alike(old.coalitions[name].compose, team.compose)
        ]

    @cached_property
    def _strategies(self) -> dict[str, StrategyDiff]:
        old, new = self.old.program, self.new.program
        return {
            name: StrategyDiff(old, new, name) for name in self._lasting_coalitions if not new.coalitions[name].compose
        }

    def _plays_with(self, agent: str, affected: Collection[str | None] = ()) -> Iterator[Comparison]:
        """How the steps of each coalition change that the agent belongs to, affects, or can move against."""
        old = self.old.side(Role(agent)).plan.capabilities.values()
        moves_facts = any(each.changes for each in old)
        for name in self._lasting_coalitions:
            opposes = moves_facts and name in self._strategies
            member = agent in self.new.program.coalitions[name].agents
            if member or name in affected or (opposes and self._strategies[name].depend_on(agent)):
                yield self._play(name)

    def _play(self, name: str) -> Comparison:
        """A coalition that finds a step denied may take another, or the same ones in another order."""
        if (pipeline := self.new.program.coalitions[name].compose) is None:
            return self._strategies[name].compared
        if name not in self._plays:
            tasks = owners(self.new.program, name)
            roles = (Role(agent, name) for agent in self.new.program.coalitions[name].agents)
            pairs = {role.agent: self._with_peers(role, self.old.side(role), self.new.side(role)) for role in roles}
            # A pipeline with a step that no member owns is refused.
            owned = all(tasks.get(call.tool) in pairs for call in calls_in([pipeline]))
            sides = {task: pairs[agent] for task, agent in tasks.items() if owned and agent in pairs}
            self._plays[name] = Comparison.combined(
                compare_stage_order(name, pipeline, sides, self._verdicts) if owned else ()
            )
        return self._plays[name]

    def _of_role(self, role: Role) -> Comparison:
        if role not in self._compared:
            old, new = self._with_peers(role, self.old.side(role), self.new.side(role))
            parts = [
                compare_agent(old, new, self._verdicts, naming=role.coalition is not None),
                compare_unmodelled(self.old.unmodelled(role.agent), self.new.unmodelled(role.agent)),
                *self._coalition_steps(role, old, new),
            ]
            self._compared[role] = Comparison.combined(parts)
        return self._compared[role]

    def _coalition_steps(self, role: Role, old: AgentVersion, new: AgentVersion) -> Iterator[Comparison]:
        program = self.new.program
        if role.coalition and all(agent in program.agents for agent in program.coalitions[role.coalition].agents):
            steps = steps_of(program, role.coalition, role.agent)
            yield from compare_arguments(old, new, steps, StateDivergence(old, new), f"coalition {role.coalition}")

    def _in_both(self, role: Role) -> bool:
        return self.old.has(role) and self.new.has(role)

    def _cannot_break_a_changed_rule(self, role: Role) -> bool:
        """An example reads best with a member that can."""
        old, new = self.old.side(role), self.new.side(role)
        changed = {*old.plan.rules} ^ {*new.plan.rules}
        return not (old.could_break(changed) or new.could_break(changed))

    @cached_property
    def _beyond(self) -> Comparison:
        """Kinds of declaration that this comparison does not know."""
        emptied: dict[str, Any] = {kind: {} for kind in ("facts", "scopes", "agents", "environments", "coalitions")}
        emptied |= {"tests": (), "former_coalitions": (), "former_owners": {}, "earlier_owners": {}}
        rest = (replace(sides.program, **emptied) for sides in (self.old, self.new))
        return compare_unmodelled(*(unmodelled(each, "the program") for each in rest))

    @cached_property
    def _changed_agents(self) -> set[str]:
        """Those of both programs whose own plan or surroundings differ."""
        old, new = self.old.program, self.new.program
        paths = {path for path in {*old.scopes, *new.scopes} if not _alike(old.scopes.get(path), new.scopes.get(path))}
        for name in {*old.agents, *new.agents}:
            if not _alike(*(plans := (old.agents.get(name), new.agents.get(name)))):
                paths.update(plan.scope for plan in plans if plan)
        everywhere = replace(old, scopes={}, agents={}, tests=()) != replace(new, scopes={}, agents={}, tests=())
        return {
            name
            for name in (*(old.agents.keys() & new.agents.keys()), BARE_RUNTIME)
            if (everywhere or not paths.isdisjoint(lineage(self.new.path(name)))) and self._differs(Role(name))
        }

    def _differs(self, role: Role) -> bool:
        old, new = self.old.side(role), self.new.side(role)
        if old.view != new.view or not _alike(old.plan, new.plan):
            return True
        return self.old.unmodelled(role.agent) != self.new.unmodelled(role.agent)

    def _coalition_changed(self, name: str) -> bool:
        old, new = self.old.program, self.new.program
        if not _alike(old.coalitions.get(name), new.coalitions.get(name)) or any(compare_opposition(old, new, name)):
            return True
        members = [role for agent in new.coalitions[name].agents if self._in_both(role := Role(agent, name))]
        if len(members) == 1 and self._differs(members[0]):
            # A lone member owns whatever capabilities it has.
            return True
        return any(self._differs(role) for role in members if role.agent not in self._changed_agents)

    @cached_property
    def _redeclared(self) -> list[RedeclaredTool]:
        found: dict[object, RedeclaredTool] = {}
        for name in sorted(self._changed_agents):
            old, new = self.old.side(Role(name)), self.new.side(Role(name))
            for tool in redeclared_tools(old, new):
                pair = old.capability(tool), new.capability(tool)
                found.setdefault(tuple(map(state_effects, pair)), RedeclaredTool(*pair, set())).actors.add(name)
        return list(found.values())

    def _with_peers(self, role: Role, old: AgentVersion, new: AgentVersion) -> Pair:
        peers: tuple[dict[PeerCall, Capability], dict[PeerCall, Capability]] = ({}, {})
        for change in self._redeclared:
            if seen := self._as_seen(change, role, (old, new)):
                call, peers[0][call], peers[1][call] = seen
        return replace(old, peers=peers[0]), replace(new, peers=peers[1])

    def _as_seen(
        self, change: RedeclaredTool, role: Role, sides: Pair
    ) -> tuple[PeerCall, Capability, Capability] | None:
        """The change as one other agent's call, or None when it cannot alter a verdict in the role."""
        old, new, actors = change
        if role.coalition is not None:
            if members := actors.intersection(self.new.program.coalitions[role.coalition].agents) - {role.agent}:
                actors = members
            else:
                # An opponent's move changes facts and nothing else.
                old, new = (replace(each, cost=0, confidence=1, args=None) for each in (old, new))
        if not all(observes_change(side, old, new) for side in sides):
            return None
        actor = min(actors - {role.agent}, default=None)
        return None if actor is None else (PeerCall(actor, new.name), old, new)

    def _affected_by(self, name: str) -> dict[Role, Pair]:
        """Each other agent that reads what this one does differently, under its new plan on both sides."""
        roles = []
        for index, change in enumerate(self._redeclared):
            if name in change.actors:
                if index not in self._readers:
                    both = ((role, self.new.side(role)) for role in self.new.roles() if self.old.has(role))
                    self._readers[index] = [role for role, side in both if self._as_seen(change, role, (side, side))]
                roles += [role for role in self._readers[index] if role.agent != name]
        for role in roles:
            if role not in self._bystanders:
                self._bystanders[role] = self._with_peers(role, self.new.side(role), self.new.side(role))
        return {role: self._bystanders[role] for role in roles}

    def _recorded_input(self, name: str) -> Iterator[Comparison]:
        """A call keeps only the input that its own agent's shields and floors read, and others' monitors see that."""
        was, now = (_watched_input(sides.side(Role(name)).clauses) for sides in (self.old, self.new))
        for role in self.new.roles() if was != now else ():
            if role.agent != name and self.old.has(role):
                kept = {*self.old.side(role).clauses} & {*self.new.side(role).clauses}
                if _watched_input(filter(needs_monitor, kept)):
                    yield Comparison.undecided(
                        f"{role.agent} watches the input of calls, and {name} records other input"
                    )


def _watched_input(clauses: Iterable[Clause]) -> set[ex.Field]:
    parts = (part for clause in clauses if clause.kind in ("floor", "shield") for part in ex.walk(clause.condition))
    return {part for part in parts if isinstance(part, ex.Field) and part.root == "input"}


def _alike(old: object, new: object) -> bool:
    """By digest, since Python takes some costs and budgets for equal that the gate reads as different decimals."""
    return old is new or codec.digest(old) == codec.digest(new)
