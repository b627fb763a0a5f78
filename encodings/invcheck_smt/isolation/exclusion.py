"""Two things that keep transactions apart beside row locks: table locks, and the check of serializable transactions.

Neither makes a statement wait. The runs in which it would are left out, since it might as well have started later.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

from invcheck_ir.expr import Lock, Select, TableMode
from invcheck_ir.passes.named_locks import table_lock
from invcheck_ir.statements import Statement
from invcheck_ir.walk import aliases_in, find
from invcheck_smt.isolation.history import Stretch
from invcheck_smt.isolation.order import Instant, Point
from invcheck_smt.solver.terms import Term, Terms

# PostgreSQL's table of conflicts: for each mode, weakest first, a mark for each mode that it excludes.
_CONFLICTS = ("-------X", "------XX", "----XXXX", "---XXXXX", "--XX-XXX", "--XXXXXX", "-XXXXXXX", "XXXXXXXX")
_RANKS = {mode: rank for rank, mode in enumerate(TableMode)}


@dataclass(frozen=True, eq=False)
class _TableUse:
    modes: dict[str, TableMode]
    stretch: Stretch
    granted: Term

    def clashes(self, modes: dict[str, TableMode]) -> bool:
        shared = self.modes.keys() & modes.keys()
        return any(_CONFLICTS[_RANKS[self.modes[table]]][_RANKS[modes[table]]] == "X" for table in shared)


@dataclass(eq=False)
class SerialWrite:
    """A write of a serializable transaction that is not atomic."""

    service: str
    stretch: Stretch
    snapshot: Instant
    checked: Term  # It happens, and its transaction is not held open across a remote call.


class Exclusion:
    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._uses: list[_TableUse] = []
        self.serial_writes: list[SerialWrite] = []

    def use_tables(self, statement: Statement, stretch: Stretch, granted: Term) -> None:
        self._uses.append(_TableUse(_table_modes(statement), stretch, granted))

    def is_refused(self, statement: Statement, point: Point) -> Term:
        """Another thread's open transaction has a lock on a table that is in the statement's way."""
        return self._is_blocked(_table_modes(statement), point)

    def rules(self) -> Iterator[tuple[Point, Term]]:
        """What must hold, each if the run gets as far as its point."""
        if any(_RANKS[mode] > _RANKS[TableMode.ROW_EXCLUSIVE] for each in self._uses for mode in each.modes.values()):
            for each in self._uses:
                yield each.stretch.point, ~(each.granted & self._is_blocked(each.modes, each.stretch.point))
        # PostgreSQL would refuse only some overlaps of two writers. To refuse all keeps them atomic to each other.
        for first, second in permutations(self.serial_writes, 2):
            earlier, later = first.stretch.point, second.stretch.point
            if first.service == second.service and earlier.lane is not later.lane:
                over_before = second.snapshot(earlier) & ~first.stretch.is_pending(second.snapshot)
                yield later, (first.checked & second.checked & later.follows(earlier)).implies(over_before)

    def _is_blocked(self, modes: dict[str, TableMode], point: Point) -> Term:
        rivals = (each for each in self._uses if each.stretch.point.lane is not point.lane and each.clashes(modes))
        return self._terms.any(each.granted & each.stretch.is_pending(point.follows) for each in rivals)


def _table_modes(statement: Statement) -> dict[str, TableMode]:
    tables = aliases_in(statement)
    if (lock := table_lock(statement)) and lock.table:
        return dict.fromkeys(tables.values(), lock.table)
    modes = dict.fromkeys(tables.values(), TableMode.ACCESS_SHARE)
    modes |= {tables[alias]: TableMode.ROW_SHARE for each in find(statement, Lock) for alias in each.aliases}
    return modes if isinstance(statement, Select) else modes | {statement.table: TableMode.ROW_EXCLUSIVE}
