"""Compares two whole programs, agent by agent and coalition by coalition.

Agents can share a thread, so a change to one can alter another's verdicts. If `note` by `clerk` starts to set
`approved`, then `payer`, whose text is unchanged, may be allowed to `pay`. So each agent is compared under every call
that others declare differently, and the finding is also counted against the agent that changed.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from cc2.compiler.model import ROOT_SCOPE, Capability, Clause, Program, codec, lineage
from cc2.compiler.semantics import needs_monitor, paths_read, reads_of, step_calls

from .agents import compare_agent
from .audiences import compare_audiences
from .behaviors import compare_arguments, pair_behaviors
from .coalitions import compare_coalition_plans, compare_opposition, owners, steps_of
from .comparison import Comparison
from .delegation import callees_in_both, compare_callees, compare_delegated_calls
from .divergence import StateDivergence, observes_change, redeclared_tools, state_effects
from .hidden import compare_knowledge
from .rerouting import compare_dropped_steps, compare_fallbacks, compare_stage_order
from .roles import BARE_RUNTIME, AgentRole, ProgramVersion
from .unmodelled import compare_unmodelled, unmodelled
from .verdicts import VerdictComparer
from .versions import AgentVersion, PeerCall

# The one scope that is compared by itself is the root, for the runtimes that run under it with no agent.
Kind: TypeAlias = Literal["agent", "coalition", "scope"]
Pair: TypeAlias = tuple[AgentVersion, AgentVersion]


class RedeclaredTool(NamedTuple):
    """A tool whose calls write something else to the thread, and the agents for which that is so."""

    old: Capability
    new: Capability
    actors: set[str]


class StrategyComparison(Protocol):
    """Compares how two versions of one coalition are played. The prover implements it, in `strategy_diff.py`."""

    def __init__(self, old: Program, new: Program, name: str) -> None: ...

    def depends_on(self, agent: str) -> bool:
        """Whether the agent's moves can affect either strategy."""

    @property
    def start(self) -> Comparison:
        """Compares the `:unknown` facts for which a run needs a value."""

    @property
    def tasks(self) -> Comparison:
        """Compares the tasks that the synthesized strategies can call, for a coalition with no pipeline."""


class ProgramDiff:
    """The diff of two programs. Each part is computed on first use."""

    def __init__(
        self, old: Program, new: Program, verdicts: VerdictComparer, strategies: type[StrategyComparison]
    ) -> None:
        self.old, self.new = ProgramVersion(old), ProgramVersion(new)
        self._verdicts, self._compare_strategies = verdicts, strategies
        self._compared: dict[AgentRole, Comparison] = {}
        self._unchanged_readers: dict[AgentRole, Pair] = {}
        self._knowledge = cache(lambda name: list(compare_knowledge(old, new, name)))
        self._plays: dict[str, Comparison] = {}
        self._readers: dict[int, list[AgentRole]] = {}

    @cached_property
    def changed(self) -> list[tuple[Kind, str]]:
        """The agents, coalitions and scopes whose meaning may have changed.

        Their comparisons cover the whole program.
        """
        old, new = self.old.program, self.new.program
        agents = {*self._changed_agents, *(old.agents.keys() ^ new.agents.keys())}
        callers = old.agents.keys() & new.agents.keys() if self.new.delegates else ()
        agents |= {name for name in callers if not agents.isdisjoint(self.new.callees(name))}
        teams = [name for name in sorted({*old.coalitions, *new.coalitions}) if self._coalition_changed(name)]
        found: list[tuple[Kind, str]] = [("agent", name) for name in sorted(agents - {BARE_RUNTIME})]
        found += [("coalition", name) for name in teams]
        return (
            [*found, ("scope", ROOT_SCOPE)]
            if BARE_RUNTIME in agents or self._unmodelled_declarations.unresolved
            else found
        )

    def whole(self) -> Comparison:
        return Comparison.combined(self.of(kind, name) for kind, name in self.changed)

    def of(self, kind: Kind, name: str) -> Comparison:
        if kind == "scope":
            return Comparison.combined(self._of_agent(BARE_RUNTIME))
        was, now = (name in getattr(versions.program, f"{kind}s") for versions in (self.old, self.new))
        if was != now:
            does = "could not be run and now can" if now else "could be run and now cannot"
            faced = self._compare_plays_with(name) if kind == "agent" and was else ()
            return Comparison.combined([Comparison.declared(f"the {kind} {name} {does}", looser=now), *faced])
        return Comparison.combined(self._of_agent(name) if kind == "agent" else self._of_coalition(name))

    def _of_agent(self, name: str) -> Iterator[Comparison]:
        yield self._of_role(AgentRole(name))
        teams = (AgentRole(name, team) for team in sorted(self.new.program.coalitions))
        yield from (self._of_role(role) for role in teams if self._in_both(role))
        affected = self._affected_by(name)
        yield self._verdicts.compare(list(affected.values()), name_agents=True)
        for role, pair in affected.items():
            yield pair_behaviors(*pair).found
            yield from compare_fallbacks(*pair, self._verdicts)
            yield from self._coalition_steps(role, *pair)
        yield from self._recorded_input(name)
        yield from compare_audiences(self.old, self.new, name)
        own = AgentRole(name)
        yield from compare_dropped_steps(
            self.old.version(own), self.new.version(own), map(self.new.version, self.new.roles())
        )
        yield from self._compare_plays_with(name, {role.coalition for role in affected})
        yield self._unmodelled_declarations

    def _of_coalition(self, name: str) -> Iterator[Comparison]:
        old, new = self.old.program, self.new.program
        if absent := [
            agent for each in (old, new) for agent in each.coalitions[name].agents if agent not in each.agents
        ]:
            yield Comparison.undecided(f"{name} needs {absent[0]}, which is retired")
            return
        members = [role for agent in new.coalitions[name].agents if self._in_both(role := AgentRole(agent, name))]
        yield from map(self._of_role, sorted(members, key=self._cannot_break_a_changed_rule))
        yield from compare_coalition_plans(old, new, name)
        if name in self._strategies:
            yield self._strategies[name].start
            yield self._compare_play(name)
        yield self._unmodelled_declarations

    @cached_property
    def _stable_coalitions(self) -> list[str]:
        """The coalitions that can run in both programs, with the same pipeline or none."""
        old, new = self.old.program, self.new.program
        return [
            name
            for name, team in sorted(new.coalitions.items())
            if _can_run(old, name) and _can_run(new, name) and _alike(old.coalitions[name].compose, team.compose)
        ]

    @cached_property
    def _strategies(self) -> dict[str, StrategyComparison]:
        old, new = self.old.program, self.new.program
        return {name: self._compare_strategies(old, new, name) for name in self._stable_coalitions}

    def _compare_plays_with(self, agent: str, affected: Collection[str | None] = ()) -> Iterator[Comparison]:
        """How the steps of each coalition change that the agent belongs to, affects, or can move against."""
        old = self.old.version(AgentRole(agent)).plan.capabilities.values()
        moves_facts = any(each.changes for each in old)
        for name in self._stable_coalitions:
            opposes = moves_facts and self.new.program.coalitions[name].compose is None
            member = agent in self.new.program.coalitions[name].agents
            if member or name in affected or (opposes and self._strategies[name].depends_on(agent)):
                yield self._compare_play(name)
            if member or moves_facts:
                yield from self._knowledge(name)

    def _compare_play(self, name: str) -> Comparison:
        """Compares the steps that a coalition takes. When one is denied it may take another, or change their order."""
        if (pipeline := self.new.program.coalitions[name].compose) is None:
            return self._strategies[name].tasks
        if name not in self._plays:
            tasks = owners(self.new.program, name)
            roles = (
                AgentRole(agent, name)
                for agent in self.new.program.coalitions[name].agents
                if self.old.has(AgentRole(agent, name))
            )
            pairs = {
                role.agent: self._with_peers(role, self.old.version(role), self.new.version(role)) for role in roles
            }
            # A pipeline with a step that no member owns is refused.
            owned = all(tasks.get(call.tool) in pairs for call in step_calls([pipeline]))
            versions = {task: pairs[agent] for task, agent in tasks.items() if owned and agent in pairs}
            self._plays[name] = Comparison.combined(
                compare_stage_order(name, pipeline, versions, self._verdicts) if owned else ()
            )
        return self._plays[name]

    def _of_role(self, role: AgentRole) -> Comparison:
        """The agent's own calls, and those that it can cause by delegating."""
        parts, programs = [self._of_own_calls(role)], (self.old, self.new)
        for callee in callees_in_both(*programs, role.agent):
            callers = self._with_peers(role, self.old.version(role), self.new.version(role))
            parts += [
                self._of_own_calls(AgentRole(callee)),
                *compare_delegated_calls(programs, callers, callee, self._verdicts),
            ]
        return Comparison.combined(parts)

    def _of_own_calls(self, role: AgentRole) -> Comparison:
        if role not in self._compared:
            old, new = self._with_peers(role, self.old.version(role), self.new.version(role))
            parts = [
                compare_agent(old, new, self._verdicts, name_agents=role.coalition is not None),
                compare_unmodelled(self.old.unmodelled(role.agent), self.new.unmodelled(role.agent)),
                *self._coalition_steps(role, old, new),
                *compare_callees((self.old, self.new), old, new),
            ]
            self._compared[role] = Comparison.combined(parts)
        return self._compared[role]

    def _coalition_steps(self, role: AgentRole, old: AgentVersion, new: AgentVersion) -> Iterator[Comparison]:
        program = self.new.program
        if role.coalition and all(agent in program.agents for agent in program.coalitions[role.coalition].agents):
            steps = steps_of(program, role.coalition, role.agent)
            yield from compare_arguments(old, new, steps, StateDivergence(old, new), f"coalition {role.coalition}")

    def _in_both(self, role: AgentRole) -> bool:
        return self.old.has(role) and self.new.has(role)

    def _cannot_break_a_changed_rule(self, role: AgentRole) -> bool:
        """A sort key. An example reads best with a member that can itself break a changed rule."""
        old, new = self.old.version(role), self.new.version(role)
        changed = {*old.plan.rules} ^ {*new.plan.rules}
        return not (old.could_break(changed) or new.could_break(changed))

    @cached_property
    def _unmodelled_declarations(self) -> Comparison:
        """Compares the kinds of declaration that this module does not know."""
        emptied: dict[str, Any] = {kind: {} for kind in ("facts", "scopes", "agents", "environments", "coalitions")}
        emptied |= {"tests": (), "former_coalitions": (), "former_owners": {}, "earlier_owners": {}}
        rest = (replace(versions.program, **emptied) for versions in (self.old, self.new))
        return compare_unmodelled(*(unmodelled(each, "the program") for each in rest))

    @cached_property
    def _changed_agents(self) -> set[str]:
        """The agents of both programs whose own plan or enclosing scopes differ."""
        old, new = self.old.program, self.new.program
        paths = {path for path in {*old.scopes, *new.scopes} if not _alike(old.scopes.get(path), new.scopes.get(path))}
        for name in {*old.agents, *new.agents}:
            if not _alike(*(plans := (old.agents.get(name), new.agents.get(name)))):
                paths.update(plan.scope for plan in plans if plan)
        everywhere = replace(old, scopes={}, agents={}, tests=()) != replace(new, scopes={}, agents={}, tests=())
        return {
            name
            for name in (*(old.agents.keys() & new.agents.keys()), BARE_RUNTIME)
            if (everywhere or not paths.isdisjoint(lineage(self.new.path(name)))) and self._differs(AgentRole(name))
        }

    def _differs(self, role: AgentRole) -> bool:
        old, new = self.old.version(role), self.new.version(role)
        if (
            old.view != new.view
            or not _alike(old.plan, new.plan)
            or any(compare_audiences(self.old, self.new, role.agent))
        ):
            return True
        return self.old.unmodelled(role.agent) != self.new.unmodelled(role.agent)

    def _coalition_changed(self, name: str) -> bool:
        old, new = self.old.program, self.new.program
        if not _alike(old.coalitions.get(name), new.coalitions.get(name)) or any(compare_opposition(old, new, name)):
            return True
        if self._knowledge(name):
            return True
        if name in self._strategies and self._strategies[name].start != Comparison():
            return True
        members = [role for agent in new.coalitions[name].agents if self._in_both(role := AgentRole(agent, name))]
        if len(members) == 1 and self._differs(members[0]):
            # A lone member owns whatever capabilities it has.
            return True
        return any(self._differs(role) for role in members if role.agent not in self._changed_agents)

    @cached_property
    def _redeclared(self) -> list[RedeclaredTool]:
        found: dict[object, RedeclaredTool] = {}
        for name in sorted(self._changed_agents):
            old, new = self.old.version(AgentRole(name)), self.new.version(AgentRole(name))
            for tool in redeclared_tools(old, new):
                pair = old.capability(tool), new.capability(tool)
                found.setdefault(tuple(map(state_effects, pair)), RedeclaredTool(*pair, set())).actors.add(name)
        return list(found.values())

    def _with_peers(self, role: AgentRole, old: AgentVersion, new: AgentVersion) -> Pair:
        peers: tuple[dict[PeerCall, Capability], dict[PeerCall, Capability]] = ({}, {})
        for change in self._redeclared:
            if seen := self._as_seen(change, role, (old, new)):
                call, peers[0][call], peers[1][call] = seen
        return replace(old, peers=peers[0]), replace(new, peers=peers[1])

    def _as_seen(
        self, change: RedeclaredTool, role: AgentRole, versions: Pair
    ) -> tuple[PeerCall, Capability, Capability] | None:
        """The change as one other agent's call, or None when it cannot alter a verdict in the role."""
        old, new, actors = change
        if role.coalition is not None:
            if members := actors.intersection(self.new.program.coalitions[role.coalition].agents) - {role.agent}:
                actors = members
            else:
                # An opponent's move changes facts and nothing else.
                old, new = (replace(each, cost=0, confidence=1, args=None) for each in (old, new))
        if not all(observes_change(version, old, new) for version in versions):
            return None
        actor = min(actors - {role.agent}, default=None)
        return None if actor is None else (PeerCall(actor, new.name), old, new)

    def _affected_by(self, name: str) -> dict[AgentRole, Pair]:
        """Each other agent that reads what this one does differently, with its new plan as both versions."""
        roles = []
        for index, change in enumerate(self._redeclared):
            if name in change.actors:
                if index not in self._readers:
                    both = ((role, self.new.version(role)) for role in self.new.roles() if self.old.has(role))
                    self._readers[index] = [
                        role for role, version in both if self._as_seen(change, role, (version, version))
                    ]
                roles += [role for role in self._readers[index] if role.agent != name]
        for role in roles:
            if role not in self._unchanged_readers:
                self._unchanged_readers[role] = self._with_peers(role, self.new.version(role), self.new.version(role))
        return {role: self._unchanged_readers[role] for role in roles}

    def _recorded_input(self, name: str) -> Iterator[Comparison]:
        """Finds monitors affected by which input the agent records.

        A call stores only what its own agent's rules read.
        """
        was, now = (_watched_input(versions.version(AgentRole(name)).clauses) for versions in (self.old, self.new))
        for role in self.new.roles() if was != now else ():
            if role.agent != name and self.old.has(role):
                kept = {*self.old.version(role).clauses} & {*self.new.version(role).clauses}
                if _watched_input(filter(needs_monitor, kept)):
                    yield Comparison.undecided(
                        f"{role.agent} watches the input of calls, and {name} records other input"
                    )


def _can_run(program: Program, name: str) -> bool:
    """Whether the coalition exists, and no actor that it names has retired."""
    team = program.coalitions.get(name)
    named = (*team.agents, *(team.against or ())) if team else ()
    return bool(named) and all(actor in program.agents or actor in program.environments for actor in named)


def _watched_input(clauses: Iterable[Clause]) -> set[tuple[str, ...]]:
    monitored = (clause.condition for clause in clauses if clause.kind in ("floor", "shield"))
    return {path for condition in monitored for path in paths_read(reads_of(condition), "input")}


def _alike(old: object, new: object) -> bool:
    """Equality by digest, since Python equates some costs and budgets that differ as decimals."""
    return old is new or codec.digest(old) == codec.digest(new)
