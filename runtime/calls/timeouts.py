"""Recognises the errors with which a tool stops waiting for an answer."""

import re
from collections.abc import Iterator

# The codes with which the MCP client gives up on an answer: its own time limit, and a connection that closed.
_MCP_UNANSWERED = (408, -32000)
# Libraries share no base class for a timeout or a connection that dropped, so these go by the names of their classes.
_UNANSWERED = re.compile(
    r"timeout|timedout|deadline|cancellederror|connection(reset|aborted)|disconnected|brokenpipe"
    r"|\breaderror|incompleteread|remoteprotocolerror|chunkedencodingerror"
)
_TIMED_OUT = re.compile(
    r"timed[ _-]?out|deadline[ _]exceeded|\btime-?out\b(?! must| should| cannot| is |[=_'\"])", re.IGNORECASE
)


def says_timed_out(message: str) -> bool:
    """Whether an error's text speaks of a timeout, such as `504 Gateway Timeout`, and not of an option of that name."""
    return _TIMED_OUT.search(message) is not None


def is_timeout_or_disconnect(error: BaseException) -> bool:
    """Whether a tool's error says that no answer came, so that its request may have gone through."""
    for cause in _causes(error, set()):
        names = " ".join(kind.__name__.lower() for kind in type(cause).__mro__)
        if _UNANSWERED.search(names) or any(says_timed_out(text) for text in cause.args if isinstance(text, str)):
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
