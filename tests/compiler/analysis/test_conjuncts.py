"""Implication is judged demand by demand, so a floor's demands must add up to exactly the floor."""

import itertools
import random

from cc2.arith.supervision import TraceOutcome, monitor
from cc2.compiler.analysis.conjuncts import conjuncts_of
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Clause
from cc2.compiler.prover.game.lowering import Lowering
from cc2.compiler.prover.game.propositions import holds
from cc2.compiler.semantics.formulas import watched_formula
from cc2.compiler.semantics.printing import show

READING = Lowering(knows=bool, check=lambda: None)
RANK = [TraceOutcome.SATISFIED, TraceOutcome.ESCALATE, TraceOutcome.VIOLATED]
STATES = [set(), {"p"}, {"q"}, {"p", "q"}]
TRACES = [trace for length in range(3) for trace in itertools.product(STATES, repeat=length)]


def formula(rng, depth):
    if not depth or rng.random() < 0.2:
        return rng.choice([ex.Fact("p"), ex.Fact("q"), ex.TRUE, ex.FALSE])
    left, right = formula(rng, depth - 1), formula(rng, depth - 1)
    split = [ex.Conjunction((left, right)), ex.Negation(ex.Disjunction((left, right))), ex.TemporalAlways(left)]
    others = [
        ex.Negation(left),
        ex.TemporalEventually(left),
        ex.TemporalNext(left),
        ex.TemporalUntil(left, right),
        ex.Implies(left, right),
    ]
    return rng.choice(rng.choice([split, others]))


def worst(formulas, trace):
    states = [lambda leaf, state=state: holds(READING.can_be(True, leaf.condition), state) for state in trace]
    return max((monitor(each, states).outcome for each in formulas), key=RANK.index)


def test_the_demands_of_a_floor_forbid_and_owe_just_what_it_does():
    for seed in range(1000):
        floor = Clause(kind="floor", condition=formula(random.Random(seed), 3), on=("pay",))
        parts = [demand.formula for demand in conjuncts_of([floor])]
        for trace in TRACES:
            assert worst(parts, trace) is worst([watched_formula(floor)], trace), (show(floor.condition), trace)
