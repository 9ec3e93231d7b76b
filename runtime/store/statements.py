"""SQLAlchemy Core statements, compiled once for each database and then run on the driver's own cursor."""

import re
import sys
from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias, TypeVar

from sqlalchemy import CTE, ClauseElement, ColumnElement, Dialect, Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.compiler import SQLCompiler

DialectName: TypeAlias = Literal["sqlite", "postgresql"]
Row: TypeAlias = Any
"""A named tuple with the statement's columns."""
_Native = TypeVar("_Native", sqlite.Insert, postgresql.Insert)

DIALECTS: Mapping[DialectName, Dialect] = {
    "sqlite": sqlite.dialect(paramstyle="named"),
    "postgresql": postgresql.psycopg.dialect(paramstyle="pyformat"),  # type: ignore[no-untyped-call]
}


@dataclass(slots=True)
class Prepared:
    compiled: SQLCompiler
    constants: dict[str, Any]
    make_row: Callable[[Iterable[Any]], Row] | None = None

    def bind(self, parameters: dict[str, Any]) -> tuple[str, Mapping[str, Any]]:
        if self.compiled.post_compile_params or self.compiled.literal_execute_params:
            expanded = self.compiled.construct_expanded_state(parameters)
            return expanded.statement, expanded.parameters
        return self.compiled.string, self.constants | parameters if self.constants else parameters


class Statement:
    """Keep one at module level. A function is given the name of the database, for SQL that differs between them."""

    def __init__(self, source: ClauseElement | Callable[[DialectName], ClauseElement]) -> None:
        self._source = source
        self._prepared: dict[DialectName, Prepared] = {}

    def element(self, dialect: DialectName) -> ClauseElement:
        return self._source if isinstance(self._source, ClauseElement) else self._source(dialect)

    def prepared(self, dialect: DialectName) -> Prepared:
        if dialect not in self._prepared:
            compiled = self.element(dialect).compile(dialect=DIALECTS[dialect])
            assert isinstance(compiled, SQLCompiler)
            constants = {name: bind.effective_value for bind, name in compiled.bind_names.items() if not bind.required}
            self._prepared[dialect] = Prepared(compiled, constants)
        return self._prepared[dialect]


@lru_cache(maxsize=512)
def row_maker(columns: tuple[str, ...]) -> Callable[[Iterable[Any]], Row]:
    return namedtuple("Row", columns, rename=True)._make  # type: ignore[attr-defined,no-any-return]


def parameters_in(sql: str) -> list[str]:
    """The names in a PostgreSQL statement, each once."""
    return list(dict.fromkeys(map(sys.intern, filter(None, re.findall(r"%%|%\(([^)]+)\)s", sql)))))


def numbered(sql: str, names: Iterable[str]) -> bytes:
    """With `$1` for the first `%(name)s`, and so on."""
    return (sql % {name: f"${number}" for number, name in enumerate(names, 1)}).encode()


class Insert(Statement):
    """Takes a parameter for each column, but for those that are `computed`. PostgreSQL leaves those null."""

    def __init__(
        self,
        table: Table,
        if_taken: Literal["fail", "skip", "replace"] = "fail",
        *,
        computed: Mapping[str, ColumnElement[Any]] | None = None,
    ) -> None:
        super().__init__(self._of_one_row)
        self.table, self._if_taken, self._computed = table, if_taken, computed or {}
        self._given = [column for column in table.c if column.name not in self._computed]
        self.names = [sys.intern(str(column.name)) for column in self._given]

    def once_for(self, source: CTE, prefix: str) -> postgresql.Insert:
        """Inserts for each row of the source. Its parameters are the columns' names after the prefix."""
        row = select(*(bindparam(prefix + each.name, type_=each.type) for each in self._given)).select_from(source)
        return self._resolved(postgresql.insert(self.table).from_select(self._given, row))

    def _of_one_row(self, dialect: DialectName) -> ClauseElement:
        values: dict[str, Any] = {column.name: bindparam(column.name) for column in self._given}
        if dialect == "sqlite":
            return self._resolved(sqlite.insert(self.table).inline().values({**values, **self._computed}))
        return self._resolved(postgresql.insert(self.table).inline().values(values))

    def _resolved(self, statement: _Native) -> _Native:
        if self._if_taken == "replace":
            others = {each.name: statement.excluded[each.name] for each in self._given if not each.primary_key}
            return statement.on_conflict_do_update(index_elements=list(self.table.primary_key), set_=others)
        return statement.on_conflict_do_nothing() if self._if_taken == "skip" else statement


def insert_row(table: Table) -> Insert:
    return Insert(table)


def insert_missing(table: Table) -> Insert:
    """Does nothing, and counts no row, when the key is taken."""
    return Insert(table, "skip")


def upsert_row(table: Table) -> Insert:
    return Insert(table, "replace")
