"""Which clause a call counts for, and when it counts for none."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import text

from cc2 import Harness
from cc2.errors import BadInput
from cc2.runtime.operations.revoking import revoke
from cc2.runtime.store import Store, chain, follower, hashing
from cc2.runtime.views import ClauseFilter
from cc2.runtime.views.rules.periods import chart_period
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE
from tests.runtime.counts.conftest import RulesPage
from tests.support import office

DAY = 86_400


def till(clauses, mode=""):
    return f"agent :till do\n capability :pay\n capability :note\n govern {mode} do\n{clauses}\n end\nend\n"


def test_a_clause_allows_only_the_calls_that_it_judged(shop):
    shop.publish(till('hard args.amount < 10, on: :pay\nhard args.who != "x"'))
    outcomes = [shop.call("note", who="a"), shop.call("wipe", who="a"), shop.call("pay", who="x", amount=50)]
    assert [*outcomes, shop.call("pay", who="a")] == ["allow", "deny", "deny", "deny"]
    assert shop.figures("amount") == {"stopped": 2}
    assert shop.figures("who") == {"allowed": 2, "stopped": 1}


def test_whatever_else_stops_a_call_has_a_row_that_outlasts_an_erasure(shop):
    shop.publish("agent :till do\n capability :pay, args: [n: :number], requires: args.n != 0, times: 1\nend")
    outcomes = [shop.call("pay", n=0), shop.call("pay", n=1), shop.call("pay", n=1), shop.call("secret_tool")]
    revoke(shop.store, "till", tool="pay", reason="enough")
    assert [*outcomes, shop.call("pay", n=1)] == ["deny", "allow", "deny", "deny", "deny"]
    shop.do(shop.harness.erase(thread_id="chat"))
    assert [(each.text, each.figures.verdicts["stopped"]) for each in shop.clauses(show="checks", agent="till")] == [
        ("A revocation", 1),
        ("A tool that the agent may not call", 1),
        ("capability :pay, times: 1", 1),
        ("capability :pay, requires: args.n != 0", 1),
    ]
    assert shop.clauses(show="removed") == shop.clauses(agent="other") == []


def test_a_deliberate_step_has_its_escalations_and_their_answers(shop):
    shop.publish("agent :till do\n behavior :ask do\n sequence do\n deliberate when: true\n end\n end\nend")
    shop.do(shop.harness.agents.invoke("till", {}, event="ask"))
    assert shop.figures("deliberate") == {"escalated": 1, "waiting": 1}
    shop.do(shop.harness.runs.deny(shop.do(shop.harness.runs.pending())[0]))
    assert (shop.figures("deliberate"), shop.clause("deliberate").behavior) == ({"escalated": 1, "denied": 1}, "ask")


def test_the_clauses_after_a_limit_on_work_have_allowed_nothing(shop):
    shop.publish(till("hard all(a <- args.n, all(b <- args.n, all(c <- args.n, a + b + c > 0)))\nhard args.ok == true"))
    assert shop.call("pay", n=list(range(1, 200)), ok=False) == "deny"
    assert (shop.figures("all("), shop.figures("args.ok")) == ({"stopped": 1}, {})
    assert shop.clause("args.ok").figures.never_fired


def test_an_observed_clause_keeps_its_counts_when_it_is_enforced_and_an_edited_one_starts_afresh(shop):
    shop.publish(till("hard args.amount < 10\nescalate when: args.amount > 70", "mode: :observe"))
    assert shop.call("pay", amount=80) == "allow"
    assert [each.mode for each in shop.clauses(show="observing")] == ["observed"] * 2
    shop.publish(till('escalate when: args.amount > 90\n\nhard args.amount < 10, message: "Too much."'))
    assert shop.call("pay", amount=80) == "deny"
    assert shop.figures("hard") == {"would_stop": 1, "stopped": 1}
    assert (shop.figures("> 70"), shop.clause("> 70").mode) == ({"would_escalate": 1}, "removed")
    [new] = shop.clauses(show="never-fired")
    assert (new.text, new.figures.calls_ever) == ("escalate when: args.amount > 90", 1)
    assert shop.clause("hard").first_published < new.first_published


def test_an_inherited_clause_is_its_holders_and_the_filters_find_it(shop):
    shop.publish("""
        scope "/mall" do govern do budget calls: 9 end end
        scope "/mallard" do govern do budget calls: 8 end end
        agent :till, scope: "/mall/till" do
          capability :pay
          govern do hard args.amount < 10 end
        end
        agent :aide, scope: "/mall/till/aide" do
          capability :pay
          capability :note
          govern do hard args.amount > 0, on: :pay end
        end
    """)
    for agent, tool in (("till", "pay"), ("aide", "pay"), ("aide", "note")):
        shop.call(tool, agent=agent, amount=50)
    assert shop.figures("< 10") == {"stopped": 2}

    def holders(**wanted):
        return sorted(each.holder for each in shop.clauses(**wanted))

    assert holders(agent="aide") == holders(scope="mall/") == ["/mall", "aide", "till"]
    assert holders(agent="till") == ["/mall", "till"]
    assert holders(agent="nobody") == holders(scope="/elsewhere") == []


def test_a_coalitions_clauses_count_every_members_calls(shop):
    shop.publish("""
        fact [:built, :live]
        agent :dev do
          capability :build, sets: :built, cost: 2
          govern do budget calls: 4 end
        end
        agent :ops do capability :release, sets: :live, cost: 3 end
        coalition :ship, agents: [:dev, :ops] do
          ensure live()
          owns :dev, &build/1
          owns :ops, &release/1
          floor entrench(implies(live(), built()))
          budget cost: 10
        end
    """)
    with shop.harness.guard("ship", thread_id="t") as guard:
        assert guard.authorize("release").outcome == "deny"
        guard.complete(guard.authorize("build"))
        guard.complete(guard.authorize("release"))
    assert shop.call("release", agent="ops") == "deny"
    assert shop.figures("floor") == {"allowed": 2, "stopped": 2}
    assert (shop.figures("cost: 10"), shop.used("cost: 10")) == ({"allowed": 3}, [("t", 5)])
    assert shop.used("calls: 4") == [("t", "dev", 1)]


async def test_a_delegated_call_counts_for_the_callers_clauses_and_once_for_a_shared_one(store, tmp_path, monkeypatch):
    monkeypatch.setenv("OFFICE", str(tmp_path))
    (path := tmp_path / "office.cc2").write_text("""
        scope "/" do govern do hard args.amount != 7, on: :refund end end
        agent :support, runtime: "chat" do
          capability :ask_billing, delegates_to: :billing
          govern do hard total(:refund, :amount) <= 100, on: :refund end
        end
        agent :billing, runtime: "chat" do
          capability :refund, args: [amount: :number, to: :string]
          govern do budget calls: 5 end
        end
    """)
    office.app(harness := Harness(store=store), "1")
    async with harness:
        await harness.publish(path)
        refunds = (office.call("refund", amount=amount) for amount in (40, 900, 7))
        await harness.agents.invoke("support", office.script(office.ask("ask_billing", *refunds)), thread_id="t")
    page = RulesPage(store)
    assert page.figures("total") == page.figures("!= 7") == {"allowed": 2, "stopped": 1}
    assert (page.used("total"), page.used("budget")) == ([("t", 40)], [("t", "billing", 1)])


def test_the_end_of_a_run_counts_only_for_the_clause_that_is_unmet(shop):
    def pay() -> None:
        """Pays."""

    shop.harness.install_tools(pay)
    shop.publish("""
        fact :filed
        agent :till do
          capability :pay
          capability :file, sets: :filed
          govern do budget calls: 3 end
          behavior :hurry do
            govern do shield eventually(filed()) end
            sequence do pay() end
          end
        end
    """)
    shop.do(shop.harness.agents.invoke("till", {}, event="hurry"))
    assert shop.call("pay") == "allow"
    assert shop.figures("shield") == {"allowed": 1, "escalated": 1, "waiting": 1}
    shop.do(shop.harness.runs.deny(shop.do(shop.harness.runs.pending())[0]))
    assert (shop.figures("shield"), shop.figures("budget")) == (
        {"allowed": 1, "escalated": 1, "denied": 1},
        {"allowed": 2},
    )


def test_a_call_waits_until_it_has_all_its_approvals(shop):
    shop.publish(till("escalate when: true, approvals: 2"))
    with shop.harness.guard("till") as guard:
        step = guard.authorize("pay", {"amount": 9}).step
        shop.do(shop.harness.runs.approve(step, arguments={"amount": 5}, reviewer="ana"))
        shop.follow()
        assert shop.figures("escalate") == {"escalated": 1, "waiting": 1}
        shop.do(shop.harness.runs.approve(step, reviewer="bo"))
    assert shop.figures("escalate") == {"escalated": 1, "edited": 1}


def test_no_count_is_shown_while_certificates_are_unread(shop, monkeypatch):
    shop.publish(till("hard args.amount < 10"))
    for amount in (50, 1, 1, 1):
        shop.call("pay", amount=amount)
    monkeypatch.setattr(follower, "MAX_TAIL", 1)
    with shop.reader() as reader:
        listing = reader.listing(ClauseFilter())
        assert (listing.items[0].figures, listing.groups["never-fired"]) == (None, None)
        assert reader.listing(ClauseFilter(show="never-fired")).items == []
        assert reader.behind(listing.items[0].id, "stopped").total is None
    shop.follow()
    assert shop.figures("hard") == {"allowed": 3, "stopped": 1}


@pytest.mark.parametrize(
    "damage", ["'{'", "replace(event, 'deny', 'allow')", """replace(event, '"cc2salt"', '"cc2erased"')"""]
)
def test_a_damaged_certificate_is_left_out(shop, damage):
    shop.publish(till("hard args.amount < 10"))
    shop.call("pay", amount=50)
    with shop.store.write() as tx:
        tx.run(text(f"UPDATE cc2_certificates SET event = {damage} WHERE outcome = 'deny'"))
    shop.call("pay", amount=5)
    assert shop.figures("hard") == {"allowed": 1}
    shop.follow()
    assert shop.figures("hard") == {"allowed": 1}
    with shop.reader() as reader:
        assert reader.listing(ClauseFilter()).damaged == 1


def test_a_certificate_that_was_rewritten_with_its_digest_is_left_out(shop):
    shop.publish(till("hard args.amount < 10"))
    for amount in (50, 5):
        shop.call("pay", amount=amount)
    chain.seal(shop.store)
    with shop.store.write() as tx:
        forged = tx.value(text("SELECT event FROM cc2_certificates WHERE outcome = 'deny'")) + " "
        rewrite = text("UPDATE cc2_certificates SET event = :forged, digest = :digest WHERE outcome = 'deny'")
        tx.run(rewrite, forged=forged, digest=hashing.digest(forged))
    shop.follow()
    with shop.reader() as reader:
        assert reader.listing(ClauseFilter()).damaged == 1
    assert shop.figures("hard") == {"allowed": 1}


def test_the_certificates_of_39ba5fd_are_counted(tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with closing(sqlite3.connect(tmp_path / "store.db")) as raw:
        events = [json.loads(event)["data"] for (event,) in raw.execute("SELECT event FROM cc2_certificates")]
    refunds = {each["step"] for each in events if each.get("tool") == "refund" and "plan" in each}
    fired = {(rule["text"], each["step"]) for each in events for rule in each.get("rules", ()) if rule.get("holder")}
    with Store.open(tmp_path / "store.db") as store:
        (page := RulesPage(store)).follow()
        assert page.clause("<= 5000").figures.calls == len(refunds) > 2
        for clause in page.clauses():
            expected = sum(text == clause.text for text, _ in fired)
            assert clause.figures.verdicts["stopped"] + clause.figures.verdicts["escalated"] == expected, clause.text
        assert page.figures("> 200")["waiting"]


def test_each_period_and_each_bar_has_the_calls_of_its_time(shop, clock):
    shop.publish(till("hard args.amount < 10"))
    for number, age in enumerate((400 * DAY, 40 * DAY, 10 * DAY, 2 * DAY, 7_200, 0)):
        clock.ahead = -age
        shop.call("pay", f"t{number}", amount=50)
    shop.follow()
    for name, calls in {"1h": 1, "24h": 2, "7d": 3, "30d": 4, "90d": 5, "all": 6}.items():
        with shop.reader() as reader:
            listing = reader.listing(ClauseFilter(period=name))
            [clause], over = listing.items, listing.period
            assert (clause.figures.calls, clause.figures.calls_ever) == (calls, 6)
            for number, bar in enumerate(clause.figures.over_time["stopped"]):
                since = over.since + number * over.seconds
                if bar:
                    behind = reader.behind(clause.id, "stopped", since=since, until=since + over.seconds)
                    assert behind.total == len(behind.items) == bar
            assert reader.behind(clause.id, "stopped", since=over.since - 1).total == calls


@pytest.mark.parametrize("age", [0, 59, 3_599, 3_601, DAY, 8 * DAY, 89.9 * DAY, 90.1 * DAY, 4_000 * DAY])
def test_all_time_reaches_back_to_the_first_call(age):
    now = 1_800_000_123.5
    over = chart_period("all", now, now - age)
    assert over.since <= now - age and now < over.since + over.intervals * over.seconds and over.intervals <= 90


def test_an_unknown_period_or_group_names_the_known_ones(shop):
    for wanted, known in (({"period": "soon"}, "24h"), ({"show": "some"}, "never-fired")):
        with pytest.raises(BadInput, match=known):
            shop.clauses(**wanted)
