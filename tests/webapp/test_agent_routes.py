"""The routes for an agent's key. tests/promises has what they share with the other ways in."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import count

import pytest

from cc2 import Harness
from cc2.runtime.access import Role
from cc2.runtime.calls import NotAnApprover
from cc2.runtime.operations import keys
from cc2.runtime.runs import Worker, queue
from cc2.runtime.store import Store
from tests.runtime.guards.conftest import until
from tests.webapp.servers import Server

PROGRAM = """
agent :till do
  capability :pay, args: [to: :string, amount: :number, pin: :secret]
  govern do
    hard total(:pay, :amount) <= 1_000 and mentions(said(), args.to), on: :pay
    escalate when: args.amount > 200, on: :pay
  end
end

agent :clerk do
  capability :file, args: [text: :string, pin: :secret]
  behavior :filing, triggers_on: [:letter] do
    sequence do
      file(text: input.text, pin: input.pin)
    end
  end
end
"""
NAMES = count()


@pytest.fixture
def store(store_url):
    with Store.open(store_url) as opened:
        yield opened


@pytest.fixture
async def service(tmp_path, store):
    """A harness with the program, the texts that it has filed, and a maker of clients for its server."""
    filed = []

    def file(text: str, pin: str) -> str:
        filed.append((text, pin))
        return "filed"

    def client(agent, **options):
        key = keys.add(store, f"service {next(NAMES)}", Role.AGENT, agent=agent, **options)
        return stack.enter_context(server.client(authorization=f"Bearer {key}"))

    (tmp_path / "a.cc2").write_text(PROGRAM)
    async with Harness(store=store) as harness:
        harness.install_tools(file)
        await harness.publish([tmp_path / "a.cc2"])
        with ExitStack() as stack:
            server = stack.enter_context(Server(store.address))
            yield harness, filed, client


def paying(amount, **more):
    return {"tool": "pay", "arguments": {"to": "acme", "amount": amount}, "said": "Pay acme.", **more}


async def test_a_call_is_judged_awaited_and_completed_by_its_own_key_alone(service):
    harness, _, client = service
    own, other = client("till", tenant_id="north"), client("till")
    assert own.post("/api/calls", json=paying(5, said=[], thread_id="quiet")).json()["outcome"] == "deny"
    waiting = own.post("/api/calls", json=paying(300, call_id="c1")).json()
    place = f"/api/calls/{waiting['id']}"
    assert waiting["outcome"] == "escalate" and own.post(f"{place}/result", json={}).status_code == 409

    awaiting = asyncio.create_task(asyncio.to_thread(own.get, place, params={"wait": 30}))
    await harness.runs.approve(waiting["id"], reason="fine")
    assert ((answer := (await awaiting).json())["outcome"], answer["state"]) == ("escalate", "approved")
    assert own.post("/api/calls", json=paying(300, call_id="c1")).json()["outcome"] == "allow"
    assert other.get(place).status_code == other.post(f"{place}/result", json={}).status_code == 404
    assert own.post(f"{place}/result", json={"result": 1, "error": "no"}).status_code == 400
    assert own.post(f"{place}/result", json={"result": {"paid": 300}}).json()["outcome"] == "done"
    assert own.get(place).json()["result"] == {"paid": 300}

    assert own.post("/api/calls", json=paying(301, call_id="c1")).status_code == 409
    assert other.post("/api/calls", json=paying(5, call_id="c1")).json()["outcome"] == "allow"
    for claim in ({"agent": "clerk"}, {"tenant_id": "south"}):
        assert own.post("/api/calls", json=paying(5, **claim)).status_code == 403

    doubtful = own.post("/api/calls", json=paying(7)).json()["id"]
    ended = own.post(f"/api/calls/{doubtful}/result", json={"error": "the line dropped", "unknown": True}).json()
    assert ended["state"] == "unknown" and own.post("/api/calls", json=paying(7)).json()["outcome"] == "escalate"


async def test_a_key_that_is_revoked_while_its_call_waits_is_allowed_nothing(service, store):
    harness, _, client = service
    own = client("till")
    held = asyncio.create_task(asyncio.to_thread(own.post, "/api/calls", json=paying(300), params={"wait": 30}))
    [step] = await until(harness.runs.pending)
    keys.revoke(store, (await harness.runs.get(step.run)).user_id)
    await harness.runs.approve(step.id, reason="fine")
    assert (await held).status_code == 401


async def test_a_queued_run_starts_once_on_one_of_several_workers(service, store, monkeypatch):
    harness, filed, client = service
    clerk, letter = client("clerk"), {"event": "letter", "input": {"text": "hello", "pin": "marker-30917"}}

    def start(key, body=letter):
        return clerk.post("/api/runs", json=body, headers={"idempotency-key": key})

    async def ended(key, body=letter):
        async with asyncio.timeout(60):
            while (answer := start(key, body).json())["state"] in ("queued", "running"):
                await asyncio.sleep(0.05)
        return answer

    assert clerk.post("/api/runs", json=letter).status_code == 400
    with ThreadPoolExecutor(4) as pool:
        [(run_id, state)] = {(each.json()["run_id"], each.json()["state"]) for each in pool.map(start, ["one"] * 4)}
    assert state == "queued" and start("one", letter | {"user_id": "ana"}).status_code == 409
    with store.read() as tx:
        assert "marker" not in repr(queue.queued_runs.waiting(tx, limit=9))
    assert client("nobody").post("/api/runs", json={"idempotency_key": "one"}).status_code == 404

    workers = [Worker(harness.runs) for _ in range(3)]
    serving = asyncio.gather(*(worker.serve() for worker in workers))
    try:
        assert (await ended("one"))["state"] == (await harness.runs.get(run_id)).state == "completed"
        wrong = await ended("two", {"event": "parcel"})
        assert wrong["state"] == "refused" and "parcel" in wrong["error"]
        monkeypatch.setattr(queue, "QUEUE_SECONDS", -1)
        assert "no worker started it" in (await ended("three"))["error"]
    finally:
        for worker in workers:
            worker.stop()
        await serving
    assert filed == [("hello", "marker-30917")]


@pytest.mark.parametrize("route", ["calls", "runs"])
async def test_a_keys_holder_cannot_approve_by_naming_another_user(service, store, tmp_path, route):
    harness, _, client = service
    rule = "govern do\nescalate when: true, by: :finance\nend\n  behavior :filing"
    (tmp_path / "a.cc2").write_text(PROGRAM.replace("behavior :filing", rule))
    await harness.publish([tmp_path / "a.cc2"])
    letter = {"text": "hello", "pin": "marker-30917"}
    asked = {"tool": "file", "arguments": letter} if route == "calls" else {"input": letter, "idempotency_key": "one"}
    own, holder = client("clerk"), f"service {next(NAMES) - 1}"
    assert own.post(f"/api/{route}", json={**asked, "user_id": "bo"}).is_success
    serving = asyncio.create_task((worker := Worker(harness.runs)).serve())
    try:
        (step,) = await until(harness.runs.pending)
    finally:
        worker.stop()
        await serving
    for name, why in ((holder, "had a part in asking"), ("bo", "own user")):
        with pytest.raises(NotAnApprover, match=why):
            await harness.runs.approve(step, reviewer=name, groups=["finance"])
    own.headers["authorization"] = f"Bearer {keys.add(store, holder, Role.REVIEWER, groups=['finance'])}"
    assert "had a part in asking" in own.get(f"/inbox/{step.id}").text
    assert own.post(f"/api/inbox/{step.id}/approve", json={"reason": "mine"}).status_code == 403
    assert (await harness.runs.approve(step, reviewer="cy", groups=["finance"])).state == "approved"
