"""How entity classes map to tables: the frozen result of `reading`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from invcheck_ir.source import Span
from invcheck_ir.values import Type
from invcheck_java.index.classes import Field, JavaClass, Kind


@dataclass(frozen=True)
class Column:
    name: str
    type: Type
    table: str
    nullable: bool = True
    unique: bool = False
    insertable: bool = True
    updatable: bool = True
    scale: int | None = None
    labels: tuple[str | int, ...] = ()  # The only values that it may hold, if it has any.
    definition: str = ""  # The `columnDefinition`.
    default: str = ""

    @property
    def place(self) -> Place:
        return self.table, self.name


Place = tuple[str, str]  # A table and one of its columns.


@dataclass(frozen=True, eq=False)
class Basic:
    field: Field
    kind: Kind
    column: Column
    ordinal: bool = False  # An enum that is stored as its position.
    converter: JavaClass | None = None
    stored_as: Kind = "String"  # What the converter gives.


@dataclass(frozen=True, eq=False)
class Embedded:
    field: Field
    cls: JavaClass
    attributes: tuple[Attribute, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Association:
    field: Field
    eager: bool
    cascades: frozenset[str]  # "PERSIST", "MERGE", "REMOVE", "REFRESH" and "DETACH".
    removes_orphans: bool
    deletes_in_database: bool = False  # Its foreign key has ON DELETE CASCADE.


@dataclass(frozen=True, eq=False, kw_only=True)
class ToOne(Association):
    """The side of an association that holds the foreign key."""

    target: JavaClass
    columns: tuple[Column, ...]
    referenced: tuple[Column, ...]
    maps_id: str | None = None  # With @MapsId: the part of the key that it gives, or "" for all of it.
    constrained: bool = True


class Holding(Enum):
    """Who writes the rows that say what belongs to whom."""

    INVERSE = auto()  # The other side of the association.
    JOIN_COLUMN = auto()  # The owner, in a column of the target's table.
    OWN_TABLE = auto()  # The owner, in a join table or a collection table.


@dataclass(frozen=True, eq=False, kw_only=True)
class Linked(Association):
    """An attribute whose rows point at the owner: any collection, or the inverse side of a one-to-one."""

    holding: Holding
    container: str | None  # "List" or "Set"; None for one object.
    owner_columns: tuple[Column, ...]  # They hold the owner's key.
    target: JavaClass | None = None
    target_columns: tuple[Column, ...] = ()  # In a join table, they hold the target's key.
    element: Basic | Embedded | None = None  # Of an element collection.
    back: str = ""  # The target's attribute that points at the owner.
    order_by: str = ""
    restriction: str = ""  # SQL that the elements must meet to be loaded.
    index: Column | None = None  # The @OrderColumn.

    @property
    def table(self) -> str:
        return self.owner_columns[0].table


@dataclass(frozen=True, eq=False)
class Unmapped:
    """An attribute that is not modelled. Code that touches it is not analyzed."""

    field: Field
    reason: str


Attribute = Basic | Embedded | ToOne | Linked | Unmapped


class Generation(Enum):
    ASSIGNED = auto()
    IDENTITY = auto()  # By the INSERT.
    EARLY = auto()  # By a sequence, a table or a UUID generator, before the INSERT.


@dataclass(frozen=True, eq=False)
class Entity:
    cls: JavaClass
    name: str
    span: Span
    root: JavaClass  # The topmost entity that it extends. Its subclasses share their keys.
    tables: tuple[str, ...]  # The root's comes first; only JOINED inheritance has more.
    id: tuple[Attribute, ...]
    attributes: tuple[Attribute, ...]  # All the others.
    generation: Generation
    id_class: JavaClass | None = None
    version: Basic | None = None
    discriminator: tuple[Column, str | int] | None = None
    restriction: str = ""  # SQL that every row it loads must meet.
    custom_delete: str = ""
    dynamic_update: bool = False
    dynamic_insert: bool = False
    immutable: bool = False

    @property
    def table(self) -> str:
        return self.tables[0]

    @property
    def key(self) -> tuple[Column, ...]:
        return columns_of(self.id)

    def attribute(self, name: str) -> Attribute | None:
        return named((*self.id, *self.attributes), name)


def named(attributes: Sequence[Attribute], name: str) -> Attribute | None:
    return next((each for each in attributes if each.field.declaration.name == name), None)


def leaves(attributes: Sequence[Attribute]) -> Iterator[Attribute]:
    """The attributes, with those of embedded values in their place."""
    for attribute in attributes:
        yield from leaves(attribute.attributes) if isinstance(attribute, Embedded) else (attribute,)


def columns_of(attributes: Sequence[Attribute]) -> tuple[Column, ...]:
    """The columns that attributes have in their owner's row. One that is mapped twice comes twice."""
    parts = (
        (each.column,) if isinstance(each, Basic) else each.columns
        for each in leaves(attributes)
        if isinstance(each, Basic | ToOne)
    )
    return tuple(column for part in parts for column in part)
