"""The checks that stand between one tool and its effect, gathered once."""

from collections.abc import Mapping, Sequence
from typing import Any

from cc2.arith.temporal import FALSE
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Capability
from cc2.compiler.semantics.frames import Frame, Read
from cc2.compiler.semantics.printing import show
from cc2.compiler.semantics.values import Truth, amount, plain, text

from .checks import BudgetCheck, Check, ConditionCheck, MonitorCheck, Origin, mistyped
from .thread.state import ThreadState
from .verdicts import RUNGS, Finding


class ToolChecks:
    """`checks` are those that cover the tool. An undeclared tool has a capability with no options."""

    def __init__(self, agent: str, capability: Capability, checks: Sequence[Check]) -> None:
        self.capability = capability
        self.cost = amount(plain(capability.cost)) or 0
        self._agent = agent
        self._secrets = capability.secret_arguments
        self._certain = capability.certain
        self.conditions = [check for check in checks if isinstance(check, ConditionCheck)]
        if capability.requires != ex.TRUE:
            origin = self._option("requires", show(capability.requires))
            self.conditions.insert(0, ConditionCheck(origin, capability.requires))
        self.reads = frozenset[Read]().union(*(check.reads for check in self.conditions))
        self.watches = [check for check in checks if isinstance(check, MonitorCheck)]
        self.budgets = [check for check in checks if isinstance(check, BudgetCheck)]
        changes = capability.changes
        # The call cannot break these, so they count against it only if they are broken already.
        self._untouched = {
            each
            for each in self.watches
            if each.watcher.depends_on_facts_alone and each.watcher.facts.isdisjoint(changes)
        }
        self._tests = [(check.test, check.passes_on, check) for check in self.conditions]
        used = {check.origin.gate for check in checks} | {check.origin.gate for check in self.conditions}
        used |= {gate for gate in ("args", "times") if getattr(capability, gate) is not None}
        self.gates = tuple(gate for gate in RUNGS if gate in used)

    def readable(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments as conditions see them and as they are stored. A secret's value is in neither."""
        if type(arguments) is not dict and not isinstance(arguments, Mapping):
            raise TypeError("the arguments are not a map")
        args: dict[str, Any] = plain(arguments)
        if self._secrets:
            args |= {name: None for name in args if text(name) in self._secrets}
        return args

    def findings(self, state: ThreadState, frame: Frame, given: Mapping[str, Any], tool: str) -> list[Finding]:
        capability, found = self.capability, []
        if capability.args:
            for name, why in mistyped(capability, given, frame.args):
                origin = self._option("args", f"[{name}: :{capability.args[name]}]")
                found.append(origin.finding("false", why, missing=[f"args.{name}"]))
        if capability.times is not None and (made := frame.tally.calls.get(tool, 0)) >= capability.times:
            found.append(self._option("times", str(capability.times)).finding("false", f"{made} used already"))
        for test, passes_on, check in self._tests:
            if (truth := test(frame)) is not passes_on:
                found.append(check.finding(frame, truth))
        if self.watches:
            found += self._watch(state, frame)
        for budget in self.budgets:
            if finding := budget.overdraft(frame, ((tool, self.cost),)):
                found.append(finding)
        return found

    def weighed(self, state: ThreadState) -> list[MonitorCheck]:
        """The shields and floors that have a say on a call in this state."""
        untouched, residuals = self._untouched, state.residuals
        return [each for each in self.watches if each not in untouched or residuals[each.watcher.key] is FALSE]

    def _watch(self, state: ThreadState, frame: Frame) -> list[Finding]:
        after, may, found = frame.after(self._certain), self._choices(frame), []
        for check in self.weighed(state):
            watcher = check.watcher
            residual = state.residuals[watcher.key] if watcher.has_state else watcher.formula
            if finding := check.on_call(residual, after, may):
                found.append(finding)
        return found

    def _choices(self, frame: Frame) -> dict[str, tuple[Truth, ...]]:
        """The values that each `may_` fact could have after the call, when there is more than one."""
        choices: dict[str, tuple[Truth, ...]] = {}
        for names, value in ((self.capability.may_set, True), (self.capability.may_clear, False)):
            for name in names:
                if (now := frame.facts.get(name)) is not value:
                    choices[name] = (*choices.get(name, (now,)), value)
        return choices

    def _option(self, option: str, value: str) -> Origin:
        text = f"capability :{self.capability.name}, {option}: {value}"
        return Origin(option, text, "agent", self._agent, self.capability.span)
