"""An agent and a coalition that have one name are two things, on the pages, in the API and on the command line."""

import itertools

import pytest
from playwright.sync_api import expect

from cc2 import AgentRetired

TWINS = """
fact :{name}_packed
agent :{name}_packer, revision: "1" do
  capability :hold, args: [order: :string], sets: [:{name}_packed]
end
coalition :{name}, agents: [:{name}_packer], against: [], revision: "{revision}" do
  ensure {name}_packed()
  budget calls: {revision}0
end
"""
NUMBERS = itertools.count()


@pytest.fixture
def name(desk):
    """Both have the revisions 1 and 2, and a run of the agent's first waits."""
    name = f"twin{next(NUMBERS)}"
    for revision in (1, 2):
        (desk.program / f"{name}_team.cc2").write_text(TWINS.format(name=name, revision=revision))
        desk.agent(name, revision=revision, limit=1000 * revision)
        if revision == 1:
            run = desk.start(name, 900)
    yield name
    desk.do(desk.harness.runs.cancel(run.id))


def standing(server, name):
    found = (server.api.get(f"/api/{kind}/{name}").json()["lineage"]["standing"] for kind in ("agents", "coalitions"))
    return [f"{each['state']} {each['revision']}" for each in found]


def test_the_page_retires_only_the_coalition_and_counts_only_its_runs(page, server, name):
    page.goto(f"/coalitions/{name}/retire")
    preview = page.locator("main").inner_text()
    page.get_by_label("Reason").fill("Unused")
    page.get_by_role("button", name=f"Retire {name}").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("retired")
    assert standing(server, name) == ["live 2", "retired 2"]
    assert f"the agent {name} stays live" in preview and "No run is live" in preview
    expect(page.locator("#pinned-runs")).to_contain_text("No run is live")
    page.get_by_role("link", name="All its runs").click()
    expect(page.get_by_text("No run matches")).to_be_visible()


def test_the_api_retires_and_rolls_back_only_what_its_path_names(server, name):
    server.api.post(f"/api/coalitions/{name}/rollback", json={"reason": "Back", "revision": "1"}).raise_for_status()
    assert standing(server, name) == ["live 2", "live 1"]
    server.api.post(f"/api/agents/{name}/retire", json={"reason": "Unused"}).raise_for_status()
    assert standing(server, name) == ["retired 2", "live 1"]
    assert server.api.post(f"/api/agents/{name}/retire", json={"reason": "Again"}).status_code == 409
    assert standing(server, name) == ["retired 2", "live 1"]


def test_a_command_asks_which_is_meant(cc2, desk, server, name):
    for words in (("retire", name), ("rollback", name, "1"), ("diff", name, "1", "2")):
        asked = cc2(*words, "--store", desk.store)
        assert asked.code == 2 and "--kind coalition" in asked.err
    assert standing(server, name) == ["live 2", "live 2"]

    only = ("--store", desk.store, "--kind", "coalition")
    assert cc2("explain", name, *only).out.startswith(f"coalition: {name}@2")
    assert "live runs that stay on the old plan: 0" in cc2("diff", name, "1", "2", *only).out
    assert cc2("rollback", name, "1", *only).code == cc2("retire", name, *only).code == 0
    assert standing(server, name) == ["live 2", "retired 1"]


def test_removing_the_agent_from_python_leaves_the_coalition(desk, server, name):
    assert desk.harness.agents.remove(name)
    desk.do(desk.harness.reconcile())
    assert standing(server, name) == ["retired 2", "live 2"]


def test_the_name_of_a_retired_agent_does_not_start_the_coalition(cc2, desk, server, name):
    assert "takes no runs" in cc2("retire", name, "--with-coalitions", "--store", desk.store).out
    for revision in (2, 3):
        desk.publish(f"{name}_team.cc2", TWINS.format(name=name, revision=revision))
        assert standing(server, name) == ["retired 2", f"live {revision}"]
        with pytest.raises(AgentRetired, match=f"the agent {name}@2"):
            desk.do(desk.harness.agents.invoke(name, {"order": "A"}))
        with pytest.raises(AgentRetired), desk.harness.guard(name):
            pass


def test_a_new_coalition_may_take_the_name_of_an_agent_that_has_retired(desk, server):
    server.api.post(f"/api/agents/{desk.agent('heir')}/retire", json={"reason": "Now a team"}).raise_for_status()
    desk.publish("heir_team.cc2", TWINS.format(name="heir", revision=1))
    desk.released.add("heir")
    run = desk.do(desk.harness.agents.invoke("heir", {"order": "heir"}))
    assert desk.do(desk.harness.runs.get(run.run_id)).kind == "coalition"


def test_a_certificate_links_to_its_own_subject(page, server, name):
    server.api.post(f"/api/coalitions/{name}/retire", json={"reason": "Unused"}).raise_for_status()
    for kind, place in (("proof", "coalitions"), ("retire", "coalitions"), ("call", "agents")):
        page.goto(f"/certificates?agent={name}&kind={kind}")
        page.locator("tbody a.name").first.click()
        page.wait_for_url(f"**/{place}/{name}?*")
