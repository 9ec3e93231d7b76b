"""Runs, steps and threads as records, converted from and to the rows of `store/repositories`.

`reads.py` has the queries whose results people may see. The other modules also serve runs, which read secrets.
"""

from . import reads
from .encrypted import column_text, column_value
from .history import decode_event, event_rows, missing_endings, thread_events
from .inputs import input_as_json, restored_input, stored_input
from .known_secrets import KnownSecrets, known_in
from .notices import notice_of, notice_of_loss
from .records import LIVE_STATES, RESUMABLE_STATES, Run
from .requesters import passed_down, requesters_of
from .snapshots import caught_up, due_snapshot, short_history
from .steps import (
    awaited_steps,
    cut_off_steps,
    cut_short,
    find_step,
    find_steps,
    outcome_columns,
    ready_after_answer,
    save_step,
    save_unknown,
    step_row,
    steps_in,
    to_steps,
    withdraw_steps,
)
from .threads import (
    encrypt_thread,
    enter_thread,
    recorded_key,
    require_tenant,
    secret_rows,
    store_key,
    thread_key,
    thread_secrets,
)

__all__ = [
    "LIVE_STATES",
    "RESUMABLE_STATES",
    "KnownSecrets",
    "Run",
    "awaited_steps",
    "caught_up",
    "column_text",
    "column_value",
    "cut_off_steps",
    "cut_short",
    "decode_event",
    "due_snapshot",
    "encrypt_thread",
    "enter_thread",
    "event_rows",
    "find_step",
    "find_steps",
    "input_as_json",
    "known_in",
    "missing_endings",
    "notice_of",
    "notice_of_loss",
    "outcome_columns",
    "passed_down",
    "reads",
    "ready_after_answer",
    "recorded_key",
    "requesters_of",
    "require_tenant",
    "restored_input",
    "save_step",
    "save_unknown",
    "secret_rows",
    "short_history",
    "step_row",
    "steps_in",
    "store_key",
    "stored_input",
    "thread_events",
    "thread_key",
    "thread_secrets",
    "to_steps",
    "withdraw_steps",
]
