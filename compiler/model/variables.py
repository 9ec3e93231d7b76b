"""Finds, renumbers and replaces the free variables of an expression. `expressions.Field` says how they are numbered."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce

from . import expressions as ex


def free_uses(node: ex.Expression, depth: int = 0) -> Iterator[tuple[int, ex.Field]]:
    """Each use of a variable that is bound outside the node, with its number as seen from there."""
    if isinstance(node, ex.Field) and node.root == "it" and node.binder >= depth:
        yield node.binder - depth, node
    for child, bound in zip(ex.children(node), ex.binds(node), strict=True):
        yield from free_uses(child, depth + bound)


def free_variables(node: ex.Expression) -> set[int]:
    return {number for number, _ in free_uses(node)}


def shifted(node: ex.Expression, by: int) -> ex.Expression:
    """The same expression, for a place that is under `by` more binders."""
    return _map_free(node, lambda use, _: replace(use, binder=use.binder + by), 0) if by else node


def substituted(node: ex.Expression, values: Sequence[ex.Expression]) -> ex.Expression:
    """The node with `values[n]` for its free variable `n`. Free variables beyond those are renumbered from 0."""

    def value_for(use: ex.Field, depth: int) -> ex.Expression:
        if (number := use.binder - depth) >= len(values):
            return replace(use, binder=use.binder - len(values))
        value = reduce(ex.field_of, use.keys, shifted(values[number], depth))
        return replace(value, rule=use.rule) if use.rule else value

    return _map_free(node, value_for, 0) if values else node


def _map_free(node: ex.Expression, change: Callable[[ex.Field, int], ex.Expression], depth: int) -> ex.Expression:
    """Applies `change` to each free variable and the number of binders around it. What has none is not copied."""
    if node.rule and node.rule.arguments:
        arguments = tuple(_map_free(argument, change, depth) for argument in node.rule.arguments)
        if _differ(arguments, node.rule.arguments):
            node = replace(node, rule=replace(node.rule, arguments=arguments))
    if isinstance(node, ex.Field) and node.root == "it" and node.binder >= depth:
        return change(node, depth)
    before = ex.children(node)
    after = [_map_free(child, change, depth + bound) for child, bound in zip(before, ex.binds(node), strict=True)]
    if not _differ(after, before):
        return node
    if isinstance(node, ex.Apply) and node.function == "[]":
        return replace(ex.item_of(*after), rule=node.rule)
    remaining = iter(after)
    return ex.map_children(node, lambda _: next(remaining))


def _differ(ones: Sequence[ex.Expression], others: Sequence[ex.Expression]) -> bool:
    return any(one is not other for one, other in zip(ones, others, strict=True))
