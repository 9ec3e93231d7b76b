"""Parses query parameters and filters. An empty field means the same as a missing one."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Annotated, TypeAlias

from litestar.params import FromQuery, QueryParameter

from cc2.errors import BadInput, NotFound
from cc2.runtime.registry import generation_number
from cc2.runtime.store import CertificateFilter

Text: TypeAlias = FromQuery[str | None]
Skip: TypeAlias = Annotated[int | None, QueryParameter(ge=0, le=10**9)]
Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=500, description="How many to return.")]
Moment: TypeAlias = Annotated[
    str | None, QueryParameter(description="An ISO 8601 time, UTC unless it says otherwise, or an age such as 15m.")
]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def given(text: str | None) -> str | None:
    return (text or "").strip() or None


def generation(text: str) -> int:
    number = generation_number(text.strip())
    if number is None:
        raise NotFound(f"there is no generation {text}; write it as 4 or gen_0004")
    return number


def optional_generation(text: str | None) -> int | None:
    return generation(text) if text and text.strip() else None


def moment(text: str | None) -> float | None:
    if not (text := given(text)):
        return None
    if age := re.fullmatch(r"([0-9]{1,6}) ?([smhdw])(?: ago)?", text):
        return time.time() - int(age[1]) * _SECONDS[age[2]]
    try:
        written = datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        raise BadInput(f"{text} is not a time. Write an age such as 15m, 2h or 7d, or 2027-01-31 14:00.") from None
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp()


def certificate_filter(query: Mapping[str, str]) -> CertificateFilter:
    exact = {name: given(query.get(name)) for name in ("agent", "outcome", "rule", "run", "kind")}
    return CertificateFilter(
        **exact,
        containing=given(query.get("q")),
        generation=optional_generation(query.get("generation")),
        since=moment(query.get("since")),
        until=moment(query.get("until")),
    )
