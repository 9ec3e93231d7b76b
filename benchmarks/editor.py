"""Diagnostics after an edit to one file of a hundred, through a real client, against a full `cc2 check`."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from lsprotocol import types
from pygls.lsp.client import LanguageClient

from cc2.compiler.pipeline import compile_program
from cc2.runtime.sources import read_sources

from .measure import CC2, report, run_process, seconds_per_call

FILES, AGENTS_PER_FILE = 100, 10


def agents(file: int) -> str:
    return "".join(
        f"""agent :desk_{file}_{number} do
  capability :look_up, sets: [:seen], cost: 1
  capability :pay, args: [amount: :number], requires: seen(), cost: 3
  govern do
    hard total(:pay, :amount) <= {500 + file + number}, on: [:pay]
    escalate when: args.amount >= 100, on: [:pay]
    budget cost: 50
  end
end
"""
        for number in range(AGENTS_PER_FILE)
    )


async def seconds_per_edit(folder: Path) -> float:
    client, published = LanguageClient("benchmark", "1"), asyncio.Queue[types.PublishDiagnosticsParams]()

    @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params: types.PublishDiagnosticsParams) -> None:
        published.put_nowait(params)

    await client.start_io(*CC2, "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities(), root_uri=folder.as_uri()))
    uri, timings = (folder / "7.cc2").as_uri(), []
    client.text_document_did_open(types.DidOpenTextDocumentParams(types.TextDocumentItem(uri, "cc2", 0, agents(7))))
    await published.get()
    for edit in range(1, 31):
        misspelt = edit % 2
        text = agents(7).replace("seen()", "sean()", misspelt) + "\n" * edit
        document = types.VersionedTextDocumentIdentifier(version=edit, uri=uri)
        started = time.perf_counter()
        client.text_document_did_change(
            types.DidChangeTextDocumentParams(document, [types.TextDocumentContentChangeWholeDocument(text)])
        )
        assert len((await published.get()).diagnostics) == misspelt
        timings.append(time.perf_counter() - started)
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()
    return statistics.median(timings)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "facts.cc2").write_text("fact :seen\n")
        for file in range(FILES):
            (folder / f"{file}.cc2").write_text(agents(file))
        edit = asyncio.run(seconds_per_edit(folder))
        command = run_process([*CC2, "check", folder])
        assert command.exit_code == 0
        warm = seconds_per_call(lambda: compile_program(read_sources(folder)), rounds=3)
    for baseline, seconds in (("`cc2 check`", command.seconds), ("a check in a warm process", warm)):
        detail = f"{edit * 1000:.0f} ms against {seconds * 1000:.0f} ms"
        report(f"diagnostics after an edit / {baseline}", edit / seconds, "x", at_most=0.1, detail=detail)


if __name__ == "__main__":
    main()
