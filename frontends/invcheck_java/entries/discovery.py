"""Finds the functionalities of plain JDBC code.

It works on a call graph that goes by names, narrowed by declared types where those are plain. That errs towards too
many functionalities, each of which then merely turns out to touch nothing.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import PurePosixPath

from invcheck_ir.source import Span, UnreadableError
from invcheck_java.accounting.guesses import RUNS_SQL, looks_like_database, looks_like_sql
from invcheck_java.entries.entry import Entry
from invcheck_java.index.classes import Classes, JavaClass, Kind, Method, name_of
from invcheck_java.syntax import tree

_CALLS = (tree.New, tree.Invoke, tree.MethodReference)
_JDBC_OBJECTS = ("Connection", "Statement", "PreparedStatement", "CallableStatement", "ResultSet")
_LAMBDAS = re.compile(r"Runnable|Callable|\w*(Function|Consumer|Supplier|Predicate|Operator)")
_MAY_LEAD_TO_SQL = re.compile(r"(?i)sql|jdbc|connection|statement|dao|repo|mapper|persist|interface|abstract")
_PART = re.compile(r"(.+)_([0-9]+)")
_PUBLIC_METHOD = re.compile(r"\bpublic\s+(?:[\w.<>\[\],?]+\s+)+?(\w+)\s*\(")


def discover(classes: Classes, services: set[str | None]) -> list[Entry]:
    """The entries of these services, in source order."""
    graph = _CallGraph([cls for cls in classes.mentioning() if cls.service in services])
    entries = []
    for cls in graph.classes:
        for name, parts in group_parts([method for method in cls.methods if _is_public(method)]):
            if not graph.touching.isdisjoint(parts) and (len(parts) > 1 or not graph.is_helper(parts[0])):
                entries.append(Entry(name, parts[0].declaration.span, parts))
    for path, error in classes.unreadable.items():
        named = (classes.files[each] for each in classes.reachable([path], ()))
        if classes.service_of(path) in services and any(map(_MAY_LEAD_TO_SQL.search, named)):
            entries += unreadable_entries(path, classes.files[path], error)
    return with_distinct_names(sorted(entries, key=lambda entry: entry.span), _with_class)


def group_parts(methods: Sequence[Method]) -> Iterator[tuple[str, tuple[Method, ...]]]:
    """Each whole method, and each run of numbered parts, under its functionality's name."""
    numbered: dict[str, dict[int, Method]] = defaultdict(dict)
    for method in methods:
        match = _PART.fullmatch(method.declaration.name)
        if not match or numbered[match[1]].setdefault(int(match[2]), method) != method:
            yield method.declaration.name, (method,)
    for name, parts in numbered.items():
        ordered = tuple(parts[number] for number in sorted(parts))
        yield name if 1 in parts or len(parts) > 1 else ordered[0].declaration.name, ordered


def _is_public(method: Method) -> bool:
    modifiers = method.declaration.modifiers
    public = "public" in modifiers or (method.owner.kind == "interface" and "private" not in modifiers)
    return public and method.declaration.body is not None and method.declaration.name != tree.CONSTRUCTOR


def unreadable_entries(path: str, text: str, error: UnreadableError) -> list[Entry]:
    """Nothing says which methods of such a file touch the database, so each stands as not analyzed."""
    found: dict[str, Span] = {}
    for match in _PUBLIC_METHOD.finditer(text):
        part = _PART.fullmatch(match[1])
        found.setdefault(part[1] if part else match[1], Span(path, text.count("\n", 0, match.start()) + 1))
    spans = found or {PurePosixPath(path).stem: error.problem.span}
    return [Entry(name, span, (), error.problem) for name, span in spans.items()]


def _with_class(entry: Entry) -> str:
    return f"{entry.parts[0].owner.name if entry.parts else PurePosixPath(entry.span.path).stem}.{entry.name}"


def _with_parameters(entry: Entry) -> str:
    types = (each.type for part in entry.parts[:1] for each in part.declaration.parameters)
    return f"{entry.name}({','.join(each.simple + '[]' * each.dimensions for each in types)})"


def with_distinct_names(entries: list[Entry], qualify: Callable[[Entry], str]) -> list[Entry]:
    """Lengthen the names that several entries have: with `qualify` where that tells them apart, then by signature."""
    qualified = {(entry.name, qualify(entry)) for entry in entries}
    meanings = Counter(name for name, _ in qualified)
    entries = [replace(entry, name=qualify(entry)) if meanings[entry.name] > 1 else entry for entry in entries]
    for lengthen in (_with_parameters, lambda entry: f"{entry.name}@{entry.span}"):
        uses = Counter(entry.name for entry in entries)
        entries = [replace(entry, name=lengthen(entry)) if uses[entry.name] > 1 else entry for entry in entries]
    return entries


class _CallGraph:
    def __init__(self, classes: list[JavaClass]) -> None:
        self.classes = classes
        self._named: dict[str, list[Method]] = defaultdict(list)
        self._callers: dict[Method, set[Method]] = defaultdict(set)
        self._fields = cache(self._field_code)
        methods = [method for cls in classes for method in cls.methods]
        for method in methods:
            constructor = method.declaration.name == tree.CONSTRUCTOR
            self._named[method.owner.name if constructor else method.declaration.name].append(method)
        pending = [method for method in methods if self._scan(method)]
        self.touching = set(pending)
        for method in pending:
            pending += self._callers[method] - self.touching
            self.touching |= self._callers[method]

    def is_helper(self, method: Method) -> bool:
        declaration = method.declaration
        if method.static and declaration.name == "main":
            return True
        callers = self._callers[method] - {method}
        if any(_needs_caller(each.type, method.owner) for each in declaration.parameters):
            return bool(callers) or any(each.type.simple == "ResultSet" for each in declaration.parameters)
        callers = {each for each in callers if each.owner is not method.owner and each.declaration.name != "main"}
        return bool(callers) and "public" not in method.owner.written.modifiers

    def _field_code(self, cls: JavaClass) -> dict[str, tree.Node]:
        """The initializers that hold code which runs when the field is used."""
        fields = (field.declaration for owner in cls.lineage for field in owner.fields.values())
        deferred = tree.Lambda | tree.MethodReference | tree.ClassDeclaration
        return {each.name: each for each in fields if any(isinstance(n, deferred) for n in tree.find(each, tree.Node))}

    def _scan(self, method: Method) -> bool:
        """Record what a method calls, and tell whether it might run SQL itself."""
        try:
            held = self._fields(method.owner)
            code = list(tree.find(method.declaration, tree.Node))
            used = tuple(held[each.name] for each in code if isinstance(each, tree.Name) and each.name in held)
            code += tree.find(used, tree.Node)
            variables = {each.name: each.type for each in code if isinstance(each, tree.Variable)}
            calls = (each for each in code if isinstance(each, _CALLS))
            return any([self._link(method, node, variables) for node in calls])  # noqa: C419
        except UnreadableError:
            return True

    def _link(self, caller: Method, node: tree.Expression, variables: dict[str, tree.TypeName]) -> bool:
        if isinstance(node, tree.New):
            for constructor in self._named[node.type.simple]:
                self._callers[constructor].add(caller)
        if not isinstance(node, tree.Invoke | tree.MethodReference):
            return False
        arguments = node.arguments if isinstance(node, tree.Invoke) else ()
        kind = _declared_type(node.target, caller.owner, variables)
        callees = [
            each
            for each in self._named[node.name]
            if (isinstance(node, tree.MethodReference) or each.declaration.accepts(len(arguments)))
            and (kind is None or _related(each.owner, kind))
        ]
        for callee in callees:
            self._callers[callee].add(caller)
        if RUNS_SQL.fullmatch(node.name) or (node.name == "execute" and not callees):
            return True
        if any(each.declaration.body for each in callees):
            return False
        types = [kind, *(_declared_type(each, caller.owner, variables) for each in arguments)]
        if kind in (*_JDBC_OBJECTS, "DataSource", "DriverManager"):
            return False
        texts = (each.value for each in tree.find(arguments, tree.Literal) if isinstance(each.value, str))
        return (
            any(each in ("Connection", "DataSource") for each in types)
            or (kind is not None and name_of(kind) != "Enum" and looks_like_database(kind, caller.owner))
            or any(map(looks_like_sql, texts))
        )


def _related(owner: JavaClass, kind: Kind) -> bool:
    if isinstance(kind, str):
        return kind in owner.library_supertypes
    return owner in kind.lineage or kind in owner.lineage


def _declared_type(node: tree.Expression | None, cls: JavaClass, variables: dict[str, tree.TypeName]) -> Kind | None:
    match node:
        case tree.Name(name) if name in variables:
            declared = variables[name]
        case tree.Name(name) | tree.Member(tree.This(), name) if field := cls.field(name):
            declared, cls = field.declaration.type, field.owner
        case tree.Name(name) if name[0].isupper() and not name.isupper():
            declared = tree.TypeName(name)
        case tree.New():
            declared = node.type
        case _:
            return None
    return None if declared.name == "var" or len(declared.name) == 1 else cls.resolve(declared.name)


def _needs_caller(declared: tree.TypeName, context: JavaClass) -> bool:
    """Whether a parameter is one that no request could carry."""
    try:
        kind = context.resolve(declared.name)
        if isinstance(kind, str):
            return kind in _JDBC_OBJECTS or bool(_LAMBDAS.fullmatch(kind))
        abstract = [each for cls in kind.lineage for each in cls.methods if not each.declaration.body]
    except UnreadableError:
        return False
    return kind.kind == "interface" and len(abstract) == 1 and "sealed" not in kind.written.modifiers
