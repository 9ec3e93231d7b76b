"""What a caller's behavior or a coalition adds to the guard on a tool that helps a floor."""

import pytest

from cc2.runtime.gate.offline.meaning_diff import compare_programs
from tests.compiler.analysis.revisions import changes
from tests.support.programs import program

ASKS = "escalate when: true, on: :check"
TIGHT = f"{ASKS}, by: :finance, approvals: 2, expires: hours(1)"
LOOSER = [
    f"{ASKS}, approvals: 2, expires: hours(1)",
    f"{ASKS}, by: :finance, expires: hours(1)",
    f"{ASKS}, by: :finance, approvals: 2",
    TIGHT.replace("finance", "sales"),
    "",
]
FLOORS = ["entrench(implies(shipped(), checked()))", "entrench(called(:check, within: days(1))), on: :ship"]


def behavior(clause, name="release", steps="ask()"):
    return f"behavior :{name} do\n govern do\n {clause}\n end\n sequence do\n {steps}\n ship()\n end\n end"


def office(*behaviors, own="", floor=FLOORS[0], head=":lead", callee="qa"):
    return f"""
    fact [:checked, :shipped]
    agent {head} do
      capability :ask, delegates_to: :{callee}
      capability :ship, sets: :shipped
      govern do
        floor {floor}
        {own}
      end
      {chr(10).join(behaviors)}
    end
    agent :middle, runtime: "chat" do
      capability :pass_on, delegates_to: :qa
    end
    agent :qa, runtime: "chat" do
      capability :check, sets: :checked
    end
    """


@pytest.mark.parametrize("loose", LOOSER)
@pytest.mark.parametrize("shape", [{}, {"callee": "middle"}, {"floor": FLOORS[1]}], ids=["direct", "deep", "selection"])
def test_a_clause_of_a_callers_behavior_cannot_be_eased(loose, shape):
    tight, eased, idle = (
        office(behavior(clause, steps=steps), **shape)
        for clause, steps in ((TIGHT, "ask()"), (loose, "ask()"), ("", ""))
    )
    [change] = changes(tight, eased)
    assert "need not pass `escalate" in change and change.endswith("when it is made for lead")
    assert changes(tight, idle) == [] and changes(tight, idle, eased) == [change]
    assert bool(changes(eased, tight)) == ("sales" in loose)


@pytest.mark.parametrize(
    ("new", "is_change"),
    [
        (office(behavior(""), own=TIGHT), False),
        (office(behavior(TIGHT, "renamed")), False),
        (office(behavior(TIGHT), behavior("", "other", steps="")), False),
        (office(behavior(TIGHT), behavior("", "other")), True),
        (office(behavior(TIGHT), head=':lead, runtime: "chat"'), True),
        (office(behavior(""), head=":chief"), True),
    ],
    ids=["moved up", "renamed", "no second way", "a second way", "a runtime", "another name for the caller"],
)
def test_each_way_to_the_callee_must_keep_it(new, is_change):
    assert bool(changes(office(behavior(TIGHT)), new)) == is_change


def test_a_callers_clause_may_move_down_to_its_only_behavior():
    assert changes(office(behavior(""), own=TIGHT), office(behavior(TIGHT))) == []


def team(member="", coalition="", *, delegated=False):
    callee = 'agent :lab, runtime: "chat" do\n capability :check, sets: :checked\n end'
    return f"""
    fact [:checked, :shipped, :built]
    {callee if delegated else ""}
    agent :qa do
      capability {":ask, delegates_to: :lab" if delegated else ":check"}, sets: :checked
      govern do
        {member}
      end
    end
    agent :ops do
      capability :build, sets: :built
      capability :ship, sets: :shipped
    end
    coalition :crew, agents: [:qa, :ops], against: [] do
      ensure shipped()
      floor {FLOORS[0]}
      {coalition}
    end
    """


@pytest.mark.parametrize("loose", LOOSER)
@pytest.mark.parametrize("delegated", [False, True])
def test_the_escalation_that_a_coalitions_floor_rests_on_cannot_be_eased(loose, delegated):
    tight, eased = (team(each, delegated=delegated) for each in (TIGHT, loose))
    assert (found := changes(tight, eased)) and all("need not pass `escalate" in each for each in found)
    assert bool(changes(eased, tight)) == ("sales" in loose)
    relation = compare_programs(program(tight), program(eased)).of("coalition", "crew").relation
    assert relation == ("both" if "sales" in loose else "looser")


def test_a_coalitions_shield_may_move_to_its_member_and_cannot_be_dropped():
    shield = "shield never(checked() and not built())"
    [change] = changes(team(coalition=shield), team())
    assert change.endswith("when it is made for the coalition crew")
    assert changes(team(coalition=shield), team(member=shield)) == changes(team(), team(coalition=shield)) == []


def test_publishing_refuses_it(cc2, tmp_path):
    def publish(clause):
        (path := tmp_path / "crew.cc2").write_text(team(clause, "owns :qa, :check\n owns :ops, :ship"))
        return cc2("publish", path, "--store", tmp_path / "store.db")

    assert publish(TIGHT).code == 0
    refused = publish(LOOSER[0])
    assert refused.code == 1 and "need not pass `escalate" in refused.out + refused.err
