"""`EntityManager` and its queries."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import Expr
from invcheck_ir.source import UnreadableError
from invcheck_java.index.classes import JavaClass, Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    ClassObject,
    Entries,
    Object,
    Scalar,
    Single,
    Unknown,
    Value,
    boolean,
)
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jpa.context import errors
from invcheck_java.libraries.jpa.context.columns import key_from_id
from invcheck_java.libraries.jpa.context.records import Loaded
from invcheck_java.libraries.jpa.context.session import Session, named_query, with_session
from invcheck_java.libraries.jpa.context.statements import NO_LOCK, Lock
from invcheck_java.libraries.jpa.metamodel.marks import class_marks
from invcheck_java.libraries.jpa.metamodel.reading import is_entity
from invcheck_java.libraries.jpa.query.criteria import CriteriaQuery
from invcheck_java.libraries.jpa.query.queries import Query, Run, any_rows, unread_rows
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_MODES = "NONE READ WRITE OPTIMISTIC OPTIMISTIC_FORCE_INCREMENT PESSIMISTIC_READ PESSIMISTIC_WRITE"
MODELS.constants |= {
    ("LockModeType", name): Scalar(const(name), "LockModeType")
    for name in (*_MODES.split(), "PESSIMISTIC_FORCE_INCREMENT")
}
MODELS.extends("Query", "TypedQuery")


class _Manager(Object):
    kind = "EntityManager"
    reaches_database = True


class _Prepared(Object):
    """A query with what has been set on it so far. One of the Criteria API has no text."""

    def __init__(self, query: Query) -> None:
        self.query = query


class _Query(Object):
    kind = "TypedQuery"
    reaches_database = True

    def __init__(self, prepared: Value, result: Kind) -> None:
        self.prepared, self.result = Cell(prepared), result


@MODELS.provider("EntityManager")
def _provide(m: Machine) -> Value:
    return _Manager()


def _in_session(m: Machine, action: Callable[[Session], Value | None]) -> Value:
    """Spring translates the exceptions only for a @Repository."""
    run = partial(errors.dooming, m, partial(with_session, m, action))
    caught_here = not class_marks(m.context)("Repository")
    return errors.untranslated(m, run) if caught_here else run()


def _lock(call: Call) -> Lock:
    modes = (each for each in call.arguments if isinstance(each, Scalar) and each.kind == "LockModeType")
    lock = next((Lock(call.known(each.term)) for each in modes), NO_LOCK)
    for _, hint in call[-1].held.content if call.arguments and isinstance(call[-1], Map) else ():
        lock = _hinted(lock, java.invoke(call.m, hint, "getKey"), java.invoke(call.m, hint, "getValue"))
    return lock


def _hinted(lock: Lock, *hint: Value) -> Lock:
    """A constant without source goes by its name."""
    return lock.hinted(*(str(getattr(each, "constant", getattr(each, "label", ""))) for each in hint))


@MODELS.static("Hibernate", "initialize unproxy/1")
def _initialize(call: Call) -> Value:
    def load(one: Single) -> None:
        if isinstance(one, Collection):
            java.entries_of(call.m, one)
        elif isinstance(one, Loaded):
            for field in one.cls.instance_fields[-1:]:
                one.on_access(field)

    call.m.each(call[0], load)
    return call[0]


@MODELS.method("EntityManager", "find getReference/2")
def _find(call: Call, manager: Object) -> Value:
    named, lock = call[0].named if isinstance(call[0], ClassObject) else None, _lock(call)
    if not isinstance(named, JavaClass):
        raise UnmodelledError

    def find(session: Session) -> Value:
        entity = session.mappings.entity(named)
        errors.throw(call.m, "IllegalArgumentException", call.m.is_null(call[1]))
        if lock.mode != "NONE":
            session.require_transaction()
        key = key_from_id(session.database, entity, call[1])
        return session.find(entity, key, lock) if call.name == "find" else session.reference(entity, key)

    return _in_session(call.m, find)


@MODELS.method("EntityManager", "persist merge remove refresh lock flush")
def _change(call: Call, manager: Object) -> Value:
    lock = _lock(call)

    def change(session: Session) -> Value | None:
        session.require_transaction()
        unmanaged = partial(errors.throw, call.m, "IllegalArgumentException")
        actions: dict[str, Callable[[Value], Value | None]] = {
            "persist": session.persist,
            "merge": session.merge,
            "remove": session.remove,
            "refresh": partial(session.refresh, lock=lock),
            "lock": lambda value: call.m.each(
                value, lambda one: session.by_object(one, partial(session.lock, lock=lock), unmanaged)
            ),
            "flush": lambda _: session.synchronize(),
        }
        return actions[call.name](call[0] if call.arguments else NULL)

    return _in_session(call.m, change)


@MODELS.method("EntityManager", "detach clear contains")
def _membership(call: Call, manager: Object) -> Value:
    if call.name == "contains":
        return _in_session(call.m, lambda session: boolean(session.is_managed(call[0])))
    return _in_session(call.m, lambda session: session.detach(call[0]) if call.arguments else session.clear())


@MODELS.method("EntityManager", "createQuery createNativeQuery createNamedQuery")
def _create(call: Call, manager: Object) -> Value:
    m = call.m
    if isinstance(call[0], CriteriaQuery):
        return _Query(_Prepared(Query("", m.context)), call[0].result)
    texts = m.cases(call[0].term) if isinstance(call[0], Scalar) else None
    if not texts:
        m.unreadable(
            "the text of this query is not known until run time", "use constant JPQL with parameters", "dynamic-sql"
        )
    queries: list[tuple[Expr, Value]] = []
    for when, text in texts:
        found = named_query(m, text) if call.name == "createNamedQuery" else (text, call.name == "createNativeQuery")
        if not found:
            raise UnmodelledError
        queries.append((when, _Prepared(Query(found[0], m.context, native=found[1]))))
    return _Query(m.merge(queries), call[-1].named if isinstance(call[-1], ClassObject) else "Object")


@MODELS.method("Query", "setParameter setMaxResults setFirstResult setLockMode setHint")
def _set(call: Call, query: _Query) -> Value:
    def changed(old: Query) -> Query:
        if call.name == "setHint":
            return replace(old, lock=_hinted(old.lock, *call.arguments))
        if call.name == "setParameter" and old.text:
            name = call.constant(0)
            return replace(
                old, parameters={**old.parameters, f"{':' if isinstance(name, str) else '?'}{name}": call[1]}
            )
        if call.name == "setLockMode":
            return replace(old, lock=replace(old.lock, mode=_lock(call).mode))
        if call.name == "setParameter":
            return old
        return (
            replace(old, limit=call.number(0)) if call.name == "setMaxResults" else replace(old, offset=call.number(0))
        )

    m = call.m
    m.write(query.prepared, m.each_of(m.read(query.prepared), _Prepared, lambda one: _Prepared(changed(one.query))))
    return query


@MODELS.method("Query", "executeUpdate getResultList getResultStream getSingleResult getSingleResultOrNull")
def _run(call: Call, query: _Query) -> Value:
    m = call.m

    def run(prepared: _Prepared, session: Session) -> Value:
        if call.name == "executeUpdate":
            return Run(session, prepared.query).update()
        try:
            rows = _rows(session, prepared.query, query.result, "Single" in call.name)
        except UnreadableError as error:
            rows = unread_rows(session, error, query.result)
        if call.name == "getSingleResult":
            errors.throw(m, "NoResultException", m.terms.not_(m.terms.or_(*(when for when, _ in rows))))
        if "Single" in call.name:
            return session.first(rows)
        return (
            java.invoke(m, Collection("ArrayList", rows), "stream")
            if "Stream" in call.name
            else Collection("ArrayList", rows)
        )

    return m.each_of(m.read(query.prepared), _Prepared, lambda one: _in_session(m, partial(run, one)))


def _rows(session: Session, query: Query, wanted: Kind, single: bool) -> Entries:
    if query.text:
        return Run(session, query).rows(wanted, single)
    m, label = session.m, "whether a row meets the criteria of a CriteriaQuery"
    if isinstance(wanted, JavaClass) and is_entity(wanted):
        return any_rows(session, session.mappings.entity(wanted), label)
    element = TypeName(wanted.qualified if isinstance(wanted, JavaClass) else wanted)
    results = Unknown("the result of a CriteriaQuery", m.span, nullable=False)
    if wanted in ("Object", "Tuple"):
        m.unreadable("a CriteriaQuery without a class for its rows is not modelled", "pass one to createQuery")
    return java.entries_of(m, java.coerce(m, results, TypeName("List", (element,)), m.context))
