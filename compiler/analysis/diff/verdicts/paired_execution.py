"""Executes the same symbolic steps under two versions of an agent at once, which is known as self-composition.

Both threads share each step's arguments, result and reported facts as z3 terms, and each applies its own declarations.
If `pay` costs 5 in one version and 3 in the other, one proposed and completed `pay` leaves `spent()` at s + 5 and s +
3, for the same unknown s. `allow_divergence` instead covers any number of such calls, so a proof holds for every
history.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

import z3  # type: ignore[import-untyped]

from cc2.arith.resource import exact
from cc2.compiler.analysis.bounds import SizeBound
from cc2.compiler.analysis.smt import (
    NO_HISTORY,
    WELL_TYPED,
    LazyDict,
    Member,
    SmtContext,
    Solution,
    StateEncoder,
    SymbolicCall,
    SymbolicFact,
    SymbolicHistory,
    SymbolicValue,
    Term,
    UnknownHistory,
    UnknownLog,
    ValueReader,
    all_of,
    any_of,
    concrete_fact,
    decided,
    either_fact,
    implies,
    not_,
)
from cc2.compiler.analysis.witnesses import WitnessStep
from cc2.compiler.model import EMIT_EVENT, Capability

from ..divergence import StateDivergence
from ..versions import AgentVersion, PeerCall, PeerStep


@dataclass
class _PairedStep:
    """One step of both threads. `fact_changes` holds, for each fact, whether the step gives it a value, and which."""

    call: str | PeerCall | None
    arguments: SymbolicValue
    fact_changes: LazyDict[str, tuple[Term, SymbolicFact]]
    returns: LazyDict[None, SymbolicValue]
    index: Term

    @property
    def tool(self) -> str | None:
        return self.call.tool if isinstance(self.call, PeerCall) else self.call


@dataclass
class SymbolicThread:
    """One version's symbolic state, and the states that its monitors have seen.

    `members` is the history of the rest of its coalition.
    """

    version: AgentVersion
    facts: Mapping[str, SymbolicFact]
    history: SymbolicHistory
    members: SymbolicHistory | None
    seen_states: list[tuple[str | None, StateEncoder]] = field(default_factory=list)


class PairedExecution:
    """Two symbolic threads, which start from the same arbitrary facts and earlier calls."""

    def __init__(
        self, first: AgentVersion, second: AgentVersion, tools: Iterable[str], bound: SizeBound | None
    ) -> None:
        context = self.context = SmtContext(tools, bound)
        log = self._log = UnknownLog(context.values, context.tools, first.plan.agent)
        in_coalition = first.coalition is not None
        self.solver = context.solver
        self.past = UnknownHistory(context, log, lambda call: not in_coalition or call.agent == log.agent)
        self._host: LazyDict[str, SymbolicValue] = LazyDict(lambda _: context.values.free())
        self._steps: list[_PairedStep] = []
        self._by_members = UnknownHistory(context, log, lambda call: call.agent != log.agent) if in_coalition else None
        members = SymbolicHistory.of(self._by_members) if self._by_members else None
        self.threads = [
            SymbolicThread(
                version, self._initially(version), SymbolicHistory.of(self.past, own_only=in_coalition), members
            )
            for version in (first, second)
        ]
        self.external_move()

    def external_move(self) -> None:
        """Adds a step in which another actor changes any facts."""
        step = self._step(None)
        for thread in self.threads:
            thread.facts = _updated(thread.facts, step.fact_changes.__getitem__)
            thread.seen_states.append((None, self.between_calls(thread)))

    def propose(self, call: str | PeerCall) -> list[StateEncoder]:
        """Adds a call, and returns the state in which each version judges it."""
        step = self._step(call)
        return [self._proposed(thread, call, step) for thread in self.threads]

    def complete(self, states: Iterable[StateEncoder]) -> None:
        """Applies the effects of the proposed call to both threads."""
        step = self._steps[-1]
        for thread, state in zip(self.threads, states, strict=True):
            assert step.call is not None
            thread.facts = _updated(thread.facts, self._effects(thread.version.effect_of(step.call), step))
            if isinstance(step.call, PeerCall) and thread.members:
                thread.members = self._with_call(thread.members, thread.version.peers[step.call], state.roots["args"])
                history = replace(thread.history, confidence=state.history.confidence, log=state.history.log)
                state = replace(state, history=history)
            thread.seen_states.append((step.tool, replace(state, facts=thread.facts)))
            thread.history = _returned(state, step, self._call(thread.version, step.call, step))

    def between_calls(self, thread: SymbolicThread) -> StateEncoder:
        roots = self._roots(SymbolicValue({"map": True}, size=0))
        return StateEncoder(self.context, thread.facts, thread.version.hides, lambda _: False, roots, thread.history)

    def allow_divergence(self, divergence: StateDivergence) -> None:
        """Widens the start to every pair of states that the same calls could have led the two versions to."""
        first, second = self.threads
        diverged: LazyDict[str, tuple[SymbolicFact, ...]] = LazyDict(
            lambda name: self._diverged_facts(divergence.facts[name])
        )
        same = (first.facts, second.facts)
        first.facts = LazyDict(lambda name: diverged[name][0] if name in divergence.facts else same[0][name])
        second.facts = LazyDict(lambda name: diverged[name][1] if name in divergence.facts else same[1][name])
        if divergence.secrets:
            other = self._unrelated_history()
            log = replace(second.history.log, earlier=other.log.earlier)
            second.history = replace(second.history, last=other.last, total=other.total, log=log)
            second.members = second.members and replace(second.members, total=self._unrelated_history().total)
        if divergence.confidence:
            confidence = self.solver.new_real(least=0, most=1)
            if len(divergence.confidence) == 1:
                self.solver.require((confidence - first.history.confidence) * min(divergence.confidence) >= 0)
            second.history = replace(second.history, confidence=confidence)
        repeats: LazyDict[str | PeerCall, Term] = LazyDict(self._repeat_count)
        own = [call for call in divergence.calls if isinstance(call, str)]
        for thread in self.threads:
            thread.history = self._with_diverged_costs(thread.history, thread.version, own, repeats)
            if thread.members:
                thread.members = self._with_diverged_costs(
                    thread.members, thread.version, thread.version.peers, repeats
                )
            else:
                thread.history = self._with_diverged_costs(
                    thread.history, thread.version, thread.version.peers, repeats
                )

    def concrete_steps(self, solution: Solution) -> tuple[WitnessStep, ...]:
        read, found = ValueReader(self.context.values, solution), []
        for step in self._steps:
            facts = {
                name: concrete_fact(solution, fact)
                for name, (given, fact) in step.fact_changes.items()
                if solution.holds(given)
            }
            arguments = {} if step.tool is None else read(step.arguments)
            returns = read(step.returns[None]) if step.returns else None
            blank = PeerStep(actor=step.call.actor) if isinstance(step.call, PeerCall) else WitnessStep()
            found.append(replace(blank, tool=step.tool, arguments=arguments, facts=facts, returns=returns))
        host: dict[str, Any] = {root: read(value) for root, value in self._host.items()}
        earlier = self.past.concrete(solution, read)
        if self._by_members:
            theirs = self._by_members.concrete(solution, read)
            by_others = {tool: (calls, theirs.spent.get(tool, Fraction(0))) for tool, calls in theirs.calls.items()}
            earlier = replace(earlier, by_others=by_others)
        return (replace(found[0], host=host, earlier=earlier), *found[1:])

    def prefer_declared_costs(self) -> None:
        for tool, spent in self.past.spent.items():
            cost = self.solver.real(exact(self.threads[0].version.capability(tool).cost))
            self.solver.prefer(WELL_TYPED, spent == z3.ToReal(self.past.calls[tool]) * cost)

    def _unrelated_history(self) -> SymbolicHistory:
        return SymbolicHistory.of(UnknownHistory(self.context, UnknownLog(self.context.values, self.context.tools)))

    def _initially(self, version: AgentVersion) -> Mapping[str, SymbolicFact]:
        return LazyDict(lambda name: self.context.constant_fact(version.plan.facts[name].initially))

    def _step(self, call: str | PeerCall | None) -> _PairedStep:
        def fact_changes(_: str) -> tuple[Term, SymbolicFact]:
            given = self.solver.new_bool()
            self.solver.prefer(NO_HISTORY, not_(given))
            return given, self.context.free_fact(maybe_unknown=call is None)

        arguments = SymbolicValue() if call is None else self.context.arguments()
        returns = LazyDict[None, SymbolicValue](lambda _: self.context.values.result())
        self._steps.append(_PairedStep(call, arguments, LazyDict(fact_changes), returns, self._log.new_index()))
        return self._steps[-1]

    def _roots(self, arguments: SymbolicValue) -> Mapping[str, SymbolicValue]:
        return LazyDict(lambda root: arguments if root == "args" else self._host[root])

    def _call(self, version: AgentVersion, call: str | PeerCall, step: _PairedStep) -> SymbolicCall:
        values, capability = self.context.values, version.effect_of(call)
        roots = self._roots(values.masked(step.arguments, frozenset(capability.secret_arguments)))
        made = self._log.call(
            capability.name, step.index, LazyDict(lambda key: step.returns[None] if key == "result" else roots[key])
        )
        return replace(made, agent=values.strings.literal(call.actor)) if isinstance(call, PeerCall) else made

    def _proposed(self, thread: SymbolicThread, call: str | PeerCall, step: _PairedStep) -> StateEncoder:
        version, made = thread.version, self._call(thread.version, call, step)
        history, proposed = (
            self._with_call(thread.history, version.effect_of(call), made.parts["args"]),
            [Member(True, made.proposed())],
        )
        history = replace(history, log=replace(history.log, proposed=lambda tool: proposed * (tool == made.tool)))
        return StateEncoder(self.context, thread.facts, version.hides, made.tool.__eq__, made.parts, history)

    def _with_call(self, history: SymbolicHistory, capability: Capability, arguments: SymbolicValue) -> SymbolicHistory:
        argument = partial(self.context.values.entry, arguments)
        real = self.solver.real
        history = history.with_call(self.context, capability.name.__eq__, argument, real(exact(capability.cost)))
        return replace(history, confidence=history.confidence * real(exact(capability.confidence)))

    def _effects(self, capability: Capability, step: _PairedStep) -> Callable[[str], tuple[Term, SymbolicFact]]:
        def effect(name: str) -> tuple[Term, SymbolicFact]:
            if name not in capability.may_set and name not in capability.may_clear:
                return name in capability.changes, self.context.constant_fact(name in capability.sets)
            reported, fact = step.fact_changes[name]
            if name in capability.may_set and name in capability.may_clear:
                # Unless the tool reports it, it becomes unknown.
                return True, fact._replace(truth=decided(fact.truth.true, when=reported))
            up, down = all_of(name in capability.may_set, fact.truth.true), fact.truth.false
            return all_of(reported, any_of(up, all_of(name in capability.may_clear, down))), fact

        return effect

    def _diverged_facts(self, signs: set[int]) -> tuple[SymbolicFact, ...]:
        pair = (self.context.free_fact(maybe_unknown=True), self.context.free_fact(maybe_unknown=True))
        if len(signs) == 1:
            low, high = pair[:: min(signs)]
            self.solver.require(implies(low.truth.true, high.truth.true), implies(high.truth.false, low.truth.false))
        return pair

    def _repeat_count(self, call: str | PeerCall) -> Term:
        count = self.solver.new_count()
        self.solver.require(isinstance(call, PeerCall) or count <= self.past.calls[call])
        return z3.ToReal(count)

    def _with_diverged_costs(
        self,
        history: SymbolicHistory,
        version: AgentVersion,
        calls: Iterable[str | PeerCall],
        repeats: Mapping[str | PeerCall, Term],
    ) -> SymbolicHistory:
        """The history after any number of each of the calls, at what they cost in this version."""
        priced = [(call, version.effect_of(call)) for call in calls]

        def spent(tool: str) -> Term:
            more = (repeats[call] * self.solver.real(exact(each.cost)) for call, each in priced if each.name == tool)
            return sum(more, history.spent(tool))

        return replace(history, spent=spent)


def _updated(
    before: Mapping[str, SymbolicFact], fact_changes: Callable[[str], tuple[Term, SymbolicFact]]
) -> Mapping[str, SymbolicFact]:
    return LazyDict(lambda name: either_fact(*fact_changes(name), before[name]))


def _returned(state: StateEncoder, step: _PairedStep, call: SymbolicCall) -> SymbolicHistory:
    history = state.history

    def last(tool: str, part: str) -> SymbolicValue:
        return call.parts[part] if tool == step.tool else history.last(tool, part)

    result = history.result if step.tool == EMIT_EVENT else lambda: step.returns[None]
    return replace(history, last=last, result=result, log=history.log.followed_by([Member(True, call)]))
