"""Finds the calls of unknown outcome that a new call would repeat, and makes it wait for a person."""

import operator
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .decisions import CertifiedDecision, decide_outside_plan
from .interfaces import Caller, Journal
from .precheck import CheckedCall
from .steps import StepRecord
from .values import SecretMasker, dumps, required_by, stable_form, step_id


async def repeated_calls(
    caller: Caller, journal: Journal, step: StepRecord, call: CheckedCall, *, is_coalition_step: bool
) -> list[StepRecord]:
    """The earlier calls that may have taken effect unseen, and that this one would repeat."""
    if not could_repeat(caller, call):
        return []
    earlier = await journal.find_all(calls_in_doubt(caller, step, await journal.unknown_in_other_runs()))
    return repeats_among(caller, step, call, earlier, is_coalition_step=is_coalition_step)


def could_repeat(caller: Caller, call: CheckedCall) -> bool:
    """False where that can be ruled out without reading the store."""
    return not call.capability.repeatable and bool(caller.history.unknown or caller.thread_id is None)


def calls_in_doubt(caller: Caller, step: StepRecord, in_other_runs: Sequence[StepRecord]) -> list[str]:
    """The ids of the earlier calls of the step's tool whose outcome is or was unknown, with the thread's own last."""
    on_thread = caller.history.unknown.of_tool(step.tool)
    alike = [each.id for each in in_other_runs if (each.actor, each.tool) == (step.actor, step.tool)]
    return [each for each in dict.fromkeys([*alike, *step.unknown_outcomes]) if each not in on_thread] + on_thread


def repeats_among(
    caller: Caller, step: StepRecord, call: CheckedCall, in_doubt: list[StepRecord], *, is_coalition_step: bool = False
) -> list[StepRecord]:
    """Those of the `calls_in_doubt` that this call would repeat.

    A coalition's step repeats no call that is settled: a person has been asked about each, and a strategy may need
    the same call again.
    """
    on_thread = set(caller.history.unknown.of_tool(step.tool))

    def is_repeated(earlier: StepRecord) -> bool:
        if earlier.id not in on_thread:
            # Another run has not been told of the doubt, so it has no cause to reword the call.
            return _is_unseen(earlier, step) and _may_be_same(earlier, call, operator.ne)
        unseen = earlier.state == "unknown" if is_coalition_step else _is_unseen(earlier, step)
        return unseen and _may_be_same(earlier, call, _plainly_differ)

    return list(filter(is_repeated, in_doubt))


def request_digest(caller: Caller, tool: str, arguments: object, actor: str | None = None) -> str:
    """A digest of what was asked for, before defaults, hooks and a reviewer's edits, and without its secrets."""
    if isinstance(arguments, Mapping) and (secret := caller.actor(actor).secret_arguments(tool)):
        arguments = {name: value for name, value in arguments.items() if name not in secret}
    return step_id(tool, stable_form(arguments), *caller.salt).removeprefix("call_")


def decide_on_repeat(
    step: StepRecord,
    call: CheckedCall,
    decision: CertifiedDecision,
    repeated: Sequence[StepRecord],
    masker: SecretMasker,
    *,
    approved: bool,
) -> CertifiedDecision:
    """The decision on a call that its plan does not deny. `approved` says that a person has accepted these repeats."""
    if not repeated or (approved and decision.outcome == "allow"):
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
    return bool(step.unknown_outcomes) and answers_a_repeat(await journal.find_all(step.unknown_outcomes))


def answers_a_repeat(repeated: Sequence[StepRecord]) -> bool:
    """Whether people have said enough of the calls that a repeat waits on: one took effect, or none did."""
    states = {each.state for each in repeated}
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
