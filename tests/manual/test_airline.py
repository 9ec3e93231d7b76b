import json
from pathlib import Path

from tests.support.conformance import CONFORMANCE, cases

AIRLINE = Path(__file__).parents[2] / "examples" / "airline"
TRANSCRIPTS = "../transcripts/airline.jsonl"


def test_its_tests_pass_and_fail_every_rule(cc2):
    finished = cc2("test", "--coverage", AIRLINE)
    assert (finished.code, finished.out.splitlines()[-1]) == (0, "13 of 13 clauses both passed and failed")


def test_it_stops_the_recorded_calls_that_break_a_rule_and_no_others(cc2):
    recorded = cases(TRANSCRIPTS)
    source = (AIRLINE / "airline.cc2").read_text().splitlines()
    lines = [number for number, line in enumerate(source, 1) if line.lstrip().startswith("hard ")]

    finished = cc2("replay", AIRLINE, "--agent", "airline", "--transcripts", CONFORMANCE / TRANSCRIPTS, "--json")

    judged = json.loads(finished.out)["conversations"]
    stopped = [
        {
            str(number): sorted(lines.index(rule["line"]) + 1 for rule in call["rules"])
            for number, call in enumerate(each["calls"])
            if call["outcome"] != "allow"
        }
        for each in judged
    ]
    assert stopped == [each["breaks"] for each in recorded]
    assert (sum(map(len, stopped)), sum(len(each["calls"]) for each in judged)) == (49, 853)
