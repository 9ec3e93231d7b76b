"""`harness.guard`: the gate for an agent that another framework runs. docs/guard.md describes it."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import Any, ParamSpec, Self, TypeVar, Unpack

from cc2.errors import BadInput, StoreError

from ..calls import StepRecord, ToolEnd, ToolRaised, ToolReturn
from ..composition import MountedView, ViewLease
from ..gate import Outcome
from ..loops import LoopLocal
from ..runs import GuardCore, GuardDecision, GuardTool, RunManager
from .guarded_functions import GuardedFunction, WrapOptions

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class GuardContext:
    """A guard as `before_run` and `after_run` hooks see it: those attributes of a run's context that it has."""

    agent: str
    agent_revision: str | None
    agent_identity: str
    generation_id: str
    run_id: str
    thread_id: str | None
    user_id: str | None
    tenant_id: str | None
    capabilities: Any
    metadata: Mapping[str, Any] = field(default_factory=dict)
    behavior: None = None

    def require_capability(self, key: Any) -> Any:
        return self.capabilities.require(key)


class HostedGuard:
    """A guard with the hooks and policy providers of its harness. A harness that has no app mounts nothing.

    Those are async, so a blocking call that has any to ask goes through `run_sync`. Any other stays on its own thread.
    """

    def __init__(self, core: GuardCore, runs: RunManager, run_sync: Callable[[Coroutine[Any, Any, Any]], Any]) -> None:
        self.core, self._run_sync = core, run_sync
        self._services, self._composer = runs.services, runs.services.composer
        self.telemetry = self._composer.telemetry
        self.question: StepRecord | None = None
        # Set once it is open and no hook has refused. `_view` is the first that was mounted, on whichever loop.
        self._opened_by: int | None = None
        self._view: MountedView | None = None
        self._leases: LoopLocal[list[ViewLease]] = LoopLocal(list)

    def open(self) -> None:
        if self._must_open():
            if self._has_app():
                self._run_sync(self.aopen())
            else:
                self.core.open()
                self._opened_by = os.getpid()

    async def aopen(self) -> None:
        if not self._must_open():
            return
        if has_app := self._has_app():
            await self._composer.publish_pending(self.core.identity.agent)
        await self.core.aopen()
        if has_app:
            try:
                view = await self._mounted()
                await self._services.known_secrets.save()
                await view.hooks.before_run(self._context(view))
            except BaseException as error:
                await self.aclose(error)
                raise
            self._view = view
        self._opened_by = os.getpid()

    def authorize(
        self, tool: GuardTool, arguments: Mapping[str, Any], call_id: str | None, wait: float
    ) -> GuardDecision:
        self.open()
        if self._asks_app:
            decision: GuardDecision = self._run_sync(self.aauthorize(tool, arguments, call_id, wait))
            return decision
        return self.core.authorize(tool, arguments, call_id=call_id, wait=wait, app=self._view)

    async def aauthorize(
        self, tool: GuardTool, arguments: Mapping[str, Any], call_id: str | None, wait: float
    ) -> GuardDecision:
        await self.aopen()
        if self._asks_app and self._is_coalition:
            member = await self._composer.store.call(self.core.caller_of, tool.name)
            view = await self._mounted(member)
            return await self.core.aauthorize(tool, arguments, call_id=call_id, wait=wait, app=view, member=member)
        app = await self._mounted() if self._asks_app else self._view
        return await self.core.aauthorize(tool, arguments, call_id=call_id, wait=wait, app=app)

    def complete(self, call: str | GuardDecision, end: ToolEnd) -> GuardDecision:
        if self._asks_app and not self.core.identity.closed:
            decision: GuardDecision = self._run_sync(self.acomplete(call, end))
            return decision
        return self.core.complete(call, end)

    async def acomplete(self, call: str | GuardDecision, end: ToolEnd) -> GuardDecision:
        apps = {}
        if self._asks_app and not self.core.identity.closed:
            call_id = call.call_id if isinstance(call, GuardDecision) else str(call)
            name = await self._composer.store.call(self.core.maker_of, call_id) if self._is_coalition else None
            apps[name or self.core.identity.agent] = await self._mounted(name)
        return await self.core.acomplete(call, end, apps=apps)

    def winning_steps(self) -> list[str]:
        self.open()
        return self.core.winning_steps()

    async def awinning_steps(self) -> list[str]:
        await self.aopen()
        return await asyncio.to_thread(self.core.winning_steps)

    def close(self, error: BaseException | None) -> None:
        if self._view is not None:
            self._run_sync(self.aclose(error))
        elif self._is_ours_to_close():
            # The caller's own error says more than a store that is down. The lease then runs out.
            with suppress(*([] if error is None else [StoreError])):
                self.question = self.core.close(error)

    async def aclose(self, error: BaseException | None) -> None:
        if not self._is_ours_to_close():
            return
        try:
            with suppress(*([] if error is None else [StoreError])):
                self.question = await self.core.aclose(error)
        except BaseException as failure:
            error = failure
            raise
        finally:
            if self._view is not None and self._view.hooks:
                view = await self._mounted()
                await view.hooks.after_run(self._context(view), None, error)
            for loop, leases in self._leases.all().items():
                while leases and loop is asyncio.get_running_loop():
                    await leases.pop().release()
                # Another loop may be blocked in this very `close`, so nothing waits for it.
                while leases:
                    asyncio.run_coroutine_threadsafe(leases.pop().release(), loop)

    def _must_open(self) -> bool:
        self.core.identity.require_open()
        return self._opened_by is None

    def _is_ours_to_close(self) -> bool:
        """A forked child that leaves the `with` block must not end its parent's guard."""
        was_closed = self.core.identity.closed
        self.core.let_go()
        return not was_closed and self._opened_by in (None, os.getpid())

    def _has_app(self) -> bool:
        composer = self._composer
        return bool(composer.pending or composer.catalog.host or composer.catalog.types or composer.catalog.unstored)

    @property
    def _asks_app(self) -> bool:
        return self._view is not None and bool(self._is_coalition or self._view.hooks or self._view.policies)

    @property
    def _is_coalition(self) -> bool:
        return (pin := self.core.identity.pin) is not None and pin.team is not None

    async def _mounted(self, member: str | None = None) -> MountedView:
        """The plugins of the agent or the member on the running event loop, which stay open until the guard closes.

        A coalition's own are the root scope's.
        """
        leases, pin = self._leases.get(), self.core.identity.pin
        assert pin is not None
        name = member if self._is_coalition else pin.name
        if (lease := next((each for each in leases if each.agent == name), None)) is None:
            await self._composer.publish_pending(pin.name)
            leases.append(lease := await self._composer.acquire(pin.generation, name))
        return lease.view

    def _context(self, view: MountedView) -> GuardContext:
        guard = self.core.identity
        assert guard.pin is not None and guard.run_id is not None
        return GuardContext(
            agent=guard.agent,
            agent_revision=guard.pin.revision,
            agent_identity=guard.pin.identity,
            generation_id=guard.pin.generation_id,
            run_id=guard.run_id,
            thread_id=guard.thread_id,
            user_id=guard.situation.user,
            tenant_id=guard.situation.tenant,
            capabilities=view.capabilities,
        )


class _GuardBase:
    """What the two forms of a guard share."""

    def __init__(self, hosted: HostedGuard) -> None:
        self._hosted, self._identity = hosted, hosted.core.identity
        self.agent = self._identity.agent
        self.run_id = self._identity.run_id
        # A guard that was given no thread has one of its own, named after it.
        self.thread_id = self._identity.thread

    @property
    def revision(self) -> str | None:
        """None until it opens."""
        return None if self._identity.pin is None else self._identity.pin.revision

    @property
    def question(self) -> StepRecord | None:
        """What a person is asked, if the guard has closed with a shield unmet."""
        return self._hosted.question

    def wrap(self, function: Callable[P, T], /, **options: Unpack[WrapOptions]) -> Callable[P, T]:
        """A function like this one, sync or async, that runs it only if the call is allowed, and stores how it ended.

        It raises `CallDenied` or `CallWaiting` otherwise.
        """
        wrapper: Callable[P, T] = GuardedFunction(self._hosted, function, **options).wrapper()
        return wrapper

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.run_id} of {self.agent} on thread {self.thread_id}>"


class SyncGuard(_GuardBase):
    """Judges the calls of one agent on one thread. Its methods block; `async with` gives an `AsyncGuard`."""

    def said(self, text: Any) -> None:
        """Records what the user wrote, for rules that read `said()`."""
        self._hosted.open()
        self._hosted.core.said(text)

    def authorize(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        wait: float = 0,
        timeout: float | None = None,
    ) -> GuardDecision:
        """Judges a call, and waits up to `wait` seconds for a person. One that is allowed must be completed."""
        return self._hosted.authorize(GuardTool(tool, timeout=timeout), _given(arguments), call_id, wait)

    def complete(
        self,
        call_id: str | GuardDecision,
        result: Any = None,
        *,
        error: str | BaseException | None = None,
        facts: Mapping[str, bool | float] | None = None,
    ) -> GuardDecision:
        """Stores what an allowed call returned, or its error. Any guard of the agent on the thread may do so."""
        return self._hosted.complete(call_id, _end(result, error, facts))

    def winning_steps(self) -> list[str]:
        """The tools that a coalition can call now and still force its goal, nearest the goal first."""
        return self._hosted.winning_steps()

    def close(self) -> None:
        self._hosted.close(None)

    def __enter__(self) -> Self:
        self._hosted.open()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._hosted.close(error)

    async def __aenter__(self) -> "AsyncGuard":
        await self._hosted.aopen()
        return AsyncGuard(self._hosted)

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        await self._hosted.aclose(error)


class AsyncGuard(_GuardBase):
    """A `SyncGuard` whose `said`, `authorize`, `complete` and `winning_steps` are awaited."""

    async def winning_steps(self) -> list[str]:
        return await self._hosted.awinning_steps()

    async def said(self, text: Any) -> None:
        await self._hosted.aopen()
        await self._hosted.core.asaid(text)

    async def authorize(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        *,
        call_id: str | None = None,
        wait: float = 0,
        timeout: float | None = None,
    ) -> GuardDecision:
        return await self._hosted.aauthorize(GuardTool(tool, timeout=timeout), _given(arguments), call_id, wait)

    async def complete(
        self,
        call_id: str | GuardDecision,
        result: Any = None,
        *,
        error: str | BaseException | None = None,
        facts: Mapping[str, bool | float] | None = None,
    ) -> GuardDecision:
        return await self._hosted.acomplete(call_id, _end(result, error, facts))


def _given(arguments: Mapping[str, Any] | None) -> Mapping[str, Any]:
    return {} if arguments is None else arguments


def _end(result: Any, error: str | BaseException | None, facts: Mapping[str, bool | float] | None) -> ToolEnd:
    if error is None:
        if facts is not None and isinstance(result, Outcome):
            raise BadInput("give the facts in the Outcome or as facts=, not both")
        return ToolReturn(result, facts={} if facts is None else facts)
    if result is not None or facts:
        raise BadInput("a call that ended with an error has no result and no facts")
    return ToolRaised(error) if isinstance(error, BaseException) else ToolReturn(str(error), failed=True)
