"""A request's inputs as plain data."""

from typing import Any

from invcheck.explain.inputs import nested, used_inputs
from invcheck_ir.values import Type, Value, as_text
from invcheck_ir.witness import Request


def plain_inputs(request: Request) -> dict[str, Any]:
    """By parameter. Dates, times and numbers with a fraction are text."""
    inputs = used_inputs(request)
    return nested([(each, _plain(request.inputs[each.variable.name], each.variable.type)) for each in inputs])


def _plain(value: Value, kind: Type) -> object:
    if value is None or kind in (Type.BOOL, Type.INT):
        return value
    text = as_text(value, kind)
    return int(text) if kind is Type.DECIMAL and "." not in text else text
