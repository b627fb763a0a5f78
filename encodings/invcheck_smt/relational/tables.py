"""The table interface: a database is a cell for each slot and column, built only when something reads it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from invcheck_ir.footprint import EXISTENCE
from invcheck_ir.schema import Table
from invcheck_smt.relational.cells import Cell, pick
from invcheck_smt.solver.terms import Term

VERSION = "#"  # A hidden column, which each write of a row sets to a number of its own.


@dataclass(frozen=True, eq=False)
class Slot:
    """Room for one row: a row of the initial database, or one that a certain INSERT may add."""

    table: Table
    name: str
    lane: int | None = None  # The lane of that INSERT.
    key: tuple[Term, ...] = ()  # In a keyed table, a slot is instead the place of the row with this primary key.


@dataclass(frozen=True)
class Write:
    slot: Slot
    when: Term
    values: Mapping[str, Cell]  # By column, with EXISTENCE for an insert or a delete.
    increments: Mapping[str, Term] = field(default_factory=dict)  # Where the new value is the old one plus this.

    def on(self, slot: Slot, column: str) -> Write | None:
        return self if slot is self.slot and column in self.values else None


@dataclass(frozen=True)
class KeyedWrite:
    """A write to a keyed table, whose slots may stand for the same row."""

    table: Table
    when: Term
    columns: Collection[str]
    at: Callable[[Slot], Write]  # What it does to any row.
    only: Slot | None  # The one row that it can change, unless it changes many.
    deletes: bool

    def on(self, slot: Slot, column: str) -> Write | None:
        if slot.table is not self.table or column not in self.columns:
            return None
        write = self.at(slot)
        return Write(write.slot, self.when & write.when, write.values, write.increments)


class Database(ABC):
    def __init__(self, slots: Mapping[str, Sequence[Slot]]) -> None:
        self.slots = slots
        self._cells: dict[tuple[Slot, str], Cell] = {}

    def read(self, slot: Slot, column: str) -> Cell:
        if (cell := self._cells.get((slot, column))) is None:
            cell = self._cells[slot, column] = self._build(slot, column)
        return cell

    def rows(self, table: str) -> list[Row]:
        """The rows that may be there."""
        rows = (Row(self, slot) for slot in self.slots[table])
        return [row for row in rows if row.present is not row.present.terms.false]

    @abstractmethod
    def _build(self, slot: Slot, column: str) -> Cell: ...


class Written(Database):
    """A database after some writes."""

    def __init__(
        self, base: Database, writes: Iterable[Write | KeyedWrite], added: Mapping[Slot, Mapping[str, Cell]]
    ) -> None:
        super().__init__(base.slots)
        self.base = base
        self.writes = tuple(writes)
        self._added = dict(added)  # What the new rows hold. It needs no condition, since they were not there before.

    def _build(self, slot: Slot, column: str) -> Cell:
        cell = self._added.get(slot, {}).get(column) or self.base.read(slot, column)
        for each in self.writes:
            if write := each.on(slot, column):
                cell = after(write, write.when, column, cell)
        return cell


@dataclass(frozen=True)
class Row:
    database: Database
    slot: Slot

    @property
    def present(self) -> Term:
        return self.database.read(self.slot, EXISTENCE).value

    def __call__(self, column: str) -> Cell:
        return self.database.read(self.slot, column)


def after(write: Write, when: Term, column: str, before: Cell) -> Cell:
    """Increments stay a sum, in which the solver can see that their order makes no difference."""
    if column in write.increments:
        return Cell(before.value + when.pick(write.increments[column], when.terms.const(0)), before.null)
    return pick(when, write.values[column], before)
