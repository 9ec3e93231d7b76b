"""A limit on the size of one message from a server. The SDK keeps a line or a body in memory however long it grows."""

import codecs
from collections.abc import AsyncIterator
from typing import Any

import httpx2

# The SDK's own limit on a server-sent event is 1 MiB, which an ordinary file or picture passes.
MAX_MESSAGE_BYTES = 64 << 20
_TOO_LONG = f"it sent a message of more than {MAX_MESSAGE_BYTES >> 20} MiB"
_CODEC_PREFIX = "cc2_limited_"


def limited_encoding(encoding: str) -> str:
    """The name of a codec like this one that fails on too long a line. It is the SDK's only hook on a pipe's bytes."""
    return _CODEC_PREFIX + encoding


def _find_codec(name: str) -> codecs.CodecInfo | None:
    if not name.startswith(_CODEC_PREFIX):
        return None
    plain = codecs.lookup(name.removeprefix(_CODEC_PREFIX))

    class LimitedDecoder(codecs.IncrementalDecoder):
        def __init__(self, errors: str = "strict") -> None:
            self._plain, self._length = plain.incrementaldecoder(errors), 0

        def decode(self, input: Any, final: bool = False) -> str:
            text = self._plain.decode(input, final)
            self._length = len(text.rpartition("\n")[2]) if "\n" in text else self._length + len(input)
            if self._length > MAX_MESSAGE_BYTES:
                raise ValueError(_TOO_LONG)
            return text

    return codecs.CodecInfo(plain.encode, plain.decode, incrementaldecoder=LimitedDecoder, name=name)


codecs.register(_find_codec)


async def limit_response(response: httpx2.Response) -> None:
    """Makes too long a body fail as it is read. A stream of events has no end, and the SDK limits each event."""
    is_events = response.headers.get("content-type", "").lower().startswith("text/event-stream")
    if not is_events and isinstance(response.stream, httpx2.AsyncByteStream):
        response.stream = _LimitedBody(response.stream)


class _LimitedBody(httpx2.AsyncByteStream):
    """A response's body, up to the limit."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        length = 0
        async for chunk in self._body:
            if (length := length + len(chunk)) > MAX_MESSAGE_BYTES:
                raise httpx2.ReadError(_TOO_LONG)
            yield chunk

    async def aclose(self) -> None:
        await self._body.aclose()
