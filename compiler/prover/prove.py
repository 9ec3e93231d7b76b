"""Judges a coalition: each gate in its turn, then what follows from the verdict."""

from collections.abc import Callable, Collection
from dataclasses import replace

from ..model.plans import Program
from .bdd.counterexamples import sample_plays
from .context import ProofContext
from .game.actions import MemberRule
from .gates.assumptions import assumptions
from .gates.games import GameGates
from .gates.knowledge import judge_common_knowledge
from .gates.pipelines import PipelineGates
from .gates.recruiting import recruit
from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ResourceLimit
from .results import ALWAYS_ASSUMED, RUNGS, GateName, GateResult, Proof, ProofLimits


def prove(
    program: Program,
    name: str,
    *,
    limits: ProofLimits = DEFAULT_LIMITS,
    progress: Callable[[str], None] | None = None,
) -> Proof:
    """The verdict on one coalition of a checked program. `progress` hears about once a second from a long proof."""
    return _Prover(ProofContext(program, name, ResourceLimit(limits, progress))).prove()


class _Prover:
    def __init__(self, board: ProofContext) -> None:
        self._board = board
        self._games = GameGates(board)
        self._pipeline = PipelineGates(board) if board.coalition.compose else None
        self._results: dict[GateName, GateResult] = {}

    def prove(self) -> Proof:
        board = self._board
        # This one is quick, so it goes before the games can use up the time.
        self._judge("common_knowledge", lambda: judge_common_knowledge(board.cast))
        self._judge("ensure", self._games.ensure)
        self._judge("owns", self._owns)
        if self._pipeline:
            self._judge("compose", self._pipeline.compose, "owns")
            self._judge("floor", self._pipeline.floor, "compose")
            self._judge("shield", self._pipeline.shield, "compose")
        else:
            self._results["compose"] = GateResult(gate="compose", status="skipped", reason="there is no `compose`")
            self._judge("floor", self._games.floor, "ensure", "owns")
            self._judge("shield", self._games.shield, "floor")
        proof = self._proof()
        if proof.admissible:
            return self._with_consequences()
        return self._with_recruits(proof) if "ensure" in proof.failed else proof

    def _judge(self, gate: GateName, judge: Callable[[], GateResult], *after: GateName) -> None:
        if missing := [earlier for earlier in after if not self._passed(earlier)]:
            self._results[gate] = GateResult(gate=gate, status="skipped", reason=f"`{missing[0]}` did not pass")
            return
        self._now(f"judging {gate}")
        try:
            self._results[gate] = judge()
        except LIMIT_ERRORS as error:
            self._give_up(gate, error)

    def _owns(self) -> GateResult:
        if faults := self._board.ownership.faults:
            reason = faults[0][0] + (f" (and {len(faults) - 1} more)" if len(faults) > 1 else "")
            return GateResult(gate="owns", status="failed", reason=reason, span=faults[0][1])
        if not self._pipeline and self._passed("ensure"):
            return self._games.owns()
        return GateResult(gate="owns", status="passed", reason="each task has one owner")

    def _with_consequences(self) -> Proof:
        board = self._board
        self._now("looking for obligations" if self._pipeline else "playing the strategy")
        try:
            if self._pipeline:
                obligations = tuple(self._pipeline.obligations())
                return replace(self._proof(self._pipeline.own_rules_met()), obligations=obligations)
            plays = sample_plays(board.strategy, board.semantics)
            return replace(
                self._proof(board.own_rules_met), obligations=tuple(self._games.obligations()), strategy=plays
            )
        except LIMIT_ERRORS as error:
            # A verdict that left out an obligation would promise too much.
            self._give_up("compose" if self._pipeline else "shield", error)
            return self._proof()

    def _with_recruits(self, proof: Proof) -> Proof:
        self._now("looking for recruits")
        try:
            return replace(proof, recruit=recruit(self._board.cast))
        except LIMIT_ERRORS as error:
            failure = self._results["ensure"]
            reason = f"{failure.reason}. Whom to recruit is undecided: {self._board.meter.explain(error)}"
            self._results["ensure"] = replace(failure, reason=reason)
            return self._proof()

    def _proof(self, own_rules_met: Collection[MemberRule] = ()) -> Proof:
        board = self._board
        decided = self._results["ensure"].status != "undecided"
        proof = Proof(
            coalition=board.coalition.name,
            revision=board.coalition.revision,
            gates=tuple(self._results[gate] for gate in RUNGS),
            owners=board.ownership.owners,
            assumptions=(*ALWAYS_ASSUMED, *(assumptions(board, own_rules_met) if decided else ())),
        )
        if self._pipeline and self._passed("compose"):
            value = self._pipeline.assessment
            return replace(proof, cost=value.cost, confidence=value.confidence, latency=value.latency)
        return proof

    def _give_up(self, gate: GateName, error: Exception) -> None:
        reason, span = self._board.meter.explain(error), self._board.coalition.span
        self._results[gate] = GateResult(gate=gate, status="undecided", reason=reason, span=span)

    def _passed(self, gate: GateName) -> bool:
        return self._results[gate].status == "passed"

    def _now(self, activity: str) -> None:
        self._board.meter.activity = f"{self._board.coalition.name}: {activity}"
