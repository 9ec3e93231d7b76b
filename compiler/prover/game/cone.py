"""Cone-of-influence reduction: the part of an arena that can affect a verdict.

It starts from what the goal and the clauses read, adds each action that writes one of those variables, then what those
actions read, and so on. An action outside the cone changes nothing that is read inside it, so dropping it is sound.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cc2.compiler.semantics import facts_in

from .actions import Action
from .arena import Arena
from .automata import ANY_MOVE, Automaton
from .propositions import Variable, variables


@dataclass(frozen=True, kw_only=True)
class Cone:
    """The relevant actions and variables. `counts_moves` is set when a `next` makes every move relevant."""

    actions: tuple[Action, ...]
    facts: tuple[str, ...]
    slots: frozenset[int]
    state_monitors: tuple[Automaton, ...]
    counts_moves: bool


def cone_of(arena: Arena, steps: Sequence[Action] = ()) -> Cone:
    """All that the goal, the coalition's formulas, its members' own and these steps depend on."""
    writers = _writers(arena.actions)
    monitor_in = {monitor.slot: monitor for monitor in arena.state_monitors}
    chosen: set[Action] = set()
    seen: set[Variable] = set()
    state_monitors: set[Automaton] = set()
    shielded: set[str] = set()
    counts_moves = False
    pending: list[Action | Automaton | Variable] = [
        *facts_in(arena.coalition.ensure.condition),
        *variables(arena.goal),
        *arena.clause_monitors,
        *arena.always_relevant,
        *steps,
    ]
    # Among the cone's actions, a step with written arguments is represented by its plain action.
    pending += [arena.by_name[step.actor, step.task] for step in steps]
    for rule in arena.member_rules:
        pending += [one if ANY_MOVE in one.tests else one.slot for one in rule.active_monitors]
    while pending:
        item = pending.pop()
        if isinstance(item, Action):
            if item not in chosen:
                chosen.add(item)
                pending += item.reads
                pending += () if item.actor in shielded else item.shields
                shielded.add(item.actor)
        elif isinstance(item, Automaton):
            state_monitors.add(item)
            pending += item.reads
            if item.counts_moves and not counts_moves:
                counts_moves = True
                pending += arena.actions
        elif item not in seen:
            seen.add(item)
            pending += writers.get(item, ())
            pending += [monitor_in[item]] if isinstance(item, int) and item in monitor_in else []
    return Cone(
        actions=tuple(action for action in arena.actions if action in chosen),
        facts=tuple(sorted(item for item in seen if isinstance(item, str))),
        slots=frozenset(item for item in seen if isinstance(item, int)),
        state_monitors=tuple(monitor for monitor in arena.state_monitors if monitor in state_monitors),
        counts_moves=counts_moves,
    )


def _writers(actions: Iterable[Action]) -> dict[Variable, list[Action]]:
    """The actions that write each variable. Using up one's own budget enables nothing, so it does not count."""
    writers: dict[Variable, list[Action]] = defaultdict(list)
    for action in actions:
        slots = [counter.slot for counter in action.counters if counter.enables]
        written: list[Variable] = [*action.changes, *slots, *(call_monitor.slot for call_monitor in action.seen_by)]
        for variable in written:
            writers[variable].append(action)
    return writers
