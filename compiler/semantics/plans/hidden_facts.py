"""Which facts a coalition's members cannot see."""

from collections.abc import Collection

from cc2.compiler.model import Program


def hidden_facts(program: Program, members: Collection[str]) -> frozenset[str]:
    """The facts whose `known_to:` names none of the members."""
    team = set(members)
    return frozenset(
        name for name, fact in program.facts.items() if fact.known_to is not None and team.isdisjoint(fact.known_to)
    )
