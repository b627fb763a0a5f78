"""Parses and formats dates. A text that is not constant spells any date, but always the same one."""

import re

from invcheck_ir.expr import Const, Expr, Op
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, SCALARS, Object, Scalar, Unknown, Value, string

MODELS = Models()
_FORMATS = "DateTimeFormatter SimpleDateFormat FastDateFormat DateTimeFormat"
_TIMES = "LocalDate LocalTime LocalDateTime Instant OffsetDateTime ZonedDateTime DateTime"
_DAY = "yyyy-MM-dd"
_ISO = re.compile(r"(yyyy|uuuu)-MM-dd(( |'T')HH:mm(:ss(\.SSS)?)?)?|HH:mm(:ss)?")
MODELS.extends("Object", "DateFormat")
MODELS.extends("DateFormat", _FORMATS)


class _Format(Object):
    kind = "DateFormat"

    def __init__(self, pattern: str | None) -> None:
        self.pattern = pattern  # None if it is not known.


MODELS.constants |= {("DateTimeFormatter", name): _Format(_DAY) for name in ("ISO_DATE", "ISO_LOCAL_DATE")}


def _pattern(m: Machine, given: Value) -> str | None:
    if isinstance(given, Scalar):
        return given.constant if isinstance(given.constant, str) else None
    return given.pattern if isinstance(given, _Format) else None


def parse(m: Machine, text: Expr, kind: str, failure: str, pattern: str | None = _DAY) -> Scalar:
    """The time that a text spells. Throws `failure` if it spells none."""
    held = SCALARS[kind]
    if source := _printed(m).get(text):
        return Scalar(m.terms.cast(source, held), kind)
    if isinstance(text, Const) and _ISO.fullmatch(pattern or ""):
        term = m.terms.cast(text, held)
        m.fail(failure, m.terms.apply(Op.IS_NULL, term))
        return Scalar(term, kind)
    name = m.terms.names.get(getattr(text, "name", ""), "a text")
    spelled = m.shared(("date in", text, pattern), lambda: Unknown(f"the date in {name}", m.span, nullable=False))
    m.fail(failure, m.unknown_fact(spelled, "malformed"))
    return Scalar(m.terms.cast(java.as_scalar(m, spelled, kind if held is Type.TIME else "Instant").term, held), kind)


def _printed(m: Machine) -> dict[Expr, Expr]:
    """The time that each formatted text came from."""
    return m.shared("printed times", dict)


def _format(m: Machine, value: Value, pattern: str | None) -> Value:
    time = java.as_scalar(m, value, "Instant" if isinstance(value, Unknown) else None)
    if time.term.type not in (Type.DATE, Type.TIME, Type.TIMESTAMP):
        raise UnmodelledError
    whole_days = pattern is not None and not re.search("[Hhms]", pattern)
    term = m.terms.cast(time.term, Type.DATE) if whole_days else time.term
    if pattern == _DAY:
        text = m.terms.cast(term, Type.TEXT)
    else:
        unknown = m.shared(("text of", term, pattern), lambda: Unknown("a formatted date", m.span, nullable=False))
        text = java.as_scalar(m, unknown, "String").term
    if pattern is None or "d" in pattern or term.type is Type.TIME:
        _printed(m)[text] = term
    return string(text)


@MODELS.static(_FORMATS, "new ofPattern forPattern getInstance")
def _new_format(call: Call) -> Value:
    return _Format(_pattern(call.m, call[0]) if call.arguments else None)


@MODELS.method("DateFormat", "withZone withLocale withResolverStyle setLenient setTimeZone")
def _configure(call: Call, format: _Format) -> Value:
    return format


@MODELS.method("DateFormat", "format/1 print/1")
def _format_with(call: Call, format: _Format) -> Value:
    return _format(call.m, call[0], format.pattern)


@MODELS.method("Temporal", "format/1")
def _format_time(call: Call, time: Scalar) -> Value:
    return _format(call.m, time, _pattern(call.m, call[0]))


@MODELS.method("DateFormat", "parse/1")
def _parse_with(call: Call, format: _Format) -> Value:
    return parse(call.m, call.text(0), "Date", "ParseException", format.pattern)


@MODELS.static(_TIMES, "parse")
def _parse_time(call: Call) -> Value:
    pattern = _pattern(call.m, call[1]) if call.arguments[1:] else _DAY
    return parse(call.m, call.text(0), str(call.kind), "DateTimeParseException", pattern)


@MODELS.static("DateFormatUtils DateUtil LocalDateTimeUtil", "format/2 formatDate/1")
def _format_by_helper(call: Call) -> Value:
    m, pattern = call.m, _pattern(call.m, call[1]) if call.arguments[1:] else _DAY
    return m.when(m.is_null(call[0]), lambda: NULL, lambda: _format(m, call[0], pattern))


@MODELS.static("DateUtils DateUtil", "parseDate parse parseDateTime")
def _parse_by_helper(call: Call) -> Value:
    failure = "ParseException" if call.kind == "DateUtils" else "DateException"
    return parse(call.m, call.text(0), "Date", failure, _pattern(call.m, call[1]) if call.arguments[1:] else _DAY)
