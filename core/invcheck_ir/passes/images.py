"""The rows that a write changes, as it finds and leaves them. Triggers and undo logs are made from these."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from invcheck_ir.build import apply, cast, const
from invcheck_ir.expr import ColumnRef, Const, Expr, Lock, LockMode, Op, Output, Parameter, Select, Source
from invcheck_ir.program import Execute
from invcheck_ir.schema import Table
from invcheck_ir.show import show_statement
from invcheck_ir.statements import Delete, Insert, Sql, Statement, Update
from invcheck_ir.walk import find, rewrite


@dataclass(frozen=True)
class Image:
    """One row. An insert has no old values, and a delete no new ones."""

    exists: Expr
    old: Mapping[str, Expr]
    new: Mapping[str, Expr]


def compose(statement: Statement, arguments: Sequence[Expr], remark: str) -> tuple[Sql, tuple[Expr, ...]]:
    """A statement that the application has not written, with a text and its arguments in the order of that text."""
    pieces = re.split(r"\?(\d+)(?=(?:[^']*'[^']*')*[^']*$)", f"/* {remark} */ {show_statement(statement)}")
    order = [int(number) - 1 for number in pieces[1::2]]

    def renumber(node: object) -> Expr | None:
        return replace(node, index=order.index(node.index)) if isinstance(node, Parameter) else None

    return Sql(rewrite(statement, renumber), tuple(pieces[::2])), tuple(arguments[index] for index in order)


def preview(write: Update | Delete, table: Table) -> Select:
    """A query that locks the rows of a write, and gives each one's old values and then those that are assigned."""
    old = (Output(each.name, ColumnRef(write.alias, each.name, each.type)) for each in table.columns)
    assigned = write.assignments if isinstance(write, Update) else ()
    new = (Output(f"new_{each.column}", cast(each.value, table.column(each.column).type)) for each in assigned)
    lock = Lock(LockMode.NO_KEY_UPDATE if assigned else LockMode.UPDATE, (write.alias,))
    return Select((*old, *new), (Source(write.alias, write.table),), write.where, lock=lock)


def previewed(query: Execute, write: Update | Delete, table: Table) -> list[Image]:
    """The rows that a run of `preview` has found."""
    images, names = [], [each.name for each in table.columns]
    assigned = [each.column for each in write.assignments] if isinstance(write, Update) else []
    for row in range(query.width):
        old = {name: query.cell(row, at) for at, name in enumerate(names)}
        new = {name: query.cell(row, at) for at, name in enumerate(assigned, len(names))}
        images.append(Image(apply(Op.GT, query.count, const(row)), old, old | new if assigned else {}))
    return images


def returning_rows(insert: Execute, table: Table) -> tuple[Execute, list[Image]]:
    """The same INSERT, which also returns every column of the rows that it stores."""
    statement = insert.sql.statement
    assert isinstance(statement, Insert)
    columns = (Output(each.name, ColumnRef(statement.alias, each.name, each.type)) for each in table.columns)
    widened = replace(statement, returning=(*statement.returning, *columns))
    insert = replace(insert, sql=replace(insert.sql, statement=widened))
    places = list(enumerate(table.columns, len(statement.returning)))
    return insert, [
        Image(apply(Op.GT, insert.count, const(row)), {}, {each.name: insert.cell(row, at) for at, each in places})
        for row in range(insert.width)
    ]


def bound(statement: Statement, rows: Mapping[str, Mapping[str, Expr]], remark: str) -> tuple[Sql, tuple[Expr, ...]]:
    """`compose`, for a statement that takes values from rows which it names by these aliases."""
    used = list(dict.fromkeys(each for each in find(statement, ColumnRef) if each.alias in rows))

    def as_parameter(node: object) -> Expr | None:
        return Parameter(used.index(node), node.type) if isinstance(node, ColumnRef) and node in used else None

    arguments = [rows[each.alias].get(each.column, Const(None, each.type)) for each in used]
    return compose(rewrite(statement, as_parameter), arguments, remark)
