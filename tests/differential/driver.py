"""A real harness that publishes generated programs and plays scripts on them."""

from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from unittest.mock import patch

from langchain_core.messages import HumanMessage

from cc2 import MODEL, Cc2Error, Harness, Outcome, PublishRefused, plugin
from cc2.runtime.review.changes import ChangeReview
from cc2.runtime.store import Store, Transaction
from cc2.testing import FakeChatModel
from tests.differential import programs, scripts


class ObedientModel(FakeChatModel):
    """Asks once for the tool that the user names, whether or not it was offered."""

    def _generate(self, messages, *args, **options):
        asked = isinstance(messages[-1], HumanMessage) and messages[-1].content.split()
        reply = {"name": asked[0], "args": {"amount": int(asked[1])}, "id": f"c{len(messages)}"} if asked else "done"
        self.responses, self.calls = [reply], []
        return super()._generate(messages, *args, **options)


@plugin(name="guard")
async def guard(context):
    context.hooks.add("before_tool", lambda call: False if call.tool == "pay" else None)


class Driver:
    def __init__(self, folder):
        self.harness = Harness()
        self.program = None
        self._file = folder / "program.cc2"
        self._threads = count()
        self._calls, self._playing, self._caller = [], None, None
        self.hour = 0
        self.harness.install_tools(*map(self._tool, programs.TOOLS))
        self.harness.register_plugin_type("guard", guard)
        self.harness.provide(MODEL, ObedientModel())
        self.harness.add_hook("before_tool", self._note_caller)

    @contextmanager
    def clock(self):
        """Puts the store's clock ahead by `hour`."""
        with ExitStack() as patches:
            for kind in (Store, Transaction):
                patches.enter_context(
                    patch.object(kind, "now", lambda store, real=kind.now: real(store) + 3600 * self.hour)
                )
            yield

    def wait_out_every_window(self):
        self.hour += 100

    def _note_caller(self, call):
        self._caller = call.agent

    def _tool(self, name):
        async def tool(amount: int = 1):
            """Does something that cannot be taken back."""
            call = replace(scripts.call(self.program, *self._playing, self._caller, name), amount=amount)
            self._calls.append(call)
            if call.reports is None:
                raise RuntimeError("it failed halfway")
            return Outcome("ok", facts=call.reports)

        tool.__name__ = name
        return tool

    async def preview(self, program):
        """The codes that it would be refused with, and else the relation that the whole change has."""
        self._file.write_text(programs.text(program))
        try:
            candidate = (await self.harness.publish(self._file, prune=True, dry_run=True)).candidate
        except PublishRefused as refusal:
            return {problem.code for problem in refusal.problems}, set()
        return set(), {ChangeReview.of_candidate(self.harness.registry, candidate).whole().relation}

    async def publish(self, program):
        self._file.write_text(programs.text(program))
        await self.harness.publish(self._file, prune=True)
        self.program = program

    async def play(self, script):
        """The calls that ran. No person ever approves one."""
        self._calls, number, began = [], next(self._threads), self.hour
        facts = {name: value for name, value in script.facts.items() if self.program.facts[name] is None}
        for self._playing in enumerate(script.runs):
            run = self._playing[1]
            thread, self.hour = f"t{number}-{run.thread}", began + run.hour
            given = {"amount": run.amount, "message": f"{run.tool or 'note'} {run.amount}"}
            try:
                result = await self.harness.agents.invoke(
                    run.name, given, event=run.event, thread_id=thread, facts=facts
                )
            except Cc2Error:
                continue
            if result.interrupted:
                await self.harness.runs.cancel(result.run_id)
        return self._calls
