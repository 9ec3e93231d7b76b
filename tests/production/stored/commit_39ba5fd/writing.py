"""Writes store.zip. It must run on the code of commit 39ba5fd, whose verdicts later releases correct:

mkdir old && git archive 39ba5fd | tar -x -C old
PYTHONPATH=old/src python -m tests.production.stored.commit_39ba5fd.writing
"""

import asyncio
import json
import tempfile
import zipfile
from contextlib import chdir, suppress
from pathlib import Path

from cc2 import MODEL, Harness, Outcome, RunFailed, plugin
from cc2.testing import FakeChatModel
from tests.production.stored.writing import pack

HERE = Path(__file__).parent
ARCHIVE = HERE / "store.zip"
CARD = "5500-0000-0000-0004"
DECOMPOSED = "Zoe\u0308"
PLAIN_TOOLS = ("sign", "file", "draft", "release", "back_up", "migrate", "offer", "warn", "block", "pack", "sweep")


def harness_on(store, effects, *responses):
    @plugin(name="shop")
    async def shop(context):
        def lookup(order: str):
            return Outcome("found", facts={"order_found": True}) if order == "A1" else "no such order"

        def screen(passes: bool):
            return Outcome("screened", facts={"cleared": passes})

        def refund(to: str, amount: int):
            effects.append(f"refund {amount} to {to}")

        def charge(card: str, amount: int):
            effects.append(f"charge {amount} to {card}")

        def bill(amount: int):
            effects.append(f"bill {amount}")

        for tool in (lookup, screen, refund, charge, bill):
            context.tools.register(tool)
        for name in (*PLAIN_TOOLS, "export"):
            context.tools.register(recorded(name), name=name)

    def recorded(name):
        def tool():
            effects.append(name)

        return tool

    harness = Harness(store=store)
    harness.install(shop)
    harness.provide(MODEL, FakeChatModel(responses=responses))
    return harness


def call(name, **args):
    return {"name": name, "args": args}


CHATS = {
    "undeclared tool": (call("export"), "Exported."),
    "undeclared direction": (call("screen", passes=True), call("screen", passes=False), "Screened."),
    "paused chat": (call("lookup", order="A1"), call("refund", to="Ana", amount=300)),
    "paused chat with a secret": (call("charge", card=CARD, amount=400),),
}
CLAIMS = (
    ("negative total", "A1", "Ana", -2_000),
    ("negative total", "A1", "Ana", 100),
    ("decomposed name", "A1", DECOMPOSED, 10),
    ("unreported fact", "A1", "Ana", 10),
    ("unreported fact", "B2", "Ana", 20),
    ("denied", "A1", "Ana", 6_000),
    ("paused behavior", "A1", "Ana", 800),
)


async def fill():
    # These are the modules of 39ba5fd. Today's tests import this file, and do not call this function.
    from cc2.runtime.registry import publishing
    from cc2.runtime.registry.changes import Change
    from cc2.runtime.registry.registry import Registry
    from cc2.runtime.store import audit

    """Each thread is named for what it holds, and `runs.json` maps its name to its last run."""
    program, runs, effects = Path("program.cc2"), {}, []
    program.write_text((HERE / "program.cc2").read_text())
    async with harness_on("store.db", effects, *(turn for turns in CHATS.values() for turn in turns)) as harness:

        async def invoke(thread, name, given, **options):
            with suppress(RunFailed):
                runs[thread] = (await harness.agents.invoke(name, given, thread_id=thread, **options)).run_id

        await harness.publish(program)
        publishing.apply(Registry(harness.store), Change(retire=("upgrade",), reason="the migration is over"))
        for thread in CHATS:
            await invoke(thread, "support", "Please help")
        for thread, order, to, amount in CLAIMS:
            await invoke(thread, "support", {"order": order, "to": to, "amount": amount}, event="claim")
        await invoke("paused behavior with a secret", "support", {"card": CARD, "amount": 500}, event="invoice")
        await invoke("paused under a plain part", "notary", {})
        await invoke("paused coalition", "newsletter", {})
        assert "refund -2000 to Ana" in effects, "this is not the code of commit 39ba5fd"
        Path("head").write_text(audit.verify(harness.store).head)
    return runs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        written = asyncio.run(fill())
        pack(ARCHIVE)
    with zipfile.ZipFile(ARCHIVE, "a") as packed:
        packed.writestr("runs.json", json.dumps(written, indent=2))
