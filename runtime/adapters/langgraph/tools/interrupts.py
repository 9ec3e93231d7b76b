"""Turns a call that waits into an interrupt, and keeps approvals, tools' interrupts and nodes' apart.

LangGraph gives a task's resume values to its `interrupt()` calls by position. A finished tool call is replayed and
asks nothing, which would shift those positions, so each call has a list of its own, found by ids made from the call.
An approval takes no position at all: its answer is in the store.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.errors import GraphInterrupt
from langgraph.types import Command, Interrupt

from cc2.errors import BadInput
from cc2.runtime.calls import CalleeWaiting, Waiting
from cc2.runtime.runs import AgentRequest

from .. import _compat
from ..digests import digest

T = TypeVar("T")

# The first digits of the ids of approvals, and of tools' own interrupts. Paused runs hold them.
APPROVAL = "cc2000000001"
QUESTION = "cc2000000002"
# The answers to tools' own interrupts are kept among a checkpoint's pending writes, under this task.
ANSWERS_TASK = "cc2-answers"
INTERRUPT_ID = re.compile("[0-9a-f]{32}")


def unless_waiting(answer: T | Waiting) -> T:
    """Stops the graph where the run has to wait for a person."""
    if isinstance(answer, Waiting):
        asked = answer.questions if isinstance(answer, CalleeWaiting) else ()
        questions = (Interrupt(value=value, id=_as_tools_own(name or answer.step)) for value, name in asked)
        approvals = (
            Interrupt(value=each.to_dict(), id=_interrupt_id(APPROVAL, each.step)) for each in answer.approvals
        )
        raise GraphInterrupt([*questions, *approvals])
    return answer


def is_approval(interrupt: Interrupt) -> bool:
    return interrupt.id.startswith(APPROVAL)


def answers_in(request: AgentRequest, pending: Sequence[str]) -> dict[str, Any]:
    """The resume value, by the id of the pending interrupt that it answers. It never answers an approval."""
    if not request.has_resume:
        return {each: request.answers[name] for each in pending if (name := _as_tools_own(each)) in request.answers}
    resume = request.resume.resume if isinstance(request.resume, Command) else request.resume
    asked = [each for each in pending if not each.startswith(APPROVAL)]
    if isinstance(resume, dict) and resume and all(INTERRUPT_ID.fullmatch(str(key)) for key in resume):
        if unknown := sorted(resume.keys() - set(pending)):
            raise BadInput(f"the run does not wait on the interrupt {unknown[0]}")
        return {key: value for key, value in resume.items() if key in asked}
    if resume is None or not asked:
        return {}
    if len(asked) > 1:
        raise BadInput(
            f"the run waits on {len(asked)} interrupts: resume with a map from their ids ({', '.join(asked)})"
        )
    return {asked[0]: resume}


def for_tools(answers: Mapping[str, Any]) -> dict[str, Any]:
    """Those that answer a tool's own interrupt, and not a node's."""
    return {name: value for name, value in answers.items() if name.startswith(QUESTION)}


def stored_answers(checkpoint: CheckpointTuple) -> dict[str, Any]:
    return next((value for task, _, value in checkpoint.pending_writes or () if task == ANSWERS_TASK), {})


class ToolInterrupts:
    """The `interrupt()` calls that the tool of one call makes, with the answers that they have had."""

    def __init__(self, place: str, answers: Mapping[str, Any]) -> None:
        self._place = place
        ids = (_interrupt_id(QUESTION, place, position) for position in itertools.count())
        self._answers = [answers[known] for known in itertools.takewhile(answers.__contains__, ids)] if answers else []
        self._asked = 0

    def scoped(self, configurable: Mapping[str, Any]) -> dict[str, Any]:
        """The task's settings, as the tool is to see them."""
        # A graph that the tool runs is checkpointed under a number, which must not depend on the node's other calls.
        numbers = itertools.count(int(self._place[:12], 16) + 1)
        return _compat.with_own_interrupts(
            configurable, answers=self._answers, next_interrupt=self._count, next_subgraph=numbers.__next__
        )

    def with_ids(self, raised: Sequence[Interrupt]) -> Sequence[Interrupt]:
        """Gives the tool's unanswered question its id. Interrupts from further down keep theirs."""
        if self._asked <= len(self._answers):
            return raised
        name = _interrupt_id(QUESTION, self._place, len(self._answers))
        return [Interrupt(value=raised[0].value, id=name, response_schema=raised[0].response_schema)]

    def _count(self) -> int:
        self._asked += 1
        return self._asked - 1


def _as_tools_own(name: str) -> str:
    """The id under which a caller shows a callee's interrupt, so that it takes no position among a node's own."""
    return name if name.startswith(QUESTION) else _interrupt_id(QUESTION, name)


def _interrupt_id(kind: str, *parts: object) -> str:
    return kind + digest(*parts)[len(kind) :]
