"""The order in which to join keyed tables, so that as many rows as can be are found by their keys."""

from collections.abc import Sequence
from dataclasses import dataclass

from invcheck_ir.build import conjuncts
from invcheck_ir.expr import Apply, ColumnRef, Expr, Op, Source
from invcheck_ir.memo import remembered
from invcheck_ir.schema import Schema, Table
from invcheck_ir.walk import outer_aliases

_Step = tuple[Source, Table, list[Expr] | None]  # With its key, if that follows from the steps before it.


@dataclass(frozen=True)
class Join:
    steps: Sequence[_Step]
    conditions: Sequence[Expr]
    free: Sequence[Table]  # Those with no key.


@remembered
def plan_join(sources: Sequence[Source], where: Expr, schema: Schema) -> Join | None:
    """None for a derived table, or an outer join that is not by key."""
    if not all(isinstance(source.relation, str) for source in sources):
        return None
    conditions = [*conjuncts(where), *(c for each in sources if not each.outer for c in conjuncts(each.on))]
    orders = (_order(sources, first, conditions, schema) for first in sources)
    steps = min(orders, key=lambda order: sum(key is None for *_, key in order), default=[])
    if any(source.outer and key is None for source, _, key in steps):
        return None
    return Join(steps, conditions, [table for _, table, key in steps if key is None])


def _order(sources: Sequence[Source], first: Source, conditions: Sequence[Expr], schema: Schema) -> list[_Step]:
    pending, steps = [first, *(each for each in sources if each is not first)], []
    while pending:
        unsettled = {source.alias for source in pending}
        tables = ((source, schema[str(source.relation)]) for source in pending)
        options = [(source, table, _key(source, table, conditions, unsettled)) for source, table in tables]
        steps.append(next((step for step in options if step[2] is not None), options[0]))
        pending.remove(steps[-1][0])
    return steps


def _key(source: Source, table: Table, conditions: Sequence[Expr], unsettled: set[str]) -> list[Expr] | None:
    if source.outer and unsettled.intersection(outer_aliases(source.on)) - {source.alias}:
        return None
    fixed = {}
    for condition in conjuncts(source.on) if source.outer else conditions:
        if isinstance(condition, Apply) and condition.op is Op.EQ:
            for column, other in (condition.operands, condition.operands[::-1]):
                known_before = other.type is column.type and unsettled.isdisjoint(outer_aliases(other))
                if isinstance(column, ColumnRef) and column.alias == source.alias and known_before:
                    fixed[column.column] = other
    key = table.primary_key
    return [fixed[column] for column in key] if key and fixed.keys() >= set(key) else None
