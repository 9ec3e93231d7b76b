"""Lets objects that hold threads, locks or connections outlive a fork, as under gunicorn's preload or Celery."""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

# Guards short changes to memory that threads share. A fork waits for it, so no child finds such a change half made.
# Never wait for anything while holding it.
PROCESS_LOCK = threading.RLock()

_RESETS: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()
_PAUSES: WeakKeyDictionary[Any, Callable[[Any], AbstractContextManager[object]]] = WeakKeyDictionary()
_forking = threading.local()


def after_fork(owner: T, reset: Callable[[T], None]) -> None:
    """Calls `reset(owner)` in each child process, for as long as the owner exists."""
    with PROCESS_LOCK:
        _RESETS[owner] = reset


def around_fork(owner: T, pause: Callable[[T], AbstractContextManager[object]]) -> None:
    """Enters `pause(owner)` before each fork, and leaves it in both processes, for as long as the owner exists."""
    with PROCESS_LOCK:
        _PAUSES[owner] = pause


def leave_to_parent(inherited: object) -> None:
    """Keeps an object from being finalized, even at exit, since that would close what the parent is still using."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))


def _before() -> None:
    paused = _forking.paused = ExitStack()
    with PROCESS_LOCK:
        pauses = list(_PAUSES.items())
    for owner, pause in pauses:
        paused.enter_context(pause(owner))
    paused.enter_context(PROCESS_LOCK)


def _in_parent() -> None:
    _forking.paused.close()


def _in_child() -> None:
    _forking.paused.close()
    for owner, reset in list(_RESETS.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
