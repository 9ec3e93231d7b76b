"""Keeps approvals, a tool's own `interrupt()` and a node's from disturbing each other.

LangGraph gives a task's resume values to its `interrupt()` calls by position. A finished tool call is replayed and
asks nothing, which would shift those positions, so each call has a list of its own, found by ids made from the call.
An approval takes no position at all: its answer is in the store.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from langgraph._internal._constants import CONFIG_KEY_SCRATCHPAD, CONFIG_KEY_SEND, RESUME
from langgraph.errors import GraphInterrupt
from langgraph.types import Interrupt

from cc2.errors import BadInput
from cc2.runtime.calls.requests import Waiting

from ..digests import digest

T = TypeVar("T")

APPROVAL = "cc2000000001"
QUESTION = "cc2000000002"
INTERRUPT_ID = re.compile("[0-9a-f]{32}")


def unless_waiting(answer: T | Waiting) -> T:
    """Stops the graph where the run has to wait for a person."""
    if isinstance(answer, Waiting):
        raise GraphInterrupt([Interrupt(value=answer.to_dict(), id=_marked(APPROVAL, answer.step))])
    return answer


def is_approval(interrupt: Interrupt) -> bool:
    return interrupt.id.startswith(APPROVAL)


def answers_in(resume: Any, pending: Sequence[Interrupt]) -> dict[str, Any]:
    """The resume value, by the id of the interrupt that it answers. It never answers an approval."""
    asked = [interrupt.id for interrupt in pending if not is_approval(interrupt)]
    if isinstance(resume, dict) and resume and all(INTERRUPT_ID.fullmatch(str(key)) for key in resume):
        if unknown := sorted(resume.keys() - {interrupt.id for interrupt in pending}):
            raise BadInput(f"the run does not wait on the interrupt {unknown[0]}")
        return {key: value for key, value in resume.items() if key in asked}
    if resume is None or not asked:
        return {}
    if len(asked) > 1:
        raise BadInput(
            f"the run waits on {len(asked)} interrupts: resume with a map from their ids ({', '.join(asked)})"
        )
    return {asked[0]: resume}


class ToolInterrupts:
    """One tool call's own `interrupt()` calls."""

    def __init__(self, place: str, answers: Mapping[str, Any]) -> None:
        self._place = place
        ids = (_marked(QUESTION, place, position) for position in itertools.count())
        self._answers = [answers[known] for known in itertools.takewhile(answers.__contains__, ids)]
        self._asked = 0

    def scoped(self, configurable: Mapping[str, Any]) -> dict[str, Any]:
        """The task's settings, as the tool is to see them."""
        send = configurable[CONFIG_KEY_SEND]
        scratchpad = replace(
            configurable[CONFIG_KEY_SCRATCHPAD],
            resume=self._answers,
            interrupt_counter=self._count,
            get_null_resume=lambda consume=False: None,
            # A graph that the tool runs is checkpointed under a number, which must not depend on its siblings.
            subgraph_counter=itertools.count(int(self._place[:12], 16) + 1).__next__,
        )
        return {
            **configurable,
            CONFIG_KEY_SCRATCHPAD: scratchpad,
            CONFIG_KEY_SEND: lambda writes: send([write for write in writes if write[0] != RESUME]),
        }

    def named(self, raised: Sequence[Interrupt]) -> Sequence[Interrupt]:
        """Gives the tool's unanswered question its id. Interrupts from further down keep theirs."""
        if self._asked <= len(self._answers):
            return raised
        name = _marked(QUESTION, self._place, len(self._answers))
        return [Interrupt(value=raised[0].value, id=name, response_schema=raised[0].response_schema)]

    def _count(self) -> int:
        self._asked += 1
        return self._asked - 1


def _marked(kind: str, *parts: object) -> str:
    return kind + digest(*parts)[len(kind) :]
