"""Plays an admissible coalition one step at a time, by its pipeline or else by its synthesized strategy."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from threading import Lock
from typing import Literal, NamedTuple, TypeVar

from cc2.arith.resource import exact
from cc2.errors import BadInput, Refused

from ..model import Call, Program
from ..semantics import capabilities_of, show
from .bdd import SymbolicGame, WinningSet
from .context import ProofContext
from .game import NO_HISTORY, Action, GameState, History, IllegalMove, PastMove, unmet, violated
from .hidden import HiddenArena, MemberKnowledge, knowledge_of
from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ResourceLimit
from .prove import prove
from .quoting import quoted
from .regrouping import RunSoFar, TeamChange, regrouped
from .results import Move, Obligation, Proof, ProofLimits

__all__ = ["NextStep", "PlayEnding", "PlayPosition", "Playbook", "TeamChange", "WinningStep"]

T = TypeVar("T")


class NextStep(NamedTuple):
    """The task to call next, and the member that calls it."""

    owner: str
    task: str


class WinningStep(NamedTuple):
    """A step after which the goal is still within reach. `distance` counts the steps to it, this one included."""

    owner: str
    task: str
    distance: int


@dataclass(frozen=True, slots=True)
class PlayEnding:
    """How a play ended.

    A strategy is `won`, a pipeline `completed` or `stalled`, and either is `lost` if an assumption failed.
    """

    kind: Literal["won", "completed", "stalled", "lost"]
    reason: str
    obligations: tuple[Obligation, ...] = ()


@dataclass(frozen=True, slots=True)
class PlayPosition:
    """The state of a play in progress.

    `unvalued` holds the `:unknown` facts that were given no value; the proof reads none of them. `done` holds the
    indexes of the steps already taken in the pipeline's current stage. `given` and `moves` say how the play got here.
    """

    state: GameState
    unvalued: frozenset[str] = frozenset()
    stage: int = 0
    done: frozenset[int] = frozenset()
    given: Mapping[str, bool] = field(default_factory=dict, compare=False, repr=False)
    moves: tuple[PastMove, ...] = field(default=(), compare=False, repr=False)


class Playbook:
    """Chooses a coalition's next step and validates each move. Threads and runs may share one.

    It stores no position: a run rebuilds its own by replaying its moves from the start.
    """

    def __init__(
        self, program: Program, name: str, *, limits: ProofLimits = DEFAULT_LIMITS, history: History = NO_HISTORY
    ) -> None:
        self.program, self.coalition = program, program.coalitions[name]
        self._context = context = ProofContext(program, name, ResourceLimit(limits), history=history)
        self._explicit = context.explicit
        self.hidden = context.factory.hidden
        self._unknown = frozenset(name for name, fact in program.facts.items() if fact.initially is None) - self.hidden
        self._lock = Lock()
        self.owners = context.ownership.owners
        self.opposition = tuple(context.arena.opposition)
        self.needs = context.required_facts

    def start(self, facts: Mapping[str, bool]) -> PlayPosition:
        if missing := [fact for fact in self.needs if not isinstance(facts.get(fact), bool)]:
            name = self._context.coalition.name
            raise IllegalMove(f"coalition {name} needs a starting value, true or false, for: {', '.join(missing)}")
        with self._lock:
            self._context.resources.restart()
            state, moves = self._explicit.start(facts), self._context.arena.history.moves
            return PlayPosition(state, self._unknown.difference(facts), given=dict(facts), moves=moves)

    def facts(self, position: PlayPosition) -> dict[str, bool]:
        seen = (fact for fact in self._context.arena.program.facts if fact not in self.hidden)
        return {fact: fact in position.state.facts for fact in seen if fact not in position.unvalued}

    def knowledge(self, position: PlayPosition, member: str) -> tuple[MemberKnowledge, MemberKnowledge]:
        """What the members think possible of their hidden facts: now, and once silent moves may have been made."""
        arena, factory = self._context.arena, self._context.factory
        assert isinstance(arena, HiddenArena)
        with self._lock:
            now, later = position.state, self._explicit.after_waiting(position.state)
            return knowledge_of(arena, factory, now, member), knowledge_of(arena, factory, later, member)

    def check_told(self, position: PlayPosition, facts: Mapping[str, bool | None], since: int | None) -> None:
        """Refuses a joiner's values of hidden facts, given after `since` moves, if they are stale or impossible."""
        if not (told := {fact: value for fact, value in facts.items() if fact in self.hidden and value is not None}):
            return
        for move in () if since is None else position.moves[since:]:
            step = capabilities_of(self.program, move.actor).get(move.task) if move.by_member else None
            if step and (stale := step.changes.intersection(told)):
                raise Refused(f"{move.task} may change {min(stale)} after its value was given; join once it has ended")
        for rows in self.knowledge(position, self.coalition.agents[0])[1].groups:
            if not any(all(told.get(fact, value) is value for fact, value in row.items()) for row in rows):
                given = " and ".join(f"{fact} {str(told[fact]).lower()}" for fact in told if fact in rows[0])
                raise BadInput(f"what the members have seen rules out {given}")

    def check(self, position: PlayPosition, move: Move) -> None:
        """Raises `IllegalMove` unless the move can be made here."""
        with self._lock:
            self._allowed(position, move)

    def next_step(self, position: PlayPosition) -> NextStep | PlayEnding:
        with self._lock:
            self._context.resources.restart()
            if broken := violated(position.state, self._context.arena.clause_monitors):
                return PlayEnding("lost", f"{quoted(broken.clause)} is violated")
            return (
                self._next_in_pipeline(position)
                if self._context.coalition.compose
                else self._next_by_strategy(position)
            )

    def after_ending(self, position: PlayPosition, ending: PlayEnding) -> PlayEnding:
        """The ending, or `lost` if moves made after it have broken one of the coalition's clauses."""
        with self._lock:
            arena, state = self._context.arena, position.state
            if broken := violated(state, arena.clause_monitors) or unmet(state, arena.floors):
                return PlayEnding("lost", f"{ending.reason}, but {quoted(broken.clause)} was then broken by a move")
            return ending

    def call(self, position: PlayPosition, step: NextStep) -> Call:
        """The next step with the arguments that the pipeline gives it at this place. A strategy gives none."""
        pipeline = self._context.coalition.compose
        if not pipeline:
            return Call(tool=step.task)
        with self._lock:
            self._context.resources.restart()
            return pipeline.stages[position.stage][self._index_in_stage(position, step.task)]

    def advance(self, position: PlayPosition, move: Move, *, overtaken: bool = False) -> PlayPosition:
        """The position after a member's step or a move of the opposition. A `may_` fact that is not reported stays.

        A step is `overtaken` if the opposition has moved since it began, so it need not still be enabled.
        """
        with self._lock:
            action = self._allowed(position, move, overtaken)
            capability, changes = action.capability, self._explicit.seen_of(position.state, action, move.changes)
            values = capability.certain
            for fact, value in changes.items():
                stays = fact not in position.unvalued and (fact in position.state.facts) is value
                may = fact in (capability.may_set if value else capability.may_clear) or (
                    fact in position.unvalued and fact in action.uncertain
                )
                if not (values[fact] is value if fact in values else stays or may):
                    raise IllegalMove(f"{move.actor}'s {move.task} cannot leave {fact}() {str(value).lower()}")
            in_pipeline = self._context.coalition.compose and not action.opposing
            done = position.done | {self._index_in_stage(position, move.task)} if in_pipeline else None
            values |= changes
            position = _arrived(position, self._explicit.arrive(position.state, action, values), action, values)
        if done is None:
            return position
        if len(done) < len(self._context.stages[position.stage]):
            return replace(position, done=done)
        return replace(position, stage=position.stage + 1, done=frozenset())

    def after_failure(self, position: PlayPosition, move: Move, *, overtaken: bool = False) -> PlayPosition:
        """The position after a step that was charged but failed. `changes` holds what a person found it did change."""
        with self._lock:
            action = self._allowed(position, move, overtaken)
            if undeclared := sorted(set(move.changes).difference(action.changes, self.hidden)):
                raise IllegalMove(f"{move.actor}'s {move.task} cannot change {undeclared[0]}()")
            state = self._explicit.after_failure(position.state, action, move.changes)
            return _arrived(position, state, action, move.changes, failed=True)

    def after_other_call(self, position: PlayPosition, member: str, tool: str, cost: float = 0) -> PlayPosition:
        """The position after a member's call that is no step of the game, and still counts against its budgets."""
        moves = (*position.moves, PastMove(member, f"({tool})", {}, by_member=True, cost=exact(cost)))
        with self._lock:
            self._context.resources.restart()
            # Nobody owns it, but a rule may count its calls.
            if (action := self._context.arena.by_name.get((member, tool))) and not action.changes:
                return _arrived(position, self._explicit.arrive(position.state, action, {}), action, {})
            state = self._explicit.after_other_call(position.state, member)
            return replace(position, state=self._explicit.having_used(state, History(moves=moves)), moves=moves)

    def at_goal(self, position: PlayPosition) -> bool:
        with self._lock:
            return self._explicit.at_goal(position.state)

    def denial(self, position: PlayPosition, step: NextStep) -> str | None:
        """Why an owned step is not enabled, or None if it is."""
        with self._lock:
            self._context.resources.restart()
            return self._explicit.denial(position.state, self._context.arena.by_name[step])

    def in_reach(self, position: PlayPosition) -> bool:
        """Whether the coalition can force its goal from here, keeping its floors, shields and budgets.

        This and the next three are for a coalition with no pipeline. Each raises `Refused` past a limit of the prover.
        """
        return self._asking(position, WinningSet.holds)

    def distance(self, position: PlayPosition) -> int | None:
        """The steps to the goal, or None if it is out of reach. The first of `winning_steps` can always lower it."""
        return self._asking(position, WinningSet.distance)

    def keeps_goal_in_reach(self, position: PlayPosition, step: NextStep) -> bool:
        """Whether the step is its owner's and enabled, and the goal is in reach after each of its outcomes."""
        owned = self.owners.get(step.task) == step.owner
        return owned and self._asking(position, lambda winning, state: winning.keeps(state, step))

    def winning_steps(self, position: PlayPosition) -> list[WinningStep]:
        """The steps that keep the goal in reach, nearest first. There are none once it is reached."""

        def listed(winning: WinningSet, state: GameState) -> list[WinningStep]:
            owned = ((owner, task) for task, owner in self.owners.items())
            return [WinningStep(*one, winning.distance_by(state, one)) for one in owned if winning.keeps(state, one)]

        return sorted(self._asking(position, listed), key=lambda step: (step.distance, step.task))

    def changed(self, position: PlayPosition, change: TeamChange) -> "Playbook":
        """The playbook of the changed coalition, whose `start({})` is this position. It holds if its `prove` passes."""
        stages = self.coalition.compose.stages[position.stage :] if self.coalition.compose else ()
        left = [[call for place, call in enumerate(one) if place not in position.done] for one in stages[:1]]
        with self._lock:
            so_far = RunSoFar(position.given, position.moves, self.facts(position), [*left, *stages[1:]])
            program, history = regrouped(self._context.arena, change, so_far)
        book = Playbook(program, self.coalition.name, limits=self._context.resources.limits, history=history)
        book.start({})
        return book

    def prove(self) -> Proof:
        """Judges every gate from this playbook's start."""
        context = self._context
        return prove(self.program, self.coalition.name, limits=context.resources.limits, history=context.arena.history)

    def _asking(self, position: PlayPosition, question: Callable[[WinningSet, GameState], T]) -> T:
        with self._lock:
            resources = self._context.resources
            resources.restart()
            try:
                context, state = self._context.holding(position.state)
                return question(context.winning_set, state)
            except LIMIT_ERRORS as error:
                raise Refused(f"which steps still win is undecided: {resources.explain(error)}") from None

    def _allowed(self, position: PlayPosition, move: Move, overtaken: bool = False) -> Action:
        context = self._context
        context.resources.restart()
        action = context.arena.by_name.get((move.actor, move.task))
        if action is None:
            if move.actor in context.arena.members or move.actor in self.opposition:
                raise IllegalMove(f"{move.actor} has no capability {move.task}")
            raise IllegalMove(f"{move.actor} is neither a member of {context.coalition.name} nor of its opposition")
        if not action.opposing and self.owners.get(move.task) != move.actor:
            raise IllegalMove(f"{move.actor} does not own {move.task}")
        if not action.opposing and context.coalition.compose:
            waiting = self._waiting(position)
            if action.task not in (one.task for one in waiting.values()):
                raise IllegalMove(f"{move.task} is not a step that the pipeline is waiting for")
            action = waiting[self._index_in_stage(position, move.task)]
        # A pipeline's proof, and the sets of possible states, cover only steps that are enabled.
        if overtaken and not (context.coalition.compose or self.hidden):
            return action
        # A move that reads a fact with no value is one that the proof does not depend on.
        read = (
            (*action.reads, *(fact for shield in action.shields for fact in shield.reads)) if position.unvalued else ()
        )
        if position.unvalued.isdisjoint(read) and (denial := self._explicit.denial(position.state, action)):
            raise IllegalMove(f"{move.actor} cannot {move.task} here: {denial}")
        return action

    def _waiting(self, position: PlayPosition) -> dict[int, Action]:
        stage = self._context.stages[position.stage : position.stage + 1]
        return {place: step for steps in stage for place, step in enumerate(steps) if place not in position.done}

    def _index_in_stage(self, position: PlayPosition, task: str) -> int:
        """Of the waiting calls of one tool, the first that is enabled, or else the first."""
        places = {place: step for place, step in self._waiting(position).items() if step.task == task}
        enabled = (place for place, step in places.items() if self._explicit.enabled(position.state, step))
        return next(enabled, min(places)) if len(places) > 1 else min(places)

    def _next_in_pipeline(self, position: PlayPosition) -> NextStep | PlayEnding:
        waiting, state = list(self._waiting(position).values()), position.state
        for step in waiting:
            if self._explicit.enabled(state, step):
                return NextStep(step.actor, step.task)
        if waiting:
            reason = f"{waiting[0].task} is not enabled, as {self._explicit.denial(state, waiting[0])}"
            stall = Obligation(kind="stall", reason=f"the pipeline stalled: {reason}")
            return self._end(self._explicit.after_waiting(state), "stalled", reason, stall)
        if self._explicit.at_goal(state):
            return self._end(state, "completed", "the pipeline is complete and the goal holds")
        goal = self._context.coalition.ensure
        reason = f"the pipeline completed without {quoted(show(goal.condition))}"
        return self._end(state, "completed", reason, Obligation(kind="goal", reason=reason, span=goal.span))

    def _next_by_strategy(self, position: PlayPosition) -> NextStep | PlayEnding:
        if self._explicit.at_goal(position.state):
            return self._end(position.state, "won", "the goal holds")
        try:
            context, state = self._context.holding(position.state)
            step = next(filter(None, (game.step_at(state) for game in self._games(context))), None)
        except LIMIT_ERRORS as error:
            return PlayEnding("lost", f"no step could be chosen: {self._context.resources.explain(error)}")
        if step and (denial := context.explicit.denial(state, step)):
            return PlayEnding("lost", f"the strategy needs {step.actor}'s {step.task}, but {denial}")
        return (
            NextStep(step.actor, step.task)
            if step
            else PlayEnding("lost", "from here the goal can no longer be ensured")
        )

    def _games(self, context: ProofContext) -> Iterator[SymbolicGame]:
        """The strategy's game, then one solved for all states, since a failed step can leave the reachable ones."""
        yield context.strategy
        yield context.game(replace(context.keeping_all, from_start=False))

    def _end(
        self, state: GameState, kind: Literal["won", "completed", "stalled"], reason: str, *due: Obligation
    ) -> PlayEnding:
        if floor := unmet(state, self._context.arena.floors):
            return PlayEnding("lost", f"{reason}, but {quoted(floor.clause)} is still unmet")
        if shield := unmet(state, self._context.arena.shields):
            owed = f"the run ended with {quoted(shield.clause)} still unmet"
            due = (*due, Obligation(kind="liveness", reason=owed, span=shield.clause.span))
        return PlayEnding(kind, reason, due)


def _arrived(
    position: PlayPosition, state: GameState, action: Action, values: Mapping[str, bool], *, failed: bool = False
) -> PlayPosition:
    cost = exact(action.capability.cost)
    move = PastMove(action.actor, action.task, dict(values), not action.opposing, failed, cost)
    return replace(position, state=state, unvalued=position.unvalued.difference(values), moves=(*position.moves, move))
