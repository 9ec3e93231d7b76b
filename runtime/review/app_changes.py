"""Changes to the app's own code, as far as the store knows it: root entries, and plugins that were built anew."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from cc2.compiler.analysis.diff import AgentRole, Comparison, ProgramVersion, not_modelled
from cc2.compiler.model import AgentPlan

from ..composition import APP_SEEN, REBUILT, agent_entry_id
from ..registry import Delta, Registry, history
from ..store import Transaction

_TOOL = "tool:"


@dataclass(frozen=True, slots=True)
class AppChanges:
    """The app's entries that differ between two generations.

    `actions` maps an entry's id to "added", "removed" or "changed".
    """

    actions: Mapping[str, str]

    @staticmethod
    def of(deltas: Iterable[Delta], rebuilt: Iterable[str] = ()) -> "AppChanges":
        """`rebuilt` are the entries that are declared as before and have another version, tools or secret."""
        hosted = {delta.name: delta.action for delta in deltas if delta.kind == "host" and delta.name != REBUILT}
        return AppChanges(dict(sorted({**dict.fromkeys(rebuilt, "changed"), **hosted}.items())))

    @staticmethod
    def between(registry: Registry, tx: Transaction, old: int, new: int) -> "AppChanges":
        before, after = registry.mounts(tx, old), registry.mounts(tx, new)
        rebuilt = (
            entry
            for entry in before.keys() & after.keys() - {APP_SEEN}
            if before[entry] != after[entry] and before[entry]["declared"] == after[entry]["declared"]
        )
        return AppChanges.of(history.deltas_between(tx, old, new), rebuilt)

    def of_entry(self, entry: str) -> Comparison:
        action = self.actions[entry]
        if entry.startswith(_TOOL) and action != "changed":
            does = "gains" if action == "added" else "loses"
            return Comparison.declared(f"the app {does} the tool {entry.removeprefix(_TOOL)}", looser=action == "added")
        return not_modelled(f"{entry} of the app {'changed' if action == 'changed' else f'was {action}'}")

    def reaching(self, agent: str, *programs: ProgramVersion) -> Iterator[Comparison]:
        """The changes that are part of what the agent is made of in one of the programs."""
        present = [sides for sides in programs if self.actions and sides.has(AgentRole(agent))]
        own = {entry for sides in present for entry in plugin_entries(sides, agent)}
        for entry in self.actions:
            if entry.startswith(_TOOL):
                reached = any(sides.version(AgentRole(agent)).sees(entry.removeprefix(_TOOL)) for sides in present)
            else:
                reached = entry in own or not entry.startswith(("agent:", "scope:"))
            if reached:
                yield self.of_entry(entry)


def plugin_entries(sides: ProgramVersion, agent: str) -> Iterator[str]:
    for level in sides.levels(agent):
        for name in level.composition.plugins:
            yield agent_entry_id(level.name, name) if isinstance(level, AgentPlan) else f"scope:{level.path}:{name}"
