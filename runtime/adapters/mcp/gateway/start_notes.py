"""What a stdio gateway says of its agent when it starts: the rules that a restart resets, and what it cannot run."""

from collections.abc import Iterator

from cc2.compiler.model import Clause, Expression
from cc2.compiler.model import expressions as ex
from cc2.compiler.semantics import VerdictPlan, direct_reads, invariant_of, reads_of, show, show_atom, show_clause
from cc2.errors import BadInput
from cc2.runtime.composition import plugin_checks
from cc2.runtime.registry import AgentNotFound, AgentRevoked, Registry

from .clients import live_agent

_OF_THE_THREAD = ("fact", "belief", "knowledge", "result", "calls", "total", "last", "selected", "spent", "confidence")


def start_notes(registry: Registry, agent: str, thread_id: str | None) -> list[str]:
    """Raises if the agent is not published."""
    try:
        with registry.store.lookup() as tx:
            view = live_agent(tx, registry, agent)
            lacking = plugin_checks(registry, tx, registry.current(tx), agent).why_not_without(())
    except AgentRevoked as error:
        return [str(error)]
    except AgentNotFound as error:
        raise BadInput(f"{error} in {registry.store.name}. Run `cc2 publish` first, or name a --store") from None
    plan, who = view.verdict_plan, f"{agent}@{view.plan.revision}"
    if thread_id is not None:
        notes = [f"{who} is on the thread {thread_id}, so a restart resets no rule."]
    elif rules := [f"  {rule}" for rule in _rules_on_the_thread(plan)]:
        notes = [f"{who} is on a new thread. Without --thread, a restart resets these rules:", *rules]
    else:
        notes = [f"{who} is on a new thread. No rule reads a thread's history, so a restart resets none."]
    if any(reads.source == "said" for node in _conditions(plan) for reads in reads_of(node)):
        notes.append("A rule reads said(), which is empty here: MCP does not carry the user's words.")
    if lacking:
        notes.append(f"Every call will be denied: {lacking}.")
    return notes


def _conditions(plan: VerdictPlan) -> list[Expression]:
    return [rule.clause.condition for rule in plan.rules] + [each.requires for each in plan.capabilities.values()]


def _rules_on_the_thread(plan: VerdictPlan) -> Iterator[str]:
    for name, capability in plan.capabilities.items():
        if _reads_the_thread(capability.requires):
            yield f"capability {show_atom(name)}, requires: {show(capability.requires)}"
        if capability.times is not None:
            yield f"capability {show_atom(name)}, times: {capability.times}"
    yield from (show_clause(rule.clause) for rule in plan.rules if _rests_on_the_thread(rule.clause))


def _rests_on_the_thread(clause: Clause) -> bool:
    if clause.kind in ("prefer", "soft"):
        return False
    speaks_of_order = invariant_of(clause.condition) is None
    return clause.kind == "budget" or speaks_of_order or _reads_the_thread(clause.condition)


def _reads_the_thread(node: Expression) -> bool:
    parts = (part for part in ex.walk(node) if not (isinstance(part, ex.Selected) and part.across))
    return any(read.source in _OF_THE_THREAD for part in parts for read in direct_reads(part))
