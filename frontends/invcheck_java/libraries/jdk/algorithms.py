"""What compares, rearranges or takes a part of whole collections."""

from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import outside
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Closure,
    Entries,
    Scalar,
    Single,
    Unknown,
    Value,
    boolean,
    boxed,
    integer,
)
from invcheck_java.libraries.jdk.collections import Collection, Snapshot
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jdk.ordering import compare, in_order

MODELS = Models()


@MODELS.static("Collections", "frequency")
def _frequency(call: Call) -> Value:
    return integer(call.terms.count(Collection("ArrayList", java.entries_of(call.m, call[0])).find(call.m, call[1])))


@MODELS.static("Collections", "disjoint")
def _disjoint(call: Call) -> Value:
    m = call.m
    shared = Collection("ArrayList", java.entries_of(m, call[0])).where(
        m, lambda each: java.as_condition(m, java.invoke(m, call[1], "contains", each))
    )
    return boolean(m.terms.not_(m.terms.or_(*shared)))


@MODELS.method("List Set Map", "equals")
def _equals(call: Call, collection: Collection) -> Value:
    m, family = call.m, next(each for each in ("List", "Set", "Map") if each in call.m.lineage(collection.kind))

    def same(other: Single) -> Value:
        if isinstance(other, Unknown):
            raise UnmodelledError
        if not isinstance(other, Collection) or family not in m.lineage(other.kind):
            return boolean(FALSE)
        return m.when(
            m.terms.apply(Op.EQ, collection.size(m), other.size(m)), partial(alike, other), lambda: boolean(FALSE)
        )

    def alike(other: Collection) -> Value:
        if family != "List":
            theirs = Collection("ArrayList", java.entries_of(m, other))
            return java.invoke(m, theirs, "containsAll", Collection("ArrayList", java.entries_of(m, collection)))
        indices = map(const, range(len(collection.held.content)))
        positions = Collection(
            "ArrayList", [(m.terms.apply(Op.LT, at, collection.size(m)), integer(at)) for at in indices]
        )
        differ = positions.where(
            m,
            lambda at: m.terms.not_(java.equal(m, *(java.invoke(m, each, "get", at) for each in (collection, other)))),
        )
        return boolean(m.terms.not_(m.terms.or_(*differ)))

    return m.each(call[0], same)


@MODELS.method("List", "sort")
def _sort(call: Call, collection: Collection) -> None:
    collection.become(call.m, in_order(call.m, java.entries_of(call.m, collection), call[0]))


@MODELS.static("Collections", "sort reverse")
def _rearrange(call: Call) -> Value:
    if call.name == "sort":
        return java.invoke(call.m, call[0], "sort", call[1] if call.arguments[1:] else NULL)
    return call.m.each_of(call[0], Collection, lambda one: one.become(call.m, java.entries_of(call.m, one)[::-1]))


@MODELS.static("Collections", "swap")
def _swap(call: Call) -> Value:
    m, items = call.m, call[0]
    return java.invoke(
        m, items, "set", call[1], java.invoke(m, items, "set", call[2], java.invoke(m, items, "get", call[1]))
    )


@MODELS.static("Collections", "shuffle")
def _shuffle(call: Call) -> None:
    m = call.m

    def shuffle(collection: Collection) -> None:
        ranks = [
            (when, integer(m.choose(Type.INT, Origin.RANDOM, "a place in a shuffle")))
            for when, _ in java.entries_of(m, collection)
        ]
        pairs = [
            (when, Collection("ArrayList", [(TRUE, rank), (TRUE, each)]))
            for (when, rank), (_, each) in zip(ranks, java.entries_of(m, collection), strict=True)
        ]
        ordered = in_order(m, pairs, NULL, lambda pair: java.invoke(m, pair, "getFirst"))
        collection.become(m, [(when, m.when(when, partial(java.invoke, m, pair, "getLast"))) for when, pair in ordered])

    m.each_of(java.require(m, call[0]), Collection, shuffle)


@MODELS.method("List", "replaceAll")
def _replace_all(call: Call, collection: Collection) -> None:
    m = call.m
    collection.become(
        m,
        [
            (when, boxed(m.when(when, partial(java.apply, m, call[0], each))))
            for when, each in java.entries_of(m, collection)
        ],
    )


@MODELS.method("List", "subList")
def _sub_list(call: Call, collection: Collection) -> Value:
    m, terms, start, end = call.m, call.terms, call.number(0), call.number(1)
    beyond = outside(m, end, terms.total((collection.size(m), ONE)))
    m.fail("IndexOutOfBoundsException", terms.or_(beyond, outside(m, start, terms.total((end, ONE)))))
    entries, kept = java.entries_of(m, collection), []
    for index, (when, element) in enumerate(entries):
        position = terms.count(earlier for earlier, _ in entries[:index])
        kept.append((terms.and_(when, terms.apply(Op.GE, position, start), terms.apply(Op.LT, position, end)), element))
    return _view(m, collection, kept)


class _Copy(Collection):
    """It stands for a live view, and so cannot be changed."""

    def replace(self, m: Machine, entries: Entries) -> None:
        m.unreadable("changing a collection through a view of it is not modelled")

    def settle(self, m: Machine) -> None:
        m.store(self.held, self.entries(m))


class _MapCopy(_Copy, Map):
    pass


def _view(m: Machine, source: Collection, entries: Entries, comparator: Value = NULL) -> Collection:
    view = (_MapCopy if str(source.kind).endswith("Map") else _Copy)(str(source.kind))
    view.held, view.comparator = Snapshot(m, tuple(entries), source.held), comparator
    return view


@MODELS.method("List Deque TreeSet TreeMap", "reversed descendingSet descendingMap")
def _backwards(call: Call, collection: Collection) -> Value:
    m = call.m
    opposite = Closure(lambda pair: integer(compare(m, collection.comparator, pair[1], pair[0])))
    return _view(
        m, collection, java.entries_of(m, collection)[::-1], opposite if "Tree" in str(collection.kind) else NULL
    )


@MODELS.method("Deque TreeSet", "descendingIterator")
def _iterate_backwards(call: Call, collection: Collection) -> Value:
    return java.invoke(call.m, _backwards(call, collection), "iterator")


@MODELS.method("TreeSet TreeMap", "headSet headMap tailSet tailMap subSet subMap")
def _key_range(call: Call, collection: Collection) -> Value:
    m, given = call.m, call.arguments
    flagged = len(given) == (4 if call.name.startswith("sub") else 2)
    # Each limit, with the sign that the keys inside it compare as.
    signs = {"head": [Op.LT], "tail": [Op.GT]}.get(call.name[:4], [Op.GT, Op.LT])
    inclusive = (
        [java.as_condition(m, each) for each in given[1::2]] if flagged else [const(op is Op.GT) for op in signs]
    )

    def inside(element: Value) -> Expr:
        orders = [compare(m, collection.comparator, collection.key(m, element), each) for each in given[:: 1 + flagged]]
        return m.terms.and_(
            *(
                m.terms.or_(m.terms.apply(op, order, ZERO), m.terms.and_(edge, m.terms.apply(Op.EQ, order, ZERO)))
                for op, order, edge in zip(signs, orders, inclusive, strict=True)
            )
        )

    kept = zip(collection.where(m, inside), collection.parts(), strict=True)
    return _view(m, collection, list(kept), collection.comparator)


@MODELS.static("Collections", "synchronizedList synchronizedSet synchronizedMap synchronizedCollection")
def _synchronized(call: Call) -> Value:
    return call[0]


@MODELS.static("ConcurrentHashMap Collections", "newKeySet newSetFromMap")
def _key_set(call: Call) -> Value:
    return Collection("HashSet")


@MODELS.static("EnumSet", "allOf noneOf range complementOf")
def _of_enum(call: Call) -> Value:
    m, first = call.m, call[0]
    sample = next(iter(first.parts()), NULL) if isinstance(first, Collection) else first
    enum = sample.named if isinstance(sample, ClassObject) else sample.kind if isinstance(sample, Scalar) else None
    if not isinstance(enum, JavaClass):
        raise UnmodelledError

    def belongs(constant: Value) -> Expr:
        if call.name == "range":
            orders = compare(m, NULL, first, constant), compare(m, NULL, constant, call[1])
            return m.terms.and_(*(m.terms.apply(Op.LE, each, ZERO) for each in orders))
        if call.name == "complementOf":
            return m.terms.not_(java.as_condition(m, java.invoke(m, first, "contains", constant)))
        return const(call.name == "allOf")

    entries = ((belongs(each), each) for _, each in java.entries_of(m, java.invoke_static(m, enum, "values")))
    return Collection("EnumSet", [each for each in entries if each[0] != FALSE])
