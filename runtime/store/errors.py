"""The store's errors that a caller treats differently from the rest."""

from cc2.errors import NotFound, Refused, StoreError

# How the message of a `CommitUnanswered` ends.
UNANSWERED = ", and did not say whether it had stored the change"


class StoreNotFound(NotFound):
    """There is no store at the given location, and the caller did not ask to create one."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"there is no store at {name}; `cc2 publish` creates one, and --store or CC2_STORE names another"
        )
        self.name = name


class ThreadErased(Refused):
    """The thread was erased. The message does not name it, as a queued run's refusal is stored."""

    def __init__(self, message: str = "that thread was erased, so it cannot be continued; use a new thread id") -> None:
        super().__init__(message)


class DuplicateRow(StoreError):
    """A row with the same unique key exists."""


class StoreUnavailable(StoreError):
    """The store cannot be reached, or a wait for it ran out. It may work again later."""


class CommitUnanswered(StoreUnavailable):
    """The connection failed after a commit was sent, so the transaction may or may not have been stored."""


class StoreReplaced(StoreError):
    """The store's file was deleted or replaced while this process had it open. The process must start again."""
