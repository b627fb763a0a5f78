"""How MyBatis-Plus maps a class to a table, by its annotations and the global settings."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

from invcheck_ir.source import Span, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import Classes, Field, JavaClass
from invcheck_java.index.settings import Settings
from invcheck_java.interpreter.state.values import scalar_type
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.mapping.properties import Property, Typed
from invcheck_java.libraries.mybatis.definitions import Definitions, definitions_of

MAPPERS = ("BaseMapper", "MPJBaseMapper")
SERVICES = ("ServiceImpl", "IService", "CrudRepository", "IRepository", "MPJBaseServiceImpl", "MPJBaseService")
_SQL_TYPES = {Type.BOOL: "boolean", Type.INT: "bigint", Type.DECIMAL: "float", Type.TEXT: "text"}
_NUMBERED_ID_TYPES = {"0": "AUTO", "1": "INPUT", "2": "ASSIGN_ID", "3": "ASSIGN_UUID"}  # As version 2 has them.


@dataclass(frozen=True)
class Attribute:
    name: str
    column: str  # As SQL spells it.
    field: Property
    strategies: Mapping[str, str]  # When "insert", "update" and "where" use its value: NOT_NULL, ALWAYS and so on.
    fills: tuple[str, ...] = ()  # The statements, "insert" and "update", before which a handler sets it.
    handler: str = ""
    selected: bool = True
    update: str = ""  # What an update sets it to, with `%s` for the column.
    condition: str = ""  # How an example entity is matched by it, if not by equality.

    @property
    def label(self) -> str:
        return self.column.strip('`"').lower()


@dataclass(frozen=True)
class Entity:
    cls: JavaClass
    table: str
    key: Attribute | None
    key_source: str  # AUTO, INPUT, ASSIGN_ID or ASSIGN_UUID.
    others: tuple[Attribute, ...]
    version: Attribute | None
    flag: Attribute | None  # It marks the rows that are logically deleted,
    live: str  # by this SQL value
    deleted: str  # or this one.

    @property
    def attributes(self) -> tuple[Attribute, ...]:
        return (self.key, *self.others) if self.key else self.others

    @property
    def table_name(self) -> str:
        return self.table.rpartition(".")[2].strip('`"').lower()


def uses_plus(cls: JavaClass, supertypes: tuple[str, ...]) -> bool:
    """Whether a class extends one of these types of MyBatis-Plus."""
    return _parent(cls, supertypes) is not None


def _parent(cls: JavaClass, supertypes: tuple[str, ...]) -> Typed | None:
    for owner in cls.lineage:
        for kind, written in zip(owner.supertypes, owner.written.supertypes, strict=False):
            if isinstance(kind, str) and written.simple in supertypes:
                text = owner.index.files[owner.file.path]
                if "mybatisplus" in text or "yulichang" in text:
                    return Typed(written, owner)
    return None


def type_argument(cls: JavaClass, supertypes: tuple[str, ...], index: int) -> JavaClass | None:
    """The class that `cls` gives for a type variable of one of MyBatis-Plus's types."""
    parent = _parent(cls, supertypes)
    if parent is None or not parent.name.arguments:
        return None
    return Typed(parent.name.arguments[index], parent.context).seen_from(cls).bean


def entity_behind(cls: JavaClass) -> Entity | None:
    """The entity of a mapper, of a service, or of a class that stores itself."""
    stored = cls if uses_plus(cls, ("Model",)) else type_argument(cls, (*MAPPERS, *SERVICES), -1)
    return entity_of(stored) if stored else None


@lru_cache(maxsize=4096)
def entity_of(cls: JavaClass) -> Entity:
    definitions = definitions_of(cls.index, cls.service)
    fields = [each for each in cls.instance_fields if _is_stored(each, cls)]
    fields = list({each.declaration.name: each for each in fields}.values())
    marked_key = next((each for each in fields if each.declaration.modifiers.annotation("TableId")), None)
    key = marked_key or next((each for each in fields if each.declaration.name == "id"), None)
    attributes = {each: _attribute(each, cls, definitions) for each in fields}
    version = next((each for each in fields if each.declaration.modifiers.annotation("Version")), None)
    flag = next((each for each in fields if each.declaration.modifiers.annotation("TableLogic")), None)
    flag = flag or next(
        (each for each in fields if each.declaration.name == _global(definitions, "logic-delete-field")), None
    )
    live = _option(flag, "TableLogic", "value") or _global(definitions, "logic-not-delete-value") or "0"
    deleted = _option(flag, "TableLogic", "delval") or _global(definitions, "logic-delete-value") or "1"
    if flag and attributes[flag].field.type.kind == "String":
        live, deleted = (each if each.lower() == "null" else f"'{each}'" for each in (live, deleted))
    return Entity(
        cls,
        _table(cls, definitions),
        attributes[key] if key else None,
        _key_source(key, definitions),
        tuple(each for field, each in attributes.items() if field != key),
        attributes[version] if version else None,
        attributes[flag] if flag else None,
        live,
        deleted,
    )


def _global(definitions: Definitions, name: str) -> str:
    keys = (f"mybatis-plus.global-config.db-config.{name}", f"mybatis-plus.global-config.{name}")
    return next(filter(None, map(definitions.application.properties.get, keys)), "")


def _option(field: Field | None, mark: str, key: str) -> str:
    annotation = field.declaration.modifiers.annotation(mark) if field else None
    return (annotations.text(annotation, field.owner, key) or "") if field and annotation else ""


def _is_stored(field: Field, cls: JavaClass) -> bool:
    table = annotations.on_class(cls, "TableName")
    excluded = annotations.constants(*table, "excludeProperty") if table else []
    absent = _option(field, "TableField", "exist").lower() == "false" or field.declaration.name in excluded
    return not absent and "transient" not in field.declaration.modifiers


def _underscored(name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


def _table(cls: JavaClass, definitions: Definitions) -> str:
    mark, prefix = annotations.on_class(cls, "TableName"), _global(definitions, "table-prefix")
    if mark and (name := annotations.text(*mark)):
        return prefix * annotations.flag(*mark, "keepGlobalPrefix", False) + name
    return prefix + (cls.name if _global(definitions, "table-underline") == "false" else _underscored(cls.name))


def _key_source(key: Field | None, definitions: Definitions) -> str:
    own, usual = _option(key, "TableId", "type"), _global(definitions, "id-type")
    source = (own if own not in ("", "NONE") else usual or "ASSIGN_ID").upper().replace("-", "_")
    source = _NUMBERED_ID_TYPES.get(source, source)
    return {"NONE": "INPUT", "UUID": "ASSIGN_UUID"}.get(source, "ASSIGN_ID" if "WORKER" in source else source)


def _attribute(field: Field, cls: JavaClass, definitions: Definitions) -> Attribute:
    name = field.declaration.name
    own = properties.fields(cls)[name]

    def option(key: str) -> str:
        return _option(field, "TableField", key)

    def strategy(use: str) -> str:
        chosen = (option(f"{use}Strategy"), option("strategy"), _global(definitions, f"{use}-strategy"))
        found = next((each.upper().replace("-", "_") for each in chosen if each not in ("", "DEFAULT")), "NOT_NULL")
        return "ALWAYS" if found == "IGNORED" or (own.type.primitive and found != "NEVER") else found

    usual = _underscored(name) if definitions.maps_underscores else name
    return Attribute(
        name,
        _option(field, "TableId", "value") or option("value") or usual,
        own,
        {use: strategy(use) for use in ("insert", "update", "where")},
        tuple(use for use in ("insert", "update") if use.upper() in option("fill")),
        option("typeHandler"),
        option("select").lower() != "false",
        option("update"),
        option("condition"),
    )


# Tables for an application that keeps its DDL elsewhere.


@dataclass(frozen=True)
class EntityTable:
    name: str
    service: str
    span: Span
    columns: Mapping[str, str]  # The definition of each, by name.
    constraints: tuple[str, ...]
    extends: bool = True  # A dump that lacks one of the columns is older than the code.


def entity_tables(files: Mapping[str, str], settings: Settings) -> list[EntityTable]:
    """A table for each class that has a mapper or bears `@TableName`."""
    if not any("mybatisplus" in text for text in files.values()):
        return []
    classes = Classes(files, settings, (), lambda _, declaration: declaration)
    entities: dict[JavaClass, Entity] = {}
    for cls in classes.naming("TableName", *MAPPERS):
        try:
            found = [entity_behind(each) for each in classes.subclasses(cls)] if uses_plus(cls, MAPPERS) else []
            found += [entity_of(cls)] if cls.written.modifiers.annotation("TableName") else []
        except UnreadableError:
            continue  # The file that does not parse is reported where the code reaches it.
        entities |= {each.cls: each for each in found if each and each.attributes}
    return [
        _as_table(each, service or "")
        for cls, each in entities.items()
        for service in classes.services_of(cls.file.path)
    ]


def _as_table(entity: Entity, service: str) -> EntityTable:
    def definition(attribute: Attribute) -> str:
        rest = ""
        if attribute is entity.key:
            rest = "AUTO_INCREMENT" if entity.key_source == "AUTO" else "NOT NULL"
        elif attribute is entity.flag and entity.live.lower() != "null":
            rest = f"NOT NULL DEFAULT {entity.live}"
        elif attribute is entity.version and _sql_type(attribute) == "bigint":
            rest = "NOT NULL DEFAULT 0"
        return f"`{attribute.label}` {_sql_type(attribute)} {rest}"

    columns = {each.label: definition(each) for each in entity.attributes}
    key = (f"PRIMARY KEY (`{entity.key.label}`)",) if entity.key else ()
    return EntityTable(entity.table_name, service, entity.cls.written.span, columns, key)


def _sql_type(attribute: Attribute) -> str:
    kind = attribute.field.type.kind
    if isinstance(kind, JavaClass) and kind.kind == "enum":
        codes = [each for each in kind.fields.values() if each.declaration.modifiers.annotation("EnumValue")]
        given = [argument for each in kind.written.supertypes if each.simple == "IEnum" for argument in each.arguments]
        kind = next((each.simple for each in (*(code.declaration.type for code in codes), *given)), "String")
    held = scalar_type(kind) or Type.TEXT
    return _SQL_TYPES.get(held, held.value)
