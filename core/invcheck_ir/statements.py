"""SQL statements, with every name resolved and every operand cast to the type that its operator needs.

A value written to a column has the column's type, except that a DECIMAL may be written to an INT column. A run in
which a stored value does not fit its column's scale is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

from invcheck_ir.expr import TRUE, Expr, Output, Select, Source
from invcheck_ir.source import Span
from invcheck_ir.values import Type

PROPOSED = "excluded"  # In `OnConflict`, the alias of the row that could not be inserted.


@dataclass(frozen=True)
class Assignment:
    column: str
    value: Expr  # Over the row as it was before the statement.


@dataclass(frozen=True)
class OnConflict:
    """ON CONFLICT, ON DUPLICATE KEY UPDATE or INSERT IGNORE."""

    keys: tuple[tuple[str, ...], ...]  # The columns of the unique keys whose conflicts it takes.
    assignments: tuple[Assignment, ...] = ()  # With none, the row is skipped.
    where: Expr = TRUE
    count: int = 1  # What an updated row adds to the count of affected rows: MySQL says 2 if the row changed.


@dataclass(frozen=True)
class Insert:
    table: str
    alias: str  # Names the stored row in `returning`, and the row in the way in `on_conflict`.
    columns: tuple[str, ...]  # Every column, with defaults filled in, but for those that the database generates.
    rows: tuple[tuple[Expr, ...], ...]
    source: Source | None = None  # INSERT ... SELECT: `rows` is then one row, inserted for each row of the source.
    on_conflict: OnConflict | None = None
    returning: tuple[Output, ...] = ()


@dataclass(frozen=True)
class Update:
    table: str
    alias: str
    assignments: tuple[Assignment, ...]
    where: Expr = TRUE
    returning: tuple[Output, ...] = ()


@dataclass(frozen=True)
class Delete:
    table: str
    alias: str
    where: Expr = TRUE
    returning: tuple[Output, ...] = ()


Statement = Select | Insert | Update | Delete


def outputs_of(statement: Statement) -> tuple[Output, ...]:
    return statement.outputs if isinstance(statement, Select) else statement.returning


@dataclass(frozen=True)
class Sql:
    """A statement, and the text that it came from."""

    statement: Statement
    fragments: tuple[str, ...] = field(compare=False)  # The application's own text, split at each parameter.

    @property
    def text(self) -> str:
        return "?".join(self.fragments)


class Failure(IntEnum):
    """How a statement ends. A failed statement changes nothing."""

    NONE = 0
    UNIQUE = 1
    CONSTRAINT = 2  # NOT NULL, CHECK or a foreign key.
    DATA = 3  # Division by zero, a scalar subquery with several rows, and the like.
    ABORTED = 4  # PostgreSQL refuses every statement of a transaction in which one has failed.
    SERIALIZATION = 5
    DEADLOCK = 6
    LOCKED = 7  # NOWAIT, or a wait for a lock that the same request holds on another connection.


class SqlReader(Protocol):
    """How a front end for application code has the SQL that it meets read."""

    def prepare(
        self,
        text: str,
        parameters: Sequence[Type | None],
        span: Span,
        *,
        service: str | None = None,
        keys: Sequence[str] | None = None,
    ) -> Sql:
        """Read one statement, or raise `UnreadableError`.

        `parameters` has the type bound to each `?`, or None for an untyped NULL. `service` owns the calling code, in
        an application that is already split. `keys` asks an INSERT to return these columns, or with an empty
        sequence those that the driver returns as generated keys.
        """
        ...

    def count_parameters(self, text: str) -> int:
        """How many `?` the text has outside its strings and comments."""
        ...
