"""Whether a new revision is stricter or looser than an old one, with an example of each."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from cc2.compiler.model import codec

from ..limits import Undecided
from ..witnesses import Evaluate, Witness, WitnessStep
from .verdicts.counterexample_search import CounterexampleSearch, GateOutcome, VerdictDifference
from .versions import AgentVersion, DecisionPoint

Relation = Literal["equivalent", "stricter", "looser", "both", "undecided"]
Direction = Literal["looser", "stricter"]

_MOST_REASONS = 10
_WORDS = {"allow": "allowed", "deny": "denied", "escalate": "sent to a person"}


@dataclass(frozen=True, slots=True)
class VerdictExample:
    """What the gate of each revision answered after the same steps. `agent` is set where it is not obvious."""

    question: DecisionPoint
    witness: Witness
    before: str
    after: str
    agent: str | None = None

    @property
    def sentence(self) -> str:
        start, *steps = self.witness.moments
        subject = "the end of a run" if self.question.ends else "going on"
        if self.question.tool is not None:
            subject = steps.pop().call
        if self.agent:
            subject += f" {'of' if self.question.ends else 'by'} {self.agent}"
        text = f"{subject} was {_WORDS[self.before]} and is now {_WORDS[self.after]}"
        if self.question.behavior is not None:
            text += f" in behavior {self.question.behavior}"
        if start.circumstances:
            text += f", given {', '.join(start.circumstances)}"
        if steps:
            text += f", after {Witness((WitnessStep(), *steps))}"
        return text

    @property
    def steps(self) -> list[str]:
        return self.witness.lines

    def to_json(self) -> dict[str, Any]:
        return {
            "sentence": self.sentence,
            "before": self.before,
            "after": self.after,
            "steps": self.steps,
            "tool": self.question.tool,
            "arguments": self.witness.moments[-1].arguments if self.question.tool else None,
        }


@dataclass(frozen=True, slots=True)
class DeclaredChange:
    """A difference that the declarations show by themselves, such as a new agent. No gate has to confirm it."""

    sentence: str

    @property
    def steps(self) -> list[str]:
        return []

    def to_json(self) -> dict[str, Any]:
        return {"sentence": self.sentence, "steps": []} | dict.fromkeys(("before", "after", "tool", "arguments"))


@dataclass(frozen=True, slots=True)
class Comparison:
    """`doubts` pairs a direction with a reason why nothing in that direction could be ruled out."""

    looser: VerdictExample | DeclaredChange | None = None
    stricter: VerdictExample | DeclaredChange | None = None
    doubts: tuple[tuple[Direction, str], ...] = ()
    remarks: tuple[str, ...] = ()

    @staticmethod
    def undecided(reason: str) -> "Comparison":
        return Comparison(doubts=(("looser", reason), ("stricter", reason)))

    @staticmethod
    def declared(sentence: str, *, looser: bool) -> "Comparison":
        return Comparison(looser=DeclaredChange(sentence)) if looser else Comparison(stricter=DeclaredChange(sentence))

    @staticmethod
    def combined(parts: Iterable["Comparison"]) -> "Comparison":
        """The comparison of a whole, from those of its parts. The first example of each direction is kept."""
        parts = list(parts)
        return Comparison(
            next((part.looser for part in parts if part.looser), None),
            next((part.stricter for part in parts if part.stricter), None),
            tuple(dict.fromkeys(doubt for part in parts for doubt in part.doubts)),
            tuple(dict.fromkeys(remark for part in parts for remark in part.remarks)),
        )

    def by(self, agent: str) -> "Comparison":
        """The same, with the agent's name in each example that names none."""
        looser, stricter = (
            replace(each, agent=each.agent or agent) if isinstance(each, VerdictExample) else each
            for each in (self.looser, self.stricter)
        )
        return replace(self, looser=looser, stricter=stricter)

    @property
    def open(self) -> tuple[Direction, ...]:
        """Each direction for which there is neither an example nor a proof that none exists."""
        return tuple(dict.fromkeys(way for way, _ in self.doubts if getattr(self, way) is None))

    @property
    def notes(self) -> tuple[str, ...]:
        still_open = self.open
        reasons = list(dict.fromkeys(reason for way, reason in self.doubts if way in still_open))
        more = [f"… and {len(reasons) - _MOST_REASONS} more reasons"] if len(reasons) > _MOST_REASONS else []
        return (*reasons[:_MOST_REASONS], *more, *self.remarks)

    @property
    def relation(self) -> Relation:
        if self.open:
            return "undecided"
        if self.looser:
            return "both" if self.stricter else "looser"
        return "stricter" if self.stricter else "equivalent"

    @property
    def may_be_looser(self) -> bool:
        return self.looser is not None or "looser" in self.open

    def to_json(self) -> dict[str, Any]:
        examples = {"looser": self.looser, "stricter": self.stricter}
        shown = {name: example and example.to_json() for name, example in examples.items()}
        return {"relation": self.relation, **shown, "notes": list(self.notes)}


class VerdictComparer:
    """Compares the verdicts of pairs of sides, and remembers each answer."""

    def __init__(self, *, judge: GateOutcome, evaluate: Evaluate) -> None:
        self._judge, self._evaluate = judge, evaluate
        self._answers: dict[tuple[AgentVersion, AgentVersion], VerdictDifference | str | None] = {}

    def compare(self, pairs: Sequence[tuple[AgentVersion, AgentVersion]], *, naming: bool = False) -> Comparison:
        """Each pair is the old and the new side of one agent. With `naming`, what is found says whose it is."""
        examples: dict[Direction, VerdictExample] = {}
        doubts: list[tuple[Direction, str]] = []
        for old, new in sorted((pair for pair in pairs if not _same(*pair)), key=_bystander):
            agent = new.plan.agent if naming else None
            ways: dict[Direction, tuple[AgentVersion, AgentVersion]] = {"looser": (old, new), "stricter": (new, old)}
            for way, sides in ways.items():
                found = None if way in examples else self._harsher(*sides)
                if isinstance(found, VerdictDifference):
                    examples[way] = _example(found, loosened=way == "looser", agent=agent)
                elif found:
                    whose = f" for {agent}" if agent else ""
                    doubts.append((way, f"whether anything is {way}{whose} cannot be decided: {found}"))
        return Comparison(examples.get("looser"), examples.get("stricter"), tuple(doubts))

    def not_ruled_out(self, first: AgentVersion, second: AgentVersion) -> set[tuple[str | None, str | None]]:
        """Each behavior and tool for which the first side may be the harsher."""
        if _same(first, second):
            return set()
        direction = CounterexampleSearch(first, second, judge=self._judge, evaluate=self._evaluate)
        return {(question.behavior, question.tool) for question in direction.unproved()}

    def _harsher(self, first: AgentVersion, second: AgentVersion) -> VerdictDifference | str | None:
        """An example, or why there is no proof that none exists."""
        if (first, second) not in self._answers:
            try:
                found = CounterexampleSearch(first, second, judge=self._judge, evaluate=self._evaluate).search()
                self._answers[first, second] = found
            except Undecided as limit:
                self._answers[first, second] = str(limit)
        return self._answers[first, second]


def _same(old: AgentVersion, new: AgentVersion) -> bool:
    return not old.peers and old.view == new.view and codec.digest(old.plan) == codec.digest(new.plan)


def _bystander(pair: tuple[AgentVersion, AgentVersion]) -> bool:
    """An example reads best with an agent that can itself break a changed rule."""
    changed = set(pair[0].plan.rules) ^ set(pair[1].plan.rules)
    return not (changed and any(side.could_break(changed) for side in pair))


def _example(found: VerdictDifference, *, loosened: bool, agent: str | None) -> VerdictExample:
    before, after = (found.harsh, found.mild) if loosened else (found.mild, found.harsh)
    return VerdictExample(found.question, found.witness, before, after, agent)
