"""The official Python and TypeScript clients, through the gateway, to MCP's own servers."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

from tests.support.gateways import GATEWAY, GatewayProcess, stdio_gateway, text_of, tool_names
from tests.support.mcp_servers import NPM_PROGRAMS, npm_program

EXAMPLE = Path(__file__).parents[5] / "examples" / "coding_agent"
GIT_SERVER = str(Path(sys.executable).with_name("mcp-server-git"))
EVERYTHING = """
agent :clerk do
  view tools: [:echo, :"get-sum", :"get-tiny-image", :"get-structured-content", :"trigger-long-running-operation"]
  govern do
    hard args.a < 10, on: :"get-sum", message: "Only small sums."
  end
end
"""
CALLS = [
    {"name": "echo", "arguments": {"message": "héllo"}},
    {"name": "get-tiny-image", "arguments": {}},
    {"name": "get-structured-content", "arguments": {"location": "Chicago"}},
    {"name": "trigger-long-running-operation", "arguments": {"duration": 0.2, "steps": 2}},
    {"name": "get-sum", "arguments": {"a": 11, "b": 1}},
]


def typescript_client(**plan):
    ran = subprocess.run(["node", NPM_PROGRAMS / "client.js", json.dumps(plan)], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return json.loads(ran.stdout)


async def python_client(client):
    progress = []

    async def note(done, *_):
        progress.append(done)

    def on_the_wire(model):
        return model.model_dump(mode="json", by_alias=True, exclude_none=True)

    async with client as connected:
        tools = list(map(on_the_wire, (await connected.list_tools()).tools))
        results = [on_the_wire(await connected.call_tool(**call, progress_callback=note)) for call in CALLS]
        return {"version": connected.protocol_version, "tools": tools, "results": results, "progress": progress}


async def test_each_client_sees_through_the_gateway_what_it_would_see_without_it(office):
    everything = npm_program("mcp-server-everything")
    office.publish(EVERYTHING)
    direct = await python_client(Client(StdioServerParameters(command=everything)))
    arguments, key = ["--agent", "clerk", "--", everything], office.key("ana")
    command = [*GATEWAY, "--store", office.store, *arguments]

    with GatewayProcess(office.folder, office.store, {"everything": {"command": everything}}) as gateway:
        over_http = {"url": gateway.url, "key": key, "calls": CALLS}
        seen = [
            ("2026-07-28", await python_client(gateway.client(key))),
            ("2025-11-25", await python_client(gateway.client(key, mode="legacy"))),
            ("2026-07-28", typescript_client(sdk="2", mode="auto", **over_http)),
            ("2025-11-25", typescript_client(sdk="2", mode="legacy", **over_http)),
            (None, typescript_client(sdk="1", **over_http)),
            ("2026-07-28", await python_client(stdio_gateway(office.store, *arguments))),
            ("2026-07-28", typescript_client(sdk="2", mode="auto", command=command, calls=CALLS)),
            (None, typescript_client(sdk="1", command=command, calls=CALLS)),
        ]

    def without(items, *names):
        return [{name: part for name, part in item.items() if name not in names} for item in items]

    # The newer protocol has no `execution`, and adds the other three to a result.
    offered = without([tool for tool in direct["tools"] if tool["name"] in EVERYTHING], "execution")
    envelope = ("_meta", "resultType", "isError")
    assert len(offered) == 5
    for version, each in seen:
        *results, denial = each["results"]
        assert (each.get("version"), each["progress"]) == (version, [1, 2])
        assert without(each["tools"], "execution") == offered
        assert without(results, *envelope) == without(direct["results"][:-1], *envelope)
        assert denial["isError"]
        assert "Only small sums." in denial["content"][0]["text"]


async def test_resources_and_prompts_are_offered_only_under_their_flags(office):
    servers = {"unruly": office.server.entry, "all": {"command": npm_program("mcp-server-everything"), "prefix": "e"}}
    async with office.client(servers) as client:
        assert (client.server_capabilities.resources, client.server_capabilities.prompts) == (None, None)
        for request in (client.list_resources, client.list_prompts, lambda: client.read_resource("demo://x")):
            with pytest.raises(MCPError, match="Method not found"):
                await request()

    async with office.client(servers, resources=True, prompts=True) as client:
        first, *_ = (await client.list_resources()).resources
        assert (await client.read_resource(first.uri)).contents[0].text
        assert "Resource 3" in (await client.read_resource("demo://resource/dynamic/text/3")).contents[0].text
        assert "e_args-prompt" in [prompt.name for prompt in (await client.list_prompts()).prompts]
        assert "Oslo" in (await client.get_prompt("e_args-prompt", {"city": "Oslo"})).messages[0].content.text
        prompt = types.PromptReference(name="e_completable-prompt")
        assert (await client.complete(prompt, {"name": "department", "value": "En"})).completion.values == [
            "Engineering"
        ]
        with pytest.raises(MCPError, match="No server lists"):
            await client.read_resource("other://x")
        office.cc2("revoke", "clerk")
        with pytest.raises(MCPError, match="revoked"):
            await client.read_resource(first.uri)


async def test_the_coding_agent_commits_what_it_has_read_in_its_folder_and_resets_with_a_person(office, cc2):
    project, programs = office.folder / "project", Path(npm_program("mcp-server-filesystem")).parent

    def git(*arguments):
        return subprocess.check_output(["git", "-C", project, *arguments], text=True)

    project.mkdir()
    git("init", "--quiet")
    git("-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "--allow-empty", "-m", "First")
    assert cc2("check", "--strict", EXAMPLE).code == cc2("test", EXAMPLE).code == 0
    program, servers = (
        (EXAMPLE / name).read_text().replace("/srv/project", str(project)) for name in ("coder.cc2", "mcp.json")
    )
    office.publish(program)
    (config := office.folder / "mcp.json").write_text(servers)
    path = os.pathsep.join([str(programs), str(Path(GIT_SERVER).parent), os.environ["PATH"]])

    options = ("--agent", "coder", "--config", config, "--wait", "0")
    async with stdio_gateway(office.store, *options, env={"PATH": path}, mode="legacy") as client:

        async def refusal(tool, **arguments):
            result = await client.call_tool(tool, arguments | ({"repo_path": str(project)} if "git" in tool else {}))
            return text_of(result) if result.is_error else ""

        assert len(await tool_names(client)) == 10
        assert not await refusal("write_file", path=f"{project}/a.txt", content="a")
        for outside in ("../b.txt", ".git/hooks/pre-commit", "x\n/../.git/config", ".GIT/config"):
            assert "inside the project" in await refusal("write_file", path=f"{project}/{outside}", content="")
        assert not await refusal("git_diff_staged")
        assert not await refusal("git_add", files=["a.txt"])
        assert "Read what is staged" in await refusal("git_commit", message="Unread")
        assert not await refusal("git_diff_staged")
        assert not await refusal("git_commit", message="Read")

        (project / "c.txt").touch()
        git("add", "c.txt")
        assert "waits for a person" in await refusal("git_reset")
        assert git("status", "--short") == "A  c.txt\n"
        office.cc2("approve", *office.open_calls())
        assert not await refusal("git_reset")
    assert (git("log", "--format=%s"), git("status", "--short")) == ("Read\nFirst\n", "?? c.txt\n")


@pytest.mark.parametrize("name", ["git", "filesystem", "everything"])
def test_the_first_program_for_a_real_server_checks(cc2, tmp_path, name):
    command = (
        [GIT_SERVER] if name == "git" else [npm_program(f"mcp-server-{name}"), *[tmp_path] * (name == "filesystem")]
    )
    assert cc2("init", tmp_path, "--from-mcp", "--", *command).code == 0
    assert cc2("check", "--strict", tmp_path).code == cc2("fmt", "--check", tmp_path).code == 0
    assert "escalate when: true" in (tmp_path / "agents.cc2").read_text()
