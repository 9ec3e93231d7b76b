import pytest

from cc2.runtime.harness.harness import Harness
from tests.runtime.composition.kit import Journal, Probe


@pytest.fixture
def journal():
    return Journal()


@pytest.fixture
def vault():
    """The harness's secrets."""
    return {}


@pytest.fixture
async def harness(vault):
    async with Harness(secrets=vault) as started:
        started.register_agent(Probe())
        yield started


@pytest.fixture
def program(tmp_path):
    """Writes the text as the one file of a program, and returns its path."""

    def write(text):
        path = tmp_path / "program.cc2"
        path.write_text(text)
        return path

    return write
