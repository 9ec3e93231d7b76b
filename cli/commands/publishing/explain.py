"""`cc2 explain`: what an agent, a scope or a coalition is made of, from the store alone."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from cc2.cli.options import KindOption, StoreOption, open_store
from cc2.cli.output import Json, echo_inert, print_json

if TYPE_CHECKING:
    from cc2.runtime.composition import AgentExplanation, CoalitionExplanation, ScopeReport
    from cc2.runtime.registry import Registry, RevisedKind


def explain(
    name: Annotated[
        str, typer.Argument(metavar="NAME[@REV]", help="An agent or a coalition, or a scope's path such as /office.")
    ],
    kind: KindOption = None,
    store: StoreOption = None,
    as_json: Json = False,
) -> None:
    """Show what an agent is made of: its scope, plugins, tools, providers, requirements and rules."""
    from cc2.runtime.composition import AgentExplanation
    from cc2.runtime.registry import Registry

    with open_store(store) as opened:
        found = _find(Registry(opened), name, kind.value if kind else None)
    if as_json:
        print_json(found.to_dict())
        return
    echo_inert(found.to_text(config_keys=True) if isinstance(found, AgentExplanation) else found.to_text())


def _find(
    registry: Registry, written: str, kind: RevisedKind | None
) -> AgentExplanation | CoalitionExplanation | ScopeReport:
    from cc2.errors import NotFound
    from cc2.runtime.composition import Inspector

    inspector = Inspector(registry)
    with registry.store.read() as tx:
        if not written.startswith("/"):
            name, _, revision = written.partition("@")
            return inspector.explain(tx, name, revision or None, kind)
        scope = inspector.scope(tx, registry.current(tx), written.rstrip("/") or "/")
    if scope is None:
        raise NotFound(f"the current generation has no scope {written}")
    return scope
