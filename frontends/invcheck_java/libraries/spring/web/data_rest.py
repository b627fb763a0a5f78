"""Spring Data REST, which lets a request save or delete any entity of a repository, between its event handlers."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.entries.entry import Entry, bound_input
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Value
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.libraries.spring.web import binding
from invcheck_java.syntax import tree


def exported(app: Application) -> Iterator[Entry]:
    everything = app.class_path.has("spring-boot-starter-data-rest")
    for cls in app.mentioning(r"\binterface\b[^{]*Repository" if everything else r"@RepositoryRestResource\b"):
        mark = cls.written.modifiers.annotation("RepositoryRestResource")
        is_exported = annotations.flag(mark, cls, "exported", True) if mark else "public" in cls.written.modifiers
        bases = [
            beans.specialize(each, owner, cls)[0]
            for owner in cls.lineage
            for each in owner.written.supertypes
            if re.search("(Crud|Jpa|Sorting)Repository$", each.name) and isinstance(owner.resolve(each.name), str)
        ]
        if is_exported and bases and cls.kind == "interface" and not cls.written.type_parameters:
            yield from (each for each in _entries(app, cls, bases[0]) if not _is_hidden(cls, each.parts[0]))


def _entries(app: Application, cls: JavaClass, base: tree.TypeName) -> Iterator[Entry]:
    """Each query method is exported as a search, even one that writes."""
    span = cls.written.span
    for position, (name, parameter, run) in enumerate((("save", "entity", _save), ("deleteById", "id", _delete))):
        parameters = (tree.Variable(parameter, base.argument(position), span=span),)
        method = Method(cls, tree.Method(name, parameters, tree.OBJECT, None, span=span))
        yield Entry(str(method), span, (method,), argument=_argument, run=partial(run, app, cls))
    for method in cls.methods:
        declaration = method.declaration
        derived = re.match("(delete|remove)\\w*By", declaration.name) and declaration.name != "deleteById"
        if not declaration.body and (derived or declaration.modifiers.annotation("Modifying")):
            yield Entry(str(method), declaration.span, (method,), argument=bound_input, run=partial(_search, method))


def _is_hidden(cls: JavaClass, method: Method) -> bool:
    marks = (
        each.declaration.modifiers.annotation("RestResource") for each in cls.methods_named(method.declaration.name)
    )
    return not all(annotations.flag(each, cls, "exported", True) for each in marks if each)


def _search(method: Method, m: Machine, arguments: Sequence[Value]) -> Value:
    return java.invoke(m, _repository(m, method.owner), method.declaration.name, *arguments)


def _argument(m: Machine, parameter: tree.Variable, symbols: Symbols) -> Value:
    value = replace(symbols, nulls=True).value(parameter.type)
    binding.as_jackson_reads(m, value)
    return value


def _repository(m: Machine, cls: JavaClass) -> Value:
    return java.inject(m, tree.Variable(cls.name, tree.TypeName(cls.name), span=cls.written.span), cls)


def _save(app: Application, cls: JavaClass, m: Machine, arguments: Sequence[Value]) -> Value:
    """A POST creates an entity, and a PUT or a PATCH saves one. They differ only in the handlers that they call."""
    created = m.choose(Type.BOOL, Origin.RANDOM, "the request is a POST") if _handlers(app, "Create", "Save") else None

    def notify(moment: str) -> None:
        if created:
            on_create, on_save = (partial(_notify, m, app, moment + each, arguments[0]) for each in ("Create", "Save"))
            m.when(m.terms.truth(created), on_create, on_save)

    notify("Before")
    saved = java.invoke(m, _repository(m, cls), "save", *arguments)
    notify("After")
    return saved


def _delete(app: Application, cls: JavaClass, m: Machine, arguments: Sequence[Value]) -> Value:
    repository = _repository(m, cls)
    if not _handlers(app, "Delete"):
        return java.invoke(m, repository, "deleteById", *arguments)
    entity = java.invoke(m, java.invoke(m, repository, "findById", *arguments), "orElseThrow")
    _notify(m, app, "BeforeDelete", entity)
    java.invoke(m, repository, "deleteById", *arguments)
    _notify(m, app, "AfterDelete", entity)
    return entity


def _handlers(app: Application, *events: str) -> list[tuple[JavaClass, Method]]:
    """The methods for events whose names end in one of these: annotated ones, and those of a repository listener."""
    ends = re.compile(f"(Handle|on)(Before|After)?({'|'.join(events)})")
    return [
        (cls, method)
        for cls in app.mentioning(r"RepositoryEventHandler|AbstractRepositoryEventListener")
        for method in cls.effective_methods
        if any(map(ends.fullmatch, _names(cls, method))) and len(method.declaration.parameters) == 1
    ]


def _names(cls: JavaClass, method: Method) -> list[str]:
    if "AbstractRepositoryEventListener" in cls.library_supertypes:
        return [method.declaration.name]
    return [each.name for each in method.declaration.modifiers.annotations]


def _notify(m: Machine, app: Application, event: str, entity: Value) -> None:
    for cls, method in _handlers(app, event):
        wanted = java.is_a(m, entity, method.owner.resolve(method.declaration.parameters[0].type.name))
        m.when(wanted, partial(java.call_method, m, method, beans.bean(m, cls), [entity]))
