"""The gate: given a verdict plan, a thread's state and a question, it returns a verdict. It does no I/O.

Start with `gate.Gate.judge`. `questions` and `verdicts` are its input and output, `tool_checks` and `checks` apply the
rules, `thread/` holds the state, and `evidence` records what a verdict read so that it can be replayed. What a
condition means is not here, but in `compiler.semantics`.
"""

from .checks import BudgetCheck, Origin
from .coalition_state import CoalitionState
from .coalitions import CoalitionGate, IllegalMove, plan_for
from .counted_calls import counted_calls
from .delegated import callers_in, joint_verdict, rejudge_jointly
from .evidence import collect_evidence, escaped, readings_in, rejudge, values_in
from .following import CoalitionFollower
from .gate import Gate
from .questions import Deliberation, EndOfRun, ProposedCall, Question, Situation
from .rejudging import judge_again
from .standing import Standing
from .steps import choose, infeasible, step_value
from .thread import (
    BadReport,
    Broadcast,
    CallEnded,
    CallRestarted,
    CallStarted,
    Event,
    Moved,
    Outcome,
    Regrouped,
    RunStarted,
    Said,
    ThreadState,
    event_from_json,
    event_to_json,
    log_event,
    refuse_undoing,
    run_started,
    split_outcome,
)
from .verdicts import Approved, Finding, GateVerdict

__all__ = [
    "Approved",
    "BadReport",
    "Broadcast",
    "BudgetCheck",
    "CallEnded",
    "CallRestarted",
    "CallStarted",
    "CoalitionFollower",
    "CoalitionGate",
    "CoalitionState",
    "Deliberation",
    "EndOfRun",
    "Event",
    "Finding",
    "Gate",
    "GateVerdict",
    "IllegalMove",
    "Moved",
    "Origin",
    "Outcome",
    "ProposedCall",
    "Question",
    "Regrouped",
    "RunStarted",
    "Said",
    "Situation",
    "Standing",
    "ThreadState",
    "callers_in",
    "choose",
    "collect_evidence",
    "counted_calls",
    "escaped",
    "event_from_json",
    "event_to_json",
    "infeasible",
    "joint_verdict",
    "judge_again",
    "log_event",
    "plan_for",
    "readings_in",
    "refuse_undoing",
    "rejudge",
    "rejudge_jointly",
    "run_started",
    "split_outcome",
    "step_value",
    "values_in",
]
