"""The short form of `make faults`, and proof that each of its checks can fail."""

from dataclasses import replace

import pytest
from sqlalchemy import delete, update

from cc2.runtime.store import ChainFault
from cc2.runtime.store.tables import BLOBS, CERTIFICATES
from tests.production.faults import changes, checks, hosts, storm

KILLS = 7


@pytest.mark.parametrize("blowing", [storm.on_postgresql, storm.on_sqlite])
def test_the_promises_outlast_kills_and_a_doctored_record_is_caught(blowing, tmp_path):
    with blowing(tmp_path, kills=KILLS, seed=1) as store:
        after = checks.Aftermath.read(store, tmp_path)
        assert {check: faults for check, faults in checks.faults(after).items() if faults} == {}

        counts = checks.coverage(after)
        assert counts["kills"] == KILLS and counts["database restarts"] == (store.kind == "postgresql")
        assert bool(counts["commits dropped by the network"]) == (store.kind == "postgresql")
        assert counts["calls cut off after their effect"] and counts["calls cut off before their effect"]
        assert all(counts[f"kills of a process that was to {deed}"] for deed in changes.DEEDS)
        assert counts["changes cut off and whole"] and counts["changes cut off and absent"]

        for check, doctored in doctorings(after):
            assert list(check(doctored)), check.__name__
        with store.write() as tx:
            tx.run(delete(BLOBS).where(BLOBS.c.digest == after.certified("call", "allow")[0].data["plan"]))
        assert "which was removed" in next(checks.the_chain_verifies(after))
        with store.write() as tx:
            tx.run(update(CERTIFICATES).where(CERTIFICATES.c.position == 1).values(outcome="refused"))
        assert "was edited" in next(checks.the_chain_verifies(after))


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("database", ["postgresql", "sqlite"])
def test_forked_and_threaded_hosts_keep_the_promises_and_a_doctored_record_is_caught(database, tmp_path):
    record = hosts.endure(database, tmp_path, rounds=1, seed=1)
    assert {check: faults for check, faults in hosts.faults(record).items() if faults} == {}
    assert record.told("complete") and hosts.coverage(record)["forked children that made calls"]

    since = record.told("lift")[0]["since"]
    told = [
        {"did": "raise", "error": "KeyError()"},
        {"did": "complete", "run": "run_0", "parcel": ""},
        {"did": "fail", "why": "timed out", "hangs": False, "parcel": "", "pid": 0},
        {"did": "lose", "why": "the store failed", "pid": 0},
    ]
    doctored = replace(
        record,
        effects=[*record.effects, record.effects[0] | {"pid": 0, "time": since + 2}],
        journal=[*record.journal, *told],
        largest_event=70_000,
        chain_faults=[ChainFault("was edited")],
    )
    assert all(hosts.faults(doctored).values())


def doctorings(after):
    effect, certificate = after.with_certificates()[0]
    run = after.runs[effect["run"]]

    def paid(**changes):
        return replace(after, effects=[*after.effects, effect | changes])

    def told(did, **entry):
        return replace(after, journal=[*after.journal, {"did": did, "time": 0, **entry}])

    def stored(**changes):
        return replace(after, runs=after.runs | {run.id: replace(run, **changes)})

    def killed(reason, **parts):
        return told("kill a change", reason=reason, parts=parts)

    acknowledged = after.told("acknowledge")[0]["reason"]
    uncertified = {name: each for name, each in after.certificates.items() if each is not certificate}
    revoked = [{"did": "revoke", "time": certificate.time - 0.001, "agent": run.agent}]
    return [
        (checks.no_effect_without_a_certificate, replace(after, certificates=uncertified)),
        (checks.no_effect_without_a_certificate, paid(amount=1)),
        (checks.no_effect_without_a_certificate, paid(time=certificate.time - 1)),
        (checks.no_effect_twice, paid()),
        (checks.no_run_unasked, replace(after, runs=after.runs | {"run_0": run})),
        (checks.no_run_unasked, told("start nothing", user=run.user_id)),
        (checks.no_run_off_its_pin, paid(revision="0")),
        (checks.no_run_off_its_pin, stored(generation=0)),
        (checks.no_budget_overdrawn, paid(amount=700)),
        (checks.no_acknowledged_change_lost, told("publish", generation=1, revisions={"clerk": "0"}, certificate="")),
        (checks.no_acknowledged_change_lost, told("revoke", certificate="cert_0")),
        (checks.no_acknowledged_change_lost, told("approve", step="call_0", state="approved")),
        (checks.no_acknowledged_change_lost, told("complete", run="run_0")),
        (checks.no_acknowledged_change_lost, killed(acknowledged, certificate=False, revocation=False)),
        (checks.no_acknowledged_change_lost, killed("in no certificate", certificate=True, revocation=True)),
        (checks.no_change_half_made, killed("any", certificate=False, revocation=True)),
        (checks.nothing_started_against_a_change, told("retire", generation=run.generation + 1)),
        (checks.nothing_started_against_a_change, replace(after, journal=revoked)),
        (checks.every_run_ends_well, stored(state="lost")),
        (checks.every_run_ends_well, told("raise", error="KeyError()")),
        (checks.the_chain_verifies, told("note the head", head="0" * 64)),
    ]
