"""Erases certificates, in the same transaction as the certificate that lists them."""

import secrets
from collections.abc import Collection, Mapping
from typing import Any

from cc2.runtime.registry import history
from cc2.runtime.store import Certificate, Transaction, certificates, chain, hashing, remains, text_index, verification
from cc2.runtime.store.repositories.erasing import certificate_rows
from cc2.runtime.wording import age, counted

from .choosing import ErasureTarget


class ErasureCertifier:
    """Issues the certificates of one erasure. None of them says whose data it was. `first` is the id of the first."""

    def __init__(self, target: ErasureTarget, reason: str, reviewer: str) -> None:
        self._target = target
        self._signed = {"reason": target.left_out_of(reason), "reviewer": reviewer}
        # Never stored, so that nothing confirms a guess at the ids which it hides.
        self._salt = secrets.token_hex(16)
        self.first: str | None = None

    def begin(self, tx: Transaction, threads: int, runs: int, identifiers: Collection[str]) -> str:
        """Certifies that some threads are erased, and erases these of their certificates. Returns its own id."""
        target = self._target
        whose = {"thread": "", "age": f" unused for {age(target.seconds)}"}.get(target.by, f" of one {target.by}")
        sentence = f"the data of {counted(threads, 'thread')}{whose} is erased, with that of {counted(runs, 'run')}"
        return self._issue(tx, sentence, _read(tx, identifiers), {"threads": threads, "runs": runs})

    def erase_whole(self, tx: Transaction, identifiers: Collection[str]) -> None:
        """Passes over those that are erased already."""
        found = _read(tx, identifiers)
        edits = verification.edits_in(tx, found)
        if left := [each for each in found if each.id in edits or not each.erased]:
            self._issue(tx, f"the data of {counted(len(left), 'more certificate')} is erased", left, {})

    def erase_evidence(self, tx: Transaction, identifiers: Collection[str]) -> None:
        if left := [each for each in _read(tx, identifiers) if not verification.edited(each) and not each.erased_by]:
            sentence = f"the evidence of {counted(len(left), 'certificate')} is erased, as it quoted erased data"
            self._issue(tx, sentence, left, {}, whole=False)

    def _issue(
        self, tx: Transaction, sentence: str, found: list[Certificate], counts: Mapping[str, int], *, whole: bool = True
    ) -> str:
        now, edits, target = tx.now(), verification.edits_in(tx, found), self._target
        erasure = certificates.new_id(now)

        def left_of(each: Certificate) -> str:
            if each.id in edits:
                return remains.erased_unread(each, erasure)
            if not whole:
                return remains.erased_in_part(each, erasure)
            return remains.erased_whole(each, erasure, self._salt, tx.alias_key)

        texts = {each.id: left_of(each) for each in found}
        with text_index.rewriting(tx, [each.position for each in found]):
            certificate_rows.rewrite(tx, texts)
        # An erasure must not hide that a certificate had been tampered with, so it vouches for no such one.
        listed = {each: None if each in edits else hashing.digest(text) for each, text in texts.items()}
        data: dict[str, Any] = {"by": target.by, **counts, **self._signed, "erased": listed}
        data |= {"older_than": target.seconds} if target.by == "age" else {}
        sentence += history.attribution(**self._signed)
        certificates.append(
            tx, time=now, identifier=erasure, kind=target.kind, outcome="erased", sentence=sentence, data=data
        )
        self.first = self.first or erasure
        return erasure


def _read(tx: Transaction, identifiers: Collection[str]) -> list[Certificate]:
    # Sealing would change their rows and positions meanwhile.
    tx.lock(chain.LOCK)
    return [Certificate(*row) for row in certificate_rows.with_ids(tx, identifiers)]
