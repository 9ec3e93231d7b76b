"""Validates and compares capability names, versions and PEP 440 version ranges."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TypeAlias

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from cc2.errors import InvalidSpec

Ranges: TypeAlias = Mapping[str, str] | Iterable[str]


@lru_cache(maxsize=1024)
def satisfies(version: str, wanted: str) -> bool:
    return SpecifierSet(wanted).contains(version, prereleases=True)


def show_range(wanted: str) -> str:
    return ",".join(sorted(map(str, SpecifierSet(wanted)))) or "*"


def checked_version(version: object, what: str) -> str:
    try:
        Version(str(version))
    except InvalidVersion:
        raise InvalidSpec(f'{what}: {version!r} is not a version; write one such as "1.2.0"') from None
    return str(version)


def checked_ranges(given: Ranges, what: str) -> dict[str, str]:
    """Validates a mapping from names to ranges. A plain list of names accepts any version."""
    written = by_name(given, "", what)
    ranges = {name: "" if wanted == "*" else "".join(wanted.split()) for name, wanted in written.items()}
    for name, wanted in ranges.items():
        try:
            SpecifierSet(wanted)
        except InvalidSpecifier:
            raise InvalidSpec(f'{what} {name}: {wanted!r} is not a version range; write one such as ">=1,<2"') from None
    return ranges


def by_name(given: Ranges, default: str, what: str) -> dict[str, str]:
    values = given if isinstance(given, Mapping) else {}
    return {name: str(values.get(name, default)) for name in checked_names(given, what)}


def checked_names(given: Iterable[str], what: str) -> tuple[str, ...]:
    """Validates names, and returns them sorted and without repeats. A single string is one name."""
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise InvalidSpec(f"{what} must be names, and {name!r} is not one")
    return tuple(sorted(set(map(str, names))))
