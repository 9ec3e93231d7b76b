"""Listens, prints the address to open, and stops on a signal."""

import asyncio
import os
import secrets
import socket
from collections.abc import Sequence
from types import FrameType

import uvicorn

from cc2.errors import Refused
from cc2.runtime.store import Store

from .app import create_app
from .dashboard import Dashboard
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
) -> None:
    """Serves the dashboard until SIGINT or SIGTERM, then returns. Port 0 picks a free one."""
    supplied = os.environ.get("CC2_TOKEN", "").strip()
    token = supplied or secrets.token_urlsafe(24)
    settings = Settings(token=token, hosts=(host, *allowed_hosts), proxy=proxy)
    with _listen(host, port) as listener:
        if watcher:
            await watcher.publish()
        async with Dashboard(store, settings, watcher=watcher).running() as dashboard:
            server = _Server(dashboard)
            shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
            # A supplied token outlives this process, and standard output often goes to a log.
            path = "/" if supplied else link(token=token)
            print(f"Dashboard: http://{shown}:{listener.getsockname()[1]}{path}", flush=True)
            try:
                await server.serve([listener])
            except asyncio.CancelledError:
                await server.shutdown([listener])
                raise


class _Server(uvicorn.Server):
    """Uvicorn's server, changed to return normally on a signal."""

    def __init__(self, dashboard: Dashboard) -> None:
        # An access log would record the token in the first address.
        config = uvicorn.Config(
            create_app(dashboard),
            lifespan="off",
            ws="none",
            access_log=False,
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._dashboard = dashboard

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stops the server. Uvicorn's own handler would raise the signal again, and cut the caller's clean-up short."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._dashboard.changes.close()
        await super().shutdown(sockets)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise Refused(f"cannot listen on {host} port {port}: {cause}. Choose another with --port or --host.") from None
    # Asyncio sets this only on sockets that it made. Without it each answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
