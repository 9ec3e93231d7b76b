"""The result of a diff of meaning: looser, stricter, both, equivalent or undecided, with examples."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from cc2.compiler.model import ApprovalTerms, Clause
from cc2.compiler.semantics import describe_terms

from ..witnesses import Witness, WitnessStep, proviso
from .versions import DecisionPoint

Relation = Literal["equivalent", "stricter", "looser", "both", "undecided"]
Direction = Literal["looser", "stricter"]

_MAX_REASONS = 10
_WORDS = {"allow": "allowed", "deny": "denied", "escalate": "sent to a person"}


@dataclass(frozen=True, slots=True)
class VerdictExample:
    """A run after which the two versions' gates answer differently. `agent` is set where it is not obvious.

    The answers are those of gates without the rules in `provided`, which both versions have and the run does not pass.
    Where both escalate, `dropped` is what only the old version asks of people, or `added` what only the new one does.
    """

    point: DecisionPoint
    witness: Witness
    before: str
    after: str
    agent: str | None = None
    provided: tuple[Clause, ...] = ()
    dropped: ApprovalTerms | None = None
    added: ApprovalTerms | None = None

    @property
    def sentence(self) -> str:
        start, *steps = self.witness.steps
        subject = "the end of a run" if self.point.ends else "going on"
        if self.point.tool is not None:
            subject = steps.pop().call
        if self.agent:
            subject += f" {'of' if self.point.ends else 'by'} {self.agent}"
        text = f"{subject} was {_WORDS[self.before]} and is now {_WORDS[self.after]}"
        if self.dropped:
            text = f"{subject} needed {describe_terms(self.dropped)} and now does not"
        elif self.added:
            text = f"{subject} now needs {describe_terms(self.added)}"
        if self.point.behavior is not None:
            text += f" in behavior {self.point.behavior}"
        if start.details:
            text += f", given {', '.join(start.details)}"
        if steps:
            text += f", after {Witness((WitnessStep(), *steps))}"
        return text + proviso(self.provided)

    @property
    def steps(self) -> list[str]:
        return self.witness.lines

    def to_json(self) -> dict[str, Any]:
        return {
            "sentence": self.sentence,
            "before": self.before,
            "after": self.after,
            "steps": self.steps,
            "tool": self.point.tool,
            "arguments": self.witness.steps[-1].arguments if self.point.tool else None,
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
    """An example for each direction, if one was found.

    `unresolved` pairs a direction with a reason why a change in that direction could not be ruled out.
    """

    looser: VerdictExample | DeclaredChange | None = None
    stricter: VerdictExample | DeclaredChange | None = None
    unresolved: tuple[tuple[Direction, str], ...] = ()
    remarks: tuple[str, ...] = ()

    @staticmethod
    def undecided(reason: str) -> "Comparison":
        return Comparison(unresolved=(("looser", reason), ("stricter", reason)))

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
            tuple(dict.fromkeys(each for part in parts for each in part.unresolved)),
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
        return tuple(dict.fromkeys(direction for direction, _ in self.unresolved if getattr(self, direction) is None))

    @property
    def notes(self) -> tuple[str, ...]:
        still_open = self.open
        reasons = list(dict.fromkeys(reason for direction, reason in self.unresolved if direction in still_open))
        more = [f"… and {len(reasons) - _MAX_REASONS} more reasons"] if len(reasons) > _MAX_REASONS else []
        return (*reasons[:_MAX_REASONS], *more, *self.remarks)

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
