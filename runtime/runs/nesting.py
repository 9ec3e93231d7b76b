"""The context variables of a run that is started inside another run, as when a tool invokes an agent."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from ..calls import SecretMasker

# An engine that finds its run through context variables adds the function that clears them.
CLEARERS: list[Callable[[], None]] = []

_MASKER: ContextVar[SecretMasker | None] = ContextVar("cc2_masker", default=None)


class RunOwners(NamedTuple):
    """The user, tenant and thread for whom a run works. Erasing one of them erases the run."""

    user: str | None = None
    tenant: str | None = None
    thread: str | None = None
    # Everyone who has had a part in it. They are passed down to any depth, and approve nothing there for a group.
    requesters: tuple[str, ...] = ()

    def passed_to(self, own: "RunOwners") -> "RunOwners":
        """Those that a run which is started inside this one takes over, as it names none of its own."""
        user, tenant, thread = (None if mine else outer for outer, mine in zip(self[:3], own[:3], strict=True))
        return RunOwners(user, tenant, thread, (*self.requesters, *own.requesters))

    def around(self, own: "RunOwners", run_id: str) -> "RunOwners":
        """All the owners of a run that is inside this one."""
        requesters = (*self.requesters, *own.requesters, *filter(None, [own.user]))
        return RunOwners(
            own.user or self.user, own.tenant or self.tenant, own.thread or self.thread or run_id, requesters
        )


_OWNERS: ContextVar[RunOwners | None] = ContextVar("cc2_owners", default=None)


def leave_enclosing_run() -> None:
    """Clears engines' context variables in a run's own task, which began with a copy of its caller's."""
    for clear in CLEARERS:
        clear()


def enter_run(masker: SecretMasker, owners: RunOwners) -> None:
    """Makes the run's secrets and owners the ones that runs started from this task inherit."""
    _MASKER.set(masker)
    _OWNERS.set(owners)


@contextmanager
def working_for(owners: RunOwners) -> Iterator[None]:
    """Makes them the owners that runs started in the block inherit. It is for a guard's tool, which has no task."""
    token = _OWNERS.set(owners)
    try:
        yield
    finally:
        # The collector closes a dropped coroutine in another context.
        with suppress(ValueError):
            _OWNERS.reset(token)


def enclosing_owners() -> RunOwners:
    return _OWNERS.get() or RunOwners()


def is_inside_a_run() -> bool:
    """Whether the caller is a tool or a node of a run, so that what it passes on may be a model's words."""
    return _MASKER.get() is not None


def enclosing_secrets() -> list[Any]:
    """The secrets of the run whose tool or node is the caller, since it may pass them to a run of its own."""
    return [] if (masker := _MASKER.get()) is None else masker.secrets
