"""Finds what the user wrote in a run's input or resume value, which rules read as `said()`."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from cc2.compiler.semantics import WITHHELD

from ..calls import SecretMasker, bounded
from ..gate import Said
from ..observability import MASK

# The keys of an input under which a chat's next message may stand. The first that is there counts.
MESSAGE_KEYS = ("messages", "message", "text", "input", "query", "question", "prompt")
_USER_ROLES = ("user", "human")


def said_in(given: Any, masker: SecretMasker) -> list[Said]:
    """An event for each text that is plainly the user's. Any other part of the input is left out."""
    if isinstance(given, Mapping) and not _role_of(given):
        key = next((key for key in MESSAGE_KEYS if key in given), None)
        given = None if key is None or key in masker.inputs else given[key]
    messages = given if isinstance(given, list) else [given]
    texts = (text for message in messages for text in _texts(_users_content(message)))
    return [Said(text=part) for text in texts for part in _without_secrets(text, masker)]


def said_in_answer(answer: Any, masker: SecretMasker) -> list[Said]:
    """As `said_in`, for a resume value or LangGraph's `Command` of one. A map may be a reviewer's decision."""
    answer = getattr(answer, "resume", answer)
    return said_in(answer, masker) if isinstance(answer, str) or _role_of(answer) else []


def _role_of(message: Any) -> Any:
    if isinstance(message, Mapping):
        return message.get("role") or ("content" in message and message.get("type"))
    return getattr(message, "role", None) or getattr(message, "type", None)


def _users_content(message: Any) -> Any:
    """The content of a message in any of LangChain's forms, which include OpenAI's and Anthropic's."""
    if isinstance(message, str):
        return message
    if isinstance(message, tuple | list):
        return message[1] if len(message) == 2 and message[0] in _USER_ROLES else None
    if _role_of(message) not in _USER_ROLES:
        return None
    return message.get("content") if isinstance(message, Mapping) else getattr(message, "content", None)


def _texts(content: Any) -> Iterator[str]:
    """A user's message may also carry a tool's result, a file or an image, none of which the user wrote."""
    for block in content if isinstance(content, list) else [content]:
        text = (
            block.get("text") if isinstance(block, Mapping) and block.get("type") in ("text", "input_text") else block
        )
        if isinstance(text, str) and text:
            yield text


def _without_secrets(text: str, masker: SecretMasker) -> Iterator[Any]:
    """The text or, if it holds secrets, the parts around them. A mask must not pass for a word, or end one."""
    if bounded(text) is not text:
        yield WITHHELD
    elif (masked := masker.shown(text)) == text:
        yield text
    else:
        for is_secret, words in groupby(masked.split(" "), lambda word: MASK in word):
            yield WITHHELD if is_secret else " ".join(words)
