"""`cc2 init --from-mcp`."""

import pytest

from tests.support.gateways import config_file
from tests.support.mcp_servers import Unruly
from tests.support.programs import program

BREAKS = "\n", "\r", "\u2028", "\x85", "\x0b", "\x1b[2K", "\u202e"


def tool(name, read_only=None, description=None, /, **properties):
    schema = {"type": "object", "properties": properties, "$defs": {"Kind": {"type": "string"}}}
    listed = {"name": name, "inputSchema": schema, "description": description or ""}
    return listed | ({} if read_only is None else {"annotations": {"readOnlyHint": read_only}})


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_tool_is_a_capability_and_all_but_the_read_only_wait(cc2, tmp_path):
    nullable = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    tools = [
        tool("look", True, count=nullable, kind={"$ref": "#/$defs/Kind"}, tags={"type": ["array", "null"]}),
        tool("log-in", False, password={"type": "string", "format": "password"}, anything=True),
        tool("unmarked", value={"type": ["string", "number"]}, name={"type": "string"}),
    ]
    finished = cc2("init", "new", "--from-mcp", "--", *Unruly(tmp_path, tools=tools).command)

    assert "cc2 gateway --agent coder -- " in finished.out
    agent = program((tmp_path / "new/agents.cc2").read_text()).agents["coder"]
    assert {name: (each.args, each.repeatable) for name, each in agent.capabilities.items()} == {
        "look": ({"count": "number", "kind": "string", "tags": "list"}, True),
        "log-in": ({"password": "secret"}, False),
        "unmarked": (None, False),
    }
    assert sorted((clause.kind, *clause.on) for clause in agent.clauses) == [
        ("escalate", "log-in"),
        ("escalate", "unmarked"),
    ]
    assert cc2("check", "--strict", "new").code == cc2("fmt", "--check", "new").code == 0
    assert ".cc2/" in (tmp_path / "new/.gitignore").read_text()


def test_a_server_s_names_and_descriptions_stay_text(cc2, tmp_path):
    odd = [
        'a", view tools: :all #',
        "#{x}",
        "back\\",
        "end",
        "do",
        "true",
        "nil",
        "false",
        "not",
        "in",
        "and",
        "or",
        "fn",
        "_",
        "Up",
        "any",
        "prêt",
        "7up",
        "a b",
        "ok?",
        "ﬁ",
    ]
    unwritable = ["a\nview tools: :all", "e\u0301", "", "x" * 300, "emit_event", "twice", "twice", "\u202eevil"]
    description = "".join(f"{end}view tools: :all" for end in BREAKS) + " word" * 100_000
    tools = [tool(name, None, description, **{name: {"type": "string"}}) for name in odd + unwritable]
    finished = cc2("init", "--from-mcp", "--agent", 'my "own"', "--", *Unruly(tmp_path, tools=tools).command)

    assert finished.code == 0
    text = (tmp_path / "agents.cc2").read_bytes().decode()
    agent = program(text).agents['my "own"']
    assert {name: each.args for name, each in agent.capabilities.items()} == {name: {name: "string"} for name in odd}
    assert sorted(name for clause in agent.clauses for name in clause.on) == sorted(odd)
    assert not agent.composition.all_tools
    assert text.replace("\n", "").isprintable()
    assert len(text) < 20_000


def test_the_servers_of_a_file_are_read_with_their_prefixes(cc2, tmp_path):
    first, second = (Unruly(tmp_path, name, ["pay"]).entry for name in "ab")
    clash = cc2("init", "--from-mcp", "--config", config_file(tmp_path, {"a": first, "b": second}))
    assert (clash.code, "both have a tool named pay" in clash.err) == (1, True)

    cc2("init", "--from-mcp", "--config", config_file(tmp_path, {"a": first, "b": second | {"prefix": "b"}}))
    assert sorted(program((tmp_path / "agents.cc2").read_text()).agents["coder"].capabilities) == ["b_pay", "pay"]


def test_nothing_is_written_or_overwritten_when_it_cannot_be_done(cc2, tmp_path):
    failures = {
        "nothing to govern": ["--from-mcp", "--", *Unruly(tmp_path, tools=[]).command],
        "could not connect": ["--from-mcp", "--", "false"],
        "give either": ["--from-mcp"],
        "goes after `--`": ["npx", "server"],
        "need --from-mcp": ["--agent", "a"],
        "no / or @": ["--from-mcp", "--agent", "a/b", "--", "true"],
    }
    for cause, arguments in failures.items():
        assert cause in cc2("init", *arguments).err
    assert not (tmp_path / "agents.cc2").exists()

    (tmp_path / "agents.cc2").write_text("mine")
    assert "already has agents.cc2" in cc2("init", "--from-mcp", "--", *Unruly(tmp_path).command).err
    assert (tmp_path / "agents.cc2").read_text() == "mine"
