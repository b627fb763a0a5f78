"""A schema's constraints as rules, so that keyed tables assume them as they do any other."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from invcheck_ir import build
from invcheck_ir.expr import TRUE, ColumnRef, Exists, Expr, Op, Select, Source
from invcheck_ir.schema import Schema, Table
from invcheck_ir.system import Rule
from invcheck_ir.walk import rewrite


def check_rules(table: Table) -> Iterator[Rule]:
    return (Rule((Source(table.name, table.name),), TRUE, check, "", table.span) for check in table.checks)


def constraint_rules(schema: Schema, tables: Collection[str]) -> Iterator[Rule]:
    """Those that concern only these tables."""
    for table in (schema[name] for name in sorted(tables)):
        yield from check_rules(table)
        one, other = Source("one", table.name), Source("other", table.name)
        for unique in table.uniques if table.primary_key else ():
            same = _equal(table, unique.columns, table, unique.columns)
            indexed = (_under(unique.where, alias) for alias in ("one", "other"))
            yield Rule(
                (one, other),
                build.and_(same, *indexed),
                _equal(table, table.primary_key, table, table.primary_key),
                "",
                table.span,
            )
        for key in (key for key in table.foreign_keys if key.parent in tables):
            refers = _equal(table, key.columns, schema[key.parent], key.parent_columns)
            has_null = build.or_(*(build.apply(Op.IS_NULL, _column("one", table, c)) for c in key.columns))
            yield Rule(
                (one,), build.not_(has_null), Exists(Select((), (Source("other", key.parent),), refers)), "", key.span
            )


def _column(alias: str, table: Table, name: str) -> Expr:
    return ColumnRef(alias, name, table.column(name).type)


def _equal(one: Table, mine: tuple[str, ...], other: Table, theirs: tuple[str, ...]) -> Expr:
    pairs = zip(mine, theirs, strict=True)
    return build.and_(*(build.apply(Op.EQ, _column("one", one, a), _column("other", other, b)) for a, b in pairs))


def _under(condition: Expr, alias: str) -> Expr:
    return rewrite(condition, lambda node: replace(node, alias=alias) if isinstance(node, ColumnRef) else None)
