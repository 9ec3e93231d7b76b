"""Explanations of one revision of an agent or a coalition, as `cc2 explain` prints them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from cc2.compiler.model import CoalitionPlan
from cc2.compiler.prover import Proof, summary
from cc2.compiler.semantics import show, show_clause, show_pipeline

from .reports import RequirementReport, ScopeReport, as_json, section


@dataclass(frozen=True, slots=True, kw_only=True)
class AgentExplanation:
    """What a revision of an agent declares, and what its scope resolves to in `generation`.

    `capabilities` and `tools` are the agent's own views. `revoked` has a sentence for each revocation in force.
    """

    agent: str
    revision: str
    runtime: str | None
    profile: str | None
    capabilities: tuple[str, ...] | None
    tools: tuple[str, ...] | None
    behaviors: tuple[str, ...]
    scope: ScopeReport
    published_in: str | None
    generation: int
    state: str
    revoked: tuple[str, ...] = ()

    @property
    def identity(self) -> str:
        return f"{self.agent}@{self.revision}"

    @property
    def digest(self) -> str:
        return self.scope.digest

    @property
    def visible_tools(self) -> tuple[str, ...]:
        return self.scope.visible_tools

    @property
    def requirements(self) -> tuple[RequirementReport, ...]:
        return self.scope.requirements

    def to_dict(self) -> dict[str, Any]:
        resolved = self.scope.to_dict()
        return {
            **as_json(self),
            "identity": self.identity,
            "scope": self.scope.path,
            "visible_tools": list(self.visible_tools),
            "providers": resolved["chosen"],
            "composition_digest": self.digest,
            **{
                key: resolved[key]
                for key in ("plugins", "requirements", "rules", "metadata_keys", "problems", "checked")
            },
        }

    def to_text(self, *, config_keys: bool = False) -> str:
        scope = self.scope
        unknown = "none" if scope.checked else "unchecked"
        configured = [plugin for plugin in scope.plugins if plugin.config_keys and config_keys]
        lines = [
            f"agent: {self.identity}",
            f"  scope: {scope.path}",
            f"  runtime: {self.runtime or 'none'}",
            f"  profile: {self.profile or 'none'}",
            f"  capabilities: {_listed(self.capabilities)}",
            f"  tools: {_listed(self.tools)}",
            f"  plugins: {_listed(plugin.name for plugin in scope.plugins)}",
            *section("config keys", (f"{plugin.name}: {_listed(plugin.config_keys)}" for plugin in configured)),
            f"  visible tools: {', '.join(self.visible_tools) or unknown}",
            *section("revoked", self.revoked),
            *(section("providers", map(": ".join, scope.chosen.items())) or [f"  providers: {unknown}"]),
            *(
                section("requirements", (each.to_text(scope.path) for each in scope.requirements))
                or ["  requirements: none"]
            ),
            *([f"  metadata keys: {_listed(scope.metadata_keys)}"] if scope.metadata_keys else ()),
            *([f"  behaviors: {_listed(self.behaviors)}"] if self.behaviors else ()),
            *section(
                "rules",
                (f"{rule.name}  ({', '.join(filter(None, (rule.source, rule.detail)))})" for rule in scope.rules),
            ),
            *section("problems", scope.problems),
            f"  composition digest: {self.digest}",
            f"  published in: {self.published_in or 'not yet'}",
            *([f"  state: {self.state}"] if self.state in ("replaced", "retired") else ()),
            *([] if scope.checked else ["  unchecked: no app has mounted all of this, so more may be visible"]),
        ]
        return "\n".join(lines)


@dataclass(frozen=True, slots=True, kw_only=True)
class CoalitionExplanation:
    """A revision of a coalition, with its members and its proof."""

    plan: CoalitionPlan
    members: tuple[str, ...]
    proof: Proof
    certificate: str
    published_in: str
    state: str
    revoked: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return {
            **summary(self.proof),
            "coalition": self.plan.name,
            "revision": self.plan.revision,
            "members": list(self.members),
            "ensure": show(self.plan.ensure.condition),
            "compose": self.plan.compose and show_pipeline(self.plan.compose),
            "rules": [show_clause(clause) for clause in self.plan.clauses],
            "certificate": self.certificate,
            "published_in": self.published_in,
            "state": self.state,
            "revoked": list(self.revoked),
        }

    def to_text(self) -> str:
        plan, proof = self.plan, self.proof
        lines = [
            f"coalition: {plan.name}@{plan.revision}",
            f"  members: {_listed(self.members)}",
            *section("revoked", self.revoked),
            f"  ensure: {show(plan.ensure.condition)}",
            f"  plays: {show_pipeline(plan.compose) if plan.compose else 'its synthesized strategy'}",
            *section("owners", map(": ".join, sorted(proof.owners.items()))),
            *section("rules", map(show_clause, plan.clauses)),
            *section("gates", (f"{gate.gate}: {gate.status}, {gate.reason}" for gate in proof.gates)),
            *section("obligations", (f"{each.kind}: {each.reason}" for each in proof.obligations)),
            *section("assumptions", proof.assumptions),
            f"  certificate: {self.certificate}",
            f"  published in: {self.published_in}",
            *([] if self.state == "live" else [f"  state: {self.state}"]),
        ]
        return "\n".join(lines)


def _listed(names: Iterable[str] | None) -> str:
    return "all" if names is None else ", ".join(names) or "none"
