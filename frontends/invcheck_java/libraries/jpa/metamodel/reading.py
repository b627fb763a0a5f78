"""Reads the mapping of entity classes from their annotations, with Spring Boot's defaults for what they leave out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NoReturn

from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index.classes import Classes, Field, JavaClass
from invcheck_java.interpreter.state.values import BOXES, scalar_type
from invcheck_java.libraries.jpa.metamodel.mapping import (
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
    columns_of,
    named,
)
from invcheck_java.libraries.jpa.metamodel.marks import (
    Mark,
    Marks,
    Resolved,
    class_marks,
    field_marks,
    resolve,
    supertype,
)
from invcheck_java.libraries.jpa.metamodel.settings import Hibernate, hibernate

_ENTITY = r"@\s*(?:[\w.]+\.)?Entity\b"
_CASCADES = frozenset({"PERSIST", "MERGE", "REMOVE", "REFRESH", "DETACH"})
_ASSOCIATIONS = ("ManyToOne", "OneToOne", "OneToMany", "ManyToMany", "ElementCollection")
_UNMODELLED_ON_CLASSES = ("SecondaryTable", "SecondaryTables", "Subselect", "SQLInsert", "SQLUpdate", "SoftDelete")
_UNMODELLED_ON_FIELDS = (
    "Formula",
    "ColumnTransformer",
    "Any",
    "ManyToAny",
    "JoinFormula",
    "TenantId",
    "WhereJoinTable",
    "SQLJoinTableRestriction",
)
_TEMPORALS = {"DATE": Type.DATE, "TIME": Type.TIME}
_MONEY_SCALE = 2  # Of a BigDecimal column that names no precision.


@dataclass(frozen=True)
class _Site:
    """Where the attributes of a class are being mapped."""

    within: JavaClass  # It gives type variables their values.
    table: str
    entity: JavaClass
    overrides: Mapping[str, Mark] = field(default_factory=dict)  # The @Column of each overridden attribute path.
    optional: bool = False  # Other classes share the table, so its columns must take NULL.
    embedded: bool = False


def is_entity(cls: object) -> bool:
    return isinstance(cls, JavaClass) and bool(class_marks(cls)("Entity"))


def is_unversioned(attribute: Attribute) -> bool:
    """Whether a change to it leaves the @Version as it is."""
    return field_marks(attribute.field)("OptimisticLock").flag("excluded", False)


def is_generated(member: Field) -> bool:
    """Whether the database fills its column in. Code generators have an annotation of the same name."""
    return bool(field_marks(member)("Generated")) and "hibernate" in member.owner.index.files[member.owner.file.path]


def entity_name(cls: JavaClass) -> str:
    return class_marks(cls)("Entity").text("name") or cls.name


class Mappings:
    """The entities of an application. Each is read when it is first needed."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes
        self._entities: dict[JavaClass, Entity] = {}
        self._settings: dict[str | None, Hibernate] = {}

    @cached_property
    def classes(self) -> list[JavaClass]:
        return list(filter(is_entity, self._classes.mentioning(_ENTITY)))

    def settings(self, cls: JavaClass) -> Hibernate:
        if cls.service not in self._settings:
            self._settings[cls.service] = hibernate(self._classes, cls.service)
        return self._settings[cls.service]

    def entity(self, cls: JavaClass) -> Entity:
        """Raises `UnreadableError` where the mapping is not modelled."""
        if cls not in self._entities:
            self._entities[cls] = self._read(cls)
        return self._entities[cls]

    def named(self, name: str, near: JavaClass) -> Entity | None:
        """The entity that a query in `near` means."""
        found = [cls for cls in self.classes if name in (entity_name(cls), cls.qualified)]
        found.sort(key=lambda cls: (cls is not near.resolve(name), cls.service != near.service))
        return self.entity(found[0]) if found else None

    def family(self, entity: Entity) -> list[Entity]:
        """The concrete entities that are one of these, each before those that it extends."""
        members = [cls for cls in self.classes if entity.cls in cls.lineage and cls.concrete]
        return [self.entity(cls) for cls in sorted(members, key=lambda cls: -len(_ancestry(cls)))]

    # Classes.

    def _read(self, cls: JavaClass) -> Entity:
        if not is_entity(cls):
            _refuse(cls, f"{cls.name} is not an @Entity", "annotate it, or include its source in the app folder")
        ancestry = _ancestry(cls)
        marks = Marks(tuple(each for owner in ancestry[::-1] for each in class_marks(owner).annotations), cls)
        if unmodelled := marks(*_UNMODELLED_ON_CLASSES):
            _refuse(cls, f"@{unmodelled.name} on {cls.name} is not modelled")
        if marks("OptimisticLocking").text("type") in ("ALL", "DIRTY"):
            _refuse(cls, f"optimistic locking of {cls.name} without a version is not modelled", "add a @Version")
        root, key = _root(cls), self._id(cls)
        attributes = tuple(self._attribute(each, site) for each, site in self._fields(cls) if not _is_id(each))
        versions = (each for each in attributes if isinstance(each, Basic) and field_marks(each.field)("Version"))
        stored = [each for each in ancestry if is_entity(each)] if _strategy(cls) == "JOINED" else [cls]
        return Entity(
            cls,
            entity_name(cls),
            cls.written.span,
            root,
            tuple(map(self._table, stored)),
            key,
            attributes,
            _generation(key),
            next(iter(marks("IdClass").classes("value")), None),
            next(versions, None),
            self._discriminator(cls),
            marks("SQLRestriction", "Where").text("value", "clause"),
            marks("SQLDelete").text("sql"),
            dynamic_update=bool(class_marks(cls)("DynamicUpdate")),
            dynamic_insert=bool(class_marks(cls)("DynamicInsert")),
            immutable=bool(marks("Immutable")),
        )

    def _table(self, cls: JavaClass) -> str:
        cls = _root(cls) if _strategy(cls) == "SINGLE_TABLE" else cls
        return self.settings(cls).physical(class_marks(cls)("Table").text("name") or entity_name(cls))

    def _fields(self, cls: JavaClass) -> Iterator[tuple[Field, _Site]]:
        ancestry, strategy = _ancestry(cls), _strategy(cls)
        overrides = {path: column for each in ancestry for path, column in _overrides(class_marks(each)).items()}
        for index, owner in enumerate(ancestry):
            holder = next(each for each in ancestry[index:] if is_entity(each))
            holder = cls if strategy == "TABLE_PER_CLASS" else holder
            shared = strategy == "SINGLE_TABLE" and holder is not _root(cls)
            site = _Site(cls, self._table(holder), holder, overrides, shared)
            yield from ((each, site) for each in _persistent(owner))

    def _id(self, cls: JavaClass) -> tuple[Attribute, ...]:
        key = tuple(self._attribute(each, site) for each, site in self._fields(cls) if _is_id(each))
        if not columns_of(key):
            _refuse(cls, f"{cls.name} has no @Id that can be read", "include its superclasses in the app folder")
        return tuple(self._with_mapped_names(cls, each) for each in key)

    def _with_mapped_names(self, cls: JavaClass, part: Attribute, name: str = "") -> Attribute:
        """A key that @MapsId takes from an association lies in that association's join column."""
        if isinstance(part, Embedded):
            inner = (self._with_mapped_names(cls, each, each.field.declaration.name) for each in part.attributes)
            return replace(part, attributes=tuple(inner))
        for each, site in self._fields(cls):
            mark = field_marks(each)("MapsId")
            giver = self._attribute(each, site) if mark else None
            if isinstance(giver, ToOne) and isinstance(part, Basic) and name == giver.maps_id:
                return replace(part, column=replace(part.column, name=giver.columns[0].name))
        return part

    def _discriminator(self, cls: JavaClass) -> tuple[Column, str | int] | None:
        root, strategy = _root(cls), _strategy(cls)
        mark = class_marks(root)("DiscriminatorColumn")
        extended = any(root in each.lineage[1:] for each in self.classes)
        if strategy == "TABLE_PER_CLASS" or not (mark or (extended and strategy == "SINGLE_TABLE")):
            return None
        value = class_marks(cls)("DiscriminatorValue").text("value") or entity_name(cls)
        whole = mark.text("discriminatorType") == "INTEGER"
        name = self.settings(cls).physical(mark.text("name") or "dtype")
        column = Column(name, Type.INT if whole else Type.TEXT, self._table(root), nullable=False, updatable=False)
        return column, (int(value) if value.lstrip("-").isdecimal() else 0) if whole else value

    # Attributes.

    def _attribute(self, member: Field, site: _Site) -> Attribute:
        marks, declared = field_marks(member), resolve(member.declaration.type, member.owner, site.within)
        if unmodelled := marks(*_UNMODELLED_ON_FIELDS):
            return Unmapped(member, f"@{unmodelled.name}")
        mark = marks(*_ASSOCIATIONS)
        if not mark:
            return self._value(member, declared, site)
        many = mark.name not in ("ManyToOne", "OneToOne")
        if many and (site.embedded or str(declared.kind).endswith("Map") or declared.kind == "[]"):
            return Unmapped(member, "a map, an array, or a collection within an embedded value")
        element = declared.argument(0) if many else declared
        container = ("Set" if str(declared.kind).endswith("Set") else "List") if many else None
        if mark.name == "ElementCollection" and marks("SQLRestriction", "Where"):
            return Unmapped(member, "a restriction on a collection of values")
        if mark.name == "ElementCollection":
            return self._elements(member, element, container, site)
        target = next(iter(mark.classes("targetEntity")), element.kind)
        if not isinstance(target, JavaClass) or not is_entity(target):
            return Unmapped(member, "an association whose target is not an entity of the application")
        if mark.text("mappedBy"):
            return self._inverse(member, target, container)
        if many or marks("JoinTable"):
            return self._owned(member, target, container, site)
        return self._to_one(member, target, site)

    def _value(self, member: Field, declared: Resolved, site: _Site) -> Basic | Embedded:
        marks, kind, name = field_marks(member), declared.kind, member.declaration.name
        if not isinstance(kind, JavaClass) or marks("Convert", "JdbcTypeCode", "Type"):
            return self._basic(member, declared, site)
        if not marks("Embedded", "EmbeddedId") and not class_marks(kind)("Embeddable"):
            return self._basic(member, declared, site)
        outer = {path.partition(".")[2]: each for path, each in site.overrides.items() if path.startswith(f"{name}.")}
        own = {path.removeprefix("element."): each for path, each in _overrides(marks).items()}
        inner = replace(site, within=kind, overrides=own | outer, embedded=True)
        fields = (each for owner in _ancestry(kind) for each in _persistent(owner))
        return Embedded(member, kind, tuple(self._attribute(each, inner) for each in fields))

    def _basic(self, member: Field, declared: Resolved, site: _Site) -> Basic:
        marks, kind = field_marks(member), declared.kind
        mark = site.overrides.get(member.declaration.name) or marks("Column")
        converter = next(iter(marks("Convert").classes("converter")), None) or self._applied_converter(member, declared)
        converted = supertype(converter, lambda each: each == "AttributeConverter") if converter else None
        stored = converted.argument(1).kind if converted else kind
        constants = stored.constants if isinstance(stored, JavaClass) else ()
        ordinal = bool(constants) and marks("Enumerated").text("value") != "STRING"
        held = Type.INT if ordinal else _TEMPORALS.get(marks("Temporal").text("value"), scalar_type(stored))
        required = (
            (kind in BOXES and not site.embedded)
            or bool(marks("Version", "NaturalId", "NotNull", "NotBlank", "NotEmpty"))
            or not marks("Basic").flag("optional", True)
        )
        digits = mark.values("scale") or ([0] if mark.values("precision") else [_MONEY_SCALE])
        column = replace(
            self._column(mark, member.declaration.name, held or Type.TEXT, site, required),
            scale=int(digits[0]) if stored == "BigDecimal" else None,
            labels=tuple(range(len(constants))) if ordinal else constants,
            default=marks("ColumnDefault").text("value"),
        )
        if is_generated(member):
            always = {"ALWAYS", "UPDATE"} & {*marks("Generated").values("value", "event")}
            column = replace(column, insertable=False, updatable=column.updatable and not always)
        if marks("NaturalId") and sum(bool(field_marks(each)("NaturalId")) for each in _persistent(member.owner)) == 1:
            column = replace(column, unique=True)
        return Basic(member, kind, column, ordinal, converter if converted else None, stored)

    def _applied_converter(self, member: Field, declared: Resolved) -> JavaClass | None:
        if field_marks(member)("Id", "Version", "Enumerated", "Temporal", "Convert"):
            return None
        return next(
            (cls for cls, kind in self._converters if kind == BOXES.get(str(declared.kind), declared.kind)), None
        )

    @cached_property
    def _converters(self) -> list[tuple[JavaClass, object]]:
        """Those with `autoApply`, each with the type that it converts."""
        found = self._classes.mentioning(r"\bautoApply\s*=\s*true")
        parents = ((cls, supertype(cls, lambda each: each == "AttributeConverter")) for cls in found)
        return [(cls, parent.argument(0).kind) for cls, parent in parents if parent]

    def _column(self, mark: Mark, usual_name: str, kind: Type, site: _Site, required: bool = False) -> Column:
        return Column(
            self.settings(site.entity).physical(mark.text("name") or usual_name),
            kind,
            site.table,
            nullable=site.optional or (mark.flag("nullable", True) and not required),
            unique=mark.flag("unique", False),
            insertable=mark.flag("insertable", True),
            updatable=mark.flag("updatable", True),
            definition=mark.text("columnDefinition"),
        )

    def _join(
        self, marks: Sequence[Mark], prefix: str, target: JavaClass, site: _Site, required: bool = False
    ) -> tuple[tuple[Column, ...], tuple[Column, ...]]:
        """The columns that point at an entity, and those that they point at."""
        physical, referenced = self.settings(target).physical, columns_of(self._id(target))
        by_target = {physical(each.text("referencedColumnName")): each for each in marks}
        if "" not in by_target and marks and set(by_target) != {each.name for each in referenced}:
            values = [self._attribute(f, s) for f, s in self._fields(target) if not field_marks(f)(*_ASSOCIATIONS)]
            referenced = tuple(each for each in columns_of(values) if each.name in by_target) or referenced
        in_order = [*marks, *[Mark(None, target)] * len(referenced)]
        columns = (
            self._column(by_target.get(each.name, mark), f"{prefix}_{each.name}", each.type, site, required)
            for each, mark in zip(referenced, in_order, strict=False)
        )
        return tuple(columns), referenced

    def _to_one(self, member: Field, target: JavaClass, site: _Site) -> ToOne:
        marks, name = field_marks(member), member.declaration.name
        mark, joins = marks(*_ASSOCIATIONS), marks.repeated("JoinColumn")
        required = not mark.flag("optional", True) or bool(marks("NotNull"))
        columns, referenced = self._join(joins, name, target, site, required)
        unique = not mark.flag("optional", True) or self.settings(site.entity).unique_one_to_one
        if mark.name == "OneToOne" and unique and len(columns) == 1:
            columns = (replace(columns[0], unique=True),)
        if marks("PrimaryKeyJoinColumn"):
            columns = tuple(replace(each, insertable=False, updatable=False) for each in self._own_key(site))
        maps_id = marks("MapsId").text("value") if marks("MapsId") else None
        if maps_id is not None:
            columns = tuple(replace(each, insertable=False, updatable=False) for each in columns)
        modes = (key.text("value") for each in joins for key in each.nested("foreignKey"))
        return ToOne(
            **_behaviour(member),
            target=target,
            columns=columns,
            referenced=referenced,
            maps_id=maps_id,
            constrained="NO_CONSTRAINT" not in modes and not marks("NotFound", "PrimaryKeyJoinColumn"),
        )

    def _own_key(self, site: _Site) -> tuple[Column, ...]:
        return columns_of(self._id(site.entity))

    def _inverse(self, member: Field, target: JavaClass, container: str | None) -> Attribute:
        back = field_marks(member)(*_ASSOCIATIONS).text("mappedBy")
        first, *rest = back.split(".")
        owning = (
            self._attribute(each, site)
            for each, site in self._fields(target)
            if each.declaration.name == first and not field_marks(each)(*_ASSOCIATIONS).text("mappedBy")
        )
        other = next(owning, None)
        for step in rest:
            other = named(other.attributes, step) if isinstance(other, Embedded) else None
        common: dict[str, Any] = _behaviour(member) | self._order(member)
        common |= {"holding": Holding.INVERSE, "container": container}
        match other:
            case ToOne() if other.referenced == columns_of(self._id(other.target)):
                return Linked(**common, owner_columns=other.columns, target=target, back=back)
            case Basic():
                return Linked(**common, owner_columns=(other.column,), target=target)
            case Linked(holding=Holding.OWN_TABLE):
                return Linked(
                    **common, owner_columns=other.target_columns, target_columns=other.owner_columns, target=target
                )
        return Unmapped(member, f"an association that is mapped by {target.name}.{back}")

    def _owned(self, member: Field, target: JavaClass, container: str | None, site: _Site) -> Attribute:
        marks, name = field_marks(member), member.declaration.name
        common: dict[str, Any] = _behaviour(member) | {"container": container, "target": target}
        if (joins := marks.repeated("JoinColumn")) and marks("OneToMany"):
            there = _Site(target, self._table(target), target)
            columns, referenced = self._join(joins, name, site.entity, there)
            if referenced != self._own_key(site):
                return Unmapped(member, "a collection that is not joined by its owner's key")
            holding = Holding.JOIN_COLUMN if columns[0].insertable or columns[0].updatable else Holding.INVERSE
            return Linked(**common, **self._order(member, there), holding=holding, owner_columns=columns)
        mark = marks("JoinTable")
        table = self.settings(site.entity).physical(mark.text("name") or f"{self._table(site.entity)}_{name}")
        there = _Site(site.within, table, site.entity)
        inverse = (
            each.declaration.name
            for each, _ in self._fields(target)
            if field_marks(each)(*_ASSOCIATIONS).text("mappedBy") == name
            and resolve(each.declaration.type, each.owner, target).argument(0).kind in site.entity.lineage
        )
        ours, _ = self._join(
            mark.nested("joinColumns"), next(inverse, entity_name(site.entity)), site.entity, there, True
        )
        theirs, _ = self._join(mark.nested("inverseJoinColumns"), name, target, there, True)
        if marks("OneToMany", "OneToOne") and len(theirs) == 1:
            theirs = (replace(theirs[0], unique=True),)
        common |= self._order(member, there)
        return Linked(**common, holding=Holding.OWN_TABLE, owner_columns=ours, target_columns=theirs)

    def _elements(self, member: Field, element: Resolved, container: str | None, site: _Site) -> Linked:
        mark, owner = field_marks(member)("CollectionTable", "JoinTable"), entity_name(site.entity)
        table = self.settings(site.entity).physical(mark.text("name") or f"{owner}_{member.declaration.name}")
        there = _Site(site.within, table, site.entity)
        return Linked(
            **_behaviour(member),
            **self._order(member, there),
            holding=Holding.OWN_TABLE,
            container=container,
            owner_columns=self._join(mark.nested("joinColumns"), owner, site.entity, there, True)[0],
            element=self._value(member, element, there),
        )

    def _order(self, member: Field, site: _Site | None = None) -> dict[str, Any]:
        marks = field_marks(member)
        order, index = marks("OrderBy"), marks("OrderColumn")
        return {
            "restriction": marks("SQLRestriction", "Where").text("value", "clause"),
            "order_by": (order.text("value") or " ") if order else "",
            "index": self._column(index, f"{member.declaration.name}_order", Type.INT, site)
            if index and site
            else None,
        }


def _behaviour(member: Field) -> dict[str, Any]:
    """The fields of `Association`."""
    marks = field_marks(member)
    mark = marks(*_ASSOCIATIONS)
    cascades = {str(each) for each in (*mark.values("cascade"), *marks("Cascade").values("value"))}
    orphans = mark.flag("orphanRemoval", False)
    return {
        "field": member,
        "eager": (mark.text("fetch") or ("EAGER" if mark.name.endswith("ToOne") else "LAZY")) == "EAGER",
        "cascades": _CASCADES if "ALL" in cascades else frozenset(cascades | ({"REMOVE"} if orphans else set())),
        "removes_orphans": orphans,
        "deletes_in_database": marks("OnDelete").text("action") == "CASCADE",
    }


def _ancestry(cls: JavaClass) -> list[JavaClass]:
    """The classes whose fields it stores, the topmost first."""
    mapped = ("Entity", "MappedSuperclass", "Embeddable")
    return [each for each in reversed(cls.lineage) if each is cls or class_marks(each)(*mapped)]


def _root(cls: JavaClass) -> JavaClass:
    return next(filter(is_entity, _ancestry(cls)), cls)


def _strategy(cls: JavaClass) -> str:
    return class_marks(_root(cls))("Inheritance").text("strategy") or "SINGLE_TABLE"


def _persistent(cls: JavaClass) -> list[Field]:
    fields = (each for each in cls.fields.values() if not each.static and "transient" not in each.declaration.modifiers)
    return [each for each in fields if not field_marks(each)("Transient")]


def _is_id(member: Field) -> bool:
    return bool(field_marks(member)("Id", "EmbeddedId"))


def _overrides(marks: Marks) -> dict[str, Mark]:
    return {
        each.text("name"): column for each in marks.repeated("AttributeOverride") for column in each.nested("column")
    }


def _generation(key: Sequence[Attribute]) -> Generation:
    marks = field_marks(key[0].field)
    if len(columns_of(key)) > 1 or not marks("GeneratedValue", "UuidGenerator"):
        return Generation.ASSIGNED
    identity = marks("GeneratedValue").text("strategy") == "IDENTITY"
    return Generation.IDENTITY if identity else Generation.EARLY


def _refuse(cls: JavaClass, message: str, hint: str = "docs/jpa.md lists what is modelled") -> NoReturn:
    raise UnreadableError(Diagnostic("unsupported-mapping", message, cls.written.span, hint))
