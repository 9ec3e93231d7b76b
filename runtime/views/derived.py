"""The tables that views read and that are computed from certificates. The server keeps them up to date."""

from .. import counts
from ..store import DerivedTable, text_index

DERIVED_TABLES: tuple[DerivedTable, ...] = (counts.TABLE, text_index.TEXT_INDEX)
