"""Where a request goes: to a controller's method, perhaps through a route of Spring Cloud Gateway."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, islice, takewhile
from pathlib import PurePosixPath

from invcheck_ir.source import Span, UnreadableError
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.index.properties import canonical
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.web import mvc
from invcheck_java.timing import origins, policies, settings
from invcheck_java.timing.clients import NETTY_CONNECT, Request, Send, limiting
from invcheck_java.timing.values import HOLE
from invcheck_java.timing.work import (
    Limited,
    Operation,
    Remote,
    Retried,
    Setting,
    Unread,
    Work,
    either,
    steps,
    unread,
    walk,
)

_GATEWAY_PREFIXES = ("spring.cloud.gateway.server.webflux", "spring.cloud.gateway")
_URL = re.compile(r"(?:\w+://(?:[^/]*@)?([^/:?]*)(?::([^/?]*))?|(?:\{\})+)?([^?]*)")
_LINK_HINT = 'name its handler under "links" in the manifest, or give it none if it leaves the application'
_LOCAL = ("localhost", "127.0.0.1")


@dataclass(frozen=True)
class Address:
    host: str  # Empty if it is not known.
    port: str
    path: str

    @staticmethod
    def of(url: str) -> "Address":
        match = _URL.match(url)
        assert match
        host, path = match[1] or "", re.sub("/+", "/", f"/{re.sub('%[sd]', HOLE, match[3])}")
        return Address("" if "{" in host else host, match[2] or "", path.rstrip("/") or "/")

    @property
    def public(self) -> bool:
        return bool(re.search(r"\.(?!local$|internal$|svc$|consul$)[a-z]+$", self.host))

    def names(self, app: Application) -> bool:
        if self.host in _LOCAL:
            return self.port == (app.properties.get("server.port") or "8080")
        return not self.public and _is_called(app, self.host.partition(".")[0])


def _is_called(app: Application, name: str) -> bool:
    def stem(text: str) -> str:
        return re.sub(r"service|svc|[\W_]", "", text.lower()).removesuffix("s")

    modules = (PurePosixPath(path.partition("/src/main/")[0]).name for path in app.paths[:1])
    own = app.service or "", app.properties.get("spring.application.name") or "", *modules
    return bool(stem(name)) and stem(name) in map(stem, own)


def _fits(pattern: str, path: str) -> bool:
    """Tell whether a path fits a pattern of Spring's. A part of the path that is not known fits only a variable."""
    pieces = re.split(r"(/\*\*|/\{\*\w+\}|\{[^/]*\}|\*)", re.sub("/+", "/", f"/{pattern}").rstrip("/"))
    parts = (
        re.escape(piece) if n % 2 == 0 else "(/.*)?" if piece[0] == "/" else "[^/]+" for n, piece in enumerate(pieces)
    )
    return re.fullmatch("".join(parts), path.rstrip("/")) is not None


def handlers(apps: Sequence[Application], verb: str, address: Address) -> list[tuple[Application, mvc.Route]]:
    """Return the controller methods that fit a request best. Its first segment may name a service, for a gateway."""
    first, _, rest = address.path[1:].partition("/")
    readings = [(apps, address.path), ([app for app in apps if _is_called(app, first)], f"/{rest}")]
    for candidates, path in readings:
        fitting: dict[int, list[tuple[Application, mvc.Route]]] = {}
        for app in candidates:
            prefix = app.properties.get("server.servlet.context-path") or app.properties.get("spring.webflux.base-path")
            for route in mvc.routes(app):
                patterns = [each for each in route.paths if _fits(f"{prefix or ''}/{each}", path)]
                if patterns and (not verb or not route.verbs or verb in route.verbs):
                    literals = len(re.findall(r"/[^/{*]+(?=/|$)", patterns[0]))
                    fitting.setdefault(literals, []).append((app, route))
        if fitting and (max(fitting) or any(map(address.names, candidates))):
            return fitting[max(fitting)]
    return []


@dataclass(frozen=True)
class GatewayRoute:
    app: Application
    prefix: str  # Of the gateway's keys.
    key: str  # Of this route's.

    @property
    def name(self) -> str:
        return self.app.properties.get(f"{self.key}.id") or self.key.rpartition(".")[2]

    @property
    def span(self) -> Span:
        return settings.place_of(self.app, f"{self.key}.uri")

    @property
    def patterns(self) -> list[str]:
        paths = (given for name, given, _ in self._listed(f"{self.key}.predicates") if name == "Path")
        return [each.strip() for given in paths for listed in given.values() for each in listed.split(",")]

    def takes(self, path: str) -> bool:
        return any(_fits(each, path) for each in self.patterns)

    def forward(self, request: Request, path: str, send: Send) -> Work:
        """Return what the gateway does with a request. The first filter is outermost."""
        app, span = self.app, self.span
        wrappers: list[Callable[[Work], Work]] = []
        for name, given, key in [*self._listed(f"{self.prefix}.default-filters"), *self._listed(f"{self.key}.filters")]:
            first = next(iter(given.values()), "")
            if name == "StripPrefix":
                path = "/" + "/".join(path.split("/")[1 + int(first if first.isdecimal() else 1) :])
            elif name == "PrefixPath":
                path = first + path
            elif name == "RewritePath" and len(given) == 2:
                path = _rewritten(path, given.get("regexp", first), given.get("replacement") or given["1"], span)
            elif name == "Retry":
                wrappers.append(partial(self._retry, request.verb, given, key))
            elif name == "CircuitBreaker":
                wrappers.append(partial(policies.cloud_breaker, app, given.get("name", first) or self.name, span=span))

        def timeout(name: str) -> Setting | None:
            return settings.setting(app, f"{self.key}.metadata.{name}", f"{self.prefix}.httpclient.{name}")

        connect = timeout("connect-timeout") or Setting(NETTY_CONNECT, span, True)
        url = f"{app.properties.get(f'{self.key}.uri') or HOLE}/{path}"
        work = send(
            replace(request, url=url, span=span, connect=limiting(connect), read=limiting(timeout("response-timeout")))
        )
        for wrapper in reversed(wrappers):
            work = wrapper(work)
        return work

    def _retry(self, verb: str, given: dict[str, str], key: str, body: Work) -> Work:
        methods = [value.upper() for name, value in given.items() if name.startswith("methods") or name == "2"]
        if verb and verb not in "".join(methods or ["GET"]):
            return body

        def number(name: str, position: int, default: int) -> int:
            text = given.get(name) or given.get(str(position))
            if (value := settings.number(text or str(default))) is None:
                raise settings.unknown_value(self.span, f"this route's {name}")
            return int(value)

        place = settings.place_of(self.app, settings.first_key(self.app, key, f"{key}.args.retries") or f"{key}.name")
        wait, cap = number("backoff.firstbackoff", 3, 0), number("backoff.maxbackoff", 4, 0)
        return policies.retried(
            body, Setting(number("retries", 0, 3) + 1, place), wait, number("backoff.factor", 5, 2), cap
        )

    def _listed(self, prefix: str) -> Iterator[tuple[str, dict[str, str], str]]:
        """Yield the name, arguments and key of each predicate or filter. The short form has arguments by position."""
        properties = self.app.properties
        for key in (f"{prefix}[{index}]" for index in count()):
            if key in properties:
                name, _, arguments = _written(self.app, key).partition("=")
                yield name.strip(), {str(n): each.strip() for n, each in enumerate(arguments.split(",")) if each}, key
            elif named := properties.get(f"{key}.name"):
                keys = properties.keys_under(f"{key}.args")
                yield named, {canonical(each): _written(self.app, f"{key}.args.{each}") for each in keys}, key
            else:
                return


def _written(app: Application, key: str) -> str:
    """Return a property's value. One that cannot be filled in stays as written, since `${segment}` names a group."""
    return app.properties.get(key) or settings.written(app, key)


def _rewritten(path: str, pattern: str, replacement: str, span: Span) -> str:
    try:
        groups = re.sub(r"\$\\?\{?(\w+)\}?", r"\\g<\1>", replacement)
        return re.sub(re.sub(r"\(\?<(?=\w)", "(?P<", pattern), groups, path, count=1)
    except (re.error, IndexError):
        raise settings.unknown_value(span, "this route's rewritten path") from None


def gateway_routes(app: Application) -> Iterator[GatewayRoute]:
    for prefix in _GATEWAY_PREFIXES:
        keys = (f"{prefix}.routes[{index}]" for index in count())
        yield from (
            GatewayRoute(app, prefix, key) for key in takewhile(lambda key: f"{key}.uri" in app.properties, keys)
        )


@dataclass(frozen=True)
class Router:
    apps: Sequence[Application]
    serve: Callable[[Application, JavaClass, Method], Operation]  # Reads the work of a controller's method.

    def send(self, app: Application, request: Request, linked: Sequence[str] | None = None, hops: int = 0) -> Work:
        """Return a call with its callee. `linked` has the handlers that the manifest gives it."""
        address = Address.of(request.url)
        label = f"{request.verb} {address.path}".strip()
        call = Remote(label, None, request.connect, request.read, request.span)

        def served(found: Sequence[tuple[Application, mvc.Route]]) -> Work:
            return either(replace(call, callee=self.serve(own, each.controller, each.method)) for own, each in found)

        if linked is not None:
            found = [(own, route) for own, route in self._endpoints() if str(route.method) in linked]
            return served(found) if found else call
        named = [each for each in self.apps if address.names(each)]
        for gateway in named if hops < len(self.apps) else ():
            if route := next((each for each in gateway_routes(gateway) if each.takes(address.path)), None):
                return replace(call, callee=self._through(route, request, hops))
        others = [each for each in self.apps if not address.public and (each is not app or len(self.apps) == 1)]
        found = handlers(named or others, request.verb, address)
        if len(found) == 1:
            return served(found)
        if found or named or (not address.public and not address.path.strip("/{}")):
            return steps(call, unread(request.span, f"{label} cannot be followed to one handler", _LINK_HINT))
        return call

    def public_routes(self) -> Iterator[Operation]:
        """Yield what a gateway does with a request from outside for each endpoint, where it limits or retries that."""
        for route in (each for app in self.apps for each in gateway_routes(app)):
            target = Address.of(route.app.properties.get(f"{route.key}.uri") or HOLE)
            prefixes = ["", *(each.partition("/**")[0] for each in route.patterns)]
            for _, endpoint in filter(lambda pair: target.names(pair[0]), self._endpoints()):
                paths = filter(route.takes, (prefix + endpoint.paths[0] for prefix in prefixes))
                requests = (Request(min(endpoint.verbs, default=""), path, route.span) for path in paths)
                yield from islice(filter(_restricts, (self._through(route, each, 0) for each in requests)), 1)
        for app in self.apps:
            for factory in origins.beans(app, "RouteLocator"):
                span = factory.declaration.span
                problem = unread(span, "routes that are built in Java are not read", "check their limits yourself")
                yield Operation(str(factory), app.service or "", span, problem, forwards=True)

    def _through(self, route: GatewayRoute, request: Request, hops: int) -> Operation:
        path = Address.of(request.url).path
        try:
            body = route.forward(request, path, partial(self.send, route.app, hops=hops + 1))
        except UnreadableError as error:
            body = Unread(error.problem)
        return Operation(
            f"route {route.name} for {request.verb} {path}", route.app.service or "", route.span, body, forwards=True
        )

    def _endpoints(self) -> Iterator[tuple[Application, mvc.Route]]:
        return ((app, route) for app in self.apps for route in mvc.routes(app))


def _restricts(route: Operation) -> bool:
    """Tell whether a route leads to a handler with a limit or a retry, or has settings that could not be read."""
    parts = list(walk(route))
    calls = [each for each in parts if isinstance(each, Remote) and each.callee]
    wrapped = any(isinstance(each, Limited | Retried) for each in parts)
    return isinstance(route.body, Unread) or any(wrapped or call.read for call in calls)
