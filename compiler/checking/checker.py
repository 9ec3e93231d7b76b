"""The checker's context for one part of a file: it resolves names and collects diagnostics."""

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any, NamedTuple

from ..diagnostics import Diagnostic, Related
from ..limits import MAX_EXPANSION
from ..model import EMIT_EVENT, lineage
from ..semantics import show_atom
from ..syntax import Located, SyntaxFile
from ..wording import alternatives, nearest, with_article
from .names import SymbolTable, Toolbox, gather_tools
from .outline import DeclaredTools, Kind

_DECLARATIONS = {
    "fact": "declare it with `fact {}`",
    "agent": "declare it with `agent {} do … end`",
    "coalition": "declare it with `coalition {}, agents: […] do … end`",
    "capability": "declare it in an agent with `capability {}`",
}


class Reference(NamedTuple):
    """A use of a name. A capability's `holder` is None where any holder could be meant."""

    place: Located
    kind: Kind
    name: str
    holder: str | None = None


class Checker:
    """Resolves names and reports errors. It records each look-up, so that an unaffected result can be reused."""

    def __init__(self, file: SyntaxFile, names: SymbolTable) -> None:
        self.file, self.names = file, names
        self.span = file.span
        self.diagnostics: list[Diagnostic] = []
        self.references: list[Reference] = []
        self.looked_up: dict[tuple[str, str], Any] = {}
        self.expansion = 0
        self._toolboxes: dict[str, Toolbox] = {}
        # False once a finding depends on more than `looked_up`, such as on which names are near an unknown one.
        self.reusable = True

    def error(self, code: str, message: str, place: Located, hint: str, *, first: Located | None = None) -> None:
        related = (Related(self.span(first), "the first is here"),) if first else ()
        self.diagnostics.append(Diagnostic("error", code, message, self.span(place), hint, related))

    def warn(self, code: str, message: str, place: Located, hint: str) -> None:
        self.diagnostics.append(Diagnostic("warning", code, message, self.span(place), hint))

    def duplicate(self, what: str, place: Located, first: Located) -> None:
        self.error("duplicate", f"{what} is given twice", place, "remove one of them", first=first)

    def lookup(self, kind: str, name: str) -> Any:
        found = self.looked_up[kind, name] = self.names.get(kind, name)
        return found

    def find(self, name: str, place: Located, *kinds: Kind) -> Kind | None:
        """The first of `kinds` that has this name."""
        for kind in kinds:
            if self.lookup(kind, name) is not None:
                self.references.append(Reference(place, kind, name))
                return kind
        return None

    def resolve(self, name: str, place: Located, *kinds: Kind, also: Iterable[str] = ()) -> Kind | None:
        """As `find`, but it is an error if there is none. `also` are further words that may have been meant."""
        if kind := self.find(name, place, *kinds):
            return kind
        wanted = " or ".join(kinds)
        others = ("fact", "rule", "pipeline", "agent", "environment", "coalition", "capability")
        other = next((kind for kind in others if self.lookup(kind, name) is not None), None)
        declaration = _DECLARATIONS[kinds[0]].format(show_atom(name))
        candidates = (known for table in (*(self.names.tables[kind] for kind in kinds), also) for known in table)
        if other:
            message = f"`{name}` is {with_article(other)}, not {with_article(wanted)}"
            self.unknown(message, name, place, candidates, f"name {with_article(wanted)} here")
        else:
            self.unknown(f"unknown {wanted} `{name}`", name, place, candidates, declaration)
        return None

    def resolve_tool(self, name: str, place: Located, toolbox: Toolbox) -> bool:
        if name in toolbox:
            holder = toolbox[name][-1].holder if toolbox[name] else None
            self.references.append(Reference(place, "capability", name, holder))
        elif name != EMIT_EVENT:
            remedy = f"declare it with `capability {show_atom(name)}`, or list it in `view tools: […]`"
            self.unknown(f"unknown tool `{name}`", name, place, chain(toolbox, [EMIT_EVENT]), remedy)
            return False
        return True

    def unknown(self, message: str, name: str, place: Located, candidates: Iterable[str], remedy: str) -> None:
        self.reusable = False
        if name not in self.names.unread_words:
            near = self.nearest(name, candidates)
            self.error("unknown_name", message, place, f"did you mean `{near}`? If not, {remedy}" if near else remedy)

    def choice_hint(self, word: str, choices: Collection[str], template: str = "{}") -> str:
        if near := self.nearest(word, choices):
            return f"did you mean `{template.format(near)}`?"
        return "write " + alternatives([f"`{template.format(choice)}`" for choice in choices])

    def nearest(self, word: str, candidates: Iterable[str]) -> str | None:
        self.reusable = False
        if self.names.suggestion_work_left < 0:
            return None
        known = list(candidates)
        self.names.suggestion_work_left -= len(word) * len(known)
        return nearest(word, known)

    def expand(self, size: int, place: Located) -> bool:
        """Counts a use of a rule or a named pipeline against what a program may expand to."""
        within_before = self.names.expansion_left >= 0
        self.names.expansion_left -= size
        self.expansion += size
        if self.names.expansion_left >= 0:
            return True
        self.reusable = False
        if within_before:
            message = f"rules and pipelines expand to more than {MAX_EXPANSION:,} terms in all, which is the limit"
            self.error("limit", message, place, "use the largest of them in fewer places, such as once in a scope")
        return False

    def scopes_along(self, path: str) -> list[DeclaredTools]:
        return [declared for step in lineage(path) if (declared := self.lookup("scope", step))]

    def agent_tools(self, agent: DeclaredTools) -> Toolbox:
        """An agent's tools: its own and its scopes' capabilities, and those that every view on its path lists."""
        along = [*self.scopes_along(agent.path or "/"), agent]
        views = [declared.view for declared in along if declared.view is not None]
        return gather_tools(along, sorted(frozenset.intersection(*views)) if views else ())

    def tools_of(self, agent: str) -> Toolbox:
        if agent not in self._toolboxes:
            self._toolboxes[agent] = self.agent_tools(self.lookup("agent", agent))
        return self._toolboxes[agent]

    def scope_tools(self, path: str) -> Toolbox:
        """The tools that a clause of the scope could judge."""
        reach = [*self.scopes_along(path), *(self.lookup("below", path) or ())]
        viewed = sorted({name for declared in reach for name in declared.view or ()})
        return self.with_delegated(gather_tools(reach, viewed))

    def with_delegated(self, toolbox: Toolbox, only: Iterable[str] | None = None) -> Toolbox:
        """These tools, or `only` some, and those of each agent that they delegate to, which the same clauses judge."""
        found = {name: list(toolbox.get(name, ())) for name in (toolbox if only is None else only)}
        pending, seen = [signature for signatures in found.values() for signature in signatures], set[str]()
        while pending:
            if (callee := pending.pop().callee) and callee not in seen and self.lookup("agent", callee):
                seen.add(callee)
                for name, signatures in self.tools_of(callee).items():
                    found.setdefault(name, []).extend(signatures)
                    pending += signatures
        return found
