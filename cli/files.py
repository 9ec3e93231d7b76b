"""Replaces a file atomically."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cc2.errors import BadInput


def replace_file(path: Path, chunks: Iterable[bytes], *, private: bool = False) -> None:
    """Writes beside the file and renames, so that a failure leaves the old one whole.

    Its links are kept, and so is its mode, unless `private` makes it readable by its owner alone.
    """
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, which a rename would do away with.
            _write(path, chunks)
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".cc2-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            _write(draft, chunks)
            if private:
                draft.chmod(0o600)
            elif target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
