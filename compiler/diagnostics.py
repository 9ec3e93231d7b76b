"""Errors and warnings about a program."""

from dataclasses import dataclass
from typing import Literal

from .source import Span


@dataclass(frozen=True, slots=True)
class Related:
    """Another place that a diagnostic refers to, such as the first of two declarations."""

    span: Span
    label: str


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One error or warning.

    `code` is a stable snake_case name for the kind of fault; `notes` are further lines, such as a trace.
    """

    severity: Literal["error", "warning"]
    code: str
    message: str
    span: Span | None = None
    hint: str | None = None
    related: tuple[Related, ...] = ()
    notes: tuple[str, ...] = ()


def too_large(path: str, what: str, limit: int) -> Diagnostic:
    message = f"{what} is larger than the limit of {limit // 2**20} MiB"
    return Diagnostic("error", "limit", message, Span(path, 0, 0), "split it up, or leave out what is not needed")
