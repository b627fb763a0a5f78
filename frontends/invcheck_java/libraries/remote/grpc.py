"""Takes a gRPC call from its stub to the server that the sources have for it. `protobuf` writes the stubs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Cell, ClassObject, Object, Unknown, Value
from invcheck_java.libraries.messaging.places import at
from invcheck_java.libraries.remote import routing
from invcheck_java.libraries.spring.aop import advice
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import application
from invcheck_java.libraries.spring.tx.transactions import new_thread

MODELS = Models()


class _Observer(Object):
    kind = "ServerCallObserver"

    def __init__(self) -> None:
        self.reply, self.error = Cell(NULL), Cell(NULL)


@MODELS.method("ServerCallObserver", "onNext onError onCompleted")
def _observe(call: Call, observer: _Observer) -> None:
    if call.arguments:
        call.m.write(observer.reply if call.name == "onNext" else observer.error, call[0])


@MODELS.static("ClientCalls", "blockingUnaryCall/3")
def _call(call: Call) -> Value:
    """Its arguments are the server's base class, the method's name, and a function of a server and an observer."""
    m, base, name = call.m, call[0], call.constant(1)
    if not isinstance(base, ClassObject) or not isinstance(base.named, JavaClass):
        raise UnmodelledError
    label = f"{base.named.name.removesuffix('ImplBase')}.{name}"
    servers = [each for each in m.environment.classes.implementations(base.named) if each.methods_named(name)[1:]]
    if not servers:
        message = f"{label} is taken to lead outside the sources: it changes no table, and returns any value or fails"
        m.note("outside-call", message, "add the sources of the service that answers it")
        routing.cut(m)
        m.fail("RuntimeException", m.terms.truth(m.choose(Type.BOOL, Origin.UNKNOWN, f"{label} fails")))
        return Unknown(f"the reply to {label}", m.span, nullable=False)
    if len(servers) > 1:
        m.unreadable(
            f"several classes serve {label}", "leave all but one out of the services' sources", "unresolved-call"
        )
    server, method = servers[0], servers[0].methods_named(name)[0]
    app = application(m.environment.classes, server.service)

    def serve() -> Value:
        """What the server throws reaches the client with no status of its own."""
        observer = _Observer()
        with new_thread(m, app.service), at(m, app, method):
            advice.check_service(m, app)
            run = partial(java.apply, m, call[2], beans.bean(m, server), observer)
            m.catching(run, lambda _: m.fail("RuntimeException"))
        error, reply = m.read(observer.error), m.read(observer.reply)
        m.jump("throw", error, when=m.terms.not_(m.is_null(error)))
        return java.require(m, reply)

    with _at_caller(m):
        return routing.remotely(m, label, method, serve, partial(m.fail, "TimeoutException"))


@contextmanager
def _at_caller(m: Machine) -> Iterator[None]:
    """Have reports point at the application's call, and not into the stub."""
    span = m.span
    m.terms.span = next((each for each in reversed(m.callers) if ".proto/" not in each.path), span)
    try:
        yield
    finally:
        m.terms.span = span
