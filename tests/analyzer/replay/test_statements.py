"""One statement at a time: SQLite must give the results and the rows that the real servers give."""

from collections import Counter
from contextlib import closing
from dataclasses import replace
from fractions import Fraction

import pytest

from invcheck.replay.engine import Call, LeftOutError, changed, identify
from invcheck.replay.servers import open_scratch
from invcheck.replay.sqlite import Sqlite
from invcheck.replay.statements import View, run_statement
from invcheck_ir.build import const
from invcheck_ir.schema import Dialect
from invcheck_ir.statements import Failure
from support.scripts import App

DDL = """
CREATE TABLE shelf (id INT PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE, open BOOLEAN DEFAULT TRUE, since DATE);
CREATE TABLE item (
    id INT PRIMARY KEY, shelf_id INT, price DECIMAL(10, 2) CHECK (price >= 0), qty INT DEFAULT 7,
    FOREIGN KEY (shelf_id) REFERENCES shelf (id) ON DELETE CASCADE ON UPDATE CASCADE);
CREATE TABLE tag (
    id SERIAL PRIMARY KEY, item_id INT, shelf_id INT,
    FOREIGN KEY (item_id) REFERENCES item (id) ON DELETE SET NULL, FOREIGN KEY (shelf_id) REFERENCES shelf (id));
"""
ROWS = {
    "shelf": [(1, "top", True, 31), (2, "Top", False, None), (3, "it's 100%", None, 400)],
    "item": [(1, 1, Fraction(1, 10), 5), (2, 1, Fraction(2, 10), -7), (3, 2, Fraction(10), None), (4, None, None, 0)],
    "tag": [(1, 1, 2)],
}
EVERYWHERE = [
    "SELECT SUM(price), MIN(price), MAX(price), COUNT(price), COUNT(*) FROM item",
    "SELECT SUM(price), COUNT(*) FROM item WHERE id > 9",
    "SELECT id FROM item WHERE price + 0.2 = 0.3",
    "SELECT price / 4, price * qty, qty % 3, -qty FROM item",
    "SELECT id FROM item ORDER BY price DESC, id LIMIT 2 OFFSET 1",
    "SELECT id FROM item ORDER BY qty, id LIMIT 2",
    "SELECT shelf_id, SUM(qty) FROM item GROUP BY shelf_id HAVING COUNT(*) > 1",
    "SELECT COUNT(*) FROM item HAVING COUNT(*) > 9",
    "SELECT COUNT(DISTINCT shelf_id) FROM item",
    "SELECT DISTINCT shelf_id FROM item",
    "SELECT s.name, i.id FROM shelf s LEFT JOIN item i ON i.shelf_id = s.id AND i.qty > 0",
    "SELECT id FROM shelf WHERE id NOT IN (SELECT shelf_id FROM item)",
    "SELECT id FROM shelf s WHERE NOT EXISTS (SELECT 1 FROM item i WHERE i.shelf_id = s.id)",
    "SELECT id, (SELECT price FROM item i WHERE i.shelf_id = s.id ORDER BY price DESC LIMIT 1) FROM shelf s",
    "SELECT (SELECT price FROM item i WHERE i.shelf_id = s.id) FROM shelf s",
    "SELECT id FROM shelf UNION SELECT qty FROM item",
    "SELECT id FROM shelf WHERE name LIKE 't%'",
    "SELECT id FROM shelf WHERE name = 'it''s 100%' OR name = 'top '",
    "SELECT name FROM shelf ORDER BY name LIMIT 1",
    "SELECT UPPER(name), CHAR_LENGTH(name), SUBSTRING(name, 2, 2), CONCAT(name, '!') FROM shelf",
    "SELECT id, CASE WHEN open THEN 1 WHEN NOT open THEN 2 ELSE 3 END FROM shelf",
    "SELECT id, EXTRACT(MONTH FROM since) FROM shelf WHERE since > DATE '1970-01-15'",
    "SELECT id, qty FROM item WHERE id = 1 FOR UPDATE",
    "UPDATE item SET qty = qty + 1, price = price * 2 WHERE shelf_id = 1",
    "UPDATE item SET qty = qty",
    "UPDATE item SET price = price - 0.15",
    "UPDATE item SET price = 1 / qty WHERE id = 4",
    "UPDATE item SET shelf_id = 9",
    "UPDATE shelf SET id = 7 WHERE id = 1",
    "UPDATE shelf SET name = 'top'",
    "UPDATE shelf SET name = NULL WHERE id = 3",
    "DELETE FROM shelf WHERE id = 1",
    "DELETE FROM shelf",
    "INSERT INTO item (id) VALUES (5), (6)",
    "INSERT INTO item (id) VALUES (5), (1)",
    "INSERT INTO tag (item_id) VALUES (2), (3)",
    "INSERT INTO tag (item_id) SELECT id FROM item WHERE id = 3",
    "INSERT INTO item (id, qty) SELECT id + 10, id FROM shelf",
]
ONLY = {
    Dialect.POSTGRES: [
        "SELECT qty / 2 FROM item",
        "SELECT 1 / qty FROM item",
        "UPDATE item SET qty = 1 WHERE shelf_id = 1 RETURNING id, qty",
        "DELETE FROM item WHERE id = 1 RETURNING price",
        "INSERT INTO shelf (id, name) VALUES (4, 'top'), (5, 'new') ON CONFLICT DO NOTHING",
        "INSERT INTO shelf (id, name) VALUES (4, 'top') ON CONFLICT (id) DO NOTHING",
        "INSERT INTO item (id) VALUES (1) ON CONFLICT (id) DO UPDATE SET qty = item.qty + excluded.qty RETURNING qty",
        "INSERT INTO item (id) VALUES (1), (2) ON CONFLICT (id) DO UPDATE SET qty = 0 WHERE item.qty > 0",
        "INSERT INTO item (id) VALUES (8), (8) ON CONFLICT (id) DO UPDATE SET qty = 0",
    ],
    Dialect.MYSQL: [
        "SELECT qty / 2, qty DIV 2, 10 / (qty - qty) FROM item",
        "SELECT id FROM item WHERE id = 1 LOCK IN SHARE MODE",
        "INSERT IGNORE INTO shelf (id, name) VALUES (4, 'top'), (5, 'new')",
        "INSERT INTO item (id) VALUES (1) ON DUPLICATE KEY UPDATE qty = qty + VALUES(qty)",
        "INSERT INTO item (id) VALUES (1) ON DUPLICATE KEY UPDATE qty = 5",
    ],
}


def on_sqlite(app, call, **tables):
    initial = identify(app.rows(**tables))
    with closing(Sqlite(app.system.schema)) as sqlite:
        result = run_statement(sqlite, app.system.dialect, call, View(initial, initial, 100))
    return result, changed(initial, dict(result.changes))


def counted(rows):
    return Counter(tuple(row.values()) for row in rows)


@pytest.mark.parametrize("printed", [False, True], ids=["own text", "printed"])
def test_sqlite_agrees_with_the_server(server, printed):
    dialect, url = server
    exact = DDL.replace("VARCHAR(20)", "VARCHAR(20) COLLATE utf8mb4_bin")  # Two of the names differ only in case.
    app = App(exact if dialect is Dialect.MYSQL else DDL, dialect)
    failures, own = set(), 0
    with open_scratch(url, app.system.schema, dialect) as scratch:
        session = scratch.session()
        for text in EVERYWHERE + ONLY[dialect]:
            call = Call(app.sql(text + " -- a comment" * printed).sql, generated=({"id": 8}, {"id": 5}))
            expected, after = on_sqlite(app, call, **ROWS)
            scratch.load(app.rows(**ROWS))
            own += scratch.text(call) == f"{text} "
            session.start(call)
            found = session.result()
            session.end(commit=True)
            assert (found.failure, found.count) == (expected.failure, expected.count), text
            assert Counter(found.rows) == Counter(expected.rows), text
            for table in ROWS:
                assert counted(scratch.rows(table)) == counted(after[table].values()), text
            failures.add(found.failure)
    assert failures == {Failure.NONE, Failure.UNIQUE, Failure.CONSTRAINT, Failure.DATA}
    assert own == 0 if printed else own > len(EVERYWHERE) * 0.8


@pytest.mark.parametrize(
    ("text", "order", "rows"),
    [
        ("SELECT id FROM item", (), [1, 2, 3, 4]),
        ("SELECT id FROM item", [3, 1, 4, 2], [3, 1, 4, 2]),
        ("SELECT id FROM item LIMIT 1", [4], [4]),
        ("SELECT id FROM item WHERE id < 4 ORDER BY shelf_id", [2, 1, 3], [2, 1, 3]),
        ("SELECT id FROM item WHERE id < 4 ORDER BY shelf_id LIMIT 1 OFFSET 1", [1], [1]),
        ("SELECT id FROM item WHERE id < 4 ORDER BY shelf_id DESC", [1, 2, 3], [3, 2, 1]),
    ],
)
def test_the_expected_order_settles_ties_and_nothing_else(text, order, rows):
    app = App(DDL)
    result, _ = on_sqlite(app, Call(app.sql(text).sql, order=tuple((each,) for each in order)), **ROWS)
    assert [each for (each,) in result.rows] == rows


def test_a_row_whose_text_differs_from_the_expected_is_still_recognised():
    app = App(DDL)
    call = Call(app.sql("SELECT id, UPPER(name) FROM shelf LIMIT 1").sql, order=((3, "TOP"),))
    assert on_sqlite(app, call, **ROWS)[0].rows == ((3, "IT'S 100%"),)


def test_numbers_do_not_overflow():
    app = App("CREATE TABLE n (v BIGINT PRIMARY KEY)")
    call = Call(app.sql("SELECT v * v FROM n ORDER BY v * v DESC").sql)
    assert on_sqlite(app, call, n=[(3,), (2**62,), (-(2**70),)])[0].rows == ((2**140,), (2**124,), (9,))


def test_keys_may_shift_but_not_swap():
    app = App("CREATE TABLE n (v INT PRIMARY KEY)")
    shift, swap = (Call(app.sql(f"UPDATE n SET v = {value}").sql) for value in ("v + 1", "3 - v"))
    assert on_sqlite(app, shift, n=[(1,), (2,)])[0].count == 2
    assert on_sqlite(app, swap, n=[(1,), (2,)])[0].failure is Failure.UNIQUE


def test_a_partial_key_binds_only_its_own_rows():
    app = App("CREATE TABLE c (who INT, open BOOLEAN); CREATE UNIQUE INDEX one ON c (who) WHERE open")
    insert = Call(app.sql("INSERT INTO c VALUES (1, ?)", const(True)).sql, (True,))
    assert on_sqlite(app, insert, c=[(1, True)])[0].failure is Failure.UNIQUE
    assert on_sqlite(app, insert, c=[(1, False)])[0].count == 1
    assert on_sqlite(app, replace(insert, arguments=(False,)), c=[(1, True)])[0].count == 1


def test_a_run_that_would_round_is_left_out():
    app = App(DDL)
    with pytest.raises(LeftOutError, match=r"item\.price would round 0\.025"):
        on_sqlite(app, Call(app.sql("UPDATE item SET price = price / 4").sql), **ROWS)


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("INSERT INTO c VALUES (7)", False),
        ("INSERT INTO c VALUES (NULL)", False),
        ("INSERT INTO c VALUES (9)", True),
        ("UPDATE c SET code = 9", True),
        ("UPDATE p SET code = 9 WHERE code = 5", True),
        ("DELETE FROM p WHERE id = 1", True),
        ("DELETE FROM p WHERE id >= 3", False),
    ],
)
def test_a_foreign_key_may_refer_to_a_column_that_is_not_unique(text, refused):
    app = App("CREATE TABLE p (id INT PRIMARY KEY, code INT); CREATE TABLE c (code INT REFERENCES p (code))")
    result, _ = on_sqlite(app, Call(app.sql(text).sql), p=[(1, 5), (2, 5), (3, 7), (4, None)], c=[(5,)])
    assert result.failure is (Failure.CONSTRAINT if refused else Failure.NONE)
