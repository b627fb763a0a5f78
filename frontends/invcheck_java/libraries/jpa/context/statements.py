"""Spells and runs the SQL that Hibernate would send."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from invcheck_ir import schema
from invcheck_ir.build import const, is_null_literal
from invcheck_ir.expr import TRUE, Expr, Op, Select
from invcheck_ir.program import Execute
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.statements import Sql
from invcheck_ir.values import Type, show_value
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.libraries.jpa.context import errors
from invcheck_java.libraries.jpa.metamodel.mapping import Column, Entity, Place, columns_of
from invcheck_java.libraries.jpa.metamodel.reading import Mappings
from invcheck_java.libraries.spring.tx import transactions

Row = Mapping[Place, Expr]
_RESERVED = re.compile(
    "all|and|any|as|asc|between|by|case|check|column|create|cross|default|delete|desc|distinct|else|end|except|exists"
    "|fetch|for|from|full|grant|group|having|in|index|inner|insert|interval|into|is|join|key|left|like|limit|lock|not"
    r"|null|offset|on|or|order|outer|range|references|right|rows?|select|set|table|then|to|union|unique|update|user"
    r"|using|values|when|where|window|with|current_\w+|.*\W.*"
)


@dataclass(frozen=True)
class Lock:
    """A `LockModeType`, with the lock timeout that a hint gives it."""

    mode: str = "NONE"
    timeout: str = ""

    @property
    def pessimistic(self) -> bool:
        return self.mode.startswith("PESSIMISTIC")

    def hinted(self, name: str, value: str) -> Lock:
        """Each is a text, or the name of the library's constant for it."""
        if not re.search(r"(?i)lock[._]timeout", name):
            return self
        return Lock(self.mode, "-2" if "SKIP_LOCKED" in value else "0" if "NO_WAIT" in value else value)

    def clause(self, dialect: Dialect, alias: str = "") -> str:
        """`alias` limits the lock to one table where the database cannot lock the far side of an outer join."""
        if not self.pessimistic:
            return ""
        exclusive = "no key update" if dialect is Dialect.POSTGRES else "update"
        only = f" of {alias}" if alias and dialect is not Dialect.MYSQL else ""
        contended = {"0": " nowait", "-2": " skip locked"}.get(self.timeout, "")
        return f" for {'share' if self.mode == 'PESSIMISTIC_READ' else exclusive}{only}{contended}"


NO_LOCK = Lock()


class Database:
    """One service's tables, as its entities see them."""

    def __init__(self, m: Machine, mappings: Mappings, service: str | None) -> None:
        self.m, self.mappings, self.service = m, mappings, service

    def quoted(self, name: str) -> str:
        quote = "`" if self.m.settings.dialect is Dialect.MYSQL else '"'
        return f"{quote}{name}{quote}" if _RESERVED.fullmatch(name) else name

    def table(self, name: str) -> schema.Table | None:
        found = [each for each in self.m.environment.schema.values() if each.sql_name == name]
        return min(found, key=lambda each: each.service != self.service, default=None)

    def column(self, column: Column) -> schema.Column:
        """The column as the schema has it. Where it is missing, reading the statement says so."""
        table = self.table(column.table)
        found = (each for each in (table.columns if table else ()) if each.name == column.name)
        return next(found, schema.Column(column.name, column.type))

    def bound(self, column: Column, term: Expr) -> Expr:
        """A term in the type that DDL gives the column, which may not be the attribute's."""
        kind = self.column(column).type
        return term if {kind, term.type} == {Type.INT, Type.DECIMAL} else self.m.terms.cast(term, kind)

    def equalities(self, columns: Iterable[Column], alias: str = "", separator: str = " and ") -> str:
        return separator.join(f"{alias}{'.' * bool(alias)}{self.quoted(each.name)} = ?" for each in columns)

    def prepare(self, text: str, arguments: Sequence[Expr], keys: Sequence[str] | None = None) -> Sql:
        types = [None if is_null_literal(each) else each.type for each in arguments]
        return self.m.environment.reader.prepare(text, types, self.m.span, service=self.service, keys=keys)

    def run(self, sql: Sql, arguments: Sequence[Expr], optional: bool = False) -> Execute:
        """An optional query is left out of the program if nothing reads its result, and is taken not to fail."""
        m, transaction = self.m, transactions.current(self.m)
        reads = isinstance(sql.statement, Select)
        locks = isinstance(sql.statement, Select) and sql.statement.lock
        if (locks or not reads) and transaction and transaction.definition.read_only:
            errors.throw(m, "HibernateException", const(m.settings.dialect is not Dialect.GENERIC))
        connection = transactions.connection(m)
        done = java.run_sql(
            m, sql, arguments, connection.number, transaction.definition.isolation if transaction else None
        )
        connection.after_statement(m)
        m.terms.declare(done.count, range(done.width + 1) if reads else None)
        if optional:
            m.optional.add(done.name)
        else:
            errors.throw_failure(m, done)
        return done

    def expect_row(self, done: Execute) -> None:
        """An UPDATE or DELETE that hits no row throws."""
        errors.throw(self.m, errors.STALE, self.m.terms.apply(Op.EQ, done.count, ZERO))

    def execute(
        self,
        text: str,
        values: Sequence[tuple[Column, Expr]],
        keys: Sequence[str] | None = None,
        optional: bool = False,
    ) -> Execute:
        arguments = [self.bound(*each) for each in values]
        return self.run(self.prepare(text, arguments, keys), arguments, optional)

    def insert(self, table: str, values: Mapping[Column, Expr], keys: Sequence[str] | None = None) -> Execute:
        names, marks = ", ".join(self.quoted(each.name) for each in values), ", ".join("?" * len(values))
        empty = not values and self.m.settings.dialect is not Dialect.MYSQL
        content = "default values" if empty else f"({names}) values ({marks})"
        return self.execute(f"insert into {self.quoted(table)} {content}", list(values.items()), keys)

    def present(self, execute: Execute, row: int) -> Expr:
        return self.m.terms.apply(Op.GT, execute.count, const(row))

    def same(self, first: Sequence[Expr], second: Sequence[Expr]) -> Expr:
        """Whether two keys are equal."""
        terms = self.m.terms
        return terms.and_(*(TRUE if a == b else terms.apply(Op.EQ, a, b) for a, b in zip(first, second, strict=True)))


class Source:
    """An entity in a FROM clause, with the tables and columns of its subclasses."""

    def __init__(self, database: Database, entity: Entity, alias: str, restriction: str = "") -> None:
        """`restriction` is that of the collection that it is reached through."""
        self._database, self.entity, self.alias = database, entity, alias
        self._restrictions = [each for each in (entity.restriction, restriction) if each]
        self.family = database.mappings.family(entity)
        if any(each.table != entity.table for each in self.family):
            message = f"a query over all subclasses of {entity.name}, each with its own table, is not modelled"
            raise UnreadableError(Diagnostic("unsupported-query", message, database.m.span, "query one subclass"))
        self._tables = list(dict.fromkeys(table for each in (entity, *self.family) for table in each.tables))
        columns = [*entity.key, *(column for each in self.family for column in columns_of(each.attributes))]
        if len(self.family) > 1 and entity.discriminator:
            columns.append(entity.discriminator[0])
        elif len(self.family) > 1:
            columns += [Column(entity.key[0].name, entity.key[0].type, table) for table in self._tables[1:]]
        self.columns = list({each.place: each for each in columns}.values())

    def spell(self, column: Column) -> str:
        position = self._tables.index(column.table) if column.table in self._tables else 0
        return f"{self.alias}{f'_{position}' * bool(position)}.{self._database.quoted(column.name)}"

    @property
    def outputs(self) -> str:
        return ", ".join(map(self.spell, self.columns))

    def clause(self, on: str = "", outer: bool = False) -> str:
        """What follows FROM, or with a condition what follows JOIN."""
        quoted = self._database.quoted
        text = f"{quoted(self.entity.table)} {self.alias}" + (f" on {on}" if on else "")
        for position, table in enumerate(self._tables[1:], 1):
            alias, names = f"{self.alias}_{position}", (quoted(each.name) for each in self.entity.key)
            same = " and ".join(f"{alias}.{name} = {self.alias}.{name}" for name in names)
            text += f" {'left ' * (outer or table not in self.entity.tables)}join {quoted(table)} {alias} on {same}"
        return text

    @property
    def conditions(self) -> list[str]:
        """What a row must meet to be one of these entities."""
        entity, conditions = self.entity, []
        if entity.discriminator and entity.cls is not entity.root:
            kinds = (each.discriminator for each in self.family if each.discriminator)
            values = ", ".join(show_value(value, column.type) for column, value in kinds)
            conditions.append(f"{self.spell(entity.discriminator[0])} in ({values})")
        for restriction in self._restrictions:
            table = self._database.table(entity.table)
            names = {each.name for each in table.columns} if table else set()
            words = re.split(r"('[^']*'|[\w.]+)", restriction)
            conditions.append(f"({''.join(f'{self.alias}.{w}' if w.lower() in names else w for w in words)})")
        return conditions

    def row(self, execute: Execute, number: int, offset: int = 0) -> dict[Place, Expr]:
        return read_row(self._database, self.columns, execute, number, offset)


def read_row(
    database: Database, columns: Sequence[Column], execute: Execute, number: int, offset: int = 0
) -> dict[Place, Expr]:
    cast = database.m.terms.cast
    return {each.place: cast(execute.cell(number, at), each.type) for at, each in enumerate(columns, offset)}
