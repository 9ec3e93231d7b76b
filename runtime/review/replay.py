"""Replays stored verdicts, each from its certificate and the plan or program that it names."""

import itertools
import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from cc2.compiler.model import Program, codec
from cc2.compiler.prover import Proof, ProofLimits
from cc2.compiler.prover.prove import prove
from cc2.errors import Cc2Error, Refused

from ..gate import CoalitionGate, CoalitionState, Gate, Regrouped, event_from_json, rejudge_jointly
from ..registry import LruCache, Registry
from ..runs import MEMBERS, thread_events
from ..store import MAX_FAULTS, Certificate, ChainFault, verification
from ..store.repositories import blobs
from .corrections import first_edition_could_differ, first_edition_outcome

_CACHED_GATES = 256

Result: TypeAlias = Literal["agreed", "corrected", "differed", "inconclusive", "unjudged", "erased"]


@dataclass(frozen=True, slots=True)
class ReplayedVerdict:
    """The result of replaying one certificate. `message` says how a corrected or differing verdict differs."""

    result: Result
    message: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class ReplaySummary:
    """The result of replaying a whole store.

    `counts` has the number of each result, `faults` the first few verdicts that differed, and `corrections` all that
    were corrected.
    """

    counts: Mapping[Result, int]
    faults: tuple[ChainFault, ...]
    corrections: tuple[ChainFault, ...]


def replay_all(registry: Registry, limits: ProofLimits) -> ReplaySummary:
    replayer, counts = VerdictReplayer(registry, limits), dict.fromkeys(get_args(Result), 0)
    faults: list[ChainFault] = []
    corrections: list[ChainFault] = []
    for certificate in itertools.chain.from_iterable(verification.batches(registry.store)):
        replay = replayer.replay(certificate)
        counts[replay.result] += 1
        if replay.result == "corrected":
            corrections.append(ChainFault(replay.message, certificate.position, certificate.id))
        elif replay.result == "differed" and len(faults) < MAX_FAULTS:
            faults.append(ChainFault(replay.message, certificate.position, certificate.id))
    return ReplaySummary(counts=counts, faults=tuple(faults), corrections=tuple(corrections))


class VerdictReplayer:
    """Replays certificates by today's rules.

    A verdict is `corrected` when an older edition of the rules gave it and today's gives another. It is `inconclusive`
    when it turned on a secret, which no certificate holds, or on a proof's limits. What no plan decided is `unjudged`.
    """

    def __init__(self, registry: Registry, limits: ProofLimits) -> None:
        self._registry = registry
        self._limits = limits
        self._gates: LruCache[Gate] = LruCache(_CACHED_GATES)

    def replay(self, certificate: Certificate) -> ReplayedVerdict:
        replay = self._replay(certificate)
        if replay.result == "corrected" and (fault := verification.edited(certificate)):
            return ReplayedVerdict("differed", f"does not replay, and was edited: {fault}")
        return replay

    def _replay(self, certificate: Certificate) -> ReplayedVerdict:
        try:
            if certificate.erased_by:
                return ReplayedVerdict("erased")
            if certificate.kind == "proof":
                return self._replay_proof(certificate)
            if certificate.kind == MEMBERS and "change" in certificate.data:
                return self._replay_change(certificate)
            return self._replay_call(certificate) if "evidence" in certificate.data else ReplayedVerdict("unjudged")
        except Cc2Error as error:
            return ReplayedVerdict("differed", str(error))
        except (ValueError, LookupError, TypeError, AttributeError):
            return ReplayedVerdict("differed", "cannot be replayed: it or its plan is malformed")

    def _replay_call(self, certificate: Certificate) -> ReplayedVerdict:
        data, outcome = certificate.data, certificate.outcome
        digest, evidence = data["plan"], data["evidence"]
        gate = today = self._gates.get(digest, lambda: self._gate(digest))
        if certificate.of_first_edition and certificate.generation is not None:
            generation = certificate.generation
            today = self._gates.get((digest, generation), lambda: self._with_tools_closed(gate, generation))
        verdict = rejudge_jointly(today, evidence, lambda each: self._gates.get(each, lambda: self._gate(each)))
        due = first_edition_outcome(gate, evidence) if certificate.of_first_edition else verdict.outcome
        # Only today's gate counts a coalition's budget as every edition did.
        if verdict.outcome == outcome and (due == outcome or evidence.get("coalition")):
            # A rule's text and message follow the files' layout, which the plan that is kept for replays does not.
            said = sorted((rule["gate"], rule["holder"]) for rule in data.get("observed", ()))
            if said == sorted((finding.gate, finding.holder) for finding in verdict.observed):
                return ReplayedVerdict("agreed")
            if data.get("masked"):
                return ReplayedVerdict("inconclusive")
            return ReplayedVerdict("differed", "lists other observed rules than its plan gives")
        if due == outcome:
            why = "".join(f"; {finding}" for finding in verdict.deciding)
            return _corrected(certificate, f"the verdict on {verdict.subject} is {verdict.outcome}{why}")
        if data.get("masked"):
            return ReplayedVerdict("inconclusive")
        about = verdict.sentence if due == verdict.outcome else f"{verdict.subject}, by the rules of its own release"
        return ReplayedVerdict("differed", f"says {outcome}, but its plan says {due}: {about}")

    def _gate(self, digest: str) -> Gate:
        with self._registry.store.read() as tx:
            plan = self._registry.plan(tx, digest)
        if plan is None or codec.digest(plan) != digest:
            raise Refused(f"names the plan {digest[:12]}, which was {'edited' if plan else 'removed'}")
        return Gate(plan)

    def _with_tools_closed(self, gate: Gate, generation: int) -> Gate:
        """A plan of the first edition does not list the tools that its agent may call."""
        with self._registry.store.read() as tx:
            agent = self._registry.agent(tx, gate.plan.agent, generation)
        return Gate(replace(gate.plan, tools=agent.verdict_plan.tools)) if agent else gate

    def _replay_change(self, certificate: Certificate) -> ReplayedVerdict:
        """Proves a run again from where its history had brought it. That history may have been deleted since."""
        data, stored = certificate.data, codec.decode(Proof, certificate.data["proof"])
        with self._registry.store.read() as tx:
            program = self._registry.program(tx, certificate.generation or 0)
            events = thread_events(tx, data["thread"])
        if len(events) <= data["position"]:
            return ReplayedVerdict("inconclusive")
        change = events[data["position"]]
        if not isinstance(change, Regrouped) or change != event_from_json(data["change"]):
            raise Refused("records a change that its thread does not hold")
        _, proof = CoalitionState(CoalitionGate(program, stored.coalition), events[: data["position"]]).prove(change)
        if any(gate.status == "undecided" for gate in (*stored.gates, *proof.gates)):
            return ReplayedVerdict("inconclusive")
        if (proof.failed, proof.admissible) == (stored.failed, change.proved):
            return ReplayedVerdict("agreed")
        return ReplayedVerdict("differed", f"says that {stored.failed or 'no gate'} failed, but {proof.failed} do")

    def _replay_proof(self, certificate: Certificate) -> ReplayedVerdict:
        data, stored = certificate.data, codec.decode(Proof, certificate.data["proof"])
        with self._registry.store.read() as tx:
            if "program" in data:
                program = codec.decode(Program, json.loads(blobs.get(tx, data["program"]) or ""))
            else:
                program = self._registry.program(tx, data["generation"])
        if codec.digest(program.coalitions[stored.coalition]) != data["plan"]:
            raise Refused(f"names a plan of {stored.coalition} which was edited")
        if stored.admissible != (certificate.outcome == "admissible"):
            raise Refused(f"says {certificate.outcome}, but the proof that it holds does not")
        proof = prove(program, stored.coalition, limits=self._limits)
        if any(gate.status == "undecided" for gate in (*stored.gates, *proof.gates)):
            return ReplayedVerdict("inconclusive")
        if proof.failed == stored.failed:
            return ReplayedVerdict("agreed")
        failures = (f"`{gate.gate}`: {gate.reason}" for gate in proof.gates if gate.status == "failed")
        now = f"the coalition {stored.coalition} " + (
            f"fails {'; '.join(failures)}" if proof.failed else "is admissible"
        )
        if certificate.of_first_edition and first_edition_could_differ(program, stored.coalition):
            return _corrected(certificate, now)
        return ReplayedVerdict("differed", f"says {certificate.outcome}, but {now}")


def _corrected(certificate: Certificate, today: str) -> ReplayedVerdict:
    return ReplayedVerdict(
        "corrected", f"says {certificate.outcome} by an older release's rules, and by today's {today}"
    )
