"""Checks a lowered expression against the place where it stands: its types, its tools, and what it may speak of."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from ..model import expressions as ex
from ..semantics.printing import show, show_atom
from ..syntax.tree import Node
from ..wording import alternatives, with_article
from .checker import Checker
from .expressions import AT_START, BROKEN, ExpressionLowering
from .names import Toolbox

_TYPES: Mapping[type, str] = {ex.Truth: "boolean", ex.Number: "number", ex.Text: "string", ex.Nil: "nil"}
_DECLARED = {kind: kind for kind in ("number", "string", "boolean", "list", "map")} | {"secret": "string"}
_CONSTANTS = (ex.Truth, ex.Number, ex.Text, ex.Nil, ex.ListOf, ex.MapOf, ex.Secret)


@dataclass(frozen=True, slots=True, kw_only=True)
class TypeContext:
    """What an expression may speak of. `where` names the place in messages.

    `covered` are the tools whose arguments `args` may be, or None where no call is being judged. With no `toolbox`,
    as in a rule, tools are checked later, where the expression is used. `later` holds inside a temporal operator.
    """

    where: str
    toolbox: Toolbox | None = None
    covered: Iterable[str] | None = ()
    facts: bool = True
    data: bool = True
    knowledge: bool = True
    time: bool = False
    later: bool = False
    secrets: bool = False
    item: bool = False


def condition(checker: Checker, node: Node, setting: TypeContext) -> ex.Expression:
    return value(checker, node, setting, "boolean")


def formula(checker: Checker, node: Node, setting: TypeContext) -> ex.Expression:
    """The condition of a shield or a floor. If any part says when it must hold, every part must."""
    lowering, earlier = ExpressionLowering(checker), len(checker.diagnostics)
    lowered = lowering.whole(node)
    TypeCheck(checker, lowering.places).expect(lowered, node, replace(setting, time=True), "boolean")
    if ex.is_temporal(lowered) and all(each.severity != "error" for each in checker.diagnostics[earlier:]):
        plain = (part for part in ex.outermost(lowered) if not isinstance(part, ex.Temporal | ex.Truth))
        if (part := next(plain, BROKEN)) is not BROKEN:
            message = f"`{_brief(part)}` stands outside every temporal operator, so it is unclear when it must hold"
            hint = (
                "put `always(…)` round the whole condition if it must hold at every moment, "
                f"or write `at_start({_brief(part)})` if this part speaks of the start alone"
            )
            checker.error("untimed_condition", message, lowering.places.get(id(part), (part, node))[1], hint)
    return lowered


def value(checker: Checker, node: Node, setting: TypeContext, *wanted: str) -> ex.Expression:
    lowering = ExpressionLowering(checker)
    lowered = lowering.whole(node)
    TypeCheck(checker, lowering.places).expect(lowered, node, setting, *wanted)
    return lowered


def declared_type(written: str) -> str | None:
    return _DECLARED.get(written)


class TypeCheck:
    """A type is None where only the run can tell. A part that came from a rule is blamed where the rule is used."""

    def __init__(self, checker: Checker, places: Mapping[int, tuple[ex.Expression, Node]]) -> None:
        self._checker, self._places = checker, places

    def expect(self, node: ex.Expression, place: Node, setting: TypeContext, *wanted: str) -> str | None:
        if entry := self._places.get(id(node)):
            place = entry[1]
        if node is BROKEN or not self._may_stand(node, place, setting):
            return None
        found = self._type(node, place, setting)
        if found is None or not wanted or found in wanted:
            return found
        needed = "a condition" if wanted == ("boolean",) else alternatives([_described(kind) for kind in wanted])
        self._mismatch(f"expected {needed}, but `{_brief(node)}` is {_described(found)}", place, _fix(node, wanted))
        return None

    def _may_stand(self, node: ex.Expression, place: Node, setting: TypeContext) -> bool:
        where = f"in {setting.where}"
        if isinstance(node, ex.Secret) and not setting.secrets:
            fault, hint = "is a secret", 'give it to a plugin, as in `plugin :type, api_key: secret("NAME")`'
        elif isinstance(node, _CONSTANTS):
            return True
        elif not setting.facts:
            fault, hint = "is not a plain value", "write a string, number, boolean, atom, list or map"
        elif isinstance(node, ex.Measure):
            fault, hint = "only ranks options", f"write `prefer {show(node)}`"
        elif not setting.time and isinstance(node, ex.Temporal):
            fault, hint = "speaks of time", "use it in a `shield` or a `floor`, outside any comparison or `knows`"
            where = "here"
        elif setting.later and isinstance(node, ex.Until) and node.left is AT_START:
            fault, where = "speaks of the start", "inside another temporal operator"
            hint = "move it outside, as in `implies(at_start(a()), always(b()))`"
        elif not setting.data and isinstance(node, ex.RunData):
            fault, hint = "reads a run's data", "speak of facts here; conditions on data go in a `govern` block"
        elif not setting.knowledge and isinstance(node, ex.Knows):
            fault, hint = "asks what one actor knows", "use `common_knowledge [:fact]`, or a capability's `requires:`"
        elif isinstance(node, ex.Field) and node.root == "it" and not setting.item:
            fault, hint = "is the item of a list", "use it inside `all(list, …)` or `any(list, …)`"
        elif isinstance(node, ex.Field) and node.root == "args" and setting.covered is None:
            fault, hint = "reads the call that is being judged", "write `input.x`, `result.x` or `last(:tool).args.x`"
        else:
            return True
        self._checker.error("not_allowed_here", f"`{_brief(node)}` {fault}, so it cannot stand {where}", place, hint)
        return False

    def _type(self, node: ex.Expression, place: Node, setting: TypeContext) -> str | None:
        if kind := _TYPES.get(type(node)):
            return kind
        match node:
            case ex.Fact():
                pass
            case ex.Compare():
                self._compare(node, place, _timeless(setting))
            case ex.Field() | ex.Last() | ex.Total() | ex.Calls() | ex.Calling():
                return self._data_type(node, place, setting)
            case ex.ListOf() | ex.MapOf():
                for item in node.items:
                    self.expect(item, place, _timeless(setting))
                return "list" if isinstance(node, ex.ListOf) else "map"
            case ex.Length():
                self.expect(node.operand, place, _timeless(setting), "string", "list", "map")
                return "number"
            case ex.Spent() | ex.Belief():
                return "number"
            case ex.Secret():
                return "string"
            case ex.Quantified():
                self.expect(node.collection, place, _timeless(setting), "list")
                self.expect(node.body, place, replace(_timeless(setting), item=True), "boolean")
            case ex.Knows():
                self.expect(node.operand, place, replace(setting, where="`knows`", time=False, data=False), "boolean")
            case _:
                inner = replace(setting, later=True) if isinstance(node, ex.Temporal) else setting
                for operand in ex.children(node):
                    self.expect(operand, place, inner, "boolean")
        return "boolean"

    def _compare(self, node: ex.Compare, place: Node, setting: TypeContext) -> None:
        if isinstance(node.left, ex.Nil) or isinstance(node.right, ex.Nil):
            hint = "compare with a real value: a missing or null one already makes a clause deny or escalate"
            self._checker.warn("nil_comparison", "a comparison with `nil` is always unknown", place, hint)
            for side in (node.left, node.right):
                self.expect(side, place, setting)
            return
        match node.operator:
            case "starts_with" | "ends_with":
                self.expect(node.left, place, setting, "string")
                self.expect(node.right, place, setting, "string")
            case "contains":
                whole = self.expect(node.left, place, setting, "string", "list")
                self.expect(node.right, place, setting, *(["string"] if whole == "string" else []))
            case "in":
                member = self.expect(node.left, place, setting)
                if isinstance(node.right, ex.ListOf):
                    for item in node.right.items:
                        self.expect(item, place, setting, *filter(None, [member]))
                else:
                    self.expect(node.right, place, setting, "list")
            case _:
                allowed = () if node.operator in ("==", "!=") else ("number",)
                left = self.expect(node.left, place, setting, *allowed)
                self.expect(node.right, place, setting, *([left] if left else allowed))

    def _data_type(
        self, node: ex.Field | ex.Last | ex.Total | ex.Calls | ex.Calling, place: Node, setting: TypeContext
    ) -> str | None:
        toolbox = setting.toolbox
        if isinstance(node, ex.Field):
            if node.root == "args" and node.keys and toolbox:
                return self._argument(node.keys, setting.covered or (), place, toolbox, narrowable=True)
            return "map" if node.root == "args" and not node.keys else None
        known = toolbox is not None and self._checker.resolve_tool(node.tool, place, toolbox)
        if isinstance(node, ex.Last):
            reads_argument = known and node.part == "args" and node.keys
            return self._argument(node.keys, [node.tool], place, toolbox) if toolbox and reads_argument else None
        if toolbox and known and isinstance(node, ex.Total):
            summed = self._argument((node.argument,), [node.tool], place, toolbox)
            if summed not in (None, "number"):
                self._mismatch(f"`total` sums numbers, but `{node.argument}` is a {summed}", place, "name another")
        return "boolean" if isinstance(node, ex.Calling) else "number"

    def _argument(
        self, keys: tuple[str, ...], tools: Iterable[str], place: Node, toolbox: Toolbox, *, narrowable: bool = False
    ) -> str | None:
        """The type of an argument, if every one of the tools that declares its arguments agrees on it."""
        key = keys[0]
        declared = [(tool, each.arguments) for tool in tools for each in toolbox.get(tool, ())]
        lacking = [(tool, arguments) for tool, arguments in declared if arguments is not None and key not in arguments]
        having = {tool: declared_type(arguments[key]) for tool, arguments in declared if arguments and key in arguments}
        if lacking:
            tool, arguments = lacking[0]
            hint = f"add `{key}` to the `args:` of `{tool}`"
            if nearest := not having and self._checker.nearest(key, arguments):
                hint = f"did you mean `{nearest}`? If not, {hint}"
            if narrowable:
                others = ", ".join(map(show_atom, sorted(set(having) - {tool for tool, _ in lacking})[:8]))
                hint += f", or name the tools that the clause is for with `on: [{others or '…'}]`"
            self._checker.error("unknown_argument", f"`{tool}` has no argument `{key}`", place, hint)
            return None
        kinds = set(having.values())
        kind = kinds.pop() if len(kinds) == 1 else None
        if kind not in (None, "map") and keys[1:]:
            self._mismatch(f"`{key}` is a {kind}, which has no field `{keys[1]}`", place, "declare it as a `:map`")
        return None if keys[1:] else kind

    def _mismatch(self, message: str, place: Node, hint: str) -> None:
        self._checker.error("type_mismatch", message, place, hint)


def _timeless(setting: TypeContext) -> TypeContext:
    return replace(setting, time=False) if setting.time else setting


def _described(kind: str) -> str:
    return kind if kind == "nil" else with_article(kind)


def _brief(node: ex.Expression) -> str:
    text = show(node)
    return text if len(text) <= 60 else f"{text[:59]}…"


def _fix(node: ex.Expression, wanted: tuple[str, ...]) -> str:
    if isinstance(node, ex.Text) and wanted == ("boolean",) and node.value.isidentifier():
        return f"write `{node.value}`" if node.value in ("true", "false") else f"a fact is read as `{node.value}()`"
    if isinstance(node, ex.Text) and "number" in wanted:
        if any(map(str.isalpha, node.value)) or "-" in node.value[1:]:
            return "only numbers are ordered or summed; test a string with `==`, `in`, `starts_with` or `ends_with`"
        return "write the number without quotes"
    if isinstance(node, ex.ListOf) and wanted == ("boolean",):
        return "join the conditions with `and`, or give each a clause of its own"
    if isinstance(node, ex.Number) and "string" in wanted:
        return f'write `"{node.value}"`'
    if wanted == ("boolean",):
        return "compare it with something, as in `args.amount > 0` or `not (args.amount == 0)`"
    return f"use {alternatives([_described(kind) for kind in wanted])} here, or correct the type in `args:`"
