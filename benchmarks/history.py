"""A limit for each customer and day, with no storage: as history grows, and beside Dogwood's reference interpreter."""

import json
import sys
from collections.abc import Callable
from functools import partial

from dogwood.native import NativeAuthorizer

from cc2.compiler.pipeline import analyze
from cc2.compiler.semantics import build_verdict_plan
from cc2.compiler.source import Source
from cc2.runtime.gate import CallEnded, Gate, ProposedCall, Situation, collect_evidence

from .measure import report, seconds_per_call

LIMIT = 10_000_000
NOW = 1_790_000_000.5
KEYED = "where: it.args.who == args.who"
TOTAL = f"total(:pay, :amount, {KEYED}, within: hours(24)) <= {LIMIT}"
GROWING = {
    "a keyed, windowed total": TOTAL,
    "the same with a filter": TOTAL.replace(KEYED, f"{KEYED} and it.args.amount > 0"),
    "no larger amount under the key": f"not called(:pay, {KEYED} and it.args.amount > args.amount)",
}
SCHEMA = """namespace N {
  entity User;
  entity Till;
  action "pay" appliesTo { principal: [User], resource: [Till], context: { input: { who: String, amount: Long } } };
}"""
POLICY = f"""permit (principal, action == N::Action::"pay", resource)
when temporal {{
  exists (total: Long). (
    (sum_within(amount, 1d, N::Action::"pay"::request{{ input.who: context.input.who, input.amount: amount }})) == total
    && total <= {LIMIT}
  )
}};"""


class Ours:
    """One thread under one rule. As Dogwood's authorizer does, `pay` judges a call and records it."""

    def __init__(self, condition: str) -> None:
        text = f"agent :clerk do\ncapability :pay\ngovern do\nhard {condition}\nend\nend"
        self.gate = Gate(build_verdict_plan(analyze([Source("clerk.cc2", text)]).require_program(), "clerk"))
        self.state = self.gate.state()

    def call(self, who: str, amount: int) -> ProposedCall:
        return ProposedCall("pay", {"who": who, "amount": amount}, Situation(now=NOW + self.state.position))

    def seconds_to_judge(self, who: str) -> float:
        call = self.call(who, 5)
        return seconds_per_call(lambda: self.gate.judge(self.state, call), rounds=501)

    def pay(self, who: str, amount: int) -> bool:
        call = self.call(who, amount)
        if allowed := self.gate.judge(self.state, call).outcome == "allow":
            self.state.advance(started := self.gate.started(str(self.state.position), call))
            self.state.advance(CallEnded(id=started.id))
        return allowed


def dogwood() -> Callable[[str, int], bool]:
    authorizer = NativeAuthorizer(POLICY, SCHEMA)

    def pay(who: str, amount: int) -> bool:
        # With quotes round `pay`, the authorizer matches no history, and allows everything.
        request = ("N::Action::pay", 'N::User::"ann"', 'N::Till::"till"', {"who": who, "amount": amount})
        return bool(authorizer.authorize_request(*request) == "Allow")

    return pay


def growth() -> None:
    for name, condition in GROWING.items():
        times, sizes = [], []
        for earlier in (10, 10_000):
            ours = Ours(condition)
            assert all(ours.pay("ann", 5) for _ in range(earlier))
            times.append(ours.seconds_to_judge("ann"))
            sizes.append(len(json.dumps(collect_evidence(ours.gate, ours.state, ours.call("ann", 5)))))
        report(f"{name}: 10,000 calls / 10", times[1] / times[0], "x", at_most=2, detail=f"{times[1] * 1e6:.1f} µs")
        report("  the size of its evidence", sizes[1] / sizes[0], "x", at_most=2, detail=f"{sizes[1]} bytes")


def race() -> None:
    for customers in (100, 1):
        ours, timings = Ours(TOTAL), []
        for pay in (ours.pay, dogwood()):
            assert all(pay(f"c{number % customers}", 5) for number in range(1000))
            timings.append(seconds_per_call(partial(pay, "c0", 5), rounds=21))
            # Each amount is within the limit by itself, so only the history can deny it.
            assert pay("new", LIMIT)
            assert not pay("c0", LIMIT - 1)
        decision, theirs = ours.seconds_to_judge("c0"), timings[1]
        name = f"1,000 calls of {customers} customer{'s' * (customers > 1)}: Dogwood / gate"
        report(
            name, theirs / decision, "x", at_least=10, detail=f"{decision * 1e6:.1f} µs, Dogwood {theirs * 1e6:.0f} µs"
        )
        report("  with the call recorded too", theirs / timings[0], "x", detail=f"{timings[0] * 1e6:.1f} µs")


if __name__ == "__main__":
    for row in sys.argv[1:] or ("growth", "race"):
        {"growth": growth, "race": race}[row]()
