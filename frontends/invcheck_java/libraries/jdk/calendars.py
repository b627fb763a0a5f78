"""The fields of dates and times, months, and `Calendar`."""

from invcheck_ir.build import const
from invcheck_ir.expr import Expr, Op
from invcheck_ir.values import DAY, Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import outside
from invcheck_java.interpreter.operators import floor_divide
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import Cell, Object, Scalar, Value, integer, string
from invcheck_java.libraries.jdk.times import UNITS, from_millis, millis_of, now, times

MODELS = Models()
MODELS.extends("Temporal", "YearMonth")
_CLOCK_FIELDS = {"Hour": (3_600_000, 24), "Minute": (60_000, 60), "Second": (1000, 60), "Nano": (1, 1000)}
_WEEKDAYS = ("MONDAY", "TUESDAY", "WEDNESDAY", "THURSDAY", "FRIDAY", "SATURDAY", "SUNDAY")
_MONTHS = (
    *("JANUARY", "FEBRUARY", "MARCH", "APRIL", "MAY", "JUNE"),
    *("JULY", "AUGUST", "SEPTEMBER", "OCTOBER", "NOVEMBER", "DECEMBER"),
)


def _cycle(call: Call, millis: Expr, size: int, count: int) -> Expr:
    whole, laps = (floor_divide(call.m, millis, const(each)) for each in (size, size * count))
    return call.terms.apply(Op.SUB, whole, times(call, laps, count))


@MODELS.method("Temporal", "getHour getMinute getSecond withHour withMinute withSecond withNano")
def _clock_field(call: Call, value: Scalar) -> Value:
    terms, millis = call.terms, millis_of(call, value)
    size, count = _CLOCK_FIELDS[call.name.removeprefix("get").removeprefix("with")]
    old = _cycle(call, millis, size, count)
    if not call.arguments:
        return integer(old)
    new = terms.apply(Op.QUOTIENT, call.number(0), const(10**6)) if call.name == "withNano" else call.number(0)
    call.m.fail("DateTimeException", outside(call.m, new, const(count)))
    return from_millis(call, terms.total((millis, times(call, terms.apply(Op.SUB, new, old), size))), str(value.kind))


@MODELS.method("Temporal", "truncatedTo")
def _truncate(call: Call, value: Scalar) -> Value:
    size = UNITS.get(call.constant(0).capitalize(), 1)
    return from_millis(
        call, times(call, floor_divide(call.m, millis_of(call, value), const(size)), size), str(value.kind)
    )


@MODELS.method("LocalDate", "atTime")
def _at_time(call: Call, day: Scalar) -> Value:
    time = call[0] if len(call.arguments) == 1 else java.invoke_static(call.m, "LocalTime", "of", *call.arguments)
    return from_millis(
        call, call.terms.total(millis_of(call, each) for each in (day, java.as_scalar(call.m, time))), "LocalDateTime"
    )


@MODELS.method("Temporal", "withDayOfMonth lengthOfMonth")
def _in_month(call: Call, value: Scalar) -> Value:
    m, terms, day = call.m, call.terms, call.terms.cast(value.term, Type.DATE)
    number = terms.apply(Op.DAY_OF_MONTH, day)
    first = terms.apply(Op.ADD, day, terms.apply(Op.SUB, ONE, number))
    length = terms.cast(terms.apply(Op.SUB, terms.apply(Op.ADD_MONTHS, first, ONE), first), Type.INT)
    if not call.arguments:
        return integer(length)
    if call.number(0) != ONE:
        m.fail("DateTimeException", outside(m, terms.apply(Op.SUB, call.number(0), ONE), length))
    return java.invoke(m, value, "plusDays", integer(terms.apply(Op.SUB, call.number(0), number)))


@MODELS.method("Temporal", "getDayOfWeek")
def _day_of_week(call: Call, value: Scalar) -> Value:
    index = _cycle(
        call, call.terms.total((millis_of(call, value), const(3 * DAY))), DAY, 7
    )  # 1970 began on a Thursday.
    days = enumerate(Scalar(const(name), "DayOfWeek") for name in _WEEKDAYS)
    return call.m.merge([(call.terms.apply(Op.EQ, index, const(at)), day) for at, day in days])


@MODELS.method("Temporal", "getMonth")
def _month(call: Call, value: Scalar) -> Value:
    number = call.terms.apply(Op.MONTH, call.terms.cast(value.term, Type.DATE))
    months = enumerate((Scalar(const(name), "Month") for name in _MONTHS), 1)
    return call.m.merge([(call.terms.apply(Op.EQ, number, const(at)), month) for at, month in months])


@MODELS.method("DayOfWeek Month", "getValue")
def _number(call: Call, constant: Scalar) -> Value:
    names = enumerate(_MONTHS if constant.kind == "Month" else _WEEKDAYS, 1)
    return call.m.merge([(call.terms.apply(Op.EQ, constant.term, const(name)), integer(at)) for at, name in names])


@MODELS.method("Temporal", "withYear withMonth")
def _with_field(call: Call, value: Scalar) -> Value:
    m, yearly = call.m, call.name == "withYear"
    if not yearly:
        m.fail("DateTimeException", outside(m, m.terms.apply(Op.SUB, call.number(0), ONE), const(12)))
    old = java.as_scalar(m, java.invoke(m, value, "getYear" if yearly else "getMonthValue")).term
    return java.invoke(
        m, value, "plusYears" if yearly else "plusMonths", integer(m.terms.apply(Op.SUB, call.number(0), old))
    )


@MODELS.static("TemporalAdjusters", "firstDayOfMonth lastDayOfMonth firstDayOfNextMonth")
def _adjuster(call: Call) -> Value:
    return Scalar(const(call.name), "TemporalAdjuster")


@MODELS.method("Temporal", "with/1")
def _adjust(call: Call, value: Scalar) -> Value:
    m = call.m
    if not isinstance(call[0], Scalar) or call[0].kind != "TemporalAdjuster":
        raise UnmodelledError
    name, first = call.constant(0), java.invoke(m, value, "withDayOfMonth", integer(1))
    following = java.invoke(m, first, "plusMonths", integer(int(name != "firstDayOfMonth")))
    return java.invoke(m, following, "minusDays", integer(int(name == "lastDayOfMonth")))


# A YearMonth is held as its first day.


@MODELS.static("YearMonth", "now from of/2")
def _year_month(call: Call) -> Value:
    m, given = call.m, call.arguments
    day = java.invoke_static(m, "LocalDate", call.name, *given, *([integer(1)] if call.name == "of" else ()))
    return Scalar(java.as_scalar(m, java.invoke(m, day, "withDayOfMonth", integer(1)), "LocalDate").term, "YearMonth")


@MODELS.method("YearMonth", "atDay atEndOfMonth toString")
def _in_year_month(call: Call, month: Scalar) -> Value:
    m, first = call.m, Scalar(month.term, "LocalDate")
    if call.name == "toString":
        return string(m.terms.apply(Op.SUBSTRING, java.text_of(m, first), ZERO, const(len("yyyy-mm"))))
    return java.invoke(
        m, first, "withDayOfMonth", call[0] if call.arguments else java.invoke(m, first, "lengthOfMonth")
    )


class _Calendar(Object):
    kind = "Calendar"
    mutable = True

    def __init__(self, now: Value) -> None:
        self.time = Cell(now)


_CALENDAR_UNITS = {
    **{name: f"{name.capitalize()}s" for name in ("YEAR", "MONTH", "HOUR", "MINUTE", "SECOND")},
    **dict.fromkeys(("DATE", "DAY_OF_MONTH", "DAY_OF_YEAR"), "Days"),
    "WEEK_OF_YEAR": "Weeks",
    "MILLISECOND": "Millis",
    "HOUR_OF_DAY": "Hours",
}
_CALENDAR_FIELDS = {
    **{name: f"get{name.capitalize()}" for name in ("YEAR", "MINUTE", "SECOND")},
    "MONTH": "getMonthValue",
    "DATE": "getDayOfMonth",
    "DAY_OF_MONTH": "getDayOfMonth",
    "HOUR_OF_DAY": "getHour",
}
MODELS.constants |= {("Calendar", name): string(name) for name in _CALENDAR_UNITS}


@MODELS.static("Calendar GregorianCalendar", "getInstance new/0")
def _new_calendar(call: Call) -> Value:
    return _Calendar(Scalar(now(call), "Instant"))


@MODELS.method("Calendar", "get")
def _get_field(call: Call, calendar: _Calendar) -> Scalar:
    m, time, unit = call.m, java.as_scalar(call.m, call.m.read(calendar.time)), call.constant(0)
    if unit in ("HOUR", "MILLISECOND"):
        return integer(_cycle(call, millis_of(call, time), *((3_600_000, 12) if unit == "HOUR" else (1, 1000))))
    if unit not in _CALENDAR_FIELDS:
        raise UnmodelledError
    field = java.as_scalar(m, java.invoke(m, time, _CALENDAR_FIELDS[unit])).term
    return integer(call.terms.apply(Op.SUB, field, const(int(unit == "MONTH"))))  # Its months count from 0.


@MODELS.method("Calendar", "set/2")
def _set_field(call: Call, calendar: _Calendar) -> None:
    old = _get_field(call, calendar).term
    java.invoke(call.m, calendar, "add", call[0], integer(call.terms.apply(Op.SUB, call.number(1), old)))


@MODELS.method("Calendar", "before after compareTo")
def _compare_calendars(call: Call, calendar: _Calendar) -> Value:
    return java.invoke(
        call.m, java.invoke(call.m, calendar, "getTime"), call.name, java.invoke(call.m, call[0], "getTime")
    )


@MODELS.method("Calendar", "getTime getTimeInMillis setTime setTimeInMillis add")
def _use_calendar(call: Call, calendar: _Calendar) -> Value:
    m, time = call.m, java.as_scalar(call.m, call.m.read(calendar.time))
    if call.name == "add":
        m.write(calendar.time, java.invoke(m, time, f"plus{_CALENDAR_UNITS[call.constant(0)]}", call[1]))
    elif call.arguments:
        m.write(calendar.time, from_millis(call, millis_of(call, call.scalar(0)), "Instant"))
    return Scalar(time.term, "Date") if call.name == "getTime" else integer(millis_of(call, time), "long")
