"""The manifest. Its two short forms are rewritten as the full one, which is then validated."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem
from typing import Annotated, Any, Literal

from invcheck.project.document import Document
from invcheck.project.shapes import Flaw, Mark, Mistake, Pointer, plain, read_shape
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Bounds, Fault, Kind
from invcheck_sql import suggest

# The least and the most of each bound.
BOUND_LIMITS = {"requests": (1, 8), "rows": (0, 16), "loop": (0, 32)}

_SHORT_KEYS = ("Tables", "Absolute Invariants", "Eventual Invariants")
_RANGES = {name: range(least, most + 1) for name, (least, most) in BOUND_LIMITS.items()}
Name = Annotated[str, Mark.FILLED]


@dataclass(frozen=True)
class ServiceSpec:
    tables: list[Name] | None = None
    sources: list[Name] = field(default_factory=list)
    isolation: Isolation | None = None
    aggregates: dict[Name, Annotated[list[Name], Mark.FILLED]] = field(default_factory=dict)


@dataclass(frozen=True)
class InvariantSpec:
    name: Name
    kind: Kind
    rule: str
    description: str = ""


@dataclass(frozen=True)
class FunctionalitySpec:
    entry: Name | None = None
    assume: str | None = None


@dataclass(frozen=True)
class BoundsSpec:
    requests: Annotated[int, _RANGES["requests"]] = Bounds.requests
    rows: Annotated[int, _RANGES["rows"]] = Bounds.rows
    loop: Annotated[int, _RANGES["loop"]] = Bounds.loop


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The full form."""

    json_schema: str = field(default="", metadata={"key": "$schema"})  # For editors.
    database: Literal["postgres", "mysql"] | None = None
    services: Annotated[dict[Name, ServiceSpec], Mark.FILLED]
    invariants: list[InvariantSpec] = field(default_factory=list)
    assume: list[str] = field(default_factory=list)
    functionalities: dict[Name, FunctionalitySpec] | None = None
    links: dict[Name, Annotated[list[Name], Mark.OR_ONE]] = field(default_factory=dict)
    harmless: list[Name] = field(default_factory=list)
    schema_files: list[Name] | None = field(default=None, metadata={"key": "schema"})
    isolation: Isolation | None = None
    autocommit: bool = False
    faults: list[Fault] = field(default_factory=list)
    bounds: BoundsSpec = field(default_factory=BoundsSpec)


def read_manifest(document: Document, problems: list[Diagnostic]) -> tuple[Manifest, Document]:
    """The manifest, and its document as if written in the full form.

    A mistake is added to `problems`. Unless the rest depends on it, that is still read, so that one run finds all.
    """
    if not isinstance(document.data, dict) or not document.data:
        message = "the manifest must be an object that names at least one service"
        raise InputError(Diagnostic("manifest-value", message, document.value(), "docs/manifest.md shows its forms"))
    if _is_short(document.data):
        document = _expand(document, document.data, problems)
    mistakes: list[Mistake] = []
    manifest = read_shape(Manifest, document.data, mistakes)
    if not mistakes:
        return manifest, document
    problems += (_explain(each, document) for each in mistakes)
    data = deepcopy(document.data)
    for each in mistakes:
        _set_aside(each, data)
    return read_shape(Manifest, data, []), document


def _set_aside(mistake: Mistake, data: Any) -> None:
    """Take a mistake out of `data`, or raise `InputError` if the rest cannot be checked without that part."""
    match mistake.pointer:
        case ("isolation" | "autocommit" | "faults" | "bounds" | "links" | "harmless" as key, *_):
            data.pop(key, None)
        case (*path, key) if mistake.flaw is Flaw.UNKNOWN_KEY:
            del reduce(getitem, path, data)[key]
        case ("invariants", index, key):
            data["invariants"][index][key] = {"kind": "absolute", "rule": "TRUE"}.get(str(key), f"#{index}")
        case _:
            raise InputError


def _is_short(data: Mapping[str, object]) -> bool:
    """In a short form each key is a service, and has a list of names or an object of lists."""
    if isinstance(data.get("services"), dict):
        return False
    services = [value for key, value in data.items() if key != "$schema"]
    lists = [each for value in services for each in (value.values() if isinstance(value, dict) else [value])]
    nested = any(isinstance(each, list) and any(isinstance(item, dict) for item in each) for each in lists)
    return (
        not nested
        and not any(isinstance(each, dict) for each in lists)
        and data.keys().isdisjoint(("database", "bounds"))
    )


def _expand(document: Document, data: Mapping[str, Any], problems: list[Diagnostic]) -> Document:
    services: dict[str, object] = {}
    invariants: list[object] = []
    moved: dict[Pointer, Pointer] = {}  # Where each part of the full form is written.
    for name, body in data.items():
        if name == "$schema":
            continue
        parts = dict(_short_parts(document, name, body, problems))
        services[name] = {"tables": parts["Tables"][1]} if "Tables" in parts else {}
        moved["services", name] = (name,)
        if "Tables" in parts:
            moved["services", name, "tables"] = parts["Tables"][0]
        for kind in Kind:
            origin, rules = parts.get(f"{kind.value.title()} Invariants", ((), []))
            if not isinstance(rules, list):
                hint = "put the rules in square brackets"
                problems.append(Diagnostic("manifest-value", "this must be a list", document.value(*origin), hint))
                continue
            for index, rule in enumerate(rules):
                moved["invariants", len(invariants)] = moved["invariants", len(invariants), "rule"] = (*origin, index)
                invariants.append({"name": f"{name}-{kind.value}-{index + 1}", "kind": kind.value, "rule": rule})

    def relocated(spans: Mapping[Pointer, Span]) -> dict[Pointer, Span]:
        found = {new: spans[old] for new, old in moved.items() if old in spans}
        targets = {old: new for new, old in moved.items()}
        items = {(*targets[old[:-1]], old[-1]): span for old, span in spans.items() if old[:-1] in targets}
        return {**items, **found}

    values = {**relocated(document.values), (): document.value()}
    full = {"services": services, "invariants": invariants}
    return replace(document, data=full, keys=relocated(document.keys), values=values)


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
            problems.append(_unknown_key(key, _SHORT_KEYS, document.key(service, key)))


def _unknown_key(key: str, known: Sequence[str], span: Span) -> Diagnostic:
    return Diagnostic("unknown-key", f"the manifest has no key '{key}' here", span, suggest(key, known))


def _explain(mistake: Mistake, document: Document) -> Diagnostic:
    pointer = mistake.pointer
    span, hint = document.value(*pointer), "docs/manifest.md describes each key"
    match mistake.flaw:
        case Flaw.UNKNOWN_KEY:
            return _unknown_key(mistake.found, mistake.choices, document.key(*pointer))
        case Flaw.MISSING_KEY:
            return Diagnostic("missing-key", f"the key '{pointer[-1]}' is missing", span, hint)
        case Flaw.OUT_OF_RANGE:
            return out_of_bounds(str(pointer[-1]), span)
        case Flaw.VALUE:
            hint = suggest(mistake.found, mistake.choices) if mistake.choices else hint
            return Diagnostic("manifest-value", str(mistake), span, hint)


def out_of_bounds(name: str, span: Span) -> Diagnostic:
    least, most = BOUND_LIMITS[name]
    message = f"the bound '{name}' must be from {least} to {most}"
    return Diagnostic("bad-bound", message, span, "most violations show at 2 or 3, and the search grows fast beyond")
