"""Helpers for writing SQLAlchemy Core statements that run on both databases."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from sqlalchemy import CTE, ColumnElement, Executable, FromClause, Select, Table, bindparam, select
from sqlalchemy.dialects import postgresql, sqlite

DialectName: TypeAlias = Literal["sqlite", "postgresql"]
_DialectInsert = TypeVar("_DialectInsert", sqlite.Insert, postgresql.Insert)


def select_fields(row_type: type[NamedTuple], table: FromClause) -> Select[Any]:
    """Selects the columns that the row type's fields name, in their order."""
    return select(*(table.c[name] for name in row_type._fields))


class Insert:
    """An INSERT of one row, in the form of each database. It takes a parameter named after each column.

    A column in `computed_on_sqlite` has no parameter: SQLite computes it, and PostgreSQL leaves it null.
    """

    def __init__(
        self,
        table: Table,
        on_conflict: Literal["fail", "skip", "replace"] = "fail",
        *,
        computed_on_sqlite: Mapping[str, ColumnElement[Any]] | None = None,
    ) -> None:
        computed = computed_on_sqlite or {}
        self._table, self._on_conflict = table, on_conflict
        self.columns = [column for column in table.c if column.name not in computed]
        values: dict[str, Any] = {column.name: bindparam(column.name) for column in self.columns}
        self.by_dialect: Mapping[DialectName, Executable] = {
            "sqlite": self._with_conflict_clause(sqlite.insert(table).inline().values({**values, **computed})),
            "postgresql": self._with_conflict_clause(postgresql.insert(table).inline().values(values)),
        }

    def for_each_row_of(self, source: CTE, prefix: str) -> postgresql.Insert:
        """Inserts once for each row of `source`. Its parameters are the columns' names after the prefix."""
        row = select(*(bindparam(prefix + each.name, type_=each.type) for each in self.columns)).select_from(source)
        return self._with_conflict_clause(postgresql.insert(self._table).from_select(self.columns, row))

    def _with_conflict_clause(self, statement: _DialectInsert) -> _DialectInsert:
        if self._on_conflict == "replace":
            others = {each.name: statement.excluded[each.name] for each in self.columns if not each.primary_key}
            return statement.on_conflict_do_update(index_elements=list(self._table.primary_key), set_=others)
        return statement.on_conflict_do_nothing() if self._on_conflict == "skip" else statement


def insert_row(table: Table) -> Insert:
    """Raises `DuplicateRow` when the key is taken."""
    return Insert(table)


def insert_missing(table: Table) -> Insert:
    """Does nothing, and counts no row, when the key is taken."""
    return Insert(table, "skip")


def upsert_row(table: Table) -> Insert:
    """Replaces the row when the key is taken."""
    return Insert(table, "replace")


def numbered_sql(statement: Any, given: Collection[str] | None = None) -> tuple[bytes, dict[str, Any], list[str]]:
    """A statement's SQL for PostgreSQL, its constants by name, and the name of each of `$1`, `$2`, ...

    It must have no expanding parameter: write the items of an IN list with `literal_column`.
    """
    dialect = postgresql.psycopg.dialect(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]
    compiled = statement.compile(dialect=dialect, column_keys=None if given is None else list(given))
    constants = {name: bind.effective_value for name, bind in compiled.binds.items() if not bind.required}
    return compiled.string.encode(), constants, list(compiled.positiontup or ())


def storable_values(values: Iterable[Any]) -> list[Any]:
    """A statement's parameters, with `storable_text` applied to the few that need it."""
    return [
        storable_text(value) if isinstance(value, str) and (not value.isascii() or "\0" in value) else value
        for value in values
    ]


def storable_text(text: str) -> str:
    """Escapes with backslashes what cannot be stored: NUL in PostgreSQL, and a lone surrogate in either database."""
    if text.isascii() and "\0" not in text:
        return text
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")
