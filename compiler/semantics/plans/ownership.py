"""Resolves a coalition's `owns` lines: which member owns each task, and what is wrong with the claims."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cc2.compiler.model import Claim, CoalitionPlan, Program
from cc2.compiler.source import Span

from ..printing import show_atom
from .verdict_plan import capabilities_of


@dataclass(frozen=True)
class Ownership:
    """The owner of each task, and each fault as a message with its place."""

    owners: Mapping[str, str]
    faults: tuple[tuple[str, Span | None], ...]


def assign_owners(
    program: Program, coalition: CoalitionPlan, *, revoked: Collection[tuple[str, str]] = ()
) -> Ownership:
    """`revoked` holds agents with tasks that they have lost during a run, whose claims count for nothing."""
    held = {
        member: dict.fromkeys(task for task in capabilities_of(program, member) if (member, task) not in revoked)
        for member in coalition.agents
    }
    claims: dict[str, list[Claim]] = defaultdict(list)
    for claim in coalition.claims:
        if (claim.agent, claim.task) not in revoked:
            claims[claim.task].append(claim)
    if len(held) == 1 and not coalition.claims:
        claims = {task: [Claim(agent=member, task=task)] for member, tasks in held.items() for task in tasks}
    owners: dict[str, str] = {}
    faults: list[tuple[str, Span | None]] = []
    for task, rivals in sorted(claims.items()):
        for claim in rivals:
            if claim.agent not in held:
                faults.append((f"{claim.agent} claims {task} but is not a member", claim.span))
            elif task not in held[claim.agent]:
                faults.append((f"{claim.agent} claims {task} but does not hold that capability", claim.span))
        highest = max(claim.priority for claim in rivals)
        leading = {claim.agent: claim for claim in rivals if claim.priority == highest}
        first, *others = sorted(leading)
        if others:
            tie = f"{' and '.join(sorted(leading))} claim {task} at the same priority; give one a higher `priority:`"
            faults.append((tie, leading[others[-1]].span))
        elif task in held.get(first, ()):
            owners[task] = first
    for call in (call for stage in (coalition.compose.stages if coalition.compose else ()) for call in stage):
        if call.tool not in claims:
            holder = min((member for member, tasks in held.items() if call.tool in tasks), default=None)
            remedy = f"add `owns {show_atom(holder)}, &{call.tool}/1`" if holder else "no member holds it"
            faults.append((f"nobody owns the step {call.tool}; {remedy}", call.span or coalition.span))
    return Ownership(owners, tuple(dict.fromkeys(faults)))
