"""Reads the stored proofs of coalitions."""

import json
from dataclasses import dataclass

from cc2.compiler.model import CoalitionPlan, codec
from cc2.compiler.prover import Proof

from ..store import Transaction
from ..store.repositories.registry import proofs as proof_rows
from .records import Sources


@dataclass(frozen=True, slots=True, kw_only=True)
class StoredProof:
    """A coalition's proof with the plan that it is of.

    A refused one's `generation` is the one that went on serving, and `withdrawn_at` is when the change that it refused
    was mended or given up.
    """

    proof: Proof
    plan: CoalitionPlan
    sources: Sources
    generation: int
    time: float
    certificate: str
    withdrawn_at: float | None


def live_proof(tx: Transaction, name: str, generation: int) -> StoredProof | None:
    """The last admissible proof made up to that generation."""
    return _stored(proof_rows.last_admissible(tx, name, generation))


def last_refused(tx: Transaction, name: str) -> StoredProof | None:
    return _stored(proof_rows.last_refused(tx, name))


def _stored(row: proof_rows.ProofRow | None) -> StoredProof | None:
    if row is None:
        return None
    return StoredProof(
        proof=codec.decode(Proof, json.loads(row.proof)),
        plan=codec.decode(CoalitionPlan, json.loads(row.plan)),
        sources=json.loads(row.sources),
        generation=row.generation,
        time=row.time,
        certificate=row.certificate,
        withdrawn_at=row.withdrawn_at,
    )
