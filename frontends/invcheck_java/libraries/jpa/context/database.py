"""Runs the statements that Hibernate would send, in the current transaction."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from invcheck_ir import schema
from invcheck_ir.build import const, is_null_literal
from invcheck_ir.expr import Expr, Op, Select
from invcheck_ir.footprint import EXISTENCE, columns_read
from invcheck_ir.program import Execute
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.statements import Sql
from invcheck_ir.values import Type
from invcheck_ir.walk import tables_in
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.libraries.jpa.context import errors
from invcheck_java.libraries.jpa.metamodel.mapping import Column, Entity, Event
from invcheck_java.libraries.jpa.metamodel.reading import mappings_of
from invcheck_java.libraries.jpa.metamodel.settings import Hibernate
from invcheck_java.libraries.jpa.sql import nodes
from invcheck_java.libraries.jpa.sql.printing import spell
from invcheck_java.libraries.spring.tx import transactions

Values = dict[Column, Expr]
HINT = 'docs/jpa.md lists what is modelled; list the method under "harmless" in the manifest if it does not matter'


@dataclass(frozen=True)
class Lock:
    """A `LockModeType`, with the lock timeout that a hint gives it."""

    mode: str = "NONE"
    timeout: str = ""

    @property
    def pessimistic(self) -> bool:
        return self.mode.startswith("PESSIMISTIC")

    def clause(self, dialect: Dialect, aliases: Sequence[str] = ()) -> str:
        """What follows FOR. `aliases` limits it where the database cannot lock the far side of an outer join."""
        if not self.pessimistic:
            return ""
        exclusive = "no key update" if dialect is Dialect.POSTGRES else "update"
        only = f" of {', '.join(aliases)}" if aliases and dialect is not Dialect.MYSQL else ""
        contended = {"0": " nowait", "-2": " skip locked"}.get(self.timeout, "")
        return f"{'share' if self.mode == 'PESSIMISTIC_READ' else exclusive}{only}{contended}"


NO_LOCK = Lock()


class Database:
    """The tables, as one service's entities see them."""

    def __init__(self, m: Machine) -> None:
        self.m, self.service = m, m.service
        self.mappings = mappings_of(m.environment.classes)
        self._tables = m.shared((Database, self.service), self._tables_by_name)

    @property
    def settings(self) -> Hibernate | None:
        """Those of the service's entities, if the application has any."""
        classes = sorted(self.mappings.classes, key=lambda each: each.service != self.service)
        return self.mappings.settings(classes[0]) if classes else None

    def _tables_by_name(self) -> dict[str, schema.Table]:
        own_last = sorted(self.m.environment.schema.values(), key=lambda each: each.service == self.service)
        return {each.sql_name: each for each in own_last}

    def table(self, name: str) -> schema.Table | None:
        return self._tables.get(name)

    def column(self, column: Column) -> schema.Column:
        """The column as the schema has it. Where it is missing, reading the statement says so."""
        table = self.table(column.table)
        found = (each for each in (table.columns if table else ()) if each.name == column.name)
        return next(found, schema.Column(column.name, column.type))

    def are_apart(self, first: str, second: str) -> bool:
        """Whether the decomposition gives two tables to different services."""
        one, other = self.table(first), self.table(second)
        return one is not None and other is not None and one.service != other.service

    def enforces(self, columns: Sequence[Column]) -> bool:
        """Whether a foreign key makes sure that the row which these columns point at is there."""
        table, names = self.table(columns[0].table), {each.name for each in columns}
        keys = (each for each in (table.foreign_keys if table else ()) if set(each.columns) == names)
        return table is not None and any(
            self.m.environment.schema[each.parent].service == table.service for each in keys
        )

    def stored_type(self, column: Column, term: Expr) -> Type:
        """The type in which a term is bound to a column. DDL may give the column another than the attribute's."""
        kind = self.column(column).type
        return term.type if {kind, term.type} == {Type.INT, Type.DECIMAL} else kind

    def bound(self, column: Column, term: Expr) -> nodes.Bound:
        return nodes.Bound(self.m.terms.cast(term, self.stored_type(column, term)))

    def assignments(self, values: Mapping[Column, Expr]) -> nodes.Assignments:
        return tuple((column.name, self.bound(column, term)) for column, term in values.items())

    def matching(self, rows: Sequence[Mapping[Column, Expr]]) -> nodes.Node:
        """The condition that a row has the values of one of these, which all have the same columns."""
        names = [nodes.Name("", column.name) for column in rows[0]]
        return nodes.among(names, [[self.bound(*pair) for pair in row.items()] for row in rows])

    def prepare(self, statement: nodes.Statement, keys: Sequence[str] | None = None) -> tuple[Sql, list[Expr]]:
        text, arguments = spell(statement, self.m.settings.dialect)
        types = [None if is_null_literal(each) else each.type for each in arguments]
        return self.m.environment.reader.prepare(text, types, self.m.span, service=self.service, keys=keys), arguments

    def execute(self, statement: nodes.Statement, keys: Sequence[str] | None = None, optional: bool = False) -> Execute:
        """An optional query is left out of the program if nothing reads its result, and is taken not to fail."""
        m, transaction = self.m, transactions.current(self.m)
        sql, arguments = self.prepare(statement, keys)
        if fetched := self._fetch_from_other_services(sql):
            sql, arguments = self.prepare(nodes.With(fetched, statement), keys)
        reads = isinstance(sql.statement, Select)
        only_reads = isinstance(sql.statement, Select) and not sql.statement.lock
        if not only_reads and transaction and transaction.definition.read_only:
            errors.throw(m, "HibernateException", const(m.settings.dialect is not Dialect.GENERIC))
        connection, isolation = transactions.connection(m), transaction.definition.isolation if transaction else None
        done = java.run_sql(m, sql, arguments, connection.number, isolation)
        connection.after_statement(m)
        m.terms.declare(done.count, range(done.width + 1) if reads else None)
        if optional:
            m.optional.add(done.name)
        else:
            errors.throw_failure(m, done)
        return done

    def _fetch_from_other_services(self, sql: Sql) -> tuple[tuple[str, tuple[nodes.Select, ...]], ...]:
        """For a statement that spans services, read each far table there, and give its rows as constants."""
        m, tables = self.m, [self.m.environment.schema[each] for each in tables_in(sql.statement)]
        far = [each for each in tables if each.service != tables[0].service]
        if not far or sql.text.lstrip().lower().startswith("with"):
            return ()
        owners = ", ".join(f"{each.sql_name} ({each.service})" for each in tables)
        hint = "after the split it needs a call to each of the other services, and is analyzed as that"
        m.warn("cross-service-query", f"this query joins the tables of several services: {owners}", hint)
        used = columns_read(sql.statement, m.environment.schema)
        return tuple((table.sql_name, self._rows_of(table, used)) for table in far)

    def _rows_of(self, table: schema.Table, used: Iterable[tuple[str, str]]) -> tuple[nodes.Select, ...]:
        names = sorted(name for owner, name in used if owner == table.name and name != EXISTENCE)
        names = names or [table.columns[0].name]
        done = self.execute(nodes.Select(tuple(nodes.Name("", each) for each in names), (nodes.Table(table.sql_name),)))
        return tuple(
            nodes.Select(
                tuple(nodes.labelled(nodes.Bound(done.cell(row, at)), name) for at, name in enumerate(names)),
                where=nodes.Bound(self.present(done, row)),
            )
            for row in range(done.width)
        )

    def present(self, execute: Execute, row: int) -> Expr:
        return self.m.terms.apply(Op.GT, execute.count, const(row))

    def expect_rows(self, done: Execute, count: Expr) -> None:
        """An UPDATE or DELETE that misses one of its rows throws."""
        errors.throw(self.m, errors.STALE, self.m.terms.apply(Op.LT, done.count, count))

    def unreadable(self, code: str, message: str, writes: Iterable[str] | None = ()) -> UnreadableError:
        """`writes` has the tables by the names that the mapping gives them."""
        tables = None if writes is None else frozenset(each.name for each in map(self.table, writes) if each)
        return UnreadableError(Diagnostic(code, message, self.m.span, HINT), tables)

    def mind(self, entity: Entity, event: Event) -> None:
        """Record a gap for each part of the mapping that is not modelled and that bears on this event."""
        for caveat in (each for each in entity.caveats if event in each.events):
            writes = () if event in (Event.FIND, Event.LOAD) else caveat.writes
            error = self.unreadable("unsupported-mapping", f"{caveat.message} ({caveat.span})", writes)
            if caveat.steers or error.writes:
                self.m.gap(error, steers=caveat.steers)
