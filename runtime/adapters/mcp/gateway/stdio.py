"""The gateway on standard input and output, for the one client that started it."""

import asyncio
import json
import os
import re
import signal
import sys
import threading
from collections.abc import AsyncIterator
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple, TextIO

import anyio
from mcp import types
from mcp.server.context import CallNext, HandlerResult
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from .clients import GatewayClient
from .refusals import MAX_REQUEST_BYTES, TOO_LARGE, error_message
from .server import Context, Gateway

# How long the requests under way have to finish once the input has ended.
LAST_ANSWERS_SECONDS = 20

# A request's own id, where that can be told from its first or its last bytes alone.
_ID, _TEXT_FIELD = rb'\s*"id"\s*:\s*(-?(?:0|[1-9]\d{0,17})|"[\w.:-]*")\s*', rb'\s*"\w+"\s*:\s*"[^"\\]*"\s*'
_FIRST_ID = re.compile(rb"\s*\{(?:%s,)*%s," % (_TEXT_FIELD, _ID))
_LAST_ID = re.compile(rb",%s(?:,%s)*\}\s*\Z" % (_ID, _TEXT_FIELD))
_END_BYTES = 300


class StdioPipes(NamedTuple):
    """The client's ends of standard input and output, which nothing else in the process has."""

    incoming: BinaryIO
    outgoing: TextIO


def claim_stdio() -> StdioPipes:
    """From here on, whatever this process or a library prints goes to standard error."""
    # Never closed, since a thread may still be reading when the process ends.
    incoming = os.fdopen(os.dup(0), "rb", closefd=False)
    outgoing = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n", closefd=False)
    os.dup2(sys.stderr.fileno(), 1)
    return StdioPipes(incoming, outgoing)


async def serve_stdio(gateway: Gateway, client: GatewayClient, pipes: StdioPipes) -> None:
    """Serves until the input ends, the client stops reading, or SIGINT or SIGTERM comes."""
    server, under_way = gateway.mcp_server(lambda _: client), set[object]()

    async def count(ctx: Context, call_next: CallNext) -> HandlerResult:
        if ctx.request_id is not None:
            under_way.add(ctx.request_id)
        try:
            return await call_next(ctx)
        finally:
            under_way.discard(ctx.request_id)

    def read_all() -> None:
        with suppress(RuntimeError, CancelledError):  # The loop has ended.
            while True:
                asyncio.run_coroutine_threadsafe(arriving.put(line := _read(pipes.incoming)), loop).result()
                if line is None:
                    return

    async def messages() -> AsyncIterator[str]:
        while (line := await arriving.get()) is not None:
            if isinstance(line, types.JSONRPCError):
                await replies.send(SessionMessage(line))
            elif not line.isspace():
                yield line
        gateway.end_subscriptions()
        # The SDK would cancel them, and each call's outcome would be unknown.
        with anyio.move_on_after(LAST_ANSWERS_SECONDS):
            while await asyncio.sleep(0.05, under_way):
                pass

    server.middleware.append(count)
    lines: Any = messages()
    loop, arriving = asyncio.get_running_loop(), asyncio.Queue[str | types.JSONRPCError | None](1)
    # The process would wait for a pool's thread, and so outlive a signal for as long as its input stayed open.
    threading.Thread(target=read_all, name="cc2-stdin", daemon=True).start()
    with anyio.CancelScope() as serving:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(serving.cancel))
        try:
            async with stdio_server(lines, anyio.wrap_file(pipes.outgoing)) as (requests, replies):
                await server.run(requests, replies, server.create_initialization_options())
        except* (BrokenPipeError, anyio.BrokenResourceError):
            # The client has stopped reading. What is left in the buffer must not fail again at exit.
            with suppress(OSError):
                pipes.outgoing.close()


def _read(pipe: BinaryIO) -> str | types.JSONRPCError | None:
    """The next line, or the error to answer it with. The SDK has no limit, and answers only what names a method."""
    line = pipe.readline(MAX_REQUEST_BYTES + 1)
    if len(line) > MAX_REQUEST_BYTES and not line.endswith(b"\n"):
        first, last = line[:_END_BYTES], line[-_END_BYTES:]
        while not last.endswith(b"\n") and (more := pipe.readline(1 << 20)):
            last = (last + more)[-_END_BYTES:]
        found = _FIRST_ID.match(first) or _LAST_ID.search(last)
        return error_message(types.INVALID_REQUEST, TOO_LARGE, json.loads(found[1]) if found else None)
    try:
        text = line.decode("utf-8-sig")
        if not text.strip():
            return " " if line else None
        message = json.loads(text)
    except (ValueError, RecursionError):
        found = _FIRST_ID.match(line[:_END_BYTES])
        return error_message(types.PARSE_ERROR, "Parse error", json.loads(found[1]) if found else None)
    if not isinstance(message, dict) or message.keys().isdisjoint(("method", "result", "error")):
        given = message.get("id") if isinstance(message, dict) else None
        is_id = type(given) is int or (isinstance(given, str) and given.isprintable())
        return error_message(types.INVALID_REQUEST, "Invalid request", given if is_id else None)
    return text
