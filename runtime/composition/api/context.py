"""The context that a plugin's setup function receives, and the tasks and clean-ups that it registers."""

import asyncio
from collections.abc import Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, AbstractContextManager, suppress
from functools import partial
from types import MappingProxyType
from typing import Any, TypeVar

from cc2.errors import InvalidSpec
from cc2.runtime.calls import Hook, HookPoint, MountedTool, ToolPolicy, as_tool, maybe_await, parameters_of
from cc2.runtime.observability import Telemetry

from .errors import CapabilityUnavailable
from .manifest import PluginInfo
from .secrets import SecretReader

CLEANUP_SECONDS = 30

T = TypeVar("T")


class PluginLifetime:
    """The background tasks and clean-ups of one plugin instance."""

    def __init__(self, owner: str, telemetry: Telemetry) -> None:
        self.owner = owner
        self.cleanups: list[Callable[[], object]] = []
        self.setting_up = True
        self.closed = False
        self._telemetry = telemetry
        self._tasks: set[asyncio.Task[Any]] = set()

    def check_setting_up(self, action: str) -> None:
        if not self.setting_up:
            raise InvalidSpec(f"{self.owner} can {action} only while it is being set up")

    def start(self, work: Coroutine[Any, Any, T], name: str | None) -> asyncio.Task[T]:
        if self.closed:
            work.close()
            raise InvalidSpec(f"{self.owner} is closed and can start no task")
        task = asyncio.create_task(work, name=name or self.owner)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def close(self) -> None:
        """Cancels the tasks first, since they may use what the clean-ups close. Failures are logged, not raised."""
        self.setting_up, self.closed = False, True
        for task in self._tasks:
            task.cancel()
        if self._tasks and (await asyncio.wait(self._tasks, timeout=CLEANUP_SECONDS))[1]:
            self._report("task", TimeoutError(f"it did not stop within {CLEANUP_SECONDS} s of being cancelled"))
        while self.cleanups:
            try:
                async with asyncio.timeout(CLEANUP_SECONDS):
                    await maybe_await(self.cleanups.pop()())
            except (Exception, asyncio.CancelledError) as error:
                # A clean-up that awaits a task which was just cancelled raises CancelledError too.
                self._report("clean-up", error)

    def _finished(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._report("task", error)

    def _report(self, what: str, error: BaseException) -> None:
        message = f"a {what} of {self.owner} failed: {self._telemetry.redactor.error(error)}"
        self._telemetry.warn("plugin.failed", message, entry=self.owner)


class ToolRegistry:
    """The tools that a plugin registers, as `context.tools`."""

    def __init__(self, lifetime: PluginLifetime) -> None:
        self.registered: dict[str, MountedTool] = {}
        self._lifetime = lifetime

    def register(self, tool: T, policy: ToolPolicy | None = None, *, name: str | None = None) -> T:
        """Takes a tool or a plain function and returns it, so that it also serves as a decorator."""
        self._lifetime.check_setting_up("register tools")
        made = as_tool(tool, name)
        if made.name in self.registered:
            raise InvalidSpec(f"the tool {made.name} is registered twice")
        if not isinstance(policy, ToolPolicy | None):
            raise InvalidSpec(f"the policy of {made.name} must be a ToolPolicy, not a {type(policy).__name__}")
        self.registered[made.name] = MountedTool(
            name=made.name,
            tool=made,
            policy=policy or ToolPolicy(),
            owner=self._lifetime.owner,
            parameters=parameters_of(made),
        )
        return tool


class HookRegistry:
    """The hooks that a plugin adds, as `context.hooks`."""

    def __init__(self, lifetime: PluginLifetime) -> None:
        self.registered: list[Hook] = []
        self._lifetime = lifetime

    def add(self, point: HookPoint, function: Callable[..., Any]) -> None:
        self._lifetime.check_setting_up("add hooks")
        self.registered.append(Hook(point, function, self._lifetime.owner))


class PluginContext:
    """The argument of a plugin's setup function: its config, what it requires, and ways to register things.

    `config` has its secrets filled in. What is registered here is visible in the plugin's scope and below.
    """

    def __init__(
        self,
        *,
        info: PluginInfo,
        config: Mapping[str, Any],
        available: Mapping[str, object],
        secrets: SecretReader,
        lifetime: PluginLifetime,
    ) -> None:
        self.entry_id = lifetime.owner
        self.config: Mapping[str, Any] = MappingProxyType(config)
        self.tools = ToolRegistry(lifetime)
        self.hooks = HookRegistry(lifetime)
        self.provided: dict[str, object] = {}
        self.secrets_read: dict[str, str] = {}
        self._info = info
        self._available = available
        self._secrets = secrets
        self._lifetime = lifetime

    def require(self, key: str) -> Any:
        if (value := self.get(key)) is None and key not in self._available:
            raise CapabilityUnavailable(f"nothing provides the optional capability {key}; ask with get() instead")
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if key not in self._info.requires and key not in self._info.optional:
            raise CapabilityUnavailable(f"plugin {self._info.name} must list {key} in `requires` or `optional`")
        return self._available.get(key, default)

    def provide(self, key: str, value: object) -> None:
        self._lifetime.check_setting_up("provide capabilities")
        if key not in self._info.provides:
            raise InvalidSpec(f"plugin {self._info.name} must list {key} in `provides`")
        self.provided[str(key)] = value

    async def secret(self, name: str) -> str:
        """Reads a secret. One that is read during setup counts as config: a new value rebuilds the plugin."""
        value = await self._secrets.read(name)
        if self._lifetime.setting_up:
            self.secrets_read[name] = value
        return value

    def create_task(self, work: Coroutine[Any, Any, T], *, name: str | None = None) -> asyncio.Task[T]:
        """Starts a task, which is cancelled and awaited when the plugin closes."""
        return self._lifetime.start(work, name)

    def cleanup(self, function: Callable[..., object], /, *arguments: object) -> None:
        """Registers a clean-up, which may be async. Clean-ups run once, last first, even if one fails."""
        if not callable(function):
            raise InvalidSpec(f"a clean-up must be a function, not a {type(function).__name__}")
        self._lifetime.cleanups.append(partial(function, *arguments))

    async def enter(self, manager: AbstractContextManager[T] | AbstractAsyncContextManager[T]) -> T:
        """Enters a context manager, and leaves it when the plugin closes."""
        if isinstance(manager, AbstractAsyncContextManager):
            return await self._enter_in_task(manager)
        value = manager.__enter__()
        self.cleanup(manager.__exit__, None, None, None)
        return value

    async def _enter_in_task(self, manager: AbstractAsyncContextManager[T]) -> T:
        # Task groups and cancel scopes must be left by the task that entered them, and any task may close a plugin.
        entered: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        closing = asyncio.Event()

        async def hold() -> None:
            async with manager as value:
                entered.set_result(value)
                await _wait_to_close(closing)

        async def leave() -> None:
            closing.set()
            await holder

        holder = asyncio.create_task(hold(), name=self.entry_id)
        try:
            await asyncio.wait((holder, entered), return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            holder.cancel()
            raise
        if not entered.done():
            await holder
        self.cleanup(leave)
        return entered.result()


async def _wait_to_close(closing: asyncio.Event) -> None:
    """Waits for the event, even when `asyncio.run` ends and cancels every task, so that plugins still close in order.

    Any other cancellation comes from a task group that the waiting task is in, and ends the wait.
    """
    waiter = asyncio.create_task(closing.wait())
    try:
        await asyncio.wait([waiter])
    except asyncio.CancelledError:
        if not waiter.cancelling():
            raise
        if (task := asyncio.current_task()) is not None:
            task.uncancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(CLEANUP_SECONDS):
                await closing.wait()
    finally:
        waiter.cancel()
