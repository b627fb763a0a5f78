"""The values of expressions that are fixed once the application has started: URLs, counts and durations."""

import operator
import re
from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from invcheck_ir.source import Span
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass
from invcheck_java.libraries.spring.context.application import Application
from invcheck_java.syntax import tree
from invcheck_java.timing import origins, settings
from invcheck_java.timing.origins import Code, Context
from invcheck_java.timing.work import Setting

HOLE = "{}"  # Stands in text for a part that is not known.
_DEEPEST = 16
_UNITS = {"millis": 1, "milliseconds": 1, "seconds": 1000, "minutes": 60_000, "hours": 3_600_000, "days": 86_400_000}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.floordiv}
_CONVERSIONS = ("toMillis", "intValue", "longValue", "toString", "toUriString", "toUri", "build", "encode", "trim")
_WRAPPERS = ("create", "valueOf", "parse", "parseInt", "parseLong", "toIntExact", "fromHttpUrl", "fromUriString")
_URL_SUFFIXES = ("queryParam", "queryParams", "buildAndExpand", "formatted")


@dataclass(frozen=True)
class Known:
    value: str | Fraction  # A duration is its milliseconds.
    span: Span  # Where to change it.

    def number(self, unit: int = 1) -> Fraction | None:
        return settings.number(self.value, unit) if isinstance(self.value, str) else self.value * unit


def text_of(code: Code) -> str:
    known = value_of(code)
    return str(known.value) if known else HOLE


def number_of(code: Code, unit: int = 1) -> Setting:
    """Return a count or a time, or raise UnreadableError."""
    known = value_of(code)
    if known is None or (value := known.number(unit)) is None:
        raise settings.unknown_value(code.node.span, "this time or count")
    return Setting(ceil(value), known.span)


def unit_of(node: tree.Expression | None) -> int | None:
    """Return the milliseconds in a TimeUnit or ChronoUnit."""
    return _UNITS.get(node.name.lower()) if isinstance(node, tree.Name | tree.Member) and node.name.isupper() else None


def time_of(context: Context, arguments: tuple[tree.Expression, ...]) -> Setting:
    """Return the time that arguments end with: a duration, milliseconds, or a number and its unit."""
    unit = unit_of(arguments[-1]) if len(arguments) > 1 else None
    return number_of(Code(arguments[-2 if unit else -1], context), unit or 1)


def attribute(app: Application, found: annotations.Found, *keys: str) -> Known | None:
    """Return the first of an annotation's attributes that is given, with its placeholders filled in."""
    given = annotations.elements(found[0], *keys)
    if not given:
        return None
    known = value_of(Code(given[0], Context(app, found[1])))
    if known and isinstance(known.value, str):
        known = _filled(app, known.value, known.span)
    if known is None:
        raise settings.unknown_value(given[0].span, f"{keys[0]} of @{found[0].name}")
    return known


def number_attribute(app: Application, found: annotations.Found, *keys: str, unit: int = 1) -> Setting | None:
    if (known := attribute(app, found, *keys)) is None:
        return None
    if (value := known.number(unit)) is None:
        raise settings.unknown_value(known.span, f"{keys[0]} of @{found[0].name}")
    return Setting(ceil(value), known.span)


def value_of(code: Code, depth: int = 0) -> Known | None:
    def inner(node: tree.Expression) -> Known | None:
        return value_of(code.at(node), depth + 1)

    if depth > _DEEPEST:
        return None
    span = code.node.span
    match code.node:
        case tree.Literal(value):
            return None if value is None else Known(value if isinstance(value, str) else Fraction(value), span)
        case tree.Cast(_, operand) | tree.New(tree.TypeName("URI"), (operand,)):
            return inner(operand)
        case tree.Unary("-", operand):
            return _combined("-", Known(Fraction(0), span), inner(operand), span)
        case tree.Binary(symbol, left, right):
            return _combined(symbol, inner(left), inner(right), span)
        case tree.Invoke(target, name, arguments) if target and not origins.class_of(code.at(target)):
            unit = _UNITS.get(name.removeprefix("of").lower()) or (name == "toMillis" and unit_of(target))
            unit = unit or (name == "of" and len(arguments) == 2 and unit_of(arguments[1]))
            if unit and arguments:
                count = inner(arguments[0])
                milliseconds = count.number(unit) if count else None
                return None if count is None or milliseconds is None else Known(milliseconds, count.span)
            if name in ("path", "concat") and arguments:
                return _combined("+", inner(target), inner(arguments[0]), span)
            if name == "format" and arguments:
                fillers = iter([inner(each) for each in arguments[1:]])
                pattern = text_of(code.at(arguments[0]))
                return Known(re.sub(r"%[sd]", lambda _: _text(next(fillers, None)), pattern), span)
            if name in _WRAPPERS and len(arguments) == 1:
                return inner(arguments[0])
            return inner(target) if name in (*_CONVERSIONS, *_URL_SUFFIXES) else None
        case tree.Lambda(_, tree.Expression() as body):  # A function that builds a URI.
            return inner(body)
    return _configured(code, depth)


def _configured(code: Code, depth: int) -> Known | None:
    """Return the value of a variable, a field or a getter."""
    app = code.context.app
    if (key := _property_key(code)) and key in app.properties:
        return _filled(app, f"${{{key}}}", code.node.span)
    if (declared := origins.declaration(code)) and (mark := declared[0].modifiers.annotation("Value")):
        return _filled(app, annotations.text(mark, declared[1].cls) or "", mark.span)
    sources = origins.sources(code)
    return value_of(sources[0], depth + 1) if len(sources) == 1 else None


def _property_key(code: Code) -> str | None:
    """Return the key behind a chain of getters that starts at a @ConfigurationProperties class."""
    node = code.node
    if not isinstance(node, tree.Invoke) or node.arguments or node.target is None:
        return None
    name = re.sub(r"^get(?=[A-Z])", "", node.name)
    holder: JavaClass | None = origins.class_of(code.at(node.target))
    found = holder and annotations.on_class(holder, "ConfigurationProperties")
    prefix = annotations.text(*found, "prefix", "value") if found else _property_key(code.at(node.target))
    return prefix and f"{prefix}.{name}"


def _filled(app: Application, text: str, span: Span) -> Known | None:
    filled = app.properties.resolve(re.sub(r"^#\{(.*)\}$", r"\1", text))
    key = re.search(r"\$\{([^:{}]+)", text)
    place = settings.place_of(app, key[1]) if key and key[1] in app.properties else span
    return None if filled is None else Known(filled, place)


def _text(known: Known | None) -> str:
    return str(known.value) if known else HOLE


def _combined(symbol: str, left: Known | None, right: Known | None, span: Span) -> Known | None:
    first, second = left and left.number(), right and right.number()
    if first is not None and second is not None and symbol in _ARITHMETIC and (second or symbol != "/"):
        return Known(Fraction(_ARITHMETIC[symbol](first, second)), span)
    is_text = any(known and isinstance(known.value, str) for known in (left, right))
    return Known(_text(left) + _text(right), span) if symbol == "+" and is_text else None
