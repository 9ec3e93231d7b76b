"""Parses query parameters and filters. An empty field means the same as a missing one."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeAlias

from litestar.params import FromQuery, QueryParameter

from cc2.errors import NotFound
from cc2.runtime.registry import generation_number
from cc2.runtime.store import CertificateFilter
from cc2.runtime.views import period

Text: TypeAlias = FromQuery[str | None]
Skip: TypeAlias = Annotated[int | None, QueryParameter(ge=0, le=10**9)]
Limit: TypeAlias = Annotated[int, QueryParameter(ge=1, le=500, description="How many to return.")]
Moment: TypeAlias = Annotated[
    str | None, QueryParameter(description="An ISO 8601 date or time, in UTC by default, or an age such as 15m.")
]


def given(text: str | None) -> str | None:
    return (text or "").strip() or None


def generation(text: str) -> int:
    number = generation_number(text.strip())
    if number is None:
        raise NotFound(f"there is no generation {text}; write it as 4 or gen_0004")
    return number


def optional_generation(text: str | None) -> int | None:
    return generation(text) if text and text.strip() else None


def certificate_search(query: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of the view that searches certificates."""
    exact = {name: given(query.get(name)) for name in ("agent", "revision", "outcome", "rule", "run", "kind")}
    since, until = period(query.get("since"), query.get("until"))
    wanted = CertificateFilter(
        **exact, generation=optional_generation(query.get("generation")), since=since, until=until
    )
    return {
        "wanted": wanted,
        "text": given(query.get("q")),
        **{name: given(query.get(name)) for name in ("user", "before")},
    }


def run_search(query: Mapping[str, str]) -> dict[str, Any]:
    """The arguments of the view that lists runs, but for the state."""
    names = ("agent", "kind", "revision", "run", "user", "since", "until", "before")
    others = {"thread_id": given(query.get("thread")), "generation": optional_generation(query.get("generation"))}
    return {name: given(query.get(name)) for name in names} | others
