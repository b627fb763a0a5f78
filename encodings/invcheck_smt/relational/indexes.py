"""Which part of which index InnoDB walks to find a statement's rows. That, not the WHERE clause, is what it locks."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import product, starmap, takewhile

from invcheck_ir.expr import TRUE, Apply, ColumnRef, Contended, Expr, LockMode, Op, Select
from invcheck_ir.schema import Table
from invcheck_ir.walk import as_collated, find, outer_aliases
from invcheck_smt.relational.access import Record, Scan
from invcheck_smt.relational.cells import Cell, collated
from invcheck_smt.solver.terms import Term, Terms

_MIRROR = {Op.EQ: Op.EQ, Op.LT: Op.GT, Op.LE: Op.GE, Op.GT: Op.LT, Op.GE: Op.LE}


@dataclass(frozen=True)
class Index:
    columns: tuple[str, ...]
    unique: bool
    clustered: bool

    def covers(self, table: Table, columns: Collection[str]) -> bool:
        """Its entries, which hold the primary key too, make it needless to read the rows."""
        return not self.clustered and {*self.columns, *table.primary_key}.issuperset(columns)


@dataclass(frozen=True)
class Range:
    """The entries with these values in the first columns, and within the bounds in the next."""

    terms: Terms
    table: Table
    index: Index
    equal: tuple[Cell, ...] = ()
    bounds: tuple[tuple[Op, Cell], ...] = ()

    @property
    def is_lookup(self) -> bool:
        return self.index.unique and len(self.equal) == len(self.index.columns)

    @property
    def is_possible(self) -> Term:
        return self.terms.all(~cell.null for cell in (*self.equal, *(cell for _, cell in self.bounds)))

    def contains(self, row: Record) -> Term:
        return ~self._is_outside(row, low=True) & ~self._is_outside(row, low=False)

    def shares_gap(self, entries: Sequence[tuple[Term, Record]], new: Record) -> Term:
        """No existing entry comes between a new one and the range."""
        fences = (
            present & self._is_outside(new, low) & (self._is_outside(row, low) | self._is_on_edge(row, low)) & between
            for present, row in entries
            for low, between in ((True, self.precedes(new, row)), (False, self.precedes(row, new)))
        )
        return ~self.terms.any(fences)

    def _entry(self, row: Record, column: str) -> Cell:
        return collated(self.table.column(column), row(column))

    def _is_outside(self, row: Record, low: bool) -> Term:
        beyond = self.terms.false
        if self.bounds:
            cell = self._entry(row, self.index.columns[len(self.equal)])
            tests = (
                {Op.GT: cell.value.le, Op.GE: cell.value.lt}
                if low
                else {Op.LT: lambda v: v.le(cell.value), Op.LE: lambda v: v.lt(cell.value)}
            )
            beyond = cell.null.pick(
                self.terms.const(low), self.terms.any(tests[op](b.value) for op, b in self.bounds if op in tests)
            )
        mine = [self._entry(row, column) for column in self.index.columns[: len(self.equal)]]
        return _is_less(mine, self.equal, beyond) if low else _is_less(self.equal, mine, beyond)

    def _is_on_edge(self, row: Record, low: bool) -> Term:
        """No other entry of a unique index can be on the same edge, so the gap beyond it stays open."""
        edges = [self.equal] if self.is_lookup else []
        if self.index.clustered and len(self.equal) + 1 == len(self.index.columns):
            edges = [(*self.equal, cell) for op, cell in self.bounds if op is (Op.GE if low else Op.LE)]
        return self.terms.any(
            self.terms.all(
                self._entry(row, column).equals(cell) for column, cell in zip(self.index.columns, edge, strict=True)
            )
            for edge in edges
        )

    def precedes(self, one: Record, other: Record) -> Term:
        columns = dict.fromkeys((*self.index.columns, *self.table.primary_key))
        mine, theirs = ([self._entry(row, column) for column in columns] for row in (one, other))
        return _is_less(mine, theirs, self.terms.false)


@dataclass(frozen=True)
class Path:
    """What some conditions say of an index: the values of its first columns, and bounds on the next."""

    index: Index
    equal: tuple[Sequence[Expr], ...]
    bounds: Sequence[tuple[Op, Expr]]

    @property
    def merit(self) -> tuple[bool, int, bool]:
        return self.index.unique and len(self.equal) == len(self.index.columns), len(self.equal), bool(self.bounds)


def best_path(table: Table, alias: str, conditions: Sequence[Expr]) -> Path:
    """A unique key if the conditions fix one, else the index with the longest usable prefix, else the whole table."""
    equal: dict[str, list[Expr]] = {}
    bounds: dict[str, list[tuple[Op, Expr]]] = {}
    for condition in conditions:
        options = [_comparison(as_collated(each, alias, table), alias) for each in _disjuncts(condition)]
        match options:
            case [(column, op, value)] if op is not Op.EQ:
                bounds.setdefault(column, []).append((op, value))
            case [(column, _, _), *_] if all(each and each[:2] == (column, Op.EQ) for each in options):
                equal.setdefault(column, [each[2] for each in options if each])

    def path(index: Index) -> Path:
        prefix = tuple(map(equal.__getitem__, takewhile(equal.__contains__, index.columns)))
        return Path(index, prefix, bounds.get(index.columns[len(prefix)], ()) if index.columns[len(prefix) :] else ())

    return max(map(path, indexes(table)), key=lambda each: each.merit)


def walked(scan: Scan) -> Path:
    """With nothing to look up, it reads a whole index rather than the table if that will do."""
    path = best_path(scan.table, scan.alias, scan.conditions)
    covering = (Path(index, (), ()) for index in indexes(scan.table) if index.covers(scan.table, scan.columns))
    return path if path.equal or path.bounds else next(covering, path)


def sole_entry(scan: Scan) -> tuple[str, ...]:
    """The columns of an index, if it locks only the entries there. A shared lock is put only on what is read."""
    index = walked(scan).index
    shares = scan.mode in (LockMode.SHARE, LockMode.KEY_SHARE) and scan.contended is not Contended.SKIP
    return index.columns if shares and index.covers(scan.table, scan.columns) else ()


def ranges(scan: Scan) -> list[Range]:
    path = walked(scan)

    def sought(position: int, value: Expr) -> Cell:
        return collated(scan.table.column(path.index.columns[position]), scan.value(value))

    cells = tuple((op, sought(len(path.equal), value)) for op, value in path.bounds)
    return [
        Range(scan.when.terms, scan.table, path.index, tuple(starmap(sought, enumerate(values))), cells)
        for values in product(*path.equal)
    ]


def indexes(table: Table) -> Iterator[Index]:
    yield Index(table.primary_key, unique=bool(table.primary_key), clustered=True)
    yield from (Index(key.columns, unique=True, clustered=False) for key in table.uniques if key.where == TRUE)
    for columns in (*table.indexes, *(key.columns for key in table.foreign_keys)):  # InnoDB indexes each foreign key.
        yield Index(columns, unique=False, clustered=False)


def _disjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Apply) and condition.op is Op.OR:
        return [part for operand in condition.operands for part in _disjuncts(operand)]
    return [condition]


def _comparison(condition: Expr, alias: str) -> tuple[str, Op, Expr] | None:
    """A column of the table, compared with something that is known before the scan."""
    if isinstance(condition, Apply) and condition.op in _MIRROR:
        left, right = condition.operands
        for column, op, value in ((left, condition.op, right), (right, _MIRROR[condition.op], left)):
            settled = alias not in outer_aliases(value) and not any(map(outer_aliases, find(value, Select)))
            if isinstance(column, ColumnRef) and column.alias == alias and settled:
                return column.column, op, value
    return None


def _is_less(left: Sequence[Cell], right: Sequence[Cell], tie: Term) -> Term:
    """In an index's order, where NULL comes first."""
    for one, other in reversed(list(zip(left, right, strict=True))):
        tie = one.same(other).pick(tie, one.null | (~other.null & one.value.lt(other.value)))
    return tie
