"""The one satisfiability check against an exhaustive search, on seeded conditions."""

import operator
import random
from collections import Counter
from itertools import product

import pytest

from cc2.compiler.analysis.satisfiability import satisfiable
from tests.support.programs import program

RELATIONS = {"<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">": operator.gt}
# Constants are 0, 1 and 2, so these are enough to satisfy whatever can be satisfied, `x < y` included.
NUMBERS = [step / 3 for step in range(-8, 9)]
STATES = [dict(zip("axyc", values, strict=True)) for values in product((False, True), NUMBERS, NUMBERS, range(4))]
TERMS = {
    "args.x": lambda state: state["x"],
    "args.y": lambda state: state["y"],
    "abs(args.x)": lambda state: abs(state["x"]),
    "calls(:pay)": lambda state: state["c"],
}


def parsed(text):
    source = f"fact :a\nagent :desk do\ncapability :pay, may_set: [:a]\ngovern do\nhard {text}\nend\nend"
    return program(source).agents["desk"].clauses[0].condition


def generated(chance, depth):
    """A condition as text, and as a function of a state."""
    if depth:
        (left, first), (right, second) = generated(chance, depth - 1), generated(chance, chance.randrange(depth))
        both = f"({left} and {right})", lambda state: first(state) and second(state)
        either = f"({left} or {right})", lambda state: first(state) or second(state)
        return chance.choice([both, both, both, either, (f"not ({left})", lambda state: not first(state))])
    (symbol, holds), (term, read) = chance.choice(list(RELATIONS.items())), chance.choice(list(TERMS.items()))
    limit = chance.randrange(3)
    bound = f"{term} {symbol} {limit}", lambda state: holds(read(state), limit)
    others = [
        ("a()", lambda state: state["a"]),
        (f"{term} in [0, {limit}]", lambda state: read(state) in (0, limit)),
        (f"args.x {symbol} args.y", lambda state: holds(state["x"], state["y"])),
    ]
    return chance.choice([bound, bound, bound, *others])


def test_it_agrees_with_an_exhaustive_search():
    chance, seen = random.Random(12), Counter()
    for _ in range(200):
        text, holds = generated(chance, 4)
        facts = chance.choice([{}, {"a": True}, {"a": False}])
        expected, condition = any(holds(state | facts) for state in STATES), parsed(text)
        assert satisfiable(condition, facts) is expected, (text, facts)
        assert satisfiable(condition, facts, thorough=False) or not expected, (text, facts)
        seen[expected] += 1
    assert min(seen[True], seen[False]) >= 30


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('starts_with(args.p, "/a") and starts_with(args.p, "/a/b") and args.p != "/a/b"', True),
        ('starts_with(args.p, "/a") and not contains(args.p, "a")', False),
        ("contains(args.items, 1) and contains(args.items, 2)", True),
        ('downcase(args.to) == "bob" and args.to != "bob"', True),
        ("belief(:a) > 1", False),
        ("calls(:pay) > 1 and calls(:pay) < 2", False),
        ("args.x > 0.1 and args.x < 0.10000001", True),
        ("args.x >= 0.1 and args.x <= 0.1", True),
        ("args.x not in [1] and args.x not in [2]", True),
    ],
)
@pytest.mark.parametrize("thorough", [True, False])
def test_strings_lists_and_ranges(text, expected, thorough):
    assert satisfiable(parsed(text), thorough=thorough) is expected


def test_only_a_thorough_check_relates_different_variables():
    condition = parsed('length(args.p) < 2 and starts_with(args.p, "abc")')
    assert (satisfiable(condition), satisfiable(condition, thorough=False)) == (False, True)
