"""Structural diffs of two revisions or generations. Config and metadata are compared by value, but shown by key."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeVar

from cc2.compiler.model import AgentPlan, PluginUse, ScopePlan
from cc2.compiler.semantics import show_clause
from cc2.runtime.registry import Delta, generation_label

from ..api import show_range
from ..resolve import Impact
from .reports import as_json

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class FieldChange:
    """What was added to, removed from and changed in one field. It is false when nothing was."""

    field: str
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def lines(self) -> list[str]:
        marked = (("+", self.added), ("-", self.removed), ("~", self.changed))
        return [f"  {self.field}:", *(f"    {mark} {item}" for mark, items in marked for item in items)]


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentDiff:
    """The structural changes between two revisions of an agent.

    `impact` covers the agent's scope and its ancestors. It is None inside a `GenerationDiff`.
    """

    agent: str
    old: str
    new: str
    changes: tuple[FieldChange, ...]
    old_generation: str | None = None
    new_generation: str | None = None
    impact: Impact | None = None

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = as_json(self)
        return data

    def to_text(self) -> str:
        lines = [f"agent: {self.agent}@{self.old} -> {self.agent}@{self.new}", *_lines(self.changes)]
        if self.impact is not None:
            lines += [f"  published in: {self.old_generation or 'not yet'} -> {self.new_generation or 'not yet'}"]
            lines += ["", self.impact.to_text()]
        return "\n".join(lines)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeDiff:
    """The structural changes to one `scope` block."""

    path: str
    changes: tuple[FieldChange, ...]

    def to_text(self) -> str:
        return "\n".join([f"scope: {self.path}", *_lines(self.changes)])


@dataclass(frozen=True, slots=True, kw_only=True)
class GenerationDiff:
    """The structural changes between two generations.

    `deltas` lists everything that differs. `agents` and `scopes` give the details of those that exist in both.
    """

    old: int
    new: int
    deltas: tuple[Delta, ...]
    agents: tuple[AgentDiff, ...]
    scopes: tuple[ScopeDiff, ...]
    impact: Impact

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = as_json(self)
        return data

    def to_text(self) -> str:
        listed = [f"  {delta.action} {delta.kind} {delta.name}" for delta in self.deltas] or ["  no change"]
        heading = "\n".join([f"{generation_label(self.old)} -> {generation_label(self.new)}", *listed])
        details = [*(scope.to_text() for scope in self.scopes), *(agent.to_text() for agent in self.agents)]
        return "\n\n".join([heading, *details, self.impact.to_text()])


def agent_changes(old: AgentPlan, new: AgentPlan) -> tuple[FieldChange, ...]:
    labels = [_label(name, getattr(old, name), getattr(new, name)) for name in ("scope", "runtime", "profile")]
    behaviors = _keyed("behaviors", old.behaviors, new.behaviors, _differing_fields)
    return tuple(filter(None, (*labels, *scope_changes(old, new), behaviors)))


def scope_changes(old: AgentPlan | ScopePlan, new: AgentPlan | ScopePlan) -> tuple[FieldChange, ...]:
    before, after = old.composition, new.composition
    changes = (
        _view("capabilities", before.capability_view, after.capability_view),
        _view("tools", before.tool_view, after.tool_view),
        _label("tools with no capability", *("allowed" if one.all_tools else "denied" for one in (before, after))),
        _keyed("plugins", before.plugins, after.plugins, _plugin_change),
        _shown("requirements", before.requires, after.requires, show_range),
        _shown("optional requirements", before.optional, after.optional, show_range),
        _shown("providers", before.providers, after.providers, str),
        _keyed("metadata keys", before.metadata, after.metadata, lambda *_: "another value"),
        _keyed("declared capabilities", old.capabilities, new.capabilities, _differing_fields),
        _sets("rules", map(show_clause, old.clauses), map(show_clause, new.clauses)),
        _sets("observed rules", map(show_clause, old.observed), map(show_clause, new.observed)),
    )
    return tuple(filter(None, changes))


def _lines(changes: Iterable[FieldChange]) -> list[str]:
    return [line for change in changes for line in change.lines()] or ["  no structural change"]


def _label(name: str, old: str | None, new: str | None) -> FieldChange:
    return FieldChange(name, changed=() if old == new else (f"{old or 'none'} -> {new or 'none'}",))


def _view(name: str, old: tuple[str, ...] | None, new: tuple[str, ...] | None) -> FieldChange:
    if old is not None and new is not None:
        return _sets(name, old, new)
    before, after = ("all" if view is None else f"[{', '.join(view)}]" for view in (old, new))
    return _label(name, before, after)


def _sets(name: str, old: Iterable[str], new: Iterable[str]) -> FieldChange:
    before, after = set(old), set(new)
    return FieldChange(name, tuple(sorted(after - before)), tuple(sorted(before - after)))


def _keyed(name: str, old: Mapping[str, T], new: Mapping[str, T], how: Callable[[T, T], str]) -> FieldChange:
    keys = _sets(name, old, new)
    changed = (f"{key}: {how(old[key], new[key])}" for key in sorted(old.keys() & new.keys()) if old[key] != new[key])
    return FieldChange(name, keys.added, keys.removed, tuple(changed))


def _shown(name: str, old: Mapping[str, str], new: Mapping[str, str], show: Callable[[str], str]) -> FieldChange:
    before, after = ({key: show(value) for key, value in side.items()} for side in (old, new))
    keys = _keyed(name, before, after, "{} -> {}".format)
    added, removed = (f"{key} {after[key]}" for key in keys.added), (f"{key} {before[key]}" for key in keys.removed)
    return FieldChange(name, tuple(added), tuple(removed), keys.changed)


def _plugin_change(old: PluginUse, new: PluginUse) -> str:
    if old.type != new.type:
        return f"type {old.type} -> {new.type}"
    keys = sorted(key for key in {*old.config, *new.config} if old.config.get(key) != new.config.get(key))
    return f"config {', '.join(keys)}"


def _differing_fields(old: Any, new: Any) -> str:
    names = (entry.name for entry in fields(old) if entry.compare)
    return ", ".join(name for name in names if getattr(old, name) != getattr(new, name))
