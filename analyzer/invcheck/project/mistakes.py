"""Puts what pydantic finds wrong with a JSON file into plain words."""

from collections.abc import Sequence
from types import NoneType
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from invcheck.project.document import Pointer

_COMPLAINTS = {
    "missing": "is missing",
    "string_type": "must be a string",
    "int_type": "must be a whole number",
    "bool_type": "must be true or false",
    "list_type": "must be a list",
    "dict_type": "must be an object",
    "model_type": "must be an object",
    "dataclass_type": "must be an object",
    "too_short": "cannot be empty",
    "string_too_short": "cannot be empty",
    "string_too_long": "is longer than {max_length:,} characters",
    "greater_than_equal": "must be at least {ge}",
    "less_than_equal": "must be at most {le}",
    "enum": "must be {expected}",
    "literal_error": "must be {expected}",
    "value_error": "{error}",
}


def pointer_of(mistake: ErrorDetails) -> Pointer:
    return tuple(step for step in mistake["loc"] if step != "[key]")


def describe(mistake: ErrorDetails) -> str:
    """The place and what is wrong there: "faults[0] must be a string"."""
    place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in pointer_of(mistake))
    template = _COMPLAINTS.get(mistake["type"])
    complaint = template.format_map(mistake.get("ctx", {})) if template else f"is wrong: {mistake['msg']}"
    return f"{place.lstrip('.') or 'it'} {complaint}"


def choices_of(mistake: ErrorDetails) -> list[str]:
    """The words that may stand at its place, if there is a fixed list of them."""
    return str(mistake.get("ctx", {}).get("expected", "")).split("'")[1::2]


def keys_at(model: type[BaseModel], pointer: Pointer) -> Sequence[str]:
    """The keys that the object at a place may have."""
    shape: Any = model
    for step in pointer:
        shape = _bare(get_args(shape)[-1] if get_origin(shape) else _fields(shape)[str(step)])
    return list(_fields(shape))


def _fields(model: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _bare(shape: Any) -> Any:
    """The type without its constraints, and without `| None`."""
    while get_origin(shape) is Annotated or NoneType in get_args(shape):
        shape = get_args(shape)[0]
    return shape
