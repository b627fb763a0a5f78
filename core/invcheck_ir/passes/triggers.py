"""Row triggers, spelt out as the statements that they run.

Nothing downstream then needs to know of them: footprints, the encoding, proofs and replay see ordinary statements. A
write that fires triggers becomes a query for its rows, the triggers that come before, the write, and those that come
after. It fails if any of them does.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from invcheck_ir.build import and_, apply, cast, const, if_
from invcheck_ir.expr import TRUE, Expr, Op, Output, Select, Var
from invcheck_ir.footprint import statement_footprint, tables_of
from invcheck_ir.gaps import Gap
from invcheck_ir.passes.images import Image, bound, compose, preview, previewed, returning_rows
from invcheck_ir.program import Body, End, Execute, Instruction, Let, Send
from invcheck_ir.schema import RowEvent, Schema, Table, Trigger
from invcheck_ir.source import Diagnostic
from invcheck_ir.statements import Delete, Insert, Sql, Update, outputs_of
from invcheck_ir.values import Type
from invcheck_ir.width import Capacity, width

_DEEPEST = 3  # Of triggers that fire triggers.
_EVENTS = {Insert: RowEvent.INSERT, Update: RowEvent.UPDATE, Delete: RowEvent.DELETE}


def expand_triggers(body: Body, schema: Schema, capacity: Capacity, gaps: list[Gap], depth: int = 0) -> Body:
    result: list[Instruction] = []
    for each in body:
        if isinstance(each, Send):
            result.append(replace(each, body=expand_triggers(each.body, schema, capacity, gaps)))
        elif isinstance(each, Execute) and not isinstance(write := each.sql.statement, Select):
            if reason := _obstacle(write, schema, depth):
                problem = Diagnostic("unmodelled-trigger", reason, each.span, "docs/sql.md lists what is modelled")
                gaps.append(Gap(problem, None))
            fired = [] if reason else [t for t in schema[write.table].triggers if t.on is _EVENTS[type(write)]]
            result += _Firing(each, schema, capacity, gaps, depth).run(write, fired) if fired else [each]
        else:
            result.append(each)
    return tuple(result)


def _obstacle(write: Insert | Update | Delete, schema: Schema, depth: int) -> str:
    """Why the triggers that a write may fire cannot be spelt out; empty if they can."""
    for name in tables_of(statement_footprint(write, schema).writes):
        for trigger in schema[name].triggers:
            fires = trigger.on is _EVENTS[type(write)]
            if name != write.table and trigger.on is not RowEvent.INSERT:
                return f"a cascade may fire the trigger {trigger.name}"
            if isinstance(write, Insert) and write.on_conflict and trigger.on is not RowEvent.DELETE:
                return f"an upsert may fire the trigger {trigger.name}"
            if isinstance(write, Insert) and write.source and fires and trigger.before:
                return f"an INSERT ... SELECT fires the trigger {trigger.name} before each row"
            if name == write.table and fires and depth >= _DEEPEST:
                return f"the trigger {trigger.name} is fired by more than {_DEEPEST} triggers in a row"
    return ""


class _Firing:
    """One write, with its triggers."""

    def __init__(self, execute: Execute, schema: Schema, capacity: Capacity, gaps: list[Gap], depth: int) -> None:
        self._execute, self._schema, self._capacity, self._gaps, self._depth = execute, schema, capacity, gaps, depth
        self._body: list[Instruction] = []
        self._failure: Expr = const(0)  # The first so far.

    def run(self, write: Insert | Update | Delete, triggers: Sequence[Trigger]) -> list[Instruction]:
        execute, table = self._execute, self._schema[write.table]
        main = replace(execute, name=f"{execute.name}_write")
        if isinstance(write, Insert):
            before = list(self._offered(write, table)) if any(each.before for each in triggers) else []
            main, after = returning_rows(main, table)
        else:
            query = self._step(*compose(preview(write, table), execute.arguments, "the rows for a trigger"), TRUE)
            before = after = previewed(query, write, table)

        self._fire([each for each in triggers if each.before], before)
        self._body.append(replace(main, guard=self._going_on()))
        self._note_failure(main)
        self._fire([each for each in triggers if not each.before], after)

        # MySQL would undo this statement alone. No instruction does that, and few transactions go on after it.
        failed = apply(Op.NE, self._failure, const(0))
        half_done = and_(failed, apply(Op.EQ, main.failure, const(0)))
        self._body.append(End(half_done, False, execute.span, execute.connection, "a trigger failed"))
        self._body.append(Let(execute.failure, self._failure, execute.span))
        self._body.append(Let(execute.count, if_(failed, const(0), main.count), execute.span))
        for row in range(execute.width):
            for column in range(len(outputs_of(write))):
                self._body.append(Let(execute.cell(row, column), main.cell(row, column), execute.span))
        return self._body

    def _offered(self, insert: Insert, table: Table) -> Iterator[Image]:
        """The rows of an INSERT before it runs, where no key is generated yet."""
        for row in insert.rows:
            kinds = (table.column(name).type for name in insert.columns)
            values = Select(tuple(map(Output, insert.columns, map(cast, row, kinds))))
            query = self._step(*compose(values, self._execute.arguments, "the row for a trigger"), TRUE)
            yield Image(TRUE, {}, {name: query.cell(0, at) for at, name in enumerate(insert.columns)})

    def _fire(self, triggers: Sequence[Trigger], images: Sequence[Image]) -> None:
        for image in images:
            rows = {"old": image.old, "new": image.new}
            for trigger in triggers:
                remark, applies = f"trigger {trigger.name}", image.exists
                if trigger.when != TRUE:
                    test = self._step(*bound(Select((Output("fires", trigger.when),)), rows, remark), applies)
                    applies = and_(applies, apply(Op.COALESCE, test.cell(0, 0), const(False)))
                self._step(*bound(trigger.statement, rows, remark), applies)

    def _step(self, sql: Sql, arguments: tuple[Expr, ...], when: Expr) -> Execute:
        name, rows = f"{self._execute.name}_{len(self._body)}", width(sql.statement, self._schema, self._capacity)
        guard = and_(self._going_on(), when)
        step = replace(self._execute, name=name, guard=guard, sql=sql, arguments=arguments, width=rows)
        self._body += expand_triggers((step,), self._schema, self._capacity, self._gaps, self._depth + 1)
        self._note_failure(step)
        return step

    def _going_on(self) -> Expr:
        return and_(self._execute.guard, apply(Op.EQ, self._failure, const(0)))

    def _note_failure(self, step: Execute) -> None:
        """A statement that is skipped does not fail, so at most one of them has."""
        total = Var(f"{step.name}_failures", Type.INT)
        self._body.append(Let(total, apply(Op.ADD, self._failure, step.failure), step.span))
        self._failure = total
