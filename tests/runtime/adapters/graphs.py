"""The graphs, tools and programs that the adapter's tests share."""

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition
from langgraph.runtime import Runtime

from cc2.langgraph import AgentDefinition, HarnessRunContext, harness_tool_node
from cc2.runtime.composition.api.capabilities import MODEL
from cc2.testing import FakeChatModel

SHOP = """
agent :shop, revision: "1", runtime: "loop" do
  view tools: :all
  capability :refund
  govern do
    hard args.amount > 0 and total(:refund, :amount) <= 1_000, on: [:refund]
    escalate when: args.amount > 200, on: [:refund]
  end
end
"""


async def ask_the_model(state, runtime: Runtime[HarnessRunContext]):
    return {"messages": [await runtime.context.require_capability(MODEL).ainvoke(state["messages"])]}


def tool_loop(tool_node=harness_tool_node, *, state=MessagesState, version="1", model=ask_the_model, **options):
    def build(inputs):
        graph = StateGraph(state, context_schema=HarnessRunContext)
        graph.add_node("model", model, input_schema=state)
        graph.add_node("tools", tool_node(list(inputs.tools)))
        graph.add_edge(START, "model")
        graph.add_conditional_edges("model", tools_condition)
        graph.add_edge("tools", "model")
        return graph

    return AgentDefinition(name="loop", version=version, state_schema=state, build=build, **options)


def one_node(node, *, name="loop", state=MessagesState):
    """`node` is given the state and the graph's tools by name."""

    def build(inputs):
        async def only(state):
            return await node(state, {each.name: each for each in inputs.tools})

        return StateGraph(state, context_schema=HarnessRunContext).add_node("only", only).add_edge(START, "only")

    return AgentDefinition(name=name, version="1", state_schema=state, build=build)


def turn(*calls):
    """A model's turn. Each call is (id, tool, arguments)."""
    return AIMessage("", tool_calls=[{"id": id, "name": name, "args": args} for id, name, args in calls])


def script(harness, *responses):
    model = FakeChatModel(responses=[*responses, "done"])
    harness.provide(MODEL, model)
    return model


def hello():
    return {"messages": [HumanMessage("hi")]}


def replies(result):
    return {message.tool_call_id: message for message in result.messages if isinstance(message, ToolMessage)}


def refunding(paid):
    @tool
    async def refund(amount: float, currency: str = "EUR") -> str:
        """Pays money back."""
        paid.append(amount)
        return f"paid {amount:g} {currency}"

    return refund


async def approve(harness, step, **options):
    await harness.runs.approve(step.id, reason="fine", reviewer="reviewer", **options)


async def deny(harness, step):
    await harness.runs.deny(step.id, reason="too much", reviewer="reviewer")
