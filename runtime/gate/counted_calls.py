"""Finds the earlier calls that a rule counted, for the person who is asked about its verdict."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from typing import Any

from cc2.compiler.model import expressions as ex
from cc2.compiler.model import variables
from cc2.compiler.semantics import CallRecord, PastCalls, PastReader, selected_calls

from .evidence import question_in
from .gate import Gate
from .questions import ProposedCall


def counted_calls(
    gate: Gate, evidence: Mapping[str, Any], rules: Container[str], past: PastCalls, *, thread: str, now: float
) -> Iterator[tuple[ex.Selected, Iterator[CallRecord]]]:
    """Each selection that one of the rules reads, with its calls. `rules` are the texts of clauses.

    The evidence gives the call that was judged, and `now` is when. A selection that depends on the variable of an
    `any` or an `all` is left out, as it has no one set of calls.
    """
    question = question_in(evidence, behaviors=gate.plan.behaviors)
    if not isinstance(question, ProposedCall):
        return
    question = ProposedCall(question.tool, question.arguments, replace(question.situation, now=now))
    checks, coalition = gate.checks(question.tool, question.situation.behavior), evidence.get("coalition")
    reader = PastReader(past, thread, gate.plan.agent, member=coalition is not None)
    frame = gate.call_frame(gate.state(coalition=coalition), question, checks, reader)
    frame.facts = {name: value for name, value in evidence.get("facts", {}).items() if isinstance(value, bool)}
    for check in checks.conditions:
        if check.origin.text in rules:
            for selection in dict.fromkeys(filter(None, map(_as_selection, ex.walk(check.node)))):
                yield selection, selected_calls(selection, check.view(frame))


def _as_selection(node: ex.Expression) -> ex.Selected | None:
    match node:
        case ex.Selected() if not variables.free_variables(node):
            return node
        case ex.Calls(tool) | ex.Total(tool):
            return ex.Selected("calls", (tool,))
        case ex.Last(tool):
            return ex.Selected("last", (tool,))
    return None
