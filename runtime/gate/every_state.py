"""Judges one rule in every state that a coalition's members think possible.

A rule that passes with the hidden facts unknown passes whatever they are. So the states are told apart only while it
does not, one group at a time, and groups that have no part in the failure are left alone.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from cc2.compiler.semantics import MAX_CASES, Frame, Read, facts_read

from .thread import PossibleStates
from .verdicts import Finding


def finding_in_any_state(
    possible: PossibleStates,
    frame: Frame,
    reads: Collection[Read],
    judge: Callable[[Frame], Finding | None],
    given: Mapping[str, bool] | None = None,
) -> Finding | None:
    """The rule's finding in some possible state, or None if it has one in none.

    `frame` has the facts that are known. Only the states in which one group has the `given` values are judged.
    """
    in_doubt = {fact for fact in facts_read(reads) if frame.facts.get(fact) is None}
    groups = possible.of(in_doubt, ()).groups
    # `belief` of an unknown fact is a value of its own, which no state has.
    weighed = {read.name for read in reads if read.source == "belief"}
    pending = [{fact: value for fact, value in (given or {}).items() if fact in in_doubt}]
    for _ in range(MAX_CASES):
        if not pending:
            return None
        supposed = pending.pop()
        left = [rows for rows in groups if supposed.keys().isdisjoint(rows[0])]
        if not (to_split := [rows for rows in left if not weighed.isdisjoint(rows[0])]):
            if (finding := judge(frame.after(supposed))) is None:
                continue
            if finding.status != "unknown" or not left:
                return _supposing(finding, supposed)
            to_split = [rows for rows in left if any(f"{fact}()" in finding.missing for fact in rows[0])] or left
        pending += ({**supposed, **row} for row in to_split[0])
    raise ValueError(f"the rule has more than {MAX_CASES} possible states to weigh")


def _supposing(finding: Finding, supposed: dict[str, bool]) -> Finding:
    if not supposed or finding.status == "unknown":
        return finding
    state = " and ".join(f"{fact}() is {str(value).lower()}" for fact, value in supposed.items())
    why = f"the members cannot rule out that {state}, and then {finding.why}"
    return replace(finding, status="unknown", why=why, missing=tuple(f"{fact}()" for fact in supposed), explain=None)
