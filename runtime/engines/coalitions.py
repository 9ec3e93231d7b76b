"""Runs a coalition: applies the opposition's moves, takes the next step of its playbook, and calls it as its owner."""

import asyncio
from dataclasses import dataclass
from typing import Any

from cc2.compiler.model import Call, CoalitionPlan
from cc2.compiler.prover.game import IllegalMove
from cc2.compiler.prover.playbook import NextStep, Playbook, PlayEnding

from ..calls import MoveObserved, Waiting
from ..runs import Answer, thread_events
from .coalition_tracker import CoalitionTracker
from .plan_runtime import PlanExecution, PlanRuntime, Update
from .progress import PlannedCall, Progress
from .step_caller import Pause, StepCaller


@dataclass(kw_only=True)
class CoalitionProgress(Progress):
    """`begun` is how many calls had begun when `call` was planned, and `written` is its index in the pipeline.

    `failure` is the id and the message of a failed step that a person has yet to answer for.
    """

    written: int | None = None
    begun: int = 0
    failure: list[str] | None = None
    ending: str | None = None

    def output(self) -> dict[str, Any]:
        return super().output() | ({"ending": self.ending} if self.ending else {})


class CoalitionRuntime(PlanRuntime):
    """The runtime of one coalition. It keeps the playbook, which is costly to build, for all its runs."""

    name = "coalition"

    def __init__(self, plan: CoalitionPlan, caller_type: type[StepCaller]) -> None:
        super().__init__(caller_type)
        self.plan = plan
        self.playbook: Playbook | None = None

    def new_execution(self, caller: StepCaller) -> "CoalitionExecution":
        return CoalitionExecution(self, caller)


class CoalitionExecution(PlanExecution[CoalitionProgress]):
    """Takes a coalition's steps. Its position in the game comes from the thread's history, and is not stored."""

    def __init__(self, runtime: CoalitionRuntime, caller: StepCaller) -> None:
        super().__init__(caller, CoalitionProgress())
        self._runtime, self._plan = runtime, runtime.plan
        self._pipeline = [call for stage in (self._plan.compose.stages if self._plan.compose else ()) for call in stage]
        self._tracker: CoalitionTracker | None = None

    async def advance(self) -> Update | Pause:
        if self.progress.call is not None:
            return await self._call(self.progress.call)
        if self.progress.failure is not None:
            return await self._recover(*self.progress.failure)
        return await self._take_turn()

    async def _take_turn(self) -> Update | Pause:
        step, progress = await self._next_step(), self.progress
        if isinstance(step, Pause):
            return step
        if isinstance(step, PlayEnding):
            return await self._end(step)
        tracker = await self._caught_up()
        if tries := tracker.tries_to_ask_about(step):
            sentence = (
                f"{step.task} has been tried {tries} times from one state; approve to go on, or deny to end the run"
            )
            answer = await self.calls.ask(f"tries {tracker.calls_begun}", kind="tries", sentence=sentence)
            if pause := self._await_approval(answer, sentence):
                return pause
        call = tracker.playbook.call(tracker.position, step)
        progress.begun = tracker.calls_begun
        progress.written = self._pipeline.index(call) if self._pipeline else None
        return Update("turn", await self.calls.evaluating(lambda: self.plan_call(call, step.owner)))

    async def _call(self, call: PlannedCall) -> Update | Pause:
        progress = self.progress
        # The opposition may have moved while the step waited for its approval.
        if self.calls.resumed and (await self._caught_up()).calls_begun == progress.begun:
            step = await self._next_step()
            if isinstance(step, Pause):
                return step
            if step != (call.actor, call.tool):
                return self._drop_call()
        written = Call(tool=call.tool) if progress.written is None else self._pipeline[progress.written]
        try:
            result = await self.make_call(call, written)
        except MoveObserved:
            return self._drop_call()
        if isinstance(result, Pause):
            return result
        progress.call = None
        if result.rule == "revocation":
            # It came after the step was planned. The next turn proves the run again.
            return Update("call")
        if result.status in ("failed", "timed_out"):
            progress.failure = [result.step or "", result.message]
            return Update("call", {"failure": progress.failure})
        if not result.ok:
            self.calls.stop(result.message)
        progress.add_result(call.tool, result)
        return Update("call", progress.output())

    def _drop_call(self) -> Update:
        self.progress.call = None
        return Update("call")

    async def _recover(self, step_id: str, message: str) -> Update | Pause:
        doubts = (await self._caught_up()).doubts_after(step_id)
        asked = f"say how it left {', '.join(doubts)}" if doubts else "approve to go on"
        sentence = f"{message}; {asked}, or deny to end the run"
        answer = await self.calls.recover(step_id, sentence=sentence, facts=doubts)
        if pause := self._await_approval(answer, sentence):
            return pause
        self.progress.failure = None
        return Update("recover")

    async def _end(self, ending: PlayEnding) -> Update | Pause:
        if ending.kind == "lost":
            self.calls.stop(f"{self._plan.name} cannot go on: {ending.reason}")
        # A shield that is still unmet is put to a person by the harness, at the end of any run.
        for owed in (owed for owed in ending.obligations if owed.kind != "liveness"):
            key = f"{owed.kind} {(await self._caught_up()).events_seen}"
            sentence = f"{owed.reason}; approve to end the run as it stands"
            answer = await self.calls.ask(key, kind="obligation", sentence=sentence, rule=owed.kind)
            if pause := self._await_approval(answer, sentence):
                return pause
        self.progress.ending, self.progress.finished = ending.kind, True
        return Update("turn", {"ending": ending.kind})

    async def _next_step(self) -> NextStep | PlayEnding | Pause:
        """Takes the opposition's moves one at a time, since a strategy has won at the first state with the goal."""
        while True:
            tracker = await self._caught_up()
            if (move := tracker.unsettled) is not None:
                problem = f"{move.actor}'s {move.task} left {', '.join(move.doubts)} uncertain"
                key, sentence = f"uncertain {move.number}", f"{problem}; say which it is"
                answer = await self.calls.ask(key, kind="uncertain", sentence=sentence, facts=move.doubts)
                if pause := self._await_approval(answer, sentence):
                    return pause
                if (await self._caught_up()).unsettled is move:
                    self.calls.stop(f"{problem}, and nobody settled it")
                continue
            step = await asyncio.to_thread(tracker.next_step)
            # No move mends a game that is lost, but a new member may.
            observed = await self.calls.next_move(moves=not (isinstance(step, PlayEnding) and step.kind == "lost"))
            if isinstance(observed, Waiting):
                return Pause.until_answered(observed)
            team = self.calls.team_state
            assert team is not None
            if observed is None and tracker.events_seen == team.overall.position:
                return PlayEnding("lost", team.failed_proof) if team.failed_proof else step

    def _await_approval(self, answer: Answer | Waiting, sentence: str) -> Pause | None:
        """None once a person has approved. Fails the run if one has denied."""
        if isinstance(answer, Waiting):
            return Pause.until_answered(answer)
        if not answer.approved:
            self.calls.stop(f"{answer.reviewer or 'a person'} ended the run: {sentence.rpartition(';')[0]}")
        return None

    async def _caught_up(self) -> CoalitionTracker:
        """The tracker, once it has read every event of the thread."""
        context, runtime = self.context, self._runtime
        assert context.pin.team is not None and self.calls.team_state is not None
        if self._tracker is None:
            program = context.pin.team.program
            runtime.playbook = runtime.playbook or await asyncio.to_thread(Playbook, program, self._plan.name)
            self._tracker = CoalitionTracker(runtime.playbook)
        tracker = self._tracker
        if tracker.events_seen < self.calls.team_state.overall.position:
            thread, since = context.checkpoint_thread, tracker.events_seen
            events = await context.store.aread(lambda tx: thread_events(tx, thread, since=since))
            try:
                await asyncio.to_thread(tracker.read, events)
            except IllegalMove as error:
                self.calls.stop(f"the run has left what was proved of {self._plan.name}: {error}")
        return tracker
