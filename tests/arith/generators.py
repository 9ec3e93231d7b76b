"""Random values for the laws that more than one rung shares."""

from cc2.arith.alethic import Phase, Value
from cc2.arith.deontic import Modality, Norm
from cc2.arith.epistemic import Model
from cc2.arith.govern import Option
from cc2.arith.temporal import FALSE, TRUE, Always, And, Atom, Eventually, Next, Not, Or, Until
from tests.arith.laws import coin, subset

AGENTS = ("a", "b", "c")
ATOMS = "pqr"
FLAGS = ("pii", "consent", "urgent")


def value(rng):
    return Value(
        count=rng.randint(0, 9),
        cyclic=coin(rng, 0.3),
        confidence=rng.randint(0, 10) / 10,
        conflicts=subset(rng, "xyz", 0.3),
        phase=rng.choice([None, *Phase]),
        iota=rng.choice([None, "", "i", "j"]),
        psi=rng.choice([None, "daily", "weekly"]),
        authority=tuple(rng.choices("uvw", k=rng.randint(0, 2))),
        audit=tuple(rng.choices("efg", k=rng.randint(0, 2))),
        deny_default=coin(rng),
    )


def options(rng):
    return [Option(f"o{i}", value(rng), rng.randint(-9, 9), subset(rng, FLAGS)) for i in range(rng.randint(1, 5))]


def flagged(flag):
    return lambda context: flag in context


def norms(rng):
    return [
        Norm(f"n{index}", rng.choice(list(Modality)), flagged(rng.choice(FLAGS)), rng.randint(0, 2))
        for index in range(rng.randint(1, 4))
    ]


def formula(rng, depth=3):
    if depth == 0 or coin(rng, 0.15):
        return rng.choice([TRUE, FALSE]) if coin(rng, 0.05) else Atom(rng.choice(ATOMS))
    kind = rng.choice([Not, Next, Always, Eventually, And, Or, Until])
    if kind in (And, Or, Until):
        pair = formula(rng, depth - 1), formula(rng, depth - 1)
        return Until(*pair) if kind is Until else kind(pair)
    return kind(formula(rng, depth - 1))


def trace(rng, shortest=1, longest=6):
    return [subset(rng, ATOMS, 0.6).__contains__ for _ in range(rng.randint(shortest, longest))]


def partitioned(cells):
    """A model over worlds 0, 1, …, the first of them actual, where `cells[agent][world]` names the world's cell."""
    access = {agent: lambda here, there, cell=cell: cell[here] == cell[there] for agent, cell in cells.items()}
    return Model(tuple(range(len(next(iter(cells.values()))))), 0, access)


def model(rng):
    size = rng.randint(2, 6)
    return partitioned({agent: [rng.randrange(3) for _ in range(size)] for agent in AGENTS})


def claim(rng, knowledge, chance=0.7):
    return subset(rng, knowledge.worlds, chance).__contains__
