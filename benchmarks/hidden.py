"""Whole proofs of services that each have a hidden fault and a probe, against that of two plain services.

Name some shapes to run only those: `python -m benchmarks.hidden dormant`.
"""

import sys
import tempfile
from pathlib import Path

from .families import Draft
from .measure import report
from .prover import check
from .services import services

SHAPES = ("dormant", "relapsing", "governed", "unprobed")
SIZE, TIMES, MEGABYTES = 32, 30, 1024


def faulty_services(shape: str, size: int) -> Draft:
    """Coupled services, none of which may be released with a fault that only its canary reveals.

    A `relapsing` fault can come back unseen before its service is verified. For the `governed`, one shield of every
    agent forbids all the faulty releases. The last of the `unprobed` has no canary, and so the coalition is refused.
    """
    draft, harms = services("coupled", size), []
    for index in range(size):
        faulty = f"faulty{index}"
        draft.facts.append(f"{faulty}, initially: :unknown, known_to: [:world]")
        draft.members["dev"][f"repair{index}"] = f"requires: {faulty}(), clears: [:{faulty}]"
        if shape != "unprobed" or index < size - 1:
            draft.members["qa"][f"canary{index}"] = f"requires: built{index}(), reveals: [:{faulty}]"
        if shape == "relapsing":
            draft.world[f"rot{index}"] = f"requires: not verified{index}(), may_set: [:{faulty}], times: 1"
        harms.append(f"(released{index}() and {faulty}())")
    if shape == "governed":
        draft.rules.append(f"shield never({' or '.join(harms)})")
    else:
        draft.clauses += [f"floor entrench(never{harm})" for harm in harms]
    return draft


def main(shapes: list[str]) -> None:
    with tempfile.TemporaryDirectory() as name:
        tiny = check(services("coupled", 2), Path(name), rounds=5).seconds
        report("cc2 check of 2 services", tiny, "s")
        for shape in shapes:
            usage = check(faulty_services(shape, SIZE), Path(name))
            assert bool(usage.exit_code) == (shape == "unprobed")
            row, detail = f"{SIZE} services with {shape} faults", f"{usage.seconds:.2f} s"
            report(f"{row} / 2 services", usage.seconds / tiny, "x", at_most=TIMES, detail=detail)
            report(f"{row}, memory", usage.megabytes, "MB", at_most=MEGABYTES)


if __name__ == "__main__":
    main(sys.argv[1:] or list(SHAPES))
