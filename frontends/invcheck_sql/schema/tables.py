"""Turns the drafts that DDL leaves into the IR's tables."""

from collections import Counter
from dataclasses import replace

from invcheck_ir.build import apply, const, or_
from invcheck_ir.expr import TRUE, ColumnRef, Expr, Op, Source
from invcheck_ir.schema import Column, Dialect, ForeignKey, Table, Unique
from invcheck_ir.source import Diagnostic, Span
from invcheck_ir.values import Type
from invcheck_ir.walk import find, uses
from invcheck_sql.catalog import Catalog, Obstacle
from invcheck_sql.expressions import scalars
from invcheck_sql.expressions.calls import generates
from invcheck_sql.expressions.conversions import NUMBERS, ZERO, as_stored
from invcheck_sql.expressions.scope import Context, Relation, Scope
from invcheck_sql.schema.ddl import Database
from invcheck_sql.schema.drafts import UNREAD, ColumnDraft, Constraint, Role, TableDraft
from invcheck_sql.syntax.errors import SqlError, invalid, unknown, unsupported
from invcheck_sql.syntax.tree import parse, too_complex
from invcheck_sql.syntax.words import Words


def build_catalog(database: Database, dialect: Dialect, problems: list[Diagnostic]) -> Catalog:
    """What no database would accept is added to `problems`."""
    builder = _Builder(database, dialect, problems)
    tables = {builder.name_of(draft): builder.table(draft) for draft in database.tables}
    parts = [(builder.name_of(draft), draft) for draft in database.tables]
    return Catalog(
        tables,
        (*database.warnings, *builder.warnings),
        database.views,
        tuple(builder.obstacles),
        key_names={
            (table, name): key.columns
            for table, draft in parts
            for key in draft.constraints
            if key.role in (Role.PRIMARY, Role.UNIQUE)
            for name in key.names
        },
        stamped=frozenset((table, column.name) for table, draft in parts for column in draft.columns if column.stamped),
        defaulted=frozenset((table, each.name) for table, draft in parts for each in draft.columns if each.defaulted),
    )


class _Builder:
    def __init__(self, database: Database, dialect: Dialect, problems: list[Diagnostic]) -> None:
        self.database = database
        self.dialect = dialect
        self.problems = problems
        self.warnings: list[Diagnostic] = []
        self.obstacles: list[Obstacle] = []
        self._namesakes = Counter(draft.name for draft in database.tables)

    def name_of(self, draft: TableDraft) -> str:
        shared = self._namesakes[draft.name] > 1 and draft.service
        return f"{draft.service.lower()}.{draft.name}" if shared else draft.name

    def table(self, draft: TableDraft) -> Table:
        name, key = self.name_of(draft), _primary_key(draft)
        columns = tuple(self._column(each, name, in_key=each.name in key) for each in draft.columns)
        checks = tuple(check for each in draft.columns for check in _domain_checks(each, name))
        prefix = name.removesuffix(draft.name)
        table = Table(name, columns, draft.span, checks=checks, service=draft.service, prefix=prefix)
        for constraint in draft.constraints:
            try:
                table = self._constrained(table, draft, constraint)
            except SqlError as error:
                if error.code == "unknown-table" or constraint.role is Role.INDEX:
                    self.warnings.append(replace(error.at(constraint.span), message=f"{error}; this is passed over"))
                elif error.code in ("unknown-column", "invalid-sql") and not constraint.condition:
                    self.problems.append(error.at(constraint.span))
                else:
                    involved = (*constraint.columns, *draft.mentioned(constraint.condition))
                    self._obstruct(name, f"a constraint that was not read: {error}", constraint.span, involved)
        return table

    def _column(self, draft: ColumnDraft, table: str, *, in_key: bool) -> Column:
        column = Column(draft.name, draft.type, draft.nullable and not in_key, None, draft.generated, draft.scale)
        if not draft.default:
            return column
        try:
            node, scope = parse(draft.default, self.dialect), self._scope()
            if generates(node):
                return replace(column, generated=True)
            return replace(column, default=as_stored(scalars.value(node, scope), column, scope.context))
        except (SqlError, RecursionError) as error:
            self._obstruct(table, f"a default that was not read: {error}", draft.span, (draft.name,))
            return column

    def _constrained(self, table: Table, draft: TableDraft, constraint: Constraint) -> Table:
        role, columns = constraint.role, constraint.columns
        if constraint.unmodelled and role is not Role.INDEX:
            involved = () if role is Role.TRIGGER else (*columns, *draft.mentioned(constraint.condition))
            self._obstruct(table.name, constraint.unmodelled, constraint.span, involved, runs_code=role is Role.TRIGGER)
            if parent := self.database.find(constraint.parent, draft.service):
                self.obstacles.append(Obstacle(self.name_of(parent), constraint.unmodelled, constraint.span))
            if role is not Role.FOREIGN:
                return table
        for name in columns:
            draft.column(name)
        match role:
            case Role.PRIMARY:
                if table.primary_key not in ((), columns):
                    raise invalid(f"the table '{draft.name}' has two primary keys", "keep one of them")
                return replace(table, primary_key=columns)
            case Role.UNIQUE:
                key = Unique(columns, self._condition(constraint.condition, table) if constraint.condition else TRUE)
                return table if key in table.keys else replace(table, uniques=(*table.uniques, key))
            case Role.CHECK:
                return replace(table, checks=(*table.checks, self._condition(constraint.condition, table)))
            case Role.FOREIGN:
                return replace(table, foreign_keys=(*table.foreign_keys, self._foreign_key(draft, constraint)))
            case _:
                return replace(table, indexes=(*table.indexes, columns)) if columns else table

    def _foreign_key(self, draft: TableDraft, key: Constraint) -> ForeignKey:
        parent = self.database.find(key.parent, draft.service)
        if parent is None:
            raise unknown("table", key.parent, (each.name for each in self.database.tables))
        targets = key.parent_columns or _primary_key(parent)
        if len(targets) != len(key.columns):
            raise invalid(
                f"the foreign key has {len(key.columns)} columns, and its target in '{parent.name}' {len(targets)}"
            )
        for ours, theirs in zip(key.columns, targets, strict=True):
            kinds = {draft.column(ours).type, parent.column(theirs).type}
            if len(kinds) > 1 and kinds != set(NUMBERS):
                raise unsupported(f"a foreign key between columns of different types ('{ours}' and '{theirs}')")
        return ForeignKey(key.columns, self.name_of(parent), targets, key.span, key.on_delete, key.on_update)

    def _condition(self, words: Words, table: Table) -> Expr:
        scope = self._scope().including(Relation.of(table, table.sql_name, table.name))
        try:
            condition = scalars.condition(parse(words, self.dialect), scope)
        except RecursionError:
            raise too_complex() from None
        if uses(condition, Op.NOW) or uses(condition, Op.RAISE) or any(find(condition, Source)):
            raise unsupported("a constraint that reads the clock or can fail with an error")
        return condition

    def _scope(self) -> Scope:
        return Scope(Context(Catalog({}), self.dialect, raises=self.dialect is not Dialect.MYSQL))

    def _obstruct(
        self, table: str, what: str, span: Span, columns: tuple[str, ...], *, runs_code: bool = False
    ) -> None:
        self.obstacles.append(Obstacle(table, what, span, frozenset(columns), runs_code))
        if what != UNREAD:  # That has had its warning.
            hint = "code whose writes it can affect is not analyzed; docs/sql.md lists what is modelled"
            self.warnings.append(Diagnostic("unsupported-table", f"'{table}' has {what}", span, hint))


def _primary_key(draft: TableDraft) -> tuple[str, ...]:
    return next((each.columns for each in draft.constraints if each.role is Role.PRIMARY), ())


def _domain_checks(column: ColumnDraft, table: str) -> list[Expr]:
    value = ColumnRef(table, column.name, column.type)
    if column.labels and column.type is Type.TEXT:
        return [or_(*(apply(Op.EQ, value, const(label)) for label in column.labels))]
    return [apply(Op.GE, value, ZERO)] if column.unsigned and column.type in NUMBERS else []
