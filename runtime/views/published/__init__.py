"""Views of what is published: agents, coalitions, scopes, generations and the differences between them."""

from . import agents, coalitions, comparisons, drafts, generation_search, generations
from .coalitions import stages_of
from .comparisons import ComparisonView, of_candidate
from .generations import Timeline
from .scopes import ScopePage, ScopePages

__all__ = [
    "ComparisonView",
    "ScopePage",
    "ScopePages",
    "Timeline",
    "agents",
    "coalitions",
    "comparisons",
    "drafts",
    "generation_search",
    "generations",
    "of_candidate",
    "stages_of",
]
