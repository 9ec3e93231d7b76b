"""What a change would mean, and whether stored verdicts still follow from their plans.

Start with `changes`, which reviews a change, and `replay`, which is behind `cc2 audit verify --replay`.
"""

from .changes import ChangeReview, review_revisions
from .replay import ReplayedVerdict, ReplaySummary, VerdictReplayer, replay_all
from .reviews import MAX_RUNS, PinnedRun, Review, count_of, listed, live_runs, meaning_lines, overall

__all__ = [
    "MAX_RUNS",
    "ChangeReview",
    "PinnedRun",
    "ReplaySummary",
    "ReplayedVerdict",
    "Review",
    "VerdictReplayer",
    "count_of",
    "listed",
    "live_runs",
    "meaning_lines",
    "overall",
    "replay_all",
    "review_revisions",
]
