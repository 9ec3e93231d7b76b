"""What an expression reads of a run's state. Every question of that kind is answered from `reads`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import assert_never

from ..model import expressions as ex
from .builtins import unpack
from .frames import Read, ReadSource

_OF_FACTS = frozenset(("fact", "belief", "knowledge"))
_OF_TOOLS = frozenset(("calling", "calls", "total", "last"))


@lru_cache(maxsize=8192)
def reads_of(node: ex.Expression) -> frozenset[Read]:
    """All that the expression and its operands read."""
    return frozenset(read for part in ex.walk(node) for read in direct_reads(part))


def direct_reads(node: ex.Expression) -> Iterable[Read]:
    """What the node reads by itself, leaving out its operands."""
    if isinstance(node, ex.Knows):
        return [Read("knowledge", fact) for fact in facts_in(node.operand)]
    if isinstance(node, ex.Application):
        builtin, arguments = unpack(node)
        return builtin.reads(*arguments) if builtin.reads else ()
    match node:
        case ex.Fact(name):
            return (Read("fact", name),)
        case ex.Field(root, keys):
            return (Read(root, path=keys),)
        case ex.Prose():
            return (Read("person"),)
        case ex.Truth() | ex.Number() | ex.Text() | ex.Nil() | ex.ListOf() | ex.MapOf() | ex.Withheld():
            return ()
        case _:
            assert_never(node)


def is_data(read: Read) -> bool:
    """Whether it is more than the truth of a fact and who knows it, which is all that a coalition's goal may read."""
    return read.source not in ("fact", "knowledge")


def reads_data(node: ex.Expression) -> bool:
    return any(map(is_data, reads_of(node)))


def facts_in(node: ex.Expression) -> set[str]:
    return facts_read(reads_of(node))


def facts_read(found: Iterable[Read]) -> set[str]:
    return {read.name for read in found if read.source in _OF_FACTS}


def uncertain_facts(node: ex.Expression) -> set[str]:
    """The facts under `knows` or `belief`, for which being unknown is a value of its own."""
    return {read.name for read in reads_of(node) if read.source in ("belief", "knowledge")}


def tools_named(node: ex.Expression) -> set[str]:
    return {read.name for read in reads_of(node) if read.source in _OF_TOOLS}


def paths_read(found: Iterable[Read], source: ReadSource) -> list[tuple[str, ...]]:
    """The paths that are read into one source, such as `input`."""
    return sorted(read.path for read in found if read.source == source)


def arguments_read(node: ex.Expression) -> Iterator[tuple[str | None, tuple[str, ...]]]:
    """Each path into a call's arguments that is read, in reading order, with its tool: None for the judged call."""
    for source, tool, path in (read for part in ex.walk(node) for read in direct_reads(part)):
        if source == "args":
            yield None, path
        elif source == "total":
            yield tool, path
        elif source == "last" and path[0] == "args":
            yield tool, path[1:]


def subjects(node: ex.Expression) -> frozenset[Read]:
    """A coarser `reads`, for finding the conditions that bear on each other: those that share a subject."""
    found: set[Read] = set()
    for read in reads_of(node):
        if read.source in _OF_FACTS:
            found.add(Read("fact", read.name))
        elif read.source == "total":
            found |= {read, Read("args", path=read.path)}
        elif read.source == "last":
            found.add(Read("last", read.name))
        elif read.source == "calling":
            found.add(Read("calling"))
        elif read.source not in ("it", "person", "options"):
            found.add(read._replace(path=read.path[:1]))
    return frozenset(found)
