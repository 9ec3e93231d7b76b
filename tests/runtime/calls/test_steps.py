"""The table of a step's states, and the stored form of its notes."""

from typing import get_args

import pytest

from cc2.runtime.calls.steps import TRANSITIONS, Approval, IllegalTransition, StepNotes, StepRecord, StepState


def step_in(*states):
    step = StepRecord(id="call_1", run="run_1", kind="call", actor="support")
    for now, state in enumerate(states, 1):
        step = step.changed(now, state=state)
    return step


def test_every_state_is_in_the_table_and_can_be_reached():
    reached = [None]
    for state in reached:
        reached += [each for each in TRANSITIONS[state] if each not in reached]
    assert set(reached) == set(TRANSITIONS) == {None, *get_args(StepState)}


@pytest.mark.parametrize(
    "states",
    [
        ["returned"],
        ["approved"],
        ["denied", "running"],
        ["waiting", "refused", "running"],
        ["waiting", "returned"],
        ["running", "running"],
        ["running", "unknown", "running"],
        ["running", "returned", "failed"],
    ],
)
def test_a_change_of_state_that_the_table_lacks_is_refused(states):
    step = step_in(*states[:-1])
    with pytest.raises(IllegalTransition, match=f"to {states[-1]}"):
        step.changed(9, state=states[-1])


def test_an_unknown_outcome_has_ended_only_if_its_caller_was_given_a_result():
    cut_off = step_in("running", "unknown")
    timed_out = step_in("running").changed(2, state="unknown", notes=StepNotes(reported_status="timed_out"))
    assert (cut_off.ended_at, cut_off.holds_run) == (None, True)
    assert (timed_out.ended_at, timed_out.holds_run, timed_out.open) == (2, False, True)


def test_notes_are_stored_under_the_keys_that_stores_already_hold():
    stored = {
        "place": "",
        "checkpoint": "k1",
        "asked": "9f",
        "event": "done",
        "secret": ["password"],
        "defaults": {},
        "types": {"at": "date"},
        "rewritten": [],
        "edits": {"amount": 5},
        "left_out": {"note": "x"},
        "approval": {"reviewer": "ana", "reason": "", "edited": True},
        "repeats": ["call_0"],
        "before": {"paid": None},
        "made_calls": True,
        "message": "it timed out",
        "told": "timed_out",
        "extra": [1],
        "partial": True,
    }
    notes = StepNotes.from_json(stored)
    assert notes.to_json() == stored
    assert (notes.request_digest, notes.reported_status) == ("9f", "timed_out")
    assert notes.approval == Approval("ana", "", edited=True)
    assert StepNotes.from_json({}).to_json() == {}


def test_notes_are_not_shown():
    step = step_in("running").changed(2, state="returned", notes=StepNotes(extra="the engine's own"))
    assert "the engine's own" not in f"{step} {step.to_dict()}"
