"""Encodes selections of calls, and `mentions`. It mirrors `semantics/selections/evaluation.py`.

Whether a call is in a selection is true, false or unknown, and each function is a fold of that over the log.
"""

from collections.abc import Callable
from functools import cache

import z3  # type: ignore[import-untyped]

from cc2.compiler.model import expressions as ex

from .calls import NOT_RUN, RETURNED, RUNNING, SymbolicCall, SymbolicLog
from .folds import Items, Listed, Mapped, Member
from .solver import Kleene, Term, all_of, any_of, decided, if_then_else, kleene_and, kleene_or, not_
from .symbolic import SymbolicValue, boolean, list_of, number
from .values import ValueEncoder, when

# The field of a map in which an example puts what it mentions.
_MENTIONING_FIELD = "text"


def selection(
    values: ValueEncoder,
    node: ex.Selected,
    log: SymbolicLog,
    where: Callable[[SymbolicValue], Kleene],
    window: SymbolicValue | None,
    is_counted: Callable[[Term], Term],
) -> SymbolicValue:
    """The value of a selection, before any of its fields is taken. `is_counted` tests an agent for `across:`."""
    if window and "number" not in window.kinds:
        return SymbolicValue()
    counts = node.function in ("calls", "total")
    usable = window is None or all_of(window.is_("number"), window.number >= 0)

    @cache
    def is_in(call: SymbolicCall) -> Kleene:
        if call.is_proposed:
            return where(call.value)
        here = call.thread == log.thread
        own = not (counts and log.own_only) or call.agent == log.agent
        seen = any_of(all_of(here, own), node.across and all_of(not_(here), is_counted(call.agent)))
        recent = window is None or log.now - call.at <= window.number
        return kleene_and([decided(all_of(seen, recent)), _by_status(node, call.status), where(call.value)])

    calls = log.calls(node.tools, with_proposed=counts)
    match node.function:
        case "called":
            return boolean(when(usable, calls.all(lambda call: is_in(call).negated()).negated()))
        case "first" | "last":
            sign = 1 if node.function == "last" else -1
            return best_of(
                values,
                calls,
                lambda call: not_(is_in(call).false),
                sign,
                lambda call: values.choose(all_of(usable, is_in(call).true), call.value, SymbolicValue()),
            )
        case "total":
            return total(values, calls, is_in, node.argument or "", signed=node.signed, usable=usable)
    known = all_of(usable, calls.all(lambda call: decided(any_of(*is_in(call)))).true)
    if node.function == "calls":
        return number(calls.count(lambda call: is_in(call).true), when=known)
    return list_of(Mapped(calls, lambda call: Listed([Member(is_in(call).true, call.value)])), when=known)


def total(
    values: ValueEncoder,
    calls: Items[SymbolicCall],
    is_in: Callable[[SymbolicCall], Kleene],
    argument: str,
    *,
    signed: bool,
    usable: Term = True,
) -> SymbolicValue:
    """The sum of an argument over the calls that are in."""
    zero = values.solver.real(0)

    def is_usable(call: SymbolicCall) -> Kleene:
        inside, term = is_in(call), values.entry(call.field("args"), argument)
        fits = "number" in term.kinds and all_of(term.is_("number"), signed or term.number >= 0)
        return decided(any_of(inside.false, all_of(inside.true, fits)))

    def amount(call: SymbolicCall) -> Term:
        term = values.entry(call.field("args"), argument)
        return if_then_else(is_in(call).true, term.number, zero) if "number" in term.kinds else zero

    return number(zero + calls.sum(amount, ("total", argument)), when=all_of(usable, calls.all(is_usable).true))


def best_of(
    values: ValueEncoder,
    calls: Items[SymbolicCall],
    test: Callable[[SymbolicCall], Term],
    sign: int,
    part: Callable[[SymbolicCall], SymbolicValue],
    *,
    ordered: bool = True,
) -> SymbolicValue:
    """A part of the latest call that passes the test, or with a negative `sign` the earliest. Unknown if none does.

    Unless it is `ordered`, any call of an unbounded log may stand for the latest of them.
    """
    found: Term = False
    height, value = 0, SymbolicValue()
    for candidate in calls.best(test, lambda call: sign * call.index if ordered else 0):
        rank = sign * candidate.item.index
        better = all_of(candidate.present, found is False or any_of(not_(found), rank > height))
        height, value = if_then_else(better, rank, height), values.choose(better, part(candidate.item), value)
        found = any_of(found, candidate.present)
    return value


def lacks(values: ValueEncoder, whole: SymbolicValue, part: SymbolicValue) -> Term:
    """Whether it is certain that `whole[part]` is not there."""
    whole, cases = values.opened(whole), list[Term]()
    if "string" in part.kinds:
        cases.append(all_of(part.is_("string"), not_(values.has_entry(whole, part))))
    if "number" in part.kinds:
        size = values.size(whole)
        cases.append(
            all_of(part.is_("number"), not_(all_of(whole.is_("list"), part.number >= -size, part.number < size)))
        )
    return all_of(whole.readable, any_of(*cases))


def mentions(values: ValueEncoder, source: SymbolicValue, value: SymbolicValue) -> Kleene:
    """An uninterpreted test of each text in the source. In an example, a text mentions only what it equals."""
    context, cases = values.solver.context, list[Kleene]()
    if "string" in value.kinds:
        cases.append(
            when(
                value.is_("string"),
                kleene_and([decided(value.text != values.strings.literal("")), _within(values, source, value.text)]),
            )
        )
    if "number" in value.kinds and not (values.bound and values.bound.sampled and "string" in value.kinds):
        figure = values.solver.as_real(value.number)
        if values.bound:
            written, usable = values.strings.numeral(z3.ToInt(figure)), all_of(z3.IsInt(figure), figure >= 0)
        else:
            written = values.apply("numeral", values.strings.sort, figure)
            usable = any_of(z3.IsInt(figure), values.apply("has numeral", z3.BoolSort(context), figure))
        cases.append(when(all_of(value.is_("number"), usable), _within(values, source, written)))
    truth = Kleene(any_of(*(case.true for case in cases)), any_of(*(case.false for case in cases)))
    return when(any_of(*map(source.is_, ("string", "list", "map"))), truth)


def _within(values: ValueEncoder, whole: SymbolicValue, wanted: Term, depth: int = 0) -> Kleene:
    if whole.fields:
        return _within(values, whole.fields("result"), wanted)
    if whole.cases:
        test, then, otherwise = whole.cases
        return Kleene(
            *(
                if_then_else(test, *pair)
                for pair in zip(*(_within(values, case, wanted) for case in (then, otherwise)), strict=True)
            )
        )
    if whole.term is None and "list" in whole.kinds:
        return when(
            whole.known, values.members(whole).all(lambda item: _within(values, item, wanted).negated()).negated()
        )
    if values.bound:
        found = "string" in whole.kinds and all_of(whole.is_("string"), whole.text == wanted)
        if depth == 0 and "map" in whole.kinds:
            values.entry(whole, _MENTIONING_FIELD)
            found = any_of(found, *(_within(values, part, wanted, 1).true for part in list(whole.entries.values())))
        return decided(found, when=whole.readable)
    flags, term = z3.BoolSort(values.solver.context), values.named(whole).term
    plain = all_of(whole.is_("string"), not whole.may_be_result)
    in_text = "string" in whole.kinds and values.apply("text mentions", flags, whole.text, wanted)
    in_whole = decided(
        values.apply("mentions", flags, term, wanted), when=values.apply("searched", flags, term, wanted)
    )
    is_whole = all_of(not_(plain), any_of(*map(whole.is_, ("string", "list", "map"))))
    found = kleene_or([decided(all_of(plain, in_text)), kleene_and([decided(is_whole), in_whole])])
    return when(whole.readable, found)


def _by_status(node: ex.Selected, status: Term) -> Kleene:
    """Whether a call with that status can be in the selection."""
    if node.function in ("calls", "total"):
        return decided(True)
    if node.function == "called":
        return Kleene(status == RETURNED, status == NOT_RUN)
    pending = bool(node.where or node.within) and status == RUNNING
    return Kleene(status == RETURNED, all_of(status != RETURNED, not_(pending)))
