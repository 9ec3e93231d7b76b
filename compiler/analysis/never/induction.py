"""Proves that no sequence of steps reaches a bad state, by property-directed reachability (IC3) over given predicates.

A state is abstracted to the truth of each predicate. The search blocks each abstract state from which a bad one can be
reached, and generalizes what it blocks, until the blocked states are closed under steps. What is left is an inductive
invariant.

If `deploy` requires `tested()`, and `test` sets that and requires `built()`, then "tested and not built" is blocked,
and no step leaves the other states.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ..limits import MAX_INDUCTION_QUERIES, Undecided
from ..smt import Solution, Solver, Term, all_of, not_

# A set of abstract states: the truth that some predicates have, by their index.
_Cube: TypeAlias = frozenset[tuple[int, bool]]


@dataclass(frozen=True)
class TransitionSystem:
    """Terms over a state and its successor. Each predicate is given for the state before a step and after it."""

    solver: Solver
    initial: Term
    step: Term
    bad: Term
    predicates: Sequence[tuple[Term, Term]]


def is_safe(system: TransitionSystem) -> bool:
    """True is a proof. False says only that the predicates allow none. Raises `Undecided` at a limit."""
    return _Reachability(system).is_safe()


class _Reachability:
    """`_blocked[cube]` is the number of steps within which no state of the cube is reached."""

    def __init__(self, system: TransitionSystem) -> None:
        solver = self._solver = system.solver
        self._initial, self._step, self._bad = map(solver.named, (system.initial, system.step, system.bad))
        self._before, self._after = ([solver.named(pair[side]) for pair in system.predicates] for side in (0, 1))
        self._blocked: dict[_Cube, int] = {}
        self._outside: dict[_Cube, Term] = {}
        self._queries = 0

    def is_safe(self) -> bool:
        if self._solve([self._initial, self._bad]) is not None:
            return False
        for steps in range(1, MAX_INDUCTION_QUERIES):
            while (solution := self._solve([*self._within(steps), self._bad])) is not None:
                if not self._block(self._cube(solution), steps):
                    return False
            for level in range(1, steps + 1):
                for cube in [cube for cube, known in self._blocked.items() if known == level]:
                    if self._solve([*self._within(level), self._step, *self._literals(cube, self._after)]) is None:
                        self._blocked[cube] = level + 1
                if level not in self._blocked.values():
                    return True
        return False

    def _block(self, first: _Cube, steps: int) -> bool:
        """Shows that no state of the cube is reached within that many steps, or else returns False."""
        pending = [(first, steps)]
        while pending:
            cube, level = pending[-1]
            if level == 0 or self._is_initial(cube):
                return False
            if (solution := self._predecessor(cube, level)) is not None:
                pending.append((self._cube(solution), level - 1))
                continue
            general = self._generalized(cube, level)
            self._blocked[general] = max(level, self._blocked.get(general, 0))
            pending.pop()
        return True

    def _generalized(self, cube: _Cube, level: int) -> _Cube:
        """The cube with as few predicates as still make it unreachable. The last are dropped first, many at a time."""
        literals, size = sorted(cube, reverse=True), len(cube)
        while size := size // 2 if size > 1 else 0:
            start = 0
            while start < len(literals):
                rest = literals[:start] + literals[start + size :]
                if self._is_initial(frozenset(rest)) or self._predecessor(frozenset(rest), level) is not None:
                    start += size
                else:
                    literals = rest
        return frozenset(literals)

    def _is_initial(self, cube: _Cube) -> bool:
        return self._solve([self._initial, *self._literals(cube, self._before)]) is not None

    def _predecessor(self, cube: _Cube, level: int) -> Solution | None:
        entering = [self._excluded(cube), self._step, *self._literals(cube, self._after)]
        return self._solve([*self._within(level - 1), *entering])

    def _within(self, steps: int) -> list[Term]:
        """What holds of every state that is reached within that many steps."""
        if steps == 0:
            return [self._initial]
        return [self._excluded(cube) for cube, level in self._blocked.items() if level >= steps]

    def _excluded(self, cube: _Cube) -> Term:
        if cube not in self._outside:
            self._outside[cube] = self._solver.named(not_(all_of(*self._literals(cube, self._before))))
        return self._outside[cube]

    def _cube(self, solution: Solution) -> _Cube:
        return frozenset((index, solution.holds(predicate)) for index, predicate in enumerate(self._before))

    def _literals(self, cube: _Cube, predicates: Sequence[Term]) -> list[Term]:
        return [predicates[index] if truth else not_(predicates[index]) for index, truth in sorted(cube)]

    def _solve(self, assumptions: Sequence[Term]) -> Solution | None:
        self._queries += 1
        if self._queries > MAX_INDUCTION_QUERIES:
            raise Undecided(f"no invariant was found in {MAX_INDUCTION_QUERIES:,} queries")
        return self._solver.solve_assuming(assumptions)
