"""Lowers the syntax of a condition or a value to stored nodes, expanding rules. `types` checks the result."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, assert_never, cast

from ..limits import MAX_CONDITION_TERMS, MAX_NESTING
from ..model import expressions as ex
from ..semantics import BUILTINS, CALLABLE, Parameter
from ..syntax import OUTSIDE_SUBSET, CallNode, Node, tree
from . import reading
from .checker import Checker
from .rules import Expansion, size_of
from .selections import lower_selection

# Stands for whatever was reported as wrong, and passes every later check, so that one fault is one error.
BROKEN = ex.Prose("")

FIELD_ROOTS = ("args", "input", "result", "user", "tenant", "it")
_WITH_GENERATORS = ("all", "any", "count", "for")
_NOT_OF_BOOLEANS = ("<", "<=", ">", ">=", "in", "not in")


class ExpressionLowering:
    """Lowers one expression. `places` gives, by `id`, where each part of the result was written.

    `parameters` are those of the rule whose value it is.
    """

    def __init__(self, checker: Checker, parameters: Sequence[str] = ()) -> None:
        self._checker = checker
        # The variables that are in scope, innermost first.
        self._variables = list(parameters)
        self._depth = 0
        self.places: dict[int, tuple[ex.Expression, Node]] = {}
        self._terms = self._deepest = 0

    def whole(self, node: Node) -> ex.Expression:
        lowered = self._lower(node)
        if self._deepest > MAX_NESTING:
            message = f"with its rules expanded this is nested more than {MAX_NESTING} deep, which is the limit"
        elif self._terms > MAX_CONDITION_TERMS:
            message = f"with its rules expanded this has more than {MAX_CONDITION_TERMS:,} terms, which is the limit"
        else:
            return lowered
        self._checker.error("limit", message, node, "write it more simply, or as several clauses")
        return BROKEN

    def _lower(self, node: Node) -> ex.Expression:
        self._terms += 1
        self._depth += 1
        self._deepest = max(self._deepest, self._depth)
        within = self._deepest <= MAX_NESTING and self._terms <= MAX_CONDITION_TERMS
        lowered = self._lower_bare(node) if within else BROKEN
        self._depth -= 1
        self.places[id(lowered)] = (lowered, node)
        return lowered

    def _lower_bare(self, node: Node) -> ex.Expression:
        match node:
            case CallNode():
                return self._call(node)
            case tree.OperatorNode():
                return self._operation(node)
            case tree.LiteralNode():
                return _literal(node.value)
            case tree.AccessNode() | tree.NameNode():
                return self._field(node)
            case tree.IndexNode():
                return self._index(node)
            case tree.GeneratorNode():
                return self._fail("`<-` cannot stand here", node, "write it first, as in `all(x <- list, condition)`")
            case tree.AtomNode():
                return ex.Text(node.name)
            case tree.ProseNode():
                return ex.Prose(node.text)
            case tree.ListNode() if not node.pairs:
                return ex.ListOf(tuple(map(self._lower, node.items)))
            case tree.MapNode() | tree.ListNode(()):
                entries = sorted(reading.entries(self._checker, node.pairs).items())
                return ex.MapOf(tuple(key for key, _ in entries), tuple(self._lower(value) for _, value in entries))
            case tree.ListNode():
                return self._fail("a list cannot mix items and `key: value` pairs", node, "put the pairs in `%{…}`")
            case tree.CaptureNode():
                hint = "write `calling(:task)` or `calls(:task)`"
                return self._fail("`&task/1` names a task only in `owns`", node, hint)
            case tree.GroupNode():
                return self._lower_bare(tree.ungrouped(node))
            case _:
                assert_never(node)

    def _operation(self, node: tree.OperatorNode) -> ex.Expression:
        if node.operator in ("&", "|>"):
            hint = "write `and`" if node.operator == "&" else "write a call, as in `length(args.items)`"
            return self._fail(f"`{node.operator}` joins the steps of a pipeline, not conditions", node, hint)
        first = node.operands[0]
        if node.operator in _NOT_OF_BOOLEANS and isinstance(first, tree.OperatorNode) and first.operator == "not":
            return self._fail("`not` applies to the left side alone here", first, f"write `not (a {node.operator} b)`")
        if node.operator == "-" and self._is_dashed_name(node):
            hint = 'write it in quotes, as in `call(:"web-search")` or `args."reply-to"`, or put spaces round the `-`'
            return self._fail("a bare name cannot hold `-`", node, hint)
        builtin = BUILTINS["negate" if node.operator == "-" and len(node.operands) == 1 else node.operator]
        operands = [self._argument(*pair) for pair in builtin.bind(node.operands)]
        if builtin.variadic:
            kind = ex.Conjunction if node.operator == "and" else ex.Disjunction
            operands = [part for operand in operands for part in self._flattened(operand, kind)]
        return builtin.build(*operands)

    def _flattened(
        self, operand: ex.Expression, kind: type[ex.Conjunction | ex.Disjunction]
    ) -> tuple[ex.Expression, ...]:
        if not isinstance(operand, kind):
            return (operand,)
        parts = operand.operands
        if operand.rule:
            parts = tuple(self._part_of(operand.rule, part) for part in parts)
        for part in parts:
            self.places.setdefault(id(part), (part, self.places[id(operand)][1]))
        return parts

    def _part_of(self, rule: ex.RuleUse, part: ex.Expression) -> ex.Expression:
        """One operand of a rule's `and` or `or`, marked as such unless it is the use of a rule itself."""
        if part.rule or part is BROKEN:
            return part
        self._terms += sum(size_of(argument).terms for argument in rule.arguments)
        return replace(part, rule=replace(rule, whole=False)) if self._terms <= MAX_CONDITION_TERMS else BROKEN

    def _is_dashed_name(self, node: tree.OperatorNode) -> bool:
        """Whether `a-b` has no spaces, and a side that is a word which means nothing by itself."""
        left, right = node.operands[0], node.operands[-1]
        words = [side.name for side in (left, right) if isinstance(side, tree.NameNode)]
        return left.end + 1 == right.start and any(word not in (*FIELD_ROOTS, *self._variables) for word in words)

    def _field(self, node: tree.AccessNode | tree.NameNode) -> ex.Expression:
        base, keys = (tree.ungrouped(node.base), node.keys) if isinstance(node, tree.AccessNode) else (node, ())
        if isinstance(base, tree.NameNode):
            return self._word(base, keys)
        if isinstance(base, tree.AtomNode):
            return self._fail("an atom with a dot needs quotes", node, f'write `:"{".".join((base.name, *keys))}"`')
        value = self._lower(base)
        for key in keys if value is not BROKEN else ():
            value = ex.field_of(value, key)
        if isinstance(value, ex.Apply):
            self._terms += 2 * len(keys)
            self._deepest = max(self._deepest, self._depth + size_of(value).depth - 1)
        return value

    def _index(self, node: tree.IndexNode) -> ex.Expression:
        whole, position = self._lower(node.base), self._lower(node.position)
        return BROKEN if whole is BROKEN else ex.item_of(whole, position)

    def _word(self, word: tree.NameNode, keys: tuple[str, ...]) -> ex.Expression:
        if word.name in self._variables:
            return ex.Field("it", keys, self._variables.index(word.name), word.name)
        if word.name != "it":
            return ex.Field(cast(Any, word.name), keys) if word.name in FIELD_ROOTS else self._bare_word(word)
        hint = "use it inside `all(list, …)`, `any(list, …)` or a `where:`"
        hint = f"write `{self._variables[0]}`, or {hint}" if self._variables else hint
        self._checker.error("not_allowed_here", "`it` is the item of a list, and there is none here", word, hint)
        return BROKEN

    def _bare_word(self, word: tree.NameNode) -> ex.Expression:
        if word.name in OUTSIDE_SUBSET:
            reading.outside_subset(self._checker, word)
        elif (declared := self._checker.find(word.name, word, "fact", "rule")) or word.name in CALLABLE:
            written = self._use_of(word.name) if declared else CALLABLE[word.name].example
            self._fail(f"`{word.name}` needs brackets", word, f"write `{written}`")
        else:
            remedy = f'write `args.{word.name}` for an argument, `{word.name}()` for a fact or `"{word.name}"` for text'
            self._checker.unknown(
                f"unknown name `{word.name}`",
                word.name,
                word,
                (*self._variables, *FIELD_ROOTS, "true", "false"),
                remedy,
            )
        return BROKEN

    def _call(self, node: CallNode) -> ex.Expression:
        name, arguments = node.name, node.arguments
        if self._is_builtin(node):
            if name in ex.SELECTING:
                return lower_selection(self._checker, node, self._lower, self._with_item) or BROKEN
            return self._comprehension(node) if name in _WITH_GENERATORS else self._builtin_call(node)
        if not node.options and len(arguments) == len(self._parameters_of(name)):
            return self.named(name, node.head, arguments)
        if name == "call" and len(arguments) == 1 and not node.options:
            return self._named_by(arguments[0])
        return self._unknown_function(node)

    def _is_builtin(self, call: CallNode) -> bool:
        """A program's own name wins, except that `abs(x)` is the function even if `abs()` is a fact or a rule."""
        if call.name not in CALLABLE or self._parameters_of(call.name):
            return False
        return bool(call.arguments or call.options) or not self._checker.find(call.name, call.head, "fact", "rule")

    def _parameters_of(self, rule: str) -> tuple[str, ...]:
        return self._checker.lookup("parameters", rule) or ()

    def _use_of(self, name: str) -> str:
        return f"{name}({', '.join(self._parameters_of(name))})"

    def _builtin_call(self, call: CallNode) -> ex.Expression:
        builtin = CALLABLE[call.name]
        given, most = len(call.arguments), len(builtin.positional)
        right_count = sum(not each.optional for each in builtin.positional) <= given and (
            builtin.variadic or given <= most
        )
        keywords = reading.entries(self._checker, call.options) if builtin.keywords else {}
        right_options = keywords.keys() == {each.name for each in builtin.keywords}
        right_options &= bool(builtin.keywords or not call.options)
        if not right_count or not right_options:
            return self._misused(call.name, call)
        arguments = [self._argument(*pair) for pair in builtin.bind(call.arguments)]
        arguments += [self._argument(parameter, keywords[parameter.name]) for parameter in builtin.keywords]
        return BROKEN if any(argument is None for argument in arguments) else builtin.build(*arguments)

    def _comprehension(self, call: CallNode) -> ex.Expression:
        """`for`, `all`, `any` or `count`: generators, perhaps filters, and a last condition or a `do:`."""
        options, clauses = reading.entries(self._checker, call.options), list(call.arguments)
        if call.name != "for" and len(clauses) == 2 and not isinstance(items := clauses[0], tree.GeneratorNode):
            clauses[0] = tree.GeneratorNode(
                tree.NameNode("it", call.head.start, call.head.end), items, items.start, items.end
            )
        generates = [isinstance(clause, tree.GeneratorNode) for clause in clauses]
        if call.name == "for":
            well_formed = generates[:1] == [True] and options.keys() == {"do"}
        else:
            well_formed = len(clauses) > 1 and generates == [True] * (len(clauses) - 1) + [False] and not options
        if not well_formed:
            return self._misused(call.name, call)
        if self._depth + len(clauses) - 1 > MAX_NESTING:
            self._deepest = MAX_NESTING + 1
            return BROKEN
        self._depth += (further := max(len(clauses) - 2, 0))
        lowered = self._generated(call.name, clauses, options.get("do"))
        self._depth -= further
        return ex.Length(lowered) if call.name == "count" else lowered

    def _generated(self, function: str, clauses: list[Node], value: Node | None) -> ex.Expression:
        """The node for the first generator of the clauses, with those of the others inside it."""
        generator = cast(tree.GeneratorNode, clauses[0])
        end = next((n for n, each in enumerate(clauses) if n and isinstance(each, tree.GeneratorNode)), len(clauses))
        collection, later = _as_list(self._lower(generator.collection)), clauses[end:]
        with self._binding(generator.variable):
            filters = [self._lower(clause) for clause in clauses[1:end]]
            body = self._generated(function, later, value) if later else self._lower(value) if value else ex.TRUE
        if function in ("all", "any"):
            return ex.Quantified(
                cast(Any, function), collection, filters[0] if filters else body, generator.variable.name
            )
        keeps = filters.pop() if filters else ex.TRUE
        while filters:
            # Not `and`, by which a false filter would hide that an earlier one is unknown.
            keeps = ex.Apply("if", (filters.pop(), keeps, ex.FALSE))
        return ex.Comprehension(collection, keeps, body, bool(later), generator.variable.name)

    @contextmanager
    def _binding(self, variable: tree.NameNode) -> Iterator[None]:
        """Puts a variable in scope."""
        if variable.name == "it" and "it" in self._variables:
            hint = "name one of the two, as in `all(x <- list, x > 0)`"
            self._checker.warn("hidden_item", "the `it` in here hides an outer `it`", variable, hint)
        self._variables.insert(0, variable.name)
        yield
        del self._variables[0]

    def _with_item(self, node: Node) -> ex.Expression:
        with self._binding(tree.NameNode("it", node.start, node.end)):
            return self._lower(node)

    def _argument(self, parameter: Parameter, node: Node) -> Any:
        """What `Builtin.build` takes for the argument, or None if it was reported as wrong."""
        match parameter.role:
            case "value" | "nullable" | "condition":
                return self._lower(node)
            case "body" | "each":
                return self._with_item(node)
            case "list":
                return _as_list(self._lower(node))
            case "claim":
                return self._named_by(node) if isinstance(node, tree.AtomNode) else self._lower(node)
            case "tool" | "argument" | "secret":
                return reading.name(self._checker, node) or None
            case "fact":
                name = reading.name(self._checker, node)
                return name if name and self._checker.resolve(name, node, "fact") else None
            case "confidence":
                return reading.number(self._checker, node, "a confidence", most=1)
            case "flag" | "path":
                raise ValueError(f"{parameter.name} is not a positional parameter")
            case _:
                assert_never(parameter.role)

    def _named_by(self, node: Node) -> ex.Expression:
        name = reading.name(self._checker, node)
        return self.named(name, node) if name else BROKEN

    def named(self, name: str, place: Node, written: Sequence[Node] = ()) -> ex.Expression:
        """A fact, or the expansion of a rule with the arguments that are `written`."""
        kind = self._checker.resolve(name, place, "fact", "rule", also=CALLABLE)
        if kind != "rule":
            return ex.Fact(name) if kind else BROKEN
        if len(written) != len(self._parameters_of(name)):
            return self._fail(f"the rule `{name}` has parameters", place, f"write `{self._use_of(name)}`")
        rule, before = self._checker.lookup("rule", name), self._terms
        arguments = [self._lower(argument) for argument in written]
        if not isinstance(rule, Expansion) or any(argument is BROKEN for argument in arguments):
            return BROKEN
        # The size is known before anything is copied, since each use of a rule in another can multiply it.
        terms = rule.terms_with([size_of(argument).terms for argument in arguments])
        self._terms = before + terms - 1
        if self._terms > MAX_CONDITION_TERMS or self._deepest > MAX_NESTING or not self._checker.expand(terms, place):
            return BROKEN
        value = rule.use(name, arguments)
        self._deepest = max(self._deepest, self._depth + (size_of(value) if arguments else rule.size).depth - 1)
        return value if self._deepest <= MAX_NESTING else BROKEN

    def _unknown_function(self, node: CallNode) -> ex.Expression:
        name = node.name
        if name in OUTSIDE_SUBSET:
            reading.outside_subset(self._checker, node.head)
        elif name == "entrench":
            self._fail("`entrench` stands only directly after `floor`", node.head, "write `floor entrench(condition)`")
        elif kind := self._checker.find(name, node.head, "fact", "rule"):
            count = len(self._parameters_of(name))
            takes = "1 argument" if count == 1 else f"{count or 'no'} arguments"
            self._fail(f"the {kind} `{name}` takes {takes}", node, f"write `{self._use_of(name)}`")
        else:
            near = self._checker.nearest(name, [*CALLABLE, *self._checker.names.tables["parameters"]])
            hint = f"declare it with `rule {name}(x), value`"
            hint = f"did you mean `{near}`? If not, {hint}" if near else hint
            if name not in self._checker.names.unread_words:
                self._checker.error("unknown_name", f"unknown function `{name}`", node.head, hint)
        return BROKEN

    def _misused(self, function: str, node: Node) -> ex.Expression:
        return self._fail(f"this is not how `{function}` is written", node, f"write `{CALLABLE[function].example}`")

    def _fail(self, message: str, node: Node, hint: str) -> ex.Expression:
        self._checker.error("bad_expression", message, node, hint)
        return BROKEN


def _literal(value: str | float | bool | None) -> ex.Expression:
    if value is None:
        return ex.Nil()
    if isinstance(value, bool):
        return ex.Truth(value)
    return ex.Text(value) if isinstance(value, str) else ex.Number(value)


def _as_list(value: ex.Expression) -> ex.Expression:
    return ex.ListOf((value,)) if isinstance(value, ex.Text | ex.Number | ex.Truth) else value
