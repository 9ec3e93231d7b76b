"""Orders the nodes of a directed graph so that each comes soon after its predecessors, here called its causes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from ..game import Variable

Edges: TypeAlias = Mapping[Variable, Sequence[Variable]]

_MAX_NODES_MOVED_UP = 24


def arrange(nodes: Sequence[Variable], graphs: Sequence[Edges], partners: Edges) -> list[Variable]:
    """Orders by the components of the first graph, each component by those of the next graph, and so on."""
    if len(nodes) == 1 or not graphs:
        return list(nodes)
    found = components(nodes, graphs[0])
    home = {node: index for index, component in enumerate(found) for node in component}

    def between(edges: Edges) -> list[list[int]]:
        linked = ((home[to] for node in members for to in edges.get(node, ()) if to in home) for members in found)
        return [[other for other in dict.fromkeys(others) if other != index] for index, others in enumerate(linked)]

    ordered = _topological_order(between(graphs[0]), between(partners))
    return [node for index in ordered for node in arrange(found[index], graphs[1:], partners)]


def components(nodes: Sequence[Variable], causes: Edges) -> list[list[Variable]]:
    """Tarjan's strongly connected components, causes first, without recursion."""
    inside = set(nodes)
    found: list[list[Variable]] = []
    entered: dict[Variable, int] = {}
    lowest: dict[Variable, int] = {}
    open_nodes: list[Variable] = []
    for root in nodes:
        path = [] if root in entered else [(root, iter(causes.get(root, ())))]
        while path:
            node, remaining = path[-1]
            if node not in entered:
                entered[node] = lowest[node] = len(open_nodes)
                open_nodes.append(node)
            cause = next((one for one in remaining if one in inside and one not in entered), None)
            if cause is not None:
                path.append((cause, iter(causes.get(cause, ()))))
                continue
            path.pop()
            lowest[node] = min(lowest[one] for one in (node, *causes.get(node, ())) if one in lowest)
            if lowest[node] == entered[node]:
                found.append(open_nodes[entered[node] :][::-1])
                del open_nodes[entered[node] :]
                for closed in found[-1]:
                    del lowest[closed]
    return found


def _topological_order(causes: list[list[int]], partners: list[list[int]]) -> list[int]:
    """A topological order in which the shortest chains of causes stand nearest to their effect."""
    depth: list[int] = []
    for direct in causes:
        direct.sort(key=lambda cause: -depth[cause])
        depth.append(depth[direct[0]] + 1 if direct else 0)
    placed: dict[int, None] = {}
    waiting: set[int] = set()

    def within_reach(partner: int) -> bool:
        needed, pending = set[int](), [partner]
        while pending:
            node = pending.pop()
            if node in waiting or len(needed) > _MAX_NODES_MOVED_UP:
                return False
            if node not in placed and node not in needed:
                needed.add(node)
                pending += causes[node]
        return True

    def visit(node: int) -> Iterator[int]:
        waiting.add(node)
        yield from causes[node]
        waiting.remove(node)
        placed[node] = None
        yield from filter(within_reach, partners[node])

    visits = [iter(sorted(range(len(causes)), key=lambda node: -depth[node]))]
    while visits:
        following = next(visits[-1], None)
        if following is None:
            visits.pop()
        elif following not in placed:
            visits.append(visit(following))
    return list(placed)
