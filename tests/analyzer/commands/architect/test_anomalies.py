from itertools import permutations
from pathlib import Path
from xml.etree import ElementTree

import pytest

from invcheck import analyze
from invcheck.project import load
from invcheck.replay import replay
from invcheck.search import sizing
from invcheck.search.anomalies import find_anomalies
from invcheck_ir.system import Kind
from invcheck_ir.witness import Witness
from invcheck_smt import Initial, Question, Run, Terms
from invcheck_smt.questions.cycles import FINISHED, is_unserializable
from oracle.apps import generate
from support.paths import CASES

SCHEMA = "".join(f"CREATE TABLE {name} (id INT PRIMARY KEY, v INT NOT NULL, w INT NOT NULL);" for name in "ab")
SPLIT, MONOLITH = {"A": ["a"], "B": ["b"]}, {"all": ["a", "b"]}
GET_A, GET_B = (f'read("SELECT v FROM {name} WHERE id = ?", id)' for name in "ab")
PAUSE = 'read("SELECT w FROM b WHERE id = ?", id);'  # A call to the other service, which conflicts with nothing.


def put(table, value, column="v"):
    return f'write("UPDATE {table} SET {column} = ? WHERE id = ?", {value}, id);'


def add(table):
    return f'write("UPDATE {table} SET v = v + 1 WHERE id = ?", id);'


PROGRAMS = {
    "dirty write": [f"set(int id, int n) {{ {put('a', 'n')} {put('b', 'n')} }}"],
    "dirty read": [
        f'blink(int id) {{ {add("a")} {PAUSE} write("UPDATE a SET v = v - 1 WHERE id = ?", id); }}',
        f"look(int id) {{ {GET_A}; }}",
    ],
    "lost update": [f"bump(int id) {{ int v = {GET_A}; {PAUSE} {put('a', 'v + 1')} }}"],
    "read skew": [f"both(int id) {{ {add('a')} {add('b')} }}", f"audit(int id) {{ {GET_A}; {GET_B}; }}"],
    "write skew": [
        f"left(int id) {{ if ({GET_A} > 0) {put('b', '0')} }}",
        f"right(int id) {{ if ({GET_B} > 0) {put('a', '0')} }}",
    ],
    "phantom": [
        'claim(int id, int n) { if (read("SELECT COUNT(*) FROM a WHERE v = ?", n) == 0) { '
        f'{PAUSE} write("INSERT INTO a VALUES (?, ?, 0)", id, n); }} }}'
    ],
    "other": [
        f"copy(int id) {{ {GET_A}; {put('b', '1')} }}",
        f"reset(int id) {{ {put('a', '0')} {put('b', '0')} }}",
    ],
}


def survey_of(folder):
    return find_anomalies(load(folder), 60)


def names(survey):
    assert survey.is_complete
    return {each.cycle.name.value for each in survey.anomalies}


@pytest.mark.parametrize("kind", PROGRAMS)
def test_each_kind_shows_when_decomposed_and_not_in_the_monolith(kind, app):
    found = names(survey_of(app(SCHEMA, PROGRAMS[kind], SPLIT)))
    assert found == {kind} or (kind == "other" and kind in found)
    assert names(survey_of(app(SCHEMA, PROGRAMS[kind], MONOLITH))) == set()


@pytest.mark.parametrize("kind", PROGRAMS)
def test_no_serial_order_gives_the_same_results(kind, app):
    survey = survey_of(app(SCHEMA, PROGRAMS[kind], SPLIT))
    for anomaly in survey.anomalies:
        trace = anomaly.trace
        for order in permutations(range(len(trace.requests))):
            serial = replay(
                survey.system, FINISHED, Witness(trace.initial, tuple(trace.requests[n] for n in order), ())
            )
            answers = [
                [(e.span, e.rows, e.count, e.failure) for s in run.steps if s.thread.request == n for e in s.events]
                for run, numbers in ((trace, order), (serial, range(len(order))))
                for n in numbers
            ]
            assert answers[: len(order)] != answers[len(order) :] or serial.final != trace.final


@pytest.mark.parametrize(
    "methods",
    [
        pytest.param([f"both(int id) {{ {add('a')} {add('b')} }}"], id="increments commute"),
        pytest.param([f"clear(int id) {{ {put('a', '0')} {put('b', '0')} }}"], id="equal values"),
        pytest.param(
            [f"look(int id) {{ {GET_A}; {GET_B}; }}", f"set(int id) {{ {put('a', '1', 'w')} {put('b', '1', 'w')} }}"],
            id="other columns",
        ),
        pytest.param(
            [
                'look() { read("SELECT v FROM a WHERE id = 1"); read("SELECT v FROM b WHERE id = 1"); }',
                f"set(int id) {{ if (id > 1) {{ {add('a')} {add('b')} }} }}",
            ],
            id="other rows",
        ),
        pytest.param(
            [f"look(int id) {{ {GET_A}; {PAUSE} {GET_A}; }}", f"set(int id) {{ if (id < id) {add('a')} }}"],
            id="infeasible path",
        ),
    ],
)
def test_requests_that_do_not_really_conflict_have_none(methods, app):
    assert names(survey_of(app(SCHEMA, methods, SPLIT))) == set()


@pytest.mark.parametrize(
    ("kind", "database", "level", "allowed"),
    [
        ("lost update", "postgres", "read committed", True),
        ("lost update", "postgres", "repeatable read", False),
        ("lost update", "mysql", "repeatable read", True),
        ("read skew", "postgres", "read committed", True),
        ("read skew", "postgres", "repeatable read", False),
        ("read skew", "mysql", "repeatable read", False),
        ("write skew", "postgres", "repeatable read", True),
        ("dirty write", "postgres", "read committed", False),
        ("dirty read", "mysql", "read committed", False),
    ],
)
def test_a_monolith_has_what_its_isolation_level_allows(kind, database, level, allowed, app):
    found = names(survey_of(app(SCHEMA, PROGRAMS[kind], MONOLITH, database=database, isolation=level)))
    assert found == ({kind} if allowed else set())


def test_a_check_before_a_decrement_is_write_skew(app):
    take = f'take(int id) {{ if ({GET_A} > 0) {{ {PAUSE} write("UPDATE a SET v = v - 1 WHERE id = ?", id); }} }}'
    assert names(survey_of(app(SCHEMA, [take], SPLIT))) == {"write skew"}


def test_a_cycle_that_needs_three_requests(app):
    methods = [
        f"look(int id) {{ {GET_A}; {GET_B}; }}",
        f"first(int id) {{ {add('a')} }}",
        f"then(int id) {{ if ({GET_A} > 5) {add('b')} }}",
    ]
    assert names(survey_of(app(SCHEMA, methods, SPLIT))) == set()
    survey = survey_of(app(SCHEMA, methods, SPLIT, bounds={"requests": 3}))
    assert ("first", "look", "then") in {each.functionalities for each in survey.anomalies}


@pytest.mark.parametrize("source", ["late-hold-race", "status-cache-race", "basket-total-race", *range(4, 10)])
def test_a_run_that_counts_as_serial_breaks_only_what_a_serial_run_breaks(source, tmp_path):
    project = load(CASES / source if isinstance(source, str) else generate(source, faults=[]).save(tmp_path))
    names = [each.name for each in project.functionalities]
    for pair in ((one, other) for one in names for other in names if one <= other):
        run = Run(Initial(Terms(), project.system), sizing.for_requests(project, pair))
        for invariant in (each for each in project.system.invariants if each.kind is Kind.EVENTUAL):
            answers = []
            for among in (run.is_sequential(), ~is_unserializable(run)):
                question = Question(run, invariant, 60)
                question._broken &= among
                answers.append(question.is_breakable())
            assert answers[0] == answers[1], (pair, invariant.name)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("iso-lost-update", {"lost update"}),
        ("iso-write-skew", {"write skew"}),
        ("iso-phantom", {"phantom"}),
        ("plan-sync-race", {"dirty write"}),
        ("voucher-limit-race", {"write skew"}),
        ("fault-top-up-race", {None}),
    ],
)
def test_a_violation_by_interleaving_names_its_anomaly(case, expected):
    assert {each.anomaly for verdict in analyze(CASES / case).verdicts for each in verdict.violations} == expected


@pytest.mark.parametrize("case", ["check-abort", "iso-autocommit", "late-hold-race", "stock-count-halffix"])
def test_requests_that_break_a_rule_by_interleaving_have_an_anomaly(case):
    violations = [each for verdict in analyze(CASES / case).verdicts for each in verdict.violations]
    racing = {each.functionalities for each in violations if each.anomaly}
    assert racing and racing <= {each.functionalities for each in survey_of(CASES / case).anomalies}


def test_the_name_is_in_the_story_the_graph_and_the_page(invcheck):
    result = invcheck("analyze", CASES / "iso-write-skew", "--steps")
    files = [*Path("invcheck-report").glob("*.dot"), Path("invcheck-report/index.html")]
    assert [("Anomaly: write skew." in text) for text in (result.out, *(each.read_text() for each in files))] == [
        True
    ] * 3


def test_the_command_draws_the_cycle_and_keeps_names_as_text(app, invcheck):
    folder = app(SCHEMA, PROGRAMS["lost update"], {'<b>"A\\N': ["a"], "B": ["b"]})
    result = invcheck("anomalies", folder, "--format", "json")
    (anomaly,) = result.data["anomalies"]
    assert (result.status, anomaly["anomaly"], anomaly["replay"]) == (1, "lost update", "confirmed")
    assert sorted(arc["dependency"] for arc in anomaly["cycle"]) == ["rw", "ww"]
    drawing = ElementTree.parse(f"invcheck-report/anomalies/{anomaly['id']}.svg")
    words = "".join(drawing.getroot().itertext()).replace("\xa0", " ")
    assert all(each in words for each in ('service <b>"A\\N', "rw: misses", "ww: overwritten by", "a#1.v"))
    assert '<b>"A' not in Path("invcheck-report/anomalies/index.html").read_text()


def test_code_that_is_not_read_is_no_clean_result(app, invcheck):
    result = invcheck("anomalies", app(SCHEMA, ['both() { read("SELECT a.v FROM a, b"); }'], SPLIT))
    assert result.status == 3
    assert "Not everything was searched" in result.out and "several services" in result.out


def test_one_request_is_too_few(app, invcheck):
    result = invcheck("anomalies", app(SCHEMA, PROGRAMS["lost update"], SPLIT), "--requests", "1")
    assert result.status == 2 and "at least 2 requests" in result.err
