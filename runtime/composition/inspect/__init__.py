"""Explanations, reports and diffs of stored generations. Start with `inspector`."""

from .diffs import AgentDiff, FieldChange, GenerationDiff, agent_changes, scope_changes
from .explanations import AgentExplanation, CoalitionExplanation
from .inspector import Inspector, LocatedRevision
from .reports import ScopeReport, ScopeTree, scope_report

__all__ = [
    "AgentDiff",
    "AgentExplanation",
    "CoalitionExplanation",
    "FieldChange",
    "GenerationDiff",
    "Inspector",
    "LocatedRevision",
    "ScopeReport",
    "ScopeTree",
    "agent_changes",
    "scope_changes",
    "scope_report",
]
