"""A trace, laid out so that a reader can step through it."""

from dataclasses import dataclass, replace

from cc2.compiler.model import codec
from cc2.compiler.prover import Possible, Trace

_MOST_CONSTANT_FACTS = 24


@dataclass(frozen=True, slots=True)
class FactTrack:
    """One fact's values along a trace. `flips` are the steps at which the fact changes. Step 0 is the start."""

    name: str
    start: bool
    flips: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Thought:
    """What the members think possible of some hidden facts, from step `first` up to and including step `last`."""

    possible: Possible
    first: int
    last: int


@dataclass(frozen=True, slots=True)
class Stepper:
    """A trace ready for its template. `key` names the trace in the page's address."""

    key: str
    facts: tuple[FactTrack, ...]
    facts_left_out: int
    thoughts: tuple[Thought, ...]


def stepper(trace: Trace, name: str) -> Stepper:
    state = dict(trace.start)
    flips: dict[str, list[int]] = {}
    for step, move in enumerate(trace.moves, 1):
        for fact, value in move.changes.items():
            if state.get(fact, False) != value:
                state[fact] = value
                flips.setdefault(fact, []).append(step)
    constant = sorted(state.keys() - flips.keys())
    shown = [*flips, *constant[:_MOST_CONSTANT_FACTS]]
    return Stepper(
        f"{name}-{codec.digest(trace)[:6]}",
        tuple(FactTrack(fact, trace.start.get(fact, False), tuple(flips.get(fact, ()))) for fact in shown),
        len(state) - len(shown),
        _thoughts(trace),
    )


def _thoughts(trace: Trace) -> tuple[Thought, ...]:
    """Those of one group of facts stand together, in order, so that each takes the place of the one before."""
    found: dict[tuple[str, ...], list[Thought]] = {}
    for step, news in enumerate((trace.possible, *(move.possible for move in trace.moves))):
        for possible in news:
            earlier = found.setdefault(possible.facts, [])
            earlier[-1:] = [replace(one, last=step - 1) for one in earlier[-1:]]
            earlier.append(Thought(possible, step, len(trace.moves)))
    return tuple(thought for each in found.values() for thought in each)
