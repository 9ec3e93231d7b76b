"""`reveals:` and what is hidden are part of a plan's meaning, for floors and for diffs."""

import pytest

from tests.compiler.analysis.revisions import changes
from tests.compiler.analysis.test_program_diff import diff, edited

CANARY = "capability :canary, requires: built(), reveals: [:faulty]"
TEAM = f"""
fact [:built, :shipped]
fact :faulty, initially: :unknown, known_to: []
agent :ops do
  capability :build, sets: [:built]
  capability :glance
  {CANARY}
  capability :repair, clears: [:faulty]
  capability :ship, requires: built(), sets: [:shipped]
end
agent :gremlin do
  capability :rot, requires: not built(), sets: [:faulty]
end
coalition :team, agents: [:ops] do
  ensure shipped()
  floor entrench(never(shipped() and faulty()))
end
"""


def test_a_new_probe_and_a_looser_one_are_model_changes_and_a_dropped_one_is_not():
    assert changes(TEAM, edited(TEAM, ":glance", ":glance, reveals: [:faulty]")) == [
        "glance of agent ops now reveals faulty"
    ]
    (looser,) = changes(TEAM, edited(TEAM, CANARY, "capability :canary, reveals: [:faulty]"))
    assert looser.startswith("canary of agent ops reveals faulty, and now ")
    assert changes(TEAM, edited(TEAM, CANARY, "")) == changes(TEAM, TEAM + "\n") == []


@pytest.mark.parametrize(
    ("written", "instead", "note"),
    [
        (":glance", ":glance, reveals: [:faulty]", "what ops's glance reveals changed"),
        ("known_to: []", "known_to: [:ops]", "the start of faulty, or whether it is hidden, changed"),
        ("not built(), sets: [:faulty]", "not built(), sets: [:faulty], times: 1", "what gremlin can do changed"),
    ],
)
def test_a_change_to_what_the_members_can_know_is_never_equivalent_or_stricter(written, instead, note):
    found = diff(TEAM, written, instead).whole()
    assert found.relation not in ("equivalent", "stricter")
    assert note in str(found)


def test_another_change_to_a_probe_is_still_decided():
    assert (
        diff(TEAM, "requires: built(), reveals", "requires: built() and built(), reveals").whole().relation
        == "equivalent"
    )
