"""Zones: convex sets of clock values, as difference bound matrices.

Entry (i, j) bounds clock i minus clock j, and clock 0 is always zero. A bound is one integer, so that tighter is
smaller: `< c` is 2c and `<= c` is 2c + 1. Every zone is kept canonical, with each entry as tight as the others imply.
Inclusion is then a comparison of entries. The operations follow Bengtsson and Yi, "Timed Automata: Semantics,
Algorithms and Tools".
"""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

Constraint = tuple[int, int, int]  # Clock i minus clock j is within the bound.
Reset = tuple[int, int]  # A clock and its new value.
UNBOUNDED = 1 << 60
ZERO = 1  # The bound `<= 0`.
UNUSED = -1  # The ceiling of a clock that is compared with nothing before its next reset.


def bound(value: int, strict: bool) -> int:
    return 2 * value + (not strict)


def negated(constraint: Constraint) -> Constraint:
    i, j, limit = constraint
    return j, i, 1 - limit


@dataclass(frozen=True, slots=True)
class Zone:
    """A zone that is not empty. Operations whose result may be empty return None for that."""

    size: int  # The number of clocks, with clock 0.
    bounds: tuple[int, ...]  # Row by row.

    @staticmethod
    def origin(size: int) -> "Zone":
        return Zone(size, (ZERO,) * (size * size))

    def includes(self, other: "Zone") -> bool:
        return all(map(operator.ge, self.bounds, other.bounds))

    def constraints(self) -> list[Constraint]:
        entries = ((*divmod(position, self.size), limit) for position, limit in enumerate(self.bounds))
        return [(i, j, limit) for i, j, limit in entries if i != j and limit != UNBOUNDED]

    def where(self, constraints: Iterable[Constraint]) -> "Zone | None":
        """Return the part that meets the constraints."""
        size, bounds = self.size, list(self.bounds)
        for i, j, limit in constraints:
            if limit >= bounds[i * size + j]:
                continue
            if _add(limit, bounds[j * size + i]) < ZERO:
                return None
            onwards = _finite_row(bounds, size, j)
            for row in range(0, size * size, size):
                through = _add(bounds[row + i], limit)
                if through < bounds[row + j]:
                    _tighten(bounds, row, through, onwards)
        return Zone(size, tuple(bounds))

    def without(self, constraints: Iterable[Constraint]) -> list["Zone"]:
        """Return disjoint zones that make up the part that breaks one of the constraints."""
        pieces, rest = [], self
        for constraint in constraints:
            i, j, limit = constraint
            if limit >= rest.bounds[i * self.size + j]:
                continue
            inside = rest.where([constraint])
            if inside is None:
                return [self]
            if outside := rest.where([negated(constraint)]):
                pieces.append(outside)
            rest = inside
        return pieces

    def future(self) -> "Zone":
        bounds = list(self.bounds)
        bounds[self.size :: self.size] = [UNBOUNDED] * (self.size - 1)
        return Zone(self.size, tuple(bounds))

    def past(self) -> "Zone":
        size, bounds = self.size, list(self.bounds)
        for clock in range(1, size):
            bounds[clock] = min(bounds[size + clock :: size])
        return Zone(size, tuple(bounds))

    def after(self, resets: Iterable[Reset]) -> "Zone":
        size, bounds = self.size, list(self.bounds)
        for clock, value in resets:
            for other in range(size):
                if other != clock:
                    bounds[clock * size + other] = _add(bound(value, False), bounds[other])
                    bounds[other * size + clock] = _add(bounds[other * size], bound(-value, False))
        return Zone(size, tuple(bounds))

    def before(self, resets: Sequence[Reset]) -> "Zone | None":
        """Return the values that the resets, each of another clock, take into this zone."""
        exactly = [((clock, 0, bound(value, False)), (0, clock, bound(-value, False))) for clock, value in resets]
        reached = self.where(constraint for pair in exactly for constraint in pair)
        if reached is None:
            return None
        size, bounds = self.size, list(reached.bounds)
        for clock, _ in resets:
            for other in range(size):
                if other != clock:
                    bounds[clock * size + other] = UNBOUNDED
                    bounds[other * size + clock] = bounds[other * size]
        return Zone(size, tuple(bounds))

    def widened(self, lower: Sequence[int], upper: Sequence[int]) -> "Zone":
        """Forget what no guard can tell, given the largest constant that bounds each clock from below and from above.

        This is the extrapolation Extra+LU of Behrmann, Bouyer, Larsen and Pelánek. It leaves finitely many zones.
        """
        size, old, bounds = self.size, self.bounds, list(self.bounds)
        past_upper = [clock for clock in range(1, size) if old[clock] < bound(-upper[clock], True) + 1]
        for clock in range(1, size):
            ceiling = bound(lower[clock], False)
            past_lower = old[clock] < bound(-lower[clock], True) + 1
            for position in range(clock * size, (clock + 1) * size):
                if past_lower or old[position] > ceiling:
                    bounds[position] = UNBOUNDED
        for clock in past_upper:
            bounds[clock::size] = [min(bound(-upper[clock], True), ZERO)] + [UNBOUNDED] * (size - 1)
        bounds[:: size + 1] = [ZERO] * size
        for middle in range(size):
            onwards = _finite_row(bounds, size, middle)
            if len(onwards) > 1:
                for row in range(0, size * size, size):
                    if bounds[row + middle] != UNBOUNDED:
                        _tighten(bounds, row, bounds[row + middle], onwards)
        return Zone(size, tuple(bounds))


def _add(first: int, second: int) -> int:
    if first == UNBOUNDED or second == UNBOUNDED:
        return UNBOUNDED
    return first + second - ((first | second) & 1)


def _finite_row(bounds: list[int], size: int, clock: int) -> list[tuple[int, int]]:
    return [entry for entry in enumerate(bounds[clock * size : (clock + 1) * size]) if entry[1] != UNBOUNDED]


def _tighten(bounds: list[int], row: int, first: int, onwards: list[tuple[int, int]]) -> None:
    """Shorten a row by the paths that start with `first` and go on along another row."""
    for column, second in onwards:
        total = first + second - ((first | second) & 1)  # This is `_add`, spelt out in the hottest loop.
        if total < bounds[row + column]:
            bounds[row + column] = total
