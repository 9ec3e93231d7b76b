"""Checks a whole program incrementally: only what an edit can have changed is checked again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

from ..diagnostics import Diagnostic
from ..model import AgentPlan, CoalitionPlan, EnvironmentPlan, FactPlan, PolicyTest, Program, ScopePlan, lineage
from ..source import Source, Span
from .checker import Checker, Reference
from .declarations import Declaration, declarations, expansion
from .delegation import delegation_problems
from .fairness import fair_steps_with_hidden_outcomes
from .names import SymbolTable
from .outline import Definition, FileOutline

Plan = TypeVar("Plan")

# The part of a file that is left when its rules and pipelines, each keyed by its offset, are taken out.
_REST = -1


class CheckedPart(NamedTuple):
    """The result of checking a part of a file. It is valid while its look-ups give the same answers."""

    value: Any
    diagnostics: list[Diagnostic]
    references: list[Reference]
    looked_up: dict[tuple[str, str], Any]
    expansion: int
    reusable: bool

    def is_current(self, names: SymbolTable) -> bool:
        within_limit = self.expansion <= names.expansion_left
        return self.reusable and within_limit and all(names.get(*key) == was for key, was in self.looked_up.items())


@dataclass(frozen=True)
class CheckedFile:
    """A file with the cached results of checking its parts."""

    source: Source
    outline: FileOutline
    parts: dict[int, CheckedPart] = field(default_factory=dict)


def check_program(files: Sequence[CheckedFile]) -> tuple[Program, list[Diagnostic]]:
    """The program, which is valid only if no diagnostic is an error. Updates each file's cached parts."""
    names = SymbolTable([file.outline for file in files])
    diagnostics = [*(found for file in files for found in file.outline.file.diagnostics), *names.diagnostics]
    by_path = {file.source.path: file for file in files}
    for outline, definition in _in_order_of_use(names, diagnostics):
        work = partial(expansion, definition=definition)
        part = _checked(by_path[outline.file.path], definition.statement.start, names, work)
        names.tables[definition.kind][definition.name] = part.value or True
        diagnostics += part.diagnostics
    declared: list[Declaration] = []
    for file in files:
        part = _checked(file, _REST, names, declarations)
        declared += part.value
        diagnostics += part.diagnostics
    program = _assemble(declared)
    if not any(found.severity == "error" for found in diagnostics):
        diagnostics += _idle_scopes(program)
        diagnostics += delegation_problems(program)
        diagnostics += fair_steps_with_hidden_outcomes(program)
    return program, diagnostics


def _checked(file: CheckedFile, key: int, names: SymbolTable, work: Callable[[Checker], Any]) -> CheckedPart:
    part = file.parts.get(key)
    if part and part.is_current(names):
        names.expansion_left -= part.expansion
        return part
    checker = Checker(file.outline.file, names)
    value = work(checker)
    part = CheckedPart(
        value, checker.diagnostics, checker.references, checker.looked_up, checker.expansion, checker.reusable
    )
    file.parts[key] = part
    return part


def _in_order_of_use(names: SymbolTable, diagnostics: list[Diagnostic]) -> Iterator[tuple[FileOutline, Definition]]:
    """Each rule, then each pipeline, after those that it uses. A cycle is reported where it closes."""
    for kind, namespace in (("rule", "fact"), ("pipeline", "pipeline")):
        waiting = {name: names.definitions[namespace, name] for name in names.tables[kind]}
        for root in list(waiting):
            trail = {root: _mentioned(names, *waiting[root])} if root in waiting else {}
            while trail:
                current = next(reversed(trail))
                used = next((name for name in trail[current] if name in waiting), None)
                if used is None:
                    trail.popitem()
                    yield waiting.pop(current)
                elif used in trail:
                    diagnostics.append(_cycle(*waiting[current], used))
                else:
                    trail[used] = _mentioned(names, *waiting[used])


def _mentioned(names: SymbolTable, outline: FileOutline, definition: Definition) -> Iterator[str]:
    """With arguments, a name is a rule's only if that has parameters: `rule :abs, abs(args.n) > 1` is no cycle."""
    mentions = outline.mentions[definition.statement.start]
    takes_arguments = names.tables["parameters"] if definition.kind == "rule" else {}
    return iter(dict.fromkeys(name for name, has_arguments in mentions if not has_arguments or name in takes_arguments))


def _cycle(outline: FileOutline, definition: Definition, used: str) -> Diagnostic:
    through = "" if used == definition.name else f", through `{used}`"
    message = f"the {definition.kind} `{definition.name}` is defined in terms of itself{through}"
    return Diagnostic("error", "cycle", message, outline.file.span(definition.place), f"write it without `{used}()`")


def _assemble(declared: Iterable[Declaration]) -> Program:
    by_kind: dict[type, list[Any]] = {}
    for declaration in declared:
        by_kind.setdefault(type(declaration), []).append(declaration)

    def keyed(kind: type[Plan], key: str = "name") -> dict[str, Plan]:
        plans = {getattr(plan, key): plan for plan in by_kind.get(kind, ())}
        return {name: plans[name] for name in sorted(plans)}

    return Program(
        facts=keyed(FactPlan),
        scopes=keyed(ScopePlan, "path"),
        agents=keyed(AgentPlan),
        environments=keyed(EnvironmentPlan),
        coalitions=keyed(CoalitionPlan),
        tests=tuple(keyed(PolicyTest, "title").values()),
    )


def _idle_scopes(program: Program) -> Iterator[Diagnostic]:
    """A misspelt path would leave a scope's rules over nobody."""
    governing = [scope for scope in program.scopes.values() if scope.clauses or scope.observed]
    used = {path for agent in program.agents.values() for path in lineage(agent.scope)} if governing else set()
    for scope in governing:
        if used and scope.path not in used:
            message = f'no agent is at or below the scope "{scope.path}", so its rules govern nobody'
            hint = f'put one there with `scope: "{scope.path}/name"`, or correct the path'
            yield Diagnostic("warning", "idle_scope", message, scope.span, hint)


def definition_at(files: Sequence[CheckedFile], path: str, line: int, column: int) -> Span | None:
    """Where the name at this place is declared."""
    for file in files:
        if file.source.path == path:
            offset = file.outline.file.offset(line, column)
            references = (reference for part in file.parts.values() for reference in part.references)
            here = [reference for reference in references if reference.place.start <= offset <= reference.place.end]
            # The narrowest: a tool that a rule mentions is referred to by the whole use of the rule.
            for reference in sorted(here, key=lambda reference: reference.place.end - reference.place.start):
                return next(_declared_at(files, reference), None)
    return None


def _declared_at(files: Sequence[CheckedFile], reference: Reference) -> Iterator[Span]:
    for file in files:
        outline = file.outline
        for definition in outline.definitions:
            if (definition.kind, definition.name) == (reference.kind, reference.name):
                yield outline.file.span(definition.place)
        if reference.kind == "capability":
            for (holder, name), place in outline.capabilities.items():
                if name == reference.name and reference.holder in (None, holder):
                    yield outline.file.span(place)
