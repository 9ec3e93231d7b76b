"""Works out what a publish does to a worker's plugins, and the mount records to store for it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from cc2.compiler.model import codec
from cc2.runtime.registry import Registry
from cc2.runtime.registry.changes import Candidate

from ..api import APP_SEEN, POLICY, MountRecord, Signatures
from ..mount import MountedScope, PluginInstance, TreeUpdate
from ..resolve import Impact, PluginEntry, StoredAppInfo, sorted_ids


@dataclass(frozen=True, kw_only=True)
class MountReport:
    """What a publish does to a worker's plugins. The ids mean what they do in an `Impact`.

    `entries` holds at least those that are reused. `notes` name capabilities with no tool, and tools with no
    capability.
    """

    mounted: tuple[str, ...]
    rewired: tuple[str, ...]
    closed: tuple[str, ...]
    entries: tuple[str, ...] = field(repr=False)
    notes: tuple[str, ...]

    @property
    def impact(self) -> Impact:
        reused = sorted_ids({*self.entries} - {*self.mounted, *self.rewired})
        return Impact(mounted=self.mounted, reused=reused, rewired=self.rewired, closed=self.closed)


def signatures_of(instance: PluginInstance) -> Signatures:
    tools = instance.context.tools.registered
    return {name: None if tool.parameters is None else tuple(sorted(tool.parameters)) for name, tool in tools.items()}


def _record_of(entry: PluginEntry, instance: PluginInstance) -> MountRecord:
    context, tools = instance.context, instance.context.tools.registered
    has_before_hook = any(hook.point in ("before_tool", "before_run") for hook in context.hooks.registered)
    return MountRecord(
        declared=entry.declared,
        info=instance.recipe.plugin.info,
        tools=signatures_of(instance),
        checks_calls=has_before_hook or POLICY in context.provided,
        need_approval=tuple(sorted(name for name, tool in tools.items() if tool.policy.approval_required)),
    )


def _is_redefined(old: MountRecord, new: MountRecord) -> bool:
    """Whether the same declaration stands for other code. What the old record does not say is no change."""
    if old.checks_calls is None:
        new = replace(new, checks_calls=None, need_approval=())
    return old.declared == new.declared and old != replace(new, rebuilt_in=old.rebuilt_in)


class MountChanges:
    """Compares the plugin instances of a mounted update with those of the tree, before the update is applied."""

    def __init__(self, update: TreeUpdate) -> None:
        tree = update.tree
        self._now = {entry.id: (entry, instance) for entry, instance in mounted_plugins(update.scopes.values())}
        self._was = {entry.id: (entry, each) for entry, each in mounted_plugins(map(tree.scopes.get, update.resolved))}
        fresh = [name for name, (_, instance) in self._now.items() if tree.entries.get(name) is not instance]
        self.rewired = sorted_ids(name for name in fresh if self._only_rewired(name))
        self.mounted = sorted_ids({*fresh} - {*self.rewired})
        self.closed = sorted_ids({*self._was} - ({*self._now} - {*fresh}))

    def records(self, registry: Registry, candidate: Candidate) -> tuple[dict[str, Any], list[str]]:
        """The mount records to write, and the entries that were rebuilt though their declarations are the same."""
        records: dict[str, Any] = dict.fromkeys(self._was.keys() - self._now.keys())
        rebuilt_entries = []
        with registry.store.read() as tx:
            stored = StoredAppInfo(registry, tx, candidate.base)
            if registry.mount(tx, APP_SEEN, candidate.base) is None:
                records[APP_SEEN] = {}
            for name, (entry, instance) in self._now.items():
                old, record = stored.record(name), _record_of(entry, instance)
                redefined = old is not None and _is_redefined(old, record)
                rebuilt = self._rebuilt_as_declared(name) or (redefined and name not in self.rewired)
                if rebuilt:
                    rebuilt_entries.append(name)
                since = candidate.base + 1 if rebuilt else old.rebuilt_in if old else 0
                if (record := replace(record, rebuilt_in=since)) != old:
                    records[name] = codec.encode(record)
        return records, rebuilt_entries

    def _only_rewired(self, name: str) -> bool:
        return name in self._was and self._was[name][1].same_but_for_providers(self._now[name][1])

    def _rebuilt_as_declared(self, name: str) -> bool:
        same_declaration = name in self._was and self._was[name][0].declared == self._now[name][0].declared
        return same_declaration and not self._only_rewired(name)


def mounted_plugins(scopes: Iterable[MountedScope | None]) -> Iterator[tuple[PluginEntry, PluginInstance]]:
    for scope in scopes:
        if scope and scope.view:
            yield from ((wired.entry, scope.instances[wired.entry.id]) for wired in scope.resolved.plugins)
