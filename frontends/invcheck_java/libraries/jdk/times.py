"""java.time, the dates of java.sql and java.util, and clocks. Every time zone is UTC."""

from invcheck_ir.build import const
from invcheck_ir.expr import Const, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import DAY, Type
from invcheck_java.index.classes import SQL_DATE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.operators import floor_divide, measure_distance
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import SCALARS, Closure, Object, Scalar, Value, boolean, integer
from invcheck_java.libraries.jdk import formats

MODELS = Models()
_MODERN = "LocalDate LocalTime LocalDateTime Instant OffsetDateTime ZonedDateTime DateTime"  # The last is Joda's.
_LEGACY = f"Date {SQL_DATE} Time Timestamp"
MODELS.extends("Comparable", "Temporal Date Duration")
MODELS.extends("Temporal", _MODERN)
MODELS.extends("Date", f"{SQL_DATE} Time Timestamp")
MODELS.extends("Enum", "ChronoUnit ZoneOffset DayOfWeek Month")
MODELS.extends("Object", "Clock ZoneId")
MODELS.constants["Duration", "ZERO"] = integer(0, "Duration")
MODELS.constants["Instant", "EPOCH"] = Scalar(Const(0, Type.TIMESTAMP), "Instant")
MODELS.constants["LocalDate", "EPOCH"] = Scalar(Const(0, Type.DATE), "LocalDate")
_TIMES_OF_DAY = {"MIN": 0, "MIDNIGHT": 0, "NOON": DAY // 2, "MAX": DAY - 1}
MODELS.constants |= {
    ("LocalTime", name): Scalar(Const(at, Type.TIME), "LocalTime") for name, at in _TIMES_OF_DAY.items()
}

UNITS = {"Millis": 1, "Seconds": 1000, "Minutes": 60_000, "Hours": 3_600_000, "Days": DAY, "Weeks": 7 * DAY}
_MONTHS = {"Months": 1, "Years": 12}
_CONVERSIONS = {
    "toLocalDate": "LocalDate",
    "toLocalTime": "LocalTime",
    "toLocalDateTime": "LocalDateTime",
    "toInstant": "Instant",
    "toDate": "Date",
    "toOffsetDateTime": "OffsetDateTime",
    "atStartOfDay": "LocalDateTime",
    "atZone": "ZonedDateTime",
    "atOffset": "OffsetDateTime",
    "toZonedDateTime": "ZonedDateTime",
    "withZoneSameInstant": "ZonedDateTime",
    "withOffsetSameInstant": "OffsetDateTime",
}


def millis_of(call: Call, value: Scalar) -> Expr:
    term = call.terms.cast(value.term, Type.TIMESTAMP) if value.term.type is Type.DATE else value.term
    return call.terms.cast(term, Type.INT)


def from_millis(call: Call, millis: Expr, kind: str) -> Scalar:
    return Scalar(call.terms.cast(call.terms.cast(millis, Type.TIMESTAMP), SCALARS[kind]), kind)


def now(call: Call) -> Expr:
    return call.m.choose(Type.TIMESTAMP, Origin.CLOCK, f"{call.kind}.{call.name}()")


@MODELS.static(_MODERN, "now")
@MODELS.static("Date DateTime", "new/0")
def _current(call: Call) -> Value:
    return from_millis(call, now(call), str(call.kind))


@MODELS.static("System", "currentTimeMillis nanoTime")
def _current_millis(call: Call) -> Value:
    millis = call.terms.cast(now(call), Type.INT)
    return integer(call.terms.apply(Op.MUL, millis, const(10**6)) if call.name == "nanoTime" else millis, "long")


class _Clock(Object):
    kind = "Clock"


@MODELS.provider("Clock")
def _provide_clock(m: Machine) -> Value:
    return _Clock()


@MODELS.static("Clock ZoneId", "systemUTC systemDefaultZone systemDefault of")
def _system_clock(call: Call) -> Value:
    return _Clock()


@MODELS.method("Clock", "instant millis")
def _read_clock(call: Call, clock: _Clock) -> Value:
    return Scalar(now(call), "Instant") if call.name == "instant" else _current_millis(call)


@MODELS.static(f"{_LEGACY} Instant LocalDate DateTime", "new/1 ofEpochMilli ofEpochSecond/1 ofEpochDay")
def _from_number(call: Call) -> Value:
    unit = {"ofEpochSecond": 1000, "ofEpochDay": DAY}.get(call.name, 1)
    return from_millis(call, times(call, call.number(0), unit), str(call.kind))


def times(call: Call, amount: Expr, unit: int) -> Expr:
    return amount if unit == 1 else call.terms.apply(Op.MUL, amount, const(unit))


@MODELS.static(f"{_LEGACY} {_MODERN}", "valueOf from ofInstant")
def _convert_from(call: Call) -> Value:
    source = call.scalar(0)
    if source.kind == "String":
        return formats.parse(call.m, source.term, str(call.kind), "IllegalArgumentException")
    return Scalar(call.terms.cast(source.term, SCALARS[str(call.kind)]), call.kind)


@MODELS.static("LocalDate LocalDateTime LocalTime", "of/2 of/3 of/5 of/6")
def _of(call: Call) -> Value:
    kind = str(call.kind)
    if call.scalar(0).kind == "LocalDate":
        return java.invoke(call.m, call[0], "atTime", call[1])
    if kind == "LocalDate" and any(call.scalar(index).constant is None for index in range(3)):
        return _date_of(call)
    fields = [call.constant(index) for index in range(len(call.arguments))]
    if call.scalar(1).kind == "Month":
        fields[1] = call.known(java.as_scalar(call.m, java.invoke(call.m, call[1], "getValue")).term)
    if not all(isinstance(each, int) for each in fields):
        raise UnmodelledError
    day, time = ([], fields) if kind == "LocalTime" else (fields[:3], fields[3:])
    text = "-".join(f"{each:02}" for each in day) + " " + ":".join(f"{each:02}" for each in time)
    term = call.terms.cast(const(text), SCALARS[kind])
    call.m.fail("DateTimeException", call.terms.apply(Op.IS_NULL, term))
    return Scalar(term, kind)


def _date_of(call: Call) -> Value:
    m = call.m
    month = java.invoke(m, call[1], "getValue") if call.scalar(1).kind == "Month" else call[1]
    first = java.invoke(
        m, java.invoke(m, MODELS.constants["LocalDate", "EPOCH"], "withYear", call[0]), "withMonth", month
    )
    return java.invoke(m, first, "withDayOfMonth", call[2])


@MODELS.method("Temporal Date", " ".join(_CONVERSIONS))
def _convert(call: Call, value: Scalar) -> Value:
    kind = _CONVERSIONS[call.name]
    return Scalar(call.terms.cast(value.term, SCALARS[kind]), kind)


@MODELS.method("Temporal Date", "getTime getMillis toEpochMilli getEpochSecond toEpochSecond toEpochDay")
def _to_number(call: Call, value: Scalar) -> Value:
    if call.name == "toEpochDay":
        return integer(call.terms.cast(value.term, Type.INT), "long")
    millis = millis_of(call, value)
    return integer(floor_divide(call.m, millis, const(1000)) if call.name.endswith("Second") else millis, "long")


@MODELS.method("Temporal Date", "isBefore before isAfter after isEqual")
def _compare(call: Call, value: Scalar) -> Value:
    op, other = (
        {"before": Op.LT, "after": Op.GT}.get(call.name.lower().removeprefix("is"), Op.EQ),
        call.scalar(0, value.kind),
    )
    same = value.term.type is other.term.type
    measure_distance(call.m, value.term, other.term)
    return boolean(call.terms.apply(op, *(each.term if same else millis_of(call, each) for each in (value, other))))


_PARTS = {"getYear": Op.YEAR, "getMonthValue": Op.MONTH, "getDayOfMonth": Op.DAY_OF_MONTH}


@MODELS.method("Temporal", " ".join(_PARTS))
def _part(call: Call, value: Scalar) -> Value:
    return integer(call.terms.apply(_PARTS[call.name], call.terms.cast(value.term, Type.DATE)))


class _Period(Object):
    kind = "Period"

    def __init__(self, unit: str, amount: Value) -> None:
        self.unit, self.amount = unit, amount


@MODELS.static("Period", "ofDays ofWeeks ofMonths ofYears")
def _period(call: Call) -> Value:
    return _Period(call.name.removeprefix("of"), call[0])


_STEPS = " ".join(f"{verb}{unit}" for verb in ("plus", "minus") for unit in ("", *UNITS, *_MONTHS))


@MODELS.method("Temporal Duration", _STEPS)
def _shift(call: Call, value: Scalar) -> Value:
    terms, kind, forwards = call.terms, value.term.type, call.name.startswith("plus")
    unit = call.name.removeprefix("plus").removeprefix("minus")
    if isinstance(period := call[0], _Period):
        return java.invoke(call.m, value, call.name + period.unit, period.amount)
    if not unit and not call.arguments[1:] and not (isinstance(call[0], Scalar) and call[0].kind == "Duration"):
        raise UnmodelledError
    unit = unit or (call.constant(1).capitalize() if call.arguments[1:] else "Millis")
    amount = call.number(0) if forwards else terms.apply(Op.SUB, ZERO, call.number(0))
    if unit in _MONTHS:
        day = terms.cast(value.term, Type.DATE)
        moved = terms.apply(Op.ADD_MONTHS, day, times(call, amount, _MONTHS[unit]))
        amount, unit = terms.apply(Op.SUB, moved, day), "Days"
    if unit not in UNITS:
        raise UnmodelledError
    moved = terms.apply(Op.ADD, value.term, times(call, amount, UNITS[unit] // (DAY if kind is Type.DATE else 1)))
    return (
        from_millis(call, terms.cast(moved, Type.INT), "LocalTime") if kind is Type.TIME else Scalar(moved, value.kind)
    )


@MODELS.static("Duration", " ".join(f"of{unit}/1" for unit in UNITS))
def _duration(call: Call) -> Value:
    return integer(times(call, call.number(0), UNITS[call.name.removeprefix("of")]), "Duration")


@MODELS.static("Duration", "of")
def _duration_in(call: Call) -> Value:
    if (size := UNITS.get(call.constant(1).capitalize())) is None:
        raise UnmodelledError
    return integer(times(call, call.number(0), size), "Duration")


@MODELS.static("Duration", "between")
def _between(call: Call) -> Scalar:
    return integer(
        call.terms.apply(Op.SUB, millis_of(call, call.scalar(1)), millis_of(call, call.scalar(0))), "Duration"
    )


def _months_between(call: Call) -> Expr:
    """Whole months, counted as the JDK does: with 32 places for the days of each."""
    terms = call.terms

    def packed(day: Expr) -> Expr:
        parts = zip(_PARTS.values(), (12 * 32, 32, 1), strict=True)
        return terms.total(times(call, terms.apply(op, day), weight) for op, weight in parts)

    start, end = (packed(call.scalar(at, "LocalDate").term) for at in (0, 1))
    return terms.apply(Op.QUOTIENT, terms.apply(Op.SUB, end, start), const(32))


class _Span(Object):
    kind = "Months"

    def __init__(self, months: Expr) -> None:
        self.months = months


@MODELS.static("Period", "between")
def _period_between(call: Call) -> Value:
    return _Span(_months_between(call))


@MODELS.method("Months", "getYears getMonths toTotalMonths")
def _in_months(call: Call, span: _Span) -> Value:
    if call.name == "toTotalMonths":
        return integer(span.months, "long")
    return integer(call.terms.apply(Op.QUOTIENT if call.name == "getYears" else Op.REMAINDER, span.months, const(12)))


@MODELS.method("LocalDate", "datesUntil/1")
def _dates_until(call: Call, start: Scalar) -> Value:
    m, end = call.m, call.scalar(0, "LocalDate").term
    distance = m.terms.distance(end, start.term)
    days = m.terms.cast(m.terms.apply(Op.SUB, end, start.term), Type.INT) if distance is None else const(distance)
    m.fail("IllegalArgumentException", m.terms.apply(Op.LT, days, ZERO))
    offsets = java.invoke_static(m, "LongStream", "range", integer(0), integer(days))
    return java.invoke(m, offsets, "mapToObj", Closure(lambda offset: java.invoke(m, start, "plusDays", *offset)))


@MODELS.method("ChronoUnit", "between")
def _units_between(call: Call, unit: Scalar) -> Value:
    name = call.known(unit.term).capitalize()
    if name in _MONTHS and call.scalar(0).term.type is Type.DATE:
        return integer(call.terms.apply(Op.QUOTIENT, _months_between(call), const(_MONTHS[name])), "long")
    size = UNITS.get(name)
    if size is None:
        raise UnmodelledError
    return integer(call.terms.apply(Op.QUOTIENT, _between(call).term, const(size)), "long")


@MODELS.method("Temporal", "until/2")
def _until(call: Call, start: Scalar) -> Value:
    return java.invoke(call.m, call[1], "between", start, call[0])


@MODELS.method("Duration", " ".join((*(f"to{unit}" for unit in UNITS), "getSeconds")))
def _in_units(call: Call, duration: Scalar) -> Value:
    if call.name == "getSeconds":
        return integer(floor_divide(call.m, duration.term, const(1000)), "long")
    return integer(call.terms.apply(Op.QUOTIENT, duration.term, const(UNITS[call.name.removeprefix("to")])), "long")


@MODELS.method("TimeUnit", " ".join(f"to{unit}" for unit in UNITS))
def _convert_units(call: Call, unit: Scalar) -> Value:
    size = UNITS.get(call.known(unit.term).capitalize().replace("Milliseconds", "Millis"))
    if size is None:
        raise UnmodelledError
    return _in_units(call, integer(times(call, call.number(0), size)))


_DURATION_MATH = {"multipliedBy": "multiplyExact", "abs": "abs", "negated": "negateExact"}


@MODELS.method("Duration", " ".join(_DURATION_MATH))
def _scale_duration(call: Call, duration: Scalar) -> Value:
    result = java.invoke_static(
        call.m, "Math", _DURATION_MATH[call.name], integer(duration.term, "long"), *call.arguments
    )
    return integer(java.as_scalar(call.m, result).term, "Duration")


@MODELS.method("Duration", "isNegative isZero")
def _sign(call: Call, duration: Scalar) -> Value:
    return boolean(call.terms.apply(Op.LT if call.name == "isNegative" else Op.EQ, duration.term, ZERO))
