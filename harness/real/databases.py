"""A scratch database on the PostgreSQL or MySQL server that `.ci/servers` started."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import SplitResult, urlsplit
from uuid import uuid4

import psycopg
import pymysql
from pymysql.constants import CLIENT

from harness.real.stacks import HarnessError

FIRST_KEY = 1000  # Generated keys start here, above every key that is given.
Rows = Mapping[str, Sequence[Mapping[str, Any]]]  # By table, then by column.


def server(name: str) -> SplitResult:
    variable = f"INVCHECK_{name.upper()}_URL"
    if variable not in os.environ:
        raise HarnessError(f"{variable} is not set: run this through .ci/servers")
    return urlsplit(os.environ[variable])


@dataclass(frozen=True)
class Database:
    kind: str  # "postgres" or "mysql".
    name: str
    tables: tuple[str, ...]
    cursor: Any  # The two drivers' cursors have no type in common.

    def settings(self, options: str = "") -> dict[str, str]:
        """Spring's properties for it. `options` are those of the application's own URL."""
        url = server(self.kind)
        own = {"postgres": f"currentSchema={self.name}", "mysql": "allowPublicKeyRetrieval=true&sslMode=DISABLED"}
        address = f"{url.scheme}://{url.hostname}:{url.port}{url.path or '/' + self.name}"
        return {
            "spring.datasource.url": f"jdbc:{address}?{own[self.kind]}&{options}",
            "spring.datasource.username": url.username or "",
            "spring.datasource.password": url.password or "",
        }

    def load(self, rows: Rows) -> None:
        """Replace all rows. Foreign keys and PostgreSQL's triggers are off on this connection."""
        for table in self.tables:
            self.cursor.execute(f"DELETE FROM {table}")
        for table, table_rows in rows.items():
            for row in table_rows:
                marks = ", ".join(["%s"] * len(row))
                self.cursor.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({marks})", list(row.values()))

    def rows(self) -> Rows:
        """What is committed, in one snapshot."""
        self.cursor.execute("BEGIN")
        found = {}
        for table in self.tables:
            self.cursor.execute(f"SELECT * FROM {table}")
            columns = [column[0].lower() for column in self.cursor.description]
            found[table] = [dict(zip(columns, row, strict=True)) for row in self.cursor.fetchall()]
        self.cursor.execute("COMMIT")
        return found


@contextmanager
def scratch_database(kind: str, ddl: str) -> Iterator[Database]:
    url, name = server(kind), f"harness_{uuid4().hex[:12]}"
    connection: Any
    if kind == "postgres":
        connection = psycopg.connect(url.geturl(), autocommit=True)
    else:
        login: dict[str, Any] = {"host": url.hostname, "port": url.port, "user": url.username, "password": url.password}
        connection = pymysql.connect(**login, autocommit=True, client_flag=CLIENT.MULTI_STATEMENTS)
    with closing(connection):
        cursor = connection.cursor()
        cursor.execute(f"CREATE SCHEMA {name}")
        try:
            prepare = _prepare_postgres if kind == "postgres" else _prepare_mysql
            yield Database(kind, name, prepare(cursor, name, ddl), cursor)
        finally:
            cursor.execute(f"DROP SCHEMA {name}" + (" CASCADE" if kind == "postgres" else ""))


def _prepare_postgres(cursor: Any, name: str, ddl: str) -> tuple[str, ...]:
    cursor.execute(f"SET search_path = {name}; SET lock_timeout = '30s'; {ddl}")
    cursor.execute("SET session_replication_role = replica; SET default_transaction_isolation = 'repeatable read'")
    cursor.execute(f"SELECT setval(sequencename::text, {FIRST_KEY}) FROM pg_sequences WHERE schemaname = '{name}'")
    return _tables(cursor, name)


def _prepare_mysql(cursor: Any, name: str, ddl: str) -> tuple[str, ...]:
    cursor.execute(f"USE {name}; SET foreign_key_checks = 0, lock_wait_timeout = 30; {ddl}")
    tables = _tables(cursor, name)
    for table in tables:
        cursor.execute(f"ALTER TABLE {table} AUTO_INCREMENT = {FIRST_KEY}")
    return tables


def _tables(cursor: Any, name: str) -> tuple[str, ...]:
    wanted = f"table_schema = '{name}' AND table_type = 'BASE TABLE'"
    cursor.execute(f"SELECT table_name FROM information_schema.tables WHERE {wanted}")
    return tuple(sorted(table for (table,) in cursor.fetchall()))
