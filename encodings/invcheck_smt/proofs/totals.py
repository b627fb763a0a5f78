"""A sum over any number of rows: an unknown total, plus what each write has changed."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from invcheck_ir.schema import Table
from invcheck_smt.isolation.history import View
from invcheck_smt.proofs.universe import Choice, is_same
from invcheck_smt.relational.tables import Database, KeyedWrite, Row, Write, Written
from invcheck_smt.solver.terms import Sort, Term, Terms


@dataclass(frozen=True)
class Total:
    terms: Terms
    table: Table
    columns: Collection[str]  # Those that a row's share depends on.
    sort: Sort
    share: Callable[[Row], Term]
    unknown: Callable[[Database], Term]  # The total in a database of which nothing is known.

    def of(self, database: Database) -> Term:
        match database:
            case Choice():
                return database.condition.pick(self.of(database.then), self.of(database.otherwise))
            case Written():
                return self._since(database.base, database, database.writes)
            case View(history=history):  # Its writes are not all known yet.
                writes = (write for stretch in history.stretches for write in stretch.writes)
                return self.terms.promise("total", self.sort, lambda: self._since(history.initial, database, writes))
            case _:
                return self.unknown(database)

    def _since(self, base: Database, database: Database, writes: Iterable[Write | KeyedWrite]) -> Term:
        terms = self.terms
        relevant = [
            write
            for write in writes
            if isinstance(write, KeyedWrite) and write.table is self.table
            if not set(write.columns).isdisjoint(self.columns)
        ]
        slots = list(dict.fromkeys(write.only for write in relevant if write.only))
        changes = (
            terms.any(is_same(slot, other) for other in slots[:at]).pick(
                terms.const(0), self.share(Row(database, slot)) - self.share(Row(base, slot))
            )
            for at, slot in enumerate(slots)
        )
        many = terms.any(write.when for write in relevant if not write.only)
        return many.pick(terms.fresh("total", self.sort), terms.sum([self.of(base), *changes]))
