"""The gates of one coalition's run: each member's own, with the coalition's clauses added."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from cc2.compiler.model import Program
from cc2.compiler.prover.game import IllegalMove, opposing_plan
from cc2.compiler.semantics import Rule, VerdictPlan, build_verdict_plan, hidden_facts, member_plan, mentioned_facts

from .gate import Gate
from .hidden_facts import ConcealingGate
from .thread import Broadcast

if TYPE_CHECKING:
    from cc2.compiler.prover.playbook import Playbook

__all__ = ["CoalitionGate", "IllegalMove", "plan_for"]


def plan_for(program: Program, actor: str, *, coalition: str | None = None) -> VerdictPlan:
    """The plan that judges an actor's calls, alone or in a coalition's run."""
    if actor not in program.agents:
        capabilities = program.environments[actor].capabilities
        facts = {name: program.facts[name] for name in sorted(mentioned_facts(capabilities.values(), ()))}
        return VerdictPlan(agent=actor, revision="", facts=facts, capabilities=capabilities)
    if coalition is None:
        return build_verdict_plan(program, actor)
    if actor in program.coalitions[coalition].agents:
        return member_plan(program, actor, coalition)
    return opposing_plan(program, build_verdict_plan(program, actor))


class CoalitionGate:
    """The gates of all actors in a coalition's run. Built once for each generation, and shared by its runs.

    It `chooses` if its agents pick their own steps, as they do with a `runtime:` or through a guard. `sources` are the
    files that declare the agents who have joined.
    """

    def __init__(self, program: Program, name: str, *, guarded: bool = False) -> None:
        self.chooses = guarded or program.coalitions[name].runtime is not None
        self.sources: Mapping[str, str] = {}
        self.program, self.plan = program, program.coalitions[name]
        self.hidden = hidden_facts(program, self.plan.agents)
        self._gates: dict[str, Gate] = {}
        self._callees: dict[str, Gate] = {}
        # Sees every fact and only the coalition's own clauses.
        rules = tuple(Rule(clause=clause, holder_kind="coalition", holder=name) for clause in self.plan.clauses)
        self.global_gate = self.gate_of(
            VerdictPlan(agent=self.plan.agents[0], revision=self.plan.revision, facts=program.facts, rules=rules)
        )

    def gate(self, actor: str) -> Gate:
        if actor not in self._gates:
            self._gates[actor] = self.gate_of(plan_for(self.program, actor, coalition=self.plan.name))
        return self._gates[actor]

    @cached_property
    def game(self) -> "Playbook":
        """The rules by which a run is followed. It solves nothing until it is asked which steps win."""
        from cc2.compiler.prover.playbook import Playbook

        return Playbook(self.program, self.plan.name)

    def regrouped(self, game: "Playbook", sources: Mapping[str, str]) -> "CoalitionGate":
        """The gates of one run, after a change of its members or their tasks."""
        gates = CoalitionGate(game.program, self.plan.name, guarded=self.chooses)
        gates.game, gates.sources = game, {**self.sources, **sources}
        return gates

    def caller_of(self, tool: str) -> str:
        """The member as whose call a chosen one is judged: the task's owner, or else the first who may call it."""
        if owner := self.game.owners.get(tool):
            return owner
        plans = [self.gate(member).plan for member in self.plan.agents]
        return min(plans, key=lambda plan: (not plan.may_call(tool), tool not in plan.capabilities)).agent

    def as_callee(self, plan: VerdictPlan) -> Gate:
        """The gate of an agent that a member delegates to. It is no player, whether or not it is also a member."""
        if plan.agent not in self._callees:
            self._callees[plan.agent] = self.gate_of(plan)
        return self._callees[plan.agent]

    def gate_of(self, plan: VerdictPlan) -> Gate:
        return ConcealingGate(plan, self.hidden) if self.hidden else Gate(plan)

    def broadcast(self) -> Broadcast:
        return Broadcast(facts=self.plan.broadcast, to=self.plan.agents)

    def opposes(self, actor: str) -> bool:
        if actor in self.plan.agents or not (actor in self.program.agents or actor in self.program.environments):
            return False
        return self.plan.against is None or actor in self.plan.against
