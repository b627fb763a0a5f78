"""An InnoDB scan that waits goes on from where it stood.

At read committed it locks no gaps, so it misses a row that has come to match behind it meanwhile, or has moved there.
A join is a nest of passes, and a place in it is a row of each table that it has entered.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import Contended, Lock, LockMode, Select, Source
from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.schema import Schema
from invcheck_ir.statements import Insert, Statement
from invcheck_ir.walk import always_locks_subqueries, find, tables_in
from invcheck_smt.isolation.locks import Rivals
from invcheck_smt.isolation.order import Point
from invcheck_smt.relational.access import Place, Record, Scan
from invcheck_smt.relational.cells import Cell, known
from invcheck_smt.relational.indexes import Range, best_path, sole_entry
from invcheck_smt.relational.tables import Database, Row, Slot
from invcheck_smt.solver.terms import Sort, Term


def swept_tables(statement: Statement, schema: Schema) -> tuple[str, ...]:
    """Those in which it may miss a row: none, unless it waits for locks in more than one place."""
    locks = list(find(statement, Lock))
    if any(lock.contended is not Contended.WAIT for lock in locks):
        return ()
    sources = [each for each in find(statement, Source) if isinstance(each.relation, str)]
    if not always_locks_subqueries(statement):
        sources = [each for each in sources if any(each.alias in lock.aliases for lock in locks)]
    if not isinstance(statement, Select | Insert):
        sources.append(Source(statement.alias, statement.table))
    joins = isinstance(statement, Select) and len(statement.sources) > 1
    if len(sources) == 1 and not joins and not isinstance(statement, Insert):
        path = best_path(schema[str(sources[0].relation)], sources[0].alias, conjuncts(statement.where))
        if path.merit[0] and all(len(values) == 1 for values in path.equal):
            return ()
    return tables_in(tuple(sources))


@dataclass(frozen=True)
class _Pass:
    scan: Scan
    parts: Sequence[Range]
    peeks: bool  # It passes a locked row whose committed version it does not want.

    def at(self, row: Record) -> Place:
        return (*self.scan.outer, (self.scan.alias, row))

    def meets(self, row: Row) -> Term:
        return self.scan.when & row.present & row.present.terms.any(part.contains(row) for part in self.parts)

    def wants(self, row: Row) -> Term:
        return self.meets(row) & self.scan.wants(row)


class Cursor(Database):
    """The latest rows, without those that the scan misses."""

    def __init__(
        self,
        tables: Sequence[str],
        views: tuple[Database, Database, Database],
        rivals: Rivals,
        start: Point,
        waits: Term,
    ) -> None:
        """The `views` have the committed rows at the start, all rows then, and the committed ones at the end."""
        self._before, self._dirty, self._latest = views
        super().__init__(self._latest.slots)
        self._rivals = rivals
        self._start = start
        self._waits = waits
        self._terms = terms = start.time.terms
        self._passes: list[_Pass] = []
        self._is_held = cache(self._ask_held)
        self.missed = {
            slot: terms.var(f"{rivals.name} first passes {slot.name}", Sort.BOOL)
            for table in tables
            for slot in self.slots[table]
        }

    def sweep(self, scan: Scan, parts: Sequence[Range], peeks: bool) -> None:
        if scan.when is not self._terms.false:
            self._passes.append(_Pass(scan, parts, peeks))

    def rules(self) -> Iterator[Term]:
        """After all its passes. It need not miss a row that it may, since it can wait more than once."""
        passes = list(self._passes)
        stops = [
            (when, each.at(row))
            for each in passes
            for slot in self.slots[each.scan.table.name]
            for when, row in self._obstacles(each, slot)
        ]
        for slot, missed in self.missed.items():
            own = [each for each in passes if each.scan.table is slot.table]
            new, old = Row(self._latest, slot), Row(self._before, slot)
            wanted = [(each.wants(new), each.at(new)) for each in own]
            # Where it would have taken the row, or waited for it.
            taken = [(each.wants(old), each.at(old)) for each in own]
            taken += [(w, each.at(row)) for each in own if not each.peeks for w, row in self._obstacles(each, slot)]
            passed = self._terms.any(
                stopped
                & self._terms.all(when.implies(self._is_behind(place, stop)) for when, place in wanted)
                & ~self._terms.any(when & self._is_behind(place, stop) for when, place in taken)
                for stopped, stop in stops
            )
            yield missed.implies(self._waits & self._terms.any(when for when, _ in wanted) & passed)

    def _obstacles(self, each: _Pass, slot: Slot) -> Iterator[tuple[Term, Row]]:
        """At the start, another transaction has locked the row, or has made an entry for it and not yet committed."""
        old, dirty = Row(self._before, slot), Row(self._dirty, slot)
        held = self._is_held(slot, each.scan.mode, sole_entry(each.scan))
        if not each.parts[0].index.clustered:
            yield each.meets(old) & held, old
            yield each.meets(dirty) & (held | ~old.present), dirty
        else:
            yield (each.meets(old) & held) | (each.meets(dirty) & ~old.present), dirty

    def _ask_held(self, slot: Slot, mode: LockMode, entry: tuple[str, ...]) -> Term:
        return self._rivals.hold(slot, mode, self._start, entry)

    def _is_behind(self, place: Place, stop: Place) -> Term:
        for level, ((alias, one), (other_alias, other)) in enumerate(zip(place, stop, strict=False)):
            if alias != other_alias:
                break  # They are in different subqueries.
            if one != other:
                passes = (each for each in self._passes if (each.scan.outer, each.scan.alias) == (place[:level], alias))
                if (each := next(passes, None)) is None:
                    return self._terms.true  # It does not lock that table, which it may read in any order.
                part = each.parts[0]
                backwards = each.scan.descending in (*part.index.columns, *part.table.primary_key)
                return part.precedes(*((other, one) if backwards else (one, other)))
        return self._terms.false

    def _build(self, slot: Slot, column: str) -> Cell:
        cell = self._latest.read(slot, column)
        return known(cell.value & ~self.missed[slot]) if column == EXISTENCE and slot in self.missed else cell
