import math

import pytest
from pytest import approx

from cc2.arith.axiological import (
    LOG,
    PROBABILITY,
    SEMIRINGS,
    TROPICAL,
    Score,
    anneal,
    backup,
    dominate,
    reinforce,
    rollout,
    softmax,
)
from tests.arith.laws import coin, law


def elements(rng):
    ring = rng.choice(list(SEMIRINGS.values()))
    lowest = 0 if ring is PROBABILITY else -5
    return ring, *(ring.zero if coin(rng, 0.15) else rng.uniform(lowest, 5) for _ in range(3))


def utilities(rng):
    return rng.sample(range(-9, 10), rng.randint(2, 5))


@law(*SEMIRINGS)
def test_H1_plus_is_a_commutative_monoid(rng):
    ring, a, b, c = elements(rng)
    assert ring.plus(ring.plus(a, b), c) == approx(ring.plus(a, ring.plus(b, c)))
    assert ring.plus(a, b) == ring.plus(b, a)
    assert ring.plus(a, ring.zero) == a
    return ring.name


@law(*SEMIRINGS)
def test_H2_times_is_a_monoid(rng):
    ring, a, b, c = elements(rng)
    assert ring.times(ring.times(a, b), c) == approx(ring.times(a, ring.times(b, c)))
    assert ring.times(a, ring.one) == a == ring.times(ring.one, a)
    return ring.name


@law(*SEMIRINGS)
def test_H3_times_distributes_from_the_left(rng):
    ring, a, b, c = elements(rng)
    assert ring.times(a, ring.plus(b, c)) == approx(ring.plus(ring.times(a, b), ring.times(a, c)))
    return ring.name


@law(*SEMIRINGS)
def test_H4_times_distributes_from_the_right(rng):
    ring, a, b, c = elements(rng)
    assert ring.times(ring.plus(a, b), c) == approx(ring.plus(ring.times(a, c), ring.times(b, c)))
    return ring.name


@law(*SEMIRINGS)
def test_H5_zero_annihilates(rng):
    ring, a, _, _ = elements(rng)
    assert ring.times(a, ring.zero) == ring.zero == ring.times(ring.zero, a)
    return ring.name


@law(*SEMIRINGS)
def test_H6_only_tropical_plus_is_idempotent(rng):
    ring, a, _, _ = elements(rng)
    assert (ring.plus(a, a) == a) == (ring is TROPICAL or a == ring.zero)
    return ring.name


@law(*SEMIRINGS)
def test_H7_times_is_monotone(rng):
    ring, a, b, c = elements(rng)
    assert ring.times(min(a, b), c) <= ring.times(max(a, b), c)
    return ring.name


@law()
def test_H8_reinforce_shrinks_the_gap(rng):
    utility, target, rate = rng.uniform(-9, 9), rng.uniform(-9, 9), rng.random()
    assert reinforce(utility, target, rate) - target == approx((1 - rate) * (utility - target))


@law()
def test_H9_a_discounted_backup_contracts(rng):
    first = utilities(rng)
    second = [utility + rng.uniform(-3, 3) for utility in first]
    reward, discount = rng.uniform(-5, 5), rng.random()
    distance = max(abs(a - b) for a, b in zip(first, second, strict=True))
    assert backup(reward, first, discount) == approx(reward + discount * max(first))
    assert abs(backup(reward, first, discount) - backup(reward, second, discount)) <= discount * distance + 1e-9


@law(True, False)
def test_H10_dominate_is_idempotent_and_leaves_nothing_dominated(rng):
    points = [(rng.randint(0, 4), rng.randint(0, 4)) for _ in range(rng.randint(1, 6))]
    front = dominate(points)
    assert dominate(front) == front
    for x, y in points:
        assert ((x, y) in front) != any(a >= x and b >= y and a + b > x + y for a, b in points)
    return len(front) < len(points)


@law()
def test_H11_anneal_is_idempotent(rng):
    score = Score(rng.uniform(-9, 9), rng.random())
    assert anneal(anneal(score)) == anneal(score) == Score(score.utility, 0)


@law()
def test_H12_softmax_ignores_a_shift(rng):
    scores, shift, temperature = utilities(rng), rng.uniform(-1000, 1000), rng.uniform(0.1, 5)
    assert softmax([score + shift for score in scores], temperature) == approx(softmax(scores, temperature))


@law()
def test_H13_softmax_tends_to_argmax_as_it_cools(rng):
    scores = utilities(rng)
    warm, mild, cold = (softmax(scores, temperature)[scores.index(max(scores))] for temperature in (50, 5, 0.01))
    assert warm < mild < cold == approx(1)


def test_rollout_discounts_each_step():
    assert rollout([4, 4, 4], 0.5) == 7
    assert rollout([4, 4], 0.5, PROBABILITY) == 8
    assert rollout([], 0.5, LOG) == 0
    assert rollout([1, -math.inf], 0) == -math.inf


@pytest.mark.parametrize(("scores", "temperature"), [([1], 0), ([1], math.nan), ([], 1), ([-math.inf], 1)])
def test_softmax_refuses_what_has_no_distribution(scores, temperature):
    with pytest.raises(ValueError, match=r"temperature|finite"):
        softmax(scores, temperature)
