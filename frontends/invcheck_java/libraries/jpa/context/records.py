"""What a persistence context remembers about each object that it manages."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from invcheck_ir.build import const, null
from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.index.classes import Field, JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    Cell,
    Entries,
    Instance,
    Object,
    Scalar,
    Slot,
    Value,
    boxed,
    default_value,
)
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jpa.context.contents import Watch
from invcheck_java.libraries.jpa.metamodel.mapping import (
    Association,
    Attribute,
    Basic,
    Column,
    Embedded,
    Entity,
    Linked,
    Place,
)

_Write = tuple[Expr, Value]


class Flag(Slot[Expr]):
    """A condition that differs by path."""

    def __init__(self, initial: Expr = FALSE, scope: Expr = TRUE) -> None:
        super().__init__(initial)
        self._scope = scope  # The paths on which it means anything. Leaving that out of it keeps conditions small.

    def set(self, m: Machine, value: Expr) -> None:
        if value == self.content:
            return
        everywhere = m.terms.implies(self._scope, m.guard)
        m.store(self, value if everywhere else m.terms.if_(m.guard, value, self.content))


class Loaded(Instance):
    """An entity or embedded value that Hibernate made."""

    def __init__(self, cls: JavaClass) -> None:
        super().__init__(cls, shared=False)
        self.on_access: Callable[[Field], None] = lambda _: None
        self.loaded = Flag(TRUE)
        self.key: tuple[Expr, ...] = ()  # Once it has been managed.


class Deferred(Object):
    """Stands in a field for the entity that it refers to, until the field is first used."""

    def __init__(self, resolve: Callable[[], Value], key: Sequence[Expr] = ()) -> None:
        self.resolve, self.key = resolve, key


class LazyCollection(Collection):
    """A collection that loads its elements when they are first needed."""

    load: Callable[[], None] | None = None
    loaded: Flag
    ensured: Slot[set[Expr]]  # Guards under which it is known to be loaded.
    queues = False  # Adding to it does not load it, as with the inverse side of a list.

    @property
    def held(self) -> Slot[Entries]:
        if self.load:
            self.load()
        return self.so_far

    @held.setter
    def held(self, held: Slot[Entries]) -> None:
        self.so_far = held

    def parts(self) -> Iterable[Value]:
        return (element for _, element in self.so_far.content)

    def add(self, m: Machine, element: Value) -> Expr:
        if not self.queues:
            return super().add(m, element)
        m.store(self.so_far, (*self.so_far.content, (m.guard, boxed(element))))
        return TRUE


@dataclass(frozen=True)
class Link:
    """An element of an association."""

    present: Expr
    value: Value
    terms: tuple[Expr, ...]  # The entity's key, or the columns of a value.


def cell_of(m: Machine, instance: Instance, field: Field) -> Cell:
    """Where a field is kept, without loading anything."""
    if not isinstance(instance, Loaded):
        return java.field_cell(m, instance, field)
    return instance.fields.setdefault(field, Cell(default_value(field.declaration.type)))


class Record:
    def __init__(self, m: Machine, entity: Entity, instance: Instance, key: Sequence[Expr], own: bool) -> None:
        """`own` says that the context made the object, so that nothing can refer to it where it was never managed."""
        self._made = m.guard if own else None
        self._m, self.entity, self.instance, self.key = m, entity, instance, tuple(key)
        self.span = Slot(m.span)  # Where it was last saved, or else loaded. Its statements are shown there.
        self.managed = Flag(m.guard, m.guard)
        self.loaded = Flag(scope=m.guard)  # Until then it is a proxy, which knows only its key.
        self.broken = Flag(scope=m.guard)  # Its row was missing or did not fit its class, so using it throws.
        self.new = Flag(scope=m.guard)  # It was persisted since the last flush.
        self.uninserted = Flag(scope=m.guard)
        self.removed = Flag(scope=m.guard)
        self.dangling = Flag(scope=m.guard)  # It was stored with NULL for a reference to an entity that had no key yet.
        self.forced = Flag(scope=m.guard)  # A lock asks for its version to be raised.
        self.watched = Flag(scope=m.guard)  # A lock asks for its version to be checked at the commit.
        self.held_by: dict[Column, Expr] = {}  # The join columns that its owner's collection gives its INSERT.
        self.links: dict[Association, Slot[tuple[Link, ...]]] = {}  # The elements that the database has.
        self.collections: dict[Linked, LazyCollection] = {}
        self._snapshot: dict[Place, Cell] = {}
        self._contents = Watch()
        self._settled = Slot[dict[int, tuple[_Write, Expr]]]({})  # Where the snapshot reflects each write, by its id.

    @property
    def attached(self) -> Expr:
        """Whether it is managed, on a path that has got hold of it."""
        return TRUE if self.managed.content == self._made else self.managed.content

    @property
    def live(self) -> Expr:
        """Whether a flush looks at its state."""
        terms = self._m.terms
        return terms.and_(self.managed.content, self.loaded.content, terms.not_(self.removed.content))

    def stored(self, column: Column) -> Expr:
        """What the database holds, as far as this context knows."""
        value = self._m.read(self._snapshot.get(column.place, Cell()))
        return value.term if isinstance(value, Scalar) else null(column.type)

    def identity(self, table: str) -> dict[Column, Expr]:
        """The key, and the version that the row must still have."""
        where, version = dict(zip(self.entity.key, self.key, strict=True)), self.entity.version
        if version and version.column.table == table:
            where[version.column] = self.stored(version.column)
        return where

    def remember(self, row: Iterable[tuple[Place, Expr]]) -> None:
        """Take the row for what the database holds, and the fields as they are now for its reflection."""
        for place, term in row:
            self._m.write(self._snapshot.setdefault(place, Cell()), Scalar(term, "Object"))
        self.settle(self._writes(self.instance, self.entity.attributes))
        for attribute in (each for each in self.entity.attributes if isinstance(each, Basic)):
            for value in cell_of(self._m, self.instance, attribute.field).values():
                self._contents.add(value)

    def settle(self, writes: Iterable[_Write]) -> None:
        m, settled = self._m, dict(self._settled.content)
        for write in writes:
            settled[id(write)] = write, m.terms.or_(m.guard, settled.get(id(write), (write, FALSE))[1])
        m.store(self._settled, settled)

    def touched(self) -> Expr:
        """Whether a field was changed since the snapshot. It spares the program the UPDATEs that could never run."""
        terms, settled = self._m.terms, self._settled.content
        unsettled = (
            terms.and_(write[0], terms.not_(settled.get(id(write), (write, FALSE))[1]))
            for write in self._writes(self.instance, self.entity.attributes)
        )
        return terms.or_(*unsettled, self.dangling.content, self.forced.content, const(self._contents.changed))

    def links_of(self, attribute: Association) -> Slot[tuple[Link, ...]]:
        return self.links.setdefault(attribute, Slot(()))

    def relink(self, attribute: Association, links: Iterable[Link]) -> None:
        """Take these for the elements that the database has, on the current paths."""
        m, slot = self._m, self.links_of(attribute)
        parts = [(m.terms.not_(m.guard), each) for each in slot.content] + [(m.guard, each) for each in links]
        narrowed = (Link(m.terms.and_(when, each.present), each.value, each.terms) for when, each in parts)
        m.store(slot, tuple(each for each in narrowed if each.present != FALSE))

    def _writes(self, instance: Instance, attributes: Sequence[Attribute]) -> Iterator[_Write]:
        m = self._m
        for attribute in attributes:
            if isinstance(attribute, Linked):
                continue
            for write in cell_of(m, instance, attribute.field).content:
                yield write
                for _, value in m.options(write[1]) if isinstance(attribute, Embedded) else ():
                    if isinstance(attribute, Embedded) and isinstance(value, Instance):
                        yield from self._writes(value, attribute.attributes)
