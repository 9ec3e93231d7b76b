"""What a person is told before they approve a call or publish an edit."""

import html
import json


def forecast(server, step, arguments):
    client, csrf = server.signed_in()
    return client.post(f"/inbox/{step.id}/forecast", data={"arguments": json.dumps(arguments), **csrf})


def cancel(desk, run):
    desk.do(desk.harness.runs.cancel(run.id, reason="", reviewer="test"))


def test_a_forecast_heeds_a_revocation(server, desk):
    agent = desk.agent()
    run = desk.start(agent, 900)
    server.api.post(f"/api/agents/{agent}/revoke", json={"reason": "fraud", "tool": "refund"}).raise_for_status()
    told = forecast(server, desk.waiting(run), {"order": agent, "amount": 300}).text
    server.api.post(f"/api/agents/{agent}/lift", json={"reason": "over", "tool": "refund"}).raise_for_status()
    cancel(desk, run)
    assert "is revoked" in told and "is allowed" not in told


def test_a_forecast_takes_the_arguments_as_they_are_written(server, desk):
    agent = desk.agent()
    run = desk.start(agent, 900)
    told = [forecast(server, desk.waiting(run), {"order": agent, "amount": {"$cc2": text}}) for text in ("5", "x")]
    cancel(desk, run)
    assert [(each.status_code, "amount must be a number" in each.text) for each in told] == [(200, True)] * 2


def test_the_api_previews_an_approval_and_says_what_will_become_of_it(server, desk):
    agent = desk.agent()
    with desk.harness.guard(agent, thread_id=agent) as guard:
        address = f"/api/inbox/{guard.authorize('refund', {'order': 'A1', 'amount': 900}).step}/approve"
    edits = [{"arguments": {"order": "A1", "amount": amount}} for amount in (10, 5000)]
    assert [server.api.post(f"{address}/preview", json=edit).json()["outcome"] for edit in edits] == ["allow", "deny"]
    twice = server.api.post(address, content='{"reason": "r", "arguments": {"amount": 10, "amount": 900}}')
    assert twice.status_code == 400 and "given twice" in twice.text
    answer = server.api.post(address, json={"reason": "r", **edits[1]}).json()
    assert (answer["state"], answer["forecast"]["outcome"]) == ("approved", "deny")


def test_the_inbox_spells_out_what_is_invisible_and_cuts_nothing_off(server, desk):
    run = desk.start(desk.agent(), 900, order="A\u200b1" + "\u202e" * 60 + "end")
    page = html.unescape(server.api.get(f"/inbox/{desk.waiting(run).id}").text)
    cancel(desk, run)
    assert "A\\u200b1" + "\\u202e" * 60 + "end" in page.partition('<form id="answer')[0]


def test_the_playground_shows_a_retirement_before_any_number_of_additions(server, desk):
    agent = desk.agent()
    client, csrf = server.signed_in()
    source = "\n".join(f"agent :added{number}" for number in range(8))
    told = client.post("/playground", data={"source": source, "file": str(desk.program / f"{agent}.cc2"), **csrf}).text
    assert "retired" in told and "It changes nothing" not in told
