from cc2.arith.epistemic import (
    Model,
    Route,
    announce,
    believes,
    common,
    distributed,
    everyone,
    knows,
    knows_it_does_not_know,
    route,
)
from tests.arith.generators import AGENTS, claim, model, partitioned
from tests.arith.laws import law


def situation(rng):
    knowledge = model(rng)
    return knowledge, claim(rng, knowledge)


@law(True, False)
def test_E1_knowledge_is_true(rng):
    knowledge, f = situation(rng)
    known = knows(knowledge, "a", f)
    assert f(knowledge.actual) or not known
    return known


@law(True, False)
def test_E2_knowledge_distributes_over_implication(rng):
    knowledge, f = situation(rng)
    g = claim(rng, knowledge)
    premises = knows(knowledge, "a", f) and knows(knowledge, "a", lambda world: g(world) or not f(world))
    assert knows(knowledge, "a", g) or not premises
    return premises


@law(True, False)
def test_E3_positive_introspection(rng):
    knowledge, f = situation(rng)
    known = knows(knowledge, "a", f)
    assert knows(knowledge, "a", lambda world: knows(knowledge.at(world), "a", f)) == known
    return known


@law(True, False)
def test_E4_negative_introspection(rng):
    knowledge, f = situation(rng)
    known = knows(knowledge, "a", f)
    assert knows_it_does_not_know(knowledge, "a", f) != known
    return known


@law(True, False)
def test_E5_belief_above_one_half_is_consistent(rng):
    (knowledge, f), threshold = situation(rng), rng.uniform(0.501, 1)
    believed = believes(knowledge, "a", f, threshold)
    assert not (believed and believes(knowledge, "a", lambda world: not f(world), threshold))
    return believed


@law(True, False)
def test_E6_knowledge_gives_belief(rng):
    knowledge, f = situation(rng)
    known = knows(knowledge, "a", f)
    assert believes(knowledge, "a", f, rng.choice([1, rng.random()])) or not known
    return known


@law((True, True), (False, True), (False, False))
def test_E7_a_true_announcement_keeps_knowledge(rng):
    knowledge, f = situation(rng)
    rumour = claim(rng, knowledge, 0.4)
    informed = announce(knowledge, lambda world: world == knowledge.actual or rumour(world))
    before, after = knows(knowledge, "a", f), knows(informed, "a", f)
    assert after or not before
    return before, after


@law((True, True), (False, True), (False, False))
def test_E8_common_knowledge_gives_everyones(rng):
    knowledge, f = situation(rng)
    shared, by_all = common(knowledge, "ab", f), everyone(knowledge, "ab", f)
    assert by_all == (knows(knowledge, "a", f) and knows(knowledge, "b", f))
    assert by_all or not shared
    return shared, by_all


@law((True, True), (True, False), (False, False))
def test_EB1_belief_is_monotone_in_its_threshold(rng):
    knowledge, f = situation(rng)
    lax, strict = (believes(knowledge, "a", f, threshold) for threshold in sorted([rng.random(), rng.random()]))
    assert lax or not strict
    return lax, strict


@law(Route.ACT, Route.DELIBERATE)
def test_EB2_a_known_unknown_routes_to_deliberate(rng):
    knowledge, f = situation(rng)
    routed = route(knowledge, "a", f)
    assert routed is (Route.DELIBERATE if knows_it_does_not_know(knowledge, "a", f) else Route.ACT)
    return routed


@law((True, True), (False, True), (False, False))
def test_EB3_pooled_knowledge_includes_each_members(rng):
    knowledge, f = situation(rng)
    alone, pooled = knows(knowledge, rng.choice(AGENTS), f), distributed(knowledge, AGENTS, f)
    assert pooled or not alone
    return alone, pooled


def test_an_agent_that_might_know_is_uncertain():
    knowledge = Model((0, 1), 0, {"a": lambda here, there: there >= here})
    assert route(knowledge, "a", lambda world: world == 1) is Route.UNCERTAIN


def test_false_news_teaches_nothing():
    misled = announce(partitioned({"a": [0, 0]}), lambda world: world == 1)
    assert route(misled, "a", lambda _: True) is Route.UNCERTAIN
    assert not believes(misled, "a", lambda _: True, 0)
    assert not common(misled, ["a"], lambda _: True)


def test_an_empty_group_knows_nothing():
    assert not any(ask(partitioned({"a": [0]}), [], lambda _: True) for ask in (everyone, common, distributed))
