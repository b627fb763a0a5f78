"""Locking reads protect a check on MySQL just where its scan locks the gap that the insert needs."""

import json

import pytest

from invcheck import analyze
from invcheck_ir.schema import Dialect
from support.cases import minimal_sets
from support.servers import server_url

SCHEMA = """
CREATE TABLE room (id INT PRIMARY KEY);
CREATE TABLE booking (id INT AUTO_INCREMENT PRIMARY KEY, room INT NOT NULL, night INT NOT NULL, INDEX (room));
"""
JAVA = """
import java.sql.*;
public class Hotel {
    private Connection connection;
    public void book(int room, int night) throws SQLException {
        %s
        PreparedStatement check = connection.prepareStatement("%s");
        check.setInt(1, room);
        check.setInt(2, night);
        ResultSet taken = check.executeQuery();
        if (taken.next() && taken.getInt(1) > 0) return;
        PreparedStatement insert = connection.prepareStatement("INSERT INTO booking (room, night) VALUES (?, ?)");
        insert.setInt(1, room);
        insert.setInt(2, night);
        insert.executeUpdate();
    }
}
"""
RULE = "FOR booking a, booking b WHERE a.id <> b.id AND a.room = b.room THEN a.night <> b.night"
CHECKS = [
    "SELECT COUNT(*) FROM booking WHERE room = ? AND night = ? FOR UPDATE",
    "SELECT DISTINCT 1 FROM booking WHERE room = ? AND night = ? FOR UPDATE",
    "SELECT 1 FROM booking WHERE room = ? AND night = ? LIMIT 1 FOR UPDATE",
    "SELECT 1 FROM booking b LEFT JOIN room r ON r.id = b.room WHERE b.room = ? AND b.night = ? FOR UPDATE",
]


def is_broken(folder, level, check, before=""):
    manifest = {
        "database": "mysql",
        "isolation": level,
        "services": {"hotel": {"tables": ["room", "booking"]}},
        "invariants": [{"name": "once", "kind": "absolute", "rule": RULE}],
    }
    files = {"invcheck.json": json.dumps(manifest), "schema.sql": SCHEMA, "Hotel.java": JAVA % (before, check)}
    for name, text in files.items():
        (folder / name).write_text(text)
    return minimal_sets(analyze(folder))["once"] != []


@pytest.mark.parametrize("check", CHECKS)
def test_only_gap_locks_keep_out_a_second_booking(check, tmp_path):
    assert is_broken(tmp_path, "read committed", check)
    assert not is_broken(tmp_path, "repeatable read", check)


def test_a_subquery_in_a_locking_read_keeps_to_the_snapshot(tmp_path):
    lock = 'if (!connection.createStatement().executeQuery("SELECT id FROM room WHERE id = 1 %s").next()) return;'
    check = "SELECT (SELECT COUNT(*) FROM booking WHERE room = ? AND night = ?) FROM room WHERE id = 1 FOR UPDATE"
    assert is_broken(tmp_path, "repeatable read", check, lock % "" + lock % "FOR UPDATE")
    assert not is_broken(tmp_path, "repeatable read", check, lock % "FOR UPDATE")


SWEEP = """
import java.sql.*;
public class Jobs {
    private Connection connection;
    public void split(int id, int other) throws SQLException {
        if (other %s id) return;
        if (run("UPDATE job SET parent = NULL WHERE id = " + id + " AND state = 0") == 0) return;
        run("INSERT INTO job VALUES (" + other + ", 0, " + id + ")");
    }
    public void close() throws SQLException {
        run("%s");
    }
    private int run(String sql) throws SQLException { return connection.createStatement().executeUpdate(sql); }
}
"""
WHOLE = "WHERE job.parent IS NOT NULL THEN (job.parent, job.state) IN (SELECT p.id, p.state FROM job p)"


@pytest.mark.parametrize(
    "sweep",
    ["UPDATE job SET state = 1 WHERE state = 0", "DELETE FROM job WHERE NOT EXISTS (SELECT 1 FROM pause WHERE id = 1)"],
)
@pytest.mark.parametrize(("refused", "sets"), [(">=", [("close", "split")]), ("<=", [])], ids=["behind", "ahead"])
def test_a_waiting_scan_misses_only_a_row_that_is_inserted_behind_it(sweep, refused, sets, tmp_path):
    manifest = {
        "database": "mysql",
        "isolation": "read committed",
        "services": {"jobs": {"tables": ["job", "pause"]}},
        "invariants": [{"name": "alike", "kind": "eventual", "rule": WHOLE}],
    }
    (tmp_path / "invcheck.json").write_text(json.dumps(manifest))
    (tmp_path / "schema.sql").write_text(
        "CREATE TABLE job (id INT PRIMARY KEY, state INT NOT NULL, parent INT);CREATE TABLE pause (id INT PRIMARY KEY);"
    )
    (tmp_path / "Jobs.java").write_text(SWEEP % (refused, sweep))
    assert minimal_sets(analyze(tmp_path, rows=1, replay_on=server_url(Dialect.MYSQL))) == {"alike": sets}


BILLS = """
import java.sql.*;
public class Bills {
    private Connection c;
    public void split(int id, int other) throws SQLException {
        if (other %s id) return;
        if (c.createStatement().executeUpdate("UPDATE item SET cost = cost - 1 WHERE id = " + id) == 0) return;
        c.createStatement().executeUpdate("INSERT INTO item VALUES (" + other + ", 1, 1)");
    }
    public void settle() throws SQLException {
        %s
    }
}
"""
ADD_UP = """ResultSet sum = c.createStatement().executeQuery("%s");
        if (sum.next()) c.createStatement().executeUpdate("UPDATE bill SET total = " + sum.getInt(1));"""


@pytest.mark.parametrize(
    "settle",
    [
        ADD_UP % "SELECT SUM(i.cost) FROM bill b JOIN item i ON i.bill = b.id WHERE b.id = 1 FOR UPDATE",
        ADD_UP % "SELECT SUM(cost) FROM (SELECT cost FROM item FOR UPDATE) i",
        'c.createStatement().execute("UPDATE bill SET total = (SELECT COALESCE(SUM(cost), 0) FROM item FOR SHARE)");',
    ],
    ids=["join", "derived table", "subquery"],
)
@pytest.mark.parametrize(("refused", "sets"), [(">=", [("settle", "split")]), ("<=", [])], ids=["behind", "ahead"])
def test_a_locking_sum_that_waits_misses_only_a_row_behind_it(settle, refused, sets, tmp_path):
    rule = "bill.total = (SELECT COALESCE(SUM(i.cost), 0) FROM item i)"
    manifest = {
        "database": "mysql",
        "isolation": "read committed",
        "services": {"bills": {"tables": ["bill", "item"]}},
        "assume": ["bill.id = 1", "item.bill = 1"],
        "invariants": [{"name": "sum", "kind": "eventual", "rule": rule}],
    }
    (tmp_path / "invcheck.json").write_text(json.dumps(manifest))
    (tmp_path / "schema.sql").write_text(
        "CREATE TABLE bill (id INT PRIMARY KEY, total INT NOT NULL);"
        "CREATE TABLE item (id INT PRIMARY KEY, bill INT NOT NULL, cost INT NOT NULL);"
    )
    (tmp_path / "Bills.java").write_text(BILLS % (refused, settle))
    for url in {None, server_url(Dialect.MYSQL)}:
        assert minimal_sets(analyze(tmp_path, rows=1, replay_on=url)) == {"sum": sets}


@pytest.mark.parametrize(("clause", "sets"), [("SKIP LOCKED", [("claim", "claim")]), ("", [])])
def test_a_worker_that_skips_locked_jobs_takes_them_out_of_turn(clause, sets, tmp_path):
    rule = "FOR job a, job b WHERE a.id < b.id AND b.state = 1 THEN a.state <> 0"
    manifest = {
        "database": "postgres",
        "services": {"jobs": {"tables": ["job"]}},
        "invariants": [{"name": "in-turn", "kind": "absolute", "rule": rule}],
    }
    first = f"SELECT id FROM job WHERE state = 0 ORDER BY id LIMIT 1 FOR UPDATE {clause}"
    (tmp_path / "invcheck.json").write_text(json.dumps(manifest))
    (tmp_path / "schema.sql").write_text("CREATE TABLE job (id INT PRIMARY KEY, state INT NOT NULL);")
    (tmp_path / "Worker.java").write_text(
        f"""public class Worker {{ java.sql.Connection c; public void claim() throws Exception {{
        c.createStatement().executeUpdate("UPDATE job SET state = 1 WHERE id = ({first})"); }} }}"""
    )
    assert minimal_sets(analyze(tmp_path, replay_on=server_url(Dialect.POSTGRES))) == {"in-turn": sets}
