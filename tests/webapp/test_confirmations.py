"""A confirmation form goes on meaning what the person chose, after a refusal, a reload or Back."""

from playwright.sync_api import expect

PORTER = """
fact :{name}_moved
agent :{name}, revision: "1" do
  capability :hold, args: [order: :string], sets: [:{name}_moved]
end
"""
CREW = """
coalition :{crew}, agents: [:{name}], against: [], revision: "1" do
  ensure {name}_moved()
end
"""


def revoked(server, agent):
    return [each["tool"] for each in server.api.get(f"/api/agents/{agent}").json()["revoked"]]


def revoke(server, agent, tool):
    server.api.post(f"/api/agents/{agent}/revoke", json={"reason": "Elsewhere", "tool": tool}).raise_for_status()


def press_enter(page, reason=None):
    if reason is not None:
        page.get_by_label("Reason").fill(reason)
    with page.expect_navigation():
        page.get_by_label("Reason").press("Enter")


def test_enter_after_already_revoked_asks_for_the_same_tool_again(page, desk, server):
    agent = desk.agent()
    page.goto(f"/agents/{agent}/revoke")
    page.get_by_label("What to revoke").select_option("refund")
    revoke(server, agent, "refund")
    press_enter(page, "It pays twice")
    expect(page.locator("#problem")).to_contain_text("already revoked")
    press_enter(page)
    assert revoked(server, agent) == ["refund"]
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Revoke {agent}'s tool refund?")


def test_the_chosen_tool_stays_through_a_reload_and_back_and_the_button_names_it(page, desk, server):
    agent = desk.agent()
    page.goto(f"/agents/{agent}/revoke")
    choice = page.get_by_label("What to revoke")
    choice.select_option("hold")
    page.reload()
    expect(choice).to_have_value("hold")
    choice.select_option("refund")
    expect(page.get_by_role("button", name=f"Revoke {agent}'s tool refund")).to_be_visible()
    press_enter(page, "It pays twice")
    page.go_back()
    expect(choice).to_have_value("refund")
    press_enter(page, "Once more")
    assert revoked(server, agent) == ["refund"]

    choice.select_option("")
    expect(page.get_by_role("button", name=f"Revoke {agent} entirely")).to_be_visible()
    press_enter(page)
    assert revoked(server, agent) == [None, "refund"]


def test_a_tool_that_a_new_revision_drops_stays_chosen(page, desk, server):
    desk.publish("porter.cc2", PORTER.format(name="porter"))
    page.goto("/agents/porter/revoke")
    page.get_by_label("What to revoke").select_option("hold")
    desk.publish("porter.cc2", 'agent :porter, revision: "2" do\n capability :refund\nend')
    press_enter(page, "It blocks")
    expect(page.locator("#problem")).to_contain_text("revision 2")
    press_enter(page)
    assert revoked(server, "porter") == ["hold"]


def test_a_form_that_lost_its_choice_takes_the_tool_from_the_address(desk, server):
    agent = desk.agent()
    client, csrf = server.signed_in()
    client.post(f"/agents/{agent}/revoke?tool=hold", data={**csrf, "reason": "It blocks"})
    assert revoked(server, agent) == ["hold"]


def test_agreeing_to_retire_one_coalition_is_not_agreeing_to_retire_two(page, desk, server):
    text = PORTER.format(name="mover") + CREW.format(name="mover", crew="day_crew")
    desk.publish("mover.cc2", text)
    page.goto("/agents/mover/retire")
    also = page.get_by_label("Also retire")
    also.check()
    press_enter(page, " ")
    expect(also).to_be_checked()

    desk.publish("mover.cc2", text + CREW.format(name="mover", crew="night_crew"))
    press_enter(page, " ")
    expect(also).not_to_be_checked()
    expect(page.locator("#changed-since")).to_be_visible()
    page.get_by_label("Reason").fill("Unused")
    page.get_by_label("Reason").press("Enter")
    assert server.api.get("/api/coalitions/night_crew").json()["state"] == "live"
