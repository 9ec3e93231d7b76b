"""Takes the calls of recorded conversations through an agent's gate."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, assert_never

from cc2.compiler.model import Program

from ..gate import CallStarted, Finding, GateVerdict, Origin
from ..gate.offline import AgentGates, Simulation
from .messages import Conversation, RecordedCall, RecordedResult, UserText


class JudgedCall(NamedTuple):
    """The verdict on a conversation's call, with the call's number in it, from 0."""

    number: int
    verdict: GateVerdict


class TranscriptJudge:
    """Judges conversations in turn, each as a thread. `now` is the time of one that gives none.

    Every call counts as having happened, whatever its verdict.
    """

    def __init__(self, program: Program, agent: str, now: float) -> None:
        self._agent, self._now, self.conversations = agent, now, 0
        gates = AgentGates(program)
        self.gate, self._world = gates.of(agent), Simulation(gates, now, "")

    @property
    def rules(self) -> list[Finding]:
        """A finding for each clause that could stand against a call, to tell those that never did."""
        plan = self.gate.plan
        rules = (rule for rule in (*plan.rules, *plan.observed) if rule.clause.kind not in ("prefer", "soft"))
        return [Origin.of(rule).finding("false", "") for rule in rules]

    def judge(self, conversation: Conversation) -> list[JudgedCall]:
        world = self._world
        self.conversations += 1
        # Logs may give two conversations one id.
        world.switch(f"{conversation.id}#{self.conversations}", user=conversation.user, tenant=conversation.tenant)
        world.now = self._now if conversation.at is None else conversation.at
        judged = [JudgedCall(*each) for each in enumerate(self._verdicts(conversation))]
        world.forget_thread()
        return judged

    def _verdicts(self, conversation: Conversation) -> Iterator[GateVerdict]:
        world, running = self._world, dict[RecordedCall, CallStarted]()
        for entry in conversation.entries:
            match entry:
                case UserText(text):
                    world.say(text)
                case RecordedResult(call):
                    if started := running.pop(call, None):
                        self._end(call, started)
                case RecordedCall():
                    proposed = world.proposed(entry.tool, entry.arguments or {})
                    started = world.started(self._agent, proposed)
                    if entry.arguments is None:
                        yield self._unreadable(entry)
                        # As no agent's call it counts on this thread alone. It may match any key, and would
                        # otherwise leave a limit across threads unknown in every later conversation.
                        started = replace(started, actor="")
                    else:
                        yield world.judge(self._agent, proposed)
                    world.record(started)
                    # As in a run, the next call waits for one that changes facts, and others overlap.
                    if entry.answered and not self.gate.changes_facts(entry.tool):
                        running[entry] = started
                    else:
                        self._end(entry, started)
                case _:
                    assert_never(entry)

    def _unreadable(self, call: RecordedCall) -> GateVerdict:
        origin = Origin("args", "a call's arguments are a JSON object", "agent", self._agent)
        finding = origin.finding("false", "the model wrote something else, or nested it too deep")
        return GateVerdict("deny", call.tool, None, ("args",), (finding,))

    def _end(self, call: RecordedCall, started: CallStarted) -> None:
        if call.answered and not call.failed:
            self._world.record(self.gate.returned(started, call.result))
        else:
            state = self._world.state(self._agent)
            self._world.record(self.gate.failed(state, started, "raised" if call.answered else "cut_off"))
