from random import Random

from cc2.compiler.model import codec
from cc2.compiler.pipeline import AnalysisCache, analyze
from cc2.compiler.source import Source
from tests.compiler.mutations import mutated

FILES = {
    "facts.cc2": "fact [:open, :paid]\nrule :ready, open() and not paid()\nrule :small, args.n < 5\n",
    "rules.cc2": "rule :fine, ready() and small()\npipeline :both, pay(n: 1) |> log()\n",
    "scope.cc2": 'scope "/shop" do\n  capability :log\n  govern do hard args.n > 0, on: :pay end\nend\n',
    "till.cc2": """agent :till, scope: "/shop/till" do
  capability :pay, args: [n: :number], requires: fine(), sets: :paid
  behavior :b do sequence do both() end end
end
""",
    "team.cc2": "coalition :c, agents: :till do\n  ensure ready()\n  owns :till, &pay/1\n  compose both()\nend\n",
    "other.cc2": "agent :other do capability :pay end\n",
}


def sources(files):
    return [Source(*entry) for entry in files.items()]


def test_after_any_edit_the_result_is_that_of_a_fresh_analysis():
    cache, random = AnalysisCache(), Random(1)
    sound = 0
    for _ in range(300):
        files, path = dict(FILES), random.choice(list(FILES))
        edits = [mutated(files[path], random), "\n" + files[path], files[path].replace("5", "6"), None]
        files[path] = random.choice(edits)
        edited = sources({path: text for path, text in files.items() if text is not None})
        cached, fresh = analyze(edited, cache=cache), analyze(edited)
        assert cached.diagnostics == fresh.diagnostics
        assert codec.encode(cached.program) == codec.encode(fresh.program)
        sound += fresh.ok
    assert 50 < sound < 250


def test_only_the_files_that_an_edit_affects_are_checked_again():
    cache = AnalysisCache()
    before = analyze(sources(FILES), cache=cache).program
    after = analyze(sources(FILES | {"facts.cc2": FILES["facts.cc2"].replace("5", "6")}), cache=cache).program
    assert after.agents["till"] != before.agents["till"]
    assert after.agents["other"] is before.agents["other"]
    assert after.coalitions["c"] is before.coalitions["c"]


def test_go_to_definition():
    cache = AnalysisCache()
    analyze(sources(FILES), cache=cache)

    def definition(path, line, word):
        found = cache.definition_at(path, line, FILES[path].split("\n")[line - 1].index(word) + 2)
        return found and (found.file, found.line, found.column)

    assert definition("till.cc2", 2, ":paid") == ("facts.cc2", 1, 14)
    assert definition("till.cc2", 2, "fine") == ("rules.cc2", 1, 6)
    assert definition("till.cc2", 3, "both") == ("rules.cc2", 2, 10)
    assert definition("team.cc2", 1, ":till") == ("till.cc2", 1, 7)
    assert definition("scope.cc2", 3, ":pay") == ("till.cc2", 2, 14)
    assert definition("team.cc2", 3, "&pay") == ("till.cc2", 2, 14)
    assert definition("team.cc2", 2, "ensure") is None
