"""The states from which any one of many steps leads into a set, in few operations on diagrams."""

from collections.abc import Mapping, Sequence

from ..game import Action
from .diagrams import Diagram
from .model import SymbolicModel
from .relations import JoinedRelation, Relation, either, relation_of

_NODES_PER_BIT = 50


class StepRelation:
    """The union of some of the coalition's steps, exact `within` some states.

    A step leads into a set if all its outcomes do. One that is in `retried` needs only one outcome to, in the states
    given for it. The model must have `primed_steps`.
    """

    def __init__(
        self,
        model: SymbolicModel,
        steps: Sequence[Action],
        within: Diagram,
        retried: Mapping[Action, Diagram] | None = None,
    ) -> None:
        self._model = model
        retried = retried or {}
        self._apart = [step for step in steps if model.effect(step).may and step not in retried]
        apart, dd = set(self._apart), model.dd
        # Steps that read distant facts make a union grow exponentially, so a large one is not joined any further.
        most, groups = _NODES_PER_BIT * len(dd.bits), list[Relation]()
        for step in sorted((one for one in steps if one not in apart), key=model.order.depth):
            dd.check()
            pairs, written = relation_of(model, step)
            relation = Relation(pairs & retried.get(step, dd.true) & within, written)
            small = groups and groups[-1].pairs.node_count() <= most
            groups.append(either(dd, groups.pop(), relation) if small else relation)
        self._groups = [JoinedRelation(dd, group) for group in groups]

    def preimage(self, target: Diagram) -> Diagram:
        model = self._model
        stepped = model.before_monitor_step(target)
        apart = (model.preimage(step, target, every_outcome=True) for step in self._apart)
        return model.dd.any_of((*(group.preimage(stepped) for group in self._groups), *apart))
