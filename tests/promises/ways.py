"""One replica of each way in, as a process of its own. `pay` gives the text that its caller is told."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import Future
from itertools import count

from mcp import MCPError

from tests.promises import till
from tests.support.gateways import GatewayProcess, text_of
from tests.webapp.servers import Server


class PythonReplica:
    def __init__(self, way, folder, store):
        command = [sys.executable, till.__file__, way, folder / "ledger", store]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._answers, self._numbers = {}, count()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as lines:
            for number, text in map(json.loads, lines):
                self._answers.pop(number).set_result(text)

    async def pay(self, caller, thread, call_id, arguments, approved):
        answer = self._answers[number := next(self._numbers)] = Future()
        request = [caller.agent, f"{caller.agent} {thread}", call_id, arguments, approved]
        print(json.dumps([number, request]), file=self.process.stdin, flush=True)
        return await asyncio.wrap_future(answer)


class GatewayReplica:
    def __init__(self, way, folder, store):
        server = {"command": sys.executable, "args": [till.__file__, "mcp", str(folder / "ledger")]}
        self._gateway = GatewayProcess(folder, store, {"till": server}, "--wait", "0").__enter__()
        self.process = self._gateway.process

    async def pay(self, caller, thread, call_id, arguments, approved):
        async with self._gateway.client(caller.key, thread=thread) as client:
            try:
                return text_of(await client.call_tool("pay", arguments, meta={"cc2/call-id": call_id}))
            except MCPError as error:
                return str(error)


class HttpReplica:
    def __init__(self, way, folder, store):
        self._server, self._ledger = Server(store), folder / "ledger"
        self.process = self._server.process

    async def pay(self, caller, thread, call_id, arguments, approved):
        async def post(path, **body):
            headers = {"authorization": f"Bearer {caller.key}"}
            return (await asyncio.to_thread(self._server.api.post, path, json=body, headers=headers)).json()

        answer = await post("/api/calls", tool="pay", arguments=arguments, call_id=call_id, thread_id=thread)
        if answer.get("outcome") == "allow":
            result = await till.pay_into(self._ledger, **answer["arguments"])
            answer = await post(f"/api/calls/{answer['id']}/result", result=result)
        return answer.get("result") or answer.get("message") or answer["detail"]


WAYS = {"langgraph": PythonReplica, "guard": PythonReplica, "gateway": GatewayReplica, "http": HttpReplica}
