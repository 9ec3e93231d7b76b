"""Makes the record of a function of values, whose result depends on its arguments alone."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal

from ...model import expressions as ex
from ..frames import Frame, Reader
from ..values import KINDS, ValueType, listed, opened
from .encoding import Encoder, OpaqueFunction, Symbolic, Term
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
    encode_values: Callable[..., Symbolic | None] | None = None,
    try_also: Callable[[str], Iterable[str]] = lambda _: (),
    try_numbers: Sequence[int] = (0, 1, 2),
    within: range | None = None,
    entails: Callable[[str, str], bool | None] | None = None,
    never_negative: bool = False,
    items: ValueType | None = None,
    unknown: tuple[str, str] | None = None,
    steps: Callable[..., int] | None = None,
    variadic: bool = False,
    notation: Literal["call", "infix", "prefix"] = "call",
    symbol: str = "",
) -> Builtin:
    """The record of a function that is unknown whenever an argument is unknown or has the wrong type.

    `compute` gets arguments of the right types, and returns a plain value, or None for unknown. Strings that are equal
    in NFC must give results that are. Where a parameter takes a list or a map, a result that is JSON text is read as
    one. A call is charged for one pass over each argument, and for the further `steps` that its arguments take.

    `encode` gets the encoder and one z3 term for each argument, and returns the term of the result. It suits a
    function that is never unknown, and whose parameters are each a number, a string or a boolean. Any other may have
    `encode_values`, which gets the `ValueOperations` and each symbolic argument. With neither the function is an
    `OpaqueFunction`, which describes `try_also`, `try_numbers`, `within` and `entails`: comparisons of revisions stay
    sound, and may be undecided.
    """
    if encode and not {(result,), *(parameter.types for parameter in parameters)} <= _ONE_SCALAR_TYPE:
        raise ValueError(f"{name} can have an exact encoding only over numbers, strings and booleans")

    def for_each(count: int) -> tuple[Parameter, ...]:
        return (parameters + parameters[-1:] * count)[:count]

    def fit(values: Sequence[Any]) -> bool:
        for value, parameter in zip(values, for_each(len(values)), strict=True):
            if (kind := KINDS.get(type(value))) is None or (parameter.types and kind not in parameter.types):
                return False
        return True

    def checked(*values: Any) -> Any:
        return compute(*values) if fit(values) else None

    def evaluate(*readers: Reader) -> Reader:
        operands = [_opening(read, parameter) for read, parameter in zip(readers, for_each(len(readers)), strict=True)]

        def call(frame: Frame) -> Any:
            values = [read(frame) for read in operands]
            if not fit(values):
                return None
            frame.work.spend_on(values)
            if steps:
                frame.work.spend(steps(*values))
            return compute(*values)

        return call

    def encode_call(smt: Encoder, *operands: Symbolic) -> Symbolic:
        operations, given = smt.operations, for_each(len(operands))
        opened_operands = [
            operations.opened(each) if "map" in one.types else operations.listed(each) if "list" in one.types else each
            for one, each in zip(given, operands, strict=True)
        ]
        if encode_values and (encoded := encode_values(operations, *opened_operands)):
            return encoded
        types = [parameter.types[0] if len(parameter.types) == 1 else None for parameter in given]
        typed = list(zip(types, opened_operands, strict=True))
        if encode is None:
            opaque = OpaqueFunction(name, result, checked, try_also, try_numbers, within, entails)
            return operations.uninterpreted(opaque, typed)
        return operations.exact(result, typed, partial(encode, smt))

    return Builtin(
        name=name,
        parameters=parameters,
        result=result,
        doc=doc,
        example=example,
        never_negative=never_negative,
        items=items,
        unknown=unknown,
        variadic=variadic,
        notation=notation,
        symbol=symbol,
        build=lambda *operands: ex.Apply(name, operands),
        evaluate=evaluate,
        encode=encode_call,
    )


def _opening(read: Reader, parameter: Parameter) -> Reader:
    if "map" in parameter.types:
        return lambda frame: opened(read(frame))
    return (lambda frame: listed(read(frame))) if "list" in parameter.types else read
