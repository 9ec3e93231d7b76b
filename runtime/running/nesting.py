"""Keeps a run that is started inside another apart from it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..composition.tools import FunctionTool

if TYPE_CHECKING:
    from .services import Services

# An engine that finds its run through context variables adds the function that clears them.
CLEARERS: list[Callable[[], None]] = []


def leave_enclosing_run() -> None:
    """Called in a run's own task, which began with a copy of its caller's context variables."""
    for clear in CLEARERS:
        clear()


def is_installed(services: Services, name: str) -> bool:
    """Whether any scope has a tool of this name, or one made of a function of this name."""
    for instance in list(services.composer.mounter.site.entries.values()):
        for mounted in instance.context.tools.registered.values():
            function = mounted.tool.function if isinstance(mounted.tool, FunctionTool) else None
            if name in (mounted.name, getattr(function, "__name__", None)):
                return True
    return False
