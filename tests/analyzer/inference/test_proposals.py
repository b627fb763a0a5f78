"""Each kind of proposal beside its twin, which lacks the evidence and must get none."""

import json

import pytest

from invcheck import analyze
from invcheck.inference import draft_manifest

SHOP = """import java.sql.*;
public class Shop {
    Connection db;
    %s
    private int update(String sql, Object... values) throws SQLException { return bind(sql, values).executeUpdate(); }
    private boolean exists(String sql, Object... values) throws SQLException {
        return bind(sql, values).executeQuery().next();
    }
    private int number(String sql, Object... values) throws SQLException {
        ResultSet rows = bind(sql, values).executeQuery();
        rows.next();
        return rows.getInt(1);
    }
    private PreparedStatement bind(String sql, Object... values) throws SQLException {
        PreparedStatement statement = db.prepareStatement(sql);
        for (int i = 0; i < values.length; i++) statement.setObject(i + 1, values[i]);
        return statement;
    }
}
"""
ITEM = "CREATE TABLE item (id SERIAL PRIMARY KEY, qty INT NOT NULL, most INT NOT NULL);"
SALE = "CREATE TABLE sale (id SERIAL PRIMARY KEY, item_id INT NOT NULL REFERENCES item, n INT NOT NULL, state TEXT);"
QTY = 'number("SELECT qty FROM item WHERE id = ?", id)'
TAKE = 'update("UPDATE item SET qty = qty - ? WHERE id = ?", n, id);'
GIVE = 'update("UPDATE item SET qty = qty + ? WHERE id = ?", n, id);'
SELL = 'update("INSERT INTO sale (item_id, n) VALUES (?, ?)", id, n);'


@pytest.fixture
def draft(tmp_path):
    """Drafts and writes the manifest of a class with one method for each body."""

    def write(schema, *bodies):
        method = "public void f%d(int id, int n, String s) throws SQLException { %s }"
        (tmp_path / "Shop.java").write_text(SHOP % "\n".join(method % each for each in enumerate(bodies)))
        (tmp_path / "schema.sql").write_text(schema)
        drafted = draft_manifest(tmp_path)
        assert [gap for each in drafted.functionalities for gap in each.gaps] == []
        (tmp_path / "invcheck.json").write_text(drafted.text)
        return [each.rule for each in drafted.proposals]

    return write


def broken_by(app):
    verdicts = analyze(app, jobs=1).verdicts
    assert [question for each in verdicts for question in each.open_questions] == []
    return [[violation.functionalities for violation in each.violations] for each in verdicts]


@pytest.mark.parametrize(
    ("body", "rules"),
    [
        (f"if ({QTY} >= n) {TAKE}", ["item.qty >= 0"]),
        (f"if (n > {QTY}) throw new IllegalStateException(); {TAKE}", ["item.qty >= 0"]),
        (f"if ({QTY} - n < -50) return; {TAKE}", ["item.qty >= -50"]),
        (f'if ({QTY} > 0) update("UPDATE item SET qty = qty - 1 WHERE id = ?", id);', ["item.qty >= 0"]),
        (f'if ({QTY} < 10) update("UPDATE item SET qty = qty + 1 WHERE id = ?", id);', ["item.qty <= 10"]),
        ('update("UPDATE item SET qty = qty + ? WHERE qty + ? <= most", n, n);', ["item.qty <= item.most"]),
        (TAKE, []),
        (f"if (n > 0) {TAKE}", []),
    ],
)
def test_guarded_quantities(draft, body, rules):
    assert draft(ITEM, body) == rules


@pytest.mark.parametrize(
    ("body", "sets"),
    [
        (f"if ({QTY} >= n) {TAKE}", [("f0", "f0")]),
        ('update("UPDATE item SET qty = qty - ? WHERE id = ? AND qty >= ?", n, id, n);', []),
    ],
)
def test_a_guard_is_proposed_whether_or_not_it_works(draft, tmp_path, body, sets):
    draft(ITEM, body)
    assert broken_by(tmp_path) == [sets]


MEMBER = """CREATE TABLE member (
    id SERIAL PRIMARY KEY, email TEXT NOT NULL %s, gone BOOLEAN NOT NULL DEFAULT FALSE, ends TIMESTAMP);"""
KNOWN = 'exists("SELECT 1 FROM member WHERE email = ?", s)'
JOIN = 'update("INSERT INTO member (email) VALUES (?)", s);'
ONE_EACH = "FOR member a, member b WHERE a.email = b.email %sTHEN a.id = b.id"


@pytest.mark.parametrize(
    ("key", "body", "rules"),
    [
        ("", f"if (!{KNOWN}) {JOIN}", [ONE_EACH % ""]),
        ("", f'if (number("SELECT COUNT(*) FROM member WHERE email = ?", s) > 0) return; {JOIN}', [ONE_EACH % ""]),
        (
            "",
            f'if (!exists("SELECT 1 FROM member WHERE email = ? AND NOT gone", s)) {JOIN}',
            [ONE_EACH % "AND NOT a.gone AND NOT b.gone "],
        ),
        ("", f'if (!exists("SELECT 1 FROM member WHERE email = ? AND ends > NOW()", s)) {JOIN}', []),
        ("UNIQUE", f"if (!{KNOWN}) {JOIN}", []),
        ("", f"{KNOWN}; {JOIN}", []),
        ("", f"if ({KNOWN}) {JOIN}", []),
    ],
)
def test_uniqueness_that_only_the_code_checks(draft, tmp_path, key, body, rules):
    assert draft(MEMBER % key, body) == rules
    assert broken_by(tmp_path) == [[("f0", "f0")]] * len(rules)


LEVEL = "p.qty + (SELECT COALESCE(SUM(c.n), 0) FROM sale c WHERE c.item_id = p.id%s)"
CANCEL = """id = number("SELECT item_id FROM sale WHERE id = ?", id); n = number("SELECT n FROM sale WHERE id = ?", id);
    update("UPDATE sale SET state = 'VOID' WHERE id = ?", id);"""


def conserved(level):
    return f"FOR item p {level} = INITIAL({level})"


@pytest.mark.parametrize(
    ("bodies", "rules"),
    [
        ([TAKE + SELL], [conserved(LEVEL % "")]),
        ([TAKE + SELL, CANCEL + GIVE], [conserved(LEVEL % " AND c.state IS DISTINCT FROM 'VOID'")]),
        (
            [
                'update("UPDATE item SET qty = qty + 1 WHERE id = ?", id);' + SELL,
                'update("INSERT INTO item (qty, most) VALUES (0, ?)", n);',
            ],
            ["FOR item p p.qty = (SELECT COUNT(*) FROM sale c WHERE c.item_id = p.id)"],
        ),
        ([TAKE + SELL, GIVE], []),  # Restocking leaves no row.
        ([TAKE + SELL, 'update("DELETE FROM sale WHERE id = ?", id);'], []),  # Nor does purging give stock back.
    ],
)
def test_counters_beside_their_rows(draft, bodies, rules):
    assert draft(ITEM + SALE, *bodies) == rules


@pytest.mark.parametrize(
    ("take", "sets"),
    [(f'update("UPDATE item SET qty = ? WHERE id = ?", {QTY} - n, id);', [("f0", "f0")]), (TAKE, [])],
)
def test_a_counter_finds_the_lost_update(draft, tmp_path, take, sets):
    draft(ITEM + SALE, take + SELL)
    assert broken_by(tmp_path) == [sets]


POST = "CREATE TABLE post (id SERIAL PRIMARY KEY, member_id INT NOT NULL REFERENCES member, sender TEXT NOT NULL);"
RENAME = 'update("UPDATE member SET email = ? WHERE id = ?", s, id);'


@pytest.mark.parametrize(
    ("value", "rules"),
    [("s", ["FOR post c, member p WHERE c.member_id = p.id THEN c.sender = p.email"]), ('"hidden"', [])],
)
def test_copied_columns(draft, value, rules):
    body = f'{RENAME} update("UPDATE post SET sender = ? WHERE member_id = ?", {value}, id);'
    assert draft(MEMBER % "" + POST, body) == rules


@pytest.mark.parametrize(
    ("table", "column", "proposed"),
    [
        ("note", "item_id INT NOT NULL", True),
        ("note", "thing INT NOT NULL", True),  # Only the code shows it.
        ("note", "item_id INT NOT NULL REFERENCES item", False),
        ("audit_log", "item_id INT NOT NULL", False),
    ],
)
def test_references_with_no_foreign_key(draft, table, column, proposed):
    name = column.split()[0]
    body = f'{QTY}; update("INSERT INTO {table} ({name}) VALUES (?)", id);'
    rules = draft(f"{ITEM} CREATE TABLE {table} (id SERIAL PRIMARY KEY, {column});", body)
    assert rules == [f"FOR note c EXISTS (SELECT 1 FROM item p WHERE c.{name} = p.id)"] * proposed


def test_a_large_application_keeps_the_usual_bounds(draft, tmp_path):
    draft(ITEM, TAKE * 40)
    assert "bounds" not in json.loads((tmp_path / "invcheck.json").read_text())


def test_names_that_need_quotes(draft):
    schema = 'CREATE TABLE "order" (id SERIAL PRIMARY KEY, "größe left" INT NOT NULL);'
    body = r'update("UPDATE \"order\" SET \"größe left\" = \"größe left\" - 1 WHERE \"größe left\" > 0");'
    assert draft(schema, body) == ['order."größe left" >= 0']
