import json

import pytest

from tests.support.conformance import cases

CASES = [*cases("coalitions.jsonl"), *cases("teams.jsonl")]


@pytest.mark.parametrize("number", range(len(CASES)))
def test_check_agrees_with_the_recorded_verdict(cc2, tmp_path, number):
    source, expected = tmp_path / "team.cc2", CASES[number]["expect"]
    source.write_text(CASES[number]["source"], encoding="utf-8")
    finished = cc2("check", source, "--json")
    entry = json.loads(finished.out)["coalitions"]["team"]
    found = {key: entry.get(key) for key in expected}
    assert found == {key: pytest.approx(value) if key == "confidence" else value for key, value in expected.items()}
    assert ("recruit" in entry) == ("ensure" in expected["failed"])
    assert finished.code == (0 if expected["admissible"] else 1)
