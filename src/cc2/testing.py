"""Test graphs with a scripted model and no network."""

from cc2.errors import MissingExtraError

try:
    from cc2.runtime.adapters.langgraph.testing import FakeChatModel, TestHarness
except ModuleNotFoundError as error:
    if not (error.name or "").startswith("lang"):
        raise
    raise MissingExtraError("langgraph", "cc2.testing") from error

__all__ = ["FakeChatModel", "TestHarness"]
