"""Diffs of meaning between whole programs."""

from dataclasses import dataclass, fields, replace

import pytest

from cc2.compiler.model.plans import Capability, Clause, Program
from cc2.runtime.gate.offline.meaning_diff import compare_programs
from tests.support.programs import program

SHOP = """
fact [:cleared, :frozen]
agent :checker do
  capability :clear, sets: [:cleared]
  capability :freeze, sets: [:frozen]
  capability :jot, cost: 4
end
agent :buyer do
  capability :quote, args: [item: :string]
  capability :buy, args: [price: :number, card: :secret], requires: cleared() and not frozen()
  govern do
    hard args.price <= 300, on: [:buy]
    budget cost: 20
  end
  behavior :order, triggers_on: [:wanted] do
    sequence do
      quote()
      deliberate when: input.price > 50
      buy(price: input.price)
    end
  end
end
"""
PAUSE, BUY = "deliberate when: input.price > 50\n", "buy(price: input.price)\n"
END = "    end\n  end\nend"


def edited(text, *edits):
    for written, instead in zip(edits[::2], edits[1::2], strict=True):
        assert written in text
        text = text.replace(written, instead)
    return text


def diff(old, *edits):
    return compare_programs(program(old), program(edited(old, *edits)))


def told(comparison):
    examples = [each.sentence for each in (comparison.looser, comparison.stricter) if each]
    return " | ".join([*examples, *comparison.notes])


def check(old, edits, relation, words):
    whole = diff(old, *edits).whole()
    assert (whole.relation, words in told(whole)) == (relation, True), told(whole)
    opposite = {"looser": "stricter", "stricter": "looser"}.get(relation, relation)
    assert compare_programs(program(edited(old, *edits)), program(old)).whole().relation == opposite


@pytest.mark.parametrize(
    ("edits", "relation", "words"),
    [
        (("cleared() and not frozen()", "not (frozen() or not cleared())"), "equivalent", ""),
        (("agent :buyer", 'agent :buyer, scope: "/shop", profile: :fast, revision: "9"'), "equivalent", ""),
        (("<= 300", "<= 299"), "stricter", "buy(price: 300) was allowed and is now denied"),
        (("agent :buyer", "agent :spare do capability :jot end\nagent :buyer"), "looser", "the agent spare"),
        (("capability :quote", "capability :wire, times: 1, cost: 9\ncapability :quote"), "looser", "wire() was"),
        (("capability :quote", "view tools: :all\ncapability :quote"), "looser", "was denied and is now allowed"),
        (("card: :secret]", "card: :secret], repeatable: true"), "looser", "repeating buy"),
        (("card: :secret", "card: :string"), "both", "card of buy was secret"),
        (("fact [:cleared, :frozen]", "fact :frozen\nfact :cleared, initially: true"), "looser", "buy("),
    ],
)
def test_agents_tools_and_facts(edits, relation, words):
    check(SHOP, edits, relation, words)


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (("jot, cost: 4", "jot, cost: 4, sets: [:cleared]"), "after jot() by checker"),
        (("freeze, sets: [:frozen]", "freeze"), "after freeze() by checker"),
        (("cost: 4", "cost: 3"), "after jot() by checker"),
    ],
)
def test_a_change_in_one_agent_is_held_to_what_it_does_to_another(edits, words):
    check(SHOP, edits, "looser", words)
    change = diff(SHOP, *edits)
    assert change.changed == [("agent", "checker")]
    assert "by buyer was denied and is now allowed" in change.of("agent", "checker").looser.sentence


def test_an_effect_that_nobody_reads_changes_nothing():
    assert diff(SHOP + "fact :seen", "jot, cost: 4", "jot, cost: 4, sets: [:seen]").whole().relation == "equivalent"


def test_an_argument_that_another_agent_stops_hiding_can_be_read():
    old = "agent :a do capability :login, args: [pin: :secret] end\nagent :b do\nview tools: [:login, :go]\n"
    old += "capability :go, requires: last(:login).args.pin == 1\nend"
    assert diff(old, ":secret", ":number").of("agent", "b").may_be_looser


@pytest.mark.parametrize(
    ("edits", "relation", "words"),
    [
        ((":order", ":purchase"), "equivalent", ""),
        ((":order", ":purchase", PAUSE, ""), "looser", "in behavior order (now purchase)"),
        (("> 50", "> 40"), "stricter", "going on was allowed and is now sent to a person"),
        ((PAUSE, "", BUY, BUY + PAUSE), "both", "going on was sent to a person and is now allowed"),
        (("[:wanted]", "[:wanted, :hinted]"), "looser", "the event hinted"),
        ((BUY, BUY + BUY), "looser", "now goes on to `buy("),
        ((PAUSE, "", BUY, ""), "stricter", "now ends before `buy("),
        (("quote()\n", ""), "undecided", "the steps of behavior order"),
        ((BUY, "buy(price: input.other)\n"), "undecided", "the steps of behavior order"),
        (("[item: :string]", "[item: :string, rush: :boolean]"), "undecided", "fills in rush of quote"),
        ((END, "end\nend\nbehavior :rush do sequence do buy(price: 9) end end\nend"), "looser", "the event rush"),
    ],
)
def test_behaviors_are_compared_by_the_events_that_start_them(edits, relation, words):
    check(SHOP, edits, relation, words)


def test_two_behaviors_that_swap_their_events():
    old = edited(SHOP, END, f"end\nend\nbehavior :direct, triggers_on: :vip do sequence do quote()\n{BUY}end end\nend")
    swapped = diff(old, "[:wanted]", "[:vip]", "triggers_on: :vip", "triggers_on: :wanted").whole()
    assert "in behavior order (now direct)" in swapped.looser.sentence


@pytest.mark.parametrize(
    ("step", "rule", "relation"),
    [
        ("choose do quote(); buy(price: 1) end", 'hard args.item == "a", on: :quote', "undecided"),
        ("choose do quote(); buy(price: 1) end", 'escalate when: args.item == "a", on: :quote', "stricter"),
        ("choose do quote(); buy(price: 1) end", "hard args.price > 0, on: :buy", "stricter"),
        ("quote() & buy(price: 1)", 'hard args.item == "a", on: :quote', "undecided"),
        ("quote() |> buy(price: 1)", 'hard args.item == "a", on: :quote', "stricter"),
    ],
)
def test_a_denial_that_makes_a_run_take_another_call_is_not_stricter(step, rule, relation):
    old = edited(SHOP, "quote()", step, "[item: :string]", "[item: :string], cost: 1")
    whole = diff(old, "budget cost: 20", f"budget cost: 20\n{rule}").whole()
    assert (whole.relation, whole.may_be_looser) == (relation, relation == "undecided")


def test_what_ranks_a_choice_is_undecided():
    old = edited(SHOP, "quote()", "choose do quote(); buy(price: 1) end", "budget cost: 20", "prefer low_latency()")
    check(old, ("low_latency", "low_cost"), "undecided", "ranks its options differently")
    check(old, ("[item: :string]", "[item: :string], latency: 5"), "undecided", "ranks its options differently")
    check(SHOP, ("budget cost: 20", "budget cost: 20\nprefer low_cost()"), "equivalent", "has no `choose`")


@pytest.mark.parametrize(
    ("edits", "words"),
    [
        (("plugin :vet, most: 5", ""), "the plugin vet of scope /agents was removed"),
        (("most: 5", "most: 6"), "the plugin vet of scope /agents changed"),
        (("agent :buyer", 'agent :buyer, scope: "/elsewhere"'), "the plugin vet of scope /agents was removed"),
        (("agent :buyer", 'agent :buyer, runtime: "chat"'), "the runtime of agent buyer was added"),
        (("capability :quote", 'metadata prompt: "Spend."\ncapability :quote'), "the metadata prompt"),
        (("capability :quote", "view capabilities: []\ncapability :quote"), "the view of capabilities"),
    ],
)
def test_what_is_not_modelled_is_undecided(edits, words):
    old = SHOP + 'scope "/agents" do\nplugin :vet, most: 5\nend'
    check(old, edits, "undecided", words)
    assert diff(old, *edits, "<= 300", "<= 200").whole().may_be_looser


def test_an_agent_is_made_of_the_agents_above_it():
    old = edited(
        SHOP,
        "agent :buyer",
        'agent :buyer, scope: "/agents/checker/buyer"',
        "capability :jot",
        "plugin :vet\ncapability :jot",
    )
    assert "the plugin vet of agent checker was removed" in told(diff(old, "plugin :vet", "").of("agent", "buyer"))


@pytest.mark.parametrize("kind", [Capability, Clause, Program])
def test_a_field_that_the_plan_gains_is_undecided(kind):
    @dataclass(frozen=True, kw_only=True)
    class Extended(kind):
        novelty: int = 0

    def with_novelty(value):
        def extended(record):
            return Extended(**{each.name: getattr(record, each.name) for each in fields(record)}, novelty=value)

        old = program(SHOP)
        buyer = old.agents["buyer"]
        if kind is Capability:
            buyer = replace(buyer, capabilities={tool: extended(each) for tool, each in buyer.capabilities.items()})
        elif kind is Clause:
            buyer = replace(buyer, clauses=tuple(map(extended, buyer.clauses)))
        return extended(old) if kind is Program else replace(old, agents={**old.agents, "buyer": buyer})

    whole = compare_programs(with_novelty(1), with_novelty(2)).whole()
    assert (whole.relation, "the novelty of" in told(whole)) == ("undecided", True)
    assert compare_programs(with_novelty(1), with_novelty(1)).whole().relation == "equivalent"


def test_the_root_scope_binds_runtimes_that_have_no_agent():
    old = 'scope "/" do govern do budget calls: 5 end end\nagent :a do govern do budget calls: 3 end end'
    change = diff(old, "calls: 5", "calls: 6")
    assert [change.of(*each).relation for each in change.changed] == ["equivalent", "looser"]


CREW = """
fact [:packed, :sent, :storm]
environment :sky do capability :blow, sets: [:storm] end
agent :packer do capability :pack, sets: [:packed], cost: 2 end
agent :driver do
  capability :drive, requires: packed(), sets: [:sent]
  govern do shield spent() <= 9 end
end
agent :idler do capability :nap end
coalition :crew, agents: [:packer, :driver] do
  ensure packed()
  owns :packer, &pack/1
  owns :driver, &drive/1
end
"""
FLAKY = edited(
    CREW, "sets: [:packed], cost: 2", "sets: [:sent], may_set: [:packed]", "ensure packed()", "ensure sent()"
)
BUDGETED = edited(CREW, "ensure packed()", "ensure packed()\nbudget cost: 10")
PIPED = edited(CREW, "ensure packed()", "ensure packed()\ncompose pack() |> drive()\nbudget cost: 10")


@pytest.mark.parametrize(
    ("old", "edits", "relation", "words"),
    [
        (CREW, ("ensure packed()", "ensure not (not packed())"), "equivalent", ""),
        (CREW, ("&pack/1", "&pack/1, priority: 2"), "equivalent", ""),
        (CREW, ("[:packer, :driver]", "[:packer, :driver, :idler]"), "looser", "idler joins crew"),
        (CREW, ("owns :driver, &drive/1", ""), "stricter", "no longer call drive"),
        (CREW, ("ensure packed()", "ensure packed() and sent()"), "undecided", "the goal of crew changed"),
        (CREW, ("blow, sets: [:storm]", "blow, sets: [:packed]"), "undecided", "the environment sky"),
        (CREW, ("[:packer, :driver]", "[:packer, :driver], against: [:sky]"), "undecided", "whether idler can move"),
        (CREW, ("agent :idler do capability :nap end", ""), "stricter", "the agent idler"),
        (PIPED, ("ensure packed()", "ensure packed() and sent()"), "stricter", "the end of a run"),
        (PIPED, ("pack() |> drive()", "pack() |> drive() |> drive()"), "undecided", "the pipeline of crew"),
        (FLAKY, ("may_set: [:packed]", "may_set: [:packed], fair: true"), "looser", "count on pack to work in the end"),
        (FLAKY, ("may_set: [:packed]", "may_set: [:packed], tries: 3"), "stricter", "after 3 tries of pack"),
        (BUDGETED, ("cost: 10", "cost: 11"), "looser", "was denied and is now allowed"),
        (PIPED, ("cost: 10", "cost: 11"), "looser", "was denied and is now allowed"),
    ],
)
def test_coalitions(old, edits, relation, words):
    check(old, edits, relation, words)


GUEST = """
fact :done
fact :frozen, initially: :unknown
agent :host do capability :work, sets: [:done] end
agent :guest do capability :nap end
coalition :team, agents: [:host, :guest], against: [] do
  ensure done()
  owns :host, &work/1
  compose work()
end
"""


@pytest.mark.parametrize(
    ("edits", "relation", "words"),
    [
        ((), "stricter", "guest leaves team"),
        ((":nap", ":nap; govern do shield never(frozen() and done()) end"), "both", "no longer needs a starting"),
        ((":nap", ":nap; govern do floor entrench(never(done())) end"), "undecided", "shields and floors of guest"),
        ((":nap", ":nap, clears: [:done]", ", against: []", ""), "undecided", "guest can move against team"),
    ],
)
def test_a_member_that_leaves_takes_its_restrictions_with_it(edits, relation, words):
    old = edited(GUEST, *edits)
    whole = diff(old, "[:host, :guest]", "[:host]").whole()
    assert (whole.relation, words in told(whole)) == (relation, True), told(whole)


def test_a_stricter_opponent_can_let_a_run_start_without_a_fact():
    old = edited(GUEST, ", :guest], against: []", "]", ":nap", ":nap, requires: frozen(), clears: [:done]")
    change = diff(old, "requires: frozen()", "requires: false")
    assert change.whole().relation == "both"
    assert "team no longer needs a starting value for frozen" in told(change.of("coalition", "team"))


def test_a_strategy_is_compared_when_a_member_leaves():
    old = edited(
        ROUTES,
        "requires: not flooded(), ", "",
        "[:courier] do", "[:courier, :pilot], against: [] do owns :courier, &walk/1; owns :pilot, &fly/1;",
        "  capability :fly", "end\nagent :pilot do capability :fly",
    )  # fmt: skip
    departures = [(", :pilot]", "]", "owns :pilot, &fly/1;", ""), ("[:courier, ", "[", "owns :courier, &walk/1;", "")]
    # The strategy takes one of the two routes, so only the departure of its owner makes it take the other.
    assert sorted(diff(old, *edits).whole().relation for edits in departures) == ["stricter", "undecided"]


def test_a_member_is_held_to_what_it_does_in_its_coalition():
    old = edited(PIPED, "govern do shield spent() <= 9 end", "")
    assert diff(old, "cost: 2", "cost: 1").of("agent", "packer").relation == "looser"


def test_a_floor_counts_other_members_calls_and_a_shield_does_not():
    assert diff(CREW, "shield spent() <= 9", "floor entrench(spent() <= 9)").whole().relation == "stricter"
    least = edited(CREW, "<= 9", ">= 1")
    assert (
        "drive() by driver"
        in diff(least, "shield spent() >= 1", "floor entrench(spent() >= 1)").whole().looser.sentence
    )


ROUTES = """
fact [:there, :flooded, :dry]
agent :rain do capability :pour, sets: [:flooded], requires: dry() end
agent :courier do
  capability :walk, requires: not flooded(), sets: [:there], cost: 1
  capability :fly, sets: [:there], cost: 9
end
coalition :post, agents: [:courier] do ensure there() end
"""
STAGE = """
fact [:marked, :sent, :open]
agent :clerk do
  capability :mark, sets: [:marked]
  capability :send, sets: [:sent]
  capability :close, requires: sent()
  govern do escalate when: marked(), on: :send end
end
coalition :desk, agents: [:clerk] do
  ensure marked()
  compose mark() & send() |> close()
end
"""
ONCE = """
fact :paid
agent :payer do
  capability :pay, requires: not paid()
  capability :note, sets: [:paid]
  capability :wave
  behavior :settle do sequence do pay(); note(); wave() end end
end
"""


@pytest.mark.parametrize(
    ("old", "edits", "relation", "words"),
    [
        (ROUTES, ("cost: 9", "cost: 9, requires: dry()"), "undecided", "never called walk"),
        (ROUTES, ("cost: 1", "cost: 1, times: 1"), "stricter", "walk()"),
        (ROUTES, ("not flooded()", "not (flooded() or flooded())"), "equivalent", ""),
        (STAGE, (":mark, sets", ":mark, requires: sent(), sets"), "undecided", "newly denied in coalition desk"),
        (STAGE, (":send, sets", ":send, requires: marked(), sets"), "stricter", "send()"),
        (ONCE, ("; note(); wave()", ""), "undecided", "ends before note"),
        (ONCE, ("; wave()", ""), "stricter", "now ends before `wave"),
    ],
)
def test_a_call_that_is_no_longer_made_may_let_another_run(old, edits, relation, words):
    whole = diff(old, *edits).whole()
    assert (whole.relation, words in told(whole)) == (relation, True), told(whole)
