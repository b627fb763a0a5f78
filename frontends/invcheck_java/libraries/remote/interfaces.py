"""Clients that are declared as an interface: Feign's, and Spring's HTTP interfaces."""

from collections.abc import Callable
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Expr
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java, links, overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, ClassObject, Object, Unknown, Value, string
from invcheck_java.libraries.jackson import documents
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jdk.strings import concat
from invcheck_java.libraries.remote import http, reactor, routing
from invcheck_java.libraries.remote.clients import Client, body_of, each_answer
from invcheck_java.libraries.remote.http import Answer, ClientError, RawResponse
from invcheck_java.libraries.remote.resilience import breaker, guarded
from invcheck_java.libraries.remote.server import parameter_name
from invcheck_java.libraries.remote.templates import as_flux
from invcheck_java.libraries.remote.urls import VARIABLE, Uri, expand
from invcheck_java.libraries.spring.aop import retries
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.libraries.spring.web import mvc
from invcheck_java.syntax import tree

MODELS = Models()
_FEIGN_ATTEMPTS = 5
_BREAKERS = ("feign.hystrix", "feign.circuitbreaker", "feign.sentinel", "spring.cloud.openfeign.circuitbreaker")
_EXCHANGES = ("HttpExchange", *(f"{verb}Exchange" for verb in ("Get", "Post", "Put", "Patch", "Delete")))


class _Stub(Object):
    reaches_database = True

    def __init__(self, interface: JavaClass, client: Client | None) -> None:
        self.kind = self.interface = interface
        self.client = client  # None for Feign.


@MODELS.method("RestTemplate RestClient WebClient", "createClient")
def _create_client(call: Call, client: Client) -> Value:
    if not isinstance(call[0], ClassObject) or not isinstance(call[0].named, JavaClass):
        raise UnmodelledError
    return _Stub(call[0].named, client)


class Interfaces(Extension):
    models = MODELS

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        declared, kind, app = variable.type, owner.resolve(variable.type.name), beans.running(m)
        made = any(each.declaration.result.name == declared.name for each in app.factories)
        if declared.name in ("WebClient.Builder", "RestClient.Builder") and not made:
            return Client(declared.name.partition(".")[0])
        if not isinstance(kind, JavaClass) or kind.kind != "interface" or declared.dimensions:
            return None
        extending = m.environment.classes.mentioning(rf"@FeignClient\b[\s\S]*\bextends\b[^{{]*\b{kind.name}\b")
        clients = [each for each in (kind, *extending) if kind in each.lineage and _feign(each)]
        if clients and (clients[0] is kind or not any(kind in each.lineage for each in app.components)):
            return _Stub(next((each for each in clients if each.service == m.service), clients[0]), None)
        exchanges = any(each.declaration.modifiers.annotation(*_EXCHANGES) for each in kind.methods)
        return _Stub(kind, Client("RestClient")) if exchanges and not made else None

    def dispatch(self, call: Call) -> Value | None:
        m, stub = call.m, call.receiver
        if not isinstance(stub, _Stub):
            return None
        method = overloads.pick(m, stub.interface.methods_named(call.name), call.arguments)
        route = method and mvc.mapping(stub.interface, method)
        if not method or not route:
            return unknown_answer(call, method) if method else None
        attempt: Callable[[], Value] = partial(_call_route, call, stub, route)
        retry = beans.running(m).switch("EnableRetry") and retries.declared(method, stub.interface)
        if retry:
            attempt = partial(retries.repeat, m, str(method), retries.policy_of(m, retry), attempt)
        return guarded(call, method, attempt)


def _call_route(call: Call, stub: _Stub, route: mvc.Route) -> Value:
    m, target = call.m, documents.qualified(route.method.declaration.result, route.method.owner)
    if stub.client is None:
        return _with_fallback(call, stub.interface, partial(_call_feign, call, stub.interface, route, target))
    send = partial(_call_exchange, call, stub.client, route)
    if target.name == "Flux":
        return as_flux(m, partial(send, tree.TypeName("List", target.arguments)))
    return reactor.mono(m, partial(send, target.argument(0))) if target.name == "Mono" else send(target)


def unknown_answer(call: Call, method: Method | None) -> Value:
    """Of a client whose requests are not modelled."""
    m = call.m
    target = documents.qualified(method.declaration.result, method.owner) if method else tree.OBJECT

    def read(answer: Answer) -> Value:
        m.jump("throw", ClientError(m, http.FEIGN, answer), when=answer.failed)
        return body_of(m, http.FEIGN, answer, target)

    return each_answer(m, routing.unknown_call(m, f"{method or call.name}()", *filter(None, [method])), read)


def _request(call: Call, route: mvc.Route, base: Expr, name: str = "") -> routing.Request:
    m, owner, path = call.m, route.method.owner, route.paths[0]
    for each in route.written:
        settings.resolved(m, beans.running(m), each)  # Only so that what the path takes from properties is hidden.
    variables: dict[str, Value] = {}
    query: list[tuple[Expr, str, Value]] = []
    headers: list[tuple[Expr, str, Value]] = []
    body: Value = NULL
    for parameter, value in zip(route.parameters, call.arguments, strict=False):
        mark = parameter.modifiers.annotation("PathVariable", "RequestParam", "RequestHeader", "SpringQueryMap")
        key = parameter_name(mark, parameter, owner)
        if parameter.type.simple == "URI":
            base = java.text_of(m, value)
        elif not mark:
            body = documents.write(m, value)
        elif mark.name == "RequestHeader":
            headers += http.headers_of(m, value) or [(TRUE, key, value)]
        elif mark.name == "PathVariable" or key in VARIABLE.findall(path):
            variables[key] = value
        else:
            query += _as_parameters(m, key, documents.write(m, value))
    text = expand(m, concat(m, const("") if "://" in path else base, const(path)), variables)
    verb = min(route.verbs, default="GET" if body is NULL else "POST")
    return routing.Request(verb, Uri(text, tuple(query)), tuple(headers), body, name, (route.method,))


def _as_parameters(m: Machine, key: str, document: Value) -> list[tuple[Expr, str, Value]]:
    """Each property of an object, or each entry of a map, is a parameter of its own."""
    maps = [(when, one) for when, one in m.options(document) if isinstance(one, Map)]
    entries = [(m.terms.and_(when, there), each) for when, one in maps for there, each in one.held.content]
    found = []
    for when, entry in entries:
        assert isinstance(entry, MapEntry)
        if not (names := m.cases(java.as_scalar(m, entry.key).term)):
            m.unreadable("the names of these query parameters are not known", links.link_hint(m), "dynamic-url")
        found += [(m.terms.and_(when, same), str(name), m.read(entry.value)) for same, name in names]
    return found if maps else [(TRUE, key, document)]


def _call_exchange(call: Call, client: Client, route: mvc.Route, target: tree.TypeName) -> Value:
    m = call.m

    def read(answer: Answer) -> Value:
        client.check(m, answer)
        return body_of(m, client.family, answer, target)

    return each_answer(m, routing.exchange(m, _request(call, route, client.base.content)), read)


# Feign.


def _feign(interface: JavaClass) -> tree.Annotation | None:
    return interface.written.modifiers.annotation("FeignClient")


def _setting(m: Machine, interface: JavaClass, *keys: str) -> str:
    """An argument of @FeignClient. It is empty if it is not given, or names a property that is not set."""
    mark = _feign(interface)
    text = mark and annotations.text(mark, interface, *keys)
    return (text and settings.resolved(m, beans.running(m), text)) or ""


def _call_feign(call: Call, interface: JavaClass, route: mvc.Route, target: tree.TypeName) -> Value:
    m, name, mark = call.m, _setting(call.m, interface, "name", "value"), _feign(interface)
    assert mark
    configured = settings.text(m, beans.running(m), f"spring.cloud.openfeign.client.config.{name}.url")
    url = _setting(m, interface, "url") or configured
    written = annotations.text(mark, interface, "url")
    if not url and (not name or (written and beans.running(m).properties.resolve(written) is None)):
        base = java.as_scalar(m, Unknown(f"the URL of {interface.name}", m.span, nullable=False), "String").term
    else:
        base = const(url if url and "://" in url else f"http://{url or name}")
    base = concat(m, base, const(f"/{_setting(m, interface, 'path').strip('/')}".rstrip("/")))
    lenient = "true" in map(str.lower, (_setting(m, interface, each) for each in ("dismiss404", "decode404")))

    def read(answer: Answer) -> Value:
        m.jump("throw", ClientError(m, http.FEIGN, answer), when=answer.silent(m))
        dismissed = m.terms.and_(const(lenient and target.name != "void"), http.within(m, answer.status, 404, 404))
        m.when(m.terms.and_(answer.failed, m.terms.not_(dismissed)), partial(_decode_error, call, interface, answer))
        body = m.select(dismissed, NULL, answer.body)
        return body_of(m, http.FEIGN, Answer(answer.status, answer.failed, body), target)

    request = _request(call, route, base, name)
    policy = retries.Policy(_feign_attempts(m, interface, name), ("RetryableException",))
    return retries.repeat(m, str(route.method), policy, lambda: each_answer(m, routing.exchange(m, request), read))


def _feign_attempts(m: Machine, interface: JavaClass, name: str) -> int:
    """Spring Cloud never retries unless it is given a `Retryer`. One that cannot be read is taken for Feign's own."""
    app = beans.running(m)
    roots = ("spring.cloud.openfeign.client.config", "feign.client.config")
    if any(settings.get(m, app, f"{root}.{client}.retryer") for root in roots for client in (name, "default")):
        return _FEIGN_ATTEMPTS
    retryer = _configured(m, interface, "Retryer")
    if retryer is None:
        return 1
    if isinstance(retryer.source, Method):
        returned = [each.value for each in tree.find(retryer.source.declaration, tree.Jump) if each.kind == "return"]
        match returned:
            case [tree.Member(_, "NEVER_RETRY") | tree.Name("NEVER_RETRY")]:
                return 1
            case [tree.New(_, (_, _, attempts))]:
                mark = tree.Annotation("", {"value": attempts}, span=attempts.span)
                return annotations.number(mark, retryer.owner) or _FEIGN_ATTEMPTS
    return _FEIGN_ATTEMPTS


def _configured(m: Machine, interface: JavaClass, kind: str) -> beans.Candidate | None:
    """A bean in the client's own configuration comes first. One in another client's is not for it."""
    app, own = beans.running(m), _classes(interface, "configuration")
    switch = app.switch("EnableFeignClients")
    shared = (*app.components, *(annotations.classes(*switch, "defaultConfiguration") if switch else ()))
    found = [
        each
        for each in beans.all_candidates(app)
        if each.owner in (*own, *shared)
        and (each.declared.name.startswith(kind) or kind in m.lineage(each.owner.resolve(each.declared.name)))
    ]
    return max(found, key=lambda each: each.owner in own, default=None)


def _decode_error(call: Call, interface: JavaClass, answer: Answer) -> None:
    m = call.m
    if decoder := _configured(m, interface, "ErrorDecoder"):
        key, response = string(f"{interface.name}#{call.name}"), RawResponse(http.FEIGN, answer)
        made = decoder.value(m)
        m.jump("throw", java.invoke(m, made, "decode", key, response))
    m.jump("throw", ClientError(m, http.FEIGN, answer))


def _classes(interface: JavaClass, key: str) -> list[JavaClass]:
    mark = _feign(interface)
    return [each for each in (annotations.classes(mark, interface, key) if mark else ()) if isinstance(each, JavaClass)]


def _with_fallback(call: Call, interface: JavaClass, attempt: Callable[[], Value]) -> Value:
    m, plain, factories = call.m, _classes(interface, "fallback"), _classes(interface, "fallbackFactory")
    if not (plain or factories):
        return attempt()
    if "true" not in (beans.running(m).properties.get(f"{each}.enabled") for each in _BREAKERS):
        message = f"the fallback of {interface.name} never runs, since no property turns Feign's circuit breaker on"
        m.warn("fallback-off", message, "set spring.cloud.openfeign.circuitbreaker.enabled")
        return attempt()

    def fall_back(error: Value) -> Value:
        fallback = beans.bean(m, plain[0]) if plain else java.invoke(m, beans.bean(m, factories[0]), "create", error)
        return java.invoke(m, fallback, call.name, *call.arguments)

    return breaker(m, interface.name, attempt, fall_back)
