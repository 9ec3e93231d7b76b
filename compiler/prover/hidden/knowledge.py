"""What the members think possible in one state of the game, in the program's own terms, for the gate to judge on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from cc2.arith import temporal
from cc2.compiler.semantics import Rule

from ..game import ActionFactory, Automaton, GameState
from .arena import HiddenArena

# A residual of a part of a clause, with values that the hidden facts of that part can have along with it.
ResidualCase: TypeAlias = tuple[temporal.Formula, Mapping[str, bool]]


class MemberKnowledge(NamedTuple):
    """`groups` holds the values that each independent group of hidden facts can have.

    `residuals` has every case of each of one member's shields and floors whose memory is hidden.
    """

    groups: Sequence[Sequence[Mapping[str, bool]]]
    residuals: Mapping[Rule, Sequence[ResidualCase]]


def knowledge_of(arena: HiddenArena, factory: ActionFactory, state: GameState, member: str) -> MemberKnowledge:
    monitors = dict(factory.of_actor(member, member=True).monitors)
    for monitor in arena.declared_clause_monitors:
        rule = Rule(clause=monitor.clause, holder_kind="coalition", holder=arena.coalition.name)
        monitors[rule] = [*monitors.get(rule, ()), monitor]
    groups = (
        {tuple(group.local.values(one).items()) for one in group.sets[state.slot_values[group.slot]].seen}
        for group in arena.groups
        if group.local.facts
    )
    return MemberKnowledge(
        [list(map(dict, sorted(rows))) for rows in groups],
        {
            rule: [case for monitor in found for case in _cases(arena, state, monitor)]
            for rule, found in monitors.items()
            if any(one in arena.summaries or one.slot in arena.group_of for one in found)
        },
    )


def _cases(arena: HiddenArena, state: GameState, monitor: Automaton) -> Iterator[ResidualCase]:
    number = state.slot_values[monitor.slot]
    if (group := arena.group_of.get(monitor.slot)) is not None:
        for one in sorted(group.sets[state.slot_values[group.slot]].seen):
            yield monitor.residuals[one[group.local.index[monitor.slot]]], group.local.values(one)
    elif summary := arena.summaries.get(monitor):
        yield temporal.FALSE if summary.violated(number) else monitor.formula, {}
    else:
        yield monitor.residuals[number], {}
