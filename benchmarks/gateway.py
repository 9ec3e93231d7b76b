"""The MCP gateway: `python -m benchmarks.gateway [call] [start] [crowd] [--calls N] [--store URL]`."""

import argparse
import asyncio
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from benchmarks.measure import CC2, report, run_process
from cc2 import Harness
from cc2.runtime.access import Role
from cc2.runtime.operations import keys

SERVERS = str(Path(__file__).with_name("mcp_servers.py"))
TOOL_SERVER = ("--", sys.executable, SERVERS, "tool")
CLIENTS, ROUNDS = 200, 5
PROGRAM = """
agent :payer do
  capability :pay, args: [amount: :number]
  capability :wipe
  govern do
    hard args.amount > 0 and total(:pay, :amount) < 1e9, on: :pay
    escalate when: true, on: :wipe
  end
end
"""
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


async def pay(client: Client) -> None:
    result = await client.call_tool("pay", {"amount": 1})
    assert not result.is_error, result


async def seconds_each(work: Callable[[], Awaitable[None]], calls: int) -> float:
    started = time.perf_counter()
    for _ in range(calls):
        await work()
    return (time.perf_counter() - started) / calls


def over_stdio(*command: str) -> Client:
    return Client(stdio_client(StdioServerParameters(command=command[0], args=[*command[1:]]), subprocess.DEVNULL))


async def call(harness: Harness, gateway: tuple[str, ...], _: int) -> None:
    async with (
        over_stdio(*gateway, "--agent", "payer", *TOOL_SERVER) as governed,
        over_stdio(sys.executable, SERVERS, "proxy") as passed_on,
        harness.guard("payer", thread_id="bench") as guard,
    ):

        async def guarded() -> None:
            decision = await guard.authorize("pay", {"amount": 1})
            await guard.complete(decision.call_id, result="paid")

        ways = (lambda: pay(governed), lambda: pay(passed_on), guarded)
        rounds = [[await seconds_each(way, 200) for way in ways] for _ in range(1 + ROUNDS)]
    whole, proxy, alone = (1000 * statistics.median(each) for each in zip(*rounds[1:], strict=True))
    detail = f"{whole:.2f} ms; {proxy:.2f} + {alone:.2f} ms"
    report("a call, to a pass-through proxy's plus a guard's", whole / (proxy + alone), "x", at_most=1.5, detail=detail)


async def start(harness: Harness, gateway: tuple[str, ...], _: int) -> None:
    def first_answer() -> float:
        started, command = time.perf_counter(), [*gateway, "--agent", "payer", *TOOL_SERVER]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process:
            print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": HELLO}), file=process.stdin)
            assert "result" in json.loads(process.stdout.readline())
            return time.perf_counter() - started

    driver = ", psycopg" if harness.store.kind != "sqlite" else ""
    imports = [sys.executable, "-c", f"import os, mcp, sqlalchemy, alembic{driver}; os._exit(0)"]
    rounds = [(first_answer(), run_process(imports, rounds=1).seconds) for _ in range(ROUNDS)]
    ours, floor = map(min, zip(*rounds, strict=True))
    detail = f"{ours:.2f} s; {floor:.2f} s"
    report("the first answer, to importing the libraries", ours / floor, "x", at_most=2, detail=detail)


async def crowd(harness: Harness, gateway: tuple[str, ...], calls: int) -> None:
    key = keys.add(harness.store, f"bench {time.time()}", Role.AGENT, agent="payer")
    async with AsyncExitStack() as stack:
        command = [*gateway, "--port", "0", "--wait", "86400", *TOOL_SERVER]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL))
        stack.callback(process.terminate)
        url, clients = process.stdout.readline().split()[-1].decode(), []
        for number in range(CLIENTS):
            headers = {"Authorization": f"Bearer {key}", "Cc2-Thread": str(number)}
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=headers, timeout=None, verify=False))
            clients.append(await stack.enter_async_context(Client(streamable_http_client(url, http_client=http))))

        async def everyone(each: int) -> float:
            """The time of a call, for the client that was slowest."""
            return max(await asyncio.gather(*(seconds_each(lambda one=one: pay(one), each) for one in clients)))

        def megabytes() -> float:
            return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)])) / 1024

        await everyone(1)
        free, beside = [], []
        for number in range(ROUNDS):
            free.append(await everyone(1))
            waiting = asyncio.create_task(clients[0].call_tool("wipe", {"amount": number}))
            await asyncio.sleep(0.5)
            beside.append(await everyone(1))
            assert not waiting.done()
            waiting.cancel()
        slowed, usual = statistics.median(beside), statistics.median(free)
        name = f"{CLIENTS} clients' calls beside one that waits, to without"
        report(name, slowed / usual, "x", at_most=1.2, detail=f"{slowed:.2f} s; {usual:.2f} s")

        tenth = max(1, calls // CLIENTS // 10)
        await everyone(tenth)
        early = megabytes()
        await everyone(9 * tenth)
        late, name = megabytes(), f"memory after {10 * tenth * CLIENTS:,} calls, to after a tenth"
        report(name, late / early, "x", at_most=1.1, detail=f"{late:.0f} MB; {early:.0f} MB")


async def main(folder: Path) -> None:
    rows = {"call": call, "start": start, "crowd": crowd}
    parser = argparse.ArgumentParser()
    parser.add_argument("rows", nargs="*", default=list(rows), help=", ".join(rows))
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--store", default=str(folder / "store.db"))
    options = parser.parse_args()
    (program := folder / "payer.cc2").write_text(PROGRAM)
    async with Harness(store=options.store) as harness:
        await harness.publish(program)
        for row in options.rows:
            await rows[row](harness, (*CC2, "gateway", "--store", options.store), options.calls)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
