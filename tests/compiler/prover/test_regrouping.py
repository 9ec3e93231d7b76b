"""Proving a coalition again from a run's present state, with other members or capabilities."""

import pytest

from cc2.compiler.prover.playbook import NextStep, Playbook
from cc2.compiler.prover.regrouping import TeamChange
from cc2.compiler.prover.results import Move
from cc2.errors import BadInput, Refused
from tests.support.programs import program

PRESS = """
fact [:drafted, :checked, :printed, :billed]
agent :writer do
  capability :draft, sets: [:drafted], cost: 2
  capability :scrap, clears: [:drafted]
end
agent :editor do
  capability :check, requires: drafted(), sets: [:checked], cost: 1
end
agent :temp do
  capability :check, requires: drafted(), sets: [:checked], cost: 3
end
agent :printer do
  capability :print, requires: checked(), sets: [:printed]
  capability :bill, sets: [:billed], times: 1
end
coalition :team, agents: [:writer, :editor, :printer], against: [] do
  ensure printed()
  owns :writer, &draft/1
  owns :editor, &check/1
  owns :printer, [&print/1, &bill/1]
  # more
end
"""


def played(text, *moves):
    book = Playbook(program(text), "team")
    position = book.start({})
    for actor, task, *changes in moves:
        position = book.advance(position, Move(actor=actor, task=task, changes=dict(*changes)))
    return book, position


def changed(book, position, *changes):
    for change in changes:
        book = book.changed(position, change)
        position = book.start({})
    return book, position


def reason(book):
    return next(result.reason for result in book.prove().gates if result.status == "failed")


def test_a_member_can_leave_once_its_work_is_done():
    leaving = TeamChange(leave=("editor",))
    early = changed(*played(PRESS, ("writer", "draft")), leaving)[0].prove()
    assert early.failed == ["ensure"] and early.recruit == (("editor",), ("temp",))
    book, position = changed(*played(PRESS, ("writer", "draft"), ("editor", "check")), leaving)
    assert book.prove().admissible and book.next_step(position) == NextStep("printer", "print")


@pytest.mark.parametrize("compose", ["", "compose draft() |> check() |> print()"])
@pytest.mark.parametrize("limit", [4, 5])
def test_a_joiner_takes_over_within_what_is_left_of_the_budget(compose, limit):
    run = played(PRESS.replace("# more", f"budget cost: {limit}\n{compose}"), ("writer", "draft"))
    book, position = changed(*run, TeamChange(join=("temp",)), TeamChange(leave=("editor", "writer")))
    if limit == 4:
        assert ("it costs 5" if compose else "the least that would do is `cost: 5`") in reason(book)
    else:
        assert book.prove().admissible and book.next_step(position) == NextStep("temp", "check")


def test_the_monitors_and_counts_carry_over():
    text = PRESS.replace("# more", "floor entrench(always(implies(drafted(), eventually(billed()))))")
    losing = TeamChange(revoke=(("printer", "bill"),))
    assert changed(*played(text, ("writer", "draft")), losing)[0].prove().failed == ["floor"]
    assert changed(*played(text, ("writer", "draft"), ("printer", "bill")), losing)[0].prove().admissible


@pytest.mark.parametrize(
    ("floor", "failed"), [("", ["ensure"]), ("floor entrench(always(implies(drafted(), always(drafted()))))", [])]
)
def test_a_leaver_opposes_and_stays_bound_by_the_floors(floor, failed):
    run = played(PRESS.replace(", against: []", "").replace("# more", floor), ("writer", "draft"))
    assert changed(*run, TeamChange(leave=("writer",)))[0].prove().failed == failed


@pytest.mark.parametrize(
    "rule", ["hard calls(:bill) >= 1, on: [:print]", "floor entrench(eventually(billed())), on: [:bill]"]
)
@pytest.mark.parametrize("billed", [False, True])
def test_a_rule_still_reads_the_calls_of_a_revoked_tool(rule, billed):
    text = PRESS.replace("times: 1\n", f"times: 1\n  govern do\n    {rule}\n  end\n")
    run = played(text, ("writer", "draft"), *[("printer", "bill")] * billed)
    proof = changed(*run, TeamChange(revoke=(("printer", "bill"),)))[0].prove()
    assert (proof.admissible and not any("own `floor" in one for one in proof.assumptions)) == billed


HIDDEN = """
fact :fixed
fact :cracked, initially: :unknown, known_to: [:owner]
agent :owner
agent :surveyor do
  capability :survey, reveals: [:cracked]
end
agent :mason do
  capability :patch, requires: cracked(), sets: [:fixed]
  capability :paint, requires: not cracked(), sets: [:fixed]
end
coalition :team, agents: [:surveyor, :mason] do
  ensure fixed()
  owns :surveyor, &survey/1
  owns :mason, [&patch/1, &paint/1]
end
"""


def test_the_members_remember_what_a_leaver_revealed():
    leaving = TeamChange(leave=("surveyor",))
    assert "cannot know cracked()" in reason(changed(*played(HIDDEN), leaving)[0])
    book, position = changed(*played(HIDDEN, ("surveyor", "survey", {"cracked": True})), leaving)
    assert book.prove().admissible and [step.task for step in book.winning_steps(position)] == ["patch"]


def test_a_joiner_gives_the_facts_that_it_alone_knows():
    with pytest.raises(Refused, match="cracked"):
        changed(*played(HIDDEN), TeamChange(join=("owner",)))
    book, position = changed(*played(HIDDEN), TeamChange(join=("owner",), facts={"cracked": False}))
    assert book.prove().admissible and book.next_step(position) == NextStep("mason", "paint")
    with pytest.raises(BadInput, match="no member of team would know cracked"):
        changed(*played(HIDDEN), TeamChange(facts={"cracked": False}))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (TeamChange(join=("ghost",)), "no agent ghost"),
        (TeamChange(join=("editor",)), "already a member"),
        (TeamChange(leave=("temp",)), "not a member"),
        (TeamChange(leave=("writer", "editor", "printer")), "needs a member"),
        (TeamChange(join=("temp",), facts={"drafted": True}), "drafted is false in this run"),
    ],
)
def test_a_change_that_makes_no_sense_is_bad_input(change, words):
    with pytest.raises(BadInput, match=words):
        changed(*played(PRESS), change)
