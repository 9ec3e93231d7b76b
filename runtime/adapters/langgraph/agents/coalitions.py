"""A coalition as a graph: `turn` takes in the opposition's moves and picks a step, and `call` makes it as its owner."""

import asyncio
from typing import Any
from weakref import WeakKeyDictionary

from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.types import Command

from cc2.compiler.model.plans import Call, CoalitionPlan
from cc2.compiler.prover.game.explicit import IllegalMove
from cc2.compiler.prover.playbook import NextStep, Playbook, PlayEnding
from cc2.runtime.calls.history import thread_events
from cc2.runtime.calls.requests import MoveObserved
from cc2.runtime.engines.coalition_tracker import CoalitionTracker
from cc2.runtime.gate.thread.events import Event
from cc2.runtime.runs.context import HarnessRunContext
from cc2.runtime.runs.dispatch.questions import Answer

from ..tools.interrupts import unless_waiting
from .cache import Graph
from .plan_steps import PlanRuntime, PlanState, after, make, planned

TURN, CALL, RECOVER = "turn", "call", "recover"


class CoalitionProgress(PlanState, total=False):
    """`begun` is how many calls had begun when the next was planned, and `written` is its place in the pipeline.

    `failure` is a failed step and its message.
    """

    written: int | None
    begun: int
    failure: list[str]
    ending: str


class CoalitionRuntime(PlanRuntime):
    def __init__(self, plan: CoalitionPlan) -> None:
        super().__init__("coalition")
        self._plan = plan
        self._written = [call for stage in (plan.compose.stages if plan.compose else ()) for call in stage]
        self._playbook: Playbook | None = None
        self._plays: WeakKeyDictionary[HarnessRunContext, CoalitionTracker] = WeakKeyDictionary()
        graph = StateGraph(CoalitionProgress, context_schema=HarnessRunContext)
        graph.add_node(TURN, self._turn, destinations=(CALL, END))
        graph.add_node(CALL, self._call, destinations=(TURN, RECOVER))
        graph.add_node(RECOVER, self._recover)
        graph.add_edge(START, TURN)
        graph.add_edge(RECOVER, TURN)
        self._graph: Graph = graph.compile(name=plan.name)

    async def graph_for(self, context: HarnessRunContext) -> Graph:
        return self._graph

    async def _turn(self, state: CoalitionProgress, runtime: Runtime[HarnessRunContext]) -> Command[str]:
        context = runtime.context
        step = await self._next(context)
        if isinstance(step, PlayEnding):
            await self._answer_for(step, context)
            return Command(goto=END, update={"ending": step.kind})
        play = await self._play(context)
        call = play.playbook.call(play.position, step)
        update = {"begun": play.begun, "written": self._written.index(call) if self._written else None}
        return Command(goto=CALL, update={"call": planned(context, state, call, step.owner), **update})

    async def _call(self, state: CoalitionProgress, runtime: Runtime[HarnessRunContext]) -> Command[str]:
        context, call = runtime.context, state["call"]
        # The opposition may have moved while the step waited for its approval.
        may_be_stale = context.calls.resumed and (await self._play(context)).begun == state["begun"]
        if may_be_stale and await self._next(context) != (call["actor"], call["tool"]):
            return Command(goto=TURN)
        written = Call(tool=call["tool"]) if state["written"] is None else self._written[state["written"]]
        try:
            result = await make(state, written, runtime)
        except MoveObserved:
            return Command(goto=TURN)
        if result.status in ("failed", "timed_out"):
            return Command(goto=RECOVER, update={"failure": [result.step, result.message]})
        if not result.ok:
            context.calls.stop(result.message)
        return Command(goto=TURN, update=after(state, result))

    async def _recover(self, state: CoalitionProgress, runtime: Runtime[HarnessRunContext]) -> None:
        step, message = state["failure"]
        doubts = (await self._play(runtime.context)).doubts_after(step)
        asked = f"say how it left {', '.join(doubts)}" if doubts else "approve to go on"
        sentence = f"{message}; {asked}, or deny to end the run"
        answer = unless_waiting(await runtime.context.calls.recover(step, sentence=sentence, facts=doubts))
        _stop_unless_approved(runtime.context, answer, sentence)

    async def _next(self, context: HarnessRunContext) -> NextStep | PlayEnding:
        """Takes the opposition's moves one at a time, since a strategy has won at the first state with the goal."""
        while True:
            play = await self._play(context)
            if (landing := play.unsettled) is not None:
                sentence = (
                    f"{landing.actor}'s {landing.task} left {', '.join(landing.doubts)} uncertain; say which it is"
                )
                await _ask(context, f"uncertain {landing.number}", "uncertain", sentence, landing.doubts)
                if (await self._play(context)).unsettled is landing:
                    context.calls.stop(f"{sentence.partition(';')[0]}, and nobody settled it")
                continue
            step = await asyncio.to_thread(play.next_step)
            lost = isinstance(step, PlayEnding) and step.kind == "lost"
            if lost or unless_waiting(await context.calls.next_move()) is None:
                return step

    async def _answer_for(self, ending: PlayEnding, context: HarnessRunContext) -> None:
        if ending.kind == "lost":
            context.calls.stop(f"{self._plan.name} cannot go on: {ending.reason}")
        # A shield that is still unmet is put to a person by the harness, at the end of any run.
        for owed in (owed for owed in ending.obligations if owed.kind != "liveness"):
            key = f"{owed.kind} {(await self._play(context)).seen}"
            sentence = f"{owed.reason}; approve to end the run as it stands"
            await _ask(context, key, "obligation", sentence, [], rule=owed.kind)

    async def _play(self, context: HarnessRunContext) -> CoalitionTracker:
        assert context.pin.team is not None and context.calls.team_state is not None
        program = context.pin.team.program
        if self._playbook is None:
            self._playbook = await asyncio.to_thread(Playbook, program, self._plan.name)
        play = self._plays.setdefault(context, CoalitionTracker(self._playbook, program))
        if play.seen < context.calls.team_state.overall.position:
            events = await context.store.call(_events_since, context, play.seen)
            try:
                await asyncio.to_thread(play.take, events)
            except IllegalMove as error:
                context.calls.stop(f"the run has left what was proved of {self._plan.name}: {error}")
        return play


async def _ask(context: HarnessRunContext, key: str, kind: str, sentence: str, facts: list[str], **more: Any) -> None:
    answer = unless_waiting(await context.calls.ask(key, kind=kind, sentence=sentence, facts=facts, **more))
    _stop_unless_approved(context, answer, sentence)


def _stop_unless_approved(context: HarnessRunContext, answer: Answer, sentence: str) -> None:
    if not answer.approved:
        context.calls.stop(f"{answer.reviewer or 'a person'} ended the run: {sentence.rpartition(';')[0]}")


def _events_since(context: HarnessRunContext, position: int) -> list[Event]:
    with context.store.read() as tx:
        return thread_events(tx, context.checkpoint_thread, since=position)
