"""The Harness, through which an app registers its code, publishes programs and runs agents."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping
from datetime import timedelta
from itertools import count
from types import TracebackType
from typing import Any, Self, TypeVar, Unpack

from cc2.compiler.prover import ProofLimits
from cc2.errors import InvalidSpec

from ..calls import DEFAULT_TOOL_THREADS, HookPoint, ToolPolicy, as_tool
from ..composition import ConfigEncoder, Plugin, RunSnapshot, SecretProvider, as_plugin, root_plugins, run_snapshot
from ..composition.reconcile import Composer
from ..engines import builtin_runtime
from ..loops import BackgroundLoop
from ..operations import ErasureOptions, ErasureReport, ErasureTarget, PublishResult, erasing, publishing
from ..registry import Registry
from ..registry.changes import Change
from ..runs import Guards, HarnessRunContext
from ..sources import StrPath
from ..store import Store
from .agents import Agents
from .diagnostics import Diagnostics, PublishedGeneration
from .guards import HostedGuard, SyncGuard
from .runs import Runs

T = TypeVar("T")

_BACKGROUND = BackgroundLoop()


class Harness:
    """One worker: an app's plugins, tools and runtimes, connected to a store.

    Changes made here are pending until `reconcile`, `publish` or the next run, and then take effect together. It starts
    when it is first used. Use `async with`, or call `stop`, to close its plugins.

    Any number of threads and event loops may use it at once, and so may a forked child. A run executes on its caller's
    loop, and each loop has its own instances of the plugins.
    """

    def __init__(
        self,
        *,
        store: StrPath | Store | None = None,
        secrets: SecretProvider | None = None,
        lease_seconds: float = 15,
        tool_threads: int = DEFAULT_TOOL_THREADS,
    ) -> None:
        """`store` is a file path, a database URL or an open store. Without one, the state is kept in memory.

        `tool_threads` is how many calls of each blocking tool may run at once.
        """
        if not isinstance(tool_threads, int) or tool_threads < 1:
            raise InvalidSpec(f"tool_threads must be a whole number above 0, not {tool_threads!r}")
        if not lease_seconds > 0:
            raise InvalidSpec(f"lease_seconds must be above 0, not {lease_seconds}")
        self._owns_store = not isinstance(store, Store | None)
        self.store = (
            Store.in_memory() if store is None else store if isinstance(store, Store) else Store.open(os.fspath(store))
        )
        self.registry = Registry(self.store)
        provider = os.environ if secrets is None else secrets
        self.composer = Composer(
            self.registry,
            secrets=provider,
            lease_seconds=lease_seconds,
            stop_runs=lambda: self.runs.stop_on_this_loop(),
            publish=publishing.publish_pending,
        )
        self.telemetry = self.composer.telemetry
        self.redactor = self.composer.redactor
        self.runs: Runs = Runs(self.composer, builtin_runtime, tool_threads)
        self.agents = Agents(self.composer, self.runs)
        self.diagnostics = Diagnostics(self.composer)
        self._guards = Guards(self.registry, telemetry=self.telemetry, lease_seconds=lease_seconds)
        self._hook_numbers = count(1)

    async def start(self) -> None:
        await self.composer.start()
        await self.runs.services.known_secrets.save()

    async def stop(self) -> None:
        """Ends this worker's runs, then closes every plugin, and the store if the harness opened it."""
        try:
            await self.composer.stop()
            await self.runs.services.close()
        finally:
            if self._owns_store:
                self.store.close()

    async def __aenter__(self) -> Self:
        try:
            await self.start()
        except BaseException:
            await self.stop()
            raise
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            # In a durable store, an install or a retirement must not be lost because nobody called reconcile.
            if error is None and self.composer.pending.agents and self.store.kind != "memory":
                await self.composer.publish_pending()
        finally:
            await self.stop()

    def run_sync(self, work: Coroutine[Any, Any, T]) -> T:
        """Waits for a coroutine, such as `agents.invoke(...)`, from code that has no event loop.

        All threads share one background loop, so the plugins are set up once and not for each request.
        """
        return _BACKGROUND.run(work)

    def guard(
        self,
        agent: str,
        *,
        thread_id: str | None = None,
        user_id: str | None = None,
        tenant_id: str | None = None,
        input: Any = None,
        facts: Mapping[str, bool | float] | None = None,
    ) -> SyncGuard:
        """The gate for a published agent whose calls your own code or another framework makes.

        Use it in `with` or `async with`. It is pinned to the revision on which it opens.
        """
        core = self._guards.pinned(
            agent, thread_id=thread_id, user_id=user_id, tenant_id=tenant_id, input=input, facts=facts
        )
        return SyncGuard(HostedGuard(core, self.runs, self.run_sync))

    def register_agent(self, runtime: T) -> T:
        """Registers an AgentRuntime under its name, so that agents can refer to it or it can be invoked directly."""
        self.composer.add_runtime(runtime)
        return runtime

    def register_plugin_type(self, name: str, plugin: Plugin) -> None:
        """Registers a plugin under a type name. Registering another one there rebuilds the entries of that type."""
        self.composer.add_type(name, as_plugin(plugin, f"the plugin type {name}"))

    def provide(self, key: str, value: object, *, name: str | None = None, version: str = "1.0.0") -> None:
        """Provides a capability at the root. It replaces an earlier value of the same `name`, by default the key."""
        name = name or str(key)
        self.composer.set_root_plugin(name, root_plugins.value_plugin(key, value, name, version))

    def install_tools(self, *tools: object, policies: Mapping[str, ToolPolicy] | None = None) -> None:
        """Adds tools or plain functions at the root, each as the entry `tool:NAME`."""
        made = {tool.name: (given, tool) for given in tools for tool in [as_tool(given)]}
        if len(made) < len(tools):
            raise InvalidSpec("two of these tools have the same name")
        policies = policies or {}
        if unknown := sorted(policies.keys() - made.keys()):
            raise InvalidSpec(f"there is a policy for {unknown[0]}, but the tools are {', '.join(made)}")
        entries = {
            name: root_plugins.tool_plugin(*pair, policies.get(name, ToolPolicy())) for name, pair in made.items()
        }
        for name, entry in entries.items():
            self.composer.set_root_plugin(f"tool:{name}", entry)

    def add_hook(self, point: HookPoint, function: Callable[..., Any]) -> str:
        """Adds a hook for every agent, and returns the name of its entry."""
        name = f"hook:{next(self._hook_numbers):04}:{point}"
        self.composer.set_root_plugin(name, root_plugins.hook_plugin(name, point, function))
        return name

    def install(self, plugin: Plugin, *, name: str | None = None, config: Mapping[str, object] | None = None) -> str:
        """Adds a plugin at the root, or replaces the one of that name. Returns the name."""
        name = name or as_plugin(plugin, "what is installed").name
        encoder = ConfigEncoder(self.redactor)
        constants = encoder.constants(name, config or {})
        self.composer.set_root_plugin(
            name, root_plugins.RootPlugin(as_plugin(plugin, name), (plugin,), constants, encoder.withheld)
        )
        return name

    def uninstall(self, name: str) -> bool:
        """Removes a root plugin, provided value, tool or hook by the name of its entry."""
        return self.composer.remove_root_plugin(name)

    async def reconcile(self) -> PublishResult:
        """Publishes the pending changes, and reads the secrets again. With no change it publishes nothing."""
        return (await publishing.publish_with_app(self.composer, Change())).unless_refused()

    async def publish(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        dry_run: bool = False,
        prune: bool = False,
        fail_on: publishing.FailOn = None,
        accept_model_change: str | None = None,
        reason: str = "",
        reviewer: str = "",
        contracts: StrPath | None = None,
        limits: ProofLimits | None = None,
    ) -> PublishResult:
        """Compiles, proves, mounts and publishes the files, which are the store's whole program.

        With `fail_on="looser"` it is refused if anything is newly allowed, or that cannot be ruled out.
        """
        change = await asyncio.to_thread(
            publishing.change_of_files,
            paths,
            contracts=contracts,
            prune=prune,
            accept_model_change=accept_model_change,
            reason=reason,
            reviewer=reviewer,
            limits=limits or ProofLimits(),
        )
        result = await publishing.publish_with_app(self.composer, change, dry_run=dry_run, fail_on=fail_on)
        return result.unless_refused()

    async def erase(
        self,
        *,
        user_id: str | None = None,
        tenant_id: str | None = None,
        thread_id: str | None = None,
        **options: Unpack[ErasureOptions],
    ) -> ErasureReport:
        """Erases the threads of one user or tenant, or one thread, but for those with a live run."""
        target = ErasureTarget.of(user=user_id, tenant=tenant_id, thread=thread_id)
        return await asyncio.to_thread(erasing.erase, self.store, target, **options)

    async def prune(self, *, older_than: str | timedelta, **options: Unpack[ErasureOptions]) -> ErasureReport:
        """Erases the threads that have not been used for that long, such as "90d", but for those with a live run."""
        return await asyncio.to_thread(erasing.erase, self.store, ErasureTarget.older_than(older_than), **options)

    @property
    def current_generation(self) -> PublishedGeneration:
        return self.diagnostics.generation()

    def run_snapshot(self, context: HarnessRunContext) -> RunSnapshot:
        """The capabilities, tools and plugins of a run, by name and version."""
        return run_snapshot(
            agent=context.agent, revision=context.agent_revision, generation_id=context.generation_id, view=context.view
        )
