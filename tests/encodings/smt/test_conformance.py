"""The model of each isolation level against the real servers."""

from contextlib import contextmanager
from itertools import product

import pytest

from invcheck.replay.servers import open_scratch
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure
from support.conformance import DDL, ROWS, differences, generate, observe
from support.model import Scripts

LEVELS = pytest.mark.parametrize(
    "level", [Isolation.READ_COMMITTED, Isolation.REPEATABLE_READ], ids=lambda level: level.name.lower()
)
PG_RC, PG_RR = (Dialect.POSTGRES, Isolation.READ_COMMITTED), (Dialect.POSTGRES, Isolation.REPEATABLE_READ)
MY_RC, MY_RR = (Dialect.MYSQL, Isolation.READ_COMMITTED), (Dialect.MYSQL, Isolation.REPEATABLE_READ)


def put(key, amount):
    return f"UPDATE jar SET coins = {amount} WHERE id = {key}"


def get(key):
    return f"SELECT coins FROM jar WHERE id = {key}"


def total(condition):
    return f"SELECT COUNT(*) FROM jar WHERE {condition}"


# The anomalies of Adya's catalogue that Hermitage tests. Each has its steps, as pairs of a transaction and a statement;
# a test of the values read and the jars left, which is true if the anomaly happened; and the levels that allow it.
# The jars start as {1: 50, 2: 70}.
ANOMALIES = {
    "dirty write (G0)": (
        [(0, put(1, 51)), (1, put(1, 52)), (1, put(2, 72)), (0, put(2, 71)), (0, "commit"), (1, "commit")],
        lambda read, jars: jars[1] % 10 != jars[2] % 10,
        [],
    ),
    "aborted read (G1a)": (
        [(0, put(1, 9)), (1, get(1)), (0, "rollback"), (1, get(1)), (1, "commit")],
        lambda read, jars: 9 in read[1],
        [],
    ),
    "intermediate read (G1b)": (
        [(0, put(1, 9)), (1, get(1)), (0, put(1, 51)), (0, "commit"), (1, get(1)), (1, "commit")],
        lambda read, jars: 9 in read[1],
        [],
    ),
    "circular information flow (G1c)": (
        [(0, put(1, 51)), (1, put(2, 72)), (0, get(2)), (1, get(1)), (0, "commit"), (1, "commit")],
        lambda read, jars: read == {0: [72], 1: [51]},
        [],
    ),
    "observed transaction vanishes (OTV)": (
        [
            *[(0, put(1, 51)), (0, put(2, 71)), (1, put(1, 52)), (0, "commit"), (2, get(1)), (1, put(2, 72))],
            *[(2, get(2)), (1, "commit"), (2, "commit")],
        ],
        lambda read, jars: read[2] != [51, 71],
        [],
    ),
    "phantom read (PMP)": (
        [
            *[(0, total("coins > 80")), (1, "INSERT INTO jar VALUES (3, 90)"), (1, "commit")],
            *[(0, total("coins > 85")), (0, "commit")],
        ],
        lambda read, jars: read[0] == [0, 1],
        [PG_RC, MY_RC],
    ),
    "phantom in a write (PMP)": (
        [
            *[(0, "UPDATE jar SET coins = coins + 20"), (1, total("coins = 70"))],
            *[(1, "DELETE FROM jar WHERE coins = 70"), (0, "commit"), (1, total("coins = 70")), (1, "commit")],
        ],
        lambda read, jars: read[1][1:] == [1] or (read[1][1:] == [0] and 2 in jars),
        [PG_RC, MY_RC, MY_RR],
    ),
    "lost update (P4)": (
        [(0, get(1)), (1, get(1)), (0, put(1, 51)), (1, put(1, 52)), (0, "commit"), (1, "commit")],
        lambda read, jars: jars[1] == 52,
        [PG_RC, MY_RC, MY_RR],
    ),
    "read skew (G-single)": (
        [(0, get(1)), (1, put(1, 40)), (1, put(2, 80)), (1, "commit"), (0, get(2)), (0, "commit")],
        lambda read, jars: sum(read[0]) != 120,
        [PG_RC, MY_RC],
    ),
    "read skew in a write (G-single)": (
        [
            *[(0, get(1)), (1, put(1, 40)), (1, put(2, 80)), (1, "commit")],
            *[(0, "DELETE FROM jar WHERE coins = 80"), (0, "commit")],
        ],
        lambda read, jars: 2 not in jars,
        [PG_RC, MY_RC, MY_RR],
    ),
    "write skew (G2-item)": (
        [(0, get(2)), (1, get(1)), (0, put(1, 0)), (1, put(2, 0)), (0, "commit"), (1, "commit")],
        lambda read, jars: jars == {1: 0, 2: 0},
        [PG_RC, PG_RR, MY_RC, MY_RR],
    ),
    "write skew on a predicate (G2)": (
        [
            *[(0, total("coins > 80")), (1, total("coins > 80")), (0, "INSERT INTO jar VALUES (3, 90)")],
            *[(1, "INSERT INTO jar VALUES (4, 95)"), (0, "commit"), (1, "commit")],
        ],
        lambda read, jars: len(jars) == 4,
        [PG_RC, PG_RR, MY_RC, MY_RR],
    ),
}


@contextmanager
def runner(server, level, ddl, rows):
    """Yields a function that runs transactions on the server, checks the model, and returns what happened."""
    dialect, url = server
    scripts = Scripts(ddl, dialect, level, rows=2)
    with open_scratch(url, scripts.schema, dialect) as scratch:
        sessions = [scratch.session() for _ in range(3)]

        def run(transactions, order):
            bodies = [scripts.body(each) for each in transactions]
            log, final = observe(scratch, sessions[: len(bodies)], scripts, bodies, rows, order)
            assert differences(scripts, bodies, rows, log, final) == [], (transactions, log)
            return log, final

        yield run


@LEVELS
def test_the_model_allows_the_anomalies_that_the_server_does(server, level):
    happened = set()
    with runner(server, level, "CREATE TABLE jar (id INT PRIMARY KEY, coins INT)", {"jar": [(1, 50), (2, 70)]}) as run:
        for name, (steps, is_anomalous, _) in ANOMALIES.items():
            order = [who for who, _ in steps]
            log, final = run([[text for each, text in steps if each == who] for who in sorted(set(order))], order)
            read = {
                who: [s.result.rows[0][0] for s in log if s.place[0] == who and s.result and s.result.rows]
                for who in order
            }
            if is_anomalous(read, {row["id"]: row["coins"] for row in final["jar"]}):
                happened.add(name)
    assert happened == {name for name, (_, _, levels) in ANOMALIES.items() if (server[0], level) in levels}


@LEVELS
def test_generated_schedules_have_the_same_outcome(server, level):
    with runner(server, level, DDL, ROWS) as run:
        seen = [each for seed in range(45) for each in run(*generate(seed, server[0]))[0]]
    assert sum(each.result is None for each in seen) > 10
    assert {Failure.UNIQUE, Failure.CONSTRAINT, Failure.DEADLOCK} <= {
        each.result.failure for each in seen if each.result
    }


SCANS = [
    "UPDATE jar SET coins = coins + 1 WHERE coins > 5",
    "DELETE FROM jar WHERE coins > 5",
    "SELECT COUNT(*) FROM jar WHERE coins > 5 FOR UPDATE",
    "SELECT id FROM jar WHERE coins > 5 ORDER BY id DESC FOR SHARE",
]
MEANWHILE = ["INSERT INTO jar VALUES (1, 9)", "INSERT INTO jar VALUES (5, 9)", put(2, 9)]


def test_a_scan_that_waits_misses_what_comes_to_match_behind_it(server):
    counts = set()
    ddl, rows = "CREATE TABLE jar (id INT PRIMARY KEY, coins INT)", {"jar": [(2, 0), (4, 7)]}
    with runner(server, Isolation.READ_COMMITTED, ddl, rows) as run:
        for scan, change in product(SCANS[: 4 if server[0] is Dialect.MYSQL else 2], MEANWHILE):
            log, _ = run([[put(4, 8), change, "commit"], [scan, "commit"]], [0, 1, 0, 0, 1])
            counts |= {seen.result.count for seen in log if seen.place == (1, 0) and seen.result}
    assert counts == ({1, 2} if server[0] is Dialect.MYSQL else {1})


SHELVES = """
CREATE TABLE shelf (id INT PRIMARY KEY, open INT NOT NULL);
CREATE TABLE jar (id INT PRIMARY KEY, shelf INT NOT NULL, size INT NOT NULL, coins INT NOT NULL);
CREATE INDEX by_shelf ON jar (shelf);
CREATE INDEX by_size ON jar (size);
"""
SHELVED = {"shelf": [(2, 1), (4, 1)], "jar": [(2, 2, 20, 0), (4, 4, 40, 7)]}
NEW_JARS = "INSERT INTO jar VALUES (1, 4, 10, 9)", "INSERT INTO jar VALUES (5, 4, 44, 9)"
# Each waits for jar 4. Then come a change that it misses on MySQL at read committed, and one that it sees.
WAITS = [
    ("SELECT j.coins FROM shelf s JOIN jar j ON j.shelf = s.id WHERE s.id = 4 FOR UPDATE", *NEW_JARS),
    (
        "SELECT j.coins FROM shelf s LEFT JOIN jar j ON j.shelf = s.id FOR UPDATE",
        *("INSERT INTO shelf VALUES (1, 1)", "INSERT INTO shelf VALUES (5, 1)"),
    ),
    (
        "SELECT j.id FROM shelf s LEFT JOIN jar j ON j.shelf = s.id FOR UPDATE",
        "INSERT INTO jar VALUES (5, 2, 44, 9)",
        NEW_JARS[1],
    ),
    ("UPDATE jar SET coins = coins + 1 WHERE id IN (1, 4, 5)", *NEW_JARS),
    ("SELECT id FROM jar WHERE coins > 5 ORDER BY coins DESC FOR UPDATE", *NEW_JARS),
    ("SELECT id FROM (SELECT id FROM jar WHERE coins > 5 FOR UPDATE) j", *NEW_JARS),
    ("INSERT INTO shelf SELECT id + 10, 0 FROM jar WHERE coins > 5 FOR UPDATE", *NEW_JARS),
]


@pytest.mark.parametrize(("scan", "missed", "seen"), WAITS)
def test_a_join_a_list_of_keys_or_a_subquery_goes_on_from_where_it_waited(mysql_url, scan, missed, seen):
    with runner((Dialect.MYSQL, mysql_url), Isolation.READ_COMMITTED, SHELVES, SHELVED) as run:
        logs = [run([[put(4, 8), change, "commit"], [scan, "commit"]], [0, 1, 0, 0, 1])[0] for change in (missed, seen)]
    fewer, more = (each.result.count for log in logs for each in log if each.place == (1, 0) and each.result)
    assert more == fewer + 1


def test_a_scan_that_waits_misses_a_row_that_moves_behind_it(mysql_url):
    scan, counts = "SELECT coins FROM jar WHERE size BETWEEN 5 AND 45 FOR UPDATE", []
    with runner((Dialect.MYSQL, mysql_url), Isolation.READ_COMMITTED, SHELVES, SHELVED) as run:
        for size in (6, 30):
            move = f"UPDATE jar SET size = {size} WHERE id = 4"
            log, _ = run([[put(2, 1), move, "commit"], [scan, "commit"]], [0, 1, 0, 0, 1])
            counts += [each.result.count for each in log if each.place == (1, 0) and each.result]
    assert counts == [1, 2]


@LEVELS
def test_a_scan_holds_an_index_entry_while_it_waits_for_the_row(mysql_url, level):
    scan, failures = "SELECT coins FROM jar WHERE size BETWEEN 35 AND 45 FOR UPDATE", []
    with runner((Dialect.MYSQL, mysql_url), level, SHELVES, SHELVED) as run:
        for change in ("UPDATE jar SET size = 41 WHERE id = 4", put(4, 9)):
            log, _ = run([[put(4, 8), change, "commit"], [scan, "commit"]], [0, 1, 0, 0, 1])
            failures.append({each.result.failure for each in log if each.result})
    assert failures == [{Failure.NONE, Failure.DEADLOCK}, {Failure.NONE}]


@LEVELS
@pytest.mark.parametrize(
    ("first", "waits"),
    [
        ("SELECT id FROM jar WHERE size = 40 FOR SHARE", False),
        ("SELECT COUNT(shelf) FROM jar FOR SHARE", False),
        ("SELECT coins FROM jar WHERE size = 40 FOR SHARE", True),
        ("SELECT id FROM jar WHERE size = 40 FOR UPDATE", True),
        ("DELETE FROM jar WHERE id = (SELECT MIN(id) FROM shelf)", False),
        ("DELETE FROM jar WHERE id = (SELECT MAX(id) FROM shelf)", True),
    ],
)
def test_a_row_is_not_locked_if_an_index_answers_for_it(mysql_url, level, first, waits):
    with runner((Dialect.MYSQL, mysql_url), level, SHELVES, SHELVED) as run:
        log, _ = run([[first, "commit"], [put(4, 8), "commit"]], [0, 1, 0, 1])
    assert any(each.result is None for each in log) == waits


def test_at_read_committed_only_some_subqueries_of_mysql_lock(server):
    writes = [
        "DELETE FROM account WHERE id = 4 AND EXISTS (SELECT 1 FROM entry WHERE id = 2 AND amount = 5)",
        "INSERT INTO account VALUES (1, 10, (SELECT amount FROM entry WHERE id = 2))",
        "UPDATE account SET balance = (SELECT amount FROM entry WHERE id = 2) WHERE id = 4",
        "INSERT INTO account SELECT 1, 10, amount FROM entry WHERE id = 2",
    ]
    with runner(server, Isolation.READ_COMMITTED, DDL, ROWS) as run:
        first = ["UPDATE entry SET amount = 5 WHERE id = 2", "commit"]
        logs = [run([first, [write, "commit"]], [0, 1, 0, 1])[0] for write in writes]
    mysql = server[0] is Dialect.MYSQL
    assert [any(seen.result is None for seen in log) for log in logs] == [mysql, mysql, False, False]


@pytest.mark.parametrize("test", ["IN", "NOT IN"])
def test_an_in_subquery_locks_only_what_it_looks_up(server, test):
    write = f"UPDATE account SET balance = 0 WHERE id {test} (SELECT id FROM entry) AND code = 20"
    rows = {**ROWS, "entry": [(2, 2, 1), (4, 4, 1)]}
    with runner(server, Isolation.REPEATABLE_READ, DDL, rows) as run:
        waits = []
        for key in (2, 4):
            log, _ = run([[write, "commit"], [f"UPDATE entry SET amount = 5 WHERE id = {key}", "commit"]], [0, 1, 0, 1])
            waits.append(any(seen.result is None for seen in log))
    assert waits == [server[0] is Dialect.MYSQL, False]
