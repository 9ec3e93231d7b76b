from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, select

from cc2.errors import NotFound
from cc2.runtime.registry import history, proofs
from cc2.runtime.registry.changes import candidates
from cc2.runtime.registry.changes.change import Change
from cc2.runtime.registry.errors import PublishRefused, Stale
from cc2.runtime.registry.records import Delta
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.audit import verification as audit
from cc2.runtime.store.repositories.registry import proofs as proof_rows
from cc2.runtime.store.tables import BINDINGS
from tests.runtime.registry.desk import TRAIN, admitted, change, files, from_python, publish, read, support
from tests.support.programs import program

SABOTEUR = 'agent :vandal, revision: "1" do\n capability :wreck, requires: not tested(), clears: [:built]\nend\n'


def codes(refusal):
    return [found.code for found in refusal.value.problems]


def test_a_generation_reads_back_as_the_program_that_was_published(registry):
    publish(registry, TRAIN + support())
    publish(registry, TRAIN + support("2", "hard args.amount <= 100"))
    assert read(registry, registry.program, 1) == program(TRAIN + support())
    assert read(registry, registry.program, 2) == program(TRAIN + support("2", "hard args.amount <= 100"))
    assert read(registry, history.deltas, 2) == [Delta("agent", "support", "changed", "1", "2")]
    assert read(registry, history.deltas_between, 2, 1) == [Delta("agent", "support", "changed", "2", "1")]
    revisions = read(registry, history.revisions, "agent", "support")
    assert [(each.revision, each.first_generation, each.live) for each in revisions] == [
        ("2", 2, True),
        ("1", 1, False),
    ]
    declared = read(registry, history.revision, "agent", "support", "1")
    assert read(registry, history.source_texts, declared.sources) == {"test.cc2": TRAIN + support()}
    assert [floor.generation for floor in read(registry, history.floors, "coalition", "ship")] == [1]


def test_the_history_pages(registry):
    for name in ("a_b", "axb", "c"):
        change(registry, install=from_python(name))
    change(registry, retire=["axb"])
    assert [each.number for each in read(registry, history.generations, before=4, limit=2)] == [3, 2]
    page = read(registry, history.statuses, "agent", after="a_b", limit=1)
    assert [(each.name, each.state, each.since) for each in page] == [("axb", "retired", 4)]
    assert [each.name for each in read(registry, history.statuses, "agent", containing="A_")] == ["a_b"]
    for number in (0, 5, 10**30):
        with pytest.raises(NotFound):
            read(registry, history.generation, number)


def test_publishing_no_change_publishes_nothing(registry):
    publish(registry, TRAIN)
    again = publish(registry, TRAIN)
    assert (again.changed, again.generation, again.certificate, again.candidate.moved) == (False, 1, None, ())


def test_a_new_layout_makes_no_generation_but_every_worker_cites_the_new_lines(registry):
    publish(registry, support())
    worker = Registry(registry.store)
    before = admitted(worker, "support")
    assert not publish(registry, "# A comment.\n" + support()).changed
    after = admitted(worker, "support")
    assert after.verdict_plan.rules[0].clause.span.line == before.verdict_plan.rules[0].clause.span.line + 1
    assert (after.digest, after.key != before.key) == (before.digest, True)
    assert read(registry, history.source_texts, before.sources) == {"test.cc2": support()}
    assert read(registry, history.source_texts, after.sources) == {"test.cc2": "# A comment.\n" + support()}


def test_a_refusal_changes_nothing_and_leaves_a_certificate(registry):
    publish(registry, support())
    with pytest.raises(PublishRefused, match="support@1 was published in gen_0001 with other content") as refusal:
        publish(registry, support("1", "hard args.amount <= 900") + TRAIN)
    assert read(registry, registry.current) == 1
    assert read(registry, registry.program, 2) == program(support())
    certificate = read(registry, certificates.get, refusal.value.certificate)
    assert (certificate.kind, certificate.outcome, certificate.rule) == ("publish", "refused", "revision_reused")


def test_a_candidate_commits_only_on_the_generation_that_it_was_checked_against(registry):
    first, second = (candidates.check(registry, Change(install=from_python(name))) for name in "ab")
    candidates.commit(registry, first)
    with pytest.raises(Stale):
        candidates.commit(registry, second)
    assert list(read(registry, registry.program, 2).agents) == ["a"]


def test_publishers_that_race_lose_no_change(registry):
    names = [f"a{number}" for number in range(16)]
    with ThreadPoolExecutor(4) as pool:
        done = list(pool.map(lambda name: change(registry, install=from_python(name)), names))
    assert sorted(each.generation for each in done) == list(range(1, 17))
    assert read(registry, registry.program, 16).agents.keys() == {*names}
    verification = audit.verify(registry.store)
    assert (verification.ok, verification.checked) == (True, 16)


def test_a_missing_agent_is_refused_unless_pruned_or_installed_from_python(in_memory):
    publish(in_memory, support() + support(name="billing"))
    change(in_memory, install=from_python("scout"))
    with pytest.raises(PublishRefused, match="billing@1 is live, but is not in these files"):
        publish(in_memory, support())
    assert publish(in_memory, support(), prune=True).candidate.retired == ("billing",)
    assert sorted(read(in_memory, in_memory.program, 3).agents) == ["scout", "support"]


def test_the_files_cannot_take_away_a_fact_that_an_installed_agent_reads(in_memory):
    publish(in_memory, "fact [:open, :spare]")
    scout = program("fact :open\nagent :scout do\n capability :look, requires: open()\nend").agents["scout"]
    change(in_memory, install=from_python("scout", capabilities=scout.capabilities))
    assert publish(in_memory, "fact :other").candidate.deltas == (
        Delta("fact", "other", "added"),
        Delta("fact", "spare", "removed"),
    )


def test_an_installed_agent_cannot_read_an_undeclared_fact(in_memory):
    with pytest.raises(PublishRefused, match="not declared: built"):
        change(in_memory, install=from_python("dev", capabilities=program(TRAIN).agents["dev"].capabilities))


def test_a_scope_has_one_owner(registry):
    change(registry, install=from_python("a", scope="/shared"))
    with pytest.raises(PublishRefused) as refusal:
        change(registry, install=from_python("b", scope="/shared"))
    assert codes(refusal) == ["second_owner"]
    change(registry, install=from_python("b", scope="/shared"), retire=["a"])
    assert [read(registry, registry.scope_owner, "/shared", number) for number in (1, 2)] == ["a", "b"]


def test_an_agent_installed_later_cannot_leave_a_live_proof_stale(registry):
    publish(registry, TRAIN)
    vandal = program(TRAIN + SABOTEUR).agents["vandal"]
    with pytest.raises(PublishRefused) as refusal:
        change(registry, install=from_python("vandal", capabilities=vandal.capabilities))
    assert codes(refusal) == ["ensure_failed"]
    assert read(registry, proofs.live_proof, "ship", 1).proof.admissible
    refused = read(registry, proofs.last_refused, "ship")
    assert refused.proof.failed == ["ensure"]
    assert read(registry, history.source_texts, refused.sources) == {"test.cc2": TRAIN}
    assert read(registry, proof_rows.refused_names) == ["ship"]


def test_only_the_coalitions_that_a_change_can_affect_are_proved_again(in_memory):
    publish(in_memory, TRAIN + support())
    assert candidates.check(in_memory, files(TRAIN + support("2"))).proofs == {}
    revised = TRAIN.replace(':dev, revision: "1"', ':dev, revision: "2"')
    assert list(candidates.check(in_memory, files(revised + support())).proofs) == ["ship"]


def test_a_retired_opponent_opposes_nobody(in_memory):
    opposed = TRAIN.replace("agents: [:dev, :qa]", "agents: [:dev, :qa], against: [:support]")
    publish(in_memory, opposed + support())
    assert change(in_memory, retire=["support"]).candidate.proofs["ship"].admissible


def test_a_named_opponent_that_comes_back_is_proved_against_again(in_memory):
    opposed = TRAIN.replace("agents: [:dev, :qa]", "agents: [:dev, :qa], against: [:vandal]")
    publish(in_memory, opposed + support(name="vandal", revision="0"))
    change(in_memory, retire=["vandal"])
    with pytest.raises(PublishRefused, match="fails `ensure`"):
        publish(in_memory, opposed + SABOTEUR)


def test_after_a_rollback_each_rule_is_shown_from_its_own_version_of_the_file(in_memory):
    scope = 'scope "/" do\n govern do\n budget calls: 3\n end\nend\n'
    publish(in_memory, scope + support())
    publish(in_memory, "\n\n" + support("2", "hard false") + scope)
    change(in_memory, rollback=("support", "1"))
    view = admitted(in_memory, "support")
    texts = read(in_memory, history.source_texts, view.sources)
    spans = [rule.clause.span for rule in view.verdict_plan.rules]
    assert [(span.file, texts[span.file].split("\n")[span.line - 1].strip()) for span in spans] == [
        ("test.cc2", "budget calls: 3"),
        ("test.cc2@gen_0001", "hard args.amount <= 500"),
    ]


def test_files_that_were_checked_against_another_layout_are_checked_again(in_memory):
    publish(in_memory, TRAIN + support())
    candidate = candidates.check(in_memory, files(TRAIN + support("2")))
    publish(in_memory, "\n" + TRAIN + support())
    with pytest.raises(Stale):
        candidates.commit(in_memory, candidate)


def test_a_scopes_change_reaches_the_agents_below_it(in_memory):
    agents = support(options=', scope: "/care/support"') + support(name="billing")
    publish(in_memory, agents)
    scope = 'scope "/care" do\n govern do\n budget calls: 3\n end\nend\n'
    assert list(publish(in_memory, scope + agents).candidate.agents) == ["support"]
    assert [rule.holder for rule in admitted(in_memory, "support").verdict_plan.rules] == ["/care", "support"]


def test_replacing_one_agent_costs_the_database_the_same_among_many(in_memory):
    def steps_to_replace(revision):
        steps = []
        in_memory.store._backend._database.set_progress_handler(lambda: steps.append(1), 1)
        change(in_memory, install=from_python("a0", revision))
        admitted(in_memory, "a0")
        read(in_memory, history.deltas, read(in_memory, in_memory.current))
        return len(steps)

    publish(in_memory, TRAIN + support(name="a0"))
    alone = steps_to_replace("2")
    publish(in_memory, TRAIN + "".join(support(name=f"a{n}") for n in range(1, 200)))
    assert steps_to_replace("3") < alone * 1.2
    assert read(in_memory, lambda tx: tx.value(select(func.count()).select_from(BINDINGS))) > 200
