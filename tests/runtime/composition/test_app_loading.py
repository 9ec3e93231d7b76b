import sys

import pytest

from cc2.cli.app_loading import load_app
from cc2.errors import BadInput


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "neighbour_of_app.py").write_text("VALUE = 7")
    (tmp_path / "my_app.py").write_text(
        "from neighbour_of_app import VALUE\n"
        "def plain(harness):\n    harness.provide('n', VALUE)\n"
        "async def waits(harness):\n    plain(harness)\n"
        "def fails(harness):\n    harness.redactor.add('hush-hush'); raise OSError('hush-hush')\n"
    )
    (tmp_path / "json.py").write_bytes(b"\xef\xbb\xbf# \xc3\xa9\r\nfrom my_app import plain\r\n")
    (tmp_path / "typo.py").write_text("def setup(:\n")
    yield
    for name in ("my_app", "neighbour_of_app", "cc2_app_json", "typo"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("reference", ["my_app:plain", "my_app.py:waits", "./json.py:plain"])
async def test_an_app_is_a_function_in_a_module_or_a_file(harness, reference):
    await load_app(harness, reference)
    assert (await harness.reconcile()).mounted == ("n",)
    assert hasattr(sys.modules["json"], "loads")


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("my_app", "write it as module:function"),
        ("absent:setup", "No module named 'absent'$"),
        ("absent.py:setup", "no file absent.py"),
        ("my_app:VALUE", "no function named VALUE"),
        ("typo.py:setup", r"SyntaxError.*typo.py, line 1\)$"),
        ("my_app:fails", r"OSError: \[redacted\] \(.*my_app.py line 7\)"),
    ],
)
async def test_a_bad_app_is_named_with_its_cause(harness, reference, cause):
    with pytest.raises(BadInput, match=cause):
        await load_app(harness, reference)
