"""Which generations changed an agent or a coalition, on each database."""

from cc2.runtime.operations import revoking
from cc2.runtime.review import ChangeReview
from cc2.runtime.views import generation_search
from tests.runtime.registry.desk import TRAIN, change, publish, read, support


def found(registry, text, **options):
    page = read(registry, generation_search.search, registry, text, limit=20, **options)
    return {each.generation.number: list(map(str, each.causes)) for each in page.items}


def around(registry, generation, kind, name):
    review = ChangeReview.of_generations(registry, generation - 1, generation).review(kind, name)
    return [each.field for each in review.changes]


def test_an_agent_above_and_a_scope_count_when_they_come_change_and_go(registry):
    junior = support(name="junior", options=', scope: "/desk/junior"')
    root = 'scope "/" do\n govern do\n budget calls: 9\n end\nend\n'

    def senior(revision, most):
        return support(revision, f"hard args.amount <= {most}", "senior", ', scope: "/desk"')

    for text in (
        junior,
        junior + senior("1", 300),
        junior + senior("2", 300),
        junior + senior("3", 200),
        junior + senior("3", 200) + root,
        junior + root,
        junior,
        junior + support(),
    ):
        publish(registry, text, prune=True)
    assert found(registry, "junior") == {
        7: ["removed scope /"],
        6: ["retired agent senior@3"],
        5: ["added scope /"],
        4: ["replaced agent senior@2 with senior@3"],
        2: ["added agent senior@1"],
        1: ["added agent junior@1"],
    }
    assert around(registry, 4, "agent", "junior") == ["rules of the agent senior above"]
    assert around(registry, 7, "agent", "junior") == ["rules of the scope /"]
    assert list(found(registry, "SENI")) == [6, 4, 3, 2]
    assert found(registry, "junior", before=0) == found(registry, "junior", kind="coalition", before=1) == {}


def test_a_coalitions_floor_changes_its_members_and_a_member_changes_it(registry):
    budgeted = TRAIN.replace('qa], revision: "1" do', 'qa], revision: "2" do\n budget calls: 9')
    floored = TRAIN.replace(
        'qa], revision: "1" do', 'qa], revision: "3" do\n floor entrench(implies(tested(), built()))'
    )
    for text in (TRAIN, budgeted, floored, floored.replace(':qa, revision: "1"', ':qa, revision: "2"')):
        publish(registry, text)
    change(registry, retire=["ship"])
    assert list(found(registry, "dev")) == [3, 1]
    assert list(found(registry, "ship")) == [5, 4, 3, 2, 1]
    assert around(registry, 3, "agent", "dev") == ["floors of coalitions"]
    assert around(registry, 4, "coalition", "ship") == ["members"]
    assert read(registry, revoking.preview_revoke, registry, "qa").tools == ["release", "verify"]
