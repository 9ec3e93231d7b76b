"""The plugin types `prompt` and `chat_model`. LangChain is imported only when a model is mounted."""

from cc2.errors import BadInput, MissingExtraError
from cc2.runtime.composition import MODEL, PluginContext, plugin

from .options import safe_options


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
    context.provide(MODEL, init_chat_model(model, model_provider=provider, configurable_fields=None, **options))
