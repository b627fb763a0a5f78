"""Request mappings, and how a controller serves a request."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Closure, Value
from invcheck_java.libraries.spring.aop import advice, interception, validation
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application, application
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.syntax import tree

_VERBS = ("GET", "POST", "PUT", "PATCH", "DELETE")
_SHORTCUTS = {f"{verb.title()}{kind}": verb for verb in _VERBS for kind in ("Mapping", "Exchange")}
_GENERAL = ("RequestMapping", "HttpExchange")


@dataclass(frozen=True)
class Route:
    controller: JavaClass
    method: Method
    verbs: frozenset[str]  # Empty for any.
    paths: tuple[str, ...]  # With the class's prefix, and without the context path.
    parameters: tuple[tree.Variable, ...]  # With the annotations that they inherit.


@lru_cache(maxsize=64)
def routes(app: Application) -> list[Route]:
    controllers = (cls for cls in app.components if _is_controller(cls))
    return [route for cls in controllers for method in cls.effective_methods if (route := mapping(cls, method))]


def _is_controller(cls: JavaClass) -> bool:
    return bool(annotations.on_class(cls, "Controller", "RestController", "RepositoryRestController", *_GENERAL))


def mapping(cls: JavaClass, method: Method) -> Route | None:
    found = annotations.on_method(method, *_SHORTCUTS, *_GENERAL, cls=cls)
    if not found:
        return None
    annotation, owner = found
    given = map(str, annotations.constants(annotation, owner, "method"))
    verbs = [_SHORTCUTS[annotation.name]] if annotation.name in _SHORTCUTS else given
    shared = annotations.on_class(cls, *_GENERAL)
    paths = (
        _joined(prefix, path) for prefix in (_paths(*shared, cls) if shared else [""]) for path in _paths(*found, cls)
    )
    return Route(cls, method, frozenset(verbs), tuple(paths), parameters(method, cls))


def parameters(method: Method, cls: JavaClass) -> tuple[tree.Variable, ...]:
    """A method's parameters, with the annotations that they have where it is first declared too."""
    versions = zip(*(each.declaration.parameters for each in annotations.overridden(method, cls)), strict=True)
    return tuple(
        replace(each[0], modifiers=tree.Modifiers(annotations=tuple(a for v in each for a in v.modifiers.annotations)))
        for each in versions
    )


def _paths(annotation: tree.Annotation, owner: JavaClass, cls: JavaClass) -> list[str]:
    written = [str(each) for each in annotations.constants(annotation, owner, "value", "path", "url")] or [""]
    return [
        (application(cls.index, cls.service).properties.resolve(each) or each) if "${" in each else each
        for each in written
    ]


def _joined(prefix: str, path: str) -> str:
    whole = "/".join(part.strip("/") for part in (prefix, path) if part.strip("/"))
    return whole if "://" in whole else f"/{whole}"


def serve(m: Machine, route: Route, arguments: Sequence[Value], from_outside: bool = False) -> Value:
    """Run a handler on a thread of its own. From outside, requests that validation refuses are left out."""
    controller = beans.bean(m, route.controller)
    app = application(m.environment.classes, controller.service)
    open_in_view = (app.properties.get("spring.jpa.open-in-view") or "").lower() != "false"
    with transactions.new_thread(m, controller.service, open_in_view), beans.on_behalf_of(m, controller.service):
        advice.check_service(m, app, web=True)
        checked = validation.check_request(m, app, route.controller, route.parameters, arguments, from_outside)
        result = interception.filtered(
            m, advice.filter_hooks(app), partial(partial(java.call_method, m), route.method, controller, checked)
        )
        return m.each(result, lambda one: one.run(()) if isinstance(one, Closure) else one)  # A Callable.
