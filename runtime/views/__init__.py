"""Read-only, paged views of a store, for the dashboard, its API and the command line.

`published` shows what the registry holds, and `activity` what runs did. Their field names are the API's JSON keys.
"""

from . import consequences, excerpts
from .activity import certificates, inbox, overview, runs, standing, threads
from .consequences import Consequences
from .derived import DERIVED_TABLES
from .excerpts import Excerpt
from .paging import PAGE_SIZE, Page
from .periods import period
from .published import (
    ComparisonView,
    ScopePage,
    ScopePages,
    Timeline,
    agents,
    coalitions,
    comparisons,
    drafts,
    generation_search,
    generations,
    stages_of,
)
from .rules import (
    ChartPeriod,
    ClauseCatalog,
    ClauseDetail,
    ClauseFilter,
    ClauseListing,
    ClauseReader,
    FigureCertificates,
)

__all__ = [
    "DERIVED_TABLES",
    "PAGE_SIZE",
    "ChartPeriod",
    "ClauseCatalog",
    "ClauseDetail",
    "ClauseFilter",
    "ClauseListing",
    "ClauseReader",
    "ComparisonView",
    "Consequences",
    "Excerpt",
    "FigureCertificates",
    "Page",
    "ScopePage",
    "ScopePages",
    "Timeline",
    "agents",
    "certificates",
    "coalitions",
    "comparisons",
    "consequences",
    "drafts",
    "excerpts",
    "generation_search",
    "generations",
    "inbox",
    "overview",
    "period",
    "runs",
    "stages_of",
    "standing",
    "threads",
]
