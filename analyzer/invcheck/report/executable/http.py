"""The HTTP request that starts an endpoint with given inputs."""

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, urlencode

from invcheck.report.executable.values import plain_inputs
from invcheck_ir.witness import Request
from invcheck_java.entries.signatures import Signature

_PLACEHOLDER = re.compile(r"\{([^{}:]+)(?::(?:[^{}]|\{[^{}]*\})*)?\}")


def request_lines(request: Request, entry: Signature | None) -> Iterator[str]:
    """A listener or a job, which has no route, is shown as a call. So are inputs such as the current user."""
    inputs = plain_inputs(request)
    if not entry or not entry.route:
        yield f"{request.functionality.name} {_json(inputs)}"
        return
    verb, path = entry.route
    carried: dict[str, dict[str, object]] = {place: {} for place in ("path", "query", "header", "cookie", "body")}
    for argument in entry.arguments:
        if argument.name in inputs:
            value = inputs.pop(argument.name)
            form = argument.place == "query" and isinstance(value, dict)  # Spring binds an object field by field.
            carried[argument.place] |= value if form else {argument.key: value}
    path = _PLACEHOLDER.sub(lambda match: quote(_text(carried["path"].get(match[1], "1")), safe=""), path)
    query = urlencode({key: _text(value) for key, value in carried["query"].items()})
    yield f"{verb} {path}{'?' * bool(query)}{query}"
    yield from (f"{key}: {_text(value)}" for key, value in carried["header"].items())
    yield from (f"Cookie: {key}={quote(_text(value))}" for key, value in carried["cookie"].items())
    for body in carried["body"].values():
        yield from ("Content-Type: application/json", "", _json(body))
    if inputs:
        yield f"(with {_json(inputs)})"


def _text(value: object) -> str:
    if isinstance(value, list):
        return ",".join(map(_text, value))
    return value if isinstance(value, str) else _json(value)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)
