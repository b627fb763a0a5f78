"""The entries outside SQL during a run: locks, Redis, caches and shared fields.

Each `Touch` has a point of its own, and finds what the latest write before that point left under its key. Other lanes
may not be encoded yet, so what it finds is a promise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from invcheck_ir.entries import are_alike, can_see, key_text
from invcheck_ir.program import Key, Touch
from invcheck_ir.values import Type
from invcheck_smt.isolation.order import Point
from invcheck_smt.relational.cells import Cell, literal, pick
from invcheck_smt.relational.variables import Variables
from invcheck_smt.solver.terms import Sort, Term, Terms, sort_of


@dataclass(eq=False)
class Visit:
    """One thread's run of a `Touch`."""

    touch: Touch
    point: Point
    variables: Variables
    writes: Term
    lapses: list[tuple[Point, Term]] = field(default_factory=list)  # Where and when what it wrote is removed.


class Stores:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._visits: list[Visit] = []
        self._sources = cache(self._find_sources)

    def visit(self, name: str, touch: Touch, point: Point, guard: Term, variables: Variables) -> Visit:
        """Encode a `Touch`, and define the variables for what it finds."""
        terms = self._terms
        visit = Visit(touch, point, variables, terms.false)
        for field_name, kind in touch.reads:
            variables.cells[touch.found(field_name, kind).name] = self._promise(name, visit, field_name, kind)
        visit.writes = guard & variables.value(touch.writes).is_true
        self._visits.append(visit)
        return visit

    def _promise(self, name: str, visit: Visit, field_name: str, kind: Type) -> Cell:
        cell = cache(partial(self._found, visit, field_name, kind))
        value = self._terms.promise(f"{name}.{field_name}", sort_of(kind), lambda: cell().value)
        return Cell(value, self._terms.promise(f"{name}.{field_name} is null", Sort.BOOL, lambda: cell().null))

    def _found(self, reader: Visit, field_name: str, kind: Type) -> Cell:
        cell = literal(self._terms, None, kind)
        for writer, is_source in self._sources(reader):
            for name, value in writer.touch.fields:
                if (name, value.type) == (field_name, kind):
                    cell = pick(is_source, writer.variables.value(value), cell)
        return cell

    def _find_sources(self, reader: Visit) -> Sequence[tuple[Visit, Term]]:
        """Each write that a visit may find, and when it does. At most one of the conditions holds."""
        terms, at = self._terms, reader.point
        candidates = (each for each in self._visits if can_see(reader.touch, each.touch))
        earlier = [(each, at.follows(each.point) & each.writes & self._meet(reader, each)) for each in candidates]
        earlier = [(each, when) for each, when in earlier if when is not terms.false]
        sources = []
        for writer, when in earlier:
            replaced = terms.any(other.point.follows(writer.point) & also for other, also in earlier)
            lapsed = terms.any(at.follows(point) & happens for point, happens in writer.lapses)
            sources.append((writer, when & ~replaced & ~lapsed))
        return sources

    def _meet(self, reader: Visit, writer: Visit) -> Term:
        """The write is to the entry that is read."""

        def equal(mine: Key, theirs: Key) -> Term:
            if not are_alike(mine, theirs):
                mine, theirs = (key_text(mine),), (key_text(theirs),)
            pairs = zip(mine, theirs, strict=True)
            return self._terms.all(reader.variables.value(a).same(writer.variables.value(b)) for a, b in pairs)

        same_key = equal(reader.touch.key, writer.touch.key)
        return same_key if writer.touch.sweeps else same_key & equal(reader.touch.member, writer.touch.member)
