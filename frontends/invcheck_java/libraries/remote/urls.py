"""URLs: the classes that build them, and what is known at analysis time of one that was built.

A URL is a text. Its parts that are known only at run time stay terms, and show as marks in its `Spelling`.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from urllib.parse import unquote

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Apply, Const, Expr, Op
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Cell, Object, Scalar, Single, Slot, Unknown, Value, string
from invcheck_java.libraries.jdk.collections import Collection, listed
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jdk.strings import concat

MODELS = Models()
MARK = re.compile("[\ue000-\uf8ff]")  # Characters for private use: the nth stands for the nth term.
VARIABLE = re.compile(r"\{\*?([^{}:]+)(?::(?:[^{}]|\{[^{}]*\})*)?\}")
_FIRST_MARK = 0xE000
_MOST_SPELLINGS = 16
_PARTS = re.compile(r"(?:[^/?]*://(?P<host>[^/?]*))?(?P<path>[^?#]*)(?:\?(?P<query>[^#]*))?", re.DOTALL)
Parameters = tuple[tuple[Expr, str, Value], ...]  # Of a query, or headers: when each is there, its name and its value.


@dataclass(frozen=True)
class Spelling:
    """One form that a text can have."""

    condition: Expr
    text: str
    terms: tuple[Expr, ...]

    def term(self, m: Machine, piece: str) -> Expr:
        """The value of a piece of the text."""
        parts = re.split(f"({MARK.pattern})", piece)
        return concat(m, *(self.terms[ord(each) - _FIRST_MARK] if MARK.match(each) else const(each) for each in parts))

    def part(self, name: str) -> str:
        """The "host", "path" or "query" of a URL."""
        parts = _PARTS.match(self.text)
        return (parts and parts[name]) or ""

    def query(self, m: Machine) -> Parameters:
        pairs = (each.partition("=") for each in self.part("query").split("&") if each)
        return tuple((TRUE, name, string(self.term(m, unquote(value)))) for name, _, value in pairs)

    def __str__(self) -> str:
        return MARK.sub("{...}", self.text)


def spellings(m: Machine, text: Expr) -> list[Spelling]:
    found = list(islice(_unfold(m, (text,), Spelling(TRUE, "", ())), _MOST_SPELLINGS + 1))
    if len(found) > _MOST_SPELLINGS:
        m.unreadable(f"this URL has more than {_MOST_SPELLINGS} forms", code="dynamic-url")
    return found


def _unfold(m: Machine, pending: tuple[Expr, ...], done: Spelling) -> Iterator[Spelling]:
    if not m.terms.possible(m.guard, done.condition):
        return
    if not pending:
        yield done
        return
    first, rest = pending[0], pending[1:]
    match m.terms.definition(first):
        case Const(value):
            yield from _unfold(m, rest, Spelling(done.condition, f"{done.text}{value}", done.terms))
        case Apply(Op.CONCAT, parts):
            yield from _unfold(m, (*parts, *rest), done)
        case Apply(Op.IF, (test, then, otherwise)) if _has_structure(m, first):
            for when, arm in ((test, then), (m.terms.not_(test), otherwise)):
                yield from _unfold(m, (arm, *rest), Spelling(m.terms.and_(done.condition, when), done.text, done.terms))
        case _:
            mark = chr(_FIRST_MARK + len(done.terms))
            yield from _unfold(m, rest, Spelling(done.condition, done.text + mark, (*done.terms, first)))


def _has_structure(m: Machine, text: Expr) -> bool:
    """Whether a text may be more than one value."""
    match m.terms.definition(text):
        case Const(str(value)):
            return bool(re.search("[/?&]", value))
        case Apply(Op.CONCAT | Op.IF, parts):
            return any(_has_structure(m, each) for each in parts if each.type is Type.TEXT)
    return False


def expand(m: Machine, template: Expr, variables: Sequence[Value] | Mapping[str, Value]) -> Expr:
    """Fill in each `{variable}`: by name from a map, or else in order."""
    if not isinstance(variables, Mapping) and not (len(variables) == 1 and isinstance(variables[0], Map)):
        variables = [each for _, each in listed(m, variables)]

    def value(name: str, position: int) -> Value:
        if isinstance(variables, Mapping):
            return variables.get(name) or Unknown(f"the URI variable {name}", m.span, nullable=False)
        if variables and isinstance(variables[0], Map):
            return variables[0].lookup(m, string(name))[1]
        return variables[position] if position < len(variables) else string(f"{{{name}}}")

    def fill(spelling: Spelling) -> Value:
        pieces = enumerate(VARIABLE.split(spelling.text))
        return string(
            concat(m, *(java.text_of(m, value(p, at // 2)) if at % 2 else spelling.term(m, p) for at, p in pieces))
        )

    return java.as_scalar(m, m.branch((each.condition, partial(fill, each)) for each in spellings(m, template))).term


class Uri(Object):
    """A URL, and the query parameters that were added to it as values."""

    kind = "URI"

    def __init__(self, text: Expr, query: Parameters = ()) -> None:
        self.text, self.query = text, query

    def expanded(self, m: Machine, variables: Sequence[Value]) -> "Uri":
        """A parameter whose value is a `{variable}` takes its turn after those of the path."""
        text, query = self.text, []
        for when, name, value in self.query:
            if isinstance(value, Scalar) and VARIABLE.fullmatch(str(value.constant)):
                text = m.terms.if_(when, _with_parameter(m, text, name, value.term), text)
            else:
                query.append((when, name, value))
        return Uri(expand(m, text, variables), tuple(query))


def _with_parameter(m: Machine, url: Expr, name: str, value: Expr) -> Expr:
    started = any("?" in each.text for each in spellings(m, url))
    return concat(m, url, const(f"{'&' if started else '?'}{name}="), value)


def as_uri(m: Machine, value: Single) -> Uri:
    if isinstance(value, Uri):
        return value
    text = java.text_of(m, java.require(m, value))
    return m.shared("printed URIs", dict[Expr, Uri]).get(text) or Uri(text)


@MODELS.static("URI URL", "create/1 new/1")
def _new_uri(call: Call) -> Value:
    return call.m.each(call[0], partial(as_uri, call.m))


@MODELS.method("URI", "toUri toURI toURL encode normalize")
def _same_uri(call: Call, uri: Uri) -> Value:
    return uri


@MODELS.method("URI", "expand")
def _expand(call: Call, uri: Uri) -> Value:
    return uri.expanded(call.m, call.arguments)


@MODELS.method("URI", "toString toUriString toASCIIString")
def _print(call: Call, uri: Uri) -> Value:
    """A parameter may be a list, whose text says little. So the values are kept, for a client that gets this text."""
    m, text = call.m, uri.text
    if uri.query:
        text = concat(m, text, const("?"), java.as_scalar(m, Unknown("a query string", m.span, nullable=False)).term)
        m.shared("printed URIs", dict[Expr, Uri])[text] = uri
    return string(text)


@MODELS.static("URLEncoder UriUtils", "encode encodePathSegment encodeQueryParam")
def _encode(call: Call) -> Value:
    """The server decodes it again."""
    return java.require(call.m, call[0])


class UriBuilder(Object):
    kind = "UriBuilder"
    mutable = True

    def __init__(self, start: Uri) -> None:
        self.text, self.query = Cell(string(start.text)), Slot(start.query)

    def append(self, m: Machine, *parts: Expr) -> None:
        m.write(self.text, string(concat(m, java.text_of(m, m.read(self.text)), *parts)))

    def built(self, m: Machine) -> Uri:
        return Uri(java.text_of(m, m.read(self.text)), self.query.content)


@MODELS.static("UriComponentsBuilder", "fromHttpUrl fromUriString fromUri fromPath newInstance")
def _new_builder(call: Call) -> Value:
    return call.m.each(next(iter(call.arguments), string("")), lambda one: UriBuilder(as_uri(call.m, one)))


@MODELS.static("ServletUriComponentsBuilder", "*")
def _own_address(call: Call) -> Value:
    return UriBuilder(as_uri(call.m, Unknown("the URL of this request", call.m.span, nullable=False)))


@MODELS.method("UriBuilder", "scheme host port path pathSegment")
def _extend(call: Call, builder: UriBuilder) -> Value:
    before = {"port": ":", "pathSegment": "/"}.get(call.name, "")
    for _, each in listed(call.m, call.arguments):
        builder.append(call.m, const(before), java.text_of(call.m, each), const("://" * (call.name == "scheme")))
    return builder


@MODELS.method("UriBuilder", "queryParam queryParamIfPresent")
def _add_parameter(call: Call, builder: UriBuilder) -> Value:
    m, values = call.m, call.arguments[1:]
    if call.name == "queryParamIfPresent":
        values = [java.invoke(m, values[0], "orElse", NULL)]
    value = values[0] if len(values) == 1 else Collection("ArrayList", listed(m, values))
    value = m.each(
        value, lambda one: Collection("ArrayList", java.entries_of(m, one)) if isinstance(one, Container) else one
    )
    m.store(builder.query, (*builder.query.content, (m.guard, call.constant(0), value)))
    return builder


@MODELS.method("UriBuilder", "encode")
def _same_builder(call: Call, builder: UriBuilder) -> Value:
    return builder


@MODELS.method("UriBuilder", "build buildAndExpand toUriString")
def _build(call: Call, builder: UriBuilder) -> Value:
    uri = builder.built(call.m)
    if call.name == "toUriString":
        return _print(call, uri)
    if any(isinstance(each, Scalar) and each.kind == "boolean" for each in call.arguments[:1]):
        return uri  # The argument only says that it is encoded already.
    return uri.expanded(call.m, call.arguments) if call.arguments else uri
