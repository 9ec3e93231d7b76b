"""Reaching every stored verdict again, from its certificate and the plan or program that it names."""

import itertools
import json
from collections import Counter
from dataclasses import dataclass

from cc2.compiler.model import codec
from cc2.compiler.model.plans import Program
from cc2.compiler.proofs.prove import prove
from cc2.compiler.proofs.results import Proof, ProofLimits
from cc2.errors import Cc2Error, Refused

from ..gate.evidence import rejudge
from ..gate.gate import Gate
from ..registry.recent import Recent
from ..registry.registry import Registry
from ..store import audit, blobs
from ..store.audit import MOST_FAULTS, Fault
from ..store.certificates import Certificate

_KEPT_GATES = 256


@dataclass(frozen=True, slots=True, kw_only=True)
class Rejudged:
    """`unjudged` counts what no plan decided, such as an approval or a hidden tool.

    `inconclusive` counts verdicts that turned on a secret, which is not stored, or on a proof's limits.
    """

    agreed: int
    differed: int
    inconclusive: int
    unjudged: int
    faults: tuple[Fault, ...]


def rejudge_all(registry: Registry, limits: ProofLimits) -> Rejudged:
    judge, counts, faults = _Judge(registry, limits), Counter[str](), list[Fault]()
    for certificate in itertools.chain.from_iterable(audit.batches(registry.store)):
        try:
            counts[judge.again(certificate)] += 1
        except (Cc2Error, ValueError, LookupError, TypeError, AttributeError) as error:
            counts["differed"] += 1
            why = str(error) if isinstance(error, Cc2Error) else "cannot be judged again: it or its plan is malformed"
            faults += [Fault(why, certificate.position, certificate.id)][: MOST_FAULTS - len(faults)]
    names = ("agreed", "differed", "inconclusive", "unjudged")
    return Rejudged(**{name: counts[name] for name in names}, faults=tuple(faults))


class _Judge:
    def __init__(self, registry: Registry, limits: ProofLimits) -> None:
        self._registry = registry
        self._limits = limits
        self._gates: Recent[Gate] = Recent(_KEPT_GATES)

    def again(self, certificate: Certificate) -> str:
        """Raises when the verdict differs."""
        data = certificate.data
        if certificate.kind == "proof":
            return self._prove_again(certificate)
        if "evidence" not in data:
            return "unjudged"
        verdict = rejudge(self._gates.get(data["plan"], lambda: self._gate(data["plan"])), data["evidence"])
        if verdict.outcome == certificate.outcome:
            return "agreed"
        if data.get("masked"):
            return "inconclusive"
        raise Refused(f"says {certificate.outcome}, but its plan says {verdict.outcome}: {verdict.sentence}")

    def _gate(self, digest: str) -> Gate:
        with self._registry.store.read() as tx:
            plan = self._registry.plan(tx, digest)
        if plan is None or codec.digest(plan) != digest:
            raise Refused(f"names the plan {digest[:12]}, which was {'edited' if plan else 'removed'}")
        return Gate(plan)

    def _prove_again(self, certificate: Certificate) -> str:
        data, stored = certificate.data, codec.decode(Proof, certificate.data["proof"])
        with self._registry.store.read() as tx:
            if "program" in data:
                program = codec.decode(Program, json.loads(blobs.get(tx, data["program"]) or ""))
            else:
                program = self._registry.program(tx, data["generation"])
        if codec.digest(program.coalitions[stored.coalition]) != data["plan"]:
            raise Refused(f"names a plan of {stored.coalition} which was edited")
        proof = prove(program, stored.coalition, limits=self._limits)
        if any(gate.status == "undecided" for gate in (*stored.gates, *proof.gates)):
            return "inconclusive"
        if (proof.admissible, proof.failed) != (certificate.outcome == "admissible", stored.failed):
            now = f"fails {', '.join(proof.failed)}" if proof.failed else "is admissible"
            raise Refused(f"says {certificate.outcome}, but the coalition {now}")
        return "agreed"
