"""Whether a new revision is stricter or looser than an old one, with an example of each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..model.plans import Clause, Deliberate, Pipeline
from ..model.printing import show_pipeline
from ..model.verdict_plan import VerdictPlan
from ..proofs.operators import fault_of
from .direction import Direction, Found, Judge
from .limits import Undecided
from .sides import Question, Side
from .witnesses import Evaluate, Moment, Witness

Relation = Literal["equivalent", "stricter", "looser", "both", "undecided"]

_WORDS = {"allow": "allowed", "deny": "denied", "escalate": "sent to a person"}


@dataclass(frozen=True, slots=True)
class Example:
    """What the gate of each revision answered after the same steps. `agent` is set for a coalition's member."""

    question: Question
    witness: Witness
    before: str
    after: str
    agent: str | None = None

    @property
    def sentence(self) -> str:
        start, *steps = self.witness.moments
        subject = "the end of a run" if self.question.ends else "going on"
        if self.question.tool is not None:
            subject = steps.pop().call + (f" by {self.agent}" if self.agent else "")
        text = f"{subject} was {_WORDS[self.before]} and is now {_WORDS[self.after]}"
        if self.question.behavior is not None:
            text += f" in behavior {self.question.behavior}"
        if start.circumstances:
            text += f", given {', '.join(start.circumstances)}"
        if steps:
            text += f", after {Witness((Moment(), *steps))}"
        return text

    def to_json(self) -> dict[str, Any]:
        return {
            "sentence": self.sentence,
            "before": self.before,
            "after": self.after,
            "steps": self.witness.lines,
            "tool": self.question.tool,
            "arguments": self.witness.moments[-1].arguments if self.question.tool else None,
        }


@dataclass(frozen=True, slots=True)
class Comparison:
    """`open` names each direction for which there is neither an example nor a proof that none exists."""

    looser: Example | None = None
    stricter: Example | None = None
    open: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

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


def compare_sides(pairs: Sequence[tuple[Side, Side]], *, judge: Judge, evaluate: Evaluate) -> Comparison:
    """Each pair is the old and the new side of one agent."""
    examples: dict[str, Example] = {}
    doubts: dict[str, str] = {}
    for old, new in sorted(pairs, key=_bystander):
        for name, sides in (("looser", (old, new)), ("stricter", (new, old))):
            if name in examples or (old.plan == new.plan and old.view == new.view):
                continue
            try:
                found = Direction(*sides, judge=judge, evaluate=evaluate).search()
            except Undecided as limit:
                doubts.setdefault(name, f"whether anything is {name} cannot be decided: {limit}")
                continue
            if found:
                examples[name] = _example(found, loosened=name == "looser", agent=old.coalition and old.plan.agent)
    for old, new in pairs:
        for name, plans in (("looser", (old.plan, new.plan)), ("stricter", (new.plan, old.plan))):
            for where in () if old.coalition else _freed_pipelines(*plans):
                doubts.setdefault(name, f"{where} is {'now' if name == 'looser' else 'no longer'} feasible")
    still_open = {name: why for name, why in doubts.items() if name not in examples}
    asides = dict.fromkeys(note for old, new in pairs for note in _asides(old.plan, new.plan))
    return Comparison(
        examples.get("looser"), examples.get("stricter"), tuple(still_open), (*still_open.values(), *asides)
    )


def _bystander(pair: tuple[Side, Side]) -> bool:
    """An example reads best with an agent that can itself break a changed rule."""
    changed = set(pair[0].plan.rules) ^ set(pair[1].plan.rules)
    return not any(side.could_break(changed) for side in pair)


def _freed_pipelines(harsh: VerdictPlan, mild: VerdictPlan) -> Iterator[str]:
    """Those that are 0̲ under the one plan alone. The search misses them, as it judges one call at a time."""

    def fault(plan: VerdictPlan, behavior: str, pipeline: Pipeline) -> str | None:
        binding = (*(rule.clause for rule in plan.rules), *plan.behaviors[behavior].clauses)
        return fault_of(pipeline, plan.capabilities, binding)

    for name in sorted(harsh.behaviors.keys() & mild.behaviors.keys()):
        for pipeline in harsh.behaviors[name].pipelines:
            kept = pipeline in mild.behaviors[name].pipelines
            if kept and fault(harsh, name, pipeline) and not fault(mild, name, pipeline):
                yield f"`{show_pipeline(pipeline)}` in behavior {name}"


def _example(found: Found, *, loosened: bool, agent: str | None) -> Example:
    before, after = (found.harsh, found.mild) if loosened else (found.mild, found.harsh)
    return Example(found.question, found.witness, before, after, agent)


def _asides(old: VerdictPlan, new: VerdictPlan) -> Iterator[str]:
    """Changes to what the agent does, as against what it may do."""
    if _preferences(rule.clause for rule in old.rules) != _preferences(rule.clause for rule in new.rules):
        yield f"the preferences of {new.agent} changed"
    for name in sorted({*old.behaviors, *new.behaviors}):
        if name not in old.behaviors or name not in new.behaviors:
            yield f"behavior {name} of {new.agent} was {'added' if name in new.behaviors else 'removed'}"
            continue
        doings = [
            (
                each.triggers_on,
                [step for step in each.steps if not isinstance(step, Deliberate)],
                _preferences(each.clauses),
            )
            for each in (old.behaviors[name], new.behaviors[name])
        ]
        if doings[0] != doings[1]:
            yield f"the steps, triggers or preferences of behavior {name} of {new.agent} changed"


def _preferences(clauses: Iterable[Clause]) -> set[Clause]:
    return {clause for clause in clauses if clause.kind in ("prefer", "soft")}
