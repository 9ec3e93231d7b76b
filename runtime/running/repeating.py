"""Whether a call would repeat one whose outcome is unknown, and the ruling that it then gets."""

import unicodedata
from collections.abc import Collection, Sequence
from typing import Any

from cc2.compiler.model.plans import Capability

from ..composition.tools import MountedTool
from .identity import stable_form
from .keeping import dumps
from .ledger import Ledger
from .masks import Masks
from .parameters import required_by
from .records import Step
from .rows import find_step
from .rulings import Ruling, rule_outside_plan


async def repeated_by(
    ledger: Ledger, step: Step, capability: Capability, mounted: MountedTool | None, *, planned: bool
) -> list[Step]:
    """The earlier calls on the thread that may have taken effect unseen, and that this one would repeat.

    `planned` says that it is a coalition's step. A person has then been asked about each earlier one that is settled,
    and a strategy may need the same call again.
    """
    if capability.repeatable:
        return []
    only = _deciding_arguments(capability, mounted)
    return [
        earlier
        for earlier in await _as_stored(ledger, ledger.ticket.history.unknown.of_tool(step.tool))
        if (earlier.state == "unknown" if planned else _unseen(earlier, step)) and _repeats(earlier, step, only)
    ]


async def is_answered_by_settling(ledger: Ledger, step: Step) -> bool:
    """Whether people have said enough of the calls that a repeat waits on: one took effect, or none did."""
    states = {each.state for each in await _as_stored(ledger, step.unknown_outcomes)}
    return "returned" in states or states == {"not_run"}


async def _as_stored(ledger: Ledger, ids: Sequence[str]) -> list[Step]:
    """Read afresh, since a person may settle a call at any time."""
    found = await ledger.read(lambda tx: [find_step(tx, each) for each in ids]) if ids else []
    return [step for step in found if step is not None]


def _unseen(earlier: Step, step: Step) -> bool:
    """Whether the earlier call may have taken effect without the maker of this step having been told that it did."""
    if earlier.state == "returned":
        return "told" in earlier.kept or earlier.id in step.unknown_outcomes
    return earlier.state in ("unknown", "timed_out")


def _deciding_arguments(capability: Capability, mounted: MountedTool | None) -> set[str] | None:
    """Those that `args:` lists or the tool requires. With no `args:` it is None, and every argument decides."""
    if not capability.args:
        return None
    schema = mounted and getattr(mounted.tool, "args_schema", None)
    return {*capability.args, *required_by(schema)} if schema else None


def _repeats(earlier: Step, step: Step, only: Collection[str] | None) -> bool:
    """Whether two calls of one tool ask for the same.

    With `only`, no other argument counts. A default counts in neither call, as it may be a fresh id or the time.
    """
    if "asked" in step.kept and step.kept["asked"] == earlier.kept.get("asked"):
        return True
    defaults = {*step.kept.get("defaults", ()), *earlier.kept.get("defaults", ())}
    return all(
        _loosely(stable_form(step.arguments.get(name))) == _loosely(stable_form(earlier.arguments.get(name)))
        for name in (step.arguments.keys() | earlier.arguments.keys()) - defaults
        if only is None or name in only
    )


def _loosely(value: Any) -> Any:
    """A model that tries again may not write a text exactly as it did before."""
    if isinstance(value, str):
        return unicodedata.normalize("NFKC", value).casefold().split()
    if isinstance(value, list):
        return tuple(map(_loosely, value))
    return {key: _loosely(item) for key, item in value.items()} if isinstance(value, dict) else value


def on_repeating(step: Step, ruling: Ruling, repeated: Sequence[Step], masks: Masks, *, approved: bool) -> Ruling:
    """The ruling on a call that its plan does not deny. An approval covers only the repeats that were shown with it."""
    if not repeated or (approved and all(each.id in step.kept.get("repeats", ()) for each in repeated)):
        return ruling
    if done := [each for each in repeated if each.state == "returned" and each.id in step.unknown_outcomes]:
        result = "" if done[-1].result is None else f", and returned {masks.text(dumps(masks.shown(done[-1].result)))}"
        why = f"it is not needed, as {done[-1].reviewer} found that the earlier call took effect{result}"
        return rule_outside_plan(step.tool, step.arguments, gate="repeat", why=why)
    last = repeated[-1]
    fate = (
        f"which {last.reviewer} found to have taken effect" if last.state == "returned" else "whose outcome is unknown"
    )
    why = f"it repeats {last.id}, {fate}"
    waits = rule_outside_plan(step.tool, step.arguments, gate="repeat", why=why, outcome="escalate")
    if ruling.outcome == "allow":
        return waits
    both = {name: [*ruling.data[name], *waits.data[name]] for name in ("gates", "rules")}
    return ruling._replace(sentence=f"{ruling.sentence}; {why}", data={**ruling.data, **both})
