"""Hooks: users' callbacks before and after tool calls and runs.

Before-hooks run from the outermost scope inward, and after-hooks in the opposite order.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

from cc2.errors import InvalidSpec, Refused
from cc2.runtime.observability import Telemetry

from .awaiting import maybe_await

HookPoint: TypeAlias = Literal["before_tool", "after_tool", "before_run", "after_run"]


class HookRefused(Refused):
    """A before-hook raised or returned False, so the call or run does not go ahead."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """A proposed call, as hooks and policy providers see it."""

    tool: str
    arguments: Mapping[str, Any] = field(repr=False)
    call_id: str
    agent: str
    revision: str | None
    run_id: str
    generation_id: str
    thread_id: str | None = None
    user_id: str | None = None
    tenant_id: str | None = None
    permissions: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolOutcome:
    """How a call ended, as `after_tool` hooks see it."""

    status: str
    result: Any = None
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Hook:
    """One callback at one hook point. `owner` is the plugin entry that added it."""

    point: HookPoint
    function: Callable[..., Any]
    owner: str

    def __post_init__(self) -> None:
        if self.point not in get_args(HookPoint):
            raise InvalidSpec(f"there is no hook point {self.point!r}: use one of {', '.join(get_args(HookPoint))}")
        if not callable(self.function):
            raise InvalidSpec(f"a {self.point} hook must be a function, not a {type(self.function).__name__}")


class Hooks:
    """The hooks that one scope sees, outermost first."""

    __slots__ = ("_at", "_telemetry")

    def __init__(self, hooks: Iterable[Hook], telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._at: dict[HookPoint, list[Hook]] = {}
        for hook in hooks:
            self._at.setdefault(hook.point, []).append(hook)

    def __bool__(self) -> bool:
        return bool(self._at)

    async def before_tool(self, call: ToolCall, *, copy: Callable[[Any], Any] | None = None) -> ToolCall:
        """Runs the hooks. Each returns None to accept the call, a mapping of new arguments, or False to refuse."""
        for hook in self._at.get("before_tool", ()):
            # Each gets a copy, so that only what it returns can change the call.
            answer = await self._before(hook, replace(call, arguments=(copy or copy_containers)(dict(call.arguments))))
            if isinstance(answer, Mapping):
                call = replace(call, arguments=copy_containers(dict(answer)))
        return call

    async def after_tool(self, call: ToolCall, outcome: ToolOutcome) -> None:
        await self._after("after_tool", call, outcome)

    async def before_run(self, context: object) -> None:
        for hook in self._at.get("before_run", ()):
            await self._before(hook, context)

    async def after_run(self, context: object, result: object, error: BaseException | None) -> None:
        await self._after("after_run", context, result, error)

    async def _before(self, hook: Hook, subject: object) -> object:
        refusal = f"the {hook.point} hook of {hook.owner} refused"
        try:
            answer = await maybe_await(hook.function(subject))
        except Exception as error:
            raise HookRefused(f"{refusal}: {self._telemetry.redactor.error(error)}") from None
        if answer is False:
            raise HookRefused(refusal)
        return answer

    async def _after(self, point: HookPoint, *arguments: object) -> None:
        for hook in reversed(self._at.get(point, ())):
            try:
                await maybe_await(hook.function(*arguments))
            except Exception as error:
                cause = self._telemetry.redactor.error(error)
                self._telemetry.warn("hook.failed", f"the {point} hook of {hook.owner} failed: {cause}")


def copy_containers(value: Any) -> Any:
    """Copies nested dicts and lists. Any other object is shared."""
    if type(value) is dict:
        return {key: copy_containers(item) for key, item in value.items()}
    return [copy_containers(item) for item in value] if type(value) is list else value
