import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import text

from cc2.runtime.store import DerivedTable, Store, certificates, chain, follower, verification
from cc2.runtime.store.audit.text_index import TEXT_INDEX


def keep(tx, batch):
    tx.run_many(text("INSERT INTO cc2_blobs VALUES (:id, :said)"), [{"id": c.id, "said": c.sentence} for c in batch])


SENTENCES = DerivedTable("sentences", keep)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(follower, "BATCH", 3)
    monkeypatch.setattr(follower, "MAX_TAIL", 5)


def write(store, numbers):
    with store.write() as tx:
        for number in numbers:
            certificates.append(tx, time=1000 + number, kind="call", outcome="allow", sentence=str(number))


def seen(store):
    """What the table holds, what its tail holds, and how many are in neither."""
    with store.read() as tx:
        tail = follower.tail(tx, SENTENCES)
        kept = sorted(map(int, tx.values(text("SELECT content FROM cc2_blobs"))))
    return kept, [int(each.sentence) for each in tail.certificates], tail.unread


def test_the_table_and_its_tail_hold_each_certificate_once(store):
    write(store, range(4))
    assert seen(store) == ([], [0, 1, 2, 3], 0)
    assert follower.advance(store, SENTENCES)
    write(store, [4])
    assert seen(store) == ([0, 1, 2], [3, 4], 0)
    assert not follower.advance(store, SENTENCES)
    assert seen(store) == ([0, 1, 2, 3, 4], [], 0)


def test_a_batch_of_large_certificates_ends_early(store, monkeypatch):
    monkeypatch.setattr(follower, "BATCH_CHARACTERS", 10)
    write(store, range(3))
    assert follower.advance(store, SENTENCES)
    assert seen(store) == ([0], [1, 2], 0)


def test_it_goes_on_after_the_chains_tail_was_cut_off(store):
    write(store, range(3))
    follower.catch_up(store, SENTENCES)
    with store.write() as tx:
        tx.run(text("DELETE FROM cc2_certificates WHERE position = 3"))
    follower.advance(store, SENTENCES)
    write(store, [3])
    follower.catch_up(store, SENTENCES)
    assert seen(store) == ([0, 1, 2, 3], [], 0)


@pytest.mark.parametrize("damage", ["position = 3.5", "position = 'x'", "id = x'ff'", "link = 'x'"])
def test_damage_to_the_newest_on_sqlite_stops_neither_writers_nor_the_follower(tmp_path, damage):
    with Store.open(tmp_path / "store.db", create=True) as store:
        write(store, range(3))
        with closing(sqlite3.connect(tmp_path / "store.db")) as raw:
            raw.executescript(f"UPDATE cc2_certificates SET {damage} WHERE position = 3; PRAGMA wal_checkpoint")
        write(store, [3, 4])
        for table in (SENTENCES, TEXT_INDEX):
            follower.catch_up(store, table)
        assert seen(store)[0][-2:] == [3, 4]
        assert json.dumps([each.certificate for each in verification.verify(store).faults]) != "[]"


def test_a_long_tail_says_how_much_it_leaves_out(store):
    write(store, range(12))
    assert seen(store) == ([], [7, 8, 9, 10, 11], 7)
    chain.seal(store)
    assert seen(store) == ([], [7, 8, 9, 10, 11], 7)


def test_a_batch_that_fails_is_added_again_whole(store):
    def fail(tx, batch):
        keep(tx, batch)
        raise KeyboardInterrupt

    write(store, range(4))
    with pytest.raises(KeyboardInterrupt):
        follower.advance(store, DerivedTable(SENTENCES.name, fail))
    follower.catch_up(store, SENTENCES)
    assert seen(store) == ([0, 1, 2, 3], [], 0)


def test_several_followers_add_nothing_twice(store_url):
    def follow(_):
        with Store.open(store_url) as own:
            follower.catch_up(own, SENTENCES)

    with Store.open(store_url) as store, ThreadPoolExecutor(3) as pool:
        write(store, range(60))
        list(pool.map(follow, range(3)))
        assert seen(store) == (list(range(60)), [], 0)


def test_a_damaged_certificate_is_passed_over(store):
    write(store, range(3))
    chain.seal(store)
    with store.write() as tx:
        tx.run(text("UPDATE cc2_certificates SET event = '{' WHERE position = 2"))
    follower.catch_up(store, SENTENCES)
    assert seen(store) == ([0, 2], [], 0)
