"""Amendment: how a policy's rules may change, and the entrenched ones that no change can weaken."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from .deontic import Modality, Norm
from .supervision import Spec

Rule: TypeAlias = Norm | Spec


@dataclass(frozen=True, slots=True)
class Policy:
    """Norms, oldest first, and temporal specs, with the ids of those that are entrenched. All ids are distinct."""

    norms: tuple[Norm, ...] = ()
    specs: tuple[Spec, ...] = ()
    entrenched: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        ids = {rule.id for rule in self.rules}
        if len(ids) < len(self.rules):
            raise ValueError("two rules of the policy share an id")
        if missing := self.entrenched - ids:
            raise ValueError(f"entrenched, but not in the policy: {', '.join(sorted(missing))}")

    @property
    def rules(self) -> tuple[Rule, ...]:
        return (*self.norms, *self.specs)


@dataclass(frozen=True, slots=True)
class Enact:
    """An amendment that adds a rule, replacing any with the same id."""

    rule: Rule


@dataclass(frozen=True, slots=True)
class Repeal:
    """An amendment that removes a rule."""

    id: str


@dataclass(frozen=True, slots=True)
class Amend:
    """An amendment that removes `id`, if it is there, and enacts `rule`.

    Requiring `id` would let `stabilize` oscillate.
    """

    id: str
    rule: Rule


Amendment: TypeAlias = Enact | Repeal | Amend


@dataclass(frozen=True, slots=True)
class Revision:
    """The outcome of `revise`. When there is a `refusal`, `policy` is unchanged."""

    policy: Policy
    refusal: str | None = None

    @property
    def accepted(self) -> bool:
        return self.refusal is None


def entrench(policy: Policy, *ids: str) -> Policy:
    return replace(policy, entrenched=policy.entrenched.union(ids))


def revise(policy: Policy, amendment: Amendment) -> Revision:
    """Applies the amendment, unless it would weaken or override an entrenched rule."""
    if (refusal := _refusal(policy, amendment)) is not None:
        return Revision(policy, refusal)
    rules = [rule for rule in policy.rules if rule.id not in _displaced(amendment)]
    if not isinstance(amendment, Repeal):
        rules.append(amendment.rule)
    norms = tuple(rule for rule in rules if isinstance(rule, Norm))
    specs = tuple(rule for rule in rules if isinstance(rule, Spec))
    return Revision(arbitrate(Policy(norms, specs, policy.entrenched)))


def arbitrate(policy: Policy) -> Policy:
    """Drops each norm that loses to an opposite on its target: entrenchment wins, then priority, then recency."""
    rank = {norm.id: (norm.id in policy.entrenched, norm.priority, age) for age, norm in enumerate(policy.norms)}

    def loses(norm: Norm) -> bool:
        if norm.target is None or norm.id in policy.entrenched:
            return False
        rivals = (rival for rival in policy.norms if rival.target == norm.target and _opposite(norm, rival))
        return any(rank[rival.id] > rank[norm.id] for rival in rivals)

    return replace(policy, norms=tuple(norm for norm in policy.norms if not loses(norm)))


def stabilize(policy: Policy, proposals: Sequence[Amendment]) -> Policy:
    """Offers the proposals in order, round after round, until a round changes nothing."""
    previous = None
    while policy != previous:
        previous = policy
        for proposal in proposals:
            policy = revise(policy, proposal).policy
    return policy


def _displaced(amendment: Amendment) -> set[str]:
    if isinstance(amendment, Repeal):
        return {amendment.id}
    return {amendment.rule.id, amendment.id} if isinstance(amendment, Amend) else {amendment.rule.id}


def _refusal(policy: Policy, amendment: Amendment) -> str | None:
    if isinstance(amendment, Repeal):
        return f"{amendment.id} is entrenched and cannot be repealed" if amendment.id in policy.entrenched else None
    for core in (rule for rule in policy.rules if rule.id in policy.entrenched):
        check = _weakening if core.id in _displaced(amendment) else _overriding
        if harm := check(core, amendment.rule):
            return f"{core.id} is entrenched: {harm}"
    return None


def _weakening(core: Rule, replacement: Rule) -> str | None:
    if isinstance(core, Spec):
        return "a temporal spec cannot be amended"
    if isinstance(replacement, Spec):
        return "it must stay a norm"
    for kept in ("id", "target", "modality", "condition", "repair"):
        if getattr(replacement, kept) != getattr(core, kept):
            return f"its {kept} cannot change"
    return f"its priority cannot fall below {core.priority}" if replacement.priority < core.priority else None


def _overriding(core: Rule, newcomer: Rule) -> str | None:
    if isinstance(core, Spec) or isinstance(newcomer, Spec):
        return None
    # A norm with no target can bear on every target.
    overlaps = core.target is None or newcomer.target in (None, core.target)
    if overlaps and _opposite(core, newcomer) and newcomer.priority >= core.priority:
        return f"{newcomer.id} would oppose it at equal or higher priority"
    return None


def _opposite(first: Norm, second: Norm) -> bool:
    return {first.modality, second.modality} == {Modality.OBLIGATORY, Modality.FORBIDDEN}
