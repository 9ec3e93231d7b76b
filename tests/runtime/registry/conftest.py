import pytest

from cc2.runtime.registry.registry import Registry
from cc2.runtime.store.store import Store


@pytest.fixture
def registry(store):
    """On each database."""
    return Registry(store)


@pytest.fixture
def in_memory():
    """For rules that do not depend on the database."""
    with Store.in_memory() as store:
        yield Registry(store)
