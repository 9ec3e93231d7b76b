"""One arbitrary step of a run as z3 terms: a call of any tool in any state, the start, or another actor's move."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from ..bounds import SizeBound
from ..conjuncts import Conjunct
from ..witnesses import WitnessStep
from .calls import SymbolicCall, UnknownLog
from .concrete import ValueReader
from .encoder import StateEncoder
from .folds import Member
from .solver import LazyDict, Solution, Term, all_of, any_of, implies, not_
from .state import SmtContext, SymbolicFact, SymbolicHistory, UnknownHistory, concrete_fact
from .symbolic import NO_HISTORY, SymbolicValue


class SymbolicStep:
    """The step, and the `state` in which to encode conditions on it.

    Only the facts in `maybe_unknown` may be unknown, and only those in `private` hidden.
    """

    def __init__(
        self,
        tools: Iterable[str],
        *,
        maybe_unknown: Collection[str],
        private: Collection[str],
        bound: SizeBound | None = None,
    ) -> None:
        context = self.context = SmtContext(tools, bound)
        solver = self.solver = context.solver
        self._tool = solver.new_count()
        self.is_call = self._tool < len(context.tools)
        solver.prefer(NO_HISTORY, self._tool != len(context.tools) - 1)
        self._calling: LazyDict[str, Term] = LazyDict(lambda tool: self._tool == context.tools.index(tool))
        self._facts: LazyDict[str, SymbolicFact] = LazyDict(
            lambda name: context.free_fact(maybe_unknown=name in maybe_unknown)
        )
        self._hidden: LazyDict[str, Term] = LazyDict(lambda name: name in private and self._hideable())
        self._arguments = context.arguments()
        self._roots: LazyDict[str, SymbolicValue] = LazyDict(lambda _: context.values.free())
        self._roots["args"] = self._arguments
        self._past = UnknownHistory(context, log := UnknownLog(context.values, context.tools))
        solver.prefer(NO_HISTORY, self._past.calls[context.tools[-1]] == 0)
        calling = self._calling.__getitem__
        history = SymbolicHistory.of(self._past).with_call(
            context, calling, lambda name: context.values.entry(self._arguments, name)
        )
        index = log.new_index()
        proposed = LazyDict[str, list[Member[SymbolicCall]]](
            lambda tool: [Member(calling(tool), log.call(tool, index, self._roots).proposed())]
        )
        history = replace(history, log=replace(history.log, proposed=proposed.__getitem__))
        self.state = StateEncoder(context, self._facts, self._hidden.__getitem__, calling, self._roots, history)

    def seen_by(self, conjunct: Conjunct) -> Term:
        if conjunct.every_state:
            return True
        return self.is_call if conjunct.on is None else any_of(*(self._calling[tool] for tool in sorted(conjunct.on)))

    def require_types(self, types: Mapping[str, Mapping[str, str]]) -> None:
        """Excludes the calls whose arguments have the wrong declared type, since the gate denies them."""
        for tool in self.context.tools:
            for name, kind in types.get(tool, {}).items():
                if kind != "secret" and (value := self._arguments.entries.get(name)):
                    self.solver.require(implies(all_of(self._calling[tool], not_(value.absent)), value.is_(kind)))

    def concrete(self, solution: Solution) -> WitnessStep:
        facts = {name: concrete_fact(solution, fact) for name, fact in self._facts.items()}
        hidden = tuple(name for name, term in self._hidden.items() if solution.holds(term))
        if not solution.holds(self.is_call):
            return WitnessStep(facts=facts, hidden=hidden)
        read = ValueReader(self.context.values, solution)
        return WitnessStep(
            tool=self.context.tools[int(solution.number(self._tool))],
            arguments=read(self._arguments),
            facts=facts,
            hidden=hidden,
            host={root: read(value) for root, value in self._roots.items() if root != "args"},
            earlier=self._past.concrete(solution, read),
        )

    def _hideable(self) -> Term:
        hidden = self.solver.new_bool()
        self.solver.prefer(NO_HISTORY, not_(hidden))
        return hidden
