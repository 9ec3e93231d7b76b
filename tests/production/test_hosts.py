"""One harness in the hosts that people use: many threads, an event loop for each request, and forked workers."""

import asyncio
import gc
import multiprocessing
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from cc2 import MODEL, BadInput, Harness, Refused, RunCancelled, RunFailed, RunLost, StoreError, plugin
from cc2.runtime.store import Store, verify
from cc2.runtime.store.repositories import runs, workers
from cc2.testing import FakeChatModel
from tests.production import web_app
from tests.support.desk import eventually
from tests.support.mcp_servers import Till

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def in_threads(work, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def in_a_thread(work):
    return in_threads(lambda _: asyncio.run(work()), 1)[0]


@contextmanager
def forked(work):
    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    try:
        yield
        child.join(60)
        assert child.exitcode == 0
    finally:
        child.kill()


def live_workers(store):
    with store.read() as tx:
        return [row.id for row in workers.live(tx)]


def counting(harness):
    """Installs a plugin that notes the loop of each of its setups, and of each of its clean-ups."""
    opened, closed = [], []

    @plugin(name="counting")
    async def setup(context):
        opened.append(asyncio.get_running_loop())
        context.cleanup(lambda: closed.append(asyncio.get_running_loop()))

    harness.install(setup)
    return opened, closed


def test_loops_that_start_and_end_at_once_each_have_their_own_plugins(store, tmp_path, caplog):
    harness, together = web_app.opened(store, tmp_path), threading.Barrier(4)
    opened, closed = counting(harness)

    async def request(amount):
        run = await web_app.work(harness, amount)
        await asyncio.to_thread(together.wait, 60)
        return run

    made = in_threads(lambda number: [asyncio.run(request(number + 1)) for _ in range(2)], 4)

    assert len({run for pair in made for run in pair}) == 8
    assert len(opened) == 8 and set(opened) == set(closed)
    assert not live_workers(store) and verify(store).ok and not caplog.records


def test_plugins_close_in_order_when_their_loop_ends(caplog):
    harness, closed = Harness(), []

    @plugin(name="pool", provides=["pool"])
    async def pool(context):
        context.provide("pool", object())
        yield
        closed.append("pool")

    @plugin(name="books", requires=["pool"])
    async def books(context):
        yield
        await asyncio.sleep(0.01)
        closed.append("books")

    harness.install(pool)
    harness.install(books)
    for _ in range(2):
        asyncio.run(harness.start())

    assert closed == ["books", "pool"] * 2 and not caplog.records


def test_each_loop_and_each_child_has_an_mcp_server_of_its_own(tmp_path, caplog):
    harness = Harness(store=tmp_path / "store.db")
    harness.provide("mcp_servers", {"till": Till(tmp_path).entry})
    behavior = "behavior :pay do\n sequence do\n refund(amount: 1)\n end\n end"
    (tmp_path / "till.cc2").write_text(
        f'agent :a do\n plugin :mcp, server: "till"\n capability :refund\n {behavior}\n end'
    )
    harness.run_sync(harness.publish(tmp_path / "till.cc2"))

    async def server():
        return int((await harness.agents.invoke("a", {})).output["result"]["pid"])

    def child():
        assert harness.run_sync(server()) != shared
        harness.run_sync(harness.stop())
        gc.collect()

    shared = harness.run_sync(server())
    with forked(child):
        own = in_a_thread(server)

    assert harness.run_sync(server()) == shared != own and not caplog.records
    with pytest.raises(ProcessLookupError):
        os.kill(own, 0)
    harness.run_sync(harness.stop())


def test_run_sync_sets_plugins_up_once_for_all_threads(store, tmp_path):
    harness = web_app.opened(store, tmp_path)
    opened, closed = counting(harness)

    in_threads(lambda _: harness.run_sync(web_app.work(harness)), 4)
    with pytest.raises(RunFailed, match="denied"):
        harness.run_sync(web_app.work(harness, 11))
    assert (len(opened), closed) == (1, [])

    async def nested():
        harness.run_sync(web_app.work(harness))

    with pytest.raises(BadInput, match="use await"):
        harness.run_sync(nested())
    asyncio.run(harness.stop())
    assert closed == opened


def test_a_blocked_or_idle_loop_holds_up_no_other(store, tmp_path):
    harness = web_app.opened(store, tmp_path)

    async def blocking():
        async with harness:
            in_a_thread(lambda: web_app.work(harness))
            return await web_app.work(harness)

    with asyncio.Runner() as idle:
        idle.run(web_app.work(harness))
        assert in_a_thread(lambda: web_app.work(harness))
        assert live_workers(store) == ([] if store.kind == "memory" else [harness.composer.worker_id])
    assert asyncio.run(blocking())


def test_a_chat_goes_on_from_one_loop_to_the_next(store, tmp_path):
    harness, model = Harness(store=store), FakeChatModel(responses=["one", "two"])
    harness.provide(MODEL, model)
    (tmp_path / "chat.cc2").write_text('agent :chat, runtime: "chat" do\nend\n')
    asyncio.run(harness.publish(tmp_path / "chat.cc2"))

    for text in ("a", "b"):
        in_a_thread(lambda text=text: harness.agents.invoke("chat", text, thread_id="t"))

    assert [message.content for message in model.calls[1]] == ["a", "one", "b"]


async def holding(harness):
    """Starts a run whose tool waits until its run is stopped, on the running loop."""
    began = asyncio.Event()

    async def pack():
        began.set()
        await asyncio.Event().wait()

    harness.install_tools(pack)
    running = asyncio.create_task(harness.agents.invoke("shipping", {}))
    await began.wait()
    return running


def test_a_tool_replaced_on_one_loop_is_replaced_on_another_that_has_a_run_under_way(store, tmp_path):
    harness = web_app.opened(store, tmp_path)

    async def main():
        held = await holding(harness)
        harness.install_tools(web_app.pack)
        await asyncio.to_thread(asyncio.run, harness.reconcile())
        await asyncio.wait_for(web_app.work(harness), 30)
        assert not held.done()

    asyncio.run(main())


def test_another_thread_cancels_a_run_and_stops_the_harness(store, tmp_path):
    harness = web_app.opened(store, tmp_path)
    opened, closed = counting(harness)

    async def main():
        cancelled = await holding(harness)
        (run,) = await harness.runs.list(state="live")
        assert (await asyncio.to_thread(asyncio.run, harness.runs.cancel(run.id))).state == "cancelled"
        with pytest.raises(RunCancelled):
            await cancelled

        await harness.runs.settle((await harness.runs.pending())[0], happened=False)
        stopped = await holding(harness)
        await asyncio.to_thread(asyncio.run, harness.stop())
        assert closed == opened
        with pytest.raises(RunLost):
            await stopped

    asyncio.run(main())
    with pytest.raises(Refused, match="has stopped"):
        asyncio.run(web_app.work(harness))


def test_a_child_is_a_worker_of_its_own_and_leaves_its_parent_whole(store_url, tmp_path):
    harness = web_app.opened(store_url, tmp_path)
    harness.run_sync(web_app.work(harness))
    parent = harness.composer.worker_id

    def child():
        made = [harness.run_sync(web_app.work(harness)), asyncio.run(web_app.work(harness))]
        with harness.store.read() as tx:
            assert parent not in {runs.get(tx, run).worker for run in made} | {harness.composer.worker_id}
        # A publish uses the solver and the decision diagrams, both of which have threads.
        (path := tmp_path / "next.cc2").write_text(web_app.PROGRAM.replace("<= 10", "<= 9"))
        harness.run_sync(harness.publish(path, dry_run=True))
        harness.run_sync(harness.stop())

    with ThreadPoolExecutor(2) as pool:
        meanwhile = [pool.submit(harness.run_sync, web_app.work(harness)) for _ in range(10)]
        meanwhile[0].result()
        with forked(child):
            assert all(each.result() for each in meanwhile)

    assert harness.run_sync(web_app.work(harness))
    assert live_workers(harness.store) == [parent]
    assert len(harness.run_sync(harness.runs.list(state="completed"))) == 2 * 14
    assert verify(harness.store).ok
    harness.run_sync(harness.stop())


def test_what_a_child_commits_after_its_parent_has_closed_the_file_is_kept(tmp_path):
    harness = web_app.opened(tmp_path / "store.db", tmp_path)
    has_written, is_closed = (multiprocessing.get_context("fork").Event() for _ in "12")

    def child():
        asyncio.run(web_app.work(harness))
        has_written.set()
        assert is_closed.wait(60)
        asyncio.run(web_app.work(harness))

    with forked(child):
        assert has_written.wait(60)
        asyncio.run(web_app.work(harness))
        asyncio.run(harness.stop())
        is_closed.set()

    with Store.open(tmp_path / "store.db") as store:
        assert len(asyncio.run(Harness(store=store).runs.list(state="completed"))) == 6


def test_a_child_forked_inside_a_transaction_is_refused_the_file(tmp_path):
    def child():
        with pytest.raises(StoreError, match="forked during a transaction"), store.read():
            pass

    with Store.open(tmp_path / "store.db") as store, store.write(), forked(child):
        pass


@pytest.mark.parametrize("kind", [["--max-requests", "4"], ["--threads", "4"]], ids=["sync", "threads"])
async def test_gunicorn_serves_a_harness_that_was_used_before_its_fork(store_url, tmp_path, kind):
    with socket.create_server(("127.0.0.1", 0)) as listener, (tmp_path / "log").open("w") as log:
        options = [*kind, "--workers", "2", "--preload", "--bind", f"fd://{listener.fileno()}"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, "tests.production.web_app:create()"],
            cwd=tmp_path,
            env={**os.environ, "CC2_STORE": store_url, "PYTHONPATH": str(ROOT), "HOME": str(tmp_path)},
            pass_fds=[listener.fileno()],
            stderr=log,
        )
        try:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            listener.close()
            async with httpx.AsyncClient(base_url=address, timeout=120, trust_env=False) as client:
                answers = await asyncio.gather(*(client.get(path) for path in ["/shared", "/own"] * 6))
        finally:
            server.terminate()
            await eventually(lambda: server.poll() is not None, 60)

    assert [answer.status_code for answer in answers] == [200] * 12, (tmp_path / "log").read_text()
    assert server.pid not in {answer.json()["pid"] for answer in answers}
    assert "Traceback" not in (tmp_path / "log").read_text()
    async with Harness(store=store_url) as harness:
        assert [run.state for run in await harness.runs.list()] == ["completed"] * 26
        assert verify(harness.store).ok
