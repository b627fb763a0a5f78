"""How Spring Data JDBC maps an aggregate to tables: a row for its root, and rows for the entities in it."""

import re
from dataclasses import dataclass
from functools import lru_cache

from invcheck_java.index import annotations
from invcheck_java.index.classes import Field, JavaClass, Kind
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.mapping.properties import Property, Typed

_REPOSITORIES = ("CrudRepository", "ListCrudRepository", "PagingAndSortingRepository", "Repository")
_OF_OTHER_STORES = ("Entity", "Document", "RedisHash", "Node", "KeySpace", "PrimaryKey")
_CONTAINERS = ("Set", "List", "Map", "Collection")


@dataclass(frozen=True)
class Column:
    name: str  # Of the property.
    field: Property
    column: str
    mark: str = ""  # The annotation that says who writes it: "Id", "Version", "CreatedDate" and so on.


@dataclass(frozen=True)
class Embedded:
    name: str
    field: Property
    value: "Mapped"


@dataclass(frozen=True)
class Held:
    """Entities in another table, whose rows refer back to their holder's."""

    name: str
    field: Property
    cls: JavaClass
    container: str  # Empty for a single entity.
    back: str
    key: str  # The column with a list's index.


@dataclass(frozen=True)
class Mapped:
    cls: JavaClass
    table: str
    columns: tuple[Column, ...]
    embedded: tuple[Embedded, ...]
    held: tuple[Held, ...]

    def marked(self, mark: str) -> Column | None:
        return next((each for each in self.columns if each.mark == mark), None)

    def paths(self) -> dict[str, str]:
        """The column of each property, by the name that a derived query gives it."""
        own = {each.name[0].upper() + each.name[1:]: each.column for each in self.columns}
        inner = ((each.name, *item) for each in self.embedded for item in each.value.paths().items())
        return own | {f"{name[0].upper()}{name[1:]}{path}": column for name, path, column in inner}

    def tables(self, depth: int = 0) -> frozenset[str]:
        below = (mapped(each.cls).tables(depth + 1) for each in self.held if depth < len(_CONTAINERS))
        return frozenset({self.table}).union(*below)


def root_of(repository: Kind) -> JavaClass | None:
    """The aggregate root of a repository, if the repository is one of Spring Data JDBC's."""
    if not isinstance(repository, JavaClass) or repository.kind != "interface":
        return None
    for owner in repository.lineage:
        for parent in owner.written.supertypes:
            if parent.simple.removeprefix("List") in _REPOSITORIES and parent.arguments:
                root = Typed(parent.arguments[0], owner).seen_from(repository).bean
                return root if root and is_mapped(root) else None
    return None


def is_mapped(cls: JavaClass) -> bool:
    texts = [cls.index.files[each.file.path] for each in cls.lineage]
    signs = ("springframework.data.relational", "springframework.data.annotation")
    foreign = annotations.on_class(cls, *_OF_OTHER_STORES) or any("data.cassandra" in text for text in texts)
    return not foreign and any(sign in text for text in texts for sign in signs)


@lru_cache(maxsize=4096)
def mapped(cls: JavaClass, prefix: str = "") -> Mapped:
    mark = annotations.on_class(cls, "Table")
    table = ((annotations.text(*mark, "value", "name") if mark else "") or _underscored(cls.name)).lower()
    columns, embedded, held = [], [], []
    for name, own in properties.fields(cls).items():
        field = own.member
        assert isinstance(field, Field)
        marks, kind = field.declaration.modifiers, own.type.kind
        container = kind if isinstance(kind, str) and kind in _CONTAINERS else ""
        inner = own.type.argument(int(container == "Map")).bean if container else own.type.bean
        if marks.annotation("Transient"):
            continue
        if inner and marks.annotation("Embedded", "Nullable", "Empty") and not container:
            embedded.append(
                Embedded(name, own, mapped(inner, prefix + _option(field, "prefix", "Embedded", "Nullable", "Empty")))
            )
        elif inner and not _has_converter(inner):
            back = _option(field, "idColumn", "MappedCollection") or _option(field, "value", "Column") or table
            key = _option(field, "keyColumn", "MappedCollection") or f"{back}_key"
            held.append(Held(name, own, inner, container, back.lower(), key.lower()))
        else:
            written = marks.annotation("Id", "Version", "ReadOnlyProperty", "InsertOnlyProperty", *AUDITED)
            column = prefix + (_option(field, "value", "Column") or _underscored(name))
            columns.append(Column(name, own, column.lower(), written.name if written else ""))
    return Mapped(cls, table, tuple(columns), tuple(embedded), tuple(held))


AUDITED = ("CreatedDate", "CreatedBy", "LastModifiedDate", "LastModifiedBy")


def _has_converter(cls: JavaClass) -> bool:
    parents = (parent for each in cls.index.naming("Converter") for parent in each.written.supertypes)
    return any(parent.simple == "Converter" and parent.argument(0).simple == cls.name for parent in parents)


def _option(field: Field, key: str, *marks: str) -> str:
    annotation = field.declaration.modifiers.annotation(*marks)
    return (annotations.text(annotation, field.owner, key) or "") if annotation else ""


def _underscored(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])([A-Z])", r"_\1", name).lower()
