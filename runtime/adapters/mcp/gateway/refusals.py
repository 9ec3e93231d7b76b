"""What both transports answer to a message that they do not take."""

from mcp import types

MAX_REQUEST_BYTES = 4 << 20
TOO_LARGE = f"The message is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB"


def error_message(code: int, text: str, request_id: types.RequestId | None = None) -> types.JSONRPCError:
    return types.JSONRPCError(jsonrpc="2.0", id=request_id, error=types.ErrorData(code=code, message=text))
