"""Java's operators and conversions on scalars that are known not to be null."""

from collections.abc import Sequence
from fractions import Fraction

from invcheck_ir.build import const
from invcheck_ir.expr import Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.index.classes import Kind
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state import loops
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    BOXES,
    PRIMITIVES,
    SCALARS,
    WIDENING,
    Scalar,
    boolean,
    integer,
    string,
)

COMPARISONS = {"==": Op.EQ, "!=": Op.NE, "<": Op.LT, "<=": Op.LE, ">": Op.GT, ">=": Op.GE}
_ARITHMETIC = {"+": Op.ADD, "-": Op.SUB, "*": Op.MUL, "%": Op.REMAINDER, "&": Op.BIT_AND, "|": Op.BIT_OR}


def convert(m: Machine, value: Scalar, kind: str) -> Scalar:
    """A primitive conversion, or one between scalar classes that hold the same thing."""
    if (value.primitive == "char") != (kind in ("char", "Character")) and Type.INT in (value.term.type, SCALARS[kind]):
        return _char_code(m, value, kind)
    if value.primitive == "char" and SCALARS[kind] is Type.DECIMAL:
        value = _char_code(m, value, "int")
    return Scalar(m.terms.cast(value.term, SCALARS[kind]), kind, value.null)


def _char_code(m: Machine, value: Scalar, kind: str) -> Scalar:
    if cases := m.cases(value.term):
        codes = [(when, integer(ord(c)) if isinstance(c, str) else string(chr(c % 65536))) for when, c in cases]
        merged = m.merge(codes)
        assert isinstance(merged, Scalar)
        return Scalar(merged.term, kind, value.null)
    m.note("unknown-value", "a character's code may have any value", "a violation may rest on a value it never has")
    return Scalar(m.choose(SCALARS[kind], Origin.UNKNOWN, "a character's code"), kind, value.null)


def promoted(*operands: Scalar) -> str:
    return max(("int", *(each.primitive for each in operands if each.primitive in WIDENING)), key=WIDENING.index)


def unary(m: Machine, operator: str, operand: Scalar) -> Scalar:
    if operator == "!":
        return boolean(m.terms.not_(operand.term))
    return binary(m, "+" if operator == "+" else "-", integer(-1 if operator == "~" else 0), operand)


def binary(m: Machine, operator: str, left: Scalar, right: Scalar) -> Scalar:
    terms = m.terms
    if left.term.type is Type.BOOL:
        first, second = terms.truth(left.term), terms.truth(right.term)
        if operator in ("&", "|"):
            return boolean(terms.and_(first, second) if operator == "&" else terms.or_(first, second))
        return boolean(terms.apply(Op.EQ if operator == "==" else Op.NE, first, second))
    if operator in COMPARISONS and left.primitive == right.primitive == "char":
        measure_distance(m, left.term, right.term)
        return boolean(terms.apply(COMPARISONS[operator], left.term, right.term))
    shifts = operator in ("<<", ">>", ">>>")
    kind = promoted(left) if shifts else promoted(left, right)
    first, second = convert(m, left, kind).term, convert(m, right, kind).term
    if operator in COMPARISONS:
        measure_distance(m, first, second)
        return boolean(terms.apply(COMPARISONS[operator], first, second))
    if shifts:
        return Scalar(_shift(m, operator, first, second, 64 if kind == "long" else 32), kind)
    if operator in ("/", "%"):
        _check_divisor(m, second)
    if operator == "/":
        return Scalar(terms.apply(Op.QUOTIENT if first.type is Type.INT else Op.DIVIDE, first, second), kind)
    return Scalar(terms.apply(_ARITHMETIC.get(operator, Op.BIT_XOR), first, second), kind)


def sign_of_difference(m: Machine, left: Expr, right: Expr) -> Expr:
    terms = m.terms
    measure_distance(m, left, right)
    if left.type is Type.BOOL:
        left, right = terms.if_(terms.truth(left), ONE, ZERO), terms.if_(terms.truth(right), ONE, ZERO)
    return terms.if_(terms.apply(Op.LT, left, right), const(-1), terms.if_(terms.apply(Op.EQ, left, right), ZERO, ONE))


def _check_divisor(m: Machine, divisor: Expr) -> None:
    zero = m.terms.apply(Op.EQ, divisor, ZERO)
    if divisor.type is Type.INT:
        m.fail("ArithmeticException", zero)
    elif m.terms.possible(m.guard, zero):
        m.assume(m.terms.not_(zero))
        hint = "runs that compute an infinity or NaN are left out"
        m.note("finite-numbers", "this floating-point divisor is not zero", hint)


def _shift(m: Machine, operator: str, value: Expr, distance: Expr, bits: int) -> Expr:
    terms = m.terms
    cases = m.cases(distance)
    if cases is None:
        masked = terms.apply(Op.SUB, distance, terms.apply(Op.MUL, floor_divide(m, distance, const(bits)), const(bits)))
        cases = [(terms.apply(Op.EQ, masked, const(each)), each) for each in range(bits)]
    result: Expr = value
    for when, each in cases:
        factor, shifted = const(1 << each % bits), value
        if operator == ">>>" and each % bits:
            shifted = terms.if_(terms.apply(Op.LT, value, ZERO), terms.apply(Op.ADD, value, const(1 << bits)), value)
        shifted = terms.apply(Op.MUL, shifted, factor) if operator == "<<" else floor_divide(m, shifted, factor)
        result = terms.if_(when, shifted, result)
    return result


def floor_divide(m: Machine, dividend: Expr, divisor: Expr) -> Expr:
    return m.terms.apply(Op.FLOOR, m.terms.apply(Op.DIVIDE, dividend, divisor))


def measure_distance(m: Machine, left: Expr, right: Expr) -> None:
    """A loop that compares a counter with a known limit has a known count."""
    if m.progress is None:
        return
    sides = [m.terms.values(side, m.guard) or () for side in (left, right)]
    if not all(sides) and (distance := m.terms.distance(left, right)) is not None:
        sides = [[distance], [0]]
    codes = ([ord(each[0]) if isinstance(each, str) and each else each for each in side] for side in sides)
    lefts, rights = ([each for each in side if isinstance(each, int | Fraction)] for side in codes)
    if lefts and rights:
        rising, falling = max(rights) - min(lefts), max(lefts) - min(rights)
        loops.measure(m, (m.span, True), rising)
        loops.measure(m, (m.span, False), falling)


def scalar_text(m: Machine, value: Scalar) -> Expr:
    """What `toString` gives."""
    terms, term = m.terms, value.term
    text = terms.cast(term, Type.TEXT)
    if value.primitive in ("float", "double"):
        whole = terms.apply(Op.EQ, terms.apply(Op.FLOOR, term), term)
        return terms.apply(Op.CONCAT, text, terms.if_(whole, const(".0"), const("")))
    return text


def common_primitive(kinds: Sequence[Kind | None]) -> str | None:
    """The primitive type that both arms of `?:` are converted to, if they are."""
    names = [PRIMITIVES.get(kind, kind) for kind in kinds if isinstance(kind, str)]
    if len(names) < 2 or kinds[0] == kinds[1] or not all(name in BOXES for name in names):
        return None
    if names[0] == names[1]:
        return names[0]
    return None if "boolean" in names or "char" in names else max(names, key=WIDENING.index)
