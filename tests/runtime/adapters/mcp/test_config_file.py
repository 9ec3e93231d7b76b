"""The reader of `mcpServers` files."""

import pytest

from cc2.errors import BadInput
from cc2.runtime.adapters.mcp.config_file import servers_in_file


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ACME_TOKEN", "s3cret")

    def servers(content):
        (tmp_path / "mcp.json").write_bytes(content.encode() if isinstance(content, str) else content)
        return servers_in_file(tmp_path / "mcp.json")

    return servers


def test_a_file_as_clients_and_people_write_it(read, caplog):
    text = """\ufeff{
      "theme": "dark", // of the client
      "mcpServers": {
        "files": {"command": "npx", "args": ["/cafe\u0301", 1.10, "${ROOT:-/srv}",], "env": {"DEBUG": true},
                  "cwd": null, "autoApprove": ["all"], "prefix": "f"},
        "off": {"disabled": true, "command": "${UNSET}"},
        "far": {"type": "http", "serverUrl": "https://mcp.example/", "args": [],
                "headers": {"Authorization": "Bearer ${env:ACME_TOKEN}"}},
      },
    }""".replace("\n", "\r\n")
    files, far = read(text)
    assert (files.prefix, files.server.args, files.server.env) == (
        "f_",
        ["/cafe\u0301", "1.10", "/srv"],
        {"DEBUG": "true"},
    )
    assert (far.server.url, far.server.headers) == ("https://mcp.example/", {"Authorization": "Bearer s3cret"})
    assert 'ignores autoApprove of the server "files"' in caplog.text


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "1:1: malformed JSON"),
        ("[]", "must be a JSON object"),
        ('{"git": {"command": "x"}}', "one list of servers"),
        ('{"mcpServers": {}}', "no server that is enabled"),
        ('{"mcpServers": {"a": {"command": "x"},\n"a": {"command": "y"}}}', "2:1: .*given twice"),
        ('{"mcpServers": {"a": {"comand": "x"}}}', "either a `command` or a `url`"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": "true"}}}', "`disabled` must be true or false"),
        ('{"mcpServers": {"a": {"command": "x", "args": "--key s3cret"}}}', "args: Input should be a valid list"),
        ('{"mcpServers": {"a": {"command": "C:\\Users\\x.exe"}}}', "for a backslash"),
        ('{"mcpServers": {"a": {"url": "mcp.example/?key=s3cret"}}}', "url: String should match"),
        ('{"mcpServers": {"a": {"url": "http://mcp.example:s3cret"}}}', "not a valid address"),
        ('{"mcpServers": {"a": {"command": "${UNSET}"}}}', "no variable UNSET"),
        ('{"mcpServers": {"a": {"command": "cc2", "args": ["gateway", "--config", "mcp.json"]}}}', "start itself"),
        ("{}".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_no_value(read, content, cause):
    with pytest.raises(BadInput, match=rf"mcp\.json.*{cause}") as refused:
        read(content)
    assert "s3cret" not in str(refused.value)
