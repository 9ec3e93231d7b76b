"""Whether a call would repeat one whose outcome is unknown, and the ruling that it then gets."""

import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from cc2.compiler.model.plans import Capability

from ..composition.tools import MountedTool
from .identity import stable_form
from .keeping import dumps
from .masks import Masks
from .parameters import required_by
from .records import Step
from .rulings import Ruling, rule_outside_plan


def unseen(earlier: Step, step: Step) -> bool:
    """Whether the earlier call may have taken effect without the maker of this step having been told that it did."""
    if earlier.state == "returned":
        return "told" in earlier.kept or earlier.id in step.unknown_outcomes
    return earlier.state in ("unknown", "timed_out")


def deciding_arguments(capability: Capability, mounted: MountedTool | None) -> set[str] | None:
    """Those that `args:` lists or the tool requires. With no `args:` it is None, and every argument decides."""
    if not capability.args:
        return None
    schema = mounted and getattr(mounted.tool, "args_schema", None)
    return {*capability.args, *required_by(schema)} if schema else None


def repeats(earlier: Step, arguments: Mapping[str, Any], kept: Mapping[str, Any], only: Collection[str] | None) -> bool:
    """Whether a call of the same tool, which would be stored with these `arguments` and `kept`, asks for the same.

    With `only`, no other argument counts. A default counts in neither call, as it may be a fresh id or the time.
    """
    if "asked" in kept and kept["asked"] == earlier.kept.get("asked"):
        return True
    names = (arguments.keys() | earlier.arguments.keys()) - {*kept["defaults"], *earlier.kept.get("defaults", ())}
    return all(
        _loosely(stable_form(arguments.get(name))) == _loosely(stable_form(earlier.arguments.get(name)))
        for name in names
        if only is None or name in only
    )


def _loosely(value: Any) -> Any:
    """A model that tries again may not write a text exactly as it did before."""
    if isinstance(value, str):
        return unicodedata.normalize("NFKC", value).casefold().split()
    if isinstance(value, list):
        return tuple(map(_loosely, value))
    return {key: _loosely(item) for key, item in value.items()} if isinstance(value, dict) else value


def are_settled(awaited: Sequence[Step]) -> bool:
    """Whether people have said enough of the calls that a repeat waits on: one took effect, or none did."""
    states = {each.state for each in awaited}
    return "returned" in states or states == {"not_run"}


def on_repeating(
    step: Step, shown: Mapping[str, Any], ruling: Ruling, repeated: Sequence[Step], masks: Masks, *, approved: bool
) -> Ruling:
    """The ruling on a call that its plan does not deny. An approval covers only the repeats that were shown with it."""
    if not repeated or (approved and all(each.id in step.kept.get("repeats", ()) for each in repeated)):
        return ruling
    if done := [each for each in repeated if each.state == "returned" and each.id in step.unknown_outcomes]:
        result = "" if done[-1].result is None else f", and returned {masks.text(dumps(masks.shown(done[-1].result)))}"
        why = f"it is not needed, as {done[-1].reviewer} found that the earlier call took effect{result}"
        return rule_outside_plan(step.tool, shown, gate="repeat", why=why)
    last = repeated[-1]
    fate = (
        f"which {last.reviewer} found to have taken effect" if last.state == "returned" else "whose outcome is unknown"
    )
    why = f"it repeats {last.id}, {fate}"
    waits = rule_outside_plan(step.tool, shown, gate="repeat", why=why, outcome="escalate")
    if ruling.outcome == "allow":
        return waits
    both = {name: [*ruling.data[name], *waits.data[name]] for name in ("gates", "rules")}
    return ruling._replace(sentence=f"{ruling.sentence}; {why}", data={**ruling.data, **both})
