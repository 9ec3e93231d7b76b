"""Reads the conformance data that lies beside the repository."""

import json
from pathlib import Path
from typing import Any

import pytest

CONFORMANCE: Path = Path(__file__).resolve().parents[3] / "shared" / "conformance"


def cases(relative_path: str) -> list[dict[str, Any]]:
    """The records of one JSON Lines file. Skips the calling test or module when it is absent."""
    path = CONFORMANCE / relative_path
    if not path.is_file():
        pytest.skip(f"no conformance data at {path}", allow_module_level=True)
    with path.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]
