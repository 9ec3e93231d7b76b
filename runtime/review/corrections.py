"""Judges stored evidence as the first edition of the rules did.

It tells a verdict that such a release really gave from one that was altered afterwards. Stores hold those certificates
for good, so this code stays.
"""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from cc2.compiler.model import Program, codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.prover.game import opposing_plan
from cc2.compiler.semantics import VerdictPlan, agents_above, build_verdict_plan, hidden_facts, reads_data

from ..gate import Gate, rejudge

# The two planes of private-use characters, which no normalization changes.
_PRIVATE_USE = range(0xF0000, 0x110000)


def first_edition_outcome(gate: Gate, evidence: Mapping[str, Any]) -> str:
    """Today's gate, on a plan and evidence that are rewritten so that it reads them as the first edition did.

    That edition added negative terms into a total, compared text by code point, and had floors and scopes' rules count
    only a member's own calls.
    """
    then, private = _first_edition_gate(gate, _beyond_ascii(evidence))
    stored = _translated(dict(evidence), private)
    if "tool" in stored:
        stored["coalition"] = None
    keys = {old.key: new.key for old, new in zip(gate.tracked.monitors, then.tracked.monitors, strict=True)}
    stored["monitors"] = {keys.get(key, key): residual for key, residual in evidence.get("monitors", {}).items()}
    return rejudge(then, stored).outcome


def first_edition_could_differ(program: Program, coalition: str) -> bool:
    """Whether the program has something that the first edition's prover read otherwise.

    That is an agent's rule on calls or their order, an agent below another, a view that names a tool whose effects
    only others declare, the floors of a former coalition, or a fact that is hidden from this one.
    """
    if hidden_facts(program, program.coalitions[coalition].agents):
        return True
    for name, agent in program.agents.items():
        plan = build_verdict_plan(program, name)
        clauses = [rule.clause for rule in plan.rules if rule.clause.kind in ("hard", "shield", "floor")]
        conditions = [*(clause.condition for clause in clauses), *(one.requires for one in plan.capabilities.values())]
        if any(reads_data(one) or ex.is_temporal(one) for one in conditions) or agents_above(program, agent):
            return True
        if opposing_plan(program, plan) is not plan:
            return True
    return bool(program.former_coalitions)


@lru_cache(maxsize=256)
def _first_edition_gate(gate: Gate, characters: frozenset[str]) -> tuple[Gate, Mapping[int, int]]:
    """The gate of the rewritten plan, and the private-use character that stands for each of its own and of these."""
    encoded = _with_signed_totals(codec.encode(gate.plan))
    private = dict(zip(map(ord, sorted(characters | _beyond_ascii(encoded))), _PRIVATE_USE, strict=False))
    return Gate(codec.decode(VerdictPlan, _translated(encoded, private))), private


def _with_signed_totals(encoded: Any) -> Any:
    if isinstance(encoded, list):
        return list(map(_with_signed_totals, encoded))
    if not isinstance(encoded, dict):
        return encoded
    parts = {key: _with_signed_totals(item) for key, item in encoded.items()}
    return parts | {"signed": True} if parts.get("is") == "total" else parts


def _beyond_ascii(value: Any) -> frozenset[str]:
    return frozenset(char for char in set(json.dumps(value, ensure_ascii=False)) if not char.isascii())


def _translated(value: Any, table: Mapping[int, int]) -> Any:
    if isinstance(value, list):
        return [_translated(item, table) for item in value]
    if isinstance(value, dict):
        return {key.translate(table): _translated(item, table) for key, item in value.items()}
    return value.translate(table) if isinstance(value, str) else value
