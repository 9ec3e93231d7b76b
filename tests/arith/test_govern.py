import math
from dataclasses import replace

import pytest

from cc2.arith.alethic import Requirement, Value
from cc2.arith.axiological import SEMIRINGS
from cc2.arith.deontic import Modality, Norm, Status
from cc2.arith.govern import HUMAN, Option, assess, govern
from tests.arith.generators import flagged, norms, options
from tests.arith.laws import coin, law

CONFIDENT = Requirement(min_confidence=0.5)


def feasible(given):
    return [option for option in given if option.value.confidence >= 0.5]


@law(True, False)
def test_B1_an_infeasible_option_scores_zero(rng):
    option, semiring = options(rng)[0], rng.choice(list(SEMIRINGS.values()))
    score = assess(option, CONFIDENT, [], semiring=semiring).score
    assert score == (option.utility if feasible([option]) else semiring.zero)
    return bool(feasible([option]))


@law(True, False)
def test_B2_the_choice_is_the_best_feasible_option(rng):
    given = options(rng)
    best = max(feasible(given), key=lambda option: option.utility, default=None)
    assert govern(given, CONFIDENT, []).decision is best
    return best is None


@law()
def test_B3_a_lone_feasible_option_wins_at_any_utility(rng):
    lone = Option("lone", utility=rng.choice([-math.inf, -1e9, -1, 0, 5]))
    given = [lone, *(replace(option, value=Value(confidence=0.1)) for option in options(rng))]
    rng.shuffle(given)
    assert govern(given, CONFIDENT, [], semiring=rng.choice(list(SEMIRINGS.values()))).decision is lone


@law(True, False)
def test_DB1_the_forbidden_is_never_chosen(rng):
    given = options(rng)
    verdict = govern(given, CONFIDENT, [*norms(rng), Norm("ban", Modality.FORBIDDEN, flagged("pii"), 9)])
    assert verdict.decision is None or "pii" not in verdict.decision.context
    assert [each.option for each in verdict.deontically_vetoed if "pii" in each.option.context] == [
        option for option in feasible(given) if "pii" in option.context
    ]
    return bool(verdict.decision and verdict.deontically_vetoed)


@law(True, False)
def test_DB2_an_obligation_beats_a_higher_score(rng):
    given, duty = options(rng), Option("duty", utility=rng.randint(-9, 9), context={"owed"})
    verdict = govern([*given, duty], CONFIDENT, [Norm("must", Modality.OBLIGATORY, flagged("owed"))])
    assert verdict.decision is duty and verdict.forced_by_obligation
    return any(option.utility > duty.utility for option in feasible(given))


@law(HUMAN, "call-legal")
def test_DB3_an_infeasible_obligation_escalates_to_its_repair(rng):
    repair = Norm("call-legal", Modality.OBLIGATORY) if coin(rng) else None
    duty = Option("duty", Value(confidence=rng.uniform(0, 0.49)), context={"owed"})
    verdict = govern([*options(rng), duty], CONFIDENT, [Norm("must", Modality.OBLIGATORY, flagged("owed"), 0, repair)])
    assert verdict.decision is None and verdict.escalation.blocked.option is duty
    assert verdict.escalation.repair == (repair.id if repair else HUMAN)
    return verdict.escalation.repair


@pytest.mark.parametrize("modality", Modality)
@pytest.mark.parametrize("condition", [lambda context: context["absent"], lambda _: None, lambda _: 0])
def test_a_condition_that_cannot_be_judged_denies(modality, condition):
    given = [Norm("broken", modality, condition), Norm("must", Modality.OBLIGATORY, priority=99)]
    verdict = govern([Option("send", context={})], Requirement(), given)
    assert verdict.decision is None
    assert [error.norm.id for error in verdict.deontically_vetoed[0].ruling.errors] == ["broken"]


@pytest.mark.parametrize(("modality", "decision"), [(Modality.FORBIDDEN, "wait"), (Modality.OBLIGATORY, None)])
def test_another_option_is_taken_only_if_the_broken_norm_is_no_duty(modality, decision):
    given = [Option("send", utility=9, context={}), Option("wait", context={"late": False})]
    verdict = govern(given, Requirement(), [Norm("broken", modality, lambda context: context["late"])])
    assert (verdict.decision and verdict.decision.id) == decision
    assert (verdict.escalation is None) == (decision is not None)


def test_nothing_overrides_an_entrenched_prohibition():
    given = [Norm("floor", Modality.FORBIDDEN), Norm("must", Modality.OBLIGATORY, priority=math.inf)]
    assert govern([Option("leak")], Requirement(), given).decision.id == "leak"
    assert govern([Option("leak")], Requirement(), given, entrenched={"floor"}).decision is None


def test_an_outranked_entrenched_obligation_goes_to_a_person():
    given = [Norm("floor", Modality.OBLIGATORY), Norm("ban", Modality.FORBIDDEN, priority=1)]
    verdict = govern([Option("report")], Requirement(), given, entrenched={"floor"})
    assert (verdict.escalation.repair, verdict.escalation.blocked.ruling.status) == (HUMAN, Status.CONFLICT)


def test_a_nan_utility_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        Option("o", utility=math.nan)
