"""Finds, from the store alone, the plugins that have a say in an agent's calls. It is for those who mount none."""

from collections.abc import Collection
from typing import NamedTuple

from cc2.compiler.model import lineage
from cc2.runtime.registry import Registry
from cc2.runtime.store import Transaction

from ..api import POLICY, MountRecord
from .declarations import PluginEntry
from .generation import GenerationResolver

# cc2's own plugin types, which add no hook and provide no policy.
_BUILT_IN_TYPES = frozenset(("chat_model", "prompt", "mcp"))


class PluginChecks(NamedTuple):
    """The ids of the entries that can refuse a call, of those that may, and the tools that always need approval."""

    known: tuple[str, ...]
    possible: tuple[str, ...]
    need_approval: frozenset[str]

    def why_not_without(self, mounted: Collection[str]) -> str | None:
        """Why a process that has only those entries can allow no call, if it cannot."""
        advice = "use a guard of a harness that has it"
        if missing := [entry for entry in self.known if entry not in mounted]:
            return f"the plugin {missing[0]} checks every call, and this process does not have it; {advice}"
        if missing := [entry for entry in self.possible if entry not in mounted]:
            return (
                f"the plugin {missing[0]} may have a hook or a policy, and this process does not have it; {advice}, "
                "or publish a change with --app, which records whether it does"
            )
        return None


def plugin_checks(registry: Registry, tx: Transaction, generation: int, agent: str) -> PluginChecks:
    """Of the root entries, and those at or above the agent's scope."""
    resolver, view = GenerationResolver(registry, tx, generation), registry.agent(tx, agent, generation)
    verdicts: dict[str, bool | None] = {}
    need_approval: set[str] = set()
    for path in lineage(view.plan.scope) if view else ():
        for entry in resolver.declarations(path).entries():
            record = resolver.stored_app.record(entry.id)
            record = record if record and record.declared == entry.declared else None
            verdicts[entry.id] = _checks_calls(entry, record)
            need_approval.update(record.need_approval if record else ())
    return PluginChecks(
        known=tuple(entry for entry, checks in verdicts.items() if checks),
        possible=tuple(entry for entry, checks in verdicts.items() if checks is None),
        need_approval=frozenset(need_approval),
    )


def _checks_calls(entry: PluginEntry, record: MountRecord | None) -> bool | None:
    """None if the store cannot tell."""
    if record is not None and record.checks_calls is not None:
        return record.checks_calls
    if (root := entry.host_entry) is None:
        return False if entry.use.type in _BUILT_IN_TYPES else None
    # A record of the first format does not say. What `install_tools` and `provide` make is known by its description.
    is_tool = entry.id.startswith("tool:") and root.info.name == "tool"
    is_value = [*root.info.provides] == [entry.id] and entry.id != POLICY
    return False if (is_tool or is_value) and not root.settings else None
