import math
from functools import reduce

import pytest

from cc2.arith.alethic import Family, Requirement
from cc2.arith.bridges import govern_within_budget
from cc2.arith.govern import Option
from cc2.arith.reflexive import Policy
from cc2.arith.resource import (
    CAPACITY,
    House,
    Ledger,
    Repair,
    allocate,
    consolidate,
    forget,
    pipeline_cost,
    refill,
    remembers,
    repair,
    spend,
    transfer,
)
from tests.arith.generators import options
from tests.arith.laws import law

ACCOUNTS = ("a", "b", "c", House.TREASURY)
RESOURCES = ("tokens", "licence", CAPACITY)


def funded(rng):
    balances = {(account, resource): rng.randint(1, 9) for account in ACCOUNTS for resource in RESOURCES}
    return Ledger(balances, reusable=frozenset({"licence"}))


@law(True, False)
def test_C1_transfers_conserve_totals(rng):
    ledger, amount = funded(rng), rng.uniform(0, 10)
    moved = transfer(ledger, rng.choice(ACCOUNTS), rng.choice(ACCOUNTS), "tokens", amount)
    for after in filter(None, [moved, refill(ledger, "a", "tokens", amount), spend(ledger, "a", {"tokens": amount})]):
        assert all(after.total(resource) == ledger.total(resource) for resource in RESOURCES)
    return moved is None


@law(True, False)
def test_C2_no_overdraft(rng):
    ledger, amount = funded(rng), rng.randint(0, 10)
    moved = transfer(ledger, "a", "b", "tokens", amount)
    assert (moved is None) == (amount > ledger.balance("a", "tokens"))
    if moved:
        assert moved.balance("a", "tokens") == ledger.balance("a", "tokens") - amount
    return moved is None


@law(True, False)
def test_C3_independent_transfers_commute(rng):
    ledger = funded(rng)
    moves = [(source, rng.choice(["c", House.SINK]), "tokens", rng.randint(0, 7)) for source in "ab"]
    forward, backward = (
        reduce(lambda current, move: current and transfer(current, *move), order, ledger)
        for order in (moves, moves[::-1])
    )
    assert forward == backward
    return forward is None


@law()
def test_C4_spending_depletes(rng):
    ledger = funded(rng)
    amount = rng.randint(1, int(ledger.balance("a", "tokens")))
    after = spend(ledger, "a", {"tokens": amount})
    assert after.balance("a", "tokens") == ledger.balance("a", "tokens") - amount
    assert after.balance(House.SINK, "tokens") == amount


@law(True, False)
def test_C5_reuse_does_not_deplete(rng):
    ledger, amount = funded(rng), rng.randint(1, 10)
    held = amount <= ledger.balance("a", "licence")
    assert spend(ledger, "a", {"licence": amount}) == (ledger if held else None)
    return held


@law(True, False)
def test_C6_spending_never_raises_what_is_available(rng):
    ledger, resource = funded(rng), rng.choice(RESOURCES)
    after = spend(ledger, "a", {resource: rng.uniform(0, 6)}) or ledger
    assert after.available(resource) <= ledger.available(resource)
    return after.available(resource) < ledger.available(resource)


@law(True, False)
def test_C7_capacity_is_conserved(rng):
    start = ledger = funded(rng)
    for _ in range(8):
        step, *amount = rng.choice([(allocate, rng.uniform(0, 4)), (consolidate,), (forget,)])
        ledger = step(ledger, "a", rng.choice(["x", "y"]), *amount) or ledger
        assert ledger.available(CAPACITY) == start.available(CAPACITY)
    return remembers(ledger, "a", "x")


@law()
def test_C8_reclaiming_capacity_loses_the_knowledge(rng):
    ledger = funded(rng)
    working = allocate(ledger, "a", "x", rng.uniform(0.1, 1))
    learned = consolidate(working, "a", "x")
    assert remembers(learned, "a", "x") and not remembers(working, "a", "x")
    assert learned.balance("a", CAPACITY) < ledger.balance("a", CAPACITY)
    assert forget(learned, "a", "x") == ledger
    assert not remembers(ledger, "a", "x")


@law(True, False)
def test_CB1_what_cannot_be_afforded_is_infeasible(rng):
    ledger, given = funded(rng), options(rng)
    costs = {option.id: {"tokens": rng.randint(0, 10)} for option in given}
    verdict = govern_within_budget(given, Requirement(), Policy(), ledger=ledger, account="a", costs=costs)
    too_dear = [option for option in given if costs[option.id]["tokens"] > ledger.balance("a", "tokens")]
    assert [each.option for each in verdict.alethically_vetoed] == too_dear
    assert verdict.decision not in too_dear
    return bool(too_dear)


@law(True, False)
def test_CB2_costs_add_along_a_pipeline(rng):
    ledger = funded(rng)
    steps = [{rng.choice(["tokens", CAPACITY]): rng.uniform(0, 4)} for _ in range(rng.randint(1, 5))]
    stepwise = reduce(lambda current, step: current and spend(current, "a", step), steps, ledger)
    assert spend(ledger, "a", pipeline_cost(steps)) == stepwise
    return stepwise is None


@law(*Repair)
def test_CB3_a_repair_is_invoked_exactly_when_affordable_and_worthwhile(rng):
    ledger, cost, worth = funded(rng), rng.randint(1, 9), rng.randint(1, 9)
    outcome, after = repair(ledger, "a", "tokens", cost=cost, worth=worth)
    held = ledger.balance("a", "tokens")
    assert outcome is (Repair.CANNOT_AFFORD if cost > held else Repair.SKIP if worth < cost else Repair.INVOKE)
    assert after.balance("a", "tokens") == held - (cost if outcome is Repair.INVOKE else 0)
    return outcome


def test_decimal_amounts_are_exact():
    after = spend(spend(Ledger({("a", "usd"): 0.3}), "a", {"usd": 0.1}), "a", {"usd": 0.2})
    assert after.balance("a", "usd") == 0


@pytest.mark.parametrize("amount", [-1, math.nan, math.inf])
def test_an_amount_that_would_mint_money_is_refused(amount):
    with pytest.raises(ValueError, match=str(amount)):
        spend(Ledger({("a", "usd"): 1}), "a", {"usd": amount})


def test_nothing_comes_back_from_the_sink():
    assert transfer(Ledger({(House.SINK, "usd"): 1}), House.SINK, "a", "usd", 1) is None


def test_an_option_with_no_price_is_infeasible():
    verdict = govern_within_budget([Option("o")], Requirement(), Policy(), ledger=Ledger(), account="a", costs={})
    assert [failure.family for failure in verdict.alethically_vetoed[0].failures] == [Family.RESOURCE]
