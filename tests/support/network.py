"""A loopback relay in front of a test's own PostgreSQL, which can delay, drop and swallow what passes through it."""

import asyncio
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

# How an answer of the server ends, but for one byte that gives the state of the transaction.
_READY = b"Z\0\0\0\x05"


class Relay:
    """Passes bytes on. `trips` counts the times that a client has spoken and then waited for an answer.

    `delay` is added to each round trip. While `silent`, whatever a client sends is swallowed. `fate` is shown each
    request, and may return one of:

    - "before": hang up, and do not deliver it.
    - "after": deliver it, and hang up in place of its answer.
    - "held": hang up on the client, and deliver it only once `let_go` is set.
    """

    def __init__(self, url):
        self.delay, self.trips, self.silent = 0, 0, False
        self.fate, self.after_hanging_up = lambda request: None, lambda: None
        self.let_go = threading.Event()
        self._server = urlsplit(url)

    async def _start(self):
        self._stopping = asyncio.get_running_loop().create_future()
        self._listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        place = f"{self._server.netloc.rpartition('@')[0]}@127.0.0.1:{self._listener.sockets[0].getsockname()[1]}"
        self.url = self._server._replace(netloc=place, query="sslmode=disable&gssencmode=disable").geturl()

    def cut(self, *markers, fate):
        """Gives that fate to one request: the one by which each marker has passed, in order."""
        self.awaited = awaited = list(markers)

        connection = None

        def decide(request):
            nonlocal connection
            was_waiting = bool(awaited)
            while awaited and awaited[0] in request:
                # A harness commits in the background too. Each connection has a task of its own.
                if awaited[0] == b"COMMIT" and connection not in (None, asyncio.current_task()):
                    break
                connection = asyncio.current_task()
                del awaited[0]
            return fate if was_waiting and not awaited else None

        self.fate = decide

    async def _serve(self, client, to_client):
        try:
            server, to_server = await asyncio.open_connection(self._server.hostname, self._server.port)
        except OSError:
            to_client.close()
            return
        fate, answered = None, True

        async def requests():
            nonlocal fate, answered
            while data := await client.read(2**20):
                if self.silent:
                    continue
                if answered:
                    answered, self.trips = False, self.trips + 1
                    await asyncio.sleep(self.delay)
                fate = fate or self.fate(data)
                if fate == "before":
                    return
                if fate == "held":
                    # With the rest of its pipeline.
                    with suppress(TimeoutError):
                        while more := await asyncio.wait_for(client.read(2**20), 0.1):
                            data += more
                    to_client.close()
                    while not self.let_go.is_set():
                        await asyncio.sleep(0.01)
                    to_server.write(data)
                    await asyncio.sleep(5)
                    return
                to_server.write(data)

        async def answers():
            nonlocal answered
            while data := await server.read(2**20):
                if fate is None:
                    answered = True
                    to_client.write(data)
                elif data[:-1].endswith(_READY):
                    return

        pumps = [asyncio.create_task(requests()), asyncio.create_task(answers())]
        await asyncio.wait([*pumps, self._stopping], return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
        # The server first: it may have got the start of a pipeline, and holds that lock until the connection closes.
        to_server.close()
        with suppress(ConnectionError):
            await to_server.wait_closed()
        if fate is not None:
            self.after_hanging_up()
        to_client.close()

    async def _stop(self):
        self._listener.close()
        self._stopping.set_result(None)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)


@contextmanager
def relayed(url):
    relay, loop = Relay(url), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    asyncio.run_coroutine_threadsafe(relay._start(), loop).result()
    try:
        yield relay
    finally:
        asyncio.run_coroutine_threadsafe(relay._stop(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
