"""What is done with a call's arguments and result: JSON forms, identity, size limits, secrets and a reviewer's edits.

Start with `forms.py`, which defines the raw, judged and stored forms of arguments.
"""

from .edits import altered, normalized, restore_defaults, types_in
from .forms import JudgedArguments, NoJsonForm, RawArguments, StoredArguments, detached, fields_of, form_of, same_form
from .identity import stable_form, step_id, without_generated
from .masking import WHOLE, SecretMasker, replaced, unwrapped
from .schemas import aliases_in, is_model, refuse_coerced, required_by, validated
from .storable import MAX_STORED_BYTES, blanked, bounded, bounded_text, dumps, fits, jsonable, readable, size_of

__all__ = [
    "MAX_STORED_BYTES",
    "WHOLE",
    "JudgedArguments",
    "NoJsonForm",
    "RawArguments",
    "SecretMasker",
    "StoredArguments",
    "aliases_in",
    "altered",
    "blanked",
    "bounded",
    "bounded_text",
    "detached",
    "dumps",
    "fields_of",
    "fits",
    "form_of",
    "is_model",
    "jsonable",
    "normalized",
    "readable",
    "refuse_coerced",
    "replaced",
    "required_by",
    "restore_defaults",
    "same_form",
    "size_of",
    "stable_form",
    "step_id",
    "types_in",
    "unwrapped",
    "validated",
    "without_generated",
]
