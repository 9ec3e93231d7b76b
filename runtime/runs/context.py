"""The run context: what a run's engine, nodes and tools are given."""

import copy
import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from cc2.errors import BadInput

from ..calls import Delegation, VisibleTool
from ..composition import CapabilityKey, MountedView
from ..composition.reconcile import Composer
from .checkpoint_log import CheckpointLogs
from .claim import RunClaim
from .dispatch import CallDispatcher
from .leases import Heartbeat
from .pins import Pin
from .teams import joint_view

T = TypeVar("T")


# LangGraph's types accept only a dataclass as a context schema.
@dataclass(init=False, eq=False, repr=False)
class HarnessRunContext:
    """A run's identity, capabilities and tools, all from the generation that the run is pinned to."""

    def __init__(
        self,
        claim: RunClaim,
        composer: Composer,
        kept: dict[Hashable, Any],
        heartbeat: Heartbeat,
        *,
        view: MountedView,
        members: Mapping[str, MountedView],
        calls: CallDispatcher,
        metadata: Mapping[str, Any],
    ) -> None:
        pin = self.pin = claim.pin
        self.run_id = claim.run_id
        self.generation = pin.generation
        self.generation_id = pin.generation_id
        self.agent = pin.name
        self.agent_revision = pin.revision
        self.agent_identity = pin.identity
        self.thread_id = claim.thread_id
        self.user_id: str | None = claim.situation.user
        self.tenant_id: str | None = claim.situation.tenant
        self.behavior = claim.situation.behavior
        self.metadata = metadata
        # What is mounted for the agent. `members` has a view for each member of a coalition.
        self._view = view
        self.members = members
        self.capabilities = view.capabilities
        self.hooks = view.hooks
        self.secrets = view.secrets
        self.calls = calls
        # For a callee, the calls above it. It has its caller's run, thread, user and tenant.
        self.delegation: Delegation | None = None
        # What the run's resume value answers, by the id of the interrupt. Its engine fills this in for the callees.
        self.answers: dict[str, Any] = {}
        # For engines that store a run's progress. `input_whole` is false if a resumed run's input was stored in part.
        self.checkpoint_thread = claim.thread
        self.checkpoints = CheckpointLogs(composer.store, heartbeat, claim)
        self.was_paused = claim.resumed_from is not None and claim.resumed_from.state == "paused"
        self.epoch = claim.epoch
        self.input_whole = claim.resumed_from is None or bool(claim.resumed_from.input_whole)
        self.encryption_key = claim.key
        self.masker = claim.masker
        self.salt = claim.salt
        self.retry = heartbeat.retry
        # The harness's own services.
        self.store = composer.store
        self.registry = composer.registry
        self.telemetry = composer.telemetry
        self.redactor = composer.redactor
        self._kept = kept
        self._mounter = composer.mounter

    @property
    def view(self) -> MountedView:
        """For a coalition whose agents choose their steps, it has the tools of the present members."""
        team = self.calls.team_state if self.pin.chooses else None
        return self._view if team is None else joint_view(self._view, self.members, team.gates)

    @property
    def tools(self) -> Mapping[str, VisibleTool]:
        return self.view.visible_tools

    @property
    def has_won(self) -> bool:
        """Whether this is a coalition whose agents choose their steps, and it has reached its goal."""
        return self.pin.chooses and (team := self.calls.team_state) is not None and team.is_finished

    def winning_steps(self) -> list[str]:
        """The tools that a coalition can call now and still force its goal, nearest the goal first."""
        if (team := self.calls.team_state) is None or team.gates.plan.compose:
            raise BadInput(f"only a coalition with no `compose` has winning steps, and {self.agent} is not one")
        return [step.task for step in team.standing().winning_steps]

    def for_callee(self, pin: Pin, view: MountedView, calls: CallDispatcher) -> Self:
        """The context of an agent that this run delegates to."""
        other = copy.copy(self)
        other.pin, other.agent, other.agent_revision, other.agent_identity = pin, pin.name, pin.revision, pin.identity
        other._view, other.members, other.capabilities = view, {pin.name: view}, view.capabilities
        other.hooks, other.secrets, other.calls = view.hooks, view.secrets, calls
        other.delegation, other.behavior = calls.delegation, calls.situation.behavior
        other.was_paused, other.input_whole = self.was_paused and calls.resumed, True
        return other

    @property
    def work_id(self) -> str:
        """The id under which an engine keeps its progress: the run's, or for a callee the delegating call's."""
        return self.delegation.step if self.delegation else self.run_id

    def kept(self, key: Hashable, make: Callable[[], T]) -> T:
        """The object with that key, made on first use. All the harness's threads share it, so it belongs to no loop."""
        value: T = self._kept[key] if key in self._kept else self._kept.setdefault(key, make())
        return value

    def require_capability(self, key: CapabilityKey | str) -> Any:
        return self.capabilities.require(key)

    def is_installed(self, name: str, tool: object) -> bool:
        """Whether any scope of the harness has a tool of this name, or one made of the same function as `tool`."""
        functions = _functions_of(tool)
        return any(
            name == mounted.name or any(each in functions for each in _functions_of(mounted.tool))
            for instance in list(self._mounter.tree.entries.values())
            for mounted in instance.context.tools.registered.values()
        )

    def __repr__(self) -> str:
        return f"<HarnessRunContext {self.run_id} of {self.agent_identity} in {self.generation_id}>"


def _functions_of(tool: object) -> list[Any]:
    """The undecorated functions behind a plain function's tool or a LangChain tool."""
    found = (getattr(tool, name, None) for name in ("function", "func", "coroutine"))
    return [inspect.unwrap(each) for each in found if callable(each)]
