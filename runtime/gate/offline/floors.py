"""Entrenchment, with each witness read by the gate's own conditions before it is shown."""

from collections.abc import Collection, Mapping

from cc2.compiler.analysis.floors import entrenchment
from cc2.compiler.analysis.floors.memory import FloorMemory, Holder
from cc2.compiler.analysis.witnesses import CallHistory, WitnessStep
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import Program
from cc2.compiler.semantics.evaluator import condition
from cc2.compiler.semantics.frames import Frame
from cc2.compiler.semantics.history import Tally
from cc2.compiler.semantics.values import Truth, plain


def check_entrenchment(
    remembered: Mapping[Holder, FloorMemory],
    program: Program,
    *,
    before: Program | None = None,
    only: Collection[Holder] | None = None,
) -> entrenchment.EntrenchmentResult:
    """Checks the holders of the program that would be live after a change."""
    return entrenchment.check(remembered, program, evaluate=evaluate, before=before, only=only)


def evaluate(node: ex.Expression, moment: WitnessStep) -> Truth:
    earlier, tally = moment.earlier, tally_of(moment.earlier)
    frame = Frame(
        {}, {}, frozenset(moment.hidden), tally, tally, earlier.last, earlier.result, earlier.confidence,
        moment.tool, plain(moment.arguments), **moment.host,
    )  # fmt: skip
    return condition(node)(frame.after(moment.facts))


def tally_of(earlier: CallHistory) -> Tally:
    return Tally.of(calls=earlier.calls, spent=earlier.spent, totals=earlier.totals, negative=earlier.negative)
