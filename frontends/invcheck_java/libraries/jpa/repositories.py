"""Spring Data JPA repositories: the methods that they inherit, and those that are declared as queries."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java, overloads
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    BOXES,
    NULL,
    ClassObject,
    Entries,
    Instance,
    Object,
    Single,
    Value,
    boolean,
    integer,
    scalar_type,
)
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.jpa import events
from invcheck_java.libraries.jpa.context import errors
from invcheck_java.libraries.jpa.context.columns import as_instance, key_from_id, key_of
from invcheck_java.libraries.jpa.context.session import Session, named_query, with_session
from invcheck_java.libraries.jpa.context.statements import Lock
from invcheck_java.libraries.jpa.metamodel.mapping import Entity
from invcheck_java.libraries.jpa.metamodel.marks import Marks, Resolved, method_marks, resolve, supertype
from invcheck_java.libraries.jpa.metamodel.reading import is_entity
from invcheck_java.libraries.jpa.query.derived import derive
from invcheck_java.libraries.jpa.query.paging import Page, Pageable, Sort
from invcheck_java.libraries.jpa.query.queries import Query, Run, any_rows, unread_rows
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.tx import demarcation
from invcheck_java.libraries.spring.tx.transactions import Definition, transactional

_BASES = re.compile(r"(List)?(Crud|PagingAndSorting)Repository|(Base)?JpaRepository|Repository")
_WRITES = re.compile(r"save(All)?(AndFlush)?|flush|delete(All)?(ById)?(InBatch)?")
_PUBLISHES = re.compile(r"save\w*|delete(All)?(InBatch)?")
_READS = re.compile(r"find(All)?(ById)?|findOne|exists(ById)?|count|get(One|ById|ReferenceById)")
_MANY = (
    "List",
    "ArrayList",
    "LinkedList",
    "Collection",
    "Iterable",
    "Set",
    "HashSet",
    "Stream",
    "Streamable",
    "Page",
    "Slice",
)
_UNMODELLED_RESULTS = ("[]", "Future", "CompletableFuture", "Window", "Iterator")


class Repository(Object):
    reaches_database = True

    def __init__(self, interface: JavaClass, stored: JavaClass) -> None:
        self.kind = self.interface = interface
        self.stored = stored


def repository_of(kind: Kind) -> Repository | None:
    if not isinstance(kind, JavaClass) or kind.kind != "interface":
        return None
    base = supertype(kind, lambda each: isinstance(each, str) and bool(_BASES.fullmatch(each)))
    stored = base.argument(0).kind if base else None
    return Repository(kind, stored) if isinstance(stored, JavaClass) and is_entity(stored) else None


def invoke(m: Machine, repository: Repository, name: str, arguments: Sequence[Value]) -> Value | None:
    """None for a method that is not modelled."""
    interface = repository.interface
    method = overloads.pick(m, interface.methods_named(name), arguments, ())
    if method and (fragment := _fragment(m, interface, method)):
        return java.invoke(m, beans.bean(m, fragment), name, *arguments)
    inherited = bool(_WRITES.fullmatch(name) or _READS.fullmatch(name)) and not (
        method and method_marks(method)("Query")
    )
    if not inherited and not method:
        return None
    if inherited and _has_own_base(m, name):
        m.unreadable(f"{name}() may be that of a repositoryBaseClass, which is not modelled", "use a fragment")

    def run(session: Session) -> Value | None:
        given = [_as_declared(m, method, at, each) for at, each in enumerate(arguments)]
        call = _Call(session, session.mappings.entity(repository.stored), interface, method, given)
        result = call.inherited(name) if inherited else call.declared()
        if arguments and _PUBLISHES.fullmatch(name):
            events.publish_from(m, arguments[0])
        return result

    # Declared queries have no transaction unless they ask for one.
    usual = Definition(read_only=not _WRITES.fullmatch(name)) if inherited else None
    definition = (demarcation.declared(m, method) if method else None) or usual
    action = partial(with_session, m, run)
    return transactional(m, definition, action) if definition else errors.dooming(m, action)


def _has_own_base(m: Machine, name: str) -> bool:
    bases = beans.running(m).mentioning(r"\bextends\s+SimpleJpaRepository\b")
    return any(method.declaration.body for cls in bases for method in cls.methods_named(name))


def _as_declared(m: Machine, method: Method | None, position: int, argument: Value) -> Value:
    """An unknown that says how to page must not be passed over."""
    parameters = method.declaration.parameters[position:] if method else ()
    paging = method and parameters and parameters[0].type.simple in ("Pageable", "Limit")
    return java.coerce(m, argument, parameters[0].type, method.owner) if method and paging else argument


def _fragment(m: Machine, interface: JavaClass, method: Method) -> JavaClass | None:
    """The class that implements a custom method."""
    names = "|".join(f"{each.name}Impl" for each in interface.lineage)
    found = m.environment.classes.mentioning(rf"\bclass\s+({names})\b")
    own = (cls for cls in found if re.fullmatch(names, cls.name) and cls.service == interface.service)
    return next(
        (cls for cls in own if any(e.declaration.body for e in cls.methods_named(method.declaration.name))), None
    )


class _Call:
    def __init__(
        self, session: Session, entity: Entity, interface: JavaClass, method: Method | None, arguments: Sequence[Value]
    ) -> None:
        self._m, self._session, self._entity = session.m, session, entity
        self._interface, self._method, self._arguments = interface, method, arguments
        self._marks = method_marks(method) if method else Marks((), interface)
        self._lock = Lock(self._marks("Lock").text("value") or "NONE")
        for hint in self._marks.repeated("QueryHint"):
            self._lock = self._lock.hinted(hint.text("name"), hint.text("value"))

    # What SimpleJpaRepository implements.

    def inherited(self, name: str) -> Value | None:
        m, session, arguments = self._m, self._session, self._arguments
        errors.throw(m, "IllegalArgumentException", m.is_null(arguments[0]) if arguments else FALSE)
        first = arguments[0] if arguments else NULL
        if name.startswith("save") or name == "flush":
            saved = self._save_all(first) if "All" in name else self._save(first)
            if name.lower().endswith("flush"):
                session.synchronize()
            return saved
        if name.startswith("delete"):
            self._delete_as(name)
            return None
        if name == "findById":
            found = session.find(self._entity, key_from_id(session.database, self._entity, first), self._lock)
            return self._shaped([(TRUE, self._query_of("").with_fetched(found))], Resolved("Optional"))
        if name.startswith("get"):
            return session.reference(self._entity, key_from_id(session.database, self._entity, first))
        if name == "existsById":
            key = key_from_id(session.database, self._entity, first)
            session.flush_for(self._entity.tables)
            return boolean(session.exists(self._entity, key))
        if name == "findAllById":
            return self._results(self._query(f"{self._from} where e.id in ?1"), Resolved("List"))
        paged = any(isinstance(one, Pageable) for each in arguments for _, one in m.options(each))
        result = Resolved("Optional" if name == "findOne" else "Page" if paged else "List")
        if first is NULL or any(isinstance(one, Pageable | Sort) for _, one in m.options(first)):
            return (
                self._results(self._query(f"select count(e) {self._from}"), Resolved("long"))
                if name == "count"
                else self._results(self._query(self._from), result)
            )
        rows = any_rows(session, self._entity, f"whether a row meets the criteria of {name}()")
        if name in ("count", "exists"):
            size = m.terms.count(when for when, _ in rows)
            return integer(size, "long") if name == "count" else boolean(m.terms.apply(Op.GT, size, ZERO))
        return self._shaped(rows, result)

    @property
    def _from(self) -> str:
        return f"from {self._entity.cls.qualified} e"

    def _query_of(self, condition: str) -> Run:
        return Run(self._session, self._query(self._from + condition))

    def _save_all(self, entities: Value) -> Value:
        m = self._m
        return Collection(
            "ArrayList",
            [(when, m.when(when, partial(self._save, each))) for when, each in java.entries_of(m, entities)],
        )

    def _save(self, value: Value) -> Value:
        m, session = self._m, self._session

        def persist(one: Instance) -> Value:
            session.persist(one)
            return one

        def save(one: Instance) -> Value:
            return m.when(self._is_new(one), partial(persist, one), partial(session.merge, one))

        saved = m.each_of(as_instance(m, value, self._entity.cls), Instance, save)
        session.note_saved(saved)
        return saved

    def _is_new(self, instance: Instance) -> Expr:
        m, entity = self._m, self._session.mappings.entity(instance.cls)
        if "Persistable" in instance.cls.library_supertypes:
            return java.as_condition(m, java.invoke(m, instance, "isNew"))
        if entity.version and entity.version.kind not in BOXES:
            return m.is_null(m.read(java.field_cell(m, instance, entity.version.field)))
        return self._session.lacks_key(entity, instance)

    def _delete_as(self, name: str) -> None:
        m, session = self._m, self._session
        if name.endswith("InBatch"):
            condition = f" where {'e.id' if 'ById' in name else 'e'} in ?1" if self._arguments else ""
            Run(session, self._query(f"delete {self._from}{condition}")).update()
        elif not self._arguments:
            java.iterate(m, self._results(self._query(self._from), Resolved("List")), session.remove)
        else:
            delete = self._delete_by_id if name.endswith("ById") else self._delete
            java.iterate(
                m,
                self._arguments[0] if "All" in name else Collection("ArrayList", [(TRUE, self._arguments[0])]),
                delete,
            )

    def _delete_by_id(self, identifier: Value) -> None:
        session = self._session
        found = session.find(self._entity, key_from_id(session.database, self._entity, identifier))
        if session.mappings.settings(self._entity.cls).strict_delete:
            errors.throw(self._m, "NoResultException", self._m.is_null(found))
        session.remove(found)

    def _delete(self, value: Value) -> None:
        """An entity that is new, or whose row is gone, is passed over."""
        m, session = self._m, self._session

        def detached(one: Instance) -> None:
            found = session.find(self._entity, key_of(session.database, self._entity, one))
            m.when(m.terms.not_(m.is_null(found)), lambda: session.remove(session.merge(one)))

        def delete(one: Single) -> None:
            if not isinstance(one, Instance):
                m.unreadable("deleting by a Specification is not modelled", "find the entities, and delete those")
            remove = partial(session.by_object, one, lambda _: session.remove(one), partial(detached, one))
            m.when(m.terms.not_(self._is_new(one)), remove)

        m.each(java.require(m, as_instance(m, value, self._entity.cls)), delete)

    # Declared queries.

    def declared(self) -> Value:
        m, method = self._m, self._method
        assert method
        result = resolve(method.declaration.result, method.owner, self._interface)
        try:
            if result.kind in _UNMODELLED_RESULTS and result.argument(0).kind not in ("Object", "byte"):
                message = f"{method} returns its rows as an array, a future or a window, which is not modelled"
                raise UnreadableError(Diagnostic("unsupported-query", message, m.span, "return a List"), frozenset())
            return self._declared(method, result)
        except UnreadableError as error:
            wanted = (result.argument(0) if result.arguments else result).kind
            if scalar_type(wanted) or wanted == "void":
                return m.gap(error)
            return self._shaped(unread_rows(self._session, error, wanted), result)

    def _declared(self, method: Method, result: Resolved) -> Value:
        m, session, name, mark = self._m, self._session, method.declaration.name, self._marks("Query", "NativeQuery")
        text, native = mark.text("value"), mark.flag("nativeQuery", mark.name == "NativeQuery")
        if not text:
            text, native = named_query(m, mark.text("name") or f"{self._entity.name}.{name}") or ("", False)
        if text:
            query = self._query(text.replace("#{#entityName}", self._entity.name), native)
            return self._modify(query) if self._marks("Modifying") else self._results(query, result)
        nullable = [m.terms.possible(m.guard, m.is_null(each)) for each in self._arguments]
        derived = None if self._marks("Procedure") else derive(session.mappings, self._entity, name, nullable)
        if not derived:
            problem = Diagnostic(
                "unsupported-query", f"no query can be derived from {method}", m.span, "give it a @Query"
            )
            raise UnreadableError(
                problem,
                frozenset() if re.match("find|get|count|exists", name) and not self._marks("Procedure") else None,
            )
        query = replace(self._query(derived.jpql), limit=const(derived.limit) if derived.limit else None)
        if derived.action in ("find", "count"):
            return self._results(query, result)
        rows = Run(session, query).rows("Object")
        found = m.terms.count(when for when, _ in rows)
        if derived.action == "exists":
            return boolean(m.terms.apply(Op.GT, found, ZERO))
        m.when(m.terms.apply(Op.GT, found, ZERO), session.require_transaction)
        java.iterate(m, Collection("ArrayList", rows), session.remove)
        counted = str(result.kind).lower() in ("int", "integer", "long", "void")
        return (
            integer(found, "int" if result.kind in ("int", "Integer") else "long")
            if counted
            else self._shaped(rows, result)
        )

    def _modify(self, query: Query) -> Value:
        mark = self._marks("Modifying")
        if mark.flag("flushAutomatically", False):
            self._session.require_transaction()
            self._session.synchronize()
        count = Run(self._session, query).update()
        if mark.flag("clearAutomatically", False):
            self._session.clear()
        return count

    def _query(self, text: str, native: bool = False) -> Query:
        parameters = {f"?{at}": each for at, each in enumerate(self._arguments, 1)}
        for parameter, value in zip(
            self._method.declaration.parameters if self._method else (), self._arguments, strict=False
        ):
            name = Marks(parameter.modifiers.annotations, self._interface)("Param").text("value")
            parameters[f":{name or parameter.name}"] = value
        graph = tuple(str(each).partition(".")[0] for each in self._marks("EntityGraph").values("attributePaths"))
        return Query(text, self._interface, parameters, native, self._lock, fetched=graph)

    def _results(self, query: Query, result: Resolved) -> Value:
        m = self._m

        def given(kind: type[Object]) -> Value:
            found = (each for each in self._arguments if any(isinstance(one, kind) for _, one in m.options(each)))
            return next(found, NULL)

        def page(paging: Single) -> Value:
            pageable = paging if isinstance(paging, Pageable) else Pageable(ZERO, None)
            sort = pageable.sort if given(Sort) is NULL else given(Sort)
            return m.each(sort, partial(self._page, query, result, pageable))

        return m.each(given(Pageable), page)

    def _page(self, query: Query, result: Resolved, pageable: Pageable, sort: Single) -> Value:
        m = self._m
        order = ", ".join(
            f"{name}{' desc' * down}" for name, down in (sort.keys if isinstance(sort, Sort) else None) or ()
        )
        run = Run(
            self._session, replace(query, order=order, limit=query.limit or pageable.size, offset=pageable.offset(m))
        )
        element = result.argument(0) if result.kind in (*_MANY, "Optional") else result
        chosen = next((each.named for each in self._arguments if isinstance(each, ClassObject)), element.kind)
        rows = run.rows(chosen, single=result.kind not in _MANY)
        return Page(rows, pageable, run.total()) if result.kind in ("Page", "Slice") else self._shaped(rows, result)

    def _shaped(self, rows: Entries, result: Resolved) -> Value:
        m = self._m
        if result.kind in ("Page", "Slice"):
            return Page(rows, Pageable(ZERO, None), m.terms.count(when for when, _ in rows))
        if result.kind in _MANY:
            collection = Collection("LinkedHashSet" if result.kind in ("Set", "HashSet") else "ArrayList", rows)
            return java.invoke(m, collection, "stream") if result.kind == "Stream" else collection
        errors.throw(m, "NonUniqueResultException", m.terms.apply(Op.GT, m.terms.count(when for when, _ in rows), ONE))
        value = self._session.first(rows)
        return (
            Optional(value)
            if result.kind == "Optional"
            else java.as_scalar(m, value, result.kind)
            if result.kind in BOXES
            else value
        )
