"""Builds systems, functionalities and witnesses from SQL text, with no Java and no solver."""

import re
from dataclasses import replace

from invcheck.replay import replay
from invcheck_ir.expr import TRUE
from invcheck_ir.program import End, Execute, Functionality, Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Span
from invcheck_ir.system import Invariant, Kind, Service, System
from invcheck_ir.width import width
from invcheck_ir.witness import Move, Request, Thread, Witness
from invcheck_sql import Catalog, Reader, read_rule, read_schema

HERE = Span("App.java", 1)
COMMIT, ROLLBACK = End(TRUE, True, HERE), End(TRUE, False, HERE, reason="asked to")
A, B = Thread(0), Thread(1)


class App:
    def __init__(self, ddl, dialect=Dialect.GENERIC, isolation=Isolation.SERIALIZABLE, faults=()):
        tables = read_schema({"schema.sql": ddl}, dialect).tables
        schema = {name: replace(table, service="shop") for name, table in tables.items()}
        services = {"shop": Service("shop", isolation, {name: (name,) for name in schema})}
        self.system = System(schema, services, (), dialect=dialect, faults=frozenset(faults))
        self.reader = Reader(Catalog(schema), dialect)
        self.statements = 0

    def sql(self, text, *arguments, guard=TRUE, keys=None, **options):
        sql = self.reader.prepare(text, [argument.type for argument in arguments], HERE, keys=keys)
        self.statements += 1
        room = width(sql.statement, self.system.schema, lambda table: 4)
        return Execute(f"s{self.statements}", guard, sql, arguments, room, Span("App.java", self.statements), **options)

    def rule(self, text):
        return read_rule(text, HERE, self.system.schema, self.system.dialect)

    def rows(self, **tables):
        columns = {name: [column.name for column in self.system.schema[name].columns] for name in tables}
        return {
            name: tuple(dict(zip(columns[name], row, strict=True)) for row in rows) for name, rows in tables.items()
        }

    def replay(self, rule, initial, bodies, moves, kind=Kind.EVENTUAL, url=None, choices=None):
        invariant = Invariant("rule", kind, self.rule(rule))
        requests = tuple(each if isinstance(each, Request) else request(each) for each in bodies)
        witness = Witness(self.rows(**initial), requests, tuple(moves), choices or {})
        return replay(replace(self.system, invariants=(invariant,)), invariant, witness, url)


def request(body, values=None, inputs=(), **options):
    return Request(Functionality("work", "work", inputs, tuple(body), HERE, **options), values or {})


def schedule(text, **changes):
    """In "a0 b0 b1! a1", request A runs through position 0, then B, and B's statement at 1 waits for A.

    A keyword such as `b1={"abort": ...}` adds to the move that finishes that statement.
    """
    threads = {"a": A, "b": B}
    return [
        Move(threads[name], int(position), waits_for=B if name == "a" else A)
        if waits
        else Move(threads[name], int(position), **changes.get(name + position, {}))
        for name, position, waits in re.findall(r"([ab])(\d+)(!?)", text)
    ]


def final(trace, table):
    return [tuple(row.values()) for row in trace.final.get(table, ())]


def answers(trace, thread):
    """The rows that each of a thread's queries returned."""
    events = (event for step in trace.steps if step.thread == thread for event in step.events)
    return [[tuple(cell.value for cell in row) for row in e.rows] for e in events if not (e.writes or e.waits_for)]
