"""One rule for secrets in what a person types, in Python, on the command line and on the web."""

import asyncio
import json

import pytest

from cc2 import ToolPolicy, plugin
from cc2.errors import BadInput
from tests.support.desk import PROGRAM, call, refund, turns
from tests.webapp.servers import Server

KEY, PASSWORD = "73019284465501", 'marker-"PASSWORD"'
WITH_PLUGIN = PROGRAM + 'scope "/" do\n plugin :idle, key: secret("IDLE_KEY")\nend'


@plugin(name="idle", version="1")
async def idle(context): ...


class Answering:
    """A thread that has used a password, with a call to settle and one to approve. No environment has the key."""

    def __init__(self, desk, cc2):
        self.desk, self.cc2, self.store = desk, cc2, desk.folder / "store.db"
        self.unknown, self.waiting = asyncio.run(self._pause())

    def harness(self):
        hasty = {"lookup": ToolPolicy(timeout_seconds=0.05)}
        harness = self.desk.harness(self.store, secrets={"IDLE_KEY": KEY}, policies=hasty)
        harness.register_plugin_type("idle", idle)
        return harness

    async def _pause(self):
        async with self.harness() as harness:
            await self.desk.publish(harness, WITH_PLUGIN)
            script = turns(call("login", name="ana", password=PASSWORD), call("lookup", hold=True), refund(900))
            await harness.agents.invoke("support", script)
            return [step.id for step in await harness.runs.pending()]

    def stored(self):
        return b"".join(path.read_bytes() for path in self.desk.folder.glob("store.db*"))


@pytest.fixture
def answering(desk, cc2):
    return Answering(desk, cc2)


@pytest.fixture(params=["python", "command", "web"])
def answer(request, answering):
    """Gives the answer, and says whether it was taken."""

    async def in_python(verb, step, **fields):
        async with answering.harness() as harness:
            try:
                return bool(await getattr(harness.runs, verb)(step, **fields))
            except BadInput:
                return False

    def by_command(verb, step, reason, happened=False, **fields):
        options = [word for name, value in fields.items() for word in (f"--{name}", json.dumps(value))]
        options += ["--happened"] * happened
        return answering.cc2(verb, step, "--reason", reason, *options, "--store", answering.store).code == 0

    if request.param == "web":
        with Server(answering.store) as server:
            yield lambda verb, step, **fields: server.api.post(f"/api/inbox/{step}/{verb}", json=fields).is_success
    else:
        yield by_command if request.param == "command" else lambda *a, **k: asyncio.run(in_python(*a, **k))


def test_an_edit_with_a_secret_is_refused_and_notes_and_results_are_masked(answering, answer):
    for edit in ({"order": f"for {KEY}"}, {"order": [PASSWORD]}, {"amount": int(KEY)}, {KEY: 1}):
        assert not answer("approve", answering.waiting, reason="ok", arguments={"order": "A1", "amount": 900} | edit)
    note, result = f"saw {KEY} and {PASSWORD}", {"key": int(KEY), "said": PASSWORD, "order": "A1"}
    assert answer("settle", answering.unknown, reason=note, happened=True, result=result)
    assert answer("approve", answering.waiting, reason=note, arguments={"order": "A2", "amount": 900})

    assert not any(part in answering.stored() for part in (KEY.encode(), b"marker-"))
    (run,) = json.loads(answering.cc2("runs", "--json", "--store", answering.store).out)["runs"]
    _, settled, approved = json.loads(answering.cc2("runs", run["id"], "--json", "--store", answering.store).out)[
        "steps"
    ]
    assert settled["result"] == {"key": "[redacted]", "said": "[redacted]", "order": "A1"}
    assert settled["reason"] == approved["reason"] == "saw [redacted] and [redacted]"


@pytest.mark.parametrize("verb", ["deny", "cancel"])
def test_a_secret_that_only_this_environment_has_is_masked_too(answering, monkeypatch, verb):
    monkeypatch.setenv("IDLE_KEY", "marker-rotated")
    (run,) = json.loads(answering.cc2("runs", "--json", "--store", answering.store).out)["runs"]
    target = answering.waiting if verb == "deny" else run["id"]
    assert answering.cc2(verb, target, "--reason", "it leaked marker-rotated", "--store", answering.store).code == 0
    assert b"it leaked [redacted]" in answering.stored() and b"marker-" not in answering.stored()
