"""The gate of one verdict plan: it judges calls, `deliberate` steps and the end of a run."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeGuard

from cc2.compiler.model import Capability, Clause
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    MICROSECONDS,
    WITHHELD,
    Audience,
    FactValue,
    Frame,
    Monitor,
    PastCalls,
    PastReader,
    Read,
    Rule,
    VerdictPlan,
    call_time,
    for_rules,
    indexes_of,
    microseconds,
    monitor_for,
    needs_monitor,
    paths_read,
    plain,
    pruned,
    reads_of,
    reads_the_past,
    show,
    show_atom,
    step_expressions,
)

from .checks import Check, ConditionCheck, MonitorCheck, Origin, check_for
from .choosing import end_findings, step_findings
from .questions import Deliberation, EndOfRun, ProposedCall, Question, Situation
from .thread import CallEnded, CallEnding, CallStarted, Event, ThreadState, TrackingPlan, split_outcome
from .tool_checks import ToolChecks
from .verdicts import Approved, Finding, GateVerdict, decide

_END = "the end of the run"


class Gate:
    """Judges questions under one plan. It keeps no state of any thread, so all runs of the plan share it."""

    def __init__(self, plan: VerdictPlan) -> None:
        self.plan = plan
        self._rules: dict[str | None, tuple[Rule, ...]] = {None: plan.rules}
        self._observed: dict[str | None, tuple[Rule, ...]] = {None: plan.observed}
        for name, behavior in plan.behaviors.items():
            own = (Rule(clause=clause, holder_kind="behavior", holder=name) for clause in behavior.clauses)
            self._rules[name] = (*plan.rules, *own)
            own = (Rule(clause=clause, holder_kind="behavior", holder=name) for clause in behavior.observed)
            self._observed[name] = (*plan.observed, *own)
        self._named_tools = set(plan.capabilities).union(*(clause.on or () for clause in plan.all_clauses))
        self._by_behavior: dict[str | None, list[tuple[Rule, Check]]] = {}
        self._checks: dict[tuple[str | None, str], ToolChecks] = {}
        self._of_scopes = {rule.clause for rule in (*plan.rules, *plan.observed) if rule.holder_kind == "scope"}
        every_rule = [*plan.rules, *(rule for rules in self._rules.values() for rule in rules[len(plan.rules) :])]
        every_rule += (rule for rules in self._observed.values() for rule in rules)
        monitored = [rule for rule in every_rule if rule.clause.kind in ("floor", "shield")]
        monitors = (monitor_for(rule, self._of_scopes) for rule in monitored)
        self._tools_that_change_facts = {name for name, capability in plan.capabilities.items() if capability.changes}
        self._monitored_input = paths_read(_all_reads(rule.clause.condition for rule in monitored), "input")
        conditions = [*(clause.condition for clause in plan.all_clauses), *_other_expressions(plan)]
        stateful = [rule.clause.condition for rule in monitored if needs_monitor(rule.clause)]
        self._audience = Audience((plan.agent,))
        self.tracked = TrackingPlan(
            agent=plan.agent,
            facts={name: fact.initially for name, fact in plan.facts.items()},
            hidden=frozenset(
                name
                for name, fact in plan.facts.items()
                if fact.known_to is not None and plan.agent not in fact.known_to
            ),
            monitors=list({monitor.key: monitor for monitor in monitors if monitor.has_state}.values()),
            totals=_totals(conditions),
            monitored_input=self._monitored_input,
            indexes=indexes_of(conditions),
            monitor_indexes=indexes_of(stateful),
            reads_past=any(map(reads_the_past, conditions)),
            monitors_read_past=any(map(reads_the_past, stateful)),
        )

    def state(
        self,
        events: Iterable[Event] = (),
        *,
        coalition: str | None = None,
        thread: str = "",
        past: PastCalls | None = None,
        callee: bool = False,
    ) -> ThreadState:
        """The state of a thread with these events."""
        state = ThreadState(self.tracked, coalition=coalition, thread=thread, past=past, callee=callee)
        for event in events:
            state.advance(event)
        return state

    def judge(self, state: ThreadState, question: Question, *, approved: Approved = False) -> GateVerdict:
        """The verdict on a question. It changes nothing and never raises: any error in judging denies."""
        past = state.past_reader()
        verdict = self._judge(state, question, approved, past)
        return verdict if past is None else verdict._replace(readings=past.close())

    def _judge(
        self, state: ThreadState, question: Question, approved: Approved, past: PastReader | None
    ) -> GateVerdict:
        try:
            state = state.for_judging()
            if isinstance(question, ProposedCall):
                checks = self.checks(question.tool, question.situation.behavior)
                frame = self.call_frame(state, question, checks, past)
                if not self.plan.may_call(question.tool):
                    return GateVerdict(
                        "deny", question.tool, frame.args, ("tools",), (self._not_callable(question.tool),)
                    )
                found, gates = checks.findings(state, frame, question.arguments, question.tool), checks.gates
                if state.ruling is not None:
                    found, gates = [*found, *step_findings(state.ruling)], (*gates, "goal")
                outcome = decide(found, approved=approved)
                observed = checks.observed_findings(state, frame, question.tool) if checks.observed else ()
                return GateVerdict(outcome, question.tool, frame.args, gates, tuple(found), approved, observed)
            if isinstance(question, Deliberation):
                return self._deliberate(self.frame(state, question.situation, past), question, approved)
            return self._finish(state, question, approved)
        except Exception as error:
            origin = Origin("error", "judging failed", "agent", self.plan.agent)
            finding = origin.finding("unknown", f"{type(error).__name__}: {error}")
            return GateVerdict(
                "deny", question.tool if isinstance(question, ProposedCall) else "a step", None, (), (finding,)
            )

    @cached_property
    def judges_the_end(self) -> bool:
        """Whether the end of a run can get another verdict than allow."""
        return bool(self.tracked.monitors) or any(map(ex.is_cc1_step, self._named_tools.union(self.plan.tools or ())))

    def changes_facts(self, tool: str) -> bool:
        return tool in self._tools_that_change_facts

    def capability(self, tool: str) -> Capability:
        return self.plan.capabilities.get(tool) or Capability(name=tool)

    def listed_arguments(self, tool: str) -> set[str]:
        """The names in the capability's `args:`. For a CC1 step, which has none, those that its rules read."""
        checks = self.checks(tool, None)
        if checks.capability.args is not None or not ex.is_cc1_step(tool):
            return set(checks.capability.args or ())
        read = checks.reads.union(*(check.reads for check in checks.monitor_checks))
        return {path[0] for path in paths_read(read, "args") if path}

    def started(self, call_id: str, call: ProposedCall) -> CallStarted:
        """The event that charges an allowed call."""
        checks, situation = self.checks(call.tool, None), call.situation
        capability = checks.capability
        return CallStarted(
            id=call_id,
            actor=self.plan.agent,
            tool=call.tool,
            arguments=checks.readable(call.arguments),
            cost=capability.cost,
            confidence=capability.confidence,
            could_set=(*capability.sets, *capability.may_set),
            could_clear=(*capability.clears, *capability.may_clear),
            input=pruned(situation.input, self._monitored_input) if self._monitored_input else None,
            user=plain(situation.user),
            tenant=plain(situation.tenant),
            at=call_time(situation.now),
        )

    def returned(self, call: CallStarted, value: Any) -> CallEnded:
        """The event for a tool that gave this value or `Outcome`. Raises `BadReport` for a fact it may not report."""
        value, changes = self.reported(call.tool, value)
        try:
            result = for_rules(value)
        except Exception:
            # The effect has happened and must be recorded. Conditions on its result will be unknown.
            result = WITHHELD
        return CallEnded(id=call.id, result=result, changes=changes)

    def reported(self, tool: str, returned: Any) -> tuple[Any, dict[str, FactValue]]:
        """A tool's value, and the facts that its return changes."""
        return split_outcome(self.capability(tool), returned)

    def monitor_of(self, rule: Rule) -> Monitor:
        return monitor_for(rule, self._of_scopes)

    def failed(self, state: ThreadState, call: CallStarted, ending: CallEnding = "raised") -> CallEnded:
        """The event for a call that did not return. Each fact that it could have changed becomes unknown."""
        return CallEnded(id=call.id, ending=ending, changes=state.unknown_after(call))

    def rules(self, behavior: str | None) -> tuple[Rule, ...]:
        return self._rules[behavior]

    def checks(self, tool: str, behavior: str | None) -> ToolChecks:
        """The checks on a tool's calls, compiled on first use."""
        # Tools that the plan never names share one entry, so made-up names cannot grow the index.
        key = (behavior, tool if tool in self._named_tools else "")
        if (checks := self._checks.get(key)) is None:
            covering = [check for rule, check in self._compiled(behavior) if rule.clause.covers(key[1])]
            watching = (rule for rule in self._observed[behavior] if rule.clause.covers(key[1]))
            observed = [check for rule in watching if (check := check_for(rule, self._of_scopes))]
            checks = self._checks[key] = ToolChecks(
                self.plan.agent, self.capability(key[1]), covering, self.plan.preconditions.get(tool, ()), observed
            )
        return checks

    def frame(self, state: ThreadState, situation: Situation, past: PastReader | None = None) -> Frame:
        """As `frame_for`. A condition that belongs to no scope or agent counts this agent's calls on other threads."""
        frame = frame_for(state, situation, past)
        frame.audience = self._audience
        return frame

    def call_frame(
        self, state: ThreadState, call: ProposedCall, checks: ToolChecks, past: PastReader | None = None
    ) -> Frame:
        frame = self.frame(state, call.situation, past)
        frame.tool, frame.args, frame.cost = call.tool, checks.readable(call.arguments), checks.cost
        frame.confidence *= checks.capability.confidence
        return frame

    def observed_at_end(self, behavior: str | None) -> list[MonitorCheck]:
        """The observed shields, which are judged when the run ends as the enforced ones are."""
        return [
            MonitorCheck(rule, self._of_scopes) for rule in self._observed[behavior] if rule.clause.kind == "shield"
        ]

    def due_at_end(self, state: ThreadState, behavior: str | None) -> list[MonitorCheck]:
        """The shields and floors that must be met when the run ends.

        A coalition's floors restrict its members' calls everywhere, but only its own run has to meet them.
        """
        return [
            check
            for rule, check in self._compiled(behavior)
            if isinstance(check, MonitorCheck) and (rule.holder_kind != "coalition" or rule.holder == state.coalition)
        ]

    def _compiled(self, behavior: str | None) -> list[tuple[Rule, Check]]:
        if behavior not in self._by_behavior:
            self._by_behavior[behavior] = [
                (rule, check) for rule in self._rules[behavior] if (check := check_for(rule, self._of_scopes))
            ]
        return self._by_behavior[behavior]

    def _not_callable(self, tool: str) -> Finding:
        # The rule's text outlasts an erasure, so it leaves out the name, which a model wrote.
        origin = Origin("tools", "that tool is not among its tools", "agent", self.plan.agent)
        name = show_atom(tool)
        if tool in self.plan.capabilities:
            return origin.finding("false", f"a view hides it; add {name} to `view tools:`")
        remedy = f"declare `capability {name}` and name it in any `view tools:`, or open all with `view tools: :all`"
        return origin.finding("false", f"to allow it, {remedy}")

    def _deliberate(self, frame: Frame, question: Deliberation, approved: Approved) -> GateVerdict:
        step = question.step
        text = f"deliberate when: {show(step.condition)}"
        origin = Origin("deliberate", text, "behavior", question.situation.behavior or "", step.span)
        check = ConditionCheck(origin, step.condition)
        found = [] if (truth := check.test(frame)) is False else [check.finding(frame, truth)]
        return GateVerdict(decide(found, approved=approved), "going on", None, ("deliberate",), tuple(found), approved)

    def _finish(self, state: ThreadState, question: EndOfRun, approved: Approved) -> GateVerdict:
        checks, frame = self.due_at_end(state, question.situation.behavior), state.frame()
        found = [*(end_findings(state.ruling) if state.ruling else ()), *_unmet(checks, state, frame)]
        observed = tuple(_unmet(self.observed_at_end(question.situation.behavior), state, frame))
        frame.confidence, frame.user = state.last_confidence, question.situation.user
        for _, escalation in self._compiled(question.situation.behavior) if frame.confidence < 1 else ():
            # No later step is left to wait for a person, so the run's result does.
            if _asks_for_confidence(escalation) and escalation.test(frame):
                found.append(escalation.finding(frame, True))
        gates = tuple(sorted({check.origin.gate for check in checks}))
        return GateVerdict(decide(found, approved=approved), _END, None, gates, tuple(found), approved, observed)


def frame_for(state: ThreadState, situation: Situation, past: PastReader | None = None) -> Frame:
    """The frame of a thread's state, with what the host gave the run."""
    frame = state.frame()
    frame.input, frame.user, frame.tenant = situation.input, situation.user, situation.tenant
    frame.past = past or state.past_reader()
    if (now := situation.now) is not None:
        frame.now = now if type(now) is int else Fraction(microseconds(now), MICROSECONDS)
    return frame


def _unmet(checks: Iterable[MonitorCheck], state: ThreadState, frame: Frame) -> Iterator[Finding]:
    for check in checks:
        if check.monitor.has_state and (finding := check.at_end(state.residuals[check.monitor.key], frame)):
            yield finding


def _asks_for_confidence(check: Check) -> TypeGuard[ConditionCheck]:
    """Whether it is `escalate when: confidence_below(…)`, for every tool."""
    clause = check.origin.source
    plain_escalation = isinstance(clause, Clause) and clause.kind == "escalate" and clause.on is None
    return plain_escalation and isinstance(check, ConditionCheck) and isinstance(check.node, ex.ConfidenceBelow)


def _other_expressions(plan: VerdictPlan) -> Iterator[ex.Expression]:
    for capability in plan.capabilities.values():
        yield capability.requires
    for behavior in plan.behaviors.values():
        yield from step_expressions(behavior.steps)


def _all_reads(expressions: Iterable[ex.Expression]) -> frozenset[Read]:
    return frozenset[Read]().union(*map(reads_of, expressions))


def _totals(expressions: Iterable[ex.Expression]) -> Mapping[str, list[str]]:
    """The arguments that are summed, by tool."""
    totals: dict[str, list[str]] = {}
    for read in sorted(read for read in _all_reads(expressions) if read.source == "total"):
        totals.setdefault(read.name, []).append(read.path[0])
    return totals
