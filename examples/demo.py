"""What `cc2 demo` shows: the three examples on one store, a few staged runs, and then steady traffic."""

import asyncio
import itertools
import random
from collections.abc import Coroutine
from contextlib import chdir, closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cc2 import Cc2Error, Harness, Outcome, Refused

from .release_train import app as release_train
from .release_train import showcase
from .shared_infrastructure import app as shared_infrastructure
from .support_desk import app as support_desk

HERE = Path(__file__).parent
OTHERS = ("release_train", "shared_infrastructure")
SECONDS_BETWEEN_RUNS = 5


class Demo:
    """Publishes the examples on a harness and keeps runs going, for the dashboard to show."""

    def __init__(self, harness: Harness, folder: Path) -> None:
        self._harness, self._folder = harness, folder
        self._running: set[asyncio.Task[None]] = set()
        for example in (support_desk, release_train, shared_infrastructure):
            example.setup(harness, folder)
        self._has_models = find_spec("langgraph") is not None

    async def stage(self) -> None:
        if self._has_models:
            # Here it becomes part of the first release, and not a generation of its own.
            showcase.provide_scripted_model(self._harness)
        await self._publish("First release", "support_desk")
        await self._start_run_that_stays_pinned()
        await self._publish("Raise the refund limit, and review more refunds", "next_revision")
        with suppress(Refused):
            await self._publish("Share the report", "next_revision", "refused/leaky_pipeline.cc2")
        for amount in (40, 2_000, 900):  # allowed, denied, waits for a person
            await self._run("support", {"order": "A1", "amount": amount}, "refund_requested")
        await self._run("ship_it", {"version": "1.0.0"})
        await self._chat_through_guard()
        await self._book_expenses()
        if self._has_models:
            await showcase.lead_release(self._harness)
        self.spawn(self._traffic())

    async def stop(self) -> None:
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)

    async def _publish(self, reason: str, *paths: str) -> None:
        # Certificates cite a file by the path that it was published under, so keep that short.
        with chdir(HERE):
            await self._harness.publish([*paths, *OTHERS], reason=reason, reviewer="demo")

    async def _start_run_that_stays_pinned(self) -> None:
        """The parcel of order C3 never arrives, so this run is still on revision 1 when revision 2 is live."""
        self.spawn(self._run("support", {"order": "C3", "amount": 140}, "return_announced"))
        async with asyncio.timeout(60):
            while not await self._harness.runs.list():
                await asyncio.sleep(0.02)

    async def _chat_through_guard(self) -> None:
        """A chat that another framework runs with its own tools. A refund is allowed, denied, edited or waiting."""
        with closing(support_desk.open_ledger(self._folder)) as ledger:

            async def lookup(order: str) -> Outcome:
                return support_desk.find_order(ledger, order)

            async def refund(order: str, amount: float) -> dict[str, float]:
                return support_desk.pay_back(ledger, order, amount)

            async with self._harness.guard("support", thread_id="web-chat", user_id="customer-17") as guard:
                pay = guard.wrap(refund, raises=False)
                await guard.said("Order A1 arrived broken. Please refund the shipping and the lamp.")
                await guard.wrap(lookup)("A1")
                for order, amount in (("A1", 15), ("B2", 15), ("A1", 620)):
                    await pay(order, amount)
                (waiting,) = await self._harness.runs.pending(guard.run_id)
                edited = {"order": "A1", "amount": 180}
                await self._harness.runs.approve(waiting, arguments=edited, reason="The lamp cost 180", reviewer="demo")
                await pay("A1", 620)
                await guard.said("Thank you. The desk in the same order is cracked too. Can I have that back as well?")
                await pay("A1", 420)

    async def _book_expenses(self) -> None:
        """Receipts that fill much of a limit by account. The three large ones are approved, edited and denied."""
        runs = self._harness.runs

        async def book(account: str, amount: int) -> None:
            await self._run("finance", {"account": account, "amount": amount}, "receipt")

        async def held(amount: int) -> str:
            await book("travel", amount)
            return next(step.id for step in await runs.pending() if step.actor == "finance")

        for amount in (35, 180, 90, 240, 60):
            await book("supplies", amount)
        for amount in (420, 310, 480):
            await book("travel", amount)
        await runs.deny(await held(1_400), reason="First class is not covered", reviewer="demo")
        edited = {"account": "travel", "amount": 550}
        await runs.approve(await held(900), arguments=edited, reason="Without the spa", reviewer="demo")
        await runs.approve(await held(680), reason="Flights to the conference", reviewer="demo")

    async def _traffic(self) -> None:
        rng = random.Random(0)
        for number in itertools.count(1):
            await asyncio.sleep(SECONDS_BETWEEN_RUNS)
            match number % 6:
                case 1:
                    self.spawn(self._return_parcel(f"D{number}", rng.randint(10, 140)))
                case 2:
                    account = rng.choice(["travel", "supplies", "gifts"])
                    await self._run("finance", {"account": account, "amount": rng.randint(5, 300)}, "receipt")
                case 3:
                    await self._run("research", {"query": rng.choice(["policy", "release"])}, "question")
                case 4:
                    await self._run("ship_anyway", {"version": f"1.0.{number}"})
                case 5:
                    await self._run("helpdesk", {"title": f"Printer {number} is jammed"}, "problem")
                case _:
                    await self._run("support", {"order": "B2", "amount": rng.randint(5, 80)}, "refund_requested")

    async def _return_parcel(self, order: str, amount: int) -> None:
        with closing(support_desk.open_ledger(self._folder)) as ledger:
            ledger.execute("insert into orders values (?, ?, 0)", (order, amount))
            self.spawn(self._run("support", {"order": order, "amount": amount}, "return_announced"))
            await asyncio.sleep(4 * SECONDS_BETWEEN_RUNS)
            ledger.execute("update orders set returned = 1 where id = ?", (order,))

    async def _run(self, name: str, data: dict[str, Any], event: str | None = None) -> None:
        # Denials, and agents retired from the page, are part of the show: the dashboard has the record.
        with suppress(Cc2Error):
            await self._harness.agents.invoke(name, data, event=event)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
