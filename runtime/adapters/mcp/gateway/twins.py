"""Finds a call that another gateway has begun, and that a call with no id could be the retry of.

That gateway may have been killed. Its call is then stored as running until its time limit, and only after that as an
unknown outcome, whose repeat the gate stops.
"""

import json
from collections.abc import Container, Mapping
from typing import Any

from cc2.runtime.calls import dumps, stable_form
from cc2.runtime.observability import MASK
from cc2.runtime.registry import Registry
from cc2.runtime.store import Transaction
from cc2.runtime.store.repositories import running_calls

from .clients import GatewayClient, live_agent


def running_twin(
    tx: Transaction,
    registry: Registry,
    client: GatewayClient,
    tool: str,
    arguments: Mapping[str, Any],
    own_steps: Container[str],
) -> str | None:
    """The step of such a call, unless the tool is repeatable. `own_steps` are those that this gateway runs."""
    found = running_calls.on_thread(tx, client.thread_id, client.agent, tool)
    twins = [row.id for row in found if row.id not in own_steps and _may_be_same(json.loads(row.arguments), arguments)]
    if not twins:
        return None
    capability = live_agent(tx, registry, client.agent).verdict_plan.capabilities.get(tool)
    return None if capability and capability.repeatable else twins[0]


def _may_be_same(stored: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """An argument that only one of them has may be a default, and one that is masked may be anything."""
    shared = stored.keys() & given.keys()
    return all(MASK in dumps(stored[name]) or stable_form(stored[name]) == stable_form(given[name]) for name in shared)
