"""Writes this release's store: `python -m tests.production.stored.writing`. Do so at each release, and replace none."""

import asyncio
import socket
import sqlite3
import tempfile
import zipfile
from contextlib import chdir, closing, suppress
from importlib.metadata import version
from pathlib import Path

from cc2 import MODEL, Harness, RunFailed, plugin
from cc2.runtime.operations import revoking
from cc2.runtime.store.audit import verification
from cc2.testing import FakeChatModel

HERE = Path(__file__).parent
DATABASE = "store.db"


def harness_on(store, effects, *responses):
    @plugin(name="desk")
    async def desk(context):
        def done(effect):
            effects.append(f"{effect} on revision {context.config['revision']}")

        def find():
            done("find")

        def refund(amount: int):
            done(f"refund {amount}")

        def draft():
            done("draft")

        def release():
            done("release")

        for tool in (find, refund, draft, release):
            context.tools.register(tool)

    harness = Harness(store=store)
    harness.register_plugin_type("desk", desk)
    harness.provide(MODEL, FakeChatModel(responses=responses))
    return harness


async def fill():
    """Leaves a chat, a behavior and a coalition paused on revision 1, with revision 2 live."""
    program, text = Path("program.cc2"), (HERE / "program.cc2").read_text()
    turns = ({"name": "find"}, {"name": "refund", "args": {"amount": 300}})
    async with harness_on(DATABASE, [], *turns) as harness:
        program.write_text(text)
        await harness.publish(program)
        await harness.agents.invoke("support", {"amount": 150}, event="claim", thread_id="claims")
        with suppress(RunFailed):
            await harness.agents.invoke("support", {"amount": 5_000}, event="claim")
        await harness.agents.invoke("support", {"amount": 800}, event="claim", thread_id="claims")
        await harness.agents.invoke("support", "Please refund my order", thread_id="chat")
        await harness.agents.invoke("newsletter", {})
        program.write_text(text.replace('revision: "1"', 'revision: "2"').replace("> 200", "> 100"))
        await harness.publish(program)
        revoking.revoke(harness.store, "writer", tool="draft", reason="kept for later releases")
        Path("head").write_text(verification.verify(harness.store).head)


def pack(archive):
    with closing(sqlite3.connect(DATABASE, isolation_level=None)) as database:
        database.execute("UPDATE cc2_workers SET host = 'example'")
        database.execute("VACUUM")
    held = Path(DATABASE).read_bytes()
    for local in (Path.cwd(), HERE.parents[2], socket.gethostname()):
        assert str(local).encode() not in held, f"{DATABASE} names {local}"
    with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED) as packed:
        for name in (DATABASE, "program.cc2", "head"):
            packed.write(name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        asyncio.run(fill())
        pack(HERE / f"{version('cc2')}.zip")
