"""What a search compares: a certificate's text in one case and form, and the terms that stand for it in the index.

The terms are a stored format. A release that changes them needs a migration that empties the index.
"""

import json
import struct
import unicodedata
import zlib
from collections.abc import Mapping
from contextlib import suppress

from ..repositories.text_index import FIRST_LABEL
from .certificates import Certificate

# Pages show neither JSON's escapes nor a message's backticks, and put a space after a key. Turkish has two i's.
_SAME = (("\\", ""), ("`", ""), ('": ', '":'), ("i\u0307", "i"), ("\u0131", "i"))
_COLUMNS = ("agent", "revision", "rule", "run", "kind", "generation")


def folded(text: str) -> str:
    """The same for any two texts that differ only in case or in Unicode normal form."""
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    for written, same in _SAME:
        text = text.replace(written, same)
    return text


def one_form(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def text_of(certificate: Certificate, user: str | None) -> str:
    """Its event, and what pages show beside that. `user` is that of its run."""
    pin = f"{certificate.agent}@{certificate.revision}" if certificate.revision else ""
    generation = f"gen_{certificate.generation!s:0>4}" if certificate.generation else ""
    return folded(f"{certificate.text}\n{certificate.digest}\n{pin}\n{generation}\n{_of_run(certificate, user) or ''}")


def people_of(certificate: Certificate, user: str | None) -> set[str]:
    """The user of its run, and the person who answered or acted."""
    people = [_of_run(certificate, user)]
    if '"reviewer":' in str(certificate.text):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            people.append(json.loads(certificate.text)["data"]["reviewer"])
    return {one_form(name) for name in people if isinstance(name, str)}


def filed_under(kind: str, outcome: str) -> str:
    """The outcome by which a certificate is found. A person's denial is stored as `refused`."""
    return "deny" if (kind, outcome) == ("answer", "refused") else outcome


def terms_of(certificate: Certificate, user: str | None) -> set[int]:
    columns = {name: getattr(certificate, name) for name in _COLUMNS}
    terms = labels(columns | {"outcome": filed_under(certificate.kind, certificate.outcome)})
    return terms.union(
        trigrams(text_of(certificate, user)), *(labels({"user": n}) for n in people_of(certificate, user))
    )


def labels(values: Mapping[str, object]) -> set[int]:
    """A term for each filter's value."""
    return {FIRST_LABEL + zlib.crc32(_utf8(f"{name}={value}")) for name, value in values.items() if value is not None}


def trigrams(text: str) -> set[int]:
    """Each three bytes in a row, as a number. By bytes, one Chinese character is enough to search for."""
    data = _utf8(text)
    count = max(len(data) - 2, 0)
    numbers = bytearray(4 * count)
    numbers[1::4], numbers[2::4], numbers[3::4] = data[:count], data[1 : count + 1], data[2:]
    return set(struct.unpack(f">{count}I", numbers))


def _of_run(certificate: Certificate, user: str | None) -> str | None:
    """An erased certificate is not found by its user, even while its run still names one."""
    if user is not None and '"cc2erased":' in str(certificate.text):
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            return None if certificate.erased else user
    return user


def _utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
