"""Steps 1 and 2 of a guard's call. They run users' code, and so come before its transaction."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cc2.compiler.model import EMIT_EVENT
from cc2.errors import BadInput
from cc2.runtime.calls import (
    DEFAULT_TIMEOUT_SECONDS,
    Actor,
    Caller,
    CallRequest,
    CheckedCall,
    Hooks,
    MountedTool,
    PolicyDecision,
    PolicyProvider,
    Precheck,
    PrecheckDenied,
    SecretMasker,
    StepRecord,
    ThreadHistory,
    ToolCall,
    ToolPolicy,
    refuse_coerced,
)
from cc2.runtime.composition import MountedView
from cc2.runtime.observability import Telemetry

from ..lifecycle import checked_name
from ..nesting import RunOwners
from ..pins import Pin
from .services import GuardIdentity

_NO_HOOKS = Hooks((), Telemetry())
_NO_POLICY = ToolPolicy()


@dataclass(frozen=True, slots=True)
class GuardTool:
    """A tool that a guard's caller runs itself.

    `validate` gives the arguments that the tool will get, defaults included, or raises. `args_schema` is a JSON Schema
    or a Pydantic model. `describe_arguments` makes a fuller one, when a call has to wait. `timeout` is in seconds.
    `run_by_cc2` says that `wrap` or the gateway runs it, whose callers may retry a call and have no id to give.
    """

    name: str
    validate: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    args_schema: Any = None
    timeout: float | None = None
    run_by_cc2: bool = False
    describe_arguments: Callable[[], Any] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise BadInput(f"a tool is named by text, not by a {type(self.name).__name__}")
        if self.timeout is not None and not (isinstance(self.timeout, int | float) and 0 < self.timeout < 1e9):
            raise BadInput(f"a timeout is a number of seconds above 0, not {self.timeout!r}")


class AskedCall(NamedTuple):
    """What a caller asks a guard for. `call_id` is a new one if the caller gave none, which `has_id` says."""

    tool: GuardTool
    arguments: Mapping[str, Any]
    call_id: str
    has_id: bool
    # When it came, by the store's clock.
    at: float
    # The owners of the run whose tool or node asks, which need not be the one that opened the guard.
    inside: RunOwners
    # The member of a coalition whose hooks and policies the caller has brought.
    member: str | None = None


class PendingCall(NamedTuple):
    """A call that is to be checked: its step, new or stored, the pin to check it on, and the thread's secrets.

    `member` makes the call, in a coalition. If it is `too_early` to tell whether it is a retry, ask again soon.
    """

    step: StepRecord
    pin: Pin
    secrets: Sequence[Any] = ()
    member: Actor | None = None
    too_early: bool = False

    @property
    def actor(self) -> Actor:
        return self.member or self.pin.actor()


class PrecheckedCall(NamedTuple):
    """A call after steps 1 and 2, with the secrets that those have found, and its time limit in seconds.

    `mounted` has the ids of the plugin entries that have had their say.
    """

    pending: PendingCall
    request: CallRequest
    outcome: CheckedCall | PrecheckDenied
    secrets: Sequence[Any]
    timeout: float
    mounted: Sequence[str]


class GuardPrecheck:
    """The checks of one call, with the hooks, policy providers and tools' policies of the host's `app`, if any.

    It is the call's `Toolbox` too. A guard's tools are the caller's own, so the program says which may be called.
    """

    def __init__(
        self,
        guard: GuardIdentity,
        asked: AskedCall,
        pending: PendingCall,
        app: MountedView | None,
        telemetry: Telemetry,
    ) -> None:
        tool, pin = asked.tool, pending.pin
        self._asked, self._pending, self._app = asked, pending, app
        self.hooks = _NO_HOOKS if app is None else app.hooks
        self.policies: Sequence[PolicyProvider] = () if app is None else app.policies
        installed = None if app is None else app.tools.get(tool.name)
        policy = _NO_POLICY if installed is None else installed.policy
        self._timeout = tool.timeout or policy.timeout_seconds or DEFAULT_TIMEOUT_SECONDS
        described: Any = tool
        mounted = MountedTool(name=tool.name, policy=policy, owner="", parameters=None, tool=described)
        visible = pin.visible_tools.get(pending.step.actor)
        self.tools = {tool.name: mounted} if visible is None or tool.name in visible else {}
        self._masker = SecretMasker(telemetry.redactor, pending.secrets, pin.secret_inputs)
        caller = Caller(
            run_id=guard.run_id or pending.step.run,
            thread_id=guard.thread_id,
            generation_id=pin.generation_id,
            actor=lambda _: pending.actor,
            situation=guard.situation,
            # These steps read no history.
            history=ThreadHistory(pin),
            masker=self._masker,
        )
        call_id, member = pending.step.call_id, pending.step.actor if pin.team else None
        self._request = CallRequest(
            id=call_id, tool=tool.name, arguments=asked.arguments, validate=self._validate, actor=member
        )
        self._precheck = Precheck(caller, self, self._request, pending.step)

    def check(self) -> PrecheckedCall:
        """For an app with no hook and no policy provider."""
        assert not (self.hooks or self.policies)
        try:
            self._precheck.validate()
            return self._checked(self._precheck.without_host())
        except PrecheckDenied as denied:
            return self._checked(denied)

    async def acheck(self) -> PrecheckedCall:
        try:
            self._precheck.validate()
            return self._checked(await self._precheck.consult_host())
        except PrecheckDenied as denied:
            return self._checked(denied)

    def why_absent(self, actor: str, tool: str) -> str:
        return f"{actor} may not call {tool}, which a `view tools:` leaves out"

    async def authorize(self, call: ToolCall) -> PolicyDecision:
        assert self._app is not None
        return await self._app.authorize(call)

    def _validate(self, arguments: dict[str, Any]) -> Mapping[str, Any]:
        tool = self._asked.tool
        # Every plan allows this name, for its behaviors' sake.
        if tool.name == EMIT_EVENT:
            raise ValueError("only a step of a behavior can emit an event")
        # The step would be stored under another name than the one that was judged.
        checked_name("a tool's name", tool.name)
        if tool.validate is None:
            return arguments
        values = tool.validate(dict(arguments))
        refuse_coerced(self._pending.actor.gate.plan, tool.name, arguments, values)
        return values

    def _checked(self, outcome: CheckedCall | PrecheckDenied) -> PrecheckedCall:
        mounted = () if self._app is None else self._app.entries
        return PrecheckedCall(self._pending, self._request, outcome, self._masker.met, self._timeout, mounted)
