"""The Rules page. Start with `clauses`, which counts over the `periods` of charts. `limits` says what is used."""

from .catalog import ClauseCatalog
from .clauses import ClauseDetail, ClauseFilter, ClauseListing, ClauseReader, FigureCertificates
from .periods import ChartPeriod

__all__ = [
    "ChartPeriod",
    "ClauseCatalog",
    "ClauseDetail",
    "ClauseFilter",
    "ClauseListing",
    "ClauseReader",
    "FigureCertificates",
]
