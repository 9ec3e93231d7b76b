"""The tables that views read and that are computed from certificates. The server keeps them up to date."""

from ..store import DerivedTable

DERIVED_TABLES: tuple[DerivedTable, ...] = ()
