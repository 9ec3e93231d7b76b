import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cc2.errors import BadInput, NotFound, Refused
from cc2.runtime.operations import revoking
from cc2.runtime.registry import history
from cc2.runtime.registry.errors import AgentNotFound, AgentRetired, AgentRevoked, PublishRefused, Stale
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.audit import certificates
from cc2.runtime.store.store import Store
from tests.runtime.registry.desk import TRAIN, admitted, change, publish, read, support
from tests.support.programs import program


def test_retiring_stops_new_runs_and_leaves_the_old_generation_readable(registry):
    publish(registry, support())
    admitted(registry, "support")
    retired = change(registry, retire=["support"], reason="unused", reviewer="ana")
    with pytest.raises(AgentRetired, match="retired in gen_0002"):
        admitted(registry, "support")
    assert read(registry, registry.agent, "support", 1).plan.revision == "1"
    certificate = read(registry, certificates.get, retired.certificate)
    assert certificate.sentence == "gen_0002 retired agent support@1 (by ana: unused)"
    assert (certificate.kind, certificate.agent, certificate.revision) == ("retire", "support", "1")


@pytest.mark.parametrize(
    "revive",
    [
        lambda registry: publish(registry, support("2")),
        lambda registry: change(registry, install=program(support())),
        lambda registry: change(registry, rollback=("support", "1")),
    ],
    ids=["a new revision", "an explicit install", "a rollback"],
)
def test_a_retired_agent_stays_retired_until(in_memory, revive):
    publish(in_memory, support())
    change(in_memory, retire=["support"])
    again = publish(in_memory, support())
    assert not again.changed
    assert "stays retired" in again.candidate.notes[0]
    revive(in_memory)
    assert admitted(in_memory, "support").plan.name == "support"


def test_a_member_retires_only_with_its_coalitions(registry):
    publish(registry, TRAIN)
    with pytest.raises(PublishRefused, match="the live coalition ship@1 needs dev"):
        change(registry, retire=["dev"])
    change(registry, retire=["dev"], with_coalitions=True)
    with pytest.raises(AgentRetired):
        admitted(registry, "ship")
    assert not publish(registry, TRAIN).changed
    with pytest.raises(PublishRefused, match="needs dev, which is retired"):
        change(registry, rollback=("ship", "1"))
    change(registry, rollback=("dev", "1"))
    assert change(registry, rollback=("ship", "1")).candidate.proofs["ship"].admissible


def test_a_rollback_brings_back_the_facts_that_its_revision_reads(in_memory):
    publish(in_memory, "fact :open\n" + support("1", "hard open()"))
    publish(in_memory, support("2"))
    change(in_memory, rollback=("support", "1"))
    assert list(admitted(in_memory, "support").verdict_plan.facts) == ["open"]


def test_unknown_names_and_revisions_are_named(in_memory):
    publish(in_memory, support())
    with pytest.raises(AgentNotFound, match="did you mean support"):
        change(in_memory, retire=["suport"])
    with pytest.raises(NotFound, match="no revision 9; its latest are 1"):
        change(in_memory, rollback=("support", "9"))


def test_a_stale_page_or_a_double_click_changes_nothing(in_memory):
    publish(in_memory, support())
    publish(in_memory, support("2"))
    for expected in ({"expected_revision": "1"}, {"expected_generation": 1}):
        with pytest.raises(Stale):
            change(in_memory, retire=["support"], **expected)
    change(in_memory, retire=["support"], expected_revision="2")
    with pytest.raises(Stale):
        change(in_memory, retire=["support"], expected_revision="2")
    assert read(in_memory, in_memory.current) == 3


def test_a_revocation_outlasts_new_revisions_until_it_is_lifted(registry):
    publish(registry, TRAIN + support())
    admitted(registry, "ship")
    revoking.revoke(registry.store, "dev", reason="leaked key")
    revoking.revoke(registry.store, "support", tool="refund")
    publish(registry, TRAIN + support("2"))
    for name in ("dev", "ship"):
        with pytest.raises(AgentRevoked, match="leaked key"):
            admitted(registry, name)
    assert read(registry, history.status, "agent", "dev").revoked
    assert admitted(registry, "support").plan.revision == "2"
    calls = [("dev", "build"), ("support", "refund"), ("support", "lookup")]
    assert [bool(read(registry, registry.revocation, *call)) for call in calls] == [True, True, False]
    with pytest.raises(Refused, match="already revoked"):
        revoking.revoke(registry.store, "dev")
    with pytest.raises(Refused, match="the agent support is not revoked; the tool refund of support is"):
        revoking.lift(registry.store, "support")
    with pytest.raises(BadInput, match="ship is a coalition"):
        revoking.revoke(registry.store, "ship")
    revoking.lift(registry.store, "dev")
    assert admitted(registry, "ship").plan.name == "ship"


@pytest.mark.parametrize(
    "stop",
    [
        lambda operator: change(operator, retire=["support"]),
        lambda operator: revoking.revoke(operator.store, "support"),
    ],
    ids=["retire", "revoke"],
)
def test_an_operator_waits_for_a_run_that_is_starting(store_url, stop):
    with Store.open(store_url) as theirs, Store.open(store_url) as ours, ThreadPoolExecutor(1) as pool:
        worker, stopped = Registry(ours), threading.Event()
        publish(worker, support())
        with ours.write() as tx:
            worker.admit(tx, "support")
            stopping = pool.submit(stop, Registry(theirs))
            stopping.add_done_callback(lambda _: stopped.set())
            assert not stopped.wait(0.3)
        stopping.result()
        with pytest.raises((AgentRetired, AgentRevoked)):
            admitted(worker, "support")
