"""The checks that come before the plan: visibility, validation, before-hooks and the host's policy."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any, NamedTuple

from cc2.compiler.model.plans import EMIT_EVENT

from ..composition.mount.view import MountedView
from ..observability.redaction import MASK
from ..runs.lifecycle.acquire import RunClaim
from ..runs.stored.records import StepRecord
from .extensions import hooks
from .extensions.tools import ToolPolicy
from .requests import CallRequest
from .values.edits import altered, normalized, restore_defaults, types_in
from .values.forms import NoJsonForm, detached, form_of, same_form
from .values.identity import stable_form
from .values.masking import replaced
from .values.storable import MAX_STORED_BYTES, dumps

_NO_POLICY = ToolPolicy()


class PrecheckDenied(Exception):
    def __init__(self, gate: str, why: str, shown: Mapping[str, Any]) -> None:
        super().__init__(why)
        self.gate, self.why, self.shown = gate, why, shown


class CheckedCall(NamedTuple):
    """`arguments` are the very objects that the tool will get, `form` is their JSON form, and `shown` is that, masked.

    `secrets` are the texts in the form that the tool takes as Pydantic's secret types. `as_before` says that the
    arguments are what the step held already. `kept` is what to store with the step.
    `asks` is why a person must approve, whatever the plan says.
    """

    arguments: Mapping[str, Any]
    form: dict[str, Any]
    shown: dict[str, Any]
    secrets: list[str]
    as_before: bool
    kept: dict[str, Any]
    policy: ToolPolicy
    asks: str | None


class Precheck:
    """A step that has been here before brings its reviewer's edits, and the defaults that it was shown with.

    Edits and hooks change the proposed arguments, and those are validated anew. No validator gets its own output.
    """

    def __init__(self, ticket: RunClaim, view: MountedView, call: CallRequest, step: StepRecord) -> None:
        self._ticket, self._view, self._call, self._step = ticket, view, call, step
        secret = ticket.pin.actor(call.actor).secret_arguments(call.tool)
        self._secret = [key for name in secret for key in self._keys(name)]
        self._shown: dict[str, Any] = {}
        self._form: dict[str, Any] = {}
        self._secrets: list[str] = []

    async def run(self) -> CheckedCall:
        view, call, kept = self._view, self._call, self._step.kept
        proposed = self._proposed()
        written = self._shown
        mounted = view.tools.get(call.tool)
        if mounted is None and call.tool != EMIT_EVENT:
            raise self._barred("visibility", view.why_absent(self._step.actor, self._step.tool))
        policy = _NO_POLICY if mounted is None else mounted.policy
        if "left_out" in kept:
            proposed = self._less_left_out(proposed)
        arguments = self._validated(proposed)
        defaulted = [name for name in self._form if not self._gives(proposed, name)]
        if earlier := kept.get("defaults"):
            proposed, arguments = self._with_defaults(proposed, arguments, earlier)
        defaults = {name: self._form[name] for name in defaulted if self._is_in_clear(name)}
        if view.hooks:
            proposed, arguments = await self._hooked(proposed, arguments, policy)
        if self._step.version:
            self._restore_inner_defaults(proposed, arguments)
        if masked := [name for name in self._secret if MASK in dumps(self._form.get(name))]:
            raise self._barred("validation", f"{masked[0]} holds the mask of a secret, and not the secret")
        asks = await self._authorized(arguments, policy)
        return self._screened(arguments, written, defaults, policy, asks)

    def _screened(
        self,
        arguments: dict[str, Any],
        written: dict[str, Any],
        defaults: dict[str, Any],
        policy: ToolPolicy,
        asks: str | None,
    ) -> CheckedCall:
        step, shown = self._step, self._shown
        types = types_in({name: arguments[name] for name in self._form if self._is_in_clear(name)}) or {}
        rewritten = [
            name
            for name, item in normalized(written, types).items()
            if name in shown and altered(item, shown[name], losses=False)
        ]
        # An argument that the reviewer left out may come back, as long as it is as they saw it.
        restored = {name: item for name, item in step.kept.get("left_out", {}).items() if name in shown}
        seen = normalized(restored | dict(step.arguments), types)
        edits = {name: seen[name] for name in step.kept.get("edits", ()) if name in seen}
        if step.state == "approved" and altered(edits, shown, losses=True):
            asks = "the tool's validators or a hook changed what the reviewer approved"
        kept = {"defaults": defaults, "types": types, "rewritten": rewritten}
        as_before = step.version > 0 and stable_form(seen) == stable_form(shown)
        return CheckedCall(arguments, self._form, shown, self._secrets, as_before, kept, policy, asks)

    def _keys(self, name: str) -> list[str]:
        return [*self._call.aliases.get(name, ()), name]

    def _gives(self, proposed: Mapping[str, Any], name: str) -> bool:
        return name in proposed or any(alias in proposed for alias in self._call.aliases.get(name, ()))

    def _is_in_clear(self, name: str) -> bool:
        return name in self._form and name in self._shown and self._shown[name] == self._form[name]

    def _changed(
        self, proposed: Mapping[str, Any], changes: Mapping[str, Any], dropped: Collection[str] = ()
    ) -> dict[str, Any]:
        """Changes name an argument as its form does, while the caller may have used an alias."""
        gone = {key for name in (*dropped, *changes) for key in self._keys(name)}
        placed = {next((key for key in self._keys(name) if key in proposed), name): changes[name] for name in changes}
        return {key: item for key, item in proposed.items() if key in placed or key not in gone} | placed

    def _proposed(self) -> dict[str, Any]:
        given, edits = self._call.arguments, self._step.kept.get("edits")
        if not isinstance(given, (dict, Mapping)) or not all(map(isinstance, given, repeat(str))):
            raise self._barred("validation", "its arguments must be a map from names to values")
        proposed = self._changed(given, edits) if edits else dict(given)
        # Validation may yet make data of what has no form, so for now that is only left out of the record.
        self._show(proposed, optional=proposed)
        return proposed

    def _less_left_out(self, proposed: dict[str, Any]) -> dict[str, Any]:
        """Drops each argument that the reviewer left out and that the tool can do without."""
        shown = self._shown
        for dropped in self._step.kept["left_out"]:
            fewer = self._changed(proposed, {}, [dropped])
            with suppress(PrecheckDenied):
                self._validated(fewer)
                proposed = fewer
        self._shown = shown
        return proposed

    def _show(self, arguments: Mapping[str, Any], *, optional: Collection[str]) -> None:
        """Notes the form of the arguments, and how it will be stored. Those in `optional` may lack one."""
        masks = self._ticket.masks
        masks.learn(arguments, self._secret)
        try:
            form = form_of(arguments, optional)
        except NoJsonForm as error:
            raise self._barred("validation", f"its arguments cannot be judged: {error}") from None
        except Exception as error:
            raise self._barred("size", f"its arguments cannot be stored ({masks.error(error)})") from None
        for secret in form.secrets:
            masks.learn({"secret": secret}, ["secret"])
        shown = masks.shown(form.masked, self._secret)
        if (size := len(dumps(shown))) > MAX_STORED_BYTES:
            raise self._barred("size", f"its arguments take {size:,} bytes, and the limit is {MAX_STORED_BYTES:,}")
        self._form, self._shown, self._secrets = form.judged, shown, form.secrets

    def _validated(self, proposed: dict[str, Any]) -> dict[str, Any]:
        validate = self._call.validate or dict
        try:
            arguments = dict(validate(detached(proposed)))
            defaulted = [name for name in arguments if not self._gives(proposed, name)]
            arguments = {name: item if name in defaulted else detached(item) for name, item in arguments.items()}
        except Exception as error:
            raise self._barred("validation", f"its arguments are invalid: {self._ticket.masks.error(error)}") from None
        self._show(arguments, optional=defaulted)
        return arguments

    def _with_defaults(
        self, proposed: dict[str, Any], arguments: dict[str, Any], earlier: Mapping[str, Any]
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """A default such as a fresh id must stay the one that the reviewer or the hooks saw."""
        moved = {
            name: item
            for name, item in earlier.items()
            if not self._gives(proposed, name) and name in arguments and not same_form(item, arguments[name])
        }
        return (proposed | moved, self._validated(proposed | moved)) if moved else (proposed, arguments)

    def _restore_inner_defaults(self, proposed: dict[str, Any], arguments: dict[str, Any]) -> None:
        kept = self._step.kept
        just_edited = kept.get("edits", ()) if kept.get("approval", {}).get("edited") else ()
        defaulted = [name for name in arguments if not self._gives(proposed, name)]
        for name, seen in self._step.arguments.items():
            if name in self._form and name not in defaulted and name not in just_edited:
                restore_defaults(arguments[name], seen)
        self._show(arguments, optional=defaulted)

    async def _hooked(
        self, proposed: dict[str, Any], arguments: dict[str, Any], policy: ToolPolicy
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        call = self.as_hooks_see_it(arguments, policy)
        try:
            answer = (await self._view.hooks.before_tool(call, copy=self._copy)).arguments
        except Exception as error:
            raise self._barred("hook", str(error)) from None
        if answer is call.arguments:
            return proposed, arguments
        same = {
            name: arguments[name] for name in answer if name in arguments and same_form(answer[name], arguments[name])
        }
        changes = {name: item for name, item in answer.items() if name not in same}
        proposed = self._changed(proposed, changes, arguments.keys() - answer.keys())
        self._show(proposed, optional=proposed)
        return self._with_defaults(proposed, self._validated(proposed), same)

    async def _authorized(self, arguments: dict[str, Any], policy: ToolPolicy) -> str | None:
        """Why the host wants a person to approve, if it does."""
        if self._view.policies:
            decision = await self._view.authorize(self.as_hooks_see_it(arguments, policy))
            if not decision.allowed:
                raise self._barred("policy", decision.reason)
            if decision.needs_approval:
                return self._ticket.masks.text(decision.reason or "the policy provider wants it approved")
        return f"every call of {self._call.tool} needs approval" if policy.approval_required else None

    def as_hooks_see_it(self, arguments: Mapping[str, Any], policy: ToolPolicy) -> hooks.ToolCall:
        ticket = self._ticket
        return hooks.ToolCall(
            tool=self._call.tool,
            arguments=self._copy(arguments),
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

    def _copy(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: detached(item) if name in self._form else item for name, item in arguments.items()}

    def _barred(self, gate: str, why: str) -> PrecheckDenied:
        masks, shown = self._ticket.masks, self._shown
        # A model that misspells the tool or the argument still passes the secret, and will pass it again.
        if gate == "visibility":
            shown = replaced(shown, masks.inputs, MASK)
        elif gate == "validation" and self._lacks_a_secret():
            listed = self._ticket.pin.gate(self._call.actor).listed_arguments(self._call.tool)
            shown = {name: item if name in listed else MASK for name, item in shown.items()}
        return PrecheckDenied(gate, masks.text(why), shown)

    def _lacks_a_secret(self) -> bool:
        secret = self._ticket.pin.actor(self._call.actor).secret_arguments(self._call.tool)
        return not all(self._gives(self._shown, name) for name in secret)
