"""Erasing from the dashboard and over the API, and the pages of what was erased."""

import json
import zipfile

from playwright.sync_api import expect

from cc2.runtime.access import Role
from cc2.runtime.operations import keys
from cc2.runtime.store import Store
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE
from tests.support.erasing import database, held
from tests.webapp.servers import Server


def test_an_operator_erases_a_user_from_a_threads_page(each_store, open_dashboard):
    desk, server = each_store
    agent, user = desk.agent(), "Zoë <QZ-user>"
    ended = desk.start(agent, 5000, order="QZ-order", user=user)
    paused = desk.start(agent, 500, user=user)
    (step,) = desk.do(desk.harness.runs.steps(ended.id))
    page = open_dashboard(server)

    page.goto(f"/threads/{ended.thread_id}")
    page.get_by_role("link", name="Erase…").click()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Erase the data of thread {ended.thread_id}?")
    page.get_by_role("link", name="Erase data").click()
    page.get_by_label("User").fill(user)
    page.get_by_role("button", name="Preview").click()
    expect(page.locator("#effects")).to_contain_text("Would erase 1 thread")
    expect(page.locator("#spared")).to_contain_text("waits for a person")
    page.get_by_label("Reason").fill(" ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Give a reason")
    assert held(str(desk.store), "QZ-order")
    page.get_by_label("Reason").fill("request 4711")
    page.get_by_role("button", name="Erase 1 thread").click()

    expect(page.get_by_role("main")).to_contain_text("Done, but for the live runs below.")
    page.get_by_role("link", name="Read the certificate").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("request 4711")
    assert not held(str(desk.store), "QZ-order")
    for address in (f"/threads/{ended.thread_id}", f"/runs/{ended.id}", f"/certificates/{step.certificate}"):
        page.goto(address)
        expect(page.locator("#erased")).to_contain_text("erased")
    for address in ("/", "/runs", "/threads", "/certificates", "/rules", "/chain", f"/agents/{agent}"):
        assert server.api.get(address).status_code == 200
    assert "intact" in server.api.get("/chain").text
    desk.do(desk.harness.runs.cancel(paused.id))


def test_the_api_erases_and_an_agent_cannot_continue(server, desk):
    agent = desk.agent()
    with Store.open(desk.store) as store:
        key = keys.add(store, "to be erased", Role.AGENT, agent=agent)
    call = {"tool": "refund", "arguments": {"order": "QZ-http", "amount": 5}, "call_id": "c1", "thread_id": "chat"}
    asked = {"user": "to be erased", "reason": "why"}
    with server.client(authorization=f"Bearer {key}") as client:
        step = client.post("/api/calls", json=call).json()["id"]
        assert client.post(f"/api/calls/{step}/result", json={"result": "QZ-http"}).status_code == 200

        assert server.api.post("/api/erase", json=asked | {"dry_run": True}).json()["threads"] == 1
        assert server.api.post("/api/erase", json=asked | {"tenant": "t"}).status_code == 400
        assert server.api.post("/api/prune", json={"older_than": "soon", "reason": "why"}).status_code == 400
        assert server.api.post("/api/prune", json={"older_than": "90d", "reason": "why"}).json()["threads"] == 0
        assert server.api.post("/api/erase", json=asked).json()["certificate"]

        again = client.post("/api/calls", json=call)
        assert (again.status_code, "was erased" in again.text) == (409, True)
        assert client.post("/api/runs", json={"thread_id": "chat", "idempotency_key": "k"}).status_code == 409
        assert client.get(f"/api/calls/{step}").status_code == 404
    assert not held(str(desk.store), "QZ-http")


def test_every_page_of_a_pruned_store_opens(cc2, tmp_path):
    with zipfile.ZipFile(ARCHIVE) as packed:
        packed.extractall(tmp_path)
    store = str(tmp_path / "store.db")
    for each in json.loads(cc2("prune", "--older-than", "0d", "--json", "--store", store).out)["spared"]:
        cc2("cancel", each["run"], "--store", store)
    assert "Spared" not in cc2("prune", "--older-than", "0d", "--store", store).out
    with database(store) as connection:
        runs = connection.execute("SELECT id, thread_id FROM cc2_runs").fetchall()
        addresses = [f"/certificates/{each}" for (each,) in connection.execute("SELECT id FROM cc2_certificates")]
    addresses += [place for run, thread in runs for place in (f"/runs/{run}", f"/threads/{thread}")]

    with Server(store) as server:
        for address in (*addresses, "/runs", "/threads", "/threads/denied", "/certificates", "/rules", "/inbox"):
            assert server.api.get(address).status_code == server.api.get(f"/api{address}").status_code == 200, address
        assert server.api.get("/api/threads").json()["items"] == []
    assert {cc2("runs", run, "--store", store).code for run, _ in runs} == {0}
