"""Generated SQL means the same to the solver as its own text does to SQLite."""

import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from invcheck_ir.statements import Failure
from invcheck_smt.solver.solver import Solver
from support.model import Scripts

DDL = """
CREATE TABLE p (id INT NOT NULL PRIMARY KEY, a INT, b INT CHECK (b < 4), s VARCHAR(5) UNIQUE);
CREATE TABLE c (id INT NOT NULL PRIMARY KEY, a INT NOT NULL DEFAULT 1, b INT REFERENCES p (id) {action}, s VARCHAR(5));
"""
ACTIONS = ["", "ON DELETE CASCADE", "ON DELETE SET NULL", "ON DELETE CASCADE ON UPDATE CASCADE"]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.aliases = 0

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def rows(self):
        small = lambda: self.pick(None, -1, 0, 1, 2, 3)  # noqa: E731
        texts = self.random.sample(["x", "y", "z", None, None], 3)
        parents = [(n + 1, small(), small(), texts[n]) for n in range(self.pick(0, 2, 3, 3))]
        references = [None, *(row[0] for row in parents)]
        children = [
            (n + 1, self.pick(0, 1, 2), self.pick(*references), self.pick("x", "y", None))
            for n in range(self.pick(0, 2, 3, 3))
        ]
        return {"p": parents, "c": children}

    def source(self):
        self.aliases += 1
        return self.pick("p", "c"), f"t{self.aliases}"

    def number(self, scope, depth=2):
        column = lambda: f"{self.pick(*scope)}.{self.pick('id', 'a', 'b')}"  # noqa: E731
        if not depth:
            return self.pick(column, column, lambda: str(self.random.randint(0, 3)))
        inner = lambda: self.number(scope, depth - 1)  # noqa: E731
        return self.pick(
            column,
            inner,
            inner,
            lambda: f"({inner()} {self.pick('+', '-', '*')} {inner()})",
            lambda: f"(({inner()} - 2) {self.pick('/', '%')} 2)",
            lambda: f"COALESCE({inner()}, {inner()})",
            lambda: f"NULLIF({inner()}, {inner()})",
            lambda: f"ABS({inner()})",
            lambda: f"CASE WHEN {self.condition(scope, depth - 1)} THEN {inner()} END",
            lambda: self.subquery(scope, depth - 1, self.aggregate),
        )

    def aggregate(self, scope):
        fold = self.pick("COUNT(", "SUM(", "MIN(", "MAX(", "COUNT(DISTINCT ", "SUM(DISTINCT ")
        return self.pick("COUNT(*)", f"{fold}{scope[-1]}.a)", f"{fold}{scope[-1]}.b)")

    def subquery(self, scope, depth, output):
        table, alias = self.source()
        inner = [*scope, alias]
        return f"(SELECT {output(inner)} FROM {table} {alias} WHERE {self.condition(inner, depth)})"

    def condition(self, scope, depth=2):
        value = lambda: self.number(scope, max(depth - 1, 0))  # noqa: E731
        negated = lambda: self.pick("", "NOT ")  # noqa: E731
        simple = [
            lambda: f"{value()} {self.pick('=', '<>', '<', '<=', '>', '>=')} {value()}",
            lambda: f"{value()} {self.pick('<>', '<=', '>=')} {value()}",
            lambda: f"{value()} IS {negated()}NULL",
            lambda: f"{value()} {negated()}BETWEEN {value()} AND {value()}",
            lambda: f"{value()} {negated()}IN ({value()}, {self.pick('1', 'NULL')})",
            lambda: f"{self.pick(*scope)}.s {self.pick('=', '<>', '<', '>=')} " + self.pick("'y'", f"{scope[0]}.s"),
        ]
        inner = lambda: self.condition(scope, depth - 1)  # noqa: E731
        nested = [
            lambda: f"({inner()} AND {inner()})",
            lambda: f"({inner()} OR {inner()})",
            lambda: f"NOT ({inner()})",
            lambda: f"{negated()}EXISTS {self.subquery(scope, depth - 1, lambda _: '1')}",
            lambda: f"{value()} {negated()}IN {self.subquery(scope, depth - 1, lambda each: each[-1] + '.b')}",
        ]
        return self.pick(*simple, *(nested if depth else []))

    def query(self):
        table, alias = self.source()
        scope, sources = [alias], f"{table} {alias}"
        if self.random.random() < 0.5:
            table, alias = self.source()
            scope.append(alias)
            sources += f" {self.pick('JOIN', 'LEFT JOIN')} {table} {alias} ON {self.condition(scope, 0)}"
        rest = f"FROM {sources} WHERE {self.condition(scope)}"
        key = f"{scope[-1]}.{self.pick('a', 'b')}"
        order = f"ORDER BY 1 {self.pick('ASC', 'DESC')} NULLS {self.pick('FIRST', 'LAST')}, 2 NULLS FIRST"
        return self.pick(
            f"SELECT {self.pick('', 'DISTINCT ')}{self.number(scope)}, {scope[0]}.s {rest}",
            f"SELECT {self.aggregate(scope)}, {self.aggregate(scope)} {rest}",
            f"SELECT {key}, {self.aggregate(scope)} {rest} GROUP BY {key} {self.pick('', 'HAVING COUNT(*) > 1')}",
            f"SELECT {key}, {scope[0]}.a {rest} {order} LIMIT {self.pick(1, 2)} OFFSET {self.pick(0, 0, 1)}",
        )

    def write(self):
        """SQLite lets SET see rows that the same statement has changed, so those values have no subqueries."""
        table = self.pick("p", "c")
        key, small = self.random.randint(1, 5), self.pick("NULL", 0, 1, 2, 4)
        text = self.pick("NULL", "'x'", "'w'")
        return self.pick(
            f"UPDATE {table} SET {self.pick('a', 'b')} = {self.number([table], 0)} + 1 "
            f"WHERE {self.condition([table], 0)}",
            f"UPDATE {table} SET a = b, b = a WHERE {self.condition([table], 0)}",
            f"UPDATE {table} SET id = {key}, s = {text} WHERE id = {self.random.randint(1, 3)}",
            f"DELETE FROM {table} WHERE {self.condition([table], 1)}",
            f"INSERT INTO {table} (id, b, s) VALUES ({key}, {small}, {text})",
            f"INSERT INTO {table} (id, a) VALUES ({key}, {small}), (5, 1)",
            f"INSERT INTO c (id, a, b) SELECT p.id + 10, p.a, p.id FROM p WHERE {self.condition(['p'], 0)}",
            f"INSERT INTO p (id, a) VALUES ({key}, 1) ON CONFLICT (id) DO UPDATE SET b = p.b + excluded.a",
            f"INSERT INTO p (id, s) VALUES ({key}, {text}) ON CONFLICT DO NOTHING",
        )


def on_sqlite(ddl, rows, script):
    """The result of each statement, and the rows left in the end."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.executescript(f"PRAGMA foreign_keys = ON; {ddl}")
        for table, records in rows.items():
            database.executemany(f"INSERT INTO {table} VALUES (?, ?, ?, ?)", records)
        results = []
        for text in script:
            try:
                cursor = database.execute(text)
                found = cursor.fetchall()
                results.append((Failure.NONE, len(found) if cursor.description else cursor.rowcount, found))
            except sqlite3.IntegrityError as error:
                results.append((Failure.UNIQUE if "UNIQUE" in str(error) else Failure.CONSTRAINT, 0, []))
        return results, {table: database.execute(f"SELECT * FROM {table}").fetchall() for table in rows}


def check(seed):
    generator = Generator(seed)
    ddl, rows = DDL.format(action=generator.pick(*ACTIONS)), generator.rows()
    script = [generator.write(), generator.query(), generator.write(), generator.query()]
    results, final = on_sqlite(ddl, rows, script)
    scripts = Scripts(ddl, capacity=12)
    encoded = scripts.encode([scripts.body([*script, "commit"])], rows)
    with Solver(30) as solver:
        solver.add(*encoded.facts)
        assert solver.solve()
        for position, (text, result) in enumerate(zip(script, results, strict=True)):
            same = encoded.returns((0, position), *result, ordered="ORDER BY" in text)
            assert not solver.solve(~same), f"seed {seed}: {script[: position + 1]} on {rows} gives {result}"
        for table, records in scripts.records(final).items():
            assert not solver.solve(~encoded.leaves(table, records)), f"seed {seed}: {script} on {rows} leaves {final}"
    return results


@pytest.mark.parametrize("batch", range(3))
def test_generated_statements(batch):
    results = [result for seed in range(batch * 30, batch * 30 + 30) for result in check(seed)]
    kinds = Counter((failure, count > 0) for failure, count, _ in results)
    assert kinds[Failure.NONE, True] > 30
    assert kinds[Failure.UNIQUE, False] and kinds[Failure.CONSTRAINT, False]
