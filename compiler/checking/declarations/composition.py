"""Lowers what a scope or an agent is made of: its view, requirements, providers, plugins and metadata."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from cc2.compiler.model import Composition, Expression, PluginUse
from cc2.compiler.syntax import Node, tree

from .. import reading, types
from ..checker import Checker
from ..outline import is_all, is_nil, name_of, pairs_of
from ..placement import TypeContext
from ..reading import Statement

_ALL = object()
_CONFIG = TypeContext(where="a plugin's config", facts=False, secrets=True)
_METADATA = TypeContext(where="metadata", facts=False)
_SECRET_KEY = re.compile(
    r"(?:^|[_-])(?:(?:api|access|private|secret)[_-]?key|secret|token|passw(?:or)?d|credentials?|authorization)$", re.I
)


def composition(checker: Checker, lines: Iterable[Statement]) -> Composition:
    fields: dict[str, dict[str, Any]] = {}
    places: dict[tuple[str, str], Node] = {}

    def add(keyword: str, key: str, place: Node, value: object) -> None:
        # A capability is required or optional, not both.
        slot = ("requires" if keyword == "optional" else keyword, key)
        if places.setdefault(slot, place) is not place:
            hint = "give one another name with `as:`" if keyword == "plugin" else "remove one of them"
            checker.error("duplicate", f"`{keyword}` names `{key}` a second time", place, hint, first=places[slot])
        fields.setdefault(keyword, {})[key] = value

    for line in lines:
        if line.keyword == "plugin":
            plugin = _plugin(checker, line)
            alias = line.options.get("as")
            if name := reading.name(checker, alias) if alias else plugin.type:
                add("plugin", name, alias or line.arguments[0], plugin)
        elif line.keyword in ("view", "requires", "optional", "provider", "metadata"):
            for key, node in line.options.items():
                opens = (line.keyword, key) == ("view", "tools") and is_all(node)
                add(line.keyword, key, node, _ALL if opens else _entry(checker, line.keyword, node))

    def part(keyword: str) -> dict[str, Any]:
        return dict(sorted(fields.get(keyword, {}).items()))

    tools = part("view").get("tools")
    return Composition(
        capability_view=part("view").get("capabilities"),
        tool_view=None if tools is _ALL else tools,
        all_tools=tools is _ALL,
        requires=part("requires"),
        optional=part("optional"),
        providers=part("provider"),
        plugins=part("plugin"),
        metadata=part("metadata"),
    )


def _entry(checker: Checker, keyword: str, node: Node) -> object:
    match keyword:
        case "view":
            return None if is_nil(node) else tuple(sorted(reading.names(checker, node)))
        case "provider":
            return reading.name(checker, node)
        case "metadata":
            return types.value(checker, node, _METADATA)
    return _version_range(checker, node)


def _version_range(checker: Checker, node: Node) -> str:
    from packaging.specifiers import InvalidSpecifier, SpecifierSet

    written = name_of(node)
    try:
        SpecifierSet("?" if written is None else "" if written == "*" else written)
    except InvalidSpecifier:
        hint = 'write one such as `">=1,<2"`, `"==1.4"` or `"~=1.4"`, or `"*"` for any version'
        checker.error("bad_value", "this is not a version range", node, hint)
    return "".join((written or "").split())


def _plugin(checker: Checker, line: Statement) -> PluginUse:
    written = {key: node for key, node in sorted(line.options.items()) if key != "as"}
    _warn_of_literal_secrets(checker, written)
    config: dict[str, Expression] = {key: types.value(checker, node, _CONFIG) for key, node in written.items()}
    return PluginUse(type=reading.name(checker, line.arguments[0]) or "", config=config, span=checker.span(line.node))


def _warn_of_literal_secrets(checker: Checker, config: Mapping[str, Node]) -> None:
    for key, node in config.items():
        if (
            isinstance(node, tree.LiteralNode)
            and isinstance(node.value, str)
            and node.value
            and _SECRET_KEY.search(key)
        ):
            hint = f'write `secret("{key.upper()}")`, and set that variable where the agent runs'
            checker.warn("literal_secret", f"`{key}:` looks like a secret, and would be stored as it is", node, hint)
        _warn_of_literal_secrets(checker, {name_of(pair.key) or "": pair.value for pair in pairs_of(node) or ()})
