"""Faults of the database that end a service's work, and so cannot be part of a storm. Each drill yields faults."""

import asyncio
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

from cc2.errors import StoreError
from cc2.runtime.store import Store
from cc2.testing import TestHarness
from tests.production.faults import bank
from tests.support.network import relayed
from tests.support.stores import own_postgres

CALLERS = 50
# A statement's answer, a new connection and the release are waited for, with the default limits.
SILENCE_SECONDS = 60


def _serve(location, folder, passing, afterwards=lambda: None):
    """What each of many callers gets, and the effects. `passing` is told of each moment of a call."""

    async def serve():
        async with bank.equip(TestHarness(store=location), ledger, passing=passing) as harness:
            orders = [(agent, bank.order(agent, [5] * 4)) for agent in bank.AGENTS] * (CALLERS // 2)
            got = await asyncio.gather(*(harness.agents.invoke(*each) for each in orders), return_exceptions=True)
            afterwards()
            return got

    folder.mkdir(exist_ok=True)
    ledger, _ = bank.books(folder)
    bank.publish(location, "1")
    return asyncio.run(serve()), ledger.read()


def a_replaced_file_stops_every_run(folder):
    path, backup, replaced = folder / "store.db", folder / "backup.db", []

    def passing(moment):
        if moment == "storing the verdict" and not replaced:
            with closing(sqlite3.connect(path)) as database:
                database.execute("VACUUM INTO ?", [str(backup)])
            replaced.append(backup.rename(path))

    got, effects = _serve(path, folder, passing)
    yield from (f"a caller got {each!r}" for each in got if "was replaced" not in str(each))
    yield from (f"{effect} came after the file was replaced" for effect in effects)


def only_the_owner_reads_the_store(folder):
    def look():
        modes.update({path: path.stat().st_mode for path in (folder / "new", *(folder / "new").iterdir())})

    modes, before = {}, os.umask(0)
    try:
        _serve(folder / "new" / "store.db", folder, lambda moment: None, look)
    finally:
        os.umask(before)
    yield from (f"{path.name} has the mode {mode:o}" for path, mode in modes.items() if mode & 0o077)


def a_silent_server_fails_every_run_in_time(folder):
    def passing(moment):
        if moment == "storing the verdict" and not relay.silent:
            relay.silent = True
            times.append(time.monotonic())

    def speak():
        relay.silent = False
        times.append(time.monotonic())

    times = []
    with own_postgres() as server, relayed(server.url) as relay:
        got, effects = _serve(relay.url, folder, passing, speak)
    yield from (f"a caller got {each!r}" for each in got if not isinstance(each, StoreError))
    yield from (f"{effect} came while the server was silent" for effect in effects)
    if (waited := times[1] - times[0]) > SILENCE_SECONDS:
        yield f"the last caller waited {waited:.0f} s"


def a_mangled_url_is_refused(folder):
    with own_postgres() as server:
        Store.open(server.url).close()
        url = server.url.replace("@", ":hunter2@")
        (folder / "bank.cc2").write_text("agent :clerk do\nend\n")
        for mangled in (f'"{url}"', url.replace("://", ":/"), url.replace("://", "//"), url.partition("://")[2]):
            command = [sys.executable, "-m", "cc2", "publish", "bank.cc2"]
            done = subprocess.run(command, cwd=folder, env=os.environ | {"CC2_STORE": mangled}, capture_output=True)
            if done.returncode != 2 or b"hunter2" in done.stdout + done.stderr:
                yield f"{mangled} gave {done}"
    yield from (f"{path} was made" for path in folder.iterdir() if path.name != "bank.cc2")


DRILLS = {
    "sqlite": (a_replaced_file_stops_every_run, only_the_owner_reads_the_store),
    "postgresql": (a_silent_server_fails_every_run_in_time, a_mangled_url_is_refused),
}


def faults(database, folder):
    found = {}
    for drill in DRILLS[database]:
        (own := folder / drill.__name__).mkdir()
        found[drill.__name__.replace("_", " ")] = list(drill(own))
    return found
