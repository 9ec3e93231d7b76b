"""Coalitions that an agent has been in and is not now. Their floors go on binding it."""

from ..store import Transaction, display
from ..store.repositories.registry import generations
from . import bindings
from .bindings import Binding
from .records import generation_label


def former_members(
    tx: Transaction, coalition: str, generation: int, live: Binding | None, *, accepting: bool
) -> list[tuple[Binding, tuple[str, ...]]]:
    """Each past revision with floors, and the agents for which it is the last that they were in.

    Later floors imply earlier ones, so the last is enough. A member is released only by leaving a coalition that
    goes on, in a publish that accepted a model change. `accepting` says that of a `live` that is not yet committed.
    """
    seen = set(live.plan.agents if live else ())
    found, successor = [], None
    for revision in bindings.up_to(tx, "coalition", coalition, generation):
        left = tuple(agent for agent in revision.plan.agents if agent not in seen)
        seen.update(left)
        if left and any(clause.kind == "floor" for clause in revision.plan.clauses):
            if successor is None:
                released = accepting and live is not None and revision.until is None
            else:
                released = successor.since == revision.until and _accepted_a_model_change(tx, successor.since)
            if not released:
                found.append((as_last_published(revision, generation), left))
        successor = revision
    return found


def as_last_published(binding: Binding, generation: int) -> Binding:
    """Its lines are cited as `file@gen_0001`, since the live file of that name may have other text."""
    label = generation_label(min(generation, (binding.until or generation + 1) - 1))
    return bindings.with_files_renamed(binding, {path: f"{path}@{label}" for path in binding.files})


def _accepted_a_model_change(tx: Transaction, generation: int) -> bool:
    row = generations.get(tx, generation)
    return row is not None and "accept_model_change" in display.named(tx, row.certificate).data
