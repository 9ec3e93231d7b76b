"""The values that conditions read, and how they compare. None stands for unknown, as a value and as a truth.

Inside a list or a map None is null, and `WITHHELD` is a value that is there and cannot be read. Start with `kinds`.
"""

from .comparing import (
    compare_numbers,
    compare_strings,
    contains,
    equal,
    every,
    length,
    member,
    negate,
    some,
    with_nfc_keys,
)
from .copying import (
    EXACT_FLOATS,
    MAX_DEPTH,
    MAX_INTEGER_BITS,
    WITHHELD,
    WITHHELD_JSON,
    for_rules,
    nulls_withheld,
    plain,
    to_json,
)
from .kinds import KINDS, VALUE_TYPES, Amount, CallValue, Truth, ValueType, amount, amount_in, text
from .paths import entry, find, known, pruned, unpruned, value_at
from .results import ResultBlocks, as_result, listed, opened

__all__ = [
    "EXACT_FLOATS",
    "KINDS",
    "MAX_DEPTH",
    "MAX_INTEGER_BITS",
    "VALUE_TYPES",
    "WITHHELD",
    "WITHHELD_JSON",
    "Amount",
    "CallValue",
    "ResultBlocks",
    "Truth",
    "ValueType",
    "amount",
    "amount_in",
    "as_result",
    "compare_numbers",
    "compare_strings",
    "contains",
    "entry",
    "equal",
    "every",
    "find",
    "for_rules",
    "known",
    "length",
    "listed",
    "member",
    "negate",
    "nulls_withheld",
    "opened",
    "plain",
    "pruned",
    "some",
    "text",
    "to_json",
    "unpruned",
    "value_at",
    "with_nfc_keys",
]
