"""Rules: how one is declared, and what a use of it expands to."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..model import expressions as ex
from ..model import variables


class Size(NamedTuple):
    """The size of an expression as it is stored, which counts against the limits."""

    terms: int
    depth: int


class Expansion(NamedTuple):
    """A rule's value with the rules in it expanded. Its parameters are its free variables, the first being 0.

    `uses` says how often each of them occurs.
    """

    value: ex.Expression
    parameters: tuple[str, ...]
    uses: tuple[int, ...]
    size: Size
    # Nodes are equal whatever their rules and variables are called, but renaming one must renew what was expanded.
    names: tuple[object, ...]

    @classmethod
    def of(cls, value: ex.Expression, parameters: Sequence[str]) -> "Expansion":
        parts = [part for level in _levels(value) for part in level]
        uses = Counter(node.binder - bound for node, bound in parts if isinstance(node, ex.Field) and node.root == "it")
        names = tuple((node.rule, getattr(node, "variable", None)) for node, _ in parts)
        return cls(value, tuple(parameters), tuple(uses[n] for n in range(len(parameters))), size_of(value), names)

    def terms_with(self, argument_terms: Sequence[int]) -> int:
        """The terms of a use whose arguments have so many. Each is kept once more, to name the use in messages."""
        return self.size.terms + sum(
            n * (terms - 1) + terms for n, terms in zip(self.uses, argument_terms, strict=True)
        )

    def use(self, name: str, arguments: Sequence[ex.Expression]) -> ex.Expression:
        value = variables.substituted(self.value, arguments)
        # An argument that the rule ignores is never checked, so a denial must not evaluate it to name the use.
        return replace(value, rule=ex.RuleUse(name, tuple(arguments))) if all(self.uses) else value


def size_of(node: ex.Expression) -> Size:
    levels = [len(level) for level in _levels(node)]
    return Size(sum(levels), len(levels))


def _levels(node: ex.Expression) -> Iterable[list[tuple[ex.Expression, int]]]:
    """The nodes at each depth, the arguments of rules included, each with the number of binders around it."""
    level = [(node, 0)]
    while level:
        yield level
        below = []
        for part, bound in level:
            below += [(child, bound + more) for child, more in zip(ex.children(part), ex.binds(part), strict=True)]
            below += [(argument, bound) for argument in (part.rule.arguments if part.rule else ())]
        level = below
