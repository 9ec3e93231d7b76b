"""The engines that run behaviors and coalitions straight from their plans, with no framework.

Start with `plan_runtime.py`, the loop that both share. `behaviors.py` and `coalitions.py` say what the next step is,
`step_caller.py` makes its call, and `progress.py` stores how far a run has come.
"""

from .behaviors import BehaviorProgress, step_name
from .builtin import CHAT, PROMPT, builtin_runtime, own_prompt
from .coalitions import CoalitionProgress
from .plan_runtime import has_made_calls
from .progress import PlannedCall, Progress
from .step_caller import Pause, StepCaller
from .tagged_json import to_tagged
from .tool_runner import ANY_ARGUMENTS, NO_SUCH_TOOL, ToolRunner

__all__ = [
    "ANY_ARGUMENTS",
    "CHAT",
    "NO_SUCH_TOOL",
    "PROMPT",
    "BehaviorProgress",
    "CoalitionProgress",
    "Pause",
    "PlannedCall",
    "Progress",
    "StepCaller",
    "ToolRunner",
    "builtin_runtime",
    "has_made_calls",
    "own_prompt",
    "step_name",
    "to_tagged",
]
