"""The shortcuts for large functionalities change no verdict."""

import pytest

from invcheck import Status, analyze
from invcheck.project import load
from invcheck.runtime import statements_in
from invcheck.search import jobs
from invcheck.search.slicing import sliced
from support.cases import CASES, NAMES, expected, minimal_sets

RULE = "stock.qty >= 0"
IDLE = 'db.queryForList("SELECT title FROM page%s");'
TAKE = """if (n > 0 && count("SELECT qty FROM stock WHERE id = ?", id) >= n)
    db.update("UPDATE stock SET qty = qty - ? WHERE id = ?", n, id);"""
CAUGHT = 'try { db.update("INSERT INTO page VALUES (1, NULL)"); } catch (RuntimeException e) { }'
EACH_LINE = """int i = 0; for (int qty : db.queryForList("SELECT qty FROM line", Integer.class)) {
    i++; db.update("UPDATE stock SET qty = qty + ? WHERE id = ?", %s, id); }"""


@pytest.mark.parametrize(
    ("body", "isolation", "dropped"),
    [
        (IDLE % "" + TAKE, "read committed", 1),
        (IDLE % " FOR UPDATE" + TAKE, "read committed", 0),
        (IDLE % "" + IDLE % "" + TAKE, "repeatable read", 1),  # The first takes the snapshot.
        (CAUGHT + IDLE % "" + TAKE, "read committed", 0),  # It throws if the transaction has failed.
    ],
)
def test_only_a_query_that_changes_nothing_is_dropped(shop, body, isolation, dropped):
    project = load(shop(RULE, {"isolation": isolation}, take=body))
    (whole,) = project.functionalities
    assert statements_in(whole) - statements_in(sliced(whole, project.system)) == dropped


def test_the_trace_has_the_queries_that_the_solver_never_saw(shop):
    (finding,) = analyze(shop(RULE, take=IDLE % "" + TAKE)).findings
    assert sum("page" in event.tables for step in finding.violation.trace.steps for event in step.events) == 2


@pytest.mark.parametrize(
    ("added", "others", "status"),
    [
        ("qty", {}, Status.HOLDS),
        ("-qty", {}, Status.VIOLATED),
        ("qty", {"add": 'db.update("INSERT INTO line (item, buyer, qty) VALUES (1, 1, ?)", n);'}, Status.VIOLATED),
        ("i < 3 ? qty : -1", {}, Status.HOLDS),
        (
            "i < 3 ? qty : -9",
            {"add": 'db.update("INSERT INTO line (item, buyer, qty) VALUES (1, 1, 1)");'},
            Status.VIOLATED,
        ),
    ],
)
def test_a_proof_about_a_loop_over_rows_counts_only_where_the_rows_fit(shop, added, others, status):
    app = shop(RULE, {"assume": ["line.qty > 0"]}, restock=EACH_LINE % added, **others)
    assert [each.status for each in analyze(app).verdicts] == [status]


@pytest.mark.parametrize("name", NAMES[::6])
def test_a_first_look_with_few_rows_changes_no_minimal_set(name, monkeypatch):
    monkeypatch.setattr(jobs, "_LARGE", 0)
    assert minimal_sets(analyze(CASES / name)) == expected(name)
