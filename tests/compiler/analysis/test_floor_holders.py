import pytest

from tests.compiler.analysis.revisions import changes, publish
from tests.runtime.gate.threads import agent_text

FLOOR = "govern do\nfloor entrench(args.x <= 5)\nend"
TRAIN = """
fact [:built, :tests_pass]
fact :deployed
agent :dev do
  capability :build, sets: [:built]
end
agent :qa do
  capability :verify, may_set: [:tests_pass]
end
agent :ops do
  capability :release, sets: [:deployed]
end
coalition :ship, agents: [:dev, :qa, :ops] do
  ensure built()
  floor entrench(implies(deployed(), tests_pass()))
end
"""
OPS = "agent :ops do\n  capability :release, sets: [:deployed]\nend"
WITHOUT_OPS = TRAIN.replace(OPS, "").replace(", :ops]", "]")


def scope(path, body=FLOOR):
    return f'scope "{path}" do\n{body}\nend\n'


def agent(path, body="", name="a"):
    return f'agent :{name}, scope: "{path}" do\n{body}\nend\n'


def refused(*programs):
    return [refusal.holder for refusal in publish(*programs).refusals]


def test_an_agent_cannot_move_out_from_under_a_floor():
    before = scope("/care") + agent("/care/a")
    assert refused(before, scope("/care") + agent("/free/a")) == [("agent", "a")]
    assert refused(before, scope("/care") + agent("/free/a", FLOOR)) == []


def test_a_floor_may_move_up_but_not_down():
    assert refused(scope("/care") + agent("/care/a"), scope("/") + agent("/care/a")) == []
    assert refused(scope("/care") + agent("/care/a"), agent("/care/a", FLOOR)) == [("scope", "/care")]


def test_a_scope_that_was_pruned_still_binds_whoever_moves_in():
    assert refused(scope("/care") + agent("/care/a"), "", agent("/care/b", name="b")) == [("scope", "/care")]


def test_retiring_and_installing_again_forgets_nothing():
    assert refused(agent("/a", FLOOR), "", agent("/a")) == [("agent", "a")]
    assert refused(TRAIN, "", TRAIN.replace("floor entrench", "shield")) == [("coalition", "ship")]


def test_a_floor_cannot_retreat_into_a_behavior_or_leave_with_one():
    inside = agent("/a", f"behavior :b, triggers_on: [:e] do\n{FLOOR}\nend")
    assert refused(agent("/a", FLOOR), inside) == refused(inside, agent("/a")) == [("agent", "a")]
    assert refused(inside, agent("/a", FLOOR)) == []


def behaviors(*written):
    return agent("/a", "\n".join(f"behavior :{n}, triggers_on: [{e and ':' + e}] do\n{b}\nend" for n, e, b in written))


@pytest.mark.parametrize(
    ("before", "after", "taken"),
    [
        ([("b", "e", FLOOR)], [("b", "e", FLOOR), ("e", "e", "")], True),
        ([("b", "e", FLOOR)], [("b", "other", FLOOR), ("e", "", "")], True),
        ([("b", "", FLOOR)], [("b", "", FLOOR), ("c", "b", "")], True),
        ([("b", "e", FLOOR)], [("b", "e", FLOOR), ("e", "", "")], False),
        ([("b", "", FLOOR), ("c", "b", "")], [("b", "", FLOOR), ("c", "b", "")], False),
        ([("b", "e", FLOOR), ("e", "e", "")], [("b", "e", FLOOR), ("e", "e", "")], False),
    ],
)
def test_a_behaviors_name_counts_as_an_event_where_a_run_would_take_it_so(before, after, taken):
    assert refused(behaviors(*before), behaviors(*after)) == [("agent", "a")] * taken


def test_a_behaviors_floor_follows_its_event_to_another_behavior():
    first, parked = behaviors(("b", "e", FLOOR)), behaviors(("b", "other", FLOOR))
    moved = behaviors(("b", "other", FLOOR), ("c", "e", ""))
    assert refused(first, moved) == refused(first, parked, moved) == [("agent", "a")]
    assert refused(first, behaviors(("b", "other", FLOOR), ("c", "e", FLOOR))) == []
    assert refused(first, behaviors(("b", "e", FLOOR), ("c", "other", ""))) == []


def test_renaming_an_agent_under_a_scope_does_not_hide_a_dropped_change():
    shared = "fact [:deployed, :ok]\n" + scope("/s", "govern do\nfloor entrench(implies(deployed(), ok()))\nend")
    first = shared + agent("/s/x", "capability :release, sets: [:deployed]", "ops")
    assert changes(first, first.replace(":ops", ":crew")) == []
    assert changes(first, shared + agent("/s/x", "capability :release", "crew")) == [
        "release of agent ops sets deployed, and that of the new member crew does not"
    ]


@pytest.mark.parametrize(
    ("written", "edited", "told"),
    [
        ("sets: [:built]", "sets: [:built, :tests_pass]", "build of agent dev now sets tests_pass"),
        ("may_set: [:tests_pass]", "sets: [:tests_pass]", "verify of agent qa now sets tests_pass"),
        ("fact [:built, :tests_pass]", "fact :built\nfact :tests_pass, initially: true", "tests_pass now starts true"),
        ("fact :deployed", "fact :deployed, initially: :unknown", "deployed now starts unknown"),
        ("fact :deployed", "fact :deployed, initially: true", None),
        (", sets: [:deployed]", "", "release of agent ops no longer sets deployed"),
        ("sets: [:deployed]", "may_set: [:deployed]", "release of agent ops no longer sets deployed"),
        ("sets: [:built]", "sets: [:built], clears: [:deployed]", "build of agent dev now clears deployed"),
        (", :ops]", "]", "ops can change deployed and is no longer a member, so the gate no longer holds it back"),
        ("sets: [:built]", "sets: [:built], clears: [:tests_pass]", None),
        ("sets: [:built]", "sets: [:built, :deployed]", None),
        (", may_set: [:tests_pass]", "", None),
        ("[:dev, :qa,", "[:dev,", None),
    ],
)
def test_only_a_change_that_helps_the_floor_is_a_model_change(written, edited, told):
    assert written in TRAIN
    assert changes(TRAIN, TRAIN.replace(written, edited)) == ([told] if told else [])


def test_a_retired_agent_is_held_to_what_it_declared():
    assert changes(TRAIN, WITHOUT_OPS) == changes(TRAIN, WITHOUT_OPS, TRAIN[:-1]) == []
    assert changes(TRAIN, WITHOUT_OPS, TRAIN.replace(", sets: [:deployed]", "")) != []


def test_an_accepted_change_is_not_asked_about_again():
    edited = TRAIN.replace(", sets: [:deployed]", "")
    assert changes(TRAIN, edited, edited + "\n") == []


def test_moving_away_from_a_scopes_capability_drops_its_change():
    shared = "fact :sent\n" + scope("/care", "capability :send, sets: [:sent]")
    before, after = (
        shared + agent(path, "govern do\nfloor entrench(never(sent()))\nend") for path in ("/care/a", "/a")
    )
    assert changes(before, after) == ["send of agent a no longer sets sent"]


def test_a_lower_cost_hollows_out_a_floor_on_spending():
    low, high = (agent_text("floor entrench(spent() <= 20)", f"capability :pay, cost: {cost}") for cost in (1, 5))
    assert (changes(high, low), changes(low, high)) == (["the cost of a's pay went from 5 to 1"], [])


@pytest.mark.parametrize(
    ("floor", "option", "harsh", "mild"),
    [("spent() <= 20", "cost", 5, 1), ("not confidence_below(0.5)", "confidence", 0.6, 0.9)],
)
def test_renaming_an_agent_under_a_scope_does_not_hide_a_milder_figure(floor, option, harsh, mild):
    def text(figure, name):
        shared = scope("/s", f"capability :pay, {option}: {figure}\ngovern do\nfloor entrench({floor})\nend")
        return shared + (agent("/s/x", name=name) if name else "")

    told = [f"the {option} of b's pay went from {harsh} to {mild}"]
    assert changes(text(harsh, "a"), text(mild, "b")) == changes(text(harsh, "b"), text(mild, "b")) == told
    assert changes(text(harsh, "a"), text(mild, None), text(mild, "b")) == told
    assert changes(text(mild, "a"), text(harsh, "b")) == changes(text(harsh, "a"), text(harsh, "b")) == []


def test_renaming_an_agent_under_a_scope_does_not_hide_that_it_is_told_a_fact():
    def text(known, name):
        shared = scope("/s", "govern do\nfloor entrench(knows(:plan))\nend") + agent("/z", name="z")
        return f"fact :plan{known}\n" + shared + agent("/s/x", name=name)

    assert changes(text(", known_to: :z", "a"), text(", known_to: :z", "b")) == []
    assert changes(text(", known_to: :z", "a"), text("", "b")) == ["plan is now known to b"]


def test_leaving_a_scope_that_is_pruned_does_not_hide_a_new_way_to_meet_its_floor():
    facts, floor = "fact [:deployed, :ok]\n", "govern do\nfloor entrench(implies(deployed(), ok()))\nend"
    before, moved = facts + scope("/s", floor) + agent("/s/a"), facts + agent("/a", floor)
    assert changes(before, moved) == []
    stamped = moved + agent("/b", "capability :stamp, sets: :ok", "b")
    assert changes(before, stamped) == ["stamp of agent b now sets ok"]
    assert changes(before, stamped, stamped + "\n") == []


def test_telling_an_agent_a_fact_hollows_out_a_floor_on_knowing_it():
    private, told = (
        agent_text("floor entrench(knows(:plan)), on: [:pay]", facts=f"fact :plan, known_to: [{who}]\nagent :z do\nend")
        for who in (":z", ":z, :a")
    )
    assert (changes(private, told), changes(told, private)) == (["plan is now known to a"], [])
    broadcast = private + "coalition :c, agents: [:a, :z] do\nensure plan()\nbroadcast [:plan]\nend"
    assert changes(private, broadcast) == ["plan is now known to a in c"]


def shell(banned, declared=", args: [line: :string]"):
    floor = f'floor entrench(not contains(args.line, "{banned}")), on: :run'
    return agent_text(floor, f"capability :run{declared}")


def scoped_shell(banned, declared=", args: [line: :string]"):
    floor = f'govern do\nfloor entrench(not contains(args.line, "{banned}")), on: :run\nend'
    return scope("/care", f"capability :run{declared}\n{floor}") + agent("/care/a", "")


@pytest.mark.parametrize("text", [shell, scoped_shell])
def test_a_tightening_may_rest_on_declared_types_for_as_long_as_they_stay(text):
    loose, tight = text("rm -rf"), text("rm")
    assert publish(loose, tight).refusals == publish(loose, tight, text("r")).refusals == ()
    (refusal,) = publish(loose, tight, text("rm", "")).refusals
    assert 'run(line: ["rm -rf"])' in refusal.message


def test_a_witness_has_the_declared_types():
    tool = "capability :pay, args: [to: :string]"
    before = agent_text("floor entrench(args.to == input.to), on: :pay", tool)
    (refusal,) = publish(before, agent_text("", tool)).refusals
    assert isinstance(refusal.witness.steps[-1].arguments["to"], str)


def test_renaming_a_member_does_not_hide_a_dropped_change():
    renamed = TRAIN.replace(":ops", ":crew")
    assert changes(TRAIN, renamed) == []
    (change,) = changes(TRAIN, renamed.replace(", sets: [:deployed]", ""))
    assert change == "release of agent ops sets deployed, and that of the new member crew does not"
