import json
import logging
import traceback

import pytest

from cc2.agent_spec import secret
from cc2.errors import BadInput, Refused
from cc2.runtime.composition.api.capabilities import SECRETS
from cc2.runtime.composition.api.config import looks_secret
from cc2.runtime.composition.api.plugins import plugin
from cc2.runtime.harness.harness import Harness
from cc2.runtime.observability.redaction import MASK, Redactor
from cc2.runtime.observability.telemetry import MAX_EVENTS, Telemetry
from tests.runtime.composition.kit import Probe, context_of, running, spec

MARKER = "m4rker-v4lue"


async def config_of(harness):
    return (await context_of(harness, "finance")).require_capability("database")


async def test_a_secret_comes_from_the_environment_by_default(journal, monkeypatch):
    monkeypatch.setenv("LEDGER_KEY", MARKER)
    async with Harness() as harness:
        harness.register_agent(Probe())
        journal.register(harness, "ledger", provides=["database"])
        harness.agents.install(spec(plugins={"ledger": {"login": {"with": [secret("LEDGER_KEY")]}}}))
        assert (await config_of(harness))["login"] == {"with": [MARKER]}


async def test_reconcile_reads_secrets_again_and_rebuilds_only_their_readers(harness, journal, vault):
    @plugin()
    async def asks(context):
        await context.secret("KEY")

    vault["KEY"] = "first-value"
    journal.register(harness, "ledger", provides=["database"])
    harness.agents.install(spec(plugins={"ledger": {"key": secret("KEY")}, asks: {}, journal.plugin("web"): {}}))
    async with running(harness, "finance") as run:
        assert not (await harness.reconcile()).changed
        vault["KEY"] = "second-value"
        result = await harness.reconcile()
        assert (result.generation, result.mounted) == (2, ("agent:finance:asks", "agent:finance:ledger"))
        assert run.context.require_capability("database")["key"] == "first-value"
    assert (await config_of(harness))["key"] == "second-value"
    assert harness.diagnostics.diff_generations(1, 2).impact == result.impact
    del vault["KEY"]
    with pytest.raises(Refused, match="secret KEY is not set"):
        await harness.reconcile()
    assert (await config_of(harness))["key"] == "second-value"


async def test_a_plugin_may_provide_the_secrets_and_use_one_of_its_own(harness, journal, vault):
    @plugin(provides=[SECRETS], requires=["network"])
    async def safe(context):
        context.provide(SECRETS, {"KEY": context.config["token"] + "-inside"})

    vault["SAFE"] = "outside"
    harness.install(safe, config={"token": secret("SAFE")})
    harness.provide("network", 1)
    journal.register(harness, "ledger", provides=["database"])
    harness.agents.install(spec(capabilities=["database"], plugins={"ledger": {"key": secret("KEY")}}))
    assert (await config_of(harness))["key"] == "outside-inside"
    assert await (await context_of(harness, "finance")).secrets.read("KEY") == "outside-inside"


async def test_a_withheld_value_reaches_the_plugin_and_decides_on_reuse(harness, journal):
    client = object()
    journal.register(harness, "ledger", provides=["database"])
    for revision, key, mounted in (("1", "aaaaaa", 1), ("2", "aaaaaa", 0), ("3", "bbbbbb", 1)):
        harness.agents.install(spec(revision=revision, plugins={"ledger": {"api_key": key, "client": client}}))
        assert len((await harness.reconcile()).mounted) == mounted
        config = await config_of(harness)
        assert config["api_key"] == key and config["client"] is client
    assert harness.diagnostics.diff_agents("finance", "2", "3").impact.mounted == ("agent:finance:ledger",)


@pytest.mark.parametrize(
    "config",
    [
        {"anything": secret("KEY")},
        {"api_key": MARKER},
        {"options": [{"accessToken": MARKER}]},
        {"credentials": {"user": "someone", "value": MARKER}},
        {"headers": {"Authorization": f"Bearer {MARKER}"}},
        {"url": f"postgresql://app:{MARKER}@db/ledger"},
    ],
    ids=lambda config: next(iter(config)),
)
async def test_a_secret_in_config_appears_nowhere(tmp_path, journal, caplog, config):
    caplog.set_level(logging.DEBUG)

    @plugin()
    async def leaky(context):
        context.cleanup(int, f"closing with {MARKER}")

    async with Harness(store=tmp_path / "store.db", secrets={"KEY": MARKER}) as harness:
        harness.register_agent(Probe())
        first = harness.agents.install(spec(plugins={leaky: config}, metadata={"password": MARKER + "-too"}))
        harness.install(leaky, config=config)
        snapshot = harness.run_snapshot(await context_of(harness, "finance"))
        harness.agents.install(spec(revision="2", plugins={journal.plugin("bad", fails=True): config}))
        with pytest.raises(Refused, match="cannot reach") as refusal:
            await harness.reconcile()
        harness.agents.install(spec(revision="3"))
        result = await harness.reconcile()
        diagnostics = harness.diagnostics
        reports = [diagnostics.explain_agent("finance", "1"), diagnostics.diff_agents("finance", "1", "3")]
        reports += [diagnostics.diff_generations(0, 1), diagnostics.generation(1).scopes.tree()]
    shown = [json.dumps(record.to_dict()) for record in (first, snapshot, *reports)]
    shown += [report.to_text() for report in reports] + traceback.format_exception(refusal.value)
    shown += [repr((first, result, reports, harness.telemetry.events)), caplog.text]
    shown += [path.read_bytes().decode("latin-1") for path in tmp_path.iterdir()]
    assert MASK in caplog.text and MARKER not in "".join(shown)


def test_which_keys_look_secret():
    assert all(map(looks_secret, ["api_key", "apiKey", "X-Api-Key", "key", "token", "db_password", "client_secret"]))
    assert not any(map(looks_secret, ["region", "max_tokens", "token_type", "sort_key", "author", "monkey"]))


async def test_config_that_contains_itself_is_refused(harness):
    endless = {}
    endless["again"] = endless
    with pytest.raises(BadInput, match="contains itself"):
        spec(plugins={"ledger": endless})
    with pytest.raises(BadInput, match="contains itself"):
        harness.install(plugin()(print), config=endless)


def test_the_redactor_masks_escaped_and_nested_forms():
    redactor, value = Redactor(), 'p@ss "wörd"\n'
    redactor.add(value)
    redactor.add("p@ss")
    redactor.add("ab")
    assert redactor.value({value: [(value.encode(), 3)]}) == {MASK: [(MASK.encode(), 3)]}
    assert redactor.text(f"{value!r} {json.dumps(value)} p%40ss ab") == f"'{MASK}' \"{MASK}\" {MASK} ab"


def test_telemetry_is_bounded_redacted_and_survives_its_sinks():
    class Sink(list):
        def event(self, name, attributes):
            self.append(attributes)

        def span(self, name, attributes):
            raise OSError

    telemetry, sink = Telemetry(), Sink()
    telemetry.redactor.add(MARKER)
    telemetry.add_sink(sink)
    for _ in range(MAX_EVENTS + 1):
        telemetry.event("tick", note=MARKER)
    with pytest.raises(KeyError), telemetry.span("work", note=MARKER):
        raise KeyError(MARKER)
    assert len(telemetry.events) == MAX_EVENTS and sink[0] == {"note": MASK}
    assert telemetry.events[-1].attributes["error"] == f"KeyError: '{MASK}'"
    assert MARKER not in repr(telemetry.events)


async def test_a_value_that_repeats_a_secret_is_withheld_the_same_way_each_time(harness, journal):
    journal.register(harness, "ledger", provides=["database"])
    config = {"address": f"https://ledger.example/{MARKER}", "password": MARKER}
    for _ in range(2):
        harness.agents.install(spec(plugins={"ledger": config}))
        assert config.items() <= (await config_of(harness)).items()
    with harness.store.read() as tx:
        assert MARKER not in repr(harness.registry.program(tx, 1))
