import json
import math

import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from cc2.arith import hashchain
from cc2.errors import NotFound
from cc2.runtime.store.audit import canonical, certificates, chain, searching
from cc2.runtime.store.audit import verification as audit
from cc2.runtime.store.audit.certificates import CertificateFilter
from cc2.runtime.store.schema import CERTIFICATES_KEPT_IN_MEMORY
from cc2.runtime.store.store import Store

any_text = st.text(st.characters(exclude_categories=()), max_size=5) | st.sampled_from(["$float", "$pairs", "\0"])
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=10,
)


def issue(tx, **given):
    return certificates.append(tx, **{"kind": "call", "outcome": "allow", "sentence": "It is allowed."} | given)


@given(any_json)
def test_any_json_is_written_as_rfc_8785_would_and_read_back(value):
    text = canonical.dumps(canonical.portable(value))
    assert text.encode() == rfc8785.dumps(json.loads(text))
    assert canonical.restored(json.loads(text)) == value


def test_awkward_values_are_stored_and_verify(store):
    awkward = {"big": 10**5000, "nul": "a\0b", "half": "\ud800", "inf": -math.inf, "é😀": 1e-9, "$text": "x"}
    name = "a\0\udc80é" * 2000
    with store.write() as tx:
        issued = issue(tx, data={"args": awkward, "nan": math.nan}, agent=name, rule=name, sentence="\ud800")
    with store.read() as tx:
        (found,) = certificates.search(tx, CertificateFilter(agent=name, rule=name))
    assert (found.id, found.data["args"], found.data["agent"]) == (issued.id, awkward, name)
    assert math.isnan(found.data["nan"])
    assert found.digest == hashchain.digest(found.event)
    assert audit.verify(store).ok


def test_search_filters_and_pages_newest_first(store):
    with store.write() as tx:
        ids = [
            issue(tx, agent=f"a{n % 2}", outcome="deny" if n % 3 == 0 else "allow", run=f"r{n // 6}", time=100 + n).id
            for n in range(12)
        ]

    def found(*, before=None, limit=50, containing=None, **wanted):
        with store.read() as tx:
            return [
                ids.index(c.id)
                for c in searching.find(
                    tx, CertificateFilter(**wanted), text=containing, before=before, limit=limit
                ).certificates
            ]

    assert found(agent="a0", outcome="deny") == [6, 0]
    assert found(run="r1", limit=4) == [11, 10, 9, 8]
    assert found(run="r1", before=ids[8]) == [7, 6]
    assert found(since=103, until=105) == [4, 3]
    assert found(since=-5, until=1e30, limit=1) == [11]
    assert found(containing="IS ALLOWED", limit=1) == [11]
    assert found(containing="is%allowed") == found(generation=10**30) == []
    assert found(kind="publish") == found(rule="' OR 1=1 --") == []


def test_an_unknown_id_is_not_found(store):
    with store.read() as tx, pytest.raises(NotFound):
        certificates.get(tx, "no\0such")


def test_a_store_in_memory_keeps_only_its_latest_certificates():
    with Store.in_memory() as store:
        with store.write() as tx:
            for _ in range(CERTIFICATES_KEPT_IN_MEMORY + 500):
                issue(tx)
        verification = audit.verify(store)
    assert verification.ok
    assert CERTIFICATES_KEPT_IN_MEMORY <= verification.checked <= CERTIFICATES_KEPT_IN_MEMORY + 100


def test_on_postgresql_a_certificate_waits_for_no_other(postgres_url):
    with Store.open(postgres_url, lock_timeout=1) as store:
        with store.write() as slow:
            issue(slow, run="slow")
            with store.write() as quick:
                issue(quick, run="quick")
            chain.seal(store)
        with store.read() as tx:
            state = chain.state(tx)
        assert (state.length, state.unsealed) == (1, 1)
        verification = audit.verify(store, head=state.head)
    assert (verification.ok, verification.checked) == (True, 2)


def test_what_is_not_json_is_never_written_as_canonical():
    with pytest.raises(ValueError, match="Out of range"):
        canonical.dumps({"amount": float("nan")})
