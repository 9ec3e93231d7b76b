"""Any single step of any run: a call of any tool in any state, the start, or another actor's move."""

from collections.abc import Collection, Iterable, Mapping

from .demands import Demand
from .scenes import FactValue, Ledger, OnDemand, Past, Scene, Stage, fact_in
from .solving import Solution, Term, all_of, any_of, implies, not_
from .symbolic_values import NO_HISTORY, Value
from .witnesses import Moment


class OpenStep:
    """Only the facts in `doubtful` may be unknown, and only those in `private` hidden."""

    def __init__(self, tools: Iterable[str], *, doubtful: Collection[str], private: Collection[str]) -> None:
        stage = self.stage = Stage(tools)
        problem = self.problem = stage.problem
        self._tool = problem.count()
        self.is_call = self._tool < len(stage.tools)
        problem.wish(NO_HISTORY, self._tool != len(stage.tools) - 1)
        self._calling: OnDemand[str, Term] = OnDemand(lambda tool: self._tool == stage.tools.index(tool))
        self._facts: OnDemand[str, FactValue] = OnDemand(lambda name: stage.open_fact(doubtful=name in doubtful))
        self._hidden: OnDemand[str, Term] = OnDemand(lambda name: name in private and self._hideable())
        self._arguments = stage.arguments()
        self._roots: OnDemand[str, Value] = OnDemand(lambda _: stage.values.free())
        self._roots["args"] = self._arguments
        self._past = Past(stage)
        problem.wish(NO_HISTORY, self._past.calls[stage.tools[-1]] == 0)
        calling = self._calling.__getitem__
        ledger = Ledger.of(self._past).charged(stage, calling, lambda name: stage.values.entry(self._arguments, name))
        self.scene = Scene(stage, self._facts, self._hidden.__getitem__, calling, self._roots, ledger)

    def seen_by(self, demand: Demand) -> Term:
        if demand.every_state:
            return True
        return self.is_call if demand.on is None else any_of(*(self._calling[tool] for tool in sorted(demand.on)))

    def hold_to(self, types: Mapping[str, Mapping[str, str]]) -> None:
        """Leaves out the calls that give an argument another type than its declared one, as the gate denies them."""
        for tool in self.stage.tools:
            for name, kind in types.get(tool, {}).items():
                if kind != "secret" and (value := self._arguments.entries.get(name)):
                    self.problem.require(implies(all_of(self._calling[tool], value.known), value.is_(kind)))

    def moment(self, solution: Solution) -> Moment:
        facts = {name: fact_in(solution, fact) for name, fact in self._facts.items()}
        hidden = tuple(name for name, term in self._hidden.items() if solution.holds(term))
        if not solution.holds(self.is_call):
            return Moment(facts=facts, hidden=hidden)
        read = self.stage.values.concrete(solution)
        return Moment(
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
