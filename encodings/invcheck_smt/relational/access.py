"""What one statement sees, and where it tells the database's lock manager what it does.

`Access` itself is the case of an atomic transaction: one view, and no locks. `postgres` and `mysql` refine it.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from invcheck_ir.expr import Contended, Expr, LockMode
from invcheck_ir.schema import Table
from invcheck_smt.relational.cells import Cell
from invcheck_smt.relational.tables import Database, Row, Slot
from invcheck_smt.solver.terms import Term

Record = Callable[[str], Cell]  # A row of a table or of a query, by column.
Locker = Callable[[Row, LockMode, Term, Contended], None]
Place = tuple[tuple[str, Record], ...]  # In a join and its subqueries: the row of each alias, outermost first.


@dataclass(frozen=True)
class Scan:
    """A pass over a table in search of rows to lock."""

    table: Table
    alias: str
    conditions: tuple[Expr, ...]  # All must hold for a row to be wanted.
    columns: Collection[str]  # Those that the statement needs.
    value: Callable[[Expr], Cell]  # Of an expression over the aliases that have their row before the pass starts.
    when: Term
    mode: LockMode
    contended: Contended
    thorough: Term  # It is sure to go from one end of its range to the other.
    wants: Callable[[Record], Term]  # Whether a row meets the conditions.
    outer: Place
    descending: str | None  # The column that the rows are first sorted by, if downwards.


@dataclass(frozen=True)
class Change:
    """One row, inserted, updated or deleted."""

    slot: Slot
    when: Term
    before: Row | None
    after: Row | None
    values: Mapping[str, Cell]  # The columns that are set.

    @property
    def table(self) -> Table:
        return self.slot.table

    def moves(self, columns: Collection[str]) -> Term:
        """It happens, and gives the row a new value in these columns, or takes one away."""
        if self.before is None or self.after is None:
            return self.when
        changed = (~self.before(column).same(self.values[column]) for column in columns if column in self.values)
        return self.when & self.when.terms.any(changed)


class Access:
    scans = False  # It locks what a statement passes on the way, not only what it finds.
    implicit_lock: LockMode | None = None  # What a read with no locking clause takes.

    def __init__(self, latest: Database) -> None:
        self.latest = latest  # What is committed, with the transaction's own writes. Constraints see this.

    def view(self, locking: bool) -> Database:
        """Where the statement looks for rows."""
        return self.latest

    def once_locked(self, mode: LockMode) -> Database:
        """Where it reads a row that it has locked."""
        return self.latest

    def scan(self, scan: Scan) -> Locker:
        """Only if it `scans`. Returns what to call in place of `lock` for the rows that it finds."""
        return self.lock

    def is_taken(self, row: Row, mode: LockMode) -> Term:
        """Whether another transaction's lock on the row is in the way."""
        return row.present.terms.false

    def lock(self, row: Row, mode: LockMode, when: Term, contended: Contended = Contended.WAIT) -> None:
        """The statement found this row in its view, and locks it."""

    def refuse_at_once(self, refused: Callable[[Database], Term]) -> None:
        """An UPDATE says when the rows of a view, changed as it would change them, break a NOT NULL or a CHECK."""

    def write(self, change: Change) -> Term:
        """Returns the condition under which the change makes a new version of the row."""
        return change.when

    def seek_key(
        self, table: Table, key: Sequence[str], clashes: Callable[[Record], Term], when: Term, upsert: LockMode | None
    ) -> None:
        """The statement looks for a row with a unique key that it is about to store.

        `upsert` is the lock that ON CONFLICT wants on that row: KEY_SHARE if it only skips its own.
        """

    def seek_parent(self, table: Table, key: Mapping[str, Cell], when: Term) -> None:
        """The statement looks for the row that a new reference points at."""

    def seek_children(self, table: Table, key: Mapping[str, Cell], when: Term) -> None:
        """The statement looks for rows that point at a key that it takes away."""

    def conclude(self) -> None:
        """The statement has made all its scans."""

    def finish(self, failure: Term) -> None:
        """The statement has been worked out, and ends with this `Failure` unless other transactions abort it."""


def has_key(key: Mapping[str, Cell], row: Record) -> Term:
    return reduce(Term.__and__, (row(column).equals(cell) for column, cell in key.items()))
