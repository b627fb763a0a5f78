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
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Cell, Instance, Value, class_scope, default_value
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.spring.aop import advice
from invcheck_java.libraries.spring.aop.interception import ADVICE
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application, application
from invcheck_java.libraries.spring.context.observers import VIEW_TYPES, Bystander
from invcheck_java.libraries.spring.web import callers, mvc
from invcheck_java.syntax import tree

_TRIGGERS = (
    *("Scheduled", "Schedules", "XxlJob", "QueryMapping", "MutationMapping", "MessageMapping", "PayloadRoot"),
    *("ServiceActivator", "JobWorker", "EventHandler", "DgsQuery", "DgsMutation", "DgsData"),
)
_REMOTE_SERVICES = ("GrpcService", "GRpcService", "DubboService", "WebService", "Path")
_JOBS = dict.fromkeys(("Job", "Tasklet", "JavaDelegate"), "execute")
_JOBS |= {"QuartzJobBean": "executeInternal", "RocketMQListener": "onMessage"}
_FROM_REQUEST = ("RequestBody", "RequestParam", "RequestHeader", "PathVariable")
_DATA_ACCESS = r"(?i)persistence|jdbc|r2dbc|batis|jooq"
_ENTRY_MARKS = (
    rf"@(\w*(Controller|RestResource|(?<!Event)Listener)|{'|'.join((*_TRIGGERS, *_REMOTE_SERVICES))})\b"
    rf"|\b(extends|implements)\b[^{{;]*\b({'|'.join(_JOBS)})\b"
)


def discover(app: Application) -> Iterator[Entry]:
    for route in mvc.routes(app):
        entry = _entry(route.controller, route.method)
        yield replace(entry, argument=partial(_argument, route), run=partial(_serve, app, route))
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
        or advice.is_web_filter(method.owner)
        or bool(
            marks.annotation(*beans.WIRING, *advice.WEB_HOOKS, *ADVICE, "Value", "Bean", "PostConstruct", "PreDestroy")
        )
    )


def adopt(entry: Entry, cls: JavaClass) -> Entry:
    """Have a method of a class in a Spring service called on its bean, unless the entry already says how it runs."""
    app = application(cls.index, cls.service)
    if entry.run or len(entry.parts) > 1 or entry.parts[0].static or not app.uses_spring:
        return entry

    def run(m: Machine, arguments: Sequence[Value]) -> Value:
        advice.check_service(m, app, web=False)
        return java.call_method(m, entry.parts[0], beans.bean(m, cls), arguments)

    return replace(entry, run=run)


def _serve(app: Application, route: mvc.Route, m: Machine, arguments: Sequence[Value]) -> Value:
    m.serving = app.service
    return mvc.serve(m, route, arguments, from_outside=True)


def _argument(route: mvc.Route, m: Machine, written: tree.Variable, symbols: Symbols) -> Value:
    parameter = next(each for each in route.parameters if each.name == written.name)
    declared, context = beans.specialize(parameter.type, route.method.owner, route.controller)
    kind, sent = context.resolve(declared.name), parameter.modifiers.annotation(*_FROM_REQUEST)
    if kind in callers.USER_TYPES:
        return callers.current_user(m, parameter.name)
    if kind in callers.REQUEST_TYPES or (kind in ("Map", "HashMap") and sent):
        return callers.Supplied(symbols.path, context, declared.argument(1))
    if kind == "Map":
        return Map("LinkedHashMap")  # The model of a view.
    if kind in VIEW_TYPES:
        return Bystander(parameter.name)
    value = replace(symbols, context=context).value(declared)
    if parameter.modifiers.annotation("RequestBody"):
        _unbind_ignored(m, value, NULL)
    for name in _refused_if_present(route.method, parameter.name):
        if isinstance(value, Instance) and (field := value.cls.field(name)):
            value.fields[field] = Cell(NULL)
    return value


def _refused_if_present(handler: Method, parameter: str) -> Iterator[str]:
    """The properties in a handler's opening `if (body.getId() != null) throw`, which no input could get past."""
    for statement in handler.declaration.body.statements if handler.declaration.body else ():
        match statement:
            case tree.If(tree.Binary("!=", tree.Invoke(tree.Name(owner), getter, ()), tree.Literal(None)), then):
                refusal = then.statements if isinstance(then, tree.Block) else (then,)
                if owner == parameter and len(refusal) == 1 and _refuses(refusal[0]):
                    yield re.sub("^get(.)", lambda first: first[1].lower(), getter)
            case tree.Evaluate(tree.Invoke(tree.Name(receiver))) if receiver.lower() in ("log", "logger"):
                pass
            case _:
                return


def _refuses(statement: tree.Statement) -> bool:
    answers = (each.name for each in tree.find(statement, tree.Invoke))
    return isinstance(statement, tree.Jump) and (statement.kind == "throw" or "badRequest" in answers)


def _unbind_ignored(m: Machine, value: Value, parent: Value) -> None:
    """Give the fields that Jackson does not read from a body the values that they are constructed with."""
    for _, one in m.options(value):
        if isinstance(one, Container):
            for element in one.parts():
                _unbind_ignored(m, element, parent)
        for field, cell in one.fields.items() if isinstance(one, Instance) else ():
            variable, marks = field.declaration, field.declaration.modifiers
            named = marks.annotation("JsonProperty")
            read_only = named and annotations.text(named, field.owner, "access") == "READ_ONLY"
            if marks.annotation("JsonBackReference"):
                m.write(cell, parent)
            elif read_only or (marks.annotation("JsonIgnore") and not named):
                initial = variable.value and java.evaluate(m, variable.value, class_scope(field.owner), variable.type)
                m.write(cell, java.coerce(m, initial or default_value(variable.type), variable.type, field.owner))
            else:
                _unbind_ignored(m, m.read(cell), one)


def _exported_repositories(app: Application) -> Iterator[Entry]:
    """Spring Data REST lets a request save or delete any entity of a repository."""
    everything = "spring-boot-starter-data-rest" in app.build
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
