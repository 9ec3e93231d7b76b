"""How long a coalition's refusal stands."""

import pytest

from cc2.runtime.registry.errors import PublishRefused
from cc2.runtime.store.repositories.registry import proofs as proof_rows
from tests.runtime.registry.desk import publish, read

AGENT = "fact [:sent, :paid]\nagent :clerk do\n capability :send, sets: [:sent]\nend\n"


def refused_after(registry, **goals):
    teams = "".join(f"coalition :{name}, agents: [:clerk] do\n ensure {goal}()\nend\n" for name, goal in goals.items())
    with pytest.raises(PublishRefused):
        publish(registry, AGENT + teams)
    return read(registry, proof_rows.refused_names)


def test_each_refusal_goes_when_its_own_coalition_is_mended_or_deleted(registry):
    publish(registry, AGENT)
    assert refused_after(registry, a="paid", b="paid", c="paid") == ["a", "b", "c"]
    assert refused_after(registry, a="sent", c="paid") == ["c"]
    assert refused_after(registry, a="paid", c="paid") == ["a", "c"]
    assert not publish(registry, AGENT).changed
    assert read(registry, proof_rows.refused_names) == []
