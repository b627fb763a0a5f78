"""The encoding on its own: SQL scripts and known rows in, the outcomes that the solver allows out."""

from dataclasses import replace

from invcheck_ir.expr import TRUE
from invcheck_ir.program import End, Execute, Functionality, Isolation
from invcheck_ir.schema import Dialect
from invcheck_ir.source import Span
from invcheck_ir.statements import Failure, outputs_of
from invcheck_ir.system import Bounds, Service, System
from invcheck_ir.width import width
from invcheck_smt import Initial, Run, Terms
from invcheck_smt.relational.cells import literal
from invcheck_smt.runs.ledger import Execution
from invcheck_sql import Catalog, Reader, read_schema

HERE = Span("App.java", 1)


class Scripts:
    """Transactions over one schema, each a list of statements with "commit" and "rollback" among them."""

    def __init__(self, ddl, dialect=Dialect.GENERIC, isolation=Isolation.SERIALIZABLE, rows=3, capacity=6):
        tables = read_schema({"schema.sql": ddl}, dialect).tables
        self.schema = {name: replace(table, service="db") for name, table in tables.items()}
        services = {"db": Service("db", isolation, {name: (name,) for name in tables})}
        self.system = System(self.schema, services, (), dialect=dialect, bounds=Bounds(rows=rows))
        self._capacity = capacity
        self._reader = Reader(Catalog(self.schema), dialect)

    def body(self, script):
        return tuple(self._instruction(f"s{position}", text) for position, text in enumerate(script))

    def records(self, rows):
        names = {table: [column.name for column in self.schema[table].columns] for table in self.schema}
        return {t: [dict(zip(names[t], row, strict=True)) for row in rows.get(t, ())] for t in self.schema}

    def encode(self, bodies, rows):
        return Encoded(self.system, bodies, self.records(rows))

    def _instruction(self, name, text):
        if text in ("commit", "rollback"):
            return End(TRUE, text == "commit", HERE)
        sql = self._reader.prepare(text, [], HERE)
        return Execute(name, TRUE, sql, (), width(sql.statement, self.schema, lambda _: self._capacity), HERE)


class Encoded:
    def __init__(self, system, bodies, records):
        self.terms = Terms()
        self.run = Run(Initial(self.terms, system), [Functionality("t", "t", (), body, HERE) for body in bodies])
        self.events = {(event.thread.request, event.position): event for event in self.run.ledger.events}
        self.final = self.run.history.view("final", lambda _: self.terms.true)
        self.facts = list(self.run.timing())
        for table, rows in records.items():
            for number, row in enumerate(self.run.initial.rows(table)):
                self.facts.append(row.present & self._equals(row, rows[number]) if number < len(rows) else ~row.present)

    def returns(self, place, failure, count, rows, ordered=False):
        """The statement at (transaction, position) has this result."""
        event, terms = self.events[place], self.terms
        assert isinstance(event, Execution)
        execute, value = event.execute, self.run.variables[f"r{place[0] + 1}"].value
        ends = value(execute.failure).value.eq(terms.const(int(failure)))
        if failure is not Failure.NONE:
            return ends
        kinds = [output.value.type for output in outputs_of(execute.sql.statement)]

        def is_at(index, row):
            cells = enumerate(zip(row, kinds, strict=True))
            return terms.all(value(execute.cell(index, at)).same(literal(terms, *cell)) for at, cell in cells)

        if len(rows) > execute.width:
            return terms.false
        same = [
            is_at(index, row)
            if ordered
            else terms.count(is_at(at, row) for at in range(len(rows))).eq(terms.const(rows.count(row)))
            for index, row in enumerate(rows)
        ]
        return terms.all([ends, value(execute.count).value.eq(terms.const(count)), *same])

    def leaves(self, table, records):
        """In the end the table has just these rows, which are distinct."""
        rows = self.final.rows(table)
        found = (self.terms.any(row.present & self._equals(row, record) for row in rows) for record in records)
        return self.terms.all(
            [self.terms.count(row.present for row in rows).eq(self.terms.const(len(records))), *found]
        )

    def _equals(self, row, record):
        columns = row.slot.table.columns
        return self.terms.all(row(c.name).same(literal(self.terms, record[c.name], c.type)) for c in columns)
