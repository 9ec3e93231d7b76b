import os
import subprocess
import sys
from functools import reduce
from itertools import combinations

from cc2.arith.lasso import holds_on_lasso
from cc2.arith.supervision import Spec, TraceOutcome, guard, monitor, supervise
from cc2.arith.temporal import (
    FALSE,
    TRUE,
    Always,
    And,
    Atom,
    Eventually,
    Next,
    Not,
    Or,
    Until,
    close,
    conjunction,
    disjunction,
    negation,
    progress,
)
from tests.arith.generators import ATOMS, formula, trace
from tests.arith.laws import law

P, Q, R = map(Atom, ATOMS)
STATES = [frozenset(atoms) for size in range(4) for atoms in combinations(ATOMS, size)]


def met(spec, states):
    return close(reduce(progress, states, spec))


def directly(spec, states):
    """The finite-trace meaning, by quantifying over positions instead of progressing."""
    suffixes = [states[start:] for start in range(len(states))]
    match spec:
        case Atom(key):
            return bool(states) and states[0](key)
        case Not(operand):
            return not directly(operand, states)
        case And(operands):
            return all(directly(operand, states) for operand in operands)
        case Or(operands):
            return any(directly(operand, states) for operand in operands)
        case Next(operand):
            return bool(states) and directly(operand, states[1:])
        case Always(operand):
            return all(directly(operand, suffix) for suffix in suffixes)
        case Eventually(operand):
            return any(directly(operand, suffix) for suffix in suffixes)
        case Until(left, right):
            return any(
                directly(right, suffix) and all(directly(left, earlier) for earlier in suffixes[:position])
                for position, suffix in enumerate(suffixes)
            )


def residuals(spec, most):
    seen, pending = {spec}, [spec]
    while pending and len(seen) <= most:
        current = pending.pop()
        found = {progress(current, state.__contains__) for state in STATES} - seen
        seen |= found
        pending += found
    return seen


@law(True, False)
def test_T1_always_and_eventually_are_idempotent(rng):
    f, states = formula(rng, 2), trace(rng)
    assert met(Always(Always(f)), states) == met(Always(f), states)
    assert met(Eventually(Eventually(f)), states) == met(Eventually(f), states)
    return met(Always(f), states)


@law(True, False)
def test_T2_always_and_eventually_are_dual(rng):
    f, states = formula(rng, 2), trace(rng)
    assert met(Not(Always(f)), states) == met(Eventually(Not(f)), states)
    assert met(Not(Eventually(f)), states) == met(Always(Not(f)), states)
    return met(Always(f), states)


@law(True, False)
def test_T3_and_and_or_commute_and_are_idempotent(rng):
    f, g, states = formula(rng, 2), formula(rng, 2), trace(rng)
    for kind, join in ((And, conjunction), (Or, disjunction)):
        assert met(kind((f, g)), states) == met(kind((g, f)), states) == met(join(g, f), states)
        assert met(kind((f, f)), states) == met(f, states)
        assert join(f, g) == join(g, f, g)
    return met(f, states)


@law(True, False, trials=1000)
def test_T4_monitoring_equals_direct_evaluation(rng):
    f, states = formula(rng, 4), trace(rng, shortest=0)
    expected = directly(f, states)
    assert met(f, states) == expected
    assert (monitor(f, states).outcome is TraceOutcome.SATISFIED) == expected
    return expected


@law(True, False)
def test_T5_safety_fails_on_a_finite_witness_and_liveness_never_early(rng):
    states = trace(rng)
    safety = monitor(Always(P), states)
    assert (safety.outcome is TraceOutcome.VIOLATED) == (not all(holds("p") for holds in states))
    if safety.outcome is TraceOutcome.VIOLATED:
        assert monitor(Always(P), states[: safety.step + 1] + trace(rng)) == safety
    assert monitor(Eventually(P), states).outcome is not TraceOutcome.VIOLATED
    return safety.outcome is TraceOutcome.VIOLATED


@law(True, False)
def test_T6_always_distributes_over_and_and_eventually_over_or(rng):
    f, g, states = formula(rng, 2), formula(rng, 2), trace(rng)
    assert met(Always(And((f, g))), states) == met(And((Always(f), Always(g))), states)
    assert met(Eventually(Or((f, g))), states) == met(Or((Eventually(f), Eventually(g))), states)
    return met(Always(And((f, g))), states)


@law(True, False)
def test_T7_until_unfolds(rng):
    f, g, states = formula(rng, 2), formula(rng, 2), trace(rng)
    assert met(Until(f, g), states) == met(Or((g, And((f, Next(Until(f, g)))))), states)
    return met(Until(f, g), states)


@law("always", "sometimes", "never")
def test_T8_a_lasso_is_judged_by_its_loop_and_its_unrolling(rng):
    stem, loop = trace(rng, 0, 3), trace(rng, 1, 3)
    in_loop = [holds("p") for holds in loop]
    assert holds_on_lasso(Always(Eventually(P)), stem, loop) == any(in_loop)
    assert holds_on_lasso(Eventually(Always(P)), stem, loop) == all(in_loop)
    for f in (Always(Or((P, R))), Eventually(And((P, Next(Q)))), Until(P, Q)):
        assert holds_on_lasso(f, stem, loop) == met(f, stem + loop * 3)
    return "always" if all(in_loop) else "sometimes" if any(in_loop) else "never"


@law(True, False)
def test_TB1_the_guard_prunes_a_violating_next_state(rng):
    now, candidates = rng.choice(STATES), rng.sample(STATES, 4)
    residual = progress(Always(Or((Not(P), Next(Q)))), now.__contains__)
    kept = guard(residual, candidates)
    assert list(kept) == [state for state in candidates if "p" not in now or "q" in state]
    return len(kept) < len(candidates)


@law(TraceOutcome.SATISFIED, TraceOutcome.ESCALATE)
def test_TB2_unmet_liveness_escalates_at_the_horizon(rng):
    states = trace(rng)
    [(_, report)] = supervise([Spec("done", Eventually(And((P, Q))))], states)
    done = any(holds("p") and holds("q") for holds in states)
    assert report.outcome is (TraceOutcome.SATISFIED if done else TraceOutcome.ESCALATE)
    assert (report.step is None) != done
    return report.outcome


@law(None, 0, 1, 2)
def test_TB3_a_violation_is_reported_with_its_step(rng):
    states = trace(rng)
    [(_, report)] = supervise([Spec("safe", Always(P))], states)
    assert report.step == next((step for step, holds in enumerate(states) if not holds("p")), None)
    return report.step


@law(trials=100)
def test_a_formula_has_finitely_many_residuals(rng):
    assert len(residuals(formula(rng, 3), most=200)) <= 200


def test_residuals_that_plain_rewriting_would_grow_stay_few():
    assert len(residuals(Until(Eventually(P), Always(Q)), most=20)) <= 20
    assert len(residuals(Not(Until(Always(Eventually(P)), Until(Eventually(Q), Always(R)))), most=40)) <= 40


def test_many_obligations_do_not_multiply_out():
    spec = conjunction(*(Always(Or((Eventually(Atom(("a", i))), Eventually(Atom(("b", i)))))) for i in range(40)))
    assert len(reduce(progress, [lambda _: False] * 5, spec).operands) == 80


def test_the_constructors_flatten_dedupe_and_fold():
    assert conjunction(P, TRUE, And((Q, And((P, R))))).operands == (P, Q, R)
    assert disjunction(FALSE, P, P) == P == negation(negation(P))
    assert conjunction(P, FALSE) is disjunction() is negation(TRUE) is FALSE
    assert disjunction(P, TRUE) is conjunction() is negation(FALSE) is TRUE
    assert And((P, Q)) != Or((P, Q))


def test_a_residual_is_written_the_same_under_any_hash_seed():
    script = """
from functools import reduce
from random import Random
from cc2.arith.temporal import progress
from tests.arith.generators import formula, trace
print([reduce(progress, trace(rng), formula(rng, 4)) for rng in map(Random, range(200))])
"""

    def printed(seed):
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.check_output([sys.executable, "-c", script], env=environment)

    assert printed("1") == printed("2")
