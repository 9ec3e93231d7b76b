"""A thin layer over oxidd, in which a fact is one BDD variable and a counter or monitor is a binary number."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias, TypeVar, assert_never

from oxidd.bcdd import BCDDFunction, BCDDManager, BCDDSubstitution

from ..game import CountReached, FactIs, Junction, Prop, SlotIn, Variable
from ..limits import MAX_NODES, ProofUndecided, ResourceLimit

Diagram: TypeAlias = BCDDFunction
T = TypeVar("T")

# oxidd recurses once for each variable on the native stack, and would crash the process well past this.
MAX_VARIABLES = 30_000

_NODES_BEFORE_COLLECTING = 400_000


class DiagramManager:
    """Owns the BDDs of one proof. `widths` gives the variables in order, with their numbers of bits.

    Each bit of a variable in `primed` is followed by a primed copy, which holds its next value in a transition
    relation.
    """

    def __init__(
        self, widths: Mapping[Variable, int], resources: ResourceLimit, primed: Iterable[Variable] = ()
    ) -> None:
        self.resources = resources
        # Nodes take memory only as they are made, but the cache takes all of its own at once.
        cache = 1 << min(20, 11 + sum(widths.values()) // 4)
        capacity = min(max(resources.limits.max_nodes, 0), MAX_NODES)
        self.manager = BCDDManager(capacity, cache, 1)
        self.true, self.false = self.manager.true(), self.manager.false()
        self._most_kept = capacity // 2
        self._collect_at = min(_NODES_BEFORE_COLLECTING, self._most_kept)
        # The numbers of each variable's bits, most significant first. A bit's primed copy has the next number.
        self.numbers: dict[Variable, range] = {}
        doubled, count = set(primed), 0
        for variable, width in widths.items():
            stride = 2 if variable in doubled else 1
            self.numbers[variable] = range(count, count + width * stride, stride)
            count += width * stride
        if count > MAX_VARIABLES:
            raise ProofUndecided(
                f"the proof needs {count:,} variables, and the limit is {MAX_VARIABLES:,}; split the coalition"
            )
        self.bits = [self.manager.var(number) for number in self.manager.add_vars(count)]

    def check(self) -> None:
        """Checks the time limit, and collects garbage, which oxidd would put off until it was nearly full."""
        self.resources.check()
        if self.manager.approx_num_inner_nodes() > self._collect_at:
            self.manager.gc()
            alive = self.manager.num_inner_nodes()
            self._collect_at = alive + min(max(_NODES_BEFORE_COLLECTING, alive // 2), self._most_kept - alive // 2)

    def all_of(self, parts: Iterable[Diagram]) -> Diagram:
        return self.folded(list(parts) or [self.true], BCDDFunction.__and__)

    def any_of(self, parts: Iterable[Diagram]) -> Diagram:
        return self.folded(list(parts) or [self.false], BCDDFunction.__or__)

    def folded(self, parts: Sequence[T], combine: Callable[[T, T], T]) -> T:
        """Combines the parts as a balanced tree, so that a large result is not rebuilt for each small part."""
        if len(parts) == 1:
            return parts[0]
        middle = len(parts) // 2
        left, right = self.folded(parts[:middle], combine), self.folded(parts[middle:], combine)
        self.check()
        return combine(left, right)

    def of(self, prop: Prop) -> Diagram:
        match prop:
            case FactIs(fact, value):
                return self.equals(fact, value)
            case CountReached(slot, amount, value):
                return self.at_least(slot, amount) if value else ~self.at_least(slot, amount)
            case SlotIn(slot, values, value):
                among = self.any_of(self.equals(slot, one) for one in values)
                return among if value else ~among
            case Junction(every, parts):
                return (self.all_of if every else self.any_of)(map(self.of, parts))
            case bool():
                return self.true if prop else self.false
            case _:
                assert_never(prop)

    def digits(self, variable: Variable, value: int) -> list[tuple[int, bool]]:
        """Each bit's number, and whether the value has it set, least significant first."""
        return [(number, bool(value >> power & 1)) for power, number in enumerate(reversed(self.numbers[variable]))]

    def equals(self, variable: Variable, value: int) -> Diagram:
        cube = self.true
        for bit, is_set in self.digits(variable, value):
            cube &= self.bits[bit] if is_set else ~self.bits[bit]
        return cube

    def at_least(self, variable: Variable, amount: int) -> Diagram:
        enough = self.true
        for bit, is_set in self.digits(variable, amount):
            enough = self.bits[bit] & enough if is_set else self.bits[bit] | enough
        return enough

    def added(self, variable: Variable, amount: int, cap: int) -> dict[int, Diagram]:
        """Each bit of `min(variable + amount, cap)`."""
        full = self.at_least(variable, max(cap - amount, 0))
        bits, carry = {}, self.false
        for (bit, is_set), (_, in_cap) in zip(self.digits(variable, amount), self.digits(variable, cap), strict=True):
            old = self.bits[bit]
            total = ~(old ^ carry) if is_set else old ^ carry
            carry = old | carry if is_set else old & carry
            bits[bit] = full | total if in_cap else ~full & total
        return bits

    def example(self, where: Diagram, facts: Iterable[str]) -> dict[str, bool]:
        """Values of the facts at some point of a diagram that is not empty, false wherever they can be."""
        true = set()
        while (number := where.node_var()) is not None:
            high, low = where.cofactors() or (where, where)
            if low.satisfiable():
                where = low
            else:
                where = high
                true.add(number)
        return {fact: self.numbers[fact][0] in true for fact in facts}


def substitution(bits: Mapping[int, Diagram]) -> BCDDSubstitution | None:
    return BCDDFunction.make_substitution(bits.items()) if bits else None
