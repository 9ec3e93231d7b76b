"""Support for users' callbacks, which may be plain or async functions."""

from collections.abc import Awaitable
from inspect import isawaitable
from typing import TypeVar

T = TypeVar("T")


async def maybe_await(value: T | Awaitable[T]) -> T:
    return await value if isawaitable(value) else value
