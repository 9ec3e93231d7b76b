import pytest


@pytest.fixture
def publish(tmp_path):
    async def publishing(harness, text):
        path = tmp_path / "program.cc2"
        path.write_text(text)
        return await harness.publish([path])

    return publishing
