"""The same open-ended steps, played under two revisions at once."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import z3  # type: ignore[import-untyped]

from cc2.arith.resource import exact

from ..model.plans import EMIT_EVENT, Capability
from .drift import Drift
from .scenes import FactValue, Ledger, OnDemand, Past, Scene, Stage, fact_in
from .sides import PeerCall, PeerMoment, Side
from .solving import Kleene, Solution, Term, all_of, any_of, decided, implies, not_, pick
from .symbolic_values import NO_HISTORY, WELL_TYPED, Value
from .witnesses import Moment


@dataclass
class _Step:
    """`news` holds, for each fact, whether this step gives it a value, and which."""

    call: str | PeerCall | None
    arguments: Value
    news: OnDemand[str, tuple[Term, FactValue]]
    returns: OnDemand[None, Value]

    @property
    def tool(self) -> str | None:
        return self.call.tool if isinstance(self.call, PeerCall) else self.call


@dataclass
class Thread:
    """Where one side stands, and the states that its monitors have seen. `members` is the rest of its coalition."""

    side: Side
    facts: Mapping[str, FactValue]
    ledger: Ledger
    members: Ledger | None
    trail: list[tuple[str | None, Scene]] = field(default_factory=list)


class Rehearsal:
    """It opens on any facts and any earlier calls, the same for both sides."""

    def __init__(self, first: Side, second: Side, tools: Iterable[str]) -> None:
        stage = self.stage = Stage(tools)
        self.problem, self.past = stage.problem, Past(stage)
        self._host: OnDemand[str, Value] = OnDemand(lambda _: stage.values.free())
        self._steps: list[_Step] = []
        self._by_members = Past(stage) if first.coalition else None
        members = Ledger.of(self._by_members) if self._by_members else None
        self.threads = [Thread(side, self._initially(side), Ledger.of(self.past), members) for side in (first, second)]
        self.move()

    def move(self) -> None:
        """Somebody else changes any facts."""
        step = self._step(None)
        for thread in self.threads:
            thread.facts = _updated(thread.facts, step.news.__getitem__)
            thread.trail.append((None, self.resting(thread)))

    def propose(self, call: str | PeerCall) -> list[Scene]:
        """Each side's view of a call that is about to be judged."""
        step = self._step(call)
        return [self._proposed(thread, call, step.arguments) for thread in self.threads]

    def complete(self, scenes: Iterable[Scene]) -> None:
        """The proposed call returns."""
        step = self._steps[-1]
        for thread, scene in zip(self.threads, scenes, strict=True):
            assert step.call is not None
            thread.facts = _updated(thread.facts, self._effects(thread.side.effect_of(step.call), step))
            if isinstance(step.call, PeerCall) and thread.members:
                thread.members = self._charged(thread.members, thread.side.peers[step.call], step.arguments)
                scene = replace(scene, ledger=replace(thread.ledger, confidence=scene.ledger.confidence))
            thread.trail.append((step.tool, replace(scene, facts=thread.facts)))
            thread.ledger = _returned(scene.ledger, step)

    def resting(self, thread: Thread) -> Scene:
        roots = self._roots(Value({"map": True}, size=0))
        return Scene(self.stage, thread.facts, thread.side.hides, lambda _: False, roots, thread.ledger)

    def let_drift(self, drift: Drift) -> None:
        """Widens the opening to all that any number of the same calls could have made of the two sides."""
        first, second = self.threads
        apart: OnDemand[str, tuple[FactValue, ...]] = OnDemand(lambda name: self._apart(drift.facts[name]))
        same = (first.facts, second.facts)
        first.facts = OnDemand(lambda name: apart[name][0] if name in drift.facts else same[0][name])
        second.facts = OnDemand(lambda name: apart[name][1] if name in drift.facts else same[1][name])
        if drift.secrets:
            other = Ledger.of(Past(self.stage))
            second.ledger = replace(second.ledger, last=other.last, total=other.total)
            second.members = second.members and replace(second.members, total=Ledger.of(Past(self.stage)).total)
        if drift.confidence:
            confidence = self.problem.quantity(least=0, most=1)
            if len(drift.confidence) == 1:
                self.problem.require((confidence - first.ledger.confidence) * min(drift.confidence) >= 0)
            second.ledger = replace(second.ledger, confidence=confidence)
        repeats: OnDemand[str | PeerCall, Term] = OnDemand(self._repeats)
        own = [call for call in drift.calls if isinstance(call, str)]
        for thread in self.threads:
            thread.ledger = self._spent_apart(thread.ledger, thread.side, own, repeats)
            if thread.members:
                thread.members = self._spent_apart(thread.members, thread.side, thread.side.peers, repeats)
            else:
                thread.ledger = self._spent_apart(thread.ledger, thread.side, thread.side.peers, repeats)

    def moments(self, solution: Solution) -> tuple[Moment, ...]:
        read, moments = self.stage.values.concrete(solution), []
        for step in self._steps:
            facts = {
                name: fact_in(solution, fact) for name, (given, fact) in step.news.items() if solution.holds(given)
            }
            arguments = {} if step.tool is None else read(step.arguments)
            returns = read(step.returns[None]) if step.returns else None
            moment = PeerMoment(actor=step.call.actor) if isinstance(step.call, PeerCall) else Moment()
            moments.append(replace(moment, tool=step.tool, arguments=arguments, facts=facts, returns=returns))
        host: dict[str, Any] = {root: read(value) for root, value in self._host.items()}
        earlier = self.past.concrete(solution, read)
        if self._by_members:
            theirs = self._by_members.concrete(solution, read)
            by_others = {tool: (calls, theirs.spent.get(tool, Fraction(0))) for tool, calls in theirs.calls.items()}
            earlier = replace(earlier, by_others=by_others)
        return (replace(moments[0], host=host, earlier=earlier), *moments[1:])

    def wish_declared_costs(self) -> None:
        for tool, spent in self.past.spent.items():
            cost = self.problem.real(exact(self.threads[0].side.capability(tool).cost))
            self.problem.wish(WELL_TYPED, spent == z3.ToReal(self.past.calls[tool]) * cost)

    def _initially(self, side: Side) -> Mapping[str, FactValue]:
        return OnDemand(lambda name: self.stage.certain(side.plan.facts[name].initially))

    def _step(self, call: str | PeerCall | None) -> _Step:
        def news(_: str) -> tuple[Term, FactValue]:
            given = self.problem.flag()
            self.problem.wish(NO_HISTORY, not_(given))
            return given, self.stage.open_fact(doubtful=call is None)

        arguments = Value() if call is None else self.stage.arguments()
        self._steps.append(_Step(call, arguments, OnDemand(news), OnDemand(lambda _: self.stage.values.free())))
        return self._steps[-1]

    def _roots(self, arguments: Value) -> Mapping[str, Value]:
        return OnDemand(lambda root: arguments if root == "args" else self._host[root])

    def _proposed(self, thread: Thread, call: str | PeerCall, arguments: Value) -> Scene:
        capability = thread.side.effect_of(call)
        ledger, secrets = self._charged(thread.ledger, capability, arguments), frozenset(capability.secret_arguments)
        calling, roots = capability.name.__eq__, self._roots(arguments)
        return Scene(self.stage, thread.facts, thread.side.hides, calling, roots, ledger, secrets)

    def _charged(self, ledger: Ledger, capability: Capability, arguments: Value) -> Ledger:
        def argument(name: str) -> Value:
            return Value() if name in capability.secret_arguments else self.stage.values.entry(arguments, name)

        real = self.problem.real
        ledger = ledger.charged(self.stage, capability.name.__eq__, argument, real(exact(capability.cost)))
        return replace(ledger, confidence=ledger.confidence * real(exact(capability.confidence)))

    def _effects(self, capability: Capability, step: _Step) -> Callable[[str], tuple[Term, FactValue]]:
        def effect(name: str) -> tuple[Term, FactValue]:
            if name not in capability.may_set and name not in capability.may_clear:
                return name in capability.changes, self.stage.certain(name in capability.sets)
            reported, fact = step.news[name]
            if name in capability.may_set and name in capability.may_clear:
                # Unless the tool reports it, it becomes unknown.
                return True, fact._replace(truth=decided(fact.truth.true, when=reported))
            up, down = all_of(name in capability.may_set, fact.truth.true), fact.truth.false
            return all_of(reported, any_of(up, all_of(name in capability.may_clear, down))), fact

        return effect

    def _apart(self, signs: set[int]) -> tuple[FactValue, ...]:
        pair = (self.stage.open_fact(doubtful=True), self.stage.open_fact(doubtful=True))
        if len(signs) == 1:
            low, high = pair[:: min(signs)]
            self.problem.require(implies(low.truth.true, high.truth.true), implies(high.truth.false, low.truth.false))
        return pair

    def _repeats(self, call: str | PeerCall) -> Term:
        count = self.problem.count()
        self.problem.require(isinstance(call, PeerCall) or count <= self.past.calls[call])
        return z3.ToReal(count)

    def _spent_apart(
        self, ledger: Ledger, side: Side, calls: Iterable[str | PeerCall], repeats: Mapping[str | PeerCall, Term]
    ) -> Ledger:
        """The ledger after any number of each of the calls, at what they cost on this side."""
        priced = [(call, side.effect_of(call)) for call in calls]

        def spent(tool: str) -> Term:
            more = (repeats[call] * self.problem.real(exact(each.cost)) for call, each in priced if each.name == tool)
            return sum(more, ledger.spent(tool))

        return replace(ledger, spent=spent)


def _updated(before: Mapping[str, FactValue], news: Callable[[str], tuple[Term, FactValue]]) -> Mapping[str, FactValue]:
    def fact(name: str) -> FactValue:
        (given, new), old = news(name), before[name]
        sides = (any_of(all_of(given, a), all_of(not_(given), b)) for a, b in zip(new.truth, old.truth, strict=True))
        return FactValue(Kleene(*sides), pick(given, new.belief, old.belief))

    return OnDemand(fact)


def _returned(ledger: Ledger, step: _Step) -> Ledger:
    def last(tool: str, part: str) -> Value:
        if tool != step.tool:
            return ledger.last(tool, part)
        return step.arguments if part == "args" else step.returns[None]

    return replace(ledger, last=last, result=ledger.result if step.tool == EMIT_EVENT else lambda: step.returns[None])
