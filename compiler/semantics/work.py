"""Counts the work of one verdict, so that no arguments or results can keep the gate busy for long.

Only work on values that a certificate keeps is counted, so a replay counts the same.
"""

from fractions import Fraction
from typing import Any

from .values import MAX_INTEGER_BITS

MAX_STEPS = 2_000_000
CHARACTERS_A_STEP = 32


class WorkLimitExceeded(Exception):
    """Judging would take more than the gate allows. The message says which limit was passed."""


class Work:
    """The steps that one verdict has left."""

    __slots__ = ("left",)

    def __init__(self) -> None:
        self.left = MAX_STEPS

    def spend(self, steps: int) -> None:
        self.left -= steps
        if self.left < 0:
            raise WorkLimitExceeded(f"judging it takes more than {MAX_STEPS:,} steps, the limit for one verdict")

    def spend_on(self, value: Any) -> None:
        """Counts one pass over the value and all that it holds."""
        if isinstance(value, str):
            self.spend(len(value) // CHARACTERS_A_STEP)
        elif isinstance(value, list | dict):
            self.spend(len(value))
            for item in (*value, *value.values()) if isinstance(value, dict) else value:
                self.spend_on(item)
        elif type(value) is float:
            # Arithmetic first reads it as the decimal that it prints as.
            self.spend(4)
        elif type(value) is Fraction:
            # Adding two fractions takes time in the square of their length.
            self.spend(4 + (value.denominator.bit_length() // 256) ** 2)


def within_limit(number: int | Fraction) -> int | Fraction:
    """The result of arithmetic, as an `int` if it is whole."""
    if max(number.numerator.bit_length(), number.denominator.bit_length()) > MAX_INTEGER_BITS:
        raise WorkLimitExceeded(f"it computes a number of more than {MAX_INTEGER_BITS:,} bits, the limit for one")
    return number.numerator if number.denominator == 1 else number
