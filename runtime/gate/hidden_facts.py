"""Keeps hidden facts out of a coalition's run, and gives its members' gates the states that they think possible."""

from collections.abc import Hashable, Mapping, Set
from dataclasses import replace
from typing import Any

from cc2.arith.temporal import FALSE, And, Formula
from cc2.compiler.prover.hidden import MemberKnowledge
from cc2.compiler.semantics import FactValue, Monitor, VerdictPlan, formula_from_json, formula_to_json

from .gate import Gate
from .questions import ProposedCall
from .thread import (
    CallEnded,
    CallStarted,
    Event,
    Moved,
    PossibleStates,
    Regrouped,
    RunStarted,
    ThreadState,
    split_outcome,
)


class ConcealingGate(Gate):
    """The gate of an actor in a run with hidden facts. Its thread has no value for one, and its calls give it none."""

    def __init__(self, plan: VerdictPlan, hidden: Set[str]) -> None:
        super().__init__(plan)
        self._hidden = hidden
        facts = {name: None if name in hidden else value for name, value in self.tracked.facts.items()}
        self.tracked = replace(self.tracked, facts=facts)

    def started(self, call_id: str, call: ProposedCall) -> CallStarted:
        event = super().started(call_id, call)
        could_set, could_clear = (
            tuple(name for name in names if name not in self._hidden) for names in (event.could_set, event.could_clear)
        )
        return replace(event, could_set=could_set, could_clear=could_clear)

    def reported(self, tool: str, returned: Any) -> tuple[Any, dict[str, FactValue]]:
        return split_outcome(self.capability(tool), returned, self._hidden)

    def thinking(self, state: ThreadState, now: MemberKnowledge, later: MemberKnowledge) -> ThreadState:
        """The state to judge by. A run ends on what the members know `now`, and silent moves may come before a call."""
        possible = PossibleStates(later.groups, self._cases(later))
        worst = {key: [residual for residual, _ in found] for key, found in self._cases(now).items()}
        residuals = {key: FALSE if FALSE in found else And(tuple(dict.fromkeys(found))) for key, found in worst.items()}
        return state.supposing(possible, possible.known, residuals)

    def _cases(self, knowledge: MemberKnowledge) -> dict[str, list[tuple[Formula, Mapping[str, bool]]]]:
        monitors = ((self.monitor_of(rule), found) for rule, found in knowledge.residuals.items())
        return {one.key: [(_numbered(one, residual), values) for residual, values in found] for one, found in monitors}


def concealed(event: Event, hidden: Set[str]) -> Event:
    """The event as a thread's facts take it. What a probe reports narrows the possible states, and changes no fact."""
    if isinstance(event, Regrouped):
        return replace(event, facts={name: value for name, value in event.facts.items() if name not in hidden})
    if isinstance(event, RunStarted):
        return replace(event, facts={name: value for name, value in event.facts.items() if name not in hidden})
    if isinstance(event, CallEnded | Moved):
        return replace(event, changes={name: value for name, value in event.changes.items() if name not in hidden})
    return event


def _numbered(monitor: Monitor, residual: Formula) -> Formula:
    numbers: dict[Hashable, int] = {leaf: number for number, leaf in enumerate(monitor.leaves)}
    return formula_from_json(formula_to_json(residual, numbers.__getitem__))
