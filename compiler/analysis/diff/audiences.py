"""Finds what an agent's move does to other agents, whose `across:` comes to count its calls.

If `clerk` moves into a scope whose rule reads `called(:approve, within: days(1), across: :threads)`, its approvals let
the others through, though their plans are unchanged. One that moves out is still counted.
"""

from collections.abc import Iterator

from cc2.compiler.model import expressions as ex
from cc2.compiler.model import lineage
from cc2.compiler.semantics import show_clause

from ..selection_uses import selection_uses
from .comparison import Comparison, Direction
from .roles import AgentRole, ProgramVersion


def compare_audiences(old: ProgramVersion, new: ProgramVersion, agent: str) -> Iterator[Comparison]:
    entered = set(lineage(new.path(agent))).difference(lineage(old.path(agent)))
    others = (role for role in new.roles() if role.agent != agent and old.has(role))
    for rule in dict.fromkeys(rule for role in others for rule in new.version(role).rules(None)) if entered else ():
        if rule.audience is None or entered.isdisjoint(rule.audience.scopes):
            continue
        clause, sees = rule.clause, new.version(AgentRole(agent)).sees
        for use in selection_uses(ex.Negation(clause.condition) if clause.kind == "escalate" else clause.condition):
            if use.node.across and (use.node.tools is None or any(map(sees, use.node.tools))):
                reason = f"`{show_clause(clause)}` now counts the calls of {agent} on other threads"
                helped: dict[Direction, bool] = {"looser": use.more_help, "stricter": use.fewer_help}
                yield Comparison(unresolved=tuple((direction, reason) for direction in helped if helped[direction]))
