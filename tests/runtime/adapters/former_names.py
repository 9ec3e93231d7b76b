"""Has runs store their calls under the names that commit 39ba5fd gave them."""

import hashlib
import json
from collections import Counter
from contextlib import contextmanager

import pytest
from pydantic_core import to_jsonable_python

from cc2.runtime.adapters.langgraph.tools.call_keys import CallKey, CallKeys
from cc2.runtime.calls.steps import StepNotes
from cc2.runtime.calls.values.identity import step_id
from cc2.runtime.calls.values.storable import readable
from cc2.runtime.runs.dispatch.dispatcher import CallDispatcher
from cc2.runtime.runs.dispatch.journal import RunJournal


def _hashed(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@contextmanager
def calls_named_as_released(rewritten=lambda arguments: arguments):
    """`rewritten` stands for what another process made of the arguments, such as a set in another order."""
    seen, new_step = Counter(), RunJournal.new_step

    async def place(places, config, actor, tool, call_id, arguments):
        form = to_jsonable_python(rewritten(arguments), bytes_mode="hex")
        seen[alike := _hashed(places.task(config), actor, tool, call_id, form)] += 1
        return CallKey(_hashed(alike, seen[alike]), "")

    def identity(boundary, call):
        return step_id(boundary._claim.run_id, call.actor, call.id, call.place, call.tool, readable(call.arguments))

    def plain_step(ledger, *arguments, notes, **fields):
        return new_step(ledger, *arguments, notes=StepNotes(place=notes.place), **fields)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CallKeys, "key_for", place)
        patch.setattr(CallDispatcher, "_step_id", identity)
        patch.setattr(RunJournal, "new_step", plain_step)
        yield patch
