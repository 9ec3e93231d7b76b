"""A reviewer's edit of a call's arguments: reading it exactly, checking it, and what it changes in the step."""

import json
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, Literal, NoReturn, TypeAlias

from cc2.compiler.semantics import MAX_INTEGER_BITS
from cc2.errors import BadInput

from ..calls import MAX_STORED_BYTES, EditCheck, StepChanges, StepRecord, StoredArguments, dumps, fits, jsonable
from .answer_secrets import AnswerMasker

# How edited arguments are taken. With `whole`, as from an editor that shows them all, they are checked against the
# tool's schema as they stand. With `checked`, an edit that changes an argument may first leave out required ones, which
# keep their values. `unchecked` is the same for a host that has the tool itself, and leaves the rest to its validation.
EditMode: TypeAlias = Literal["whole", "checked", "unchecked"]


def edit_changes(
    step: StepRecord, arguments: Mapping[str, Any] | None, masker: AnswerMasker, mode: EditMode
) -> StepChanges:
    """The changes for edited arguments.

    Only the differences are kept, so that a masked argument keeps its real value.
    """
    if arguments is None:
        return {}
    if step.kind != "call" or not isinstance(arguments, Mapping):
        raise BadInput("edited arguments are a JSON object, and only a tool call has any")
    old, new = step.arguments, masker.arguments(step, storable("the arguments", arguments))
    edits = {name: item for name, item in new.items() if name not in old or dumps(item) != dumps(old[name])}
    if not edits and new.keys() == old.keys():
        return {}
    # An edit that changes none of the arguments can only mean to remove those that it leaves out.
    is_whole = mode == "whole" or edits.keys().isdisjoint(old)
    if not is_whole:
        required = EditCheck(step, new).missing
        new = StoredArguments({name: item for name, item in old.items() if name in new or name in required} | new)
    check = EditCheck(step, new)
    if check.missing or (check.faults and mode != "unchecked"):
        raise BadInput(f"the edited arguments are invalid: {'; '.join(check.faults[:5])}")
    notes = step.notes._replace(
        edits={**step.notes.edits, **edits},
        left_out={name: item for name, item in {**step.notes.left_out, **old}.items() if name not in new},
        whole_edit=is_whole or step.notes.whole_edit,
    )
    return {"arguments": new, "notes": notes}


def storable(what: str, value: Any) -> Any:
    """A JSON copy of what a person gave, or `BadInput` that names `what`."""
    try:
        copy = jsonable(value)
    except ValueError as error:
        raise BadInput(f"{what} cannot be stored: {error}") from None
    if not fits(copy):
        raise BadInput(f"{what} cannot be stored: the limit is {MAX_STORED_BYTES:,} bytes")
    return copy


def exact_json(what: str, text: str) -> Any:
    """Reads JSON that a person typed. It refuses what would be stored as anything other than what they wrote."""

    def refuse(problem: str) -> NoReturn:
        raise BadInput(f"{what} cannot be stored as written: {problem}")

    def entries(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if twice := [name for name, count in Counter(name for name, _ in pairs).items() if count > 1]:
            refuse(f"{twice[0]} is given twice")
        return dict(pairs)

    def decimal(written: str) -> float:
        if Decimal(repr(number := float(written))) != Decimal(written):
            refuse(f"{written[:60]} would become {number!r}. If the tool takes a decimal, write it in quotes")
        return number

    def integer(written: str) -> int:
        if (number := int(written)).bit_length() > MAX_INTEGER_BITS:
            refuse(f"a whole number may have {MAX_INTEGER_BITS:,} bits")
        return number

    text = text.removeprefix("\ufeff")
    try:
        return json.loads(
            text,
            object_pairs_hook=entries,
            parse_float=decimal,
            parse_int=integer,
            parse_constant=lambda name: refuse(f"{name} is not a finite number"),
        )
    except json.JSONDecodeError as error:
        place = f"at line {error.lineno}, column {error.colno}"
        raise BadInput(f"{what} must be JSON: {error.msg} {place}{_hint(text, error.pos)}") from None
    except BadInput:
        raise
    except (ValueError, InvalidOperation, RecursionError):
        refuse("it is nested too deeply, or holds too long a number")


def _hint(text: str, at: int) -> str:
    if text[at : at + 1] in tuple("'“”‘’"):
        return "; write straight double quotes"
    is_last_comma = text[: at + 1].rstrip("]}").rstrip().endswith(",") and text[at:].lstrip(", \t\r\n")[:1] in tuple(
        "]}"
    )
    return "; remove the last comma" if is_last_comma else ""
