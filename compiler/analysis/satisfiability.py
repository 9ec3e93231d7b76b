"""Decides whether a condition can ever be true. Warnings, proofs and diffs all ask it here.

False is a proof. True is the answer in every other case, so it may be wrong.

Importing z3 takes longer than checking a small file, so ordinary conditions are settled without it. The search picks
one side of each `or`, groups the chosen tests by the variable that they read, and runs each group through the real
evaluator on values near its constants:

    args.n > 2 and args.n < 3                    true: 2.5 passes both tests
    args.n > 5 and args.n < 3                    false: no sample passes, and the samples cover every case
    args.a < args.b and args.a > args.b          sampling cannot tell, so z3 is asked
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import lru_cache
from typing import Any, TypeAlias

from cc2.arith.resource import exact

from ..model import expressions as ex
from ..semantics import (
    Frame,
    WorkLimitExceeded,
    condition,
    constant_value,
    facts_in,
    is_closed,
    subjects,
    tools_named,
    unpack,
)
from .limits import Undecided
from .normal_form import Bound, Connective, NormalForm, SignedAtom, normal_form, sample_points

# The chosen tests, by the variables that they read.
_Groups: TypeAlias = dict[frozenset[ex.Expression], frozenset[SignedAtom]]
# The nodes that sampling treats as variables, without looking inside.
_Variable: TypeAlias = ex.Fact | ex.RunData | ex.Length | ex.Quantified | ex.Comprehension | ex.Knows | ex.Selected
_Scalar: TypeAlias = ex.Truth | ex.Number | ex.Text

_MAX_DEAD_ENDS = 500
_MAX_SAMPLES = 500
_SAMPLED = ex.Field("it")
_READS_THE_RUN = (ex.Apply("now", ()), ex.Apply("said", ()))


def satisfiable(node: ex.Expression, facts: Mapping[str, bool] | None = None, *, thorough: bool = True) -> bool:
    """Whether some state and call, in which `facts` have those values, may make the condition true.

    Unless `thorough`, tests of different variables are taken to be independent, as `length(args.to)` and `args.to` are
    not. That spares nearly every valid program the solver, and can only turn False into True.
    """
    known = facts or {}
    try:
        sampled = _search(normal_form(node), known, thorough)
    except WorkLimitExceeded:
        return True
    return _solve(node, known) if sampled is None else sampled


def _search(form: NormalForm, facts: Mapping[str, bool], thorough: bool) -> bool | None:
    """A depth-first search for a choice of tests that can hold together. None if only the solver can tell."""
    # Each branch has a formula to take in next, the disjunctions still to choose from, and the tests chosen so far.
    branches: list[tuple[NormalForm, tuple[Connective, ...], _Groups]] = [(form, (), {})]
    dead_ends, refuted = 0, True
    while branches and dead_ends < _MAX_DEAD_ENDS:
        chosen, choices, groups = branches.pop()
        parts = chosen.parts if isinstance(chosen, Connective) and chosen.conjunctive else [chosen]
        choices += tuple(part for part in parts if isinstance(part, Connective))
        extended = _with_tests(groups, (part for part in parts if not isinstance(part, Connective)), facts, thorough)
        if extended is None or not all(choice.parts for choice in choices):
            dead_ends += 1
        elif choices:
            branches += [(option, choices[:-1], extended) for option in choices[-1].parts]
        elif all(_sample(*group, thorough) for group in extended.items()) and (not thorough or _independent(extended)):
            return True
        else:
            dead_ends, refuted = dead_ends + 1, False
    return False if refuted and not branches else None


def _with_tests(
    groups: _Groups, parts: Iterable[SignedAtom | Bound], facts: Mapping[str, bool], thorough: bool
) -> _Groups | None:
    """The groups with these tests added, or None if it is proved that they cannot all hold."""
    added: dict[frozenset[ex.Expression], set[SignedAtom]] = {}
    for part in parts:
        test = part.as_atom() if isinstance(part, Bound) else part
        node = _with_facts(test.node, facts) if facts else test.node
        if variables := frozenset(_variables(node)):
            added.setdefault(variables, set()).add(SignedAtom(node, test.truth))
        elif condition(node)(Frame()) is not test.truth:
            return None
    grown = {variables: groups.get(variables, frozenset()) | tests for variables, tests in added.items()}
    return None if any(_sample(*group, thorough) is False for group in grown.items()) else groups | grown


@lru_cache(maxsize=4096)
def _sample(variables: frozenset[ex.Expression], tests: frozenset[SignedAtom], thorough: bool) -> bool | None:
    """Whether tests of the same variables can hold together. None if sampling cannot tell."""
    variable, *others = variables
    if any(SignedAtom(test.node, not test.truth) in tests for test in tests):
        return False
    if thorough and any(_may_be_constant(test.node) for test in tests):
        return None
    if len(tests) > _MAX_SAMPLES and not thorough:
        return True
    if others:
        return True if len(tests) == 1 else None
    calls_function = any(isinstance(part, ex.Apply) for test in tests for part in ex.walk(test.node))
    if len(tests) == 1 and isinstance(variable, ex.Field | ex.Last) and not calls_function and not thorough:
        return True
    checks = [(condition(_replaced(test.node, variable)), test.truth) for test in tests]
    candidates = _candidates(variable, tests)
    for value in candidates[:_MAX_SAMPLES]:
        frame = Frame(bound=(value,))
        if all(check(frame) is truth for check, truth in checks):
            return True
    if len(candidates) > _MAX_SAMPLES:
        return None if thorough else True
    return False if all(_compares_with_scalars(test.node, variable) for test in tests) else None


def _candidates(variable: ex.Expression, tests: Iterable[SignedAtom]) -> list[Any]:
    """Values for the variable. They include one for each way in which it can compare with the tests' scalars."""
    result = unpack(variable)[0].result if isinstance(variable, ex.Application) else None
    if result == "boolean" or isinstance(variable, ex.Fact | ex.Prose):
        return [True, False]
    constants = [value for test in tests for value in _constants(test.node)]
    limits = {exact(value) for value in constants if type(value) in (int, float)}
    numbers = sample_points({Fraction(0), Fraction(1), *limits, *(-limit for limit in limits)})
    if isinstance(variable, ex.Calls | ex.Length):
        numbers = [Fraction(whole(number)) for number in numbers for whole in (math.floor, math.ceil)]
    if isinstance(variable, ex.Belief):
        numbers = [number for number in numbers if number <= 1]
    if isinstance(variable, ex.Application) and unpack(variable)[0].never_negative:
        numbers = [number for number in numbers if number >= 0]
    if result == "number":
        return numbers
    unlike_all = "?" + max((value for value in constants if isinstance(value, str)), key=len, default="")
    return [unlike_all, _string_with_parts(tests), *numbers, *constants, True, False, constants, []]


def _string_with_parts(tests: Iterable[SignedAtom]) -> str:
    """A string with each prefix, part and suffix that the tests ask for, if they are compatible."""
    asked: dict[str, list[str]] = {"starts_with": [""], "contains": [], "ends_with": [""]}
    for node in (test.node for test in tests if test.truth):
        if isinstance(node, ex.Compare) and node.operator in asked and isinstance(node.right, ex.Text):
            asked[node.operator].append(node.right.value)
    prefix, suffix = (max(asked[end], key=len) for end in ("starts_with", "ends_with"))
    return "?".join([prefix, *sorted(asked["contains"]), suffix])


def _compares_with_scalars(node: ex.Expression, variable: ex.Expression) -> bool:
    """Whether the test is of the kind for which `_candidates` covers every case."""
    if not isinstance(node, ex.Compare) or node == variable:
        return node == variable
    if node.operator == "in" and isinstance(node.right, ex.ListOf):
        return node.left == variable and all(isinstance(item, _Scalar) for item in node.right.items)
    sides = (node.left, node.right)
    return node.operator in ex.RELATIONS and variable in sides and any(isinstance(side, _Scalar) for side in sides)


def _may_be_constant(node: ex.Expression) -> bool:
    """Whether it has a part that can fix its value whatever it reads, as a comparison with `nil` is always unknown."""
    return any(isinstance(part, ex.Nil | ex.Prose) or part == ex.ListOf(()) for part in ex.walk(node))


def _independent(groups: _Groups) -> bool:
    """Whether no two groups read the same part of the state. A total is free, as earlier calls can make it anything."""
    read = [
        subject
        for variables in groups
        for subject in {each for one in variables for each in ([one] if isinstance(one, ex.Total) else subjects(one))}
    ]
    return len(read) == len(set(read))


def _variables(node: ex.Expression) -> Iterator[ex.Expression]:
    if (
        isinstance(node, ex.Fact | ex.RunData)
        or node in _READS_THE_RUN
        or (isinstance(node, _Variable) and not is_closed(node))
    ):
        yield node
    elif not isinstance(node, _Variable):
        for child in ex.children(node):
            yield from _variables(child)


def _constants(node: ex.Expression) -> Iterator[Any]:
    if isinstance(node, ex.Constant) and is_closed(node):
        yield constant_value(node)
    for child in () if isinstance(node, _Variable) else ex.children(node):
        yield from _constants(child)


def _replaced(node: ex.Expression, variable: ex.Expression) -> ex.Expression:
    if isinstance(node, _Variable) or node in _READS_THE_RUN:
        return _SAMPLED if node == variable else node
    return ex.map_children(node, lambda child: _replaced(child, variable))


def _with_facts(node: ex.Expression, facts: Mapping[str, bool]) -> ex.Expression:
    """Leaves `knows` as it is, since a fact can be true and yet hidden."""
    if isinstance(node, ex.Fact) and node.name in facts:
        return ex.Truth(facts[node.name])
    return node if isinstance(node, ex.Knows) else ex.map_children(node, lambda child: _with_facts(child, facts))


def _solve(node: ex.Expression, facts: Mapping[str, bool]) -> bool:
    from .smt import SymbolicStep

    read = facts_in(node)
    try:
        step = SymbolicStep(tools_named(node), maybe_unknown=read, private=read)
        holds = step.state.truth(_with_facts(node, facts)).true
        step.context.finish()
        return step.solver.solve(holds) is not None
    except Undecided:
        return True
