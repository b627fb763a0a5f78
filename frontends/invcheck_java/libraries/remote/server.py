"""The callee's side of a call: binds a request to a controller's parameters, and makes an answer of how it ends."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    NULL,
    Instance,
    Object,
    Scalar,
    Single,
    Unknown,
    Value,
    scalar_type,
    string,
)
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.messaging import tasks
from invcheck_java.libraries.messaging.places import at
from invcheck_java.libraries.remote import http, reactor
from invcheck_java.libraries.remote.http import Answer
from invcheck_java.libraries.remote.urls import Parameters
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.tx.errors import StatusError
from invcheck_java.libraries.spring.tx.transactions import new_thread
from invcheck_java.libraries.spring.web import mvc, serving
from invcheck_java.syntax import tree

_MISSING = "MissingServletRequestParameterException"
_UNREADABLE = "HttpMessageNotReadableException"
_STATUSES: Mapping[Kind, int] = {
    _MISSING: 400,
    _UNREADABLE: 400,
    "MethodArgumentNotValidException": 400,
    "HandlerMethodValidationException": 400,
    "AccessDeniedException": 403,
}
_BINDINGS = ("PathVariable", "RequestParam", "RequestHeader", "RequestBody", "ModelAttribute")


@dataclass(frozen=True)
class Incoming:
    variables: Mapping[str, Value]  # Of the path.
    query: Parameters
    headers: Parameters
    body: Value  # A document.
    complete: bool  # Otherwise the URL was not worked out in full, and what is missing here may have any value.


def answer(m: Machine, callee: Application, route: mvc.Route, request: Incoming) -> Value:
    """Run a controller's method, and give its `Answer`s."""
    owner = route.method.owner

    def run() -> Value:
        bound: list[Value] = []
        with at(m, callee, route.method):
            arguments = (_argument(m, each, owner, request) for each in route.parameters)
            m.catching(lambda: bound.extend(arguments), partial(_refuse, m))
        returned = serving.serve(m, route, bound)
        with new_thread(m, callee.service):
            return _respond(m, callee, route.method, reactor.blocked(m, tasks.result(m, returned)))

    span = m.span
    answers = m.catching(
        run, partial(_handle, m, callee, list(serving.exception_handlers(m, callee, route.controller)))
    )
    m.terms.span = span
    return answers


def _refuse(m: Machine, error: Value) -> None:
    m.fail(_UNREADABLE, m.terms.not_(java.is_a(m, error, _MISSING)))
    m.jump("throw", error)


# Arguments.


def parameter_name(mark: tree.Annotation | None, parameter: tree.Variable, owner: JavaClass) -> str:
    return (mark and annotations.text(mark, owner, "value", "name")) or parameter.name


def _argument(m: Machine, parameter: tree.Variable, owner: JavaClass, request: Incoming) -> Value:
    mark, target = parameter.modifiers.annotation(*_BINDINGS), documents.qualified(parameter.type, owner)
    name, kind = parameter_name(mark, parameter, owner), owner.resolve(parameter.type.name)
    plain = scalar_type(kind) and not parameter.modifiers.annotation("AuthenticationPrincipal", "RequestAttribute")
    source = mark.name if mark else "RequestParam" if plain else None
    if source in (None, "ModelAttribute"):
        is_form = (
            isinstance(kind, JavaClass)
            and kind.concrete
            and (mark or not parameter.modifiers.annotation("AuthenticationPrincipal"))
        )
        return documents.read(m, _form(m, request), target, owner) if is_form else java.inject(m, parameter, owner)
    if source == "RequestParam" and kind == "Map":
        return documents.read(m, _form(m, request), target, owner)
    value = _sent(m, source, name, request)
    if mark and (default := annotations.text(mark, owner, "defaultValue")) is not None:
        value = m.select(m.is_null(value), string(default), value)
    elif mark and annotations.constants(mark, owner, "required") != [False] and target.name != "Optional":
        m.fail(_MISSING, m.holds(value, lambda one: FALSE if isinstance(one, Unknown) else m.is_null(one)))
        value = m.each(value, lambda one: replace(one, nullable=False) if isinstance(one, Unknown) else one)
    if source == "RequestBody":
        return documents.read_body(m, value, target, owner)
    several = target.dimensions or "Iterable" in m.lineage(kind)
    return documents.read(m, m.each(value, partial(_as_list, m)) if several else value, target, owner)


def _sent(m: Machine, source: str | None, name: str, request: Incoming) -> Value:
    if source == "RequestBody":
        return request.body
    if source == "RequestHeader":
        return http.header(m, request.headers, name)
    unknown = Unknown(f"the parameter {name}", m.span, nullable=False)
    if source == "PathVariable":
        return request.variables.get(name, unknown)
    values = [(when, value) for when, each, value in request.query if each == name]
    if len(values) > 1:
        return Collection("ArrayList", values) if m.terms.possible(values[0][0], values[1][0]) else m.merge(values)
    # A body may be a form, whose fields are parameters too.
    return m.merge([*values, (TRUE, NULL if request.complete and request.body is NULL else unknown)])


def _as_list(m: Machine, value: Single) -> Value:
    """Spring splits a text at its commas."""
    if not isinstance(value, Scalar):
        return value
    if isinstance(value.constant, str):
        return Collection("ArrayList", [(TRUE, string(each)) for each in value.constant.split(",") if each])
    if value.kind == "String":
        return Unknown("the values of a list in a URL", m.span, nullable=False)
    return m.select(value.null, NULL, Collection("ArrayList", [(TRUE, value)]))


def _form(m: Machine, request: Incoming) -> Value:
    """The parameters, as the document of an object."""
    if not request.complete or request.body is not NULL:
        return Unknown("the fields of a form", m.span, nullable=False)
    fields = (*request.query, *((TRUE, name, value) for name, value in request.variables.items()))
    return Map("LinkedHashMap", [(when, MapEntry(string(name), value)) for when, name, value in fields])


# Answers.


def _respond(m: Machine, callee: Application, method: Method, returned: Value) -> Value:
    marked = annotations.on_method(method, "ResponseStatus") or annotations.on_class(method.owner, "ResponseStatus")

    def one(value: Single) -> Value:
        if isinstance(value, Unknown) and method.declaration.result.simple in ("ResponseEntity", "ProblemDetail"):
            return http.any_answer(m, value.label)
        if isinstance(value, http.Entity):
            return _with_status(m, value.status, documents.write(m, reactor.blocked(m, value.body)))
        return _with_status(m, _marked_status(marked) or http.OK, documents.write(m, value))

    with at(m, callee, method):
        return m.each(returned, one)


def _with_status(m: Machine, status: Expr, body: Value) -> Answer:
    return Answer(status, http.within(m, status, 400, 599), body)


def _marked_status(marked: tuple[tree.Annotation, JavaClass] | None) -> Expr | None:
    return marked and const(http.CODES.get(annotations.text(*marked, "value", "code") or "", 500))


def _handle(m: Machine, callee: Application, handlers: Sequence[serving.Handler], error: Value) -> Value:
    if not handlers:
        status = java.as_scalar(m, m.each(error, lambda one: Scalar(_default_status(m, one), "int"))).term
        return _with_status(m, status, Unknown("the body of an error", m.span, nullable=False))
    kind, _, method = handlers[0]

    def run() -> Value:
        with new_thread(m, callee.service), at(m, callee, method):
            returned = serving.call_handler(m, handlers[0], error)
        return _respond(m, callee, method, returned)

    handled = partial(m.catching, run, lambda _: _handle(m, callee, (), error))
    # Code that is not modelled cannot throw one of the application's own exceptions.
    own = isinstance(kind, JavaClass)
    fits = m.holds(error, lambda one: FALSE if own and isinstance(one, Unknown) else java.is_a(m, one, kind))
    return m.when(fits, handled, partial(_handle, m, callee, handlers[1:], error))


def _default_status(m: Machine, error: Single) -> Expr:
    base = error.base if isinstance(error, Instance) else error
    if isinstance(base, StatusError):
        return http.status_code(m, base.status)
    if isinstance(error, Instance):
        return _marked_status(annotations.on_class(error.cls, "ResponseStatus")) or const(500)
    return const(_STATUSES.get(error.kind, 500) if isinstance(error, Object) else 500)
