"""Operators and functions on numbers and text, written with the IR's few operators."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial, reduce

from invcheck_ir.build import and_, apply, cast, const, if_, not_, null, or_
from invcheck_ir.expr import ColumnRef, Const, Expr, Op
from invcheck_ir.values import Type
from invcheck_sql.expressions.conversions import (
    ONE,
    ZERO,
    alike,
    as_condition,
    as_number,
    comparable,
    convert,
    failing_if,
)
from invcheck_sql.expressions.scope import Context
from invcheck_sql.syntax.errors import unsupported

_EMPTY = const("")
_MOST_DIGITS = 40


@dataclass(frozen=True)
class Function:
    build: Callable[..., Expr]  # Takes the context, then the arguments.
    takes: str  # A letter for each argument: n(umber), i(nteger), t(ext), c(ondition), d(ate), s(tamp) or a(ny).
    optional: int = 0  # How many of the last may be left out.
    repeats: bool = False  # The last may come any number of times.

    def accepts(self, count: int) -> bool:
        return count >= len(self.takes) - self.optional and (self.repeats or count <= len(self.takes))

    def call(self, context: Context, *arguments: Expr) -> Expr:
        letters = self.takes.ljust(len(arguments), self.takes[-1:] or " ")
        return self.build(context, *map(partial(_argument, context), letters, arguments))


def _argument(context: Context, letter: str, value: Expr) -> Expr:
    kinds = {"i": Type.INT, "t": Type.TEXT, "d": Type.DATE, "s": Type.TIMESTAMP}
    if letter in kinds:
        return convert(value, kinds[letter], context)
    return {"n": as_number, "c": as_condition}[letter](value, context) if letter != "a" else value


def plain(op: Op) -> Callable[..., Expr]:
    return lambda _, *operands: apply(op, *operands)


def compare(context: Context, op: Op, left: Expr, right: Expr) -> Expr:
    return apply(op, *collated(comparable((left, right), context), context))


def collated(values: Sequence[Expr], context: Context) -> Sequence[Expr]:
    """The values in lower case, if a column among them ignores case and none minds it.

    A literal is compared exactly. Otherwise a row could hold 'paid', which SQL would take for 'PAID' and Java not.
    """
    blind = [context.collations[each] for each in values if isinstance(each, ColumnRef) and each in context.collations]
    if blind and all(blind) and not any(isinstance(each, Const) for each in values):
        return [apply(Op.LOWER, each) for each in values]
    return values


def negate(number: Expr) -> Expr:
    return apply(Op.SUB, ZERO, number)


def divide(context: Context, dividend: Expr, divisor: Expr, op: Op | None = None) -> Expr:
    """`/` as the dialect means it, or else the given kind of division."""
    truncates = dividend.type is divisor.type is Type.INT and not context.mysql
    result = apply(op or (Op.QUOTIENT if truncates else Op.DIVIDE), dividend, divisor)
    if isinstance(divisor, Const) and divisor != ZERO and divisor.value != 0:
        return result
    # NULL divided by zero is NULL, not an error.
    by_zero = and_(apply(Op.EQ, divisor, ZERO), *([not_(apply(Op.IS_NULL, dividend))] if context.raises else []))
    return failing_if(by_zero, result, context)


def rounded(number: Expr, digits: Expr = ZERO, *, truncate: bool = False) -> Expr:
    """Halves go away from zero."""
    if not isinstance(digits, Const) or not isinstance(digits.value, int) or abs(digits.value) > _MOST_DIGITS:
        raise unsupported("rounding to a number of digits that is not a small constant")
    if number.type is Type.INT and digits.value >= 0:
        return number
    unit = const(Fraction(10) ** -digits.value)
    half = const(Fraction(10) ** -digits.value / 2)
    nudged = number if truncate else apply(Op.ADD, number, if_(apply(Op.LT, number, ZERO), negate(half), half))
    units = apply(Op.QUOTIENT, nudged, unit)
    return cast(apply(Op.MUL, units, unit) if digits.value else units, number.type)


def like(context: Context, text: Expr, pattern: Expr, *, blind: bool) -> Expr:
    operands = [convert(each, Type.TEXT, context) for each in (text, pattern)]
    return apply(Op.LIKE, *(apply(Op.LOWER, each) if blind else each for each in operands))


def choose(context: Context, condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    return if_(condition, *alike((then, otherwise), context))


def _unless_null(values: tuple[Expr, ...], result: Expr) -> Expr:
    return if_(or_(*(apply(Op.IS_NULL, each) for each in values)), null(result.type), result)


def _coalesce(context: Context, *values: Expr) -> Expr:
    return apply(Op.COALESCE, *alike(values, context)) if len(values) > 1 else values[0]


def _nullif(context: Context, value: Expr, other: Expr) -> Expr:
    return if_(compare(context, Op.EQ, value, other), null(value.type), value)


def _field(context: Context, value: Expr, *candidates: Expr) -> Expr:
    """The place of the first candidate that equals the value, counted from 1, or else 0."""
    place: Expr = ZERO
    for number, candidate in reversed(list(enumerate(candidates, 1))):
        place = if_(compare(context, Op.EQ, value, candidate), const(number), place)
    return place


def _extreme(op: Op, context: Context, *arguments: Expr) -> Expr:
    """PostgreSQL passes over a NULL; elsewhere it makes the result NULL."""
    values = alike(arguments, context)
    result = values[-1]
    for index in reversed(range(len(values) - 1)):
        value = values[index]
        wins = (or_(apply(op, value, later), apply(Op.IS_NULL, later)) for later in values[index + 1 :])
        result = if_(and_(*wins), value, result)
    return result if context.postgres else _unless_null(tuple(values), result)


def _sign(_: Context, number: Expr) -> Expr:
    sign = if_(apply(Op.LT, number, ZERO), const(-1), cast(apply(Op.GT, number, ZERO), Type.INT))
    return cast(sign, number.type)


def _power(_: Context, base: Expr, exponent: Expr) -> Expr:
    if not isinstance(exponent, Const) or not isinstance(exponent.value, int) or not 0 < exponent.value <= 8:
        raise unsupported("POWER with an exponent that is not a constant from 1 to 8")
    return cast(reduce(partial(apply, Op.MUL), [base] * exponent.value), Type.DECIMAL)


def _concat(context: Context, *texts: Expr) -> Expr:
    """MySQL's gives NULL for a NULL; the others pass over it."""
    parts = [each if context.mysql else apply(Op.COALESCE, each, _EMPTY) for each in texts]
    return reduce(partial(apply, Op.CONCAT), parts)


def _concat_ws(_: Context, separator: Expr, *texts: Expr) -> Expr:
    parts = [apply(Op.COALESCE, apply(Op.CONCAT, separator, each), _EMPTY) for each in texts]
    joined = reduce(partial(apply, Op.CONCAT), parts)
    return apply(Op.SUBSTRING, joined, apply(Op.LENGTH, separator), apply(Op.LENGTH, joined))


def _substring(context: Context, text: Expr, position: Expr, length: Expr | None = None) -> Expr:
    size = apply(Op.LENGTH, text)
    start = apply(Op.SUB, position, ONE)
    if not context.postgres:  # Position 0 gives nothing, and those below it count from the end.
        from_end = apply(Op.ADD, size, position)
        start = if_(apply(Op.LE, position, ZERO), if_(apply(Op.LT, from_end, ZERO), size, from_end), start)
    if length is None:
        return apply(Op.SUBSTRING, text, start, size)
    result = apply(Op.SUBSTRING, text, start, apply(Op.ADD, start, length))
    return failing_if(apply(Op.LT, length, ZERO), result, context) if context.postgres else result


def _left(context: Context, text: Expr, length: Expr) -> Expr:
    from_end = apply(Op.ADD, apply(Op.LENGTH, text), length)
    end = if_(apply(Op.LT, length, ZERO), from_end, length) if context.postgres else length
    return apply(Op.SUBSTRING, text, ZERO, end)


def _right(context: Context, text: Expr, length: Expr) -> Expr:
    size = apply(Op.LENGTH, text)
    start = apply(Op.SUB, size, length)
    if context.postgres:
        start = if_(apply(Op.LT, length, ZERO), negate(length), start)
    return apply(Op.SUBSTRING, text, start, size)


def _position(_: Context, text: Expr, part: Expr) -> Expr:
    return apply(Op.ADD, apply(Op.INDEX_OF, text, part), ONE)


def _replace(_: Context, text: Expr, old: Expr, new: Expr) -> Expr:
    """SQL finds an empty text nowhere, where the IR finds it everywhere."""
    return apply(Op.REPLACE, text, old, if_(apply(Op.EQ, old, _EMPTY), apply(Op.SUBSTRING, new, ZERO, ZERO), new))


def named(functions: Mapping[str, Function]) -> dict[str, Function]:
    """Each function under each of its names."""
    return {name: function for names, function in functions.items() for name in names.split()}


FUNCTIONS = named(
    {
        "coalesce": Function(_coalesce, "a", repeats=True),
        "ifnull nvl": Function(_coalesce, "aa"),
        "nullif": Function(_nullif, "aa"),
        "field": Function(_field, "aa", repeats=True),
        "isnull": Function(plain(Op.IS_NULL), "a"),
        "if": Function(choose, "caa"),
        "greatest": Function(partial(_extreme, Op.GE), "a", repeats=True),
        "least": Function(partial(_extreme, Op.LE), "a", repeats=True),
        "abs": Function(lambda _, number: if_(apply(Op.LT, number, ZERO), negate(number), number), "n"),
        "sign": Function(_sign, "n"),
        "floor": Function(lambda _, number: cast(apply(Op.FLOOR, number), number.type), "n"),
        "ceil ceiling": Function(lambda _, number: cast(negate(apply(Op.FLOOR, negate(number))), number.type), "n"),
        "round": Function(lambda _, *arguments: rounded(*arguments), "ni", optional=1),
        "trunc truncate": Function(lambda _, *arguments: rounded(*arguments, truncate=True), "ni", optional=1),
        "mod": Function(partial(divide, op=Op.REMAINDER), "nn"),
        "div": Function(partial(divide, op=Op.QUOTIENT), "nn"),
        "power pow": Function(_power, "ni"),
        "concat": Function(_concat, "t", repeats=True),
        "concat_ws": Function(_concat_ws, "tt", repeats=True),
        "length char_length character_length": Function(plain(Op.LENGTH), "t"),
        "upper ucase": Function(plain(Op.UPPER), "t"),
        "lower lcase": Function(plain(Op.LOWER), "t"),
        "trim btrim": Function(plain(Op.TRIM), "t"),
        "substring substr mid": Function(_substring, "tii", optional=1),
        "left": Function(_left, "ti"),
        "right": Function(_right, "ti"),
        "strpos instr": Function(_position, "tt"),
        "locate": Function(lambda context, part, text: _position(context, text, part), "tt"),
        "replace": Function(_replace, "ttt"),
        "starts_with": Function(lambda _, text, part: apply(Op.EQ, apply(Op.INDEX_OF, text, part), ZERO), "tt"),
    }
)
