"""`persist`, `merge`, `remove`, `detach` and `refresh`, with their cascades."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import BOXES, NULL, Cell, Instance, Single, Slot, Unknown, Value
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jpa.context import errors, paths
from invcheck_java.libraries.jpa.context.callbacks import call_back, clock
from invcheck_java.libraries.jpa.context.columns import Values, as_instance, key_of, to_column, values_of
from invcheck_java.libraries.jpa.context.records import Deferred, LazyCollection, Loaded, Record, cell_of
from invcheck_java.libraries.jpa.context.statements import NO_LOCK, Lock
from invcheck_java.libraries.jpa.context.writing import Writer
from invcheck_java.libraries.jpa.metamodel.mapping import (
    Association,
    Attribute,
    Basic,
    Column,
    Embedded,
    Entity,
    Generation,
    Holding,
    Linked,
    ToOne,
    Unmapped,
    named,
)
from invcheck_java.libraries.jpa.metamodel.reading import Mappings, is_entity
from invcheck_java.libraries.spring.tx.transactions import Transaction

_Copies = dict[Instance, Value]  # The managed object that stands for each one being merged.
_NOTHING: Mapping[Column, Expr] = {}


class Lifecycle(Writer, ABC):
    def __init__(self, m: Machine, mappings: Mappings, ends_with: Transaction | None) -> None:
        super().__init__(m, mappings, ends_with)
        self.removals = Slot[tuple[tuple[Expr, Record], ...]](())  # In the order of their DELETEs.
        self.rollbacks = Slot[tuple[tuple[Expr, Sequence[Record]], ...]](())  # Each with what it detaches.
        self._visiting: list[Instance] = []

    def each_entity(self, value: Value, action: Callable[[Entity, Instance], Value | None]) -> Value:
        """Run an action on whichever entity a value is, unless a cascade has come back to it."""

        def run(one: Single) -> Value | None:
            if isinstance(one, Unknown) and not one.excused:
                message = f"the entity that this writes is not known: it comes from {one.label}"
                raise UnreadableError(Diagnostic("unknown-entity", message, self.m.span, "give it a declared type"))
            if not isinstance(one, Instance) or one in self._visiting:
                return one
            errors.throw(self.m, "IllegalArgumentException", const(not is_entity(one.cls)))
            with self._visit(one):
                return action(self.mappings.entity(one.cls), one)

        return paths.contained(self.m, partial(self.m.each, value, run))

    @contextmanager
    def _visit(self, instance: Instance) -> Iterator[None]:
        self._visiting.append(instance)
        try:
            yield
        finally:
            self._visiting.pop()

    def _cascade(
        self, instance: Instance, attributes: Sequence[Association], action: Callable[[Value], Value | None]
    ) -> None:
        for attribute in attributes:
            for present, element in self.elements(attribute, self.read(instance, attribute)):
                paths.when(self.m, present, partial(action, element))

    def lacks_key(self, entity: Entity, instance: Instance) -> Expr:
        """Whether its id is null, or 0 where it is a primitive."""
        part = entity.id[0]
        if entity.id_class or not isinstance(part, Basic | Embedded):
            return self.terms.and_(
                *(self.terms.apply(Op.IS_NULL, each) for each in key_of(self.database, entity, instance))
            )
        value = self.m.read(cell_of(self.m, instance, part.field))
        if isinstance(part, Basic) and part.kind in BOXES:
            return self.terms.apply(Op.EQ, to_column(self.m, part, value), ZERO)
        return self.m.is_null(value)

    # Persist.

    def persist(self, value: Value, held_by: Mapping[Column, Expr] = _NOTHING, cascaded: bool = False) -> None:
        def again(record: Record) -> None:
            record.removed.set(self.m, FALSE)
            if not cascaded:  # Otherwise the flush comes to it in its turn.
                self.m.when(record.loaded.content, partial(self.persist_associated, record))

        def new(entity: Entity, instance: Instance) -> None:
            if entity.generation is not Generation.ASSIGNED:
                errors.throw(self.m, "PersistenceException", self.terms.not_(self.lacks_key(entity, instance)))
            self._persist_targets(entity, instance)
            self.persist_associated(self._save(entity, instance, held_by))

        self.each_entity(value, lambda entity, one: self.by_object(one, again, partial(new, entity, one)))

    def _persist_targets(self, entity: Entity, instance: Instance) -> None:
        self._cascade(instance, _cascading(entity, "PERSIST", ToOne), partial(self.persist, cascaded=True))

    def persist_associated(self, record: Record) -> None:
        self._persist_targets(record.entity, record.instance)
        for attribute in _cascading(record.entity, "PERSIST", Linked):
            persist = partial(self.persist, held_by=_held_by(record.key, attribute), cascaded=True)
            self._cascade(record.instance, [attribute], persist)

    def _save(self, entity: Entity, instance: Instance, held_by: Mapping[Column, Expr], own: bool = False) -> Record:
        """Make a new object managed. Only an IDENTITY key needs its INSERT at once."""
        m, database = self.m, self.database
        call_back(database, entity, instance, "PrePersist")
        if version := entity.version:
            given = to_column(m, version, self.read(instance, version))
            first = ZERO if given.type is Type.INT else clock(m, "@Version")
            self.assign(instance, version, self.terms.apply(Op.COALESCE, given, first))
        self._take_mapped_key(entity, instance)
        for each in entity.attributes:
            if isinstance(each, Unmapped) and each.reason != "@Formula":
                m.when(self._has_content(m.read(cell_of(m, instance, each.field))), partial(self.refuse, each))
        values, part = values_of(database, instance, entity.attributes), entity.id[0]
        dangling, key = (
            self.unsaved_reference(entity, instance, values),
            self._new_key(entity, instance, values | dict(held_by)),
        )
        if entity.generation is not Generation.ASSIGNED and isinstance(part, Basic):
            self.assign(instance, part, key[0])
        record = self.add(entity, instance, key, own)
        record.held_by = dict(held_by)
        record.loaded.set(m, TRUE)
        record.new.set(m, TRUE)
        record.dangling.set(m, dangling)
        record.remember((column.place, term) for column, term in values.items())
        for each in entity.attributes:
            if isinstance(each, ToOne) and each.removes_orphans:
                record.relink(each, self.current_links(record, each))
        if entity.generation is Generation.IDENTITY:
            call_back(database, entity, instance, "PostPersist")
        else:
            record.uninserted.set(m, TRUE)
        return record

    def _has_content(self, value: Value) -> Expr:
        def test(one: Single) -> Expr:
            if isinstance(one, Collection):
                return self.terms.apply(Op.NE, one.size(self.m), ZERO)
            return const(one is not NULL)

        return self.m.holds(value, test)

    def _new_key(self, entity: Entity, instance: Instance, values: Values) -> Sequence[Expr]:
        m, terms = self.m, self.terms
        if entity.generation is Generation.IDENTITY:
            self.insert_all()
            return self.insert(entity, instance, None, values)
        if entity.generation is Generation.EARLY:
            return [m.choose(entity.key[0].type, Origin.FRESH, f"the new {entity.table}.{entity.key[0].name}")]
        key = key_of(self.database, entity, instance)
        if isinstance(entity.id[0], Basic) and len(key) == 1:
            errors.throw(m, "HibernateException", m.is_null(self.read(instance, entity.id[0])))

        def clash(other: Record) -> None:
            errors.throw(m, "EntityExistsException", terms.not_(other.removed.content))
            self.synchronize()  # The DELETE must come before the INSERT.

        self.by_key(entity, key, clash, lambda: None)
        return key

    def _take_mapped_key(self, entity: Entity, instance: Instance) -> None:
        """With @MapsId, the key is that of the entity referred to."""
        m, part = self.m, entity.id[0]
        for each in entity.attributes:
            if not isinstance(each, ToOne) or each.maps_id is None:
                continue
            key = key_of(self.database, self.target(each), self.read(instance, each))
            inner = named(part.attributes, each.maps_id) if isinstance(part, Embedded) else part
            holder = (
                java.require(m, m.read(cell_of(m, instance, part.field))) if isinstance(part, Embedded) else instance
            )
            if isinstance(inner, Basic):
                m.each_of(holder, Instance, partial(self.assign, attribute=inner, term=key[0]))

    def insert_all(self) -> None:
        for record in self.records.content:
            pending = self.terms.and_(record.managed.content, record.uninserted.content)
            paths.when(self.m, pending, partial(self.insert_pending, record))

    @abstractmethod
    def synchronize(self) -> None: ...

    # Merge.

    def merge(self, value: Value, copies: _Copies | None = None, held_by: Mapping[Column, Expr] = _NOTHING) -> Value:
        """The managed object that now has the state of this one."""
        known = copies or {}

        def merge(one: Single) -> Value:
            if isinstance(one, Instance) and one in known:
                return known[one]
            return self.each_entity(one, partial(self._merge, known, held_by))

        return self.m.each(value, merge)

    def _merge(self, copies: _Copies, held_by: Mapping[Column, Expr], entity: Entity, instance: Instance) -> Value:
        m = self.m

        def managed(record: Record) -> Value:
            errors.throw(m, "IllegalArgumentException", record.removed.content)
            for attribute in _cascading(entity, "MERGE", Association):
                if self._holds_unmanaged(instance, attribute):
                    m.when(record.loaded.content, partial(self._copy, instance, instance, attribute, copies))
            return instance

        def proxy() -> Value:
            return self.reference(entity, key_of(self.database, entity, instance))

        has_state = instance.loaded.content if isinstance(instance, Loaded) else TRUE
        onto_row = partial(self._merge_state, entity, instance, copies, held_by)
        return self.by_object(instance, managed, lambda: m.when(has_state, onto_row, proxy))

    def _merge_state(self, entity: Entity, source: Instance, copies: _Copies, held_by: Mapping[Column, Expr]) -> Value:
        """The target is settled first, so that what the object refers to is merged once, whichever that is."""
        m, terms = self.m, self.terms
        zero_is_a_key = entity.generation is Generation.ASSIGNED and getattr(entity.id[0], "kind", None) in BOXES
        keyed = TRUE if zero_is_a_key else terms.not_(self.lacks_key(entity, source))
        found = paths.when(m, keyed, partial(self._row_to_merge, entity, source))
        copy, is_new = self.instantiate(entity.cls, (*entity.id, *entity.attributes)), m.is_null(found)
        copy.on_access, target = partial(self.resolve, None, copy), m.select(is_new, copy, found)
        copies = copies | {source: target}
        for each in entity.id:
            copy.fields[each.field] = Cell(self._copied(each, m.read(cell_of(m, source, each.field)), copies))
        for each in entity.attributes:
            if not isinstance(each, Linked):
                self._copy(source, target, each, copies, copy)
        paths.when(m, is_new, lambda: self._save(entity, copy, held_by, own=True).instance)
        for each in entity.attributes:
            if isinstance(each, Linked):
                self._copy(source, target, each, copies)
        return target

    def _row_to_merge(self, entity: Entity, source: Instance) -> Value:
        """The managed object with the key of one that is not. Null if its row is gone."""
        m, terms, version = self.m, self.terms, entity.version

        def check(record: Record) -> None:
            if version:
                theirs = to_column(m, version, self.read(source, version))
                errors.throw(m, errors.STALE, terms.not_(terms.apply(Op.SAME, theirs, record.stored(version.column))))
            errors.throw(m, "HibernateException", const(record.entity is not entity))

        found = self.find(entity, key_of(self.database, entity, source))
        if self.mappings.settings(entity.cls).strict_merge:
            had_row: Expr = const(entity.generation is not Generation.ASSIGNED)
            if version and version.kind not in BOXES:
                had_row = terms.or_(had_row, terms.not_(m.is_null(self.read(source, version))))
            m.when(had_row, partial(errors.throw, m, errors.STALE, m.is_null(found), exactly=True))
        paths.contained(m, lambda: m.each(found, lambda row: self.by_object(row, check, lambda: None)))
        return found

    def _holds_unmanaged(self, instance: Instance, attribute: Association, depth: int = 3) -> bool:
        """Whether merging a managed object's association could do anything."""
        for present, element in self.elements(attribute, self.read(instance, attribute)):
            if not self.terms.implies(self.terms.and_(self.m.guard, present), self.is_managed(element)):
                return True
            inner = (one for _, one in self.m.options(element) if isinstance(one, Instance) and depth)
            if any(
                self._holds_unmanaged(one, each, depth - 1)
                for one in inner
                for each in _cascading(self.mappings.entity(one.cls), "MERGE", Linked)
            ):
                return True
        return False

    def _copy(
        self, source: Instance, target: Value, attribute: Attribute, copies: _Copies, new: Instance | None = None
    ) -> None:
        """Give one attribute of `source` to the target. `new` is the object that the target is where it has no row."""
        m, copies = self.m, copies | {source: target}

        def assign(value: Value) -> None:
            m.each_of(target, Instance, lambda one: m.write(cell_of(m, one, attribute.field), value))
            if new:
                new.fields[attribute.field] = Cell(value)

        def associated(one: Single) -> None:
            if isinstance(attribute, Linked) and attribute.container:
                lazy = isinstance(one, LazyCollection) and one.load and source is not target
                loaded = one.loaded.content if lazy and isinstance(one, LazyCollection) else TRUE
                # A collection that was never loaded says nothing about its elements.
                paths.when(m, loaded, partial(self._copy_elements, one, target, attribute, copies))
            elif isinstance(attribute, Linked) and not isinstance(one, Deferred):
                assign(self._counterpart(attribute, one, copies))
            elif not isinstance(one, Deferred):
                m.when(self._has_content(one), partial(self.refuse, attribute))

        value = m.read(cell_of(m, source, attribute.field))
        if isinstance(attribute, Linked | Unmapped):
            m.each(value, associated)
        else:
            assign(self._copied(attribute, value, copies))

    def _copy_elements(self, source: Single, target: Value, attribute: Linked, copies: _Copies) -> None:
        m, kind = self.m, "LinkedHashSet" if attribute.container == "Set" else "ArrayList"
        # First, so that the elements find their rows among the managed objects.
        paths.contained(m, lambda: m.each_of(target, Instance, lambda one: m.each(self.read(one, attribute), _load)))
        owner = next(one.cls for _, one in m.options(target) if isinstance(one, Instance))
        held_by = _held_by(key_of(self.database, self.mappings.entity(owner), target), attribute)
        counterpart = partial(self._counterpart, attribute, copies=copies, held_by=held_by)
        entries = [
            (present, paths.when(m, present, partial(counterpart, each)))
            for present, each in self.elements(attribute, source)
        ]

        def fill(cell: Cell, held: Single) -> None:
            if isinstance(held, Collection):
                held.become(m, entries)
            elif source is not NULL:
                m.write(cell, Collection(kind, entries))

        def fill_owner(one: Instance) -> None:
            cell = cell_of(m, one, attribute.field)
            m.each(m.read(cell), partial(fill, cell))

        m.each_of(target, Instance, fill_owner)

    def _copied(self, attribute: Attribute, value: Value, copies: _Copies) -> Value:
        m = self.m
        if isinstance(attribute, ToOne):
            return self._counterpart(attribute, value, copies)
        if not isinstance(attribute, Embedded):
            return value

        def duplicate(source: Single) -> Value:
            if not isinstance(source, Instance):
                return NULL
            copy = self.instantiate(attribute.cls, attribute.attributes)
            for each in attribute.attributes:
                copy.fields[each.field] = Cell(
                    self._copied(each, m.read(java.field_cell(m, source, each.field)), copies)
                )
            copy.on_access = partial(self.resolve, None, copy)
            return copy

        return m.each(as_instance(m, value, attribute.cls), duplicate)

    def _counterpart(
        self, attribute: Association, value: Value, copies: _Copies, held_by: Mapping[Column, Expr] = _NOTHING
    ) -> Value:
        """What stands in this context for an element of a merged object's association."""
        m = self.m
        if isinstance(attribute, Linked) and attribute.element:
            return self._copied(attribute.element, value, copies)
        target = self.target(attribute)

        def counterpart(one: Single) -> Value:
            if isinstance(one, Deferred) and isinstance(attribute, ToOne):
                return self.deferred(attribute, one.key)
            if "MERGE" in attribute.cascades or one is NULL or one in copies:
                return self.merge(one, copies, held_by)
            key = key_of(self.database, target, one)
            unsaved = self.terms.apply(Op.IS_NULL, key[0])
            return m.when(
                self.terms.or_(self.is_managed(one), unsaved), lambda: one, partial(self.reference, target, key)
            )

        return m.each(value, counterpart)

    # Remove, detach and refresh.

    def remove(self, value: Value) -> None:
        m = self.m

        def remove(record: Record) -> None:
            entity, instance = record.entity, record.instance
            onward = [each for each in _cascading(entity, "REMOVE", Association) if self._has_more_rows(each)]
            for attribute in onward:
                m.each(m.read(java.field_cell(m, instance, attribute.field)), _load)
            m.when(self.terms.not_(record.loaded.content), partial(self.initialize, record))
            errors.throw(m, "EntityNotFoundException", record.broken.content)
            call_back(self.database, entity, instance, "PreRemove")
            record.removed.set(m, TRUE)
            m.store(record.span, m.span)
            for attribute in (each for each in onward if isinstance(each, Linked)):
                self._cascade(instance, [attribute], self.remove)
                self.remove_orphans(record, attribute)
            m.store(self.removals, (*self.removals.content, (m.guard, record)))
            self._cascade(instance, [each for each in onward if isinstance(each, ToOne)], self.remove)

        def run(entity: Entity, instance: Instance) -> None:
            self.by_object(
                instance,
                lambda record: m.when(self.terms.not_(record.removed.content), partial(remove, record)),
                lambda: errors.throw(m, "IllegalArgumentException", self.terms.not_(self.lacks_key(entity, instance))),
            )

        self.each_entity(value, run)

    def _has_more_rows(self, attribute: ToOne | Linked) -> bool:
        """A cascade down a tree ends once it has passed as many objects as their table can have rows."""
        if attribute.target is None:
            return True
        target = self.target(attribute)
        passed = sum(target.root in each.cls.lineage for each in self._visiting)
        table = self.database.table(target.table)
        return not (passed and table) or passed < self.m.environment.capacity(table.name)

    def remove_orphans(self, record: Record, attribute: Association) -> None:
        if not attribute.removes_orphans:
            return
        now = self.current_links(record, attribute)
        before = record.links_of(attribute).content
        orphans = self.missing(attribute, before, now)
        for link in orphans:
            paths.when(
                self.m, self.terms.and_(link.present, self.is_managed(link.value)), partial(self.remove, link.value)
            )
        owned = isinstance(attribute, Linked) and attribute.holding is not Holding.INVERSE
        if not owned and (orphans or self.missing(attribute, now, before)):
            record.relink(attribute, now)

    def detach(self, value: Value) -> None:
        def detach(record: Record) -> None:
            record.managed.set(self.m, FALSE)
            self._cascade(record.instance, _cascading(record.entity, "DETACH", Association), self.detach)

        self.each_entity(value, lambda _, one: self.by_object(one, detach, lambda: None))

    def clear(self, records: Sequence[Record] | None = None) -> None:
        for record in self.records.content if records is None else records:
            record.managed.set(self.m, FALSE)

    def refresh(self, value: Value, lock: Lock = NO_LOCK) -> None:
        def refresh(record: Record) -> None:
            self._cascade(record.instance, _cascading(record.entity, "REFRESH", Association), self.refresh)
            self.initialize(record, lock)
            errors.throw(self.m, "EntityNotFoundException", record.broken.content)

        unmanaged = partial(errors.throw, self.m, "IllegalArgumentException")
        self.each_entity(value, lambda _, one: self.by_object(one, refresh, unmanaged))


def _cascading(entity: Entity, operation: str, kind: type[Association]) -> list[ToOne | Linked]:
    found = (each for each in entity.attributes if isinstance(each, ToOne | Linked) and isinstance(each, kind))
    return [each for each in found if operation in each.cascades]


def _held_by(key: Sequence[Expr], attribute: Association) -> Mapping[Column, Expr]:
    """A join column that cannot be NULL is part of the element's INSERT."""
    if not isinstance(attribute, Linked) or attribute.holding is not Holding.JOIN_COLUMN:
        return _NOTHING
    return {column: term for column, term in zip(attribute.owner_columns, key, strict=True) if not column.nullable}


def _load(value: Single) -> None:
    if isinstance(value, LazyCollection) and value.load:
        value.load()
