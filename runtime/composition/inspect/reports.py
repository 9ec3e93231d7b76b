"""What one scope has and sees, with where each thing comes from. Config and metadata are shown by key."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cc2.compiler.model.plans import EMIT_EVENT, ROOT_SCOPE, Clause, lineage
from cc2.compiler.semantics.printing import show_clause
from cc2.compiler.semantics.verdict_plan import VerdictPlan
from cc2.runtime.observability.redaction import MASK

from ..api.config import python_value
from ..api.versions import show_range
from ..resolve.declarations import RESERVED_PREFIXES, ScopeDeclarations
from ..resolve.generation import GenerationResolver
from ..resolve.providers import ChoiceStatus
from ..resolve.resolver import ResolvedScope

Visibility: TypeAlias = Literal["own", "inherited", "hidden"]


@dataclass(frozen=True, slots=True)
class ReportItem:
    """A provider, tool or rule. `source` is its plugin or holder; `detail` a version, or a file and line."""

    name: str
    origin: str
    standing: Visibility
    source: str
    detail: str = ""

    def to_text(self) -> str:
        place = "own" if self.standing == "own" else f"{self.standing}, from {self.origin}"
        return f"{self.name}  ({', '.join(filter(None, (self.source, self.detail, place)))})"


@dataclass(frozen=True, slots=True, kw_only=True)
class RequirementReport:
    """`provider` is the plugin that meets it, and `origin` that plugin's scope."""

    capability: str
    range: str
    optional: bool
    declared_by: str
    status: ChoiceStatus
    provider: str | None
    origin: str | None
    explanation: str

    def to_text(self, path: str) -> str:
        notes = [*(["optional"] * self.optional), *([f"from {self.declared_by}"] * (self.declared_by != path))]
        aside = f" ({', '.join(notes)})" if notes else ""
        return f"{self.capability} {self.range}{aside}: {self.status}"


@dataclass(frozen=True, slots=True, kw_only=True)
class PluginReport:
    """`version` is None when no app has described the plugin."""

    id: str
    name: str
    type: str
    version: str | None
    config_keys: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeReport:
    """The views are those in effect, and None shows everything. `chosen` maps a capability to its plugin's name.

    `checked` is false when some plugin here or above was never described or mounted by an app.
    """

    path: str
    parent: str | None
    agent: str | None
    revision: str | None
    metadata: Mapping[str, Any] = field(repr=False)
    capability_view: tuple[str, ...] | None
    tool_view: tuple[str, ...] | None
    checked: bool
    plugins: tuple[PluginReport, ...]
    providers: tuple[ReportItem, ...]
    chosen: Mapping[str, str]
    tools: tuple[ReportItem, ...]
    rules: tuple[ReportItem, ...]
    requirements: tuple[RequirementReport, ...]
    problems: tuple[str, ...]
    digest: str

    @property
    def metadata_keys(self) -> tuple[str, ...]:
        return tuple(sorted(key for key in self.metadata if not key.startswith(RESERVED_PREFIXES)))

    @property
    def visible_tools(self) -> tuple[str, ...]:
        return tuple(sorted({tool.name for tool in self.tools if tool.standing != "hidden"}))

    def to_dict(self) -> dict[str, Any]:
        data: dict[str, Any] = as_json(self)
        del data["metadata"]
        return {**data, "metadata_keys": list(self.metadata_keys)}

    def to_text(self) -> str:
        owner = f" ({self.agent}@{self.revision})" if self.agent else ""
        lines = [self.path + owner + ("" if self.checked else " (unchecked)")]
        lines += section("plugins", (f"{each.name} {each.version or '(unchecked)'}" for each in self.plugins))
        lines += section("providers", (item.to_text() for item in self.providers))
        lines += section("tools", (item.to_text() for item in self.tools))
        lines += section("rules", (item.to_text() for item in self.rules))
        lines += section(
            "requirements", (f"{each.to_text(self.path)}, {each.explanation}" for each in self.requirements)
        )
        return "\n".join([*lines, *section("problems", self.problems)])


@dataclass(frozen=True)
class ScopeTree:
    """Parents come first. A path that only leads to others is listed too."""

    generation: int
    scopes: tuple[ScopeReport, ...]

    @property
    def checked(self) -> bool:
        return all(scope.checked for scope in self.scopes)

    def get(self, path: str) -> ScopeReport | None:
        return self._by_path.get(path)

    def to_dict(self) -> dict[str, Any]:
        scopes = [scope.to_dict() for scope in self.scopes]
        return {"generation": self.generation, "checked": self.checked, "scopes": scopes}

    def to_text(self) -> str:
        return "\n".join(scope.to_text() for scope in self.scopes)

    @cached_property
    def _by_path(self) -> dict[str, ScopeReport]:
        return {scope.path: scope for scope in self.scopes}


def section(title: str, lines: Iterable[str]) -> list[str]:
    body = [f"    {line}" for line in lines]
    return [f"  {title}:", *body] if body else []


def as_json(record: Any) -> Any:
    """A record as JSON values."""

    def listed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: listed(item) for key, item in value.items()}
        return [listed(item) for item in value] if isinstance(value, tuple | list) else value

    return listed(asdict(record))


def scope_report(outline: GenerationResolver, path: str) -> ScopeReport:
    resolved = outline.resolved(path)
    declared = resolved.path == path
    level = resolved.level if declared else ScopeDeclarations(path=path)
    entries = [node.entry for link in resolved.chain for node in link.nodes]
    tools = {entry: outline.recollection.tools(entry) for entry in entries}
    plan = outline.verdict_plan(level.agent.name) if level.agent else None

    def offered(tool: str) -> bool:
        return resolved.shows_tool(tool) and (plan is None or plan.may_call(tool))

    return ScopeReport(
        path=path,
        parent=None if path == ROOT_SCOPE else lineage(path)[-2],
        agent=level.agent.name if level.agent else None,
        revision=level.agent.revision if level.agent else None,
        metadata=_metadata(level),
        capability_view=None if resolved.market.view is None else tuple(sorted(resolved.market.view)),
        tool_view=None if resolved.tool_view is None else tuple(sorted(resolved.tool_view)),
        checked=resolved.market.complete and None not in tools.values(),
        plugins=tuple(sorted(_plugins(resolved), key=lambda plugin: plugin.name)) if declared else (),
        providers=tuple(
            ReportItem(name, entry.path, _standing(entry.path, path, resolved.market.shows(name)), entry.name, version)
            for name, offers in sorted(resolved.market.offers.items())
            for entry, version in offers
        ),
        chosen={name: choice.offer.entry.name for name, choice in resolved.choices.items() if choice.offer},
        tools=tuple(
            ReportItem(name, entry.path, _standing(entry.path, path, offered(name)), entry.name)
            for entry, names in tools.items()
            for name in sorted(names or ())
        ),
        rules=tuple(_rules(plan, resolved, level)),
        requirements=tuple(_requirements(resolved)),
        problems=tuple(problem.message for link in resolved.chain for problem in link.problems),
        digest=resolved.digest,
    )


def _standing(origin: str, path: str, shown: bool) -> Visibility:
    return "hidden" if not shown else "own" if origin == path else "inherited"


def _metadata(level: ScopeDeclarations) -> dict[str, Any]:
    written = {key: value for plan in level.declarations for key, value in plan.composition.metadata.items()}
    metadata = {key: python_value(value, lambda _: MASK) for key, value in written.items()}
    if agent := level.agent:
        for prefix in RESERVED_PREFIXES:
            metadata |= {f"{prefix}agent": agent.name, f"{prefix}agent_revision": agent.revision}
    return metadata


def _plugins(resolved: ResolvedScope) -> Iterator[PluginReport]:
    for node in resolved.nodes:
        entry, version = node.entry, node.info.version if node.info else None
        yield PluginReport(
            id=entry.id, name=entry.name, type=entry.use.type, version=version, config_keys=entry.config_keys
        )


def _rules(plan: VerdictPlan | None, resolved: ResolvedScope, level: ScopeDeclarations) -> Iterator[ReportItem]:
    """A rule is hidden when the view hides every tool that it is on."""

    def item(clause: Clause, origin: str, holder: str) -> ReportItem:
        shown = clause.on is None or any(resolved.shows_tool(tool) or tool == EMIT_EVENT for tool in clause.on)
        return ReportItem(
            show_clause(clause), origin, _standing(origin, level.path, shown), holder, str(clause.span or "")
        )

    for scope in (link.level.scope for link in resolved.chain if link.level.scope):
        yield from (item(clause, scope.path, f"scope {scope.path}") for clause in scope.clauses)
    if agent := level.agent:
        yield from (item(clause, level.path, f"agent {agent.name}") for clause in agent.clauses)
        for behavior in agent.behaviors.values():
            yield from (item(clause, level.path, f"behavior {behavior.name}") for clause in behavior.clauses)
        paths = {link.level.agent.name: link.path for link in resolved.chain if link.level.agent}
        for rule in plan.rules if plan else ():
            holder = f"{rule.holder_kind} {rule.holder}"
            if rule.holder_kind == "coalition":
                yield item(rule.clause, holder, holder)
            elif rule.holder_kind == "agent" and rule.holder != agent.name:
                yield item(rule.clause, paths.get(rule.holder, holder), holder)


def _requirements(resolved: ResolvedScope) -> Iterator[RequirementReport]:
    for demand, choice in resolved.demands:
        yield RequirementReport(
            capability=demand.capability,
            range=show_range(demand.range),
            optional=demand.optional,
            declared_by=demand.declared_by,
            status=choice.status,
            provider=choice.offer.entry.name if choice.offer else None,
            origin=choice.offer.entry.path if choice.offer else None,
            explanation=choice.explanation,
        )
