"""A JSON file that knows where each of its keys and values is written."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from invcheck_ir.source import Diagnostic, InputError, Span

MAX_DEPTH = 20
Pointer = tuple[str | int, ...]  # The keys and indexes that lead to a value.

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]:,]|[^\s{}\[\]:,"]+')
_NO_TEXT = re.compile(r"[\0\ud800-\udfff]")  # No path, database or terminal takes these.


@dataclass(frozen=True)
class Document:
    path: str
    data: object
    keys: Mapping[Pointer, Span]
    values: Mapping[Pointer, Span]  # That of a string leaves out its quotes.

    def value(self, *pointer: str | int) -> Span:
        """Where a value is; if it is absent, where the nearest thing around it is."""
        return self.values.get(pointer) or self.key(*pointer[:-1])

    def key(self, *pointer: str | int) -> Span:
        return self.keys.get(pointer) or self.value(*pointer)


def parse_document(text: str, path: str) -> Document:
    try:
        data = json.loads(text)
    except json.JSONDecodeError as error:
        span = Span(path, error.lineno, error.colno - 1, 1)
        raise InputError(Diagnostic("manifest-syntax", f"this is not JSON: {error.msg}", span, _hint(error))) from None
    except (RecursionError, ValueError):
        raise _too_complex(Span(path)) from None
    return Document(path, data, *_locate(text, path))


def _hint(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if after.startswith(("/", "#")):
        return "JSON has no comments; remove this one"
    if before.endswith(",") and after.startswith(("]", "}")):
        return "remove the comma after the last item"
    return "check the commas, double quotes and brackets; a string cannot span lines"


def _too_complex(span: Span) -> InputError:
    message = f"the manifest has a huge number or is nested more than {MAX_DEPTH} deep"
    return InputError(Diagnostic("too-complex", message, span, "docs/manifest.md describes the manifest"))


def _locate(text: str, path: str) -> tuple[dict[Pointer, Span], dict[Pointer, Span]]:
    """The places of the keys and values in valid JSON, in which no token spans two lines."""
    keys: dict[Pointer, Span] = {}
    values: dict[Pointer, Span] = {}
    pointer: list[str | int] = []
    previous = ""
    for number, line in enumerate(text.split("\n"), 1):
        for match in _TOKEN.finditer(line):
            token, quotes = match[0], match[0].startswith('"')
            span = Span(path, number, match.start() + quotes, len(token) - 2 * quotes)
            if "\\u" in token and _NO_TEXT.search(json.loads(token)):
                message = "this string has an escape that stands for no character of a text"
                raise InputError(Diagnostic("manifest-syntax", message, span, "write the character itself"))
            if token in ("]", "}"):
                pointer.pop()
            elif token == "," and isinstance(pointer[-1], int):
                pointer[-1] += 1
            elif previous in ("{", ",") and isinstance(pointer[-1], str):
                pointer[-1] = json.loads(token)
                if keys.setdefault(tuple(pointer), span) != span:
                    raise InputError(Diagnostic("duplicate-key", f"the key {token} comes twice", span, "keep only one"))
            elif token not in (",", ":"):
                values[tuple(pointer)] = span
                if token in ("{", "["):
                    pointer.append("" if token == "{" else 0)
                if len(pointer) > MAX_DEPTH:
                    raise _too_complex(span)
            previous = token
    return keys, values
