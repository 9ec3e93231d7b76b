"""The symbol table of a whole program, which is all that one file can see of the others."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from ..diagnostics import Diagnostic, Related
from ..limits import MAX_EXPANSION, MAX_SUGGESTION_WORK
from ..model import lineage
from ..semantics import show_atom
from .outline import DeclaredTools, Definition, FileOutline, ToolSignature

# Kinds that are written alike share their names.
_NAMESPACES = {"rule": "fact", "environment": "agent"}


# The tools that may be named somewhere. One that is known only from a view has no signature.
Toolbox: TypeAlias = Mapping[str, Sequence[ToolSignature]]


class SymbolTable:
    """Every declared name, by kind.

    `tables` maps a kind and a name to a value that holds no position, so equal values check alike.

    A fact, coalition or test is True, an actor or scope its `DeclaredTools`, and a rule or pipeline its expansion once
    that is known. "capability" and "viewed" hold the tools that anyone declares or lists, and "parameters" those of
    each rule that has any.
    """

    def __init__(self, outlines: Sequence[FileOutline]) -> None:
        self.tables: dict[str, dict[str, Any]] = defaultdict(dict)
        self.definitions: dict[tuple[str, str], tuple[FileOutline, Definition]] = {}
        self.diagnostics: list[Diagnostic] = []
        self.unread_words = frozenset[str]().union(*(outline.file.unread_words for outline in outlines))
        self.suggestion_work_left = MAX_SUGGESTION_WORK
        self.expansion_left = MAX_EXPANSION
        self._owners: dict[str | None, tuple[FileOutline, Definition]] = {}
        for outline in outlines:
            for definition in outline.definitions:
                self._define(outline, definition)

    def get(self, kind: str, name: str) -> Any:
        if kind == "below" and kind not in self.tables:
            self._index_by_ancestor()
        return self.tables[kind].get(name)

    def _define(self, outline: FileOutline, definition: Definition) -> None:
        kind, name, declared = definition.kind, definition.name, definition.declared
        entry = (outline, definition)
        first = self.definitions.setdefault((_NAMESPACES.get(kind, kind), name), entry)
        if first is not entry:
            shown = f'"{name}"' if kind in ("scope", "test") else show_atom(name)
            hint = "merge the two blocks" if kind == "scope" else "remove or rename one of them"
            self._clash("duplicate", f"`{shown}` is declared twice", entry, first, hint)
            return
        self.tables[kind][name] = declared or True
        if definition.parameters:
            self.tables["parameters"][name] = definition.parameters
        if declared:
            self.tables["capability"].update(dict.fromkeys(declared.capabilities, True))
            self.tables["viewed"].update(dict.fromkeys(declared.view or (), True))
            if kind == "agent" and (owner := self._owners.setdefault(declared.path, entry)) is not entry:
                message = f'`{show_atom(name)}` would be the second owner of the scope "{declared.path}"'
                hint = f'give each agent a path of its own below it, as in `scope: "{declared.path}/{name}"`'
                self._clash("second_owner", message, entry, owner, hint)

    def _clash(
        self,
        code: str,
        message: str,
        later: tuple[FileOutline, Definition],
        first: tuple[FileOutline, Definition],
        hint: str,
    ) -> None:
        here, there = (outline.file.span(definition.place) for outline, definition in (later, first))
        related = Related(there, f"the first {first[1].kind} is here")
        self.diagnostics.append(Diagnostic("error", code, message, here, hint, (related,)))

    def _index_by_ancestor(self) -> None:
        """For each declared scope, the declared tools of the agents and scopes at or below it."""
        below = self.tables["below"] = {path: [] for path in self.tables["scope"]}
        for declared in (*self.tables["scope"].values(), *self.tables["agent"].values()):
            for path in lineage(declared.path):
                if path in below:
                    below[path].append(declared)


def gather_tools(declared: Iterable[DeclaredTools], viewed: Iterable[str]) -> Toolbox:
    tools: dict[str, list[ToolSignature]] = {name: [] for name in viewed}
    for held in declared:
        for name, signature in held.capabilities.items():
            tools.setdefault(name, []).append(signature)
    return tools
