"""Whether a condition can ever be true."""

from collections.abc import Iterator
from fractions import Fraction

from ..model import expressions as ex
from .conjuncts import subjects, tools_named
from .limits import Undecided
from .normal_form import Bound, Connective, NormalForm, SignedAtom, normal_form, sample_points

# These take only some of the numbers; the ends of the others' ranges are not worth a solver.
_COUNTS = (ex.Calls, ex.Length, ex.Spent)


def satisfiable(condition: ex.Expression) -> bool:
    """False only when it is proved that no state and no call make the condition true."""
    if _looks_satisfiable(normal_form(condition)):
        return True
    from .smt.symbolic_step import SymbolicStep

    facts = ex.facts_in(condition)
    try:
        step = SymbolicStep(tools_named(condition), maybe_unknown=facts, private=facts)
        holds = step.state.truth(condition).true
        step.context.values.instantiate_quantifiers()
        return step.solver.solve(holds) is not None
    except Undecided:
        return True


def _looks_satisfiable(form: NormalForm) -> bool:
    """Spares ordinary conditions the solver: they ask one thing of each value, or bound it consistently."""
    if isinstance(form, Connective) and not form.conjunctive:
        return any(map(_looks_satisfiable, form.parts))
    groups: dict[object, list[NormalForm]] = {}
    for part in form.parts if isinstance(form, Connective) else [form]:
        groups.setdefault(part.subject if isinstance(part, Bound) else part, []).append(part)
    read = [subject for group in groups.values() for subject in set(_read(group[0]))]
    return len(read) == len(set(read)) and all(map(_alone, groups.values()))


def _read(form: NormalForm) -> Iterator[object]:
    if isinstance(form, Connective):
        for part in form.parts:
            yield from _read(part)
    elif isinstance(form, SignedAtom):
        yield from subjects(form.node)
    else:
        yield form.subject if isinstance(form.subject, ex.Total | ex.Length) else next(iter(subjects(form.subject)), 0)


def _alone(group: list[NormalForm]) -> bool:
    first = group[0]
    if isinstance(first, Connective):
        return _looks_satisfiable(first)
    if isinstance(first, SignedAtom):
        odd = any(part in (ex.Nil(), ex.ListOf(())) for part in ex.walk(first.node))
        return bool(subjects(first.node)) and not odd
    bounds = [part for part in group if isinstance(part, Bound)]
    numbers = [*sample_points(bounds), Fraction(0), Fraction(1)]
    if isinstance(first.subject, _COUNTS):
        numbers = [number for number in numbers if number >= 0 and number.denominator == 1]
    if isinstance(first.subject, ex.Belief):
        numbers = [number for number in numbers if 0 <= number <= 1]
    return ex.reads_data(first.subject) and any(all(bound.admits(number) for bound in bounds) for number in numbers)
