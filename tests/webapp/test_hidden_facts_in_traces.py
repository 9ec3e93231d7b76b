"""A counterexample is stepped through with what the members think possible."""

import pytest
from playwright.sync_api import expect

from cc2 import PublishRefused

PROGRAM = """
fact [:packed, :sent]
fact :cracked, known_to: []
agent :packer do
  capability :pack, sets: [:packed]
  capability :inspect, reveals: [:cracked]
  capability :send, requires: packed(), sets: [:sent]
end
environment :van do
  capability :jolt, requires: packed(), sets: [:cracked]
end
coalition :dispatch, agents: [:packer] do
  ensure sent()
  shield never(sent() and cracked())
  compose inspect() |> pack() |> send()
end
"""


def test_the_stepper_shows_silent_moves_and_what_the_members_think_at_each_step(page, desk):
    with pytest.raises(PublishRefused):
        desk.publish("dispatch.cc2", PROGRAM)
    (desk.program / "dispatch.cc2").unlink()
    page.goto("/coalitions")
    page.get_by_role("row", name="dispatch").get_by_role("link").first.click()
    stepper = page.locator(".stepper").first
    thought = stepper.get_by_role("group", name="What the members think possible").locator("li:visible")

    expect(stepper).to_contain_text("packer: inspect reveals not cracked")
    expect(stepper).to_contain_text("van: jolt (opposition, unseen)")
    expect(thought).to_have_text("known not cracked")
    stepper.get_by_role("button", name="packer: pack").click()
    expect(thought).to_have_text("unsure not cracked or cracked")
    stepper.get_by_role("button", name="Back").click()
    expect(thought).to_have_text("known not cracked")
