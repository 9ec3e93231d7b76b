"""Gives up the claim on a run, and stores the state in which it is left."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from cc2.runtime.calls import StepRecord, bounded_text, readable
from cc2.runtime.store import Transaction, certificates
from cc2.runtime.store.repositories import requests, runs

from ..claim import RunClaim
from ..contract import RETURNED_DIRECTLY
from ..leases import lose
from ..stored import RESUMABLE_STATES, awaited_steps, column_text, withdraw_steps

KEPT_IN_MEMORY = 1000


class Release(NamedTuple):
    """The state in which a worker wants to leave a run. `output` and `details` are stored text.

    With `undo`, a resumed run is put back as it was found, because its engine never started.
    """

    state: str
    output: str = "null"
    error: str | None = None
    undo: bool = False
    # What a request that is made again needs of the result, beside the output.
    details: str | None = None


def release_claim(
    tx: Transaction, claim: RunClaim, release: Release, retrying: bool
) -> tuple[str | None, list[StepRecord]]:
    """Returns the run's new state, or None if it is lost to this worker, and the steps that wait for a person.

    The state is `cancelled`, whatever was wanted, if someone has cancelled the run meanwhile.
    """
    run_id, epoch, state = claim.run_id, claim.epoch, release.state
    if retrying:
        # The server may not know that the last attempt's connection is gone, and would keep the run's row locked.
        tx.seize_lock(f"release {run_id} {epoch}")
    tx.lock(f"release {run_id} {epoch}", queued=True)
    if state == "lost" and not release.undo:
        if (row := runs.get(tx, run_id, lock=True)).epoch == epoch:
            lose(tx, row, release.error or "")
        return None, []
    thread = claim.thread if state in RESUMABLE_STATES else None
    if not runs.release(
        tx,
        run_id,
        epoch=epoch,
        was="running",
        state=state,
        thread=thread,
        output=release.output,
        error=release.error,
        may_have_progress=claim.pin.team is not None or claim.situation.behavior is not None,
        may_have_checkpoints=claim.has_own_checkpoints or claim.resumed_from is not None,
    ):
        row = runs.get(tx, run_id, lock=True)
        if retrying and row.epoch == epoch + 1 and row.state in (state, "cancelled"):
            # The attempt that seemed to fail was committed.
            return row.state, awaited_steps(tx, run_id)
        state = "cancelled"
        if not runs.release(tx, run_id, epoch=epoch, was="cancelling", state=state, thread=None, error=row.error):
            return None, []
    if release.details is not None:
        requests.set_details(tx, run_id, release.details)
    if state in RESUMABLE_STATES:
        if release.undo and claim.request_key is not None:
            requests.remove(tx, claim.request_key)
        if release.undo and claim.resumed_from is not None and claim.resumed_from.ready:
            runs.set_ready(tx, run_id)
        return state, awaited_steps(tx, run_id)
    # A coalition's run may have queued moves that this worker has not seen.
    if claim.step_ids or claim.pin.team is not None:
        withdraw_steps(tx, run_id, completed=state == "completed")
    if state == "failed":
        pin = claim.pin
        about: dict[str, Any] = {"agent": pin.name, "revision": pin.revision, "generation": pin.generation}
        sentence = f"run {run_id} of {pin.identity} failed: {release.error}"
        certificates.append(tx, kind="run", outcome="failed", sentence=sentence, run=run_id, **about)
    return state, []


def stored_output(claim: RunClaim, output: Any) -> str:
    """The text to store of a run's output. A conversation keeps its last message, as checkpoints hold the rest."""
    if isinstance(output, Mapping) and isinstance(messages := output.get("messages"), list):
        output = {**output, "messages": [_message_summary(message) for message in messages[-1:]]}
    text, _ = bounded_text(claim.masker.shown(readable(output), claim.masker.inputs))
    return column_text(text, claim.key)


def _message_summary(message: Any) -> Any:
    if not hasattr(message, "content"):
        return message
    summary = {"type": getattr(message, "type", None), "content": message.content}
    direct = getattr(message, "response_metadata", {}).get(RETURNED_DIRECTLY)
    return summary | {"response_metadata": {RETURNED_DIRECTLY: True}} if direct else summary


def trim(tx: Transaction) -> None:
    """Deletes old runs, so that a store in memory does not grow with their number."""
    runs.delete_old(tx, KEPT_IN_MEMORY)
