"""Proves one coalition: judges each gate in order, then finds its obligations, or whom it should recruit."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

from ..model import Program
from .bdd import sample_plays
from .context import ProofContext
from .game import NO_HISTORY, History, MemberRule
from .gates import GameGates, PipelineGates, judge_common_knowledge, list_assumptions, recruit, with_hidden_cause
from .limits import DEFAULT_LIMITS, LIMIT_ERRORS, ResourceLimit
from .results import ALWAYS_ASSUMED, RUNGS, SEES_EVERY_FACT, GateName, GateResult, Proof, ProofLimits
from .worst_case import worst_case


def prove(
    program: Program,
    name: str,
    *,
    limits: ProofLimits = DEFAULT_LIMITS,
    progress: Callable[[str], None] | None = None,
    history: History = NO_HISTORY,
) -> Proof:
    """Proves a coalition of a checked program. `progress` is called about once a second during a long proof."""
    return _Prover(ProofContext(program, name, ResourceLimit(limits, progress), history=history)).prove()


class _Prover:
    """Collects the gates' results for one coalition. A gate that reaches a limit is undecided."""

    def __init__(self, context: ProofContext) -> None:
        self._context = context
        self._games = GameGates(context)
        self._pipeline = PipelineGates(context) if context.coalition.compose else None
        self._results: dict[GateName, GateResult] = {}

    def prove(self) -> Proof:
        context = self._context
        # This one is quick, so it goes before the games can use up the time.
        self._judge("common_knowledge", lambda: judge_common_knowledge(context.factory))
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
        if context.factory.hidden:
            self._name_hidden_causes()
        proof = self._proof()
        if proof.admissible:
            return self._with_obligations()
        return self._with_recruits(proof) if "ensure" in proof.failed else proof

    def _judge(self, gate: GateName, judge: Callable[[], GateResult], *after: GateName) -> None:
        """Records the gate's result, or skips it unless all the gates in `after` passed."""
        if missing := [earlier for earlier in after if not self._passed(earlier)]:
            self._results[gate] = GateResult(gate=gate, status="skipped", reason=f"`{missing[0]}` did not pass")
            return
        self._set_activity(f"judging {gate}")
        try:
            self._results[gate] = judge()
        except LIMIT_ERRORS as error:
            self._give_up(gate, error)

    def _owns(self) -> GateResult:
        if faults := self._context.ownership.faults:
            reason = faults[0][0] + (f" (and {len(faults) - 1} more)" if len(faults) > 1 else "")
            return GateResult(gate="owns", status="failed", reason=reason, span=faults[0][1])
        if not self._pipeline and self._passed("ensure"):
            return self._games.owns()
        return GateResult(gate="owns", status="passed", reason="each task has one owner")

    def _name_hidden_causes(self) -> None:
        self._set_activity("looking for what the members cannot know")
        for gate, result in self._results.items():
            if result.status == "failed" and result.trace and gate != "common_knowledge":
                # The gate has failed either way, and its first reason is true too.
                with suppress(*LIMIT_ERRORS):
                    self._results[gate] = with_hidden_cause(self._context, result)

    def _with_obligations(self) -> Proof:
        context = self._context
        self._set_activity("looking for obligations" if self._pipeline else "playing the strategy")
        try:
            if self._pipeline:
                obligations = tuple(self._pipeline.obligations())
                return replace(self._proof(self._pipeline.member_rules_met()), obligations=obligations)
            plays = sample_plays(context.strategy, context.explicit)
            return replace(
                self._proof(context.member_rules_met),
                obligations=tuple(self._games.obligations()),
                strategy=plays,
                worst_case=worst_case(context),
            )
        except LIMIT_ERRORS as error:
            # A verdict that left out an obligation would promise too much.
            self._give_up("compose" if self._pipeline else "shield", error)
            return self._proof()

    def _with_recruits(self, proof: Proof) -> Proof:
        self._set_activity("looking for recruits")
        try:
            return replace(proof, recruit=recruit(self._context.factory))
        except LIMIT_ERRORS as error:
            failure = self._results["ensure"]
            reason = f"{failure.reason}. Whom to recruit is undecided: {self._context.resources.explain(error)}"
            self._results["ensure"] = replace(failure, reason=reason)
            return self._proof()

    def _proof(self, member_rules_met: Collection[MemberRule] = ()) -> Proof:
        context = self._context
        decided = self._results["ensure"].status != "undecided"
        always = (one for one in ALWAYS_ASSUMED if one != SEES_EVERY_FACT or not context.factory.hidden)
        proof = Proof(
            coalition=context.coalition.name,
            revision=context.coalition.revision,
            gates=tuple(self._results[gate] for gate in RUNGS),
            owners=context.ownership.owners,
            assumptions=(*always, *(list_assumptions(context, member_rules_met) if decided else ())),
        )
        if self._pipeline and self._passed("compose"):
            value = self._pipeline.assessment
            return replace(proof, cost=value.cost, confidence=value.confidence, latency=value.latency)
        return proof

    def _give_up(self, gate: GateName, error: Exception) -> None:
        reason, span = self._context.resources.explain(error), self._context.coalition.span
        self._results[gate] = GateResult(gate=gate, status="undecided", reason=reason, span=span)

    def _passed(self, gate: GateName) -> bool:
        return self._results[gate].status == "passed"

    def _set_activity(self, activity: str) -> None:
        self._context.resources.activity = f"{self._context.coalition.name}: {activity}"
