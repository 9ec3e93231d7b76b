"""Runs a law on seeded random inputs, and checks that the inputs reached every side of it."""

from collections import Counter
from random import Random

TRIALS = 200
LEAST_PER_SIDE = 5


def law(*sides, trials=TRIALS):
    """The body takes a Random and returns the side that it landed on; a plain equation names no sides."""

    def decorate(body):
        def test():
            reached = Counter()
            for trial in range(trials):
                seed = f"{body.__name__}/{trial}"
                try:
                    reached[body(Random(seed))] += 1
                except Exception as error:
                    error.add_note(f"seed: {seed}")
                    raise
            assert all(reached[side] >= LEAST_PER_SIDE for side in sides), f"the inputs are one-sided: {reached}"

        test.__name__ = body.__name__
        return test

    return decorate


def coin(rng, chance=0.5):
    return rng.random() < chance


def subset(rng, items, chance=0.5):
    return frozenset(item for item in items if coin(rng, chance))
