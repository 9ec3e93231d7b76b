"""Which rules, capabilities and tasks apply to an agent or a coalition. Start with `verdict_plan`."""

from .arith_operations import OPERATIONS
from .audiences import RequiresPart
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
    "PipelineAssessment",
    "RequiresPart",
    "Rule",
    "VerdictPlan",
    "agents_above",
    "assess",
    "assign_owners",
    "binds_whole",
    "build_verdict_plan",
    "callable_tools",
    "capabilities_of",
    "fault_of",
    "hidden_facts",
    "member_plan",
    "mentioned_facts",
    "rules_of",
    "scopes_along",
    "step_calls",
    "step_expressions",
    "visible_tools",
]
