"""Step 5 of a call: runs an allowed tool under its time limit, and tracks the calls that are made from inside it."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from .cancellation import CancellableTask
from .extensions import RESERVED_THREAD, ToolThread, copy_containers
from .interfaces import Journal
from .precheck import CheckedCall
from .requests import (
    ControlFlow,
    ToolCancelled,
    ToolEnd,
    ToolFunction,
    ToolInterrupted,
    ToolRaised,
    ToolReturn,
    ToolTimedOut,
)
from .steps import StepRecord

DEFAULT_TIMEOUT_SECONDS = 600
# A tool that has not begun this long after its verdict, as in a worker that was frozen, is checked once more.
STALE_VERDICT_SECONDS = 0.5

# The call whose tool is running in this context, if any: a tool may wrap a graph that makes calls of its own.
_ENCLOSING: ContextVar["Allowed | None"] = ContextVar("cc2_enclosing_call", default=None)


@dataclass(eq=False, kw_only=True)
class RunningCall:
    """A call that has been certified and charged, with what it takes to store its outcome."""

    step: StepRecord
    arguments: Mapping[str, Any]
    # The member of a coalition that makes it.
    member: str | None = None
    # The call from inside whose tool it is made, whichever caller that belongs to.
    enclosing: "Allowed | None" = None
    # A call that is not repeatable has run inside it, so it has had part of its effect.
    made_calls: bool = False
    # A call inside it has an unknown outcome. Should it fail in turn, so has this one.
    in_doubt: bool = False

    def enclosing_calls(self) -> Iterator["Allowed"]:
        outer = self.enclosing
        while outer is not None:
            yield outer
            outer = outer.enclosing


@dataclass(eq=False, kw_only=True)
class Allowed(RunningCall):
    """The answer that a call may run now, with its `arguments`. It must be completed."""

    call: CheckedCall
    journal: Journal
    # The thread of a blocking tool.
    thread: ToolThread | None
    # When its verdict was sent to the store, in seconds since the epoch.
    decided_at: float
    executing: bool = False

    async def why_withdrawn(self) -> str | None:
        """What stops the tool from beginning, if its verdict is stale: a revocation, a cancel or a lost lease."""
        is_stale = time.time() - self.decided_at > STALE_VERDICT_SECONDS
        return await self.journal.why_not_begin(self.step) if is_stale else None


class _Withdrawn(Exception):
    """An allowed call was stopped before it had any effect. The message says why."""


async def confirm_allowed() -> None:
    """For a tool that has had to wait before it can act, as for a connection. Raises if its call is withdrawn."""
    if (allowed := _ENCLOSING.get()) is not None and (why := await allowed.why_withdrawn()):
        raise _Withdrawn(why)


def enclosing_call() -> Allowed | None:
    return _ENCLOSING.get()


def parent_calls(journal: Journal) -> list[Allowed]:
    """The calls of this journal's caller from inside whose tools the present code was started, innermost first."""
    parents, outer = [], _ENCLOSING.get()
    while outer is not None and outer.journal is journal:
        parents.append(outer)
        outer = outer.enclosing
    return parents


async def execute(
    allowed: Allowed, function: ToolFunction, control_flow: ControlFlow, task: CancellableTask[Any]
) -> ToolEnd:
    """Runs the tool and says how it ended. It raises nothing, since every ending has to be stored."""
    call = allowed.call
    seconds = call.policy.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
    if task.cancelled:
        return ToolCancelled(started=False)
    if not (call.capability.repeatable or call.request.callee):
        for outer in allowed.enclosing_calls():
            outer.made_calls = True
    token, allowed.executing = _ENCLOSING.set(allowed), True
    limit, thread_token = asyncio.timeout(None if call.request.callee else seconds), RESERVED_THREAD.set(allowed.thread)
    try:
        async with limit:
            with task.interruptible():
                value = await function(copy_containers(call.arguments))
    except control_flow as signal:
        return ToolInterrupted(signal)
    except _Withdrawn as why:
        return ToolCancelled(started=False, why=str(why))
    except (asyncio.CancelledError, Exception, SystemExit) as error:
        stopped = allowed.journal.is_stop(error)
        if limit.expired() and not (task.cancelled or stopped):
            return ToolTimedOut(seconds)
        if limit.expired() or stopped or isinstance(error, asyncio.CancelledError):
            return ToolCancelled(started=True)
        return ToolRaised(error)
    except BaseException as error:
        return ToolRaised(error)
    finally:
        allowed.executing = False
        _ENCLOSING.reset(token)
        RESERVED_THREAD.reset(thread_token)
    return value if isinstance(value, ToolReturn) else ToolReturn(value)
