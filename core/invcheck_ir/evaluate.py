"""What each operator means on concrete values. Constant folding and replay use it; encodings are tested against it."""

import calendar
import json
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from fractions import Fraction
from functools import reduce
from typing import Any

from invcheck_ir.expr import Apply, Const, Expr, Op, Var
from invcheck_ir.values import DAY, EPOCH, Type, Value, as_text

_CYCLE = 146_097  # The calendar repeats after this many days, which are 400 years.
_NUMERALS = {Type.INT: r"[+-]?[0-9]+", Type.DECIMAL: r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"}
_TRUTHS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def evaluate(expr: Expr, variables: Mapping[str, Value]) -> Value:
    """The value of an expression of a program. A variable that was never defined is NULL."""
    match expr:
        case Const(value):
            return value
        case Var(name):
            return variables.get(name)
        case Apply(Op.CAST, (operand,), kind):
            return cast(evaluate(operand, variables), operand.type, kind)
        case Apply(op, operands):
            return operate(op, [evaluate(operand, variables) for operand in operands])
        case _:
            raise ValueError(f"{expr} needs a database")


def operate(op: Op, operands: Sequence[Value]) -> Value:
    """Apply any operator but CAST, NOW and RAISE."""
    match op:
        case Op.AND | Op.OR:
            decisive = op is Op.OR
            return decisive if decisive in operands else None if None in operands else not decisive
        case Op.IS_NULL:
            return operands[0] is None
        case Op.SAME:
            return operands[0] == operands[1]
        case Op.IF:
            return operands[1] if operands[0] else operands[2]
        case Op.COALESCE:
            return next((operand for operand in operands if operand is not None), None)
        case _:
            return None if None in operands else _STRICT[op](*operands)


def cast(value: Value, source: Type, target: Type) -> Value:
    """Convert a value.

    Numbers are rounded towards zero, and text that does not parse is NULL. An INT and the date or time that it stands
    for convert to each other unchanged.
    """
    if value is None or source is target:
        return value
    if target is Type.TEXT:
        return as_text(value, source)
    if isinstance(value, str):
        return _parse(value.strip(), target)
    if target is Type.BOOL:
        return value != 0
    if target is Type.DECIMAL:
        return Fraction(value)
    number = int(value)
    if (source, target) == (Type.DATE, Type.TIMESTAMP):
        return number * DAY
    if source is Type.TIMESTAMP and target.temporal:
        return number // DAY if target is Type.DATE else number % DAY
    return number


def like_pieces(pattern: str) -> list[tuple[str, bool]]:
    """Each character of a LIKE pattern, and whether it is a wildcard."""
    return [(piece[-1], piece in ("%", "_")) for piece in re.findall(r"\\.|.", pattern, re.DOTALL)]


def _like(text: str, pattern: str) -> bool:
    reached = {0}  # Positions in the text; a regular expression could backtrack without end.
    for character, wild in like_pieces(pattern):
        if wild and character == "%":
            reached = set(range(min(reached, default=len(text) + 1), len(text) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(text) and (wild or text[at] == character)}
    return len(text) in reached


def _parse(text: str, target: Type) -> Value:
    if target is Type.BOOL:
        return _TRUTHS.get(text.lower())
    with suppress(ValueError):
        if target in _NUMERALS:
            return cast(Fraction(text), Type.DECIMAL, target) if re.fullmatch(_NUMERALS[target], text) else None
        moment = (
            datetime.combine(EPOCH, time.fromisoformat(text)) if target is Type.TIME else datetime.fromisoformat(text)
        )
        if moment.tzinfo:
            moment = moment.astimezone(UTC).replace(tzinfo=None)
        return cast((moment - EPOCH) // timedelta(milliseconds=1), Type.TIMESTAMP, target)
    return None


def _quotient(dividend: int | Fraction, divisor: int | Fraction) -> int:
    return int(Fraction(dividend) / divisor) if divisor else 0


def _civil(days: int) -> tuple[int, int, int]:
    cycles, rest = divmod(days, _CYCLE)
    day = EPOCH + timedelta(days=rest)
    return day.year + 400 * cycles, day.month, day.day


def _add_months(days: int, months: int) -> int:
    year, month, day = _civil(days)
    year, month = divmod(year * 12 + month - 1 + months, 12)
    cycles, year = divmod(year - EPOCH.year, 400)
    year += EPOCH.year
    moved = date(year, month + 1, min(day, calendar.monthrange(year, month + 1)[1]))
    return (moved - EPOCH.date()).days + cycles * _CYCLE


def _java_hash(text: str) -> int:
    unbounded = reduce(lambda total, letter: 31 * total + ord(letter), text, 0)
    return (unbounded + 2**31) % 2**32 - 2**31


def _json_at(text: str, path: str) -> tuple[int, str]:
    """What `Op.JSON_KIND` and `Op.JSON_VALUE` give."""
    try:
        node = json.loads(text, parse_int=str, parse_float=str)
        if not isinstance(node, dict | list):
            return 0, ""
        for step in path.split("/")[:-1]:
            node = node[int(step)] if isinstance(node, list) else {**node}[step]
    except (ValueError, LookupError, TypeError):
        return 0, ""
    match node:
        case None:
            return 1, ""
        case list():
            return 2, str(len(node))
        case dict():
            return 2, ""
        case _:
            return 2, json.dumps(node) if isinstance(node, bool) else node


_STRICT: Mapping[Op, Callable[..., Any]] = {
    Op.NOT: operator.not_,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.GT: operator.gt,
    Op.GE: operator.ge,
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.DIVIDE: lambda dividend, divisor: Fraction(dividend) / divisor if divisor else Fraction(0),
    Op.QUOTIENT: _quotient,
    Op.REMAINDER: lambda dividend, divisor: dividend - divisor * _quotient(dividend, divisor),
    Op.FLOOR: math.floor,
    Op.BIT_AND: operator.and_,
    Op.BIT_OR: operator.or_,
    Op.BIT_XOR: operator.xor,
    Op.CONCAT: lambda *parts: "".join(parts),
    Op.LENGTH: len,
    Op.HASH: _java_hash,
    Op.JSON_QUOTE: json.dumps,
    Op.JSON_KIND: lambda text, path: _json_at(text, path)[0],
    Op.JSON_VALUE: lambda text, path: _json_at(text, path)[1],
    Op.UPPER: str.upper,
    Op.LOWER: str.lower,
    Op.TRIM: lambda text: text.strip(" "),
    Op.SUBSTRING: lambda text, start, end: text[max(start, 0) : max(end, 0)],
    Op.INDEX_OF: str.find,
    Op.REPLACE: str.replace,
    Op.LIKE: _like,
    Op.YEAR: lambda days: _civil(days)[0],
    Op.MONTH: lambda days: _civil(days)[1],
    Op.DAY_OF_MONTH: lambda days: _civil(days)[2],
    Op.ADD_MONTHS: _add_months,
}
