import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cc2.errors import BadInput
from cc2.runtime.operations import publishing
from cc2.runtime.operations.targets import LiveWorkers
from cc2.runtime.registry import history
from cc2.runtime.registry.changes import candidates
from cc2.runtime.registry.errors import PublishRefused
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.store import Store
from tests.runtime.registry.desk import TRAIN, admitted, change, files, from_python, publish, read, support
from tests.support.programs import program


def capped(revision, limit):
    return support(revision, f"floor entrench(args.amount <= {limit})")


def retire_and_install(registry):
    change(registry, retire=["support"])
    change(registry, install=from_python("support", "3"))


@pytest.mark.parametrize(
    "weaken",
    [
        lambda registry: publish(registry, capped("3", 101)),
        lambda registry: publish(registry, support("3")),
        lambda registry: publish(registry, capped("3", 101), accept_model_change="no flag overrides a floor"),
        lambda registry: change(registry, install=program(capped("3", 101))),
        lambda registry: change(registry, rollback=("support", "1")),
        lambda registry: publish(registry, capped("1", 500)),
        retire_and_install,
    ],
    ids=["loosening", "deleting", "accepting", "installing", "rolling back", "old files", "retiring and installing"],
)
def test_a_floor_cannot_be_weakened_by(in_memory, weaken):
    publish(in_memory, capped("1", 500))
    publish(in_memory, capped("2", 100))
    with pytest.raises(PublishRefused) as refusal:
        weaken(in_memory)
    assert [found.code for found in refusal.value.problems] == ["floor_weakened"]


def test_an_edit_that_keeps_its_revision_is_told_of_both_faults(in_memory):
    publish(in_memory, capped("1", 500))
    candidate = candidates.check(in_memory, files(capped("1", 501)))
    assert [found.code for found in candidate.problems] == ["revision_reused", "floor_weakened"]
    assert list(candidate.agents) == ["support"]


def test_a_publish_says_when_a_floor_is_entrenched_for_the_first_time(registry):
    assert "entrenched for the first time" in publish(registry, capped("1", 500)).candidate.notes[0]
    assert publish(registry, capped("2", 500)).candidate.notes == ()
    (floor,) = read(registry, history.floors, "agent", "support")
    assert (floor.text, floor.generation) == ("floor entrench(args.amount <= 500)", 1)


def test_an_installed_agent_cannot_move_out_from_under_a_scopes_floor(in_memory):
    publish(in_memory, 'scope "/care" do\n govern do\n floor entrench(args.amount <= 5)\n end\nend\n')
    change(in_memory, install=from_python("scout", scope="/care/scout"))
    with pytest.raises(PublishRefused, match="from scope /care"):
        change(in_memory, install=from_python("scout", "2"))


def test_a_new_way_to_satisfy_a_floor_needs_a_reason_which_is_certified(in_memory):
    publish(in_memory, TRAIN)
    shortcut = TRAIN.replace(':dev, revision: "1"', ':dev, revision: "2"').replace("[:built]", "[:built, :tested]")
    dev = from_python("dev", "2", capabilities=program(shortcut).agents["dev"].capabilities)
    for way_in in (lambda: publish(in_memory, shortcut), lambda: change(in_memory, install=dev)):
        with pytest.raises(PublishRefused, match="build of agent dev now sets tested"):
            way_in()
    with pytest.raises(BadInput, match="needs a reason"):
        publish(in_memory, shortcut, accept_model_change=" ")
    published = publish(in_memory, shortcut, accept_model_change="the build runs the tests")
    data = read(in_memory, certificates.get, published.certificate).data
    assert data["accept_model_change"] == "the build runs the tests"
    assert "now sets tested" in data["model_changes"][0]


def test_of_two_publishers_at_once_the_later_is_held_to_the_floor_of_the_earlier(store_url):
    with Store.open(store_url) as one, Store.open(store_url) as other, ThreadPoolExecutor(1) as pool:
        strict, lax = Registry(one), Registry(other)
        publish(strict, capped("1", 500))
        checked, overtaken = threading.Event(), threading.Event()

        class Overtaken(LiveWorkers):
            async def mount(self, candidate):
                checked.set()
                assert overtaken.wait(30)
                return []

        later = pool.submit(asyncio.run, publishing.publish(Overtaken(lax), files(capped("lax", 400))))
        assert checked.wait(30)
        publish(strict, capped("strict", 100))
        overtaken.set()
        with pytest.raises(PublishRefused, match="would be weakened"):
            later.result().unless_refused()
        assert admitted(lax, "support").plan.revision == "strict"
