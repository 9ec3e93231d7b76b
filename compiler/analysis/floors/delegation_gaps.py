"""Finds the ways in which delegation makes a floor easier to satisfy. As with any gap, only a new one is a change.

args.amount <= input.limit             a callee's input is written by its caller, and not by the host
implies(shipped(), tested())           `ask_qa` sets `tested` by itself once its callee has no way to
called(:approve, across: :threads)     the calls that a callee makes for the agent count too
"""

from collections.abc import Collection, Iterator, Mapping

from cc2.compiler.model import Capability
from cc2.compiler.semantics import SignedRead, reads_of

from ..selection_uses import selection_uses
from . import guards
from .actors import ActorIndex
from .memory import TOWARD, Effect, Floor, FloorMemory, FoundGap


def delegation_gaps(
    actors: ActorIndex, memory: FloorMemory, reasons: Mapping[SignedRead, Floor], judged: Collection[str]
) -> Iterator[FoundGap]:
    """`judged` are the agents that the floors bind, and `reasons` the signed reads that help each floor."""
    if not actors.delegators:
        return
    for floor in memory.floors:
        yield from _written_input(actors, floor, judged)
        yield from _newly_counted(actors, floor, judged)
    for signed_read, floor in reasons.items():
        if signed_read.reading == "fact":
            yield from _moved_effects(actors, memory, signed_read, floor)
            yield from _eased_guards(actors, memory, signed_read, floor)


def _written_input(actors: ActorIndex, floor: Floor, judged: Collection[str]) -> Iterator[FoundGap]:
    if any(read.source == "input" for read in reads_of(floor.clause.condition)):
        for callee in sorted(judged):
            # A caller under the same scope's floor judges the call again, with its own input.
            for caller in actors.delegators.get(callee, ()):
                if floor.holder_kind != "scope" or caller not in judged:
                    what = f"{caller} delegates to {callee}, and so writes its input"
                    yield ("input", caller, callee), floor, what, actors.program.agents[caller].span


def _newly_counted(actors: ActorIndex, floor: Floor, judged: Collection[str]) -> Iterator[FoundGap]:
    uses = [use for use in selection_uses(floor.clause.condition) if use.node.across and use.more_help]
    for caller in sorted(judged) if uses else ():
        for callee in (each for each in actors.delegation.below(caller) if each not in judged):
            if any(use.node.tools is None or any(actors.may_call(callee, t) for t in use.node.tools) for use in uses):
                what = f"the calls that {callee} makes for {caller} on other threads are now counted"
                yield ("counted", caller, callee), floor, what, actors.program.agents[caller].span


def _moved_effects(actors: ActorIndex, memory: FloorMemory, helps: SignedRead, floor: Floor) -> Iterator[FoundGap]:
    """A delegating call changes a fact itself only if its callee cannot."""
    fact = helps.fact
    for effect in memory.facts[fact].effects:
        if (step := _declaration(actors, effect)) is None or (callee := step.delegates_to) is None:
            continue
        is_callees = fact in actors.delegation.facts_changed_by(callee)
        if effect.option in TOWARD[helps.upward] and not is_callees:
            what = f"{effect.subject} {effect.verb} {fact} by itself, as {callee} has no capability that changes it"
            yield ("own effect", effect.owner, step.name, fact), floor, what, step.span
        elif effect.option in TOWARD[not helps.upward] and is_callees:
            what = f"{effect.subject} leaves it to {callee} to change {fact}"
            yield ("callee's effect", effect.owner, step.name, fact), floor, what, step.span


def _declaration(actors: ActorIndex, effect: Effect) -> Capability | None:
    program = actors.program
    if effect.owner_kind == "agent" and effect.owner in program.agents:
        return actors.capabilities(effect.owner).get(effect.capability)
    scope = program.scopes.get(effect.owner) if effect.owner_kind == "scope" else None
    return scope.capabilities.get(effect.capability) if scope else None


def _eased_guards(actors: ActorIndex, memory: FloorMemory, helps: SignedRead, floor: Floor) -> Iterator[FoundGap]:
    """A callee's guard may read an input that its caller writes, and its budget leaves out others' calls."""
    for guard in memory.guards:
        tool, callers = guard.capability.name, actors.delegators.get(guard.owner, ())
        if guard.owner_kind != "agent" or not callers or helps.fact not in guard.capability.changes:
            continue
        reads_input = any(read.source == "input" for each in guards.conditions(guard) for read in reads_of(each))
        is_shared = any(agent != guard.owner for agent in actors.callers(tool, actors.program.agents))
        for caller in callers:
            span, subject = actors.program.agents[caller].span, f"{caller} delegates to {guard.owner}"
            if reads_input:
                what = f"{subject}, and so writes the input that the guard on {tool} reads"
                yield ("input", caller, guard.owner, tool), floor, what, span
            if is_shared and any(clause.kind == "budget" for clause in guard.clauses):
                what = f"{subject}, whose budget for {tool} then leaves out other agents' calls"
                yield ("budget", guard.owner, tool), floor, what, span
