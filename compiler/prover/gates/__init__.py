"""The gates of a coalition, each of which gives a `GateResult`, and the assumptions and recruits of a proof.

`games.py` has the gates that ask for a strategy, and `pipelines.py` those that ask about every play of a `compose`.
"""

from .assumptions import list_assumptions
from .blaming import with_hidden_cause
from .games import GameGates
from .knowledge import judge_common_knowledge
from .pipelines import PipelineGates
from .recruiting import recruit

__all__ = ["GameGates", "PipelineGates", "judge_common_knowledge", "list_assumptions", "recruit", "with_hidden_cause"]
