"""MySQL and MariaDB, through PyMySQL."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar
from urllib.parse import unquote

import pymysql
from pymysql.constants import CLIENT

from invcheck.replay.servers.address import server_error
from invcheck.replay.servers.server import Connection, Server, run
from invcheck.replay.servers.spelling import Spelling
from invcheck_ir.build import if_
from invcheck_ir.expr import ColumnRef, Expr, LockMode, Op, Ordering, Select
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Column, Table, Unique
from invcheck_ir.statements import PROPOSED, Delete, Failure, Insert, Update
from invcheck_ir.values import Type
from invcheck_ir.walk import rewrite

_TYPES = {Type.BOOL: "BOOLEAN", Type.DECIMAL: "DECIMAL(65, 30)", Type.TEXT: "LONGTEXT"}
_DATE = "(DATE '1970-01-01' + INTERVAL {0} DAY)"
_ERRORS = {
    Failure.UNIQUE: (1062,),
    Failure.CONSTRAINT: (1048, 1364, 1451, 1452, 3819, 4025),
    Failure.DATA: (1242, 1292, 1365, 1366, 1690),
    Failure.SERIALIZATION: (1020,),
    Failure.DEADLOCK: (1213,),
    Failure.LOCKED: (1205, 1317, 3572),  # A timeout, a wait that we cancelled, and NOWAIT.
}
_CLIENT_ERRORS = range(2000, 3000)
_BALLAST = "`invcheck ballast`"


class MySqlSpelling(Spelling):
    mariadb = False  # Known from the first connection on.
    functions: ClassVar[Mapping[Op, str]] = {
        Op.SAME: "({0} <=> {1})",
        Op.DIVIDE: "CASE WHEN {1} = 0 THEN 0 * {0} ELSE CAST({0} AS DECIMAL(65, 30)) / {1} END",
        Op.QUOTIENT: "CASE WHEN {1} = 0 THEN 0 * {0} ELSE {0} DIV {1} END",
        Op.BIT_AND: "CAST({0} & {1} AS SIGNED)",
        Op.BIT_OR: "CAST({0} | {1} AS SIGNED)",
        Op.BIT_XOR: "CAST({0} ^ {1} AS SIGNED)",
        Op.CONCAT: "CONCAT({all})",
        Op.FLOOR: "FLOOR({0})",
        Op.SUBSTRING: "SUBSTR(LEFT({0}, {2}), GREATEST({1}, 0) + 1)",
        Op.YEAR: f"YEAR({_DATE})",
        Op.MONTH: f"MONTH({_DATE})",
        Op.DAY_OF_MONTH: f"DAY({_DATE})",
        Op.ADD_MONTHS: f"DATEDIFF({_DATE} + INTERVAL {{1}} MONTH, DATE '1970-01-01')",
    }
    casts: ClassVar[Mapping[tuple[Type, Type], str]] = {
        (Type.INT, Type.TEXT): "CAST({0} AS CHAR)",
        (Type.BOOL, Type.TEXT): "CASE {0} WHEN TRUE THEN 'true' WHEN FALSE THEN 'false' END",
        (Type.TEXT, Type.INT): "CASE WHEN {0} REGEXP '^ *[+-]?[0-9]+ *$' THEN CAST({0} AS SIGNED) END",
    }

    def column_type(self, table: Table, column: Column) -> str:
        indexes = (*(key.columns for key in table.keys), *(key.columns for key in table.foreign_keys), *table.indexes)
        collation = " COLLATE utf8mb4_general_ci" * column.case_blind
        if column.type is Type.TEXT and any(column.name in columns for columns in indexes):
            return f"VARCHAR(191){collation}"  # Four of these fit in an index.
        return _TYPES.get(column.type, "BIGINT") + collation

    def partial_key(self, key: Unique, condition: str) -> str:
        return f"({self.names(key.columns)}, (CASE WHEN {condition} THEN 1 END))"

    def insert(self, insert: Insert, rest: str) -> str:
        conflict = insert.on_conflict
        ignore = conflict is not None and not conflict.assignments
        text = f"INSERT {'IGNORE ' * ignore}INTO {self.table(insert.table)} {rest}"
        if not conflict or ignore:
            return text

        def in_the_way(node: object) -> ColumnRef | None:
            """The table of an INSERT takes no alias."""
            if isinstance(node, ColumnRef) and node.alias == insert.alias:
                return replace(node, alias=self.table_names[insert.table])
            return None

        assignments = tuple(
            replace(each, value=if_(conflict.where, each.value, ColumnRef(insert.alias, each.column, each.value.type)))
            for each in conflict.assignments
        )
        return f"{text} ON DUPLICATE KEY UPDATE {self.assigned(rewrite(assignments, in_the_way))}"

    def returning(self, statement: Insert | Update | Delete) -> str:
        return ""

    def delete(self, alias: str) -> str:
        return f"DELETE {self.quote(alias)}" if self.mariadb else "DELETE"  # Its plain DELETE takes no alias.

    def lock(self, mode: LockMode) -> str:
        if mode in (LockMode.UPDATE, LockMode.NO_KEY_UPDATE):
            return "FOR UPDATE"
        return "LOCK IN SHARE MODE" if self.mariadb else "FOR SHARE"

    def expr(self, expr: Expr) -> str:
        if isinstance(expr, ColumnRef) and expr.alias == PROPOSED:
            return f"VALUES({self.quote(expr.column)})"
        return super().expr(expr)

    def quote(self, name: str) -> str:
        return "`" + name.replace("`", "``") + "`"

    def string(self, text: str) -> str:
        return "'" + text.replace("\\", "\\\\").replace("'", "''") + "'"

    def ordering(self, ordering: Ordering) -> str:
        key = self.expr(ordering.key)
        text = key + " DESC" * ordering.descending
        if ordering.nulls_first == ordering.descending:  # Left alone, NULL is the least of all values.
            return f"{key} IS NULL{' DESC' * ordering.nulls_first}, {text}"
        return text

    def paging(self, query: Select) -> str:
        limit = self.expr(query.limit) if query.limit else 2**63
        return f"LIMIT {limit} OFFSET {self.expr(query.offset) if query.offset else 0}"


class MySql(Server):
    errors = pymysql.Error
    spelling = MySqlSpelling
    sql: MySqlSpelling

    def connect(self) -> Connection:
        url = self.address.url
        if url.query:
            raise server_error("bad-url", "a MySQL URL takes no options", "remove the ? and what follows it")
        connection = pymysql.connect(
            host=url.hostname,
            port=url.port or 3306,
            user=unquote(url.username or "") or None,
            password=unquote(url.password or "").encode(),
            autocommit=True,
            client_flag=CLIENT.FOUND_ROWS,  # As with JDBC, an UPDATE counts the rows that it matches.
        )
        self.sql.mariadb = "MariaDB" in run(connection, "SELECT VERSION()")[0][0]
        if self.sql.mariadb:
            self.poll_interval = 0.11  # Its table of transactions is refreshed only after 0.1 s without a reader.
        return connection

    def product(self, connection: Connection) -> str:
        version = run(connection, "SELECT VERSION()")[0][0].partition("-")[0]
        return f"{'MariaDB' if self.sql.mariadb else 'MySQL'} {version}"

    def create(self, connection: Connection) -> None:
        run(connection, f"CREATE DATABASE {self.scratch} CHARACTER SET utf8mb4 COLLATE {self._collation}")

    def drop(self, connection: Connection) -> None:
        run(connection, f"DROP DATABASE {self.scratch}")

    def enter(self, connection: Connection) -> int:
        run(connection, f"USE {self.scratch}")
        run(
            connection,
            f"SET NAMES utf8mb4 COLLATE {self._collation}, default_storage_engine = InnoDB, "
            "sql_mode = 'STRICT_ALL_TABLES,ERROR_FOR_DIVISION_BY_ZERO'",
        )
        return int(run(connection, "SELECT CONNECTION_ID()")[0][0])

    def load(self, connection: Connection, inserts: Sequence[str]) -> None:
        run(connection, f"CREATE TABLE IF NOT EXISTS {_BALLAST} (id SERIAL PRIMARY KEY)")
        run(connection, "SET foreign_key_checks = 0")
        for statement in (*(f"DELETE FROM {self.sql.table(table)}" for table in self.schema), *inserts):
            run(connection, statement)

    def begin(self, connection: Connection, isolation: Isolation) -> None:
        run(connection, f"SET TRANSACTION ISOLATION LEVEL {isolation.value}")
        run(connection, "BEGIN")

    def accepts(self, connection: Connection, sql: str) -> bool:
        try:
            run(connection, f"PREPARE trial FROM {self.sql.string(sql)}")
        except pymysql.DatabaseError as error:
            if error.args[0] in _CLIENT_ERRORS:
                raise
            return False
        return True

    def is_waiting(self, connection: Connection, session: int) -> bool:
        if self.sql.mariadb:
            waits = "information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT' AND trx_mysql_thread_id"
        else:
            waits = (
                "performance_schema.data_lock_waits JOIN performance_schema.threads "
                "ON thread_id = requesting_thread_id WHERE processlist_id"
            )
        return bool(run(connection, f"SELECT 1 FROM {waits} = {session}"))

    def cancel(self, connection: Connection, session: int) -> None:
        run(connection, f"KILL QUERY {session}")

    def steer_deadlock(self, connection: Connection, loses: bool) -> None:
        """InnoDB rolls back the transaction that has written least."""
        if not loses:
            run(connection, f"INSERT INTO {_BALLAST} VALUES {', '.join(['()'] * 200)}")

    def failure(self, error: Exception) -> Failure | None:
        return next((failure for failure, codes in _ERRORS.items() if error.args[0] in codes), None)

    @property
    def _collation(self) -> str:
        """By code point, with trailing spaces counted."""
        return "utf8mb4_nopad_bin" if self.sql.mariadb else "utf8mb4_0900_bin"
