"""The states that a coalition's members think possible, on which their gates judge the facts that are hidden."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from cc2.arith.temporal import Formula
from cc2.compiler.semantics import formula_from_json, formula_to_json

Values: TypeAlias = Mapping[str, bool]


@dataclass(frozen=True, slots=True)
class PossibleStates:
    """Each of the independent `groups` lists the values that some hidden facts can have together.

    `cases` lists, for a monitor whose residual is hidden, each residual with values that can go with it.
    """

    groups: Sequence[Sequence[Values]] = ()
    cases: Mapping[str, Sequence[tuple[Formula, Values]]] = field(default_factory=dict)

    @property
    def known(self) -> dict[str, bool | None]:
        """Each fact's value, or None if it can have either."""
        return {
            fact: value if all(row[fact] is value for row in rows) else None
            for rows in self.groups
            for fact, value in rows[0].items()
        }

    def of(self, facts: Collection[str], monitors: Iterable[str]) -> "PossibleStates":
        """The same states, told apart by these facts and monitors alone. Groups that leave no doubt are dropped."""

        def only(values: Values) -> tuple[tuple[str, bool], ...]:
            return tuple(pair for pair in values.items() if pair[0] in facts)

        groups = (list(map(dict, dict.fromkeys(map(only, rows)))) for rows in self.groups)
        cases = {key: dict.fromkeys((one, only(values)) for one, values in self.cases.get(key, ())) for key in monitors}
        return PossibleStates(
            [rows for rows in groups if len(rows) > 1],
            {key: [(one, dict(values)) for one, values in found] for key, found in cases.items() if found},
        )

    def to_json(self) -> dict[str, Any]:
        cases = {key: [[formula_to_json(one), values] for one, values in found] for key, found in self.cases.items()}
        return {"groups": self.groups, "cases": cases}

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "PossibleStates":
        cases = data["cases"].items()
        return PossibleStates(
            data["groups"], {key: [(formula_from_json(one), values) for one, values in found] for key, found in cases}
        )
