"""Chooses which files of a published program the store keeps for the playground, where any viewer can read them."""

from collections.abc import Sequence

from cc2.compiler.model import AgentPlan, ExpectCall, Program, ScopePlan
from cc2.compiler.source import Source

from ...store import hashing
from ..history import NOT_KEPT


def digests(program: Program, sources: Sequence[Source]) -> dict[str, str]:
    """The digest of each file, or `NOT_KEPT` for one with a test that gives a secret argument."""
    holders: list[ScopePlan | AgentPlan] = [*program.scopes.values(), *program.agents.values()]
    secrets = {
        (tool, name)
        for holder in holders
        for tool, each in holder.capabilities.items()
        for name in each.secret_arguments
    }
    calls = (line for test in program.tests for line in test.lines if isinstance(line, ExpectCall))
    withheld = {
        line.span.file
        for line in calls
        if line.span and any((line.call.tool, name) in secrets for name in line.call.arguments)
    }
    return {source.path: NOT_KEPT if source.path in withheld else hashing.digest(source.text) for source in sources}
