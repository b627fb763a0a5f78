"""PostgreSQL, through psycopg."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from invcheck.replay.printer import unqualified
from invcheck.replay.servers.address import bad_url
from invcheck.replay.servers.server import Connection, Server, run
from invcheck.replay.servers.spelling import Spelling
from invcheck_ir.expr import Const, Op, Ordering, Select
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Column, Table, Unique
from invcheck_ir.statements import Delete, Failure, Insert, Update
from invcheck_ir.values import Type
from invcheck_ir.walk import rewrite

_TYPES = {Type.BOOL: "BOOLEAN", Type.DECIMAL: "NUMERIC", Type.TEXT: "TEXT"}
_DATE = "(DATE '1970-01-01' + CAST({0} AS INT))"
_FAILURES = {  # By SQLSTATE, or by its class.
    "23505": Failure.UNIQUE,
    "23": Failure.CONSTRAINT,
    "21": Failure.DATA,
    "22": Failure.DATA,
    "25P02": Failure.ABORTED,
    "40001": Failure.SERIALIZATION,
    "40P01": Failure.DEADLOCK,
    "55P03": Failure.LOCKED,
    "57014": Failure.LOCKED,  # We cancelled its wait.
}


class PostgresSpelling(Spelling):
    functions: ClassVar[Mapping[Op, str]] = {
        Op.SAME: "({0} IS NOT DISTINCT FROM {1})",
        Op.DIVIDE: "CASE WHEN {1} = 0 THEN 0 * {0} ELSE CAST({0} AS NUMERIC) / NULLIF({1}, 0) END",
        Op.QUOTIENT: "CAST(CASE WHEN {1} = 0 THEN 0 * {0} ELSE DIV({0}, NULLIF({1}, 0)) END AS BIGINT)",
        Op.FLOOR: "CAST(FLOOR({0}) AS BIGINT)",
        Op.BIT_AND: "({0} & {1})",
        Op.BIT_OR: "({0} | {1})",
        Op.BIT_XOR: "({0} # {1})",
        Op.CONCAT: "({joined})",
        Op.SUBSTRING: "SUBSTR(LEFT({0}, CAST(GREATEST({2}, 0) + 0 * {2} AS INT)), CAST({1} + 1 AS INT))",
        Op.YEAR: f"CAST(EXTRACT(YEAR FROM {_DATE}) AS BIGINT)",
        Op.MONTH: f"CAST(EXTRACT(MONTH FROM {_DATE}) AS BIGINT)",
        Op.DAY_OF_MONTH: f"CAST(EXTRACT(DAY FROM {_DATE}) AS BIGINT)",
        Op.ADD_MONTHS: f"(CAST({_DATE} + {{1}} * INTERVAL '1 month' AS DATE) - DATE '1970-01-01')",
    }
    casts: ClassVar[Mapping[tuple[Type, Type], str]] = {
        (Type.INT, Type.TEXT): "CAST({0} AS TEXT)",
        (Type.BOOL, Type.TEXT): "CAST({0} AS TEXT)",
        (Type.DECIMAL, Type.TEXT): "CAST(TRIM_SCALE({0}) AS TEXT)",
        (Type.TEXT, Type.INT): "CAST(SUBSTRING({0} FROM '^ *([+-]?[0-9]+) *$') AS BIGINT)",
    }

    def column_type(self, table: Table, column: Column) -> str:
        return _TYPES.get(column.type, "BIGINT") + ' COLLATE "C"' * (column.type is Type.TEXT)

    def definitions(self) -> Iterator[str]:
        """The scratch tables need no extension for their case-blind keys."""
        yield from super().definitions()
        for table in self.schema.values():
            for key in (key for key in table.keys if any(table.column(name).case_blind for name in key.columns)):
                condition = self.expr(rewrite(key.where, unqualified))
                yield f"CREATE UNIQUE INDEX ON {self.table(table.name)} ({self.folded(table, key)}) WHERE {condition}"

    def partial_key(self, key: Unique, condition: str) -> str:
        return f"({self.names(key.columns)}) WHERE {condition}"

    def insert(self, insert: Insert, rest: str) -> str:
        text = f"INSERT INTO {self.table(insert.table)} AS {self.quote(insert.alias)} {rest}"
        if not (conflict := insert.on_conflict):
            return text
        keys = [key for key in self.schema[insert.table].keys if set(key.columns) in map(set, conflict.keys)]
        text += " ON CONFLICT"
        if keys and (conflict.assignments or len(keys) == 1):
            text += f" {self.partial_key(keys[0], self.expr(rewrite(keys[0].where, unqualified)))}"
        if not conflict.assignments:
            return f"{text} DO NOTHING"
        return f"{text} DO UPDATE SET {self.assigned(conflict.assignments)} WHERE {self.expr(conflict.where)}"

    def returning(self, statement: Insert | Update | Delete) -> str:
        return f" RETURNING {self.listed(each.value for each in statement.returning)}" * bool(statement.returning)

    def string(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def constant(self, constant: Const) -> str:
        return f"CAST({self.literal(constant.value)} AS {_TYPES.get(constant.type, 'BIGINT')})"

    def ordering(self, ordering: Ordering) -> str:
        direction = "DESC" if ordering.descending else "ASC"
        return f"{self.expr(ordering.key)} {direction} NULLS {'FIRST' if ordering.nulls_first else 'LAST'}"

    def paging(self, query: Select) -> str:
        limit, offset = (self.expr(each) if each else "NULL" for each in (query.limit, query.offset))
        return f"LIMIT {limit} OFFSET {offset}"


class Postgres(Server):
    errors = psycopg.Error
    spelling = PostgresSpelling

    def connect(self) -> Connection:
        try:
            conninfo_to_dict(self.address.url.geturl())
        except psycopg.ProgrammingError:  # Its message quotes the URL.
            raise bad_url() from None
        return psycopg.connect(self.address.url.geturl(), autocommit=True, prepare_threshold=None, connect_timeout=10)

    def product(self, connection: Connection) -> str:
        return f"PostgreSQL {run(connection, 'SHOW server_version')[0][0].split()[0]}"

    def create(self, connection: Connection) -> None:
        run(connection, f"CREATE SCHEMA {self.scratch}")

    def drop(self, connection: Connection) -> None:
        run(connection, f"DROP SCHEMA {self.scratch} CASCADE")

    def enter(self, connection: Connection) -> int:
        run(connection, f"SET search_path = {self.scratch}, pg_catalog; SET standard_conforming_strings = on")
        return int(run(connection, "SELECT pg_backend_pid()")[0][0])

    def load(self, connection: Connection, inserts: Sequence[str]) -> None:
        for statements in ([f"DELETE FROM {self.sql.table(table)}" for table in self.schema], inserts):
            if statements:  # In one statement, so that foreign keys are checked when all of them are done.
                parts = ", ".join(f"part{number} AS ({each})" for number, each in enumerate(statements))
                run(connection, f"WITH {parts} SELECT")

    def begin(self, connection: Connection, isolation: Isolation) -> None:
        run(connection, f"BEGIN ISOLATION LEVEL {isolation.value}")

    def accepts(self, connection: Connection, sql: str) -> bool:
        try:
            run(connection, f"PREPARE trial AS {sql}")
        except (psycopg.ProgrammingError, psycopg.DataError, psycopg.NotSupportedError):
            return False
        run(connection, "DEALLOCATE trial")
        return True

    def is_waiting(self, connection: Connection, session: int) -> bool:
        return bool(run(connection, f"SELECT pg_blocking_pids({session})")[0][0])

    def cancel(self, connection: Connection, session: int) -> None:
        run(connection, f"SELECT pg_cancel_backend({session})")

    def steer_deadlock(self, connection: Connection, loses: bool) -> None:
        """A waiter looks for a cycle once, after `deadlock_timeout`, and loses if it finds one.

        So the victim starts only when those who already wait have looked. Those who come later look too late.
        """
        if loses:
            time.sleep(1.2 * _deadlock_timeout(connection))

    def failure(self, error: Exception) -> Failure | None:
        state = getattr(error, "sqlstate", None) or ""
        return _FAILURES.get(state) or _FAILURES.get(state[:2])


def _deadlock_timeout(connection: Connection) -> float:
    """In seconds. SHOW, unlike a query, does not make the transaction take its snapshot."""
    setting: str = run(connection, "SHOW deadlock_timeout")[0][0]
    unit = setting.lstrip("0123456789")
    return int(setting.removesuffix(unit)) * {"ms": 0.001, "s": 1, "min": 60, "h": 3600, "d": 86400}[unit]
