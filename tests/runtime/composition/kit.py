"""Plugins that write down what happens to them, and a runtime that needs no graph."""

import asyncio
from contextlib import asynccontextmanager

from cc2.agent_spec import AgentSpec
from cc2.runtime.composition.api.plugins import plugin
from cc2.runtime.runs.contract import RESULT, AgentEvent, AgentResult


class Probe:
    """Returns its run context as its output. An input with `started` and `release` events holds the run open."""

    def __init__(self, name="probe"):
        self.name = name

    async def invoke(self, request, run_context):
        self.seen = run_context
        if gates := (request.metadata or {}).get("gates"):
            gates.context = run_context
            gates.started.set()
            await gates.release.wait()
        return AgentResult(output={"tools": sorted(run_context.tools)})

    async def stream(self, request, run_context):
        yield AgentEvent(kind="note", data=1)
        yield AgentEvent(kind=RESULT, data=await self.invoke(request, run_context))


class Gates:
    def __init__(self):
        self.started, self.release = asyncio.Event(), asyncio.Event()


@asynccontextmanager
async def running(harness, name):
    """A run of the agent that lasts as long as the block. Its result is `gates.result` afterwards."""
    gates = Gates()
    run = asyncio.create_task(harness.agents.invoke(name, {}, metadata={"gates": gates}))
    waiting = asyncio.create_task(gates.started.wait())
    await asyncio.wait((run, waiting), return_when=asyncio.FIRST_COMPLETED)
    waiting.cancel()
    try:
        if run.done():
            await run
        yield gates
    finally:
        gates.release.set()
        gates.result = await run


class Journal(list):
    """Lines such as "+agent:a:ledger" for a mount and "-agent:a:ledger" for a close."""

    def plugin(self, name, *, tools=(), fails=False, **declared):
        @plugin(name=name, **declared)
        async def setup(context):
            self.append(f"+{context.entry_id}")
            context.cleanup(self.append, f"-{context.entry_id}")
            if fails:
                raise OSError(f"cannot reach {dict(context.config)}")
            for capability in setup.info.provides:
                needs = {key: context.get(key) for key in (*setup.info.requires, *setup.info.optional)}
                context.provide(capability, {"by": context.entry_id, **context.config, **needs})
            for tool in tools:
                context.tools.register(lambda query="": context.entry_id, name=tool)

        return setup

    def register(self, harness, name, **options):
        harness.register_plugin_type(name, self.plugin(name, **options))

    def take(self):
        lines, self[:] = list(self), []
        return lines


def spec(name="finance", revision="1", **fields):
    return AgentSpec(name=name, revision=revision, **{"runtime_ref": "probe", **fields})


async def context_of(harness, name):
    await harness.agents.invoke(name, {})
    return harness.composer.catalog.runtime("probe").seen


async def eventually(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.02)
