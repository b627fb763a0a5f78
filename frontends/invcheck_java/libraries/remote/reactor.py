"""Reactor's `Mono` and `Flux`. Nothing happens until one is subscribed to; then its stages run one after the other."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Expr
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, ClassObject, Entries, Object, Scalar, Single, Unknown, Value
from invcheck_java.libraries.jdk.collections import Collection, listed
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.messaging import tasks
from invcheck_java.libraries.spring.aop import retries

MODELS = Models()
MODELS.extends("Publisher", "Mono Flux")


class Publisher(Object):
    reaches_database = True  # Its stages have not run yet.

    def __init__(self, kind: str, run: Callable[[], Value]) -> None:
        self.kind, self.run = kind, run  # It gives a list of the elements.


def mono(m: Machine, produce: Callable[[], Value | None]) -> Publisher:
    """Null stands for an empty one."""
    return Publisher("Mono", lambda: _unless_null(m, produce() or NULL))


def _unless_null(m: Machine, value: Value) -> Collection:
    return Collection("ArrayList", [(m.terms.not_(m.is_null(value)), value)])


def subscribe(m: Machine, publisher: Value) -> Value:
    def run(one: Single) -> Value:
        if isinstance(one, Unknown) and one.excused:
            return one
        if not isinstance(one, Publisher):
            m.unreadable("this publisher comes from code that is not modelled")
        return one.run()

    return m.each(java.require(m, publisher), run)


def _first(m: Machine, entries: Entries) -> Value:
    return m.merge([*entries, (TRUE, NULL)])


def blocked(m: Machine, value: Value) -> Value:
    """The value of a Mono, or the list of a Flux. Anything else is its own value."""

    def run(one: Single) -> Value:
        if not isinstance(one, Publisher):
            return one
        return one.run() if one.kind == "Flux" else _first(m, java.entries_of(m, one.run()))

    return m.each(value, run)


@MODELS.static("Mono Flux", "just justOrEmpty empty fromIterable error defer fromCallable fromSupplier fromRunnable")
def _create(call: Call) -> Value:
    m = call.m

    def run() -> Value:
        if call.name == "error":
            thrown = java.is_a(m, call[0], "Throwable")
            m.jump("throw", m.when(thrown, lambda: call[0], lambda: java.apply(m, call[0])))
        if call.name in ("just", "empty", "fromIterable"):
            return call[0] if call.name == "fromIterable" else Collection("ArrayList", listed(m, call.arguments))
        if call.name == "justOrEmpty":
            return _unless_null(m, call[0].value if isinstance(call[0], Optional) else call[0])
        made = java.apply(m, call[0])
        return subscribe(m, made) if call.name == "defer" else _unless_null(m, NULL if "Run" in call.name else made)

    return Publisher(str(call.kind), run)


@MODELS.method("Publisher", "block blockFirst blockLast blockOptional toIterable toStream toFuture")
def _block(call: Call, source: Publisher) -> Value:
    m = call.m
    if call.name == "toFuture":
        return tasks.start(m, "a subscription", partial(blocked, m, source))
    entries = java.entries_of(m, source.run())
    if call.name.startswith("to"):
        elements = Collection("ArrayList", entries)
        return java.invoke(m, elements, "stream") if call.name == "toStream" else elements
    value = _first(m, entries[::-1] if call.name == "blockLast" else entries)
    return Optional(value) if call.name == "blockOptional" else value


@MODELS.method("Publisher", "subscribe")
def _subscribe_later(call: Call, source: Publisher) -> Value:
    m = call.m

    def run() -> None:
        java.iterate(m, source.run(), lambda each: java.apply(m, call[0], each) if call.arguments else None)
        if call.arguments[2:]:
            java.apply(m, call[2])

    tasks.detach(
        m,
        "a subscription",
        lambda: m.catching(run, lambda e: java.apply(m, call[1], e) if call.arguments[1:] else None),
    )
    return Object()


@MODELS.method("Publisher", "subscribeOn publishOn log checkpoint cast contextWrite")
def _unchanged(call: Call, source: Publisher) -> Value:
    return source


@MODELS.method("Publisher", "timeout/1 timeout/2")
def _timeout(call: Call, source: Publisher) -> Value:
    """A reply that is lost makes the time run out."""
    m = call.m

    def run_out(error: Value) -> Value:
        m.jump("throw", error, when=m.terms.not_(java.is_a(m, error, "WebClientRequestException")))
        m.fail("TimeoutException", const(len(call.arguments) == 1))
        return subscribe(m, call[1])

    return Publisher(str(source.kind), lambda: m.catching(source.run, run_out))


@dataclass(eq=False)
class _RetrySpec(Object):
    retries: int | None
    filter: Value | None = None
    kind = "RetrySpec"


@MODELS.static("Retry", "max maxInARow backoff fixedDelay indefinitely")
def _new_spec(call: Call) -> Value:
    return _RetrySpec(_count(call))


def _count(call: Call) -> int | None:
    given = call[0].constant if call.arguments and isinstance(call[0], Scalar) else None
    return given if isinstance(given, int) else None


@MODELS.method("RetrySpec", "filter jitter maxBackoff minBackoff transientErrors doBeforeRetry onRetryExhaustedThrow")
def _refine_spec(call: Call, spec: _RetrySpec) -> Value:
    return replace(spec, filter=call[0]) if call.name == "filter" else spec


@MODELS.method("Publisher", "retry retryWhen")
def _retry(call: Call, source: Publisher) -> Value:
    m, spec = call.m, call[0] if call.name == "retryWhen" else _RetrySpec(_count(call))
    if not isinstance(spec, _RetrySpec):
        raise UnmodelledError
    test = partial(java.satisfies, m, spec.filter) if spec.filter else None
    policy = retries.Policy(None if spec.retries is None else spec.retries + 1, test=test)
    return Publisher(str(source.kind), partial(retries.repeat, m, "a subscription", policy, source.run))


@MODELS.method("Publisher", "transform transformDeferred as")
def _transform(call: Call, source: Publisher) -> Value:
    return java.apply(call.m, call[0], source)


@MODELS.method("Publisher", "map mapNotNull filter doOnNext flatMap concatMap flatMapMany flatMapIterable")
def _for_each(call: Call, source: Publisher) -> Value:
    m = call.m

    def step(element: Value) -> Value:
        result = java.apply(m, call[0], element)
        if call.name in ("filter", "doOnNext"):
            return Collection("ArrayList", [(java.as_condition(m, result) if call.name == "filter" else TRUE, element)])
        if call.name.startswith("map"):
            return _unless_null(m, java.require(m, result) if call.name == "map" else result)
        return result if call.name == "flatMapIterable" else subscribe(m, result)

    def run() -> Value:
        output = Collection("ArrayList")
        java.iterate(m, source.run(), lambda each: java.invoke(m, output, "addAll", step(each)))
        return output

    return Publisher("Flux" if call.name in ("flatMapMany", "flatMapIterable") else str(source.kind), run)


@MODELS.method("Publisher", "then thenReturn thenMany collectList next doOnSuccess defaultIfEmpty switchIfEmpty")
def _at_end(call: Call, source: Publisher) -> Value:
    m = call.m

    def run() -> Value:
        entries = java.entries_of(m, source.run())
        elements, empty = Collection("ArrayList", entries), m.terms.not_(m.terms.or_(*(when for when, _ in entries)))
        match call.name:
            case "then" | "thenMany":
                return subscribe(m, call[0]) if call.arguments else Collection("ArrayList")
            case "thenReturn" | "collectList" | "next":
                return _unless_null(m, {"collectList": elements, "next": _first(m, entries)}.get(call.name) or call[0])
            case "doOnSuccess":
                java.apply(m, call[0], _first(m, entries))
                return elements
        instead = subscribe if call.name == "switchIfEmpty" else _unless_null
        return m.when(empty, lambda: instead(m, call[0]), lambda: elements)

    kind = "Flux" if call.name == "thenMany" else str(source.kind) if call.name.endswith("Empty") else "Mono"
    return Publisher(kind, run)


@MODELS.method("Publisher", "onErrorResume onErrorReturn onErrorMap onErrorComplete/0 doOnError")
def _on_error(call: Call, source: Publisher) -> Value:
    m = call.m

    def wanted(error: Value) -> Expr:
        if len(call.arguments) < 2:
            return TRUE
        return (
            java.is_a(m, error, call[0].named)
            if isinstance(call[0], ClassObject)
            else java.satisfies(m, call[0], error)
        )

    def recover(error: Value) -> Value:
        m.jump("throw", error, when=m.terms.not_(wanted(error)))
        if call.name in ("onErrorReturn", "onErrorComplete"):
            return _unless_null(m, call[-1] if call.arguments else NULL)
        result = java.apply(m, call[-1], error)
        if call.name != "onErrorResume":
            m.jump("throw", result if call.name == "onErrorMap" else error)
        return subscribe(m, result)

    return Publisher(str(source.kind), lambda: m.catching(source.run, recover))
