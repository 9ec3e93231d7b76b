"""The checks that come before the plan: visibility, validation, before-hooks and the host's policy."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

from cc2.compiler.model.plans import EMIT_EVENT

from ..composition import hooks
from ..composition.tools import ToolPolicy
from ..composition.view import MountedView
from .calls import ToolCall
from .keeping import MAX_STORED_BYTES, dumps, jsonable
from .records import Step
from .ticket import Ticket

_NO_POLICY = ToolPolicy()


class Barred(Exception):
    def __init__(self, gate: str, why: str, shown: Mapping[str, Any]) -> None:
        super().__init__(why)
        self.gate, self.why, self.shown = gate, why, shown


class Screened(NamedTuple):
    """`arguments` are the very ones that the tool will get. `asks` is why the host wants a person to approve."""

    arguments: Mapping[str, Any]
    shown: dict[str, Any]
    defaults: dict[str, Any]
    policy: ToolPolicy
    asks: str | None


class Screen:
    """A step that has been here before brings its reviewer's edits, and the defaults that it was shown with."""

    def __init__(self, ticket: Ticket, view: MountedView, call: ToolCall, step: Step) -> None:
        self._ticket, self._view, self._call, self._step = ticket, view, call, step
        self._secret = ticket.pin.actor(call.actor).secret_arguments(call.tool)
        self._shown: dict[str, Any] = {}

    async def run(self) -> Screened:
        view, call, kept = self._view, self._call, self._step.kept
        proposed = self._proposed()
        mounted = view.tools.get(call.tool)
        if mounted is None and call.tool != EMIT_EVENT:
            raise self._barred("visibility", f"{self._step.actor} has no tool named {self._step.tool}")
        policy = _NO_POLICY if mounted is None else mounted.policy
        if "left_out" in kept:
            proposed = self._less_left_out(proposed)
        arguments = self._validated(proposed)
        if "defaults" in kept:
            arguments = self._with_earlier_defaults(proposed, arguments)
        defaults = {}
        for name, item in self._shown.items():
            if name not in proposed and item == jsonable(arguments[name]):
                defaults[name] = item
        if view.hooks:
            arguments = await self._hooked(arguments, policy)
        asks = f"every call of {call.tool} needs approval" if policy.approval_required else None
        if view.policies:
            decision = await view.authorize(self.as_hooks_see_it(arguments, policy))
            if not decision.allowed:
                raise self._barred("policy", decision.reason)
            if decision.needs_approval:
                asks = self._ticket.masks.text(decision.reason or "the policy provider wants it approved")
        return Screened(arguments, self._shown, defaults, policy, asks)

    def _proposed(self) -> dict[str, Any]:
        given, kept = self._call.arguments, self._step.kept
        if not isinstance(given, (dict, Mapping)) or not all(map(isinstance, given, repeat(str))):
            raise self._barred("validation", "its arguments must be a map from names to values")
        return self._show({**given, **kept.get("edits", {})})

    def _less_left_out(self, proposed: dict[str, Any]) -> dict[str, Any]:
        """Drops each argument that the reviewer left out and that the tool can do without."""
        for dropped in self._step.kept["left_out"]:
            fewer = self._show({name: item for name, item in proposed.items() if name != dropped})
            with suppress(Barred):
                self._validated(fewer)
                proposed = fewer
        return proposed

    def _show(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Notes how the arguments will be stored, and gives a copy that nobody else can change."""
        masks = self._ticket.masks
        masks.learn(arguments, self._secret)
        try:
            shown = masks.shown(jsonable(arguments), self._secret)
        except Exception as error:
            raise self._barred("size", f"its arguments cannot be stored ({masks.error(error)})") from None
        if (size := len(dumps(shown))) > MAX_STORED_BYTES:
            raise self._barred("size", f"its arguments take {size:,} bytes, and the limit is {MAX_STORED_BYTES:,}")
        self._shown = shown
        copy: dict[str, Any] = hooks.copied(arguments)
        return copy

    def _validated(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if self._call.validate is None:
            return arguments
        try:
            validated = self._call.validate(arguments)
        except Exception as error:
            raise self._barred("validation", f"its arguments are invalid: {self._ticket.masks.error(error)}") from None
        return self._show(validated)

    def _with_earlier_defaults(self, proposed: dict[str, Any], arguments: dict[str, Any]) -> dict[str, Any]:
        """A default such as a fresh id must stay the one that the reviewer saw."""
        earlier = self._step.kept["defaults"]
        moved = {name: item for name, item in earlier.items() if name not in proposed and self._shown.get(name) != item}
        return self._validated(proposed | moved) if moved else arguments

    async def _hooked(self, arguments: dict[str, Any], policy: ToolPolicy) -> dict[str, Any]:
        try:
            changed = await self._view.hooks.before_tool(self.as_hooks_see_it(arguments, policy))
        except Exception as error:
            raise self._barred("hook", str(error)) from None
        return arguments if changed.arguments is arguments else self._validated(self._show(changed.arguments))

    def as_hooks_see_it(self, arguments: Mapping[str, Any], policy: ToolPolicy) -> hooks.ToolCall:
        ticket = self._ticket
        return hooks.ToolCall(
            tool=self._call.tool,
            arguments=arguments,
            call_id=self._call.id,
            agent=self._step.actor,
            revision=self._step.revision or None,
            run_id=ticket.run_id,
            generation_id=ticket.pin.generation_id,
            thread_id=ticket.thread_id,
            user_id=ticket.situation.user,
            tenant_id=ticket.situation.tenant,
            permissions=policy.permissions,
        )

    def _barred(self, gate: str, why: str) -> Barred:
        return Barred(gate, self._ticket.masks.text(why), self._shown)
