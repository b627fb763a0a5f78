"""An InnoDB scan that waits goes on from where it stood.

At read committed it locks no gaps, so it misses a row that has come to match behind it meanwhile.
"""

from collections.abc import Sequence
from functools import partial

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import Contended, Lock, Select, Source
from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.schema import Schema
from invcheck_ir.statements import Insert, Statement
from invcheck_ir.walk import find
from invcheck_smt.access import Scan
from invcheck_smt.cells import Cell, known
from invcheck_smt.indexes import Range, best_path
from invcheck_smt.locks import Rivals
from invcheck_smt.order import Point
from invcheck_smt.tables import Database, Row, Slot
from invcheck_smt.terms import Sort, Term


def scanned_source(statement: Statement, schema: Schema) -> Source | None:
    """The table in which it locks a range of rows, unless it joins that to others."""
    locks = list(find(statement, Lock))
    if isinstance(statement, Select):
        if locks != [statement.lock] or locks[0].contended is not Contended.WAIT or len(statement.sources) > 1:
            return None
        (source,) = statement.sources
    elif isinstance(statement, Insert) or locks:
        return None
    else:
        source = Source(statement.alias, statement.table)
    is_lookup, *_ = best_path(schema[str(source.relation)], source.alias, conjuncts(statement.where)).merit
    return None if is_lookup else source


class Cursor(Database):
    """The latest rows, without those that the scan misses."""

    def __init__(
        self, source: Source, views: tuple[Database, Database, Database], rivals: Rivals, start: Point, waits: Term
    ) -> None:
        """The `views` have the committed rows at the start, all rows then, and the committed ones at the end."""
        self._before, self._dirty, self._latest = views
        super().__init__(self._latest.slots)
        self.source = source
        self._rivals = rivals
        self._start = start
        self._waits = waits
        self._terms = terms = start.time.terms
        self._reasons: dict[Slot, Term] = {}
        self.missed = {
            slot: terms.promise(f"{rivals.name} misses {slot.name}", Sort.BOOL, partial(self._why, slot))
            for slot in self.slots[str(source.relation)]
        }

    def sweep(self, scan: Scan, parts: Sequence[Range], peeks: bool) -> None:
        """If it `peeks`, it passes a locked row whose committed version it does not want."""
        terms, name = self._terms, self._rivals.name
        busy = {slot: self._is_busy(slot, scan) for slot in self.missed}
        for slot in self.missed:
            old, new = Row(self._before, slot), Row(self._latest, slot)
            stops = ((busy[other], Row(self._dirty, other)) for other in self.missed if other is not slot)
            behind = terms.any(
                when & part.contains(stop) & part.precedes(*((stop, new) if scan.backwards else (new, stop)))
                for when, stop in stops
                for part in parts
            )
            self._reasons[slot] = terms.all(
                [
                    self._waits,
                    terms.var(f"{name} first passes {slot.name}", Sort.BOOL),  # It may wait more than once.
                    new.present & scan.wants(new) & ~(old.present & scan.wants(old)),
                    behind & (terms.true if peeks else ~busy[slot]),
                ]
            )

    def _is_busy(self, slot: Slot, scan: Scan) -> Term:
        """At the start, another transaction has locked the row, or has inserted it and not yet committed."""
        present = Row(self._before, slot).present
        return present.pick(self._rivals.hold(slot, scan.mode, self._start), Row(self._dirty, slot).present)

    def _why(self, slot: Slot) -> Term:
        return self._reasons.get(slot, self._terms.false)

    def _build(self, slot: Slot, column: str) -> Cell:
        cell = self._latest.read(slot, column)
        return known(cell.value & ~self.missed[slot]) if column == EXISTENCE and slot in self.missed else cell
