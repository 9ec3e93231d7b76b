"""Reads one conversation, whose messages may be in OpenAI's, Anthropic's or LangChain's format."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from cc2.compiler.semantics import plain

# By a message's `role`, or else its `type`, who it is from. Neither the system's nor the model's text is read.
_SPEAKERS = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "function_call", "custom_tool_call"), "model"),
    **dict.fromkeys(("tool", "function", "function_call_output", "custom_tool_call_output"), "tool"),
    **dict.fromkeys(("system", "developer", "reasoning", "remove"), "nobody"),
}
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_MEDIA_BLOCKS = ("image", "image_url", "input_image", "audio", "file", "input_file", "document")
_JSON_NAMES = {dict: "an object", list: "a list", str: "text", bool: "true or false", type(None): "null"}
_LAST_SECOND = 253_402_300_799


class MalformedField(Exception):
    """A field of a conversation that is missing or of the wrong kind."""

    def __init__(self, path: str, found: object, wanted: str) -> None:
        shown = f'"{found[:60]}"' if isinstance(found, str) else _JSON_NAMES.get(type(found), "a number")
        super().__init__(f"{path} is {'missing' if found is None else shown}, and must be {wanted}")


class UserText(NamedTuple):
    """What the user wrote in one message."""

    text: str


@dataclass(eq=False)
class RecordedCall:
    """A call that the model asked for. `arguments` is None unless it wrote a JSON object that rules can read."""

    tool: str
    arguments: dict[str, Any] | None
    answered: bool = False
    failed: bool = False
    result: Any = None


class RecordedResult(NamedTuple):
    """The moment at which a call's result arrived."""

    call: RecordedCall


Entry: TypeAlias = UserText | RecordedCall | RecordedResult


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """What a gate could know of one conversation, in order. `at` is in seconds since 1970."""

    id: str | int
    at: float | None = None
    user: str | None = None
    tenant: str | None = None
    entries: list[Entry] = field(default_factory=list)


def is_message(value: Any) -> bool:
    """Whether an item of a list is meant as a message and not as a conversation, even if it is malformed."""
    return isinstance(value, dict) and "messages" not in value and not {"role", "type", "content"}.isdisjoint(value)


def conversation(value: Any, number: int) -> Conversation:
    """Raises `MalformedField`. One with no `id` is given its `number` in the file."""
    about = {"messages": value} if isinstance(value, list) else value
    _expect(about, "a conversation", dict, "a list of messages, or an object with `messages`")
    reader = _MessageReader()
    for index, message in enumerate(_expect(about.get("messages"), "messages", list, "a list of messages")):
        reader.read(message, f"messages[{index}]")
    given, user, tenant = (_identifier(about.get(key), key) for key in ("id", "user", "tenant"))
    return Conversation(
        id=str(number) if given is None else given,
        at=_seconds(about.get("at")),
        user=None if user is None else str(user),
        tenant=None if tenant is None else str(tenant),
        entries=reader.entries,
    )


class _MessageReader:
    """Turns messages into entries, and gives each result to its call."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        # The calls with no result yet, by id. Logs reuse ids, so an id has those of the latest turn that used it.
        self._unanswered: dict[str | int | None, list[RecordedCall]] = {}
        self._of_this_turn: set[str | int | None] = set()

    def read(self, message: Any, path: str) -> None:
        speaker, message, path = _unwrapped(message, path)
        # In OpenAI's Responses format, the calls of one turn are an item each.
        if message.get("type") != "function_call":
            self._of_this_turn.clear()
        if speaker == "tool":
            self._result(message, path)
        elif speaker == "model":
            self._model(message, path)
        elif speaker == "user":
            self._user(message, path)

    def _user(self, message: Mapping[str, Any], path: str) -> None:
        texts = []
        for place, block in _blocks(message, path):
            if block["type"].endswith("tool_result"):
                self._result(block, place)
            elif block["type"] in _TEXT_BLOCKS:
                texts.append(_expect(block.get("text"), f"{place}.text", str, "text"))
        if texts:
            self.entries.append(UserText("\n".join(texts)))

    def _model(self, message: Mapping[str, Any], path: str) -> None:
        listed = list(_listed_calls(message, path))
        # LangChain keeps a provider's own blocks beside the calls that it read from them.
        ids = [call.get("id") for _, call in listed]
        for place, block in _blocks(message, path):
            if block["type"].endswith("tool_result"):
                self._result(block, place)
            elif block["type"].endswith(("tool_use", "tool_call")) and block.get("id") not in ids:
                self._call(block, place)
        for place, call in listed:
            self._call(call, place)

    def _call(self, written: Mapping[str, Any], path: str) -> None:
        key = _identifier(written.get("call_id", written.get("id")), f"{path}.id")
        if "function" in written:
            written, path = _expect(written["function"], f"{path}.function", dict, "an object"), f"{path}.function"
        # LangChain marks a call that it could not parse, which may have lost its name too.
        invalid = written.get("type") == "invalid_tool_call"
        tool = _expect(
            written.get("name") or ("unnamed" if invalid else None), f"{path}.name", str, "the name of a tool"
        )
        call = RecordedCall(tool, None if invalid else _arguments(_first(written, "arguments", "args", "input")))
        self.entries.append(call)
        if key not in self._of_this_turn:
            self._of_this_turn.add(key)
            self._unanswered[key] = []
        self._unanswered[key].append(call)

    def _result(self, written: Mapping[str, Any], path: str) -> None:
        """A result whose call is not in the log, as when its start was trimmed, is passed over."""
        key = _identifier(_first(written, "tool_call_id", "tool_use_id", "call_id"), f"{path}.tool_call_id")
        waiting = self._unanswered.get(key)
        if not waiting:
            if key is None and any(self._unanswered.values()):
                raise MalformedField(f"{path}.tool_call_id", None, "the id of the call that this answers")
            return
        call = next((each for each in waiting if each.tool == written.get("name")), waiting[0])
        waiting.remove(call)
        call.answered, call.result = True, _result_value(_first(written, "content", "output"))
        call.failed = written.get("status") == "error" or True in map(written.get, ("is_error", "isError", "error"))
        self.entries.append(RecordedResult(call))


def _unwrapped(message: Any, path: str) -> tuple[str, Mapping[str, Any], str]:
    """Who a message is from, and its fields with their path. LangChain's two serializers each put them one deeper."""
    _expect(message, path, dict, "an object with `role` and `content`")
    kind = message.get("type")
    if kind == "constructor" and isinstance(message.get("id"), list) and message["id"]:
        kind, path = message["id"][-1], f"{path}.kwargs"
        message = _expect(message.get("kwargs"), path, dict, "an object")
    elif isinstance(message.get("data"), dict) and "content" not in message:
        message, path = message["data"], f"{path}.data"
    role = message.get("role") or kind
    speaker = _SPEAKERS.get(str(role).strip().removesuffix("Chunk").removesuffix("Message").lower())
    if speaker is None:
        raise MalformedField(f"{path}.role", role, "user, assistant, tool or system")
    return "tool" if speaker == "user" and message.get("tool_call_id") else speaker, message, path


def _listed_calls(message: Mapping[str, Any], path: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """The calls that stand beside a message's content, each with its path."""
    if message.get("type") in ("function_call", "custom_tool_call"):
        yield path, message
    elif message.get("tool_calls") is not None or message.get("invalid_tool_calls") is not None:
        for key in ("tool_calls", "invalid_tool_calls"):
            listed = [] if message.get(key) is None else _expect(message[key], f"{path}.{key}", list, "a list")
            for index, call in enumerate(listed):
                place = f"{path}.{key}[{index}]"
                yield place, _expect(call, place, dict, "an object")
    if message.get("function_call") is not None:
        yield f"{path}.function_call", _expect(message["function_call"], f"{path}.function_call", dict, "an object")
    raw = message.get("additional_kwargs")
    if isinstance(raw, dict) and not message.get("tool_calls") and not message.get("invalid_tool_calls"):
        yield from _listed_calls({key: raw.get(key) for key in ("tool_calls", "function_call")}, path)


def _blocks(message: Mapping[str, Any], path: str) -> Iterator[tuple[str, Mapping[str, Any]]]:
    """A message's content as blocks that have a `type`, each with its path."""
    content, path = message.get("content"), f"{path}.content"
    blocks = [] if content is None else [content] if isinstance(content, str) else content
    for index, block in enumerate(_expect(blocks, path, list, "text or a list of blocks")):
        place = f"{path}[{index}]"
        if isinstance(block, str):
            block = {"type": "text", "text": block}
        _expect(_expect(block, place, dict, "text or an object").get("type"), f"{place}.type", str, "text")
        yield place, block


def _arguments(written: Any) -> dict[str, Any] | None:
    if written is None or (isinstance(written, str) and not written.strip()):
        return {}
    with suppress(ValueError, RecursionError):
        written = json.loads(written) if isinstance(written, str) else written
        if isinstance(written, dict):
            # This raises for what is nested deeper than a gate reads.
            plain(written)
            return written
    return None


def _result_value(content: Any) -> Any:
    """The text of content blocks, or any other content as it is."""
    blocks = content if isinstance(content, list) else ()
    if not blocks or not all(
        isinstance(each, dict) and each.get("type") in _TEXT_BLOCKS + _MEDIA_BLOCKS for each in blocks
    ):
        return content
    texts = [each["text"] for each in blocks if isinstance(each.get("text"), str)]
    return "\n".join(texts) if texts else content


def _seconds(at: Any) -> float | None:
    if at is None or (type(at) in (int, float) and 0 <= at <= _LAST_SECOND):
        return at  # type: ignore[no-any-return]
    with suppress(TypeError, ValueError):
        if (moment := datetime.fromisoformat(at)).tzinfo:
            return moment.timestamp()
    raise MalformedField("at", at, 'a time with an offset, as in "2026-01-05T09:00:00Z", or seconds since 1970')


def _identifier(value: Any, path: str) -> str | int | None:
    if value is None or (isinstance(value, str | int) and not isinstance(value, bool)):
        return value
    raise MalformedField(path, value, "text or a whole number")


def _first(fields: Mapping[str, Any], *keys: str) -> Any:
    return next((fields[key] for key in keys if fields.get(key) is not None), None)


def _expect(value: Any, path: str, kind: type, wanted: str) -> Any:
    if not isinstance(value, kind):
        raise MalformedField(path, value, wanted)
    return value
