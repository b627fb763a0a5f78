"""Facts about queries that are already in the IR, and ways to wrap them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import TRUE, Aggregate, Apply, ColumnRef, Expr, In, Op, Output, Past, Select, Source, UnionAll
from invcheck_ir.schema import Schema
from invcheck_ir.walk import outer_aliases
from invcheck_sql.expressions.conversions import ONE
from invcheck_sql.expressions.scope import Context
from invcheck_sql.syntax.errors import invalid

ONE_ROW = Select((Output("one", ONE),))


def operands(value: Expr) -> tuple[Expr, ...]:
    """The parts of a value that belong to the same query as it does."""
    if isinstance(value, Apply):
        return value.operands
    return (value.operand,) if isinstance(value, In | Past) else ()


def has_aggregate(value: Expr) -> bool:
    return isinstance(value, Aggregate) or any(map(has_aggregate, operands(value)))


def derive(
    relation: Select | UnionAll, wanted: str, context: Context, names: Sequence[str] = ()
) -> tuple[Source, tuple[Output, ...]]:
    """A query as a derived table, and its columns under their labels or else under `names`."""
    first = relation.parts[0] if isinstance(relation, UnionAll) else relation
    if len(names) > len(first.outputs):
        raise invalid(f"'{wanted}' has more column names than columns")
    labels = [*names, *(output.name for output in first.outputs[len(names) :])]
    unique = [label if labels.count(label) == 1 else f"{label}#{index + 1}" for index, label in enumerate(labels)]
    first = replace(first, outputs=tuple(map(Output, unique, (output.value for output in first.outputs))))
    alias = context.fresh_alias(wanted)
    source = Source(alias, UnionAll((first, *relation.parts[1:])) if isinstance(relation, UnionAll) else first)
    columns = {ColumnRef(alias, each.name, each.value.type): each.value for each in first.outputs}
    known = context.collations
    known.update(
        {outer: known[inner] for outer, inner in columns.items() if isinstance(inner, ColumnRef) and inner in known}
    )
    return source, tuple(map(Output, labels, columns))


def select_all(relation: Select | UnionAll, context: Context) -> Select:
    source, columns = derive(relation, "subquery", context)
    return Select(columns, (source,))


def filterable(query: Select, context: Context) -> Select:
    """The same rows, from a query whose WHERE and outputs can be added to."""
    return query if query == Select(query.outputs, query.sources, query.where) else select_all(query, context)


def at_most_one_row(query: Select, schema: Schema) -> bool:
    """Whether keys or clauses see to it. False may only mean that this cannot be told."""
    if query.group_by == () or query.limit == ONE:
        return True
    tests = [test for each in (query.where, *(source.on for source in query.sources)) for test in conjuncts(each)]
    loose = {source.alias: source for source in query.sources}
    while True:
        pinned = set(_pinned(tests, loose, schema))
        settled = [
            alias
            for alias, source in loose.items()
            if any(all((alias, column) in pinned for column in key) for key in _keys(source, schema))
        ]
        if not settled:
            break
        del loose[settled[0]]
    groups = query.group_by or ()
    one_group = groups and all(isinstance(key, ColumnRef) and (key.alias, key.column) in pinned for key in groups)
    return not loose or bool(one_group)


def _pinned(tests: Sequence[Expr], loose: Mapping[str, Source], schema: Schema) -> Iterator[tuple[str, str]]:
    """The columns that equal something which does not vary with the `loose` sources."""
    for test in tests:
        if isinstance(test, Apply) and test.op is Op.EQ:
            for side, other in (test.operands, reversed(test.operands)):
                column = side.operands[0] if isinstance(side, Apply) and side.op is Op.LOWER else side
                if not isinstance(column, ColumnRef) or not loose.keys().isdisjoint(outer_aliases(other)):
                    continue
                table = loose[column.alias].relation if column.alias in loose else None
                if column is side or (isinstance(table, str) and schema[table].column(column.column).case_blind):
                    yield column.alias, column.column


def _keys(source: Source, schema: Schema) -> list[tuple[str, ...]]:
    relation = source.relation
    if isinstance(relation, str):
        return [key.columns for key in schema[relation].keys if key.where == TRUE]
    if isinstance(relation, UnionAll):
        return []
    if at_most_one_row(relation, schema):
        return [()]
    labels = {output.value: output.name for output in relation.outputs}
    groups = tuple(labels) if relation.distinct else relation.group_by
    return [tuple(labels[each] for each in groups)] if groups and set(groups) <= labels.keys() else []
