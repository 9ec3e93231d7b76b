"""Serves an ASGI app on a port until a signal comes. The dashboard and the MCP gateway both use it."""

import asyncio
import socket
from collections.abc import Callable
from types import FrameType
from typing import Any

import uvicorn

from cc2.errors import Refused


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = (error.strerror or str(error)).partition(" (while")[0]
        raise Refused(f"cannot listen on {host} port {port}: {cause}. Choose another with --port or --host.") from None
    # Asyncio sets this only on sockets that it made. Without it each answer waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address_of(host: str, listener: socket.socket) -> str:
    """The address at which this machine reaches the listener, with no path."""
    shown = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    return f"http://{shown}:{listener.getsockname()[1]}"


async def serve_app(app: Any, listener: socket.socket, *, on_stop: Callable[[], None]) -> None:
    """Returns after SIGINT or SIGTERM. `on_stop` must end the app's open streams, for which the server waits."""
    server = _Server(app, on_stop)
    try:
        await server.serve([listener])
    except asyncio.CancelledError:
        await server.shutdown([listener])
        raise


class _Server(uvicorn.Server):
    """Uvicorn's server, changed to return normally on a signal."""

    def __init__(self, app: Any, on_stop: Callable[[], None]) -> None:
        # An access log would record the token in the first address.
        config = uvicorn.Config(
            app,
            lifespan="off",
            ws="none",
            access_log=False,
            log_config=None,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        super().__init__(config)
        self._on_stop = on_stop

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stops the server. Uvicorn's own handler would raise the signal again, and cut the caller's clean-up short."""
        self.force_exit, self.should_exit = self.should_exit, True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)
