import random
import unicodedata

import pytest
from sqlalchemy import text

from cc2.runtime.store import CertificateFilter, Store, certificates, chain, follower, searching, text_index
from cc2.runtime.store.repositories import text_index as index
from cc2.runtime.store.repositories.runs import RunRow, insert

WORDS = ["Émile", "ÖLMÜHLE", "Straße", "李明", "invoice", "A1", 'say "hi"', "50%_off", "C:\\temp", "two\nlines"]
RUNS = {f"run_{number:011x}{number * 0x1111:08x}": user for number, user in enumerate(["ana", "Zoë", None], 1)}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(searching, "UNINDEXED", 10)
    monkeypatch.setattr(index, "_BLOCK", 8)


def fill(store, count, seed=0):
    """Writes certificates, some of them dated out of order, and returns what each was made of."""
    chance, made = random.Random(seed), []
    with store.write() as tx:
        for run, user in RUNS.items():
            blank = dict.fromkeys(RunRow._fields, "") | dict.fromkeys(("live_thread", "lease_until", "ended_at"))
            numbers = dict.fromkeys(("generation", "epoch", "started_at", "updated_at"), 1)
            insert(tx, RunRow(**blank | numbers | {"ready": False, "input_whole": True, "id": run, "user_id": user}))
        for number in range(count):
            kind, outcome = chance.choice(
                [("call", "allow"), ("call", "deny"), ("answer", "refused"), ("proof", "refused")]
            )
            word = unicodedata.normalize(chance.choice(["NFC", "NFD"]), chance.choice(WORDS))
            about = {"agent": chance.choice("ab"), "revision": chance.choice("12"), "run": chance.choice(list(RUNS))}
            about |= {"kind": kind, "outcome": outcome, "time": seed * 1000 + number + chance.choice([0, 0, 30.5])}
            data = {"note": word, "reviewer": "ana"} if kind == "answer" else {"note": word}
            made.append({"id": certificates.append(tx, sentence="s", data=data, **about).id, **about, **data})
    return made


def found(store, words=None, user=None, limit=4, **wanted):
    ids, before = [], None
    while True:
        with store.read() as tx:
            page = searching.find(tx, CertificateFilter(**wanted), text=words, user=user, before=before, limit=limit)
        ids += [each.id for each in page.certificates]
        if (before := page.next) is None:
            return sorted(ids)


def is_denial(each):
    return each["outcome"] == "deny" or each["kind"] == "answer"


def says(word):
    return lambda each: unicodedata.normalize("NFC", each["note"]) == word


SEARCHES = [
    *(({"words": word}, says(word)) for word in WORDS if word != "A1"),
    ({"words": unicodedata.normalize("NFD", "émile")}, says("Émile")),
    ({"words": "mühl"}, says("ÖLMÜHLE")),
    ({"words": "STRASSE"}, says("Straße")),
    ({"words": "明"}, says("李明")),
    ({"words": "%_"}, says("50%_off")),
    ({"words": '"note": "A1"'}, says("A1")),
    ({"words": "two\\u000alines"}, says("two\nlines")),
    ({"words": "b@2"}, lambda each: (each["agent"], each["revision"]) == ("b", "2")),
    ({"words": "zoË"}, lambda each: RUNS[each["run"]] == "Zoë"),
    ({"outcome": "deny"}, is_denial),
    ({"outcome": "denied", "agent": "a@1"}, lambda e: is_denial(e) and (e["agent"], e["revision"]) == ("a", "1")),
    ({"outcome": "refused"}, lambda each: each["kind"] == "proof"),
    ({"outcome": "refused", "kind": "answer"}, lambda each: each["kind"] == "answer"),
    ({"outcome": "deny", "kind": "call"}, lambda each: each["outcome"] == "deny"),
    ({"run": "…00002222", "revision": "@2"}, lambda each: each["run"].endswith("2222") and each["revision"] == "2"),
    ({"user": "ana"}, lambda each: "ana" in (RUNS[each["run"]], each.get("reviewer"))),
    ({"user": "Zoe\u0308"}, lambda each: RUNS[each["run"]] == "Zoë"),
    ({"words": "note", "since": 40, "until": 55}, lambda each: 40 <= each["time"] < 55),
]


@pytest.mark.parametrize("indexed", [False, True])
def test_every_search_finds_its_matches_once_and_nothing_else(store, indexed):
    made = fill(store, 90)
    if indexed:
        follower.catch_up(store, text_index.TEXT_INDEX)
    made += fill(store, 4, seed=1)
    chain.seal(store)
    made += fill(store, 4, seed=2)
    for search, matches in SEARCHES:
        assert found(store, **search) == sorted(each["id"] for each in made if matches(each)) != [], search
    assert found(store, "invoices") == found(store, "invoice", agent="c") == []


def test_a_search_says_where_it_stopped_until_the_index_is_built(store_url, monkeypatch):
    monkeypatch.setattr(searching, "MAX_READ", 20)
    with Store.open(store_url) as store:
        with store.write() as tx:
            oldest = certificates.append(tx, time=0, kind="call", outcome="allow", sentence="A quokka").id
        fill(store, 200, seed=1)

        def first_page():
            with store.read() as tx:
                page = searching.find(tx, CertificateFilter(), text="quokka", limit=4)
            return [each.id for each in page.certificates], bool(page.stopped_at), page.unindexed

        assert first_page() == ([], True, 201)
        assert found(store, "quokka") == [oldest]
        follower.catch_up(store, text_index.TEXT_INDEX)
        assert first_page() == ([oldest], False, 0)


def test_postgresql_finds_matches_in_every_window(postgres_url):
    with Store.open(postgres_url) as store, store.write() as tx:
        index.add(tx, {position: {1, 2 + position % 2} for position in (1, 16_383, 16_384, 40_001, 90_001)})
        assert index.find(tx, {1, 3}, first=2, last=90_000, limit=5) == [40_001, 16_383]
        assert index.find(tx, {1}, first=1, last=99_000, limit=3) == [90_001, 40_001, 16_384]


@pytest.mark.parametrize("damaged", [False, True])
def test_rewriting_leaves_no_term_of_the_old_text(store_url, damaged):
    term = int.from_bytes(b"kka")
    with Store.open(store_url) as store:
        with store.write() as tx:
            certificates.append(tx, time=0, kind="call", outcome="allow", sentence="A quokka")
        fill(store, 60, seed=1)
        follower.catch_up(store, text_index.TEXT_INDEX)
        with store.write() as tx:
            assert index.find(tx, {term}, first=1, last=99, limit=9) == [1]
            if damaged:
                tx.run(text("UPDATE cc2_certificates SET event = '{' WHERE position = 1"))
            with text_index.rewriting(tx, [1, None]):
                tx.run(text("UPDATE cc2_certificates SET event = 'a wombat' WHERE position = 1"))
        text_index.compact(store)
        follower.catch_up(store, text_index.TEXT_INDEX)
        assert len(found(store, "wombat")) == 1
        with store.read() as tx:
            assert index.find(tx, {term}, first=1, last=99, limit=9) == []


def test_compacting_takes_removed_terms_out_of_sqlites_pages(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_MERGE_PAGES", 1)
    term = 987_654_321_987_654_321

    def in_pages():
        with store.read() as tx:
            # A page stores only what a term adds to the one before it.
            return str(term)[6:].encode() in b"".join(tx.values(text("SELECT block FROM cc2_text_index_data")))

    with Store.open(tmp_path / "store.db") as store:
        for position in range(1, 8):
            with store.write() as tx:
                index.add(tx, {position: {*range(3_000), *[term][: position == 1]}})
        with store.write() as tx:
            index.remove(tx, {1: {*range(3_000), term}})
        assert in_pages()
        text_index.compact(store)
        assert not in_pages()
