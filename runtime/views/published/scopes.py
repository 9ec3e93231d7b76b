"""The scope tree of a generation, a page at a time."""

from collections.abc import Iterator
from dataclasses import dataclass

from cc2.compiler.model import ROOT_SCOPE, lineage
from cc2.errors import NotFound
from cc2.runtime.composition import GenerationResolver, ScopeReport, scope_report
from cc2.runtime.registry import LruCache, Registry, Revocation, Snapshot, history, revocations
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories.registry import bindings as binding_rows

from ..paging import Page
from .agents import CapabilityLine, capability_line

TREE_PAGE = 20


@dataclass(frozen=True, slots=True)
class ScopeCapability:
    """A capability that a scope or its agent declares, or one above. `standing` is own, inherited or hidden."""

    capability: CapabilityLine
    origin: str
    standing: str


@dataclass(frozen=True, slots=True, kw_only=True)
class ScopePage:
    """A page of the scope tree, and the selected scope.

    `tree` lists parents first, and has the ancestors of whatever it holds. `count` is of all that match.
    `capabilities` are those of the selected scope, and `revoked` is in force for the agents shown.
    """

    generation: int
    tree: Page[ScopeReport]
    count: int
    selected: ScopeReport
    capabilities: list[ScopeCapability]
    revoked: list[Revocation]
    sources: dict[str, str]


class ScopePages:
    """Pages of scope trees. It caches each generation's paths."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._paths: LruCache[list[str]] = LruCache(4)

    def view(
        self,
        tx: Transaction,
        generation: int | None = None,
        *,
        path: str | None = None,
        containing: str = "",
        skip: int | None = None,
        or_nearest: bool = False,
    ) -> ScopePage:
        """Without `skip`, the page is the one that holds `path`.

        With `or_nearest`, a path that only other generations have selects the nearest above it.
        """
        number = self._registry.current(tx) if generation is None else history.generation(tx, generation).number
        paths = self._paths.get(number, lambda: _every_path(tx, number))
        if path is not None and path not in paths:
            if not (or_nearest and any(path in lineage(each) for each in binding_rows.paths_ever_declared(tx))):
                raise NotFound(f"there is no scope {path} in this generation")
            path = max((each for each in paths if f"{path}/".startswith(f"{each}/")), key=len, default=ROOT_SCOPE)
        if containing:
            paths = [each for each in paths if containing.casefold() in each.casefold()]
        if skip is None or skip >= len(paths):
            skip = paths.index(path) // TREE_PAGE * TREE_PAGE if path in paths else 0
        end = skip + TREE_PAGE
        outline = GenerationResolver(self._registry, tx, number)
        shown = dict.fromkeys(link for each in paths[skip:end] for link in lineage(each))
        selected = scope_report(outline, path or ROOT_SCOPE)
        tree = [scope_report(outline, each) for each in shown]
        agents = {scope.agent for scope in (*tree, selected)}
        return ScopePage(
            generation=number,
            tree=Page(tree, str(end) if end < len(paths) else None),
            count=len(paths),
            selected=selected,
            capabilities=list(_capabilities(outline, selected)),
            revoked=[each for each in revocations.active(tx) if each.agent in agents],
            sources=self._sources(tx, number, selected),
        )

    def _sources(self, tx: Transaction, generation: int, scope: ScopeReport) -> dict[str, str]:
        if scope.agent and (view := self._registry.agent(tx, scope.agent, generation)):
            return dict(view.sources)
        declared = (Snapshot(tx, generation).get("scope", path) for path in lineage(scope.path))
        return {file: digest for binding in declared if binding for file, digest in binding.files.items()}


def _capabilities(outline: GenerationResolver, scope: ScopeReport) -> Iterator[ScopeCapability]:
    plan = outline.verdict_plan(scope.agent) if scope.agent else None
    for path in reversed(lineage(scope.path)):
        for holder in outline.declarations(path).plans:
            for tool, capability in sorted(holder.capabilities.items()):
                in_view = scope.tool_view is None or tool in scope.tool_view
                shown = tool in plan.capabilities and plan.may_call(tool) if plan else in_view
                standing = "hidden" if not shown else "own" if path == scope.path else "inherited"
                yield ScopeCapability(capability_line(capability), path, standing)


def _every_path(tx: Transaction, generation: int) -> list[str]:
    declared = [ROOT_SCOPE, *binding_rows.declared_paths(tx, generation)]
    return sorted({link for path in declared for link in lineage(path)}, key=lineage)
