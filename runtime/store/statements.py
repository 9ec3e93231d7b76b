"""SQLAlchemy Core statements, compiled once for each database and then run on the driver's own cursor."""

from collections import namedtuple
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeAlias

from sqlalchemy import ClauseElement, Dialect, Table, bindparam, insert
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.sql.compiler import SQLCompiler

DialectName: TypeAlias = Literal["sqlite", "postgresql"]
Row: TypeAlias = Any
"""A named tuple with the statement's columns."""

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

    def prepared(self, dialect: DialectName) -> Prepared:
        if dialect not in self._prepared:
            element = self._source if isinstance(self._source, ClauseElement) else self._source(dialect)
            compiled = element.compile(dialect=DIALECTS[dialect])
            assert isinstance(compiled, SQLCompiler)
            constants = {name: bind.effective_value for bind, name in compiled.bind_names.items() if not bind.required}
            self._prepared[dialect] = Prepared(compiled, constants)
        return self._prepared[dialect]


@lru_cache(maxsize=512)
def row_maker(columns: tuple[str, ...]) -> Callable[[Iterable[Any]], Row]:
    return namedtuple("Row", columns, rename=True)._make  # type: ignore[attr-defined,no-any-return]


def insert_row(table: Table, *, omit: Collection[str] = ()) -> Statement:
    """Takes one parameter for each column that is not omitted."""
    return Statement(insert(table).inline().values(_parameters(table, omit)))


def insert_missing(table: Table) -> Statement:
    """Does nothing, and counts no row, when the key is taken."""
    return Statement(lambda dialect: _native_insert(table, dialect).on_conflict_do_nothing())


def upsert_row(table: Table) -> Statement:
    def build(dialect: DialectName) -> ClauseElement:
        statement = _native_insert(table, dialect)
        others = {column.name: statement.excluded[column.name] for column in table.c if not column.primary_key}
        return statement.on_conflict_do_update(index_elements=list(table.primary_key), set_=others)

    return Statement(build)


def _native_insert(table: Table, dialect: DialectName) -> sqlite.Insert | postgresql.Insert:
    statement = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    return statement.inline().values(_parameters(table, ()))


def _parameters(table: Table, omit: Collection[str]) -> dict[str, Any]:
    return {column.name: bindparam(column.name) for column in table.c if column.name not in omit}
