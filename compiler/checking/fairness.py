"""Checks each `fair:` step against what its coalition can see. Members can retry a step only until they see it work."""

from collections.abc import Iterator

from ..diagnostics import Diagnostic
from ..model import Program
from ..semantics import capabilities_of, hidden_facts, show_atom


def fair_steps_with_hidden_outcomes(program: Program) -> Iterator[Diagnostic]:
    for team in program.coalitions.values():
        hidden = hidden_facts(program, team.agents)
        for member in team.agents if hidden else ():
            for step in (one for one in capabilities_of(program, member).values() if one.fair):
                if unseen := sorted(hidden.intersection((*step.may_set, *step.may_clear))):
                    message = (
                        f"the fair step `{show_atom(step.name)}` may change `{show_atom(unseen[0])}`, "
                        f"which is hidden from the coalition `{show_atom(team.name)}`"
                    )
                    hint = f"add `{show_atom(member)}` to the `known_to:` of that fact, or remove `fair: true`"
                    yield Diagnostic("error", "conflict", message, step.span, hint)
