"""The dispatcher that a callee's engine gets."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NoReturn

from cc2.compiler.semantics import VerdictPlan
from cc2.errors import Cc2Error
from cc2.runtime.calls import (
    CallProtocol,
    CallRequest,
    CallResult,
    ControlFlow,
    Delegation,
    StepRecord,
    Toolbox,
    ToolFunction,
    Waiting,
    parent_calls,
)
from cc2.runtime.gate import Approved, Gate, GateVerdict, ProposedCall, Question, ThreadState, joint_verdict

from ..dispatch import CallDispatcher, RunQuestions


class CalleeFailed(Cc2Error):
    """A callee cannot go on. That fails the call that runs it, and not the run."""


class CalleeDispatcher(CallDispatcher):
    """One callee's way to an effect. It shares its run's journal, and its turn to be judged.

    `step` is the delegating call. `waits` are the callee's steps that wait for a person, and `failure` has stopped it.
    """

    def __init__(
        self, caller: CallDispatcher, delegation: Delegation, step: StepRecord, toolbox: Toolbox, *, resumed: bool
    ) -> None:
        super().__init__(
            caller._journal, {delegation.agent: toolbox}, caller._threads, caller._mount, caller._delegator
        )
        self._caller, self._step, self._path = caller, step, delegation.path
        self.delegation, self.resumed, self._chooses = delegation, resumed, False
        self._situation = delegation.situations[-1]
        self._questions = RunQuestions(self._journal, delegation, self.stop)
        self.waits: dict[str, Waiting] = {}
        self.failure: CalleeFailed | None = None

    @cached_property
    def _protocol(self) -> CallProtocol:
        return self._caller._protocol

    async def call(
        self, request: CallRequest, function: ToolFunction, *, control_flow: ControlFlow = ()
    ) -> CallResult | Waiting:
        if self.failure is not None:
            raise self.failure
        request = replace(request, actor=self._path, delegation=self.delegation)
        answer = await super().call(request, function, control_flow=control_flow)
        if isinstance(answer, CallResult):
            self.waits.pop(answer.step or "", None)
            # A revocation of the delegation itself ends the callee, where one of a tool leaves it its others.
            if not answer.ok and (why := await self._journal.why_not_begin(self._step)):
                self.stop(why)
        return answer

    @property
    def declared_input(self) -> Collection[str]:
        return self._caller.gate(self._step.actor).capability(self._step.tool).args or ()

    def request_digest(self, tool: str, arguments: object, actor: str | None = None) -> str:
        return super().request_digest(tool, arguments, self._path)

    def stop(self, sentence: str) -> NoReturn:
        self.failure = self.failure or CalleeFailed(self._claim.masker.text(sentence))
        raise self.failure

    def gate(self, actor: str | None = None) -> Gate:
        return self._gate

    @cached_property
    def _gate(self) -> Gate:
        return _GateWithCallers(self._claim.actor(self._path).gate, self)

    def state(self, actor: str | None = None) -> ThreadState:
        return self._claim.history.callees.within(super().state(self._path), self._step.id)

    def plans(self, actor: str | None = None) -> list[VerdictPlan]:
        own = self._claim.actor(self._path)
        return [each.gate.plan for each in (own, *own.callers)]

    def verdicts_of_callers(self, call: ProposedCall, approved: Approved) -> list[GateVerdict]:
        delegation, actor = self.delegation, self._claim.actor(self._path)
        assert delegation is not None
        cost, verdicts = actor.gate.capability(call.tool).cost, []
        for caller, path, situation in zip(actor.callers, delegation.paths, delegation.situations, strict=False):
            state = CallDispatcher.state(self, path).prepaying(delegation.step, cost)
            asked = replace(call, situation=replace(situation, now=call.situation.now))
            verdicts.append(caller.gate.judge(state, asked, approved=approved))
        return verdicts

    def _is_nested(self) -> bool:
        """Only a tool of the callee's own counts, as the calls above it are not among those that this waits for."""
        inner = parent_calls(self._journal)
        return any(each.executing and each.step.parent == self._step.id for each in inner)

    def _note_wait(self, waiting: Waiting) -> None:
        super()._note_wait(waiting)
        self.waits[waiting.step] = waiting


class _GateWithCallers(Gate):
    """A callee's gate as its engine consults it, so that a `choose` passes over what a caller would deny."""

    def __init__(self, own: Gate, calls: CalleeDispatcher) -> None:
        vars(self).update(vars(own))
        self._calls = calls

    def judge(self, state: ThreadState, question: Question, *, approved: Approved = False) -> GateVerdict:
        callers = self._calls.verdicts_of_callers(question, approved) if isinstance(question, ProposedCall) else ()
        return joint_verdict(super().judge(state, question, approved=approved), callers)
