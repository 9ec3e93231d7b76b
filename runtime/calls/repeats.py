"""Whether a call would repeat one whose outcome is unknown, and the ruling that it then gets."""

import operator
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from typing import Any

from cc2.compiler.model.plans import Capability

from ..runs.lifecycle.journal import RunJournal
from ..runs.stored.records import StepRecord
from ..runs.stored.rows import find_step
from .decisions import CertifiedDecision, decide_outside_plan
from .extensions.tools import MountedTool
from .values.identity import stable_form
from .values.masking import SecretMasker
from .values.schemas import required_by
from .values.storable import dumps


async def repeated_by(
    ledger: RunJournal, step: StepRecord, capability: Capability, mounted: MountedTool | None, *, planned: bool
) -> list[StepRecord]:
    """The earlier calls that may have taken effect unseen, and that this one would repeat.

    `planned` says that it is a coalition's step. A person has then been asked about each earlier one that is settled,
    and a strategy may need the same call again.
    """
    if capability.repeatable:
        return []
    own = await _as_stored(ledger, ledger.ticket.history.unknown.of_tool(step.tool))
    others = [
        each.id for each in await ledger.unknown_in_other_runs() if (each.actor, each.tool) == (step.actor, step.tool)
    ]
    ids = [each for each in dict.fromkeys([*others, *step.unknown_outcomes]) if all(each != one.id for one in own)]
    if not (own or ids):
        return []
    only = _deciding_arguments(capability, mounted)
    # Another run has not been told of the doubt, so it has no cause to reword the call.
    return [
        earlier
        for earlier in await _as_stored(ledger, ids)
        if _unseen(earlier, step) and _repeats(earlier, step, only, operator.ne)
    ] + [
        earlier
        for earlier in own
        if (earlier.state == "unknown" if planned else _unseen(earlier, step))
        and _repeats(earlier, step, only, _plainly_differ)
    ]


async def is_answered_by_settling(ledger: RunJournal, step: StepRecord) -> bool:
    """Whether people have said enough of the calls that a repeat waits on: one took effect, or none did."""
    states = {each.state for each in await _as_stored(ledger, step.unknown_outcomes)}
    return "returned" in states or states == {"not_run"}


async def _as_stored(ledger: RunJournal, ids: Sequence[str]) -> list[StepRecord]:
    """Read afresh, since a person may settle a call at any time."""
    found = await ledger.read(lambda tx: [find_step(tx, each) for each in ids]) if ids else []
    return [step for step in found if step is not None]


def _unseen(earlier: StepRecord, step: StepRecord) -> bool:
    """Whether the earlier call may have taken effect without the maker of this step having been told that it did."""
    if earlier.state == "returned":
        return "told" in earlier.kept or earlier.id in step.unknown_outcomes
    return earlier.state in ("unknown", "timed_out")


def _deciding_arguments(capability: Capability, mounted: MountedTool | None) -> set[str]:
    """Those that `args:` lists or the tool requires."""
    schema = mounted and getattr(mounted.tool, "args_schema", None)
    return {*(capability.args or ()), *(required_by(schema) if schema else ())}


def _repeats(earlier: StepRecord, step: StepRecord, only: Collection[str], differ: Callable[[Any, Any], bool]) -> bool:
    """Whether two calls of one tool may ask for the same.

    The arguments in `only` count, or all if it is empty. A default does not, as it may be a fresh id or the time.
    """
    if "asked" in step.kept and step.kept["asked"] == earlier.kept.get("asked"):
        return True
    defaults = {*step.kept.get("defaults", ()), *earlier.kept.get("defaults", ())}
    return not any(
        differ(stable_form(step.arguments[name]), stable_form(earlier.arguments[name]))
        for name in (step.arguments.keys() & earlier.arguments.keys()) - defaults
        if not only or name in only
    )


def _plainly_differ(one: Any, other: Any) -> bool:
    """Whether two values differ by more than a model's rewording of a call that it tries again."""
    if isinstance(one, str) and isinstance(other, str):
        if len(one.split()) > 1 or len(other.split()) > 1:
            return False
        words, others = (
            re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).casefold()) for text in (one, other)
        )
        return not (set(words) <= set(others) or set(others) <= set(words) or "".join(words) == "".join(others))
    if isinstance(one, dict) and isinstance(other, dict):
        return any(_plainly_differ(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        # Lists that share an item, such as a recipient, would repeat part of the effect.
        return set(map(dumps, one)).isdisjoint(map(dumps, other)) and any(map(_plainly_differ, one, other))
    return one is not None and other is not None and bool(one != other)


def on_repeating(
    step: StepRecord, ruling: CertifiedDecision, repeated: Sequence[StepRecord], masks: SecretMasker, *, approved: bool
) -> CertifiedDecision:
    """The ruling on a call that its plan does not deny. An approval covers only the repeats that were shown with it."""
    if not repeated or (approved and all(each.id in step.kept.get("repeats", ()) for each in repeated)):
        return ruling
    if done := [each for each in repeated if each.state == "returned" and each.id in step.unknown_outcomes]:
        result = "" if done[-1].result is None else f", and returned {masks.text(dumps(masks.shown(done[-1].result)))}"
        why = f"it is not needed, as {done[-1].reviewer} found that the earlier call took effect{result}"
        return decide_outside_plan(step.tool, step.arguments, gate="repeat", why=why)
    last = repeated[-1]
    fate = (
        f"which {last.reviewer} found to have taken effect" if last.state == "returned" else "whose outcome is unknown"
    )
    why = f"it repeats {last.id}, {fate}"
    waits = decide_outside_plan(step.tool, step.arguments, gate="repeat", why=why, outcome="escalate")
    if ruling.outcome == "allow":
        return waits
    both = {name: [*ruling.data[name], *waits.data[name]] for name in ("gates", "rules")}
    return ruling._replace(sentence=f"{ruling.sentence}; {why}", data={**ruling.data, **both})
