"""Hover text: what the thing under the cursor is, and which operation of the arithmetic its clause becomes."""

from collections.abc import Iterator

from ..checking import APPROVAL_OPTIONS, FORMS
from ..model import Clause, Program
from ..model import expressions as ex
from ..pipeline import AnalysisCache
from ..semantics import BUILTINS, CALLABLE, OPERATIONS, SELECTION_OPTIONS, Builtin, show_clause
from ..source import Span
from ..syntax import CallNode, SyntaxFile, tree


def hover_text(cache: AnalysisCache, program: Program | None, place: Span) -> str | None:
    """Markdown. Rules are shown expanded when the program has no error."""
    file = cache.files[place.file].outline.file
    offset = file.offset(place.line, place.column)
    calls = enclosing_calls(file, offset)
    statements = [call for call in calls if call.name in FORMS]
    parts: list[str] = []
    # The tools of a selection are looked up at the whole call, so its own words come first.
    if calls and calls[-1].name in ex.SELECTING and (about := _about_selection(cache, calls[-1], offset)):
        parts += about
    elif calls and calls[-1].name == "escalate" and (option := _option_at(calls[-1], offset)) in APPROVAL_OPTIONS:
        parts.append(f"`{option}:` {APPROVAL_OPTIONS[option]}.")
    elif calls and calls[-1].name == "capability" and _option_at(calls[-1], offset) == "reveals":
        parts.append("`reveals:` shows a coalition's members these hidden facts, as they are after the step.")
    elif calls and calls[-1].name == "capability" and _option_at(calls[-1], offset) == "delegates_to":
        parts.append(
            "`delegates_to:` runs that agent as this tool. Its calls must also pass this agent's `govern` clauses."
        )
    elif declared := cache.definition_at(place.file, place.line, place.column):
        parts += [_code(_declaration(cache.files[declared.file].outline.file, declared)), f"Declared in {declared}."]
    elif calls and offset <= calls[-1].head.end:
        name = calls[-1].name
        if name in FORMS:
            parts += [_code(FORMS[name].example.replace("` or `", "\n")), FORMS[name].doc]
        elif name in CALLABLE:
            parts += [_code(CALLABLE[name].example), CALLABLE[name].doc]
    elif operator := _operator_at(file, offset):
        parts += [_code(operator.example), operator.doc]
    if statements and (keyword := _keyword(statements[-1], offset)) in OPERATIONS:
        operation = OPERATIONS[keyword]
        parts.append(f"**{keyword}** expands to `{operation.name}`, on the {operation.rung} rung.")
        span = file.span(statements[-1])
        parts += [_code(show_clause(clause)) for clause in _clauses(program) if clause.span == span]
    return "\n\n".join(parts) or None


def enclosing_calls(file: SyntaxFile, offset: int) -> list[CallNode]:
    """The statements and calls round an offset, outermost first."""
    calls, nodes = [], file.statements
    while node := next((node for node in nodes if node.start <= offset <= node.end), None):
        if isinstance(node, CallNode):
            calls.append(node)
        nodes = tree.children(node)
    return calls


def _operator_at(file: SyntaxFile, offset: int) -> Builtin | None:
    """The operator whose sign is at the offset."""
    innermost, nodes = None, file.statements
    while node := next((node for node in nodes if node.start <= offset < node.end), None):
        innermost, nodes = node, tree.children(node)
    if not isinstance(innermost, tree.OperatorNode) or file.text[offset].isspace():
        return None
    return BUILTINS.get("negate" if innermost.operator == "-" and len(nodes) == 1 else innermost.operator)


def _about_selection(cache: AnalysisCache, call: CallNode, offset: int) -> list[str]:
    """What the function or the option under the cursor means, unless the program has taken the function's name."""
    declared = (
        each.name for file in cache.files.values() for each in file.outline.definitions if each.kind in ("fact", "rule")
    )
    if call.name in declared:
        return []
    if offset <= call.head.end:
        return [_code(CALLABLE[call.name].example), CALLABLE[call.name].doc]
    name = _option_at(call, offset)
    return [f"`{name}:` keeps {SELECTION_OPTIONS[name]}."] if name in SELECTION_OPTIONS else []


def _option_at(call: CallNode, offset: int) -> str:
    keys = (pair.key for pair in call.options if pair.key.start <= offset <= pair.key.end)
    return next((key.name for key in keys if isinstance(key, tree.AtomNode)), "")


def _keyword(statement: CallNode, offset: int) -> str | None:
    """`requires` is a clause only as a capability's option; alone on a line it asks for a provider."""
    if statement.name == "capability":
        keys = (pair.key for pair in statement.options if pair.start <= offset <= pair.end)
        return next((key.name for key in keys if isinstance(key, tree.AtomNode)), None)
    return None if statement.name == "requires" else statement.name


def _declaration(file: SyntaxFile, name: Span) -> str:
    calls = enclosing_calls(file, file.offset(name.line, name.column))
    statement = calls[0] if calls[0].name == "rule" else calls[-1]
    return file.text[statement.start : statement.block.start if statement.block else statement.end].rstrip()


def _clauses(program: Program | None) -> Iterator[Clause]:
    if program is not None:
        for scope in program.scopes.values():
            yield from (*scope.clauses, *scope.observed)
        for coalition in program.coalitions.values():
            yield from coalition.clauses
        for agent in program.agents.values():
            yield from (*agent.clauses, *agent.observed)
            for behavior in agent.behaviors.values():
                yield from (*behavior.clauses, *behavior.observed)


def _code(text: str) -> str:
    # Indented, as a fence could be closed by backticks in the user's own strings.
    return "\n".join(f"    {line}" for line in text.split("\n"))
