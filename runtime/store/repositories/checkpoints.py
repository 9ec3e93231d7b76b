"""The rows of the logs that hold graphs' checkpoints."""

from typing import NamedTuple

from sqlalchemy import bindparam, case, delete, select, update

from ..fenced_write import FencedWrite
from ..statements import insert_missing
from ..tables import CHECKPOINTS, RUNS
from ..transactions import Transaction


class LogRow(NamedTuple):
    """One row of a log. A log is named by `thread` and `kind`."""

    thread: str
    kind: str
    position: int
    changes: bytes


_log, _run = CHECKPOINTS.c, RUNS.c
_IN_LOG = (_log.thread == bindparam("name"), _log.kind == bindparam("of"))
_ROWS = select(_log.position, _log.changes).where(*_IN_LOG).order_by(_log.position)
_DELETE = delete(CHECKPOINTS).where(*_IN_LOG)
_DELETE_BEFORE = _DELETE.where(_log.position < bindparam("first"))
# A row may be sent again when its commit went unanswered.
_APPEND = insert_missing(CHECKPOINTS)
_STILL_HELD = (
    update(RUNS)
    .where(_run.id == bindparam("run"), _run.epoch == bindparam("held"))
    .values(lease_until=case((_run.lease_until > bindparam("until"), _run.lease_until), else_=bindparam("until")))
)


def rows(tx: Transaction, thread: str, kind: str) -> list[tuple[int, bytes]]:
    """The position and the changes of each row, in order."""
    return [(position, bytes(changes)) for position, changes in tx.all(_ROWS, name=thread, of=kind)]


def appending(row: LogRow, run_id: str, epoch: int, lease_until: float | None) -> FencedWrite:
    """A write that adds the row and renews the run's lease, only if the run has not changed hands since that epoch."""
    write = FencedWrite(_STILL_HELD, {"run": run_id, "held": epoch, "until": lease_until})
    write.add(_APPEND, row._asdict())
    return write


def delete_before(tx: Transaction, row: LogRow) -> None:
    tx.queue(_DELETE_BEFORE, name=row.thread, of=row.kind, first=row.position)


def forget_run(tx: Transaction, run_id: str) -> None:
    """Deletes the log that belongs to the run and to no thread."""
    tx.queue(_DELETE, name=run_id, of="run")
