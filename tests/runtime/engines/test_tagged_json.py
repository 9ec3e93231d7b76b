"""Stored arguments come back as the values that they were."""

import enum
import json
import math
import re
from collections import deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import pytest
from pydantic import AnyUrl, BaseModel, Field, RootModel, SecretBytes, SecretStr, field_validator

from cc2.runtime.engines.tagged_json import from_tagged, to_tagged
from tests.runtime.engines.shared import without_langgraph

pytestmark = without_langgraph


class Size(enum.IntEnum):
    LARGE = 2


class Price(BaseModel):
    cents: int
    currency: str = "EUR"

    @field_validator("cents")
    @classmethod
    def in_cents(cls, euros):
        return euros * 100


class Tags(RootModel[set[str]]):
    pass


@dataclass(frozen=True, slots=True)
class Line:
    price: Price
    sizes: tuple[Size, ...]


class Point(NamedTuple):
    x: int
    y: int


class Transfer(BaseModel):
    payer: str = Field(alias="payee")
    payee: str = Field(alias="payer")


def stored(value):
    return from_tagged(json.loads(json.dumps(to_tagged(value))))


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 1.0, math.inf, "\ud800", b"\xff\x00", [1, (2, {3}), frozenset("a"), deque([4])]),
        *({1: "a", (2, 3): "b"}, {"$": "bytes", "value": "not a tag"}, pytest.param(-(10**5000), id="huge")),
        *(datetime(2031, 5, 1, 10, tzinfo=UTC), date(2031, 5, 1), time(10, 30), timedelta(days=-1, microseconds=1)),
        *(Decimal("1.10"), Fraction(1, 3), UUID(int=7), Path("a/b"), ip_address("::1"), AnyUrl("https://a.example/")),
        *(Size.LARGE, Tags({"a"}), Line(Price(cents=3), (Size.LARGE,)), SecretStr("pin"), SecretBytes(b"\xff")),
        *(ip_interface("10.0.0.1/8"), ip_interface("::1/64"), ip_network("10.0.0.0/8"), ip_network("::/64")),
        *(Point(1, 2), Transfer(payer="ana", payee="bo"), re.compile("a+", re.IGNORECASE), re.compile(b"a")),
        datetime(1900, 1, 1, tzinfo=timezone(timedelta(seconds=561))),
    ],
)
def test_a_value_keeps_its_type_and_contents(value):
    assert (type(stored(value)), stored(value)) == (type(value), value)


def test_a_model_is_not_validated_again_and_knows_its_defaults():
    assert stored(Price(cents=3)).model_dump(exclude_unset=True) == {"cents": 300}


def test_a_record_whose_class_cannot_be_found_comes_back_as_a_map():
    class Local(BaseModel):
        amount: int

    assert stored(Local(amount=1)) == {"amount": 1}


def test_reading_calls_nothing_else_that_the_text_names(tmp_path):
    named = {"$": "enum", "module": "io", "class": "FileIO", "value": str(tmp_path / "absent")}
    assert from_tagged(named) == named["value"]


def test_an_unknown_object_or_a_cycle_is_refused():
    cycle = []
    cycle.append(cycle)
    for value in (object(), cycle):
        with pytest.raises(ValueError, match=r"cannot be stored|nested"):
            to_tagged(value)
