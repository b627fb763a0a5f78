"""JSON read into data classes, whose annotations say what shape it must have.

pydantic would do this, but importing it takes a sixth of the time of a small analysis.
"""

from collections.abc import Iterator, Sequence
from dataclasses import MISSING, Field, dataclass, fields, is_dataclass
from enum import Enum, auto
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

Pointer = tuple[str | int, ...]  # The keys and indexes that lead to a value.

_NAMES = {str: "a string", int: "a whole number", bool: "true or false", list: "a list", dict: "an object"}
_JSON_TYPES = {str: "string", int: "integer", bool: "boolean", NoneType: "null"}
_LEAST = {"string": "minLength", "array": "minItems", "object": "minProperties"}
_SYNONYMS = {"postgresql": "postgres", "mariadb": "mysql"}


class Mark(Enum):
    """For `Annotated`, as is a `range` on a number."""

    FILLED = auto()  # Not empty.
    OR_ONE = auto()  # A lone string stands for a list of it.


class Flaw(Enum):
    MISSING_KEY = auto()
    UNKNOWN_KEY = auto()
    OUT_OF_RANGE = auto()
    VALUE = auto()


@dataclass(frozen=True)
class Mistake:
    flaw: Flaw
    pointer: Pointer
    complaint: str  # What is said of the place: "must be a list".
    found: str = ""
    choices: tuple[str, ...] = ()  # What might stand in the place of `found`.

    def __str__(self) -> str:
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.pointer)
        return f"{place.lstrip('.') or 'it'} {self.complaint}"


def plain(word: str) -> str:
    return word.lower().replace("_", " ").replace("-", " ")


def read_shape(shape: Any, value: Any, mistakes: list[Mistake], at: Pointer = ()) -> Any:
    """The result is of use only if nothing was added to `mistakes`."""
    origin, parts = get_origin(shape) or shape, get_args(shape)
    if origin is Annotated:
        listed = [value] if Mark.OR_ONE in parts and isinstance(value, str) else value
        result = read_shape(parts[0], listed, mistakes, at)
        if Mark.FILLED in parts and result in ("", [], {}):
            mistakes.append(Mistake(Flaw.VALUE, at, "cannot be empty"))
        if isinstance(limits := parts[1], range) and result is not None and result not in limits:
            allowed = f"from {limits[0]} to {limits[-1]}" if len(limits) > 1 else limits[0]
            mistakes.append(Mistake(Flaw.OUT_OF_RANGE, at, f"must be {allowed}"))
        return result
    if origin in (Union, UnionType):
        return None if value is None else read_shape(parts[0], value, mistakes, at)
    if choices := _choices(shape):
        word = _SYNONYMS.get(plain(value), plain(value)) if isinstance(value, str) else None
        if word in choices:
            return word if origin is Literal else shape(word)
        *others, last = map(repr, choices)
        mistakes.append(Mistake(Flaw.VALUE, at, f"must be {', '.join(others)} or {last}", str(value), choices))
        return None
    expected = dict if is_dataclass(shape) else origin
    if shape is not Any and type(value) is not expected:
        mistakes.append(Mistake(Flaw.VALUE, at, f"must be {_NAMES[expected]}"))
        return None
    if origin is list:
        return [read_shape(parts[0], each, mistakes, (*at, index)) for index, each in enumerate(value)]
    if origin is dict:
        return {
            read_shape(parts[0], key, mistakes, (*at, key)): read_shape(parts[1], each, mistakes, (*at, key))
            for key, each in value.items()
        }
    return _read_class(shape, value, mistakes, at) if is_dataclass(shape) else value


def _read_class(shape: Any, value: dict[str, Any], mistakes: list[Mistake], at: Pointer) -> object:
    known, given = _keys(shape), {}
    for key, field in known.items():
        if key in value:
            given[field.name] = read_shape(field.type, value[key], mistakes, (*at, key))
        elif _is_required(field):
            given[field.name] = None
            mistakes.append(Mistake(Flaw.MISSING_KEY, (*at, key), "is missing"))
    unknown = (key for key in value if key not in known)
    mistakes += (Mistake(Flaw.UNKNOWN_KEY, (*at, key), "is not known", key, tuple(known)) for key in unknown)
    return shape(**given)


def as_json(value: Any, written: Any) -> Any:
    """What `read_shape` made of `written`, in its usual spelling."""
    if is_dataclass(value):
        present = ((key, field) for key, field in _keys(value).items() if key in written)
        return {key: as_json(getattr(value, field.name), written[key]) for key, field in present}
    if isinstance(value, dict):
        return {key: as_json(each, written[key]) for key, each in value.items()}
    if isinstance(value, list) and isinstance(written, list):
        return list(map(as_json, value, written))
    return value.value if isinstance(value, Enum) else value


def json_schema(shape: Any) -> dict[str, Any]:
    definitions: dict[str, Any] = {}
    _schema(shape, definitions)
    own = definitions.pop(shape.__name__)
    return {"$defs": dict(sorted(definitions.items())), **own}


def _schema(shape: Any, definitions: dict[str, Any]) -> dict[str, Any]:
    origin, parts = get_origin(shape), get_args(shape)
    if origin is Annotated:
        schema = _schema(parts[0], definitions)
        if isinstance(limits := parts[1], range):
            return schema | {"minimum": limits[0], "maximum": limits[-1]}
        return schema | ({_LEAST[schema["type"]]: 1} if Mark.FILLED in parts else {})
    if origin in (Union, UnionType):
        return {"anyOf": [_schema(each, definitions) for each in parts]}
    if origin is Literal:
        return {"type": "string", "enum": list(parts)}
    if origin is list:
        return {"type": "array", "items": _schema(parts[0], definitions)}
    if origin is dict:
        keys, values = (_schema(each, definitions) for each in parts)
        return {"type": "object", "propertyNames": keys, "additionalProperties": values}
    if shape in _JSON_TYPES:
        return {"type": _JSON_TYPES[shape]}
    body = _class_schema(shape, definitions) if is_dataclass(shape) else (("type", "string"), ("enum", _choices(shape)))
    definitions[shape.__name__] = {"title": shape.__name__, **dict(body)}
    return {"$ref": f"#/$defs/{shape.__name__}"}


def _class_schema(shape: Any, definitions: dict[str, Any]) -> Iterator[tuple[str, object]]:
    properties = {}
    for key, field in _keys(shape).items():
        properties[key] = {"title": key.title(), **_schema(field.type, definitions)}
        if not _is_required(field):
            default = field.default if field.default_factory is MISSING else field.default_factory()
            properties[key]["default"] = vars(default) if is_dataclass(default) else default
    yield from (("type", "object"), ("additionalProperties", False), ("properties", properties))
    if required := [key for key, field in _keys(shape).items() if _is_required(field)]:
        yield "required", required


def _keys(shape: Any) -> dict[str, Field[Any]]:
    """A field's key is its name, unless its metadata has a "key"."""
    return {field.metadata.get("key", field.name): field for field in fields(shape)}


def _is_required(field: Field[Any]) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def _choices(shape: Any) -> tuple[str, ...]:
    members: Sequence[Enum] = list(shape) if isinstance(shape, type) and issubclass(shape, Enum) else ()
    return get_args(shape) if get_origin(shape) is Literal else tuple(each.value for each in members)
