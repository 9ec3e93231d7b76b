"""Knowledge: Kripke models of possible worlds, and what agents and groups know in them."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, TypeVar

World = TypeVar("World", bound=Hashable)


class Route(StrEnum):
    """What to do about a claim: act if it is known, and deliberate if the agent knows that it does not know it."""

    ACT = "act"
    DELIBERATE = "deliberate"
    UNCERTAIN = "uncertain"


@dataclass(frozen=True)
class Model(Generic[World]):
    """Possible worlds, one of them actual.

    `access[agent](here, there)` holds if in `here` the agent thinks `there` possible.
    """

    worlds: tuple[World, ...]
    actual: World
    access: Mapping[str, Callable[[World, World], bool]]

    def at(self, world: World) -> "Model[World]":
        return replace(self, actual=world)


def accessible(model: Model[World], agent: str) -> tuple[World, ...]:
    """The worlds that the agent thinks possible. None are if a false announcement has removed the actual world."""
    if model.actual not in model.worlds:
        return ()
    return tuple(world for world in model.worlds if model.access[agent](model.actual, world))


def knows(model: Model[World], agent: str, claim: Callable[[World], bool]) -> bool:
    """Whether the claim holds in every world that the agent thinks possible, and there is one."""
    return _throughout(accessible(model, agent), claim)


def believes(model: Model[World], agent: str, claim: Callable[[World], bool], threshold: float) -> bool:
    """Whether the claim holds in at least that share of the worlds that the agent thinks possible."""
    worlds = accessible(model, agent)
    return bool(worlds) and sum(1 for world in worlds if claim(world)) / len(worlds) >= threshold


def knows_it_does_not_know(model: Model[World], agent: str, claim: Callable[[World], bool]) -> bool:
    return knows(model, agent, lambda world: not knows(model.at(world), agent, claim))


def route(model: Model[World], agent: str, claim: Callable[[World], bool]) -> Route:
    if knows(model, agent, claim):
        return Route.ACT
    return Route.DELIBERATE if knows_it_does_not_know(model, agent, claim) else Route.UNCERTAIN


def announce(model: Model[World], news: Callable[[World], bool]) -> Model[World]:
    """The model after a public announcement: only the worlds in which the news is true remain."""
    return replace(model, worlds=tuple(filter(news, model.worlds)))


def everyone(model: Model[World], group: Collection[str], claim: Callable[[World], bool]) -> bool:
    return bool(group) and all(knows(model, agent, claim) for agent in group)


def common(model: Model[World], group: Collection[str], claim: Callable[[World], bool]) -> bool:
    """Whether the claim is common knowledge: true in every world reachable through the members' accessibility
    relations.
    """
    reached: set[World] = set()
    frontier = [model.actual]
    while frontier:
        here = model.at(frontier.pop())
        found = {world for agent in group for world in accessible(here, agent)} - reached
        reached |= found
        frontier += found
    return everyone(model, group, claim) and all(claim(world) for world in model.worlds if world in reached)


def distributed(model: Model[World], group: Collection[str], claim: Callable[[World], bool]) -> bool:
    """Whether the group would know it after pooling what its members know."""
    views = [set(accessible(model, agent)) for agent in group]
    shared = [world for world in model.worlds if all(world in view for view in views)]
    return bool(group) and _throughout(shared, claim)


def _throughout(worlds: Collection[World], claim: Callable[[World], bool]) -> bool:
    return bool(worlds) and all(map(claim, worlds))
