"""Renders a proof as diagnostics, and as its entry in `check --json`."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ..diagnostics import Diagnostic
from ..semantics import show_atom
from .results import RUNGS, GateResult, Move, Possible, Proof, Trace

# A long trace is shown by its two ends. The certificate and the JSON hold all of it.
_FIRST_MOVES, _LAST_MOVES = 6, 18
_MAX_FACTS = 12


def diagnostics_of(proof: Proof) -> list[Diagnostic]:
    errors = [_error(proof, result) for result in proof.gates if result.status in ("failed", "undecided")]
    return errors + [
        Diagnostic(
            "warning",
            f"obligation_{obligation.kind}",
            f"coalition {show_atom(proof.coalition)} carries the obligation `{obligation.kind}`: {obligation.reason}",
            obligation.span,
            hint="a run in which this happens is escalated to a person",
            notes=tuple(trace_lines(obligation.trace)),
        )
        for obligation in proof.obligations
    ]


def summary(proof: Proof) -> dict[str, Any]:
    entry: dict[str, Any] = {"admissible": proof.admissible, "failed": proof.failed}
    if undecided := sorted(result.gate for result in proof.gates if result.status == "undecided"):
        entry["undecided"] = undecided
    if proof.recruit is not None:
        entry["recruit"] = [list(team) for team in proof.recruit]
    if proof.admissible and (proof.cost is not None or proof.obligations):
        entry["obligations"] = sorted(obligation.kind for obligation in proof.obligations)
    if proof.admissible and proof.cost is not None:
        entry |= {"cost": proof.cost, "confidence": proof.confidence, "latency": proof.latency}
    if proof.worst_case:
        entry["worst_case"] = asdict(proof.worst_case)
    entry["gates"] = [
        {"gate": result.gate, "rung": RUNGS[result.gate], "status": result.status, "reason": result.reason}
        | ({"trace": _trace_json(result.trace)} if result.trace else {})
        for result in proof.gates
    ]
    if proof.strategy:
        entry["strategy"] = [_trace_json(play) for play in proof.strategy]
    return entry | {"assumptions": list(proof.assumptions)}


def trace_lines(trace: Trace | None) -> list[str]:
    if trace is None:
        return []
    true = [fact for fact, value in trace.start.items() if value]
    unsure = [
        fact
        for one in trace.possible
        for fact, *values in zip(one.facts, *one.values, strict=True)
        if len({*values}) > 1
    ]
    moves = [f"{number}. {_move(move)}" for number, move in enumerate(trace.moves, 1)]
    if (skipped := len(moves) - _FIRST_MOVES - _LAST_MOVES) > 1:
        moves[_FIRST_MOVES:-_LAST_MOVES] = [f"… {skipped} more moves …"]
    again = "" if trace.loops_to is None else f"back to move {trace.loops_to + 1}; "
    start = f"true facts: {_listed(true)}" if true else "every fact that matters is false"
    start += f"; the members do not know {_listed(unsure)}" if unsure else ""
    return [f"start: {start}", *moves, f"then: {again}{trace.ending}"]


def _listed(facts: Sequence[str]) -> str:
    return ", ".join(facts[:_MAX_FACTS]) + (f" and {len(facts) - _MAX_FACTS} more" if len(facts) > _MAX_FACTS else "")


def _error(proof: Proof, result: GateResult) -> Diagnostic:
    name = show_atom(proof.coalition)
    if result.status == "undecided":
        message = f"coalition {name} is refused because `{result.gate}` is undecided: {result.reason}"
        return Diagnostic("error", "proof_undecided", message, result.span)
    notes = trace_lines(result.trace)
    if result.trace and result.trace.loops_to is None and result.trace.ending in result.reason:
        notes.pop()
    return Diagnostic(
        "error",
        f"{result.gate}_failed",
        f"coalition {name} fails `{result.gate}`: {result.reason}",
        result.span,
        hint=_recruiting(proof) if result.gate == "ensure" else None,
        notes=tuple(notes),
    )


def _recruiting(proof: Proof) -> str | None:
    if not proof.recruit:
        return None if proof.recruit is None else "recruiting other agents would not help"
    return "recruit " + ", or ".join(" and ".join(map(show_atom, team)) for team in proof.recruit)


def _move(move: Move) -> str:
    side = " (opposition, unseen)" if move.silent else " (opposition)" if move.opposing else ""
    effects = [_values(move.changes), f"reveals {_values(move.revealed)}" if move.revealed else ""]
    return f"{move.actor}{side} does {move.task}: {'; '.join(filter(None, effects)) or 'nothing changes'}"


def _values(facts: Mapping[str, bool]) -> str:
    return ", ".join(fact if value else f"not {fact}" for fact, value in facts.items())


def _possible_json(possible: Sequence[Possible]) -> dict[str, Any]:
    groups = [[dict(zip(one.facts, row, strict=True)) for row in one.values] for one in possible]
    return {"possible": groups} if groups else {}


def _trace_json(trace: Trace) -> Mapping[str, Any]:
    moves = [
        {"actor": move.actor, "task": move.task, "opposing": move.opposing, "changes": dict(move.changes)}
        | ({"silent": True} if move.silent else {})
        | ({"revealed": dict(move.revealed)} if move.revealed else {})
        | _possible_json(move.possible)
        for move in trace.moves
    ]
    play = {"start": dict(trace.start), "moves": moves, "ending": trace.ending, "loops_to": trace.loops_to}
    return play | _possible_json(trace.possible)
