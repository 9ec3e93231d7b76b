"""Temporal operators. They have no value in a single state: a monitor follows their formula from state to state."""

from cc2.arith import temporal

from ...model import expressions as ex
from .record import Builtin, Polarity, condition

# The left side of the `until` that `at_start` expands to. Its identity tells the checker how that was written.
AT_START = ex.Truth(False)

TEMPORAL = (
    Builtin(
        name="always",
        parameters=(condition("a"),),
        result="boolean",
        doc="The condition holds in this state and in every later one.",
        example="always(condition)",
        build=ex.TemporalAlways,
        formula=temporal.Always,
    ),
    Builtin(
        name="never",
        parameters=(condition("a", Polarity.NEGATIVE),),
        result="boolean",
        doc="Short for `always(not condition)`.",
        example="never(condition)",
        build=lambda a: ex.TemporalAlways(ex.Negation(a)),
    ),
    Builtin(
        name="eventually",
        parameters=(condition("a"),),
        result="boolean",
        doc="The condition holds in this state or in a later one, before the run ends.",
        example="eventually(condition)",
        build=ex.TemporalEventually,
        formula=temporal.Eventually,
    ),
    Builtin(
        name="next",
        parameters=(condition("a"),),
        result="boolean",
        doc="The condition holds in the next state.",
        example="next(condition)",
        build=ex.TemporalNext,
        formula=temporal.Next,
    ),
    Builtin(
        name="until",
        parameters=(condition("a"), condition("b")),
        result="boolean",
        doc="The second condition comes to hold, and the first holds in every state before that.",
        example="until(a(), b())",
        build=ex.TemporalUntil,
        formula=temporal.Until,
    ),
    Builtin(
        name="at_start",
        parameters=(condition("a"),),
        result="boolean",
        doc="The condition holds in the first state.",
        example="at_start(condition)",
        build=lambda a: ex.TemporalUntil(AT_START, a),
    ),
)
