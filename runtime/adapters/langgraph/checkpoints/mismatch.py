"""Refuses checkpoints that are kept outside the store and do not fit its history."""

from typing import Literal

from langgraph.checkpoint.base import CheckpointTuple

from cc2.runtime.runs import HarnessRunContext, RuntimeUnavailable, reads
from cc2.runtime.store import Transaction

from .. import _compat
from ..tools import RUN_ID

_CAUSES = {
    "ahead": "belong to another store, or are ahead of this one, as when the store alone was replaced or restored",
    "behind": "are behind the store, as when they alone were restored",
    "missing": "are missing",
}


class CheckpointMismatch(RuntimeUnavailable):
    """Going on from these checkpoints could repeat a call, or tell the model of calls that no limit has counted."""

    def __init__(self, context: HarnessRunContext, place: str, cause: Literal["ahead", "behind", "missing"]) -> None:
        super().__init__(
            f"the checkpoints of thread {context.checkpoint_thread} in {place} {_CAUSES[cause]}. "
            "Restore the store and its checkpoints as of one moment, or cancel any paused run and use a new thread"
        )


def require_known_run(tx: Transaction, context: HarnessRunContext, latest: CheckpointTuple, place: str) -> None:
    """Holds a checkpoint whose position the store never recorded against the runs of its thread."""
    writer = dict(latest.metadata).get(RUN_ID)
    if context.thread_id is None or writer is None:
        return
    runs = reads.runs(tx, thread_id=context.thread_id, limit=2**31 - 1)
    if (own := next((run for run in runs if run.id == writer), None)) is None:
        raise CheckpointMismatch(context, place, "ahead")
    waits = any(channel == _compat.INTERRUPT for _, channel, _ in latest.pending_writes or ())
    later = (run for run in runs if run.id > own.id and run.runtime == own.runtime)
    if (waits and own.state == "completed") or any(run.state == "completed" for run in later):
        raise CheckpointMismatch(context, place, "behind")
    if own.id == context.run_id and not waits and context.was_paused:
        asked = (step for step in reads.steps(tx, own.id, limit=None) if step.kind == "call")
        last = max(asked, key=lambda step: step.number, default=None)
        if last is not None and last.state in ("waiting", "approved", "refused"):
            raise CheckpointMismatch(context, place, "ahead")
