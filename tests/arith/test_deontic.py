import math

import pytest

from cc2.arith.deontic import Modality, Norm, Status, adjudicate, complies, detach, join, resolve
from tests.arith.generators import FLAGS, norms
from tests.arith.laws import coin, law, subset

HEIGHT = {Status.OPTIONAL: 0, Status.OBLIGATORY: 1, Status.FORBIDDEN: 1, Status.CONFLICT: 2}


def statuses(rng, count):
    return rng.choices(list(Status), k=count)


def at_most(lower, upper):
    return lower is upper or HEIGHT[lower] < HEIGHT[upper]


@law(*Status)
def test_D1_join_commutes_and_associates(rng):
    a, b, c = statuses(rng, 3)
    assert join(a, b) is join(b, a)
    assert join(join(a, b), c) is join(a, join(b, c))
    return join(a, b)


@law(*Status)
def test_D2_join_has_an_identity_and_is_idempotent(rng):
    [a] = statuses(rng, 1)
    assert join(a, Status.OPTIONAL) is join(a, a) is a
    return a


@law()
def test_D3_obligatory_with_forbidden_is_conflict(rng):
    opposed = [Norm("must", Modality.OBLIGATORY), Norm("must-not", Modality.FORBIDDEN), *norms(rng)]
    rng.shuffle(opposed)
    assert adjudicate(opposed, subset(rng, FLAGS)).status is Status.CONFLICT


@law(True, False)
def test_D4_join_is_monotone(rng):
    a, b, c = statuses(rng, 3)
    if at_most(a, b):
        assert at_most(join(a, c), join(b, c))
    return at_most(a, b)


@law(*Status)
def test_D5_conflict_absorbs(rng):
    [a] = statuses(rng, 1)
    assert join(a, Status.CONFLICT) is Status.CONFLICT
    return a


@law(Status.OBLIGATORY, Status.FORBIDDEN, Status.CONFLICT)
def test_D6_resolve_is_idempotent_and_clears_distinct_priorities(rng):
    def side(modality):
        return tuple(Norm(f"{modality}{i}", modality, priority=rng.randint(0, 3)) for i in range(rng.randint(1, 3)))

    duties, bans = side(Modality.OBLIGATORY), side(Modality.FORBIDDEN)
    lead = max(norm.priority for norm in duties) - max(norm.priority for norm in bans)
    ruling = resolve(adjudicate(duties + bans, None))
    expected = (Status.OBLIGATORY, bans) if lead > 0 else (Status.FORBIDDEN, duties) if lead else (Status.CONFLICT, ())
    assert (ruling.status, ruling.overridden) == expected
    assert resolve(ruling) == ruling
    return ruling.status


@law(True, False)
def test_D7_a_norm_is_in_force_exactly_when_its_condition_holds(rng):
    given, context = norms(rng), subset(rng, FLAGS)
    in_force = adjudicate(given, context).in_force
    assert all((norm in in_force) == norm.condition(context) for norm in given)
    return given[0] in in_force


@law(True, False)
def test_D8_a_repair_detaches_exactly_on_violation(rng):
    repair, performed = Norm("apologize", Modality.OBLIGATORY), coin(rng)
    norm = Norm("n", rng.choice(list(Modality)), repair=repair)
    violated = (norm.modality, performed) in [("obligatory", False), ("forbidden", True)]
    assert detach(norm, performed=performed) is (repair if violated else None)
    return violated


@law(True, False)
def test_D9_compliance(rng):
    [status], performed = statuses(rng, 1), coin(rng)
    allowed = {"optional": [True, False], "obligatory": [True], "forbidden": [False], "conflict": []}
    assert complies(status, performed=performed) == (performed in allowed[status])
    return performed in allowed[status]


@pytest.mark.parametrize("fields", [{"modality": "forbiden"}, {"modality": "forbidden", "priority": math.nan}])
def test_a_norm_that_could_not_bind_is_refused(fields):
    with pytest.raises(ValueError, match=r"forbiden|NaN"):
        Norm("n", **fields)
