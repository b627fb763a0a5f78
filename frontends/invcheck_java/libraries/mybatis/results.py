"""Turns rows into objects, by a result map or by the names of the columns."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from xml.etree.ElementTree import Element

from invcheck_ir.build import null
from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Value, string
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.mapping.properties import Property, Typed
from invcheck_java.libraries.mybatis import handlers, paging
from invcheck_java.libraries.mybatis.definitions import Definitions
from invcheck_java.libraries.mybatis.ognl import members, read_property
from invcheck_java.libraries.spring_jdbc import rows
from invcheck_java.syntax.tree import TypeName

# Runs a nested select, given a namespace, an id, a parameter and the type of the result.
Select = Callable[[str, str, Value, Typed], Value]
_HINT = "docs/sql.md lists what is"
_ALIASES = {"int": "Integer", "integer": "Integer", "long": "Long", "string": "String", "boolean": "Boolean"}
_ALIASES |= {"map": "Map", "hashmap": "Map", "bigdecimal": "BigDecimal", "decimal": "BigDecimal", "double": "Double"}
_DEEPEST = 4


def element_type(m: Machine, typed: Typed) -> Typed:
    """What one row becomes, for a method or property of this type."""
    several = (
        typed.name.dimensions
        or paging.simple_name(typed.kind) == "Page"
        or {"Iterable", "Optional"} & {*m.lineage(typed.kind)}
    )
    return typed.argument() if several and typed.name.name != "byte" else typed


@dataclass(frozen=True)
class Shape:
    """A result map, with those that it extends."""

    target: Typed
    mappings: Sequence[Element] = ()
    namespace: str = ""
    automatic: str | None = None  # Its `autoMapping`.
    prefix: str = ""

    @property
    def joined(self) -> list[Element]:
        """The associations and collections that are filled from the same rows."""
        return [each for each in self.mappings if each.tag in ("association", "collection") and not each.get("select")]


def shape_of(m: Machine, definitions: Definitions, namespace: str, element: Element, declared: Typed) -> Shape:
    """For a statement, a result map, an association or a collection."""
    named = next(filter(None, map(element.get, ("resultType", "type", "ofType", "javaType"))), "")
    cls = definitions.class_named(named) if named and (declared.bean or declared.kind == "Object") else None
    target = properties.type_of(cls) if cls else declared
    if declared.kind == "Object" and (usual := _ALIASES.get(named.rpartition(".")[2].lower())):
        target = Typed(TypeName(usual), declared.context)
    own = [] if element.tag in ("select", "selectKey") else list(element)
    if any(each.tag == "discriminator" or each.get("resultSet") for each in element.iter()):
        m.unreadable("a discriminator or a second result set is not modelled", _HINT)
    reference = element.get("resultMap") or element.get("extends")
    if reference is None:
        return Shape(target, own, namespace, element.get("autoMapping"))
    found = definitions.find(namespace, reference, "resultMap")
    if found is None:
        m.unreadable(f"there is no result map {reference}", "include its mapper in the app folder")
    base = shape_of(m, definitions, found[1], found[0], target)
    inherited = [each for each in base.mappings if each.get("property") not in {mine.get("property") for mine in own}]
    automatic = element.get("autoMapping") or base.automatic
    return Shape(target if cls else base.target, [*inherited, *own], base.namespace, automatic)


class Reader:
    def __init__(
        self, m: Machine, definitions: Definitions, select: Select | None, shape: Shape, result: ResultSet
    ) -> None:
        self.m, self._definitions, self._select, self._shape, self._rows = m, definitions, select, shape, result
        self._seen: dict[tuple[Element, ...], list[tuple[Expr, Sequence[Value], Value]]] = {}

    def read(self) -> Collection:
        m = self.m
        if not self._shape.joined:
            return rows.collect(m, self._rows, lambda *_: self._object(self._shape))
        result = Collection("ArrayList")
        rows.collect(
            m, self._rows, lambda *_: self._join(self._shape, (), [], partial(partial(java.invoke, m), result, "add"))
        )
        return result

    def _index(self, shape: Shape, column: str) -> int | None:
        label = (shape.prefix + column).lower()
        return self._rows.labels.index(label) if label in self._rows.labels else None

    def _column(self, shape: Shape, column: str, wanted: Typed | None = None, handler: str = "") -> Value:
        index = self._index(shape, column)
        if index is None:
            return NULL
        if wanted is None:
            return rows.column(self.m, self._rows, index, "Object")
        return handlers.from_column(self.m, self._definitions, self._rows, index, wanted, handler)

    def _object(self, shape: Shape) -> Value:
        """Null if every column that it takes is NULL."""
        m, cls = self.m, shape.target.bean
        if cls is None or handlers.converts(self._definitions, cls):
            if "Map" in m.lineage(shape.target.kind):
                return rows.as_map(m, self._rows)
            return handlers.from_column(m, self._definitions, self._rows, 0, shape.target, "")
        arguments = self._arguments(shape, cls)
        result = java.construct(m, cls, arguments)
        found: list[Expr] = [TRUE] if arguments else []
        for path, column, handler in self._columns(shape, cls):
            if self._index(shape, column) is None or (arguments and cls.kind == "record"):
                continue
            setters = _setters(m, cls, path)
            value = self._column(shape, column, setters[-1].type, handler)
            found.append(m.terms.not_(m.is_null(value)))
            m.when(found[-1], partial(_write, m, result, setters, path, value))
        for mapping in (each for each in shape.mappings if each.get("select")):
            self._nested_select(shape, mapping, cls, result)
        return m.select(m.terms.or_(*found), result, NULL)

    def _arguments(self, shape: Shape, cls: JavaClass) -> list[Value]:
        """With no `<constructor>` and no constructor without parameters, the columns are passed in their order."""
        given = [argument for each in shape.mappings if each.tag == "constructor" for argument in each]
        sized = (each for each in cls.constructors if len(each.declaration.parameters) == len(given))
        constructor = next(sized, None) if given else properties.needed_constructor(cls)
        parameters = properties.parameters(constructor) if constructor else {}
        named = {each.get("name"): each.get("column", "") for each in given}
        columns = [each.get("column", "") for each in given] or self._rows.labels
        if len(columns) < len(parameters) or any(each.get("select") or each.get("resultMap") for each in given):
            self.m.unreadable(f"how MyBatis constructs {cls.name} is not modelled", _HINT)
        return [
            self._column(shape, named.get(name, columns[at]), typed)
            for at, (name, typed) in enumerate(parameters.items())
        ]

    def _columns(self, shape: Shape, cls: JavaClass) -> list[tuple[str, str, str]]:
        """Each property's path, with its column and the type handler that is named for it."""
        plain = (each for each in shape.mappings if each.tag in ("id", "result") and each.get("property"))
        mapped = [(each.attrib["property"], each.get("column", ""), each.get("typeHandler", "")) for each in plain]
        automatic = shape.automatic == "true" or (shape.automatic is None and not self._shape.joined)
        if not automatic or cls.kind == "record":
            return mapped
        taken = {
            each.get(key, "").lower()
            for each in shape.mappings
            for key in ("column", "property")
            if not each.get("select")
        }
        labels = (
            each.removeprefix(shape.prefix.lower())
            for each in self._rows.labels
            if each.startswith(shape.prefix.lower())
        )
        for label in (each for each in labels if each not in taken):
            path = self._find_path(cls, label.replace("_", "") if self._definitions.maps_underscores else label)
            if path and path.lower() not in taken:
                mapped.append((path, label, ""))
        return mapped

    def _find_path(self, cls: JavaClass, label: str) -> str | None:
        first, _, rest = label.partition(".")
        name = next((name for name in members(cls, True) if name.lower() == first), None)
        inner = members(cls, True)[name].type.bean if name else None
        if not rest:
            return name if inner is None or handlers.converts(self._definitions, inner) else None
        path = self._find_path(inner, rest) if inner else None
        return path and f"{name}.{path}"

    def _nested_select(self, shape: Shape, mapping: Element, cls: JavaClass, holder: Value) -> None:
        m, path, column = self.m, mapping.attrib["property"], mapping.get("column", "")
        assert self._select
        if mapping.get("fetchType", "").lower() == "lazy":
            message = "a lazy nested select is taken to run at once, though it runs when its property is first used"
            m.gap(UnreadableError(Diagnostic("lazy-select", message, m.span, _HINT + " modelled"), frozenset()))
        pairs = re.findall(r"(\w+)\s*=\s*(\w+)", column)
        entries = [(TRUE, MapEntry(string(name), self._column(shape, each))) for name, each in pairs]
        key, setters = Map("HashMap", entries) if pairs else self._column(shape, column), _setters(m, cls, path)
        select = partial(self._select, shape.namespace, mapping.attrib["select"], key, setters[-1].type)
        m.when(m.terms.not_(m.is_null(key)), lambda: _write(m, holder, setters, path, select()))

    def _join(
        self, shape: Shape, place: tuple[Element, ...], outer: Sequence[Value], link: Callable[[Value], Value | None]
    ) -> Value:
        """Add the current row to the object with its ids, which is made and linked if there is none yet."""
        m = self.m
        ids = [each for each in shape.mappings if each.tag == "id"] or [
            each for each in shape.mappings if each.tag == "result"
        ]
        key = [
            *outer,
            *(self._column(shape, column) for column in [each.get("column", "") for each in ids] or self._rows.labels),
        ]
        seen = self._seen.setdefault(place, [])
        # Each match is opaque, or the conditions would double with every row.
        matches = (
            (_opaque(m, when, m.terms.and_(*map(partial(java.equal, m), key, theirs))), each)
            for when, theirs, each in seen
        )
        known = m.merge([*matches, (TRUE, NULL)])

        def create() -> Value:
            made = self._object(shape)
            present = m.terms.not_(m.is_null(made))
            seen.append((m.terms.and_(m.guard, present), key, made))
            m.when(present, lambda: link(made))
            return made

        holder = m.when(m.is_null(known), create, lambda: known)
        for mapping in shape.joined:
            fill = partial(self._join_property, shape, mapping, (*place, mapping), key, holder)
            m.when(m.terms.not_(m.is_null(holder)), fill)
        return holder

    def _join_property(
        self, shape: Shape, mapping: Element, place: tuple[Element, ...], key: Sequence[Value], holder: Value
    ) -> None:
        m, path = self.m, mapping.attrib["property"]
        if len(place) > _DEEPEST:
            m.unreadable("result maps that refer to each other are not modelled", _HINT)
        if shape.target.bean is None:
            m.unreadable("a nested result within a map is not modelled", _HINT)
        setters = _setters(m, shape.target.bean, path)
        typed, link = setters[-1].type, partial(_write, m, holder, setters, path)
        inner = shape_of(m, self._definitions, shape.namespace, mapping, element_type(m, typed))
        inner = replace(inner, prefix=shape.prefix + mapping.get("columnPrefix", ""))
        if mapping.tag == "association":
            self._join(inner, place, key, link)
            return
        read = partial(m.each, holder, partial(read_property, m, path))
        m.when(m.is_null(read()), lambda: link(new_collection(m, typed)))
        self._join(inner, place, key, partial(partial(java.invoke, m), read(), "add"))


def _opaque(m: Machine, first: Expr, second: Expr) -> Expr:
    """Both conditions, as a new one of which nothing is known. `Terms` does not look into what may be NULL."""
    return m.terms.truth(m.terms.if_(first, second, null(Type.BOOL)))


def new_collection(m: Machine, typed: Typed) -> Collection:
    return Collection("LinkedHashSet" if "Set" in m.lineage(typed.kind) else "ArrayList")


def _setters(m: Machine, cls: JavaClass, path: str) -> list[Property]:
    setters: list[Property] = []
    for step in path.split("."):
        owner = setters[-1].type.bean if setters else cls
        if owner is None or step not in members(owner, True):
            m.unreadable(f"{cls.name} has no property {path}", "correct the result map")
        setters.append(members(owner, True)[step])
    return setters


def _write(m: Machine, holder: Value, setters: Sequence[Property], path: str, value: Value) -> None:
    """The objects on the way are made as they are needed."""
    for step, setter in zip(path.split("."), setters[:-1], strict=False):
        read = partial(m.each, holder, partial(read_property, m, step))
        m.when(m.is_null(read()), partial(_create, m, holder, setter))
        holder = read()
    setters[-1].write(m, holder, value)


def _create(m: Machine, holder: Value, setter: Property) -> None:
    setter.write(m, holder, java.construct(m, setter.type.kind, ()))
