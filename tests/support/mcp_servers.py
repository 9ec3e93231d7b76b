"""Starts `mcp_server.py` over each transport, in the newer protocol and the older, and finds other servers."""

import asyncio
import json
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

NPM_PROGRAMS = Path(__file__).with_name("mcp_programs")
SERVER = str(Path(__file__).with_name("mcp_server.py"))
OLDER = {"session_kwargs": {"mode": "legacy"}}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Till:
    """`entry` goes in `mcp_servers`. A server with an address is started and stopped from here."""

    def __init__(self, folder, kind="stdio"):
        self.ledger, self._process = folder / "ledger", None
        self.ledger.touch()
        self._transport, _, older = kind.partition(", ")
        self._port = free_port()
        self.entry = {
            "stdio": {"command": sys.executable, "args": [SERVER, str(self.ledger)]},
            "streamable-http": {"url": f"http://127.0.0.1:{self._port}/mcp"},
            "sse": {"transport": "sse", "url": f"http://127.0.0.1:{self._port}/sse"},
        }[self._transport] | (OLDER if older else {})

    def start(self):
        if self._transport == "stdio":
            return
        # One that is still dying could accept the connection below.
        self.stop()
        self._process = subprocess.Popen([sys.executable, SERVER, self.ledger, self._transport, str(self._port)])
        while self._process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        raise AssertionError("the server did not start")

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()

    def done(self):
        return self.ledger.read_text().split()

    async def until(self, entry):
        async with asyncio.timeout(30):
            while entry not in self.done():
                await asyncio.sleep(0.02)


class Unruly(Till):
    """`unruly_server.py`, over stdio. `tools` replace those that it lists."""

    def __init__(self, folder, name="unruly", tools=None, **more):
        self.ledger = folder / f"{name}.ledger"
        self.ledger.touch()
        arguments = ["-S", str(Path(__file__).with_name("unruly_server.py")), str(self.ledger)]
        if tools is not None:
            listed = [{"name": one, "inputSchema": {"type": "object"}} if type(one) is str else one for one in tools]
            (file := folder / f"{name}.tools").write_text(json.dumps(listed))
            arguments.append(str(file))
        self.command = [sys.executable, *arguments]
        self.entry = {"command": sys.executable, "args": arguments, **more}

    def heard(self):
        return self.ledger.with_suffix(".heard").read_text()


def npm_program(name):
    """The path of a program that `make test` installs from mcp_programs/package.json."""
    if not (shutil.which("node") and (path := NPM_PROGRAMS / "node_modules" / ".bin" / name).exists()):
        pytest.skip(f"{name} is not installed: `make test` does that where Node.js and npm are")
    return str(path)
