"""Guards, which govern the calls of a program that cc2 does not run: another framework, an MCP client or a service.

A guard is stored as a run, but shares its thread. Each thing that it does is one transaction under the thread's lock,
so any process can go on from where another stopped. Start with `core.py`.

- `checking.py` is steps 1 and 2 of a call, `verdicts.py` steps 3 and 4, and `outcomes.py` step 6.
- `journal.py` begins each transaction, `waiting.py` awaits a person's answer, and `ending.py` closes a guard.
- `retries.py` finds the earlier call that one with no id stands for.
- `decisions.py` has what the caller is told, and `services.py` what a process keeps in memory.
"""

from .checking import GuardTool
from .core import GuardCore, Guards
from .decisions import CallDenied, CallIdReused, CallWaiting, GuardDecision, GuardOutcome
from .ending import end_after_answer

__all__ = [
    "CallDenied",
    "CallIdReused",
    "CallWaiting",
    "GuardCore",
    "GuardDecision",
    "GuardOutcome",
    "GuardTool",
    "Guards",
    "end_after_answer",
]
