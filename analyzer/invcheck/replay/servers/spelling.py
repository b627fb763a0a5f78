"""Prints the scratch schema and its statements in one kind of server's SQL.

Dates and times are stored as the integers that stand for them, so any that the solver picks will fit.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import ClassVar

from invcheck.replay.engine import Call, ReplayError, Rows
from invcheck.replay.printer import Printer, unqualified
from invcheck_ir.build import and_, apply, const, if_
from invcheck_ir.expr import TRUE, Apply, ColumnRef, Const, Contended, Expr, LockMode, Op, Ordering, Select
from invcheck_ir.schema import Column, Schema, Table, Unique
from invcheck_ir.statements import Assignment, Delete, Insert, Update
from invcheck_ir.values import DAY, Row, Type, Value, as_text
from invcheck_ir.walk import rewrite, uses

_FUNCTIONS = {
    **{op: f"({{0}} {op.value} {{1}})" for op in (Op.LT, Op.LE, Op.GT, Op.GE, Op.ADD, Op.SUB, Op.MUL, Op.LIKE)},
    Op.REMAINDER: "CASE WHEN {1} = 0 THEN {0} ELSE MOD({0}, NULLIF({1}, 0)) END",
    Op.LENGTH: "CHAR_LENGTH({0})",
    Op.UPPER: "UPPER({0})",
    Op.LOWER: "LOWER({0})",
    Op.TRIM: "TRIM({0})",
    Op.INDEX_OF: "(POSITION({1} IN {0}) - 1)",
    Op.REPLACE: "REPLACE({0}, {1}, {2})",
}


class Spelling(Printer):
    functions: ClassVar[Mapping[Op, str]]  # Templates, beside those that both servers share.
    casts: ClassVar[Mapping[tuple[Type, Type], str]]  # Likewise.

    def __init__(self, scratch: str, schema: Schema) -> None:
        self.scratch = scratch
        self.schema = schema
        spelled = [table.sql_name for table in schema.values()]
        self.table_names = {  # Two services may each have a table of one name.
            table.name: table.sql_name if spelled.count(table.sql_name) == 1 else f"{table.sql_name}#{number}"
            for number, table in enumerate(schema.values())
        }

    @abstractmethod
    def column_type(self, table: Table, column: Column) -> str: ...

    @abstractmethod
    def partial_key(self, key: Unique, condition: str) -> str:
        """What follows the table's name in the definition of a partial unique index."""

    @abstractmethod
    def insert(self, insert: Insert, rest: str) -> str:
        """A whole INSERT, given its list of columns and its rows."""

    @abstractmethod
    def returning(self, statement: Insert | Update | Delete) -> str: ...

    @abstractmethod
    def string(self, text: str) -> str: ...

    def table(self, name: str) -> str:
        return f"{self.quote(self.scratch)}.{self.quote(self.table_names[name])}"

    def literal(self, value: Value) -> str:
        if value is None or isinstance(value, bool):
            return "NULL" if value is None else str(value).upper()
        if isinstance(value, str):
            return self.string(value)
        text = as_text(value, Type.DECIMAL) + ".0" * (isinstance(value, Fraction) and value.denominator == 1)
        return f"({text})" if value < 0 else text

    def function(self, expr: Apply) -> str:
        operands = [self.expr(operand) for operand in expr.operands]
        if expr.op is Op.CAST:
            return self._cast(operands[0], expr.operands[0].type, expr.type)
        if expr.op is Op.RAISE:
            return f"(SELECT {self.expr(Const(None, expr.type))} UNION ALL SELECT NULL)"
        template = self.functions.get(expr.op) or _FUNCTIONS[expr.op]
        return template.format(*operands, all=", ".join(operands), joined=" || ".join(operands))

    def select(self, query: Select) -> str:
        text = super().select(query)
        if lock := query.lock:
            text += f" {self.lock(lock.mode)}"
            if len(lock.aliases) < len(query.sources):
                text += f" OF {self.names(lock.aliases)}"
            if lock.contended is not Contended.WAIT:
                text += f" {lock.contended.value}"
        return text

    def statement(self, call: Call) -> str:
        """SQL for a call, with the keys, clock and row order that the call names."""
        match statement := call.statement:
            case Select(order_by=order_by, outputs=outputs):
                if statement.limit and call.order and not statement.distinct:
                    rank = _rank([output.value for output in outputs], call.order)
                    return self.select(replace(statement, order_by=(*order_by, Ordering(rank))))
                return self.select(statement)
            case Insert():
                text = self.insert(statement, self._inserted(statement, call))
            case Update(table, alias, assignments, where):
                text = f"UPDATE {self.table(table)} AS {self.quote(alias)} SET {self.assigned(assignments)}"
                text += f" WHERE {self.expr(where)}"
            case Delete(table, alias, where):
                text = f"{self.delete(alias)} FROM {self.table(table)} AS {self.quote(alias)} WHERE {self.expr(where)}"
        return text + self.returning(statement)

    def delete(self, alias: str) -> str:
        return "DELETE"

    def lock(self, mode: LockMode) -> str:
        return f"FOR {mode.value}"

    def assigned(self, assignments: Sequence[Assignment]) -> str:
        return ", ".join(f"{self.quote(each.column)} = {self.expr(each.value)}" for each in assignments)

    def definitions(self) -> Iterator[str]:
        for number, table in enumerate(self.schema.values()):
            name = self.table(table.name)
            parts = [self._column(table, column) for column in table.columns]
            parts += [f"PRIMARY KEY ({self.names(table.primary_key)})"] * bool(table.primary_key)
            parts += [f"UNIQUE ({self.names(key.columns)})" for key in table.uniques if key.where == TRUE]
            parts += [f"CHECK ({self.expr(rewrite(check, unqualified))} IS NOT FALSE)" for check in table.checks]
            yield f"CREATE TABLE {name} ({', '.join(parts)})"
            for index, key in enumerate(table.uniques):
                if key.where != TRUE:
                    columns = self.partial_key(key, self.expr(rewrite(key.where, unqualified)))
                    yield f"CREATE UNIQUE INDEX invcheck_key_{number}_{index} ON {name} {columns}"
            for index, indexed in enumerate(table.indexes):
                yield f"CREATE INDEX invcheck_index_{number}_{index} ON {name} ({self.names(indexed)})"
        for table in self.schema.values():
            for reference in table.foreign_keys:
                yield f"ALTER TABLE {self.table(table.name)} ADD {self.foreign_key(reference)}"

    def filling(self, table: str, rows: Sequence[Row]) -> str:
        columns = [column.name for column in self.schema[table].columns]
        values = ", ".join(f"({', '.join(self.literal(row[column]) for column in columns)})" for row in rows)
        return f"INSERT INTO {self.table(table)} VALUES {values}"

    def _column(self, table: Table, column: Column) -> str:
        text = f"{self.quote(column.name)} {self.column_type(table, column)}" + " NOT NULL" * (not column.nullable)
        if column.default and not uses(column.default, Op.NOW):  # A statement that reads the clock is printed whole.
            text += f" DEFAULT ({self.expr(column.default)})"
        return text

    def _inserted(self, insert: Insert, call: Call) -> str:
        generated = [column for column in self.schema[insert.table].columns if column.name not in insert.columns]
        columns = self.names([*insert.columns, *(column.name for column in generated)])
        keys = [[Const(row[column.name], column.type) for column in generated] for row in call.generated]
        if not insert.source:
            rows = ((*row, *(keys[index] if generated else ())) for index, row in enumerate(insert.rows))
            return f"({columns}) VALUES " + ", ".join(f"({self.listed(row)})" for row in rows)
        window = ""
        if isinstance(query := insert.source.relation, Select) and call.order:
            outputs = [ColumnRef(insert.source.alias, output.name, output.value.type) for output in query.outputs]
            window = f"ORDER BY {self.expr(_rank(outputs, call.order))}"
        values = [self.expr(value) for value in insert.rows[0]]
        for choices in zip(*keys, strict=True):
            branches = " ".join(f"WHEN {number} THEN {self.expr(key)}" for number, key in enumerate(choices, 1))
            values.append(f"CASE ROW_NUMBER() OVER ({window}) {branches} END")
        return f"({columns}) SELECT {', '.join(values)} FROM {self.source(insert.source)} WHERE TRUE"

    def _cast(self, operand: str, source: Type, target: Type) -> str:
        if (source, target) in self.casts:
            return self.casts[source, target].format(operand)
        if Type.TEXT in (source, target):
            raise ReplayError(f"a cast from {source.value} to {target.value} cannot be replayed on a server")
        if target is Type.BOOL:
            return f"({operand} <> 0)"
        if source is Type.BOOL:
            return f"CASE {operand} WHEN TRUE THEN 1 WHEN FALSE THEN 0 END"
        if (source, target) == (Type.DATE, Type.TIMESTAMP):
            return f"({operand} * {DAY})"
        if source is Type.TIMESTAMP and target.temporal:
            time = f"MOD(MOD({operand}, {DAY}) + {DAY}, {DAY})"
            return time if target is Type.TIME else self.functions[Op.QUOTIENT].format(f"({operand} - {time})", DAY)
        return self.functions[Op.QUOTIENT].format(operand, 1) if source is Type.DECIMAL else operand


def _rank(values: Sequence[Expr], expected: Rows) -> Expr:
    """A row's position among the expected rows; others come after them all."""
    rank: Expr = const(len(expected))
    for position, row in reversed(list(enumerate(expected))):
        same = (apply(Op.SAME, value, Const(cell, value.type)) for value, cell in zip(values, row, strict=False))
        rank = if_(and_(*same), const(position), rank)
    return rank
