"""The manifest's rules, and those that stand in for foreign keys between services."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from invcheck.project.document import Document
from invcheck.project.entities import in_sql_names, mapped_tables
from invcheck.project.manifest import Manifest
from invcheck_ir.build import and_, apply, const, not_
from invcheck_ir.expr import TRUE, ColumnRef, Exists, Moment, Op, Output, Select, Source
from invcheck_ir.schema import Dialect, ForeignKey, Schema, Table
from invcheck_ir.show import show
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Invariant, Kind, Rule
from invcheck_ir.walk import tables_in
from invcheck_java.libraries.jpa import EntityTable
from invcheck_sql import read_rule

_MOMENTS = {Kind.ABSOLUTE: frozenset(Moment), Kind.EVENTUAL: frozenset({Moment.INITIAL})}


def read_rules(
    manifest: Manifest,
    document: Document,
    tables: Schema,
    entities: Sequence[EntityTable],
    dialect: Dialect,
    problems: list[Diagnostic],
) -> tuple[tuple[Invariant, ...], tuple[Rule, ...]]:
    """The invariants and the assumptions. What is wrong with them is added to `problems`."""
    mapped = mapped_tables(tables, entities)

    def read(text: str, span: Span, moments: frozenset[Moment]) -> Rule | None:
        try:
            rule = read_rule(in_sql_names(text, tables, mapped), span, tables, dialect, moments)
        except InputError as error:
            problems.extend(error.problems)
            return None
        for name in tables_in(rule):
            if not tables[name].service:
                problems.append(replace(unowned(tables[name]), span=span))
        return replace(rule, text=text)

    derived = tuple(foreign_key_invariants(tables))
    invariants, names = [], {each.name for each in derived}
    for index, spec in enumerate(manifest.invariants):
        if spec.name in names:
            message, span = f"two invariants are named '{spec.name}'", document.value("invariants", index, "name")
            problems.append(Diagnostic("duplicate-invariant", message, span, "give each its own name"))
        names.add(spec.name)
        if rule := read(spec.rule, document.value("invariants", index, "rule"), _MOMENTS[spec.kind]):
            invariants.append(Invariant(spec.name, spec.kind, rule, spec.description, frozenset(spec.exempt)))
    assumed = (read(text, document.value("assume", index), frozenset()) for index, text in enumerate(manifest.assume))
    return (*invariants, *derived), tuple(rule for rule in assumed if rule)


def unowned(table: Table) -> Diagnostic:
    hint = 'nothing that uses it can be analyzed; add it to the "tables" of a service'
    return Diagnostic("unowned-table", f"no service owns the table '{table.name}'", table.span, hint)


def with_local_keys(tables: Schema) -> Schema:
    """The tables, with only the foreign keys that a database can still enforce."""
    return {
        name: replace(table, foreign_keys=tuple(key for key in table.foreign_keys if not _crosses(table, key, tables)))
        for name, table in tables.items()
    }


def _crosses(table: Table, key: ForeignKey, tables: Schema) -> bool:
    return tables[key.parent].service != table.service


def foreign_key_invariants(tables: Schema) -> Iterator[Invariant]:
    """Keys on the same columns share one name, and so one invariant."""
    for table in tables.values():
        crossing = [key for key in table.foreign_keys if _crosses(table, key, tables) and tables[key.parent].service]
        for columns in dict.fromkeys(key.columns for key in crossing if table.service):
            keys = list(dict.fromkeys(key for key in crossing if key.columns == columns))
            description = f"each row of {table.name} refers to a row of {' and '.join(key.parent for key in keys)}"
            name = f"fk:{table.name}.{'+'.join(columns)}"
            yield Invariant(name, Kind.EVENTUAL, _refers(table, keys, tables), description)


def _refers(child: Table, keys: Sequence[ForeignKey], tables: Schema) -> Rule:
    """A row with a NULL in its key refers to nothing."""
    columns = [child.column(name) for name in keys[0].columns]
    ours = [ColumnRef(child.name, column.name, column.type) for column in columns]
    where = and_(*(not_(apply(Op.IS_NULL, ours[at])) for at, column in enumerate(columns) if column.nullable))
    tests = []
    for key in keys:
        theirs = [ColumnRef(key.parent, name, tables[key.parent].column(name).type) for name in key.parent_columns]
        matches = and_(*(apply(Op.EQ, *pair) for pair in zip(theirs, ours, strict=True)))
        tests.append(Exists(Select((Output("one", const(1)),), (Source(key.parent, key.parent),), matches)))
    start = f"FOR {child.name} {child.sql_name}" if where == TRUE else f"WHERE {show(where)} THEN"
    return Rule((Source(child.name, child.name),), where, and_(*tests), f"{start} {show(and_(*tests))}", keys[0].span)
