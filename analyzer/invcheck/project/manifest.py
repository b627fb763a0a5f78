"""The manifest in its full form, and the reading of it.

A mistake is set aside wherever the rest can be checked without that part, so that one run reports them all.
"""

from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    model_validator,
)
from pydantic_core import ErrorDetails

from invcheck.project.document import Document
from invcheck.project.forms import in_full_form, plain, unknown_key
from invcheck.project.mistakes import choices_of, describe, keys_at, pointer_of
from invcheck_ir.program import Isolation
from invcheck_ir.source import Diagnostic, InputError, Span
from invcheck_ir.system import Bounds, Fault, Kind
from invcheck_sql import suggest

BOUND_LIMITS = {"requests": (1, 8), "rows": (0, 16), "loop": (0, 32)}  # The least and the most of each.
MAX_RULE_LENGTH = 5_000

_SYNONYMS = {"postgresql": "postgres", "mariadb": "mysql"}
_DISPENSABLE = ("isolation", "autocommit", "faults", "bounds", "links", "harmless", "cuts", "timing")


def _usual_spelling(word: object) -> object:
    return _SYNONYMS.get(plain(word), plain(word)) if isinstance(word, str) else word


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _bound(name: str) -> Any:
    least, most = BOUND_LIMITS[name]
    return Field(getattr(Bounds, name), ge=least, le=most)


_ANY_SPELLING = BeforeValidator(_usual_spelling)
Name = Annotated[str, Field(min_length=1)]
RuleText = Annotated[str, Field(max_length=MAX_RULE_LENGTH)]
Level = Annotated[Isolation, _ANY_SPELLING]
Milliseconds = Annotated[StrictInt, Field(ge=0, description="In milliseconds.")]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class ServiceSpec(_Part):
    tables: list[Name] | None = None
    entities: list[Name] | None = None
    packages: list[Name] | None = None
    sources: list[Name] = []
    isolation: Level | None = None
    aggregates: dict[Name, Annotated[list[Name], Field(min_length=1)]] = {}

    @property
    def names_classes(self) -> bool:
        return self.entities is not None or self.packages is not None


class InvariantSpec(_Part):
    name: Name
    kind: Annotated[Kind, _ANY_SPELLING]
    rule: RuleText
    description: str = ""
    exempt: list[Name] = Field([], alias="except")  # The functionalities that it does not bind.


class FunctionalitySpec(_Part):
    entry: Name | None = None
    assume: RuleText | None = None


class BoundsSpec(_Part):
    requests: StrictInt = _bound("requests")
    rows: StrictInt = _bound("rows")
    loop: StrictInt = _bound("loop")


class CutSpec(_Part):
    functionality: Name
    service: Name
    by: Annotated[Literal["call", "message", "outbox", "saga"], _ANY_SPELLING]
    compensation: Name | None = None  # As Class.method.

    @model_validator(mode="after")
    def _compensates_a_saga(self) -> Self:
        if (self.by == "saga") != (self.compensation is not None):
            raise ValueError("must name a 'compensation' if it is by 'saga', and only then")
        return self


class ServiceTime(_Part):
    least: Milliseconds = 0
    greatest: Milliseconds

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.least > self.greatest:
            raise ValueError("has a 'least' that is above its 'greatest'")
        return self


class Timing(_Part):
    services: dict[Name, ServiceTime] = {}
    deadlines: dict[Name, Milliseconds] = {}  # By functionality or eventual invariant.


class Manifest(_Part):
    """The full form."""

    schema_url: str = Field("", alias="$schema")  # For editors.
    database: Annotated[Literal["postgres", "mysql"], _ANY_SPELLING] | None = None
    services: Annotated[dict[Name, ServiceSpec], Field(min_length=1)]
    invariants: list[InvariantSpec] = []
    assume: list[RuleText] = []
    functionalities: dict[Name, FunctionalitySpec] | None = None
    links: dict[Name, Annotated[list[Name], BeforeValidator(_listed)]] = {}
    harmless: list[Name] = []
    schema_files: list[Name] | None = Field(None, alias="schema")
    isolation: Level | None = None
    autocommit: StrictBool = False  # Where it is not given, it depends on how the code gets its connection.
    faults: list[Annotated[Fault, _ANY_SPELLING]] = []
    bounds: BoundsSpec = BoundsSpec()
    cuts: list[CutSpec] = []
    timing: Timing = Timing()

    def written(self) -> dict[str, Any]:
        """As JSON, with only the keys that were given."""
        return self.model_dump(mode="json", by_alias=True, exclude_unset=True)


def read_manifest(document: Document, problems: list[Diagnostic]) -> tuple[Manifest, Document]:
    """The manifest, and its document as if written in the full form. Its mistakes are added to `problems`."""
    document = in_full_form(document, problems)
    try:
        return Manifest.model_validate(document.data), document
    except ValidationError as error:
        mistakes = error.errors()
    problems += (_explain(each, document) for each in mistakes)
    data = deepcopy(document.data)
    # Unknown keys go first, since the others may take the object that holds them along.
    for each in sorted(mistakes, key=lambda mistake: mistake["type"] != "extra_forbidden"):
        _set_aside(each, data)
    try:
        return Manifest.model_validate(data), document
    except ValidationError:
        raise InputError from None


def out_of_bounds(name: str, span: Span) -> Diagnostic:
    least, most = BOUND_LIMITS[name]
    message = f"the bound '{name}' must be from {least} to {most}"
    return Diagnostic("bad-bound", message, span, "most violations show at 2 or 3, and the search grows fast beyond")


def _set_aside(mistake: ErrorDetails, data: Any) -> None:
    """Take a mistake out of `data`, or raise `InputError` if the rest cannot be checked without that part."""
    match pointer_of(mistake):
        case (*path, key) if mistake["type"] == "extra_forbidden":
            del reduce(getitem, path, data)[key]
        case (key, *_) if key in _DISPENSABLE:
            data.pop(key, None)
        case ("invariants", index, "except", *_):
            data["invariants"][index].pop("except", None)
        case ("invariants", index, key):
            data["invariants"][index][key] = {"kind": "absolute", "rule": "TRUE"}.get(str(key), f"#{index}")
        case _:
            raise InputError


def _explain(mistake: ErrorDetails, document: Document) -> Diagnostic:
    pointer = pointer_of(mistake)
    span, hint = document.value(*pointer), "docs/manifest.md describes each key"
    match mistake["type"]:
        case "extra_forbidden":
            return unknown_key(str(pointer[-1]), keys_at(Manifest, pointer[:-1]), document.key(*pointer))
        case "missing":
            return Diagnostic("missing-key", f"the key '{pointer[-1]}' is missing", span, hint)
        case "greater_than_equal" | "less_than_equal" if pointer[0] == "bounds":
            return out_of_bounds(str(pointer[-1]), span)
        case "string_too_long":
            start = Span(span.path, span.line, span.column)
            return Diagnostic("too-complex", describe(mistake), start, "split it into several, or use IN or BETWEEN")
    if choices := choices_of(mistake):
        hint = suggest(str(mistake["input"]), choices)
    return Diagnostic("manifest-value", describe(mistake), span, hint)
