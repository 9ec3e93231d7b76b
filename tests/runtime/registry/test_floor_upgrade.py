"""Floor records of version 1 get what they lack from the store's generations."""

import json
import shutil

import pytest
from sqlalchemy import select

from cc2.runtime.registry.errors import PublishRefused
from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import FLOORS
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE
from tests.runtime.registry.desk import change, from_python, publish


@pytest.fixture
def released(tmp_path):
    """The store that commit 39ba5fd wrote, and its program as today's compiler takes it."""
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with Store.open(str(tmp_path / "store.db")) as store:
        text = (tmp_path / "program.cc2").read_text().replace("(not filed() and", "(at_start(not filed()) and")
        text = text.replace(':notary, revision: "1"', ':notary, revision: "2"')
        yield Registry(store), text.partition("# It is retired once")[0]


def revised(text, agent, written, edited):
    assert written in text
    return text.replace(written, edited).replace(f':{agent}, revision: "1"', f':{agent}, revision: "2"')


def test_the_first_change_upgrades_every_record_and_later_ones_are_accepted(released):
    registry, text = released
    change(registry, install=from_python("newcomer"))
    with registry.store.read() as tx:
        rows = tx.all(select(FLOORS))
    assert {json.loads(row.memory)["version"] for row in rows} == {2}
    assert ("path", "/shop/support") in {(row.kind, row.name) for row in rows}
    assert publish(registry, text, prune=True).changed


def test_its_guards_paths_and_retired_coalitions_bind_at_the_first_change(released):
    registry, text = released
    renamed = text.replace("agent :support", "agent :helpdesk").replace('not in ["Zoë"]', 'not in ["Max"]')
    for edited, told in (
        (renamed, "from agent support"),
        (revised(text, "dba", ":migrate, sets: :migrated", ":migrate"), "no longer sets migrated"),
        (revised(text, "dba", ":migrate, sets: :migrated", ":migrate, sets: [:migrated, :backed_up]"), "now sets"),
    ):
        with pytest.raises(PublishRefused, match=told):
            publish(registry, edited, prune=True)


def test_the_path_and_the_guards_of_an_agent_that_had_retired_are_recovered(registry):
    def clerk(name, guard):
        body = f"capability :sign, sets: :signed{guard}\ngovern do\nfloor entrench(signed()), on: :wire\nend"
        return f'fact [:signed, :open]\nagent :{name}, scope: "/bank" do\ncapability :wire\n{body}\nend'

    publish(registry, clerk("ann", ", requires: open()"))
    publish(registry, "fact :other", prune=True)
    with registry.store.write() as tx:
        tx.run(FLOORS.delete().where(FLOORS.c.kind == "path"))
        record = json.loads(tx.one(select(FLOORS)).memory)
        first_version = {key: record[key] for key in ("is", "floors")} | {
            "facts": {"signed": record["facts"]["signed"]}
        }
        tx.run(FLOORS.update().values(memory=json.dumps(first_version)))
    for name in ("ann", "bob"):
        with pytest.raises(PublishRefused, match=r"need not pass `hard open\(\)`"):
            publish(registry, clerk(name, ""))
    assert publish(registry, clerk("bob", ", requires: open()")).changed
