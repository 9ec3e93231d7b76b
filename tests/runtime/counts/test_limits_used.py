"""How much of each limit is used, against what the gate then allows."""

import random
from collections import Counter

import pytest

from cc2.runtime.counts import reading
from cc2.runtime.store import Store
from cc2.runtime.views.rules import clauses
from cc2.runtime.views.rules.limits import Effort
from tests.runtime.counts.conftest import Shop

BY_CUSTOMER = "total(:pay, :amount, where: it.args.who == args.who, within: hours(1), across: :threads)"


def till(clause, more=""):
    return f"agent :till do\n capability :pay, cost: 1.5\n {more}\n govern do\n{clause}, on: :pay\n end\nend\n"


def test_what_is_left_under_each_key_is_what_the_gate_still_allows(shop):
    shop.publish(till(f"hard {BY_CUSTOMER} <= 500"))
    rng, paid = random.Random(0), Counter()
    for _ in range(30):
        who, amount = rng.choice(["ana", "bo", "Émile", "dee"]), rng.randint(1, 120)
        paid[who] += amount * (shop.call("pay", f"t{rng.randrange(4)}", who=who, amount=amount) == "allow")
    assert shop.used("total") == [(f'"{who}"', amount) for who, amount in paid.most_common()]
    for who, amount in paid.items():
        assert [shop.call("pay", who=who, amount=501 - amount - less) for less in (0, 1)] == ["deny", "allow"]


def test_a_limit_counts_the_calls_from_before_it_had_an_index_and_forgets_those_outside_its_window(shop, clock):
    shop.publish(till("hard args.amount > 0"))
    shop.call("pay", who="ana", amount=0.1)
    shop.call("pay", "other", who="ana", amount=0.2)
    shop.publish(till(f"escalate when: 9 < {BY_CUSTOMER}"))
    assert shop.used("total") == [('"ana"', 0.3)]
    clock.move(0.6)
    shop.call("pay", who="ana", amount=1)
    clock.move(0.6)
    assert shop.used("total") == [('"ana"', 1)]


def test_with_more_calls_than_it_reads_each_figure_is_whole_and_the_list_says_that_it_is_not(shop, monkeypatch):
    shop.publish(till(f"hard {BY_CUSTOMER} <= 500"))
    for who, amount in [("ana", 400), ("bo", 100), ("cy", 1), ("bo", 2), ("dee", 3)]:
        shop.call("pay", who=who, amount=amount)
    monkeypatch.setattr(clauses, "_IN_FULL", Effort(keys=3, threads=1, calls=3))
    assert shop.used("total") == [('"bo"', 102), ('"dee"', 3), ('"cy"', 1)]
    assert "latest 3 calls" in shop.clause("total").limits[0].partial
    with shop.reader() as reader:
        [limit] = reader.detail(shop.clause("total").id, thorough=True).clause.limits
    assert (limit.partial, limit.usage[0].key) == (None, ['"ana"'])


def test_a_busy_thread_hides_no_other_and_too_many_threads_are_said_to_be(shop, monkeypatch):
    shop.publish(till("hard total(:pay, :amount) <= 500"))
    for thread, amount in [("full", 499), ("quiet", 2), *[("busy", 1)] * 30]:
        shop.call("pay", thread, amount=amount)
    monkeypatch.setattr(reading, "_AT_A_TIME", 4)
    for threads, calls, fullest in [(3, 99, "full"), (2, 99, "busy")]:
        monkeypatch.setattr(clauses, "_IN_FULL", Effort(keys=3, threads=threads, calls=calls))
        [limit] = shop.clause("total").limits
        assert (limit.usage[0].thread, limit.partial is None) == (fullest, fullest == "full")


def test_limits_on_a_thread_are_listed_by_thread_and_key_on_a_long_thread_too(shop):
    by_order = "calls(:pay, where: it.args.order == args.order) <= 90"
    shop.publish(till(f"budget cost: 200, calls: 99\nhard total(:pay, :amount) < 900 and {by_order}"))
    with shop.harness.guard("till", thread_id="long") as guard:
        for number in range(70):
            guard.complete(guard.authorize("pay", {"order": "AB"[number % 7 == 0], "amount": 2}, call_id=str(number)))
    shop.call("pay", "short", order="A", amount=500)
    assert [shop.used("budget", each) for each in (0, 1)] == [
        [("long", 105), ("short", 1.5)],
        [("long", 70), ("short", 1)],
    ]
    assert shop.used("total") == [("short", 500), ("long", 140)]
    assert shop.used("total", 1) == [("long", '"A"', 60), ("long", '"B"', 10), ("short", '"A"', 1)]


def test_a_figure_that_the_gate_cannot_read_is_unknown(shop):
    shop.publish(till("budget calls: 9"))
    for arguments in ({"who": "ana", "amount": -5}, {"who": "bo", "amount": 5}, {"amount": 1}):
        shop.call("pay", **arguments)
    shop.publish(till(f"hard {BY_CUSTOMER} <= 500"))
    assert shop.call("pay", who="bo", amount=1) == "deny"
    assert shop.used("total") == [('"ana"', None), ('"bo"', 5)]
    assert shop.clause("total").limits[0].notes[0].startswith("1 call has a key that is secret, erased")


def test_a_key_that_turns_out_to_be_a_secret_is_withheld(shop):
    shop.publish(till(f"hard {BY_CUSTOMER} <= 500", "capability :login, args: [password: :secret]"))
    shop.call("pay", who="correct-horse-battery", amount=7)
    shop.call("pay", who="ana", amount=3)
    shop.call("login", password="correct-horse-battery")
    assert shop.used("total") == [("(withheld)", 7), ('"ana"', 3)]


def test_a_scopes_limit_is_read_from_its_index_and_has_none_to_read_after_an_agent_joins(shop, monkeypatch):
    where = "it.args.who == args.who and downcase(it.args.shop) == downcase(args.shop)"
    scope = f"""scope "/mall" do
      capability :pay
      govern do hard calls(:pay, where: {where}, within: days(1), across: :threads) <= 9 end
    end"""
    agents = [f'\nagent :{name}, scope: "/mall/{name}" do end' for name in ("till", "desk", "new")]
    shop.publish(scope + "".join(agents[:2]))
    for agent, name in (("till", "North"), ("desk", "NORTH"), ("desk", "South")):
        shop.call("pay", agent, agent=agent, who=7, shop=name)
    monkeypatch.setattr(clauses, "_IN_FULL", Effort(keys=3, threads=1, calls=3))
    assert shop.used("calls") == [("7", '"north"', 2), ("7", '"south"', 1)]
    shop.publish(scope + "".join(agents))
    assert "no verdict has built its index" in shop.clause("calls").limits[0].not_shown


def test_without_the_stores_key_no_encrypted_figure_is_shown(shop, monkeypatch):
    shop.publish(till(f"hard {BY_CUSTOMER} <= 500 and calls(:pay) < 9", "capability :login, args: [password: :secret]"))
    shop.call("pay", who="ana", amount=3)
    with shop.store.read() as tx:
        monkeypatch.setattr(tx.keys, "find", lambda: None)
    across, on_thread = shop.clause("total").limits
    assert "lacks the store's key" in across.not_shown
    assert (on_thread.usage, "encrypted" in on_thread.partial) == ([], True)


def test_an_erased_key_keeps_its_amount(shop):
    shop.publish(till(f"hard {BY_CUSTOMER} <= 500"))
    for thread, who, amount in [("a", "bo", 5), ("gone", "ana", 300), ("gone", "bo", 20)]:
        shop.call("pay", thread, who=who, amount=amount)
    shop.do(shop.harness.erase(thread_id="gone"))
    assert shop.used("total") == [("erased", 300), ('"bo"', 25)]
    assert shop.call("pay", who="ana", amount=201) == "deny"


@pytest.mark.parametrize(
    ("clause", "bound", "strict", "said"),
    [
        ("escalate when: calls(:pay) >= 3", 3, True, ""),
        ("floor entrench(never(spent() > 2 * 5))", 10, False, ""),
        ("hard args.vip or total(:pay, :amount) <= 5", 5, False, "other conditions"),
        ("hard total(:pay, :amount) <= args.most", None, False, ""),
        ("hard total(:pay, :amount) + calls(:pay) <= 5", None, False, "computed from totals"),
        ("hard length(history(:pay)) < 5", None, False, "computed from totals or lists"),
        ("hard calls(:pay, where: it.args.amount > args.amount) < 5", None, False, "more than match keys"),
        ("hard calls(:pay, within: args.seconds) < 5", None, False, "window is computed"),
        ("hard calls(:pay) != 5", None, False, "upper bound"),
    ],
)
def test_the_shape_of_a_limit(clause, bound, strict, said, tmp_path):
    with Store.in_memory() as store:
        (shop := Shop(store, tmp_path)).publish(till(clause))
        [limit] = shop.clause("pay").limits
        shop.do(shop.harness.stop())
    told = " ".join([limit.not_shown or "", *limit.notes]).strip()
    assert (limit.bound, limit.strict, bool(told)) == (bound, strict, bool(said)) and said in told


def test_a_least_amount_is_no_limit(shop):
    shop.publish(till("hard calls(:pay) >= 1"))
    assert shop.clause("calls").limits == shop.clauses(show="limits") == []
