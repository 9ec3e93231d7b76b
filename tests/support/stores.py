"""Stores for tests. PostgreSQL is the server in CC2_TEST_POSTGRES, or else one started here on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.network import relayed


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class PostgresServer:
    """A throwaway server that trusts loopback. PostgreSQL will not run as root, so root runs it as nobody."""

    def __init__(self, programs, folder):
        self.programs = programs
        self.folder = folder
        self.user = "nobody" if os.geteuid() == 0 else None
        self.port = _free_port()
        self.url = f"postgresql://cc2@127.0.0.1:{self.port}/postgres"
        if self.user:
            shutil.chown(folder, self.user)
        self.run("initdb", "--username=cc2", "--auth=trust", "--encoding=UTF8", "--no-locale", "--no-sync")

    def run(self, program, *arguments):
        command = [self.programs / program, "--pgdata", self.folder / "data", *arguments]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, capture_output=True)

    def start(self, *, durable=False):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -c fsync={'on' if durable else 'off'}"
        self.run("pg_ctl", "start", "--wait", "--log", self.folder / "log", "--options", options)

    def stop(self):
        self.run("pg_ctl", "stop", "--wait", "--mode=immediate")


@contextmanager
def own_postgres(*, durable=False):
    found = [*filter(None, [shutil.which("initdb")]), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    if not found:
        pytest.skip("PostgreSQL is not installed: initdb is not on PATH or in /usr/lib/postgresql")
    with tempfile.TemporaryDirectory(prefix="cc2-postgres-") as folder:
        server = PostgresServer(Path(found[0]).resolve().parent, Path(folder))
        server.start(durable=durable)
        try:
            yield server
        finally:
            server.stop()


@contextmanager
def transaction_pooler(url, *, size=20):
    """The URL of a PgBouncer in front of that database. It gives each transaction the next of its connections."""
    if not (program := shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")):
        pytest.skip("PgBouncer is not installed")
    server, port = urlsplit(url), _free_port()
    password = f"password={server.password}" if server.password else ""
    with tempfile.TemporaryDirectory(prefix="cc2-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        (settings := Path(folder, "pgbouncer.ini")).write_text(
            f"[databases]\n* = host={server.hostname} port={server.port or 5432} user={server.username} {password}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = transaction\ndefault_pool_size = {size}\nserver_round_robin = 1\nserver_login_retry = 0\n"
        )
        user = "nobody" if os.geteuid() == 0 else None
        with subprocess.Popen([program, "--quiet", settings], user=user) as pooler:
            try:
                while pooler.poll() is None:
                    with socket.socket() as probe:
                        if probe.connect_ex(("127.0.0.1", port)) == 0:
                            break
                    time.sleep(0.02)
                yield server._replace(netloc=f"{server.username}@127.0.0.1:{port}").geturl()
            finally:
                pooler.kill()


@contextmanager
def fresh_database(server_url, options=""):
    import psycopg

    name = f"cc2_test_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
        try:
            yield urlsplit(server_url)._replace(path=f"/{name}").geturl()
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def postgres_server_url():
    if url := os.environ.get("CC2_TEST_POSTGRES"):
        yield url
    else:
        with own_postgres() as server:
            yield server.url


@pytest.fixture
def postgres_url(postgres_server_url):
    with fresh_database(postgres_server_url) as url:
        yield url


@pytest.fixture
def relay(postgres_url):
    with relayed(postgres_url) as relay:
        yield relay


def _location(request, tmp_path):
    return str(tmp_path / "store.db") if request.param == "sqlite" else request.getfixturevalue("postgres_url")


@pytest.fixture(params=["sqlite", "postgresql"])
def store_url(request, tmp_path):
    """Where no store is yet."""
    return _location(request, tmp_path)


@pytest.fixture(params=["memory", "sqlite", "postgresql"])
def store(request, tmp_path):
    from cc2.runtime.store.store import Store

    with Store.in_memory() if request.param == "memory" else Store.open(_location(request, tmp_path)) as opened:
        yield opened


@pytest.fixture(scope="session", autouse=True)
def own_key_folder(tmp_path_factory):
    """Keeps the key that a PostgreSQL store gets by default out of the developer's home folder."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.delenv("CC2_KEY", raising=False)
        yield
