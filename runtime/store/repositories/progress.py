"""The progress of each live run of a behavior or a coalition, as text."""

from sqlalchemy import bindparam, delete, select, update

from ..fenced_write import FencedWrite
from ..statements import upsert_row
from ..tables import PROGRESS, RUNS
from ..transactions import Transaction

_STILL_HELD = (
    update(RUNS)
    .where(RUNS.c.id == bindparam("run"), RUNS.c.epoch == bindparam("held"), RUNS.c.live_thread.is_not(None))
    .values(epoch=RUNS.c.epoch)
)
_SAVE = upsert_row(PROGRESS)
_GET = select(PROGRESS.c.progress).where(PROGRESS.c.run == bindparam("run"))
_FORGET = delete(PROGRESS).where(PROGRESS.c.run == bindparam("run"))


def saving(run_id: str, epoch: int, progress: str) -> FencedWrite:
    """A write that stores it only if the run has not changed hands since that epoch."""
    write = FencedWrite(_STILL_HELD, {"run": run_id, "held": epoch})
    write.add(_SAVE, {"run": run_id, "progress": progress})
    return write


def get(tx: Transaction, run_id: str) -> str | None:
    progress: str | None = tx.value(_GET, run=run_id)
    return progress


def forget(tx: Transaction, run_id: str) -> None:
    tx.queue(_FORGET, run=run_id)
