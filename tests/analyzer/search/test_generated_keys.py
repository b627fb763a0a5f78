import json

import pytest

from invcheck import analyze
from invcheck.search import jobs
from support.cases import minimal_sets

CODE = """import java.sql.*;
public class Ledger {
    private Connection c;
    public void book() throws SQLException {
        c.createStatement().execute("UPDATE tally SET n = n + 2");
        c.createStatement().execute("INSERT INTO entry (amount) VALUES (1), (1)");
    }
}"""
MANIFEST = {
    "services": {"a": {"tables": ["tally"]}, "b": {"tables": ["entry"]}},
    "invariants": [{"name": "counted", "kind": "eventual", "rule": "tally.n = 0 OR EXISTS (SELECT 1 FROM entry)"}],
}


@pytest.mark.parametrize(("amount", "sets"), [("INT", []), ("INT UNIQUE", [("book",)])], ids=["fixed", "buggy"])
def test_the_keys_that_one_insert_generates_do_not_clash(amount, sets, tmp_path, monkeypatch):
    (tmp_path / "Ledger.java").write_text(CODE)
    (tmp_path / "schema.sql").write_text(
        "CREATE TABLE tally (id INT PRIMARY KEY, n INT NOT NULL);"
        f"CREATE TABLE entry (id SERIAL PRIMARY KEY, amount {amount});"
    )
    (tmp_path / "invcheck.json").write_text(json.dumps(MANIFEST))
    monkeypatch.setattr(jobs, "kept_with_any_rows", lambda *arguments: [])  # Slots must get it right too.
    assert minimal_sets(analyze(tmp_path, jobs=1)) == {"counted": sets}
