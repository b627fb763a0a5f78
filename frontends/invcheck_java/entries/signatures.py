"""How a functionality is started from outside: what a test must know to call it."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from invcheck_ir.source import Span, UnreadableError
from invcheck_java.entries.discovery import group_parts
from invcheck_java.index import annotations
from invcheck_java.index.classes import Classes, JavaClass, Method
from invcheck_java.index.settings import Settings

_VERBS = {f"{verb.title()}Mapping": verb for verb in ("GET", "POST", "PUT", "PATCH", "DELETE")}
_PLACES = {
    "PathVariable": "path",
    "RequestBody": "body",
    "RequestHeader": "header",
    "CookieValue": "cookie",
    "RequestParam": "query",
}
_MANAGED = re.compile(r"^\s*import\s+(static\s+)?(org\.springframework|(jakarta|javax)\.persistence)\.", re.MULTILINE)


@dataclass(frozen=True)
class Argument:
    name: str
    place: str  # Where an HTTP request carries it: "path", "query", "header", "cookie" or "body".
    key: str  # Its name there.


@dataclass(frozen=True)
class Signature:
    source: str
    owner: str  # As a class loader names it: "shop.Orders$Desk".
    method: str  # For numbered parts, what their names share. An overloaded one has its types: "pay(int,String)".
    arguments: tuple[Argument, ...]  # Those of the method, or of its first part.
    implementations: Mapping[str, str]  # A class for each abstract type that it is built from.
    managed: bool  # A framework builds it and runs its transactions, so it is not plain JDBC code.
    route: tuple[str, str] | None  # An endpoint's verb and path.


class Signatures:
    def __init__(self, files: Mapping[str, str], settings: Settings) -> None:
        self._classes = Classes(files, settings, (), lambda _, declaration: declaration)

    def at(self, span: Span) -> Signature | None:
        """That of the functionality with this span. None if no method is written there."""
        pending = list(self._classes.declared_in(span.path))
        for cls in pending:
            pending += cls.member_classes.values()
            for name, parts in group_parts(cls.methods):
                if parts[0].declaration.span == span:
                    return self._signature(name, parts[0])
        return None

    def _signature(self, name: str, method: Method) -> Signature:
        cls, parameters = method.owner, method.declaration.parameters
        if len(cls.methods_named(name)) > 1:
            name += f"({','.join(each.type.simple + '[]' * each.type.dimensions for each in parameters)})"
        implementations = dict(self._implementations(cls))
        return Signature(
            cls.file.path,
            _binary_name(cls),
            name,
            tuple(_argument(method, index) for index in range(len(parameters))),
            {_binary_name(kind): _binary_name(built) for kind, built in implementations.items() if kind is not built},
            any(_MANAGED.search(self._classes.files[each.file.path]) for each in (*cls.lineage, *implementations)),
            _route(method),
        )

    def _implementations(self, root: JavaClass) -> Iterator[tuple[JavaClass, JavaClass]]:
        """Each type of the application that goes into building `root`, with the class that stands for it."""
        found = [root]
        for cls in found:
            held = [(each.declaration.type, each.owner) for each in cls.instance_fields]
            held += [(each.type, cls) for method in cls.constructors for each in method.declaration.parameters]
            for declared, context in held:
                with suppress(UnreadableError):  # The analysis has found that the request does not use it.
                    if isinstance(kind := context.resolve(declared.name), JavaClass):
                        built = kind if kind.concrete else next(iter(self._classes.implementations(kind)), kind)
                        found += [built] * (built not in found)
                        yield kind, built


def _binary_name(cls: JavaClass) -> str:
    return f"{_binary_name(cls.outer)}${cls.name}" if cls.outer else cls.qualified


def _argument(method: Method, index: int) -> Argument:
    name = method.declaration.parameters[index].name
    for each in annotations.overridden(method):
        if mark := each.declaration.parameters[index].modifiers.annotation(*_PLACES):
            return Argument(name, _PLACES[mark.name], annotations.text(mark, each.owner, "value", "name") or name)
    return Argument(name, "query", name)


def _route(method: Method) -> tuple[str, str] | None:
    if not (mapping := annotations.on_method(method, "RequestMapping", *_VERBS)):
        return None
    verb = _VERBS.get(mapping[0].name) or annotations.text(*mapping, "method") or "POST"
    mappings = filter(None, (annotations.on_class(method.owner, "RequestMapping"), mapping))
    pieces = ((annotations.text(*each, "value", "path") or "").strip("/") for each in mappings)
    return verb, "/" + "/".join(filter(None, pieces))
