"""Entrenchment and diffs of meaning with 256 floors, beside compiling the same program."""

from collections.abc import Callable

from cc2.compiler.analysis.floors.entrenchment import check_entrenchment
from cc2.compiler.model.plans import Program
from cc2.compiler.pipeline import analyze
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.compiler.source import Source
from cc2.runtime.gate.offline.meaning_diff import compare

from .measure import report, seconds_per_call

FLOORS = 256


def source(floor: Callable[[int], str]) -> Source:
    declared = "\n".join(f"capability :tool{index}, sets: [:done{index}]" for index in range(FLOORS))
    facts = "\n".join(f"fact :done{index}" for index in range(FLOORS))
    floors = "\n".join(f"floor entrench({floor(index)}), on: [:tool{index}]" for index in range(FLOORS))
    return Source("clerk.cc2", f"fact :open\n{facts}\nagent :clerk do\n{declared}\ngovern do\n{floors}\nend\nend")


def compiled(text: Source) -> Program:
    return analyze([text]).require_program()


def limit(index: int, most: int = 500) -> str:
    return f"args.amount <= {most} and implies(done{index}(), open())"


def measure(name: str, floor: Callable[[int], str], relation: str) -> None:
    old, text = compiled(source(limit)), source(floor)
    new, remembered = compiled(text), check_entrenchment({}, old).memory
    plans = [build_verdict_plan(program, "clerk") for program in (old, new)]
    assert bool(check_entrenchment(remembered, new).refusals) is (relation == "looser")
    assert compare(*plans).relation == relation
    baseline = seconds_per_call(lambda: compiled(text), rounds=3)
    for job, work in (("entrenchment", lambda: check_entrenchment(remembered, new)), ("diff", lambda: compare(*plans))):
        seconds = seconds_per_call(work, rounds=1)
        report(f"{job}, {name} / compiling", seconds / baseline, "x", detail=f"{seconds * 1000:.0f} ms")


if __name__ == "__main__":
    measure("nothing changed", limit, "equivalent")
    measure("all tightened", lambda index: limit(index, 400), "stricter")
    measure("one loosened", lambda index: limit(index, 600 if index == 100 else 500), "looser")
    measure(
        "all need the solver", lambda index: "args.amount <= input.most and input.most <= 400 and open()", "stricter"
    )
