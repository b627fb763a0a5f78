"""Integer expressions, compiled to functions of a state.

Each term also knows the range of its value. That folds constants, and tells how far a clock must be followed when it is
compared with a variable.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from invcheck_ir.source import Span
from invcheck_timed.model import mistake

Values = Sequence[int]  # A discrete state: the value of each variable, and the location of each process.
LARGEST = 2**31 - 1


@dataclass(frozen=True)
class Term:
    evaluate: Callable[[Values], int]
    low: int
    high: int
    constant: bool = False
    parameters: frozenset[str] = frozenset()  # The named constants and parameters that its value is made of.


def constant(value: int, parameters: frozenset[str] = frozenset()) -> Term:
    return Term(lambda _: value, value, value, True, parameters)


def _quotient(left: int, right: int) -> int:
    """Divide as C does, towards zero."""
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


COMPARISONS: dict[str, Callable[[int, int], int]] = {
    "<": operator.lt, "<=": operator.le, "==": operator.eq, "!=": operator.ne, ">=": operator.ge, ">": operator.gt,
}  # fmt: skip
# These take their least and greatest values at the ends of their operands' ranges.
_MONOTONE: dict[str, Callable[[int, int], int]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "<?": min, ">?": max,
}  # fmt: skip
_OTHERS: dict[str, Callable[[int, int], int]] = {
    "/": _quotient,
    "%": lambda left, right: left - right * _quotient(left, right),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<<": lambda left, right: left << min(right, 32),
    ">>": operator.rshift,
}


def apply(symbol: str, operands: Sequence[Term], span: Span) -> Term:
    """Return the term for an operator on its operands."""
    if symbol == "imply":
        return apply("||", [apply("!", operands[:1], span), operands[1]], span)
    if symbol == "!":
        return apply("==", [operands[0], constant(0)], span)
    if symbol in ("&&", "||"):
        return _junction(symbol == "&&", operands)
    if symbol == "?":
        return choice(apply("!", operands[:1], span), operands[1:])
    left, right = operands
    term = _comparison(symbol, left, right) if symbol in COMPARISONS else _arithmetic(symbol, left, right, span)
    divides_by_zero = symbol in ("/", "%") and right.low == 0  # That is an error only in a run that gets to it.
    if left.constant and right.constant and not divides_by_zero:
        return constant(int(term.evaluate(())), term.parameters)
    return term


def choice(index: Term, options: Sequence[Term]) -> Term:
    """Return the term that evaluates the option at an index, which must be in range."""
    if index.constant:
        return options[index.low]
    return Term(
        lambda values: options[index.evaluate(values)].evaluate(values),
        min(option.low for option in options),
        max(option.high for option in options),
        parameters=frozenset().union(*(option.parameters for option in options)),
    )


def within(term: Term, low: int, high: int, what: str, span: Span) -> Term:
    """Return the term, checked against a range. As in UPPAAL, a run that leaves the range makes the model wrong."""
    if low <= term.low and term.high <= high:
        return term

    def evaluate(values: Values) -> int:
        value = term.evaluate(values)
        if not low <= value <= high:
            hint = "widen the range, or guard the transition"
            raise mistake(span, f"{what} would be {value}, outside {low} to {high}", hint)
        return value

    return Term(evaluate, min(max(low, term.low), high), max(min(high, term.high), low), parameters=term.parameters)


def _junction(conjunction: bool, operands: Sequence[Term]) -> Term:
    needed = [operand for operand in operands if not operand.constant or bool(operand.low) != conjunction]
    if not needed or needed[0].constant:
        return constant(int(conjunction != bool(needed)))
    tests, combine = [operand.evaluate for operand in needed], all if conjunction else any
    return Term(lambda values: combine(test(values) for test in tests), 0, 1)


def _comparison(symbol: str, left: Term, right: Term) -> Term:
    compare, first, second = COMPARISONS[symbol], left.evaluate, right.evaluate
    return Term(lambda values: compare(first(values), second(values)), 0, 1)


def _arithmetic(symbol: str, left: Term, right: Term, span: Span) -> Term:
    function = _MONOTONE.get(symbol) or _OTHERS[symbol]

    def evaluate(values: Values) -> int:
        operands = left.evaluate(values), right.evaluate(values)
        try:
            return function(*operands)
        except (ZeroDivisionError, ValueError):
            raise mistake(span, f"{operands[0]} {symbol} {operands[1]} has no value", "guard it") from None

    if symbol in _MONOTONE:
        ends = [function(a, b) for a in (left.low, left.high) for b in (right.low, right.high)]
    else:
        size = max(abs(left.low), abs(left.high))
        if symbol not in ("/", "%", ">>"):
            size = 2 * max(size, abs(right.low), abs(right.high)) << (min(max(right.high, 0), 32) * (symbol == "<<"))
        ends = [-size, size]
    term = Term(evaluate, min(ends), max(ends), parameters=left.parameters | right.parameters)
    return within(term, -LARGEST - 1, LARGEST, f"the result of {symbol}", span)
