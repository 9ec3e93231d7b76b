"""The store's errors that a caller treats differently from the rest."""

from cc2.errors import NotFound, StoreError

# How the message of a `CommitUnanswered` ends.
UNANSWERED = ", and did not say whether it had stored the change"


class StoreNotFound(NotFound):
    """There is no store at the given location, and the caller did not ask to create one."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"there is no store at {name}; `cc2 publish` creates one, and --store or CC2_STORE names another"
        )
        self.name = name


class DuplicateRow(StoreError):
    """A row with the same unique key exists."""


class StoreUnavailable(StoreError):
    """The store cannot be reached, or a wait for it ran out. It may work again later."""


class CommitUnanswered(StoreUnavailable):
    """The connection failed after a commit was sent, so the transaction may or may not have been stored."""


class StoreReplaced(StoreError):
    """The store's file was deleted or replaced while this process had it open. The process must start again."""
