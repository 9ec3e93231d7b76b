from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import text

from cc2.runtime.store import DerivedTable, Store, certificates, chain, follower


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
