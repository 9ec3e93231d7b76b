import pytest
from sqlalchemy import text

from cc2.runtime.store import hashing
from cc2.runtime.store.audit import certificates, verification
from cc2.runtime.store.store import Store
from cc2.runtime.store.tables import CERTIFICATES


def fill(store, count=5):
    follows = None
    for number in range(count):
        with store.write() as tx:
            about = {"agent": "support", "revision": "1", "generation": 1, "run": "run_1", "rule": "cap"}
            issued = certificates.append(
                tx, kind="call", outcome="deny", sentence=f"No {number}.", follows=follows, **about
            )
            follows = issued.reference


def tamper(store, *statements, **parameters):
    with store.write() as tx:
        for statement in statements:
            tx.run(text(statement), **parameters)


@pytest.fixture
def sealed(store_url):
    with Store.open(store_url) as store:
        fill(store)
        assert verification.verify(store).ok
        yield store


def first_fault(store, **options):
    fault = verification.verify(store, **options).faults[0]
    return fault.position, fault.message


def test_an_edit_to_any_column_is_found(sealed):
    for column in (each for each in CERTIFICATES.c if each.name != "position"):
        with sealed.read() as tx:
            was = tx.value(text(f"SELECT {column.name} FROM cc2_certificates WHERE position = 3"))
        edit = f"UPDATE cc2_certificates SET {column.name} = :value WHERE position = 3"
        tamper(sealed, edit, value=was + ("x" if isinstance(was, str) else 1))
        assert first_fault(sealed)[0] == 3, column.name
        tamper(sealed, edit, value=was)
    assert verification.verify(sealed).ok


def test_an_edit_that_mends_its_own_digest_is_found(sealed):
    with sealed.read() as tx:
        event = tx.value(text("SELECT event FROM cc2_certificates WHERE position = 3")).replace("deny", "allow")
    edit = "UPDATE cc2_certificates SET event = :event, digest = :digest, outcome = 'allow' WHERE position = 3"
    tamper(sealed, edit, event=event, digest=hashing.digest(event))
    assert first_fault(sealed)[0] == 3


@pytest.mark.parametrize("position", [1, 3])
def test_a_removal_is_found(sealed, position):
    tamper(sealed, f"DELETE FROM cc2_certificates WHERE position = {position}")
    assert first_fault(sealed) == (position + 1, f"follows a gap: the certificate at position {position} was removed")


def test_a_reordering_is_found(sealed):
    moves = ((2, 99), (3, 2), (99, 3))
    tamper(sealed, *(f"UPDATE cc2_certificates SET position = {to} WHERE position = {at}" for at, to in moves))
    assert first_fault(sealed)[0] == 2


def test_a_certificate_moved_out_of_the_chain_is_found(sealed):
    tamper(sealed, "UPDATE cc2_certificates SET position = -1 WHERE position = 5")
    assert "no place in the chain" in first_fault(sealed)[1]


def test_a_cut_off_tail_is_found_with_an_earlier_head_even_after_more_is_written(sealed):
    head = verification.verify(sealed).head
    fill(sealed, 2)
    assert verification.verify(sealed, head=head).ok
    tamper(sealed, "DELETE FROM cc2_certificates WHERE position >= 5")
    fill(sealed, 4)
    assert verification.verify(sealed).ok
    assert "tail was cut off" in first_fault(sealed, head=head)[1]


def test_a_removal_before_sealing_is_found_through_the_thread(postgres_url):
    with Store.open(postgres_url) as store:
        fill(store)
        tamper(store, "DELETE FROM cc2_certificates WHERE event LIKE :said", said="%No 2.%")
        assert "in its thread, which was removed" in first_fault(store)[1]
