"""The real server process, driven by pytest-lsp's client."""

import asyncio
import sys

import pytest
from lsprotocol import types
from pytest_lsp import client_capabilities, make_test_lsp_client

FACTS = "fact [:found, :paid]\nrule :safe, implies(paid(), found())\n"
AGENT = """agent :desk do
  capability :lookup, sets: [:found]
  capability :refund, args: [amount: :number], requires: found(), sets: [:paid]
  govern do
    floor entrench(safe())
    hard args.amount < 10, on: [:refund]
  end
end
"""


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder = client, folder
        self.uri = (folder / "désk.cc2").as_uri()
        self.document = types.TextDocumentIdentifier(self.uri)
        self.version = 0

    def open(self, text):
        item = types.TextDocumentItem(self.uri, "cc2", 0, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    def type(self, text):
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def diagnostics(self, count, uri=None):
        async with asyncio.timeout(30):
            while (found := self.client.diagnostics.get(uri or self.uri)) is None or len(found) != count:
                await asyncio.sleep(0.01)
        return found

    async def hover(self, line, character):
        params = types.HoverParams(self.document, types.Position(line, character))
        return (await self.client.text_document_hover_async(params)).contents.value

    async def complete(self, text):
        """At the `|` of the text."""
        before = text[: text.index("|")].split("\n")
        self.type(text.replace("|", "", 1))
        params = types.CompletionParams(self.document, types.Position(len(before) - 1, len(before[-1])))
        return {item.label: item for item in await self.client.text_document_completion_async(params)}


@pytest.fixture
async def editor(tmp_path):
    (tmp_path / "facts.cc2").write_text(FACTS)
    client = make_test_lsp_client()
    await client.start_io(sys.executable, "-m", "cc2", "lsp")
    folders = [types.WorkspaceFolder(tmp_path.as_uri(), "project")]
    await client.initialize_session(
        types.InitializeParams(client_capabilities("visual-studio-code"), workspace_folders=folders)
    )
    yield Editor(client, tmp_path)
    await client.shutdown_session()
    await client.stop()


async def test_diagnostics_follow_edits_across_files_and_include_proofs(editor):
    editor.open(AGENT.replace("args.amount < 10", '"😀" == user and fond()'))
    (typo,) = await editor.diagnostics(1)
    assert "found" in typo.message
    assert typo.range.start == types.Position(5, len('    hard "😀" == user and ') + 1)

    editor.type(AGENT)
    await editor.diagnostics(0)

    editor.type(AGENT + "fact :paid\n")
    (duplicate,) = await editor.diagnostics(1, (editor.folder / "facts.cc2").as_uri())
    assert duplicate.related_information[0].location.uri == editor.uri

    editor.type(AGENT + "fact :never_set\ncoalition :team, agents: [:desk] do\n  ensure never_set()\nend\n")
    (refusal,) = await editor.diagnostics(1)
    assert (refusal.range.start.line, "ensure" in refusal.message) == (10, True)
    await editor.diagnostics(0, (editor.folder / "facts.cc2").as_uri())


async def test_hover_and_definition(editor):
    editor.open(AGENT)
    await editor.diagnostics(0)
    floor = await editor.hover(4, 6)
    assert "`entrench`, on the reflexive rung" in floor
    assert "floor entrench(implies(paid(), found()))" in floor
    assert "consume gate" in await editor.hover(2, 50)
    assert "rule :safe, implies(paid(), found())" in await editor.hover(4, 20)

    params = types.DefinitionParams(editor.document, types.Position(4, 20))
    location = await editor.client.text_document_definition_async(params)
    assert (location.uri, location.range.start) == ((editor.folder / "facts.cc2").as_uri(), types.Position(1, 5))


async def test_a_selection_is_completed_and_explained(editor):
    editor.open(AGENT.replace("args.amount < 10", "called(:lookup, within: 5)"))
    await editor.diagnostics(0)
    assert "Whether a selected call returned" in await editor.hover(5, 11)
    assert "`within:` keeps the calls that began" in await editor.hover(5, 27)

    async def after(typed):
        return set(await editor.complete(AGENT.replace("args.amount < 10, on: [:refund]", f"{typed}|")))

    assert await after("called(:") == {":any", ":lookup", ":refund"}
    assert await after("total(:refund, :amount, ") == {"where:", "within:", "across:", "signed:"}
    assert await after("last([:lookup, :refund], within: hours(1), ") == {"where:", "across:"}
    assert await after("called(:refund, within: 5, across: :") == {":threads"}
    for typed in ("called(:refund, where: it.", "called(:refund, where: abs(it.", "first(:refund, within: days(1))."):
        assert {"args", "result", "at"} <= await after(typed)
    assert "at" not in await after("called(:refund, where: true) and all(args.items, it.")


async def test_completion_knows_where_it_is(editor):
    editor.open(AGENT)
    clause = "hard args.amount < 10, on: [:refund]"
    assert set(await editor.complete(AGENT.replace(clause, "es|"))) >= {"escalate", "budget"}
    assert "capability" not in await editor.complete(AGENT.replace(clause, "|"))
    assert set(await editor.complete(AGENT.replace(clause, "hard not |"))) >= {"paid()", "safe()", "calls", "args"}
    assert "at_start" in await editor.complete(AGENT.replace(clause, "shield at|"))
    tools = await editor.complete(AGENT.replace(clause, "hard true,\n      on: [:re|"))
    assert set(tools) == {":lookup", ":refund"}
    assert tools[":refund"].text_edit.range.start == types.Position(6, 11)
    options = await editor.complete(AGENT.replace("sets: [:found]", "sets: [:found], |"))
    assert "cost:" in options
    assert "sets:" not in options
    assert set(await editor.complete(AGENT.replace("sets: [:found]", "clears: [:|"))) == {":found", ":paid"}
    assert not await editor.complete(AGENT.replace(clause, "# a note |"))


async def test_completion_knows_variables_parameters_and_branches(editor):
    editor.open(AGENT)
    clause, rule = "hard args.amount < 10, on: [:refund]", "rule cost(line, rate), line.price * rate\n"
    offered = await editor.complete(rule + AGENT.replace(clause, "hard any(a <- [1], a > 0) and all(b <- [1], 1 +\n|"))
    assert {"b", "email_domain", "now()"} <= set(offered) and not {"a", "line"} & set(offered)
    assert offered["cost"].detail == "cost(line, rate)"
    assert {"line", "rate"} <= set(await editor.complete(rule.replace("* rate", "* |") + AGENT))
    branches = await editor.complete(AGENT.replace(clause, "hard if(paid(), do: abs(1), |"))
    assert "else:" in branches and "do:" not in branches


async def test_completion_knows_modes_messages_and_the_lines_of_a_test(editor):
    editor.open(AGENT)
    assert "message:" in await editor.complete(AGENT.replace("on: [:refund]", "on: [:refund], |"))
    assert set(await editor.complete(AGENT.replace("  govern do", "  govern mode: :|\n  govern do"))) == {
        ":enforce",
        ":observe",
    }
    assert set(await editor.complete(AGENT + 'test "t" do\n  |\nend\n')) >= {"at", "wait", "thread", "say"}
    assert ":never" in await editor.complete(AGENT + 'test "t" do\n  expect :|\nend\n')
    assert "returns:" in await editor.complete(AGENT + 'test "t" do\n  expect :allow, :a, lookup(), |\nend\n')


async def test_formatting_leaves_a_broken_file_alone(editor):
    params = types.DocumentFormattingParams(editor.document, types.FormattingOptions(2, insert_spaces=True))
    editor.open(AGENT.replace("  ", "\t").replace("\n", "\r\n"))
    (edit,) = await editor.client.text_document_formatting_async(params)
    assert (edit.new_text, edit.range.end) == (AGENT, types.Position(8, 0))
    editor.type("agent :a do")
    assert await editor.client.text_document_formatting_async(params) is None
