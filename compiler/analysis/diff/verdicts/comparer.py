"""Compares the verdicts of two versions of an agent, by searching for a counterexample in each direction."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cc2.compiler.analysis.limits import Undecided
from cc2.compiler.model import ANY_REVIEWER, ApprovalTerms, codec

from ..comparison import Comparison, Direction, VerdictExample
from ..versions import AgentVersion
from .counterexample_search import CounterexampleSearch, GateOutcome, VerdictDifference


class VerdictComparer:
    """Compares the verdicts of pairs of agent versions, and caches each answer."""

    def __init__(self, *, judge: GateOutcome) -> None:
        self._judge = judge
        self._answers: dict[tuple[AgentVersion, AgentVersion], VerdictDifference | str | None] = {}

    def compare(self, pairs: Sequence[tuple[AgentVersion, AgentVersion]], *, name_agents: bool = False) -> Comparison:
        """Compares the old and new version in each pair. With `name_agents`, each finding names its agent."""
        examples: dict[Direction, VerdictExample] = {}
        unresolved: list[tuple[Direction, str]] = []
        changed = sorted((pair for pair in pairs if not _same(*pair)), key=_cannot_break_changed_rule)
        for terms, old, new in _by_demand(changed):
            agent = new.plan.agent if name_agents else None
            directions: dict[Direction, tuple[AgentVersion, AgentVersion]] = {
                "looser": (old, new),
                "stricter": (new, old),
            }
            for direction, versions in directions.items():
                found = None if direction in examples else self._stricter_example(*versions)
                if isinstance(found, VerdictDifference):
                    examples[direction] = _example(found, terms, loosened=direction == "looser", agent=agent)
                elif found:
                    whose = f" for {agent}" if agent else ""
                    unresolved.append((direction, f"whether anything is {direction}{whose} cannot be decided: {found}"))
        return Comparison(examples.get("looser"), examples.get("stricter"), tuple(unresolved))

    def possibly_stricter(self, first: AgentVersion, second: AgentVersion) -> set[tuple[str | None, str | None]]:
        """Each behavior and tool for which the first version may be stricter than the second."""
        if _same(first, second):
            return set()
        search = CounterexampleSearch(first, second, judge=self._judge)
        return {(point.behavior, point.tool) for point in search.unproved()}

    def _stricter_example(self, first: AgentVersion, second: AgentVersion) -> VerdictDifference | str | None:
        """An example, or why there is no proof that none exists."""
        if (first, second) not in self._answers:
            try:
                found = CounterexampleSearch(first, second, judge=self._judge).search()
                self._answers[first, second] = found
            except Undecided as limit:
                self._answers[first, second] = str(limit)
        return self._answers[first, second]


def _by_demand(
    pairs: Sequence[tuple[AgentVersion, AgentVersion]],
) -> Iterator[tuple[ApprovalTerms, AgentVersion, AgentVersion]]:
    """The pairs without their terms, and then once for each thing that either version asks of people.

    A change from two approvals to one is thus found as a call that escalated for two and does not any more.
    """
    demands = [(ANY_REVIEWER, old, new) for old, new in pairs]
    demands += [(terms, old, new) for old, new in pairs for terms in dict.fromkeys([*old.demands, *new.demands])]
    for terms, old, new in demands:
        yield terms, old.escalating_only(terms), new.escalating_only(terms)


def _same(old: AgentVersion, new: AgentVersion) -> bool:
    return not old.peers and old.view == new.view and codec.digest(old.plan) == codec.digest(new.plan)


def _cannot_break_changed_rule(pair: tuple[AgentVersion, AgentVersion]) -> bool:
    """A sort key. An example reads best with an agent that can itself break a changed rule."""
    changed = set(pair[0].plan.rules) ^ set(pair[1].plan.rules)
    return not (changed and any(version.could_break(changed) for version in pair))


def _example(found: VerdictDifference, terms: ApprovalTerms, *, loosened: bool, agent: str | None) -> VerdictExample:
    before, after = (found.strict, found.lenient) if loosened else (found.lenient, found.strict)
    example = VerdictExample(found.point, found.witness, before, after, agent, found.provided)
    if terms == ANY_REVIEWER or found.strict != "escalate":
        return example
    dropped, added = (terms, None) if loosened else (None, terms)
    return replace(example, before="escalate", after="escalate", dropped=dropped, added=added)
