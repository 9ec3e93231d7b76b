"""Typed access to the values in a JSON file, with errors that name the field."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ..diagnostics import Diagnostic
from ..syntax import Located, Node, SyntaxFile, tree
from ..wording import nearest
from .json_text import field_name


@dataclass(frozen=True, slots=True)
class JsonField:
    """A JSON value with the name of its field.

    After an error, each reader returns an empty value, so that the rest of the file is still read.
    """

    file: SyntaxFile
    diagnostics: list[Diagnostic]
    node: Node
    key: Node
    path: tuple[str | int, ...] = ()

    @property
    def value(self) -> object:
        return self.node.value if isinstance(self.node, tree.LiteralNode) else self.node

    def error(self, fault: str, hint: str, place: Located | None = None) -> None:
        self._report("error", "bad_field", fault, hint, place)

    def warn(self, code: str, fault: str, hint: str) -> None:
        self._report("warning", code, fault, hint, None)

    def _report(
        self, severity: Literal["error", "warning"], code: str, fault: str, hint: str, place: Located | None
    ) -> None:
        subject = f"`{field_name(self.path)}`" if self.path else "this file"
        self.diagnostics.append(
            Diagnostic(severity, code, f"{subject} {fault}", self.file.span(place or self.node), hint)
        )

    def entries(self) -> dict[str, "JsonField"]:
        if not isinstance(self.node, tree.MapNode):
            self.error("must be an object", 'write `{"name": value}`')
            return {}
        pairs = ((pair.key, pair.value) for pair in self.node.pairs)
        named = ((key.value, key, value) for key, value in pairs if isinstance(key, tree.LiteralNode))
        return {
            str(name): replace(self, node=value, key=key, path=(*self.path, str(name))) for name, key, value in named
        }

    def fields(self, required: Collection[str] = (), optional: Iterable[str] = ()) -> dict[str, "JsonField"]:
        """The fields of an object. An unknown field is an error, as a misspelt one would drop a rule."""
        known, found = [*required, *optional], self.entries()
        for name, field in found.items():
            if name not in known:
                near = nearest(name, known)
                hint = f"did you mean `{near}`?" if near else f"the fields here are {', '.join(known)}"
                field.error("is not a known field", hint, field.key)
        if isinstance(self.node, tree.MapNode):
            for name in required:
                if name not in found:
                    self.error(f"lacks the field `{name}`", "add it", self.key)
        return {name: field for name, field in found.items() if name in known}

    def items(self) -> list["JsonField"]:
        """The items of a list. One item alone is a list of one."""
        if not isinstance(self.node, tree.ListNode):
            return [self]
        return [replace(self, node=item, key=item, path=(*self.path, at)) for at, item in enumerate(self.node.items)]

    def text(self) -> str:
        if isinstance(self.value, str) and self.value.strip():
            return self.value
        self.error("must be a string that is not empty", 'write `"text"`')
        return ""

    def flag(self) -> bool:
        if not isinstance(self.value, bool):
            self.error("must be `true` or `false`", "write one of them, without quotes")
        return self.value is True

    def atom(self) -> tree.AtomNode:
        return tree.AtomNode(self.text(), self.node.start, self.node.end)

    def atoms(self) -> tree.ListNode:
        return tree.ListNode(tuple(item.atom() for item in self.items()), (), self.node.start, self.node.end)
