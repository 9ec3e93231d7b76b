"""Replaces a file atomically."""

import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from cc2.errors import BadInput


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Writes beside the file and renames, so that a failure leaves the old one whole. Its mode and links are kept."""
    try:
        if path.exists() and not path.is_file():
            # A pipe or a device, which a rename would do away with.
            _write(path, chunks)
            return
        target = path.resolve()
        with tempfile.TemporaryDirectory(prefix=".cc2-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            _write(draft, chunks)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise BadInput(f"{path} cannot be written: {error.strerror}") from None


def _write(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
