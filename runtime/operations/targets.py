"""What a change is published to: a harness with its app, or the store and its live workers."""

from collections.abc import Callable, Sequence
from typing import ParamSpec, Protocol, TypeVar

from cc2.compiler.diagnostics import Diagnostic

from ..composition.reconcile import MountReport, live_worker_check
from ..registry import Registry
from ..registry.changes import Candidate, Change, Committed, candidates

P = ParamSpec("P")
T = TypeVar("T")


class PublishTarget(Protocol):
    """The steps of a publish that depend on whether an app is at hand. With one, it is composition's `Publication`."""

    @property
    def registry(self) -> Registry: ...

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a blocking function."""

    async def catch_up(self) -> None:
        """Follows the generations that others have published. Each attempt starts with it."""

    def with_pending(self, change: Change) -> Change:
        """Adds the changes that were made in Python and are still pending."""

    def predict(self, candidate: Candidate) -> tuple[Sequence[Diagnostic], MountReport | None]:
        """The problems that mounting would meet and what it would do, as far as is known without mounting."""

    async def mount(self, candidate: Candidate) -> Sequence[Diagnostic]:
        """Sets up the plugins that change, and returns the problems. Raises `Stale` if another publisher came first."""

    async def commit(self, candidate: Candidate) -> tuple[Committed, MountReport | None]:
        """Commits the candidate that was mounted. Raises `Stale` if another publisher came first."""

    async def on_refusal(self, candidate: Candidate) -> None:
        """Called on a refusal, to find the pending changes that are at fault."""


class LiveWorkers:
    """The target of a process with no app. In place of mounting, it checks what the live workers have registered."""

    def __init__(self, registry: Registry) -> None:
        self.registry = registry

    async def call(self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return function(*args, **kwargs)

    async def catch_up(self) -> None:
        pass

    def with_pending(self, change: Change) -> Change:
        return change

    def predict(self, candidate: Candidate) -> tuple[Sequence[Diagnostic], None]:
        return live_worker_check(self.registry)(candidate), None

    async def mount(self, candidate: Candidate) -> Sequence[Diagnostic]:
        return self.predict(candidate)[0]

    async def commit(self, candidate: Candidate) -> tuple[Committed, None]:
        return candidates.commit(self.registry, candidate), None

    async def on_refusal(self, candidate: Candidate) -> None:
        pass
