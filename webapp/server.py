"""Listens, prints the address to open, and stops on a signal."""

import gc
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext

from cc2.runtime.store import Store

from .app import create_app
from .dashboard import Dashboard
from .listening import address_of, listen, serve_app
from .presentation import link
from .settings import DEFAULT_HOST, DEFAULT_PORT, ProxySettings, Settings
from .watching import FileWatcher


async def serve(
    store: Store,
    *,
    host: str = DEFAULT_HOST,
    port: int = DEFAULT_PORT,
    proxy: ProxySettings | None = None,
    allowed_hosts: Sequence[str] = (),
    watcher: FileWatcher | None = None,
    while_serving: Callable[[str], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Serves the dashboard until SIGINT or SIGTERM, then returns. Port 0 picks a free one.

    `while_serving` is given the server's address.
    """
    supplied = os.environ.get("CC2_TOKEN", "").strip()
    token = supplied or secrets.token_urlsafe(24)
    settings = Settings(token=token, hosts=(host, *allowed_hosts), proxy=proxy)
    with listen(host, port) as listener, while_serving(address_of(host, listener)):
        if watcher:
            await watcher.publish()
        async with Dashboard(store, settings, watcher=watcher).running() as dashboard:
            # A supplied token outlives this process, and standard output often goes to a log.
            path = "/" if supplied else link(token=token)
            app = create_app(dashboard)
            # What is loaded by now stays, and a collection that read it all would stall each page under way.
            gc.freeze()
            print(f"Dashboard: {address_of(host, listener)}{path}", flush=True)
            await serve_app(app, listener, on_stop=dashboard.changes.close)
