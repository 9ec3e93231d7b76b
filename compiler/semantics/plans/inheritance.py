"""What an agent inherits from an agent above it: the capabilities and clauses of the tools that they share."""

from collections.abc import Collection
from dataclasses import replace
from typing import TypeAlias

from cc2.compiler.model import Capability, Clause
from cc2.compiler.model import expressions as ex

from ..formulas import watches_every_state

# The tools that an agent may call, or None for any.
Tools: TypeAlias = Collection[str] | None

_EFFECTS = ("sets", "clears", "may_set", "may_clear")


def binds_whole(clause: Clause) -> bool:
    """Whether it is a floor on facts alone, which holds whatever tool is called."""
    return clause.kind == "floor" and watches_every_state(clause)


def inherited_clause(clause: Clause, upper: Tools, lower: Tools) -> Clause | None:
    """The clause of an agent that may call `upper`, as it applies to one below that may call `lower`, or None.

    An `on:` is kept whole, so that a budget or a monitor counts the same calls for both agents.
    """
    if binds_whole(clause):
        return clause
    if clause.on is None:
        if upper is None or (lower and set(lower) <= set(upper)):
            return clause
        clause = replace(clause, on=tuple(sorted(upper)))
    return clause if any(lower is None or tool in lower for tool in clause.on or ()) else None


def combined(upper: Capability, lower: Capability) -> Capability:
    """One capability for a tool that both agents declare. Both guards hold, and the tighter of each limit.

    The lower one may add effects on other facts, but cannot alter what the upper one says of a fact.
    """
    if upper == lower:
        return lower
    effects = {
        option: tuple(sorted({*getattr(upper, option), *set(getattr(lower, option)).difference(upper.changes)}))
        for option in _EFFECTS
    }
    guards = tuple(dict.fromkeys(guard for guard in (upper.requires, lower.requires) if guard != ex.TRUE))
    secrets = dict.fromkeys(lower.secret_arguments, "secret")
    arguments = dict(sorted({**(lower.args or {}), **(upper.args or {}), **secrets}.items()))
    return replace(
        lower,
        requires=ex.Conjunction(guards) if len(guards) > 1 else next(iter(guards), ex.TRUE),
        times=min((one.times for one in (upper, lower) if one.times is not None), default=None),
        cost=max(upper.cost, lower.cost),
        latency=max(upper.latency, lower.latency),
        confidence=min(upper.confidence, lower.confidence),
        min_confidence=max((one.min_confidence for one in (upper, lower) if one.min_confidence), default=None),
        accepts_from=lower.accepts_from if upper.accepts_from is None else upper.accepts_from,
        feeds_into=lower.feeds_into if upper.feeds_into is None else upper.feeds_into,
        phase=upper.phase or lower.phase,
        args=None if upper.args is None and lower.args is None else arguments,  # type: ignore[arg-type]
        repeatable=upper.repeatable and lower.repeatable,
        reveals=tuple(sorted({*upper.reveals, *lower.reveals})),
        fair=upper.fair and lower.fair,
        delegates_to=upper.delegates_to or lower.delegates_to,
        tries=min((one.tries for one in (upper, lower) if one.tries is not None), default=None),
        **effects,  # type: ignore[arg-type]
    )
