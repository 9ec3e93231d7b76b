"""The support desk's tools: a SQLite ledger of orders, and an outbox of mail files.

cc2 publish examples/support_desk --app examples/support_desk/app.py:setup
"""

import asyncio
import re
import sqlite3
import uuid
from email.message import EmailMessage
from pathlib import Path

from cc2 import Harness, Outcome, PluginContext, ToolPolicy, plugin

ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+", re.ASCII)
RETURN_SECONDS = 14 * 24 * 3600
SCHEMA = """
create table if not exists orders (id text primary key, paid real not null, returned integer not null default 0);
create table if not exists refunds (order_id text not null references orders, amount real not null);
insert or ignore into orders values ('A1', 1200, 1), ('B2', 80, 1), ('C3', 140, 0);
"""


def open_ledger(folder: Path) -> sqlite3.Connection:
    folder.mkdir(parents=True, exist_ok=True)
    ledger = sqlite3.connect(folder / "ledger.db", isolation_level=None)
    ledger.executescript(SCHEMA)
    return ledger


def find_order(ledger: sqlite3.Connection, order: str) -> Outcome:
    row = ledger.execute("select paid from orders where id = ?", (order,)).fetchone()
    return Outcome({"paid": row[0] if row else None}, facts={"order_found": row is not None})


def pay_back(ledger: sqlite3.Connection, order: str, amount: float) -> dict[str, float]:
    ledger.execute("insert into refunds values (?, ?)", (order, amount))
    return {"refunded": amount}


def setup(harness: Harness, folder: Path = Path(".cc2/work")) -> None:
    @plugin(name="ledger", version="1.0.0")
    async def ledger_plugin(context: PluginContext) -> None:
        ledger = open_ledger(folder)
        context.cleanup(ledger.close)

        @context.tools.register
        async def lookup(order: str) -> Outcome:
            """Finds what was paid for an order."""
            return find_order(ledger, order)

        async def await_return(order: str) -> dict[str, bool]:
            """Waits until the warehouse has booked the parcel in."""
            while not ledger.execute("select returned from orders where id = ?", (order,)).fetchone()[0]:
                await asyncio.sleep(1)
            return {"returned": True}

        context.tools.register(await_return, ToolPolicy(timeout_seconds=RETURN_SECONDS))

        @context.tools.register
        async def refund(order: str, amount: float) -> dict[str, float]:
            """Pays money back."""
            return pay_back(ledger, order, amount)

    @plugin(name="mailer", version="1.0.0")
    async def mailer_plugin(context: PluginContext) -> None:
        outbox = folder / "outbox"
        outbox.mkdir(parents=True, exist_ok=True)

        @context.tools.register
        def email(to: list[str], subject: str) -> dict[str, str]:
            """Leaves a message in the outbox."""
            # The rules judge each item as one address, so no item may be read as several by a mail server.
            if not all(map(ADDRESS.fullmatch, to)):
                raise ValueError("each recipient must be one plain address, such as care@acme.example")
            message, file = EmailMessage(), outbox / f"{uuid.uuid4().hex}.eml"
            message["To"], message["Subject"] = ", ".join(to), subject
            file.write_bytes(bytes(message))
            return {"message": file.name}

    harness.register_plugin_type("ledger", ledger_plugin)
    harness.register_plugin_type("mailer", mailer_plugin)
