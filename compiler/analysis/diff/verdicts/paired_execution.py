"""The same open-ended steps, played under two revisions at once."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import z3  # type: ignore[import-untyped]

from cc2.arith.resource import exact
from cc2.compiler.analysis.smt.encoder import (
    LazyDict,
    SmtContext,
    StateEncoder,
    SymbolicFact,
    SymbolicHistory,
    UnknownHistory,
    concrete_fact,
)
from cc2.compiler.analysis.smt.solver import (
    Kleene,
    Solution,
    Term,
    all_of,
    any_of,
    decided,
    if_then_else,
    implies,
    not_,
)
from cc2.compiler.analysis.smt.values import NO_HISTORY, WELL_TYPED, SymbolicValue
from cc2.compiler.analysis.witnesses import WitnessStep
from cc2.compiler.model.plans import EMIT_EVENT, Capability

from ..divergence import StateDivergence
from ..versions import AgentVersion, PeerCall, PeerStep


@dataclass
class _PairedStep:
    """`news` holds, for each fact, whether this step gives it a value, and which."""

    call: str | PeerCall | None
    arguments: SymbolicValue
    news: LazyDict[str, tuple[Term, SymbolicFact]]
    returns: LazyDict[None, SymbolicValue]

    @property
    def tool(self) -> str | None:
        return self.call.tool if isinstance(self.call, PeerCall) else self.call


@dataclass
class SymbolicThread:
    """Where one side stands, and the states that its monitors have seen. `members` is the rest of its coalition."""

    side: AgentVersion
    facts: Mapping[str, SymbolicFact]
    history: SymbolicHistory
    members: SymbolicHistory | None
    trail: list[tuple[str | None, StateEncoder]] = field(default_factory=list)


class PairedExecution:
    """It opens on any facts and any earlier calls, the same for both sides."""

    def __init__(self, first: AgentVersion, second: AgentVersion, tools: Iterable[str]) -> None:
        context = self.context = SmtContext(tools)
        self.solver, self.past = context.solver, UnknownHistory(context)
        self._host: LazyDict[str, SymbolicValue] = LazyDict(lambda _: context.values.free())
        self._steps: list[_PairedStep] = []
        self._by_members = UnknownHistory(context) if first.coalition else None
        members = SymbolicHistory.of(self._by_members) if self._by_members else None
        self.threads = [
            SymbolicThread(side, self._initially(side), SymbolicHistory.of(self.past), members)
            for side in (first, second)
        ]
        self.move()

    def move(self) -> None:
        """Somebody else changes any facts."""
        step = self._step(None)
        for thread in self.threads:
            thread.facts = _updated(thread.facts, step.news.__getitem__)
            thread.trail.append((None, self.resting(thread)))

    def propose(self, call: str | PeerCall) -> list[StateEncoder]:
        """Each side's view of a call that is about to be judged."""
        step = self._step(call)
        return [self._proposed(thread, call, step.arguments) for thread in self.threads]

    def complete(self, states: Iterable[StateEncoder]) -> None:
        """The proposed call returns."""
        step = self._steps[-1]
        for thread, state in zip(self.threads, states, strict=True):
            assert step.call is not None
            thread.facts = _updated(thread.facts, self._effects(thread.side.effect_of(step.call), step))
            if isinstance(step.call, PeerCall) and thread.members:
                thread.members = self._with_call(thread.members, thread.side.peers[step.call], step.arguments)
                state = replace(state, history=replace(thread.history, confidence=state.history.confidence))
            thread.trail.append((step.tool, replace(state, facts=thread.facts)))
            thread.history = _returned(state.history, step)

    def resting(self, thread: SymbolicThread) -> StateEncoder:
        roots = self._roots(SymbolicValue({"map": True}, size=0))
        return StateEncoder(self.context, thread.facts, thread.side.hides, lambda _: False, roots, thread.history)

    def let_drift(self, drift: StateDivergence) -> None:
        """Widens the opening to all that any number of the same calls could have made of the two sides."""
        first, second = self.threads
        apart: LazyDict[str, tuple[SymbolicFact, ...]] = LazyDict(lambda name: self._apart(drift.facts[name]))
        same = (first.facts, second.facts)
        first.facts = LazyDict(lambda name: apart[name][0] if name in drift.facts else same[0][name])
        second.facts = LazyDict(lambda name: apart[name][1] if name in drift.facts else same[1][name])
        if drift.secrets:
            other = SymbolicHistory.of(UnknownHistory(self.context))
            second.history = replace(second.history, last=other.last, total=other.total)
            second.members = second.members and replace(
                second.members, total=SymbolicHistory.of(UnknownHistory(self.context)).total
            )
        if drift.confidence:
            confidence = self.solver.new_real(least=0, most=1)
            if len(drift.confidence) == 1:
                self.solver.require((confidence - first.history.confidence) * min(drift.confidence) >= 0)
            second.history = replace(second.history, confidence=confidence)
        repeats: LazyDict[str | PeerCall, Term] = LazyDict(self._repeats)
        own = [call for call in drift.calls if isinstance(call, str)]
        for thread in self.threads:
            thread.history = self._spent_apart(thread.history, thread.side, own, repeats)
            if thread.members:
                thread.members = self._spent_apart(thread.members, thread.side, thread.side.peers, repeats)
            else:
                thread.history = self._spent_apart(thread.history, thread.side, thread.side.peers, repeats)

    def moments(self, solution: Solution) -> tuple[WitnessStep, ...]:
        read, moments = self.context.values.concrete(solution), []
        for step in self._steps:
            facts = {
                name: concrete_fact(solution, fact)
                for name, (given, fact) in step.news.items()
                if solution.holds(given)
            }
            arguments = {} if step.tool is None else read(step.arguments)
            returns = read(step.returns[None]) if step.returns else None
            moment = PeerStep(actor=step.call.actor) if isinstance(step.call, PeerCall) else WitnessStep()
            moments.append(replace(moment, tool=step.tool, arguments=arguments, facts=facts, returns=returns))
        host: dict[str, Any] = {root: read(value) for root, value in self._host.items()}
        earlier = self.past.concrete(solution, read)
        if self._by_members:
            theirs = self._by_members.concrete(solution, read)
            by_others = {tool: (calls, theirs.spent.get(tool, Fraction(0))) for tool, calls in theirs.calls.items()}
            earlier = replace(earlier, by_others=by_others)
        return (replace(moments[0], host=host, earlier=earlier), *moments[1:])

    def prefer_declared_costs(self) -> None:
        for tool, spent in self.past.spent.items():
            cost = self.solver.real(exact(self.threads[0].side.capability(tool).cost))
            self.solver.prefer(WELL_TYPED, spent == z3.ToReal(self.past.calls[tool]) * cost)

    def _initially(self, side: AgentVersion) -> Mapping[str, SymbolicFact]:
        return LazyDict(lambda name: self.context.constant_fact(side.plan.facts[name].initially))

    def _step(self, call: str | PeerCall | None) -> _PairedStep:
        def news(_: str) -> tuple[Term, SymbolicFact]:
            given = self.solver.new_bool()
            self.solver.prefer(NO_HISTORY, not_(given))
            return given, self.context.free_fact(maybe_unknown=call is None)

        arguments = SymbolicValue() if call is None else self.context.arguments()
        self._steps.append(_PairedStep(call, arguments, LazyDict(news), LazyDict(lambda _: self.context.values.free())))
        return self._steps[-1]

    def _roots(self, arguments: SymbolicValue) -> Mapping[str, SymbolicValue]:
        return LazyDict(lambda root: arguments if root == "args" else self._host[root])

    def _proposed(self, thread: SymbolicThread, call: str | PeerCall, arguments: SymbolicValue) -> StateEncoder:
        capability = thread.side.effect_of(call)
        history, secrets = (
            self._with_call(thread.history, capability, arguments),
            frozenset(capability.secret_arguments),
        )
        calling, roots = capability.name.__eq__, self._roots(arguments)
        return StateEncoder(self.context, thread.facts, thread.side.hides, calling, roots, history, secrets)

    def _with_call(self, history: SymbolicHistory, capability: Capability, arguments: SymbolicValue) -> SymbolicHistory:
        def argument(name: str) -> SymbolicValue:
            return (
                SymbolicValue() if name in capability.secret_arguments else self.context.values.entry(arguments, name)
            )

        real = self.solver.real
        history = history.with_call(self.context, capability.name.__eq__, argument, real(exact(capability.cost)))
        return replace(history, confidence=history.confidence * real(exact(capability.confidence)))

    def _effects(self, capability: Capability, step: _PairedStep) -> Callable[[str], tuple[Term, SymbolicFact]]:
        def effect(name: str) -> tuple[Term, SymbolicFact]:
            if name not in capability.may_set and name not in capability.may_clear:
                return name in capability.changes, self.context.constant_fact(name in capability.sets)
            reported, fact = step.news[name]
            if name in capability.may_set and name in capability.may_clear:
                # Unless the tool reports it, it becomes unknown.
                return True, fact._replace(truth=decided(fact.truth.true, when=reported))
            up, down = all_of(name in capability.may_set, fact.truth.true), fact.truth.false
            return all_of(reported, any_of(up, all_of(name in capability.may_clear, down))), fact

        return effect

    def _apart(self, signs: set[int]) -> tuple[SymbolicFact, ...]:
        pair = (self.context.free_fact(maybe_unknown=True), self.context.free_fact(maybe_unknown=True))
        if len(signs) == 1:
            low, high = pair[:: min(signs)]
            self.solver.require(implies(low.truth.true, high.truth.true), implies(high.truth.false, low.truth.false))
        return pair

    def _repeats(self, call: str | PeerCall) -> Term:
        count = self.solver.new_count()
        self.solver.require(isinstance(call, PeerCall) or count <= self.past.calls[call])
        return z3.ToReal(count)

    def _spent_apart(
        self,
        history: SymbolicHistory,
        side: AgentVersion,
        calls: Iterable[str | PeerCall],
        repeats: Mapping[str | PeerCall, Term],
    ) -> SymbolicHistory:
        """The ledger after any number of each of the calls, at what they cost on this side."""
        priced = [(call, side.effect_of(call)) for call in calls]

        def spent(tool: str) -> Term:
            more = (repeats[call] * self.solver.real(exact(each.cost)) for call, each in priced if each.name == tool)
            return sum(more, history.spent(tool))

        return replace(history, spent=spent)


def _updated(
    before: Mapping[str, SymbolicFact], news: Callable[[str], tuple[Term, SymbolicFact]]
) -> Mapping[str, SymbolicFact]:
    def fact(name: str) -> SymbolicFact:
        (given, new), old = news(name), before[name]
        sides = (any_of(all_of(given, a), all_of(not_(given), b)) for a, b in zip(new.truth, old.truth, strict=True))
        return SymbolicFact(Kleene(*sides), if_then_else(given, new.belief, old.belief))

    return LazyDict(fact)


def _returned(history: SymbolicHistory, step: _PairedStep) -> SymbolicHistory:
    def last(tool: str, part: str) -> SymbolicValue:
        if tool != step.tool:
            return history.last(tool, part)
        return step.arguments if part == "args" else step.returns[None]

    return replace(history, last=last, result=history.result if step.tool == EMIT_EVENT else lambda: step.returns[None])
