import re
import subprocess
import sys

import pytest

from cc2.compiler.model import codec
from cc2.compiler.model import expressions as ex
from cc2.compiler.model.plans import (
    Call,
    Choose,
    Claim,
    Clause,
    Composition,
    Deliberate,
    Emit,
    ExpectCall,
    ExpectCoalition,
    FactPlan,
    Given,
    Pipeline,
    PluginUse,
)
from cc2.compiler.pipeline import analyze, compile_program
from cc2.compiler.semantics.plans.verdict_plan import build_verdict_plan
from cc2.compiler.source import Source
from tests.support.conformance import CONFORMANCE
from tests.support.programs import program

SHARED = CONFORMANCE.parent

LIBRARIAN = """
fact :catalogued, initially: :unknown, known_to: :librarian
rule :polite, contains(input.text, "please")
pipeline :look, call(:"web-search", q: input.q) & shelve()

scope "/" do
  capability :shelve
end

defmodule Library.Desk do
  use BoxAndBox.Agent, name: :librarian

  agent :librarian, runtime: "desk-graph", profile: :fast do
    view capabilities: :model, tools: [:"web-search", :shelve, :lend]
    requires model: ">=1, <2"
    optional telemetry: "*"
    provider model: :small
    plugin :chat, as: :small, key: secret("CHAT_KEY"), options: [tries: 2]
    metadata floor: 3
    capability :lend, requires: knows(:catalogued), times: 2, phase: :act
  end

  behavior :serve, triggers_on: [:visit, :call] do
    govern do
      hard polite(), on: :"web-search"
      soft low_latency(), weight: 2
    end
    sequence do
      look() |> lend()
      choose do shelve(); look() end
      deliberate when: known_unknown(:catalogued)
      emit_event :served, sure: belief(:catalogued)
    end
  end
end

coalition :desk, agents: :librarian, against: [] do
  ensure catalogued()
  owns :librarian, [&lend/1, &shelve/1], priority: 2
end

test "lending" do
  given catalogued: true
  expect :allow, :librarian, lend(days: 7)
  expect :inadmissible, :desk
end
"""

RFC_DECLARATIONS = """
fact [:built, :tests_pass, :deployed, :secrets_leaked]
fact [:release_plan, :rollback_ready, :query_valid], initially: true
fact :answer, initially: :unknown
rule :no_prod_without_qa, implies(deployed(), tests_pass())
rule :must_cite_sources, length(input.sources) > 0
scope "/" do capability :gather_evidence end
agent :dev do capability :build, sets: :built end
agent :qa do capability :verify, requires: built(), sets: :tests_pass end
agent :ops do capability :release, requires: tests_pass(), sets: :deployed end
"""


def shared(name):
    if not (SHARED / name).is_file():
        pytest.skip(f"no {name} in {SHARED}")
    return SHARED / name


def test_an_agents_composition():
    checked = program(LIBRARIAN)
    agent = checked.agents["librarian"]
    assert checked.facts["catalogued"] == FactPlan(name="catalogued", initially=None, known_to=("librarian",))
    assert (agent.scope, agent.runtime, agent.profile) == ("/agents/librarian", "desk-graph", "fast")
    config = {"key": ex.Secret("CHAT_KEY"), "options": ex.MapOf(("tries",), (ex.Number(2),))}
    assert agent.composition == Composition(
        capability_view=("model",),
        tool_view=("lend", "shelve", "web-search"),
        requires={"model": ">=1,<2"},
        optional={"telemetry": "*"},
        providers={"model": "small"},
        plugins={"small": PluginUse(type="chat", config=config)},
        metadata={"floor": ex.Number(3)},
    )
    assert set(build_verdict_plan(checked, "librarian").capabilities) == {"lend", "shelve"}


def test_a_behavior():
    behavior = program(LIBRARIAN).agents["librarian"].behaviors["serve"]
    polite = ex.Compare("contains", ex.Field("input", ("text",)), ex.Text("please"))
    look = (Call(tool="shelve"), Call(tool="web-search", arguments={"q": ex.Field("input", ("q",))}))
    assert behavior.triggers_on == ("call", "visit")
    assert behavior.clauses == (
        Clause(kind="hard", condition=polite, on=("web-search",)),
        Clause(kind="soft", condition=ex.Measure("low_latency"), weight=2),
    )
    assert (behavior.clauses[0].label, behavior.clauses[0].span.line) == ("polite", 25)
    assert behavior.steps == (
        Pipeline(stages=(look, (Call(tool="lend"),))),
        Choose(options=(Call(tool="shelve"), Pipeline(stages=(look,)))),
        Deliberate(condition=ex.Negation(ex.Knows(ex.Fact("catalogued")))),
        Emit(event="served", fields={"sure": ex.Belief("catalogued")}),
    )


def test_a_coalition_and_a_test():
    checked = program(LIBRARIAN)
    desk = checked.coalitions["desk"]
    assert desk.against == ()
    assert desk.claims == tuple(Claim(agent="librarian", task=task, priority=2) for task in ("lend", "shelve"))
    assert checked.tests[0].lines == (
        Given(facts={"catalogued": True}),
        ExpectCall(outcome="allow", agent="librarian", call=Call(tool="lend", arguments={"days": ex.Number(7)})),
        ExpectCoalition(coalition="desk", admissible=False),
    )


def test_a_derived_revision_follows_the_agents_meaning_alone():
    def revision(old, new):
        assert old in LIBRARIAN
        return program(LIBRARIAN.replace(old, new)).agents["librarian"].revision

    original = revision("polite", "polite")
    assert revision("polite", "courteous") == original
    assert revision("capability :shelve", "capability :shelve, cost: 1") == original
    assert revision('"please"', '"thanks"') != original
    assert revision("tries: 2", "tries: 3") != original


def test_a_scopes_clause_may_name_the_tools_below_it_but_not_those_beside_it():
    text = 'scope "/a" do govern do hard false, on: :t end end\nagent :x, scope: "{}" do capability :t end'
    assert analyze([Source("a.cc2", text.format("/a/x"))]).ok
    assert [found.code for found in analyze([Source("a.cc2", text.format("/ab"))]).diagnostics] == ["unknown_name"]


def test_errors_in_every_file_are_reported_at_once():
    texts = {"c.cc2": "rule :r, gone()", "a.cc2": "fact :a = 1\nfact :b\nfact [", "b.cc2": "agent :x do"}
    compilation = analyze([Source(*entry) for entry in texts.items()])
    assert compilation.program is None
    places = [(found.span.file, found.span.line) for found in compilation.diagnostics]
    assert places == [("a.cc2", 1), ("a.cc2", 3), ("b.cc2", 1), ("c.cc2", 1)]


def test_both_listings_of_the_rfc_compile_unchanged():
    rfc = shared("spec/cc2-rfc.txt").read_text("utf-8")
    listings = re.findall(r"^(?:defmodule|coalition) .*?^end$", rfc, re.MULTILINE | re.DOTALL)
    sources = [Source(f"{index}.cc2", text) for index, text in enumerate([*listings, RFC_DECLARATIONS])]
    compilation = compile_program(sources)
    assert compilation.ok
    assert compilation.proofs["ship_it"].admissible
    assert len(compilation.program.agents["researcher"].behaviors["answer"].steps) == 3


@pytest.mark.parametrize("shape", ["independent", "coupled", "sabotaged", "leaky", "agents"])
def test_the_order_of_a_fleets_declarations_means_nothing(shape):
    def revisions(*seed):
        checked = program(subprocess.check_output([sys.executable, shared("fleet.py"), shape, "8", *seed], text=True))
        return {name: codec.digest(plan) for name, plan in (*checked.agents.items(), *checked.coalitions.items())}

    assert revisions("7") == revisions()
