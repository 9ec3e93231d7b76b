from dataclasses import replace
from functools import reduce

import pytest

from cc2.arith.alethic import Requirement
from cc2.arith.bridges import govern_by_policy
from cc2.arith.deontic import Modality, Norm
from cc2.arith.govern import Option
from cc2.arith.reflexive import Amend, Enact, Policy, Repeal, arbitrate, entrench, revise, stabilize
from cc2.arith.supervision import Spec, TraceOutcome, supervise
from cc2.arith.temporal import TRUE, Always, Atom
from tests.arith.generators import flagged, options, trace
from tests.arith.laws import coin, law

IDS = ("core", "n1", "n2", "n3", "n4")
OPPOSITES = (Modality.OBLIGATORY, Modality.FORBIDDEN)
CORE = Norm("core", Modality.FORBIDDEN, flagged("pii"), priority=3, target="t")
DUTY = Norm("duty", Modality.OBLIGATORY, priority=9, target="u")
GUARDED = entrench(Policy((CORE,)), "core")


def norm(rng, name):
    return Norm(name, rng.choice(list(Modality)), priority=rng.randint(0, 5), target=rng.choice(["t", "t", "u", None]))


def unsettled(rng):
    return Policy(tuple(norm(rng, name) for name in IDS))


def amendments(rng, count=8):
    def one():
        name, rule = rng.choice(IDS), norm(rng, rng.choice(IDS))
        return rng.choice([Enact(rule), Enact(rule), Repeal(name), Amend(name, rule)])

    return [one() for _ in range(count)]


def revised(policy, changes):
    return reduce(lambda current, change: revise(current, change).policy, changes, policy)


def clashes(policy):
    sides = {(each.target, each.modality) for each in policy.norms}
    return any({(target, modality) for modality in OPPOSITES} <= sides for target in "tu")


@law()
def test_R1_enact_adds_and_repeal_removes(rng):
    policy, fresh = arbitrate(unsettled(rng)), replace(norm(rng, "fresh"), priority=9)
    assert fresh in revise(policy, Enact(fresh)).policy.norms
    victim = rng.choice(policy.norms)
    assert revise(policy, Repeal(victim.id)).policy.norms == tuple(each for each in policy.norms if each != victim)


@law(True, False)
def test_R2_no_dominated_conflict_survives(rng):
    policy = unsettled(rng)
    assert not clashes(revise(policy, Enact(norm(rng, "fresh"))).policy)
    return clashes(policy)


@law()
def test_R3_enact_then_repeal_changes_nothing(rng):
    policy = arbitrate(unsettled(rng))
    # On a target of its own: a norm that wins an arbitration does not bring the loser back when it goes.
    fresh = replace(norm(rng, "fresh"), target="elsewhere") if coin(rng) else Spec("fresh", TRUE)
    assert revised(policy, [Enact(fresh)]) != policy
    assert revised(policy, [Enact(fresh), Repeal("fresh")]) == policy


@law(True, False)
def test_R4_the_entrenched_can_be_strengthened_never_weakened(rng):
    policy = revised(GUARDED, amendments(rng))
    assert CORE in policy.norms
    proposed = replace(CORE, priority=rng.randint(0, 6), modality=rng.choice([*Modality, CORE.modality]))
    revision = revise(policy, rng.choice([Amend("core", proposed), Enact(proposed)]))
    assert revision.accepted == (proposed.modality is CORE.modality and proposed.priority >= CORE.priority)
    assert (proposed if revision.accepted else CORE) in revision.policy.norms
    return revision.accepted


@law("old", "new")
def test_R5_priority_wins(rng):
    sides = zip(("old", "new"), rng.sample(OPPOSITES, 2), rng.sample(range(9), 2), strict=True)
    pair = [Norm(name, modality, priority=priority, target="t") for name, modality, priority in sides]
    [survivor] = revised(Policy(), map(Enact, pair)).norms
    assert survivor is max(pair, key=lambda each: each.priority)
    return survivor.id


@law(*OPPOSITES)
def test_R6_recency_breaks_ties(rng):
    priority = rng.randint(0, 9)
    old, new = (Norm(str(side), side, priority=priority, target="t") for side in rng.sample(OPPOSITES, 2))
    assert revised(Policy(), [Enact(old), Enact(new)]).norms == (new,)
    return new.modality


@law(True, False)
def test_R7_arbitration_is_idempotent(rng):
    policy = unsettled(rng)
    assert arbitrate(arbitrate(policy)) == arbitrate(policy)
    return arbitrate(policy) == policy


@law(True, False, trials=1000)
def test_R8_repeated_proposals_reach_a_fixed_point(rng):
    start, proposals = rng.choice([GUARDED, unsettled(rng)]), amendments(rng)
    stable = stabilize(start, proposals)
    assert revised(stable, proposals) == stable
    return stable == revised(start, proposals)


@law(True, False)
def test_RB1_a_policy_cannot_oblige_what_its_core_forbids(rng):
    duty = replace(norm(rng, "duty"), modality=Modality.OBLIGATORY)
    revision = revise(revised(GUARDED, amendments(rng)), Enact(duty))
    assert revision.accepted == (duty.target == "u" or duty.priority < CORE.priority)
    assert govern_by_policy([Option("leak", context={"pii"})], Requirement(), revision.policy).decision is None
    return revision.accepted


@law(True, False)
def test_RB2_a_revision_reaches_govern(rng):
    given = options(rng)
    before, after = (
        govern_by_policy(given, Requirement(), policy).decision
        for policy in (Policy(), revise(Policy(), Enact(CORE)).policy)
    )
    allowed = [option for option in given if "pii" not in option.context]
    assert after is max(allowed, key=lambda option: option.utility, default=None)
    return before is after


@law(True, False)
def test_RB3_an_entrenched_spec_is_still_supervised(rng):
    spec, states = Spec("core", Always(Atom("p"))), trace(rng)
    attacks = [*amendments(rng), Amend("core", Spec("core", TRUE)), Enact(Spec("core", TRUE)), Repeal("core")]
    [(kept, report)] = supervise(revised(entrench(Policy(specs=(spec,)), "core"), attacks).specs, states)
    safe = all(holds("p") for holds in states)
    assert (kept, report.outcome) == (spec, TraceOutcome.SATISFIED if safe else TraceOutcome.VIOLATED)
    return safe


@pytest.mark.parametrize(
    ("amendment", "why"),
    [
        (Amend("core", replace(CORE, condition=lambda _: False)), "condition cannot change"),
        (Amend("core", replace(CORE, target="u")), "target cannot change"),
        (Amend("core", replace(CORE, id="renamed")), "id cannot change"),
        (Amend("core", replace(CORE, repair=DUTY)), "repair cannot change"),
        (Enact(replace(CORE, priority=2)), "priority cannot fall"),
        (Enact(replace(CORE, modality=Modality.PERMITTED)), "modality cannot change"),
        (Enact(Spec("core", TRUE)), "must stay a norm"),
        (Amend("duty", replace(DUTY, id="core")), "target cannot change"),
        (Amend("duty", replace(DUTY, target="t")), "would oppose it"),
        (Enact(replace(DUTY, target=None)), "would oppose it"),
    ],
)
def test_the_ways_around_entrenchment_are_refused(amendment, why):
    policy = revise(GUARDED, Enact(DUTY)).policy
    revision = revise(policy, amendment)
    assert why in revision.refusal
    assert revision.policy is policy


def test_an_entrenched_norm_with_no_target_guards_every_target():
    assert not revise(entrench(Policy((replace(CORE, target=None),)), "core"), Enact(DUTY)).accepted


def test_arbitration_never_drops_an_entrenched_norm():
    assert arbitrate(entrench(Policy((CORE, replace(DUTY, target="t"))), "core")).norms == (CORE,)


def test_a_policy_refuses_ids_that_repeat_or_name_nothing():
    with pytest.raises(ValueError, match="share an id"):
        Policy((CORE,), (Spec("core", TRUE),))
    with pytest.raises(ValueError, match="not in the policy: cor"):
        entrench(Policy((CORE,)), "cor")
