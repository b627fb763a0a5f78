"""Maps, as collections of entries."""

from collections.abc import Iterable
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    ClassObject,
    Entries,
    Object,
    Scalar,
    Single,
    Value,
    boolean,
    boxed,
)
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_CLASSES = "HashMap LinkedHashMap TreeMap EnumMap ConcurrentHashMap Hashtable"
MODELS.extends("Object", "Map Entry")
MODELS.extends("Map", f"{_CLASSES} SortedMap ConcurrentMap")
MODELS.extends("SortedMap", "NavigableMap")
MODELS.extends("NavigableMap", "TreeMap")
MODELS.extends("ConcurrentMap", "ConcurrentHashMap")


class MapEntry(Object):
    kind = "Entry"

    def __init__(self, key: Value, value: Value) -> None:
        self.key, self.value = boxed(key), Cell(boxed(value))

    def parts(self) -> Iterable[Value]:
        return (self.key, *self.value.values())


class Map(Collection):
    def key(self, m: Machine, element: Value) -> Value:
        """After a sort, which entry is in a place may differ by path."""
        return m.merge([(when, each.key) for when, each in m.options(element) if isinstance(each, MapEntry)])

    def lookup(self, m: Machine, key: Value) -> tuple[Expr, Value]:
        """Whether a key is there, and its value or null."""
        which = self.find(m, key)
        found = m.terms.or_(*which)
        return found, m.when(found, lambda: java.invoke(m, self.pick(m, which), "getValue"), lambda: NULL)

    def put(self, m: Machine, key: Value, value: Value) -> None:
        which = self.find(m, key)
        found = m.terms.or_(*which)
        m.when(found, lambda: java.invoke(m, self.pick(m, which), "setValue", value))
        self.replace(m, (*self.held.content, (m.terms.and_(m.guard, m.terms.not_(found)), MapEntry(key, value))))

    def update(self, m: Machine, key: Value, value: Value) -> Value:
        """Put a value, or remove the key if it is null."""
        m.when(m.is_null(value), lambda: boolean(self.remove(m, self.find(m, key))), lambda: self.put(m, key, value))
        return boxed(value)

    def merge(self, m: Machine, key: Value, value: Value, combine: Value) -> Value:
        old, value = self.lookup(m, key)[1], boxed(java.require(m, value))
        return self.update(m, key, m.when(m.is_null(old), lambda: value, lambda: java.apply(m, combine, old, value)))


@MODELS.shape("Map HashMap LinkedHashMap TreeMap ConcurrentMap ConcurrentHashMap")
def _any_map(symbols: Symbols, declared: TypeName) -> Value:
    terms, length, places = symbols.m.terms, symbols.length(), list(map(symbols.at, range(symbols.m.settings.loop)))
    keys = [each.at("key").value(declared.argument(0)) for each in places]
    symbols.distinct(length, keys)
    pairs = (
        MapEntry(key, each.at("value").value(declared.argument(1))) for key, each in zip(keys, places, strict=True)
    )
    entries = [(terms.apply(Op.GT, length, const(index)), each) for index, each in enumerate(pairs)]
    return Map("TreeMap" if declared.simple == "TreeMap" else "LinkedHashMap", entries)


@MODELS.static(_CLASSES, "new")
def _new(call: Call) -> Value:
    result = Map(str(call.kind))
    if not call.arguments or isinstance(call[0], Scalar | ClassObject):
        return result
    if call.kind == "TreeMap" and java.is_a(call.m, call[0], "Map") == FALSE:
        result.comparator = call[0]
    else:
        result.comparator = call[0].comparator if call.kind == "TreeMap" and isinstance(call[0], Map) else NULL
        _put_all(call, result)
    return result


@MODELS.static("Map", "of ofEntries copyOf")
@MODELS.static("Collections", "emptyMap singletonMap")
def _of(call: Call) -> Value:
    if call.name == "copyOf":
        return Map("HashMap", java.entries_of(call.m, java.invoke(call.m, call[0], "entrySet")), frozen=True)
    pairs = call.arguments if call.name == "ofEntries" else map(MapEntry, call.arguments[::2], call.arguments[1::2])
    result = Map("HashMap")
    for key, value in (_parts(call.m, each) for each in pairs):
        if call.kind == "Map":
            key, value = java.require(call.m, key), java.require(call.m, value)
            call.m.fail("IllegalArgumentException", call.terms.or_(*result.find(call.m, key)))
        result.replace(call.m, (*result.held.content, (TRUE, MapEntry(key, value))))
    result.frozen, result.mutable = True, False
    return result


@MODELS.static("Map SimpleEntry SimpleImmutableEntry", "entry new/2")
def _entry(call: Call) -> Value:
    return MapEntry(call[0], call[1])


@MODELS.method("Entry", "getKey getValue setValue")
def _use_entry(call: Call, entry: MapEntry) -> Value:
    old = entry.key if call.name == "getKey" else call.m.read(entry.value)
    if call.arguments:
        call.m.write(entry.value, boxed(call[0]))
    return old


@MODELS.method("Map", "get getOrDefault put putIfAbsent replace/2 remove/1")
def _access(call: Call, table: Map) -> Value:
    m = call.m
    found, old = table.lookup(m, call[0])
    conditions = {"put": TRUE, "putIfAbsent": m.is_null(old), "replace": found}
    if call.name in conditions:
        m.when(conditions[call.name], lambda: table.put(m, call[0], call[1]))
    elif call.name == "remove":
        table.remove(m, table.find(m, call[0]))
    return m.select(found, old, boxed(call[1])) if call.name == "getOrDefault" else old


@MODELS.method("Map", "putAll")
def _put_all(call: Call, table: Map) -> None:
    m = call.m
    java.iterate(m, java.invoke(m, call[0], "entrySet"), lambda each: table.put(m, *_parts(m, each)))


@MODELS.method("Map", "merge")
def _merge(call: Call, table: Map) -> Value:
    return table.merge(call.m, call[0], call[1], call[2])


@MODELS.method("Map", "compute computeIfAbsent computeIfPresent")
def _compute(call: Call, table: Map) -> Value:
    m, old = call.m, table.lookup(call.m, call[0])[1]
    absent = m.is_null(old)
    runs = {"compute": TRUE, "computeIfAbsent": absent, "computeIfPresent": m.terms.not_(absent)}[call.name]
    arguments = (call[0],) if call.name == "computeIfAbsent" else (call[0], old)
    return m.when(runs, lambda: table.update(m, call[0], java.apply(m, call[1], *arguments)), lambda: old)


class _View(Collection):
    """A map's entries, keys or values. It holds the very same entries, so each sees the other's changes."""

    def __init__(self, table: Map, name: str) -> None:
        super().__init__("Collection" if name == "values" else "LinkedHashSet", frozen=table.frozen)
        self.held, self._table, self._name = table.held, table, name

    def shown(self, m: Machine, held: Value) -> Value:
        return (
            held
            if self._name == "entrySet"
            else java.invoke(m, held, "getValue" if self._name == "values" else "getKey")
        )

    def entries(self, m: Machine) -> Entries:
        return [(when, m.when(when, partial(self.shown, m, each))) for when, each in self._table.entries(m)]

    def settle(self, m: Machine) -> None:
        self._table.settle(m)

    def add(self, m: Machine, element: Value) -> Expr:
        m.fail("UnsupportedOperationException")
        return FALSE


@MODELS.method("Map", "entrySet keySet values")
def _view(call: Call, table: Map) -> Value:
    return _View(table, call.name)


@MODELS.method("Map", "replaceAll")
def _replace_all(call: Call, table: Map) -> None:
    m = call.m
    java.iterate(m, table, lambda each: java.invoke(m, each, "setValue", java.apply(m, call[0], *_parts(m, each))))


def _parts(m: Machine, entry: Value) -> tuple[Value, Value]:
    return java.invoke(m, entry, "getKey"), java.invoke(m, entry, "getValue")


@MODELS.method("Map", "remove/2")
def _remove_pair(call: Call, table: Map) -> Value:
    return boolean(table.remove_where(call.m, lambda each: java.equal(call.m, each, MapEntry(call[0], call[1]))))


@MODELS.method("Map", "replace/3")
def _replace_pair(call: Call, table: Map) -> Value:
    found, old = table.lookup(call.m, call[0])
    matches = call.terms.and_(found, java.equal(call.m, old, call[1]))
    call.m.when(matches, lambda: table.put(call.m, call[0], call[2]))
    return boolean(matches)


@MODELS.method("Entry", "equals")
def _equals(call: Call, entry: MapEntry) -> Value:
    m = call.m

    def same(other: Single) -> Value:
        pairs = zip(_parts(m, entry), _parts(m, other), strict=True) if isinstance(other, MapEntry) else None
        return boolean(m.terms.and_(*(java.equal(m, *pair) for pair in pairs)) if pairs else FALSE)

    return m.each(call[0], same)


@MODELS.method("Map", "containsValue")
def _contains_value(call: Call, table: Map) -> Value:
    return java.invoke(call.m, java.invoke(call.m, table, "values"), "contains", call[0])


@MODELS.method("Map", "forEach")
def _for_each(call: Call, table: Map) -> None:
    m = call.m
    java.iterate(m, table, lambda entry: java.apply(m, call[0], *_parts(m, entry)))
