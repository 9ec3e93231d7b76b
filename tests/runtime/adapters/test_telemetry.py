"""What OpenTelemetry's SDK is given of runs, verdicts and tools."""

import asyncio

import pytest
from langchain_core.tools import StructuredTool, ToolException
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai
from opentelemetry.semconv.attributes.error_attributes import ERROR_TYPE
from opentelemetry.trace import SpanKind, StatusCode

from cc2 import MODEL, Harness, RunFailed, ToolPolicy
from cc2.otel import OpenTelemetrySink
from cc2.testing import FakeChatModel

PROGRAM = """
agent :shop, revision: "1", runtime: "chat" do
  capability :refund, repeatable: true
  govern do
    hard args.amount > 0, on: [:refund]
    escalate when: args.amount > 100, on: [:refund]
  end
  behavior :twice, triggers_on: [:twice] do
    sequence do
      refund(amount: input.first)
      refund(amount: input.second)
    end
  end
end
"""


class Traces:
    def __init__(self):
        self.provider, self.exporter = TracerProvider(), InMemorySpanExporter()
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))

    def harness(self, store=None, tool=None, **options):
        def refund(amount: int) -> str:
            """Gives money back."""
            with self.provider.get_tracer("bank").start_as_current_span("POST /refunds"):
                return "refunded"

        harness = Harness(store=store)
        harness.telemetry.add_sink(OpenTelemetrySink(self.provider))
        harness.install_tools(tool or refund, **options)
        return harness

    def named(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]


@pytest.fixture
def traces():
    return Traces()


def asking(harness, *amounts):
    calls = [{"name": "refund", "args": {"amount": amount}, "id": f"call_{amount}"} for amount in amounts]
    harness.provide(MODEL, FakeChatModel(responses=[calls, "done"]))


async def test_runs_and_verdicts_are_spans_that_carry_agent_revision_and_generation(traces, publish):
    async with traces.harness() as harness:
        published = await publish(harness, PROGRAM)
        with pytest.raises(RunFailed):
            await harness.agents.invoke("shop", {"first": 5, "second": -1}, event="twice")

    verdicts, (run,), (tool,) = map(traces.named, ("cc2.gate.verdict", "cc2.agent.run", "execute_tool refund"))
    assert [(span.attributes["cc2.outcome"], span.parent) for span in verdicts] == [
        ("allow", run.context),
        ("deny", run.context),
    ]
    for span in (*verdicts, run, tool):
        carried = [span.attributes[f"cc2.{name}"] for name in ("agent", "agent_revision", "generation_id")]
        assert carried == ["shop", "1", published.generation_id]
    assert run.status.status_code is StatusCode.ERROR and "denied" in run.status.description
    assert run.attributes[ERROR_TYPE] == "RunFailed"
    assert gen_ai.GEN_AI_TOOL_CALL_ID not in tool.attributes and gen_ai.GEN_AI_CONVERSATION_ID not in tool.attributes


async def test_a_tool_has_a_span_with_the_conventional_names_around_its_own_spans(traces, publish):
    async with traces.harness() as harness:
        await publish(harness, PROGRAM)
        asking(harness, 77, -1)
        await harness.agents.invoke("shop", "go", thread_id="chat-7")

    (run,), (tool,), (inner,) = map(traces.named, ("cc2.agent.run", "execute_tool refund", "POST /refunds"))
    assert (inner.parent, tool.parent, tool.kind) == (tool.context, run.context, SpanKind.INTERNAL)
    assert {name: value for name, value in tool.attributes.items() if not name.startswith("cc2.")} == {
        gen_ai.GEN_AI_OPERATION_NAME: gen_ai.GenAiOperationNameValues.EXECUTE_TOOL.value,
        gen_ai.GEN_AI_TOOL_NAME: "refund",
        gen_ai.GEN_AI_TOOL_TYPE: "function",
        gen_ai.GEN_AI_TOOL_DESCRIPTION: "Gives money back.",
        gen_ai.GEN_AI_TOOL_CALL_ID: "call_77",
        gen_ai.GEN_AI_AGENT_NAME: "shop",
        gen_ai.GEN_AI_CONVERSATION_ID: "chat-7",
    }
    assert tool.attributes["cc2.certificate"] == traces.named("cc2.gate.verdict")[0].attributes["cc2.certificate"]
    assert tool.status.status_code is StatusCode.UNSET
    assert run.attributes[gen_ai.GEN_AI_OPERATION_NAME] == gen_ai.GenAiOperationNameValues.INVOKE_AGENT.value


async def test_a_failed_tool_has_the_type_of_its_error_and_not_its_text(traces, publish):
    async def refund(amount: int) -> str:
        """Fails in one way for each amount."""
        if amount == 3:
            await asyncio.Event().wait()
        raise (KeyError if amount == 1 else ToolException)("card 4111")

    tool = StructuredTool.from_function(coroutine=refund, handle_tool_error=True)
    async with traces.harness(tool=tool, policies={"refund": ToolPolicy(timeout_seconds=0.2)}) as harness:
        await publish(harness, PROGRAM)
        asking(harness, 1, 2, 3)
        await harness.agents.invoke("shop", "go")

    spans = traces.named("execute_tool refund")
    kinds = {span.attributes[gen_ai.GEN_AI_TOOL_CALL_ID]: span.attributes[ERROR_TYPE] for span in spans}
    assert kinds == {"call_1": "KeyError", "call_2": "tool_error", "call_3": "timeout"}
    assert all(span.status.status_code is StatusCode.ERROR and "card 4111" not in span.to_json() for span in spans)


async def test_each_resume_links_to_the_runs_first_span_from_any_harness(traces, publish, store):
    async with traces.harness(store) as harness:
        await publish(harness, PROGRAM)
        result = await harness.agents.invoke("shop", {"first": 200, "second": 300}, event="twice")
    while result.interrupted:
        async with traces.harness(store) as harness:
            await harness.runs.approve(result.pending[0])
            result = await harness.runs.resume(result.run_id)

    first, *resumes = traces.named("cc2.agent.run")
    links = [[(link.context.trace_id, link.context.span_id) for link in span.links] for span in resumes]
    assert not first.links and links == [[(first.context.trace_id, first.context.span_id)]] * 2


async def test_a_long_or_unencodable_text_is_made_fit_to_export(traces):
    class Failing:
        name = "failing"

        async def invoke(self, request, run_context):
            run_context.telemetry.event("note", text="語" * 100_000)
            raise ValueError("\ud800" + "語" * 100_000)

    async with traces.harness() as harness:
        harness.register_agent(Failing())
        with pytest.raises(ValueError, match="語"):
            await harness.agents.invoke("failing")

    (run,) = traces.named("cc2.agent.run")
    texts = [run.status.description, *run.attributes.values(), *run.events[-1].attributes.values()]
    assert run.status.description.startswith("ValueError: \\ud800語")
    assert sum(len(str(text).encode()) for text in texts) < 64 * 1024
