"""The thread of a coalition's run: as each actor sees it, and as a position in the coalition's game."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from threading import RLock
from typing import Any

from cc2.compiler.checking import delegation_problems
from cc2.compiler.prover import LIMIT_ERRORS, Move, Proof
from cc2.compiler.prover.game import IllegalMove, undeclared_moves
from cc2.compiler.semantics import capabilities_of
from cc2.errors import BadInput, Cc2Error, Refused

from .coalitions import CoalitionGate
from .following import CoalitionFollower
from .hidden_facts import ConcealingGate, concealed
from .questions import EndOfRun, ProposedCall
from .standing import ProgressCount, Standing
from .thread import (
    BadReport,
    CallStarted,
    Event,
    Moved,
    Outcome,
    Regrouped,
    RunStarted,
    ThreadState,
    refuse_undeclared,
    split_outcome,
)
from .verdicts import GateVerdict

_MOST_RECRUITS_TRIED = 4


class CoalitionState:
    """One thread as each actor sees it. `overall` has every fact, and the coalition's own monitors.

    No state has a value for a hidden fact. A member's is judged on the states that the members think possible.
    `gates` are those of the present members.
    """

    def __init__(self, gates: CoalitionGate, events: Iterable[Event] = (), *, thread: str = "") -> None:
        self._events, self._thread, self._first_gates = list[Event](), thread, gates
        self._use(gates)
        self._follower: CoalitionFollower | None = None
        self._progress = ProgressCount()
        self._standing: tuple[int, Standing] | None = None
        # Any thread may ask for the winning steps.
        self._lock = RLock()
        # Why the history cannot be followed in the game, if it cannot.
        self._departure: Exception | None = None
        self._regrouped = Regrouped()
        self.ever_joined: list[str] = []
        # The latest revocation that a person must hear of, with its place in the history.
        self.last_revocation: tuple[int, Regrouped] | None = None
        for event in events:
            self.advance(event)

    def _use(self, gates: CoalitionGate) -> None:
        self.gates, self._states = gates, dict[str, ThreadState]()
        seen = self.events_as_seen()
        self.overall = gates.global_gate.state(seen, coalition=gates.plan.name, thread=self._thread)

    def advance(self, event: Event) -> None:
        with self._lock:
            self._events.append(event)
            self.overall.advance(self.as_seen(event))
            if isinstance(event, RunStarted):
                self._follower, self._departure, self._progress = None, None, ProgressCount()
            elif isinstance(event, Regrouped):
                self._regrouped = event
                self.ever_joined += event.join
                self.last_revocation = (len(self._events), event) if event.pauses else self.last_revocation
                if follower := self.follower():
                    self._use(self.gates.regrouped(follower.playbook, event.sources))

    def of(self, actor: str) -> ThreadState:
        """The state for that actor's gate, brought up to date."""
        gate = self.gates.gate(actor)
        if actor not in self._states:
            self._states[actor] = gate.state(coalition=self.gates.plan.name, thread=self._thread)
        state = self._states[actor]
        for event in self._events[state.position :]:
            state.advance(self.as_seen(event))
        if isinstance(gate, ConcealingGate) and actor in self.gates.plan.agents and (follower := self._followed()):
            return gate.thinking(state, *follower.playbook.knowledge(follower.position, actor))
        return state

    def before_step(self, actor: str, tool: str) -> ThreadState:
        """The state in which that member's call is judged. Where agents choose, it has the game's ruling."""
        if not self.gates.chooses:
            return self.of(actor)
        ruling = self.standing().on_step(actor, tool)
        if not ruling.objection and self._follower is not None and tool in self._follower.playbook.owners:
            try:
                ruling = ruling._replace(idle=self._progress.overdue(self._follower.arrivals))
            except Refused as limit:
                ruling = ruling._replace(objection=str(limit))
        return self.of(actor).with_ruling(ruling)

    def before_callees_call(self, state: ThreadState, member: str, tool: str) -> ThreadState:
        """A callee's state for a call that it makes for that member. Where agents choose, it has the game's ruling."""
        from cc2.compiler.prover.playbook import NextStep

        if not self.gates.chooses:
            return state
        standing, step, follower = self.standing(), None, self.follower()
        if follower is not None and follower.unsettled is None and follower.open_steps:
            move = next(iter(follower.open_steps.values()))
            standing, step = replace(standing, obstacle=self.failed_proof), NextStep(move.actor, move.task)
        return state.with_ruling(standing.on_callees_call(member, tool, step))

    def before_ending(self, actor: str) -> ThreadState:
        """The same, for the end of the run."""
        return self.of(actor).with_ruling(self.standing().on_stopping()) if self.gates.chooses else self.of(actor)

    def events_as_seen(self) -> list[Event]:
        return list(map(self.as_seen, self._events))

    def as_seen(self, event: Event) -> Event:
        return concealed(event, self.gates.hidden) if self.gates.hidden else event

    # The run in its game

    def follower(self) -> CoalitionFollower | None:
        """The run in its game, brought up to date, or None if its history has left the game."""
        with self._lock:
            try:
                if self._departure is None:
                    first = self._first_gates
                    self._follower = self._follower or CoalitionFollower(first.game, lists_arrivals=first.chooses)
                    self._follower.read(self._events[self._follower.events_seen :])
                    return self._follower if self._follower.position else None
            except (Cc2Error, *LIMIT_ERRORS) as error:
                self._departure = error
            return None

    def require_follower(self) -> CoalitionFollower:
        """Raises what keeps the run out of its game, such as a starting value that it lacks."""
        if (follower := self.follower()) is None:
            raise self._departure if isinstance(self._departure, Cc2Error) else Refused(str(self._departure))
        return follower

    def _followed(self) -> CoalitionFollower | None:
        """None also while the position is in doubt. Every hidden fact is then unknown to the gates."""
        follower = self.follower()
        return follower if follower is not None and follower.is_between_moves else None

    @property
    def is_between_steps(self) -> bool:
        return (follower := self.follower()) is None or follower.is_between_moves

    @property
    def has_moved(self) -> bool:
        return any(isinstance(event, CallStarted | Moved | Regrouped) for event in self._events)

    @property
    def has_doubts(self) -> bool:
        return (follower := self.follower()) is not None and follower.unsettled is not None

    @property
    def is_finished(self) -> bool:
        """Whether it has won, or has taken the last step of its pipeline."""
        if (follower := self.follower()) is None:
            return False
        pipeline = follower.playbook.coalition.compose
        return follower.position.stage == len(pipeline.stages) if pipeline else follower.won

    @property
    def revoked(self) -> Mapping[str, list[str]]:
        """The tasks of each member that the game leaves out."""
        return self._regrouped.revoked

    @property
    def failed_proof(self) -> str:
        """Why the coalition is not admissible since a revocation, or nothing."""
        return "" if self._regrouped.proved else self._regrouped.sentence

    def standing(self) -> Standing:
        with self._lock:
            if self._standing is None or self._standing[0] != len(self._events):
                self._standing = (len(self._events), self._new_standing())
            return self._standing[1]

    def _new_standing(self) -> Standing:
        if (follower := self.follower()) is None:
            return Standing(self.gates.game, None, obstacle=f"the run has left what was proved: {self._departure}")
        obstacle = self.failed_proof
        if move := follower.unsettled:
            obstacle = f"a person has yet to say how {move.task} left {', '.join(move.doubts)}"
        elif move := next(iter(follower.open_steps.values()), None):
            obstacle = f"{move.task} has not ended, and a coalition takes one step at a time"
        return Standing(follower.playbook, follower.position, follower.won, obstacle)

    def prove(self, event: Regrouped, *, told_after: int | None = None) -> tuple[Regrouped, Proof]:
        """Proves the coalition as the event would leave it, and completes the event.

        `told_after` is the number of moves that had been made when the event's facts were given, if not all.
        """
        follower = self.require_follower()
        if self.is_finished:
            raise Refused(f"{self.gates.plan.name} has taken its last step")
        try:
            changed = follower.changed_by(event)
            follower.playbook.check_told(follower.position, event.facts, told_after)
        except IllegalMove as error:
            raise BadInput(f"{error}; give it with facts=") from None
        except LIMIT_ERRORS as error:
            raise Refused(f"the proof of {self.gates.plan.name} is undecided: {error}") from None
        if event.join and (uncovered := delegation_problems(changed.program)):
            raise Refused(f"{uncovered[0].message}; {uncovered[0].hint}")
        # Unseen moves may have changed a fact that comes into view.
        facts = {**dict.fromkeys(sorted(follower.playbook.hidden - changed.hidden)), **event.facts}
        proof = changed.prove()
        if proof.failed and proof.recruit is None and not event.join:
            proof = replace(proof, recruit=tuple((name,) for name in self._recruits(follower, event)) or None)
        return replace(event, facts=facts, proved=proof.admissible), proof

    def _recruits(self, follower: CoalitionFollower, event: Regrouped) -> Iterator[str]:
        """The agents that would each mend the change by joining. A proof names recruits only when `ensure` fails.

        Each costs a proof, so only a few are tried, beginning with those who hold most of the tasks that are lost.
        """
        book = follower.playbook
        lost = {task for task, owner in book.owners.items() if owner in event.leave}.union(*event.revoked.values())
        held = {name: capabilities_of(book.program, name) for name in book.program.agents}
        others = [name for name in sorted(held) if held[name] and name not in book.coalition.agents]
        for name in sorted(others, key=lambda name: -len(lost & held[name].keys()))[:_MOST_RECRUITS_TRIED]:
            with suppress(Cc2Error, *LIMIT_ERRORS):
                if follower.changed_by(replace(event, join=(name,))).prove().admissible:
                    yield name

    def suppose_step_ended(self) -> None:
        """For a copy of the history, on which a change is proved while the run itself is in the middle of a step."""
        self.require_follower().suppose_step_ended()

    # Moves and endings

    def move(self, actor: str, move: str, facts: Mapping[str, Any] | None = None) -> Moved:
        """The event for a move of the opposition, with its `may_` facts. Raises `IllegalMove` if it is not enabled."""
        if not self.gates.opposes(actor):
            raise IllegalMove(f"{actor} is not among the opposition of {self.gates.plan.name}")
        gate = self.gates.gate(actor)
        if move not in gate.plan.capabilities and move not in undeclared_moves(gate.plan):
            raise IllegalMove(f"{actor} has no move named {move}")
        if self.gates.hidden and (follower := self._followed()):
            # Only the game knows which silent moves may have made this one possible.
            follower.playbook.check(follower.position, Move(actor=actor, task=move))
        else:
            # A move comes with no arguments, and a proof assumes that conditions on them can be met.
            for finding in gate.judge(self.of(actor), ProposedCall(move)).findings:
                if finding.effect == "deny" and finding.status == "false":
                    raise IllegalMove(f"{actor} cannot {move} now: {finding}")
        try:
            _, changes = split_outcome(gate.capability(move), Outcome(facts=facts or {}))
            changes = {name: value for name, value in changes.items() if name not in self.gates.hidden}
            refuse_undeclared(self.overall.for_judging(), gate.capability(move), changes)
        except BadReport as error:
            raise IllegalMove(str(error)) from error
        return Moved(actor=actor, move=move, cost=gate.capability(move).cost, changes=changes)

    def finish(self, *, approved: bool = False) -> tuple[str, GateVerdict]:
        """The strictest member's verdict on ending here, and whose it is. Each includes the coalition's rules."""
        verdicts = {
            member: self.gates.gate(member).judge(self.before_ending(member), EndOfRun(), approved=approved)
            for member in self.gates.plan.agents
        }
        order = ("allow", "escalate", "deny")
        return max(verdicts.items(), key=lambda pair: (order.index(pair[1].outcome), bool(pair[1].observed)))
