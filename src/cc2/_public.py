"""The names that `cc2` exports."""

from cc2.compiler.pipeline import CompileError
from cc2.compiler.prover import ProofLimits
from cc2.errors import BadInput, Cc2Error, InvalidSpec, MissingExtraError, NotFound, Refused, StoreError
from cc2.runtime.calls import GrantPolicy, HookRefused, PolicyDecision, Tool, ToolCall, ToolPolicy
from cc2.runtime.composition import (
    DATABASE,
    MODEL,
    POLICY,
    SECRETS,
    AgentSpec,
    CapabilityKey,
    CapabilityUnavailable,
    MountFailed,
    Plugin,
    PluginContext,
    RevisionConflict,
    SecretUnavailable,
    plugin,
    secret,
)
from cc2.runtime.gate import Outcome
from cc2.runtime.harness import Harness
from cc2.runtime.registry import AgentNotFound, AgentRetired, AgentRevoked, PublishRefused
from cc2.runtime.runs import (
    AgentEvent,
    AgentInterrupt,
    AgentRequest,
    AgentResult,
    AgentRuntime,
    HarnessRunContext,
    RunCancelled,
    RunFailed,
    RunLost,
    RuntimeUnavailable,
    ThreadBusy,
)
from cc2.runtime.store import KeyUnavailable

__all__ = [
    "DATABASE",
    "MODEL",
    "POLICY",
    "SECRETS",
    "AgentEvent",
    "AgentInterrupt",
    "AgentNotFound",
    "AgentRequest",
    "AgentResult",
    "AgentRetired",
    "AgentRevoked",
    "AgentRuntime",
    "AgentSpec",
    "BadInput",
    "CapabilityKey",
    "CapabilityUnavailable",
    "Cc2Error",
    "CompileError",
    "GrantPolicy",
    "Harness",
    "HarnessRunContext",
    "HookRefused",
    "InvalidSpec",
    "KeyUnavailable",
    "MissingExtraError",
    "MountFailed",
    "NotFound",
    "Outcome",
    "Plugin",
    "PluginContext",
    "PolicyDecision",
    "ProofLimits",
    "PublishRefused",
    "Refused",
    "RevisionConflict",
    "RunCancelled",
    "RunFailed",
    "RunLost",
    "RuntimeUnavailable",
    "SecretUnavailable",
    "StoreError",
    "ThreadBusy",
    "Tool",
    "ToolCall",
    "ToolPolicy",
    "plugin",
    "secret",
]
