"""From a folder to verdicts: each form of manifest and of rule, on a buggy program and on its fixed twin."""

import json

import pytest

from invcheck import analyze
from invcheck.explain.terminal import paint
from invcheck.project.baseline import Review
from invcheck.report.text import report_lines

DDL = """CREATE TABLE account (id INT PRIMARY KEY, balance INT NOT NULL, state VARCHAR(9) NOT NULL);
CREATE TABLE card (id INT PRIMARY KEY, account_id INT NOT NULL REFERENCES account (id));
CREATE TABLE tier (id INT PRIMARY KEY, level INT NOT NULL);
"""
BANK = """import java.sql.*;
public class Bank {
    Connection db;
    public void run(int id, int other) throws SQLException { %s }
    private int update(String sql, int... values) throws SQLException {
        PreparedStatement statement = db.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) statement.setInt(i + 1, values[i]);
        return statement.executeUpdate();
    }
}
"""
TABLES = {"accounts": ["account", "tier"], "cards": ["card"]}
SPEND = 'update("UPDATE account SET balance = balance - 1 WHERE id = ? AND balance %s 0", id);'
CLOSE = 'update("DELETE FROM account WHERE id = ?", id);'
MOVE = """if (update("UPDATE account SET balance = balance - 1 WHERE id = ?", id) == 1
    && update("UPDATE account SET balance = balance + 1 WHERE id = ?", other) == 0) { %s }"""
REOPEN = "update(\"UPDATE account SET state = 'OPEN' WHERE id = ? %s\", id);"
PROMOTE = 'update("REPLACE INTO tier VALUES (?, %d)", id);'
TOTAL = "(SELECT SUM(a.balance) FROM account a)"


@pytest.fixture
def report(tmp_path):
    def run(manifest, body):
        files = {"invcheck.json": json.dumps(manifest), "schema.sql": DDL, "Bank.java": BANK % body}
        for name, text in files.items():
            (tmp_path / name).write_text(text)
        return analyze(tmp_path, jobs=1)

    return run


def broken(report):
    assert [question for verdict in report.verdicts for question in verdict.open_questions] == []
    return [verdict.invariant.name for verdict in report.verdicts if verdict.violations]


def full(rule, **aggregates):
    invariants = [{"name": "rule", "kind": "absolute", "rule": rule}]
    return {"services": {"bank": {"aggregates": aggregates}}, "invariants": invariants}


@pytest.mark.parametrize(
    ("manifest", "buggy", "fixed", "name"),
    [
        pytest.param(full("account.balance >= 0"), SPEND % ">=", SPEND % ">", "rule", id="full"),
        pytest.param(
            {
                "A": {"Tables": TABLES["accounts"], "Absolute Invariants": ["tier.level > 0", "account.balance >= 0"]},
                "B": {"Tables": ["card"], "Eventual Invariants": []},
            },
            SPEND % ">=",
            SPEND % ">",
            "A-absolute-2",
            id="by service",
        ),
        pytest.param(
            TABLES,
            CLOSE,
            CLOSE + 'update("DELETE FROM card WHERE account_id = ?", id);',
            "fk:card.account_id",
            id="tables only",
        ),
        pytest.param(full(f"{TOTAL} = INITIAL({TOTAL})"), MOVE % "", MOVE % "db.rollback();", "rule", id="INITIAL"),
        pytest.param(
            full("WHERE PREVIOUS(account.state) = 'CLOSED' THEN account.state = 'CLOSED'"),
            REOPEN % "",
            REOPEN % "AND state = 'FROZEN'",
            "rule",
            id="PREVIOUS",
        ),
        pytest.param(full("tier.level >= INITIAL(tier.level) OR tier.level = 9"), PROMOTE % 1, PROMOTE % 9, "rule"),
        pytest.param(
            full("NOT EXISTS (SELECT 1 FROM account a FULL JOIN tier t ON t.id = a.id WHERE a.id IS NULL)"),
            CLOSE,
            CLOSE + 'update("DELETE FROM tier WHERE id = ?", id);',
            "rule",
            id="full join",
        ),
    ],
)
def test_the_bug_is_found_and_its_fix_holds(report, manifest, buggy, fixed, name):
    assert broken(report(manifest, buggy)) == [name]
    assert broken(report(manifest, fixed)) == []


@pytest.mark.parametrize(("aggregates", "scope"), [({}, "inter"), ({"Account": ["account", "tier"]}, "intra")])
def test_aggregates_label_a_violation_and_change_no_verdict(report, aggregates, scope):
    manifest = full("WHERE tier.id = account.id THEN account.balance >= 0", **aggregates)
    found = report(manifest, SPEND % ">=")
    assert broken(found) == ["rule"]
    assert f"{scope}-aggregate" in paint(report_lines(Review(found, ()), steps=True))
    assert broken(report(manifest, SPEND % ">")) == []
