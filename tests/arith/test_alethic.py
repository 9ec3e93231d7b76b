import math
from dataclasses import replace

from cc2.arith.alethic import Phase, Requirement, Value, chain, combine, consume, deliberate, promote, reconcile
from tests.arith.generators import value
from tests.arith.laws import law, subset


@law()
def test_L1_combine_associates(rng):
    a, b, c = value(rng), value(rng), value(rng)
    assert combine(combine(a, b), c) == combine(a, combine(b, c))


@law()
def test_L2_combine_has_an_identity(rng):
    a = value(rng)
    assert combine(a, Value()) == a == combine(Value(), a)


@law(True, False)
def test_L3_the_unordered_fields_commute(rng):
    a, b = value(rng), value(rng)
    forward, backward = combine(a, b), combine(b, a)
    for field in ("count", "cyclic", "confidence", "conflicts", "deny_default"):
        assert getattr(forward, field) == getattr(backward, field)
    return forward == backward


@law()
def test_L4_confidence_is_idempotent(rng):
    a = value(rng)
    assert combine(a, a).confidence == a.confidence


@law(True, False)
def test_L5_conflicts_are_idempotent(rng):
    a = value(rng)
    assert combine(a, a).conflicts == a.conflicts
    return bool(a.conflicts)


@law(True, False)
def test_L6_cyclicity_is_idempotent(rng):
    a = value(rng)
    assert combine(a, a).cyclic == a.cyclic
    return a.cyclic


@law(True, False)
def test_L7_promote_never_lowers_confidence(rng):
    a, evidence = value(rng), value(rng)
    promoted = promote(a, evidence)
    assert promoted.confidence >= a.confidence and promoted.confidence >= evidence.confidence
    assert replace(promoted, confidence=a.confidence) == a
    return promoted == a


@law(True, False)
def test_L8_reconcile_only_removes_idempotently(rng):
    a, tags = value(rng), subset(rng, "xyz")
    once = reconcile(a, tags)
    assert a.conflicts - tags <= once.conflicts <= a.conflicts and not once.conflicts & tags
    assert reconcile(once, tags) == once
    return once == a


@law(True, False)
def test_L9_deliberate_clears_the_cycle_idempotently(rng):
    a = value(rng)
    assert not deliberate(a).cyclic
    assert deliberate(deliberate(a)) == deliberate(a)
    return a.cyclic


@law(True, False)
def test_L10_chain_refuses_exactly_the_backward_steps(rng):
    a, b = value(rng), value(rng)
    order = ["retrieve", "route", "act", "learn", "consolidate"]
    phases = [each.phase for each in (a, b) if each.phase]
    backward = phases != sorted(phases, key=order.index)
    assert chain(a, b) == (None if backward else replace(combine(a, b), phase=phases[-1] if phases else None))
    return backward


@law(True, False)
def test_L11_chain_associates_where_defined(rng):
    a, b, c = value(rng), value(rng), value(rng)
    head, tail = chain(a, b), chain(b, c)
    left, right = head and chain(head, c), tail and chain(a, tail)
    if left and right:
        assert left == right
    return bool(left and right)


@law()
def test_L12_promote_distributes_over_combine(rng):
    a, b, evidence = value(rng), value(rng), value(rng)
    assert promote(combine(a, b), evidence).confidence == combine(promote(a, evidence), promote(b, evidence)).confidence


@law("below", "at", "above")
def test_L13_the_gate_passes_exactly_from_the_threshold(rng):
    a, threshold = value(rng), rng.randint(0, 10) / 10
    assert (not consume(a, Requirement(min_confidence=threshold))) == (a.confidence >= threshold)
    return "at" if a.confidence == threshold else "above" if a.confidence > threshold else "below"


@law(True, False)
def test_L14_deny_default_is_idempotent(rng):
    a = value(rng)
    assert combine(a, a).deny_default == a.deny_default
    return a.deny_default


def test_combine_works_field_by_field():
    first = Value(count=1, confidence=0.9, conflicts=frozenset("x"), iota="i", audit=("e",), deny_default=False)
    second = Value(count=2, cyclic=True, confidence=0.4, conflicts=frozenset("y"), iota="j", psi="s", audit=("f",))
    assert combine(first, second) == replace(
        second, count=3, conflicts=frozenset("xy"), iota="i", audit=("e", "f"), deny_default=False
    )


def test_failures_come_in_family_order():
    worst = Value(confidence=math.nan, conflicts=frozenset("x"), cyclic=True, phase=Phase.ROUTE)
    strict = Requirement(
        min_confidence=0, conflict_free=True, acyclic=True, phase=Phase.ACT, forward_from=Phase.ACT, must_allow=True
    )
    assert [failure.family for failure in consume(worst, strict)] == ["β", "σ", "κ", "π", "π", "governance"]
