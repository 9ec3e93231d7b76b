"""Recognises the errors with which a tool stops waiting for an answer."""

from collections.abc import Iterator

# The codes with which the MCP client gives up on an answer: its own time limit, and a connection that closed.
_MCP_UNANSWERED = (408, -32000)


def gave_up_waiting(error: BaseException) -> bool:
    """Whether a tool's error says that it stopped waiting for an answer, so that its request may have gone through.

    Libraries share no base class for this, so it goes by name: `TimeoutError`, `ReadTimeout`, `DeadlineExceeded`.
    """
    for cause in _causes(error, set()):
        names = " ".join(kind.__name__.lower() for kind in type(cause).__mro__)
        if "timeout" in names or "deadline" in names:
            return True
        if "mcperror" in names and getattr(getattr(cause, "error", None), "code", None) in _MCP_UNANSWERED:
            return True
    return False


def _causes(error: BaseException, seen: set[int]) -> Iterator[BaseException]:
    if id(error) in seen:
        return
    seen.add(id(error))
    yield error
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    # Also a context that `from None` hides: rewording a timeout does not make its outcome known.
    for cause in (error.__cause__, error.__context__, *members):
        if cause is not None:
            yield from _causes(cause, seen)
