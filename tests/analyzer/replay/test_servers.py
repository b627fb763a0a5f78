"""What `--replay-on` promises: it notices disagreement, stays in its scratch schema and keeps passwords to itself."""

import socket
import sys
import traceback
from dataclasses import replace
from urllib.parse import urlsplit

import pytest

from invcheck.replay import ReplayError
from invcheck.replay.engine import Call
from invcheck.replay.servers import open_scratch
from invcheck.replay.servers.server import run
from invcheck_ir.build import const
from invcheck_ir.program import Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.source import InputError
from invcheck_ir.statements import Failure, Sql
from invcheck_ir.witness import Move
from support.scripts import COMMIT, A, App, final, schedule

DDL = "CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL)"
ROWS = {"t": [(1, 0), (2, 0)]}


@pytest.mark.parametrize(
    ("second", "moves", "message"),
    [
        ("UPDATE t SET v = 2 WHERE id = 2", "a0 b0! a1 b0", "does not wait"),
        ("SELECT v FROM t WHERE id = 1 FOR UPDATE", "a0 b0", "has to wait"),
    ],
)
def test_the_server_must_agree_on_waits(server, second, moves, message):
    dialect, url = server
    app = App(DDL, dialect, Isolation.READ_COMMITTED)
    bodies = [[app.sql(text), COMMIT] for text in ("UPDATE t SET v = 1 WHERE id = 1", second)]
    assert app.replay("t.v = 0", ROWS, bodies, schedule(moves)).engine == "SQLite"
    with pytest.raises(ReplayError, match=message):
        app.replay("t.v = 0", ROWS, bodies, schedule(moves), url=url)


def test_a_statement_that_was_misread_is_noticed(server):
    dialect, url = server
    app = App(DDL, dialect)
    update = app.sql("UPDATE t SET v = 1")
    misread = replace(update, sql=Sql(update.sql.statement, ("UPDATE t SET v = 2",)))
    with pytest.raises(ReplayError, match="leaves other rows in t"):
        app.replay("t.v = 0", ROWS, [[misread, COMMIT]], [], url=url)


def test_a_number_that_the_server_cannot_hold_costs_only_that_replay(server):
    app = App(DDL)
    with pytest.raises(ReplayError, match="refuses the initial rows"):
        app.replay("t.v = 0", {"t": [(2**70, 0)]}, [[app.sql("UPDATE t SET v = 1"), COMMIT]], [], url=server[1])


def test_a_request_that_waits_for_itself_times_out(server):
    dialect, url = server
    app = App(DDL, dialect, Isolation.READ_COMMITTED)
    body = [
        app.sql("UPDATE t SET v = 1"),
        app.sql("UPDATE t SET v = 2", connection=1),
        replace(COMMIT, connection=1),
        COMMIT,
    ]
    trace = app.replay("t.v = 0", ROWS, [body], [Move(A, 1, abort=Failure.LOCKED)], url=url)
    assert final(trace, "t") == [(1, 1), (2, 1)]


def test_with_no_database_named_a_failure_undoes_only_its_statement(server):
    app = App(DDL)
    body = [app.sql("INSERT INTO t VALUES (1, 1)"), app.sql("UPDATE t SET v = 7 / 2"), COMMIT]
    assert final(app.replay("t.v = 0", ROWS, [body], [], url=server[1]), "t") == [(1, 3), (2, 3)]


def test_keys_clocks_and_unordered_rows_are_those_of_the_run(server):
    dialect, url = server
    app = App(
        f"{DDL}; CREATE TABLE log (id SERIAL PRIMARY KEY, t INT, at TIMESTAMP DEFAULT CURRENT_TIMESTAMP)", dialect
    )
    pick = app.sql("SELECT id FROM t LIMIT 1")
    body = [pick, app.sql("INSERT INTO log (t) VALUES (?)", pick.cell(0, 0), keys=()), COMMIT]
    moves = [Move(A, 0, order=((2,),)), Move(A, 1, generated=({"id": 0},), now=-5)]
    assert final(app.replay("log.t < 0", ROWS, [body], moves, url=url), "log") == [(0, 2, -5)]


def test_hostile_names_and_strings_stay_text(server):
    table, column, text = '"a\'; `b` ""%s"', '"select -- {0}"', "'); DROP TABLE t; -- \\' %s é😀"
    app = App(f"CREATE TABLE {table} ({column} TEXT PRIMARY KEY CHECK ({column} <> '''\"'))")
    body = [app.sql(f"INSERT INTO {table} VALUES (?)", const(text)), COMMIT]
    trace = app.replay(f"NOT EXISTS (SELECT 1 FROM {table} x)", {}, [body], [], url=server[1])
    assert final(trace, *app.system.schema) == [(text,)]


def test_two_services_may_have_a_table_of_one_name(server):
    dialect, url = server
    table = App(DDL, dialect).system.schema["t"]
    with open_scratch(url, {name: replace(table, name=name) for name in ("a.t", "b.t")}, dialect) as scratch:
        scratch.load({"a.t": [{"id": 1, "v": 1}]})
        assert (scratch.rows("a.t"), scratch.rows("b.t")) == ([{"id": 1, "v": 1}], [])


@pytest.mark.parametrize("name", ["{}.t", "{} . t", "{}./**/t"])
def test_a_qualified_name_does_not_reach_another_schema(server, name):
    dialect, url = server
    app = App(DDL, dialect)
    with open_scratch(url, app.system.schema, dialect) as other:
        other.load(app.rows(**ROWS))
        body = [app.sql(f"UPDATE {name.format(other.server.scratch)} SET v = 1"), COMMIT]
        assert final(app.replay("t.v = 0", ROWS, [body], [], url=url), "t") == [(1, 1), (2, 1)]
        assert [row["v"] for row in other.rows("t")] == [0, 0]


def test_the_scratch_schema_is_dropped_even_with_a_statement_blocked(server):
    dialect, url = server
    app = App(DDL, dialect)
    with open_scratch(url, {}, dialect) as observer:
        with pytest.raises(KeyboardInterrupt), open_scratch(url, app.system.schema, dialect) as scratch:
            lookup = f"SELECT 1 FROM information_schema.schemata WHERE schema_name = '{scratch.server.scratch}'"
            scratch.load(app.rows(**ROWS))
            for waits in (False, True):
                session = scratch.session()
                session.start(Call(app.sql("UPDATE t SET v = 1").sql))
                assert session.blocked() is waits
            assert run(observer.connection, lookup)
            raise KeyboardInterrupt
        assert not run(observer.connection, lookup)


def refusal(url, dialect=Dialect.GENERIC):
    with pytest.raises(InputError) as caught, open_scratch(url, {}, dialect):
        pass
    assert "hunter" not in "".join(traceback.format_exception(caught.value.with_traceback(None))) + repr(caught.value)
    return caught.value.problems[0]


@pytest.fixture
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize(
    ("url", "code"),
    [
        ("", "bad-url"),
        ("jdbc:postgresql://127.0.0.1:{}/db?password=hunter2", "bad-url"),
        ("oracle://me:hunter2@127.0.0.1:{}", "bad-url"),
        ("mysql://me:hunter/2@127.0.0.1:{}", "bad-url"),
        ("mysql://me:hunter2@127.0.0.1:{}?ssl=1", "bad-url"),
        ("postgresql://me:a@hunter2@127.0.0.1:{}/db", "bad-url"),
        ("postgresql://me:hunter%2@127.0.0.1:{}/db", "bad-url"),
        ("postgresql://me:hunter2@127.0.0.1:{}/db", "unusable-server"),
        ("mysql://me:hunter2@127.0.0.1:{}", "unusable-server"),
    ],
)
def test_a_url_that_does_not_work_is_bad_input_and_its_password_is_not_shown(url, code, closed_port):
    assert refusal(url.format(closed_port)).code == code


def test_a_wrong_password_is_bad_input(server):
    url = urlsplit(server[1])
    wrong = url._replace(netloc=f"{url.username}:hunter2@{url.netloc.rpartition('@')[2]}")
    assert url.username in refusal(wrong.geturl()).message


def test_the_server_must_be_the_applications_kind(closed_port):
    assert refusal(f"mysql://me@127.0.0.1:{closed_port}", Dialect.POSTGRES).code == "wrong-server"


def test_a_missing_driver_names_its_extra(monkeypatch, closed_port):
    monkeypatch.setitem(sys.modules, "pymysql", None)
    monkeypatch.delitem(sys.modules, "invcheck.replay.servers.mysql", raising=False)
    assert "[mysql]" in refusal(f"mysql://me@127.0.0.1:{closed_port}").hint
