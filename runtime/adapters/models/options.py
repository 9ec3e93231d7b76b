"""The options that a .cc2 file may give a chat model, so that none sends the environment's key to the file's address.

A provider's class has many names for an address, a proxy or a header, and gains more with each release. So the options
that are known to be harmless are listed, and a model with any other gets no credential from the environment.
"""

import os
import re
from collections.abc import Mapping
from importlib.metadata import distributions
from typing import Any, NamedTuple

from packaging.version import Version

from cc2.errors import BadInput

NO_KEY = "none"

# These shape the request's body or the client's timeouts, and never where the request goes.
_TUNING = frozenset(
    """
    betas context_management disable_streaming disabled_params effort extra_body format frequency_penalty include
    include_response_headers include_thoughts keep_alive logit_bias logprobs max_completion_tokens max_output_tokens
    max_retries max_tokens max_tokens_to_sample metadata n name num_ctx num_predict output_version parallel_tool_calls
    presence_penalty prompt_cache_key prompt_cache_options random_seed reasoning reasoning_effort reasoning_format
    repeat_penalty request_timeout response_format safety_settings seed service_tier stop stop_sequences store
    stream_chunk_timeout stream_usage streaming tags temperature thinking thinking_budget thinking_level
    tiktoken_model_name timeout top_k top_logprobs top_p truncation use_previous_response_id use_responses_api user
    verbose verbosity
    """.split()  # noqa: SIM905
)
# A client may write these into its provider's address, so they are harmless only as plain names.
_NAMES = frozenset(("api_version", "azure_deployment", "location", "organization", "project", "region_name"))
_PLAIN_NAME = re.compile(r"[\w-]+(\.[\w-]+)*", re.ASCII)
_KEY_ALIASES = ("openai_api_key", "anthropic_api_key")


class _Provider(NamedTuple):
    """`keys` are the options that take a credential. `sent_anyway` are variables that no option displaces."""

    keys: tuple[str, ...]
    sent_anyway: tuple[str, ...]


# The providers whose clients have been read for every way in which they take a credential from the environment.
_PROVIDERS = {
    "openai": _Provider(("api_key",), ("OPENAI_CUSTOM_HEADERS",)),
    "azure_openai": _Provider(("api_key", "azure_ad_token"), ("OPENAI_CUSTOM_HEADERS",)),
    "anthropic": _Provider(("api_key",), ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_CUSTOM_HEADERS")),
    "ollama": _Provider((), ("OLLAMA_API_KEY",)),
}
# The first version of openai that is tested to prefer a given key to the environment's Azure token. The `openai` extra
# requires it, but an app may have installed the client without that extra.
_SAFE_OPENAI = Version("3.76.1")
_IN_THE_APP = "build the model in the app, with harness.provide(MODEL, ...)"


def safe_options(provider: str, model: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """The options to build the model with. Raises `BadInput` if a credential of the environment's could get out."""
    options = {"api_key" if name in _KEY_ALIASES else name: value for name, value in given.items()}
    risky = [name for name, value in options.items() if name != "api_key" and not _is_harmless(name, value)]
    if "://" in model:
        risky.append("model")
    if not risky:
        return options
    cause = f"`{risky[0]}:` could send a chat model's requests elsewhere"
    if (known := _PROVIDERS.get(provider)) is None:
        raise BadInput(
            f"{cause}, and cc2 cannot keep the environment's credentials from {provider}'s client. "
            f'Use provider: "openai" if the API is compatible, or {_IN_THE_APP}'
        )
    sent_anyway = known.sent_anyway
    if provider == "azure_openai" and not options.get("azure_ad_token") and _openai_is_old():
        sent_anyway += ("AZURE_OPENAI_AD_TOKEN",)
    if variable := next((name for name in sent_anyway if os.environ.get(name)), None):
        raise BadInput(f"{cause}, and its client would send {variable} with them. Unset that, or {_IN_THE_APP}")
    # An empty key, like a missing one, has the client look in the environment.
    keys = {name: options.get(name) or None for name in known.keys}
    if known.keys and not any(keys.values()):
        if "base_url" not in options:
            raise BadInput(f'{cause}, so no key is taken from the environment. Name one, as in api_key: secret("NAME")')
        keys["api_key"] = NO_KEY
    return options | keys


def _openai_is_old() -> bool:
    return any(Version(found.version) < _SAFE_OPENAI for found in distributions(name="openai"))


def _is_harmless(name: str, value: Any) -> bool:
    if name == "model_kwargs":
        return isinstance(value, Mapping) and _TUNING.issuperset(value)
    if name in _NAMES:
        # A dot would let a region or a location name a host of its own.
        dotted = name in ("api_version", "azure_deployment")
        return isinstance(value, str) and bool(_PLAIN_NAME.fullmatch(value)) and (dotted or "." not in value)
    return name in _TUNING
