"""Reports on what a scope has and sees, and where each thing comes from. Config and metadata are shown by key."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from cc2.compiler.model import EMIT_EVENT, ROOT_SCOPE, AgentPlan, Behavior, Clause, ScopePlan, lineage
from cc2.compiler.semantics import VerdictPlan, show_clause
from cc2.runtime.observability import MASK

from ..api import RESERVED_PREFIXES, python_value, show_range
from ..resolve import ChoiceStatus, GenerationResolver, ResolvedScope, ScopeDeclarations

Visibility: TypeAlias = Literal["own", "inherited", "hidden"]


@dataclass(frozen=True, slots=True)
class ReportItem:
    """A provider, tool or rule in a report.

    `origin` is the scope that declares it, `source` its plugin or holder, and `detail` a version or a file and line.
    """

    name: str
    origin: str
    standing: Visibility
    source: str
    detail: str = ""

    def to_text(self) -> str:
        place = "own" if self.standing == "own" else f"{self.standing}, from {self.origin}"
        return f"{self.name}  ({', '.join(filter(None, (self.source, self.detail, place)))})"


@dataclass(frozen=True, slots=True, kw_only=True)
class RuleItem(ReportItem):
    """A rule in a report, with its `message:`. One that is `observed` stops nothing."""

    message: str | None = None
    observed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class RequirementReport:
    """A requirement and how it is met. `provider` is the chosen plugin, and `origin` that plugin's scope."""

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
    """One of a scope's own plugins. `version` is None when no app has described it."""

    id: str
    name: str
    type: str
    version: str | None
    config_keys: tuple[str, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopeReport:
    """The plugins, providers, tools, rules and requirements of one scope.

    The views include those of its ancestors, and None shows everything. `chosen` maps each capability to its provider's
    name. `checked` is false when no app has described or mounted some plugin here or above.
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
    rules: tuple[RuleItem, ...]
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
    """The reports of all scopes of a generation, parents first, including ancestors that declare nothing."""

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
    """An indented list under a title, or nothing if the list is empty."""
    body = [f"    {line}" for line in lines]
    return [f"  {title}:", *body] if body else []


def as_json(record: Any) -> Any:
    """Converts a dataclass to dicts, lists and scalars."""

    def listed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: listed(item) for key, item in value.items()}
        return [listed(item) for item in value] if isinstance(value, tuple | list) else value

    return listed(asdict(record))


def scope_report(resolver: GenerationResolver, path: str) -> ScopeReport:
    resolved = resolver.resolved(path)
    declared = resolved.path == path
    declarations = resolved.declarations if declared else ScopeDeclarations(path=path)
    index = resolved.provider_index
    tools = {entry: resolver.stored_app.tools(entry) for entry in resolved.all_entries}
    plan = resolver.verdict_plan(declarations.agent.name) if declarations.agent else None

    def offered(tool: str) -> bool:
        return resolved.shows_tool(tool) and (plan is None or plan.may_call(tool))

    return ScopeReport(
        path=path,
        parent=None if path == ROOT_SCOPE else lineage(path)[-2],
        agent=declarations.agent.name if declarations.agent else None,
        revision=declarations.agent.revision if declarations.agent else None,
        metadata=_metadata(declarations),
        capability_view=None if index.view is None else tuple(sorted(index.view)),
        tool_view=None if resolved.tool_view is None else tuple(sorted(resolved.tool_view)),
        checked=index.complete and None not in tools.values(),
        plugins=tuple(sorted(_plugins(resolved), key=lambda plugin: plugin.name)) if declared else (),
        providers=tuple(
            ReportItem(name, entry.path, _visibility(entry.path, path, index.shows(name)), entry.name, version)
            for name, candidates in sorted(index.candidates.items())
            for entry, version in candidates
        ),
        chosen={name: choice.candidate.entry.name for name, choice in resolved.choices.items() if choice.candidate},
        tools=tuple(
            ReportItem(name, entry.path, _visibility(entry.path, path, offered(name)), entry.name)
            for entry, names in tools.items()
            for name in sorted(names or ())
        ),
        rules=tuple(_rules(plan, resolved, declarations)),
        requirements=tuple(_requirements(resolved)),
        problems=tuple(problem.message for problem in resolved.all_problems),
        digest=resolved.digest,
    )


def _visibility(origin: str, path: str, shown: bool) -> Visibility:
    return "hidden" if not shown else "own" if origin == path else "inherited"


def _metadata(declarations: ScopeDeclarations) -> dict[str, Any]:
    written = {key: value for plan in declarations.plans for key, value in plan.composition.metadata.items()}
    metadata = {key: python_value(value, lambda _: MASK) for key, value in written.items()}
    if agent := declarations.agent:
        for prefix in RESERVED_PREFIXES:
            metadata |= {f"{prefix}agent": agent.name, f"{prefix}agent_revision": agent.revision}
    return metadata


def _plugins(resolved: ResolvedScope) -> Iterator[PluginReport]:
    for wired in resolved.plugins:
        entry, version = wired.entry, wired.info.version if wired.info else None
        yield PluginReport(
            id=entry.id, name=entry.name, type=entry.use.type, version=version, config_keys=entry.config_keys
        )


def _rules(plan: VerdictPlan | None, resolved: ResolvedScope, declarations: ScopeDeclarations) -> Iterator[RuleItem]:
    """The rules that apply in a scope. One is hidden when the view hides every tool that it is on."""

    def item(clause: Clause, origin: str, holder: str, observed: bool) -> RuleItem:
        shown = clause.on is None or any(resolved.shows_tool(tool) or tool == EMIT_EVENT for tool in clause.on)
        text, standing = show_clause(clause, by_rule=True), _visibility(origin, declarations.path, shown)
        source = f"{holder}, observed only" if observed else holder
        return RuleItem(
            text, origin, standing, source, str(clause.span or ""), message=clause.message, observed=observed
        )

    def items(block: ScopePlan | AgentPlan | Behavior, origin: str, holder: str) -> Iterator[RuleItem]:
        yield from (item(clause, origin, holder, False) for clause in block.clauses)
        yield from (item(clause, origin, holder, True) for clause in block.observed)

    for scope in (ancestor.declarations.scope for ancestor in resolved.chain if ancestor.declarations.scope):
        yield from items(scope, scope.path, f"scope {scope.path}")
    if agent := declarations.agent:
        yield from items(agent, declarations.path, f"agent {agent.name}")
        for behavior in agent.behaviors.values():
            yield from items(behavior, declarations.path, f"behavior {behavior.name}")
        paths = {
            ancestor.declarations.agent.name: ancestor.path
            for ancestor in resolved.chain
            if ancestor.declarations.agent
        }
        for observed, rules in ((False, plan.rules), (True, plan.observed)) if plan else ():
            for rule in rules:
                holder = f"{rule.holder_kind} {rule.holder}"
                if rule.holder_kind == "coalition":
                    yield item(rule.clause, holder, holder, observed)
                elif rule.holder_kind == "agent" and rule.holder != agent.name:
                    yield item(rule.clause, paths.get(rule.holder, holder), holder, observed)


def _requirements(resolved: ResolvedScope) -> Iterator[RequirementReport]:
    for requirement, choice in resolved.requirements:
        yield RequirementReport(
            capability=requirement.capability,
            range=show_range(requirement.range),
            optional=requirement.optional,
            declared_by=requirement.declared_by,
            status=choice.status,
            provider=choice.candidate.entry.name if choice.candidate else None,
            origin=choice.candidate.entry.path if choice.candidate else None,
            explanation=choice.explanation,
        )
