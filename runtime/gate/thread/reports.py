"""Validates the starting facts that the host gives, and the facts that tools report."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from cc2.compiler.model import Capability, FactPlan
from cc2.compiler.semantics import FactValue
from cc2.compiler.wording import nearest
from cc2.errors import BadInput, Cc2Error

from .events import Outcome, RunStarted
from .facts import is_declared
from .state import ThreadState


class BadReport(Cc2Error):
    """A tool reported something that its capability does not declare. The run must stop."""


def run_started(
    declared: Mapping[str, FactPlan], given: Mapping[str, Any] | None = None, hidden: Set[str] = frozenset()
) -> RunStarted:
    """The event that opens a run. Only facts declared `:unknown`, and not `hidden` from it, take a starting value."""
    if given is not None and not isinstance(given, Mapping):
        raise BadInput("starting facts must be a map from each fact's name to true or false")
    for name, value in (given or {}).items():
        if name not in declared:
            raise BadInput(f"there is no fact named {name}{_nearest(name, declared)}")
        if name in hidden:
            raise BadInput(f"fact {name} takes no starting value, as it is hidden: its known_to names no member")
        if declared[name].initially is not None:
            raise BadInput(f"fact {name} takes no starting value, as it is not declared with initially: :unknown")
        if not _is_fact_value(value):
            raise BadInput(f"fact {name} must be given true, false or a belief from 0 to 1")
    return RunStarted(facts=dict(given or {}))


def refuse_undoing(state: ThreadState, opening: RunStarted) -> None:
    """Raises `BadInput` for a new starting value that contradicts what has happened on the thread."""
    if names := state.undone_by(opening):
        raise BadInput(
            f"starting facts cannot change {', '.join(names)}, which an earlier call on this thread has affected; "
            "leave that out, or use a new thread"
        )


def refuse_undeclared(state: ThreadState, move: Capability, changes: Mapping[str, FactValue]) -> None:
    """Raises `BadReport` for an observed move that turns a fact in a direction that it does not declare."""
    for name in sorted(changes.keys() - move.certain.keys()):
        rises, falls = name in move.may_set, name in move.may_clear
        if not is_declared(state.value_of(name), changes[name], may_rise=rises, may_fall=falls):
            raise BadReport(f"{move.name} has {name} only in {'may_set' if rises else 'may_clear'}, "
                            f"so it cannot make it {str(changes[name]).lower()}")  # fmt: skip


def split_outcome(
    capability: Capability, returned: Any, hidden: Set[str] = frozenset()
) -> tuple[Any, dict[str, FactValue]]:
    """A tool's value, and the facts that its return changes.

    A fact that is not reported stays as it was if it is in one `may_` list, and becomes unknown if it is in both.
    Of the `hidden` facts only those that it reveals are kept, each unknown unless it is reported.
    """
    value, changes = _all_reported(capability, returned)
    if not hidden:
        return value, changes
    reports = returned.facts if isinstance(returned, Outcome) else {}
    revealed = (name for name in capability.reveals if name in hidden and name not in capability.certain)
    seen = {name: change for name, change in changes.items() if name not in hidden}
    return value, seen | {name: reports.get(name) for name in revealed}


def _all_reported(capability: Capability, returned: Any) -> tuple[Any, dict[str, FactValue]]:
    changes: dict[str, FactValue] = {name: None for name in capability.may_set if name in capability.may_clear}
    changes |= capability.certain
    if not isinstance(returned, Outcome):
        return returned, changes
    if not isinstance(returned.facts, Mapping):
        raise BadReport(f"{capability.name} must report its facts as a map")
    reportable = (*capability.may_set, *capability.may_clear)
    for name, value in returned.facts.items():
        if not _is_fact_value(value):
            raise BadReport(f"{capability.name} must report {name} as true, false or a belief from 0 to 1")
        if name in reportable:
            changes[name] = value
        elif name not in changes:
            if name in capability.reveals:
                continue
            hint = _nearest(name, (*reportable, *capability.reveals))
            raise BadReport(f"{capability.name} reported {name}, which is not in its may_set or may_clear{hint}")
        elif changes[name] is not value:
            raise BadReport(f"{capability.name} always changes {name}; a tool that can answer no needs may_set")
    return returned.value, changes


def _is_fact_value(value: Any) -> bool:
    return isinstance(value, int | float) and 0 <= value <= 1


def _nearest(name: object, names: Iterable[str]) -> str:
    return f"; did you mean {close}?" if (close := nearest(str(name), names)) else ""
