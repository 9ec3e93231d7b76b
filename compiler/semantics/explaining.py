"""Says which parts of a condition gave it its truth, by their rules' names and with their values.

The text goes to the model, so it quotes nothing that was read from another thread, and no fact that is hidden. It
goes into the certificate too, so it quotes nothing that the evidence leaves out, such as what the user wrote.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from ..model import expressions as ex
from .evaluator import condition, is_closed, reader
from .frames import Frame
from .printing import show, show_value
from .reads import facts_in, reads_of, reads_other_threads
from .selections import shows_the_past
from .unknowns import unknown_parts
from .values import Truth, listed
from .work import Work

_MOST_PARTS = 6
_LONGEST_VALUE = 80


def deciding_parts(node: ex.Expression, frame: Frame) -> list[str]:
    """Statements such as `order("A1").status is "delivered"`. It may raise `WorkLimitExceeded`."""
    frame = replace(frame, work=Work())
    return list(dict.fromkeys(islice(_parts(node, frame, _truth(node, frame)), _MOST_PARTS)))


def _truth(node: ex.Expression, frame: Frame) -> Truth:
    return condition(node)(frame)


def _parts(node: ex.Expression, frame: Frame, truth: Truth, within: ex.RuleUse | None = None) -> Iterator[str]:
    """`within` is the rule that has been named for the enclosing condition."""
    if is_closed(node) and not isinstance(node, ex.Prose):
        return
    rule = _rule_of(node)
    found = _inside(node, frame, truth, rule or within)
    if rule is None or rule == within or not _is_compound(node):
        yield from found
        return
    name, first = _named(replace(node, rule=rule), frame), next(found, None)
    yield f"in {name}, {first}" if first else f"{name} is {_word(truth)}"
    yield from found


def _rule_of(node: ex.Expression) -> ex.RuleUse | None:
    return node.rule and replace(node.rule, whole=True)


def _is_compound(node: ex.Expression) -> bool:
    """Whether its rule's name is left out of what `_inside` says of it."""
    return isinstance(node, ex.Connective | ex.Quantified | ex.Compare) or bool(node.rule and not node.rule.whole)


def _inside(node: ex.Expression, frame: Frame, truth: Truth, within: ex.RuleUse | None) -> Iterator[str]:
    if isinstance(node, ex.Connective):
        for index, operand in enumerate(ex.children(node)):
            own = _truth(operand, frame)
            negated = isinstance(node, ex.Negation) or (isinstance(node, ex.Implies) and index == 0)
            if (not own if negated and own is not None else own) is truth:
                yield from _parts(operand, frame, own, within)
                # The operands that one rule gave stand together, and it is named once.
                within = _rule_of(operand) or within
    elif isinstance(node, ex.Quantified) and (found := _deciding_item(node, frame, truth)):
        inner = replace(frame, bound=(found[0], *frame.bound))
        yield from _parts(node.body, inner, truth, within)
    elif truth is None:
        causes = unknown_parts(replace(node, rule=None) if _is_compound(node) else node, frame, _named)
        yield from (f"{text} {problem}" for text, problem in causes)
    elif isinstance(node, ex.Compare) and not any(_is_private(side, frame) for side in ex.children(node)):
        sides = (side for side in ex.children(node) if not is_closed(side))
        yield from (f"{_named(side, frame)} is {_brief(reader(side)(frame))}" for side in sides)
    elif frame.hidden.isdisjoint(facts_in(node)):
        yield f"{_named(replace(node, rule=None) if _is_compound(node) else node, frame)} is {_word(truth)}"
        if isinstance(node, ex.Apply) and not _is_private(node, frame):
            values = ((operand, reader(operand)(frame)) for operand in node.operands if not is_closed(operand))
            yield from (f"{_named(each, frame)} is {_brief(value)}" for each, value in values if _is_scalar(value))


def _deciding_item(node: ex.Quantified, frame: Frame, truth: Truth) -> tuple[Any] | None:
    """The first item that fails an `all`, meets an `any`, or leaves either unknown."""
    if truth is (node.quantifier == "all") or _is_private(node.collection, frame):
        return None
    items, test = listed(reader(node.collection)(frame)), condition(node.body)
    for item in items if isinstance(items, list) else ():
        frame.work.spend(1)
        if frame.with_item(item, test) is truth:
            return (item,)
    return None


def _named(node: ex.Expression, frame: Frame) -> str:
    return show(_with_arguments(node, frame), by_rule=True)


def _with_arguments(node: ex.Expression, frame: Frame) -> ex.Expression:
    """The node for printing, in which each rule's arguments are the values that they have."""
    if node.rule and node.rule.whole:
        # An argument that the rule does not use is not in the evidence, so nobody has looked in it for a secret.
        read = reads_of(node)
        arguments = tuple(_literal(each, frame) if reads_of(each) <= read else each for each in node.rule.arguments)
        return replace(node, rule=replace(node.rule, arguments=arguments))
    bound = iter(ex.binds(node))
    return ex.map_children(node, lambda child: child if next(bound) else _with_arguments(child, frame))


def _literal(node: ex.Expression, frame: Frame) -> ex.Expression:
    value = None if ex.is_temporal(node) or _is_private(node, frame) else reader(node)(frame)
    if isinstance(value, str) and len(value) <= _LONGEST_VALUE:
        return ex.Text(str(value))
    return ex.Number(value) if type(value) is int or type(value) is float else _with_arguments(node, frame)


def _is_private(node: ex.Expression, frame: Frame) -> bool:
    return reads_other_threads(node) or shows_the_past(node) or not frame.hidden.isdisjoint(facts_in(node))


def _is_scalar(value: Any) -> bool:
    return value is not None and not isinstance(value, list | dict)


def _brief(value: Any) -> str:
    text = show_value(value)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 1]}…"


def _word(truth: Truth) -> str:
    return {True: "true", False: "false", None: "unknown"}[truth]
