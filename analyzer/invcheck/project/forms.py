"""Rewrites the other forms of a manifest as the full one.

There are the two short forms, and the files that decomposition tools write: Mono2Micro's JSON and Context Mapper's
CML. Each becomes a `Document` whose places still point into the user's own file.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from invcheck.project.document import Document, Pointer, parse_document
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Kind
from invcheck_sql import suggest

_SHORT_KEYS = ("Tables", "Absolute Invariants", "Eventual Invariants")
_CML_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|"(?:[^"\\]|\\.)*+"|'[^'\n]*'|(\w+|[{}])""", re.DOTALL)


def plain(word: str) -> str:
    """One spelling for `READ_COMMITTED`, `read-committed` and `Read Committed`."""
    return word.lower().replace("_", " ").replace("-", " ")


def parse_manifest(text: str, path: str) -> Document:
    return _from_cml(text, path) if path.lower().endswith(".cml") else parse_document(text, path)


def in_full_form(document: Document, problems: list[Diagnostic]) -> Document:
    data = document.data
    if not isinstance(data, dict) or not data:
        message = "the manifest must be an object that names at least one service"
        raise InputError(Diagnostic("manifest-value", message, document.value(), "docs/manifest.md shows its forms"))
    if _has_clusters(data):
        return _from_clusters(document, data["clusters"])
    return _from_short(document, data, problems) if _is_short(data) else document


def unknown_key(key: str, known: Sequence[str], span: Span) -> Diagnostic:
    return Diagnostic("unknown-key", f"the manifest has no key '{key}' here", span, suggest(key, known))


def _rewritten(document: Document, data: object, moved: Mapping[Pointer, Pointer]) -> Document:
    """`moved` says where each part of the new data is written. The items of a list move with it."""
    targets = {old: new for new, old in moved.items()}

    def relocated(spans: Mapping[Pointer, Span]) -> dict[Pointer, Span]:
        items = {(*targets[old[:-1]], old[-1]): span for old, span in spans.items() if old[:-1] in targets}
        return items | {new: spans[old] for new, old in moved.items() if old in spans}

    values = relocated(document.values) | {(): document.value()}
    return replace(document, data=data, keys=relocated(document.keys), values=values)


def _is_short(data: Mapping[str, object]) -> bool:
    """In a short form each key is a service, and has a list of names or an object of lists."""
    if isinstance(data.get("services"), dict) or "database" in data or "bounds" in data:
        return False
    services = [value for key, value in data.items() if key != "$schema"]
    lists = [each for value in services for each in (value.values() if isinstance(value, dict) else [value])]
    items = [item for each in lists if isinstance(each, list) for item in each]
    return not any(isinstance(each, dict) for each in (*lists, *items))


def _from_short(document: Document, data: Mapping[str, Any], problems: list[Diagnostic]) -> Document:
    services: dict[str, object] = {}
    invariants: list[object] = []
    moved: dict[Pointer, Pointer] = {}
    for name, body in data.items():
        if name == "$schema":
            continue
        parts = dict(_short_parts(document, name, body, problems))
        services[name] = {}
        moved["services", name] = (name,)
        if "Tables" in parts:
            moved["services", name, "tables"], tables = parts["Tables"]
            services[name] = {"tables": tables}
        for kind in Kind:
            origin, rules = parts.get(f"{kind.value.title()} Invariants", ((), []))
            if not isinstance(rules, list):
                hint = "put the rules in square brackets"
                problems.append(Diagnostic("manifest-value", "this must be a list", document.value(*origin), hint))
                continue
            for index, rule in enumerate(rules):
                moved["invariants", len(invariants)] = moved["invariants", len(invariants), "rule"] = (*origin, index)
                invariants.append({"name": f"{name}-{kind.value}-{index + 1}", "kind": kind.value, "rule": rule})
    return _rewritten(document, {"services": services, "invariants": invariants}, moved)


def _short_parts(
    document: Document, service: str, body: object, problems: list[Diagnostic]
) -> Iterator[tuple[str, tuple[Pointer, object]]]:
    """Each of `_SHORT_KEYS` that a service has, with the place and value of its list."""
    if not isinstance(body, dict):
        yield "Tables", ((service,), body)
        return
    spellings = {plain(key): key for key in _SHORT_KEYS}
    for key, value in body.items():
        if known := spellings.pop(plain(key), None):
            yield known, ((service, key), value)
        else:
            problems.append(unknown_key(key, _SHORT_KEYS, document.key(service, key)))


def _has_clusters(data: Mapping[str, object]) -> bool:
    """Whether Mono2Micro wrote it. In a short form, a service may be called `clusters` too."""
    clusters = None if "services" in data else data.get("clusters")
    if isinstance(clusters, dict):
        return {plain(key) for key in clusters}.isdisjoint(map(plain, _SHORT_KEYS))
    return isinstance(clusters, list) and any(isinstance(each, dict) for each in clusters)


def _from_clusters(document: Document, clusters: dict[str, Any] | list[Any]) -> Document:
    """Clusters are an object of lists of classes, or a list in which each has a `name` and `elements`."""
    services: dict[str, dict[str, Any]] = {}
    moved: dict[Pointer, Pointer] = {}
    for key, cluster in clusters.items() if isinstance(clusters, dict) else enumerate(clusters):
        name, members, place = str(key), cluster, ("clusters", key)
        moved_from: Pointer = place
        if isinstance(cluster, dict):
            name, members, moved_from = str(cluster.get("name", key)), cluster.get("elements"), (*place, "elements")
        if name in services or not isinstance(members, list):
            message = "each cluster must have a name of its own, and a list of classes"
            hint = "docs/manifest.md shows the forms of a decomposition"
            raise InputError(Diagnostic("manifest-value", message, document.value(*place), hint))
        services[name] = {"entities": [each.get("name") if isinstance(each, dict) else each for each in members]}
        moved["services", name], moved["services", name, "entities"] = place, moved_from
    return _rewritten(document, {"services": services}, moved)


def _from_cml(text: str, path: str) -> Document:
    """Each bounded context that declares entities is a service."""
    services: dict[str, dict[str, list[str]]] = {}
    places: dict[Pointer, Span] = {(): Span(path)}
    context, previous, depth, line, counted = "", "", 0, 1, 0
    for token in _CML_TOKEN.finditer(text):
        if not (word := token[1]):
            continue
        line, counted = line + text.count("\n", counted, token.start()), token.start()
        span = Span(path, line, token.start() - text.rfind("\n", 0, token.start()) - 1, len(word))
        if word in ("{", "}"):
            depth += 1 if word == "{" else -1
            context = context if depth else ""
        elif not depth and previous in ("BoundedContext", "Domain"):
            context = word if previous == "BoundedContext" else ""
            places["services", context] = span
        elif context and previous == "Entity":
            entities = services.setdefault(context, {"entities": []})["entities"]
            places["services", context, "entities", len(entities)] = span
            entities.append(word)
        previous = word
    if depth or not services:
        message = "the braces of this file do not pair up" if depth else "no bounded context here declares an entity"
        hint = "each service is a BoundedContext, with an Entity for each of its classes"
        raise InputError(Diagnostic("manifest-syntax", message, Span(path, line), hint))
    return Document(path, {"services": services}, places, places)
