"""The tables that Hibernate would create for the entity classes, as DDL."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from invcheck_ir.schema import Dialect
from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_ir.values import Type, show_value
from invcheck_java.index.classes import Classes, JavaClass
from invcheck_java.index.settings import Settings
from invcheck_java.libraries.jpa.metamodel.mapping import (
    Column,
    Entity,
    Generation,
    Holding,
    Linked,
    ToOne,
    columns_of,
    leaves,
)
from invcheck_java.libraries.jpa.metamodel.marks import Mark, class_marks, field_marks
from invcheck_java.libraries.jpa.metamodel.reading import Mappings

_TYPES = {Type.BOOL: "boolean", Type.INT: "bigint", Type.DECIMAL: "float", Type.TEXT: "text"}


@dataclass(frozen=True)
class EntityTable:
    name: str
    service: str
    span: Span
    columns: Mapping[str, str]  # The definition of each, by name.
    constraints: tuple[str, ...]
    extends: bool  # Where DDL defines the table too, Hibernate adds the columns that it lacks.


def entity_tables(files: Mapping[str, str], settings: Settings) -> tuple[list[EntityTable], list[Diagnostic]]:
    """The tables, and a warning for each entity that gives none. Only files that mention @Entity are parsed."""
    mappings = Mappings(Classes(files, settings, (), lambda _, declaration: declaration))
    tables, warnings = _Tables(mappings, settings.dialect), []
    for cls in mappings.classes:
        try:
            tables.add(mappings.entity(cls))
        except UnreadableError as error:
            warnings.append(error.problem)
    spelled = [
        (tables.spell(draft), draft.cls.index.services_of(draft.cls.file.path)) for draft in tables.drafts.values()
    ]
    return [replace(table, service=each or "") for table, services in spelled for each in services], warnings


@dataclass(eq=False)
class _Draft:
    name: str
    cls: JavaClass
    span: Span
    columns: dict[str, Column] = field(default_factory=dict)
    key: tuple[str, ...] = ()
    generated: bool = False
    constraints: dict[str, None] = field(default_factory=dict)

    def add(self, columns: Iterable[Column]) -> None:
        """Where a column is mapped twice, the attribute that writes it says what it is."""
        for column in columns:
            earlier = self.columns.get(column.name)
            if earlier is None or (column.insertable and not earlier.insertable):
                self.columns[column.name] = column
            elif earlier.labels and column.labels:
                self.columns[column.name] = replace(
                    earlier, labels=tuple(dict.fromkeys(earlier.labels + column.labels))
                )


class _Tables:
    def __init__(self, mappings: Mappings, dialect: Dialect) -> None:
        self._mappings, self._quote = mappings, "`" if dialect is Dialect.MYSQL else '"'
        self.drafts: dict[tuple[str | None, str], _Draft] = {}

    def add(self, entity: Entity) -> None:
        cls = entity.cls
        if not cls.concrete and class_marks(entity.root)("Inheritance").text("strategy") == "TABLE_PER_CLASS":
            return
        for table in entity.tables:
            draft = self._draft(table, cls, entity.span)
            draft.add(entity.key)
            draft.add(each for each in columns_of(entity.attributes) if each.table == table)
            draft.key = tuple(dict.fromkeys(each.name for each in entity.key))
            draft.generated = table == entity.table and entity.generation is not Generation.ASSIGNED
            if table != entity.table:
                self._refer(draft, entity.key, entity.table, entity.key)
        if entity.discriminator and cls.concrete:
            column, value = entity.discriminator
            self._draft(entity.table, cls, entity.span).add([replace(column, labels=(value,))])
        own = self._draft(entity.tables[-1], cls, entity.span)
        self._declared(own, class_marks(cls)("Table"))
        checks = class_marks(cls).repeated("Check")
        for attribute in leaves((*entity.id, *entity.attributes)):
            checks += field_marks(attribute.field).repeated("Check")
            if isinstance(attribute, ToOne):
                self._add_to_one(entity, attribute)
            elif isinstance(attribute, Linked) and attribute.holding is not Holding.INVERSE:
                self._add_linked(entity, attribute)
        own.constraints |= {f"CHECK ({each.text('constraints')})": None for each in checks}

    def spell(self, draft: _Draft) -> EntityTable:
        columns = {name: self._definition(column, draft) for name, column in draft.columns.items()}
        key = [f"PRIMARY KEY ({self._list(draft.key)})"] if draft.key else []
        extends = self._mappings.settings(draft.cls).updates_schema
        return EntityTable(
            draft.name, draft.cls.service or "", draft.span, columns, (*key, *draft.constraints), extends
        )

    def _draft(self, table: str, cls: JavaClass, span: Span) -> _Draft:
        return self.drafts.setdefault((cls.service, table), _Draft(table, cls, span))

    def _add_to_one(self, entity: Entity, attribute: ToOne) -> None:
        target = self._mappings.entity(attribute.target)
        draft = self._draft(attribute.columns[0].table, entity.cls, entity.span)
        # Rows of a class whose subclasses have tables of their own may be in any of them.
        if attribute.constrained and all(each.table == target.table for each in self._mappings.family(target)):
            inverse = (each for each in target.attributes if isinstance(each, Linked))
            cascade = attribute.deletes_in_database or any(
                each.deletes_in_database and each.owner_columns == attribute.columns for each in inverse
            )
            self._refer(draft, attribute.columns, attribute.referenced[0].table, attribute.referenced, cascade)

    def _add_linked(self, entity: Entity, attribute: Linked) -> None:
        draft = self._draft(attribute.table, entity.cls, attribute.field.declaration.span)
        values = columns_of([attribute.element]) if attribute.element else attribute.target_columns
        index = (attribute.index,) if attribute.index else ()
        draft.add((*attribute.owner_columns, *values, *index))
        self._refer(draft, attribute.owner_columns, entity.table, entity.key, attribute.deletes_in_database)
        if attribute.target and attribute.target_columns:
            target = self._mappings.entity(attribute.target)
            self._refer(draft, values, target.table, target.key)
        if attribute.holding is Holding.OWN_TABLE:
            self._declared(draft, field_marks(attribute.field)("JoinTable", "CollectionTable"))
            if index or (attribute.container == "Set" and not any(each.nullable for each in values)):
                draft.key = tuple(each.name for each in (*attribute.owner_columns, *(index or values)))

    def _declared(self, draft: _Draft, table: Mark) -> None:
        """The unique constraints and indexes of a @Table."""
        physical = self._mappings.settings(draft.cls).physical
        keys = [("UNIQUE", [str(n) for n in each.values("columnNames")]) for each in table.nested("uniqueConstraints")]
        for index in table.nested("indexes"):
            names = [part.split()[0] for part in index.text("columnList").split(",") if part.strip()]
            keys.append(("UNIQUE" if index.flag("unique", False) else "INDEX", names))
        draft.constraints |= {f"{role} ({self._list(map(physical, names))})": None for role, names in keys if names}

    def _refer(
        self, draft: _Draft, columns: Sequence[Column], parent: str, targets: Sequence[Column], cascade: bool = False
    ) -> None:
        ours, theirs = (self._list(each.name for each in side) for side in (columns, targets))
        action = " ON DELETE CASCADE" if cascade else ""
        draft.constraints[f"FOREIGN KEY ({ours}) REFERENCES {self._list([parent])} ({theirs}){action}"] = None

    def _definition(self, column: Column, draft: _Draft) -> str:
        name = self._list([column.name])
        usual = _TYPES.get(column.type, column.type.value) if column.scale is None else f"numeric(38, {column.scale})"
        parts = [name, column.definition or usual]
        if draft.generated and column.name in draft.key and column.type is Type.INT and not column.definition:
            parts.append("AUTO_INCREMENT")
        if column.default:
            parts.append(f"DEFAULT {column.default}")
        if not column.nullable:
            parts.append("NOT NULL")
        if column.unique:
            parts.append("UNIQUE")
        if column.labels and not re.match(r"\s*enum\b", column.definition, re.IGNORECASE):
            parts.append(f"CHECK ({name} IN ({', '.join(show_value(each, column.type) for each in column.labels)}))")
        return " ".join(parts)

    def _list(self, names: Iterable[str]) -> str:
        return ", ".join(f"{self._quote}{name}{self._quote}" for name in names)
