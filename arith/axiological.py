"""Preference: scores in a semiring, and the operations that rank and update them."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from types import MappingProxyType


@dataclass(frozen=True, slots=True)
class Semiring:
    """A way to combine scores: `plus` merges alternatives, and `times` joins the steps of a path."""

    name: str
    plus: Callable[[float, float], float]
    times: Callable[[float, float], float]
    zero: float
    one: float


def _log_sum_exp(first: float, second: float) -> float:
    low, high = sorted((first, second))
    return high if low == -math.inf else high + math.log1p(math.exp(low - high))


TROPICAL = Semiring("tropical", max, operator.add, -math.inf, 0)
PROBABILITY = Semiring("probability", operator.add, operator.mul, 0, 1)
LOG = Semiring("log", _log_sum_exp, operator.add, -math.inf, 0)
SEMIRINGS: Mapping[str, Semiring] = MappingProxyType({each.name: each for each in (TROPICAL, PROBABILITY, LOG)})


@dataclass(frozen=True, slots=True)
class Score:
    """A utility, with a bonus for exploring."""

    utility: float
    exploration: float = 0


def rollout(scores: Iterable[float], discount: float = 1, semiring: Semiring = TROPICAL) -> float:
    """The product of the scores along a path, the one at step t scaled by discount^t."""
    # Zero is left unscaled: once the discount underflows, 0 × −∞ would be NaN.
    scaled = (score if score == semiring.zero else discount**step * score for step, score in enumerate(scores))
    return reduce(semiring.times, scaled, semiring.one)


def backup(reward: float, successors: Iterable[float], discount: float) -> float:
    """The Bellman backup: the reward now, plus the best successor's discounted utility."""
    return rollout([reward, reduce(TROPICAL.plus, successors, TROPICAL.zero)], discount)


def reinforce(utility: float, target: float, rate: float) -> float:
    """Moves the utility toward the target by the learning rate."""
    return (1 - rate) * utility + rate * target


def dominate(candidates: Sequence[tuple[float, ...]]) -> tuple[tuple[float, ...], ...]:
    """The Pareto front, in the given order. Higher is better on every objective."""

    def beats(first: tuple[float, ...], second: tuple[float, ...]) -> bool:
        return first != second and all(mine >= theirs for mine, theirs in zip(first, second, strict=True))

    return tuple(candidate for candidate in candidates if not any(beats(rival, candidate) for rival in candidates))


def anneal(score: Score) -> Score:
    """Drops the score's bonus for exploring."""
    return replace(score, exploration=0)


def softmax(utilities: Sequence[float], temperature: float = 1) -> tuple[float, ...]:
    """The probability of choosing each utility. A higher temperature makes them more even."""
    if not temperature > 0:
        raise ValueError(f"the temperature must be above 0, not {temperature}")
    best = max(utilities, default=-math.inf)
    if not math.isfinite(best):
        raise ValueError("softmax needs a finite best utility")
    weights = [math.exp((utility - best) / temperature) for utility in utilities]
    total = sum(weights)
    return tuple(weight / total for weight in weights)
