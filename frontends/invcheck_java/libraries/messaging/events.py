"""Events within one service: Spring's, and those on Guava's bus."""

from collections.abc import Iterator
from functools import lru_cache, partial

from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import NULL, Object, Single, Value
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.messaging import tasks
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.syntax import tree

MODELS = Models()
GUAVA = Models(packages="com.google.common.eventbus")
_MODULE_LISTENER = "ApplicationModuleListener"  # It is asynchronous, after the commit, in a transaction of its own.
_MARKS = ("EventListener", "TransactionalEventListener", _MODULE_LISTENER)


class _Event(Object):
    """The part of an event that `ApplicationEvent` provides."""

    kind = "ApplicationEvent"

    def __init__(self, source: Value) -> None:
        self.source = source


@MODELS.static("ApplicationEvent", "new")
def _new_event(call: Call) -> Value:
    return _Event(call[0])


@MODELS.method("ApplicationEvent", "getSource")
def _source(call: Call, event: _Event) -> Value:
    return event.source


class Events(Extension):
    def __init__(self) -> None:
        self.models = Models(MODELS, GUAVA)

    def dispatch(self, call: Call) -> Value | None:
        if call.name not in ("publishEvent", "multicastEvent") or len(call.arguments) != 1:
            return None
        publish(call.m, java.require(call.m, call[0]))
        return NULL


@lru_cache(maxsize=64)
def _listeners(app: Application) -> list[tuple[JavaClass, Method]]:
    def order(listener: tuple[JavaClass, Method]) -> int:
        cls, method = listener
        if method.declaration.name == "onApplicationEvent":
            return beans.order_of(cls.written.modifiers, cls, cls)
        return beans.order_of(method.declaration.modifiers, method.owner)

    return sorted(((cls, method) for cls in app.components for method in _listening(cls)), key=order)


def _listening(cls: JavaClass) -> Iterator[Method]:
    for method in cls.effective_methods:
        if annotations.on_method(method, *_MARKS) or method.declaration.name == "onApplicationEvent":
            yield method


def publish(m: Machine, event: Value) -> None:
    m.environment.classes.require_readable(r"EventListener\b|\bApplicationListener\b|@ApplicationModuleListener\b")
    for cls, method in _listeners(beans.running(m)):
        mark, owner = annotations.on_method(method, *_MARKS) or (None, method.owner)
        literals = annotations.elements(mark, "value", "classes") if mark else ()
        named = [each.type for each in literals if isinstance(each, tree.ClassLiteral)]
        types = (
            beans.specialize(each, owner, cls) for each in named or (p.type for p in method.declaration.parameters)
        )
        wanted = m.terms.or_(*(java.is_a(m, event, context.resolve(each.name)) for each, context in types))
        m.when(wanted, partial(_notify, m, cls, method, mark, event))


def _notify(m: Machine, cls: JavaClass, method: Method, mark: tree.Annotation | None, event: Value) -> None:
    def run() -> None:
        result = java.call_method(m, method, beans.bean(m, cls), [event][: len(method.declaration.parameters)])
        m.each(result, partial(_publish_result, m))

    def run_apart() -> None:
        definition = transactions.Definition(transactions.Propagation.REQUIRES_NEW)
        tasks.detach(m, str(method), partial(transactions.transactional, m, definition, run))

    def schedule() -> None:
        transaction, action = transactions.current(m), run_apart if mark and mark.name == _MODULE_LISTENER else run
        if (not mark or mark.name == "EventListener") and _has_executor(beans.running(m)):
            tasks.detach(m, str(method), run)
        elif not mark or mark.name == "EventListener":
            run()
        elif transaction:
            phase = annotations.text(mark, method.owner, "phase") or "AFTER_COMMIT"
            transaction.on(m, transactions.Phase[phase], action)
        elif annotations.flag(mark, method.owner, "fallbackExecution", False):
            action()
        else:
            m.warn("event-dropped", f"{method} does not get this event: no transaction is open", "add @Transactional")

    passes: Expr = TRUE
    if mark and (condition := annotations.text(mark, method.owner, "condition")):
        label = f"the condition {condition} of {method}"
        m.note("unknown-value", f"{label} may or may not hold", "a violation may rest on either", mark.span)
        passes = m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, label))
    m.when(passes, schedule)


@lru_cache(maxsize=64)
def _has_executor(app: Application) -> bool:
    """Whether the application's own multicaster runs every listener as a task."""
    factories = (each for each in app.factories if each.declaration.result.simple.endswith("EventMulticaster"))
    return any(
        call.name == "setTaskExecutor" for each in factories for call in tree.find(each.declaration, tree.Invoke)
    )


def _publish_result(m: Machine, result: Single) -> None:
    """What a listener returns is published in its turn."""
    if isinstance(result, Collection):
        java.iterate(m, result, partial(publish, m))
    elif result is not NULL and not isinstance(result, tasks.Future):
        publish(m, result)


class _Bus(Object):
    kind = "EventBus"
    reaches_database = True

    def __init__(self, asynchronous: bool) -> None:
        self.asynchronous = asynchronous


@GUAVA.static("EventBus AsyncEventBus", "new")
def _new_bus(call: Call) -> Value:
    return _Bus(call.kind == "AsyncEventBus")


@GUAVA.method("EventBus", "register unregister")
def _register(call: Call, bus: _Bus) -> None:
    """Every subscriber is taken to be registered, on every bus."""


@GUAVA.method("EventBus", "post")
def _post(call: Call, bus: _Bus) -> None:
    """What a subscriber throws is only logged. One that registers itself is called past its proxy."""
    m, event = call.m, java.require(call.m, call[0])
    m.environment.classes.require_readable(r"@Subscribe\b")
    for cls in beans.running(m).mentioning(r"@Subscribe\b"):
        registered = (each.arguments for each in tree.find(cls.written, tree.Invoke) if each.name == "register")
        bare = any(isinstance(argument, tree.This) for arguments in registered for argument in arguments)
        for method in (each for each in cls.effective_methods if annotations.on_method(each, "Subscribe")):
            proxy = beans.bean(m, cls)
            notify = partial(java.call_method, m, method, proxy.target if bare else proxy, [event])
            run = partial(m.catching, notify, lambda _: None)
            wanted = java.is_a(m, event, method.owner.resolve(method.declaration.parameters[0].type.name))
            m.when(wanted, partial(tasks.detach, m, str(method), run) if bus.asynchronous else run)
