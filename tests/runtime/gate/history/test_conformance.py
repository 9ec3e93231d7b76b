"""Rules over history and time get the verdicts that Dogwood's reference interpreter gave."""

from cc2.runtime.gate.offline import run_tests
from tests.support.conformance import cases
from tests.support.programs import program


def test_every_recorded_case_passes():
    recorded = cases("history.jsonl")
    results = [
        (number, result) for number, case in enumerate(recorded, 1) for result in run_tests(program(case["source"]), {})
    ]

    assert len(results) == len(recorded) > 0
    assert [(number, result.failures[0]) for number, result in results if result.failures] == []
