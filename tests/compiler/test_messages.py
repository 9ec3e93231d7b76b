"""Each case in messages/ is a bad program and what its author reads. `CC2_UPDATE_SNAPSHOTS=1` records that anew."""

import os
import re
from pathlib import Path

import pytest

from cc2.compiler.pipeline import analyze
from cc2.compiler.rendering import render_diagnostics
from cc2.compiler.source import Source

FEATURES = sorted((Path(__file__).parent / "messages").glob("*.txt"))
CASE = re.compile(r"^=== (.*?)\n(.*?)^---\n(.*?)(?=^=== |\Z)", re.MULTILINE | re.DOTALL)


def message_for(text, feature):
    compilation = analyze([Source("app.json" if feature.stem.endswith("json") else "app.cc2", text)])
    assert compilation.diagnostics, f"nothing was said of:\n{text}"
    assert all(found.span and found.hint for found in compilation.diagnostics)
    assert compilation.ok == all(found.severity == "warning" for found in compilation.diagnostics)
    return render_diagnostics(compilation.diagnostics, compilation.sources)


@pytest.mark.parametrize("feature", FEATURES, ids=lambda path: path.stem)
def test_messages(feature):
    snapshot = feature.read_text("utf-8")
    current = "\n".join(
        f"=== {title}\n{text}---\n{message_for(text, feature)}\n" for title, text, _ in CASE.findall(snapshot)
    )
    if os.environ.get("CC2_UPDATE_SNAPSHOTS"):
        feature.write_text(current, "utf-8")
    else:
        assert current == snapshot
