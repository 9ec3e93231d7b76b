"""Plays of a solved game: how the opposition wins one, and samples of how the coalition does."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass

from cc2.compiler.model.plans import Clause

from ..game.actions import Action
from ..game.explicit import ExplicitGame, GameState, unmet, violated
from ..quoting import quoted
from ..results import Trace
from .games import Round, SymbolicGame
from .traces import Attractor, TraceBuilder, confirm

_SAMPLE_INTERRUPTIONS = 3
_LONGEST_LINE = 10_000
_AIMLESS_STEPS = 20


@dataclass(frozen=True)
class LosingPlay:
    """`clause` is the shield or floor on which the game is lost, if it is lost on one."""

    trace: Trace
    clause: Clause | None = None


def losing_play(
    game: SymbolicGame, guide: SymbolicGame, semantics: ExplicitGame, start: Mapping[str, bool]
) -> LosingPlay:
    """The opposition wins a lost game against a coalition that does its best, by the strategy of an easier one."""
    walk = TraceBuilder(game.model, semantics, start)
    rounds = [Round(game.lost, game.opposition.drawn_into(game.lost, game.live)), *game.rounds]
    pulls = [Attractor(game.opposition, one.hopeless, game.live) for one in rounds]
    seen: dict[GameState, int] = {}
    aimless = 0
    while True:
        # Each pull may land where an earlier round already has the coalition losing.
        level = len(rounds)
        while (earlier := bisect_left(rounds, True, hi=level, key=lambda one: walk.within(one.losing))) < level:
            level = earlier
            pulls[level].follow(walk)
        confirm(level < len(rounds))
        if line := _defeat(game, walk):
            return line
        if walk.state in seen:
            return LosingPlay(
                walk.trace("this can repeat for ever without reaching the goal", loops_to=seen[walk.state])
            )
        seen[walk.state] = len(walk.moves)
        step = guide.step_at(walk.point)
        step = step if step and semantics.enabled(walk.state, step) else None
        aimless += step is None
        step = step or _any_useful_step(game, walk)
        if step is None:
            return LosingPlay(walk.trace(_why_stuck(game, walk)))
        if aimless > _AIMLESS_STEPS or len(walk.moves) > _LONGEST_LINE:
            return LosingPlay(
                walk.trace("from here the opposition can keep the goal out of reach, whatever the members do")
            )
        if step.uncertain:
            confirm(walk.play_into(game.lost, step) or walk.play_into(rounds[level].losing, step))
        else:
            walk.play(step, {})


def sample_plays(game: SymbolicGame, semantics: ExplicitGame) -> tuple[Trace, ...]:
    """The strategy left alone, and then, if the opposition can change anything, against a few of its moves."""
    alone = _sample(game, semantics, 0)
    harassed = _sample(game, semantics, _SAMPLE_INTERRUPTIONS) if game.model.opposing else alone
    return (alone,) if harassed == alone else (alone, harassed)


def _sample(game: SymbolicGame, semantics: ExplicitGame, interruptions: int) -> Trace:
    walk = TraceBuilder(game.model, semantics, {})
    used: set[Action] = set()
    while not semantics.at_goal(walk.state):
        if len(walk.moves) > _LONGEST_LINE:
            return walk.trace("the strategy goes on from here")
        moves = game.model.opposing if len(used) < interruptions else ()
        if move := next((move for move in moves if move not in used and _changes_something(walk, move)), None):
            used.add(move)
            walk.play(move, _boldest(move))
        else:
            walk.play(confirm(game.step_at(walk.point)), {})
    confirm(not violated(walk.state, game.terms.keep) and not unmet(walk.state, game.terms.meet))
    return walk.trace("the goal holds")


def _defeat(game: SymbolicGame, walk: TraceBuilder) -> LosingPlay | None:
    if monitor := violated(walk.state, game.terms.keep):
        return LosingPlay(walk.trace(f"{quoted(monitor.clause)} is violated"), monitor.clause)
    if not walk.semantics.at_goal(walk.state):
        return None
    monitor = confirm(unmet(walk.state, game.terms.meet))
    return LosingPlay(walk.trace(f"the goal holds with {quoted(monitor.clause)} still unmet"), monitor.clause)


def _any_useful_step(game: SymbolicGame, walk: TraceBuilder) -> Action | None:
    """Where even the guide sees no way, a step that changes something, and a new one before a repeated one."""
    played = {(move.actor, move.task) for move in walk.moves}
    useful = [step for step in game.terms.steps if _changes_something(walk, step)]
    return min(useful, key=lambda step: ((step.actor, step.task) in played, game.model.order.depth(step)), default=None)


def _why_stuck(game: SymbolicGame, walk: TraceBuilder) -> str:
    """Names the first step that would have changed something, had it been enabled."""
    ending = "no step that the members can take brings the goal nearer"
    for step in sorted(game.terms.steps, key=game.model.order.depth):
        if _would_change(walk, step):
            denial = confirm(walk.semantics.denial(walk.state, step))
            return f"{ending} ({step.actor} cannot {step.task}: {denial})"
    return ending


def _changes_something(walk: TraceBuilder, action: Action) -> bool:
    return _would_change(walk, action) and walk.semantics.enabled(walk.state, action)


def _would_change(walk: TraceBuilder, action: Action) -> bool:
    capability, facts = action.capability, walk.state.facts
    return not (
        facts.issuperset((*capability.sets, *capability.may_set))
        and facts.isdisjoint((*capability.clears, *capability.may_clear))
    )


def _boldest(action: Action) -> dict[str, bool]:
    return dict.fromkeys(action.capability.may_clear, False) | dict.fromkeys(action.capability.may_set, True)
