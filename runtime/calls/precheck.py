"""Steps 1 and 2 of a call, which come before the plan: visibility, validation, before-hooks and the host's policy."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cc2.compiler.model import EMIT_EVENT, Capability

from ..observability import MASK
from .decisions import Actor
from .extensions import Hooks, MountedTool, NoThread, ToolCall, ToolPolicy, ToolThread, ToolThreads
from .interfaces import Caller, Toolbox
from .requests import CallRequest
from .steps import StepNotes, StepRecord
from .values import (
    MAX_STORED_BYTES,
    JudgedArguments,
    NoJsonForm,
    RawArguments,
    StoredArguments,
    altered,
    detached,
    dumps,
    fits,
    form_of,
    normalized,
    replaced,
    restore_defaults,
    same_form,
    size_of,
    stable_form,
    types_in,
)

_NO_POLICY = ToolPolicy()


class PrecheckDenied(Exception):
    """A call is denied before its plan is asked. `gate` names the check, and `stored` is what to record of the call."""

    def __init__(self, gate: str, why: str, stored: StoredArguments) -> None:
        super().__init__(why)
        self.gate, self.why, self.stored = gate, why, stored


@dataclass(frozen=True, slots=True, kw_only=True)
class CheckedCall:
    """A call that has passed the precheck, and is ready to be judged."""

    request: CallRequest
    actor: Actor
    # None for `emit_event`, which no plugin provides.
    tool: MountedTool | None
    policy: ToolPolicy
    hooks: Hooks
    for_hooks: Callable[[], ToolCall]
    arguments: RawArguments
    judged: JudgedArguments
    stored: StoredArguments
    # The texts in `judged` that the tool takes as Pydantic's secret types.
    secret_texts: list[str]
    # The arguments are those that the step already held.
    unchanged: bool
    # The step's notes, with what validation has found.
    notes: StepNotes
    # Why a person must approve, whatever the plan says.
    needs_approval: str | None

    @property
    def capability(self) -> Capability:
        return self.actor.gate.capability(self.request.tool)

    @property
    def changes_facts(self) -> bool:
        """Whether no other call may be judged while it runs. A callee's calls must be, so a delegating one does not."""
        return self.actor.gate.changes_facts(self.request.tool) and self.request.callee is None

    @property
    def own_changes(self) -> frozenset[str]:
        """The facts that it could change, less any that are its callee's to change."""
        if not self.actor.gate.changes_facts(self.request.tool):
            return frozenset()
        return self.capability.changes.difference(self.actor.left_to_callee(self.request.tool))


class Precheck:
    """The checks of one call. Call `validate` and then `consult_host`; each raises `PrecheckDenied`.

    A step that has been here before brings its reviewer's edits, and the defaults that it was shown with.
    Edits and hooks change the proposed arguments, and those are validated anew. No validator gets its own output.
    """

    def __init__(self, caller: Caller, toolbox: Toolbox, request: CallRequest, step: StepRecord) -> None:
        self._caller, self._toolbox, self._request, self._step = caller, toolbox, request, step
        self._actor = caller.actor(request.actor)
        self._secret_names = self._actor.secret_arguments(request.tool)
        self._secret_keys = [key for name in self._secret_names for key in self._keys(name)]
        self._tool = toolbox.tools.get(request.tool)
        self._policy = _NO_POLICY if self._tool is None else self._tool.policy
        # The validator's input and output.
        self._proposed: dict[str, Any] = {}
        self._arguments = RawArguments({})
        # The forms of the latest arguments that were read, so that a denial at any point has something to record.
        self._judged = JudgedArguments({})
        self._stored = StoredArguments({})
        self._secret_texts: list[str] = []
        # The stored form before validation, and the defaults that validation filled in.
        self._as_proposed = self._stored
        self._defaults: dict[str, Any] = {}

    def validate(self) -> None:
        """Step 1: the tool must be visible, and its arguments valid."""
        given, notes = self._request.arguments, self._step.notes
        if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
            raise self._denied("validation", "its arguments must be a map from names to values")
        self._propose(self._changed(given, notes.edits) if notes.edits else dict(given))
        self._as_proposed = self._stored
        if self._tool is None and self._request.tool != EMIT_EVENT:
            raise self._denied("visibility", self._toolbox.why_absent(self._step.actor, self._step.tool))
        if self._request.callee is None and (callee := self._actor.delegating.get(self._request.tool)):
            why = f"it delegates to {callee}, and only in a run can cc2 hold that agent to {self._step.actor}'s rules"
            raise self._denied("delegation", why)
        self._drop_left_out()
        self._run_validator(self._proposed)
        defaulted = self._defaulted(self._judged)
        self._keep_defaults(notes.defaults)
        self._defaults = {name: self._judged[name] for name in defaulted if self._is_in_clear(name)}

    async def reserve_thread(self, threads: ToolThreads, *, outside_pool: bool) -> ToolThread:
        """Waits for a blocking tool's thread. It comes before step 2, so that nobody's answer grows stale meanwhile."""
        try:
            return await threads.reserve(self._request.tool, outside_pool=outside_pool)
        except NoThread as error:
            raise self._denied("threads", str(error)) from None

    async def consult_host(self) -> CheckedCall:
        """Step 2: before-hooks, and then policy providers, see the call."""
        if self._toolbox.hooks:
            await self._run_before_hooks()
        self._settle_arguments()
        return self._checked(await self._ask_policies())

    def without_host(self) -> CheckedCall:
        """In place of `consult_host`, for a toolbox that has no hook and no policy provider."""
        self._settle_arguments()
        return self._checked(None)

    def _settle_arguments(self) -> None:
        if self._step.version:
            self._restore_inner_defaults()
        if masked := [key for key in self._secret_keys if MASK in dumps(self._judged.get(key))]:
            raise self._denied("validation", f"{masked[0]} holds the mask of a secret, and not the secret")

    def _propose(self, proposed: dict[str, Any]) -> None:
        self._proposed = proposed
        # Validation may yet make data of what has no JSON form, so for now that is only left out of the record.
        self._read_forms(proposed, optional=proposed)

    def _run_validator(self, proposed: dict[str, Any]) -> None:
        """If it accepts them, they become the call's arguments."""
        validate = self._request.validate or dict
        try:
            arguments = dict(validate(detached(proposed)))
            defaulted = [name for name in arguments if not self._gives(proposed, name)]
            arguments = {name: item if name in defaulted else detached(item) for name, item in arguments.items()}
        except Exception as error:
            raise self._denied("validation", f"its arguments are invalid: {self._caller.masker.error(error)}") from None
        self._read_forms(arguments, optional=defaulted)
        self._proposed, self._arguments = proposed, RawArguments(arguments)

    def _read_forms(self, arguments: Mapping[str, Any], *, optional: Collection[str]) -> None:
        """Works out the judged and the stored form of the arguments. Those in `optional` may lack one."""
        masker = self._caller.masker
        masker.learn(arguments, self._secret_keys)
        try:
            form = form_of(arguments, optional)
        except NoJsonForm as error:
            raise self._denied("validation", f"its arguments cannot be judged: {error}") from None
        except Exception as error:
            raise self._denied("size", f"its arguments cannot be stored ({masker.error(error)})") from None
        stored = masker.stored_arguments(form, self._secret_keys)
        if not fits(stored):
            size = size_of(stored)
            raise self._denied("size", f"its arguments take {size:,} bytes, and the limit is {MAX_STORED_BYTES:,}")
        self._judged, self._stored, self._secret_texts = form.judged, stored, form.secrets

    def _drop_left_out(self) -> None:
        """Drops what the reviewer left out. After a partial edit, only what the tool can do without."""
        left_out = self._step.notes.left_out
        if self._step.notes.whole_edit:
            self._propose(self._changed(self._proposed, {}, left_out))
            return
        stored = self._stored
        for name in left_out:
            with suppress(PrecheckDenied):
                self._run_validator(self._changed(self._proposed, {}, [name]))
        self._stored = stored

    def _keep_defaults(self, seen: Mapping[str, Any]) -> None:
        """A default such as a fresh id must stay the one that the reviewer or the hooks saw."""
        defaulted = self._defaulted(self._arguments) if seen else ()
        moved = {
            name: item
            for name, item in seen.items()
            if name in defaulted and not same_form(item, self._arguments[name])
        }
        if moved:
            self._run_validator(self._proposed | moved)

    def _restore_inner_defaults(self) -> None:
        """The same for a default inside an argument, unless the reviewer has just edited that argument."""
        notes, defaulted = self._step.notes, self._defaulted(self._arguments)
        just_edited = notes.edits if notes.approval is not None and notes.approval.edited else ()
        for name, seen in self._step.arguments.items():
            if name in self._judged and name not in defaulted and name not in just_edited:
                restore_defaults(self._arguments[name], seen)
        self._read_forms(self._arguments, optional=defaulted)

    async def _run_before_hooks(self) -> None:
        call, arguments = self._for_hooks(), self._arguments
        try:
            answer = (await self._toolbox.hooks.before_tool(call, copy=self._copy)).arguments
        except Exception as error:
            raise self._denied("hook", str(error)) from None
        if answer is call.arguments:
            return
        same = {
            name: arguments[name] for name in answer if name in arguments and same_form(answer[name], arguments[name])
        }
        changes = {name: item for name, item in answer.items() if name not in same}
        self._propose(self._changed(self._proposed, changes, arguments.keys() - answer.keys()))
        self._run_validator(self._proposed)
        self._keep_defaults(same)

    async def _ask_policies(self) -> str | None:
        """Why a policy provider wants a person to approve, if it does."""
        if self._toolbox.policies:
            decision = await self._toolbox.authorize(self._for_hooks())
            if not decision.allowed:
                raise self._denied("policy", decision.reason)
            if decision.needs_approval:
                return self._caller.masker.text(decision.reason or "the policy provider wants it approved")
        return None

    def _checked(self, needs_approval: str | None) -> CheckedCall:
        """Compares the final arguments with those that were proposed, and with those that a reviewer saw."""
        step, stored = self._step, self._stored
        if needs_approval is None and self._policy.approval_required:
            needs_approval = f"every call of {self._request.tool} needs approval"
        types = types_in({name: self._arguments[name] for name in self._judged if self._is_in_clear(name)}) or {}
        rewritten = [
            name
            for name, item in normalized(self._as_proposed, types).items()
            if name in stored and altered(item, stored[name], losses=False)
        ]
        # An argument that the reviewer left out may come back, as long as it is as they saw it.
        restored = {name: item for name, item in step.notes.left_out.items() if name in stored}
        seen = normalized(restored | step.arguments, types)
        edits = {name: seen[name] for name in step.notes.edits if name in seen}
        if step.state == "approved" and altered(edits, stored, losses=True):
            needs_approval = "the tool's validators or a hook changed what the reviewer approved"
        return CheckedCall(
            request=self._request,
            actor=self._actor,
            tool=self._tool,
            policy=self._policy,
            hooks=self._toolbox.hooks,
            for_hooks=self._for_hooks,
            arguments=self._arguments,
            judged=self._judged,
            stored=stored,
            secret_texts=self._secret_texts,
            unchanged=step.version > 0 and stable_form(seen) == stable_form(stored),
            notes=step.notes._replace(
                secret_arguments=self._secret_names or (), defaults=self._defaults, types=types, rewritten=rewritten
            ),
            needs_approval=needs_approval,
        )

    def _denied(self, gate: str, why: str) -> PrecheckDenied:
        masker, stored = self._caller.masker, self._stored
        # A model that misspells the tool or the argument still passes the secret, and will pass it again.
        if gate == "visibility":
            stored = replaced(stored, masker.inputs, MASK)
        elif gate == "validation" and not all(self._gives(stored, name) for name in self._secret_names):
            listed = self._actor.gate.listed_arguments(self._request.tool)
            stored = StoredArguments({name: item if name in listed else MASK for name, item in stored.items()})
        return PrecheckDenied(gate, masker.text(why), stored)

    def _for_hooks(self) -> ToolCall:
        caller = self._caller
        return ToolCall(
            tool=self._request.tool,
            arguments=self._copy(self._arguments),
            call_id=self._request.id,
            agent=self._step.actor,
            revision=self._step.revision or None,
            run_id=caller.run_id,
            generation_id=caller.generation_id,
            thread_id=caller.thread_id,
            user_id=caller.situation.user,
            tenant_id=caller.situation.tenant,
            permissions=self._policy.permissions,
        )

    def _copy(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return {name: detached(item) if name in self._judged else item for name, item in arguments.items()}

    def _changed(
        self, proposed: Mapping[str, Any], changes: Mapping[str, Any], dropped: Collection[str] = ()
    ) -> dict[str, Any]:
        """Changes name an argument as its form does, while the caller may have used an alias."""
        gone = {key for name in (*dropped, *changes) for key in self._keys(name)}
        placed = {next((key for key in self._keys(name) if key in proposed), name): changes[name] for name in changes}
        return {key: item for key, item in proposed.items() if key in placed or key not in gone} | placed

    def _keys(self, name: str) -> list[str]:
        return [*self._request.aliases.get(name, ()), name]

    def _gives(self, proposed: Mapping[str, Any], name: str) -> bool:
        return name in proposed or any(alias in proposed for alias in self._request.aliases.get(name, ()))

    def _defaulted(self, names: Collection[str]) -> list[str]:
        return [name for name in names if not self._gives(self._proposed, name)]

    def _is_in_clear(self, name: str) -> bool:
        return name in self._judged and name in self._stored and self._stored[name] == self._judged[name]
