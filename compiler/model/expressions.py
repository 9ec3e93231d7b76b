"""The stored nodes of conditions and values, with rules already expanded.

Nodes are hashable and carry no source position. What each one means is in `semantics.builtins`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, assert_never, get_args

from .codec import stored


@stored("rule_use")
@dataclass(frozen=True, slots=True)
class RuleUse:
    """The use of a rule that a node is the expansion of: `name(arguments).keys`.

    The node is not the `whole` expansion if it is one operand of an `and` or `or` that was merged into another.
    """

    name: str
    arguments: tuple[Expression, ...] = ()
    keys: tuple[str, ...] = ()
    whole: bool = True


@dataclass(frozen=True, slots=True)
class ExpressionNode:
    """What every node has. The `rule` that it came from serves messages, and is no part of its meaning."""

    rule: RuleUse | None = field(default=None, compare=False, repr=False, kw_only=True)


# Literals. Each type has its own class because Python would take true and 1 for one key.


@stored("truth")
@dataclass(frozen=True, slots=True)
class Truth(ExpressionNode):
    value: bool


@stored("number")
@dataclass(frozen=True, slots=True, eq=False)
class Number(ExpressionNode):
    """A number. A float means the decimal that it prints as. Two nodes are equal exactly when their digests are."""

    value: int | float

    def __eq__(self, other: object) -> bool:
        # Python calls 1e23 equal to 99999999999999991611392, the integer that its bits spell.
        if not isinstance(other, Number) or self.value != other.value:
            return False
        return abs(self.value) < 2**53 or type(self.value) is type(other.value)

    def __hash__(self) -> int:
        return hash(self.value)


@stored("text")
@dataclass(frozen=True, slots=True)
class Text(ExpressionNode):
    """A string, or an atom used as a value."""

    value: str


@stored("nil")
@dataclass(frozen=True, slots=True)
class Nil(ExpressionNode):
    pass


@stored("list_of")
@dataclass(frozen=True, slots=True)
class ListOf(ExpressionNode):
    items: tuple[Expression, ...]


@stored("map_of")
@dataclass(frozen=True, slots=True)
class MapOf(ExpressionNode):
    """A map. Keys are sorted, and `items[i]` belongs to `keys[i]`."""

    keys: tuple[str, ...]
    items: tuple[Expression, ...]


@stored("secret")
@dataclass(frozen=True, slots=True)
class Secret(ExpressionNode):
    """`secret("NAME")`: read from the secret provider when it is needed."""

    name: str


@stored("withheld")
@dataclass(frozen=True, slots=True)
class Withheld(ExpressionNode):
    """A config value given in Python that must not or cannot be stored. Only the process that gave it has it."""

    digest: str


# Conditions over facts.


@stored("fact")
@dataclass(frozen=True, slots=True)
class Fact(ExpressionNode):
    name: str


@stored("not")
@dataclass(frozen=True, slots=True)
class Negation(ExpressionNode):
    operand: Expression


@stored("and")
@dataclass(frozen=True, slots=True)
class Conjunction(ExpressionNode):
    operands: tuple[Expression, ...]


@stored("or")
@dataclass(frozen=True, slots=True)
class Disjunction(ExpressionNode):
    operands: tuple[Expression, ...]


@stored("implies")
@dataclass(frozen=True, slots=True)
class Implies(ExpressionNode):
    left: Expression
    right: Expression


@stored("knows")
@dataclass(frozen=True, slots=True)
class Knows(ExpressionNode):
    """`knows(…)`.

    True when `operand`, which reads facts only, holds whatever the facts that the actor does not know.
    """

    operand: Expression


# A run's data.


@stored("field")
@dataclass(frozen=True, slots=True)
class Field(ExpressionNode):
    """`args.a.b`, `user` and the like, or a variable.

    Every variable has the root `it`, and is told by its `binder`: 0 for the innermost one around it, 1 for the next
    (a de Bruijn index). So its `name` is no part of its meaning.
    """

    root: Literal["args", "input", "result", "user", "tenant", "it"]
    keys: tuple[str, ...] = ()
    binder: int = 0
    name: str = field(default="it", compare=False)


@stored("last")
@dataclass(frozen=True, slots=True)
class Last(ExpressionNode):
    """`last(:tool).args.x`: of the last call of the tool that returned."""

    tool: str
    part: Literal["args", "result"]
    keys: tuple[str, ...] = ()


Operator: TypeAlias = Literal["==", "!=", "<", "<=", ">", ">=", "in", "starts_with", "ends_with", "contains"]

# The operators that compare numbers, and for each the one that says the same with its sides swapped.
RELATIONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MIRRORED = {"==": "==", "!=": "!=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


@stored("compare")
@dataclass(frozen=True, slots=True)
class Compare(ExpressionNode):
    """A comparison. `a not in b` is `Negation(Compare("in", a, b))`."""

    operator: Operator
    left: Expression
    right: Expression


@stored("length")
@dataclass(frozen=True, slots=True)
class Length(ExpressionNode):
    operand: Expression


@stored("apply")
@dataclass(frozen=True, slots=True)
class Apply(ExpressionNode):
    """A call of a function or an operator of values, by its name in the table of built-ins."""

    function: str
    operands: tuple[Expression, ...]


@stored("quantified")
@dataclass(frozen=True, slots=True)
class Quantified(ExpressionNode):
    """`all(x <- list, condition)` or `any(x <- list, condition)`."""

    quantifier: Literal["all", "any"]
    collection: Expression
    body: Expression
    variable: str = field(default="it", compare=False)


@stored("comprehension")
@dataclass(frozen=True, slots=True)
class Comprehension(ExpressionNode):
    """`for(x <- collection, condition, do: body)`.

    If it is `nested`, the body is the comprehension of the next generator, and its lists are joined.
    """

    collection: Expression
    condition: Expression
    body: Expression
    nested: bool = False
    variable: str = field(default="it", compare=False)


SelectingFunction: TypeAlias = Literal["history", "first", "last", "called", "calls", "total"]
SELECTING: tuple[SelectingFunction, ...] = get_args(SelectingFunction)


@stored("calling")
@dataclass(frozen=True, slots=True)
class Calling(ExpressionNode):
    tool: str


@stored("calls")
@dataclass(frozen=True, slots=True)
class Calls(ExpressionNode):
    tool: str


@stored("total")
@dataclass(frozen=True, slots=True)
class Total(ExpressionNode):
    """`total(:tool, :argument)`. Unknown once a term is negative, unless it is `signed`."""

    tool: str
    argument: str
    signed: bool = False


@stored("selected")
@dataclass(frozen=True, slots=True)
class Selected(ExpressionNode):
    """A function of a selection of past calls, as in `last(:a, where: …, within: …, across: :threads).keys`.

    `tools` is None for `:any`. `where` binds one variable, the call. `argument` and `signed` are those of a total.
    """

    function: SelectingFunction
    tools: tuple[str, ...] | None = None
    where: Expression | None = None
    within: Expression | None = None
    across: bool = False
    argument: str | None = None
    signed: bool = False
    keys: tuple[str, ...] = ()

    @property
    def only_tool(self) -> str | None:
        """The tool, if the selection is all calls of just one."""
        return self.tools[0] if self.tools and not (self.tools[1:] or self.where or self.within) else None


@stored("spent")
@dataclass(frozen=True, slots=True)
class Spent(ExpressionNode):
    pass


@stored("belief")
@dataclass(frozen=True, slots=True)
class Belief(ExpressionNode):
    fact: str


@stored("confidence_below")
@dataclass(frozen=True, slots=True)
class ConfidenceBelow(ExpressionNode):
    threshold: int | float


@stored("prose")
@dataclass(frozen=True, slots=True)
class Prose(ExpressionNode):
    """A rule in words, from a CC1 file. It is always unknown, so only a person can settle it."""

    text: str


@stored("measure")
@dataclass(frozen=True, slots=True)
class Measure(ExpressionNode):
    """A quantity by which `prefer` and `soft` rank options."""

    name: Literal["low_cost", "low_latency", "high_confidence"]


# Time. `never(x)` is stored as `always(not x)`, and `at_start(x)` as `until(false, x)`.


@stored("always")
@dataclass(frozen=True, slots=True)
class TemporalAlways(ExpressionNode):
    operand: Expression


@stored("eventually")
@dataclass(frozen=True, slots=True)
class TemporalEventually(ExpressionNode):
    operand: Expression


@stored("next")
@dataclass(frozen=True, slots=True)
class TemporalNext(ExpressionNode):
    operand: Expression


@stored("until")
@dataclass(frozen=True, slots=True)
class TemporalUntil(ExpressionNode):
    left: Expression
    right: Expression


Constant: TypeAlias = Truth | Number | Text | Nil | ListOf | MapOf | Secret | Withheld
Logic: TypeAlias = Fact | Negation | Conjunction | Disjunction | Implies | Knows
RunData: TypeAlias = Field | Last | Calling | Calls | Total | Spent | Belief | ConfidenceBelow | Prose | Measure
Temporal: TypeAlias = TemporalAlways | TemporalEventually | TemporalNext | TemporalUntil
Connective: TypeAlias = Negation | Conjunction | Disjunction | Implies
Expression: TypeAlias = (
    Constant | Logic | RunData | Selected | Compare | Length | Apply | Quantified | Comprehension | Temporal
)
# The nodes that apply a built-in. The others are literals, facts, fields and prose.
Application: TypeAlias = (
    Compare | Connective | Apply | Temporal | Knows | Quantified | Comprehension | Length
    | Calling | Calls | Total | Spent | Last | Belief | ConfidenceBelow | Secret | Measure
)  # fmt: skip
# The nodes that have no operand.
Terminal: TypeAlias = Fact | Number | Text | RunData | Truth | Nil | Secret | Withheld

TRUE = Truth(True)
FALSE = Truth(False)

# A product of confidences may fall short of a threshold by this much, which is rounding.
CONFIDENCE_TOLERANCE = 1e-9


def is_cc1_step(tool: str) -> bool:
    """Whether the tool is a step of a CC1 agent, whose file can declare neither `args:` nor `confidence:`."""
    return tool.startswith("&")


def children(node: Expression) -> tuple[Expression, ...]:
    if isinstance(node, Terminal):
        return ()
    match node:
        case Compare() | Implies() | TemporalUntil():
            return (node.left, node.right)
        case Conjunction() | Disjunction() | Apply():
            return node.operands
        case Negation() | Knows() | Length() | TemporalAlways() | TemporalEventually() | TemporalNext():
            return (node.operand,)
        case ListOf() | MapOf():
            return node.items
        case Quantified():
            return (node.collection, node.body)
        case Comprehension():
            return (node.collection, node.condition, node.body)
        case Selected():
            return tuple(part for part in (node.where, node.within) if part)
        case _:
            assert_never(node)


def map_children(node: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """A copy of the node with `change` applied to each operand, in the order of `children`."""
    if isinstance(node, Terminal):
        return node
    match node:
        case Compare() | Implies() | TemporalUntil():
            return replace(node, left=change(node.left), right=change(node.right))
        case Conjunction() | Disjunction() | Apply():
            return replace(node, operands=tuple(map(change, node.operands)))
        case Negation() | Knows() | Length() | TemporalAlways() | TemporalEventually() | TemporalNext():
            return replace(node, operand=change(node.operand))
        case ListOf() | MapOf():
            return replace(node, items=tuple(map(change, node.items)))
        case Quantified():
            return replace(node, collection=change(node.collection), body=change(node.body))
        case Comprehension():
            collection, condition, body = map(change, children(node))
            return replace(node, collection=collection, condition=condition, body=body)
        case Selected():
            return replace(node, where=node.where and change(node.where), within=node.within and change(node.within))
        case _:
            assert_never(node)


def binds(node: Expression) -> tuple[bool, ...]:
    """For each of the node's `children`, whether the node binds a variable in it."""
    if isinstance(node, Quantified):
        return (False, True)
    if isinstance(node, Comprehension):
        return (False, True, True)
    if isinstance(node, Selected) and node.where:
        return (True, False) if node.within else (True,)
    return (False,) * len(children(node))


def field_of(node: Expression, key: str) -> Expression:
    """`node.key`. It lengthens the node's own path if it has one, so that no more is read than is needed."""
    if isinstance(node, Field | Last) or (isinstance(node, Selected) and node.function in ("first", "last")):
        rule = node.rule and replace(node.rule, keys=(*node.rule.keys, key))
        whole_last = isinstance(node, Selected) and node.function == "last" and not node.keys and node.only_tool
        if whole_last and key in ("args", "result"):
            return Last(whole_last, "args" if key == "args" else "result", rule=rule)
        return replace(node, keys=(*node.keys, key), rule=rule)
    return Apply("[]", (node, Text(key)))


def item_of(node: Expression, index: Expression) -> Expression:
    """`node[index]`."""
    return field_of(node, index.value) if isinstance(index, Text) else Apply("[]", (node, index))


def walk(node: Expression) -> Iterator[Expression]:
    """The node and all below it, in reading order."""
    pending = [node]
    while pending:
        current = pending.pop()
        yield current
        pending.extend(reversed(children(current)))


def is_temporal(node: Expression) -> bool:
    return any(isinstance(part, Temporal) for part in walk(node))


def outermost(node: Expression) -> Iterator[Expression]:
    """The parts that a formula's connectives join: its outermost temporal operators, and plain conditions."""
    if isinstance(node, Connective) and is_temporal(node):
        for child in children(node):
            yield from outermost(child)
    else:
        yield node
