"""A certificate's page says what `cc2 audit verify --replay` says of it."""

import shutil

from playwright.sync_api import expect

from cc2.runtime.store.audit import certificates, searching
from cc2.runtime.store.store import Store
from tests.production.stored.commit_39ba5fd.writing import ARCHIVE
from tests.webapp.servers import Server


def test_a_page_tells_a_corrected_verdict_from_one_that_replays_and_one_that_does_not(open_dashboard, tmp_path):
    shutil.unpack_archive(ARCHIVE, tmp_path)
    with Store.open(tmp_path / "store.db") as store, store.write() as tx:
        negative, proof, sound = (
            searching.find(tx, certificates.CertificateFilter(kind=kind), text=text, limit=9).certificates[0]
            for kind, text in (("call", "amount: -2000"), ("proof", "billing@1"), ("call", "amount: 800"))
        )
        forged = certificates.append(tx, kind="call", outcome="allow", sentence="It is allowed.", data=negative.data)
    with Server(tmp_path / "store.db") as server:
        page = open_dashboard(server)
        for certificate, words in ((negative, "Corrected."), (proof, "fails compose"), (forged, "does not replay")):
            page.goto(f"/certificates/{certificate.id}")
            expect(page.locator("#replay")).to_contain_text(words)
        page.goto(f"/certificates/{sound.id}")
        expect(page.get_by_text("replayed and confirmed")).to_be_visible()
        assert server.api.get(f"/api/certificates/{negative.id}").json()["replay"]["result"] == "corrected"
