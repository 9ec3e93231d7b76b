"""Whatever a page shows can be pasted into a filter."""

import json
import unicodedata
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from cc2.runtime.views import period


def test_what_pages_show_finds_certificates_and_runs(each_store, open_dashboard, cc2):
    desk, server = each_store
    agent = desk.agent()
    user, order = f"Zoë of {agent}", unicodedata.normalize("NFD", f"Émile's Ölmühle {agent}")
    desk.start(agent, 5)
    desk.agent(agent, revision=2, limit=950)
    run = desk.start(agent, 900, order=order, user=user)
    denial = server.api.post(f"/api/inbox/{desk.waiting(run).id}/deny", json={"reason": "no"}).json()["certificate"]
    desk.ended(run)
    day = f"{datetime.fromtimestamp(run.started_at, UTC):%Y-%m-%d}"
    page = open_dashboard(server)
    page.goto(f"/runs?agent={agent}")
    short = page.get_by_title(run.id).inner_text()

    def rows(address, **fields):
        page.goto(address)
        for label, value in fields.items():
            page.get_by_role("search").get_by_label(label).fill(value)
        with page.expect_navigation():
            page.get_by_role("button", name="Filter").click()
        return page.locator("tbody tr")

    for fields in ({"Run": short}, {"Agent": f"{agent}@2"}, {"User": user}):
        expect(rows("/runs", **fields, Since=day, Until=day)).to_have_id(f"row-{run.id}")
    for fields in ({"Run": short}, {"Agent": f"{agent}@2"}, {"User": user}, {"Search": f"ÉMILE'S ölmühle {agent}"}):
        expect(rows("/certificates?outcome=deny", **fields)).to_have_id(f"row-{denial}")
    expect(page.locator("tbody .badge")).to_have_text("denied")
    sentence = page.locator("tbody .wide").inner_text()
    expect(rows("/certificates?kind=answer", Search=sentence)).to_have_id(f"row-{denial}")

    def listed(what, **query):
        return [each["id"] for each in server.api.get(f"/api/{what}", params=query).json()["items"]]

    assert listed("certificates", agent=agent, outcome="refused") == []
    assert listed("certificates", agent=agent, outcome="refused", kind="answer") == [denial]
    assert listed("runs", agent=agent, thread=f"{run.thread_id}…") == [run.id]
    assert listed("runs", agent=agent, until="2020-01-01") == []
    printed = cc2("runs", "--store", desk.store, "--agent", f"{agent}@2", "--user", user, "--until", day, "--json")
    assert [each["id"] for each in json.loads(printed.out)["runs"]] == [run.id]
    assert run.id in cc2("runs", short, "--store", desk.store).out


@pytest.mark.parametrize(
    ("since", "until", "seconds"),
    [
        ("2027-01-31", "2027-01-31", 86_400),
        ("2027-01-30", "2027-01-31", 2 * 86_400),
        ("2027-01-31 14:00", "2027-01-31 15:00", 3_600),
        ("2027-01-31 14:00", "2027-01-31T14:00", 60),
        ("2027-01-31 14:00:00 UTC", "2027-01-31 14:00:05 UTC", 6),
    ],
)
def test_a_period_takes_in_the_day_or_the_time_that_was_shown(since, until, seconds):
    start, end = period(since, until)
    assert end - start == seconds
