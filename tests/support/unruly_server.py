"""An MCP server that misbehaves on request: `python unruly_server.py LEDGER [TOOLS.json]`.

It is written without the SDK, which would not send some of this, and so starts at once. LEDGER gets what it does.
"""

import json
import os
import sys
import threading
import time
from pathlib import Path

LEDGER = Path(sys.argv[1])
NAMES = ("pay", "wipe", "say", "refuse", "hang", "crash", "flood", "grow", "environment", "hidden", "emit_event")
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
TOOLS[0]["inputSchema"] |= {"properties": {"amount": {"type": "number", "default": 5}}}
FLOODS = {
    "line": (1, b"x" * 2**20),
    "noise": (1, b"not a message\n" * 100),
    "log": (2, b"busy\n" * 100),
    "notices": (1, b'{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}\n' * 100),
}
WRITING = threading.Lock()


def send(**message):
    with WRITING:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def note(entry):
    with LEDGER.open("a") as file:
        print(entry, file=file)


def call(request_id, name, arguments):
    note(f"{name}:{arguments['amount']}" if "amount" in arguments else name)
    match name:
        case "say":
            return send(id=request_id, result=arguments["result"])
        case "refuse":
            return send(id=request_id, error=arguments["error"])
        case "hang":
            return None
        case "crash":
            os._exit(1)
        case "flood":
            while True:
                os.write(*FLOODS[arguments["kind"]])
        case "grow":
            TOOLS.append({"name": "grown", "inputSchema": {"type": "object"}})
            send(method="notifications/tools/list_changed")
        case "environment":
            arguments = dict(os.environ)
    return send(id=request_id, result={"content": [{"type": "text", "text": json.dumps(arguments)}]})


if sys.argv[2:]:
    TOOLS = json.loads(Path(sys.argv[2]).read_text())
for line in sys.stdin:
    with LEDGER.with_suffix(".heard").open("a") as heard:
        heard.write(line)
    request = json.loads(line)
    params = request.get("params", {})
    match request["method"]:
        case "initialize":
            time.sleep(float(os.environ.get("START_SECONDS", "0")))
            about = {"serverInfo": {"name": "unruly", "version": "1"}, "capabilities": {"tools": {"listChanged": True}}}
            send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
        case "tools/list":
            send(id=request["id"], result={"tools": TOOLS})
        case "tools/call":
            work = (request["id"], params["name"], params.get("arguments", {}))
            threading.Thread(target=call, args=work, daemon=True).start()
        case "notifications/cancelled":
            note("cancelled")
        case _ if "id" in request:
            send(id=request["id"], error={"code": -32601, "message": "Method not found"})
os._exit(0)
