"""The errors with which a run is refused or stopped."""

from cc2.errors import Cc2Error, Refused, StoreError


class ThreadBusy(Refused):
    """The thread has a run that is not over, or someone else has just resumed it."""


class KeyReused(Refused):
    """The idempotency key was used for a different request."""


class RuntimeUnavailable(Refused):
    """This process lacks the runtime, or the version of it, that the run needs."""


class RunStopped(Cc2Error):
    """The run cannot go on. An engine lets this through."""

    def __init__(self, message: str, run_id: str) -> None:
        super().__init__(message)
        self.run_id = run_id


class RunFailed(RunStopped):
    """The run was denied a step or broke its plan, and is over."""


class RunCancelled(RunStopped):
    """Someone cancelled the run."""


class RunLost(RunStopped):
    """This process no longer holds the run. It keeps its pin and can be resumed."""


class StoreFailed(RunLost, StoreError):
    """The run stopped because it could not be recorded."""

    def __init__(self, cause: str, run_id: str) -> None:
        super().__init__(f"run {run_id} stopped, and can be resumed once the store works: {cause}", run_id)


class StartUnconfirmed(RunLost, StoreError):
    """The store did not say whether it had recorded the start or resume. If it had, the run is lost, and can go on."""

    def __init__(self, cause: str, run_id: str) -> None:
        advice = "look it up, or repeat the request with its idempotency key, before you start another"
        super().__init__(f"run {run_id} may have been recorded, and would then be lost; {advice}: {cause}", run_id)
