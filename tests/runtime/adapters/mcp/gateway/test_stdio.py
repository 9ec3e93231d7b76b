"""`cc2 gateway` as a process on standard input and output."""

import json
import os
import subprocess
import sys

import pytest

from cc2.runtime.adapters.mcp.gateway import start_notes
from cc2.runtime.registry import Registry
from cc2.runtime.runs.guards import retries
from cc2.runtime.store import Store
from tests.support.gateways import GATEWAY, stdio_gateway, text_of

HELLO = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


def request(number, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}).encode()


def command(office, *options):
    return [*GATEWAY, "--store", office.store, "--agent", "clerk", *options, "--", *office.server.command]


def test_each_bad_message_gets_an_error_and_only_protocol_goes_to_standard_output(office):
    huge = {"name": "pay", "arguments": {"id": 99, "text": "x" * (5 << 20)}}
    lines = [
        b"\xef\xbb\xbf" + request(1, "initialize", **HELLO),
        b'{"jsonrpc":"2.0","method":"notifications/initialized"}',
        b"",
        b"not JSON",
        b'{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"\xff"}}',
        b"[" * 100_000,
        b"[1]",
        b'{"jsonrpc":"2.0","id":3}',
        b'{"jsonrpc":"2.0","id":4,"method":7}',
        request(5, "tools/call", **huge),
        json.dumps({"method": "tools/call", "params": huge, "jsonrpc": "2.0", "id": "six"}).encode(),
        request(7, "tools/call", name="pay", arguments=[1]),
        request(8, "resources/list"),
        request(9, "tools/call", name="pay", arguments={"amount": "\ud800"}),
        request(10, "tools/call", name="environment"),
    ]
    environment = os.environ | {"ACME_TOKEN": "for the server", "CC2_KEY": "for cc2", "PYTHONPROFILEIMPORTTIME": "1"}
    ran = subprocess.run(command(office), input=b"\r\n".join(lines), capture_output=True, env=environment, check=True)

    answers = list(map(json.loads, ran.stdout.splitlines()))
    codes = {each["id"]: each.get("error", {}).get("code") for each in answers if each["id"]}
    invalid = dict.fromkeys([3, 4, 5, "six"], -32600)
    assert codes == {1: None, 2: -32700, **invalid, 7: -32602, 8: -32601, 9: -32700, 10: None}
    assert [each["error"]["code"] for each in answers if not each["id"]] == [-32700, -32700, -32600]
    seen = json.loads(answers[-1]["result"]["content"][0]["text"])
    assert (seen["ACME_TOKEN"], "CC2_KEY" in seen) == ("for the server", False)
    assert office.server.done() == ["environment"]
    assert b"a restart resets these rules:\n  hard total(:pay, :amount) <= 100" in ran.stderr
    assert b" sqlalchemy" in ran.stderr
    assert not any(name in ran.stderr for name in (b"langgraph\n", b"langchain", b"litestar", b" z3", b"Traceback"))
    assert "completed" in office.cc2("runs")


async def test_the_thread_is_the_process_unless_it_is_named(office):
    async def pay(*options):
        async with stdio_gateway(office.store, "--agent", "clerk", *options, "--", *office.server.command) as client:
            return await client.call_tool("pay", {"amount": 60, "thread": "mine"}, meta={"thread": "mine"})

    assert not (await pay("--thread", "desk", "--user", "ana")).is_error
    assert not (await pay()).is_error
    assert "A hundred is the most" in text_of(await pay("--thread", "desk"))


def test_a_signal_stops_it_with_its_input_open_and_the_call_under_way_goes_to_the_inbox(office):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command(office), bufsize=0, **pipes) as gateway:
        gateway.stdin.write(request(1, "initialize", **HELLO) + b"\n" + request(2, "tools/call", name="hang") + b"\n")
        gateway.stdin.write(request(3, "tools/call", name="pay") + b"\n")
        while json.loads(gateway.stdout.readline())["id"] != 3:
            pass
        gateway.terminate()
        assert gateway.wait(60) == 0
        assert b"Traceback" not in gateway.stderr.read()
    assert office.open_calls("settle")


async def test_a_retry_with_no_id_does_not_run_what_a_killed_gateway_had_sent(office, monkeypatch):
    monkeypatch.setattr(retries, "TOGETHER_SECONDS", 0.2)
    with subprocess.Popen(command(office, "--thread", "t"), stdin=subprocess.PIPE, bufsize=0) as killed:
        lines = [request(1, "initialize", **HELLO), request(2, "tools/call", name="hang", arguments={"amount": 1}), b""]
        killed.stdin.write(b"\n".join(lines))
        await office.server.until("hang:1")
        killed.kill()
    async with office.client(timeout=0.2) as client:
        assert "was not made" in text_of(await client.call_tool("hang", {"amount": 1.0}))
        assert "timed out" in text_of(await client.call_tool("hang", {"amount": 2}))
    assert office.server.done()[:2] == ["hang:1", "hang:2"]


def test_it_ends_quietly_when_its_client_stops_reading(office):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as closed:
        ran = subprocess.run(command(office), input=b"bad\n" * 5, stdout=closed, stderr=subprocess.PIPE)
    assert (ran.returncode, b"Error" in ran.stderr) == (0, False)


def test_its_start_names_each_rule_that_rests_on_the_thread(office):
    office.publish("""
        fact :read
        agent :clerk do
          capability :look, sets: :read, times: 3
          capability :pay, requires: read(), args: [amount: :number]
          govern do
            hard args.amount > 0, on: :pay
            hard total(:pay, :amount, within: hours(1), across: :threads) < 9, on: :pay
            escalate when: not called(:look, within: hours(1)), on: :pay
            budget calls: 20
          end
        end
    """)
    with Store.open(office.store) as store:
        _, *rules = start_notes(Registry(store), "clerk", None)
        [named] = start_notes(Registry(store), "clerk", "desk")
    assert sorted(rule.split()[0] + rule.split()[2] for rule in rules) == [
        "budget20",
        "capabilityrequires:",
        "capabilitytimes:",
        "escalatenot",
    ]
    assert "resets no rule" in named


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--", "true"], "name the --agent"),
        (["--port", "0", "--thread", "t", "--", "true"], "are for stdio"),
        (["--agent", "clerk", "--host", "::", "--", "true"], "need --port"),
        (["--port", "0", "--wait", "nan", "--", "true"], "a number of seconds"),
        (["--port", "0"], "give either"),
        (["--port", "0", "--", "no-such-program", "--json"], "no program named no-such-program"),
    ],
)
def test_bad_options_are_named(cc2, arguments, cause):
    finished = cc2("gateway", *arguments)
    assert (finished.code, finished.out) == (2, "")
    assert cause in finished.err


def test_an_agent_that_is_not_published_is_refused_at_the_start(office):
    arguments = [*GATEWAY, "--store", office.store, "--agent", "nobody", "--", sys.executable]
    ran = subprocess.run(arguments, input="", capture_output=True, text=True)
    assert (ran.returncode, ran.stdout) == (2, "")
    assert "cc2 publish" in ran.stderr
