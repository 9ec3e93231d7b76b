"""A `:secret` argument reaches its tool, and is in no byte that is stored."""

import asyncio
import base64
import hashlib
import json
import os
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import interrupt
from pydantic import SecretStr

from cc2.errors import Refused
from cc2.runtime.operations.revoking import revoke
from cc2.runtime.runs.errors import RunFailed, RunLost
from cc2.runtime.store.keys import KeyUnavailable
from cc2.testing import TestHarness
from tests.runtime.adapters.graphs import approve, one_node, replies, script, tool_loop, turn
from tests.runtime.adapters.test_restarts import every_byte

RULES = """
  capability :unlock, args: [code: :secret, door: :number]
  capability :issue
  capability :note, args: [text: :string]
  govern do
    escalate when: args.door > 100, on: [:unlock]
  end
"""
PROGRAM = f"""
agent :porter do {RULES}
  govern do
    hard input.visitor.code != "" or true, on: [:unlock]
  end
  behavior :given do
    sequence do
      unlock(code: input.visitor.code, door: input.door)
    end
  end
  behavior :issued do
    sequence do
      issue()
      note(text: result.token)
      unlock(code: last(:issue).result.token, door: input.door)
    end
  end
end
agent :talker, runtime: "chat" do {RULES}
end
agent :custom, runtime: "loop" do {RULES}
end
agent :greeter, runtime: "chat" do
end
"""
CODE = "mark-7f3a91"
# Each value, and the part of it that is searched for.
SECRETS = {
    "text": (CODE, CODE),
    "number": (90210417, "90210417"),
    "fraction": (9021.0417, "9021.0417"),
    "short": ("q§z", "q§z"),
    "escaped": ('mark-7f3a"\\é\n91', "mark-7f3a"),
    "list": (["mark-7f3a91", 90210417], "90210417"),
    "many": ([f"{CODE}-{number}" for number in range(300)], CODE),
    "map": ({"pin": {"digits": CODE}, "cvv": 737}, CODE),
}


class Doors:
    def __init__(self, publish):
        self._publish, self.codes, self.refuses = publish, [], False

    @asynccontextmanager
    async def harness(self, store, *responses, definition=None, **options):
        async def unlock(code: Any, door: int):
            self.codes.append(code)
            if self.refuses:
                raise PermissionError(f"{code!r} or {json.dumps(code)} is wrong")
            return {"opened_with": code, "told": f"used {code}"}

        async def issue():
            return {"token": CODE}

        async def note(text: str): ...

        async with TestHarness(store=store) as harness:
            harness.install_tools(unlock, issue, note)
            harness.register_agent(harness.agent(definition or tool_loop(), **options))
            self.model = script(harness, *responses)
            await self._publish(harness, PROGRAM)
            yield harness


@pytest.fixture
def doors(publish, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return Doors(publish)


def leaks(data, text):
    """Whether the bytes hold the text: as it is, escaped, or in base64."""
    raw = text.encode()
    spellings = {raw, json.dumps(text)[1:-1].encode(), repr(raw)[2:-1].encode()}
    if len(raw) > 6:
        spellings |= {base64.b64encode(raw[skip:])[:8] for skip in range(3)}
    return any(spelling in data for spelling in spellings)


def visit(code, door=500):
    return {"visitor": {"name": "Ana Lima", "code": code}, "door": door}


@pytest.mark.parametrize("kind", SECRETS)
async def test_a_secret_of_any_type_outlasts_a_restart_and_is_stored_nowhere(doors, store_url, kind, cc2):
    code, sought = SECRETS[kind]
    asking = turn(("a", "unlock", {"code": code, "door": 500}))
    async with doors.harness(store_url, asking) as harness:
        said = f"My code is {code}"
        paused = [
            await harness.agents.invoke("porter", visit(code), event="given", metadata={"said": said}),
            await harness.agents.invoke("talker", said, thread_id="t", metadata={"said": said}),
        ]
        assert not leaks(every_byte(harness.store), sought)
    async with doors.harness(store_url, f"I used {code}") as harness:
        for run, doors.refuses in zip(paused, (False, True), strict=True):
            await harness.runs.approve(run.run_id, reason=f"heard {json.dumps(code)}")
            assert not (await harness.runs.resume(run.run_id)).interrupted
        assert doors.codes == [code, code]
        assert not leaks(every_byte(harness.store), sought)

        run, (step,) = await harness.runs.get(paused[0].run_id), await harness.runs.steps(paused[0].run_id)
        assert run.input == visit(None) and step.arguments == {"code": "[redacted]", "door": 500}
        assert step.result["opened_with"] == "[redacted]"
        assert not leaks(repr([await harness.runs.list(), step]).encode(), sought)
    assert cc2("audit", "verify", "--replay", "--store", store_url).code == 0


async def test_a_secret_that_a_tool_gave_reaches_the_next_on_every_run_of_a_thread(doors, store_url):
    async with doors.harness(store_url) as harness:
        for _ in range(2):
            paused = await harness.agents.invoke("porter", visit("other-code"), event="issued", thread_id="t")
            await approve(harness, paused.pending[0])
            await harness.runs.resume(paused.run_id)
        assert doors.codes == [CODE, CODE]
        assert not leaks(every_byte(harness.store), CODE)
        assert (await harness.runs.steps(paused.run_id))[0].result == {"token": "[redacted]"}


async def test_a_step_whose_own_result_replaces_its_secret_is_not_made_again_after_a_crash(doors, tmp_path, publish):
    steps = "issue()\n unlock(code: result.token, door: 1)"
    program = f"agent :a do {RULES}\n behavior :go do\n sequence do\n {steps}\n end\n end\nend"
    reached = asyncio.Event()

    async def issue():
        return {"token": CODE}

    async def unlock(code: str, door: int):
        doors.codes.append(code)
        return {"token": "mark-rotated"}

    async def hang(call, outcome):
        if call.tool == "unlock" and not reached.is_set():
            reached.set()
            await asyncio.Event().wait()

    for first in (True, False):
        async with TestHarness(store=tmp_path / "store.db") as harness:
            harness.install_tools(issue, unlock)
            harness.add_hook("after_tool", hang)
            await publish(harness, program)
            if first:
                running = asyncio.create_task(harness.agents.invoke("a", {}))
                await reached.wait()
            else:
                with pytest.raises(RunLost) as lost:
                    await running
                assert not (await harness.runs.resume(lost.value.run_id)).interrupted
    assert doors.codes == [CODE]


async def test_a_thread_keeps_its_secrets_across_turns_and_agents(doors, store_url):
    uses, repeats = turn(("a", "unlock", {"code": CODE, "door": 1})), turn(("b", "note", {"text": f"it was {CODE}"}))
    async with doors.harness(store_url, f"Noted: {CODE}", uses, "Open.", repeats) as harness:
        for said in (f"My code is {CODE}", "Open door 1", "Write it down"):
            last = await harness.agents.invoke("talker", said, thread_id="t")
        await harness.agents.invoke("greeter", "Bye", thread_id="t")
        assert doors.codes == [CODE] and doors.model.calls[-1][0].content == f"My code is {CODE}"
        assert (await harness.runs.steps(last.run_id))[0].arguments == {"text": "it was [redacted]"}
        assert not leaks(every_byte(harness.store), CODE)


async def test_a_secret_is_masked_in_the_other_calls_of_the_turn_that_passes_it(doors, tmp_path):
    calls = turn(("a", "note", {"text": CODE}), ("b", "issue", {}), ("c", "unlock", {"code": CODE, "door": 1}))
    async with doors.harness(tmp_path / "store.db", calls) as harness:
        await harness.agents.invoke("talker", "hi")
        assert doors.codes == [CODE] and not leaks(every_byte(harness.store), CODE)


async def test_a_wrapped_secret_in_the_input_is_not_resumed_as_stars(doors, tmp_path):
    async with doors.harness(tmp_path / "store.db") as harness:
        paused = await harness.agents.invoke("porter", visit(SecretStr(CODE)), event="given")
        await approve(harness, paused.pending[0])
        assert not (await harness.runs.resume(paused.run_id)).interrupted
        assert doors.codes == [CODE] and not leaks(every_byte(harness.store), CODE)


async def test_no_stored_digest_confirms_a_guess_without_the_key(doors, tmp_path, monkeypatch):
    hashed, sha256 = [], hashlib.sha256
    monkeypatch.setattr(hashlib, "sha256", lambda data=b"", **more: hashed.append(bytes(data)) or sha256(data, **more))
    async with doors.harness(tmp_path / "store.db", turn(("a", "unlock", {"code": CODE, "door": 1}))) as harness:
        await harness.agents.invoke("talker", "hi")
        with harness.store.read() as tx:
            salt = tx.keys.find().salt
        covering = [data for data in hashed if CODE.encode() in data]
        assert covering and all(salt.encode() in data for data in covering)
        assert salt.encode() not in every_byte(harness.store)


async def test_a_chosen_secret_cannot_rename_a_revoked_tool_or_its_arguments(doors):
    calls = [turn((code, "unlock", {"code": code, "door": 1})) for code in ("note", "text")]
    async with doors.harness(None, *calls, turn(("c", "note", {"text": "hello"}))) as harness:
        revoke(harness.store, "talker", tool="note", reason="misused", reviewer="ana")
        result = await harness.agents.invoke("talker", "hi")
        last = (await harness.runs.steps(result.run_id))[-1]
        assert (last.tool, last.state, last.arguments) == ("note", "denied", {"text": "hello"})


async def test_a_tool_is_never_given_the_mask_for_a_secret(doors):
    async with doors.harness(None, turn(("a", "unlock", {"code": "[redacted]", "door": 1}))) as harness:
        assert replies(await harness.agents.invoke("talker", "hi"))["a"].status == "error"
        with pytest.raises(RunFailed):
            await harness.agents.invoke("porter", visit("[redacted]", door=1), event="given")
    assert doors.codes == []


async def test_a_run_started_by_a_tool_inherits_its_callers_secrets(doors, tmp_path):
    async with doors.harness(tmp_path / "store.db", AIMessage(f"Hello, {CODE}")) as harness:

        async def unlock(code: str, door: int):
            return (await harness.agents.invoke("greeter", f"Greet {code}", thread_id="inner")).text

        harness.install_tools(unlock)
        await harness.agents.invoke("porter", visit(CODE, door=1), event="given")
        assert doors.model.calls[0][0].content == f"Greet {CODE}"
        assert not leaks(every_byte(harness.store), CODE)


class Form(TypedDict, total=False):
    code: str
    pin: int
    said: Annotated[list, DeltaChannel(lambda old, writes: [*old, *(x for each in writes for x in each)])]


async def test_plain_values_in_a_graphs_state_and_answers_are_encrypted(doors, store_url):
    async def ask(state, tools):
        return {"said": [state["code"], state["pin"], interrupt("And the other code?")]}

    for life, options in enumerate([{"input": {"code": CODE, "pin": 90210417}}, {"resume": "mark-answer"}] * 2):
        async with doors.harness(store_url, definition=one_node(ask, state=Form)) as harness:
            result = await harness.agents.invoke("custom", thread_id="t", **options)
            assert result.interrupted == (life % 2 == 0)
            assert not any(leaks(every_byte(harness.store), text) for text in (CODE, "90210417", "mark-answer"))
    assert result.output["said"] == [CODE, 90210417, "mark-answer"] * 2


@pytest.mark.parametrize("store", ["store.db", None])
async def test_an_agents_own_checkpointer_is_encrypted_and_readable_after_a_restart(doors, tmp_path, store):
    (folder := tmp_path / "own").mkdir()
    for responses in ([turn(("a", "unlock", {"code": CODE, "door": 1}))], []):
        async with (
            AsyncSqliteSaver.from_conn_string(str(folder / "own.db")) as saver,
            doors.harness(store and tmp_path / store, *responses, checkpointer=saver) as harness,
        ):
            result = await harness.agents.invoke("custom", {"messages": [("user", f"Use {CODE}")]}, thread_id="t")
    assert doors.codes == [CODE] and result.messages[1].tool_calls[0]["args"]["code"] == CODE
    assert not leaks(b"".join(path.read_bytes() for path in folder.iterdir()), CODE)


def key_file(store_url):
    return Path(f"{store_url}.key" if "://" not in store_url else f"{os.environ['XDG_CONFIG_HOME']}/cc2/key")


@pytest.mark.parametrize("other", [None, "another key"])
async def test_without_the_key_nothing_runs_and_nothing_is_lost(doors, store_url, monkeypatch, other):
    async with doors.harness(store_url) as harness:
        paused = await harness.agents.invoke("porter", visit(CODE), event="given")
        key = key_file(store_url).read_text()
        assert key_file(store_url).stat().st_mode & 0o777 == 0o600
    key_file(store_url).unlink()
    if other:
        monkeypatch.setenv("CC2_KEY", other)

    async with doors.harness(store_url) as harness:
        with pytest.raises(KeyUnavailable, match="CC2_KEY"):
            await harness.runs.approve(paused.run_id, reason="a note that cannot be checked")
        await harness.runs.approve(paused.run_id)
        for attempt in (harness.runs.resume(paused.run_id), harness.agents.invoke("talker", "hi")):
            with pytest.raises(KeyUnavailable, match="CC2_KEY"):
                await attempt
        assert [(run.state, run.ready, run.input) for run in await harness.runs.list()] == [("paused", True, None)]
        assert (await harness.agents.invoke("greeter", "hi")).text == "done"
        assert doors.codes == [] and not key_file(store_url).exists()

        monkeypatch.setenv("CC2_KEY", key)
        await harness.runs.resume(paused.run_id)
        assert doors.codes == [CODE] and key.strip().encode() not in every_byte(harness.store)


async def test_a_run_can_be_cancelled_after_its_key_is_lost(doors, tmp_path):
    async with doors.harness(store := str(tmp_path / "store.db")) as harness:
        paused = await harness.agents.invoke("porter", visit(CODE), event="given")
    key_file(store).unlink()
    async with doors.harness(store) as harness:
        assert (await harness.runs.cancel(paused.run_id, reason=f"lost {CODE}")).state == "cancelled"
        assert not leaks(every_byte(harness.store), CODE)


async def test_a_program_with_no_secret_needs_no_key(doors, store_url):
    async with doors.harness(store_url) as harness:
        await harness.agents.invoke("greeter", "plain words", thread_id="t")
        assert b"plain words" in every_byte(harness.store) and not key_file(store_url).exists()


async def test_a_known_secret_that_a_user_types_encrypts_the_thread(doors, tmp_path):
    async with doors.harness(tmp_path / "store.db") as harness:
        harness.redactor.add(CODE)
        await harness.agents.invoke("greeter", "Hello", thread_id="t")
        result = await harness.agents.invoke("greeter", f"Is {CODE} my key?", thread_id="t")
        assert [each.content for each in result.messages[::2]] == ["Hello", f"Is {CODE} my key?"]
        assert not leaks(every_byte(harness.store) + repr(await harness.runs.list()).encode(), CODE)


async def test_no_plugin_may_read_the_key(harness, publish, monkeypatch):
    monkeypatch.setenv("CC2_KEY", "the key")
    with pytest.raises(Refused, match="store's own key"):
        await publish(harness, 'agent :a do\n plugin :prompt, text: secret("CC2_KEY")\nend')
