"""Boxed numbers, `Math`, `BigDecimal`, and random values."""

import re
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.interpreter import java, operators
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    PRIMITIVES,
    SCALARS,
    Object,
    Scalar,
    Unknown,
    Value,
    boolean,
    integer,
    string,
)
from invcheck_java.syntax.tree import TypeName

MODELS = Models()
_BOXED = "Byte Short Integer Long Float Double"
_BIG = "BigDecimal BigInteger"
MODELS.extends("Number", f"{_BOXED} {_BIG}")
MODELS.extends("Comparable", "Number Boolean UUID")
MODELS.extends("Object", "Math Random")
MODELS.extends("Random", "SecureRandom ThreadLocalRandom SplittableRandom")
MODELS.extends("Enum", "RoundingMode MathContext")

_MODES = ("UP", "DOWN", "CEILING", "FLOOR", "HALF_UP", "HALF_DOWN", "HALF_EVEN", "UNNECESSARY")
_HALF = const(Fraction(1, 2))
for _box, _bits in (("Byte", 7), ("Short", 15), ("Integer", 31), ("Long", 63)):
    MODELS.constants[_box, "MAX_VALUE"] = integer((1 << _bits) - 1, PRIMITIVES[_box])
    MODELS.constants[_box, "MIN_VALUE"] = integer(-(1 << _bits), PRIMITIVES[_box])
for _name, _number in {"ZERO": 0, "ONE": 1, "TWO": 2, "TEN": 10}.items():
    MODELS.constants["BigDecimal", _name] = Scalar(const(Fraction(_number)), "BigDecimal", scale=0)
    MODELS.constants["BigInteger", _name] = integer(_number, "BigInteger")
MODELS.constants |= {("BigDecimal", f"ROUND_{mode}"): integer(code) for code, mode in enumerate(_MODES)}
MODELS.constants |= {("Boolean", str(truth).upper()): Scalar(const(truth), "Boolean") for truth in (True, False)}
MODELS.constants["Double", "MAX_VALUE"] = Scalar(const(Fraction((1 << 1024) - (1 << 971))), "double")


def _argument(call: Call, index: int) -> Scalar:
    return call.scalar(index, "double" if isinstance(call[index], Unknown) else None)


@MODELS.static(
    f"{_BOXED} {_BIG}", "valueOf/1 new/1 parseByte/1 parseShort/1 parseInt/1 parseLong/1 parseFloat parseDouble"
)
def _make(call: Call) -> Value:
    m, kind = call.m, str(call.kind)
    if kind in ("Byte", "Short", "Integer", "Long"):
        m.fail("NumberFormatException", m.terms.and_(m.is_null(call[0]), const(call.name.startswith("parse"))))
    source = call.scalar(0, kind if isinstance(call[0], Unknown) else None)
    result = operators.convert(m, source, PRIMITIVES[kind] if call.name.startswith("parse") else kind)
    if source.kind == "String":
        m.fail("NumberFormatException", m.terms.apply(Op.IS_NULL, result.term))
    return replace(result, scale=_scale_of(source)) if kind == "BigDecimal" else result


def _scale_of(source: Scalar) -> int | None:
    if source.term.type is Type.INT:
        return 0
    spelled = re.fullmatch(r"[-+]?\d*\.?(\d*)", source.constant) if isinstance(source.constant, str) else None
    return len(spelled[1]) if spelled else None


@MODELS.static("BigDecimal", "valueOf/2")
def _unscaled(call: Call) -> Value:
    scale = call.constant(1)
    return Scalar(call.terms.apply(Op.MUL, call.number(0), const(Fraction(10) ** -scale)), "BigDecimal", scale=scale)


@MODELS.static("Boolean", "valueOf parseBoolean")
def _make_boolean(call: Call) -> Value:
    if isinstance(call[0], Scalar) and call[0].primitive:
        return Scalar(java.as_condition(call.m, call[0]), "Boolean")
    return boolean(call.terms.apply(Op.EQ, call.terms.apply(Op.LOWER, java.text_of(call.m, call[0])), const("true")))


@MODELS.method("Number Boolean", " ".join(f"{name}Value" for name in PRIMITIVES.values()))
def _unbox(call: Call, number: Scalar) -> Value:
    return operators.convert(call.m, number, call.name.removesuffix("Value"))


@MODELS.method(_BIG, "intValueExact longValueExact toBigIntegerExact toBigInteger")
def _whole(call: Call, number: Scalar) -> Value:
    whole = call.terms.cast(number.term, Type.INT)
    if call.name.endswith("Exact"):
        call.m.fail("ArithmeticException", call.terms.apply(Op.NE, whole, number.term))
    return Scalar(whole, "BigInteger" if call.name.startswith("to") else call.name.removesuffix("ValueExact"))


@MODELS.static(f"{_BOXED} Boolean Character", "toString/1")
def _text(call: Call) -> Value:
    return string(call.text(0))


@MODELS.method("BigDecimal", "toPlainString")
def _plain_text(call: Call, number: Scalar) -> Value:
    return string(java.text_of(call.m, number))


@MODELS.static(f"{_BOXED} Boolean Character", "compare")
def _compare(call: Call) -> Value:
    kind = PRIMITIVES[str(call.kind)]
    return integer(operators.sign_of_difference(call.m, call.scalar(0, kind).term, call.scalar(1, kind).term))


_OPERATORS = {"sum": "+", "addExact": "+", "subtractExact": "-", "multiplyExact": "*"}


@MODELS.static(f"{_BOXED} Math", " ".join(_OPERATORS))
def _operate(call: Call) -> Value:
    return operators.binary(call.m, _OPERATORS[call.name], _argument(call, 0), _argument(call, 1))


def extreme(m: Machine, name: str, first: Expr, second: Expr) -> Expr:
    return m.terms.if_(m.terms.apply(Op.LE if name == "min" else Op.GE, first, second), first, second)


@MODELS.static(f"{_BOXED} Math", "min max clamp")
def _extreme(call: Call) -> Value:
    operands = [_argument(call, index) for index in range(len(call.arguments))]
    kind = operators.promoted(*operands[-2:])
    first, *rest = (operators.convert(call.m, each, kind).term for each in operands)
    if call.name == "clamp":
        call.m.fail("IllegalArgumentException", call.terms.apply(Op.GT, *rest))
        return Scalar(extreme(call.m, "min", extreme(call.m, "max", first, rest[0]), rest[1]), kind)
    return Scalar(extreme(call.m, call.name, first, rest[0]), kind)


def _negated(m: Machine, term: Expr) -> Expr:
    return m.terms.apply(Op.SUB, ZERO, term)


def _absolute(m: Machine, term: Expr) -> Expr:
    return m.terms.if_(m.terms.apply(Op.LT, term, ZERO), _negated(m, term), term)


def _sign(m: Machine, term: Expr) -> Expr:
    return operators.sign_of_difference(m, term, ZERO)


def rounded(m: Machine, term: Expr, mode: str) -> Expr:
    """The whole number that a `RoundingMode` gives. The solver stalls on formulas that compare the fraction."""
    terms, shift = m.terms, _HALF if mode.startswith("HALF_") else ZERO
    floor = terms.apply(Op.FLOOR, terms.apply(Op.ADD, term, shift))
    ceiling = _negated(m, terms.apply(Op.FLOOR, terms.apply(Op.SUB, shift, term)))
    if mode == "UNNECESSARY":
        m.fail("ArithmeticException", terms.apply(Op.NE, floor, ceiling))
    negative = terms.apply(Op.LT, term, ZERO)
    # Shifted by a half, the two differ only at a tie, where the floor is the greater.
    takes_ceiling = {
        "CEILING": TRUE,
        "UP": terms.not_(negative),
        "DOWN": negative,
        "HALF_UP": negative,
        "HALF_DOWN": terms.not_(negative),
        "HALF_EVEN": terms.apply(Op.NE, terms.apply(Op.REMAINDER, floor, const(2)), ZERO),
    }
    return terms.if_(takes_ceiling.get(mode, FALSE), ceiling, floor)


_UNARY: dict[str, Callable[[Machine, Expr], Expr]] = {
    "abs": _absolute,
    "negate": _negated,
    "negateExact": _negated,
    "signum": _sign,
    "floor": lambda m, term: rounded(m, term, "FLOOR"),
    "ceil": lambda m, term: rounded(m, term, "CEILING"),
    "rint": lambda m, term: rounded(m, term, "HALF_EVEN"),
    "round": lambda m, term: m.terms.apply(Op.FLOOR, m.terms.apply(Op.ADD, term, _HALF)),
    "toIntExact": lambda m, term: term,
    "incrementExact": lambda m, term: m.terms.apply(Op.ADD, term, ONE),
    "decrementExact": lambda m, term: m.terms.apply(Op.SUB, term, ONE),
}


@MODELS.static("Math Integer Long", " ".join(f"{name}/1" for name in _UNARY))
def _unary(call: Call) -> Value:
    operand = _argument(call, 0)
    kinds = {"round": "long", "toIntExact": "int", "floor": "double", "ceil": "double", "rint": "double"}
    kind = kinds.get(call.name, operators.promoted(operand)) if call.kind == "Math" else "int"
    return Scalar(call.terms.cast(_UNARY[call.name](call.m, operand.term), SCALARS[kind]), kind)


@MODELS.static("Double Float", "isNaN isInfinite isFinite")
def _is_finite(call: Call) -> Value:
    return boolean(const(call.name == "isFinite"))


@MODELS.static("Math", "floorDiv floorMod ceilDiv")
def _floor_divide(call: Call) -> Value:
    terms, dividend, divisor = call.terms, call.number(0), call.number(1)
    call.m.fail("ArithmeticException", terms.apply(Op.EQ, divisor, ZERO))
    result = rounded(call.m, terms.apply(Op.DIVIDE, dividend, divisor), "CEILING" if "ceil" in call.name else "FLOOR")
    if call.name == "floorMod":
        result = terms.apply(Op.SUB, dividend, terms.apply(Op.MUL, result, divisor))
    return Scalar(result, operators.promoted(call.scalar(0), call.scalar(1)))


def _power(call: Call, base: Expr, exponent: int | Fraction) -> Expr:
    if exponent.denominator != 1 or not 0 <= exponent <= 64:
        raise UnmodelledError
    result = call.terms.cast(ONE, base.type)
    for _ in range(int(exponent)):
        result = call.terms.apply(Op.MUL, result, base)
    return result


@MODELS.static("Math", "pow")
def _math_power(call: Call) -> Value:
    return Scalar(_power(call, call.scalar(0, "double").term, call.constant(1)), "double")


@MODELS.method(_BIG, "pow/1")
def _big_power(call: Call, number: Scalar) -> Value:
    return Scalar(_power(call, number.term, call.constant(0)), number.kind)


_BIG_OPERATORS = {"add": Op.ADD, "subtract": Op.SUB, "multiply": Op.MUL, "remainder": Op.REMAINDER}


@MODELS.method(_BIG, "add subtract multiply remainder/1 min max")
def _big_binary(call: Call, number: Scalar) -> Value:
    operand = call.scalar(0, number.kind)
    other, scales = operand.term, [each.scale for each in (number, operand) if each.scale is not None]
    if call.arguments[1:]:
        _assume_precise(call)
    if call.name == "remainder":
        call.m.fail("ArithmeticException", call.terms.apply(Op.EQ, other, ZERO))
    if call.name in _BIG_OPERATORS:
        scale = (sum if call.name == "multiply" else max)(scales) if scales[1:] and call.name != "remainder" else None
        return Scalar(call.terms.apply(_BIG_OPERATORS[call.name], number.term, other), number.kind, scale=scale)
    return Scalar(extreme(call.m, call.name, number.term, other), number.kind)


@MODELS.method(_BIG, "abs/0 negate/0 signum stripTrailingZeros plus/0")
def _big_unary(call: Call, number: Scalar) -> Value:
    result = _UNARY[call.name](call.m, number.term) if call.name in _UNARY else number.term
    if call.name == "signum":
        return integer(result)
    return Scalar(result, number.kind, scale=None if call.name == "stripTrailingZeros" else number.scale)


def _assume_precise(call: Call) -> None:
    context = call[-1]
    if not isinstance(context, Scalar) or context.constant not in ("DECIMAL64", "DECIMAL128", "UNLIMITED"):
        raise UnmodelledError
    call.m.note("exact-arithmetic", "this result is taken to fit the precision of its MathContext", "use setScale")


@MODELS.method("BigDecimal", "scale unscaledValue")
def _scale(call: Call, number: Scalar) -> Value:
    if number.scale is None:
        raise UnmodelledError
    if call.name == "scale":
        return integer(number.scale)
    digits = call.terms.apply(Op.MUL, number.term, const(Fraction(10) ** number.scale))
    return integer(call.terms.cast(digits, Type.INT), "BigInteger")


@MODELS.method(_BIG, "divideAndRemainder/1")
def _divide_with_remainder(call: Call, number: Scalar) -> Value:
    names = "divide" if number.kind == "BigInteger" else "divideToIntegralValue", "remainder"
    return Array.of(
        call.m, TypeName(str(number.kind)), None, [java.invoke(call.m, number, each, call[0]) for each in names]
    )


@MODELS.method("BigDecimal", "movePointLeft movePointRight scaleByPowerOfTen")
def _move_point(call: Call, number: Scalar) -> Value:
    places = -call.constant(0) if call.name == "movePointLeft" else call.constant(0)
    return Scalar(call.terms.apply(Op.MUL, number.term, const(Fraction(10) ** places)), number.kind)


def _scaled(call: Call, term: Expr, scale: int, mode: str | int) -> Scalar:
    factor = const(Fraction(10) ** scale)
    whole = rounded(call.m, call.terms.apply(Op.MUL, term, factor), _MODES[mode] if isinstance(mode, int) else mode)
    return Scalar(call.terms.apply(Op.DIVIDE, whole, factor), "BigDecimal", scale=scale)


@MODELS.method("BigDecimal", "setScale")
def _set_scale(call: Call, number: Scalar) -> Value:
    scale = call.constant(0)
    if number.scale is not None and number.scale <= scale:
        return replace(number, scale=scale)
    return _scaled(call, number.term, scale, call.constant(1) if call.arguments[1:] else "UNNECESSARY")


@MODELS.method(_BIG, "divide divideToIntegralValue/1")
def _divide(call: Call, number: Scalar) -> Value:
    terms, divisor = call.terms, call.scalar(0, number.kind).term
    call.m.fail("ArithmeticException", terms.apply(Op.EQ, divisor, ZERO))
    if number.kind == "BigInteger" or call.name != "divide":
        return Scalar(terms.cast(terms.apply(Op.QUOTIENT, number.term, divisor), number.term.type), number.kind)
    quotient = terms.apply(Op.DIVIDE, number.term, divisor)
    if call.arguments[1:] and call.scalar(-1).kind in ("RoundingMode", "int"):
        scale = call.constant(1) if call.arguments[2:] else number.scale
        if scale is None:
            raise UnmodelledError
        return _scaled(call, quotient, scale, call.constant(-1))
    if call.arguments[1:]:
        _assume_precise(call)
    call.m.note("exact-division", "this quotient is taken to have an exact decimal form", "give a scale and a mode")
    return Scalar(quotient, number.kind)


class _Random(Object):
    kind = "Random"


@MODELS.provider("Random SecureRandom RandomGenerator")
def _provide_random(m: Machine) -> Value:
    return _Random()


@MODELS.static("Random SecureRandom ThreadLocalRandom SplittableRandom", "new current getInstanceStrong")
@MODELS.static("RandomGenerator", "getDefault")
def _new_random(call: Call) -> Value:
    return _Random()


@MODELS.method("Random", "nextInt nextLong nextDouble nextFloat nextBoolean")
def _next(call: Call, generator: Value) -> Value:
    m, kind = call.m, call.name.removeprefix("next").lower().replace("random", "double")
    bounds = [call.scalar(index, kind).term for index in range(len(call.arguments))]
    if not bounds and SCALARS[kind] is Type.DECIMAL:
        bounds = [ONE]
    if bounds:
        lowest, limit = [ZERO, *bounds][-2:]
        m.fail("IllegalArgumentException", m.terms.apply(Op.GE, lowest, limit))
    shown = ", ".join(str(each.constant or "...") if isinstance(each, Scalar) else "..." for each in call.arguments)
    value = m.choose(
        SCALARS[kind], Origin.RANDOM, f"{'Math' if call.kind == 'Math' else 'random'}.{call.name}({shown})"
    )
    if bounds:
        m.assume(m.terms.and_(m.terms.apply(Op.GE, value, lowest), m.terms.apply(Op.LT, value, limit)))
    return Scalar(value, kind)


@MODELS.method("Random", "nextBytes")
def _next_bytes(call: Call, generator: Value) -> None:
    def fill(array: Array) -> None:
        for index in range(java.size_bound(call.m, array.length, "this array")):
            array.set(call.m, const(index), Scalar(call.m.choose(Type.INT, Origin.RANDOM, "a random byte"), "byte"))

    call.m.each_of(java.require(call.m, call[0]), Array, fill)


@MODELS.static("Math", "random")
def _math_random(call: Call) -> Value:
    return _next(call, _Random())


@MODELS.static("UUID", "randomUUID")
def _random_uuid(call: Call) -> Value:
    return Scalar(call.m.choose(Type.TEXT, Origin.FRESH, "UUID.randomUUID()"), "UUID")


@MODELS.static("UUID", "fromString")
def _parse_uuid(call: Call) -> Value:
    return Scalar(call.text(0), "UUID")
