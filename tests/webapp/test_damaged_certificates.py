"""A certificate that was altered, damaged or removed never looks genuine, and breaks no page."""

import sys
from contextlib import closing

import pytest
from playwright.sync_api import expect
from sqlalchemy import text

from cc2.runtime.store import Store, certificates, chain, display, hashing
from cc2.webapp import chain_checks
from tests.webapp.desk import Desk
from tests.webapp.servers import Server

# With the space, as a random id may have those digits too.
FORGED = "replace(event, ' 900', ' 9')"
DAMAGES = {
    "not JSON": "event = substr(event, 1, 40)",
    "other JSON": "event = '[]'",
    "a changed event": f"event = {FORGED}",
    "a changed column": "outcome = 'deny'",
    "a time out of range": "time = 1e300",
    "a recomputed digest": f"event = {FORGED}, digest = :digest",
    "a changed link": "link = digest",
}
ONLY_IN_SQLITE = {
    "bytes": "event = x'fffe00'",
    "text that is not UTF-8": "event = CAST(x'7bff' AS TEXT), outcome = 'deny', rule = CAST(x'ff' AS TEXT)",
    "other types": "time = 'noon', generation = 'one', agent = x'ff', run = x'00', digest = x'ff', link = x'ff'",
}


def change(store, identifier, assignments):
    with store.write() as tx:
        forged = hashing.digest(tx.value(text(f"SELECT {FORGED} FROM cc2_certificates WHERE id = :id"), id=identifier))
        statement = f"UPDATE cc2_certificates SET {assignments}" if assignments else "DELETE FROM cc2_certificates"
        tx.run(text(f"{statement} WHERE id = :id"), id=identifier, digest=forged)


def test_each_kind_of_damage_is_shown_and_breaks_nothing(tmp_path, store_url, open_dashboard, cc2):
    with closing(Desk(tmp_path, store_url)) as desk, Server(store_url) as server, Store.open(store_url) as store:
        agent, page = desk.agent(), open_dashboard(server)
        damages = DAMAGES | (ONLY_IN_SQLITE if store.kind == "sqlite" else {}) | {"removed": None}
        for name, assignments in damages.items():
            desk.start(agent, 5)
            call = desk.waiting(run := desk.start(agent, 900))
            chain.seal(store)
            change(store, call.certificate, assignments)
            word = "damaged" if assignments else "missing"

            page.goto(f"/certificates/{call.certificate}")
            expect(page.locator("main"), name).to_contain_text(word)
            expect(page.get_by_text("waits for a person", exact=False).locator("visible=true"), name).to_have_count(0)
            assert server.api.get(f"/certificates/{call.certificate}/event").status_code in (404, 409), name
            page.goto(f"/inbox/{call.id}")
            expect(page.locator("#" + call.id), name).to_contain_text(word)
            assert server.api.get(f"/api/inbox/{call.id}").json()["damage"], name
            listed = {each["id"]: each["outcome"] for each in server.api.get("/api/certificates").json()["items"]}
            assert listed.get(call.certificate, "missing") == word, name

            addresses = ["", "inbox", "runs", f"runs/{run.id}", "certificates?q=refund", "chain", "rules"]
            addresses += [f"threads/{run.thread_id}", f"agents/{agent}", "generations", "certificates?outcome=deny"]
            for address in [
                *addresses,
                *(f"api/{each or 'overview'}" for each in addresses),
                f"?done={call.certificate}",
            ]:
                assert server.api.get(f"/{address}").status_code == 200, (name, address)
            answer = server.api.post(f"/api/inbox/{call.id}/approve", json={"reason": "seen"})
            assert word in answer.json().get("sentence", ""), (name, answer.text)
        desk.agent(agent, revision=2, limit=500)
        assert server.api.get(f"/agents/{agent}/diff?old=1&new=2").status_code == 200
        page.goto("/chain")
        expect(page.get_by_role("heading", level=1)).to_contain_text("The chain is broken")
        assert cc2("runs", "--store", store_url).code == 0
        assert "BROKEN" in cc2("audit", "verify", "--replay", "--store", store_url).out


def fill(store, count, linked=False):
    issued = []
    with store.write() as tx:
        for number in range(count):
            follows = issued[-1].reference if linked and issued else None
            issued.append(
                certificates.append(
                    tx, time=number + 1, kind="call", outcome="allow", sentence="Pay 900", follows=follows
                )
            )
    chain.seal(store)
    return [each.id for each in issued]


def states(store, ids):
    with store.read() as tx:
        shown = display.all_named(tx, ids).values()
    return ["doubt" if each.doubt else each.outcome for each in shown]


@pytest.mark.parametrize(
    ("assignments", "expected"),
    [
        (DAMAGES["a recomputed digest"], ["allow", "doubt", "damaged", "allow", "allow"]),
        (DAMAGES["a changed link"], ["allow", "doubt", "damaged", "allow", "allow"]),
        ("position = -3", ["allow", "allow", "damaged", "doubt", "allow"]),
        (None, ["allow", "allow", "missing", "doubt", "allow"]),
    ],
)
def test_only_the_neighbours_of_a_break_are_in_doubt(store_url, assignments, expected):
    with Store.open(store_url) as store:
        ids = fill(store, 5)
        change(store, ids[2], assignments)
        assert states(store, ids) == expected


@pytest.mark.parametrize(("linked", "expected"), [(False, "doubt"), (True, "damaged")])
def test_one_whose_link_was_recomputed_too_does_not_look_genuine(store_url, linked, expected):
    with Store.open(store_url) as store:
        ids = fill(store, 3, linked)
        change(store, ids[1], DAMAGES["a recomputed digest"])
        with store.read() as tx:
            link = hashing.next_link(certificates.get(tx, ids[0]).link, certificates.get(tx, ids[1]).digest)
        change(store, ids[1], f"link = '{link}'")
        assert states(store, ids)[:2] == ["allow", expected]


def test_a_long_chain_is_verified_whole_only_when_asked(store_url, open_dashboard):
    with Store.open(store_url) as store:
        ids = fill(store, chain_checks.NEWEST + 20)
        change(store, ids[3], DAMAGES["a changed event"])
    serve = "from cc2.webapp import chain_checks; chain_checks.SHORT_CHAIN = 9; from cc2.cli.main import main; main()"
    with Server(store_url, command=(sys.executable, "-c", serve)) as server:
        page = open_dashboard(server)
        page.goto("/chain")
        expect(page.locator("main")).to_contain_text("The rest has not been checked")
        page.get_by_role("button", name="Verify the whole chain").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("The chain is broken")
        expect(page.get_by_role("link", name=ids[3])).to_be_visible()
