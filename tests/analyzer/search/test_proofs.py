"""What the provers pass, the search over slots must find no fault in.

Set INVCHECK_MUTANTS to try more mutants of each case than one of its code and one of its settings.
"""

import json
import os
import random
import re
import shutil

import pytest

from invcheck import Status, analyze
from invcheck.search import jobs, proofs
from support.cases import CASES, NAMES, expected, minimal_sets

MUTANTS = int(os.environ.get("INVCHECK_MUTANTS", "1"))
SAFE = [name for name in NAMES if not any(expected(name).values())]
EDITS = (
    (r" >= ", " <= "),
    (r" <= ", " >= "),
    (r" < ", " <> "),
    (r" > ", " < "),
    (r" == ", " != "),
    (r" \+ (?=[?\d])", " - "),
    (r" - (?=[?\d])", " + "),
    (r" AND ", " OR "),
    (r" FOR (UPDATE|SHARE)", ""),
    (r"if \((?=!?\w)", "if (false && "),
    (r"(?m)^ *\w+\.executeUpdate\(\);", ""),
    (r"\.executeUpdate\(\);", ".executeUpdate(); connect.commit();"),
)
SETTINGS = ({"faults": ["crash", "duplicate"]}, {"isolation": "read committed"}, {"isolation": "repeatable read"})


def mutants(name):
    """Each is a source file, its new text and the options to analyze it with."""
    (file,) = (CASES / name).glob("*.java")
    text = file.read_text()
    edited = [
        text[: match.start()] + new + text[match.end() :] for old, new in EDITS for match in re.finditer(old, text)
    ]
    chance = random.Random(name)
    texts, settings = (chance.sample(each, min(MUTANTS, len(each))) for each in (edited, SETTINGS))
    return [(file.name, each, {}) for each in texts] + [(file.name, text, options) for options in settings]


def passed(app, **options):
    return {each.invariant.name for each in analyze(app, jobs=1, **options).verdicts if each.any_rows}


def broken_in_slots(app, names, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(proofs.Prover, "clears", lambda *arguments: False)
        patch.setattr(jobs, "kept_with_any_rows", lambda *arguments: [])
        verdicts = analyze(app, jobs=1, invariants=names, **options).verdicts
    return {each.invariant.name for each in verdicts if each.violations}


@pytest.mark.parametrize("name", SAFE)
def test_no_mutant_that_breaks_an_invariant_is_passed(name, tmp_path, monkeypatch):
    app = shutil.copytree(CASES / name, tmp_path / name)
    for file, text, options in mutants(name):
        (app / file).write_text(text)
        if names := passed(app, **options):
            assert not broken_in_slots(app, names, monkeypatch, **options), (text, options)


@pytest.mark.parametrize(
    ("name", "invariant", "old", "new", "options"),
    [
        ("stock-count-fixed", "never-negative", "available >= ?", "available <= ?", {}),
        ("stock-count-fixed", "stock-adds-up", "recordSale(skuId, qty);", "recordSale(skuId, 1);", {}),
        ("stock-count-fixed", "stock-adds-up", "", "", {"faults": ["crash"]}),
        ("iso-write-skew-serializable", "*", "", "", {"isolation": "repeatable read"}),
    ],
)
def test_a_proof_is_lost_with_what_it_rests_on(name, invariant, old, new, options, tmp_path):
    app = shutil.copytree(CASES / name, tmp_path / name)
    assert {each.status for each in analyze(app, invariants=[invariant]).verdicts} == {Status.PROVED}
    (file,) = app.glob("*.java")
    file.write_text(file.read_text().replace(old, new))
    assert {each.status for each in analyze(app, invariants=[invariant], **options).verdicts} == {Status.VIOLATED}


COUNTER = """import java.sql.*;
public class Counter {
    private Connection c;
    public void add() throws SQLException { c.createStatement().execute("UPDATE counter SET n = n + 1"); }
}"""


@pytest.mark.parametrize(
    ("rule", "status"), [("counter.n >= 0", Status.PROVED), ("counter.n <= 2", Status.HOLDS)], ids=["true", "bounded"]
)
def test_an_assumption_about_the_start_is_no_lemma(rule, status, tmp_path):
    (tmp_path / "Counter.java").write_text(COUNTER)
    (tmp_path / "schema.sql").write_text("CREATE TABLE counter (id INT PRIMARY KEY, n INT NOT NULL);")
    (tmp_path / "invcheck.json").write_text(
        '{"services": {"s": {"tables": ["counter"]}}, "assume": ["counter.n = 0"],'
        f' "invariants": [{{"name": "rule", "kind": "absolute", "rule": "{rule}"}}]}}'
    )
    assert [each.status for each in analyze(tmp_path).verdicts] == [status]
    beyond = Status.VIOLATED if status is Status.HOLDS else status
    assert [each.status for each in analyze(tmp_path, requests=3).verdicts] == [beyond]


STEPS = """import java.sql.*;
public class Steps {
    private Connection c;
    public void copy() throws SQLException { c.createStatement().execute("UPDATE t SET a = b"); }
    public void pass() throws SQLException { c.createStatement().execute("UPDATE t SET b = c"); }
    public void change() throws SQLException { c.createStatement().execute("UPDATE t SET c = c CHANGE 1"); }
    public void reset() throws SQLException { c.createStatement().execute("UPDATE t SET a = 0"); }
}"""


@pytest.mark.parametrize("change", ["-", "+"])
def test_a_step_of_a_failed_proof_clears_only_the_sets_that_keep_its_lemmas(change, tmp_path):
    (tmp_path / "Steps.java").write_text(STEPS.replace("CHANGE", change))
    columns = ", ".join(f"{name} INT NOT NULL" for name in "abc")
    (tmp_path / "schema.sql").write_text(f"CREATE TABLE t (id INT PRIMARY KEY, {columns});")
    rules = [{"name": name, "kind": "absolute", "rule": f"t.{name} >= 0"} for name in "abc"]
    (tmp_path / "invcheck.json").write_text(json.dumps({"services": {"s": {"tables": ["t"]}}, "invariants": rules}))
    told = []
    report = analyze(tmp_path, requests=3, jobs=1, progress=told.append)
    broken = {"a": [("change", "copy", "pass")], "b": [("change", "pass")], "c": [("change",)]}
    assert minimal_sets(report) == (broken if change == "-" else {name: [] for name in "abc"})
    searched = [line for line in told if re.match(r"Checking \w+( \+ \w+)* \(", line)]
    assert all("change" in line for line in searched)
    assert bool(searched) == (change == "-")


LEDGERS = """import java.sql.*;
public class Ledgers {
    private Connection c;
    public void first() throws SQLException { %s }
    public void second() throws SQLException { %s }
}"""


def two_services(folder, first, second, **rules):
    """The statuses of eventual rules over tables a and b, each in a service of its own."""
    methods = ("".join(f'c.createStatement().execute("{sql}");' for sql in each) for each in (first, second))
    (folder / "Ledgers.java").write_text(LEDGERS % tuple(methods))
    tables = (f"CREATE TABLE {name} (id INT PRIMARY KEY, n INT NOT NULL, k INT NOT NULL);" for name in "ab")
    (folder / "schema.sql").write_text("".join(tables))
    invariants = [{"name": name, "kind": "eventual", "rule": rule} for name, rule in rules.items()]
    services = {name: {"tables": [name]} for name in "ab"}
    (folder / "invcheck.json").write_text(json.dumps({"services": services, "invariants": invariants}))
    return [each.status for each in analyze(folder).verdicts]


@pytest.mark.parametrize(("step", "status"), [(1, Status.PROVED), (2, Status.VIOLATED)])
def test_a_balance_falls_with_its_lemma(step, status, tmp_path):
    add = ["UPDATE a SET n = n + k WHERE id = 1", "UPDATE b SET n = n + 1 WHERE id = 1"]
    rules = {"step": "a.k = 1", "same": "WHERE a.id = b.id THEN a.n = b.n"}
    assert two_services(tmp_path, add, [f"UPDATE a SET k = {step}"], **rules) == [status, status]


@pytest.mark.parametrize(("change", "status"), [("+", Status.PROVED), ("-", Status.VIOLATED)])
def test_a_balance_that_each_commit_keeps_is_a_lemma(change, status, tmp_path):
    rules = {"lemma": "WHERE a.id = b.id THEN a.n >= b.n", "goal": "WHERE a.id = b.id THEN a.n >= b.k"}
    statuses = two_services(tmp_path, [f"UPDATE a SET n = n {change} 1"], ["UPDATE b SET k = n"], **rules)
    assert statuses == [status, status]
