"""Which rules, capabilities and tasks apply to an agent or a coalition. Start with `verdict_plan`."""

from .arith_operations import OPERATIONS
from .audiences import RequiresPart
from .delegation import (
    DelegationGraph,
    behaviors_for,
    caller_plan,
    delegating_capabilities,
    has_delegation,
    named_callees,
    reads_cost,
)
from .hidden_facts import hidden_facts
from .inheritance import binds_whole
from .ownership import assign_owners
from .pipelines import PipelineAssessment, assess, fault_of
from .verdict_plan import (
    Rule,
    VerdictPlan,
    agents_above,
    build_verdict_plan,
    callable_tools,
    capabilities_of,
    member_plan,
    mentioned_facts,
    rules_of,
    scopes_along,
    step_calls,
    step_expressions,
    visible_tools,
)

__all__ = [
    "OPERATIONS",
    "DelegationGraph",
    "PipelineAssessment",
    "RequiresPart",
    "Rule",
    "VerdictPlan",
    "agents_above",
    "assess",
    "assign_owners",
    "behaviors_for",
    "binds_whole",
    "build_verdict_plan",
    "callable_tools",
    "caller_plan",
    "capabilities_of",
    "delegating_capabilities",
    "fault_of",
    "has_delegation",
    "hidden_facts",
    "member_plan",
    "mentioned_facts",
    "named_callees",
    "reads_cost",
    "rules_of",
    "scopes_along",
    "step_calls",
    "step_expressions",
    "visible_tools",
]
