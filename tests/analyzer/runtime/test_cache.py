import shutil
import sqlite3
from contextlib import closing
from itertools import count

import pytest

from invcheck import Status, analyze
from invcheck.project.baseline import Review
from invcheck.report.data import render_json
from invcheck.runtime import dispatch
from invcheck_java import Codebase
from support.cases import CASES
from support.paths import EXAMPLES


@pytest.fixture
def run(monkeypatch):
    """Analyzes with the cache, and says what was lowered or solved. A repeat must report as a run without it does."""
    done, runs = [], count()
    perform, lower = dispatch._Query.perform, Codebase.lower
    monkeypatch.setattr(dispatch._Query, "perform", lambda query: done.append(query.label) or perform(query))
    monkeypatch.setattr(Codebase, "lower", lambda *all: done.append(f"Lowering {all[1].name}") or lower(*all))

    def run(app, **options):
        fresh = analyze(app, jobs=1, **options) if next(runs) else None
        done.clear()
        cached = analyze(app, jobs=1, cache=True, **options)
        assert fresh is None or render_json(Review(cached)) == render_json(Review(fresh))
        return list(done)

    return run


@pytest.fixture
def app(tmp_path):
    return shutil.copytree(CASES / "stock-count-race", tmp_path / "app")


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_second_run_does_no_work(run, app):
    assert run(app)
    assert run(app) == []


def test_moved_lines_are_lowered_again_and_not_solved_again(run, app):
    run(app)
    edit(app / "Storefront.java", "public class", "\n\npublic class")
    assert set(run(app)) == {"Lowering buy", "Lowering restock"}


def test_an_edit_solves_only_what_it_touches(run, tmp_path):
    app = shutil.copytree(EXAMPLES / "quizzes_tutor", tmp_path / "app")
    run(app, invariants=["creator-*"])
    edit(app / "QuizzesTutor.java", '"ANONYMOUS"', '"NOBODY"')
    solved = [label for label in run(app, invariants=["creator-*"]) if not label.startswith("Lowering")]
    assert solved
    assert all("anonymize" in label for label in solved)


def test_an_edit_in_another_file_reaches_its_callers_only(run, app):
    (app / "Rules.java").write_text("class Rules { static int least() { return 0; } }")
    (app / "Audit.java").write_text(
        """import java.sql.*; public class Audit { Connection c; public void audit() throws SQLException {
        c.createStatement().execute("UPDATE sku SET available = " + Rules.least()); } }"""
    )
    run(app)
    edit(app / "Rules.java", "return 0", "return -1")
    assert [label for label in run(app) if label.startswith("Lowering")] == ["Lowering audit"]


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("schema.sql", "available INT NOT NULL", "available INT NOT NULL CHECK (available < 9)"),
        ("invcheck.json", '"services"', '"autocommit": true, "services"'),
        ("invcheck.json", '"services"', '"faults": ["crash"], "services"'),
    ],
)
def test_the_schema_and_the_manifest_are_part_of_the_key(run, app, file, old, new):
    run(app)
    edit(app / file, old, new)
    assert run(app)


def test_moved_rules_and_tables_are_reported_where_they_now_are(app):
    def places():
        system = analyze(app, jobs=1, cache=True, requests=1).system
        return [each.span.line for each in (system.invariants[0].rule, *system.schema.values())]

    before = places()
    for file in (app / "invcheck.json", app / "schema.sql"):
        file.write_text("\n" + file.read_text())
    assert places() == [line + 1 for line in before]


def test_spring_code_is_cached_whole(run, tmp_path):
    app = shutil.copytree(EXAMPLES / "spring_shop", tmp_path / "app")
    assert run(app, requests=1)
    assert run(app, requests=1) == []


def test_an_answer_that_met_the_time_limit_is_not_kept(app):
    assert Status.UNKNOWN in {each.status for each in analyze(app, jobs=1, cache=True, timeout=1e-9).verdicts}
    assert Status.UNKNOWN not in {each.status for each in analyze(app, jobs=1, cache=True).verdicts}


def overwrite(file):
    file.write_bytes(b"not a database" * 100)


def truncate(file):
    file.write_bytes(file.read_bytes()[:6000])


def swap_values(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE answers SET value = (SELECT value FROM answers ORDER BY length(value) DESC)")


@pytest.mark.parametrize("damage", [overwrite, truncate, swap_values])
def test_a_damaged_cache_is_ignored_and_made_anew(run, app, cache_folder, damage):
    run(app)
    damage(cache_folder / "answers.sqlite")
    assert run(app)
    assert run(app) == []


def test_a_cache_folder_that_cannot_be_made_is_no_error(run, app, monkeypatch):
    monkeypatch.setenv("INVCHECK_CACHE", str(app / "schema.sql" / "cache"))
    assert run(app) == run(app) != []
