"""Interleaved statements. Each schedule runs on SQLite alone, and again with the real server checking every step."""

import pytest

from invcheck.replay import ReplayError
from invcheck_ir.build import apply, const
from invcheck_ir.expr import Op
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure
from invcheck_ir.trace import Outcome
from support.scripts import COMMIT, ROLLBACK, A, App, B, answers, final, schedule
from support.servers import server_url

POSTGRES, MYSQL = Dialect.POSTGRES, Dialect.MYSQL
COMMITTED, REPEATABLE = Isolation.READ_COMMITTED, Isolation.REPEATABLE_READ
DDL = "CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL, w INT NOT NULL DEFAULT 0)"
ROWS = {"t": [(1, 10, 0), (2, 20, 0)]}
UNTOUCHED = "(SELECT SUM(x.v) FROM t x) = 30"
READ = "SELECT v FROM t WHERE id = 1"


@pytest.fixture(params=["sqlite", "server"])
def play(request):
    def play(app, first, second, moves, **changes):
        url = server_url(app.system.dialect) if request.param == "server" else None
        bodies = [[app.sql(each) if isinstance(each, str) else each for each in body] for body in (first, second)]
        trace = app.replay(UNTOUCHED, ROWS, bodies, schedule(moves, **changes), url=url)
        assert (trace.engine == "SQLite") == (url is None)
        return trace

    return play


def withdrawal(app):
    read = app.sql(READ)
    return [read, app.sql("UPDATE t SET v = ? WHERE id = 1", apply(Op.SUB, read.cell(0, 0), const(1))), COMMIT]


@pytest.mark.parametrize(("dialect", "level"), [(POSTGRES, COMMITTED), (MYSQL, REPEATABLE)])
def test_an_update_is_lost_at_the_default_level(play, dialect, level):
    app = App(DDL, dialect, level)
    trace = play(app, withdrawal(app), withdrawal(app), "a0 b0 a1 b1! a2 b1 b2")
    assert final(trace, "t")[0] == (1, 9, 0)
    assert [(step.thread, step.outcome.value, len(step.events)) for step in trace.steps] == [
        (A, "open", 1),
        (B, "open", 1),
        (A, "open", 1),
        (B, "waiting", 1),
        (A, "committed", 0),
        (B, "committed", 1),
    ]
    assert [(edge.write, edge.read, edge.seen) for edge in trace.edges] == [
        ((2, 0), (1, 0), False),
        ((2, 0), (5, 0), True),
    ]


def test_postgres_aborts_that_update_at_repeatable_read(play):
    app = App(DDL, POSTGRES, REPEATABLE)
    bodies = withdrawal(app), withdrawal(app)
    trace = play(app, *bodies, "b0 a2 b1", b1={"abort": Failure.SERIALIZATION})
    assert (trace.steps[-1].outcome, trace.steps[-1].reason) == (Outcome.ROLLED_BACK, "serialization failure")
    with pytest.raises(ReplayError, match="repeatable read would refuse"):
        play(app, *bodies, "b0 a2 b1")


@pytest.mark.parametrize("dialect", [POSTGRES, MYSQL])
@pytest.mark.parametrize(("level", "last"), [(COMMITTED, 11), (REPEATABLE, 10)])
def test_a_read_sees_nothing_uncommitted_and_keeps_to_its_snapshot(play, dialect, level, last):
    trace = play(App(DDL, dialect, level), [READ] * 3 + [COMMIT], ["UPDATE t SET v = 11", COMMIT], "a0 b0 a1 b1 a2")
    assert answers(trace, A) == [[(10,)], [(10,)], [(last,)]]


@pytest.mark.parametrize(("dialect", "seen"), [(POSTGRES, 10), (MYSQL, 11)])
def test_only_a_plain_read_takes_the_snapshot_on_mysql(play, dialect, seen):
    first = ["UPDATE t SET w = 1 WHERE id = 2", READ, COMMIT]
    trace = play(App(DDL, dialect, REPEATABLE), first, ["UPDATE t SET v = 11 WHERE id = 1", COMMIT], "a0 b1 a2")
    assert answers(trace, A) == [[(seen,)]]


@pytest.mark.parametrize(("value", "seen"), [(1, 11), (0, 10)])
def test_mysql_shows_a_row_whole_once_the_transaction_has_changed_it(play, value, seen):
    first = [READ, f"UPDATE t SET w = {value} WHERE id = 1", READ, COMMIT]
    trace = play(App(DDL, MYSQL, REPEATABLE), first, ["UPDATE t SET v = 11", COMMIT], "a0 b1 a3")
    assert answers(trace, A) == [[(10,)], [(seen,)]]


@pytest.mark.parametrize(("dialect", "left"), [(POSTGRES, [(1, 20, 0), (2, 30, 0)]), (MYSQL, [(2, 30, 0)])])
def test_after_a_wait_postgres_looks_again_only_at_the_rows_it_picked(play, dialect, left):
    app = App(DDL, dialect, COMMITTED)
    second = ["DELETE FROM t WHERE v = 20", "UPDATE t SET v = 31 WHERE id = 2", "UPDATE t SET v = v - 1 WHERE id = 2"]
    first = ["UPDATE t SET v = v + 10", "INSERT INTO t VALUES (3, 1, 0)", COMMIT]
    trace = play(app, first, [*second, COMMIT], "a1 b0! a2 b0")
    assert final(trace, "t") == [*left, (3, 1, 0)]


@pytest.mark.parametrize("dialect", [POSTGRES, MYSQL])
def test_the_source_of_an_insert_is_read_before_its_wait(play, dialect):
    first = ["UPDATE t SET v = 11 WHERE id = 1", "DELETE FROM t WHERE id = 2", COMMIT]
    second = ["INSERT INTO t (id, v) SELECT 2, x.v FROM t x WHERE x.id = 1", COMMIT]
    trace = play(App(DDL, dialect, COMMITTED), first, second, "a1 b0! a2 b0")
    assert final(trace, "t") == [(1, 11, 0), (2, 10, 0)]


@pytest.mark.parametrize("dialect", [POSTGRES, MYSQL])
def test_a_locking_read_returns_the_version_that_it_waited_for(play, dialect):
    second = [f"{READ} FOR UPDATE", COMMIT]
    trace = play(App(DDL, dialect, COMMITTED), ["UPDATE t SET v = 5", COMMIT], second, "a0 b0! a1 b0")
    assert answers(trace, B) == [[(5,)]]


@pytest.mark.parametrize("dialect", [POSTGRES, MYSQL])
def test_skip_locked_and_nowait(play, dialect):
    second = ["SELECT id FROM t ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED", f"{READ} FOR UPDATE NOWAIT", COMMIT]
    trace = play(
        App(DDL, dialect, COMMITTED),
        ["UPDATE t SET v = 5 WHERE id = 1", COMMIT],
        second,
        "a0 b0 b1",
        b0={"skipped": (("t", {"id": 1, "v": 10, "w": 0}),)},
        b1={"abort": Failure.LOCKED},
    )
    assert answers(trace, B) == [[(2,)], []]


@pytest.mark.parametrize("dialect", [POSTGRES, MYSQL])
@pytest.mark.parametrize(("ending", "failure"), [(COMMIT, Failure.UNIQUE), (ROLLBACK, Failure.NONE)])
def test_an_insert_waits_for_an_uncommitted_twin(play, dialect, ending, failure):
    insert = "INSERT INTO t VALUES (3, 1, 0)"
    trace = play(App(DDL, dialect, COMMITTED), [insert, ending], [insert, COMMIT], "a0 b0! a1 b0")
    assert trace.steps[-1].events[-1].failure is failure


@pytest.mark.parametrize("dialect", [POSTGRES, MYSQL])
@pytest.mark.parametrize(("moves", "victim", "value"), [("a1! b1 a1", "b1", 1), ("a1! b1! a1 b1", "a1", 2)])
def test_either_side_of_a_deadlock_can_be_made_to_lose(play, dialect, moves, victim, value):
    first = [*(f"UPDATE t SET v = 1 WHERE id = {key}" for key in (1, 2)), COMMIT]
    second = [*(f"UPDATE t SET v = 2 WHERE id = {key}" for key in (2, 1)), COMMIT]
    trace = play(App(DDL, dialect, COMMITTED), first, second, f"a0 b0 {moves}", **{victim: {"abort": Failure.DEADLOCK}})
    assert final(trace, "t") == [(1, value, 0), (2, value, 0)]
    assert [step.reason for step in trace.steps if step.outcome is Outcome.ROLLED_BACK] == ["deadlock"]


@pytest.mark.parametrize(
    ("dialect", "failures", "values"),
    [(POSTGRES, ["NONE", "UNIQUE", "ABORTED"], [10, 21]), (MYSQL, ["NONE", "UNIQUE", "NONE"], [1, 3])],
)
def test_a_failed_statement_loses_the_transaction_only_on_postgres(play, dialect, failures, values):
    first = ["UPDATE t SET v = 1", "INSERT INTO t VALUES (1, 1, 1)", "UPDATE t SET v = 2 WHERE id = 2", COMMIT]
    trace = play(App(DDL, dialect, COMMITTED), first, ["UPDATE t SET v = v + 1 WHERE id = 2", COMMIT], "a3 b1")
    assert [event.failure.name for event in trace.steps[0].events] == failures
    assert [row[1] for row in final(trace, "t")] == values
