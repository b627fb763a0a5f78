"""Finds where requests enter a Spring service: handlers, scheduled jobs and exported repositories."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import PurePosixPath

from invcheck_ir.source import Diagnostic
from invcheck_java.entries.discovery import unreadable_entries
from invcheck_java.entries.entry import Entry
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Value
from invcheck_java.libraries.spring.aop import advice
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application, application
from invcheck_java.libraries.spring.web import binding, callers, mvc, serving
from invcheck_java.syntax import tree

_TRIGGERS = (
    *("Scheduled", "Schedules", "XxlJob", "QueryMapping", "MutationMapping", "MessageMapping", "PayloadRoot"),
    *("ServiceActivator", "JobWorker", "EventHandler", "DgsQuery", "DgsMutation", "DgsData"),
)
_REMOTE_SERVICES = ("GrpcService", "GRpcService", "DubboService", "WebService", "Path")
_JOBS = dict.fromkeys(("Job", "Tasklet", "JavaDelegate"), "execute")
_JOBS |= {"QuartzJobBean": "executeInternal", "RocketMQListener": "onMessage"}
_DATA_ACCESS = r"(?i)persistence|jdbc|r2dbc|batis|jooq"
_ENTRY_MARKS = (
    rf"@(\w*(Controller|RestResource|(?<!Event)Listener)|{'|'.join((*_TRIGGERS, *_REMOTE_SERVICES))})\b"
    rf"|\b(extends|implements)\b[^{{;]*\b({'|'.join(_JOBS)})\b"
)


def discover(app: Application) -> Iterator[Entry]:
    for route in mvc.routes(app):
        entry = _entry(route.controller, route.method)
        yield replace(entry, argument=partial(binding.argument, route), run=partial(_serve, app, route))
    for cls in app.mentioning("|".join((*_TRIGGERS, *_REMOTE_SERVICES, *_JOBS))):
        for method in cls.effective_methods if cls.concrete else ():
            if _is_triggered(cls, method):
                yield adopt(_entry(cls, method), cls)
    yield from _exported_repositories(app)
    yield from _unreadable(app)


def _entry(cls: JavaClass, method: Method) -> Entry:
    return Entry(f"{cls.name}.{method.declaration.name}", method.declaration.span, (method,))


def _is_triggered(cls: JavaClass, method: Method) -> bool:
    declaration = method.declaration
    remote = "public" in declaration.modifiers and cls.written.modifiers.annotation(*_REMOTE_SERVICES)
    job = any(_JOBS.get(each) == declaration.name for each in cls.library_supertypes)
    return bool(remote or job or annotations.on_method(method, *_TRIGGERS, cls=cls))


def outermost_methods(app: Application) -> Iterator[Entry]:
    """For a service that some other framework drives: the public methods of the beans that no other bean holds."""
    if not app.uses_spring or app.mentions(r"\bpublic\b[^(;=]*_1\s*\("):  # Numbered parts are plain JDBC's.
        return
    held = {each.owner.resolve(each.declaration.type.name) for cls in app.components for each in cls.instance_fields}
    yield from _unparsed(app, r"@(Service|Component|Repository)\b")
    for cls in app.components:
        if annotations.find(cls.written.modifiers, cls, "Service", "Component", "Repository") and held.isdisjoint(
            cls.lineage
        ):
            methods = (each for each in cls.effective_methods if "public" in each.declaration.modifiers)
            yield from (adopt(_entry(cls, each), cls) for each in methods if not _is_plumbing(each))


def _is_plumbing(method: Method) -> bool:
    marks = method.declaration.modifiers
    return (
        tree.GENERATED in marks
        or not {*callers.WEB_HOOKS, "GlobalFilter", "GatewayFilter", "WebFilter"}.isdisjoint(
            method.owner.library_supertypes
        )
        or bool(
            marks.annotation(
                *beans.WIRING, *advice.ADVICE, "ExceptionHandler", "Value", "Bean", "PostConstruct", "PreDestroy"
            )
        )
    )


def adopt(entry: Entry, cls: JavaClass) -> Entry:
    """Have a method of a class in a Spring service called on its bean, unless the entry already says how it runs."""
    app = application(cls.index, cls.service)
    if entry.run or len(entry.parts) > 1 or entry.parts[0].static or not app.uses_spring:
        return entry

    def run(m: Machine, arguments: Sequence[Value]) -> Value:
        advice.check_service(m, app)
        return java.call_method(m, entry.parts[0], beans.bean(m, cls), arguments)

    return replace(entry, run=run)


def _serve(app: Application, route: mvc.Route, m: Machine, arguments: Sequence[Value]) -> Value:
    m.serving = app.service
    return serving.serve(m, route, arguments, from_outside=True)


def _exported_repositories(app: Application) -> Iterator[Entry]:
    """Spring Data REST lets a request save or delete any entity of a repository."""
    everything = app.class_path.has("spring-boot-starter-data-rest")
    for cls in app.mentioning(r"\binterface\b[^{]*Repository" if everything else r"@RepositoryRestResource\b"):
        mark = cls.written.modifiers.annotation("RepositoryRestResource")
        exported = annotations.flag(mark, cls, "exported", True) if mark else "public" in cls.written.modifiers
        base = next(
            (each for each in cls.written.supertypes if re.search("(Crud|Jpa|Sorting)Repository$", each.name)), None
        )
        if exported and base and not cls.written.type_parameters:
            for name, parameter, declared in (
                ("save", "entity", base.argument(0)),
                ("deleteById", "id", base.argument(1)),
            ):
                hidden = (each.declaration.modifiers.annotation("RestResource") for each in cls.methods_named(name))
                if all(annotations.flag(each, cls, "exported", True) for each in hidden if each):
                    yield _repository_entry(cls, name, tree.Variable(parameter, declared, span=cls.written.span))


def _repository_entry(cls: JavaClass, name: str, parameter: tree.Variable) -> Entry:
    def run(m: Machine, arguments: Sequence[Value]) -> Value:
        repository = java.inject(m, tree.Variable(cls.name, tree.TypeName(cls.name), span=parameter.span), cls)
        return java.invoke(m, repository, name, *arguments)

    method = Method(cls, tree.Method(name, (parameter,), tree.OBJECT, None, span=parameter.span))
    return replace(_entry(cls, method), run=run)


def _unreadable(app: Application) -> Iterator[Entry]:
    """Entry points that are there, but that cannot be listed."""
    for factory in app.factories:
        if factory.declaration.result.simple == "RouterFunction" and app.mentions(_DATA_ACCESS):
            span, hint = factory.declaration.span, 'name each handler in the manifest: {"entry": "Class.method"}'
            yield Entry(
                str(factory), span, (), Diagnostic("unmodelled-routes", "functional routes are not read", span, hint)
            )
    yield from _unparsed(app, _ENTRY_MARKS)


def _unparsed(app: Application, marks: str) -> Iterator[Entry]:
    for path, error in app.unreadable(marks).items():
        owner = PurePosixPath(path).stem
        for entry in unreadable_entries(path, app.classes.files[path], error):
            yield entry if entry.name == owner else replace(entry, name=f"{owner}.{entry.name}")
