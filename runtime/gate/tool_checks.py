"""All the checks on one tool's calls, collected once for each plan."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from cc2.arith.temporal import FALSE, Formula
from cc2.compiler.model import Capability
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import (
    WITHHELD,
    Frame,
    Read,
    RequiresPart,
    Truth,
    Work,
    WorkLimitExceeded,
    amount,
    plain,
    show,
    text,
)

from .checks import BudgetCheck, Check, ConditionCheck, MonitorCheck, Origin, mistyped_arguments
from .every_state import finding_in_any_state
from .thread import PossibleStates, ThreadState
from .verdicts import RUNGS, Finding


class ToolChecks:
    """The checks that cover one tool. An undeclared tool has a capability with no options.

    Each `observed` check is kept apart, with the call's effects and cost and none of the capability's own guards.
    """

    def __init__(
        self,
        agent: str,
        capability: Capability,
        checks: Sequence[Check],
        preconditions: Sequence[RequiresPart] = (),
        observed: Sequence[Check] = (),
    ) -> None:
        self.capability = capability
        self.cost = amount(plain(capability.cost)) or 0
        self._agent = agent
        self._secrets = capability.secret_arguments
        self._certain = capability.certain
        self.conditions = [check for check in checks if isinstance(check, ConditionCheck)]
        for precondition in reversed(preconditions or [RequiresPart(capability.requires)]):
            if precondition.condition != ex.TRUE:
                origin = self._option_origin("requires", show(precondition.condition))
                self.conditions.insert(
                    0, ConditionCheck(origin, precondition.condition, audience=precondition.audience)
                )
        self.reads = frozenset[Read]().union(*(check.reads for check in self.conditions))
        self.monitor_checks = [check for check in checks if isinstance(check, MonitorCheck)]
        self.budgets = [check for check in checks if isinstance(check, BudgetCheck)]
        changes = capability.changes
        # The call cannot break these, so they count against it only if they are broken already.
        self._unaffected = {
            each
            for each in self.monitor_checks
            if each.monitor.depends_on_facts_alone and each.monitor.facts.isdisjoint(changes)
        }
        self._tests = [(check.test, check.passes_on, check) for check in self.conditions]
        used = {check.origin.gate for check in checks} | {check.origin.gate for check in self.conditions}
        used |= {gate for gate in ("args", "times") if getattr(capability, gate) is not None}
        self.gates = tuple(gate for gate in RUNGS if gate in used)
        self.observed: dict[Check, ToolChecks] = {
            check: ToolChecks(agent, replace(capability, requires=ex.TRUE, times=None, args=None), [check])
            for check in observed
        }

    def readable(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as conditions see them and as they are stored. A secret's value is in neither."""
        if type(arguments) is not dict and not isinstance(arguments, Mapping):
            raise TypeError("the arguments are not a map")
        args: dict[str, Any] = {str(name): plain(value, WITHHELD, 1) for name, value in arguments.items()}
        if self._secrets:
            args |= {name: WITHHELD for name in args if text(name) in self._secrets and args[name] is not None}
        return args

    def findings(self, state: ThreadState, frame: Frame, given: Mapping[str, Any], tool: str) -> list[Finding]:
        """Every check that the call fails. `given` are its arguments as the caller passed them."""
        capability, found = self.capability, []
        if capability.args:
            for name, why in mistyped_arguments(capability, given, frame.args):
                origin = self._option_origin("args", f"[{name}: :{capability.args[name]}]")
                found.append(origin.finding("false", why, missing=[f"args.{name}"]))
        if capability.times is not None and (made := frame.tally.calls.get(tool, 0)) >= capability.times:
            found.append(self._option_origin("times", str(capability.times)).finding("false", f"{made} used already"))
        for test, passes_on, check in self._tests:
            try:
                if state.possible is not None:
                    found += filter(None, [finding_in_any_state(state.possible, frame, check.reads, _judge(check))])
                elif (truth := test(frame)) is not passes_on:
                    found.append(check.finding(frame, truth))
            except WorkLimitExceeded as limit:
                return [*found, check.origin.finding("unknown", str(limit))]
        if self.monitor_checks:
            found += self._monitor_findings(state, frame)
        for budget in self.budgets:
            if finding := budget.overdraft(frame, ((tool, self.cost),)):
                found.append(finding)
        return found

    def observed_findings(self, state: ThreadState, frame: Frame, tool: str) -> tuple[Finding, ...]:
        """Every observed check that the call fails. An error or a limit in one touches no other, nor the verdict."""
        found = []
        for check, alone in self.observed.items():
            try:
                found += alone.findings(state, replace(frame, work=Work()), frame.args, tool)
            except Exception as error:
                found.append(check.origin.finding("unknown", f"{type(error).__name__}: {error}"))
        return tuple(found)

    def relevant_monitors(self, state: ThreadState) -> list[MonitorCheck]:
        """The shields and floors that could deny a call in this state."""
        unaffected, residuals = self._unaffected, state.residuals
        if state.possible is not None:
            cases = state.possible.cases.items()
            residuals = residuals | {key: FALSE for key, found in cases if any(one is FALSE for one, _ in found)}
        return [each for each in self.monitor_checks if each not in unaffected or residuals[each.monitor.key] is FALSE]

    def _monitor_findings(self, state: ThreadState, frame: Frame) -> list[Finding]:
        after, may, found = frame.after(self._certain), self._possible_values(frame), []
        for check in self.relevant_monitors(state):
            monitor = check.monitor
            residual = state.residuals[monitor.key] if monitor.has_state else monitor.formula
            try:
                if state.possible is not None:
                    found += self._in_any_state(state.possible, check, residual, frame)
                elif finding := check.on_call(residual, after, may):
                    found.append(finding)
            except WorkLimitExceeded as limit:
                return [*found, check.origin.finding("unknown", str(limit))]
        return found

    def _in_any_state(
        self, possible: PossibleStates, check: MonitorCheck, residual: Formula, frame: Frame
    ) -> list[Finding]:
        """The monitor's first finding in any state that the members think possible."""

        def judge(residual: Formula, before: Frame) -> Finding | None:
            return check.on_call(residual, before.after(self._certain), self._possible_values(before))

        for one, values in possible.cases.get(check.monitor.key) or [(residual, {})]:
            if finding := finding_in_any_state(possible, frame, check.reads, partial(judge, one), values):
                return [finding]
        return []

    def _possible_values(self, frame: Frame) -> dict[str, tuple[Truth, ...]]:
        """The values that each `may_` fact could have after the call, when there is more than one."""
        choices: dict[str, tuple[Truth, ...]] = {}
        for names, value in ((self.capability.may_set, True), (self.capability.may_clear, False)):
            for name in names:
                if (now := frame.facts.get(name)) is not value:
                    choices[name] = (*choices.get(name, (now,)), value)
        return choices

    def _option_origin(self, option: str, value: str) -> Origin:
        text = f"capability :{self.capability.name}, {option}: {value}"
        return Origin(option, text, "agent", self._agent, self.capability.span)


def _judge(check: ConditionCheck) -> Callable[[Frame], Finding | None]:
    return lambda frame: None if (truth := check.test(frame)) is check.passes_on else check.finding(frame, truth)
