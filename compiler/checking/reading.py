"""Reads statements, their options and plain values, and reports those of the wrong shape."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar, cast

from ..limits import MAX_NAME_CHARACTERS, MAX_NESTING
from ..semantics import show_atom
from ..syntax import OUTSIDE_SUBSET, CallNode, Node, outside_subset_message, tree
from ..wording import alternatives, with_article
from .checker import Checker
from .keywords import CONTENTS, FORMS
from .outline import Kind, items_of, name_of

Word = TypeVar("Word", bound=str)


class Statement(NamedTuple):
    """A statement with as many arguments as its keyword takes, and the options that it knows."""

    keyword: str
    arguments: tuple[Node, ...]
    options: dict[str, Node]
    body: tuple[Node, ...]
    node: CallNode


def statements(checker: Checker, nodes: Iterable[Node], block: str) -> Iterator[Statement]:
    for node in nodes:
        if isinstance(node, tree.NameNode):
            node = CallNode(node, (), (), None, False, node.start, node.end)
        if not isinstance(node, CallNode) or node.name not in CONTENTS[block]:
            misplaced(checker, node, block)
        elif found := statement(checker, node):
            yield found


def statement(checker: Checker, node: CallNode) -> Statement | None:
    keyword = node.name
    form = FORMS[keyword]
    options = entries(checker, node.options)
    if form.options is not None:
        for pair in node.options:
            if (key := name_of(pair.key) or "") not in form.options and key in options:
                del options[key]
                hint = checker.choice_hint(key, form.options, "{}:") if form.options else f"write `{form.example}`"
                if key == "do" and form.block != "no":
                    hint = "write a block, as in `do … end`"
                checker.error("unknown_option", f"`{keyword}` has no option `{key}:`", pair.key, hint)
    extra = node.arguments[form.arguments[-1] :]
    if extra:
        fault, place = "has an argument too many", extra[0]
    elif len(node.arguments) not in form.arguments:
        fault, place = "lacks an argument", node.head
    elif node.block and form.block == "no":
        fault, place = "takes no `do` block", node.head
    elif not node.block and form.block == "required":
        fault, place = "needs a `do` block", node.head
    elif not (node.arguments or node.options or node.block):
        fault, place = "says nothing", node.head
    else:
        return Statement(keyword, node.arguments, options, node.block.statements if node.block else (), node)
    checker.error("bad_form", f"this `{keyword}` {fault}", place, f"write `{form.example}`")
    return None


def misplaced(checker: Checker, node: Node, block: str) -> None:
    where = "at the top of a file" if block == "file" else f"in {with_article(block)} block"
    if not isinstance(node, CallNode):
        hint = f"begin it with {alternatives([f'`{word}`' for word in CONTENTS[block]])}, and a space"
        checker.error("bad_form", f"this is not a statement that can stand {where}", node, hint)
    elif node.name in OUTSIDE_SUBSET:
        outside_subset(checker, node.head)
    elif node.name in FORMS:
        homes = [home for home, keywords in CONTENTS.items() if node.name in keywords]
        hint = f"move it into {alternatives([f'`{home} … do`' for home in homes])}".replace("govern …", "govern")
        hint = "move it to the top level" if "file" in homes else hint.replace("sequence …", "sequence")
        checker.error("misplaced", f"`{node.name}` cannot stand {where}", node.head, hint)
    else:
        hint = checker.choice_hint(node.name, CONTENTS[block])
        checker.error("unknown_keyword", f"unknown keyword `{node.name}` {where}", node.head, hint)


def outside_subset(checker: Checker, word: tree.NameNode) -> None:
    checker.error("outside_subset", outside_subset_message(word.name), word, OUTSIDE_SUBSET[word.name])


def entries(checker: Checker, pairs: Iterable[tree.Pair]) -> dict[str, Node]:
    found: dict[str, tree.Pair] = {}
    for pair in pairs:
        key = name_of(pair.key)
        if key is None:
            checker.error("bad_value", "a key must be an atom or a string", pair.key, 'write `"key" => value`')
        elif found.setdefault(key, pair) is not pair:
            checker.duplicate(f"`{key}:`", pair.key, found[key].key)
    return {key: pair.value for key, pair in found.items()}


def required(checker: Checker, line: Statement, option: str) -> Node | None:
    if option not in line.options and len(line.options) == len(line.node.options):
        hint = f"write `{FORMS[line.keyword].example}`"
        checker.error("bad_form", f"this `{line.keyword}` needs `{option}:`", line.node.head, hint)
    return line.options.get(option)


def name(checker: Checker, node: Node) -> str | None:
    found = name_of(node)
    if found is None:
        checker.error("bad_value", "expected a name here", node, _atom_hint(node))
    elif not found.strip() or not found.replace("\u200c", "").replace("\u200d", "").isprintable():
        checker.error("bad_value", "a name cannot be blank or hold control characters", node, "write one as `:name`")
    elif len(found) > MAX_NAME_CHARACTERS:
        checker.error("limit", f"this name is longer than {MAX_NAME_CHARACTERS} characters", node, "shorten it")
    else:
        return found
    return None


def _atom_hint(node: Node) -> str:
    if isinstance(node, tree.NameNode | tree.CallNode | tree.CaptureNode):
        return f"write `{show_atom(node.name)}`"
    if isinstance(node, tree.AccessNode) and isinstance(node.base, tree.AtomNode | tree.NameNode):
        return f"write `{show_atom('.'.join((node.base.name, *node.keys)))}`"
    if isinstance(node, tree.LiteralNode) and type(node.value) in (int, float):
        return f'write it in quotes: `"{node.value}"`'
    return "write an atom, such as `:name`"


def address(checker: Checker, node: Node) -> str | None:
    """The name of an actor or a coalition, which also serves in scope paths and as `NAME@REVISION`."""
    found = name(checker, node)
    if found and ("/" in found or "@" in found or not found.strip(".")):
        checker.error("bad_value", "this name cannot hold `/` or `@`, or be only dots", node, "use `-` or `_` instead")
        return None
    return found


def scope_path(checker: Checker, node: Node) -> str | None:
    path = name(checker, node)
    if path is None:
        return None
    parts = [part.strip() for part in path.split("/") if part.strip(". ")]
    tidy = "/" + "/".join(parts)
    if path != tidy:
        checker.error("bad_value", f'"{path}" is not a scope path', node, f'write `"{tidy}"`')
    elif len(parts) > MAX_NESTING:
        checker.error("limit", f"this path is more than {MAX_NESTING} scopes deep", node, "shorten it")
    else:
        return path
    return None


def names(checker: Checker, node: Node) -> dict[str, Node]:
    """A list of names, each with its place."""
    found: dict[str, Node] = {}
    for item in items_of(node):
        if (written := name(checker, item)) and found.setdefault(written, item) is not item:
            checker.duplicate(f"`{show_atom(written)}`", item, found[written])
    return found


def declared_names(checker: Checker, node: Node, *kinds: Kind) -> dict[str, Node]:
    return {found: place for found, place in names(checker, node).items() if checker.resolve(found, place, *kinds)}


def one_of(checker: Checker, node: Node, choices: Collection[Word], what: str) -> Word | None:
    written = name(checker, node)
    chosen = next((choice for choice in choices if choice == written), None)
    if written and not chosen:
        checker.error("bad_value", f"unknown {what} `{written}`", node, checker.choice_hint(written, choices, ":{}"))
    return chosen


def number(
    checker: Checker, node: Node, what: str, *, least: int | None = 0, most: int | None = None, whole: bool = False
) -> int | float:
    """The number, or 0 after an error."""
    value: Any = node.value if isinstance(node, tree.LiteralNode) else None
    is_number = type(value) is int or (type(value) is float and not whole)
    if is_number and (least is None or value >= least) and (most is None or value <= most):
        return cast(float, value)
    bounds = "" if least is None else f" of {least} or more" if most is None else f" from {least} to {most:,}"
    example = "0.9" if most == 1 else "3"
    message = f"{what} must be a {'whole ' * whole}number{bounds}"
    checker.error("bad_value", message, node, f"write one such as `{example}`")
    return 0
