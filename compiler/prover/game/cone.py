"""The part of an arena that can bear on a verdict. Moves outside it change nothing that anyone in it reads."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cc2.compiler.model.expressions import facts_in

from .actions import Action
from .arena import Arena
from .automata import ANY_MOVE, Automaton
from .propositions import Variable


@dataclass(frozen=True, kw_only=True)
class Cone:
    """`counts_moves` is set when a `next` makes every move matter, even one that changes nothing."""

    actions: tuple[Action, ...]
    facts: tuple[str, ...]
    slots: frozenset[int]
    watching: tuple[Automaton, ...]
    counts_moves: bool


def cone_of(arena: Arena, steps: Sequence[Action] = ()) -> Cone:
    """All that the goal, the coalition's formulas, its members' own and these steps depend on."""
    writers = _writers(arena.actions)
    chosen: set[Action] = set()
    seen: set[Variable] = set()
    watching: set[Automaton] = set()
    shielded: set[str] = set()
    counts_moves = False
    pending: list[Action | Automaton | Variable] = [*facts_in(arena.coalition.ensure.condition), *arena.kept, *steps]
    # Among the cone's actions, a step with written arguments is represented by its plain action.
    pending += [arena.by_name[step.actor, step.task] for step in steps]
    for rule in arena.own_rules:
        pending += [one if ANY_MOVE in one.tests else one.slot for one in rule.in_play]
    while pending:
        item = pending.pop()
        if isinstance(item, Action):
            if item not in chosen:
                chosen.add(item)
                pending += item.reads
                pending += () if item.actor in shielded else item.shields
                shielded.add(item.actor)
        elif isinstance(item, Automaton):
            watching.add(item)
            pending += item.reads
            if item.counts_moves and not counts_moves:
                counts_moves = True
                pending += arena.actions
        elif item not in seen:
            seen.add(item)
            pending += writers.get(item, ())
    return Cone(
        actions=tuple(action for action in arena.actions if action in chosen),
        facts=tuple(sorted(item for item in seen if isinstance(item, str))),
        slots=frozenset(item for item in seen if isinstance(item, int)),
        watching=tuple(monitor for monitor in arena.watching if monitor in watching),
        counts_moves=counts_moves,
    )


def _writers(actions: Iterable[Action]) -> dict[Variable, list[Action]]:
    """Using up one's own budget gains nobody anything, so it does not count as writing."""
    writers: dict[Variable, list[Action]] = defaultdict(list)
    for action in actions:
        slots = [counter.slot for counter in action.counters if counter.enables]
        written: list[Variable] = [*action.changes, *slots, *(watcher.slot for watcher in action.seen_by)]
        for variable in written:
            writers[variable].append(action)
    return writers
