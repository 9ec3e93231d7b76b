"""Reads CC1 capability contracts, and checks a pipeline against them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..syntax import Node
from .fields import JsonField

DEFAULT_SOURCE = "raw_data"


class ContractOperation(NamedTuple):
    """One operation of a contract, with the types that it takes and gives."""

    takes: str
    gives: str


class Contract(NamedTuple):
    """A CC1 capability's operations, and the hand-off types that it accepts and feeds."""

    capability: str
    operations: Mapping[str, ContractOperation]
    accepts_from: Sequence[str]
    feeds_into: Sequence[str]


class FlowStep(NamedTuple):
    """One step of a CC1 pipeline."""

    capability: str
    operation: str
    place: Node

    @property
    def tool(self) -> str:
        return f"{self.capability}.{self.operation}"


class Flow(NamedTuple):
    """A CC1 pipeline."""

    name: str
    source_ref: str
    source_type: str | None
    steps: Sequence[FlowStep]
    place: Node


def contract(document: JsonField) -> Contract:
    fields = _having(document, "capability", "operations", "accepts_from", "feeds_into")
    if not fields:
        return Contract("", {}, (), ())
    capability, operations, *ends = fields
    typed = {name: _having(field, "in", "out") for name, field in operations.entries().items()}
    return Contract(
        capability.text(),
        {name: ContractOperation(*(kind.text() for kind in kinds)) for name, kinds in typed.items() if kinds},
        *([item.text() for item in end.items()] for end in ends),
    )


def _having(field: JsonField, *required: str) -> list[JsonField]:
    """These fields, or none if any is missing. A contract's other fields only describe it."""
    found = field.fields(required, field.entries())
    return [found[name] for name in required] if found.keys() >= set(required) else []


def faults(flow: Flow, contracts: Mapping[str, Contract]) -> Iterator[tuple[str, Node]]:
    """Each reason why the pipeline is infeasible. Hand-offs are judged only when every step has a contract."""
    unknown = list(_unknown_steps(flow, contracts))
    yield from unknown
    if unknown or not flow.steps:
        return

    def operation(step: FlowStep) -> ContractOperation:
        return contracts[step.capability].operations[step.operation]

    first = flow.steps[0]
    if not _matches(flow.source_ref, contracts[first.capability].accepts_from):
        yield f"{first.capability} does not accept from the source {flow.source_ref}", first.place
    if flow.source_type not in (None, operation(first).takes):
        yield f"{first.tool} takes {operation(first).takes}, but the source is {flow.source_type}", first.place
    for producer, consumer in pairwise(flow.steps):
        gives, takes = operation(producer).gives, operation(consumer).takes
        if gives != takes:
            yield f"{consumer.tool} takes {takes}, but {producer.tool} before it gives {gives}", consumer.place
        if not _matches(consumer.capability, contracts[producer.capability].feeds_into):
            yield f"{producer.capability} does not feed into {consumer.capability}", consumer.place
        if not _matches(producer.capability, contracts[consumer.capability].accepts_from):
            yield f"{consumer.capability} does not accept from {producer.capability}", consumer.place


def _unknown_steps(flow: Flow, contracts: Mapping[str, Contract]) -> Iterator[tuple[str, Node]]:
    for step in flow.steps:
        if step.capability not in contracts:
            yield f"no contract was given for {step.capability}", step.place
        elif step.operation not in (offered := contracts[step.capability].operations):
            has = ", ".join(sorted(offered)) or "none"
            yield f"the contract of {step.capability} has no operation {step.operation} (it has {has})", step.place


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(name == pattern or (pattern.endswith("*") and name.startswith(pattern[:-1])) for pattern in patterns)
