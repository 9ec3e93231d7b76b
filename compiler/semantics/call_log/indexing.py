"""The indexes that conditions need, and the entry that a call has in one."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from ...model import expressions as ex
from ..evaluator import condition, constant_value, lookup, reader
from ..frames import Frame
from ..past import UNREADABLE, CallIndex, CallRecord, Entry, call_value, key_of, lacks
from ..reads import reads_of
from ..selections import plan_selection
from ..values import amount, entry, every
from ..work import WorkLimitExceeded


def indexes_of(expressions: Iterable[ex.Expression]) -> list[CallIndex]:
    """The indexes that the selections in the expressions look calls up in, each once."""
    selecting = (node for node in expressions if any(read.source == "selected" for read in reads_of(node)))
    selections = {part: None for node in selecting for part in ex.walk(node) if isinstance(part, ex.Selected)}
    return list({index.id: index for index in map(_index, selections)}.values())


def entry_of(index: CallIndex, call: CallRecord) -> Entry | None:
    """The call's entry, or None if no lookup can find it."""
    if not index.covers(call.tool) or call.status not in index.statuses:
        return None
    try:
        return _compiled(index)(call if index.reads_outcome else call._replace(status="running"))
    except WorkLimitExceeded:
        # Every lookup then reads the call, and is stopped by the same limit.
        return Entry(UNREADABLE, "", sure=False)


def key_values(index: CallIndex, call: CallRecord) -> list[Any]:
    """The values that the call's key is made from. One that cannot be read is None."""
    return [reader(key)(Frame(bound=(call_value(call),))) for key in index.keys]


@lru_cache(maxsize=4096)
def _index(node: ex.Selected) -> CallIndex:
    return plan_selection(node, constant_value).index


@lru_cache(maxsize=4096)
def _compiled(index: CallIndex) -> Callable[[CallRecord], Entry | None]:
    keys, filters = list(map(reader, index.keys)), list(map(condition, index.filters))
    required = [(lookup(whole), reader(part)) for whole, part in map(ex.children, index.required)]
    rank_of = index.rank and reader(index.rank)

    def compiled(call: CallRecord) -> Entry | None:
        frame = Frame(bound=(call_value(call),))
        if any(lacks(whole(frame), part(frame)) for whole, part in required):
            return None
        if (passes := every(test(frame) for test in filters)) is False:
            return None
        shape, key = key_of([read(frame) for read in keys])
        rank = amount(rank_of(frame)) if rank_of else None
        judged = passes and (rank is not None or not rank_of) and (call.at is not None or not index.windowed)
        sure = bool(judged) and index.statuses[call.status] and UNREADABLE not in shape
        return Entry(shape, key, sure, amount(entry(call.args, index.argument)) if index.argument else 0, rank)

    return compiled
