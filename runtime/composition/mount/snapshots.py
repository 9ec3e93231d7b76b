"""Run snapshots, which record the composition that a run used."""

from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from .view import MountedView


@dataclass(frozen=True, slots=True)
class RunSnapshot:
    """The agent, generation, capabilities, tools and plugins of a run, by name and version only."""

    agent: str
    agent_revision: str | None
    generation_id: str
    scope: str
    composition_digest: str
    capabilities: Mapping[str, Mapping[str, str]]
    tools: tuple[str, ...]
    plugins: tuple[str, ...]

    @property
    def agent_identity(self) -> str:
        return self.agent if self.agent_revision is None else f"{self.agent}@{self.agent_revision}"

    @property
    def digest(self) -> str:
        return snapshot_digest(self.agent, self.agent_revision, self.generation_id, self.composition_digest)

    def to_dict(self) -> dict[str, Any]:
        return {
            "agent": self.agent,
            "agent_revision": self.agent_revision,
            "agent_identity": self.agent_identity,
            "generation_id": self.generation_id,
            "scope": self.scope,
            "composition_digest": self.composition_digest,
            "capabilities": {name: dict(provided) for name, provided in self.capabilities.items()},
            "tools": list(self.tools),
            "plugins": list(self.plugins),
            "digest": self.digest,
        }


def run_snapshot(*, agent: str, revision: str | None, generation_id: str, view: MountedView) -> RunSnapshot:
    capabilities = view.capabilities.describe()
    return RunSnapshot(
        agent, revision, generation_id, view.path, view.digest, capabilities, tuple(view.tools), view.entries
    )


def snapshot_digest(agent: str, revision: str | None, generation_id: str, composition_digest: str) -> str:
    """The digest of a run's snapshot, computed without building the snapshot."""
    return sha256(repr((agent, revision, generation_id, composition_digest)).encode()).hexdigest()
