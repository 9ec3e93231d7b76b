"""Diffs of meaning: whether a new program is looser or stricter than an old one. docs/diffs.md gives the rules.

Start at `programs.py`, whose result is the `Comparison` of `comparison.py`. `verdicts/` compares what two gates answer.
The other modules compare what surrounds the gate: behaviors, coalitions, and the parts that are not modelled.
"""

from . import comparison
from .agents import compare_agent
from .comparison import Comparison
from .programs import ProgramDiff
from .roles import BARE_RUNTIME, AgentRole, ProgramVersion
from .unmodelled import not_modelled
from .verdicts import SEVERITIES, VerdictComparer
from .versions import AgentVersion, DecisionPoint, PeerCall, PeerStep

__all__ = [
    "BARE_RUNTIME",
    "SEVERITIES",
    "AgentRole",
    "AgentVersion",
    "Comparison",
    "DecisionPoint",
    "PeerCall",
    "PeerStep",
    "ProgramDiff",
    "ProgramVersion",
    "VerdictComparer",
    "compare_agent",
    "comparison",
    "not_modelled",
]
