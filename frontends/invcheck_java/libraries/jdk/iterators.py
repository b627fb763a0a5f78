"""Iterators, and the searches that sorted sets and maps offer."""

from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Cell, Entries, Object, Value, boolean, integer
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.ordering import compare

MODELS = Models()


class _Iterator(Object):
    kind = "Iterator"
    mutable = True

    def __init__(self, source: Collection, entries: Entries) -> None:
        self.source, self.snapshot, self.position = source, Collection("ArrayList", entries), Cell(integer(0))
        self.removed, self.turned = Cell(integer(0)), False


@MODELS.method("Collection", "iterator listIterator")
def _iterator(call: Call, collection: Collection) -> Value:
    iterator = _Iterator(collection, java.entries_of(call.m, collection))
    if call.arguments:
        iterator.position = Cell(call.scalar(0, "int"))
    return iterator


@MODELS.method("Iterator", "hasPrevious previous")
def _retreat(call: Call, iterator: _Iterator) -> Value:
    m = call.m
    position = m.terms.apply(Op.SUB, java.as_scalar(m, m.read(iterator.position)).term, ONE)
    java.measure(m, (iterator, "back"), max((at for _, at in m.cases(position) or ()), default=-1))
    more = m.terms.apply(Op.GE, position, ZERO)
    if call.name == "hasPrevious":
        return boolean(more)
    m.fail("NoSuchElementException", m.terms.not_(more))
    m.write(iterator.position, integer(position))
    iterator.turned = True
    return iterator.snapshot.pick(m, iterator.snapshot.at(m, position))


@MODELS.method("Iterator", "hasNext next")
def _advance(call: Call, iterator: _Iterator) -> Value:
    m, terms = call.m, call.terms
    position = java.as_scalar(m, m.read(iterator.position)).term
    java.measure(
        m, iterator, len(iterator.snapshot.held.content) - min((at for _, at in m.cases(position) or ()), default=0)
    )
    more = terms.apply(Op.LT, position, iterator.snapshot.size(m))
    if call.name == "hasNext":
        return boolean(more)
    m.fail("NoSuchElementException", terms.not_(more))
    java.pass_over(m, iterator, position, iterator.snapshot.size(m))
    m.write(iterator.position, integer(terms.total((position, ONE))))
    return iterator.snapshot.pick(m, iterator.snapshot.at(m, position))


@MODELS.method("Iterator", "remove set")
def _change(call: Call, iterator: _Iterator) -> None:
    m, source = call.m, iterator.source
    if iterator.turned:
        raise UnmodelledError
    passed = m.terms.apply(Op.SUB, java.as_scalar(m, m.read(iterator.position)).term, ONE)
    removed = java.as_scalar(m, m.read(iterator.removed)).term
    index = m.terms.apply(Op.SUB, passed, removed)
    if call.name == "set":
        java.invoke(m, source, "set", integer(index), call[0])
        return
    source.settle(m)
    source.remove(m, source.at(m, index))
    m.write(iterator.removed, integer(m.terms.total((removed, ONE))))


@MODELS.method("Iterator", "forEachRemaining")
def _for_each_remaining(call: Call, iterator: _Iterator) -> None:
    m = call.m
    for _ in iterator.snapshot.held.content:
        with java.new_round(m):
            m.when(
                java.as_condition(m, java.invoke(m, iterator, "hasNext")),
                lambda: java.apply(m, call[0], java.invoke(m, iterator, "next")),
            )


# What the element must be beside the argument, and whether the last such is wanted.
_SEARCHES = {"floor": (Op.LE, True), "lower": (Op.LT, True), "ceiling": (Op.GE, False), "higher": (Op.GT, False)}


@MODELS.method("TreeSet", " ".join(_SEARCHES))
@MODELS.method(
    "TreeMap", " ".join(f"{name}{part}" for name in (*_SEARCHES, "first", "last") for part in ("Key", "Entry"))
)
def _search(call: Call, collection: Collection) -> Value:
    m, name = call.m, call.name.removesuffix("Key").removesuffix("Entry")
    op, backwards = _SEARCHES.get(name, (None, name == "last"))
    collection.settle(m)

    def fits(element: Value) -> Expr:
        return (
            m.terms.apply(op, compare(m, collection.comparator, collection.key(m, element), call[0]), ZERO)
            if op
            else TRUE
        )

    elements = (each if call.name.endswith("Entry") else collection.key(m, each) for _, each in collection.held.content)
    candidates = list(zip(collection.where(m, fits), elements, strict=True))
    found = m.merge([*(candidates[::-1] if backwards else candidates), (TRUE, NULL)])
    m.fail("NoSuchElementException", m.is_null(found) if call.name in ("firstKey", "lastKey") else FALSE)
    return found


@MODELS.method("TreeMap", "pollFirstEntry pollLastEntry")
def _poll_entry(call: Call, table: Collection) -> Value:
    m = call.m
    entry = java.invoke(m, table, call.name.removeprefix("poll").replace("First", "first").replace("Last", "last"))
    m.when(m.terms.not_(m.is_null(entry)), lambda: java.invoke(m, table, "remove", java.invoke(m, entry, "getKey")))
    return entry
