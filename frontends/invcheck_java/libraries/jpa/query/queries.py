"""Runs a query: binds its parameters, flushes for it, and makes objects of its rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op, Select
from invcheck_ir.program import Execute, Origin
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.statements import Sql, outputs_of
from invcheck_ir.values import Type
from invcheck_ir.walk import tables_in
from invcheck_java.index.classes import JavaClass, Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array, Container
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    Entries,
    Instance,
    Object,
    Unknown,
    Value,
    integer,
    scalar_type,
    string,
)
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jpa.context import errors, paths
from invcheck_java.libraries.jpa.context.columns import attribute_values, from_column, key_of, to_column, to_term, typed
from invcheck_java.libraries.jpa.context.records import Record
from invcheck_java.libraries.jpa.context.session import Session
from invcheck_java.libraries.jpa.context.statements import NO_LOCK, Lock, Source, read_row
from invcheck_java.libraries.jpa.metamodel.mapping import Association, Basic, Embedded, Entity, columns_of
from invcheck_java.libraries.jpa.metamodel.reading import is_entity
from invcheck_java.libraries.jpa.query.jpql import Selected, Translation, translate
from invcheck_java.libraries.jpa.query.tokens import Among, Parameter, Piece, QueryError
from invcheck_java.syntax.tree import OBJECT

MODELS = Models()
_USUAL_KINDS = {
    Type.BOOL: "Boolean",
    Type.INT: "Number",
    Type.DECIMAL: "BigDecimal",
    Type.TEXT: "String",
    Type.DATE: "LocalDate",
    Type.TIME: "LocalTime",
    Type.TIMESTAMP: "LocalDateTime",
}
_SPEL_PATH = re.compile(r"[:?]#\{\s*(?:#(\w+)|\[(\d+)\])((?:\.\w+(?:\(\))?)*)\s*\}")


@dataclass(frozen=True)
class Query:
    text: str
    context: JavaClass  # Where the names in it are resolved.
    parameters: Mapping[str, Value] = field(default_factory=dict)  # By ":name" and by "?1".
    native: bool = False
    lock: Lock = NO_LOCK
    order: str = ""
    limit: Expr | None = None
    offset: Expr = ZERO
    fetched: tuple[str, ...] = ()  # The attributes of an entity graph.


class Projection(Object):
    """An interface whose getters give a row's values, or those of an entity."""

    def __init__(self, kind: JavaClass, values: Mapping[str, Value], entity: Value = NULL) -> None:
        self.kind, self.values, self.entity = kind, values, entity


class _Tuple(Object):
    kind = "Tuple"

    def __init__(self, items: Sequence[tuple[str, Value]]) -> None:
        self.items = items


@MODELS.method("Tuple", "get")
def _get_item(call: Call, row: _Tuple) -> Value:
    place = call.constant(0)
    found = (value for at, (label, value) in enumerate(row.items) if place == at or str(place).lower() == label.lower())
    value = next(found, None)
    call.m.fail("IllegalArgumentException", const(value is None))
    return value or NULL


def _as_map(items: Sequence[tuple[str, Value]]) -> Map:
    return Map("LinkedHashMap", [(TRUE, MapEntry(string(label), value)) for label, value in items])


def property_of(m: Machine, owner: Value, name: str) -> Value:
    def read(instance: Instance) -> Value:
        member = instance.cls.field(name)
        return (
            m.read(java.field_cell(m, instance, member))
            if member
            else java.invoke(m, instance, f"get{name[0].upper()}{name[1:]}")
        )

    return m.each_of(java.require(m, owner), Instance, read)


class Run:
    """One execution of a query."""

    def __init__(self, session: Session, query: Query) -> None:
        self._session, self._query = session, query
        self._m, self._terms, self._database = session.m, session.terms, session.database
        try:
            self._translation: Translation = translate(
                self._database, query.text, query.context, query.native, query.order
            )
            self._arguments: list[Expr] = []
            self._text = "".join(map(self._spell, self._translation.pieces))
        except QueryError as error:
            writes = frozenset[str]() if re.match(r"(?i)\s*(select|from)\b", query.text) else None
            problem = Diagnostic(
                "unsupported-query",
                f"this query is not modelled: it has {error}",
                self._m.span,
                "docs/jpa.md lists what is",
            )
            raise UnreadableError(problem, writes) from None

    # Parameters.

    def _spell(self, piece: Piece) -> str:
        if isinstance(piece, Parameter):
            return self._marks(self._bound(self._value(piece), piece.like))
        return self._among(piece) if isinstance(piece, Among) else piece

    def _marks(self, terms: Sequence[Expr]) -> str:
        self._arguments += terms
        return f"({', '.join('?' * len(terms))})" if len(terms) > 1 else "?"

    def _value(self, parameter: Parameter) -> Value:
        spel = _SPEL_PATH.fullmatch(parameter.name)
        name = (f":{spel[1]}" if spel[1] else f"?{int(spel[2]) + 1}") if spel else parameter.name
        if name not in self._query.parameters and "#{" in name:
            return self._m.local(name, lambda: Unknown(f"the expression {name[1:]}", self._m.span))
        if name not in self._query.parameters:
            raise QueryError(f"the parameter {name}, which is not bound")
        value = self._query.parameters[name]
        for step in spel[3].split(".")[1:] if spel else ():
            value = java.invoke(self._m, value, step[:-2]) if step.endswith("()") else property_of(self._m, value, step)
        return value

    def _bound(self, value: Value, like: Basic | Embedded | None) -> Sequence[Expr]:
        m = self._m
        if isinstance(like, Embedded):
            return list(attribute_values(self._database, like, value).values())
        for _, one in m.options(value):
            if isinstance(one, Instance) and is_entity(one.cls):
                return key_of(self._database, self._session.mappings.entity(one.cls), value)
            if isinstance(one, Container):
                return [self._terms.if_(m.is_null(value), to_term(m, NULL, Type.INT), ZERO)]  # As in `:ids IS NULL`.
            if like and like.converter and getattr(one, "kind", None) == like.kind:
                return [to_column(m, like, value)]
            if isinstance(one, Instance):
                raise QueryError("an object as a parameter")
        enum = any(isinstance(getattr(one, "kind", None), JavaClass) for _, one in m.options(value))
        ordinal = like.ordinal if like else self._query.native and enum
        term = to_term(m, value, None, like.kind if like else "String", ordinal)
        return [self._database.bound(like.column, term) if like and term.type is Type.BOOL else term]

    def _among(self, among: Among) -> str:
        """An element that is not there repeats one that is."""
        m, terms, value = self._m, self._terms, self._value(among.elements)
        several = any(isinstance(one, Container | Unknown) for _, one in m.options(value)) or value is NULL
        entries: list[tuple[Expr, Value]] = [] if several else [(TRUE, value)]
        m.when(
            terms.and_(const(several), terms.not_(m.is_null(value))), lambda: entries.extend(java.entries_of(m, value))
        )
        if not entries:
            return f"1 = {int(among.negated)}"
        entries = [(terms.and_(terms.not_(m.is_null(value)), when), each) for when, each in entries]
        some = terms.or_(*(when for when, _ in entries))
        guard = "" if terms.implies(m.guard, some) else f"{self._marks([some])} and "
        operand = "".join(map(self._spell, among.operand)).strip()
        padded = (m.merge([entry, *entries]) for entry in entries)
        marks = ", ".join(self._marks(self._bound(each, among.elements.like)) for each in padded)
        return f"{'not ' * among.negated}({guard}{operand} in ({marks}))"

    # Statements.

    def _execute(self, text: str, arguments: Sequence[Expr]) -> Execute:
        sql = self._database.prepare(text, arguments)
        self._flush_for(sql)
        return self._database.run(sql, arguments)

    def _flush_for(self, sql: Sql) -> None:
        tables = {self._m.environment.schema[each].sql_name for each in tables_in(sql.statement)}
        self._session.flush_for(None if self._query.native else tables)

    def update(self) -> Value:
        """It goes straight to the database. Managed objects keep their state."""
        self._session.require_transaction()
        return integer(self._execute(self._text, self._arguments).count)

    def total(self) -> Expr:
        """The number of rows without paging. The query is dropped if nothing uses that."""
        sql = self._database.prepare(self._text, self._arguments)
        return self._database.run(sql, self._arguments, optional=True).count

    def rows(self, wanted: Kind, single: bool = False) -> Entries:
        """With `single`, there is one entry at most, and a second result throws."""
        query, terms, text, arguments = self._query, self._terms, self._text, list(self._arguments)
        for word, number in (("limit", query.limit), ("offset", None if query.offset == ZERO else query.offset)):
            if number:
                known = getattr(number, "value", None)
                text += f" {word} {'?' if known is None else known}"
                arguments += [number] * (known is None)
        selected = self._translation.selected
        source = selected[0].source if len(selected) == 1 else None
        if query.lock.mode != "NONE":
            self._session.require_transaction()
            text += query.lock.clause(
                self._m.settings.dialect, source.alias if source and self._translation.outer else ""
            )
        done = self._execute(text, arguments)
        if not isinstance(done.sql.statement, Select) and not outputs_of(done.sql.statement):
            errors.throw(self._m, "HibernateException")
        present = [self._database.present(done, at) for at in range(done.width)]
        keys = (
            [[source.row(done, at)[c.place] for c in source.entity.key] for at in range(done.width)] if source else []
        )
        for at, key in enumerate(keys if self._translation.repeats else ()):
            present[at] = terms.and_(present[at], *(terms.not_(self._database.same(key, other)) for other in keys[:at]))
        if single:
            errors.throw(self._m, "NonUniqueResultException", terms.or_(*present[1:]))
            present = present[:1]
        siblings = {tuple(key) for key in keys}
        make = partial(self._object, done, wanted, siblings, len(self._session.records.content))
        return [(when, paths.when(self._m, when, partial(make, at))) for at, when in enumerate(present)]

    # Results.

    def _object(self, done: Execute, wanted: Kind, siblings: set[tuple[Expr, ...]], start: int, row: int) -> Value:
        m, session = self._m, self._session
        labels = [each.name for each in outputs_of(done.sql.statement)]
        if self._query.native and isinstance(wanted, JavaClass) and is_entity(wanted):
            return self._native_entity(session.mappings.entity(wanted), done, row, labels)
        selected = self._translation.selected or [Selected(label) for label in labels]
        source = selected[0].source if len(selected) == 1 and not selected[0].optional else None
        projects = isinstance(wanted, JavaClass) and not scalar_type(wanted)
        if source and isinstance(wanted, JavaClass) and wanted not in source.entity.cls.lineage:
            return _project(m, wanted, Session(m, session.mappings, None).entity(source, source.row(done, row)))
        if source:
            others = [r for at, r in enumerate(session.records.content) if at < start or r.key not in siblings]
            return self.with_fetched(session.entity(source, source.row(done, row), self._query.lock, candidates=others))
        columns = iter(range(len(labels)))
        if wanted in ("Map", "Tuple"):
            named = [(each.label, self._item(each, done, row, columns)) for each in selected]
            return _Tuple(named) if wanted == "Tuple" else _as_map(named)
        if len(selected) == 1 and (
            not projects or selected[0].constructed or selected[0].source or isinstance(selected[0].attribute, Embedded)
        ):
            return self._item(selected[0], done, row, columns, wanted)
        if isinstance(wanted, JavaClass) and wanted.kind == "interface":
            getters = {_key(each.declaration.name.removeprefix("get")): each for each in wanted.methods}
            kinds = {name: each.owner.resolve(each.declaration.result.name) for name, each in getters.items()}
            return Projection(
                wanted, {_key(e.label): self._item(e, done, row, columns, kinds.get(_key(e.label))) for e in selected}
            )
        if isinstance(wanted, JavaClass):
            return self._item(Selected(constructed=wanted, arguments=tuple(selected)), done, row, columns)
        return Array.of(m, OBJECT, None, [self._item(each, done, row, columns) for each in selected])

    def _item(
        self, item: Selected, done: Execute, row: int, columns: Iterator[int], wanted: Kind | None = None
    ) -> Value:
        m, session = self._m, self._session
        if cls := item.constructed:
            signatures = (each.declaration.parameters for each in cls.constructors)
            parameters = next((each for each in signatures if len(each) == len(item.arguments)), ())
            kinds = [cls.resolve(each.type.name) for each in parameters] or ["Object" for _ in item.arguments]
            return java.construct(
                m, cls, [self._item(e, done, row, columns, k) for e, k in zip(item.arguments, kinds, strict=True)]
            )
        mapped = item.source.columns if item.source else columns_of([item.attribute] if item.attribute else [])
        offset = min(next(columns) for _ in range(len(mapped) or 1))
        values = read_row(self._database, mapped, done, row, offset)
        if item.source:
            absent = self._terms.apply(Op.IS_NULL, done.cell(row, offset)) if item.optional else FALSE
            return m.when(absent, lambda: NULL, partial(session.entity, item.source, values, self._query.lock))
        if isinstance(item.attribute, Basic):
            return from_column(
                self._database, item.attribute, values[item.attribute.column.place], self._translation.outer
            )[0]
        if item.attribute:
            return session.value(item.attribute, values)
        term = done.cell(row, offset)
        kind = wanted if wanted and scalar_type(wanted) else _USUAL_KINDS[term.type]
        absent = self._terms.apply(Op.IS_NULL, term)
        return m.select(
            absent, NULL, typed(m, term, kind, FALSE, isinstance(kind, JavaClass) and term.type is Type.INT)
        )

    def _native_entity(self, entity: Entity, done: Execute, row: int, labels: Sequence[str]) -> Value:
        source = Source(self._database, entity, "e")
        errors.throw(self._m, "HibernateException", const(any(each.name not in labels for each in source.columns)))
        cast = self._terms.cast
        return self._session.entity(
            source, {c.place: cast(done.cell(row, labels.index(c.name)), c.type) for c in source.columns}
        )

    def with_fetched(self, value: Value) -> Value:
        session, names = self._session, {*self._query.fetched}

        def fetch(record: Record) -> None:
            for each in record.entity.attributes:
                if isinstance(each, Association) and (
                    each in self._translation.fetched or each.field.declaration.name in names
                ):
                    session.fetch(record, each)

        if names or self._translation.fetched:
            self._m.each(value, lambda one: session.by_object(one, fetch, lambda: None))
        return value


def _key(label: str) -> str:
    return label.lower().replace("_", "")


def _project(m: Machine, wanted: JavaClass, entity: Value) -> Value:
    """A class is built from the properties that its constructor's parameters name."""
    if wanted.kind == "interface":
        return Projection(wanted, {}, entity)
    parameters = max((each.declaration.parameters for each in wanted.constructors), key=len, default=())
    return java.construct(m, wanted, [property_of(m, entity, each.name) for each in parameters])


def projected(m: Machine, projection: Projection, getter: str) -> Value:
    name = re.sub("^(get|is)", "", getter)
    if projection.entity is NULL:
        return projection.values.get(_key(name), NULL)
    return property_of(m, projection.entity, name[0].lower() + name[1:])


def any_rows(session: Session, entity: Entity, label: str) -> Entries:
    """The result of a query whose conditions are not read: any of the entity's rows."""
    m = session.m
    rows = Run(session, Query(f"from {entity.cls.qualified} e", entity.cls)).rows(entity.cls)
    m.unknowns.setdefault(label, m.span)
    return [(m.terms.and_(when, m.choose(Type.BOOL, Origin.UNKNOWN, label, TRUE)), each) for when, each in rows]


def unread_rows(session: Session, error: UnreadableError, wanted: Kind) -> Entries:
    """Record a query as a gap. What the code then does to its entities belongs to the footprint."""
    m = session.m
    if isinstance(wanted, JavaClass) and is_entity(wanted):
        m.gap(error)
        return any_rows(session, session.mappings.entity(wanted), "a query that was not read")
    may_be_entity = wanted in ("Object", "[]", "Tuple")
    unknown = m.gap(UnreadableError(error.problem) if may_be_entity else error)
    return [(m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, unknown.label, TRUE)), unknown)]
