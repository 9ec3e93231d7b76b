import json
import re
import unicodedata

import pytest

from cc2.compiler.model import codec
from cc2.compiler.pipeline import analyze, compile_program
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.compiler.semantics.printing import show_clause, show_pipeline
from cc2.compiler.source import Source
from cc2.runtime.gate.gate import Gate
from cc2.runtime.gate.questions import ProposedCall, Situation
from cc2.runtime.gate.thread.events import RunStarted
from tests.compiler.checking.test_lowering import RFC_DECLARATIONS, shared
from tests.runtime.gate.threads import Thread
from tests.support.programs import program

CREW = """
fact [:mixed, :cuit_à_point, :burnt, :"oven-on"]
fact :recipe, initially: true, known_to: :chef
rule :in_order, implies(cuit_à_point(), mixed())
agent :chef do capability :mix, sets: :mixed; capability :heat, sets: :"oven-on" end
agent :baker do capability :bake, requires: mixed(), sets: :cuit_à_point end
environment :cat
"""
COALITION = """{
  "$schema": "coalition.schema.json", "version": "2", "provenance": true,
  "coalition": "bakery", // the name
  "agents": ["chef", "baker"], "adversary": ["cat"],
  "ensure": "cuit_à_point AND NOT burnt OR false",
  /* The chef tells the baker. */
  "broadcast": "recipe", "common_knowledge": ["recipe"],
  "owns": {"chef": ["mix", "heat"], "baker": "bake"},
  "shield": ["NEVER (burnt AND oven-on)", "NEVER burnt AND EVENTUALLY mixed"],
  "floor": ["entrench: in_order"],
  "compose": "mix & heat |> bake"
}"""
SAME_COALITION = """
coalition :bakery, agents: [:chef, :baker], against: :cat, revision: "2" do
  ensure cuit_à_point() and not burnt() or false
  broadcast :recipe
  common_knowledge :recipe
  owns :chef, [&mix/1, &heat/1]
  owns :baker, &bake/1
  shield never(burnt() and call(:"oven-on"))
  shield never(burnt()) and eventually(mixed())
  floor entrench(in_order())
  compose mix() & heat() |> bake()
end
"""

SENSE = {"capability": "&time.tide", "operation": "sense"}
PLOT = {"capability": "&space.chart", "operation": "plot"}
AGENT = {
    "agent": "Pilot",
    "version": "1.2.0",
    "capabilities": {"&time.tide": {"provider": "auto", "need": "tides"}, "&space.chart": {"provider": "charts"}},
    "governance": {
        "hard": ["at_night=true", "cost_exceeds_usd:500"],
        "soft": ["Prefer calm water"],
        "escalate_when": {"confidence_below": 0.7, "depth_below_m": 3, "hard_boundary_approached": False},
        "autonomy": {"budget": {"require_approval_for": ["plot"]}},
    },
    "pipelines": {"approach": {"source_type": "readings", "steps": [SENSE, PLOT]}},
}
TIDE = {
    "capability": "&time.tide",
    "operations": {"sense": {"in": "readings", "out": "levels"}},
    "accepts_from": ["raw_data"],
    "feeds_into": ["&space.*"],
}
CHART = {
    "capability": "&space.chart",
    "operations": {"plot": {"in": "levels", "out": "course"}},
    "accepts_from": ["&time.tide"],
    "feeds_into": ["output"],
}


def files(*documents):
    return [Source(f"{index}.json", json.dumps(document, indent=1)) for index, document in enumerate(documents)]


CONTRACT_FILES = files(TIDE, CHART)


@pytest.mark.parametrize(
    "text",
    [
        COALITION,
        "\ufeff" + COALITION.replace("\n", "\r\n"),
        COALITION.replace("]", ",]").replace("\n}", ",\n}"),
        unicodedata.normalize("NFD", COALITION),
        COALITION.replace("à", "\\u00e0").replace("|>", "|\\u003e"),
    ],
    ids=["clean", "BOM and CRLF", "trailing commas", "NFD", "escapes"],
)
def test_coalition_json_gives_the_plan_of_the_same_block(text):
    compilation = compile_program([Source("crew.cc2", CREW), Source("bakery.json", text)])
    assert codec.digest(compilation.program) == codec.digest(program(CREW + SAME_COALITION))
    assert compilation.proofs["bakery"].admissible
    assert compilation.program.coalitions["bakery"].ensure.span.line == 5


def test_the_coalition_json_of_the_rfc_equals_its_listing():
    rfc = shared("spec/cc2-rfc.txt").read_text("utf-8")
    document, listing = (re.search(form, rfc, re.M | re.S)[0] for form in (r"^\{$.*?^\}$", r"^coalition :.*?^end$"))
    checked = analyze([Source("names.cc2", RFC_DECLARATIONS), Source("ship.json", document)]).require_program()
    assert codec.digest(checked) == codec.digest(program(RFC_DECLARATIONS + listing))


def test_a_cc1_agent_becomes_an_agent_and_a_coalition():
    compilation = compile_program(files(AGENT))
    agent, coalition = compilation.program.agents["Pilot"], compilation.program.coalitions["Pilot"]
    assert (agent.revision, coalition.agents, coalition.against) == ("1.2.0", ("Pilot",), ())
    assert show_pipeline(coalition.compose) == 'call(:"&time.tide.sense") |> call(:"&space.chart.plot")'
    assert [step.tool for step in agent.behaviors["approach"].steps] == ["&time.tide.sense", "&space.chart.plot"]
    assert list(map(show_clause, agent.clauses)) == [
        "floor entrench(not (args.at_night == true))",
        "floor entrench(not (args.cost_usd > 500))",
        'soft "Prefer calm water"',
        "escalate when: confidence_below(0.7)",
        "escalate when: args.depth_m < 3",
        'escalate when: true, on: [:"&space.chart.plot"]',
    ]
    assert compilation.proofs["Pilot"].admissible
    assert [found.code for found in compilation.diagnostics] == ["unchecked_handoffs"]


@pytest.mark.parametrize(
    ("prose", "changes", "outcome"),
    [
        ([], {}, "allow"),
        ([], {"at_night": True}, "deny"),
        ([], {"cost_usd": 501}, "deny"),
        ([], {"cost_usd": None}, "deny"),
        ([], {"depth_m": 2}, "escalate"),
        (["Never run aground"], {}, "escalate"),
        (["Note: shoals"], {}, "escalate"),
        (["speed_exceeds:fast"], {}, "escalate"),
    ],
)
def test_cc1_governance_at_the_gate(prose, changes, outcome):
    governance = AGENT["governance"] | {"hard": AGENT["governance"]["hard"] + prose}
    gate = Gate(build_verdict_plan(analyze(files(AGENT | {"governance": governance})).require_program(), "Pilot"))
    arguments = {"at_night": False, "cost_usd": 500, "depth_m": 9} | changes
    assert gate.judge(gate.state([]), ProposedCall("&time.tide.sense", arguments, Situation())).outcome == outcome


def governed(**governance):
    return analyze(files(AGENT | {"governance": governance}))


@pytest.mark.parametrize(
    ("entry", "forbidden"),
    [
        ("input.at_night=true", "input.at_night == true"),
        (" input.ship.draft_m >= 9.5 ", "input.ship.draft_m >= 9.5"),
        ("input.cost_exceeds_usd:500", "input.cost_usd > 500"),
        ("input.port: Brest", 'input.port == "Brest"'),
        ("args.speed ≥ 12", "args.speed >= 12"),
        ("result.depth<3", "result.depth < 3"),
        ("cargo.class!=dry", 'args.cargo.class != "dry"'),
        ("port:Brest", 'args.port == "Brest"'),
        ("port = 'Le Havre'", 'args.port == "Le Havre"'),
        ('berth="7"', 'args.berth == "7"'),
        ("off-limits=True", 'args."off-limits" == true'),
    ],
)
def test_a_comparison_in_hard_is_a_floor(entry, forbidden):
    (clause,) = governed(hard=[entry]).require_program().agents["Pilot"].clauses
    assert show_clause(clause) == f"floor entrench(not ({forbidden}))"


@pytest.mark.parametrize(
    ("key", "value", "when"),
    [
        ("input.at_night", True, "input.at_night == true"),
        ("input.cleared", False, "input.cleared == false"),
        ("input.depth_below_m", 3, "input.depth_m < 3"),
        ("speed", "> 12", "args.speed > 12"),
        ("input.speed > 12", True, "input.speed > 12"),
    ],
)
def test_a_comparison_in_escalate_when_is_a_rule(key, value, when):
    (clause,) = governed(escalate_when={key: value}).require_program().agents["Pilot"].clauses
    assert show_clause(clause) == f"escalate when: {when}"


@pytest.mark.parametrize(
    "entry",
    ["a=1 AND b=2", "cost > $500", "cost>1,000", "cost > 500 USD", "port in [Brest, Cork]", "input.at_night",
     "cost_exceeds_usd:$5", "speed => 12", "port>Brest", "input.ships[0]=1", "500 < cost"],
)  # fmt: skip
def test_a_miswritten_rule_is_an_error_and_not_a_sentence(entry):
    (error,) = (found for found in governed(hard=[entry]).diagnostics if found.severity == "error")
    assert error.message == "`governance.hard[0]` looks like a rule, but cannot be read as one"


@pytest.mark.parametrize("entry", ["Never sail when wind > 30 knots", "Side-effects: none", "https://port.example/law"])
def test_a_sentence_goes_to_a_person_with_a_warning(entry):
    compilation = governed(hard=[entry])
    assert compilation.ok
    assert "needs_judgment" in [found.code for found in compilation.diagnostics]


@pytest.mark.parametrize(
    ("results", "outcome"),
    [
        ([{"confidence": 0.42}], "escalate"),
        ([{"confidence": 0.7}], "allow"),
        ([{"confidence": 0.8}, {"confidence": 0.8}], "escalate"),
        (['{"confidence": 0.42}'], "escalate"),
        ([[{"type": "text", "text": '{"confidence": 0.42}'}]], "escalate"),
        ([{"confidence": "high"}], "escalate"),
        ([{"confidence": 42}], "escalate"),
        ([{"levels": [1]}, "done", None], "allow"),
    ],
)
def test_confidence_below_reads_what_the_steps_of_this_run_report(results, outcome):
    pilot = Thread(build_verdict_plan(governed(escalate_when={"confidence_below": 0.7}).require_program(), "Pilot"))
    assert {pilot.call("&time.tide.sense", result) for result in results} == {"allow"}
    assert pilot.ask("&space.chart.plot").outcome == outcome
    pilot.append(RunStarted())
    assert pilot.ask("&space.chart.plot").outcome == "allow"


@pytest.mark.parametrize(("reports", "outcome"), [([0.9, 0.4], "escalate"), ([0.8, 0.8], "allow"), ([], "allow")])
def test_a_low_confidence_from_the_last_step_holds_the_end_of_the_run(reports, outcome):
    pilot = Thread(build_verdict_plan(governed(escalate_when={"confidence_below": 0.7}).require_program(), "Pilot"))
    assert all(pilot.call("&time.tide.sense", {"confidence": report}) == "allow" for report in reports)
    assert pilot.finish().outcome == outcome
    pilot.append(RunStarted())
    assert pilot.finish().outcome == "allow"


def test_a_cc1_step_lists_the_arguments_that_its_rules_read():
    gate = Gate(build_verdict_plan(analyze(files(AGENT)).require_program(), "Pilot"))
    assert gate.listed_arguments("&time.tide.sense") == {"at_night", "cost_usd", "depth_m"}


def test_coalition_json_says_when_a_plain_part_holds():
    def shield(text):
        document = {"coalition": "c", "agents": ["chef"], "ensure": "mixed", "shield": [text]}
        return analyze([Source("crew.cc2", CREW + "fact :at_start"), *files(document)])

    assert [found.code for found in shield("recipe AND NEVER burnt").diagnostics] == ["untimed_condition"]
    (clause,) = shield("(AT_START recipe) AND NEVER (burnt AND at_start)").require_program().coalitions["c"].clauses
    assert show_clause(clause) == "shield at_start(recipe()) and never(burnt() and at_start())"


def test_contracts_that_fit_change_nothing_but_the_warning():
    compilation = compile_program(files(AGENT, TIDE, CHART))
    assert (compilation.ok, compilation.diagnostics) == (True, ())
    assert compilation.program == analyze(files(AGENT)).program


@pytest.mark.parametrize(
    ("tide", "chart", "reason"),
    [
        ({"accepts_from": ["context"]}, {}, "does not accept from the source raw_data"),
        ({"operations": {"sense": {"in": "x", "out": "levels"}}}, {}, "takes x, but the source is readings"),
        ({"operations": {"sense": {"in": "readings", "out": "x"}}}, {}, "before it gives x"),
        ({"feeds_into": ["&memory.*"]}, {}, "&time.tide does not feed into &space.chart"),
        ({}, {"accepts_from": ["&time.tides"]}, "&space.chart does not accept from &time.tide"),
        ({}, {"operations": {}}, "has no operation plot"),
        ({}, {"capability": "&space.other"}, "no contract was given for &space.chart"),
    ],
)
def test_a_broken_contract_makes_the_pipeline_zero(tide, chart, reason):
    compilation = compile_program(files(AGENT, TIDE | tide, CHART | chart))
    (found,) = compilation.diagnostics
    assert (compilation.exit_code, compilation.proofs["Pilot"].failed) == (1, ["compose"])
    assert reason in found.message


def test_two_contracts_for_one_capability_are_refused():
    assert analyze(files(AGENT, TIDE, CHART, CHART | {"feeds_into": []})).exit_code == 2


@pytest.mark.parametrize(
    "text", ["[" * 1_000_000, json.dumps({"coalition": "c", "agents": [], "ensure": "(" * 99_999})]
)
def test_deep_nesting_is_refused(text):
    (found,) = analyze([Source("a.json", text)]).diagnostics
    assert "nested more than 64 deep" in found.message


def test_the_published_cc1_agents(cc2):
    folder = shared("conformance/cc1/ampersand.schema.json").parent
    everything = cc2("check", folder, "--json")
    assert (everything.code, len(json.loads(everything.out)["coalitions"])) == (0, 6)
    assert cc2("check", folder / "infra-operator.ampersand.json", "--contracts", folder / "contracts").code == 0
    refused = cc2("check", folder / "field-service-dispatcher.ampersand.json", "--contracts", folder / "contracts")
    assert refused.code == 1
    assert "the contract of &reason.plan has no operation evaluate" in refused.err


def test_a_folder_gives_its_coalition_json_whatever_it_is_called(cc2, tmp_path):
    for name, text in {"crew.cc2": CREW, "bakery.json": COALITION, "package.json": '{"agents": []}'}.items():
        (tmp_path / name).write_text(text, "utf-8")
    assert cc2("compile", tmp_path, "-o", tmp_path / "out").code == 0
    (tmp_path / "report.json").write_text('{"coalition": "bakery", "admissible": true, "ensure": "sold()"}')
    assert "2 files, 2 agents, 1 coalition" in cc2("check", tmp_path).out


@pytest.mark.parametrize("field", ["coalition", "agents", "ensure"])
def test_a_mistyped_field_does_not_drop_a_coalition_from_its_folder(cc2, tmp_path, field):
    for name, text in {"crew.cc2": CREW, "bakery.json": COALITION.replace(f'"{field}"', f'"{field}x"')}.items():
        (tmp_path / name).write_text(text, "utf-8")
    checked = cc2("check", tmp_path)
    assert (checked.code, f"did you mean `{field}`" in checked.err) == (2, True)
