"""A thin layer over z3: one query within limits, three-valued logic, and preferences that make a solution readable."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import z3  # type: ignore[import-untyped]

from ..limits import MAX_MILLISECONDS, MAX_SOLVER_STEPS, Undecided
from ..solver_memory import CONTEXTS

# A z3 term, or a Python constant where the value is already known.
Term: TypeAlias = Any

_MAX_PREFERENCES_DROPPED = 120


Key = TypeVar("Key")
Made = TypeVar("Made")


class LazyDict(dict[Key, Made], Generic[Key, Made]):
    """A dict that makes each entry when it is first read, so that a solution mentions only what was read."""

    def __init__(self, make: Callable[[Key], Made]) -> None:
        super().__init__()
        self._make = make

    def __missing__(self, key: Key) -> Made:
        made = self[key] = self._make(key)
        return made


class Kleene(NamedTuple):
    """A three-valued truth as two terms. It is unknown when neither holds."""

    true: Term
    false: Term

    def negated(self) -> "Kleene":
        return Kleene(self.false, self.true)


UNKNOWN = Kleene(False, False)


def not_(term: Term) -> Term:
    return not term if isinstance(term, bool) else z3.BoolRef(z3.Z3_mk_not(term.ctx.ref(), term.as_ast()), term.ctx)


def all_of(*terms: Term) -> Term:
    return _fold(terms, z3.Z3_mk_and, identity=True)


def any_of(*terms: Term) -> Term:
    return _fold(terms, z3.Z3_mk_or, identity=False)


def _fold(terms: Sequence[Term], make: Any, *, identity: bool) -> Term:
    if any(term is (not identity) for term in terms):
        return not identity
    left = [term for term in terms if term is not identity]
    if len(left) < 2:
        return left[0] if left else identity
    # z3.And spends most of its time coercing its arguments.
    context = left[0].ctx
    return z3.BoolRef(make(context.ref(), len(left), (z3.Ast * len(left))(*(term.as_ast() for term in left))), context)


def equals(one: Term, other: Term) -> Term:
    """Equality of two z3 terms of one sort, without the coercions of `==`."""
    return z3.BoolRef(z3.Z3_mk_eq(one.ctx.ref(), one.as_ast(), other.as_ast()), one.ctx)


def implies(premise: Term, conclusion: Term) -> Term:
    return any_of(not_(premise), conclusion)


def if_then_else(test: Term, then: Term, otherwise: Term) -> Term:
    if isinstance(test, bool):
        return then if test else otherwise
    if then is otherwise:
        return then
    if isinstance(then, bool) or isinstance(otherwise, bool):
        return any_of(all_of(test, then), all_of(not_(test), otherwise))
    return z3.If(test, then, otherwise, test.ctx)


def decided(term: Term, *, when: Term = True) -> Kleene:
    """The truth of a boolean term, which is unknown unless `when` holds."""
    return Kleene(all_of(when, term), all_of(when, not_(term)))


def kleene_and(truths: Iterable[Kleene]) -> Kleene:
    truths = list(truths)
    return Kleene(all_of(*(truth.true for truth in truths)), any_of(*(truth.false for truth in truths)))


def kleene_or(truths: Iterable[Kleene]) -> Kleene:
    return kleene_and(truth.negated() for truth in truths).negated()


class Solution:
    """A z3 model, from which terms are read as Python values."""

    def __init__(self, model: Any) -> None:
        self._model = model

    def term(self, term: Term) -> Term:
        return self._model.eval(term, model_completion=True)

    def holds(self, term: Term) -> bool:
        return term if isinstance(term, bool) else bool(z3.is_true(self.term(term)))

    def number(self, term: Term) -> Fraction:
        return Fraction(term if isinstance(term, int) else self.term(term).as_string())

    def text(self, term: Term) -> str:
        value = z3.simplify(self.term(self.term(term)))
        if not z3.is_string_value(value):
            # z3 leaves a string unbuilt when only its length matters.
            return ""
        codes = (z3.ctypes.c_uint * z3.Z3_get_string_length(value.ctx_ref(), value.as_ast()))()
        z3.Z3_get_string_contents(value.ctx_ref(), value.as_ast(), len(codes), codes)
        return "".join(map(chr, codes))


class Solver:
    """One z3 solver in a context of its own, so that solvers on different threads share nothing."""

    def __init__(self) -> None:
        self.context = z3.Context()
        CONTEXTS.add(self.context)
        self._solver = z3.SimpleSolver(ctx=self.context)
        self._solver.set(rlimit=MAX_SOLVER_STEPS, timeout=MAX_MILLISECONDS)
        self._preferences: list[tuple[int, Term]] = []
        self._unstated: list[Callable[[], None]] = []
        self._made = 0

    def allow(self, steps: int) -> None:
        """Sets the limit on the work of each query."""
        self._solver.set(rlimit=steps)

    @property
    def steps_taken(self) -> int:
        """The work of all queries so far."""
        return int(getattr(self._solver.statistics(), "rlimit_count", 0))

    def fresh(self, sort: Any) -> Term:
        self._made += 1
        return z3.Const(f"v{self._made}", sort)

    def new_bool(self) -> Term:
        return self.fresh(z3.BoolSort(self.context))

    def new_count(self) -> Term:
        term = self.fresh(z3.IntSort(self.context))
        self.require(term >= 0)
        return term

    def new_real(self, *, least: int | None = None, most: int | None = None) -> Term:
        term = self.fresh(z3.RealSort(self.context))
        self.require(least is None or term >= least, most is None or term <= most)
        return term

    def real(self, number: Fraction | int) -> Term:
        return z3.RealVal(str(number), self.context)

    def integer(self, number: Term) -> Term:
        return z3.IntVal(number, self.context) if isinstance(number, int) else number

    def as_real(self, number: Term) -> Term:
        return self.real(number) if isinstance(number, int) else z3.ToReal(number) if number.is_int() else number

    def is_whole(self, number: Term) -> Term:
        return z3.IsInt(number)

    def require(self, *terms: Term) -> None:
        if (term := all_of(*terms)) is not True:
            term = z3.BoolVal(False, self.context) if term is False else term
            z3.Z3_solver_assert(self.context.ref(), self._solver.solver, term.as_ast())

    def prefer(self, rank: int, *terms: Term) -> None:
        """Adds soft constraints that make a solution easier to read. Those with the highest rank are dropped first."""
        self._preferences += [(rank, term) for term in terms if not isinstance(term, bool)]

    def prefer_later(self, add: Callable[[], None]) -> None:
        """Calls `add` before a readable solution is sought. Most queries are proofs, which need no preferences."""
        self._unstated.append(add)

    def prefer_round(self, number: Term, rank: int) -> None:
        self.prefer(rank, z3.IsInt(number * 1_000_000), z3.IsInt(number * 100))
        self.prefer(rank + 1, z3.IsInt(number))

    def solve(self, *terms: Term) -> Solution | None:
        """None proves that the terms cannot all hold."""
        return self.solve_assuming([self._assumption(all_of(*terms))])

    def solve_assuming(self, assumptions: Sequence[Term]) -> Solution | None:
        """Like `solve`, for terms that `named` gave or their negations. It leaves nothing behind in the solver."""
        answer = self._check(assumptions)
        if answer == z3.unknown:
            raise Undecided("the solver reached its limit")
        return Solution(self._solver.model()) if answer == z3.sat else None

    def solve_readably(self, *terms: Term, preferences: Iterable[tuple[int, Term]] = ()) -> Solution | None:
        """Like `solve`, but keeps as many preferences as it can, by dropping one from each unsatisfiable core."""
        if (solution := self.solve(*terms)) is None:
            return None
        asked, unstated, self._unstated = self._assumption(all_of(*terms)), self._unstated, []
        for add in unstated:
            add()
        ranked = sorted(
            [*(each for each in preferences if not isinstance(each[1], bool)), *self._preferences],
            key=lambda ranked: ranked[0],
        )
        first = {term.get_id(): (rank, term) for rank, term in reversed(ranked)}
        kept = [
            (first[key][0], self._assumption(first[key][1])) for key in dict.fromkeys(t.get_id() for _, t in ranked)
        ]
        for dropped in itertools.count():
            answer = self._check([asked, *(assumption for _, assumption in kept)])
            if answer != z3.unsat:
                break
            core = {assumption.get_id() for assumption in self._solver.unsat_core()}
            worst = max(index for index, (_, assumption) in enumerate(kept) if assumption.get_id() in core)
            # Past a limit it drops a whole rank at once, so that the most wanted are still kept.
            rank = kept[worst][0] if dropped >= _MAX_PREFERENCES_DROPPED else None
            kept = [each for index, each in enumerate(kept) if index != worst and each[0] != rank]
        return Solution(self._solver.model()) if answer == z3.sat else solution

    def named(self, term: Term) -> Term:
        """A new boolean that has the truth of the term."""
        name = self.new_bool()
        self.require(name == term)
        return name

    def _assumption(self, term: Term) -> Term:
        assumption = self.new_bool()
        self.require(implies(assumption, term))
        return assumption

    def _check(self, assumptions: Sequence[Term]) -> Any:
        assumed = (z3.Ast * len(assumptions))(*(assumption.as_ast() for assumption in assumptions))
        answer = z3.Z3_solver_check_assumptions(self.context.ref(), self._solver.solver, len(assumptions), assumed)
        return z3.CheckSatResult(answer)
