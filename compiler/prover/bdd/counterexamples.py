"""Extracts traces from a solved game: a counterexample from a lost one, and sample plays from a won one."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

from cc2.compiler.model import Clause

from ..game import Action, ExplicitGame, GameState, unmet, violated
from ..quoting import quoted
from ..results import Trace
from .diagrams import Diagram
from .games import Round, SymbolicGame
from .traces import Attractor, TraceBuilder, confirm

_SAMPLE_INTERRUPTIONS = 3
_MAX_PLAY_LENGTH = 10_000
_MAX_UNGUIDED_STEPS = 20


@dataclass(frozen=True)
class LosingPlay:
    """A play that the opposition wins. `clause` is the shield or floor on which it is lost, if any."""

    trace: Trace
    clause: Clause | None = None


def losing_play(
    game: SymbolicGame, guide: SymbolicGame, explicit: ExplicitGame, start: Mapping[str, bool]
) -> LosingPlay:
    """Plays the opposition's winning strategy against a coalition that follows `guide`, an easier game's strategy."""
    builder = TraceBuilder(game.model, explicit, start)
    rounds = [Round(game.lost, game.opposition.attractor(game.lost, game.live)), *game.losing_rounds()]
    attractors = [Attractor(game.opposition, one.lost_on_turn, game.live) for one in rounds]
    seen: dict[GameState, tuple[GameState, int]] = {}
    budgets = {budget.counter.slot for budget in game.model.arena.budgets}
    unguided = 0
    while True:
        # Following one attractor may lead to a state that was already lost in an earlier round.
        level = len(rounds)
        while (earlier := bisect_left(rounds, True, hi=level, key=lambda one: builder.within(one.losing))) < level:
            level = earlier
            attractors[level].follow(builder)
        confirm(level < len(rounds))
        if play := _defeat(game, builder):
            return play
        # A loop that only spends the budget is shown once, however large the budget is.
        slot_values = tuple(0 if slot in budgets else value for slot, value in enumerate(builder.state.slot_values))
        if (place := GameState(builder.state.facts, slot_values)) in seen:
            before, start_of_loop = seen[place]
            how_long = "for ever" if before == builder.state else "until the budget is used up,"
            ending = f"this can repeat {how_long} without reaching the goal"
            return LosingPlay(builder.trace(ending, loops_to=start_of_loop))
        seen[place] = builder.state, len(builder.moves)
        step = guide.step_at(builder.state)
        step = step if step and explicit.enabled(builder.state, step) else None
        unguided += step is None
        step = step or _any_useful_step(game, builder)
        if step is None:
            return LosingPlay(builder.trace(_why_stuck(game, builder)))
        if unguided > _MAX_UNGUIDED_STEPS or len(builder.moves) > _MAX_PLAY_LENGTH:
            return LosingPlay(
                builder.trace("from here the opposition can keep the goal out of reach, whatever the members do")
            )
        if step.fair:
            # The opposition cannot count on one outcome for ever, so the play shows the one that ends it, or success.
            if not any(builder.play_into(one.losing, step) for one in rounds[:level]):
                _play_success(builder, step, rounds[level].losing)
        elif step.uncertain:
            confirm(builder.play_into(game.lost, step) or builder.play_into(rounds[level].losing, step))
        else:
            builder.play(step, {})


def sample_plays(game: SymbolicGame, explicit: ExplicitGame) -> tuple[Trace, ...]:
    """Plays of the strategy: one unopposed and, if the opposition can change anything, one against a few moves."""
    alone = _sample(game, explicit, 0)
    opposed = _sample(game, explicit, _SAMPLE_INTERRUPTIONS) if game.model.opposing else alone
    return (alone,) if opposed == alone else (alone, opposed)


def _sample(game: SymbolicGame, explicit: ExplicitGame, interruptions: int) -> Trace:
    builder = TraceBuilder(game.model, explicit, {})
    used: set[Action] = set()
    while not explicit.at_goal(builder.state):
        if len(builder.moves) > _MAX_PLAY_LENGTH:
            return builder.trace("the strategy goes on from here")
        moves = game.model.opposing if len(used) < interruptions else ()
        if move := next((move for move in moves if move not in used and _changes_something(builder, move)), None):
            used.add(move)
            builder.play(move, _all_changes(move))
        else:
            step = confirm(game.step_in_play(builder.state))
            if step.fair:
                confirm(builder.play_into(game.nearer_than(builder.state), step))
            else:
                builder.play(step, {})
    confirm(not violated(builder.state, game.objective.keep) and not unmet(builder.state, game.objective.meet))
    return builder.trace("the goal holds")


def _play_success(builder: TraceBuilder, step: Action, target: Diagram) -> None:
    """Takes the step into the target, with all its `may_` changes if they lead there."""
    outcome = _all_changes(step)
    if target.eval(builder.model.point(builder.explicit.after(builder.state, step, outcome))):
        builder.play(step, outcome)
    else:
        confirm(builder.play_into(target, step))


def _defeat(game: SymbolicGame, builder: TraceBuilder) -> LosingPlay | None:
    if monitor := violated(builder.state, game.objective.keep):
        return LosingPlay(builder.trace(f"{quoted(monitor.clause)} is violated"), monitor.clause)
    if not builder.explicit.at_goal(builder.state):
        return None
    monitor = confirm(unmet(builder.state, game.objective.meet))
    return LosingPlay(builder.trace(f"the goal holds with {quoted(monitor.clause)} still unmet"), monitor.clause)


def _any_useful_step(game: SymbolicGame, builder: TraceBuilder) -> Action | None:
    """A step that changes something, for when the guide has none. One not yet played is preferred."""
    played = {(move.actor, move.task) for move in builder.moves}
    useful = [step for step in game.objective.steps if _changes_something(builder, step)]
    return min(useful, key=lambda step: ((step.actor, step.task) in played, game.model.order.depth(step)), default=None)


def _why_stuck(game: SymbolicGame, builder: TraceBuilder) -> str:
    """Names the first step that would have changed something, had it been enabled."""
    ending = "no step that the members can take brings the goal nearer"
    for step in sorted(game.objective.steps, key=game.model.order.depth):
        if builder.explicit.would_change(builder.state, step):
            denial = confirm(builder.explicit.denial(builder.state, step))
            return f"{ending} ({step.actor} cannot {step.task}: {denial})"
    return ending


def _changes_something(builder: TraceBuilder, action: Action) -> bool:
    return builder.explicit.would_change(builder.state, action) and builder.explicit.enabled(builder.state, action)


def _all_changes(action: Action) -> dict[str, bool]:
    return dict.fromkeys(action.capability.may_clear, False) | dict.fromkeys(action.capability.may_set, True)
