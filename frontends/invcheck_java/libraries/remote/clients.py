"""What RestTemplate, RestClient and WebClient have in common: how they are set up, and how they treat an answer."""

from collections.abc import Callable, Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import Expr
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Closure, Instance, Object, Scalar, Single, Slot, Unknown, Value
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.strings import concat
from invcheck_java.libraries.remote import http, reactor
from invcheck_java.libraries.remote.http import Answer, ClientError, Entity, RawResponse
from invcheck_java.libraries.remote.urls import Parameters, Uri, UriBuilder, as_uri, expand, spellings
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
MODELS.extends("RestOperations", "RestTemplate OAuth2RestTemplate")
_KINDS = {"RestOperations": "RestTemplate", "OAuth2RestTemplate": "RestTemplate", "RestTemplateBuilder": "RestTemplate"}
# A `ResponseErrorHandler`, or a test of the status and a function.
Handler = Sequence[Value]


class Client(Object):
    """A client, or its builder."""

    reaches_database = True

    def __init__(self, kind: str, base: Expr | None = None, handlers: tuple[Handler, ...] = ()) -> None:
        self.kind = _KINDS.get(kind, kind)
        self.base, self.handlers = Slot(base or const("")), Slot(handlers)

    @property
    def family(self) -> http.Family:
        return http.WEB if self.kind == "WebClient" else http.REST

    def address(self, m: Machine, url: Value, variables: Sequence[Value] = ()) -> Value:
        """The `Uri` for a template and its variables, a URI, or a function of a builder."""

        def one(given: Single) -> Value:
            if isinstance(given, Closure):
                return m.each(java.apply(m, given, UriBuilder(Uri(self.base.content))), partial(as_uri, m))
            uri = as_uri(m, given)
            absolute = any("://" in each.text for each in spellings(m, uri.text))
            text = uri.text if absolute else concat(m, self.base.content, uri.text)
            if variables and isinstance(variables[0], Closure):
                return m.each(java.apply(m, variables[0], UriBuilder(Uri(text))), partial(as_uri, m))
            return Uri(expand(m, text, variables) if isinstance(given, Scalar) else text, uri.query)

        return m.each(java.require(m, url), one)

    def check(self, m: Machine, answer: Answer, handlers: Sequence[Handler] = ()) -> None:
        """Throw, unless the call succeeded or one of the application's handlers lets it pass."""
        error, response = ClientError(m, self.family, answer), RawResponse(self.family, answer)
        m.jump("throw", error, when=answer.silent(m))

        def apply(pending: Sequence[Handler]) -> None:
            if not pending:
                return m.jump("throw", error, when=answer.failed)
            first, *function = pending[0]
            if function:
                test = java.satisfies(m, first, http.status_named(m, answer.status))
                m.when(test, partial(self._run_handler, m, function[0], response), partial(apply, pending[1:]))
            else:
                test = (
                    java.as_condition(m, java.invoke(m, first, "hasError", response))
                    if _has(first, "hasError")
                    else answer.failed
                )
                last = self.kind == "RestTemplate"  # Its one handler takes the place of the usual one.
                m.when(test, partial(_handle_error, m, first, response), lambda: None if last else apply(pending[1:]))
            return None

        apply((*handlers, *self.handlers.content))

    def _run_handler(self, m: Machine, function: Value, response: RawResponse) -> None:
        if self.kind == "WebClient":
            error = reactor.blocked(m, java.apply(m, function, response))
            m.jump("throw", error, when=m.terms.not_(m.is_null(error)))
        else:
            java.apply(m, function, Unknown("the request", m.span, nullable=False), response)


def _has(handler: Value, name: str) -> bool:
    return isinstance(handler, Instance) and bool(handler.cls.methods_named(name))


def _handle_error(m: Machine, handler: Value, response: RawResponse) -> None:
    if isinstance(handler, Instance) and (methods := handler.cls.methods_named("handleError")):
        request = [Unknown("the request", m.span, nullable=False)] * (len(methods[0].declaration.parameters) - 1)
        java.call_method(m, methods[0], handler, [*request, response])
    else:
        m.jump("throw", ClientError(m, response.family, response.answer))


def each_answer(m: Machine, answers: Value, action: Callable[[Answer], Value | None]) -> Value:
    return m.each_of(answers, Answer, action)


def body_of(m: Machine, family: http.Family, answer: Answer, target: TypeName) -> Value:
    """A body that does not fit the type is an error of the client library."""
    context = m.context
    if target.simple == "ResponseEntity":
        return Entity(answer.status, body_of(m, family, answer, target.argument(0)))
    return m.catching(lambda: documents.read_body(m, answer.body, target, context), lambda _: m.fail(family.root))


def entity_parts(m: Machine, given: Value) -> tuple[Value, Parameters]:
    """The document and the headers of an `HttpEntity`, or of a bare body."""
    options = [one for _, one in m.options(given)]
    body = m.each(given, lambda one: documents.write(m, one.body if isinstance(one, Entity) else one))
    return body, options[0].headers if len(options) == 1 and isinstance(options[0], Entity) else ()


# Setting up.

_CLIENTS = "RestTemplate RestOperations OAuth2RestTemplate RestTemplateBuilder RestClient WebClient"
for _kind in _CLIENTS.split():
    MODELS.providers[_kind] = lambda m, kind=_kind: Client(kind)  # type: ignore[misc]


@MODELS.static(_CLIENTS, "new create builder")
def _new(call: Call) -> Value:
    source = next(iter(call.arguments), NULL)
    if isinstance(source, Client):
        return Client(str(call.kind), source.base.content, source.handlers.content)
    return Client(str(call.kind), call.text(0) if call.name == "create" and call.arguments else None)


@MODELS.static("DefaultUriBuilderFactory RootUriTemplateHandler", "new/1")
def _uri_factory(call: Call) -> Value:
    return call.m.each(call[0], partial(as_uri, call.m))


@MODELS.method("RestTemplate RestClient WebClient", "*")
def _configure(call: Call, client: Client) -> Value:
    """Builders are shared between clients, so each step gives a new one. Interceptors and filters are not run."""
    m, name = call.m, call.name
    if name in ("execute", "doExecute"):
        m.unreadable("RestTemplate.execute is not modelled")
    if name.startswith("get"):
        return Unknown(f"{client.kind}.{name}()", m.span, nullable=False, excused=True)
    result = (
        client if name.startswith("set") else Client(str(client.kind), client.base.content, client.handlers.content)
    )
    if name in ("baseUrl", "rootUri", "uriBuilderFactory", "uriTemplateHandler", "setUriTemplateHandler"):
        m.store(result.base, call[0].text if isinstance(call[0], Uri) else call.text(0))
    elif name in ("errorHandler", "setErrorHandler", "defaultStatusHandler"):
        m.store(result.handlers, (*result.handlers.content, call.arguments))
    return result


@MODELS.static("RestClientAdapter WebClientAdapter RestTemplateAdapter", "create forClient")
@MODELS.static("HttpServiceProxyFactory", "builder/1 builderFor")
def _adapt(call: Call) -> Value:
    """The factory of HTTP interfaces is taken for the client that it wraps."""
    if not isinstance(call[0], Client):
        raise UnmodelledError
    return call[0]
