"""The playground, the counterexample stepper, and publishing on save."""

import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from cc2.runtime.registry.errors import PublishRefused
from tests.webapp.servers import Server

EXAMPLES = Path(__file__).parents[2] / "examples"
WATCHED = "agent :solo do\n  capability :pay, args: [amount: :number]\n  govern do\n    hard {}\n  end\nend\n"
# As on a machine without the extra.
WITHOUT_LANGGRAPH = (
    sys.executable,
    "-c",
    "import sys; sys.modules.update(langgraph=None, langchain_core=None); from cc2.cli.main import main; main()",
)


def test_the_playground_judges_as_one_types_and_publishes_nothing(page, server):
    chain = server.api.get("/api/chain").json()
    page.goto("/playground")
    findings, source = page.locator("#findings"), page.get_by_label("Source", exact=True)
    expect(findings).to_contain_text("admissible")
    text = source.input_value()

    source.fill(text.replace("ensure posted()", "ensure postd()"))
    expect(findings).to_contain_text("posted")
    expect(page.locator("#backdrop .bad")).to_have_text("  ensure postd()")
    findings.get_by_role("button", name="line 16").click()
    page.keyboard.type("X")
    expect(source).to_have_value(re.compile(r"ensure Xpostd"))

    source.fill(text.replace(":post, requires: reviewed(),", ":post,"))
    expect(findings.locator(".stepper")).to_contain_text("writer: post")
    page.reload()
    expect(findings).to_contain_text("refused")
    source.fill("#" * 250_000)
    expect(findings).to_contain_text("too large")
    assert server.api.get("/api/chain").json() == chain


def test_the_playground_compares_an_edit_with_what_is_live(page, desk):
    agent = desk.agent(limit=150)
    desk.start(agent, 120)
    page.goto(f"/agents/{agent}")
    page.get_by_role("link", name="Try an edit in the playground").click()
    findings, source = page.locator("#findings"), page.get_by_label("Source", exact=True)
    expect(findings).to_contain_text("the same as what is live")
    source.fill(source.input_value().replace("<= 150", "<= 100"))
    expect(findings).to_contain_text(re.compile("a revision never changes.*Stricter.*1 of 1 stored decision", re.S))
    expect(findings.locator("td.added mark")).to_have_text("100")


def test_a_counterexample_is_stepped_through_and_its_step_can_be_shared(page, desk):
    with pytest.raises(PublishRefused):
        desk.publish("leaky.cc2", (EXAMPLES / "refused/leaky_pipeline.cc2").read_text())
    (desk.program / "leaky.cc2").unlink()
    page.goto("/coalitions")
    page.get_by_role("row", name="refused").get_by_role("link").first.click()
    expect(page.locator("#pipeline svg rect")).to_have_count(2)
    stepper = page.locator(".stepper").first
    expect(stepper.locator(".changed")).to_have_count(0)
    stepper.get_by_role("button", name="Next move").click()
    first = stepper.locator(".changed").all_inner_texts()
    page.keyboard.press("ArrowRight")
    expect(stepper).to_contain_text("Move 2 of 2")
    second = stepper.locator(".changed").all_inner_texts()
    assert first and second and first != second
    page.reload()
    expect(stepper).to_contain_text("Move 2 of 2")
    desk.agent()
    expect(page.locator("#current-generation")).to_have_text(desk.harness.current_generation.generation_id)
    assert stepper.locator(".changed").all_inner_texts() == second


def test_watching_publishes_good_saves_and_a_lost_connection_recovers(open_dashboard, tmp_path):
    store, file = tmp_path / "store.db", tmp_path / "solo.cc2"
    file.write_text("agent :solo do")
    options = ("--watch", tmp_path, "--identity-header", "X-Reviewer", "--allow-host", "dashboard.example")
    with Server(store, *options, command=WITHOUT_LANGGRAPH) as server:
        page = open_dashboard(server)
        expect(page.locator("#watched")).to_contain_text("Nothing is live yet")
        for place in ("agents", "scopes", "generations", "coalitions", "certificates", ""):
            assert "cc2 publish PATH" in server.api.get(f"/{place}").text
        file.write_text(WATCHED.format("args.amount < 5"))
        expect(page.locator("#current-generation")).to_have_text("gen_0001")
        expect(page.locator("#watched")).to_be_hidden()

        page.goto("/agents/solo/revoke")
        page.get_by_label("Reason").fill("Half typed")
        file.write_text(WATCHED.format("args.amout < 5"))
        expect(page.locator("#watched")).to_contain_text(re.compile("gen_0001 keeps serving.*line 4", re.S))

        assert server.api.get("/", headers={"host": "dashboard.example"}).status_code == 200
        revoke = {"url": "/api/agents/solo/revoke", "json": {"reason": "why", "reviewer": "claimed"}}
        assert server.api.post(**revoke).status_code == 403
        assert "by ada:" in server.api.post(**revoke, headers={"x-reviewer": "ada"}).json()["sentence"]
        assert server.stop() == 0

    expect(page.get_by_text("Connection lost")).to_be_visible()
    file.write_text(WATCHED.format("args.amount < 6"))
    with Server(store, *options, port=server.port):
        expect(page.locator("#current-generation")).to_have_text("gen_0002")
        expect(page.get_by_text("Connection lost")).to_be_hidden()
        expect(page.get_by_label("Reason")).to_have_value("Half typed")
