"""Runs one statement on SQLite, given the rows that it is allowed to see."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from invcheck.replay.engine import Call, Database, LeftOutError, ReplayError, Result, Rows
from invcheck.replay.sqlite import Sqlite, SqlitePrinter, StatementError, identity_of, in_insertion_order
from invcheck.replay.ties import distance, settle_ties
from invcheck_ir.expr import ColumnRef, Const, Contended, Expr, Output, Select, Source, UnionAll
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Column, Dialect, Table
from invcheck_ir.statements import PROPOSED, Assignment, Delete, Failure, Insert, OnConflict, Update
from invcheck_ir.trace import Change
from invcheck_ir.values import Row, Type, Value, show_value
from invcheck_ir.walk import aliases_in, always_locks_subqueries, find, rewrite, tables_in

_SNAPSHOT, _LATEST = "snapshot", "latest"


@dataclass(frozen=True)
class View:
    snapshot: Database  # What the statement reads without locks. But for MySQL, it also picks its rows here.
    latest: Database  # The versions that it locks, checks again and changes, and what constraints see.
    next_identity: int = 0  # For the first row that it inserts.


def run_statement(sqlite: Sqlite, dialect: Dialect, call: Call, view: View) -> Result:
    try:
        return _Run(sqlite, dialect, call, view).result()
    except StatementError as error:
        return Result(error.failure)


def check_scale(table: Table, row: Row) -> None:
    for column in table.columns:
        value = row[column.name]
        scale = column.scale if column.type is Type.DECIMAL else 0
        if isinstance(value, Fraction) and scale is not None and (value * Fraction(10) ** scale).denominator > 1:
            raise LeftOutError(f"{table.name}.{column.name} would round {show_value(value, Type.DECIMAL)}")


def _collide(column: Column, one: Value, other: Value) -> bool:
    if isinstance(one, str) and isinstance(other, str) and column.case_blind:
        return one.lower() == other.lower()
    return one is not None and one == other


def _skips(query: Select) -> bool:
    return query.lock is not None and query.lock.contended is Contended.SKIP


class _Run:
    def __init__(self, sqlite: Sqlite, dialect: Dialect, call: Call, view: View) -> None:
        self.sqlite = sqlite
        self.dialect = dialect
        self.call = call
        self.view = view
        self.statement = call.statement
        self.subqueries = [each for each in find(self.statement, Select) if each is not self.statement]
        self.printer = SqlitePrinter(_SNAPSHOT, dict(self._locked_in_subqueries()))

    def result(self) -> Result:
        statement = self.statement
        self.sqlite.show(_SNAPSHOT, self.view.snapshot, tables_in(statement))
        if isinstance(statement, Select):
            rows = self._select(statement)
            return Result(count=len(rows), rows=rows)
        try:
            self.sqlite.store(self.view.latest, statement.table)
        except StatementError as error:
            raise ReplayError(f"concurrent transactions got past a constraint: {error}") from None
        with self.sqlite.statement():
            match statement:
                case Insert():
                    written = list(self._insert(statement))
                case Update():
                    written = self._update(statement)
                case Delete():
                    written = self._delete(statement)
        returning = [output.value for output in statement.returning]
        rows = tuple(self._values(returning, {statement.alias: row}) for row, _ in written if returning)
        if not isinstance(statement, Insert):
            rows = settle_ties(rows, [()] * len(rows), self.call.order)
        return Result(count=sum(count for _, count in written), rows=rows, changes=tuple(self._changes()))

    def _select(self, query: Select) -> Rows:
        """SQLite sorts. Ties are settled here, and so LIMIT and OFFSET must be applied here too."""
        width = len(query.outputs)
        keys = tuple(Output("key", ordering.key) for ordering in query.order_by)
        whole = replace(query, outputs=query.outputs + keys, limit=None, offset=None)
        found = self.sqlite.query(self._locking(query), in_insertion_order(whole))
        start = self._amount(query.offset) or 0
        rows = settle_ties(tuple(row[:width] for row in found), [row[width:] for row in found], self.call.order, start)
        return rows[start:][: self._amount(query.limit)]

    def _amount(self, amount: Expr | None) -> int | None:
        value = self._values([amount], {})[0] if amount else None
        return None if value is None else max(int(value), 0)

    def _locking(self, query: Select) -> SqlitePrinter:
        """Reads the locked tables at the latest versions of the rows that it picks."""
        if not query.lock or (self.view.snapshot is self.view.latest and not self.call.skipped):
            return self.printer
        tables = aliases_in(query)
        self.sqlite.show(_LATEST, self.view.latest, tables_in(query))
        narrowed = {}
        for alias in query.lock.aliases:
            narrowed[alias] = (_LATEST, self._pick(alias, tables[alias], query.sources, query.where))
        return replace(self.printer, narrowed={**self.printer.narrowed, **narrowed})

    def _locked_in_subqueries(self) -> Iterator[tuple[str, tuple[str, list[int]]]]:
        """The rows that are left for each table that a subquery locks, where those are not just the snapshot's."""
        mysql = self.dialect is Dialect.MYSQL
        if not self.call.skipped and (not mysql or self.view.snapshot is self.view.latest):
            return
        name, database = (_LATEST, self.view.latest) if mysql else (_SNAPSHOT, self.view.snapshot)
        for query in self.subqueries:
            tables = aliases_in(query)
            aliases = query.lock.aliases if query.lock and (mysql or _skips(query)) else ()
            for alias in tables if mysql and always_locks_subqueries(self.statement) else aliases:
                self.sqlite.show(name, database, [tables[alias]])
                yield alias, (name, sorted(database.get(tables[alias], {}).keys() - self._skipped(tables[alias])))

    def _skipped(self, table: str) -> set[int]:
        rows = dict((self.view.latest if self.dialect is Dialect.MYSQL else self.view.snapshot).get(table, {}))
        skipped = set()
        for name, wanted in self.call.skipped:
            if name == table and rows:
                columns = self.sqlite.schema[table].primary_key or tuple(wanted)
                distances = {
                    identity: distance([wanted[each] for each in columns], [row[each] for each in columns])
                    for identity, row in rows.items()
                }
                nearest = min(distances, key=distances.__getitem__)
                skipped.add(nearest)
                del rows[nearest]
        return skipped

    def _pick(self, alias: str, table: str, sources: tuple[Source, ...], where: Expr) -> list[int]:
        """The rows of one source whose latest versions a statement goes on to look at."""
        skipped = set() if any(map(_skips, self.subqueries)) else self._skipped(table)
        if self.dialect is not Dialect.MYSQL:
            return sorted(self._matching(alias, sources, where) - skipped)
        if skipped and self.call.isolation is Isolation.READ_COMMITTED and self.view.snapshot is not self.view.latest:
            # A scan that waits can miss only a row that has changed meanwhile.
            seen, latest = (each.get(table, {}) for each in (self.view.snapshot, self.view.latest))
            skipped = {identity for identity in skipped if seen.get(identity) != latest[identity]}
        return sorted(self.view.latest.get(table, {}).keys() - skipped)

    def _matching(self, alias: str, sources: tuple[Source, ...], where: Expr) -> set[int]:
        """In the snapshot."""
        query = Select((Output("identity", identity_of(alias)),), sources, where)
        return {int(found) for (found,) in self.sqlite.query(self.printer, query) if found is not None}

    def _targets(self, statement: Update | Delete) -> dict[int, Row]:
        """The latest versions of the rows that it picks, if those match."""
        seen, latest = (database.get(statement.table, {}) for database in (self.view.snapshot, self.view.latest))
        targets = {}
        source = Source(statement.alias, statement.table)
        for identity in self._pick(statement.alias, statement.table, (source,), statement.where):
            row = latest.get(identity)
            if row != seen.get(identity) and self.call.isolation is not Isolation.READ_COMMITTED:
                level = self.call.isolation.value
                raise ReplayError(f"{level} would refuse to change a row of {statement.table} that has moved on")
            if row is not None and self._holds(statement.where, {statement.alias: row}):
                targets[identity] = row
        return targets

    def _update(self, update: Update) -> list[tuple[Row, int]]:
        targets = self._targets(update)
        values = {each: self._assigned(update.assignments, {update.alias: row}) for each, row in targets.items()}
        pending = list(targets)
        while pending:  # Rows come in any order, so a key that is in the way may be moved first.
            refused = [
                identity for identity in pending if not self._try_update(update.table, identity, values[identity])
            ]
            if refused == pending:
                raise StatementError(Failure.UNIQUE)
            pending = refused
        return [({**row, **values[identity]}, 1) for identity, row in targets.items()]

    def _try_update(self, table: str, identity: int, values: Row) -> bool:
        try:
            self.sqlite.update(table, identity, values)
        except StatementError as error:
            if error.failure is not Failure.UNIQUE:
                raise
            return False
        return True

    def _delete(self, delete: Delete) -> list[tuple[Row, int]]:
        targets = self._targets(delete)
        for identity in targets:
            self.sqlite.delete(delete.table, identity)
        return [(row, 1) for row in targets.values()]

    def _insert(self, insert: Insert) -> Iterator[tuple[Row, int]]:
        """Each row that it writes, and what that adds to the count."""
        table = self.sqlite.schema[insert.table]
        written: set[int] = set()
        for index, values in enumerate(self._offered(insert)):
            row = {**self._generated(table, index), **dict(zip(insert.columns, values, strict=True))}
            identity, count = self.view.next_identity + index, 1
            try:
                self.sqlite.insert(table.name, identity, row)
            except StatementError as error:
                conflict = insert.on_conflict
                if error.failure is not Failure.UNIQUE or not conflict:
                    raise
                identity, existing = self._in_the_way(table, conflict, row)
                if conflict.assignments and identity in written and self.dialect is Dialect.POSTGRES:
                    raise StatementError(Failure.DATA) from None  # It refuses to write one row twice.
                rows = {insert.alias: existing, PROPOSED: row}
                if not conflict.assignments or not self._holds(conflict.where, rows):
                    continue
                assigned = self._assigned(conflict.assignments, rows)
                self.sqlite.update(table.name, identity, assigned)
                row = {**existing, **assigned}
                count = 1 if row == existing else conflict.count
            written.add(identity)
            yield row, count

    def _offered(self, insert: Insert) -> list[tuple[Value, ...]]:
        if not insert.source:
            return [self._values(row, {}) for row in insert.rows]
        query = self._as_query(insert.source)
        names = [output.name for output in query.outputs]
        return [
            self._values(insert.rows[0], {insert.source.alias: dict(zip(names, row, strict=True))})
            for row in self._select(query)
        ]

    def _as_query(self, source: Source) -> Select:
        match source.relation:
            case Select() as query:
                return query
            case UnionAll(parts):
                columns = [(output.name, output.value.type) for output in parts[0].outputs]
            case table:
                columns = [(column.name, column.type) for column in self.sqlite.schema[table].columns]
        return Select(tuple(Output(name, ColumnRef(source.alias, name, kind)) for name, kind in columns), (source,))

    def _generated(self, table: Table, index: int) -> Row:
        picked = self.call.generated[index] if index < len(self.call.generated) else {}
        return {column.name: picked.get(column.name) for column in table.columns}

    def _in_the_way(self, table: Table, conflict: OnConflict, row: Row) -> tuple[int, Row]:
        taken = [set(columns) for columns in conflict.keys]
        for key in table.keys:
            if set(key.columns) in taken and self._holds(key.where, {table.name: row}):
                for identity, other in self.sqlite.stored_rows(table.name).items():
                    clash = all(_collide(table.column(name), row[name], other[name]) for name in key.columns)
                    if clash and self._holds(key.where, {table.name: other}):
                        return identity, other
        raise StatementError(Failure.UNIQUE)

    def _changes(self) -> Iterator[tuple[int, Change]]:
        for table, after in self.sqlite.stored().items():
            before = self.view.latest.get(table, {})
            for identity in sorted(before.keys() | after.keys()):
                if before.get(identity) != after.get(identity):
                    if identity in after:
                        check_scale(self.sqlite.schema[table], after[identity])
                    yield identity, Change(table, before.get(identity), after.get(identity))

    def _assigned(self, assignments: Sequence[Assignment], rows: Mapping[str, Row]) -> Row:
        values = self._values((each.value for each in assignments), rows)
        return {each.column: value for each, value in zip(assignments, values, strict=True)}

    def _holds(self, condition: Expr, rows: Mapping[str, Row]) -> bool:
        return bool(self._values([condition], rows)[0])

    def _values(self, values: Iterable[Expr], rows: Mapping[str, Row]) -> tuple[Value, ...]:
        """Evaluate expressions in which each alias of `rows` stands for that row."""

        def fill(node: object) -> Const | None:
            if isinstance(node, ColumnRef) and node.alias in rows:
                return Const(rows[node.alias][node.column], node.type)
            return None

        outputs = tuple(Output("value", rewrite(value, fill)) for value in values)
        return self.sqlite.query(self.printer, Select(outputs))[0]
