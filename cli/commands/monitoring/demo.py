"""`cc2 demo`: the dashboard over the examples, live."""

from pathlib import Path
from typing import Annotated

import typer

from cc2.cli.output import echo
from cc2.errors import Refused
from cc2.webapp.settings import DEFAULT_PORT


def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = DEFAULT_PORT,
    store: Annotated[
        str | None, typer.Option(help="An empty store to use and keep. By default, a temporary SQLite file.")
    ] = None,
) -> None:
    """Publish the examples, keep runs going, and serve the dashboard. Needs no API key."""
    import asyncio
    import tempfile

    with tempfile.TemporaryDirectory(prefix="cc2-demo-") as folder:
        asyncio.run(_show(Path(folder), store or str(Path(folder, "store.db")), port))


async def _show(folder: Path, store: str, port: int) -> None:
    from cc2.examples.demo import Demo
    from cc2.runtime.harness import Harness
    from cc2.runtime.runs import Worker
    from cc2.runtime.store import Store
    from cc2.webapp.server import serve

    with Store.open(store) as opened:
        harness = Harness(store=opened)
        with opened.read() as tx:
            if harness.registry.current(tx):
                raise Refused(f"{opened.name} is in use, and the demo would publish over it; name an empty store")
        echo(f"Store: {opened.name}")
        show = Demo(harness, folder)
        async with harness:
            show.spawn(Worker(harness.runs).serve())
            try:
                await show.stage()
                await serve(opened, port=port)
            finally:
                await show.stop()
