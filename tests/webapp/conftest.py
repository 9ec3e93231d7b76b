import os
import shutil
from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.stores import fresh_database
from tests.webapp.desk import Desk
from tests.webapp.servers import Server

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run"]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """One for each module: while Playwright runs, no asyncio test can run on this thread."""
    chromium = os.environ.get("CC2_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH, and CC2_TEST_CHROMIUM does not name it")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=QUIET)) as it,
    ):
        yield it


@pytest.fixture(scope="session")
def desk(tmp_path_factory):
    with closing(Desk(tmp_path_factory.mktemp("desk"))) as it:
        yield it


@pytest.fixture(scope="session")
def server(desk):
    with Server(desk.store) as it:
        yield it


@pytest.fixture(scope="session")
def postgres_site(tmp_path_factory, postgres_server_url):
    with (
        fresh_database(postgres_server_url) as url,
        closing(Desk(tmp_path_factory.mktemp("desk"), url)) as desk,
        Server(url) as server,
    ):
        yield desk, server


@pytest.fixture(params=["sqlite", "postgresql"])
def each_store(request):
    """A desk and its server, on each kind of store. Other tests share them."""
    if request.param == "postgresql":
        return request.getfixturevalue("postgres_site")
    return request.getfixturevalue("desk"), request.getfixturevalue("server")


@pytest.fixture
def open_dashboard(browser):
    """Opens a server's printed address. A script error, a breach of the content policy or another host fails."""
    contexts, faults = [], []

    def open_one(server, **options):
        context = browser.new_context(base_url=server.url, **options)
        contexts.append(context)
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        context.on("request", lambda request: request.url.startswith(server.url) or faults.append(request.url))
        page = context.new_page()
        page.goto(server.address)
        return page

    yield open_one
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(open_dashboard, server):
    return open_dashboard(server)
