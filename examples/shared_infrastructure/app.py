"""One SQLite database, and three plugins that each give one agent a tool on it.

cc2 publish examples/shared_infrastructure --app examples/shared_infrastructure/app.py:setup
"""

import sqlite3
from pathlib import Path

from cc2 import DATABASE, Harness, PluginContext, plugin

SCHEMA = """
create table if not exists handbook (title text primary key);
create table if not exists expenses (account text, amount real, currency text);
create table if not exists tickets (id integer primary key, title text);
insert or ignore into handbook values ('Travel policy'), ('Refund policy'), ('Release checklist');
"""


@plugin(name="library", version="1.0.0", requires={"database": ">=1,<2"})
async def library(context: PluginContext) -> None:
    database: sqlite3.Connection = context.require(DATABASE)

    @context.tools.register
    async def search(query: str) -> dict[str, list[str]]:
        """Finds pages of the handbook by title."""
        rows = database.execute("select title from handbook where instr(lower(title), lower(?))", (query,))
        return {"titles": [title for (title,) in rows]}


@plugin(name="expenses", version="1.0.0", requires={"database": ">=1,<2"})
async def expenses(context: PluginContext) -> None:
    database: sqlite3.Connection = context.require(DATABASE)

    @context.tools.register
    async def book_expense(account: str, amount: float) -> dict[str, int | None]:
        """Books an expense to an account."""
        row = (account, amount, context.config["currency"])
        return {"entry": database.execute("insert into expenses values (?, ?, ?)", row).lastrowid}


@plugin(name="tickets", version="1.0.0", requires={"database": ">=1,<2"})
async def tickets(context: PluginContext) -> None:
    database: sqlite3.Connection = context.require(DATABASE)

    @context.tools.register
    async def open_ticket(title: str) -> dict[str, int | None]:
        """Opens a ticket."""
        return {"ticket": database.execute("insert into tickets (title) values (?)", (title,)).lastrowid}


def setup(harness: Harness, folder: Path = Path(".cc2/work")) -> None:
    @plugin(name="database", version="1.2.0", provides=["database"])
    async def database(context: PluginContext) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        connection = sqlite3.connect(folder / Path(context.config["file"]).name, isolation_level=None)
        context.cleanup(connection.close)
        connection.executescript(SCHEMA)
        context.provide(DATABASE, connection)

    for made in (database, library, expenses, tickets):
        harness.register_plugin_type(made.name, made)
