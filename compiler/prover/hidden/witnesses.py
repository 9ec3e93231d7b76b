"""Turns a trace of what the members saw into one play that fits it, with its silent moves and its hidden values.

Each group is followed on its own, keeping for each of its states one way in which it came about. At the end, a state is
chosen that shows why the play is lost, if one does.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from ..game import Action, GameState, Prop, holds, negate
from ..results import Move, Possible, Trace
from .arena import HiddenArena, KnownAction
from .groups import Group
from .local import LocalState

# A group with more states than this is shown one fact at a time.
_MAX_SHOWN = 16


class _Way(NamedTuple):
    """How a state came about: after this many seen `moves`, by the `silent` move or else by the last of them."""

    state: LocalState
    moves: int
    silent: Action | None = None
    earlier: "_Way | None" = None


def with_silent_moves(
    arena: HiddenArena, trace: Trace, states: Sequence[GameState], actions: Sequence[Action]
) -> Trace:
    """`states` holds the start, and the state after each of the trace's moves."""
    touched = {group for action in actions if isinstance(action, KnownAction) for group in action.updates}
    groups = [group for group in arena.groups if group.explored_sets or group in touched]
    ends = {group: _ways(group, states, actions) for group in groups}
    happened: dict[tuple[int, bool], list[tuple[Action | None, dict[str, bool]]]] = {}
    for group, last in _chosen(arena, states[-1], ends).items():
        for way in _in_order(last):
            before = group.local.values(way.earlier.state) if way.earlier else {}
            changes = {fact: one for fact, one in group.local.values(way.state).items() if before.get(fact) is not one}
            happened.setdefault((way.moves, bool(way.silent)), []).append((way.silent, changes))

    def hidden_changes(index: int) -> dict[str, bool]:
        return {fact: one for _, changes in happened.get((index, False), ()) for fact, one in changes.items()}

    thought = list(_thought_possible(arena, groups, states))
    moves: list[Move] = []
    loops_to = None
    for index, (move, action) in enumerate(zip(trace.moves, actions, strict=True)):
        loops_to = len(moves) if index == trace.loops_to else loops_to
        for silent, changes in happened.get((index, True), ()):
            assert silent is not None
            moves.append(Move(actor=silent.actor, task=silent.task, opposing=True, changes=changes, silent=True))
        if action is not arena.waiting:
            seen = {fact: value for fact, value in move.changes.items() if fact not in arena.hidden}
            changes = dict(sorted((seen | hidden_changes(index + 1)).items()))
            shown = {
                fact: _only_value(arena, states[index + 1], fact) for fact in action.uncertain if fact in arena.hidden
            }
            moves.append(replace(move, changes=changes, revealed=shown, possible=thought[index + 1]))
    seen = {fact: fact in states[0].facts for group in groups for fact in group.reads if isinstance(fact, str)}
    start = dict(sorted({**trace.start, **seen, **hidden_changes(0)}.items()))
    return replace(trace, start=start, moves=tuple(moves), loops_to=loops_to, possible=thought[0])


def _ways(group: Group, states: Sequence[GameState], actions: Sequence[Action]) -> dict[LocalState, _Way]:
    """A way to each state that is possible just after the last move."""
    local, ask = group.local, partial(holds, facts=states[0].facts, slot_values=states[0].slot_values)
    ways = {(seen := local.watched(one, ask)): _Way(seen, 0) for one in sorted(group.sets[0].seen)}
    for index, (action, before, after) in enumerate(zip(actions, states, states[1:], strict=False)):
        for state, origin in local.grown(ways, ask).items() if local.silent else ():
            if origin:
                ways[state] = _Way(state, index, origin[1], ways[origin[0]])
        during = partial(holds, facts=after.facts, slot_values=before.slot_values)
        ask = partial(holds, facts=after.facts, slot_values=after.slot_values)
        update = action.updates.get(group) if isinstance(action, KnownAction) else None
        possible, following = group.sets[after.slot_values[group.slot]].seen, {}
        for state, way in ways.items():
            if update is None or local.holds(update.narrowing, state, during):
                for landed in local.successors(state, update.action, during) if update else [state]:
                    if (seen := local.watched(landed, ask, moved=bool(update))) in possible and seen not in following:
                        following[seen] = way if seen == state else _Way(seen, index + 1, None, way)
        ways = following
    return ways


def _chosen(arena: HiddenArena, end: GameState, ends: Mapping[Group, Mapping[LocalState, _Way]]) -> dict[Group, _Way]:
    """A last state of each group. Together they violate a clause, or else miss the goal or leave a clause unmet."""
    conditions = [arena.conditions_of(monitor) for monitor in arena.summaries]
    faults: list[Prop] = [*(kept for kept, _ in conditions), arena.declared_goal, *(met for _, met in conditions)]
    wanted = next((one for one in map(negate, faults) if holds(arena.just_after.possibly(one), *end)), True)
    chosen = {}
    for group, ways in ends.items():
        fitting = (one for one in ways if holds(arena.just_after.possibly(group.local.given(wanted, one)), *end))
        state = next(fitting)
        wanted, chosen[group] = group.local.given(wanted, state), ways[state]
    return chosen


def _in_order(last: _Way | None) -> list[_Way]:
    ways = []
    while last is not None:
        ways.append(last)
        last = last.earlier
    return ways[::-1]


def _only_value(arena: HiddenArena, state: GameState, fact: str) -> bool:
    group = arena.group_of[fact]
    return group.local.values(min(group.sets[state.slot_values[group.slot]].seen))[fact]


def _thought_possible(
    arena: HiddenArena, groups: Sequence[Group], states: Sequence[GameState]
) -> Iterator[tuple[Possible, ...]]:
    """At each state, the groups of which the members think otherwise than at the one before."""
    known: dict[Group, frozenset[LocalState]] = {}
    shown: dict[tuple[str, ...], Possible] = {}
    for state in states:
        news: list[Possible] = []
        over = state is states[-1] and holds(arena.goal, *state)
        for group in groups:
            found = group.sets[state.slot_values[group.slot]]
            if group.local.facts and known.get(group) != (possible := found.seen if over else found.grown):
                known[group] = possible
                news += (one for one in _described(group, possible) if shown.get(one.facts) != one)
        shown |= {one.facts: one for one in news}
        yield tuple(news)


def _described(group: Group, states: frozenset[LocalState]) -> list[Possible]:
    facts = tuple(group.local.facts)
    rows = sorted({tuple(group.local.values(state).values()) for state in states})
    if 2 ** len(facts) <= _MAX_SHOWN:
        return [Possible(facts=facts, values=tuple(rows))]
    return [
        Possible(facts=(fact,), values=tuple(sorted({(row[index],) for row in rows})))
        for index, fact in enumerate(facts)
    ]
