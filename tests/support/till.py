"""A till for tests of limits: plain tools, and an engine that makes the calls in its input one after another."""

import tempfile
from pathlib import Path

from cc2 import AgentEvent, AgentInterrupt, AgentResult, Harness
from cc2.runtime.calls import Waiting
from cc2.runtime.runs import RESULT
from tests.support.desk import Question, make

DAILY = "total(:pay, :amount, where: it.args.who == args.who, within: hours(24), across: :threads)"


def agent(*clauses, name="till", revision=1, options="", capabilities=""):
    rules = "\n".join(clauses)
    return f"""
agent :{name}, revision: "{revision}", runtime: "steps"{options} do
  view tools: [:pay, :note]
  {capabilities}
  govern do
    {rules}
  end
end
"""


def pay(who, amount, **more):
    return ["pay", {"who": who, "amount": amount, **more}]


class Steps:
    """Its output is the status of each call. A resume starts again from the top, and gets the stored results."""

    name = "steps"

    async def invoke(self, request, run_context):
        results = []
        for number, (tool, arguments) in enumerate(request.input["calls"]):
            try:
                results.append(await make(run_context, str(number), tool, arguments))
            except Question:
                return AgentResult(interrupts=(AgentInterrupt("asked"),))
            if isinstance(results[-1], Waiting):
                return AgentResult(interrupts=(AgentInterrupt("waiting"),))
        return AgentResult(output=[each.status for each in results], metadata={"said": [e.message for e in results]})

    async def stream(self, request, run_context):
        yield AgentEvent(RESULT, await self.invoke(request, run_context))


class Till(Harness):
    """`paid` is what its tool has paid. `before_paying` is awaited first, if it is set."""

    def __init__(self, store=None, **options):
        super().__init__(store=store, **options)
        self.paid, self.before_paying = [], None

        async def pay(who, amount, account=None, pin=None):
            if self.before_paying:
                await self.before_paying(who, amount)
            self.paid.append((who, amount))

        async def note(kind="", who=None, gives=None):
            if gives == "an error":
                raise ValueError(gives)
            if gives == "no answer":
                raise TimeoutError(gives)
            return gives

        self.register_agent(Steps())
        self.install_tools(pay, note)

    async def publish_text(self, text):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "till.cc2")).write_text(text)
            return await self.publish(path, prune=True)

    async def make(self, *calls, name="till", message=None, **options):
        return await self.agents.invoke(name, {"calls": list(calls), "message": message}, **options)

    async def allows(self, *calls, **options):
        """For each call, whether it ran and returned."""
        return [status == "returned" for status in (await self.make(*calls, **options)).output]
