"""The requests that HTTP clients make, with the time-outs that their construction and the configuration give them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from invcheck_ir.source import Span
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.web import mvc
from invcheck_java.syntax import tree
from invcheck_java.timing import origins, policies, settings, values
from invcheck_java.timing.origins import Code
from invcheck_java.timing.settings import SECOND
from invcheck_java.timing.values import HOLE
from invcheck_java.timing.work import Setting, Work, steps, unread

NETTY_CONNECT = 30 * SECOND
_VERBS = ("get", "post", "put", "patch", "delete", "head", "options")
_TEMPLATES = ("RestTemplate", "RestOperations", "OAuth2RestTemplate", "OAuth2RestOperations")
_FLUENT = ("RestClient", "WebClient")
_CONNECT = ("setConnectTimeout", "connectTimeout", "withConnectTimeout")
_READ = (
    "setReadTimeout",
    "readTimeout",
    "withReadTimeout",
    "responseTimeout",
    "setResponseTimeout",
    "setSocketTimeout",
)
_BASE = ("baseUrl", "rootUri", "DefaultUriBuilderFactory")
_BALANCER_RETRIES = (
    "ribbon.MaxAutoRetries",
    "ribbon.MaxAutoRetriesNextServer",
    "spring.cloud.loadbalancer.retry.max-retries-on-same-service-instance",
    "spring.cloud.loadbalancer.retry.max-retries-on-next-service-instance",
)
_FEIGN_PREFIXES = ("spring.cloud.openfeign.client.config", "feign.client.config")


@dataclass(frozen=True)
class Request:
    verb: str  # Empty if it is not known.
    url: str
    span: Span
    connect: Setting | None = None
    read: Setting | None = None


Send = Callable[[Request], Work]


def is_client(typed: origins.Typed | None) -> bool:
    return typed is not None and isinstance(typed.kind, str) and _client_type(typed) in (*_TEMPLATES, *_FLUENT)


def _client_type(typed: origins.Typed) -> str:
    return typed.written.name.removesuffix(".Builder").rpartition(".")[2]


def request_of(client: Code, typed: origins.Typed, calls: Sequence[tree.Invoke]) -> Request | None:
    """Return the request that a chain of calls on a RestTemplate, RestClient or WebClient makes, if it makes one."""
    kind = _client_type(typed)
    for index, call in enumerate(calls):
        verb = call.name.partition("For")[0]
        if verb not in (*_VERBS, "exchange", "execute", "method"):
            continue
        named = (each.name for each in call.arguments if isinstance(each, tree.Name | tree.Member))
        verb = verb if verb in _VERBS else next((name for name in named if name.lower() in _VERBS), "")
        addressed = call if kind in _TEMPLATES else next((each for each in calls[index:] if each.name == "uri"), None)
        url = values.text_of(client.at(addressed.arguments[0])) if addressed and addressed.arguments else ""
        built = origins.construction(client.at(calls[index - 1]) if index else client)
        return _configured(Request(verb.upper(), url, call.span), client.context.app, list(built), kind)
    return None


def _configured(request: Request, app: Application, construction: Sequence[Code], kind: str) -> Request:
    """Apply the library's defaults, then Spring Boot's settings, then the calls that built the client."""
    names = [_name(code) for code in construction]
    base, connect, read = "", None, None
    if kind == "WebClient":
        connect = Setting(NETTY_CONNECT, request.span, True)
    if any(name.startswith("OkHttp") for name in names):
        connect = read = Setting(10 * SECOND, request.span, True)
    by_hand = any(_makes_own_client(code) for code in construction)
    if not by_hand and not {"requestFactory", "setRequestFactory", "clientConnector"} & set(names):
        prefixes = "spring.http.clients", "spring.http.reactiveclient" if kind == "WebClient" else "spring.http.client"
        connect = settings.setting(app, *(f"{each}.connect-timeout" for each in prefixes)) or connect
        read = settings.setting(app, *(f"{each}.read-timeout" for each in prefixes)) or read
    for name, code in zip(names, construction, strict=True):
        assert isinstance(code.node, tree.Invoke | tree.New)
        arguments = code.node.arguments
        first = tree.dotted(arguments[0]) or "" if arguments else ""
        if not arguments:
            continue
        if name in _CONNECT or (name == "option" and first.endswith("CONNECT_TIMEOUT_MILLIS")):
            connect = values.time_of(code.context, arguments)
        elif name in _READ or (name == "ReadTimeoutHandler" and len(arguments) == 2):
            read = values.time_of(code.context, arguments)
        elif name == "ReadTimeoutHandler":
            read = values.number_of(code.at(arguments[0]), SECOND)
        elif name in _BASE or (name == "create" and _makes_own_client(code)):
            base = values.text_of(code.at(arguments[0]))
    url = request.url if "://" in request.url or not base else f"{base.rstrip('/')}/{request.url.lstrip('/')}"
    return replace(request, url=url, connect=limiting(connect), read=limiting(read))


def limiting(timeout: Setting | None) -> Setting | None:
    """Clients take zero or less to mean that there is no limit."""
    return timeout if timeout and timeout.value > 0 else None


def _name(code: Code) -> str:
    assert isinstance(code.node, tree.Invoke | tree.New)
    return code.node.name if isinstance(code.node, tree.Invoke) else code.node.type.simple


def _makes_own_client(code: Code) -> bool:
    """Tell whether this starts a client from nothing, and not from the builder that Spring Boot configures."""
    if isinstance(code.node, tree.Invoke):
        return tree.dotted(code.node.target) in _FLUENT
    return _name(code) in ("RestTemplate", "RestTemplateBuilder")


def declared_call(app: Application, interface: JavaClass, method: Method, span: Span, send: Send) -> Work | None:
    """Return the work of a call through Feign or one of Spring's HTTP interfaces, or None if this is neither."""
    route = mvc.mapping(interface, method)
    if route is None:
        return None
    request = Request(min(route.verbs, default="GET"), route.paths[0], span)
    extending = (cls for cls in app.mentioning(r"@FeignClient\b") if interface in cls.lineage)
    if feign := next(filter(None, (annotations.on_class(cls, "FeignClient") for cls in (interface, *extending))), None):
        return _feign_call(app, feign, request, send)
    if not any(each.name.endswith("Exchange") for each in method.declaration.modifiers.annotations):
        return None
    made = [code for factory in origins.beans(app, interface.name) for code in origins.bean_code(app, factory)]
    construction = [each for code in made for each in origins.construction(code)]
    reactive = any("WebClient" in (tree.dotted(getattr(code.node, "target", None)) or "") for code in construction)
    return send(_configured(request, app, construction, "WebClient" if reactive else "RestClient"))


def _feign_call(app: Application, feign: annotations.Found, request: Request, send: Send) -> Work:
    def text(*keys: str) -> str:
        written = annotations.text(*feign, *keys) or ""
        return HOLE if (filled := app.properties.resolve(written)) is None else filled

    name, span = text("name", "value"), request.span
    context = text("contextId") or name
    configured = app.properties.get(f"{_FEIGN_PREFIXES[0]}.{context}.url")
    base = text("url") or configured or name
    base = base if "://" in base or base == HOLE else f"http://{base}"
    connect, read = Setting(10 * SECOND, feign[0].span, True), Setting(60 * SECOND, feign[0].span, True)
    for code, arguments in _feign_beans(app, feign, "Options"):
        if len(arguments) > 1:
            size = 2 if len(arguments) > 3 else 1  # With units, each time takes two arguments.
            connect, read = (values.time_of(code.context, arguments[at : at + size]) for at in (0, size))

    def own(key: str, ribbon: str) -> Setting | None:
        keys = [f"{prefix}.{each}.{key}" for each in (context, "default") for prefix in _FEIGN_PREFIXES]
        return settings.setting(app, *keys, f"{name}.ribbon.{ribbon}", f"ribbon.{ribbon}")

    connect, read = own("connect-timeout", "ConnectTimeout") or connect, own("read-timeout", "ReadTimeout") or read
    url = f"{base}/{text('path')}/{request.url}"
    work = send(Request(request.verb, url, span, limiting(connect), limiting(read)))
    for code, arguments in list(_feign_beans(app, feign, "Retryer"))[-1:]:
        given = [values.number_of(code.at(each)) for each in arguments]
        wait, cap, attempts = given or [Setting(each, code.node.span, True) for each in (100, SECOND, 5)]
        work = policies.retried(work, attempts, wait.value * 3 // 2, Fraction(3, 2), cap.value)
    retryers = (f"{prefix}.{each}.retryer" for each in (context, "default") for prefix in _FEIGN_PREFIXES)
    for key in (*retryers, *_BALANCER_RETRIES):
        if key in app.properties and app.properties.get(key) != "0":
            work = steps(
                work, unread(settings.place_of(app, key), f"the retries of {key} are not read", "check them yourself")
            )
    if settings.is_on(app, "feign.hystrix.enabled"):
        return policies.hystrix(app, work, span)
    if settings.is_on(app, "spring.cloud.openfeign.circuitbreaker.enabled", "feign.circuitbreaker.enabled"):
        return policies.cloud_breaker(app, context, work, span)
    return work


def _feign_beans(
    app: Application, feign: annotations.Found, kind: str
) -> Iterable[tuple[Code, tuple[tree.Expression, ...]]]:
    """Yield the `new` of each bean of Feign's that applies to a client, with its arguments. Its own is last."""
    own = annotations.constants(*feign, "configuration")
    factories = [each for each in origins.beans(app, kind) if each.owner in app.components or each.owner.name in own]
    for factory in sorted(factories, key=lambda each: each.owner.name in own):
        for code in (each for made in origins.bean_code(app, factory) for each in origins.construction(made)):
            if isinstance(code.node, tree.New):
                standard = _name(code) == "Options" or (_name(code) == "Default" and len(code.node.arguments) in (0, 3))
                if not standard:
                    raise settings.unknown_value(code.node.span, f"this {kind}")
                yield code, code.node.arguments
