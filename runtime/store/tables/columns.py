"""The metadata that holds every table, and the short forms in which columns and indexes are written."""

from typing import Any

from sqlalchemy import (
    Column,
    ColumnElement,
    Index,
    MetaData,
    String,
    func,
    literal_column,
    text,
)
from sqlalchemy.types import TypeEngine

from ..hashing import ALIAS_PREFIX

METADATA = MetaData()


def key(name: str, kind: type[TypeEngine[Any]] = String) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: type[TypeEngine[Any]] = String) -> Column[Any]:
    return Column(name, kind, nullable=False)


def optional(name: str, kind: type[TypeEngine[Any]] = String) -> Column[Any]:
    return Column(name, kind)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


def is_erased(thread: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether it is an erased thread's alias. It has no parameter, so that the partial indexes on it apply."""
    start = func.substr(thread, literal_column("1"), literal_column(str(len(ALIAS_PREFIX))))
    return start == literal_column(f"'{ALIAS_PREFIX}'")


IS_ERASED = str(is_erased(literal_column("thread")))
