"""Judges past decisions under another plan, each in the history that it was made in."""

import heapq
import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from cc2.compiler.semantics import CallLog

from .evidence import as_thought, question_in
from .gate import Gate
from .thread import CallRestarted, CallStarted, Event, ThreadState, log_event
from .verdicts import GateVerdict

_Evidence = Mapping[str, Any]


def judge_again(
    gate: Gate,
    threads: Mapping[str, Sequence[Event]],
    decisions: Sequence[tuple[str, _Evidence]],
    scopes: Mapping[str, str],
) -> list[GateVerdict]:
    """The verdicts on past decisions, each given as its thread and its evidence, with no approval.

    The history stays as it happened. A part of the input that the first plan did not read is unknown. A decision sees
    the calls of other threads that began before its `now`. `scopes` gives each agent's path.
    """
    log, verdicts = CallLog(gate.tracked.indexes, agents=scopes), {}
    asked: dict[str, list[tuple[int, int, _Evidence]]] = {name: [] for name in threads}
    for number, (name, evidence) in enumerate(decisions):
        asked[name].append((evidence.get("position", 0), number, evidence))
    states: dict[tuple[str, str | None], ThreadState] = {}
    timelines = (_in_order(name, events, deque(sorted(asked[name]))) for name, events in threads.items())
    for _, name, position, decision in heapq.merge(*timelines, key=lambda moment: moment[0]):
        if decision is None:
            log_event(log, name, threads[name][position])
            continue
        evidence = decisions[decision][1]
        if (key := (name, evidence.get("coalition"))) not in states:
            states[key] = gate.state(coalition=key[1], thread=name, past=log)
        state = states[key]
        for event in threads[name][state.position : position]:
            state.advance(event)
        question = question_in(evidence, behaviors=gate.plan.behaviors)
        verdicts[decision] = gate.judge(as_thought(state, evidence), question)
    return [verdicts[number] for number in range(len(decisions))]


def _in_order(
    name: str, events: Sequence[Event], asked: deque[tuple[int, int, _Evidence]]
) -> Iterator[tuple[float, str, int, int | None]]:
    """A thread's events and decisions, as (time, thread, position, number of the decision).

    Only the start of a call has a time, so any other event is taken to follow the one before it at once.
    """
    time = -math.inf
    for position, event in enumerate((*events, None)):
        while asked and (event is None or asked[0][0] <= position):
            _, number, evidence = asked.popleft()
            time = max(time, evidence.get("now", time))
            yield time, name, position, number
        if isinstance(event, CallStarted | CallRestarted) and event.at is not None:
            time = max(time, event.at)
        if event is not None:
            yield time, name, position, None
