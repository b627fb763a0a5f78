"""Names, and the meaning of an expression among them.

A scope compiles expressions to terms. Clocks are no integers: they may only be compared, and each comparison becomes a
`ClockTest`. In a guard those are joined by `&&`; in a query they may stand anywhere.
"""

import difflib
import math
from collections import ChainMap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from operator import itemgetter
from typing import Literal, assert_never

from invcheck_ir.source import InputError, Span
from invcheck_timed.model import mistake, unsupported
from invcheck_timed.network import ClockTest, Condition
from invcheck_timed.syntax import Declaration, Expr, Name, Number, Operation, Quantified, Type
from invcheck_timed.terms import COMPARISONS, LARGEST, Term, apply, choice, constant, within

MOST_ELEMENTS = 10_000
_CLOCK_USE = "compare a clock, or the difference of two, with an integer: `x <= 5`"


@dataclass(frozen=True)
class Symbol:
    """What a name stands for. A single value is an array with no dimensions."""

    kind: Literal["constant", "variable", "clock", "channel", "location", "type"]
    elements: tuple[Term, ...] = ()  # The value of each, or the number of a clock or channel.
    dimensions: tuple[range, ...] = ()
    allowed: range = range(0)  # The values that a variable or type may take.
    first_slot: int = 0
    prefixes: frozenset[str] = frozenset()


@dataclass
class Observations:
    """What one query asks of a state besides its values, which take the slots before `first_slot`."""

    first_slot: int
    processes: dict[str, "Scope"]
    clock_tests: list[ClockTest] = field(default_factory=list)
    asks_deadlock: bool = False

    def deadlock(self) -> Term:
        self.asks_deadlock = True
        return Term(itemgetter(self.first_slot), 0, 1)

    def outcome(self, test: ClockTest) -> Term:
        self.clock_tests.append(test)
        return Term(itemgetter(self.first_slot + len(self.clock_tests)), 0, 1)


@dataclass(frozen=True)
class Scope:
    symbols: ChainMap[str, Symbol] = field(default_factory=ChainMap)
    observations: Observations | None = None  # Only a query has them.
    copies: int = 1  # How many times enclosing quantifiers repeat what is compiled here.

    def inner(self) -> "Scope":
        return replace(self, symbols=self.symbols.new_child())

    def define(self, name: str, symbol: Symbol, span: Span) -> None:
        if name in self.symbols.maps[0]:
            raise mistake(span, f"{name} is declared twice", "rename one of them")
        self.symbols[name] = symbol

    def lookup(self, name: Name) -> Symbol:
        if name.process is None:
            symbols = self.symbols.maps
        elif self.observations is None:
            raise unsupported(name.span, f"`{name.process}.{name.name}` outside a query")
        else:
            process = process_name(name.process, [self.constant(each) for each in name.process_arguments])
            if process not in self.observations.processes:
                raise unknown("process", process, list(self.observations.processes), name.span)
            symbols = self.observations.processes[process].symbols.maps[:1]
        for level in symbols:
            if name.name in level:
                return level[name.name]
        what = f"location or variable of {name.process}" if name.process else "declaration"
        raise unknown(what, name.name, [known for level in symbols for known in level], name.span)

    def offset(self, name: Name, symbol: Symbol) -> Term:
        """Return the position, among a symbol's elements, of the one that a name's indices select."""
        if len(name.indices) != len(symbol.dimensions):
            message = f"{name.name} has {len(symbol.dimensions)} dimensions, not {len(name.indices)}"
            raise mistake(name.span, message, "give one index for each dimension")
        offset = constant(0)
        for index, dimension in zip(name.indices, symbol.dimensions, strict=True):
            checked = within(self.term(index), dimension[0], dimension[-1], f"the index of {name.name}", name.span)
            row = apply("*", [offset, constant(len(dimension))], name.span)
            offset = apply("+", [row, apply("-", [checked, constant(dimension[0])], name.span)], name.span)
        return offset

    def element(self, name: Name) -> Term:
        symbol = self.lookup(name)
        return choice(self.offset(name, symbol), symbol.elements)

    def clock(self, name: Name) -> int:
        for index in name.indices:
            if not self.term(index).constant:
                raise unsupported(name.span, "a clock whose index is not constant")
        return self.element(name).evaluate(())

    def constant(self, expr: Expr) -> int:
        term = self.term(expr)
        if not term.constant:
            raise mistake(expr.span, "this has no constant value", "use numbers and `const` names here")
        return term.low

    def allowed(self, declared: Type) -> range:
        """Return the values of an integer type."""
        if declared.bounds:
            low, high = map(self.constant, declared.bounds)
            if low > high:
                raise mistake(declared.span, f"the range {low} to {high} is empty", "put the smaller bound first")
            return range(low, high + 1)
        if declared.name == "int":
            return range(-LARGEST - 1, LARGEST + 1) if "const" in declared.prefixes else range(-(2**15), 2**15)
        if declared.name == "bool":
            return range(2)
        if declared.name not in self.symbols or self.symbols[declared.name].kind != "type":
            types = [name for name, symbol in self.symbols.items() if symbol.kind == "type"]
            raise unknown("integer type", declared.name, ["int", "bool", "clock", "chan", *types], declared.span)
        return self.symbols[declared.name].allowed

    def choices(self, bound: Sequence[Declaration]) -> Iterator["Scope"]:
        """Yield a scope for each combination of values of the bound names."""
        ranges = [self.allowed(each.type) for each in bound]
        copies = self.copies * math.prod(map(len, ranges))
        if copies > MOST_ELEMENTS:
            raise unsupported(bound[0].span, f"a choice among more than {MOST_ELEMENTS} values")
        for values in product(*ranges):
            scope = replace(self.inner(), copies=copies)
            for each, value in zip(bound, values, strict=True):
                scope.define(each.name, Symbol("constant", (constant(value),)), each.span)
            yield scope

    def term(self, expr: Expr) -> Term:
        match expr:
            case Number(value):
                return constant(value)
            case Name("deadlock", indices=(), process=None) if self.observations:
                return self.observations.deadlock()
            case Name():
                kind = self.lookup(expr).kind
                if kind in ("clock", "channel", "type"):
                    hint = (
                        f"{_CLOCK_USE}; a guard joins such tests with && only" if kind == "clock" else "use a variable"
                    )
                    raise mistake(expr.span, f"the {kind} {expr.name} cannot be used here", hint)
                return self.element(expr)
            case Operation(symbol, operands, span):
                if self.observations and (tests := self._clock_tests(expr)):
                    outcome = apply("&&", [self.observations.outcome(test) for test in tests], span)
                    return apply("!", [outcome], span) if symbol == "!=" else outcome
                return apply(symbol, [self.term(operand) for operand in operands], span)
            case Quantified(quantifier, bound, body, span):
                parts = [scope.term(body) for scope in self.choices([bound])]
                if quantifier == "sum":
                    low, high = sum(part.low for part in parts), sum(part.high for part in parts)
                    return Term(lambda values: sum(part.evaluate(values) for part in parts), low, high)
                return apply("&&" if quantifier == "forall" else "||", parts, span)
            case _:
                assert_never(expr)

    def condition(self, expr: Expr) -> Condition:
        """Return a guard or an invariant, with its tests of clocks apart from those of data."""
        if isinstance(expr, Operation) and expr.operator == "&&":
            parts = [self.condition(operand) for operand in expr.operands]
        elif isinstance(expr, Quantified) and expr.quantifier == "forall":
            parts = [scope.condition(expr.body) for scope in self.choices([expr.bound])]
        elif isinstance(expr, Operation) and (tests := self._clock_tests(expr)):
            if expr.operator == "!=":
                raise unsupported(expr.span, "!= on a clock, outside a query")
            return Condition(constant(1), tests)
        else:
            return Condition(self.term(expr), ())
        data = apply("&&", [part.data for part in parts], expr.span)
        return Condition(data, tuple(test for part in parts for test in part.clocks))

    def _clock_tests(self, expr: Operation) -> tuple[ClockTest, ...]:
        """Return the tests that a comparison makes of clocks, if it is one that does. `!=` gives those of `==`."""
        if expr.operator not in COMPARISONS:
            return ()
        clocks: dict[int, list[int]] = {1: [], -1: []}
        others = []
        for sign, part in [*_summands(expr.operands[0], 1), *_summands(expr.operands[1], -1)]:
            if isinstance(part, Name) and part.name != "deadlock" and self.lookup(part).kind == "clock":
                clocks[sign].append(self.clock(part))
            else:
                others.append((sign, part))
        if not clocks[1] and not clocks[-1]:
            return ()
        if len(clocks[1]) > 1 or len(clocks[-1]) > 1:
            raise mistake(expr.span, "clocks cannot be added up", _CLOCK_USE)
        limit, plain = constant(0), replace(self, observations=self.observations and _only_names(self.observations))
        for sign, part in others:
            limit = apply("-" if sign > 0 else "+", [limit, plain.term(part)], expr.span)
        if plain.observations and (plain.observations.clock_tests or plain.observations.asks_deadlock):
            raise mistake(expr.span, "the bound of a clock cannot depend on clocks", _CLOCK_USE)
        left, right, strict = sum(clocks[1]), sum(clocks[-1]), expr.operator in ("<", ">")
        if left and right and not limit.constant:
            raise unsupported(expr.span, "comparing the difference of two clocks with a variable")
        below = ClockTest(left, right, limit, strict)
        above = ClockTest(right, left, apply("-", [constant(0), limit], expr.span), strict)
        return {"<": (below,), ">": (above,)}.get(expr.operator[0], (below, above))


def _only_names(observations: Observations) -> Observations:
    return Observations(observations.first_slot, observations.processes)


def _summands(expr: Expr, sign: int) -> Iterator[tuple[int, Expr]]:
    if isinstance(expr, Operation) and expr.operator in ("+", "-"):
        yield from _summands(expr.operands[0], sign)
        yield from _summands(expr.operands[1], sign if expr.operator == "+" else -sign)
    else:
        yield sign, expr


def process_name(template: str, arguments: Sequence[int]) -> str:
    return f"{template}({', '.join(map(str, arguments))})" if arguments else template


def unknown(what: str, name: str, known: Sequence[str], span: Span) -> InputError:
    close = difflib.get_close_matches(name.lower(), [each.lower() for each in known], n=1)
    meant = [each for each in known if each.lower() in close]
    hint = f"did you mean {meant[0]}?" if meant else f"there are: {', '.join(known[:12]) or 'none'}"
    return mistake(span, f"no {what} is named {name}", hint)
