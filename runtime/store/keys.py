"""The store's encryption key, and where a process finds it. The key is never in the database."""

import base64
import hashlib
import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from cc2.errors import Refused

from .private_files import create_folder

KEY_VARIABLE = "CC2_KEY"
# Appended to a SQLite store's path, it names the file that holds the store's key.
KEY_SUFFIX = ".key"
# Begins every encrypted text, and no JSON. It is a stored format, as are the cipher and the derivation below.
ENCRYPTED = "cc2-aes256gcm:"

_NONCE_BYTES = 12


class KeyUnavailable(Refused):
    """This process lacks the key with which the data was encrypted."""


class Key:
    """An encryption key. It derives one subkey from `material` for AES-256-GCM, and another for HMAC-SHA-256."""

    def __init__(self, material: bytes) -> None:
        # Imported here, as most commands never meet a key.
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        self._cipher = AESGCM(hmac.digest(material, b"cipher", "sha256"))
        self._digest_key = hmac.digest(material, b"digests", "sha256")
        self.fingerprint = hmac.digest(material, b"fingerprint", "sha256").hex()[:16]
        self.salt = hmac.digest(material, b"salt", "sha256").hex()

    def digest(self, text: str) -> str:
        """A keyed digest. Without the key, a guess at the text cannot be checked against it."""
        return hmac.digest(self._digest_key, text.encode(errors="surrogatepass"), "sha256").hex()

    def encrypt(self, data: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, data, None)

    def decrypt(self, data: bytes) -> bytes:
        from cryptography.exceptions import InvalidTag

        try:
            return self._cipher.decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise KeyUnavailable(
                f"stored data is damaged, or was encrypted under another key: set {KEY_VARIABLE} to that key"
            ) from None

    def encrypt_text(self, text: str) -> str:
        return f"{ENCRYPTED}{self.fingerprint}:{base64.b64encode(self.encrypt(text.encode())).decode()}"

    def decrypt_text(self, text: str) -> str:
        return self.decrypt(base64.b64decode(text.rpartition(":")[2])).decode()


class KeySource:
    """Where a store's key is read from: `CC2_KEY` if it is set, and otherwise a private file.

    Both hold the same text, so one can replace the other.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._found: dict[str, Key] = {}

    @property
    def origin(self) -> str:
        return KEY_VARIABLE if _from_environment() else str(self._path)

    def find(self) -> Key | None:
        """Reads the key each time, so that a key file can be restored under a running process."""
        try:
            text = _from_environment() or self._path.read_text("utf-8-sig").strip()
        except FileNotFoundError:
            return None
        except (OSError, UnicodeError) as error:
            raise KeyUnavailable(f"the key file cannot be read ({error}); mend it, or set {KEY_VARIABLE}") from None
        if not text:
            raise KeyUnavailable(f"the key file {self._path} is empty; restore it, or set {KEY_VARIABLE}")
        key = _derived(text)
        self._found[key.fingerprint] = key
        return key

    def decrypted(self, text: str) -> str | None:
        """What `Key.encrypt_text` was given, or None if this process lacks that key. A run keeps the one it found."""
        fingerprint = text.split(":", 2)[1]
        if fingerprint not in self._found:
            with suppress(KeyUnavailable):
                self.find()
        return key.decrypt_text(text) if (key := self._found.get(fingerprint)) else None

    def find_or_make(self) -> Key:
        while (key := self.find()) is None:
            try:
                self._make_file()
            except OSError as error:
                raise KeyUnavailable(
                    f"secrets need a key, and {self._path} cannot be made ({error.strerror}); set {KEY_VARIABLE}"
                ) from None
        return key

    def _make_file(self) -> None:
        """Creates the key file atomically. If several processes try at once, the first wins."""
        folder = self._path.parent
        create_folder(folder)
        # A temporary file is readable by its owner alone.
        with tempfile.NamedTemporaryFile("w", dir=folder, prefix=".cc2-key-") as draft:
            print(secrets.token_urlsafe(32), file=draft, flush=True)
            os.fsync(draft.fileno())
            with suppress(FileExistsError):
                os.link(draft.name, self._path.resolve())
        if os.name == "posix":
            # The file must outlast a power cut if what it encrypts does.
            descriptor = os.open(folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


class TemporaryKey:
    """The key of a store in memory, which ends with the store."""

    origin = "memory"

    @cached_property
    def _key(self) -> Key:
        return Key(os.urandom(32))

    def find(self) -> Key:
        return self._key

    find_or_make = find

    def decrypted(self, text: str) -> str:
        return self._key.decrypt_text(text)


def user_keys() -> KeySource:
    """The key in the user's config folder, for a store that has no file to keep a key beside."""
    folder = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return KeySource(Path(os.path.expanduser(folder), "cc2", "key"))  # noqa: PTH111 (a user may have no home)


def _from_environment() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


@lru_cache(maxsize=16)
def _derived(text: str) -> Key:
    # Slow on purpose, since somebody will set the variable to a phrase.
    return Key(hashlib.scrypt(text.encode(errors="surrogateescape"), salt=b"cc2 key", n=2**14, r=8, p=1, dklen=32))
