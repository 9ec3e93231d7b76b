"""The names that `cc2` exports."""

from cc2.compiler.pipeline import CompileError
from cc2.compiler.prover.results import ProofLimits
from cc2.errors import BadInput, Cc2Error, InvalidSpec, MissingExtraError, NotFound, Refused, StoreError
from cc2.runtime.calls.extensions.hooks import HookRefused, ToolCall
from cc2.runtime.calls.extensions.policy import GrantPolicy, PolicyDecision
from cc2.runtime.calls.extensions.tools import Tool, ToolPolicy
from cc2.runtime.composition.api.capabilities import DATABASE, MODEL, POLICY, SECRETS, CapabilityKey
from cc2.runtime.composition.api.context import PluginContext
from cc2.runtime.composition.api.errors import (
    CapabilityUnavailable,
    MountFailed,
    RevisionConflict,
    SecretUnavailable,
)
from cc2.runtime.composition.api.plugins import Plugin, plugin
from cc2.runtime.composition.api.secrets import secret
from cc2.runtime.composition.api.spec import AgentSpec
from cc2.runtime.gate.thread.events import Outcome
from cc2.runtime.harness.harness import Harness
from cc2.runtime.registry.errors import AgentNotFound, AgentRetired, AgentRevoked, PublishRefused
from cc2.runtime.runs.context import HarnessRunContext
from cc2.runtime.runs.contract import AgentEvent, AgentInterrupt, AgentRequest, AgentResult, AgentRuntime
from cc2.runtime.runs.errors import RunCancelled, RunFailed, RunLost, RuntimeUnavailable, ThreadBusy
from cc2.runtime.store.keys import KeyUnavailable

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
