"""`Optional`, streams and collectors. A stream pushes one element at a time through its stages, as Java's do."""

import re
from collections.abc import Callable
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Op
from invcheck_ir.program import Origin
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.interpreter import java, operators
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    BOXES,
    NULL,
    Cell,
    Closure,
    Entries,
    Object,
    Scalar,
    Unknown,
    Value,
    boolean,
    boxed,
    integer,
)
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.jdk.collections import Collection, listed, to_array
from invcheck_java.libraries.jdk.ordering import compare, in_order
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_OPTIONALS = "Optional OptionalInt OptionalLong OptionalDouble"
_STREAMS = "Stream IntStream LongStream DoubleStream"
MODELS.extends("Object", f"{_OPTIONALS} {_STREAMS} Collectors")
_LONGEST_ENDLESS = 64
_Sink = Callable[[Value], Value | None]


class Optional(Object):
    kind = "Optional"

    def __init__(self, value: Value) -> None:
        self.value = boxed(value)

    def parts(self) -> list[Value]:
        return [self.value]


@MODELS.shape("Optional")
def _any_optional(symbols: Symbols, declared: TypeName) -> Value:
    length, (element,) = symbols.elements(declared.argument(0), most=1)
    return Optional(symbols.m.select(symbols.m.terms.apply(Op.GT, length, ZERO), element, NULL))


@MODELS.static(_OPTIONALS, "of ofNullable empty")
def _new_optional(call: Call) -> Value:
    if call.arguments and call.kind != "Optional":
        return Optional(call.scalar(0, str(call.kind).removeprefix("Optional").lower()))
    return Optional(java.require(call.m, call[0]) if call.name == "of" else next(iter(call.arguments), NULL))


@MODELS.method("Optional", "isPresent isEmpty")
def _is_present(call: Call, optional: Optional) -> Value:
    empty = call.m.is_null(optional.value)
    return boolean(empty if call.name == "isEmpty" else call.terms.not_(empty))


@MODELS.method("Optional", "equals")
def _equals(call: Call, optional: Optional) -> Value:
    m = call.m
    return m.each(
        call[0], lambda one: boolean(java.equal(m, optional.value, one.value) if isinstance(one, Optional) else FALSE)
    )


@MODELS.method("Optional", "get getAsInt getAsLong getAsDouble orElse orElseGet orElseThrow or")
def _or_else(call: Call, optional: Optional) -> Value:
    m = call.m

    def fallback() -> Value:
        if call.name == "orElse":
            return boxed(call[0])
        if not call.arguments:
            m.fail("NoSuchElementException")
        supplied = java.apply(m, call[0])
        m.jump("throw", supplied, when=const(call.name == "orElseThrow"))
        return supplied

    return m.when(
        m.is_null(optional.value), fallback, lambda: optional if call.name == "or" else java.require(m, optional.value)
    )


@MODELS.method("Optional", "map flatMap filter ifPresent ifPresentOrElse")
def _transform(call: Call, optional: Optional) -> Value:
    m = call.m

    def present() -> Value:
        value = java.require(m, optional.value)
        result = java.apply(m, call[0], value)
        if call.name == "filter":
            return Optional(m.select(java.as_condition(m, result), value, NULL))
        return Optional(result) if call.name == "map" else result

    return m.when(
        m.is_null(optional.value), lambda: java.apply(m, call[1]) if call.arguments[1:] else Optional(NULL), present
    )


class Stream(Object):
    kind = "Stream"
    reaches_database = True  # Its stages are lambdas that have not run yet.

    def __init__(self, push: Callable[[_Sink], Value | None], numbers: str = "int") -> None:
        self.push, self.numbers = push, numbers
        self.sized: Stream | None = None  # An earlier stage that is known to have as many elements.
        self.parallel = False

    def drain(self, m: Machine) -> Entries:
        result = Collection("ArrayList")
        self.push(lambda element: boolean(result.add(m, element)))
        return java.entries_of(m, result)


def stream_of(m: Machine, entries: Entries) -> Stream:
    return _over(m, Collection("ArrayList", entries))


def _over(m: Machine, source: Value) -> Stream:
    stream = Stream(partial(java.iterate, m, source))
    stream.sized = stream
    return stream


@MODELS.method("Collection Optional", "stream parallelStream")
def _stream(call: Call, source: Value) -> Value:
    if isinstance(source, Optional):
        return stream_of(call.m, [(call.terms.not_(call.m.is_null(source.value)), source.value)])
    stream = _over(call.m, source)
    stream.parallel = call.name == "parallelStream"
    return stream


@MODELS.static(_STREAMS, "of empty")
@MODELS.static("Arrays", "stream/1")
def _of(call: Call) -> Value:
    stream = stream_of(
        call.m, java.entries_of(call.m, call[0]) if call.name == "stream" else listed(call.m, call.arguments)
    )
    return java.invoke(call.m, stream, f"as{call.kind}") if call.kind in ("LongStream", "DoubleStream") else stream


@MODELS.static(_STREAMS, "ofNullable")
def _of_nullable(call: Call) -> Value:
    return _stream(call, Optional(call[0]))


@MODELS.static(_STREAMS, "concat")
def _concat(call: Call) -> Value:
    def push(sink: _Sink) -> None:
        for part in call.arguments:
            call.m.each_of(part, Stream, lambda one: one.push(sink))

    return Stream(push, "long" if call.kind == "LongStream" else "int")


@MODELS.static(_STREAMS, "generate iterate")
def _endless(call: Call) -> Value:
    """Its own test, or some later stage, must end it."""
    m = call.m

    def push(sink: _Sink) -> None:
        element = java.apply(m, call[0]) if call.name == "generate" else call[0]
        for _ in range(_LONGEST_ENDLESS):
            with java.new_round(m):
                if call.arguments[2:]:
                    m.jump("break", label=push, when=m.terms.not_(java.satisfies(m, call[1], element)))
                sink(boxed(element))
                element = java.apply(m, call[0]) if call.name == "generate" else java.apply(m, call[-1], element)
        m.unreadable("this stream has no known end", code="too-large")

    return Stream(lambda sink: m.until(("break",), partial(push, sink), (push,)))


@MODELS.static(_STREAMS, "range rangeClosed")
def _range(call: Call) -> Value:
    terms, start = call.terms, call.number(0)
    size = terms.total((terms.apply(Op.SUB, call.number(1), start), const(int(call.name == "rangeClosed"))))
    kind, steps = (
        "long" if call.kind == "LongStream" else "int",
        map(const, range(java.size_bound(call.m, size, "this range"))),
    )
    return stream_of(call.m, [(terms.apply(Op.GT, size, at), integer(terms.total((start, at)), kind)) for at in steps])


@MODELS.method("Stream", "filter peek map mapToObj mapToInt mapToLong mapToDouble flatMap boxed sequential")
@MODELS.method("Stream", "parallel unordered asLongStream asDoubleStream flatMapToInt flatMapToLong flatMapToDouble")
def _stage(call: Call, stream: Stream) -> Value:
    m, number = call.m, re.sub("^mapTo|^as|Stream$", "", call.name).lower()
    numeric = number in ("int", "long", "double")

    def step(sink: _Sink, element: Value) -> Value | None:
        result = java.apply(m, call[0], element) if call.arguments else element
        if call.name == "filter":
            return m.when(java.as_condition(m, result), lambda: sink(element))
        if call.name.startswith("flatMap"):
            return java.invoke(m, result, "forEach", Closure(lambda inner: sink(inner[0]) or NULL))
        return sink(boxed(java.as_scalar(m, result, number) if numeric else element if call.name == "peek" else result))

    staged = Stream(lambda sink: stream.push(partial(step, sink)), number if numeric else stream.numbers)
    staged.sized = None if call.name.startswith(("filter", "flatMap")) else stream.sized
    staged.parallel = call.name == "parallel" or (stream.parallel and call.name != "sequential")
    _leaves_the_thread(call, staged)
    return staged


def _leaves_the_thread(call: Call, stream: Stream) -> bool:
    """Whether a stage writes on a pool's threads, outside the caller's transaction. That is a gap."""
    stage = next(iter(call.arguments), None)
    effects = stage.effects() if stream.parallel and isinstance(stage, Closure) and stage.effects else None
    if effects is None or not (effects.tables or effects.unread):
        return False
    message = "a parallel stream writes on other threads, whose order and exceptions are not modelled"
    call.m.gap(UnreadableError(Diagnostic("parallel-stream", message, call.m.span, call.m.way_out)))
    return True


@MODELS.method("Stream", "limit skip distinct")
def _select(call: Call, stream: Stream) -> Value:
    m = call.m

    def push(sink: _Sink) -> Value:
        seen = Collection("LinkedHashSet" if call.name == "distinct" else "ArrayList")

        def step(element: Value) -> None:
            passes = seen.add(m, element)
            if call.arguments:
                passes = m.terms.apply(Op.LE if call.name == "limit" else Op.GT, seen.size(m), call.number(0))
            m.when(passes, lambda: sink(element))
            if call.name == "limit":
                m.jump("break", label=seen, when=m.terms.apply(Op.GE, seen.size(m), call.number(0)))

        return m.until(("break",), lambda: stream.push(step), (seen,))

    return Stream(push, stream.numbers)


@MODELS.method("Stream", "takeWhile dropWhile")
def _while(call: Call, stream: Stream) -> Value:
    m = call.m

    def push(sink: _Sink) -> None:
        passing = Cell(boolean(TRUE))

        def step(element: Value) -> None:
            m.when(
                java.as_condition(m, m.read(passing)),
                lambda: m.write(passing, boolean(java.satisfies(m, call[0], element))),
            )
            still = java.as_condition(m, m.read(passing))
            m.when(still if call.name == "takeWhile" else m.terms.not_(still), lambda: sink(element))

        stream.push(step)

    return Stream(push, stream.numbers)


@MODELS.method("Stream", "iterator")
def _iterator(call: Call, stream: Stream) -> Value:
    return java.invoke(call.m, Collection("ArrayList", stream.drain(call.m)), "iterator")


@MODELS.method("Stream", "sorted")
def _sorted(call: Call, stream: Stream) -> Value:
    m, comparator = call.m, next(iter(call.arguments), NULL)
    return Stream(lambda sink: stream_of(m, in_order(m, stream.drain(m), comparator)).push(sink), stream.numbers)


@MODELS.method("Stream", "forEach forEachOrdered")
def _for_each(call: Call, stream: Stream) -> None:
    m, run = call.m, partial(java.apply, call.m, call[0])

    def on_any_thread(element: Value) -> None:
        elsewhere = m.terms.truth(m.choose(Type.BOOL, Origin.RANDOM, "another thread takes this element"))
        hand_over = partial(java.send, m, "a worker of the stream", partial(run, element), durable=False)
        m.when(elsewhere, hand_over, partial(run, element))

    stream.push(on_any_thread if _leaves_the_thread(call, stream) else run)


@MODELS.method("Stream", "findFirst findAny anyMatch allMatch noneMatch")
def _search(call: Call, stream: Stream) -> Value:
    m, label = call.m, object()

    def step(element: Value) -> None:
        if not call.arguments:
            m.jump("break", java.require(m, element), label)
        test = java.satisfies(m, call[0], element)
        decides = m.terms.not_(test) if call.name == "allMatch" else test
        m.jump("break", boolean(const(call.name == "anyMatch")), label, decides)

    def run() -> Value:
        stream.push(step)
        return boolean(const(call.name != "anyMatch")) if call.arguments else NULL

    result = m.until(("break",), run, (label,))
    return result if call.arguments else Optional(result)


def _fold(m: Machine, entries: Entries, start: Value, combine: Callable[[Value, Value], Value]) -> Value:
    """A null start is replaced by the first element."""
    total = Cell(boxed(start))

    def step(element: Value) -> None:
        old = m.read(total)
        m.write(total, boxed(m.when(m.is_null(old), lambda: element, lambda: combine(old, element))))

    java.iterate(m, Collection("ArrayList", entries), step)
    return m.read(total)


def _sum(m: Machine, entries: Entries, kind: str) -> Scalar:
    zero = java.as_scalar(m, integer(0), kind)
    values = [(when, java.as_scalar(m, m.when(when, partial(java.as_scalar, m, each)))) for when, each in entries]
    kind = operators.promoted(zero, *(each for _, each in values))
    total = m.terms.total(m.terms.if_(when, each.term, ZERO) for when, each in values)
    return operators.convert(m, Scalar(total, "long"), kind)


@MODELS.method("Stream", "count sum average toList toArray reduce min max")
def _finish(call: Call, stream: Stream) -> Value:
    if call.name == "count" and stream.sized:  # The stages are not run when the source tells the size.
        stream = stream.sized
    m, terms, entries = call.m, call.terms, stream.drain(call.m)
    count = terms.count(when for when, _ in entries)
    match call.name:
        case "count":
            return integer(count, "long")
        case "sum":
            return _sum(m, entries, stream.numbers)
        case "average":
            mean = Scalar(terms.apply(Op.DIVIDE, _sum(m, entries, "double").term, count), "double")
            return Optional(m.select(terms.apply(Op.GT, count, ZERO), mean, NULL))
        case "toList":
            return Collection("ArrayList", entries, frozen=True)
        case "toArray":
            return to_array(m, entries)
        case "reduce":
            total = _fold(
                m,
                entries,
                call[0] if call.arguments[1:] else NULL,
                partial(java.apply, m, call.arguments[:2][-1]),
            )
            return total if call.arguments[1:] else Optional(total)

    def better(old: Value, new: Value) -> Value:
        order = compare(m, next(iter(call.arguments), NULL), old, new)
        return m.select(terms.apply(Op.LE if call.name == "min" else Op.GE, order, ZERO), old, new)

    return Optional(_fold(m, entries, NULL, better))


class _Statistics(Object):
    kind = "SummaryStatistics"

    def __init__(self, stream: Stream) -> None:
        self.stream = stream


@MODELS.method("Stream", "summaryStatistics")
def _summarize(call: Call, stream: Stream) -> Value:
    return _Statistics(Stream(stream_of(call.m, stream.drain(call.m)).push, stream.numbers))


@MODELS.method("SummaryStatistics", "getCount getSum getAverage getMin getMax")
def _statistic(call: Call, statistics: _Statistics) -> Value:
    m, name = call.m, call.name.removeprefix("get").lower()
    result = java.invoke(m, statistics.stream, name)
    if name in ("count", "sum"):
        return result
    top = m.environment.models.constants[BOXES[statistics.stream.numbers], "MAX_VALUE"]
    empty = {"min": top, "max": operators.unary(m, "~", java.as_scalar(m, top))}.get(
        name, java.as_scalar(m, integer(0), "double")
    )
    return java.invoke(m, result, "orElse", empty)


@MODELS.method("Iterable", "spliterator")
def _spliterator(call: Call, source: Value) -> Value:
    return Stream(partial(partial(java.iterate, call.m), source))


@MODELS.static("StreamSupport", "stream")
def _of_spliterator(call: Call) -> Value:
    return call[0] if java.is_a(call.m, call[0], "Stream") == TRUE else java.invoke(call.m, call[0], "stream")


@MODELS.method("Stream", "close")
def _close(call: Call, stream: Stream) -> None:
    pass


@MODELS.static("Collections", "min max")
def _extreme(call: Call) -> Value:
    return java.invoke(
        call.m, java.invoke(call.m, java.invoke(call.m, call[0], "stream"), call.name, *call.arguments[1:]), "get"
    )


@MODELS.method("Unknown", "stream forEach ifPresent ifPresentOrElse orElseThrow orElseGet")
def _on_unknown(call: Call, unknown: Unknown) -> Value:
    """These names say that what unknown code returned is a collection or an `Optional`."""
    if unknown.reaches_database or unknown.kind != "Object":
        raise UnmodelledError
    declared = TypeName("List" if call.name in ("stream", "forEach") else "Optional")
    return java.invoke(call.m, java.coerce(call.m, unknown, declared, call.m.context), call.name, *call.arguments)
