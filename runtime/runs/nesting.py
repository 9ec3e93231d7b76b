"""Keeps a run that is started inside another apart from it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .services import RunServices

# An engine that finds its run through context variables adds the function that clears them.
CLEARERS: list[Callable[[], None]] = []


def leave_enclosing_run() -> None:
    """Called in a run's own task, which began with a copy of its caller's context variables."""
    for clear in CLEARERS:
        clear()


def is_installed(services: RunServices, name: str, tool: object) -> bool:
    """Whether any scope has a tool of this name, or one made of the same function as `tool`."""
    functions = _functions_of(tool)
    for instance in list(services.composer.mounter.tree.entries.values()):
        for mounted in instance.context.tools.registered.values():
            if name == mounted.name or any(each in functions for each in _functions_of(mounted.tool)):
                return True
    return False


def _functions_of(tool: object) -> list[Any]:
    """Of a plain function's tool or of LangChain's, without their decorators."""
    found = (getattr(tool, name, None) for name in ("function", "func", "coroutine"))
    return [inspect.unwrap(each) for each in found if callable(each)]
