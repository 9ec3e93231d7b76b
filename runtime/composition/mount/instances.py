"""Sets up plugin instances, and shares each among all the scopes and generations that would build the same one."""

import asyncio
import inspect
import traceback
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Any

from cc2.compiler.model import Secret, Withheld
from cc2.errors import Cc2Error, InvalidSpec
from cc2.runtime.calls import maybe_await
from cc2.runtime.observability import Telemetry

from ..api import PluginContext, PluginLifetime, SecretReader, fingerprint, python_value, references
from ..resolve import PluginEntry, ScopeProblem
from .catalog import PluginRecipe

SETUP_SECONDS = 120
MOUNT_FAILED = "mount_failed"


@dataclass(slots=True, kw_only=True, eq=False)
class PluginInstance:
    """A plugin that has been set up.

    It is reused while `made_from` (the plugin and its config), its `providers` and the secrets that it read are
    unchanged.
    """

    entry_id: str
    made_from: Hashable = field(repr=False)
    providers: tuple[tuple[str, "PluginInstance"], ...]
    recipe: PluginRecipe = field(repr=False)
    context: PluginContext
    lifetime: PluginLifetime
    ref_count: int = 1

    @property
    def key(self) -> Hashable:
        return self.entry_id, self.made_from, self.providers

    def same_but_for_providers(self, other: "PluginInstance") -> bool:
        return self.made_from == other.made_from and self.context.secrets_read == other.context.secrets_read

    async def has_fresh_secrets(self, secrets: SecretReader) -> bool:
        try:
            return all([await secrets.read(name) == value for name, value in self.context.secrets_read.items()])
        except Cc2Error:
            return False


class InstanceCache:
    """The open plugin instances of a worker, with reference counts."""

    def __init__(self, telemetry: Telemetry) -> None:
        self._telemetry = telemetry
        self._open: dict[Hashable, PluginInstance] = {}

    async def obtain(
        self, entry: PluginEntry, recipe: PluginRecipe, providers: Mapping[str, PluginInstance], secrets: SecretReader
    ) -> PluginInstance | ScopeProblem:
        """Returns a new reference to a matching open instance, or sets one up."""
        withheld = tuple((name, fingerprint(value)) for name, value in sorted(recipe.withheld.items()))
        made_from = (recipe.plugin, tuple(sorted(recipe.config.items())), withheld)
        wiring = tuple(sorted(providers.items()))
        found = self._open.get((entry.id, made_from, wiring))
        # Its last reference may be released while the secrets are being read.
        if found is not None and await found.has_fresh_secrets(secrets) and found.ref_count:
            found.ref_count += 1
            return found
        lifetime = PluginLifetime(entry.id, self._telemetry)
        try:
            context = await _set_up(recipe, providers, secrets, lifetime)
        except BaseException as error:
            await asyncio.shield(lifetime.close())
            if not isinstance(error, Exception):
                raise
            return entry.problem(MOUNT_FAILED, f"{entry.id} failed to mount: {self._cause(error, recipe)}")
        instance = PluginInstance(
            entry_id=entry.id, made_from=made_from, providers=wiring, recipe=recipe, context=context, lifetime=lifetime
        )
        self._open[instance.key] = instance
        self._telemetry.event("plugin.mount", entry=entry.id, plugin=recipe.plugin.name, version=recipe.plugin.version)
        return instance

    async def release(self, instances: Iterable[PluginInstance]) -> None:
        """Drops one reference to each instance, in order, and closes those that have none left."""
        for instance in instances:
            instance.ref_count -= 1
            if not instance.ref_count:
                if self._open.get(instance.key) is instance:
                    del self._open[instance.key]
                await instance.lifetime.close()
                self._telemetry.event("plugin.close", entry=instance.entry_id)

    def _cause(self, error: Exception, recipe: PluginRecipe) -> str:
        """Describes a failed setup and its line. The traceback is left out, since it could contain a secret."""
        redactor = self._telemetry.redactor
        cause = redactor.text(str(error)) if isinstance(error, Cc2Error) else redactor.error(error)
        setup_file = getattr(getattr(recipe.plugin.setup, "__code__", None), "co_filename", None)
        lines = [
            line for frame, line in traceback.walk_tb(error.__traceback__) if frame.f_code.co_filename == setup_file
        ]
        return f"{cause} ({setup_file} line {lines[-1]})" if lines else cause


async def _set_up(
    recipe: PluginRecipe, providers: Mapping[str, PluginInstance], secrets: SecretReader, lifetime: PluginLifetime
) -> PluginContext:
    names = {reference.name for _, reference in references(recipe.config) if isinstance(reference, Secret)}
    values = {name: await secrets.read(name) for name in sorted(names)}

    def look_up(reference: Secret | Withheld) -> object:
        return values[reference.name] if isinstance(reference, Secret) else recipe.withheld[reference.digest]

    context = PluginContext(
        info=recipe.plugin.info,
        config={key: python_value(value, look_up) for key, value in recipe.config.items()},
        available={name: provider.context.provided[name] for name, provider in providers.items()},
        secrets=secrets,
        lifetime=lifetime,
    )
    context.secrets_read.update(values)
    limit = asyncio.timeout(SETUP_SECONDS)
    try:
        async with limit:
            await _call(recipe.plugin.setup, context)
    except TimeoutError:
        if limit.expired():
            raise InvalidSpec(f"its setup took more than {SETUP_SECONDS} s") from None
        raise
    lifetime.setting_up = False
    if lacking := sorted(recipe.plugin.info.provides.keys() - context.provided.keys()):
        raise InvalidSpec(f"it lists {lacking[0]} in `provides`, but never called context.provide for it")
    return context


async def _call(setup: Callable[..., Any], context: PluginContext) -> None:
    """Runs a setup function. The code after a `yield` in it becomes a clean-up."""
    if inspect.isasyncgenfunction(setup):
        await context.enter(asynccontextmanager(setup)(context))
    elif inspect.isgeneratorfunction(setup):
        await context.enter(contextmanager(setup)(context))
    else:
        await maybe_await(setup(context))
