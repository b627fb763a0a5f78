"""Turns the rows of a result set into values, maps and objects."""

from collections.abc import Callable
from functools import partial

from invcheck_ir.expr import TRUE, Expr, Op
from invcheck_java.index.classes import JavaClass, Kind, name_of
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    BOXES,
    NULL,
    ClassObject,
    Object,
    Single,
    Unknown,
    Value,
    integer,
    scalar_type,
    string,
)
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.mapping import properties

MODELS = Models()
RowReader = Callable[[ResultSet, int], Value]  # Takes the rows, on the one to read, and its number from 0.


def with_rows(m: Machine, rows: Value, use: Callable[[ResultSet], Value | None]) -> Value:
    """The result of SQL that was not read stays unknown."""
    return m.each(rows, lambda one: use(one) if isinstance(one, ResultSet) else one)


def collect(m: Machine, rows: ResultSet, read: RowReader) -> Collection:
    result = Collection("ArrayList")

    def add(number: int) -> None:
        result.add(m, read(rows, number))

    for number in range(rows.width):
        with java.new_round(m):
            m.when(java.as_condition(m, java.invoke(m, rows, "next")), partial(add, number))
    return result


def only(m: Machine, found: Collection, none: str | None, several: str) -> Value:
    """The one element, or these exceptions. With no exception for none, that gives null."""
    size = found.size(m)
    empty = m.terms.apply(Op.EQ, size, integer(0).term)
    if none:
        m.fail(none, empty)
    m.fail(several, m.terms.apply(Op.GT, size, integer(1).term))
    return m.when(empty, lambda: NULL, lambda: java.invoke(m, found, "get", integer(0)))


def column(m: Machine, rows: ResultSet, index: int, kind: Kind) -> Value:
    """A column of the current row, counted from 0. SQL's NULL is null, also for a primitive."""
    position, kind = integer(index + 1), BOXES.get(kind, kind) if isinstance(kind, str) else kind
    if kind in ("Object", "Number"):
        return java.invoke(m, rows, "getObject", position)
    if kind == "[]":
        return java.invoke(m, rows, "getBytes", position)
    if not scalar_type(kind):
        m.unreadable(f"reading a column as {name_of(kind)} is not modelled", "docs/sql.md lists what is modelled")
    if isinstance(kind, str):
        return java.invoke(m, rows, "getObject", position, java.class_object(m, kind))
    name = java.invoke(m, rows, "getString", position)
    return m.when(m.is_null(name), lambda: NULL, lambda: java.enum_named(m, kind, java.as_scalar(m, name).term))


class _Row(Map):
    """Its keys are labels, in any letter case."""

    def find(self, m: Machine, wanted: Value) -> list[Expr]:
        return super().find(m, string(m.terms.apply(Op.LOWER, java.text_of(m, wanted))))


def as_map(m: Machine, rows: ResultSet, number: int = 0) -> Map:
    cells = (MapEntry(string(label), column(m, rows, at, "Object")) for at, label in enumerate(rows.labels))
    return _Row("LinkedHashMap", [(TRUE, each) for each in cells])


def as_value(m: Machine, kind: Kind, rows: ResultSet, number: int = 0) -> Value:
    if len(rows.labels) != 1:
        m.fail("IncorrectResultSetColumnCountException")
    return column(m, rows, 0, kind)


def as_object(m: Machine, cls: JavaClass, rows: ResultSet, number: int = 0) -> Value:
    """Spring matches a label to a constructor's parameter or a setter, ignoring case and underscores."""
    labels = [_plain(each) for each in rows.labels]

    def read(name: str, wanted: properties.Typed) -> Value:
        if _plain(name) not in labels:
            m.fail("BadSqlGrammarException")
        value = column(m, rows, labels.index(_plain(name)), wanted.kind)
        if wanted.primitive:
            m.fail("TypeMismatchException", m.is_null(value))
        return value

    constructor = properties.needed_constructor(cls)
    given = properties.parameters(constructor) if constructor else {}
    result = java.construct(m, cls, [read(*each) for each in given.items()])
    for name, setter in (properties.fields(cls, only_public=True) | properties.writable(cls)).items():
        if _plain(name) in labels and name not in given:
            setter.write(m, result, read(name, setter.type))
    return result


def _plain(name: str) -> str:
    return name.replace("_", "").lower()


def reader_for(m: Machine, kind: Kind) -> RowReader:
    if isinstance(kind, JavaClass) and not scalar_type(kind):
        return partial(as_object, m, kind)
    return partial(as_value, m, kind)


class _RowMapper(Object):
    kind = "RowMapper"

    def __init__(self, read: RowReader) -> None:
        self.read = read


@MODELS.static(
    "BeanPropertyRowMapper DataClassRowMapper SimplePropertyRowMapper SingleColumnRowMapper", "new/1 newInstance/1"
)
def _new_mapper(call: Call) -> Value:
    wanted = call[0]
    if not isinstance(wanted, ClassObject):
        raise UnmodelledError
    return _RowMapper(reader_for(call.m, wanted.named))


@MODELS.static("ColumnMapRowMapper", "new")
def _new_map_mapper(call: Call) -> Value:
    return _RowMapper(partial(as_map, call.m))


@MODELS.method("RowMapper", "mapRow")
def _map_row(call: Call, mapper: Single) -> Value:
    if not isinstance(mapper, _RowMapper):
        return java.apply(call.m, mapper, *call.arguments)
    return with_rows(call.m, call[0], lambda rows: mapper.read(rows, 0))


class KeyHolder(Object):
    kind = "GeneratedKeyHolder"
    mutable = True

    def __init__(self) -> None:
        self.rows = Collection("ArrayList")

    def fill(self, m: Machine, keys: Value) -> None:
        with_rows(m, keys, lambda rows: self.rows.become(m, java.entries_of(m, collect(m, rows, partial(as_map, m)))))
        if isinstance(keys, Unknown):
            self.rows.become(m, [(TRUE, keys)])


@MODELS.static("GeneratedKeyHolder", "new/0")
def _new_key_holder(call: Call) -> Value:
    return KeyHolder()


@MODELS.method("GeneratedKeyHolder", "getKeyList getKeys getKey getKeyAs")
def _keys(call: Call, holder: KeyHolder) -> Value:
    m = call.m
    if call.name == "getKeyList":
        return holder.rows
    row = only(m, holder.rows, None, "InvalidDataAccessApiUsageException")

    def value(one: Map) -> Value:
        keys = java.entries_of(m, java.invoke(m, one, "values"))
        if len(keys) > 1:
            m.warn("several-keys", "the driver returns every column as a key, so this throws", "name the key's column")
            m.fail("InvalidDataAccessApiUsageException")
        return keys[0][1]

    return row if call.name == "getKeys" else m.each(row, lambda one: value(one) if isinstance(one, Map) else one)
