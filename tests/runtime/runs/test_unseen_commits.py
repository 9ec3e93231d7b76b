"""The connection to PostgreSQL drops around a commit, so the worker cannot tell whether it was made."""

import asyncio
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from cc2.runtime.operations import revoking
from cc2.runtime.store.audit import verification
from cc2.runtime.store.store import Store
from tests.support.desk import certified, refund, statuses, turns

VERDICT, OUTCOME = b'"call_started"', b'"call_ended"'


class Relay:
    """Passes bytes on, and hangs up once: on the next request that holds `marker`, or on the answer to it."""

    def __init__(self, url):
        self.server = urlsplit(url)
        self.marker, self.delivered, self.then = None, True, lambda: None
        self.loop = asyncio.new_event_loop()
        self.listener = self.loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0))
        port = self.listener.sockets[0].getsockname()[1]
        self.url = self.server._replace(netloc=self.server.netloc.replace(str(self.server.port), str(port))).geturl()
        self.url += "?sslmode=disable"

    async def serve(self, client, to_client):
        server, to_server = await asyncio.open_connection(self.server.hostname, self.server.port)
        doomed = False

        async def requests():
            nonlocal doomed
            while data := await client.read(2**16):
                if self.marker is not None and self.marker in data:
                    self.marker, doomed = None, True
                    if not self.delivered:
                        return
                to_server.write(data)

        async def answers():
            while data := await server.read(2**16):
                if not doomed:
                    to_client.write(data)
                elif data.endswith(b"Z\0\0\0\x05I"):
                    return

        pumps = [asyncio.create_task(requests()), asyncio.create_task(answers())]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        for pump in pumps:
            pump.cancel()
        await asyncio.gather(*pumps, return_exceptions=True)
        # The server first: it may have got the start of a pipeline, and holds that lock until the connection closes.
        to_server.close()
        with suppress(ConnectionError):
            await to_server.wait_closed()
        if doomed:
            self.then()
        to_client.close()

    async def stop(self):
        self.listener.close()
        if serving := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(serving, timeout=5)


@pytest.fixture
def relay(postgres_url):
    relay = Relay(postgres_url)
    thread = threading.Thread(target=relay.loop.run_forever)
    thread.start()
    yield relay
    asyncio.run_coroutine_threadsafe(relay.stop(), relay.loop).result()
    relay.loop.call_soon_threadsafe(relay.loop.stop)
    thread.join()
    relay.loop.close()


@pytest.mark.parametrize("delivered", [True, False])
@pytest.mark.parametrize("marker", [VERDICT, OUTCOME])
async def test_the_call_runs_once_and_is_charged_once(desk, relay, marker, delivered):
    async with desk.harness(relay.url) as harness:
        await desk.publish(harness)
        relay.marker, relay.delivered = marker, delivered
        result = await harness.agents.invoke("support", turns(*(refund(200, str(each)) for each in range(6))))
        assert relay.marker is None
        assert statuses(result) == ["returned"] * 5 + ["denied"]
        assert desk.effects == [["refund", 200]] * 5
        assert [each.outcome for each in certified(harness, kind="call")] == ["allow"] * 5 + ["deny"]
        assert verification.verify(harness.store).ok


@pytest.mark.parametrize(("delivered", "status", "outcome"), [(True, "returned", "allow"), (False, "denied", "deny")])
async def test_a_revocation_meanwhile_denies_only_a_verdict_that_was_not_stored(
    desk, relay, postgres_url, delivered, status, outcome
):
    with Store.open(postgres_url) as direct:
        async with desk.harness(relay.url) as harness:
            await desk.publish(harness)
            relay.marker, relay.delivered = VERDICT, delivered
            relay.then = lambda: revoking.revoke(direct, "support", tool="refund")
            result = await harness.agents.invoke("support", turns(refund(5), refund(6)))
            assert statuses(result) == [status, "denied"]
            assert desk.effects == [["refund", 5]] * delivered
            assert [each.outcome for each in certified(harness, kind="call")] == [outcome, "deny"]
