"""How MySQL is likely to run a locking query, as far as that decides what it locks.

Where that is open, the guess takes the fewer locks: a lock too many could hide a violation.
"""

from dataclasses import replace

from invcheck_ir.build import and_, apply, conjuncts, const
from invcheck_ir.expr import Aggregate, ColumnRef, Exists, Expr, Fold, In, Lock, LockMode, Op, Select, Source
from invcheck_ir.schema import Schema, Table
from invcheck_ir.walk import aliases_in, find, outer_aliases
from invcheck_smt.relational.indexes import best_path, indexes


def planned(query: Select, schema: Schema, implicit: LockMode | None) -> Select:
    """An equal query that names its lock, with its tables in the order of the join."""
    tables = tuple(each.alias for each in query.sources if isinstance(each.relation, str))
    if query.lock is None and implicit and tables:
        query = replace(query, lock=Lock(implicit, tables))
    # A subquery runs only for the rows that meet the plain conditions.
    if query.lock and any(find(query.where, Select)):
        query = replace(query, where=and_(*sorted(conjuncts(query.where), key=lambda each: any(find(each, Select)))))
    return _in_join_order(query, schema) if query.lock and len(query.sources) > 1 else query


def as_lookup(test: In) -> Exists | None:
    """The search for one row with the operand's value, if the subquery need not be worked out whole."""
    query = test.query
    if query.group_by is not None or query.limit or query.offset or any(find(test.operand, Aggregate)):
        return None
    where = and_(query.where, apply(Op.EQ, query.outputs[0].value, test.operand))
    return Exists(replace(query, where=where, distinct=False, order_by=(), limit=const(1)))


def is_semi_join(query: Select) -> bool:
    """Its rows may be reached from those of a subquery, with no pass over their table."""
    return any(isinstance(each, Exists | In) and outer_aliases(each) for each in conjuncts(query.where))


def stops_early(query: Select, schema: Schema) -> bool:
    """It may end at the first row that it finds."""
    if query.group_by == ():
        return bool(edges(query, schema))
    return query.limit is not None and all(_is_indexed(each.key, query, schema) for each in query.order_by[:1])


def columns_needed(query: Select, alias: str, table: Table) -> set[str]:
    """A query with no outputs is a write's search for whole rows."""
    if not query.outputs:
        return {column.name for column in table.columns}
    return {each.column for each in find(query, ColumnRef) if each.alias == alias}


def descending_column(query: Select, alias: str) -> str | None:
    """It walks an index on this column backwards."""
    keys = (each.key for each in query.order_by[:1] if each.descending and alias == query.sources[0].alias)
    return next((key.column for key in keys if isinstance(key, ColumnRef) and key.alias == alias), None)


def edges(query: Select, schema: Schema) -> list[Aggregate]:
    """Its aggregates, if each can be read off the end of an index."""
    folds = list(find(query.outputs, Aggregate)) if query.group_by == () else []
    at_ends = all(each.fold in (Fold.MIN, Fold.MAX) and _is_indexed(each.operand, query, schema) for each in folds)
    return folds if at_ends else []


def _is_indexed(value: Expr, query: Select, schema: Schema) -> bool:
    if not isinstance(value, ColumnRef) or not (table := aliases_in(query).get(value.alias)):
        return False
    return any(value.column in index.columns for index in indexes(schema[table]))


def _in_join_order(query: Select, schema: Schema) -> Select:
    """Next comes the table with the best index. Each condition is tested as soon as its rows are there."""
    pool = [*conjuncts(query.where), *(part for each in query.sources if not each.outer for part in conjuncts(each.on))]
    waiting, ordered = {each.alias: each for each in query.sources}, []

    def testable(source: Source) -> list[Expr]:
        return [each for each in pool if all(a == source.alias or a not in waiting for a in outer_aliases(each))]

    def merit(source: Source) -> tuple[bool, int, bool]:
        assert isinstance(source.relation, str)
        return best_path(schema[source.relation], source.alias, testable(source)).merit

    free = all(isinstance(each.relation, str) and not each.outer for each in query.sources)
    while waiting:
        source = max(waiting.values(), key=merit) if free else next(iter(waiting.values()))
        if not source.outer:
            conditions = testable(source)
            source, pool = replace(source, on=and_(*conditions)), [each for each in pool if each not in conditions]
        ordered.append(source)
        del waiting[source.alias]
    return replace(query, sources=tuple(ordered), where=and_(*pool))
