from itertools import combinations, product

import pytest

from cc2.arith.bridges import executable, repair_for_inability
from cc2.arith.deontic import Modality, Norm
from cc2.arith.epistemic import common
from cc2.arith.govern import HUMAN
from cc2.arith.strategic import Game, can_ensure, force, maintain, reach
from tests.arith.generators import AGENTS, claim, model
from tests.arith.laws import coin, law, subset

STATES = frozenset(range(4))
SETS = [frozenset(chosen) for size in range(5) for chosen in combinations(STATES, size)]


def arena(rng, agents=AGENTS):
    """A game, and each state's successors."""
    moves = {(state, agent): range(rng.randint(1, 2)) for state in STATES for agent in agents}
    table = {
        state: {joint: rng.randrange(4) for joint in product(*(moves[state, agent] for agent in agents))}
        for state in STATES
    }
    game = Game(agents, tuple(STATES), lambda *key: moves[key], lambda state, joint: table[state][joint])
    return game, {state: set(row.values()) for state, row in table.items()}


def contest(rng, chance=0.5):
    return arena(rng)[0], subset(rng, AGENTS), subset(rng, STATES, chance)


@law()
def test_S1_all_can_force_true_and_none_false(rng):
    game, team, _ = contest(rng)
    assert force(game, team, STATES) == STATES
    assert not force(game, team, frozenset())


@law(True, False)
def test_S2_more_members_keep_ability(rng):
    game, team, goal = contest(rng)
    few, many = force(game, team, goal), force(game, team | subset(rng, AGENTS), goal)
    assert few <= many
    return few == many


@law(True, False)
def test_S3_a_weaker_goal_keeps_ability(rng):
    game, team, goal = contest(rng)
    hard, easy = force(game, team, goal), force(game, team, goal | subset(rng, STATES))
    assert hard <= easy
    return hard == easy


@law(True, False)
def test_S4_disjoint_coalitions_add_their_abilities(rng):
    game, team, goal = contest(rng, 0.7)
    others, theirs = subset(rng, AGENTS, 0.7) - team, subset(rng, STATES, 0.7)
    both = force(game, team, goal) & force(game, others, theirs)
    assert both <= force(game, team | others, goal & theirs)
    return bool(both)


@law(True, False)
def test_S5_a_coalition_and_its_complement_cannot_force_opposites(rng):
    game, team, goal = contest(rng)
    ours, theirs = force(game, team, goal), force(game, set(AGENTS) - team, STATES - goal)
    assert not ours & theirs
    return bool(ours and theirs)


@law(True, False, trials=80)
def test_S6_maintain_is_the_greatest_fixpoint(rng):
    game, team, safe = contest(rng, 0.7)
    fixpoints = [states for states in SETS if states == safe & force(game, team, states)]
    assert maintain(game, team, safe) == max(fixpoints, key=len)
    return len(fixpoints) > 1


@law(True, False, trials=80)
def test_S7_reach_is_the_least_fixpoint(rng):
    game, team, goal = contest(rng, 0.3)
    fixpoints = [states for states in SETS if states == goal | force(game, team, states)]
    assert reach(game, team, goal) == min(fixpoints, key=len)
    return len(fixpoints) > 1


@law(True, False)
def test_S8_the_grand_coalition_forces_whatever_some_successor_has(rng):
    (game, successors), goal = arena(rng), subset(rng, STATES, 0.3)
    forced = force(game, AGENTS, goal)
    assert forced == {state for state in STATES if successors[state] & goal}
    return 0 in forced


@law(True, False)
def test_SB1_with_one_agent_reach_is_graph_reachability(rng):
    (game, successors), goal = arena(rng, ("a",)), subset(rng, STATES, 0.3)
    visited = {0}
    for _ in STATES:
        visited = visited.union(*(successors[state] for state in visited))
    assert can_ensure(game, ["a"], goal, 0) == bool(visited & goal)
    return bool(visited & goal)


@law(None, HUMAN, "recruit")
def test_SB2_an_obligation_without_ability_escalates(rng):
    game, team, goal = contest(rng, 0.3)
    duty = Norm("ship", Modality.OBLIGATORY, repair=Norm("recruit", Modality.OBLIGATORY) if coin(rng) else None)
    repair = repair_for_inability(duty, game, team, goal, 0)
    assert repair == (None if 0 in reach(game, team, goal) else "recruit" if duty.repair else HUMAN)
    return repair


@law(*product([True, False], repeat=2))
def test_SB3_executable_means_able_and_commonly_known(rng):
    (game, team, goal), knowledge = contest(rng, 0.3), model(rng)
    plan = claim(rng, knowledge, 0.85)
    able, known = 0 in reach(game, team, goal), common(knowledge, team, plan)
    assert executable(game, team, goal, 0, knowledge=knowledge, plan=plan) == (able and known)
    return able, known


def test_a_stuck_agent_or_a_stranger_is_an_error_not_a_win():
    game = Game(("a", "b"), ("s",), lambda _, agent: ["go"] if agent == "a" else [], lambda state, _: state)
    with pytest.raises(ValueError, match="no move in state 's'"):
        force(game, ["a"], frozenset())
    with pytest.raises(ValueError, match="not agents of this game: z"):
        force(game, ["z"], frozenset())
