import json

import pytest

from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.store import Store
from tests.runtime.registry.desk import TRAIN, publish, support


@pytest.fixture(autouse=True)
def published(cc2, tmp_path, monkeypatch):
    monkeypatch.setenv("CC2_STORE", str(tmp_path / "store.db"))
    with Store.open(tmp_path / "store.db") as store:
        publish(Registry(store), TRAIN + support("1", "hard args.amount <= 500"))
        publish(Registry(store), TRAIN + support("2", "hard args.amount <= 100"))


def test_retire_and_roll_back(cc2):
    assert "would publish gen_0003" in cc2("retire", "support", "--dry-run").out
    assert "retired agent support@2\npublished gen_0003" in cc2("retire", "support").out
    assert "already retired" in cc2("retire", "support").out
    assert "meaning: looser" in cc2("rollback", "support", "1", "--dry-run").out
    assert "added agent support@1\npublished gen_0004" in cc2("rollback", "support", "1").out


def test_a_needed_agent_retires_only_with_its_coalitions(cc2):
    refused = cc2("retire", "dev")
    assert (refused.code, "--with-coalitions" in refused.err) == (1, True)
    report = json.loads(cc2("retire", "dev", "--with-coalitions", "--json").out)
    assert [change["name"] for change in report["changes"]] == ["dev", "ship"]


@pytest.mark.parametrize("command", ["retire nobody", "revoke nobody", "rollback support 7", "diff support 1 7"])
def test_an_unknown_name_exits_2(cc2, command):
    assert cc2(*command.split()).code == 2


def test_revoke_and_lift(cc2):
    revoked = cc2("revoke", "support", "--tool", "refund", "--reason", "fraud", "--reviewer", "ana")
    assert (revoked.code, revoked.err) == (0, "")
    assert "the tool refund of support is revoked (by ana: fraud)" in revoked.out
    assert "declares no tool refnd" in cc2("revoke", "support", "--tool", "refnd").err
    assert json.loads(cc2("revoke", "support", "--tool", "refund", "--lift", "--json").out)["revoked"] is False
    assert cc2("revoke", "support", "--tool", "refund", "--lift").code == 1


def test_diff_shows_structure_and_meaning(cc2):
    shown = cc2("diff", "support", "1", "2", "--fail-on", "looser")
    assert shown.code == 0
    for part in ("+ hard args.amount <= 100", "meaning: stricter", "was allowed and is now denied"):
        assert part in shown.out
    back = cc2("diff", "support", "2", "1", "--fail-on", "looser", "--json")
    assert (back.code, json.loads(back.out)["relation"]) == (1, "looser")


def test_diff_of_a_coalition(cc2, tmp_path):
    shielded = TRAIN.replace(':qa], revision: "1" do', ':qa], revision: "2" do\n shield implies(tested(), built())')
    (tmp_path / "train.cc2").write_text(shielded)
    assert "coalition ship@1 -> ship@2" in cc2("publish", tmp_path / "train.cc2", "--prune", "--dry-run").out
    cc2("publish", tmp_path / "train.cc2", "--prune")
    assert "+ shield implies(tested(), built())" in cc2("diff", "ship", "1", "2").out
    assert "meaning: equivalent" in cc2("diff", "ship", "1", "1").out
