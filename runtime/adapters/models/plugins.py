"""The plugin types `prompt` and `chat_model`. LangChain is imported only when a model is mounted."""

from cc2.errors import BadInput, MissingExtraError
from cc2.runtime.composition import MODEL, PluginContext, plugin

from .options import safe_options

# How long a request may wait for the provider. Without a limit, a silent one would hold the run's thread for ever.
TIMEOUT_SECONDS = 600
# The providers whose class takes it as `timeout`, in seconds. Others refuse that option, or read it otherwise.
_TAKE_TIMEOUT = frozenset(
    "anthropic azure_openai deepseek fireworks google_genai groq openai perplexity together upstage xai".split()  # noqa: SIM905
)


@plugin(name="prompt", provides=["prompt"])
async def prompt(context: PluginContext) -> None:
    text = context.config.get("text")
    if not isinstance(text, str) or len(context.config) > 1:
        raise BadInput('a prompt takes one option: plugin :prompt, text: "..."')
    context.provide("prompt", text)


@plugin(name="chat_model", provides=[MODEL])
async def chat_model(context: PluginContext) -> None:
    """The options are those of LangChain's `init_chat_model`. An address with no provider is taken for OpenAI's API."""
    options = dict(context.config)
    model, provider = options.pop("model", None), options.pop("provider", None) or options.pop("model_provider", None)
    if not isinstance(model, str):
        raise BadInput('a chat model needs its name: plugin :chat_model, model: "provider:name"')
    if provider is None and "base_url" in options and not model.startswith("openai:"):
        provider = "openai"
    try:
        from langchain.chat_models import init_chat_model

        from ._compat import parse_model
    except ImportError as error:
        raise MissingExtraError("langchain", "The chat_model plugin") from error
    model, provider = parse_model(model, provider)
    options = safe_options(provider, model, options)
    if provider in _TAKE_TIMEOUT and options.keys().isdisjoint(("timeout", "request_timeout")):
        options["timeout"] = TIMEOUT_SECONDS
    elif provider == "ollama":
        # Its class passes no `timeout` on to its client.
        limit = {"timeout": options.pop("timeout", TIMEOUT_SECONDS)}
        options["client_kwargs"] = limit | dict(options.get("client_kwargs") or {})
    context.provide(MODEL, init_chat_model(model, model_provider=provider, configurable_fields=None, **options))
