"""Functions of values: their result depends on their arguments alone. A new one is one entry of `FUNCTIONS`."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from ...model import expressions as ex
from ..frames import Reader
from ..values import KINDS, ValueType, length
from .encoding import Encoder, Symbolic, Term
from .record import Builtin, Parameter

_ONE_SCALAR_TYPE = {("number",), ("string",), ("boolean",)}


def function(
    name: str,
    *parameters: Parameter,
    result: ValueType | None,
    doc: str,
    example: str,
    compute: Callable[..., Any],
    encode: Callable[..., Term] | None = None,
    try_also: Callable[[str], Iterable[str]] = lambda _: (),
    never_negative: bool = False,
) -> Builtin:
    """The record of a function that is unknown whenever an argument is unknown or has the wrong type.

    `compute` gets arguments of the right types, and returns a plain value, or None for unknown. Strings that are equal
    in NFC must give results that are.

    `encode` gets the encoder and one z3 term for each argument, and returns the term of the result. It suits a
    function that is never unknown, and whose parameters are each a number, a string or a boolean. Without it the
    function is uninterpreted: comparisons of revisions stay sound, and may be undecided. `try_also` then helps to find
    examples, by suggesting arguments from a string that a rule mentions.
    """
    if encode and not {(result,), *(parameter.types for parameter in parameters)} <= _ONE_SCALAR_TYPE:
        raise ValueError(f"{name} can have an exact encoding only over numbers, strings and booleans")
    accepted = [
        {kind for kind, type_name in KINDS.items() if not parameter.types or type_name in parameter.types}
        for parameter in parameters
    ]

    def checked(*values: Any) -> Any:
        well_typed = all(type(value) in kinds for value, kinds in zip(values, accepted, strict=True))
        return compute(*values) if well_typed else None

    def evaluate(*readers: Reader) -> Reader:
        return lambda frame: checked(*[read(frame) for read in readers])

    types = [parameter.types[0] if len(parameter.types) == 1 else None for parameter in parameters]

    def encode_call(smt: Encoder, *operands: Symbolic) -> Symbolic:
        typed = list(zip(types, operands, strict=True))
        if encode is None:
            return smt.uninterpreted(name, result, typed, checked, try_also)
        return smt.exact(result, typed, partial(encode, smt))

    return Builtin(
        name=name,
        parameters=parameters,
        result=result,
        doc=doc,
        example=example,
        never_negative=never_negative,
        build=lambda *operands: ex.Apply(name, operands),
        evaluate=evaluate,
        encode=encode_call,
    )


FUNCTIONS = (
    function(
        "abs",
        Parameter("x", types=("number",)),
        result="number",
        doc="The number without its sign.",
        example="abs(args.amount)",
        never_negative=True,
        compute=abs,
        encode=lambda smt, x: smt.if_then_else(x < 0, -x, x),
    ),
    function(
        "downcase",
        Parameter("text", types=("string",)),
        result="string",
        doc="The string in lower case, by Unicode's rules for no particular language.",
        example="downcase(args.email)",
        compute=str.lower,
        try_also=lambda text: [text.upper(), text.lower()],
    ),
    # Stored plans hold `length` as a node of its own.
    Builtin(
        name="length",
        parameters=(Parameter("whole", types=("string", "list", "map")),),
        result="number",
        doc="The number of characters in a string, items in a list or keys in a map.",
        example="length(args.items)",
        never_negative=True,
        build=ex.Length,
        evaluate=lambda whole: lambda frame: length(whole(frame)),
        encode=lambda smt, whole: smt.length(whole),
    ),
)
