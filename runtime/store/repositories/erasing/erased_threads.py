"""The SQL of the marks that erased threads leave, which also say how far each erasure has come."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, select, text, update

from ...errors import ThreadErased
from ...hashing import thread_alias
from ...statements import insert_row, select_fields
from ...tables import ERASED_THREADS
from ...transactions import Transaction


class ErasedThreadRow(NamedTuple):
    """`kind` and `certificate` are those of the erasure. `name` is the thread's id, while any row still holds it."""

    alias: str
    name: str | None
    time: float
    kind: str
    certificate: str
    in_files: bool = True


# Each transaction of an erasure takes it first.
LOCK = "erasing"

_column = ERASED_THREADS.c
_ROWS = select_fields(ErasedThreadRow, ERASED_THREADS)
_BY_ALIAS = _ROWS.where(_column.alias == bindparam("wanted"))
# As text, which is the term of its partial index on both databases.
_UNFINISHED = _ROWS.where(text("in_files"))
_INSERT = insert_row(ERASED_THREADS)
_THESE = update(ERASED_THREADS).where(_column.alias.in_(bindparam("aliases", expanding=True)))
_FORGET_NAMES = _THESE.values(name=None)
_FINISH = _THESE.values(in_files=False)

# The ids of the threads that are marked, and whose rows may still be whole.
NAMES = select(_column.name).where(_column.name.is_not(None))


def find(tx: Transaction, thread: str) -> ErasedThreadRow | None:
    """By the thread's id, or by its alias."""
    return tx.row(ErasedThreadRow, _BY_ALIAS, wanted=thread_alias(thread, tx.alias_key))


def refuse_if_erased(tx: Transaction, thread: str) -> None:
    if find(tx, thread) is not None:
        raise ThreadErased


def unfinished(tx: Transaction) -> list[ErasedThreadRow]:
    return tx.rows(ErasedThreadRow, _UNFINISHED)


def insert(tx: Transaction, rows: Sequence[ErasedThreadRow]) -> None:
    tx.run_many(_INSERT, [row._asdict() for row in rows])


def forget_names(tx: Transaction, threads: Collection[str]) -> None:
    tx.run(_FORGET_NAMES, aliases=[thread_alias(name, tx.alias_key) for name in threads])


def finish(tx: Transaction, aliases: Collection[str]) -> None:
    """Records that the database's files hold nothing of them."""
    tx.run(_FINISH, aliases=list(aliases))
