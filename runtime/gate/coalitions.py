"""The gates of one coalition's run: each member's own, with the coalition's clauses added."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cc2.compiler.model import Program
from cc2.compiler.prover import LIMIT_ERRORS, Move
from cc2.compiler.prover.game import IllegalMove, opposing_plan, undeclared_moves
from cc2.compiler.semantics import Rule, VerdictPlan, build_verdict_plan, hidden_facts, member_plan, mentioned_facts
from cc2.errors import Cc2Error

from .following import CoalitionFollower
from .gate import Gate
from .hidden_facts import ConcealingGate, concealed
from .questions import EndOfRun, ProposedCall
from .thread import BadReport, Broadcast, Event, Moved, Outcome, ThreadState, refuse_undeclared, split_outcome
from .verdicts import GateVerdict

if TYPE_CHECKING:
    from cc2.compiler.prover.playbook import Playbook

__all__ = ["CoalitionGate", "CoalitionState", "IllegalMove", "plan_for"]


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
    """The gates of all actors in a coalition's run. Built once for each generation, and shared by its runs."""

    def __init__(self, program: Program, name: str) -> None:
        self.program, self.plan = program, program.coalitions[name]
        self.hidden = hidden_facts(program, self.plan.agents)
        self._gates: dict[str, Gate] = {}
        # Sees every fact and only the coalition's own clauses.
        rules = tuple(Rule(clause=clause, holder_kind="coalition", holder=name) for clause in self.plan.clauses)
        self.global_gate = self._gate_of(
            VerdictPlan(agent=self.plan.agents[0], revision=self.plan.revision, facts=program.facts, rules=rules)
        )

    def gate(self, actor: str) -> Gate:
        if actor not in self._gates:
            self._gates[actor] = self._gate_of(plan_for(self.program, actor, coalition=self.plan.name))
        return self._gates[actor]

    @cached_property
    def game(self) -> "Playbook":
        """The rules by which a run with hidden facts is followed. Never asked for a step, it solves nothing."""
        from cc2.compiler.prover.playbook import Playbook

        return Playbook(self.program, self.plan.name)

    def _gate_of(self, plan: VerdictPlan) -> Gate:
        return ConcealingGate(plan, self.hidden) if self.hidden else Gate(plan)

    def broadcast(self) -> Broadcast:
        return Broadcast(facts=self.plan.broadcast, to=self.plan.agents)

    def opposes(self, actor: str) -> bool:
        if actor in self.plan.agents or not (actor in self.program.agents or actor in self.program.environments):
            return False
        return self.plan.against is None or actor in self.plan.against

    def state(self, events: Iterable[Event] = (), *, thread: str = "") -> "CoalitionState":
        return CoalitionState(self, events, thread)


class CoalitionState:
    """One thread as each actor sees it. `overall` has every fact, and the coalition's own monitors.

    No state has a value for a hidden fact. A member's is judged on the states that the members think possible.
    """

    def __init__(self, gates: CoalitionGate, events: Iterable[Event], thread: str = "") -> None:
        self._gates, self._events = gates, list[Event]()
        self._states: dict[str, ThreadState] = {}
        self.overall = gates.global_gate.state(coalition=gates.plan.name, thread=thread)
        self._follower: CoalitionFollower | None = None
        self._has_left_the_game = False
        for event in events:
            self.advance(event)

    def advance(self, event: Event) -> None:
        self._events.append(event)
        self.overall.advance(self._as_seen(event))

    def of(self, actor: str) -> ThreadState:
        """The state for that actor's gate, brought up to date."""
        gate = self._gates.gate(actor)
        if actor not in self._states:
            self._states[actor] = gate.state(coalition=self._gates.plan.name, thread=self.overall.thread)
        state = self._states[actor]
        for event in self._events[state.position :]:
            state.advance(self._as_seen(event))
        if isinstance(gate, ConcealingGate) and actor in self._gates.plan.agents and (follower := self._followed()):
            return gate.thinking(state, *follower.playbook.knowledge(follower.position, actor))
        return state

    def _as_seen(self, event: Event) -> Event:
        return concealed(event, self._gates.hidden) if self._gates.hidden else event

    def _followed(self) -> CoalitionFollower | None:
        """The run in its game, or None while that is in doubt. Every hidden fact is then unknown to the gates."""
        try:
            if not self._has_left_the_game:
                follower = self._follower = self._follower or CoalitionFollower(self._gates.game, self._gates.program)
                follower.read(self._events[follower.events_seen :])
                return follower if follower.position and follower.is_between_moves else None
        except (Cc2Error, *LIMIT_ERRORS):
            self._has_left_the_game = True
        return None

    def move(self, actor: str, move: str, facts: Mapping[str, Any] | None = None) -> Moved:
        """The event for a move of the opposition, with its `may_` facts. Raises `IllegalMove` if it is not enabled."""
        if not self._gates.opposes(actor):
            raise IllegalMove(f"{actor} is not among the opposition of {self._gates.plan.name}")
        gate = self._gates.gate(actor)
        if move not in gate.plan.capabilities and move not in undeclared_moves(gate.plan):
            raise IllegalMove(f"{actor} has no move named {move}")
        if self._gates.hidden and (follower := self._followed()):
            # Only the game knows which silent moves may have made this one possible.
            follower.playbook.check(follower.position, Move(actor=actor, task=move))
        else:
            # A move comes with no arguments, and a proof assumes that conditions on them can be met.
            for finding in gate.judge(self.of(actor), ProposedCall(move)).findings:
                if finding.effect == "deny" and finding.status == "false":
                    raise IllegalMove(f"{actor} cannot {move} now: {finding}")
        try:
            _, changes = split_outcome(gate.capability(move), Outcome(facts=facts or {}))
            changes = {name: value for name, value in changes.items() if name not in self._gates.hidden}
            refuse_undeclared(self.overall.for_judging(), gate.capability(move), changes)
        except BadReport as error:
            raise IllegalMove(str(error)) from error
        return Moved(actor=actor, move=move, cost=gate.capability(move).cost, changes=changes)

    def finish(self, *, approved: bool = False) -> tuple[str, GateVerdict]:
        """The strictest member's verdict on ending here, and whose it is. Each includes the coalition's rules."""
        verdicts = {
            member: self._gates.gate(member).judge(self.of(member), EndOfRun(), approved=approved)
            for member in self._gates.plan.agents
        }
        order = ("allow", "escalate", "deny")
        return max(verdicts.items(), key=lambda pair: (order.index(pair[1].outcome), bool(pair[1].observed)))
