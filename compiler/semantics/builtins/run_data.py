"""Built-ins that read the run (the proposed call, the history, beliefs), and the measures that rank options."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any, Literal

from cc2.arith.resource import exact
from cc2.compiler.model import Capability

from ...model import expressions as ex
from ..frames import Frame, Lookup, Read, Reader
from ..history import CALLS, LAST, SPENT, TOTAL
from ..values import WITHHELD, Amount, as_result, find
from .record import Builtin, Parameter, Polarity

_TOOL = Parameter("tool", "tool")


def _total(tool: str, argument: str, signed: bool) -> Reader:
    key = (tool, argument)
    return lambda frame: TOTAL.state(frame.tally.totals, key, frame.call_of(tool)).value(signed=signed)


def _last(tool: str, path: Sequence[str]) -> Lookup:
    part, keys = path[0], path[1:]

    def last(frame: Frame) -> Any:
        if not (call := LAST.state(frame.last, tool)):
            return WITHHELD
        return find(as_result(call.get(part)) if part == "result" else call.get(part), keys)

    return last


def _spent(frame: Frame) -> Amount:
    by_tool = frame.tally.spent
    tools = by_tool.keys() if frame.tool is None else {*by_tool, frame.tool}
    return sum(SPENT.state(by_tool, tool, frame.call_of(tool)) for tool in tools)


def _belief(fact: str, frame: Frame) -> float | None:
    if (truth := frame.facts.get(fact)) is not None:
        return +truth
    belief = frame.beliefs.get(fact, 0.5)
    return None if isinstance(belief, tuple) else belief


def _measure(
    name: Literal["low_cost", "low_latency", "high_confidence"],
    doc: str,
    score: Callable[[Sequence[Capability]], Fraction],
) -> Builtin:
    return Builtin(
        name=name,
        result="boolean",
        doc=doc,
        example=f"{name}()",
        reserved=True,
        build=partial(ex.Measure, name),
        reads=lambda: [Read("options")],
        score=score,
    )


RUN_DATA = (
    Builtin(
        name="calling",
        parameters=(_TOOL,),
        result="boolean",
        doc="Whether the call that is being judged is of this tool.",
        example="calling(:tool)",
        build=ex.Calling,
        reads=lambda tool: [Read("calling", tool)],
        evaluate=lambda tool: lambda frame: frame.tool == tool,
        encode=lambda smt, tool: smt.is_calling(tool),
    ),
    Builtin(
        name="calls",
        parameters=(_TOOL,),
        result="number",
        doc="The number of selected calls, the proposed one included. It takes `where:`, `within:` and `across:`.",
        example="calls(:tool)",
        never_negative=True,
        build=ex.Calls,
        reads=lambda tool: [Read("calls", tool)],
        evaluate=lambda tool: lambda frame: CALLS.state(frame.tally.calls, tool, frame.call_of(tool)),
        encode=lambda smt, tool: smt.calls(tool),
    ),
    Builtin(
        name="total",
        parameters=(
            _TOOL,
            Parameter("argument", "argument", ("number",)),
            Parameter("signed", "flag", purpose="let negative amounts lower the sum"),
        ),
        result="number",
        doc="The sum of an argument over the selected calls, the proposed one included. "
        "It takes `where:`, `within:` and `across:`. "
        "A negative term makes it unknown, unless `signed: true` is given.",
        example="total(:tool, :argument)",
        build=ex.Total,
        reads=lambda tool, argument, _: [Read("total", tool, (argument,))],
        evaluate=_total,
        encode=lambda smt, tool, argument, signed: smt.total(tool, argument, signed),
    ),
    Builtin(
        name="spent",
        result="number",
        doc="The cost of all calls on this thread, the proposed one included.",
        example="spent()",
        reserved=True,
        never_negative=True,
        build=ex.Spent,
        reads=lambda: [Read("spent")],
        evaluate=lambda: _spent,
        encode=lambda smt: smt.spent(),
    ),
    Builtin(
        name="last",
        parameters=(_TOOL, Parameter("path", "path")),
        result=None,
        doc="The last selected call that returned. It takes `where:`, `within:` and `across:`.",
        example="last(:tool).args.name",
        build=lambda tool, path: ex.Last(tool, path[0], path[1:]),
        reads=lambda tool, path: [Read("last", tool, path)],
        lookup=_last,
        encode=lambda smt, tool, path: smt.last(tool, path),
    ),
    Builtin(
        name="belief",
        parameters=(Parameter("fact", "fact"),),
        result="number",
        doc="1 if the fact is true and 0 if it is false. Otherwise what a tool reported, or 0.5.",
        example="belief(:fact)",
        never_negative=True,
        build=ex.Belief,
        reads=lambda fact: [Read("belief", fact)],
        evaluate=lambda fact: partial(_belief, fact),
        encode=lambda smt, fact: smt.belief(fact),
    ),
    Builtin(
        name="confidence_below",
        parameters=(Parameter("threshold", "confidence"),),
        result="boolean",
        doc="Whether the confidence composed so far, times that of the proposed step, is below the threshold.",
        example="confidence_below(0.7)",
        build=ex.ConfidenceBelow,
        reads=lambda _: [Read("confidence")],
        reads_polarity=Polarity.NEGATIVE,
        evaluate=lambda threshold: lambda frame: frame.confidence < threshold - ex.CONFIDENCE_TOLERANCE,
        encode=lambda smt, threshold: smt.confidence_below(threshold),
    ),
    Builtin(
        name="secret",
        parameters=(Parameter("name", "secret"),),
        result="string",
        doc="A value from the secret provider, for a plugin's configuration. Conditions cannot read it.",
        example='secret("NAME")',
        build=ex.Secret,
        evaluate=lambda _: lambda _: None,
        encode=lambda smt, _: smt.unknown(),
    ),
    _measure(
        "low_cost",
        "Prefers the option whose calls cost least in all.",
        lambda calls: -sum((exact(call.cost) for call in calls), Fraction()),
    ),
    _measure(
        "low_latency",
        "Prefers the option whose slowest call is fastest.",
        lambda calls: -exact(max((call.latency for call in calls), default=0)),
    ),
    _measure(
        "high_confidence",
        "Prefers the option with the highest product of confidences.",
        lambda calls: Fraction(math.prod(exact(call.confidence) for call in calls)),
    ),
)
