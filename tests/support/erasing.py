"""Looks at a store as someone would who had its files."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from subprocess import check_output


@contextmanager
def database(store_url):
    """A connection of the driver's own, which commits each statement."""
    if store_url.startswith("postgresql"):
        import psycopg

        connection = psycopg.connect(store_url, autocommit=True)
    else:
        connection = sqlite3.connect(store_url, isolation_level=None)
    with closing(connection):
        yield connection


def file_bytes(store_url):
    """All of a SQLite store's files, or of the files of a PostgreSQL database's tables and indexes."""
    if not store_url.startswith("postgresql"):
        path = Path(store_url)
        # In another process, since closing a file here would drop this one's locks on it.
        return check_output(["cat", *path.parent.glob(f"{path.name}*")])
    with database(store_url) as connection:
        connection.execute("CHECKPOINT")
        folder = connection.execute("SELECT 'base/' || oid FROM pg_database WHERE datname = current_database()")
        files = "SELECT pg_read_binary_file(%(in)s::text || '/' || name, 0, 1 << 29, true) FROM pg_ls_dir(%(in)s) name"
        return b"".join(row[0] or b"" for row in connection.execute(files, {"in": folder.fetchone()[0]}, binary=True))


def held(store_url, *texts):
    """Those of the texts that are in the files."""
    content = file_bytes(store_url)
    return [text for text in texts if text.encode() in content]
