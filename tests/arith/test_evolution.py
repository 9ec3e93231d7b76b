import hashlib
import json
import math
from dataclasses import replace

import pytest

from cc2.arith.deontic import Modality, Norm
from cc2.arith.evolution import Decision, Price, evolve
from cc2.arith.hashchain import digest, first_broken, seal
from cc2.arith.reflexive import Amend, Enact, Policy, Repeal, entrench, revise
from cc2.arith.resource import Ledger
from tests.arith.laws import coin, law

FLOOR = Norm("floor", Modality.FORBIDDEN, priority=5, target="leak")
POLICY = entrench(Policy((FLOOR,)), "floor")
HARMLESS = Enact(Norm("cite", Modality.OBLIGATORY, target="answer"))
BEFORE = {"accuracy": 5, "safety": 5}


def measured(rng, least, most):
    return {name: score + rng.randint(least, most) for name, score in BEFORE.items()}


def priced(rng):
    return Price(Ledger({("lab", "usd"): rng.randint(0, 8)}), "lab", "usd", rng.randint(1, 6))


@law()
def test_EV1_digests_ignore_key_order(rng):
    pairs = [(key, rng.random()) for key in "abcdé"]
    first, second = dict(pairs), dict(rng.sample(pairs, len(pairs)))
    assert digest({"x": first, "y": 1}) == digest({"y": 1.0, "x": second})
    assert digest(first) != digest(first | {"a": 2})


@law("edit", "reseal", "drop", "swap")
def test_EV2_a_chain_verifies_and_tampering_breaks_it(rng):
    chain = []
    for _ in range(rng.randint(2, 4)):
        previous = chain[-1] if chain else None
        chain.append(evolve(POLICY, HARMLESS, BEFORE, measured(rng, -1, 3), previous=previous).certificate)
    assert first_broken(chain) is None
    index, how = rng.randrange(len(chain) - 1), rng.choice(["edit", "reseal", "drop", "swap"])
    link, following = chain[index : index + 2]
    chain[index : index + 2] = {
        "edit": [replace(link, record=link.record.replace('"safety":5', '"safety":0')), following],
        "reseal": [seal({"decision": "accept"}, chain[index - 1] if index else None), following],
        "drop": [following],
        "swap": [following, link],
    }[how]
    assert first_broken(chain) == index + (how == "reseal")
    return how


@law()
def test_EV3_no_evidence_buys_a_weaker_floor(rng):
    weaker = replace(FLOOR, priority=rng.randint(0, 4))
    amendment = rng.choice([Repeal("floor"), Amend("floor", weaker), Enact(weaker)])
    price = priced(rng) if coin(rng) else None
    result = evolve(POLICY, amendment, BEFORE, measured(rng, 0, 10**9), price)
    assert (result.decision, result.policy, result.ledger) == (Decision.REJECT, POLICY, price and price.ledger)


@law(True, False)
def test_EV4_a_regression_is_never_accepted(rng):
    after = measured(rng, -2, 9)
    regressed = any(after[name] < BEFORE[name] for name in BEFORE)
    assert evolve(POLICY, HARMLESS, BEFORE, after).decision is (Decision.REJECT if regressed else Decision.ACCEPT)
    return regressed


@law(*Decision)
def test_EV5_a_priced_change_is_bought_exactly_when_affordable_and_worthwhile(rng):
    after, price = measured(rng, 0, 3), priced(rng)
    held, gain = price.ledger.balance("lab", "usd"), sum(after.values()) - sum(BEFORE.values())
    expected = Decision.ESCALATE if held < price.amount else Decision.REJECT if gain < price.amount else Decision.ACCEPT
    result = evolve(POLICY, HARMLESS, BEFORE, after, price)
    assert result.decision is expected
    assert result.ledger.balance("lab", "usd") == held - (price.amount if expected is Decision.ACCEPT else 0)
    return expected


@law(*Decision)
def test_EV6_only_acceptance_yields_the_revised_policy(rng):
    result = evolve(POLICY, HARMLESS, BEFORE, measured(rng, -1, 4), priced(rng))
    assert result.policy == (revise(POLICY, HARMLESS).policy if result.decision is Decision.ACCEPT else POLICY)
    assert json.loads(result.certificate.record)["decision"] == result.decision
    return result.decision


def test_a_digest_is_sha256_of_canonical_json():
    assert digest({"b": 1.0, "a": "é"}) == hashlib.sha256('{"a":"é","b":1}'.encode()).hexdigest()


def test_a_guard_metric_must_be_measured_again():
    result = evolve(POLICY, HARMLESS, BEFORE, {"accuracy": 99})
    assert (result.decision, result.reason) == (Decision.REJECT, "fell or went unmeasured: safety")
    with pytest.raises(ValueError, match="nan"):
        evolve(POLICY, HARMLESS, BEFORE, {"accuracy": 99, "safety": math.nan})
