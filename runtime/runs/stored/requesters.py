"""Finds who has had a part in asking for a step, so that none of them approves it for a group."""

from cc2.runtime.calls import Requesters, StepRecord
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import requesters
from cc2.runtime.store.repositories.runs import RunRow

from ..nesting import RunOwners


def requesters_of(tx: Transaction, run: RunRow, step: StepRecord) -> Requesters:
    """A model reads its whole thread, so everyone who had used that when the step began to wait is one of them."""
    others = set(requesters.names_in(run.requesters))
    if run.thread_id is not None and step.wait.has_terms:
        others |= requesters.on_thread(tx, run.thread_id, until=step.wait.since)
    return Requesters(run.user_id, tuple(sorted(others)))


def passed_down(tx: Transaction, outer: RunOwners) -> RunOwners:
    """The owners of an enclosing run, with all who have used its thread among the requesters."""
    on_thread = () if outer.thread is None else requesters.on_thread(tx, outer.thread, until=tx.now())
    return outer._replace(requesters=(*outer.requesters, *on_thread))
