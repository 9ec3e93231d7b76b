"""Makes files and folders that only their owner can read."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from ..forks import PROCESS_LOCK


def create_folder(folder: Path) -> None:
    """Makes the folder and any that are missing above it. One that exists keeps its mode."""
    for each in reversed([each for each in (folder, *folder.parents) if not each.exists()]):
        each.mkdir(mode=0o700, exist_ok=True)


def create_file(path: Path) -> None:
    """Makes an empty file, and its folder, unless it exists. SQLite gives a database's mode to its -wal and -shm."""
    path = path.resolve()
    create_folder(path.parent)
    # Closing any descriptor of a file drops all of the process's locks on it, SQLite's included. So no thread may go on
    # to open a new file as a database until the descriptor that created it is closed.
    with PROCESS_LOCK, suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)


def restrict(path: Path) -> None:
    """Closes a file that every user can read, if this user may. A group that can write to it keeps its access."""
    with suppress(OSError):
        mode = path.stat().st_mode
        if os.name == "posix" and mode & stat.S_IROTH:
            path.chmod(mode & (0o770 if mode & stat.S_IWGRP else 0o700))
