"""SQLite in memory, made exact.

A number is a SQLite integer where it fits one, and otherwise a blob that spells a fraction in lowest terms. Equal
numbers are then equal to SQLite, so keys, joins and grouping are its own. Arithmetic and ordering call back to Python.

Queries read *views*: plain copies of the tables, loaded with the rows that they should see. Writes go to the *stored*
copy, which has the schema's constraints.
"""

import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any

from invcheck.replay.engine import Database, ReplayError, Rows
from invcheck.replay.printer import Printer, unqualified
from invcheck_ir.evaluate import cast, operate
from invcheck_ir.expr import TRUE, Aggregate, Apply, ColumnRef, Fold, Op, Ordering, Output, Select, Source
from invcheck_ir.schema import Action, ForeignKey, Schema, Table, references_to
from invcheck_ir.statements import Failure
from invcheck_ir.values import Row, Type, Value
from invcheck_ir.walk import rewrite

IDENTITY = "invcheck identity"  # The hidden column.
_STORED = "stored"
_LARGEST = 2**63 - 1
Cell = int | str | bytes | None


class StatementError(Exception):
    def __init__(self, failure: Failure, detail: str = "") -> None:
        super().__init__(detail)
        self.failure = failure


@dataclass(frozen=True)
class SqlitePrinter(Printer):
    view: str
    # For some aliases, another view to read, and the identities of the only rows to take from it.
    narrowed: Mapping[str, tuple[str, Sequence[int]]] = field(default_factory=dict)

    def literal(self, value: Value) -> str:
        match _encode(value):
            case None:
                return "NULL"
            case bytes() as fraction:
                return f"x'{fraction.hex()}'"
            case str() as text:
                return "('" + text.replace("'", "''").replace("\0", "' || char(0) || '") + "')"
            case number:
                return str(number)

    def table(self, name: str) -> str:
        return self.quote(f"{self.view}:{name}")

    def source(self, source: Source) -> str:
        if source.alias not in self.narrowed or not isinstance(source.relation, str):
            return super().source(source)
        view, identities = self.narrowed[source.alias]
        table = SqlitePrinter(view).table(source.relation)
        wanted = f"{self.quote(IDENTITY)} IN ({', '.join(map(str, identities))})"
        return f"(SELECT * FROM {table} WHERE {wanted}) AS {self.quote(source.alias)}"

    def function(self, expr: Apply) -> str:
        match expr:
            case Apply(Op.SAME, (left, right)):
                return f"({self.expr(left)} IS {self.expr(right)})"
            case Apply(Op.CAST, (operand,), kind):
                return f"exact_cast({self.expr(operand)}, '{operand.type.name}', '{kind.name}')"
            case Apply(Op.RAISE):
                return "data_error()"
            case _:
                return f"exact_{expr.op.name}({self.listed(expr.operands)})"

    def aggregate(self, expr: Aggregate) -> str:
        return "exact_" * (expr.fold is not Fold.COUNT) + super().aggregate(expr)

    def scalar(self, query: Select) -> str:
        rows = self.select(replace(query, outputs=(Output("value", query.outputs[0].value),)))
        return f"(SELECT CASE WHEN COUNT(*) > 1 THEN {self.several_rows()} ELSE value END FROM ({rows}))"

    def several_rows(self) -> str:
        return "data_error()"

    def ordering(self, ordering: Ordering) -> str:
        key = self.expr(ordering.key)
        if ordering.key.type is not Type.TEXT:
            key = f"CAST({key} AS TEXT) COLLATE exact"
        return f"{key} {'DESC' if ordering.descending else 'ASC'} NULLS {'FIRST' if ordering.nulls_first else 'LAST'}"

    def paging(self, query: Select) -> str:
        limit, offset = (self.expr(each) if each else "NULL" for each in (query.limit, query.offset))
        return f"LIMIT COALESCE({limit}, -1) OFFSET COALESCE({offset}, 0)"

    def select(self, query: Select) -> str:
        if query.group_by == ():
            return self._single_group(query)
        if query.limit or query.offset:
            query = in_insertion_order(query)
        return super().select(query)

    def _single_group(self, query: Select) -> str:
        """SQLite makes one group only if an output is an aggregate, and only then takes a HAVING."""
        outputs = [f"{self.expr(output.value)} AS output{index}" for index, output in enumerate(query.outputs)]
        rows = super().select(Select((), query.sources, query.where)).removeprefix("SELECT 1")
        group = f"SELECT {', '.join([*outputs, 'COUNT(*)'])}, {self.expr(query.having)} AS kept{rows}"
        named = ", ".join(f"output{index} AS {self.quote(output.name)}" for index, output in enumerate(query.outputs))
        return f"SELECT {named or '1'} FROM ({group}) WHERE kept {self.paging(query)}"


def identity_of(alias: str) -> ColumnRef:
    return ColumnRef(alias, IDENTITY, Type.INT)


def in_insertion_order(query: Select) -> Select:
    """Settle the ties of the query's own order."""
    if query.distinct or query.group_by is not None:
        return query
    tables = (source for source in query.sources if isinstance(source.relation, str))
    return replace(query, order_by=(*query.order_by, *(Ordering(identity_of(source.alias)) for source in tables)))


class Sqlite:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._printer = SqlitePrinter(_STORED)
        self._views: dict[tuple[str, str], Mapping[int, Row]] = {}  # What each table of each view holds now.
        self._filled: set[str] = set()  # The stored tables that may hold rows.
        self._defined: set[str] = set()  # The stored tables that exist. A run touches few of a large schema's.
        self._loose: list[tuple[str, ForeignKey]] = []  # Of those.
        self._sets_null = False  # A key of theirs does.
        self._data_error = False
        self._connection = sqlite3.connect(":memory:", isolation_level=None)
        self._run("PRAGMA foreign_keys = ON")
        self._add_functions()

    def close(self) -> None:
        self._connection.close()

    def show(self, view: str, database: Database, tables: Sequence[str]) -> None:
        """Make these tables of a view hold what they do in `database`."""
        printer = SqlitePrinter(view)
        for table in tables:
            rows = database.get(table, {})
            if (view, table) not in self._views:
                self._run(f"CREATE TABLE {printer.table(table)} ({printer.names(self._columns(table))})")
            elif self._views[view, table] == rows:
                continue
            self._run(f"DELETE FROM {printer.table(table)}")
            for identity in sorted(rows):
                self._insert(printer, table, identity, rows[identity])
            self._views[view, table] = rows

    def query(self, printer: SqlitePrinter, query: Select) -> Rows:
        kinds = [output.value.type for output in query.outputs]
        return tuple(tuple(map(_typed, cells, kinds)) for cells in self._run(printer.select(query)))

    def store(self, database: Database, *targets: str) -> None:
        """Replace the stored rows, ahead of writes to `targets`. `StatementError` if they break a constraint."""
        self._define([*(table for table, rows in database.items() if rows), *targets])
        if self._sets_null:  # That could break a CHECK of a row that is about to go too.
            self._run("PRAGMA foreign_keys = OFF")  # It makes SQLite prepare every statement again.
        with self.statement():
            for table in self._filled:
                self._run(f"DELETE FROM {self._printer.table(table)}")
        if self._sets_null:
            self._run("PRAGMA foreign_keys = ON")
        with self.statement():
            for table, rows in database.items():
                for identity, row in rows.items():
                    self.insert(table, identity, row)

    def stored(self) -> Database:
        return {table: self.stored_rows(table) for table in self.schema if table in self._filled}

    def stored_rows(self, table: str) -> dict[int, Row]:
        columns = self.schema[table].columns
        return {
            identity: {column.name: _typed(cell, column.type) for column, cell in zip(columns, cells, strict=True)}
            for identity, *cells in self._run(f"SELECT * FROM {self._printer.table(table)}")
        }

    @contextmanager
    def statement(self) -> Iterator[None]:
        """Writes that happen together or not at all. Foreign keys are checked at the end."""
        self._run("BEGIN")
        try:
            yield
            for child, key in self._loose:
                self._refuse_references(child, key, "NOT IN", "TRUE")
            self._run("COMMIT")
        finally:
            self._connection.rollback()

    def insert(self, table: str, identity: int, row: Row) -> None:
        self._filled.add(table)
        self._insert(self._printer, table, identity, row)

    def update(self, table: str, identity: int, values: Row) -> None:
        columns = ", ".join(f"{self._printer.quote(column)} = ?" for column in values)
        self._run(
            f"UPDATE {self._printer.table(table)} SET {columns} WHERE {self._printer.quote(IDENTITY)} = ?",
            [*values.values(), identity],
        )

    def delete(self, table: str, identity: int) -> None:
        for child, key in self._loose:
            if key.parent == table:  # InnoDB refuses even if another parent has the same values.
                self._refuse_references(child, key, "IN", f"{self._printer.quote(IDENTITY)} = {identity}")
        self._run(f"DELETE FROM {self._printer.table(table)} WHERE {self._printer.quote(IDENTITY)} = ?", [identity])

    def _refuse_references(self, child: str, key: ForeignKey, test: str, parents: str) -> None:
        """Fail if a reference is `IN`, or `NOT IN`, the parent rows that meet a condition."""
        printer = self._printer
        mine, theirs = (
            " AND ".join(f"{printer.quote(name)} IS NOT NULL" for name in names)
            for names in (key.columns, key.parent_columns)
        )
        targets = f"SELECT {printer.names(key.parent_columns)} FROM {printer.table(key.parent)}"
        reference = f"({printer.names(key.columns)}) {test} ({targets} WHERE {theirs} AND {parents})"
        if self._run(f"SELECT 1 FROM {printer.table(child)} WHERE {mine} AND {reference}"):
            raise StatementError(Failure.CONSTRAINT, "FOREIGN KEY constraint failed")

    def _insert(self, printer: SqlitePrinter, table: str, identity: int, row: Row) -> None:
        values = [identity, *(row[column.name] for column in self.schema[table].columns)]
        self._run(f"INSERT INTO {printer.table(table)} VALUES ({', '.join('?' * len(values))})", values)

    def _run(self, sql: str, values: Sequence[Value] = ()) -> list[Any]:
        self._data_error = False
        try:
            return self._connection.execute(sql, [_encode(value) for value in values]).fetchall()
        except sqlite3.IntegrityError as error:
            unique = error.sqlite_errorcode == sqlite3.SQLITE_CONSTRAINT_UNIQUE
            raise StatementError(Failure.UNIQUE if unique else Failure.CONSTRAINT, str(error)) from None
        except (sqlite3.Error, UnicodeEncodeError) as error:
            if self._data_error:
                raise StatementError(Failure.DATA) from None
            raise ReplayError(f"SQLite cannot run a statement: {error}") from error

    def _columns(self, table: str) -> list[str]:
        return [IDENTITY, *(column.name for column in self.schema[table].columns)]

    def _define(self, tables: list[str]) -> None:
        """With all that foreign keys tie to them."""
        for name in (name for name in tables if name not in self._defined):
            self._defined.add(name)
            for definition in self._definitions(table := self.schema[name]):
                self._run(definition)
            self._loose += ((name, key) for key in table.foreign_keys if _is_loose(key, self.schema))
            self._sets_null |= any(key.on_delete is Action.SET_NULL for key in table.foreign_keys)
            tables += (key.parent for key in table.foreign_keys)
            tables += (child.name for child, _ in references_to(self.schema, name))

    def _definitions(self, table: Table) -> Iterator[str]:
        """Columns get no type, so that SQLite converts nothing."""
        printer = self._printer
        parts = [
            f"{printer.quote(IDENTITY)} INTEGER PRIMARY KEY",
            *(
                printer.quote(column.name) + " NOT NULL" * (not column.nullable or column.name in table.primary_key)
                for column in table.columns
            ),
            *(f"CHECK ({printer.expr(rewrite(check, unqualified))})" for check in table.checks),
            *(
                f"{printer.foreign_key(key)} DEFERRABLE INITIALLY DEFERRED"
                for key in table.foreign_keys
                if not _is_loose(key, self.schema)
            ),
        ]
        yield f"CREATE TABLE {printer.table(table.name)} ({', '.join(parts)})"
        for number, key in enumerate(table.keys):
            index = printer.quote(f"key {number}:{table.name}")
            where = "" if key.where == TRUE else f" WHERE {printer.expr(rewrite(key.where, unqualified))}"
            yield f"CREATE UNIQUE INDEX {index} ON {printer.table(table.name)} ({printer.names(key.columns)}){where}"
            if any(table.column(name).case_blind for name in key.columns):  # Foreign keys need the exact index too.
                index = printer.quote(f"blind key {number}:{table.name}")
                folded = printer.folded(table, key)
                yield f"CREATE UNIQUE INDEX {index} ON {printer.table(table.name)} ({folded}){where}"

    def _add_functions(self) -> None:
        add = partial(self._connection.create_function, narg=-1, deterministic=True)
        for op in Op:
            add(f"exact_{op.name}", func=_cast if op is Op.CAST else partial(_operate, op))
        add("data_error", func=self._fail)
        folds: Mapping[Fold, Callable[[list[Any]], Value]] = {Fold.SUM: sum, Fold.MIN: min, Fold.MAX: max}
        for fold, combine in folds.items():
            self._connection.create_aggregate(f"exact_{fold.name}", 1, partial(_Group, combine))
        self._connection.create_collation("exact", _compare)

    def _fail(self) -> None:
        self._data_error = True  # SQLite does not pass on which exception a function raised.
        raise StatementError(Failure.DATA)


def _is_loose(key: ForeignKey, schema: Schema) -> bool:
    """MySQL lets a foreign key refer to columns that are not unique. SQLite does not, so a query checks it."""
    unique = any(
        each.where == TRUE and set(each.columns) == set(key.parent_columns) for each in schema[key.parent].keys
    )
    return not unique and key.on_delete is key.on_update is Action.RESTRICT


class _Group:
    def __init__(self, combine: Callable[[list[Any]], Value]) -> None:
        self._combine = combine
        self._values: list[Value] = []

    def step(self, cell: Cell) -> None:
        if cell is not None:
            self._values.append(_decode(cell))

    def finalize(self) -> Any:
        return _encode(self._combine(self._values)) if self._values else None


def _operate(op: Op, *cells: Cell) -> Cell:
    return _encode(operate(op, [_decode(cell) for cell in cells]))


def _cast(cell: Cell, source: str, target: str) -> Cell:
    return _encode(cast(_typed(cell, Type[source]), Type[source], Type[target]))


def _compare(left: str, right: str) -> int:
    difference = Fraction(left) - Fraction(right)
    return (difference > 0) - (difference < 0)


def _encode(value: Value) -> Cell:
    if value is None or isinstance(value, str):
        return value
    return int(value) if value.denominator == 1 and abs(value.numerator) <= _LARGEST else str(value).encode()


def _decode(cell: Cell) -> Value:
    if not isinstance(cell, bytes):
        return cell
    number = Fraction(cell.decode())
    return int(number) if number.denominator == 1 else number


def _typed(cell: Cell, kind: Type) -> Value:
    value = _decode(cell)
    if isinstance(value, int) and kind in (Type.BOOL, Type.DECIMAL):
        return bool(value) if kind is Type.BOOL else Fraction(value)
    return value
