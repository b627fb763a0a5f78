"""The states and codes that the front end gives to failures are those of the real servers."""

from urllib.parse import unquote, urlparse
from uuid import uuid4

import psycopg
import pymysql
import pytest

from invcheck_ir.schema import Dialect
from invcheck_java.libraries.jdbc.sql_errors import CAUSES
from support.servers import server_url

SETUP = (
    "CREATE TABLE parent (id INT PRIMARY KEY, n INT NOT NULL CHECK (n >= 0))",
    "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES parent (id))",
    "INSERT INTO parent VALUES (1, 0), (2, 0)",
    "INSERT INTO child VALUES (1)",
)
FAILING = {
    "unique": "INSERT INTO parent VALUES (1, 0)",
    "null": "UPDATE parent SET n = NULL",
    "no parent": "INSERT INTO child VALUES (9)",
    "has children": "DELETE FROM parent",
    "check": "UPDATE parent SET n = -1",
    "division": "UPDATE parent SET n = 1 / n",
    "several rows": "UPDATE child SET id = (SELECT id FROM parent)",
}


def errors(cursor, kind):
    found = {}
    for statement in SETUP:
        cursor.execute(statement)
    for name, statement in FAILING.items():
        with pytest.raises(kind) as caught:
            cursor.execute(statement)
        found[name] = caught.value
    return found


def test_postgres():
    with psycopg.connect(server_url(Dialect.POSTGRES), autocommit=True) as connection:
        connection.execute("SET search_path = pg_temp")
        states = {name: error.sqlstate for name, error in errors(connection, psycopg.Error).items()}
    assert states == {name: CAUSES[name].state for name in FAILING}


def test_mysql():
    url, scratch = urlparse(server_url(Dialect.MYSQL)), f"invcheck_{uuid4().hex}"
    login = {"user": unquote(url.username), "password": unquote(url.password or "")}
    with pymysql.connect(host=url.hostname, port=url.port, **login) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {scratch}")
        try:
            cursor.execute(f"USE {scratch}")
            found = {name: (error.sqlstate, error.args[0]) for name, error in errors(cursor, pymysql.Error).items()}
        finally:
            cursor.execute(f"DROP DATABASE {scratch}")
    assert found == {name: (CAUSES[name].mysql_state, CAUSES[name].mysql_code) for name in FAILING}
