"""A floor keeps its hold through renames, moves, undeclared tools, inheritance and coalitions."""

import pytest

from cc2.compiler.model.plans import Capability, Composition
from cc2.runtime.registry.changes import candidates
from cc2.runtime.registry.errors import PublishRefused
from tests.runtime.registry.desk import change, files, from_python, publish
from tests.support.programs import program


@pytest.fixture
def outcome(in_memory):
    """Publishes each program in turn, and gives the codes that refuse the last."""

    def outcome(*texts):
        for text in texts[:-1]:
            publish(in_memory, text, prune=True)
        return {found.code for found in candidates.check(in_memory, files(texts[-1], prune=True)).problems}

    return outcome


WEAKENED, CHANGED, ACCEPTED = {"floor_weakened"}, {"floor_model_changed"}, set()


def agent(name, path=None, body=""):
    path = path or f"/agents/{name}"
    return f'agent :{name}, scope: "{path}" do\n{body}\nend\n'


def floor(condition, on=None):
    return f"govern do\nfloor entrench({condition}){f', on: :{on}' if on else ''}\nend\n"


def teller(name, path=None, most=50):
    return agent(
        name, path, "capability :wire\ncapability :count\n" + (floor(f"args.sum <= {most}", "wire") if most else "")
    )


ANN = teller("ann", "/bank")
OTHER = agent("other")


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ([ANN, teller("bob", "/bank", 60)], WEAKENED),
        ([ANN, teller("bob", "/bank", 40)], ACCEPTED),
        ([ANN, OTHER, OTHER + teller("bob", "/bank", None)], WEAKENED),
        ([ANN, teller("ann", "/away"), teller("ann", "/away") + teller("bob", "/bank", None)], WEAKENED),
        ([ANN, teller("bob", "/bank"), teller("bob", "/away", None)], WEAKENED),
        ([ANN, ANN + teller("bob", "/shop", None)], ACCEPTED),
        ([teller("ann"), teller("bob", most=None)], CHANGED),
        ([teller("ann"), teller("bob")], ACCEPTED),
        ([f'agent :ann, runtime: "g" do\n{floor("args.sum < 5")}end', 'agent :bob, runtime: "g" do\nend'], CHANGED),
        ([teller("ann"), agent("bob", body="capability :count")], ACCEPTED),
    ],
)
def test_an_agents_floor_binds_its_successor(outcome, programs, expected):
    assert outcome(*programs) == expected


def test_a_paths_floor_binds_an_agent_from_python_and_a_rollback(registry):
    publish(registry, teller("bob", "/bank", None).replace(", scope", ', revision: "1", scope'))
    publish(registry, ANN, prune=True)
    change(registry, retire=["ann"])
    for way_in in ({"install": from_python("cy", scope="/bank")}, {"rollback": ("bob", "1")}):
        with pytest.raises(PublishRefused, match="from agent ann"):
            change(registry, **way_in)


def test_a_successor_is_held_to_the_model_of_the_paths_floor(outcome):
    def clerk(name, guard):
        body = f"capability :sign, sets: :signed{guard}\ncapability :wire\n" + floor("signed()", "wire")
        return "fact [:signed, :open]\n" + agent(name, "/bank", body)

    assert outcome(clerk("ann", ", requires: open()"), clerk("bob", "")) == CHANGED
    assert outcome(clerk("bob", ", requires: open()")) == ACCEPTED


def junior(path="/bank/junior", tools=":wire, :count"):
    return agent("junior", path, f"view tools: [{tools}]")


@pytest.mark.parametrize(
    ("programs", "expected"),
    [
        ([ANN + junior(), ANN + junior("/junior")], WEAKENED),
        ([ANN + junior(), ANN + junior(tools=":count")], ACCEPTED),
        ([ANN + junior(), ANN + junior(tools=":count"), ANN + junior("/junior")], WEAKENED),
        ([ANN + junior(), teller("ann", "/bank", 40) + junior()], ACCEPTED),
        ([ANN + junior(), junior()], ACCEPTED),
    ],
)
def test_an_agent_keeps_the_floors_that_it_has_inherited_from_another(outcome, programs, expected):
    assert outcome(*programs) == expected


LAB = 'fact [:dosed, :weighed]\nscope "/lab" do\n' + floor("implies(dosed(), weighed())") + "end\n"
NURSE = agent("nurse", "/lab/nurse", "capability :dose, sets: :dosed")


@pytest.mark.parametrize(
    ("path", "body", "expected"),
    [
        ("/lab/temp", "view tools: [:dose]", CHANGED),
        ("/lab/temp", "capability :dose, may_set: :dosed", CHANGED),
        ("/lab/temp", "capability :note\nview tools: :all", CHANGED),
        ("/lab/temp", "", CHANGED),
        ("/lab/temp", "capability :dose, sets: :dosed", ACCEPTED),
        ("/lab/temp", "capability :note", ACCEPTED),
        ("/farm/temp", "capability :dose", ACCEPTED),
    ],
)
def test_a_tool_that_can_break_a_floor_cannot_be_called_undeclared(outcome, path, body, expected):
    assert outcome(LAB + NURSE, LAB + NURSE + agent("temp", path, body)) == expected


def test_a_tool_stays_known_after_its_agent_retires_and_to_those_who_were_there_before(outcome):
    idle, busy = (agent("temp", "/lab/temp", f"view tools: [{tools}]") for tools in (":note", ":note, :dose"))
    assert outcome(LAB + NURSE + idle, LAB + idle, LAB + busy) == CHANGED


def test_a_gap_that_was_accepted_is_not_asked_about_again(in_memory, outcome):
    loose = LAB + NURSE + agent("temp", "/lab/temp", "view tools: [:dose]")
    publish(in_memory, LAB + NURSE)
    publish(in_memory, loose, accept_model_change="the temp's dose is a placebo")
    assert outcome(loose + "fact :more") == ACCEPTED


def test_an_outside_agent_cannot_call_a_tool_without_the_effect_that_stops_another(registry):
    guarded = agent("courier", body="capability :post\n" + floor("not opened()", "post"))
    publish(registry, "fact :opened\n" + guarded + agent("reader", body='capability :"décacheter", sets: :opened'))
    for quiet in (
        from_python("spy", capabilities={"décacheter": Capability(name="décacheter")}),
        from_python("spy", composition=Composition(tool_view=("décacheter",))),
    ):
        with pytest.raises(PublishRefused, match="spy may call it without declaring so"):
            change(registry, install=quiet)
    change(registry, install=from_python("spy", capabilities={"look": Capability(name="look")}))


def test_a_costly_tool_cannot_be_called_undeclared_under_a_scopes_floor(outcome):
    base = 'scope "/lab" do\n' + floor("spent() <= 9") + "end\n" + agent("a", "/lab/a", "capability :scan, cost: 5")
    assert outcome(base, base + agent("b", "/lab/b", "view tools: [:scan]")) == CHANGED
    assert outcome(base + agent("b", "/lab/b", "capability :scan, cost: 5")) == ACCEPTED


def test_another_agents_cost_counts_toward_a_floor_on_spending(outcome):
    def shop(cost):
        buyer = agent("buyer", body="capability :buy\n" + floor("spent() <= 9"))
        return buyer + agent("scout", body=f"capability :scan, cost: {cost}")

    assert (outcome(shop(5), shop(1)), outcome(shop(6))) == (CHANGED, ACCEPTED)


def test_a_behaviors_floor_is_not_left_behind_by_a_runtime_or_a_coalition(outcome):
    limit = floor("args.sum <= 50", "wire")
    body = f"capability :wire, sets: :wired\nbehavior :go do\n{limit}sequence do wire(sum: input.sum) end\nend\n"
    first = "fact :wired\n" + agent("ann", body=body)
    handed = first.replace(", scope", ', runtime: "chat", scope')
    assert outcome(first, handed) == outcome(first + "coalition :c, agents: [:ann] do\nensure wired()\nend") == CHANGED
    assert outcome(handed.replace("behavior :go", limit + "behavior :go")) == ACCEPTED


WARD = "fact [:dosed, :weighed, :charted]\n" + agent("aide", body="capability :chart, sets: :charted")


def team(name="round", members=":aide, :nurse", against=""):
    rule = "floor entrench(implies(dosed(), weighed()))"
    return f"coalition :{name}, agents: [{members}]{against} do\nensure charted()\nowns :aide, &chart/1\n{rule}\nend\n"


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (WARD + NURSE + OTHER, ACCEPTED),
        (WARD + NURSE + team("shift"), ACCEPTED),
        (WARD + NURSE.replace(", sets: :dosed", ""), CHANGED),
        ((WARD + NURSE).replace(":dosed", ":given"), CHANGED),
        (WARD + NURSE.replace("sets: :dosed", "sets: [:dosed, :weighed]"), CHANGED),
        (WARD + NURSE.replace(":nurse", ":locum"), CHANGED),
        (WARD + agent("locum", "/lab/nurse", "capability :dose"), CHANGED),
        (WARD + agent("locum", body="capability :dose, sets: :dosed"), CHANGED),
        (WARD + NURSE.replace(":nurse", ":locum") + team("shift", ":aide, :locum"), ACCEPTED),
    ],
)
def test_a_retired_coalition_keeps_its_hold_on_its_members(outcome, later, expected):
    assert outcome(WARD + NURSE + team(), WARD + NURSE, later) == expected


def test_an_agent_from_python_cannot_take_a_members_path_and_call_any_tool(registry):
    publish(registry, WARD + NURSE + team())
    change(registry, retire=["nurse"], with_coalitions=True)
    with pytest.raises(PublishRefused, match="locum may call it without declaring so"):
        change(registry, install=from_python("locum", scope="/lab/nurse"))
    change(registry, install=from_python("locum"))


# The thief could break the floor, but never gets the chance, so the coalition is admissible against it.
THIEF = "fact :unlocked\n" + agent("thief", body="capability :inject, requires: unlocked(), sets: :dosed")
SECURE = WARD + NURSE + THIEF


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (SECURE + team(against=", against: []"), CHANGED),
        (SECURE + team("shift", against=", against: []"), CHANGED),
        (WARD + NURSE + team(), CHANGED),
        (SECURE + team(against=", against: [:thief]"), ACCEPTED),
        (SECURE + team(members=":aide, :nurse, :thief"), ACCEPTED),
        (SECURE.replace("thief", "burglar") + team(), ACCEPTED),
        (SECURE, ACCEPTED),
    ],
)
def test_an_opponent_that_could_break_a_floor_cannot_be_dropped(outcome, later, expected):
    assert outcome(SECURE + team(), later) == expected


def test_an_opponent_cannot_be_left_out_while_it_is_retired(in_memory):
    publish(in_memory, SECURE + team())
    change(in_memory, retire=["thief"], accept_model_change="it has gone")
    unopposed = team(against=", against: []")
    publish(in_memory, WARD + NURSE + "fact :unlocked\n" + unopposed)
    with pytest.raises(PublishRefused, match="thief can change dosed and no longer opposes round"):
        change(in_memory, install=from_python("thief", "2", capabilities=program(SECURE).agents["thief"].capabilities))


COUNTER = agent("ann", body="capability :count\n" + floor("args.sum <= 50"))
ON_A_RUNTIME = f'agent :ann, runtime: "g" do\ncapability :wire\n{floor("args.sum < 5")}end'


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (teller("ann") + agent("bob", body="capability :count"), teller("bob", most=None), CHANGED),
        (teller("ann") + agent("bob", body="capability :count"), teller("bob"), ACCEPTED),
        (teller("ann") + teller("bob", most=None), teller("bob", most=None), ACCEPTED),
        (COUNTER.replace(":count", ":wire"), COUNTER + teller("bob", most=None), CHANGED),
        (COUNTER.replace(":count", ":wire"), COUNTER + teller("bob"), ACCEPTED),
        (ON_A_RUNTIME, 'agent :bob, runtime: "g" do\nend', CHANGED),
        (ON_A_RUNTIME, 'agent :bob, runtime: "g" do\ncapability :count\nend', ACCEPTED),
    ],
)
def test_a_floor_goes_with_a_tool_that_passes_to_another_agent(outcome, old, new, expected):
    assert outcome(old, new) == expected


def test_a_renamed_outside_agent_cannot_keep_a_tool_and_lose_its_effect(outcome):
    base = "fact :frozen\n" + agent("teller", body="capability :wire\n" + floor("not frozen()", "wire"))
    old = 'agent :ann, runtime: "g" do\ncapability :freeze, sets: :frozen\nend'
    assert outcome(base + old, base + 'agent :bob, runtime: "g" do\nend') == CHANGED


@pytest.mark.parametrize(("cost", "expected"), [(1, CHANGED), (5, ACCEPTED)])
def test_a_new_agent_cannot_have_a_tool_for_less_than_any_other_did(outcome, cost, expected):
    base = agent("buyer", body="capability :scan, cost: 5\n" + floor("spent() <= 9"))
    assert outcome(base, base + agent("scout", body=f"capability :scan, cost: {cost}")) == expected


@pytest.mark.parametrize(("together", "expected"), [(True, CHANGED), (False, ACCEPTED)])
def test_a_fellow_members_confidence_counts_toward_a_floor(outcome, together, expected):
    base = "fact :found\n" + agent("buyer", body="capability :buy\n" + floor("not confidence_below(0.8)", "buy"))
    base += "coalition :shop, agents: [:buyer, :scout] do\nensure found()\nowns :scout, &scan/1\nend\n" * together
    scouts = (agent("scout", body=f"capability :scan, sets: :found, confidence: {each}") for each in (0.6, 0.9))
    assert outcome(*(base + scout for scout in scouts)) == expected


@pytest.mark.parametrize(
    ("condition", "helps", "expected"),
    [
        ("belief(:sound) > 0.3", "may_set", CHANGED),
        ("belief(:sound) < 0.7", "may_clear", CHANGED),
        ("known_unknown(:sound)", "may_clear", CHANGED),
        ("belief(:sound) > 0.7", "may_set", ACCEPTED),
        ("knows(:sound)", "may_set", ACCEPTED),
        ("sound()", "may_set", ACCEPTED),
    ],
)
def test_a_second_may_list_is_a_model_change_where_an_unknown_fact_helps(outcome, condition, helps, expected):
    def lab(options):
        tools = f"capability :sign\ncapability :test, {options}\n"
        return "fact :sound\n" + agent("lab", body=tools + floor(condition, "sign"))

    assert outcome(lab(f"{helps}: :sound"), lab("may_set: :sound, may_clear: :sound")) == expected


def vault(knowers, path):
    keeper = agent("keeper", "/vault", "capability :open\n" + floor("knows(:code)", "open"))
    return f"fact :code, known_to: {knowers}\n" + keeper + agent("guest", path, "view tools: [:open]")


def test_an_agent_cannot_learn_a_fact_out_of_a_floors_reach_and_then_move_in(outcome):
    assert outcome(vault("[:keeper]", "/hall"), vault("[:keeper, :guest]", "/hall")) == ACCEPTED
    assert outcome(vault("[:keeper, :guest]", "/hall"), vault("[:keeper, :guest]", "/vault/guest")) == CHANGED
