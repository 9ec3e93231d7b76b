"""Runs: each is one execution of an agent or a coalition, pinned to the generation in which it started.

Start with `lifecycle/execution.py`, which follows a run from its claim to its pause or end.

- `manager.py` starts and resumes runs, and `worker.py` resumes those that a person has answered.
- `queue.py` holds the runs that are asked for over HTTP, until a worker starts them.
- `contract.py` and `context.py` are what an engine implements and is given. No module here knows an engine.
- `dispatch/` passes an engine's calls to `runtime/calls`, and stores what they write.
- `guards/` governs the calls of programs that cc2 does not run. A guard is stored as a run.
- `teams/` is what happens between a coalition's steps: changes of members, and questions.
- `forecast.py` judges a waiting call as its worker would, and writes nothing.
- `checkpoint_log.py` stores what an engine checkpoints.
- `claim.py`, `pins.py` and `leases/` are what a worker holds while it executes a run.
- `stored/` reads and writes runs, steps and threads, and encrypts those that have secrets.
"""

from . import inbox
from .checkpoint_log import CheckpointLog, Section
from .context import HarnessRunContext
from .contract import (
    NO_RESUME,
    RESULT,
    RETURNED_DIRECTLY,
    AgentEvent,
    AgentInterrupt,
    AgentRequest,
    AgentResult,
    AgentRuntime,
)
from .dispatch import Answer, question_entry
from .erased_calls import delete_expired
from .errors import KeyReused, RunCancelled, RunFailed, RunLost, RunStopped, RuntimeUnavailable, ThreadBusy
from .forecast import foreseen_verdict
from .guards import (
    CallDenied,
    CallIdReused,
    CallWaiting,
    GuardCore,
    GuardDecision,
    GuardOutcome,
    Guards,
    GuardTool,
    end_after_answer,
)
from .leases import abandon, current_row, expiry, mark_lost
from .lifecycle import StartRequest, checked_name
from .manager import RunManager, RunOptions
from .messages import ThreadReader
from .nesting import CLEARERS, working_for
from .past import EarlierCalls, IndexUsage, Wanted, read_calls, usage_across_threads, usage_on_thread
from .pins import Pin, PinCache
from .queue import QUEUE_SECONDS, QueuedRun, enqueue
from .stored import (
    LIVE_STATES,
    Run,
    cut_off_steps,
    decode_event,
    event_rows,
    find_steps,
    known_in,
    missing_endings,
    notice_of,
    notice_of_loss,
    reads,
    ready_after_answer,
    requesters_of,
    require_tenant,
    save_step,
    short_history,
    steps_in,
    store_key,
    thread_events,
    thread_secrets,
    to_steps,
    withdraw_steps,
)
from .teams import (
    MEMBERS,
    ChangeRefused,
    MemberChange,
    applied_change,
    change_entry,
    due_question,
    prove_change,
    revisions_of,
    revocation_entry,
)
from .worker import Worker

__all__ = [
    "CLEARERS",
    "LIVE_STATES",
    "MEMBERS",
    "NO_RESUME",
    "QUEUE_SECONDS",
    "RESULT",
    "RETURNED_DIRECTLY",
    "AgentEvent",
    "AgentInterrupt",
    "AgentRequest",
    "AgentResult",
    "AgentRuntime",
    "Answer",
    "CallDenied",
    "CallIdReused",
    "CallWaiting",
    "ChangeRefused",
    "CheckpointLog",
    "EarlierCalls",
    "GuardCore",
    "GuardDecision",
    "GuardOutcome",
    "GuardTool",
    "Guards",
    "HarnessRunContext",
    "IndexUsage",
    "KeyReused",
    "MemberChange",
    "Pin",
    "PinCache",
    "QueuedRun",
    "Run",
    "RunCancelled",
    "RunFailed",
    "RunLost",
    "RunManager",
    "RunOptions",
    "RunStopped",
    "RuntimeUnavailable",
    "Section",
    "StartRequest",
    "ThreadBusy",
    "ThreadReader",
    "Wanted",
    "Worker",
    "abandon",
    "applied_change",
    "change_entry",
    "checked_name",
    "current_row",
    "cut_off_steps",
    "decode_event",
    "delete_expired",
    "due_question",
    "end_after_answer",
    "enqueue",
    "event_rows",
    "expiry",
    "find_steps",
    "foreseen_verdict",
    "inbox",
    "known_in",
    "mark_lost",
    "missing_endings",
    "notice_of",
    "notice_of_loss",
    "prove_change",
    "question_entry",
    "read_calls",
    "reads",
    "ready_after_answer",
    "requesters_of",
    "require_tenant",
    "revisions_of",
    "revocation_entry",
    "save_step",
    "short_history",
    "steps_in",
    "store_key",
    "thread_events",
    "thread_secrets",
    "to_steps",
    "usage_across_threads",
    "usage_on_thread",
    "withdraw_steps",
    "working_for",
]
