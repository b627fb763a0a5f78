"""What the database does by itself, in the model and on the real servers.

A script is a list of statements, each for one of two sessions, in which none waits. The model must allow exactly what
the server gave: which statements fail, and the first value of each query.
"""

from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import product

import pytest

from invcheck.replay.servers import open_scratch
from invcheck.replay.servers.server import run
from invcheck_ir.expr import TRUE, TableMode
from invcheck_ir.passes.expand import expand
from invcheck_ir.program import End, Execute, Functionality, Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Span
from invcheck_ir.statements import outputs_of
from invcheck_smt.relational.cells import literal
from invcheck_smt.solver.solver import Solver
from support.model import HERE, Scripts
from support.servers import server_url

FAILS = "fails"


def on_server(dialect, definitions, script):
    with open_scratch(server_url(dialect), {}, dialect) as scratch, ExitStack() as stack:
        for definition in definitions:
            run(scratch.connection, definition)
        sessions = [stack.enter_context(closing(scratch.server.connect())) for _ in range(2)]
        begin = "BEGIN" if dialect is Dialect.POSTGRES else "SET autocommit = 0"
        for session in sessions:
            scratch.server.enter(session)
            run(session, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
            run(session, begin)
        for who, text in script:
            try:
                rows = run(sessions[who], text)
            except scratch.server.errors:
                rows = [[FAILS]]
            yield rows[0][0] if rows and rows[0][0] != "" else None
            if text in ("commit", "rollback"):
                run(sessions[who], begin)


def check(dialect, definitions, script):
    """Returns what the server gave for the statements that gave anything."""
    answers = list(on_server(dialect, definitions, script))
    separator = "\n$$\n" if dialect is Dialect.MYSQL else ";\n"
    ddl = "DELIMITER $$\n" * (dialect is Dialect.MYSQL) + separator.join([*definitions, ""])
    scripts = Scripts(ddl, dialect, Isolation.READ_COMMITTED, rows=0)
    steps = [replace(each, span=Span("script", at)) for at, each in enumerate(scripts.body(text for _, text in script))]
    bodies = []
    for session in range(2):
        own = [step for step, (who, _) in zip(steps, script, strict=True) if who == session]
        whole = Functionality("t", "t", (), (*own, End(TRUE, False, Span("script", len(script)))), HERE)
        expanded = expand(whole, scripts.schema, lambda _: 4)
        assert not expanded.gaps
        bodies.append(expanded.body)

    encoded = scripts.encode(bodies, {})
    terms, events = encoded.terms, encoded.run.ledger.events
    lines = [[*(each.span.line for each in body), len(script)] for body in bodies]
    turn = {event: lines[event.thread.request][event.position] for event in events}
    in_order = [
        (one.active & other.active).implies(other.point.follows(one.point))
        for one, other in product(events, repeat=2)
        if turn[one] < turn[other] and one.thread != other.thread
    ]
    same = {}
    for step, (who, text), answer in zip(steps, script, answers, strict=True):
        if isinstance(step, Execute):
            value = encoded.run.variables[f"r{who + 1}"].value
            agrees = value(step.failure).value.eq(terms.const(0)).eq(terms.const(answer != FAILS))
            if answer not in (None, FAILS):
                kind = outputs_of(step.sql.statement)[0].value.type
                agrees &= value(step.cell(0, 0)).same(literal(terms, answer, kind))
            same[f"{text} gave {answer}"] = agrees & same.get(f"{text} gave {answer}", terms.true)
    with Solver(30) as solver:
        rules = (rule for _, rule in encoded.run.lock_rules)
        solver.add(*encoded.facts, *in_order, *rules, *encoded.run.freshness(()))
        assert solver.solve(), "the model does not allow this order"
        assert [what for what, agrees in same.items() if solver.solve(~agrees)] == []
    return [answer for answer in answers if answer is not None]


def alone(*texts):
    return [(0, text) for text in texts]


def test_advisory_locks():
    attempt, session = "SELECT pg_try_advisory_xact_lock(hashtext('a'))", "SELECT pg_try_advisory_lock(7)"
    unlock = "SELECT pg_advisory_unlock(7)"
    script = [
        *[(who, "SELECT COUNT(*) FROM t") for who in (0, 1)],
        *alone("SELECT pg_advisory_xact_lock(hashtext('a'))", attempt, "SELECT pg_advisory_lock(7)", session),
        *[(1, attempt), (1, "SELECT pg_try_advisory_xact_lock(1, 7)"), (1, unlock)],
        *[(0, "rollback"), (1, attempt), (1, session), (0, unlock), (1, session), (0, unlock), (1, session)],
        *[(0, attempt), (1, "SELECT pg_advisory_unlock_all()"), (0, session), (1, "commit"), (0, attempt)],
    ]
    assert set(check(Dialect.POSTGRES, ["CREATE TABLE t (id INT PRIMARY KEY)"], script)[2:]) == {True, False}


def test_get_lock():
    take, release, free = "SELECT GET_LOCK('job', 0)", "SELECT RELEASE_LOCK('job')", "SELECT IS_FREE_LOCK('job')"
    script = [(0, take), (0, take), (0, "commit"), (1, take), (1, release), (0, release), (1, free), (0, release)]
    script += [(1, free), (1, take), (0, take)]
    assert check(Dialect.MYSQL, ["CREATE TABLE t (id INT PRIMARY KEY)"], script) == [1, 1, 0, 0, 1, 0, 1, 1, 1, 0]


@pytest.mark.parametrize(
    "first",
    [
        *(f"LOCK TABLE t IN {mode.value} MODE" for mode in TableMode),
        "SELECT COUNT(*) FROM t",
        "SELECT id FROM t FOR UPDATE",
        "DELETE FROM t",
    ],
)
def test_table_locks(first):
    attempts = [(1, text) for mode in TableMode for text in (f"LOCK t IN {mode.value} MODE NOWAIT", "rollback")]
    script = [(0, first), *attempts, (0, "commit"), attempts[-2]]
    assert FAILS in check(Dialect.POSTGRES, ["CREATE TABLE t (id INT PRIMARY KEY)"], script)


def test_a_table_that_takes_no_part_in_transactions():
    tables = ["CREATE TABLE a (id INT PRIMARY KEY) ENGINE = MyISAM", "CREATE TABLE b (id INT PRIMARY KEY)"]
    counts = [(1, "SELECT COUNT(*) FROM a"), (1, "SELECT COUNT(*) FROM b")]
    script = [*alone("INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (1)"), *counts, (0, "rollback"), *counts]
    assert check(Dialect.MYSQL, tables, script) == [1, 0, 1, 0]


def test_collations():
    tables = [
        "CREATE TABLE blind (k VARCHAR(9) PRIMARY KEY, n INT) DEFAULT CHARSET = utf8mb4",
        "CREATE TABLE exact (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, n INT)",
    ]
    script = [
        text
        for table in ("blind", "exact")
        for text in (
            f"INSERT INTO {table} VALUES ('ab', 1)",
            f"INSERT INTO {table} VALUES ('AB', 1)",
            f"INSERT INTO {table} VALUES ('Ab', 1) ON DUPLICATE KEY UPDATE n = n + 1",
            f"SELECT MAX(n) FROM {table}",
        )
    ]
    join = "SELECT COUNT(*) FROM blind a JOIN exact b ON a.k = b.k"
    assert check(Dialect.MYSQL, tables, alone(*script, join)) == [FAILS, 2, 1, 1]


TABLES = [
    "CREATE TABLE box (id INT PRIMARY KEY, total INT NOT NULL CHECK (total < 10))",
    "CREATE TABLE item (id INT PRIMARY KEY, box INT NOT NULL, size INT NOT NULL)",
]
BODIES = {
    "AFTER INSERT": "UPDATE box SET total = total + NEW.size WHERE id = NEW.box;",
    "AFTER UPDATE": "IF NEW.size <> OLD.size THEN UPDATE box SET total = total + NEW.size - OLD.size; END IF;",
    "AFTER DELETE": "UPDATE box SET total = total - OLD.size WHERE id = OLD.box;",
    "BEFORE INSERT": "IF (SELECT COUNT(*) FROM item WHERE box = NEW.box) >= 2 THEN REFUSE; END IF;",
}


def triggers(dialect):
    for number, (moment, body) in enumerate(BODIES.items()):
        head = f"CREATE TRIGGER t{number} {moment} ON item FOR EACH ROW"
        if dialect is Dialect.MYSQL:
            yield f"{head} BEGIN {body} END".replace("REFUSE", "SIGNAL SQLSTATE '45000'")
        else:
            function = f"CREATE FUNCTION f{number}() RETURNS trigger AS $$ BEGIN {body} RETURN NEW; END $$"
            yield function.replace("REFUSE", "RAISE EXCEPTION 'full'") + " LANGUAGE plpgsql"
            yield f"{head} EXECUTE FUNCTION f{number}()"


@pytest.mark.parametrize("dialect", [Dialect.POSTGRES, Dialect.MYSQL], ids=lambda dialect: dialect.value)
def test_triggers(dialect):
    total = "SELECT MAX(total) FROM box"
    script = alone(
        *("INSERT INTO box VALUES (1, 0)", "INSERT INTO item VALUES (1, 1, 1), (2, 1, 2)", total, "commit"),
        *("INSERT INTO item VALUES (3, 1, 1)", "rollback"),
        *("UPDATE item SET size = size * 2", total, "commit"),
        *("UPDATE item SET size = 9 WHERE id = 1", "rollback", "SELECT MAX(size) FROM item"),
        *("DELETE FROM item WHERE id = 2", total),
    )
    assert check(dialect, [*TABLES, *triggers(dialect)], script) == [3, FAILS, 6, FAILS, 4, 2]
