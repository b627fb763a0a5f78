"""What the interpreter asks of a database."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from invcheck_ir.expr import Apply, Const, Op, Parameter
from invcheck_ir.program import Isolation
from invcheck_ir.statements import Failure, Sql, Statement
from invcheck_ir.trace import Change
from invcheck_ir.values import Row, Type, Value
from invcheck_ir.walk import rewrite

# By table, then by a hidden identity that a row keeps through updates. Identities grow in order of insertion.
Database = Mapping[str, Mapping[int, Row]]
Changes = Mapping[int, Change]  # By identity.
Rows = tuple[tuple[Value, ...], ...]


class ReplayError(Exception):
    """The run cannot be followed, or does not break the invariant."""


class LeftOutError(ReplayError):
    """The run is possible, but lies outside what is searched: it breaks an assumption, or rounds a stored value."""


@dataclass(frozen=True)
class Call:
    """One run of a statement, with all that the database would otherwise choose for itself."""

    sql: Sql
    arguments: tuple[Value, ...] = ()
    isolation: Isolation = Isolation.SERIALIZABLE
    now: int = 0
    generated: tuple[Row, ...] = ()  # These five are as in `Move`.
    order: Rows = ()
    skipped: tuple[tuple[str, Row], ...] = ()
    abort: Failure = Failure.NONE
    version: int | None = None

    @property
    def statement(self) -> Statement:
        """The statement with its arguments and its clock filled in."""

        def fill(node: object) -> Const | None:
            match node:
                case Parameter(index, kind):
                    return Const(self.arguments[index], kind)
                case Apply(Op.NOW):
                    return Const(self.now, Type.TIMESTAMP)
            return None

        return rewrite(self.sql.statement, fill)


@dataclass(frozen=True)
class Result:
    failure: Failure = Failure.NONE
    count: int = 0
    rows: Rows = ()
    changes: tuple[tuple[int, Change], ...] = ()  # Each with its row's identity.


class Engine(Protocol):
    """Transactions are known by number, and begin with their first statement."""

    @property
    def name(self) -> str: ...

    @property
    def committed(self) -> Database: ...

    def block(self, transaction: int, call: Call) -> None:
        """Start a statement that has to wait. `execute` finishes it."""

    def execute(self, transaction: int, call: Call) -> Result: ...

    def end(self, transaction: int, commit: bool) -> None: ...


def identify(tables: Mapping[str, tuple[Row, ...]]) -> Database:
    """Give each row an identity."""
    database: dict[str, dict[int, Row]] = {}
    for identity, (table, row) in enumerate((table, row) for table, rows in tables.items() for row in rows):
        database.setdefault(table, {})[identity] = row
    return database


def contents(database: Database) -> dict[str, tuple[Row, ...]]:
    """The rows of each table that has any, in order of insertion."""
    return {table: tuple(rows[identity] for identity in sorted(rows)) for table, rows in database.items() if rows}


def changed(database: Database, changes: Changes) -> Database:
    result = dict(database)
    for identity, change in changes.items():
        rows = {other: row for other, row in result.get(change.table, {}).items() if other != identity}
        result[change.table] = rows if change.after is None else {**rows, identity: change.after}
    return result
