from dataclasses import replace

import pytest

from invcheck.explain.causes import by_root_cause
from invcheck.explain.terminal import paint
from invcheck.explain.wording import shortened_sql
from invcheck.report.text import story_lines
from invcheck.results import Cause
from invcheck_ir.program import Origin
from invcheck_ir.schema import Column
from invcheck_ir.source import Span
from invcheck_ir.statements import Failure
from invcheck_ir.trace import Change, Choice, Conditions, Outcome, Shown
from invcheck_ir.values import Type
from invcheck_ir.witness import Delivery, Thread
from support.reports import oversold, story_of, with_trace, with_violation

REPORT = oversold()
TRACE = story_of(REPORT).violation.trace
ROW = TRACE.initial["stock"][0]


def step(transaction, *changes, **fields):
    template = TRACE.steps[3]
    event = replace(template.events[0], changes=tuple(Change("stock", *rows) for rows in changes))
    return replace(template, **{"transaction": transaction, "events": (event,), **fields})


def told(report):
    return paint(story_lines(story_of(report)))


def test_rows_keep_their_labels_through_key_changes_inserts_and_rollbacks():
    moved, added = {**ROW, "id": 8}, {**ROW, "id": 7, "qty": 5}
    steps = (
        step(0, (ROW, moved)),
        step(1, (None, added)),
        step(2, (added, None), outcome=Outcome.ROLLED_BACK),
        step(3, (moved, None), (added, {**added, "qty": 6})),
    )
    history = story_of(with_trace(REPORT, steps=steps, edges=())).history
    assert list(history.labels.values()) == ["stock#1", "stock#2", "stock#2", "stock#1", "stock#2"]
    assert history.states[3] == history.states[2]


def test_a_write_is_pending_until_its_commit():
    states = story_of(REPORT).history.states
    assert [(each["stock#1"].row["qty"], each["stock#1"].pending) for each in states] == [
        (1, False),
        (0, True),
        (0, True),
        (0, False),
        (-1, False),
    ]


def test_faults_and_aborts_are_told():
    failed = replace(TRACE.steps[3].events[0], changes=(), failure=Failure.DEADLOCK)
    steps = (
        step(0, crashed=True),
        step(1, events=(failed,), outcome=Outcome.ROLLED_BACK, reason="uncaught SQLException"),
        step(2, thread=Thread(0, (Delivery("send", duplicate=True),))),
    )
    text = told(with_violation(with_trace(REPORT, steps=steps, edges=()), cause=Cause.FAULT))
    for phrase in ("crashes here", "FAILS: deadlock", "ROLLS BACK: uncaught SQLException", "delivered twice"):
        assert phrase in text


def test_it_says_which_unknown_value_it_rests_on():
    choices = tuple(
        Choice(origin, Shown(label, 3, Type.INT), Span("Shop.java", 2))
        for origin, label in ((Origin.UNKNOWN, "rates.of(item)"), (Origin.RANDOM, "random.nextInt()"))
    )
    report = with_trace(REPORT, steps=(step(0, choices=choices),), edges=())
    assert story_of(report).reliances == []  # Any value would do.
    conditions = Conditions(("rates.of(item) of request 2 > 2", "random.nextInt() of request 2 = 3"))
    remarks = story_of(with_violation(report, conditions=conditions)).remarks
    assert [each for each in remarks if "not modelled" in each] == [
        "It rests on a value from code that is not modelled: rates.of(item) = 3 at Shop.java:2."
    ]


def test_a_wide_table_shows_only_what_matters():
    extra = {f"c{n}": 0 for n in range(30)}
    table = REPORT.system.schema["stock"]
    wide = replace(table, columns=(*table.columns, *(Column(name, Type.INT) for name in extra)))
    report = replace(REPORT, system=replace(REPORT.system, schema={"stock": wide}))
    steps = (step(0, (None, {**ROW, **extra, "id": 8})),)
    report = with_trace(report, initial={"stock": (ROW | extra,)}, steps=steps, edges=())
    free = frozenset(("stock", 0, name) for name in ("id", "label", *extra))
    text = told(with_violation(report, conditions=Conditions((), free_cells=free)))
    assert "stock#1: id=7, qty=1; free: 31 columns\n" in text
    assert "inserts stock#2: id=8, qty=1, 31 more columns\n" in text


def test_a_larger_set_is_grouped_with_the_minimal_one_that_it_contains():
    pair = story_of(REPORT)
    three = story_of(with_violation(with_trace(REPORT, requests=(*TRACE.requests, TRACE.requests[0])), minimal=False))
    other_rule = replace(pair, invariant=replace(pair.invariant, name="other"))
    other_cause = story_of(with_violation(oversold(), cause=Cause.SEQUENTIAL))
    assert by_root_cause([other_cause, three, pair, other_rule]) == [[other_cause], [pair, other_rule, three]]


def test_of_many_choices_and_returned_columns_only_those_that_matter_are_shown():
    choices = tuple(Choice(Origin.RANDOM, Shown(f"dice{n}()", n, Type.INT), Span("Shop.java", 2)) for n in range(5))
    row = tuple(Shown(name, 1, Type.INT) for name in ("id", "qty", "label", "qty + 0"))
    select = replace(TRACE.steps[0].events[0], rows=(row,))
    report = with_trace(REPORT, steps=(step(0, events=(select,), choices=choices),), edges=())
    conditions = Conditions(("dice3() of request 2 > 0",), free_cells=frozenset({("stock", 0, "label")}))
    scene = story_of(with_violation(report, conditions=conditions)).scenes[0]
    assert [note.text for note in (*scene.opening, *scene.statements[0].notes)] == [
        "dice3() = 3 (random)",
        "(4 random, clock or unknown values, free)",
        "returns id=1, qty=1, 1, 1 more column",
    ]


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("select a from t where id = 1", "select a from t where id = 1"),
        ("select a, b, c, d, e, f, g, h from t where id = 1", "select a, b, c, … from t where id = 1"),
        ("UPDATE t SET a = 1, b = 2, c = 3, d = 4 WHERE id = 1", "UPDATE t SET a = 1, b = … WHERE id = 1"),
        ("INSERT INTO t (a, b, c, d, e) VALUES (1, 2, 3, 4, 5)", "INSERT INTO t (a, b, c, d, e) VALUES (…"),
    ],
)
def test_long_sql_keeps_its_table_and_condition(sql, shown):
    assert shortened_sql(sql, 39) == shown


def test_a_file_goes_by_its_name_unless_another_has_it():
    paths = ["shop/src/Shop.java", "shop/src/Db.java", "bank/src/Db.java"]
    steps = [replace(TRACE.steps[2], span=Span(path, 1), transaction=n) for n, path in enumerate(paths)]
    story = story_of(with_trace(REPORT, steps=tuple(steps), edges=()))
    assert [story.places.name(Span(path, 1)) for path in paths] == ["Shop.java:1", f"{paths[1]}:1", f"{paths[2]}:1"]
    assert paint(story_lines(story)).endswith("Files\n    shop/src/Shop.java\n")


def test_of_many_tables_only_those_that_the_violation_needs_are_shown():
    stock, names = REPORT.system.schema["stock"], ["stock", *(f"log{n}" for n in range(5))]
    service = replace(REPORT.system.services["store"], aggregates={name: (name,) for name in names})
    system = replace(REPORT.system, schema={n: replace(stock, name=n) for n in names}, services={"store": service})
    write = TRACE.steps[3].events[0]
    events = tuple(
        replace(write, sql=f"UPDATE {n}", tables=(n,), changes=(Change(n, ROW, ROW | {"qty": 0}),)) for n in names
    )
    report = replace(REPORT, system=system)
    text = told(with_trace(report, initial=dict.fromkeys(names, (ROW,)), steps=(step(0, events=events),), edges=()))
    assert "log" not in text
    assert [
        each for each in ("UPDATE stock", "(5 rows of other tables)", "(5 other statements)") if each not in text
    ] == []
