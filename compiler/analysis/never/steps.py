"""Encodes one step on a thread: any call that some agent's gate does not deny, an environment's move, or a run's start.

For a proof, a step admits all that the runtime can do: a tool may fail, or report anything. For an example, which is
sought under a `SizeBound`, it admits only what can be replayed plainly.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from cc2.arith.resource import exact
from cc2.compiler.model import Capability, Clause
from cc2.compiler.semantics import facts_in, reads_other_threads, watches_every_state

from ..diff import AgentVersion
from ..smt import (
    NO_HISTORY,
    RAISED,
    RETURNED,
    WELL_TYPED,
    Kleene,
    LazyDict,
    Member,
    SmtContext,
    StateEncoder,
    SymbolicCall,
    SymbolicFact,
    SymbolicHistory,
    SymbolicLog,
    SymbolicValue,
    SymbolicVerdict,
    Term,
    UnknownHistory,
    UnknownLog,
    all_of,
    any_of,
    either_fact,
    if_then_else,
    implies,
    not_,
    outcomes,
    verdict_on_call,
)
from .claims import ActorAction, NeverClaim, is_monitored
from .monitors import VIOLATED, automaton_of

# An agent, and one of its shields or floors.
MonitorKey: TypeAlias = tuple[AgentVersion, Clause]


@dataclass(frozen=True)
class ThreadTerms:
    """The state of one thread, but for its calls. A fact is `open` while a run may give it a starting value."""

    facts: Mapping[str, SymbolicFact]
    open: Mapping[str, Term]
    monitors: Mapping[MonitorKey, Term]

    def or_else(self, test: Term, other: "ThreadTerms") -> "ThreadTerms":
        """This state when the test holds, and the other when it does not."""
        return ThreadTerms(
            {name: either_fact(test, fact, other.facts[name]) for name, fact in self.facts.items()},
            {name: if_then_else(test, term, other.open[name]) for name, term in self.open.items()},
            {key: if_then_else(test, term, other.monitors[key]) for key, term in self.monitors.items()},
        )


class Occasion(NamedTuple):
    """When and where a call is proposed, and with what. `roots` has, for each tool, its args, result and the like."""

    log: SymbolicLog
    roots: Mapping[str, Mapping[str, SymbolicValue]]
    index: Term
    confidence: Term


class SymbolicAction(NamedTuple):
    """A step. `choice` is the place of its action, or past them all for a run's start."""

    occasion: Occasion
    choice: Term
    status: Term
    # What a tool reports of each fact, or a run or a move gives it: whether anything, and which value.
    reports: LazyDict[str, tuple[Term, SymbolicFact]]
    possible: Term
    after: ThreadTerms
    calls: list[Member[SymbolicCall]]


class StepEncoder:
    """Encodes steps and final calls for one claim, over the actions that bear on it."""

    def __init__(self, claim: NeverClaim, context: SmtContext, finals: Sequence[ActorAction]) -> None:
        self.claim, self.context, self.solver = claim, context, context.solver
        self._is_example = context.values.bound is not None
        self.actions = [each for each in claim.earlier_actions(finals) if each.plain or not self._is_example]
        # No call is settled by a person, so none has turned out not to have run.
        self.log = UnknownLog(context.values, context.tools, claim.agent, statuses=RAISED + 1, callers=claim.callers)
        judged = [*self.actions, *finals]
        self.crosses_threads = claim.crosses_threads(judged)
        self.conditions = list(dict.fromkeys([claim.condition, *(each for one in judged for each in one.conditions)]))
        self._facts = {name: claim.program.facts[name] for name in sorted(set().union(*map(facts_in, self.conditions)))}
        self._inputs = [name for name, fact in self._facts.items() if fact.initially is None]
        # To leave a monitor out is to allow more.
        self._monitors = {
            (action.version, clause): automaton
            for action in judged
            for clause in (rule.clause for rule in action.rules)
            if action.version and is_monitored(clause) and not reads_other_threads(clause.condition)
            if (automaton := automaton_of(clause)).is_complete
        }

    def any_thread(self) -> ThreadTerms:
        monitors = {key: self.solver.new_count() for key in self._monitors}
        self.solver.require(*(monitors[key] < automaton.size for key, automaton in self._monitors.items()))
        facts = {name: self.context.free_fact(maybe_unknown=True) for name in self._facts}
        return ThreadTerms(facts, {name: self.solver.new_bool() for name in self._inputs}, monitors)

    def new_thread(self) -> ThreadTerms:
        facts = {name: self.context.constant_fact(fact.initially) for name, fact in self._facts.items()}
        facts |= {name: self.context.free_fact(maybe_unknown=True) for name in self._inputs}
        monitors = {key: self.solver.integer(automaton.start) for key, automaton in self._monitors.items()}
        return self._seen_by_monitors(ThreadTerms(facts, dict.fromkeys(self._inputs, True), monitors), None)

    def occasion(self, log: SymbolicLog, host: Mapping[str, SymbolicValue] | None = None) -> Occasion:
        context = self.context

        def root(name: str) -> SymbolicValue:
            if name in ("args", "result"):
                return context.arguments() if name == "args" else context.values.result()
            return context.values.free() if host is None or name == "input" else host[name]

        # Each call of an example is in a run of its own.
        confidence = self.solver.real(1) if self._is_example else self.solver.new_real(least=0, most=1)
        return Occasion(log, LazyDict(lambda _: LazyDict(root)), self.log.new_index(), confidence)

    def judging(self, action: ActorAction, thread: ThreadTerms, occasion: Occasion) -> StateEncoder:
        """The state in which the action's call is judged."""
        assert action.version
        call = self._call(action, occasion, RETURNED).proposed()
        proposed = [Member(True, call)]
        log = replace(occasion.log, agent=call.agent, proposed=lambda tool: proposed * (tool == action.tool))
        confidence = occasion.confidence * self.solver.real(exact(action.capability.confidence))
        history = replace(SymbolicHistory.of_log(self.context, log), confidence=confidence)
        return StateEncoder(self.context, thread.facts, action.version.hides, action.tool.__eq__, call.parts, history)

    def verdict(self, action: ActorAction, thread: ThreadTerms, state: StateEncoder) -> SymbolicVerdict:
        stateless = [rule for rule in action.rules if not is_monitored(rule.clause)]
        denied, escalated = verdict_on_call(action.capability, stateless, state, (), None)
        for key, automaton in self._monitors.items():
            if key[0] is action.version and key[1].covers(action.tool):
                after = outcomes(action.capability, state, key[1].condition)
                denied = any_of(denied, *(automaton.after(thread.monitors[key], each) == VIOLATED for each in after))
        return SymbolicVerdict(denied, escalated)

    def refutes(self, action: ActorAction, thread: ThreadTerms, state: StateEncoder) -> Term:
        """Whether the call is allowed with no person, though the condition holds."""
        if (holds := replace(state, audience=self.claim.audience).truth(self.claim.condition).true) is False:
            return False
        return all_of(holds, not_(any_of(*self.verdict(action, thread, state))))

    def step(self, thread: ThreadTerms, occasion: Occasion) -> SymbolicAction:
        solver = self.solver
        choice, status = solver.new_count(), solver.new_count()
        solver.require(status <= RAISED, not self._is_example or any_of(status == RETURNED, status == RAISED))
        solver.prefer(WELL_TYPED, status == RETURNED)
        reports: LazyDict[str, tuple[Term, SymbolicFact]] = LazyDict(self._report)
        given = {
            name: either_fact(all_of(thread.open[name], reports[name][0]), reports[name][1], thread.facts[name])
            for name in self._inputs
        }
        after = self._seen_by_monitors(replace(thread, facts={**thread.facts, **given}), None)
        if not self._is_example:
            # A start that changes no fact is not seen.
            after = after.or_else(solver.new_bool(), replace(after, monitors=thread.monitors))
        possible, calls = [all_of(bool(self._inputs), choice == len(self.actions))], []
        for place, action in enumerate(self.actions):
            chosen, changed = choice == place, self._effects(action.capability, thread, status, reports)
            if action.version:
                state = self.judging(action, thread, occasion)
                verdict = self.verdict(action, thread, state)
                solver.prefer(WELL_TYPED, implies(chosen, not_(verdict.escalated)))
                possible.append(all_of(chosen, not_(verdict.denied)))
                calls.append(Member(chosen, self._call(action, occasion, status)))
                changed = self._seen_by_monitors(changed, (action.tool, state))
            else:
                allowed = self._between_calls(thread, lambda _: False).truth(action.capability.requires)
                possible.append(all_of(chosen, status == RETURNED, not_(allowed.false)))
                changed = self._seen_by_monitors(changed, None)
            after = changed.or_else(chosen, after)
        return SymbolicAction(occasion, choice, status, reports, any_of(*possible), after, calls)

    def _call(self, action: ActorAction, occasion: Occasion, status: Term) -> SymbolicCall:
        values, log, secrets = self.context.values, occasion.log, frozenset(action.capability.secret_arguments)
        roots = occasion.roots[action.tool]
        parts = LazyDict[str, SymbolicValue](
            lambda key: values.masked(roots[key], secrets) if key == "args" else roots[key]
        )
        name, agent = self.log.name_of(action.tool, occasion.index), values.strings.literal(action.actor)
        cost = self.solver.real(exact(action.capability.cost))
        return SymbolicCall(values, action.tool, name, occasion.index, log.now, agent, log.thread, status, cost, parts)

    def _report(self, _: str) -> tuple[Term, SymbolicFact]:
        given = self.solver.new_bool()
        self.solver.prefer(NO_HISTORY, not_(given))
        return given, self.context.free_fact(maybe_unknown=True)

    def _effects(
        self,
        capability: Capability,
        thread: ThreadTerms,
        status: Term,
        reports: Mapping[str, tuple[Term, SymbolicFact]],
    ) -> ThreadTerms:
        facts, still_open, constant = dict(thread.facts), dict(thread.open), self.context.constant_fact
        for name in capability.changes.intersection(facts):
            before, up = facts[name], name in (*capability.sets, *capability.may_set)
            down = name in (*capability.clears, *capability.may_clear)
            if name in capability.certain:
                returned, settled = constant(up), True
            else:
                settled, report = reports[name]
                # A report against the declared direction leaves the fact disputed, which reads as unknown.
                fits = all_of(up or not_(report.truth.true), down or not_(report.truth.false))
                if self._is_example:
                    fits = all_of(fits, any_of(up and down, *report.truth))
                returned = either_fact(all_of(settled, fits), report, constant(None) if up and down else before)
                settled = all_of(settled, fits, any_of(*report.truth))
            unchanged = Kleene(all_of(before.truth.true, not down), all_of(before.truth.false, not up))
            belief = before.belief if self._is_example else self.solver.new_real(least=0, most=1)
            facts[name] = either_fact(status == RETURNED, returned, SymbolicFact(unchanged, belief))
            if name in still_open:
                still_open[name] = all_of(still_open[name], status == RETURNED, not_(settled))
        return ThreadTerms(facts, still_open, thread.monitors)

    def _seen_by_monitors(self, thread: ThreadTerms, call: tuple[str, StateEncoder] | None) -> ThreadTerms:
        monitors = dict(thread.monitors)
        for (version, clause), automaton in self._monitors.items():
            if watches_every_state(clause):
                state = self._between_calls(thread, version.hides)
            elif call and clause.covers(call[0]):
                state = replace(call[1], facts=thread.facts, hidden=version.hides)
            else:
                continue
            monitors[version, clause] = automaton.after(monitors[version, clause], state)
        return replace(thread, monitors=monitors)

    def _between_calls(self, thread: ThreadTerms, hides: Callable[[str], bool]) -> StateEncoder:
        """A state of which only the facts are known."""
        history = SymbolicHistory.of(UnknownHistory(self.context, UnknownLog(self.context.values, self.context.tools)))
        roots = LazyDict[str, SymbolicValue](lambda _: self.context.values.free())
        return StateEncoder(self.context, thread.facts, hides, lambda _: False, roots, history)
