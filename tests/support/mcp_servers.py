"""Starts `mcp_server.py` over each transport, in the newer protocol and the older."""

import asyncio
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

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
