"""An erasure leaves the chain as it was, and is no cover for tampering."""

import hashlib
import json

import pytest

from cc2.errors import Refused
from cc2.runtime.store import CertificateFilter, certificates, export, verification, verify
from tests.support.erasing import database, held
from tests.support.till import agent, pay


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


def canonical(event):
    return json.dumps(event, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def check_offline(events):
    """As docs/certificates.md has it. Returns the head, and how many events were erased."""
    link, listed = "0" * 64, {each["id"]: each["data"].get("erased", {}) for each in events}
    for event in events:
        digest = sha256(canonical({k: v for k, v in event.items() if k not in ADDED}))
        assert digest == (listed[event["cc2erased"]][event["id"]] if "cc2erased" in event else event["cc2digest"])
        link = sha256(link + event["cc2digest"])
        assert link == event["cc2link"]
    return link, sum("cc2erased" in each for each in events)


ADDED = ("cc2position", "cc2digest", "cc2link", "cc2plan")


def calls(till):
    with till.store.read() as tx:
        return certificates.search(tx, CertificateFilter(kind="call"))[::-1]


def overwrite(store_url, identifier, event):
    mark = "%s" if store_url.startswith("postgresql") else "?"
    with database(store_url) as connection:
        connection.execute(f"UPDATE cc2_certificates SET event = {mark} WHERE id = {mark}", [event, identifier])


@pytest.fixture
async def filled(till):
    await till.publish_text(agent("hard args.amount < 100, on: :pay"))
    for user in ("ana", "bob"):
        await till.make(pay(f"Émile of {user}", 1), pay(f"Émile of {user}", 100), user_id=user)
    return till


async def test_an_export_verifies_offline_and_keeps_what_holds_no_data(filled, store_url):
    salt = calls(filled)[0].event["cc2salt"]
    await filled.erase(user_id="ana")

    assert check_offline(list(export(filled.store))) == (verify(filled.store).head, 2)
    denied = calls(filled)[1]
    assert denied.sentence == "a call of pay was denied; its data was erased"
    assert (denied.erased, denied.data["rules"][0]["text"]) == (True, calls(filled)[3].data["rules"][0]["text"])
    assert len(salt) == 32
    assert not held(store_url, salt)


async def test_an_export_that_meets_an_erasure_goes_on_to_its_certificate(filled, monkeypatch):
    monkeypatch.setattr(verification, "_BATCH", 1)
    exporting = export(filled.store)
    events = [next(exporting)]
    await filled.erase(user_id="bob", rewrite=False)

    assert check_offline([*events, *exporting]) == (verify(filled.store).head, 2)


async def test_blanking_one_or_editing_what_remains_is_found(filled, store_url):
    erasure = (await filled.erase(user_id="ana")).certificate
    erased, _, whole, _ = calls(filled)
    with filled.store.read() as tx:
        listing = certificates.get(tx, erasure)
    blank = whole.event | {"data": erased.event["data"] | {"run": whole.run}}
    forged = canonical(blank | {"cc2erased": erasure})
    also_listed = listing.event["data"] | {"erased": listing.data["erased"] | {whole.id: sha256(forged)}}

    for edits in (
        {whole: canonical(blank)},
        {whole: ""},
        {whole: forged},
        {whole: canonical(blank | {"cc2erased": "cert_0"})},
        {whole: canonical(blank | {"cc2erased": whole.id})},
        {whole: forged, listing: canonical(listing.event | {"data": also_listed})},
        {whole: forged, listing: canonical(listing.event | {"data": also_listed, "cc2erased": erasure})},
        {erased: erased.text.replace('"tool":"pay"', '"tool":"note"')},
    ):
        for certificate, event in edits.items():
            overwrite(store_url, certificate.id, event)
        assert {each.id for each in edits} <= {fault.certificate for fault in verify(filled.store).faults}
        with pytest.raises(Refused, match="was edited"):
            list(export(filled.store))
        for certificate in edits:
            overwrite(store_url, certificate.id, certificate.text)
        assert verify(filled.store).ok

    with database(store_url) as connection:
        connection.execute(f"DELETE FROM cc2_certificates WHERE id = '{erasure}'")
    assert "no certificate of an erasure covers it" in verify(filled.store).faults[0].message


@pytest.mark.parametrize("edit", [lambda text: text.replace('"amount":1', '"amount":2'), lambda text: text[:-9]])
async def test_an_erasure_takes_an_edited_certificates_data_and_does_not_hide_the_edit(filled, store_url, edit):
    edited = calls(filled)[0]
    overwrite(store_url, edited.id, edit(edited.text))

    await filled.erase(user_id="ana")

    assert not held(store_url, "of ana")
    assert [fault.certificate for fault in verify(filled.store).faults] == [edited.id]
