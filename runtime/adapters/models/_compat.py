"""The private name of LangChain's that cc2 uses. pyproject.toml bounds the version to what is tested."""

# The options that are safe depend on the provider, so it must be found exactly as `init_chat_model` finds it.
from langchain.chat_models.base import _parse_model

parse_model = _parse_model
