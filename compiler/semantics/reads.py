"""What an expression reads of a run's state. Every question of that kind is answered from `reads`."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import assert_never

from ..model import expressions as ex
from ..model import variables
from .builtins import unpack
from .frames import Read, ReadSource

_OF_FACTS = frozenset(("fact", "belief", "knowledge"))
_OF_TOOLS = frozenset(("calling", "calls", "total", "last", "selected"))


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
        case ex.Selected():
            return _selected_reads(node)
        case ex.Prose():
            return (Read("person"),)
        case ex.Truth() | ex.Number() | ex.Text() | ex.Nil() | ex.ListOf() | ex.MapOf() | ex.Withheld():
            return ()
        case _:
            assert_never(node)


def _selected_reads(node: ex.Selected) -> list[Read]:
    paths = [use.keys for number, use in variables.free_uses(node.where) if number == 0] if node.where else []
    paths += [("args", node.argument) if node.argument else node.keys]
    found = [Read("selected", tool, path) for tool in node.tools or ("",) for path in dict.fromkeys(paths)]
    # `calls` and `total` take these fields of the proposed call from the run.
    fields = {path[0] for path in paths if path} if node.function in ("calls", "total") else set()
    found += [Read(root) for root in ("user", "tenant") if root in fields]
    return [*found, Read("now")] if node.within or "at" in fields else found


def reads_other_threads(node: ex.Expression) -> bool:
    return reads_the_past(node) and any(isinstance(part, ex.Selected) and part.across for part in ex.walk(node))


def reads_the_past(node: ex.Expression) -> bool:
    """Whether it needs more of past calls and messages than a thread's running tally holds."""
    return any(read.source in ("selected", "said") for read in reads_of(node))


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
    return {read.name for read in reads_of(node) if read.source in _OF_TOOLS and read.name}


def paths_read(found: Iterable[Read], source: ReadSource) -> list[tuple[str, ...]]:
    """The paths that are read into one source, such as `input`."""
    return sorted(read.path for read in found if read.source == source)


def arguments_read(node: ex.Expression) -> Iterator[tuple[str | None, tuple[str, ...]]]:
    """Each path into a call's arguments that is read, in reading order, with its tool.

    That is None for the judged call, and empty for any tool.
    """
    for source, tool, path in (read for part in ex.walk(node) for read in direct_reads(part)):
        if source == "args":
            yield None, path
        elif source == "total":
            yield tool, path
        elif source in ("last", "selected") and path[:1] == ("args",):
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
        elif read.source == "selected":
            # A selection may hold the proposed call, and the calls that any other reads.
            found |= {Read("selected"), Read("calls", read.name), Read("last", read.name), Read("calling")}
            found |= {Read("args", path=read.path[1:2])} if read.path[:1] == ("args",) else set()
        elif read.source == "calling":
            found.add(Read("calling"))
        elif read.source not in ("it", "person", "options"):
            found.add(read._replace(path=read.path[:1]))
    return frozenset(found)
