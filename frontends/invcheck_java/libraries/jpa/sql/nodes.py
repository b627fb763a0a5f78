"""SQL statements as trees. A bound value sits where its `?` will be, so text and arguments cannot drift apart."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from invcheck_ir.expr import Expr


@dataclass(frozen=True)
class Name:
    """A column, or the label of an output."""

    alias: str
    column: str


@dataclass(frozen=True)
class Bound:
    term: Expr


@dataclass(frozen=True)
class Literal:
    text: str  # As SQL spells it: "1", "'PAID'", "null", "current_date" or "*".


@dataclass(frozen=True)
class Call:
    function: str
    arguments: tuple[Node, ...]
    distinct: bool = False


@dataclass(frozen=True)
class Operation:
    operator: str  # One of those that `printing` knows the form and the precedence of.
    operands: tuple[Node, ...]


@dataclass(frozen=True)
class Listed:
    """A row of values, or the right side of IN."""

    items: tuple[Node, ...]


@dataclass(frozen=True)
class Phrase:
    """Words and operands in a row, which need no brackets as a whole: a CASE, a CAST, or the application's own SQL."""

    parts: tuple[str | Node, ...]


@dataclass(frozen=True)
class Table:
    """An item of a FROM clause. Any but the first is a join, and a cross join if it has no condition."""

    name: str
    alias: str = ""
    on: Node | None = None
    outer: bool = False


@dataclass(frozen=True)
class Select:
    outputs: tuple[Node, ...]
    tables: tuple[Table, ...] = ()
    where: Node | None = None
    distinct: bool = False
    group_by: tuple[Node, ...] = ()
    having: Node | None = None
    order_by: tuple[Node, ...] = ()
    limit: Node | None = None
    offset: Node | None = None
    lock: str = ""  # What follows FOR.


Node = Name | Bound | Literal | Call | Operation | Listed | Phrase | Select
Assignments = tuple[tuple[str, Node], ...]


@dataclass(frozen=True)
class Insert:
    table: str
    values: Assignments


@dataclass(frozen=True)
class Update:
    table: Table
    assignments: Assignments
    where: Node | None


@dataclass(frozen=True)
class Delete:
    table: Table
    where: Node | None


@dataclass(frozen=True)
class With:
    """A statement in which each name stands for the rows of some queries, and hides the table of that name."""

    definitions: tuple[tuple[str, tuple[Select, ...]], ...]
    statement: Statement


Statement = Select | Insert | Update | Delete | With | Phrase
NEVER = Operation("=", (Literal("1"), Literal("0")))


def operation(operator: str, *operands: Node) -> Operation:
    return Operation(operator, operands)


def all_of(conditions: Iterable[Node | None]) -> Node | None:
    """None stands for a condition that always holds."""
    kept = tuple(each for each in conditions if each)
    return Operation("and", kept) if len(kept) > 1 else next(iter(kept), None)


def any_of(conditions: Iterable[Node]) -> Node:
    kept = tuple(conditions)
    return Operation("or", kept) if len(kept) > 1 else next(iter(kept), NEVER)


def equal(left: Sequence[Node], right: Sequence[Node]) -> Node:
    """Whether two rows of values are equal, column by column."""
    return all_of(Operation("=", pair) for pair in zip(left, right, strict=True)) or NEVER


def among(columns: Sequence[Node], rows: Sequence[Sequence[Node]]) -> Node:
    """Whether some columns equal one of these rows."""
    if len(columns) == 1 and len(rows) > 1:
        return operation("in", columns[0], Listed(tuple(row[0] for row in rows)))
    return any_of(equal(columns, row) for row in rows)


def row_of(items: Sequence[Node]) -> Node:
    return items[0] if len(items) == 1 else Listed(tuple(items))


def labelled(output: Node, label: str) -> Node:
    return operation("as", output, Name("", label))


def case(branches: Iterable[tuple[Node, Node]], otherwise: Node | None, subject: Node | None = None) -> Phrase:
    parts: list[str | Node] = ["case ", subject, " "] if subject else ["case "]
    for condition, result in branches:
        parts += "when ", condition, " then ", result, " "
    return Phrase((*parts, *(("else ", otherwise, " ") if otherwise else ()), "end"))
