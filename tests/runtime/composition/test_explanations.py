import json
import re

import pytest

from cc2 import MODEL, Harness
from cc2.errors import NotFound
from cc2.runtime.composition.inspect.inspector import Inspector
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.store import Store
from tests.runtime.composition.kit import Probe, context_of, spec

OFFICE = """fact :done
scope "/office" do
  plugin :db, file: "a-config-value"
  optional telemetry: ">=1"
  capability :dump
  govern do
    budget calls: 50
    hard false, on: [:dump]
  end
end
agent :clerk, revision: "1", scope: "/office/clerk" do
  view capabilities: [:database], tools: [:sheet]
  requires database: ">=1,<2"
  plugin :ledger, region: "another-config-value"
  capability :sheet, sets: [:done]
  govern do
    budget cost: 9
  end
end
coalition :team, agents: [:clerk], revision: "4" do
  ensure done()
  floor entrench(done() or not done())
end
"""


def office_app(harness, journal):
    harness.provide(MODEL, "m")
    journal.register(harness, "db", provides=["database"], tools=["dump"])
    journal.register(harness, "ledger", requires=["database"], tools=["sheet"])


@pytest.fixture
def finance(harness, journal):
    harness.register_agent(Probe("finance-graph"))
    harness.provide(MODEL, "m", name="model-v1")
    journal.register(harness, "ledger", provides=["database"], tools=["spreadsheet"])
    journal.register(harness, "web", tools=["search"])
    fields = {
        "runtime_ref": "finance-graph",
        "capabilities": ["model", "database", "tools"],
        "requires": {"model": ">=1,<2", "database": ">=1,<2"},
        "tools": ["spreadsheet"],
        "profile": "reasoning",
        "plugins": {"ledger": {"region": "eu"}},
    }
    return lambda revision, **changes: harness.agents.install(spec(revision=revision, **fields | changes))


async def test_an_explanation_has_the_documented_layout(harness, finance):
    finance("17")
    await harness.reconcile()
    finance("18", runtime_ref="probe")
    digest = (await context_of(harness, "finance")).view.digest
    explanation = harness.diagnostics.explain_agent("finance", revision="17")
    assert explanation.to_text().splitlines() == [
        "agent: finance@17",
        "  scope: /agents/finance",
        "  runtime: finance-graph",
        "  profile: reasoning",
        "  capabilities: database, model, tools",
        "  tools: spreadsheet",
        "  plugins: ledger",
        "  visible tools: spreadsheet",
        "  providers:",
        "    database: ledger",
        "    model: model-v1",
        "  requirements:",
        "    database <2,>=1: ok",
        "    model <2,>=1: ok",
        f"  composition digest: {digest}",
        "  published in: gen_0001",
        "  state: replaced",
    ]
    assert explanation.to_dict()["plugins"][0]["config_keys"] == ["region"]
    assert harness.diagnostics.explain_agent("finance").revision == "18"
    for name, revision in (("finance", "19"), ("finanse", None)):
        with pytest.raises(NotFound):
            harness.diagnostics.explain_agent(name, revision)


async def test_a_diff_shows_structure_and_composition_impact(harness, finance):
    finance("17")
    await harness.reconcile()
    plugins = {"ledger": {"region": "eu"}, "web": {}}
    finance("18", profile="fast", tools=["search"], plugins=plugins, requires={"model": ">=1"})
    await harness.reconcile()
    assert harness.diagnostics.diff_agents("finance", "17", "18").to_text().splitlines() == [
        "agent: finance@17 -> finance@18",
        "  profile:",
        "    ~ reasoning -> fast",
        "  tools:",
        "    + search",
        "    - spreadsheet",
        "  plugins:",
        "    + web",
        "  requirements:",
        "    - database <2,>=1",
        "    ~ model: <2,>=1 -> >=1",
        "  published in: gen_0001 -> gen_0002",
        "",
        "COMPOSITION IMPACT",
        "  mounted: agent:finance:web",
        "  reused: agent:finance:ledger, model-v1",
        "  rewired: none",
        "  closed: none",
    ]


async def test_revisions_that_are_not_published_yet_can_be_explained_and_compared(harness, finance):
    finance("17")
    finance("18", plugins={"ledger": {"region": "us"}})
    explanation = harness.diagnostics.explain_agent("finance")
    assert (explanation.revision, explanation.published_in) == ("18", None)
    assert [requirement.status for requirement in explanation.requirements] == ["ok", "ok"]
    assert "~ ledger: config region" in harness.diagnostics.diff_agents("finance", "17", "18").to_text()


async def test_the_store_alone_says_what_is_own_inherited_or_hidden(tmp_path, journal, program):
    async with Harness(store=tmp_path / "store.db") as harness:
        office_app(harness, journal)
        await harness.publish(program(OFFICE))
        result = await harness.publish(program(OFFICE.replace("a-config", "b-config")))
    with Store.open(tmp_path / "store.db") as store, store.read() as tx:
        inspector = Inspector(Registry(store))
        tree, impact = inspector.scope_tree(tx, 1), inspector.impact(tx, 2)
        diff, alone = inspector.diff_generations(tx, 1, 2), inspector.scope(tx, 1, "/office/clerk")
    clerk = tree.get("/office/clerk")
    assert tree.checked and clerk == alone
    assert [(item.name, item.standing) for item in (*clerk.providers, *clerk.tools)] == [
        ("database", "inherited"),
        ("model", "hidden"),
        ("dump", "hidden"),
        ("sheet", "own"),
    ]
    assert [(item.source, item.standing) for item in clerk.rules] == [
        ("scope /office", "inherited"),
        ("scope /office", "hidden"),
        ("agent clerk", "own"),
        ("coalition team", "inherited"),
    ]
    assert [(each.capability, each.declared_by, each.status, each.origin) for each in clerk.requirements] == [
        ("telemetry", "/office", "hidden", None),
        ("database", "/office/clerk", "ok", "/office"),
    ]
    assert impact == diff.impact == result.impact and impact.rewired == ("agent:clerk:ledger",)
    assert "~ db: config file" in diff.to_text()
    assert "config-value" not in json.dumps([tree.to_dict(), tree.to_text(), diff.to_dict(), diff.to_text()])


def test_explain_says_unchecked_until_an_app_has_been_seen(cc2, tmp_path, program):
    store, app = ("--store", tmp_path / "store.db"), tmp_path / "office_app.py"
    assert cc2("publish", program(OFFICE), *store).code == 0
    before = cc2("explain", "clerk", *store).out
    assert "database <2,>=1: unchecked" in before and "visible tools: unchecked" in before
    app.write_text(
        "from tests.runtime.composition.kit import Journal\n"
        "from tests.runtime.composition.test_explanations import office_app\n"
        "async def setup(harness):\n    office_app(harness, Journal())\n"
    )
    assert cc2("publish", program(OFFICE), *store, "--app", f"{app}:setup").code == 0
    after = cc2("explain", "clerk@1", *store).out
    assert "database <2,>=1: ok" in after and "ledger: region" in after and "visible tools: sheet" in after
    assert re.search(r"budget cost: 9 .*program.cc2 line 17", after)
    assert json.loads(cc2("explain", "clerk", "--json", *store).out)["providers"] == {"database": "db"}
    assert "dump  (db, own)" in cc2("explain", "/office", *store).out
    assert "members: clerk@1" in cc2("explain", "team", *store).out
    assert json.loads(cc2("explain", "team@4", "--json", *store).out)["admissible"] is True
    for name, cause in (("clerc", "did you mean clerk"), ("clerk@2", "no revision 2"), ("/attic", "no scope /attic")):
        refused = cc2("explain", name, *store)
        assert refused.code == 2 and cause in refused.err


async def test_the_impact_of_a_generation_reaches_an_agent_below_the_changed_one(store, journal):
    async with Harness(store=store) as harness:
        journal.register(harness, "db", provides=["database"])
        journal.register(harness, "user", requires=["database"])
        harness.agents.install(spec("child", runtime_ref=None, scope="/lead/child", plugins=["user"]))
        for revision in "12":
            harness.agents.install(
                spec("lead", revision, runtime_ref=None, scope="/lead", plugins={"db": {"n": revision}})
            )
            result = await harness.reconcile()
    with store.read() as tx:
        assert Inspector(harness.registry).impact(tx, 2) == result.impact
    assert result.rewired == ("agent:child:user",)
