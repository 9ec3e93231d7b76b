"""A shield's or floor's monitor as a finite automaton, whose state is a z3 integer."""

from collections.abc import Hashable, Mapping
from functools import lru_cache

from cc2.arith import temporal
from cc2.compiler.model import Clause
from cc2.compiler.semantics import Leaf, watched_formula

from ..smt import StateEncoder, Term, all_of, if_then_else, not_

_MAX_TRANSITIONS = 400

# The number of the residual of a monitor that has been violated.
VIOLATED = 0


class MonitorAutomaton:
    """The residuals of a clause by number, and the transitions between them on the truths of some leaves."""

    def __init__(self, clause: Clause) -> None:
        self.clause = clause
        self._residuals = list(dict.fromkeys([temporal.FALSE, watched_formula(clause)]))
        self.start = len(self._residuals) - 1
        self._transitions: list[tuple[int, Mapping[Hashable, bool], int]] = []
        for source, residual in enumerate(self._residuals):
            pending: list[dict[Hashable, bool]] = [{}]
            while pending and len(self._transitions) <= _MAX_TRANSITIONS:
                truths = pending.pop()
                try:
                    left = temporal.progress(residual, truths.__getitem__)
                except KeyError as open_leaf:
                    pending += ({**truths, open_leaf.args[0]: truth} for truth in (False, True))
                    continue
                if left not in self._residuals:
                    self._residuals.append(left)
                self._transitions.append((source, truths, self._residuals.index(left)))

    @property
    def size(self) -> int:
        return len(self._residuals)

    @property
    def is_complete(self) -> bool:
        return len(self._transitions) <= _MAX_TRANSITIONS

    def after(self, residual: Term, state: StateEncoder) -> Term:
        """The number of what is left once the monitor has seen the state."""
        following = state.context.solver.integer(VIOLATED)
        for source, truths, target in self._transitions:
            if target != VIOLATED:
                tests = (_holds(leaf, state) if truth else not_(_holds(leaf, state)) for leaf, truth in truths.items())
                following = if_then_else(all_of(residual == source, *tests), target, following)
        return following


automaton_of = lru_cache(maxsize=256)(MonitorAutomaton)


def _holds(leaf: Hashable, state: StateEncoder) -> Term:
    assert isinstance(leaf, Leaf)
    truth = state.truth(leaf.condition)
    return truth.true if leaf.wanted else not_(truth.false)
