"""Any single step of any run: a call of any tool in any state, the start, or another actor's move."""

from collections.abc import Collection, Iterable, Mapping

from ..conjuncts import Conjunct
from ..witnesses import WitnessStep
from .encoder import LazyDict, SmtContext, StateEncoder, SymbolicFact, SymbolicHistory, UnknownHistory, concrete_fact
from .solver import Solution, Term, all_of, any_of, implies, not_
from .values import NO_HISTORY, SymbolicValue


class SymbolicStep:
    """Only the facts in `doubtful` may be unknown, and only those in `private` hidden."""

    def __init__(self, tools: Iterable[str], *, doubtful: Collection[str], private: Collection[str]) -> None:
        stage = self.stage = SmtContext(tools)
        problem = self.problem = stage.problem
        self._tool = problem.count()
        self.is_call = self._tool < len(stage.tools)
        problem.wish(NO_HISTORY, self._tool != len(stage.tools) - 1)
        self._calling: LazyDict[str, Term] = LazyDict(lambda tool: self._tool == stage.tools.index(tool))
        self._facts: LazyDict[str, SymbolicFact] = LazyDict(lambda name: stage.open_fact(doubtful=name in doubtful))
        self._hidden: LazyDict[str, Term] = LazyDict(lambda name: name in private and self._hideable())
        self._arguments = stage.arguments()
        self._roots: LazyDict[str, SymbolicValue] = LazyDict(lambda _: stage.values.free())
        self._roots["args"] = self._arguments
        self._past = UnknownHistory(stage)
        problem.wish(NO_HISTORY, self._past.calls[stage.tools[-1]] == 0)
        calling = self._calling.__getitem__
        ledger = SymbolicHistory.of(self._past).charged(
            stage, calling, lambda name: stage.values.entry(self._arguments, name)
        )
        self.scene = StateEncoder(stage, self._facts, self._hidden.__getitem__, calling, self._roots, ledger)

    def seen_by(self, demand: Conjunct) -> Term:
        if demand.every_state:
            return True
        return self.is_call if demand.on is None else any_of(*(self._calling[tool] for tool in sorted(demand.on)))

    def hold_to(self, types: Mapping[str, Mapping[str, str]]) -> None:
        """Leaves out the calls that give an argument another type than its declared one, as the gate denies them."""
        for tool in self.stage.tools:
            for name, kind in types.get(tool, {}).items():
                if kind != "secret" and (value := self._arguments.entries.get(name)):
                    self.problem.require(implies(all_of(self._calling[tool], value.known), value.is_(kind)))

    def moment(self, solution: Solution) -> WitnessStep:
        facts = {name: concrete_fact(solution, fact) for name, fact in self._facts.items()}
        hidden = tuple(name for name, term in self._hidden.items() if solution.holds(term))
        if not solution.holds(self.is_call):
            return WitnessStep(facts=facts, hidden=hidden)
        read = self.stage.values.concrete(solution)
        return WitnessStep(
            tool=self.stage.tools[int(solution.number(self._tool))],
            arguments=read(self._arguments),
            facts=facts,
            hidden=hidden,
            host={root: read(value) for root, value in self._roots.items() if root != "args"},
            earlier=self._past.concrete(solution, read),
        )

    def _hideable(self) -> Term:
        hidden = self.problem.flag()
        self.problem.wish(NO_HISTORY, not_(hidden))
        return hidden
