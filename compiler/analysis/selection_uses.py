"""Whether finding more calls, or fewer, can help a condition that selects calls to be true."""

from typing import NamedTuple

from ..model import expressions as ex
from ..semantics import direct_reads, helpful_changes


class SelectionUse(NamedTuple):
    """One selection in a condition. Both directions help where neither is ruled out."""

    node: ex.Selected
    more_help: bool
    fewer_help: bool


def selection_uses(condition: ex.Expression) -> list[SelectionUse]:
    found = []
    for node in (part for part in ex.walk(condition) if isinstance(part, ex.Selected)):
        reads = {read for read in direct_reads(node) if read.source == "selected"}
        directions = {upward for read, upward in helpful_changes(condition) if read in reads}
        only_grows = node.function in ("called", "calls", "total") and not node.signed
        # Without the call that could not be judged, a count or a total stops being unknown.
        falling_helps = False in directions or node.function != "called"
        found.append(SelectionUse(node, not only_grows or True in directions, not only_grows or falling_helps))
    return found
