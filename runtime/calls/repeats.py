"""Finds the calls of unknown outcome that a new call would repeat, and makes it wait for a person."""

import operator
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

from .decisions import CertifiedDecision, decide_outside_plan
from .interfaces import Caller, Journal
from .precheck import CheckedCall
from .steps import StepRecord
from .values import SecretMasker, dumps, required_by, stable_form


async def repeated_calls(
    caller: Caller, journal: Journal, step: StepRecord, call: CheckedCall, *, is_coalition_step: bool
) -> list[StepRecord]:
    """The earlier calls that may have taken effect unseen, and that this one would repeat.

    A coalition's step repeats no call that is settled: a person has been asked about each, and a strategy may need
    the same call again.
    """
    if call.capability.repeatable or not (caller.history.unknown or caller.thread_id is None):
        return []
    on_thread = caller.history.unknown.of_tool(step.tool)
    others = await journal.unknown_in_other_runs()
    alike = [each.id for each in others if (each.actor, each.tool) == (step.actor, step.tool)]
    elsewhere = [each for each in dict.fromkeys([*alike, *step.unknown_outcomes]) if each not in on_thread]
    if not (on_thread or elsewhere):
        return []
    # Another run has not been told of the doubt, so it has no cause to reword the call.
    return [
        earlier
        for earlier in await journal.find_all(elsewhere)
        if _is_unseen(earlier, step) and _may_be_same(earlier, call, operator.ne)
    ] + [
        earlier
        for earlier in await journal.find_all(on_thread)
        if (earlier.state == "unknown" if is_coalition_step else _is_unseen(earlier, step))
        and _may_be_same(earlier, call, _plainly_differ)
    ]


def decide_on_repeat(
    step: StepRecord,
    call: CheckedCall,
    decision: CertifiedDecision,
    repeated: Sequence[StepRecord],
    masker: SecretMasker,
    *,
    approved: bool,
) -> CertifiedDecision:
    """The decision on a call that its plan does not deny. An approval covers only the repeats shown with it."""
    if not repeated or (approved and all(each.id in step.notes.repeats for each in repeated)):
        return decision
    if done := [each for each in repeated if each.state == "returned" and each.id in step.unknown_outcomes]:
        result = done[-1].result
        returned = "" if result is None else f", and returned {masker.text(dumps(masker.shown(result)))}"
        why = f"it is not needed, as {done[-1].reviewer} found that the earlier call took effect{returned}"
        return decide_outside_plan(step.tool, call.stored, gate="repeat", why=why)
    last = repeated[-1]
    fate = (
        f"which {last.reviewer} found to have taken effect" if last.state == "returned" else "whose outcome is unknown"
    )
    why = f"it repeats {last.id}, {fate}"
    waits = decide_outside_plan(step.tool, call.stored, gate="repeat", why=why, outcome="escalate")
    if decision.outcome == "allow":
        return waits
    both = {name: [*decision.data[name], *waits.data[name]] for name in ("gates", "rules")}
    return decision._replace(sentence=f"{decision.sentence}; {why}", data={**decision.data, **both})


async def is_answered_by_settling(journal: Journal, step: StepRecord) -> bool:
    """Whether people have said enough of the calls that a repeat waits on: one took effect, or none did."""
    if not step.unknown_outcomes:
        return False
    states = {each.state for each in await journal.find_all(step.unknown_outcomes)}
    return "returned" in states or states == {"not_run"}


def _is_unseen(earlier: StepRecord, step: StepRecord) -> bool:
    """Whether the earlier call may have taken effect without the maker of this step having been told that it did."""
    if earlier.state == "returned":
        return earlier.notes.reported_status is not None or earlier.id in step.unknown_outcomes
    return earlier.state in ("unknown", "timed_out")


def _may_be_same(earlier: StepRecord, call: CheckedCall, differ: Callable[[Any, Any], bool]) -> bool:
    """Whether two calls of one tool may ask for the same.

    The arguments that count are those that `args:` lists or the tool requires, or all if there are none. A default
    does not, as it may be a fresh id or the time.
    """
    if call.notes.request_digest is not None and call.notes.request_digest == earlier.notes.request_digest:
        return True
    schema = call.tool and getattr(call.tool.tool, "args_schema", None)
    deciding = {*(call.capability.args or ()), *(required_by(schema) if schema else ())}
    defaults = {*call.notes.defaults, *earlier.notes.defaults}
    return not any(
        differ(stable_form(call.stored[name]), stable_form(earlier.arguments[name]))
        for name in (call.stored.keys() & earlier.arguments.keys()) - defaults
        if not deciding or name in deciding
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
