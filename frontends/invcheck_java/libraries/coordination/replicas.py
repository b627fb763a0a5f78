"""Which queries go to a replica, where they may see any earlier state of the database.

ShardingSphere decides for each statement. The others decide when a connection is taken, so once for a transaction: an
`AbstractRoutingDataSource`, `@DS`, and the drivers and proxies that go by the read-only flag.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir import build
from invcheck_ir.expr import FALSE, TRUE, Const, Expr, Lock, Op, Select
from invcheck_ir.program import AsOf, Execute, Let
from invcheck_ir.statements import outputs_of
from invcheck_ir.values import Type
from invcheck_ir.walk import find, tables_in, uses
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state import entries
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    Instance,
    Object,
    Scalar,
    Single,
    Value,
    boolean,
    class_scope,
)
from invcheck_java.libraries.coordination.interfaces import around_bodiless
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.syntax import tree

MODELS = Models(packages="org.apache.shardingsphere io.shardingsphere")
MODELS.accounts_for(
    annotations="com.baomidou.dynamic.datasource.annotation.DS com.baomidou.dynamic.datasource.annotation.Slave "
    "com.baomidou.dynamic.datasource.annotation.Master",
    settings="spring.shardingsphere.* spring.datasource.dynamic.*",
)
_REPLICA = re.compile(r"slave|replica|read(?!.?write)|secondary|standby|follower|\bro\b", re.IGNORECASE)
_PRIMARY = re.compile(r"master|primary|write|main|default|source|leader|\brw\b", re.IGNORECASE)
_LOOKUP = "determineCurrentLookupKey"
_MARKS = ("DS", "Slave", "Master")
Step = Callable[[], Value]


@dataclass(frozen=True)
class _Setup:
    """How a service is configured to use replicas."""

    splits: bool  # ShardingSphere routes each statement.
    splits_in_transactions: bool
    by_flag: bool  # Read-only transactions go to a replica.
    router: JavaClass | None  # The routing data source, or the class that makes it as an anonymous one.
    has_replica: bool  # The code that sets the router up speaks of one.
    lazy: bool  # A transaction takes its connection at its first statement.


def _read_setup(app: Application) -> _Setup:
    files = "\n".join(app.resources(".properties", ".yml", ".yaml").values())
    settings = re.sub(r"(?m)^\s*#.*$|[-_]", "", files).lower()
    old = "sharding" in settings and "masterslave" in settings
    splits = old or bool(re.search(r"readwritesplitting|replicaquery", settings))
    splits = splits or app.mentions(r"\b(ReadwriteSplitting|MasterSlave)RuleConfiguration\b")
    strategy = re.search(r"transactionalreadquerystrategy\s*[:=]\s*(fixed|dynamic)", settings)
    by_flag = bool(re.search(r"jdbc:\w+:(replication|aurora):", settings)) or app.mentions(r"\bsetReadOnlyDataSource\(")
    routers = [cls for cls in app.mentioning(rf"\b{_LOOKUP}\b") if cls.methods_named(_LOOKUP) or _anonymous(cls)]
    routing = {cls.file.path for cls in app.mentioning(rf"\b({_LOOKUP}|setTargetDataSources)\b")}
    has_replica = any(cls.file.path in routing for cls in app.mentioning(r"(?i)slave|replica|reader|read_?only"))
    lazy = app.mentions(r"\bLazyConnectionDataSourceProxy\b") or "providerdisablesautocommit" in settings
    return _Setup(splits, old or strategy is not None, by_flag, next(iter(routers), None), has_replica, lazy)


def _anonymous(cls: JavaClass) -> tree.New | None:
    creations = (each for each in tree.find(cls.written, tree.New) if each.body)
    return next((each for each in creations if each.type.simple == "AbstractRoutingDataSource"), None)


def _setup(m: Machine) -> _Setup:
    return m.shared(("replicas", m.service), partial(_read_setup, beans.running(m)))


def _flag(m: Machine, *name: object) -> Cell:
    return m.local(("replicas", m.service, *name), lambda: Cell(boolean(FALSE)))


def _goes_to_replica(m: Machine, execute: Execute) -> Expr:
    setup, transaction = _setup(m), transactions.active(m)
    if not setup.splits or m.local(("data source names", m.service), list):
        return _connected_to_replica(m)
    hinted = re.search(r"write_?route_?only\s*=\s*true", execute.sql.text, re.IGNORECASE)
    if hinted or (transaction and not setup.splits_in_transactions):
        return FALSE
    pinned = [_flag(m, "hint"), *([_flag(m, "has written", transaction)] if transaction else [])]
    return m.terms.not_(m.terms.or_(*(java.as_condition(m, m.read(each)) for each in pinned)))


def _connected_to_replica(m: Machine, beginning: bool = False) -> Expr:
    """Where the thread's connection leads. A transaction keeps the answer that it got first."""
    setup, transaction = _setup(m), transactions.active(m)
    if setup.by_flag:
        return TRUE if transaction and transaction.definition.read_only else FALSE
    if not transaction:
        return _route(m, setup)
    chosen, answer = _flag(m, "chosen", transaction), _flag(m, "answer", transaction)

    def choose() -> None:
        # Spring marks a transaction as read-only only after it has taken its connection.
        with transactions.new_thread(m, m.service) if beginning else nullcontext():
            m.write(answer, boolean(_route(m, setup)))
        m.write(chosen, boolean(TRUE))

    m.when(m.terms.not_(java.as_condition(m, m.read(chosen))), choose)
    return java.as_condition(m, m.read(answer))


def _route(m: Machine, setup: _Setup) -> Expr:
    named: list[str] = m.local(("data source names", m.service), list)
    if named:
        return TRUE if _REPLICA.search(named[-1]) else FALSE
    if not setup.router:
        return FALSE
    busy: list[bool] = m.local("routing", list)
    busy.append(True)
    try:
        router: Value = (bean := beans.bean(m, setup.router).target)
        if creation := _anonymous(setup.router):
            router = java.evaluate(m, creation, class_scope(setup.router, bean))
        return m.holds(java.invoke(m, router, _LOOKUP), partial(_names_replica, m))
    finally:
        busy.pop()


def _names_replica(m: Machine, key: Single) -> Expr:
    """The data source behind a key is known by the key's name alone."""
    if isinstance(key, Scalar) and key.term.type is Type.BOOL:
        return m.terms.truth(key.term)
    names: list[tuple[Expr, str]] = []
    if isinstance(key, Scalar) and key.term.type is Type.TEXT:
        spelt = " ".join(str(part.value) for part in entries.key_parts(m, key.term) if isinstance(part, Const))
        names = m.cases(key.term) or [(TRUE, spelt)]
    if key is not NULL and not any(_REPLICA.search(name) or _PRIMARY.search(name) for _, name in names):
        if _setup(m).has_replica:  # As where the key is the next of several replicas.
            return m.terms.not_(m.is_null(key)) if isinstance(key, Scalar) else TRUE
        message = "a data source whose key is not named as a replica's is taken to be the primary"
        m.note("routing-key", message, 'reads from one named "replica", "slave" or "read" may be behind')
    replica = m.terms.or_(*(when for when, name in names if _REPLICA.search(name)))
    return m.terms.and_(replica, m.terms.not_(m.is_null(key)))


def _on_either(m: Machine, execute: Execute, replica: Expr, proceed: Callable[[Execute], Execute]) -> Execute:
    """Run a query on the replica on some paths, and on the primary on the others."""
    terms = m.terms
    behind = replace(execute, name=f"{execute.name}_replica", guard=terms.and_(m.guard, replica), as_of=AsOf.REPLICA)
    current = replace(execute, name=f"{execute.name}_primary", guard=terms.and_(m.guard, terms.not_(replica)))
    columns = range(len(outputs_of(execute.sql.statement)))
    results = (
        [each.failure, each.count, *(each.cell(row, column) for row in range(execute.width) for column in columns)]
        for each in (execute, proceed(behind), proceed(current))
    )
    for target, one, other in zip(*results, strict=True):
        terms.body.append(Let(target, build.if_(replica, one, other), m.span))
    terms.declare(execute.failure)
    return execute


def _with_name(m: Machine, name: str, proceed: Step) -> Value:
    named: list[str] = m.local(("data source names", m.service), list)
    named.append(name)
    try:
        return proceed()
    finally:
        named.pop()


def _mark(method: Method, cls: JavaClass) -> str | None:
    """The data source that `@DS` or its like names."""
    found = annotations.on_method(method, *_MARKS, cls=cls) or annotations.on_class(cls, *_MARKS)
    return (annotations.text(*found) or found[0].name) if found else None


class _SecondTemplate(Object):
    """A `JdbcTemplate` that is named for a replica, and so takes no part in the primary's transactions."""

    kind = "ReplicaTemplate"
    reaches_database = True

    def __init__(self, template: Value) -> None:
        self.template = template

    def use(self, call: Call) -> Value:
        with transactions.new_thread(call.m, call.m.service):
            return _with_name(
                call.m, "replica", partial(java.invoke, call.m, self.template, call.name, *call.arguments)
            )


class _Hint(Object):
    kind = "HintManager"
    reaches_database = True


@MODELS.static("HintManager", "getInstance")
def _hint(call: Call) -> Value:
    return _Hint()


@MODELS.static("HintManager", "clear")
@MODELS.method(
    "HintManager", "setWriteRouteOnly setMasterRouteOnly setPrimaryRouteOnly setReadwriteSplittingAuto close"
)
def _set_hint(call: Call, hint: Value = NULL) -> None:
    call.m.write(_flag(call.m, "hint"), boolean(TRUE if call.name.endswith("Only") else FALSE))


class Replicas(Extension):
    models = MODELS

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Step) -> Value:
        m = call.m
        if not isinstance(call.receiver, beans.Bean | beans.Proxy) or m.setting_up or m.local("routing", list):
            return proceed()
        setup = _setup(m)
        routed = setup.router or beans.running(m).mentions(r"\bcom\.baomidou\.dynamic\b")
        if routed and not setup.lazy and transactions.active(m):
            _connected_to_replica(m, beginning=True)
        found = _mark(method, call.receiver.cls) if routed and beans.is_proxied(call) else None
        return _with_name(m, found, proceed) if found else proceed()

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        if not variable.type.simple.endswith("JdbcTemplate"):
            return None
        mark = variable.modifiers.annotation("Qualifier", "Resource")
        name = (annotations.text(mark, owner, "value", "name") if mark else None) or variable.name
        is_bean = any(each.declaration.name == name for each in beans.running(m).factories)
        if not (mark or is_bean) or not re.search(r"(?i)replica|slave|^read(?!write)", name):
            return None
        return _SecondTemplate(java.inject(m, tree.Variable("template", variable.type, span=variable.span), owner))

    def dispatch(self, call: Call) -> Value | None:
        if isinstance(call.receiver, _SecondTemplate):
            return call.receiver.use(call)
        return around_bodiless(call, "routing", _mark, lambda _, found, proceed: _with_name(call.m, found, proceed))

    def statement(self, m: Machine, execute: Execute, proceed: Callable[[Execute], Execute]) -> Execute:
        query = execute.sql.statement
        if not isinstance(query, Select) or any(find(query, Lock)) or uses(query, Op.NAMED_LOCK):
            if _setup(m).splits_in_transactions:
                m.write(_flag(m, "has written", transactions.active(m)), boolean(TRUE))
            return proceed(execute)
        replica = _goes_to_replica(m, execute) if tables_in(query) else FALSE
        if not m.terms.possible(m.guard, replica):
            return proceed(execute)
        m.note(
            "replica",
            "this query goes to a replica, which may be behind by any number of commits",
            "every lag is searched",
        )
        if m.terms.implies(m.guard, replica):
            return proceed(replace(execute, as_of=AsOf.REPLICA))
        return _on_either(m, execute, replica, proceed)
