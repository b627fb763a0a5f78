"""Prints queries of the IR as SQL to be run. A subclass for each database fills in what they spell differently."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import assert_never

from invcheck_ir.build import apply
from invcheck_ir.expr import (
    TRUE,
    Aggregate,
    Apply,
    ColumnRef,
    Const,
    Exists,
    Expr,
    In,
    Op,
    Ordering,
    Parameter,
    Past,
    Scalar,
    Select,
    Source,
    UnionAll,
    Var,
)
from invcheck_ir.schema import Action, ForeignKey, Table, Unique
from invcheck_ir.values import Value

_INFIX = (Op.AND, Op.OR, Op.EQ, Op.NE)


class Printer(ABC):
    """Arguments and clocks are filled in beforehand: see `Call.statement`."""

    @abstractmethod
    def literal(self, value: Value) -> str: ...

    @abstractmethod
    def table(self, name: str) -> str: ...

    @abstractmethod
    def function(self, expr: Apply) -> str:
        """An operator that is not the same in every database."""

    @abstractmethod
    def ordering(self, ordering: Ordering) -> str: ...

    @abstractmethod
    def paging(self, query: Select) -> str:
        """The LIMIT and OFFSET of a query that has either."""

    def quote(self, name: str) -> str:
        return '"' + name.replace('"', '""') + '"'

    def names(self, names: Iterable[str]) -> str:
        return ", ".join(self.quote(name) for name in names)

    def listed(self, values: Iterable[Expr]) -> str:
        return ", ".join(self.expr(value) for value in values)

    def expr(self, expr: Expr) -> str:
        match expr:
            case Const():
                return self.constant(expr)
            case ColumnRef(alias, column):
                return f"{self.quote(alias)}.{self.quote(column)}" if alias else self.quote(column)
            case Apply():
                return self._operator(expr)
            case Aggregate():
                return self.aggregate(expr)
            case Scalar(query):
                return self.scalar(query)
            case Exists(query):
                return f"EXISTS ({self.select(query)})"
            case In(operand, query):
                return f"({self.expr(operand)} IN ({self.select(query)}))"
            case Past():
                return self.past(expr)
            case Var() | Parameter():
                raise ValueError(f"{expr} has no value here")
            case _:
                assert_never(expr)

    def constant(self, constant: Const) -> str:
        return self.literal(constant.value)

    def aggregate(self, expr: Aggregate) -> str:
        return f"{expr.fold.value}({'DISTINCT ' * expr.distinct}{self.expr(expr.operand)})"

    def scalar(self, query: Select) -> str:
        return f"({self.select(query)})"

    def past(self, expr: Past) -> str:
        raise ValueError(f"{expr.moment.value} belongs in a rule")

    def select(self, query: Select) -> str:
        return " ".join(self._clauses(query))

    def source(self, source: Source) -> str:
        if isinstance(source.relation, str):
            return f"{self.table(source.relation)} AS {self.quote(source.alias)}"
        parts = source.relation.parts if isinstance(source.relation, UnionAll) else (source.relation,)
        selects = [self.select(part) for part in parts]
        if len(parts) > 1:  # A part may have an ORDER BY or a LIMIT of its own.
            selects = [f"SELECT * FROM ({select}) AS part" for select in selects]
        return f"({' UNION ALL '.join(selects)}) AS {self.quote(source.alias)}"

    def folded(self, table: Table, key: Unique) -> str:
        """The parts of an index in which the case-blind columns of a key are in lower case."""
        columns = [ColumnRef("", name, table.column(name).type) for name in key.columns]
        parts = (apply(Op.LOWER, each) if table.column(each.column).case_blind else each for each in columns)
        return self.listed(parts)

    def foreign_key(self, key: ForeignKey) -> str:
        def action(kind: Action) -> str:
            return "NO ACTION" if kind is Action.RESTRICT else kind.value

        return (
            f"FOREIGN KEY ({self.names(key.columns)}) REFERENCES {self.table(key.parent)} "
            f"({self.names(key.parent_columns)}) ON DELETE {action(key.on_delete)} ON UPDATE {action(key.on_update)}"
        )

    def _operator(self, expr: Apply) -> str:
        match expr:
            case Apply(Op.IF):
                branches = []
                rest: Expr = expr
                while isinstance(rest, Apply) and rest.op is Op.IF:  # Flat, since parsers limit nesting.
                    condition, then, rest = rest.operands
                    branches.append(f"WHEN {self.expr(condition)} THEN {self.expr(then)}")
                return f"CASE {' '.join(branches)} ELSE {self.expr(rest)} END"
            case Apply(Op.NOT, (operand,)):
                return f"(NOT {self.expr(operand)})"
            case Apply(Op.IS_NULL, (operand,)):
                return f"({self.expr(operand)} IS NULL)"
            case Apply(Op.COALESCE, operands):
                return f"COALESCE({self.listed(operands)}, NULL)"
            case Apply(op, operands) if op in _INFIX:
                return "(" + f" {op.value} ".join(self.expr(operand) for operand in operands) + ")"
            case _:
                return self.function(expr)

    def _clauses(self, query: Select) -> Iterator[str]:
        outputs = (f"{self.expr(output.value)} AS {self.quote(output.name)}" for output in query.outputs)
        yield f"SELECT {'DISTINCT ' * query.distinct}{', '.join(outputs) or '1'}"
        for index, source in enumerate(query.sources):
            if index:
                yield f"{'LEFT ' * source.outer}JOIN {self.source(source)} ON {self.expr(source.on)}"
            else:
                yield f"FROM {self.source(source)}"
        if query.where != TRUE:
            yield f"WHERE {self.expr(query.where)}"
        if query.group_by:
            yield f"GROUP BY {self.listed(_not_a_position(key) for key in query.group_by)}"
        if query.having != TRUE:
            yield f"HAVING {self.expr(query.having)}"
        if query.order_by:
            keys = (replace(each, key=_not_a_position(each.key)) for each in query.order_by)
            yield "ORDER BY " + ", ".join(self.ordering(key) for key in keys)
        if query.limit or query.offset:
            yield self.paging(query)


def _not_a_position(key: Expr) -> Expr:
    """A bare number in GROUP BY or ORDER BY would name an output."""
    return Apply(Op.COALESCE, (key,), key.type) if isinstance(key, Const) else key


def unqualified(node: object) -> ColumnRef | None:
    """For `rewrite`: a table's definition names its columns with no alias."""
    return replace(node, alias="") if isinstance(node, ColumnRef) else None
