"""A statement's own text on a real database must do what its IR does."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from datetime import date, datetime
from decimal import Decimal
from fractions import Fraction
from urllib.parse import unquote, urlsplit
from uuid import uuid4

import pytest

from invcheck.replay.engine import Call, changed, contents, identify
from invcheck.replay.sqlite import Sqlite
from invcheck.replay.statements import View, run_statement
from invcheck_ir.evaluate import cast
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Span
from invcheck_ir.statements import Failure, Select
from invcheck_ir.values import Type
from invcheck_sql import Reader, read_schema

DDL = [
    "CREATE TABLE team (team_id INT PRIMARY KEY, name VARCHAR(20) UNIQUE, score INT DEFAULT 3 CHECK (score < 99))",
    """CREATE TABLE player (id INT PRIMARY KEY, team_id INT, a INT, b INT, pay DECIMAL(10, 2), born DATE,
       seen TIMESTAMP NULL, FOREIGN KEY (team_id) REFERENCES team (team_id))""",
]
ROWS = {
    "team": [(1, "red", 5), (2, "blue 1%", None), (3, None, -4)],
    "player": [
        (1, 1, 7, 2, "2.5", "2024-01-31", "2024-01-31 10:30:15"),
        (2, 1, -7, 2, "-1.25", "2023-03-01", "2024-02-29 23:59:59"),
        (3, 2, None, 0, None, None, None),
        (4, None, 2, None, "10", "2024-02-29", "2023-12-31 00:00:00"),
    ],
}
EVERYWHERE = [
    "SELECT id, a BETWEEN b AND 7, a NOT BETWEEN 0 AND b, a IN (2, b), a NOT IN (7, NULL) FROM player",
    "SELECT id, CASE a WHEN 7 THEN 'x' WHEN b THEN 'y' END, CASE WHEN a > b THEN 1 ELSE pay END FROM player",
    "SELECT id, NULLIF(a, 7), ABS(a), COALESCE(a, b, 0), -a, a % 3, SIGN(a), a & 3 FROM player WHERE id <> 2",
    "SELECT id, (a > b) IS TRUE, (a > b) IS NOT FALSE, a IS NOT NULL FROM player",
    "SELECT id, (a, b) < (7, 3), (a, b) >= (2, 0), (a, b) = (7, 2), (a, b) <> (2, 1) FROM player",
    "SELECT id, (team_id, b) IN (SELECT team_id, score - 3 FROM team) FROM player",
    "SELECT id FROM player WHERE a NOT IN (SELECT score FROM team WHERE score > 0)",
    "SELECT team_id, AVG(b), COUNT(DISTINCT b), MAX(a) FROM player GROUP BY 1",
    "SELECT t.name, COUNT(p.id) n FROM team t LEFT JOIN player p USING (team_id) GROUP BY t.team_id ORDER BY n LIMIT 1",
    "SELECT * FROM team JOIN player USING (team_id) WHERE team_id = 9",
    "SELECT p.id, q.id FROM ((team t JOIN player p USING (team_id)) LEFT JOIN player q ON q.a = p.b)",
    "SELECT team_id, id FROM team NATURAL JOIN player",
    "SELECT team_id, p.id FROM player p RIGHT JOIN team t USING (team_id)",
    "SELECT x.total FROM (SELECT team_id, SUM(a) AS total FROM player GROUP BY team_id) x WHERE x.team_id = 1",
    "WITH c (n) AS (SELECT a FROM player), d AS (SELECT n FROM c WHERE n > 0) SELECT c.n, d.n FROM c, d",
    "SELECT a FROM player UNION SELECT pay FROM player",
    "SELECT b FROM player WHERE b > 0 UNION ALL SELECT team_id FROM team ORDER BY 1 DESC LIMIT 3",
    "SELECT team_id FROM team EXCEPT SELECT team_id FROM player",
    "SELECT b FROM player INTERSECT SELECT score FROM team",
    "SELECT id FROM player ORDER BY a LIMIT 2",
    "SELECT id, a AS b FROM player ORDER BY b DESC LIMIT 2 OFFSET 1",
    "SELECT id FROM player WHERE a > (SELECT MIN(a) FROM player)",
    "SELECT name LIKE '%!%' ESCAPE '!', name NOT LIKE 'r_d', UPPER(name), REPLACE(name, '', 'x') FROM team",
    "SELECT SUBSTR(name, 2), SUBSTR(name, 2, 1), LENGTH(name), TRIM(name) FROM team",
    "SELECT ROUND(pay), ROUND(pay, 1) FROM player WHERE pay > 0",
    "SELECT id FROM player WHERE born >= '2024-01-31' AND seen < '2024-01-01'",
    "UPDATE player SET a = b, b = a",
    "UPDATE team SET score = score * 50",
    "DELETE FROM player WHERE team_id IN (SELECT team_id FROM team WHERE name = 'red')",
    "INSERT INTO team (team_id) VALUES (4), (5)",
    "INSERT INTO team (team_id, name) SELECT id + 10, NULL FROM player",
]
SERVERS = [
    "SELECT id, a > ALL (SELECT score FROM team), a < ANY (SELECT score FROM team), a <> ALL (SELECT 2) FROM player",
    "SELECT id, a >= ALL (SELECT SUM(b) FROM player GROUP BY team_id), a = SOME (SELECT 7) FROM player",
    "SELECT GREATEST(a, b), LEAST(a, b, 1), CEIL(pay), FLOOR(pay), ROUND(pay, 1), MOD(a, 4), a / 2 FROM player",
    "SELECT a / b FROM player",
    "SELECT pay / a, 1 / b FROM player",
    "SELECT CAST(pay AS DECIMAL(5, 1)) FROM player",
    "SELECT CONCAT(name, score), CONCAT_WS('-', name, score), LEFT(name, 2), RIGHT(name, -1) FROM team",
    "SELECT SUBSTRING(name FROM -2 FOR 5), SUBSTRING(name, 0), POSITION('e' IN name), name LIKE 'R%' FROM team",
    "SELECT seen + INTERVAL '1' MONTH, seen - INTERVAL '90' MINUTE, EXTRACT(HOUR FROM seen) FROM player",
    "SELECT born + INTERVAL '1' YEAR > '2025-02-27', CAST(seen AS DATE), EXTRACT(YEAR FROM born) FROM player",
    "UPDATE team SET score = DEFAULT",
    "UPDATE player SET a = 4 / b",
    "INSERT INTO team VALUES (4, 'x', DEFAULT)",
]
NOT_MYSQL = [
    "SELECT t.team_id, p.team_id, id, name FROM team t FULL JOIN player p ON p.team_id = t.team_id AND p.a > 0",
    "SELECT q.id, COUNT(score) FROM player p FULL OUTER JOIN team t ON p.b = t.team_id, player q GROUP BY q.id",
    "SELECT a / 2, a IS DISTINCT FROM b, id || 'x' FROM player",
    "SELECT COUNT(*) FILTER (WHERE a > 0), SUM(a) FILTER (WHERE b = 2) FROM player",
    "SELECT id FROM player ORDER BY a DESC NULLS LAST LIMIT 1",
    "UPDATE player SET a = t.score, (b, pay) = (1, 2) FROM team t WHERE t.team_id = player.team_id RETURNING id",
    "UPDATE team SET score = s.n FROM (SELECT team_id k, COUNT(*) n FROM player GROUP BY 1) s WHERE s.k = team_id",
    "INSERT INTO team VALUES (1, 'x', 2) ON CONFLICT (team_id) DO UPDATE SET score = team.score + excluded.score",
    "INSERT INTO team AS t (team_id) VALUES (3) ON CONFLICT (team_id) DO UPDATE SET score = 0 WHERE t.score > 0",
    "INSERT INTO team VALUES (7, 'red', 2) ON CONFLICT (team_id) DO NOTHING",
    "INSERT INTO team VALUES (7, 'red', 2), (8, 'y', 1) ON CONFLICT DO NOTHING RETURNING *",
]
POSTGRES = [
    "SELECT id, CAST(pay AS INTEGER) FROM player ORDER BY id OFFSET 1 ROWS FETCH FIRST 2 ROWS ONLY",
    "SELECT born + 1, born - DATE '2024-01-01', DATE_TRUNC('year', seen), DATE_TRUNC('hour', seen) FROM player",
    "SELECT seen + a * INTERVAL '1 day 2 hours', seen - '1 mon'::interval, seen - born > INTERVAL '1 day' FROM player",
    "SELECT EXTRACT(EPOCH FROM seen - born), a = ANY (ARRAY[2, 7]), TRUNC(pay, 1), pay::int FROM player",
    "SELECT BOOL_AND(a > 0), BOOL_OR(a > 0) FROM player",
    "SELECT name ILIKE 'R%', STRPOS(name, 'e'), E'a\\'b', $$'$$ FROM team",
    "DELETE FROM player p USING team t WHERE t.team_id = p.team_id AND t.score > 0",
    "INSERT INTO team VALUES (7, 'red') ON CONFLICT ON CONSTRAINT team_name_key DO UPDATE SET score = 0",
    "UPDATE player SET a = 0 WHERE id = (SELECT id FROM player ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)",
]
MYSQL = [
    "SELECT id, a = b'111', FIELD(a, 2, b, 7, 7) FROM player",
    "SELECT a DIV 2, a MOD 3, a <=> b, IF(a, 1, 2), IFNULL(a, 0), a || b, a && b, `id`, \"x\", 'a\\'b' FROM player",
    "SELECT DATE_ADD(born, INTERVAL a DAY), DATE_SUB(seen, INTERVAL 1 WEEK), DATEDIFF(seen, born) FROM player",
    "SELECT TIMESTAMPDIFF(HOUR, born, seen), YEAR(seen), MINUTE(seen), DATE(seen), CAST(pay AS SIGNED) FROM player",
    "SELECT id FROM player FORCE INDEX (PRIMARY) ORDER BY id LIMIT 1, 2 LOCK IN SHARE MODE",
    "SELECT team_id, SUM(a > 0) AS n FROM player GROUP BY team_id HAVING n = 1",
    "UPDATE player SET a = a + 1, b = a, a = a * 2",
    "UPDATE player p JOIN team t ON t.team_id = p.team_id SET p.a = t.score",
    "UPDATE player SET a = 0 WHERE b IS NOT NULL ORDER BY id DESC LIMIT 2",
    "DELETE t FROM team t LEFT JOIN player p ON p.team_id = t.team_id WHERE p.id IS NULL",
    "DELETE FROM player ORDER BY a LIMIT 1",
    "INSERT INTO team SET team_id = 9, name = 'z'",
    "INSERT INTO team VALUES (9, 'red', 2) ON DUPLICATE KEY UPDATE score = score + VALUES(score), name = score",
    "REPLACE INTO player (id, a) VALUES (1, 9), (8, 9), (8, 10)",
    "REPLACE INTO player SET id = 2, team_id = 9",
    "INSERT IGNORE INTO team VALUES (1, 'x', 1)",
    "INSERT IGNORE INTO player (id, team_id) VALUES (9, 9)",
    "INSERT IGNORE INTO player (id, team_id) VALUES (9, 1)",
]


def plain(value):
    if isinstance(value, date):
        return cast(value.isoformat(), Type.TEXT, Type.TIMESTAMP if isinstance(value, datetime) else Type.DATE)
    return Fraction(str(value)) if isinstance(value, Decimal | float) else value


def bag(rows):
    """Databases round a quotient; the IR does not."""
    return Counter(tuple(round(x, 3) if isinstance(x, Fraction) else x for x in map(plain, row)) for row in rows)


def typed(table, row):
    cells = zip(table.columns, row, strict=True)
    return {each.name: cast(x, Type.TEXT, each.type) if isinstance(x, str) else x for each, x in cells}


def fill(cursor):
    for statement in DDL:
        cursor.execute(statement)
    for table, rows in ROWS.items():
        for row in rows:
            cursor.execute(f"INSERT INTO {table} VALUES {str(row).replace('None', 'NULL')}")


def compare(text, dialect, connection, error):
    catalog = read_schema({"schema.sql": ";".join(DDL)}, dialect)
    tables = catalog.tables
    before = identify({name: tuple(typed(tables[name], row) for row in rows) for name, rows in ROWS.items()})
    sql = Reader(catalog, dialect).prepare(text, (), Span("test"))
    with closing(Sqlite(tables)) as sqlite:
        result = run_statement(sqlite, dialect, Call(sql), View(before, before, 100))
    cursor = connection.cursor()
    try:
        cursor.execute(text)
        rows = cursor.fetchall() if cursor.description else ()
    except error as failure:
        assert result.failure is not Failure.NONE, failure
        return
    assert result.failure is Failure.NONE
    assert bag(result.rows) == bag(rows)
    if not isinstance(sql.statement, Select):
        after = contents(changed(before, dict(result.changes)))
        for name, table in tables.items():
            cursor.execute(f"SELECT * FROM {name}")
            stored = [typed(table, row).values() for row in cursor.fetchall()]
            assert bag([row[each.name] for each in table.columns] for row in after.get(name, ())) == bag(stored)


@pytest.fixture(scope="module")
def postgres(postgres_url):
    import psycopg

    with closing(psycopg.connect(postgres_url)) as connection:
        connection.execute("SET search_path = pg_temp")
        fill(connection.cursor())
        connection.commit()
        yield connection


@pytest.fixture(scope="module")
def mysql(mysql_url):
    import pymysql

    url, name = urlsplit(mysql_url), f"invcheck_{uuid4().hex}"
    login = {"user": url.username, "password": unquote(url.password or "")}
    with closing(pymysql.connect(host=url.hostname, port=url.port, **login)) as connection:
        cursor = connection.cursor()
        cursor.execute(f"CREATE DATABASE {name}")
        try:
            cursor.execute(f"USE {name}")
            fill(cursor)
            connection.commit()
            yield connection
        finally:
            with suppress(pymysql.Error):
                cursor.execute(f"DROP DATABASE {name}")


@pytest.mark.parametrize("text", EVERYWHERE + NOT_MYSQL)
def test_same_as_sqlite(text):
    with closing(sqlite3.connect(":memory:")) as connection:
        fill(connection.cursor())
        compare(text, Dialect.GENERIC, connection, sqlite3.IntegrityError)


@pytest.mark.parametrize("text", EVERYWHERE + SERVERS + NOT_MYSQL + POSTGRES)
def test_same_as_postgres(text, postgres):
    postgres.rollback()
    compare(text, Dialect.POSTGRES, postgres, (postgres.IntegrityError, postgres.DataError))


@pytest.mark.parametrize("text", EVERYWHERE + SERVERS + MYSQL)
def test_same_as_mysql(text, mysql):
    mysql.rollback()
    compare(text, Dialect.MYSQL, mysql, (mysql.IntegrityError, mysql.DataError, mysql.OperationalError))
