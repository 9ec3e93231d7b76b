"""Workers that race for one limit on PostgreSQL, while they are killed at random and the rule's revision changes.

`make faults` runs it, and `python -m tests.production.faults.limit_race [ROUNDS]` runs it alone.
In each round every worker pays one customer until the limit denies it.
The payments are counted in a file that the tool writes, apart from the store.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from cc2.errors import Cc2Error
from tests.production.processes import forks
from tests.support.stores import fresh_database, own_postgres
from tests.support.till import DAILY, Till, agent, pay

WORKERS, LIMIT, AMOUNT = 8, 100, 7
# Each revision spells the key another way, so runs that overlap in time read different indexes.
KEYS = ("it.args.who == args.who", "it.args.account == args.account", "downcase(it.args.who) == args.who")


def program(revision):
    total = DAILY.replace(KEYS[0], KEYS[revision % len(KEYS)])
    return agent(f"hard {total} <= {LIMIT}, on: :pay", revision=revision)


def work(url, folder):
    async def record(who, amount):
        with Path(folder, "paid").open("a") as paid:
            paid.write(json.dumps([who, amount]) + "\n")

    async def pay_for_ever():
        async with Till(url) as till:
            till.before_paying = record
            while True:
                who = Path(folder, "customer").read_text()
                try:
                    statuses = (await till.make(*[pay(who, AMOUNT, account=who)] * 2)).output
                except Cc2Error as error:
                    Path(folder, "error").write_text(repr(error))
                    continue
                if statuses and "denied" in statuses:
                    Path(folder, f"{who} denied").touch()
                    await asyncio.sleep(0.05)

    asyncio.run(pay_for_ever())


def paid_in(folder):
    totals = Counter()
    for line in Path(folder, "paid").read_text().splitlines():
        who, amount = json.loads(line)
        totals[who] += amount
    return totals


async def race(url, folder, *, rounds, seed=0):
    """What each round's customer was paid. Each round kills two workers, and publishes a revision half way."""
    rng, context = random.Random(seed), forks()

    def start():
        (worker := context.Process(target=work, args=(url, folder), daemon=True)).start()
        return worker

    async def until(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline and not Path(folder, "error").exists(), Path(folder, "error").read_text()
            await asyncio.sleep(0.005)

    def serve(who):
        Path(folder, "next").write_text(who)
        Path(folder, "next").replace(Path(folder, "customer"))

    Path(folder, "paid").touch()
    serve("c0")
    async with Till(url) as till:
        await till.publish_text(program(0))
        workers = [start() for _ in range(WORKERS)]
        try:
            for number in range(rounds):
                serve(who := f"c{number}")
                denied = Path(folder, f"{who} denied").exists
                for share in (0.2, 0.6):
                    await until(lambda: paid_in(folder)[who] >= share * LIMIT or denied())  # noqa: B023
                    (victim := workers.pop(rng.randrange(WORKERS))).kill()
                    victim.join()
                    workers.append(start())
                    if share < 0.5:
                        await till.publish_text(program(number + 1))
                await until(denied)
        finally:
            for worker in workers:
                worker.kill()
                worker.join()
    return paid_in(folder)


def faults_in(paid, rounds):
    """A killed worker's last call may be charged and never made, so a round may fall short by a call for each kill."""
    least = (LIMIT // AMOUNT - WORKERS) * AMOUNT
    return [f"c{n} was paid {paid[f'c{n}']}" for n in range(rounds) if not least <= paid[f"c{n}"] <= LIMIT]


def holds(rounds, seed=0):
    with own_postgres(durable=True) as server, fresh_database(server.url) as url, tempfile.TemporaryDirectory() as name:
        paid = asyncio.run(race(url, name, rounds=rounds, seed=seed))
    faults = faults_in(paid, rounds)
    print(f"{rounds} limits of {LIMIT}, {2 * rounds} kills: the most paid was {max(paid.values())}", *faults, sep="\n")
    return not faults


if __name__ == "__main__":
    sys.exit(not holds(int(sys.argv[1]) if sys.argv[1:] else 100))
