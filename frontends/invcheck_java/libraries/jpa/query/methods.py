"""The query methods that a repository declares, and the shapes in which any of its methods gives its results."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from invcheck_ir.expr import TRUE, Op
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    BOXES,
    NULL,
    ClassObject,
    Entries,
    Object,
    Single,
    Value,
    boolean,
    integer,
)
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.jpa.context import errors, flushing, removing
from invcheck_java.libraries.jpa.context.session import Session, detach
from invcheck_java.libraries.jpa.metamodel.mapping import Entity
from invcheck_java.libraries.jpa.metamodel.marks import Marks, Resolved, method_marks, resolve
from invcheck_java.libraries.jpa.query import running
from invcheck_java.libraries.jpa.query import syntax as jpql
from invcheck_java.libraries.jpa.query.derived import derive
from invcheck_java.libraries.jpa.query.named import named_graph, named_query
from invcheck_java.libraries.jpa.query.options import Options
from invcheck_java.libraries.jpa.query.paging import Page, Pageable, Sort
from invcheck_java.libraries.jpa.query.running import Query

_SETS = ("Set", "HashSet", "LinkedHashSet")
_MANY = (
    *_SETS,
    *[
        "List",
        "ArrayList",
        "LinkedList",
        "Collection",
        "Iterable",
        "Iterator",
        "Stream",
        "Streamable",
        "Page",
        "Slice",
        "Window",
    ],
)
_FUTURES = ("Future", "CompletableFuture", "CompletionStage")


@dataclass(frozen=True)
class MethodCall:
    session: Session
    entity: Entity
    interface: JavaClass
    method: Method | None  # None for an inherited method that the application does not declare again.
    arguments: Sequence[Value]

    @property
    def marks(self) -> Marks:
        return method_marks(self.method) if self.method else Marks((), self.interface)

    @property
    def result(self) -> Resolved | None:
        return resolve(self.method.declaration.result, self.method.owner, self.interface) if self.method else None

    @cached_property
    def options(self) -> Options:
        return self.options_over(Options())

    def options_over(self, usual: Options) -> Options:
        graph, lock = self.marks("EntityGraph"), self.marks("Lock").text("value")
        paths = [str(each) for each in graph.values("attributePaths")] or named_graph(
            self.entity.cls, graph.text("value")
        )
        options = replace(usual.locking(lock) if lock else usual, graph=tuple(paths))
        return options.with_hints(self.marks.repeated("QueryHint"))

    def query(self, statement: str | jpql.Statement, native: bool = False) -> Query:
        parameters = {f"?{at}": each for at, each in enumerate(self.arguments, 1)}
        for parameter, value in zip(
            self.method.declaration.parameters if self.method else (), self.arguments, strict=False
        ):
            name = Marks(parameter.modifiers.annotations, self.interface)("Param").text("value")
            parameters[f":{name or parameter.name}"] = value
        return Query(statement, self.interface, parameters, native, self.options)


def declared(call: MethodCall) -> Value:
    assert call.method
    assert call.result
    session, m, name, mark = (
        call.session,
        call.session.m,
        call.method.declaration.name,
        call.marks("Query", "NativeQuery"),
    )
    query = None
    if text := mark.text("value").replace("#{#entityName}", call.entity.name):
        query = call.query(text, mark.flag("nativeQuery", mark.name == "NativeQuery"))
    elif named := named_query(session.mappings, mark.text("name") or f"{call.entity.name}.{name}"):
        query = replace(call.query(named.statement, named.native), options=call.options_over(named.options))
    if mark.classes("queryRewriter"):
        m.gap(
            session.database.unreadable(
                "unsupported-query", f"the QueryRewriter of {call.method} is not modelled", None
            )
        )
    if query:
        return _modify(call, query) if call.marks("Modifying") else results(call, query, call.result)
    nullable = [m.terms.possible(m.guard, m.is_null(each)) for each in call.arguments]
    derived = None if call.marks("Procedure") else derive(session.mappings, call.entity, name, nullable)
    if not derived:
        return _underived(call, call.result)
    if derived.action in ("find", "count"):
        return results(call, call.query(derived.select), call.result)
    rows = running.rows(session, call.query(derived.select), "long" if derived.action == "exists" else call.entity.cls)
    found = m.terms.count(when for when, _ in rows)
    if derived.action == "exists":
        return boolean(m.terms.apply(Op.GT, found, ZERO))
    m.when(m.terms.apply(Op.GT, found, ZERO), partial(flushing.require_transaction, session))
    removing.remove_all(session, rows)
    if str(call.result.kind).lower() in ("int", "integer", "long", "void"):
        return integer(found, "int" if call.result.kind in ("int", "Integer") else "long")
    return shaped(m, rows, call.result)


def _underived(call: MethodCall, result: Resolved) -> Value:
    assert call.method
    session, name, writes = call.session, call.method.declaration.name, None
    if not call.marks("Procedure") and re.match("find|read|get|query|search|stream|count|exists", name):
        writes = frozenset[str]()
    elif not call.marks("Procedure") and re.match("delete|remove", name):
        writes = session.mappings.tables_written(call.entity.cls, cascading=True)
    error = session.database.unreadable("unsupported-query", f"no query can be derived from {call.method}", writes)
    if result.kind == "void":
        return session.m.gap(error)
    return shaped(session.m, running.unread_rows(session, error, _element(result).kind, not _is_many(result)), result)


def _modify(call: MethodCall, query: Query) -> Value:
    session, mark = call.session, call.marks("Modifying")
    if mark.flag("flushAutomatically", False):
        flushing.require_transaction(session)
        flushing.synchronize(session)
    count = running.update(session, query)
    if mark.flag("clearAutomatically", False):
        detach(session, None)
    return count


def results(call: MethodCall, query: Query, result: Resolved) -> Value:
    """Run a query with the order and the paging that the arguments ask for."""
    m = call.session.m

    def given(kind: type[Object]) -> Value:
        return next((each for each in call.arguments if any(isinstance(one, kind) for _, one in m.options(each))), NULL)

    def page(paging: Single) -> Value:
        pageable = paging if isinstance(paging, Pageable) else Pageable(ZERO, None)
        return m.each(pageable.sort if given(Sort) is NULL else given(Sort), partial(run, pageable))

    def run(pageable: Pageable, sort: Single) -> Value:
        order = (sort.keys if isinstance(sort, Sort) else None) or ()
        paged = replace(query, order=order, limit=pageable.size, offset=pageable.offset(m))
        wanted = next((each.named for each in call.arguments if isinstance(each, ClassObject)), _element(result).kind)
        rows = running.rows(call.session, paged, wanted, single=not _is_many(result))
        return shaped(m, rows, result, lambda: Page(rows, pageable, running.total(call.session, paged)))

    return m.each(given(Pageable), page)


def _is_many(result: Resolved) -> bool:
    if result.kind in ("Optional", *_FUTURES):
        return _is_many(result.argument(0))
    return result.kind in _MANY or (result.kind == "[]" and result.argument(0).kind not in ("Object", "byte"))


def _element(result: Resolved) -> Resolved:
    if result.kind in ("Optional", *_FUTURES):
        return _element(result.argument(0))
    return result.argument(0) if _is_many(result) else result


def shaped(m: Machine, rows: Entries, result: Resolved, page: Callable[[], Value] | None = None) -> Value:
    """Rows as the type that a method returns."""
    if result.kind in ("Optional", *_FUTURES):
        inner = shaped(m, rows, result.argument(0), page)
        return (
            Optional(inner)
            if result.kind == "Optional"
            else java.invoke_static(m, "CompletableFuture", "completedFuture", inner)
        )
    size = m.terms.count(when for when, _ in rows)
    if result.kind in ("Page", "Slice", "Window"):
        return page() if page else Page(rows, Pageable(ZERO, None), size)
    if not _is_many(result):
        errors.throw(m, "NonUniqueResultException", m.terms.apply(Op.GT, size, ONE))
        value = m.merge([*rows, (TRUE, NULL)])
        return java.as_scalar(m, value, result.kind) if result.kind in BOXES else value
    collection = Collection("LinkedHashSet" if result.kind in _SETS else "ArrayList", rows)
    conversion = {"Stream": "stream", "Iterator": "iterator", "[]": "toArray"}.get(str(result.kind))
    return java.invoke(m, collection, conversion) if conversion else collection
