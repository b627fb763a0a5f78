"""Threads, messages and faults, what a trace records, and the runs that replay must refuse."""

from dataclasses import replace

import pytest

from invcheck.replay import ReplayError
from invcheck_ir.build import apply, const
from invcheck_ir.expr import FALSE, TRUE, Op, Var
from invcheck_ir.program import Assume, Choose, Cut, Input, Isolation, Origin, Send
from invcheck_ir.system import Fault, Kind
from invcheck_ir.trace import Outcome
from invcheck_ir.values import Type
from invcheck_ir.witness import Delivery, Move, Thread
from support.scripts import COMMIT, HERE, ROLLBACK, A, App, B, answers, final, request, schedule

DDL = """CREATE TABLE t (id INT PRIMARY KEY, v INT NOT NULL);
CREATE TABLE log (id SERIAL PRIMARY KEY, note INT, at TIMESTAMP DEFAULT CURRENT_TIMESTAMP)"""
ROWS = {"t": [(1, 0)]}
ADD = "UPDATE t SET v = v + ?"
N = Var("n", Type.INT)


def adding(app, amount=1):
    return [app.sql(ADD, const(amount)), COMMIT]


def test_an_absolute_invariant_ends_the_trace_at_the_commit_that_breaks_it():
    app = App(DDL)
    body = [*adding(app), *adding(app), *adding(app, -2)]
    trace = app.replay("t.v < 2", ROWS, [body], schedule("a5"), Kind.ABSOLUTE)
    assert [step.events[0].sql for step in trace.steps] == ["UPDATE t SET v = v + 1"] * 2
    assert trace.breach.rows == (("t", "t", {"id": 1, "v": 2}),)
    with pytest.raises(ReplayError, match="does not break rule"):
        app.replay("t.v < 2", ROWS, [body], schedule("a3"), Kind.EVENTUAL)


def test_what_rolls_back_breaks_nothing():
    app = App(DDL)
    with pytest.raises(ReplayError, match="does not break"):
        app.replay("t.v = 0", ROWS, [[app.sql(ADD, const(1)), ROLLBACK]], schedule("a1"), Kind.ABSOLUTE)


@pytest.mark.parametrize(
    ("rule", "commits", "values"),
    [
        ("t.v - PREVIOUS(t.v) <> 2", 2, [3, 1]),
        ("t.v - INITIAL(t.v) <> 3", 2, [3, 0]),
        ("t.v <> PREVIOUS(t.v)", 3, [3]),  # The last commit only read.
        ("PREVIOUS((SELECT SUM(x.v) FROM t x)) <> 0", 1, [0]),
    ],
)
def test_past_values(rule, commits, values):
    app = App(DDL)
    body = [*adding(app), *adding(app, 2), app.sql("SELECT v FROM t"), COMMIT]
    trace = app.replay(rule, ROWS, [body], schedule("a5"), Kind.ABSOLUTE)
    assert len(trace.steps) == commits
    assert list(dict.fromkeys(shown.value for shown in trace.breach.values)) == values


def test_a_set_null_that_a_check_forbids_fails_only_the_delete_that_sets_it_off():
    app = App("CREATE TABLE t (id INT PRIMARY KEY, v INT REFERENCES t (id) ON DELETE SET NULL CHECK (v IS NOT NULL))")
    body = [app.sql("DELETE FROM t WHERE id = 1"), app.sql("INSERT INTO t VALUES (3, 1)"), COMMIT]
    trace = app.replay("t.id < 3", {"t": [(1, 2), (2, 1)]}, [body], [])
    assert [event.failure.name for event in trace.steps[0].events] == ["CONSTRAINT", "NONE"]


def test_a_new_row_has_no_past():
    app = App(DDL)
    trace = app.replay("INITIAL(t.id > 0) IS NOT NULL", ROWS, [[app.sql("INSERT INTO t VALUES (2, 0)"), COMMIT]], [])
    assert trace.breach.rows[0][2]["id"] == 2


def test_a_subquery_with_several_rows_is_null_in_a_rule():
    app = App(DDL)
    trace = app.replay(
        "(SELECT x.v FROM t x) IS NOT NULL", ROWS, [[app.sql("INSERT INTO t VALUES (2, 0)"), COMMIT]], []
    )
    assert [shown.value for shown in trace.breach.values] == [None]


def parts(app):
    """Adds 1, then n in a second part, then 100 in a third."""
    third = Send("third", TRUE, "work_3", tuple(adding(app, 100)), HERE, next_part=True)
    second = Send("second", TRUE, "work_2", (app.sql(ADD, N), COMMIT, third), HERE, next_part=True)
    return request([*adding(app), second], {"n": 10}, (Input(N, ("n",)),))


SECOND, AGAIN = Thread(0, (Delivery("second"),)), Thread(0, (Delivery("second", True),))


def test_messages_see_their_senders_variables_and_all_are_delivered():
    app = App(DDL)
    trace = app.replay("t.v = 0", ROWS, [parts(app)], [])
    assert [step.handler for step in trace.steps] == ["work", "work_2", "work_3"]
    assert final(trace, "t") == [(1, 111)]
    assert trace.edges == ()


def test_a_second_delivery_does_not_start_the_next_part():
    moves = [Move(SECOND, 1), Move(AGAIN, 1)]
    app = App(DDL, faults=[Fault.DUPLICATE])
    trace = app.replay("t.v = 0", ROWS, [parts(app)], moves)
    assert final(trace, "t") == [(1, 121)]
    assert [step.duplicate for step in trace.steps] == [False, False, True, False]
    assert ((1, 0), (2, 0), True) in [(edge.write, edge.read, edge.seen) for edge in trace.edges]
    with pytest.raises(ReplayError, match="duplicate that is not allowed"):
        App(DDL).replay("t.v = 0", ROWS, [parts(app)], moves)


def test_a_message_from_outside_can_come_twice():
    app = App(DDL, faults=[Fault.DUPLICATE])
    moves = [Move(A, 1), Move(Thread(0, (Delivery("", True),)), 1)]
    assert final(app.replay("t.v < 2", ROWS, [request(adding(app), redeliverable=True)], moves), "t") == [(1, 2)]


def test_a_crash_rolls_back_what_is_open_and_skips_the_rest():
    app = App(DDL, faults=[Fault.CRASH])
    body = [*adding(app), app.sql(ADD, const(10)), Cut(TRUE, HERE), COMMIT]
    trace = app.replay("t.v = 0", ROWS, [body], [Move(A, 3, crash=True)])
    assert final(trace, "t") == [(1, 1)]
    assert [(step.outcome, step.crashed) for step in trace.steps] == [
        (Outcome.COMMITTED, False),
        (Outcome.ROLLED_BACK, True),
    ]
    with pytest.raises(ReplayError, match="crash that is not allowed"):
        app.replay("t.v = 0", ROWS, [body, body], [Move(A, 3, crash=True), Move(B, 3, crash=True)])


def test_a_serializable_transaction_lets_others_in_only_at_a_cut_and_keeps_its_snapshot():
    app = App(DDL)

    def play(guard):
        reader = [app.sql("SELECT v FROM t"), Cut(guard, HERE), app.sql("SELECT v FROM t"), COMMIT]
        return app.replay("t.v = 0", ROWS, [reader, adding(app)], schedule("a0 b1 a3"))

    assert answers(play(TRUE), A) == [[(0,)], [(0,)]]
    with pytest.raises(ReplayError, match="is interleaved"):
        play(FALSE)


def test_a_missing_wait_is_noticed():
    app = App(DDL, isolation=Isolation.READ_COMMITTED)
    with pytest.raises(ReplayError, match="two open transactions change one row"):
        app.replay("t.v = 0", ROWS, [adding(app), adding(app)], schedule("a0 b0"))
    insert = [app.sql("INSERT INTO t VALUES (2, 1)"), COMMIT]
    with pytest.raises(ReplayError, match="got past a constraint"):
        app.replay("t.v = 0", ROWS, [insert, insert], schedule("a0 b0"))


def test_a_move_that_turns_out_to_be_skipped_is_harmless():
    app = App(DDL)
    skipped = app.sql(ADD, const(5), guard=FALSE)
    unsent = Send("second", FALSE, "work_2", tuple(adding(app)), HERE)
    body = [skipped, unsent, app.sql(ADD, apply(Op.ADD, skipped.count, const(1))), COMMIT]
    assert final(app.replay("t.v = 0", ROWS, [body], [Move(A, 0), Move(SECOND, 1)]), "t") == [(1, 1)]


def test_choices_are_shown_and_must_meet_their_assumptions():
    app = App(DDL)
    body = [
        Choose(N, TRUE, Origin.RANDOM, "dice", HERE),
        Assume(apply(Op.LT, N, const(6)), HERE),
        app.sql(ADD, N),
        COMMIT,
    ]
    trace = app.replay("t.v = 0", ROWS, [body], [], choices={(A, "n"): 4})
    assert [(choice.shown.label, choice.shown.value) for choice in trace.steps[0].choices] == [("dice", 4)]
    with pytest.raises(ReplayError, match=r"breaks what is assumed at App\.java:1"):
        app.replay("t.v = 0", ROWS, [body], [], choices={(A, "n"): 6})


def test_generated_keys_are_fresh_and_the_clock_is_the_moves():
    app = App(DDL)
    body = [app.sql("DELETE FROM log"), app.sql("INSERT INTO log (note) VALUES (5)"), COMMIT]

    def play(*generated):
        moves = [Move(A, 1, generated=generated, now=77)]
        return final(app.replay("log.note <> 5", {"log": [(1, 2, None)]}, [body], moves), "log")

    assert play({"id": -4}) == [(-4, 5, 77)]
    assert play() == [(3, 5, 77)]
    with pytest.raises(ReplayError, match=r"log\.id is not fresh"):
        play({"id": 1})


@pytest.mark.parametrize("keys", [(7, 7), (1, 7)])
def test_an_insert_cannot_fail_on_the_keys_that_it_generates(keys):
    app = App(DDL)
    body = [app.sql("INSERT INTO log (note) VALUES (5), (6)"), COMMIT]
    moves = [Move(A, 0, generated=tuple({"id": key} for key in keys))]
    with pytest.raises(ReplayError, match=r"log\.id is not fresh"):
        app.replay("log.note <> 5", {"log": [(1, 2, None)]}, [body], moves)


@pytest.mark.parametrize(
    ("rows", "n", "message"),
    [
        ([(1, 0), (1, 0)], 1, "break the schema"),
        ([(1, None)], 1, "break the schema"),
        ([(1, 1)], 1, r"break the rule t\.v = 0"),
        ([(9, 0)], 1, r"break the rule t\.id < 9"),
        ([(1, 0)], -1, "break its precondition"),
    ],
)
def test_a_run_must_start_where_runs_may_start(rows, n, message):
    app = App(DDL)
    app.system = replace(app.system, assumptions=(app.rule("t.id < 9"),))
    work = request([app.sql(ADD, N), COMMIT], {"n": n}, (Input(N, ("n",)),), precondition=apply(Op.GT, N, const(0)))
    with pytest.raises(ReplayError, match=message):
        app.replay("t.v = 0", {"t": rows}, [work], [])


def edges(app, first, second, moves):
    bodies = [[each for text in body for each in (app.sql(text), COMMIT)] for body in (first, second)]
    trace = app.replay("t.v = 0", {"t": [(1, 0), (2, 0)]}, bodies, schedule(moves))
    return [(edge.write[0], edge.read[0], edge.seen) for edge in trace.edges]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT v FROM t WHERE id = 1", [(1, 0, False), (2, 3, True)]),
        ("SELECT COUNT(*) FROM t WHERE v = 2", [(2, 0, False), (2, 3, True)]),
        ("SELECT v FROM t WHERE id = 2", []),
        ("SELECT id FROM t", []),
    ],
)
def test_edges_join_only_the_first_missed_and_latest_seen_writes_that_matter(query, expected):
    writes = [f"UPDATE t SET v = {value} WHERE id = 1" for value in (1, 2)]
    assert edges(App(DDL), [query, query], writes, "a1 b3 a3") == expected


def test_a_phantom_is_a_missed_insert_unless_the_reader_had_finished():
    count, insert = "SELECT COUNT(*) FROM t", "INSERT INTO t VALUES (3, 1)"
    assert edges(App(DDL), [count, "SELECT id FROM log"], [insert], "a1 b1 a3") == [(1, 0, False)]
    assert edges(App(DDL), [count], [insert], "a1 b1") == []
