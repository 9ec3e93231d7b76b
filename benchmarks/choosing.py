"""Judging a step that an agent chose among 64 services, against an ordinary verdict with evidence."""

import time

from cc2.compiler.prover.playbook import NextStep, Playbook
from cc2.compiler.semantics import member_plan
from cc2.runtime.gate import Gate, ProposedCall, Situation
from cc2.runtime.gate.evidence import collect_evidence
from tests.support.programs import program

from .families import Draft
from .measure import report, seconds_per_call
from .services import budgeted_services, flaky_services, services

SIZE, TIMES = 64, 10


def measure(name: str, draft: Draft) -> None:
    checked = program(draft.text(seed=1))
    gate, book = Gate(member_plan(checked, "dev", "team")), Playbook(checked, "team")
    state, position, call = gate.state(), book.start({}), ProposedCall("build7", {}, Situation())

    def ordinary() -> None:
        assert gate.judge(state, call).outcome == "allow"
        collect_evidence(gate, state, call)

    def chosen() -> None:
        ordinary()
        assert book.keeps_goal_in_reach(position, NextStep("dev", "build7"))

    started = time.perf_counter()
    book.winning_steps(position)
    report(f"{name}: the winning set and its distances, once", time.perf_counter() - started, "s")
    plain, free = seconds_per_call(ordinary, calls=100), seconds_per_call(chosen, calls=100)
    detail = f"{free * 1e6:.0f} µs against {plain * 1e6:.0f} µs"
    report(f"{name}: a chosen step / an ordinary verdict", free / plain, "x", at_most=TIMES, detail=detail)
    report(f"{name}: listing the winning steps", seconds_per_call(lambda: book.winning_steps(position)) * 1e3, "ms")


if __name__ == "__main__":
    measure("coupled", services("coupled", SIZE))
    measure("flaky", flaky_services(SIZE))
    measure("budgeted", budgeted_services(SIZE, spare=SIZE))
