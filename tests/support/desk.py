"""A support desk for tests: a program, tools that write to a file, and an engine that makes the calls in its input."""

import asyncio
import json
import os
from pathlib import Path

from cc2 import AgentEvent, AgentInterrupt, AgentResult, Harness, Outcome
from cc2.runtime.calls.requests import CallRequest, Waiting
from cc2.runtime.runs.contract import RESULT
from cc2.runtime.store.audit import certificates

PROGRAM = """
fact [:order_found, :shipped]
fact :vip, initially: :unknown

agent :support, revision: "1", runtime: "script" do
  capability :lookup, may_set: [:order_found]
  capability :refund, args: [order: :string, amount: :number], cost: 5
  capability :ship, requires: order_found(), sets: [:shipped]
  capability :login, args: [name: :string, password: :secret]
  capability :upgrade, requires: vip()
  govern do
    hard args.amount > 0 and total(:refund, :amount) <= 1_000, on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
    escalate when: args.name == "root", on: [:login]
  end
  view tools: :all
end

agent :other, revision: "1", runtime: "script" do
end
"""
STRICTER = PROGRAM.replace('support, revision: "1"', 'support, revision: "2"').replace("1_000", "500")


class Question(Exception):
    """The engine's own control flow, as LangGraph's interrupt is."""


class Script:
    """Its input holds turns, each a list of calls made together. A resume starts again from the top."""

    name = "script"

    def __init__(self, version="1"):
        self.version = version
        self.inputs = {}

    async def invoke(self, request, run_context):
        return [event async for event in self.stream(request, run_context)][-1].data

    async def stream(self, request, run_context):
        results = []
        for turn in self.inputs.setdefault(run_context.run_id, request.input)["turns"]:
            made = await asyncio.gather(*(make(run_context, *each) for each in turn), return_exceptions=True)
            if any(isinstance(each, Waiting | Question) for each in made):
                yield AgentEvent(RESULT, AgentResult(interrupts=(AgentInterrupt("waiting"),)))
                return
            for each in made:
                if isinstance(each, BaseException):
                    raise each
            results += made
            yield AgentEvent("turn", made)
        yield AgentEvent(RESULT, AgentResult(output=results))


async def make(context, call_id, name, arguments):
    tool = context.view.tools[name].tool if name in context.tools else None
    request = CallRequest(id=call_id, tool=name, arguments=arguments, validate=tool and tool.validate)
    return await context.calls.call(request, tool and tool.call, control_flow=(Question,))


def call(tool, call_id=None, **arguments):
    return [call_id or f"{tool} {arguments.get('amount', '')}".strip(), tool, arguments]


def refund(amount, call_id=None):
    return call("refund", call_id, order="A1", amount=amount)


def turns(*given):
    """Each is one call, or a tuple of calls that are made together."""
    return {"turns": [list(turn) if isinstance(turn, tuple) else [turn] for turn in given]}


def statuses(result):
    return [each.status for each in result.output]


class Desk:
    """The effects go to a file, so that they can be counted across processes."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.journal = self.folder / "effects.jsonl"

    @property
    def effects(self):
        return [json.loads(line) for line in self.journal.read_text().splitlines()] if self.journal.exists() else []

    def note(self, *effect):
        with self.journal.open("a") as journal:
            journal.write(json.dumps(effect) + "\n")

    def release(self):
        (self.folder / "go").touch()

    def install(self, harness, *, version="1", policies=None):
        async def lookup(order: str = "A1", hold: bool = False):
            self.note("lookup", order)
            while hold and not (self.folder / "go").exists():
                await asyncio.sleep(0.01)
            return Outcome({"order": order}, facts={"order_found": order == "A1"})

        async def refund(order: str, amount: int):
            self.note("refund", amount)
            return f"refunded {amount}"

        async def ship():
            self.note("ship")

        async def upgrade():
            self.note("upgrade")

        async def count():
            self.note("count")
            return len(self.effects)

        async def login(name: str, password: str):
            self.note("login", len(password))
            raise PermissionError(f"{password} is not the password of {name}")

        harness.register_agent(Script(version))
        harness.install_tools(lookup, refund, ship, upgrade, count, login, policies=policies)

    def harness(self, store=None, *, version="1", policies=None, **options):
        harness = Harness(store=store, **options)
        self.install(harness, version=version, policies=policies)
        return harness

    async def publish(self, harness, text=PROGRAM, **options):
        (path := self.folder / "desk.cc2").write_text(text)
        return await harness.publish(path, **options)


def app(harness):
    Desk(os.environ["DESK"]).install(harness)


async def eventually(check, seconds=30):
    """Waits until the check, which may be async, gives something true."""
    async with asyncio.timeout(seconds):
        while not (found := await outcome if asyncio.iscoroutine(outcome := check()) else outcome):
            await asyncio.sleep(0.02)
    return found


async def reaches(harness, run_id, state):
    async def arrived():
        run = await harness.runs.get(run_id)
        return run.state == state and run

    return await eventually(arrived)


def certified(harness, **wanted):
    """Oldest first."""
    with harness.store.read() as tx:
        return certificates.search(tx, certificates.CertificateFilter(**wanted), limit=1000)[::-1]
