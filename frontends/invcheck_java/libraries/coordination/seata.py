"""Seata's global transactions, in the modes AT and TCC.

Remote calls are inlined, so a global transaction is the stretch of code inside its method, whichever service runs it.
In AT mode each write takes a global lock on its rows and is logged (see `undo`). In TCC mode each try is remembered,
and its confirm or cancel is a message from the coordinator.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.entries import HOLDER
from invcheck_ir.expr import FALSE, TRUE, ColumnRef, Expr, Op, Output, Select
from invcheck_ir.program import Cut, Execute, Origin
from invcheck_ir.schema import Table
from invcheck_ir.statements import Insert
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.entries import Entry
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import NULL, Instance, Object, Value, boolean, boxed, integer, string
from invcheck_java.libraries.coordination import undo
from invcheck_java.libraries.coordination.undo import Emit, Logged
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.libraries.spring.web import mvc

MODELS = Models(packages="io.seata org.apache.seata")
MODELS.accounts_for(annotations="io.seata.* org.apache.seata.*", settings="seata.*")
MARKS = ("GlobalTransactional", "GlobalLock", "TwoPhaseBusinessAction")
_CONFLICT = "TransactionSystemException"  # What Spring makes of a commit that cannot get its global locks.
Step = Callable[[], Value]


class _Context(Object):
    """What a TCC branch's confirm and cancel are told of its try."""

    kind = "BusinessActionContext"

    def __init__(self, xid: Expr, values: Mapping[str, Value]) -> None:
        self.xid, self.values = xid, dict(values)


@dataclass(eq=False)
class _Try:
    bean: Value
    mark: annotations.Found
    context: _Context
    began: Expr
    succeeded: Expr = FALSE


@dataclass(eq=False)
class _Global:
    xid: Expr
    log: list[Logged] = field(default_factory=list)
    tries: list[_Try] = field(default_factory=list)


@dataclass(frozen=True)
class _Scope:
    transaction: _Global | None = None
    heeds_locks: bool = False  # Its statements take or check global locks.
    branch: _Try | None = None
    unheard: bool = False  # The caller has stopped waiting for the reply.


def _scope(m: Machine) -> _Scope:
    scopes: list[_Scope] = m.local("global transactions", lambda: [_Scope()])
    return scopes[-1]


def in_global_transaction(m: Machine) -> bool:
    return _scope(m).transaction is not None


@contextmanager
def _within(m: Machine, scope: _Scope) -> Iterator[None]:
    scopes: list[_Scope] = m.local("global transactions", lambda: [_Scope()])
    scopes.append(scope)
    try:
        yield
    finally:
        scopes.pop()


def run_unheard(m: Machine, callee: Step) -> Value:
    """Run a remote call whose reply is lost. Only a TCC try that has registered can then be later than its caller."""
    with _within(m, replace(_scope(m), unheard=True)):
        return callee()


def _run_global(m: Machine, found: annotations.Found, proceed: Step) -> Value:
    propagation, outer = annotations.text(*found, "propagation") or "REQUIRED", _scope(m)
    if propagation in ("SUPPORTS", "MANDATORY") or (propagation == "REQUIRED" and outer.transaction):
        return proceed()
    if propagation in ("NOT_SUPPORTED", "NEVER"):
        with _within(m, _Scope()):
            return proceed()
    transaction = _Global(m.choose(Type.TEXT, Origin.FRESH, "the global transaction's id"))
    spared = [found[1].resolve(str(each)) for each in annotations.constants(*found, "noRollbackFor")]
    failed: list[Expr] = []

    def work() -> Value:
        start = len(m.terms.body)
        try:
            with _within(m, _Scope(transaction, heeds_locks=True)):
                return proceed()
        finally:  # After a crash the coordinator rolls back, which leaves what an exception would.
            m.terms.body[start:] = [
                replace(e, crashes=False) if isinstance(e, Cut) else e for e in m.terms.body[start:]
            ]

    def rethrow(exception: Value) -> None:
        commits = m.terms.or_(*(java.is_a(m, exception, kind) for kind in spared))
        failed.append(m.terms.and_(m.guard, m.terms.not_(commits)))
        m.jump("throw", exception)

    return m.finally_(partial(m.catching, work, rethrow), lambda: _decide(m, transaction, m.terms.or_(*failed)))


def _decide(m: Machine, transaction: _Global, failed: Expr) -> None:
    with _within(m, _Scope()):
        m.when(failed, partial(undo.roll_back, m, transaction.log))
    for logged in transaction.log:
        for image in logged.images:
            entry = _row_lock(m, logged.table, image.old or image.new)
            with m.under(m.terms.and_(m.guard, image.exists)):
                entries.unlock(m, entry, "global unlock")
    for each in transaction.tries:
        fenced = _is_fenced(each)
        for when, key, default in (
            (failed, "rollbackMethod", "rollback"),
            (m.terms.not_(failed), "commitMethod", "commit"),
        ):
            name = annotations.text(*each.mark, key) or default
            deliver = partial(java.send, m, name, partial(_second_phase, m, each, name), durable=not fenced)
            m.when(m.terms.and_(when, each.succeeded if fenced else each.began), deliver)


def _is_fenced(branch: _Try) -> bool:
    """A fence drops a cancel whose try left nothing, a try after its cancel, and a second confirm or cancel."""
    return annotations.flag(*branch.mark, "useTCCFence", False)


def _second_phase(m: Machine, branch: _Try, name: str) -> None:
    """The coordinator repeats one that fails. A second attempt stands for all the later ones."""

    def attempt() -> Value:
        return m.catching(
            lambda: succeeded(java.invoke(m, branch.bean, name, branch.context)), lambda _: boolean(FALSE)
        )

    def succeeded(result: Value) -> Value:
        return boolean(TRUE if result is NULL else java.as_condition(m, result))

    first = java.as_condition(m, attempt())
    m.when(m.terms.not_(first), attempt)


def _run_try(call: Call, method: Method, cls: JavaClass, found: annotations.Found, proceed: Step) -> Value:
    m, transaction = call.m, _scope(call.m).transaction
    if transaction is None or _scope(m).branch:
        return proceed()
    values, bean = {}, call.receiver
    assert isinstance(bean, Object)
    for parameter, argument in zip(mvc.parameters(method, cls), call.arguments, strict=False):
        if mark := parameter.modifiers.annotation("BusinessActionContextParameter"):
            values[annotations.text(mark, found[1], "paramName", "value") or parameter.name] = boxed(argument)
    transaction.tries.append(branch := _Try(call.receiver, found, _Context(transaction.xid, values), m.guard))
    takes_context = [each.type.simple == "BusinessActionContext" for each in method.declaration.parameters]
    arguments = [
        branch.context if wanted else each for each, wanted in zip(call.arguments, takes_context, strict=False)
    ]

    def run() -> Value:
        with _within(m, _Scope(transaction, branch=branch)):
            return java.call_method(m, method, bean, arguments)

    if _scope(m).unheard and not _is_fenced(branch):  # It may run even after its cancel.
        java.send(m, method.declaration.name, run, durable=False)
        m.fail("IllegalStateException")
    result = run()
    branch.succeeded = m.guard
    return result


# Statements in AT mode.


def _row_lock(m: Machine, table: Table, row: Mapping[str, Expr]) -> Entry:
    parts = [part for column in table.primary_key for part in (const(":"), row[column])]
    return Entry("Seata", entries.key_parts(m, const(table.name), *parts))


def _claim(m: Machine, execute: Execute, entry: Entry, keeps: bool) -> None:
    """Take a row's global lock, or only see that no other global transaction has it."""
    if keeps:
        free = entries.lock(m, entry, "global lock", waits=False)
    else:
        (holder,) = entries.read(m, entry, "check global lock", HOLDER)
        free = m.terms.or_(m.terms.apply(Op.IS_NULL, holder), m.terms.apply(Op.SAME, holder, entries.holder_of(m)))
    m.when(m.terms.not_(free), partial(undo.abort_branch, m, execute, _CONFLICT))


def _locking_read(m: Machine, execute: Execute, query: Select, emit: Emit) -> Execute:
    source = query.sources[0]
    table = m.environment.schema[str(source.relation)]
    keys = tuple(Output(each, ColumnRef(source.alias, each, table.column(each).type)) for each in table.primary_key)
    emit(execute)
    rows = undo.query_beside(m, execute, replace(query, outputs=keys, group_by=None), "Seata's lock keys", emit)
    for row in range(rows.width):
        entry = _row_lock(m, table, {each.name: rows.cell(row, at) for at, each in enumerate(keys)})
        m.when(m.terms.apply(Op.GT, rows.count, const(row)), partial(_claim, m, execute, entry, keeps=False))
    return execute


def _is_proxied(m: Machine) -> bool:
    """Whether the running service's data source goes through Seata."""
    app = beans.running(m)
    by_itself = settings.is_on(m, app, "seata.enable-auto-data-source-proxy", default=True)
    if (settings.get(m, app, "seata.data-source-proxy-mode") or "").upper() == "XA":
        m.unreadable("Seata's XA mode is not modelled", "AT and TCC are", "unmodelled-framework")
    return by_itself or app.mentions(r"\bnew\s+DataSourceProxy\b")


@MODELS.static("RootContext", "getXID inGlobalTransaction")
def _xid(call: Call) -> Value:
    transaction = _scope(call.m).transaction
    if call.name == "inGlobalTransaction":
        return boolean(const(transaction is not None))
    return string(transaction.xid) if transaction else NULL


@MODELS.method("BusinessActionContext", "getActionContext getXid getBranchId")
def _from_context(call: Call, context: _Context) -> Value:
    if call.name != "getActionContext":
        branch = call.m.shared(context, lambda: call.m.choose(Type.INT, Origin.UNKNOWN, "the branch's id", TRUE))
        return string(context.xid) if call.name == "getXid" else integer(branch, "long")
    if call.arguments:
        return context.values.get(call.constant(0), NULL)
    return Map("HashMap", [(TRUE, MapEntry(string(name), value)) for name, value in context.values.items()])


@MODELS.static("BusinessActionContextUtil", "addContext/2 getContext")
def _add_to_context(call: Call) -> Value:
    branch = _scope(call.m).branch
    if branch and call.arguments:
        branch.context.values[call.constant(0)] = call.m.select(call.m.guard, boxed(call[1]), NULL)
    return branch.context if branch else NULL


class Seata(Extension):
    models = MODELS

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Step) -> Value:
        m, cls = call.m, call.kind
        if not isinstance(cls, JavaClass) or not beans.is_proxied(call):
            return proceed()
        found = annotations.on_method(method, *MARKS, cls=cls) or annotations.on_class(cls, "GlobalTransactional")
        if not found or not settings.is_on(m, beans.running(m), "seata.enabled", default=True):
            return proceed()
        if found[0].name == "GlobalTransactional":
            return _run_global(m, found, proceed)
        if found[0].name == "TwoPhaseBusinessAction":
            return _run_try(call, method, cls, found, proceed)
        with _within(m, _scope(m) if _scope(m).transaction else _Scope(heeds_locks=True)):
            return proceed()

    def statement(self, m: Machine, execute: Execute, proceed: Emit) -> Execute:
        scope, statement = _scope(m), execute.sql.statement
        if not scope.heeds_locks or not _is_proxied(m):
            return proceed(execute)
        if isinstance(statement, Select):
            locks_one_table = statement.lock and len(statement.sources) == 1
            return _locking_read(m, execute, statement, proceed) if locks_one_table else proceed(execute)
        if (isinstance(statement, Insert) and statement.on_conflict) or not m.environment.schema[
            statement.table
        ].primary_key:
            message = "Seata's undo is not modelled for an upsert, or for a table with no primary key"
            m.unreadable(message, "every other write is", "unmodelled-framework", frozenset({statement.table}))
        logged = undo.log_write(m, execute, statement, proceed)
        if scope.transaction:
            scope.transaction.log.append(logged)
        for image in logged.images:
            entry = _row_lock(m, logged.table, image.old or image.new)
            m.when(image.exists, partial(_claim, m, execute, entry, keeps=scope.transaction is not None))
        return execute
