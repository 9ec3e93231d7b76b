"""The prover's own game on explicit states, for the tests that compare it with the gate move by move."""

from itertools import product

from cc2.compiler.prover.context import ProofContext
from cc2.compiler.prover.limits import ResourceLimit
from cc2.compiler.prover.results import ProofLimits
from cc2.runtime.gate.thread.events import CallEnded, CallStarted, Moved


def events_of(action, changes):
    """What a coalition's thread records of a move: a member's is a call."""
    actor, task, capability = action.actor, action.task, action.capability
    if action.opposing:
        return [Moved(actor=actor, move=task, cost=capability.cost, changes=changes)]
    could = {"could_set": capability.sets + capability.may_set, "could_clear": capability.clears + capability.may_clear}
    started = CallStarted(id=task, actor=actor, tool=task, cost=capability.cost, **could)
    return [started, CallEnded(id=task, changes=changes)]


class LoweredGame:
    def __init__(self, program, name):
        context = ProofContext(program, name, ResourceLimit(ProofLimits(max_seconds=float("inf"))))
        self.arena, self.semantics, self.ownership = context.arena, context.explicit, context.ownership
        self.opposing = [action for action in self.arena.actions if action.opposing]
        unknown = [name for name, fact in program.facts.items() if fact.initially is None]
        assignments = product((False, True), repeat=len(unknown))
        self.starts = [self.semantics.start(dict(zip(unknown, values, strict=True))) for values in assignments]

    def landings(self, state, action):
        if not self.semantics.enabled(state, action):
            return []
        return [self.semantics.after(state, action, outcome) for outcome in self.semantics.outcomes(state, action)]
