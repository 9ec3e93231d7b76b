"""Compares two versions of one agent: their verdicts, their behaviors and the options of their capabilities."""

from collections.abc import Iterator

from .behaviors import pair_behaviors
from .comparison import Comparison
from .rerouting import compare_fallbacks
from .unmodelled import compare_unmodelled, unmodelled
from .verdicts import VerdictComparer
from .versions import AgentVersion


def compare_agent(
    old: AgentVersion, new: AgentVersion, verdicts: VerdictComparer, *, name_agents: bool = False
) -> Comparison:
    paired, owner = pair_behaviors(old, new), f"agent {new.plan.agent}"
    return Comparison.combined(
        (
            verdicts.compare([(paired.old, paired.new)], name_agents=name_agents),
            paired.found,
            *compare_fallbacks(paired.old, paired.new, verdicts),
            *_options(old, new),
            compare_unmodelled(unmodelled(old.plan, owner), unmodelled(new.plan, owner)),
        )
    )


def _options(old: AgentVersion, new: AgentVersion) -> Iterator[Comparison]:
    """Compares the options that the harness enforces outside the gate."""
    for tool in sorted({*old.plan.capabilities, *new.plan.capabilities}):
        if not (old.sees(tool) and new.sees(tool)):
            continue
        was, now = old.capability(tool), new.capability(tool)
        if was.repeatable != now.repeatable:
            does = (
                "was sent to a person and is now allowed"
                if now.repeatable
                else "was allowed and is now sent to a person"
            )
            yield Comparison.declared(f"repeating {tool} after an unknown outcome {does}", looser=now.repeatable)
        if was.fair != now.fair:
            taken = "now" if now.fair else "no longer"
            yield Comparison.declared(f"a coalition may {taken} count on {tool} to work in the end", looser=now.fair)
        if (before := was.most_tries) != (after := now.most_tries):
            asked = f"a coalition asks a person after {after} tries of {tool}, and did after {before}"
            yield Comparison.declared(asked, looser=after > before)
        for name in sorted({*was.secret_arguments} ^ {*now.secret_arguments}):
            exposed = name in was.secret_arguments
            does = "was secret and is now stored" if exposed else "was stored and is now secret"
            yield Comparison.declared(f"the argument {name} of {tool} {does}", looser=exposed)
