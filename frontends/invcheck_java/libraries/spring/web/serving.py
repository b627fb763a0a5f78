"""How a controller serves a request: filters, then binding and validation, the handler, and the exception handlers."""

from collections.abc import Iterator, Sequence
from functools import partial

from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Closure, Value
from invcheck_java.libraries.spring.aop import advice, reach, validation
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.libraries.spring.context.application import Application, application
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring.web import binding, callers, filters, forms
from invcheck_java.libraries.spring.web.mvc import Route, controller_and_advice
from invcheck_java.syntax import tree

Handler = tuple[Kind, JavaClass, Method]  # An exception's class, and the bean and method that handle it.


def serve(m: Machine, route: Route, arguments: Sequence[Value], from_outside: bool = False) -> Value:
    """Run a handler on a thread of its own. From outside, requests that validation refuses are left out."""
    controller = beans.bean(m, route.controller)
    app = application(m.environment.classes, controller.service)

    def handle() -> Value:
        resolved = [binding.resolve(m, each) for each in arguments]
        bound = forms.bind_all(m, app, route, resolved)
        validators = partial(forms.validators, m, app, route)
        checked = validation.check_request(m, app, route.controller, route.parameters, bound, from_outside, validators)
        result = java.call_method(m, route.method, controller, checked)
        return m.each(result, lambda one: one.run(()) if isinstance(one, Closure) else one)  # A Callable.

    def handle_from_outside() -> Value:
        """Nobody reads the answer, so only the exception handlers that act are run."""
        handlers = list(exception_handlers(m, app, route.controller))
        if not any(reach.acts(method) for _, _, method in handlers):
            return handle()
        return m.catching(handle, partial(_handle_exception, m, handlers))

    open_in_view = settings.is_on(m, app, "spring.jpa.open-in-view", True)
    with transactions.new_thread(m, controller.service, open_in_view), beans.on_behalf_of(m, controller.service):
        advice.check_service(m, app)
        with callers.receiving(m, binding.named_values(route, arguments)):
            return filters.through(m, app, route, handle_from_outside if from_outside else handle)


def exception_handlers(m: Machine, app: Application, controller: JavaClass) -> Iterator[Handler]:
    """In the order in which Spring tries them: the controller's before any advice, and the nearest class first."""
    for cls in controller_and_advice(app, controller):
        found = []
        for method in cls.effective_methods:
            if mark := method.declaration.modifiers.annotation("ExceptionHandler"):
                listed = annotations.classes(mark, method.owner, "value", "exception")
                kinds = listed or [method.owner.resolve(each.type.name) for each in method.declaration.parameters]
                found += [(kind, cls, method) for kind in kinds if "Throwable" in m.lineage(kind)]
        yield from sorted(found, key=lambda handler: -len(m.lineage(handler[0])))


def call_handler(m: Machine, handler: Handler, error: Value) -> Value:
    _, cls, method = handler

    def argument(parameter: tree.Variable) -> Value:
        is_error = "Throwable" in m.lineage(method.owner.resolve(parameter.type.name))
        return m.merge(m.options(error)) if is_error else java.inject(m, parameter, method.owner)

    return java.call_method(m, method, beans.bean(m, cls), list(map(argument, method.declaration.parameters)))


def _handle_exception(m: Machine, handlers: Sequence[Handler], error: Value) -> None:
    for handler in handlers:
        fits, method = java.is_a(m, error, handler[0]), handler[2]
        if reach.acts(method) and not reach.is_excused(m, method):
            m.when(fits, partial(call_handler, m, handler, error))
        m.jump("throw", error, when=fits)
    m.jump("throw", error)
