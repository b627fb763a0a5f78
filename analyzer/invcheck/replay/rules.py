"""Evaluates a rule on SQLite, as a query for the rows that break it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from invcheck.replay.engine import Database
from invcheck.replay.sqlite import Sqlite, SqlitePrinter, identity_of, in_insertion_order
from invcheck_ir.build import and_, apply, not_
from invcheck_ir.expr import Apply, ColumnRef, Const, Expr, Moment, Op, Output, Past, Select, Source
from invcheck_ir.schema import Table
from invcheck_ir.show import show
from invcheck_ir.system import Rule
from invcheck_ir.trace import Breach, Shown
from invcheck_ir.walk import aliases_in, outer_aliases, rewrite, tables_in

_PRESENT = "present"


@dataclass(frozen=True)
class History:
    present: Database
    initial: Database
    previous: Database | None = None  # None until something commits.


def find_breach(sqlite: Sqlite, rule: Rule, history: History) -> Breach | None:
    if not all(history.present.get(table) for table in tables_in(rule.ranges)):
        return None
    tables = tables_in(rule)
    sqlite.show(_PRESENT, history.present, tables)
    known = {Moment.INITIAL: history.initial, Moment.PREVIOUS: history.previous}
    for moment, database in known.items():
        sqlite.show(moment.value, database or {}, tables)
    aliases = {alias: sqlite.schema[table] for alias, table in aliases_in(rule).items()}
    printer = _RulePrinter(_PRESENT, tables=aliases, has_previous=history.previous is not None)

    parts = tuple(dict.fromkeys(part for side in (rule.where, rule.condition) for part in _parts(side)))
    values = (*(identity_of(source.alias) for source in rule.ranges), *parts)
    query = Select(
        tuple(Output("value", value) for value in values), rule.ranges, and_(rule.where, not_(rule.condition))
    )
    for found in sqlite.query(printer, in_insertion_order(query)):
        cells = iter(found)
        ranged = ((source.alias, aliases[source.alias].name) for source in rule.ranges)
        return Breach(
            tuple((alias, table, history.present[table][int(next(cells) or 0)]) for alias, table in ranged),
            tuple(Shown(show(part), value, part.type) for part, value in zip(parts, cells, strict=True)),
        )
    return None


def _parts(expr: Expr) -> Iterator[Expr]:
    """The columns, subqueries and past values that an expression combines."""
    if isinstance(expr, Apply):
        for operand in expr.operands:
            yield from _parts(operand)
    elif not isinstance(expr, Const):
        yield expr


@dataclass(frozen=True)
class _RulePrinter(SqlitePrinter):
    tables: Mapping[str, Table] = field(default_factory=dict)  # By alias.
    has_previous: bool = False

    def several_rows(self) -> str:
        return "NULL"

    def past(self, expr: Past) -> str:
        if expr.moment is Moment.PREVIOUS and not self.has_previous:
            return "NULL"
        earlier = {alias: f"{expr.moment.value}:{alias}" for alias in outer_aliases(expr)}

        def rename(node: object) -> ColumnRef | None:
            if isinstance(node, ColumnRef) and node.alias in earlier:
                return replace(node, alias=earlier[node.alias])
            return None

        keys = [
            ColumnRef(alias, column, self.tables[alias].column(column).type)
            for alias in earlier
            for column in self.tables[alias].primary_key
        ]
        query = Select(
            (Output("value", rewrite(expr.operand, rename)),),
            tuple(Source(name, self.tables[alias].name) for alias, name in earlier.items()),
            and_(*(apply(Op.EQ, rewrite(key, rename), key) for key in keys)),
        )
        return f"({replace(self, view=expr.moment.value).select(query)})"
