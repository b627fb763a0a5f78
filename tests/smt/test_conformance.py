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
