"""Which tools are offered for revoking, and where a revoked one is marked."""

from playwright.sync_api import expect

WORKER = """
agent :{name}, revision: "{revision}" do
  capability :{tool}, args: [order: :string, amount: :number], sets: [:{name}_done]
  govern do
    escalate when: args.amount > 200, on: [:{tool}]
  end
  behavior :now, triggers_on: [:now] do
    sequence do
      {tool}(order: input.order, amount: input.amount)
    end
  end
end
fact :{name}_done
"""
CALLER = """
agent :{name}_boss, revision: "1" do
  capability :ask, args: [order: :string, amount: :number], delegates_to: :{name}
  behavior :now, triggers_on: [:now] do
    sequence do
      ask(order: input.order, amount: input.amount)
    end
  end
end
"""
TEAM = """
coalition :{name}_team, agents: [:{name}], against: [] do
  ensure {name}_done()
end
"""


def publish(desk, name, revision, more=""):
    """Only the first revision has `refund`."""
    tool = "refund" if revision == 1 else "credit"
    desk.publish(f"{name}.cc2", (WORKER + more).format(name=name, revision=revision, tool=tool))


def offered(page, agent):
    page.goto(f"/agents/{agent}/revoke")
    return page.get_by_label("What to revoke").locator("option").evaluate_all("all => all.map(one => one.value)")[1:]


def test_a_tool_of_a_pinned_revision_is_offered_while_its_run_lives_even_after_retirement(page, desk, server):
    publish(desk, "payer", 1)
    run = desk.start("payer", 900)
    publish(desk, "payer", 2)
    assert offered(page, "payer") == ["credit", "refund"]
    expect(page.get_by_role("option", name="refund")).to_contain_text("only in @1")
    server.api.post("/api/agents/payer/retire", json={"reason": "Unused"}).raise_for_status()
    assert offered(page, "payer") == ["credit", "refund"]
    desk.do(desk.harness.runs.cancel(run.id))
    assert offered(page, "payer") == ["credit"]


def test_a_callees_old_tool_is_offered_for_it_and_its_caller_and_the_callers_run_is_listed(page, desk):
    publish(desk, "helper", 1, CALLER)
    run = desk.start("helper_boss", 900)
    publish(desk, "helper", 2, CALLER)
    assert offered(page, "helper_boss") == ["ask", "credit", "refund"]
    assert offered(page, "helper") == ["credit", "refund"]
    expect(page.locator("#runs-it-touches").get_by_title(run.id)).to_be_visible()
    desk.do(desk.harness.runs.cancel(run.id))


def test_a_members_old_tool_is_offered(page, desk):
    publish(desk, "member", 1, TEAM)
    paused = desk.do(desk.harness.agents.invoke("member_team", {"order": "A", "amount": 900}))
    publish(desk, "member", 2, TEAM)
    assert offered(page, "member") == ["credit", "refund"]
    desk.do(desk.harness.runs.cancel(paused.run_id))


def test_a_guards_old_and_undeclared_tools_are_offered(page, desk, server):
    desk.publish("outsider.cc2", 'agent :outsider, revision: "1" do\n view tools: [:wipe]\nend')
    with desk.harness.guard("outsider"):
        desk.publish("outsider.cc2", 'agent :outsider, revision: "2" do\nend')
        with desk.harness.guard("outsider") as guard:
            guard.wrap(lambda: "found", name="lookup")()
            assert offered(page, "outsider") == ["crash", "hold", "lookup", "refund", "wipe"]


def test_every_list_marks_a_revoked_tool(cc2, page, desk, server):
    publish(desk, "marked", 1, TEAM)
    desk.start("marked", 5)
    run = desk.start("marked", 900)
    server.api.post("/api/agents/marked/revoke", json={"reason": "Leaks", "tool": "refund"}).raise_for_status()
    for address, place in (
        ("/agents?q=marked", "#agents"),
        ("/runs?agent=marked", "main"),
        ("/", f"#row-{run.id}"),
        ("/agents/marked", "#capabilities"),
        ("/agents/marked", "#providers-and-tools"),
        ("/scopes?path=/agents/marked", "#capabilities"),
        ("/scopes?path=/agents/marked", ".node[aria-current]"),
        ("/coalitions", "tr:has-text('marked_team')"),
        ("/coalitions/marked_team", "#about"),
    ):
        page.goto(address)
        expect(page.locator(place).locator(".badge", has_text="revoked")).to_have_count(1)
    assert server.api.get("/api/agents?q=marked").json()["items"][0]["revoked_tools"] == ["refund"]
    for name in ("marked", "marked_team"):
        assert "the tool refund of marked is revoked" in cc2("explain", name, "--store", desk.store).out
    desk.do(desk.harness.runs.cancel(run.id))
