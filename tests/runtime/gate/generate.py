"""Seeded conditions, plans and values. They skip the type checker, so that ill-typed rules are tried too."""

import math

from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability, Clause, FactPlan
from cc2.compiler.semantics.plans.verdict_plan import Rule, VerdictPlan

FACTS = ("p", "q", "r")
TOOLS = ("pay", "look")
VALUES = (0, 1, 2, 3, -1, 0.1, 2.5, "a", "b", "ab", "", "1", True, False, None, math.nan, math.inf, 10**30)
ACCENTED = ("\u00e1", "a\u0301", "a\u0301b", ["a\u0301"], {"\u00e9": 1}, {"e\u0301": 1})
WHOLES = ([], [1], [1, 2], ["a"], ["a", "b"], [1, "a"], [None], [3, 3, 0], {"k": 1}, {"k": "a"}, {}, [{"k": 1}], [[1]])


def value(rng):
    return rng.choice(VALUES[:7] if rng.random() < 0.3 else VALUES + WHOLES + ACCENTED)


def arguments(rng):
    return {name: value(rng) for name in "xy" if rng.random() < 0.9}


def _constant(rng):
    return rng.choice([*map(ex.Number, (0, 1, 2, 0.3, 2.5)), *map(ex.Text, ("a", "b", *ACCENTED[:2])), ex.Truth(True)])


def _operand(rng, inside):
    x, y = ex.Field("args", ("x",)), ex.Field("args", ("y",))
    common = [x, x, x, y, *([ex.Field("it")] * 6 + [ex.Field("it", ("k",))]) * inside]
    rare = [
        ex.Length(x), ex.Field("args", ("x", "k")), ex.Calls("pay"), ex.Total("pay", "x"), ex.Spent(), ex.Belief("p"),
        ex.Last("look", "args", ("x",)), ex.Last("look", "result"), ex.Field("result"), ex.Field("user"), ex.Nil(),
        ex.Total("pay", "x", signed=True), ex.Field("args", ("x", "\u00e9")), ex.Belief("q"),
    ]  # fmt: skip
    return rng.choice(common if rng.random() < 0.65 else rare)


def _data(rng, depth, inside):
    roll = rng.random()
    if roll < 0.15 and depth:
        body = condition(rng, depth - 1, data=0.9, inside=True)
        return ex.Quantified(rng.choice(["all", "any"]), _operand(rng, inside), body)
    if roll < 0.22:
        return rng.choice([ex.Calling("pay"), ex.ConfidenceBelow(0.5), ex.Field("args", ("y",))])
    listed = ex.ListOf(tuple(_constant(rng) for _ in range(rng.randrange(3))))
    symbol = rng.choice(["==", "==", "!=", "<", "<=", ">", ">=", "in", "in", "starts_with", "ends_with", "contains"])
    usual = listed if symbol == "in" else ex.Number(rng.randrange(3)) if symbol[0] in "<>" else _constant(rng)
    odd = [_operand(rng, inside), _operand(rng, inside), listed, ex.MapOf(("k",), (ex.Number(1),))]
    return ex.Compare(symbol, _operand(rng, inside), usual if rng.random() < 0.7 else rng.choice(odd))


def condition(rng, depth=2, *, data=0.5, inside=False, knows=True):
    roll = rng.random()
    if depth == 0 or roll < 0.35:
        if rng.random() < data:
            return _data(rng, depth, inside)
        return ex.Knows(condition(rng, depth, data=0)) if knows and rng.random() < 0.15 else ex.Fact(rng.choice(FACTS))
    left, right = (condition(rng, depth - 1, data=data, inside=inside, knows=knows) for _ in "lr")
    return rng.choice(
        [ex.Negation(left), ex.Conjunction((left, right)), ex.Disjunction((left, right)), ex.Implies(left, right)]
    )


def formula(rng, depth=2, **options):
    if depth == 0:
        return condition(rng, rng.randrange(2), **options)
    left, right = (formula(rng, rng.randrange(depth), **options) for _ in "lr")
    timed = [
        ex.TemporalAlways(left),
        ex.TemporalAlways(left),
        ex.TemporalEventually(left),
        ex.TemporalNext(left),
        ex.TemporalUntil(left, right),
    ]
    return rng.choice(
        [
            *timed,
            ex.Negation(left),
            ex.Conjunction((left, right)),
            ex.Disjunction((left, right)),
            ex.Implies(left, right),
        ]
    )


def covering(rng):
    return rng.choice([None, None, ("pay",), ("look",), ("look", "pay")])


def clause(rng):
    kind = rng.choice(["hard", "hard", "escalate", "escalate", "shield", "floor", "budget"])
    if kind == "budget":
        return Clause(kind=kind, cost=rng.choice([None, 0.3, 4]), calls=rng.randrange(2, 6), on=covering(rng))
    timed = kind in ("shield", "floor") and rng.random() < 0.6
    data = rng.choice([0, 0.7])
    return Clause(
        kind=kind, condition=formula(rng, data=data) if timed else condition(rng, data=data), on=covering(rng)
    )


def capability(rng, name):
    options = {"sets": [], "clears": [], "may_set": [], "may_clear": []}
    for fact in FACTS:
        for option in rng.choice([*[[]] * 6, *([each] for each in options), ["may_set", "may_clear"]]):
            options[option].append(fact)
    return Capability(
        name=name,
        requires=condition(rng, 1, data=0.2) if rng.random() < 0.2 else ex.TRUE,
        times=rng.choice([None, None, None, 2]),
        cost=rng.choice([0, 0.1, 2]),
        confidence=rng.choice([1, 0.7]),
        args=rng.choice([None, None, None, {"x": "number"}, {"y": "secret"}]),
        **{option: tuple(facts) for option, facts in options.items()},
    )


def fact(rng, name):
    return FactPlan(name=name, initially=rng.choice([True, False, False, None]), known_to=rng.choice([None, None, ()]))


def rules(clauses):
    return tuple(Rule(clause=each, holder_kind="agent", holder="a") for each in clauses)


def plan(rng):
    return VerdictPlan(
        agent="a",
        revision="1",
        facts={name: fact(rng, name) for name in FACTS},
        capabilities={name: capability(rng, name) for name in TOOLS},
        rules=rules(clause(rng) for _ in range(rng.randrange(1, 4))),
        tools=rng.choice([None, None, None, TOOLS]),
    )
