"""Lists what one file declares, without checking it. Errors are reported when the declarations are lowered."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from ..model import default_scope
from ..semantics import CALLABLE
from ..syntax import CallNode, Node, SyntaxFile, tree

Kind: TypeAlias = Literal[
    "fact", "rule", "pipeline", "scope", "agent", "environment", "coalition", "test", "capability"
]

# The calls whose argument may be the name of a rule.
_TAKE_A_RULE = {"call"} | {name for name, each in CALLABLE.items() if any(p.role == "claim" for p in each.parameters)}


class ToolSignature(NamedTuple):
    """The argument types of a capability. `holder` is an actor's name or a scope's path.

    `callee` is the agent that it delegates to.
    """

    holder: str
    arguments: Mapping[str, str] | None
    callee: str | None = None


class DeclaredTools(NamedTuple):
    """The tools that an actor or a scope names, and the path of its scope."""

    path: str | None
    capabilities: Mapping[str, ToolSignature]
    view: frozenset[str] | None


class Definition(NamedTuple):
    """One declared name, and the statement that declares it."""

    kind: Kind
    name: str
    place: Node
    statement: CallNode
    declared: DeclaredTools | None = None
    parameters: tuple[str, ...] = ()


@dataclass(frozen=True)
class FileOutline:
    """The declarations of one file.

    `capabilities` gives the place of each by holder and name, and `mentions` the names in each rule or pipeline,
    each with whether it is given arguments.
    """

    file: SyntaxFile
    definitions: list[Definition] = field(default_factory=list)
    capabilities: dict[tuple[str, str], Node] = field(default_factory=dict)
    mentions: dict[int, list[tuple[str, bool]]] = field(default_factory=dict)


def outline_of(file: SyntaxFile) -> FileOutline:
    outline = FileOutline(file)
    for statement in file.statements:
        if isinstance(statement, CallNode):
            for declaration in _inside(statement, "agent") if statement.name == "defmodule" else (statement,):
                outline.definitions.extend(_definitions(declaration, outline))
    return outline


def name_of(node: Node | None) -> str | None:
    """A name may be written as an atom or as a string."""
    if isinstance(node, tree.AtomNode):
        return node.name
    return node.value if isinstance(node, tree.LiteralNode) and isinstance(node.value, str) else None


def items_of(node: Node) -> tuple[Node, ...]:
    """Where a list is expected, one item alone is a list of one."""
    return node.items if isinstance(node, tree.ListNode) and not node.pairs else (node,)


def pairs_of(node: Node) -> tuple[tree.Pair, ...] | None:
    """The entries of a keyword list or a map."""
    return (
        node.pairs if isinstance(node, tree.MapNode) or (isinstance(node, tree.ListNode) and not node.items) else None
    )


def _definitions(statement: CallNode, outline: FileOutline) -> Iterator[Definition]:
    keyword = statement.name
    for first in statement.arguments[:1]:
        if keyword == "rule" and isinstance(first, CallNode):
            outline.mentions[statement.start] = list(_mentions(statement))
            parameters = tuple(each.name if isinstance(each, tree.NameNode) else "_" for each in first.arguments)
            yield Definition("rule", first.name, first.head, statement, parameters=parameters)
        for place in items_of(first) if keyword == "fact" else (first,):
            if (name := name_of(place)) is None:
                continue
            match keyword:
                case "fact" | "coalition" | "test":
                    yield Definition(keyword, name, place, statement)
                case "rule" | "pipeline":
                    outline.mentions[statement.start] = list(_mentions(statement))
                    yield Definition(keyword, name, place, statement)
                case "scope" | "agent" | "environment":
                    for held, capability in _capabilities(statement):
                        outline.capabilities.setdefault((name, held), capability.arguments[0])
                    yield Definition(keyword, name, place, statement, declared_tools(name, statement))


def _mentions(statement: CallNode) -> Iterator[tuple[str, bool]]:
    for body in statement.arguments[1:2]:
        for node in tree.walk(body):
            if not isinstance(node, CallNode):
                continue
            yield node.name, bool(node.arguments)
            if node.name in _TAKE_A_RULE and node.arguments and (name := name_of(node.arguments[0])):
                yield name, False


def declared_tools(holder: str, statement: CallNode) -> DeclaredTools:
    capabilities = {
        name: ToolSignature(holder, _argument_types(line), name_of(_option(line, "delegates_to")))
        for name, line in _capabilities(statement)
    }
    view = None
    for line in _inside(statement, "view"):
        if (tools := _option(line, "tools")) and not is_nil(tools) and not is_all(tools):
            view = frozenset(filter(None, map(name_of, items_of(tools))))
    paths = {"scope": holder, "agent": name_of(_option(statement, "scope")) or default_scope(holder)}
    return DeclaredTools(paths.get(statement.name), capabilities, view)


def _capabilities(statement: CallNode) -> list[tuple[str, CallNode]]:
    lines = _inside(statement, "capability")
    return [(name, line) for line in lines if line.arguments and (name := name_of(line.arguments[0]))]


def is_nil(node: Node) -> bool:
    return isinstance(node, tree.LiteralNode) and node.value is None


def is_all(node: Node) -> bool:
    """Whether it is the `:all` of `view tools: :all`. A tool of that name is written in a list."""
    return isinstance(node, tree.AtomNode) and node.name == "all"


def _argument_types(capability: CallNode) -> dict[str, str] | None:
    written = _option(capability, "args")
    if written is None or (pairs := pairs_of(written)) is None:
        return None
    return {name_of(pair.key) or "": name_of(pair.value) or "" for pair in pairs}


def _inside(statement: CallNode, keyword: str) -> list[CallNode]:
    lines = statement.block.statements if statement.block else ()
    return [line for line in lines if isinstance(line, CallNode) and line.head.name == keyword]


def _option(statement: CallNode, key: str) -> Node | None:
    return next((pair.value for pair in statement.options if name_of(pair.key) == key), None)
