"""What a run's nodes and tools are given."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Hashable, Mapping
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .nesting import is_installed

if TYPE_CHECKING:
    from ..composition.api.capabilities import CapabilityKey
    from ..composition.mount.view import MountedView
    from .dispatch.dispatcher import CallDispatcher
    from .lifecycle.acquire import RunClaim
    from .services import RunServices

T = TypeVar("T")


# LangGraph's types accept only a dataclass as a context schema.
@dataclass(init=False, eq=False, repr=False)
class HarnessRunContext:
    """Bound to the generation that the run is pinned to. Nothing here resolves against the current one."""

    def __init__(
        self,
        services: RunServices,
        ticket: RunClaim,
        *,
        view: MountedView,
        members: Mapping[str, MountedView],
        calls: CallDispatcher,
        metadata: Mapping[str, Any],
    ) -> None:
        pin = self.pin = ticket.pin
        self.run_id = ticket.run_id
        self.epoch = ticket.epoch
        self.generation = pin.generation
        self.generation_id = pin.generation_id
        self.agent = pin.name
        self.agent_revision = pin.revision
        self.agent_identity = pin.identity
        self.thread_id = ticket.thread_id
        self.checkpoint_thread = ticket.thread
        self.user_id: str | None = ticket.situation.user
        self.tenant_id: str | None = ticket.situation.tenant
        self.behavior = ticket.situation.behavior
        self.input_whole = ticket.earlier is None or bool(ticket.earlier.input_whole)
        self.encryption_key = ticket.key
        self.masks = ticket.masks
        self.salt = ticket.salt
        self.metadata = metadata
        self.view = view
        self.members = members
        self.capabilities = view.capabilities
        self.tools = view.visible_tools
        self.hooks = view.hooks
        self.secrets = view.secrets
        self.calls = calls
        self.store = services.store
        self.registry = services.registry
        self.telemetry = services.telemetry
        self.redactor = services.redactor
        self.shared = services.shared.get
        self.is_installed = partial(is_installed, services)

    def require_capability(self, key: CapabilityKey | str) -> Any:
        return self.capabilities.require(key)

    def __repr__(self) -> str:
        return f"<HarnessRunContext {self.run_id} of {self.agent_identity} in {self.generation_id}>"


class SharedResources:
    """What engines open once for a harness, such as a checkpointer's connection."""

    def __init__(self) -> None:
        self._opened: dict[Hashable, Any] = {}
        self._stack = AsyncExitStack()
        self._opening = asyncio.Lock()

    async def get(self, key: Hashable, factory: Callable[[], AbstractAsyncContextManager[T]]) -> T:
        if key not in self._opened:
            async with self._opening:
                if key not in self._opened:
                    self._opened[key] = await self._stack.enter_async_context(factory())
        resource: T = self._opened[key]
        return resource

    async def close(self) -> None:
        self._opened.clear()
        await self._stack.aclose()
