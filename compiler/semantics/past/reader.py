"""What one verdict reads of the past. It asks each question once, and its answers are the verdict's evidence."""

from collections.abc import Hashable, Iterable
from typing import Any, Literal, NamedTuple

from ..work import Work, WorkLimitExceeded
from .call_values import key_of
from .lookups import PastCalls

# The most past calls that one verdict may read one by one. Sums that an index gives do not count.
MAX_SCANNED = 25_000
# The longest window across threads.
MAX_WINDOW_DAYS = 400


class PastAnswer(NamedTuple):
    """The value of an expression that reads the past. `cause` says why it is unknown, or why reading it `failed`."""

    value: Any
    cause: str = ""
    failed: Literal["", "limit", "error"] = ""


class Reading(NamedTuple):
    """An answer with its question: the digest and text of an expression, and the values that were `given` to it."""

    digest: str
    text: str
    given: list[Any]
    answer: PastAnswer


class PastReader:
    """Reads `calls` for one verdict on a thread. With no `calls` it replays `readings`, and all else is unknown.

    `in_flight` is the id of the judged call, if `calls` has it already. A `member` is in a coalition's run.
    """

    __slots__ = (
        "_said",
        "agent",
        "answers",
        "calls",
        "in_flight",
        "member",
        "nested",
        "readings",
        "scanned",
        "thread",
        "work",
    )

    def __init__(
        self,
        calls: PastCalls | None,
        thread: str = "",
        agent: str = "",
        *,
        readings: Iterable[Reading] = (),
        in_flight: str | None = None,
        member: bool = False,
    ) -> None:
        self.calls, self.thread, self.agent, self.in_flight = calls, thread, agent, in_flight
        self.member = member
        self.answers: dict[Hashable, PastAnswer] = {(each.digest, key_of(each.given)): each.answer for each in readings}
        # Those that were asked outside any other question. They are all that a replay needs.
        self.readings: dict[Hashable, Reading] = {}
        self.nested = False
        self.scanned = 0
        self._said: list[Any] | None = None
        # Apart from the verdict's own, of which a replay must spend as much.
        self.work = Work()

    def said(self) -> list[Any] | None:
        if self._said is None and self.calls is not None:
            self._said = list(self.calls.said(self.thread))
        return self._said

    def close(self) -> tuple[Reading, ...]:
        """The readings. Wording the verdict may repeat a question, and cannot ask a new one."""
        self.calls = None
        return tuple(self.readings.values())

    def scan(self) -> None:
        """Counts one call that is read."""
        self.scanned += 1
        if self.scanned > MAX_SCANNED:
            raise WorkLimitExceeded(
                f"judging it reads more than {MAX_SCANNED:,} earlier calls one by one, the limit for one verdict"
            )
