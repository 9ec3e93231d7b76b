"""The connection to an MCP server that refuses, hangs, dies or restarts."""

import asyncio
import json
import os
import signal
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cc2.errors import BadInput
from cc2.runtime.adapters.mcp.connection import ServerConnection, ServerUnavailable
from cc2.runtime.adapters.mcp.servers import read_server
from cc2.runtime.calls import OutcomeUnknown, is_timeout_or_disconnect
from tests.support.mcp_servers import Till, free_port


def connect(entry):
    return ServerConnection("till", read_server("till", entry))


@pytest.fixture(params=["stdio", "stdio, older", "streamable-http", "streamable-http, older", "sse, older"])
def till(request, tmp_path):
    server = Till(tmp_path, request.param)
    server.start()
    yield server
    server.stop()


async def test_a_call_is_cancelled_at_the_server_and_none_is_lost_or_repeated_by_a_restart(till):
    async with connect(till.entry) as connection:
        hanging = asyncio.create_task(connection.call("hang", {}))
        await till.until("began")
        hanging.cancel()
        await till.until("stopped")

        with pytest.raises(OutcomeUnknown):
            await connection.call("crash", {})
        await asyncio.to_thread(till.start)
        results = await asyncio.gather(*(connection.call("refund", {"amount": 1}) for _ in range(3)))
        [pid] = {result.structured_content["pid"] for result in results}

        os.kill(int(pid), signal.SIGKILL)
        await asyncio.sleep(0.5)
        if "url" in till.entry:
            with pytest.raises(ServerUnavailable) as down:
                await connection.call("refund", {"amount": 9})
            assert not is_timeout_or_disconnect(down.value)
        await asyncio.to_thread(till.start)
        await connection.call("refund", {"amount": 2})
    assert till.done() == ["began", "stopped", "crashed", "1.0", "1.0", "1.0", "2.0"]


@pytest.fixture
def front():
    """An older server behind a proxy, which answers each method in `statuses` with that status."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.seen.append(method := message["method"])
            results = {
                "initialize": {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": about},
                "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
                "tools/call": {"content": []},
                "ping": {},
            }
            status = server.statuses.get(method, 200 if method in results else 400 if "id" in message else 202)
            body = (
                json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": results[method]}) if status == 200 else ""
            )
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *_):
            pass

    about = {"name": "front", "version": "1"}
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.statuses, server.seen = {}, []
        server.entry = {"type": "http", "url": f"http://127.0.0.1:{server.server_port}/mcp"}
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "error"),
    [(401, ServerUnavailable), (429, ServerUnavailable), (408, OutcomeUnknown), (502, OutcomeUnknown)],
)
async def test_a_proxys_error_leaves_the_outcome_unknown_unless_it_is_a_refusal(front, status, error):
    front.statuses["tools/call"] = status
    async with connect(front.entry) as connection:
        with pytest.raises(error, match=f"HTTP {status}"):
            await connection.call("pay", {})
    assert front.seen.count("tools/call") == 1


async def test_a_refused_connection_gives_its_status(front):
    front.statuses.update({"server/discover": 401, "initialize": 401})
    with pytest.raises(ServerUnavailable, match="HTTP 401 Unauthorized"):
        await connect(front.entry).__aenter__()


DIES = "import os, sys; sys.exit('no account for ' + os.environ['KEY'])"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"command": "no-such-program"}, "No such file or directory: 'no-such-program'"),
        ({"command": sys.executable, "args": ["-c", DIES], "env": {"KEY": "${MARKER}"}}, r"no account for \W"),
        ({"url": f"http://127.0.0.1:{free_port()}/mcp?key=marker-40417"}, "ConnectError"),
    ],
)
async def test_a_server_that_cannot_be_reached_gives_the_cause_and_no_credential(monkeypatch, entry, cause):
    monkeypatch.setenv("MARKER", "marker-40417")
    with pytest.raises(ServerUnavailable, match=cause) as failure:
        await connect(entry).__aenter__()
    assert "marker-40417" not in str(failure.value)


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("python server.py", "must be a map"),
        ({"comand": "python"}, "url: Field required; comand: Extra inputs"),
        ({"url": "127.0.0.1/mcp?key=marker"}, "url: String should match"),
        ({"transport": "websocket", "url": "ws://127.0.0.1"}, "Use stdio, streamable_http or sse"),
    ],
)
def test_a_wrong_entry_says_what_is_wrong(entry, words):
    with pytest.raises(BadInput, match=words) as failure:
        read_server("till", entry)
    assert "marker" not in str(failure.value)
