"""`--app`: the operator's own function, which registers plugin types, tools and graphs with the harness."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cc2.errors import BadInput, Cc2Error, Refused

if TYPE_CHECKING:
    from cc2.runtime.harness import Harness
    from cc2.runtime.store import Store

# How the runtime says that something is absent which an app would have registered.
_UNREGISTERED = ("not registered", "in the app", "has no tool named")

AppOption = Annotated[
    str | None,
    typer.Option(
        "--app",
        envvar="CC2_APP",
        metavar="MODULE:FUNCTION",
        help="A function that is given the harness and registers plugin types, tools and graphs. Or FILE.py:FUNCTION.",
    ),
]


@asynccontextmanager
async def harness_with_app(store: "Store", reference: str | None, **options: Any) -> AsyncIterator["Harness"]:
    """A harness with the app loaded, stopped on exit. It is not started, since starting mounts and publishes."""
    from cc2.runtime.composition import MountFailed
    from cc2.runtime.harness import Harness
    from cc2.runtime.runs import RunFailed, RuntimeUnavailable

    harness = Harness(store=store, **options)
    try:
        await load_app(harness, reference)
        yield harness
    except (MountFailed, RuntimeUnavailable, RunFailed) as error:
        if reference is not None or not any(words in str(error) for words in _UNREGISTERED):
            raise
        raise Refused(
            "no --app was given, so none of your tools, plugins or graphs is loaded: "
            f"add one, as in --app app.py:setup, or set CC2_APP\n  {error}"
        ) from error
    finally:
        await harness.stop()


async def load_app(harness: "Harness", reference: str | None) -> None:
    if reference is None:
        return
    location, _, name = reference.rpartition(":")
    if not location or not name.isidentifier():
        raise BadInput(f"--app {reference}: write it as module:function or file.py:function")
    try:
        module = _load_file(Path(location)) if location.endswith(".py") else _load_module(location)
        function = getattr(module, name, None)
        if not callable(function):
            raise BadInput(f"--app {reference}: {location} has no function named {name}")
        if inspect.isawaitable(outcome := function(harness)):
            await outcome
    except Cc2Error:
        raise
    except Exception as error:
        raise BadInput(f"--app {reference} failed: {harness.redactor.error(error)}{_place(error)}") from None


def _load_module(name: str) -> ModuleType:
    _search_first(Path.cwd())
    return importlib.import_module(name)


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise BadInput(f"--app: there is no file {path}")
    path = path.resolve()
    _search_first(path.parent)
    # Its own name keeps the classes that it defines loadable from checkpoints, unless another module has that name.
    holder = sys.modules.get(path.stem)
    name = path.stem if holder is None or getattr(holder, "__file__", None) == str(path) else f"cc2_app_{path.stem}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_first(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))


def _place(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.filename != __file__ and "importlib" not in frame.filename]
    return f" ({theirs[-1].filename} line {theirs[-1].lineno})" if theirs else ""
