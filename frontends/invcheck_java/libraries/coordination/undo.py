"""The undo log of Seata's AT mode.

A branch commits at once, and keeps each changed row as it was and as it became. To roll back, the rows are put back in
reverse order, but only while each still looks as the branch left it. At the first that does not, the rest stay.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir import build
from invcheck_ir.expr import FALSE, TRUE, ColumnRef, Expr, Op, Select
from invcheck_ir.passes.images import Image, bound, compose, preview, previewed, returning_rows
from invcheck_ir.program import End, Execute
from invcheck_ir.schema import Table
from invcheck_ir.statements import Assignment, Delete, Failure, Insert, Statement, Update
from invcheck_ir.width import width
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Value, boolean

_CONNECTION = 900  # The coordinator's own.
Emit = Callable[[Execute], Execute]


@dataclass(frozen=True)
class Logged:
    """A write, with the rows that it has changed if it succeeded."""

    execute: Execute
    table: Table
    images: Sequence[Image]
    position: int  # In the body, just after the write.


def query_beside(m: Machine, execute: Execute, query: Select, remark: str, emit: Emit) -> Execute:
    """Run a query that takes a statement's arguments, on its connection."""
    sql, arguments = compose(query, execute.arguments, remark)
    rows = width(sql.statement, m.environment.schema, m.environment.capacity)
    return emit(replace(execute, name=f"{execute.name}_image", sql=sql, arguments=arguments, width=rows))


def log_write(m: Machine, execute: Execute, write: Insert | Update | Delete, emit: Emit) -> Logged:
    """Run a write, and find its rows as Seata does."""
    table, terms = m.environment.schema[write.table], m.terms
    if isinstance(write, Insert):
        widened, images = returning_rows(execute, table)
        emit(widened)
    else:
        query = query_beside(m, execute, preview(write, table), "Seata's before image", emit)
        failed = terms.apply(Op.NE, query.failure, build.const(0))
        m.when(failed, partial(abort_branch, m, execute, "CannotAcquireLockException"))
        images = previewed(query, write, table)
        emit(replace(execute, guard=m.guard))
    succeeded = terms.and_(m.guard, terms.apply(Op.EQ, execute.failure, build.const(0)))
    changed = [replace(each, exists=terms.and_(succeeded, entries.shared(m, each.exists))) for each in images]
    return Logged(execute, table, changed, len(terms.body))


def abort_branch(m: Machine, execute: Execute, exception: str) -> None:
    java.end_transaction(m, execute.connection, False, reason=exception)
    m.fail(exception)


def roll_back(m: Machine, log: Sequence[Logged]) -> None:
    """Undo the branches that have committed, latest first."""
    terms = m.terms
    clean: Expr = TRUE
    for at, logged in reversed(list(enumerate(log))):
        committed = _was_committed(m, logged)
        for image in logged.images:
            put_back = partial(_put_back, m, logged, image)
            done = m.when(terms.and_(clean, committed, image.exists), put_back, lambda: boolean(TRUE))
            clean = terms.and_(clean, java.as_condition(m, done))
        if at == 0 or not _share_branch(m, log[at - 1], logged):
            java.end_transaction(m, _CONNECTION, False, terms.not_(clean), "another transaction has changed the row")
            java.end_transaction(m, _CONNECTION, True)


def _ends(m: Machine, logged: Logged, stop: int | None = None) -> list[End]:
    later = m.terms.body[logged.position : stop]
    return [each for each in later if isinstance(each, End) and each.connection == logged.execute.connection]


def _was_committed(m: Machine, logged: Logged) -> Expr:
    committed: Expr = FALSE
    for end in reversed(_ends(m, logged)):
        committed = m.terms.if_(end.guard, TRUE if end.commit else FALSE, committed)
    return committed


def _share_branch(m: Machine, earlier: Logged, later: Logged) -> bool:
    between = (end for end in _ends(m, earlier, later.position) if m.terms.possible(end.guard, later.execute.guard))
    return earlier.execute.connection == later.execute.connection and not any(between)


def _put_back(m: Machine, logged: Logged, image: Image) -> Value:
    """Returns whether the row could be restored."""
    rows: Mapping[str, Mapping[str, Expr]] = {"old": image.old, "new": image.new}
    span, m.terms.span = m.span, logged.execute.span
    done = java.run_sql(m, *bound(_inverse(logged), rows, "Seata's undo"), _CONNECTION)
    m.terms.span = span
    m.assume(m.terms.apply(Op.LT, done.failure, build.const(int(Failure.SERIALIZATION))))  # It would try again.
    return boolean(m.terms.apply(Op.EQ, done.count, build.const(1)))


def _inverse(logged: Logged) -> Statement:
    table, write = logged.table, logged.execute.sql.statement
    alias, every = "target", [each.name for each in table.columns]

    def of(row: str, column: str) -> Expr:
        return ColumnRef(row, column, table.column(column).type)

    def matches(row: str, columns: Sequence[str], op: Op = Op.SAME) -> Expr:
        return build.and_(*(build.apply(op, of(alias, each), of(row, each)) for each in columns))

    if isinstance(write, Delete):
        return Insert(table.name, alias, tuple(every), (tuple(of("old", each) for each in every),))
    same_row = matches("new", table.primary_key, Op.EQ)
    if not isinstance(write, Update):
        return Delete(table.name, alias, build.and_(same_row, matches("new", every)))
    assigned = [each.column for each in write.assignments]
    untouched = build.or_(matches("new", assigned), matches("old", assigned))
    restored = tuple(Assignment(each, of("old", each)) for each in assigned)
    return Update(table.name, alias, restored, build.and_(same_row, untouched))
