import json

FACTS = "fact [:packed, :sent]\nrule :in_order, implies(sent(), packed())\n"
AGENT = """agent :post, revision: "1" do
  plugin :courier, depot: "north-marker"
  metadata desk: "east-marker"
  capability :pack, sets: :packed
  capability :send, requires: packed(), sets: :sent, cost: 2
  govern do
    hard args.weight < 30, on: :send
    budget cost: 9
  end
end
"""
TEAM = "coalition :deliver, agents: :post do\n  ensure sent()\n  floor entrench(in_order())\nend\n"


def saved(folder, *texts):
    folder.mkdir(exist_ok=True)
    for index, text in enumerate(texts):
        (folder / f"{index}.cc2").write_text(text, "utf-8")
    return folder


def test_each_clause_shows_its_operation_and_place(cc2, tmp_path):
    finished = cc2("compile", saved(tmp_path, FACTS, AGENT, TEAM))
    compiled = json.loads(finished.out)
    clauses = {clause["kind"]: clause for clause in compiled["agents"]["post"]["plan"]["clauses"]}
    assert (finished.code, compiled["format"]) == (0, 1)
    assert set(clauses) == {"requires", "hard", "budget", "floor"}
    assert clauses["hard"] == {
        "kind": "hard",
        "text": "hard args.weight < 30, on: [:send]",
        "arith": "FORBIDDEN(¬φ) on the floor",
        "rung": "deontic",
        "holder": "agent post",
        "source": {"file": "1.cc2", "line": 7},
    }
    assert compiled["coalitions"]["deliver"]["proof"]["admissible"]


def test_config_and_metadata_are_given_by_key_only(cc2, tmp_path):
    out = cc2("compile", saved(tmp_path, FACTS, AGENT)).out
    spec = json.loads(out)["agents"]["post"]["spec"]
    assert (spec["plugins"]["courier"]["config_keys"], spec["metadata_keys"]) == (["depot"], ["desk"])
    assert "marker" not in out


def test_the_order_and_the_folder_of_the_files_change_no_byte(cc2, tmp_path):
    here, there = (sorted(saved(tmp_path / folder, FACTS, AGENT, TEAM).iterdir()) for folder in "ab")
    assert cc2("compile", *here).out == cc2("compile", *reversed(there)).out != ""


def test_without_sources_the_bytes_depend_on_meaning_alone(cc2, tmp_path):
    lines = AGENT.splitlines(keepends=True)
    shuffled = "".join(lines[index] for index in (0, 5, 7, 6, 8, 4, 3, 2, 1, 9))
    rewritten = (TEAM + "# why\n" + shuffled + FACTS).replace("in_order", "orderly").replace("30", "30.0")
    original = cc2("compile", "--no-sources", saved(tmp_path / "a", FACTS, AGENT, TEAM)).out
    assert cc2("compile", "--no-sources", saved(tmp_path / "b", rewritten)).out == original
    assert cc2("compile", "--no-sources", saved(tmp_path / "b", rewritten.replace("30", "31"))).out != original


def test_a_folder_gets_safe_distinct_files_and_loses_stale_ones(cc2, tmp_path):
    out = tmp_path / "out"
    assert cc2("compile", saved(tmp_path / "in", "agent :gone\nagent :a"), "-o", out).code == 0
    (out / "agents" / "mine.plan.json").write_text("{}")
    assert cc2("compile", saved(tmp_path / "in", 'agent :a\nagent :A\nagent :"..\\\\é*"'), "-o", out).code == 0
    specs = {path.name.lower(): json.loads(path.read_bytes())["name"] for path in out.glob("agents/*.spec.json")}
    assert sorted(specs.values()) == ["..\\é*", "A", "a"]
    assert specs["a.spec.json"] == "a"
    assert (out / "agents" / "mine.plan.json").exists()


def test_nothing_is_written_for_a_program_with_errors(cc2, tmp_path):
    out = tmp_path / "out"
    assert cc2("compile", saved(tmp_path / "a", AGENT), "-o", out).code == 2
    assert cc2("compile", saved(tmp_path / "b", FACTS, AGENT.replace(", sets: :sent", ""), TEAM), "-o", out).code == 1
    assert not out.exists()


def test_a_folder_that_cannot_be_written_exits_2(cc2, tmp_path):
    finished = cc2("compile", saved(tmp_path, FACTS), "-o", tmp_path / "0.cc2")
    assert finished.code == 2
    assert "cannot write" in finished.err
