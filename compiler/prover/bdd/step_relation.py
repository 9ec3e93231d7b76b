"""The states from which any one of many steps leads into a set, in few operations on diagrams."""

from collections.abc import Mapping, Sequence

from ..game import Action
from .diagrams import Diagram
from .model import SymbolicModel
from .opposition import OppositionRelation


class StepRelation:
    """The union of some of the coalition's steps. The model must have `primed_steps`.

    A step leads into a set if all its outcomes do. One that is in `retried` needs only one outcome to, in the states
    given for it.
    """

    def __init__(
        self, model: SymbolicModel, steps: Sequence[Action], retried: Mapping[Action, Diagram] | None = None
    ) -> None:
        self._model = model
        retried = retried or {}
        self._apart = [step for step in steps if model.effect(step).may and step not in retried]
        apart = set(self._apart)
        self._joined = OppositionRelation(model, [step for step in steps if step not in apart], only_from=retried)

    def preimage(self, target: Diagram) -> Diagram:
        apart = (self._model.preimage(step, target, every_outcome=True) for step in self._apart)
        return self._joined.preimage(target) | self._model.dd.any_of(apart)
