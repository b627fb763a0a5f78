"""The expressions in a mapper's `test`, `#{...}` and `${...}`. They are close enough to Java to use its parser."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, Expr, Op
from invcheck_ir.source import UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java, operators
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import (
    NULL,
    Instance,
    Null,
    Scalar,
    Single,
    Unknown,
    Value,
    boolean,
    class_scope,
    integer,
    string,
)
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.spring_jdbc.scripts import Fragment
from invcheck_java.syntax import tree
from invcheck_java.syntax.parser import parse_expression

_WORDS = {"and": "&&", "or": "||", "not": "!", "eq": "==", "neq": "!=", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_TOKEN = re.compile(rf"""'([^']*)'|"[^"]*"|(?<![\w.])({"|".join(_WORDS)})\b|@([\w.$]+)@""")
_CLASS = "$class"  # `@a.B@c` becomes `$class("a.B").c`.
_HINT = "docs/sql.md lists what is"
_NUMBERS = (Type.INT, Type.DECIMAL)


@dataclass(frozen=True)
class Names:
    """What the names in a statement stand for."""

    m: Machine
    variables: Mapping[str, Value]
    parameter: Value | None = None  # A lone parameter, whose properties are in sight. A scalar answers to any name.

    def plus(self, variables: Mapping[str, Value]) -> Names:
        return replace(self, variables={**self.variables, **variables})

    def value(self, expression: str) -> Value:
        try:
            node = parse_expression(_TOKEN.sub(_as_java, expression), self.m.span)
        except UnreadableError:
            self.m.unreadable(f"the expression {expression} is not modelled", _HINT)
        return self._evaluate(node)

    def test(self, expression: str) -> Expr:
        return self.truth(self.value(expression))

    def _evaluate(self, node: tree.Expression) -> Value:
        m = self.m
        match node:
            case tree.Name(name):
                return self._variable(name)
            case tree.Member(tree.Invoke(None, marker, (tree.Literal(str(owner)),)), name) if marker == _CLASS:
                return java.evaluate(m, parse_expression(f"{owner}.{name}", m.span), class_scope(m.context))
            case tree.Invoke(tree.Invoke(None, marker, (tree.Literal(str(owner)),)), name, given) if marker == _CLASS:
                return java.invoke_static(m, m.context.resolve(owner), name, *map(self._evaluate, given))
            case tree.Member(target, name):
                return m.each(self._evaluate(target), partial(read_property, m, name))
            case tree.Index(target, index):
                return m.each(java.require(m, self._evaluate(target)), partial(self._element, self._evaluate(index)))
            case tree.Invoke(tree.Expression() as target, name, arguments):
                return java.invoke(m, self._evaluate(target), name, *map(self._evaluate, arguments))
            case tree.Unary("!", operand):
                return boolean(m.terms.not_(self.truth(self._evaluate(operand))))
            case tree.Binary("&&" | "||" as operator, left, right):
                first, second = self.truth(self._evaluate(left)), lambda: boolean(self.truth(self._evaluate(right)))
                return m.when(first if operator == "&&" else m.terms.not_(first), second, lambda: boolean(first))
            case tree.Binary(operator, left, right):
                one, other = self._evaluate(left), self._evaluate(right)
                return m.each(one, lambda first: m.each(other, partial(self._binary, operator, first)))
            case tree.Conditional(condition, then, otherwise):
                arms = (partial(self._evaluate, each) for each in (then, otherwise))
                return m.when(self.truth(self._evaluate(condition)), *arms)
            case tree.Literal() | tree.Unary("-", tree.Literal()):
                return java.evaluate(m, node, class_scope(m.context))
        return m.unreadable("this kind of expression in a mapper is not modelled", _HINT)

    def _variable(self, name: str) -> Value:
        m = self.m
        if name in self.variables:
            return self.variables[name]
        if self.parameter is None:
            return _missing(m, name)
        return m.each(self.parameter, lambda one: one if isinstance(one, Scalar) else read_property(m, name, one))

    def _element(self, index: Value, holder: Single) -> Value:
        if not isinstance(holder, Array):
            return java.invoke(self.m, holder, "get", index)
        holder.check(self.m, java.as_scalar(self.m, index).term)
        return holder.get(self.m, java.as_scalar(self.m, index).term)

    def truth(self, value: Value) -> Expr:
        """Null, false and zero are false."""
        m = self.m

        def test(one: Single) -> Expr:
            if isinstance(one, Scalar) and one.term.type is Type.BOOL:
                return m.terms.truth(one.term)
            if isinstance(one, Scalar) and one.term.type in _NUMBERS:
                return m.terms.and_(m.terms.not_(one.null), m.terms.apply(Op.NE, one.term, const(0)))
            return m.terms.not_(m.is_null(one))

        return m.holds(value, test)

    def _binary(self, operator: str, left: Single, right: Single) -> Value:
        m = self.m
        if operator in ("==", "!="):
            same = self._equal(left, right)
            return boolean(same if operator == "==" else m.terms.not_(same))
        if operator == "+" and any(isinstance(each, Scalar) and each.term.type is Type.TEXT for each in (left, right)):
            return string(m.terms.apply(Op.CONCAT, java.text_of(m, left), java.text_of(m, right)))
        first, second = (java.as_scalar(m, m.select(m.is_null(each), integer(0), each)) for each in (left, right))
        if first.term.type not in _NUMBERS or second.term.type not in _NUMBERS:
            m.unreadable(f"{operator} on these values in a mapper is not modelled", _HINT)
        if operator in operators.COMPARISONS:
            return boolean(m.terms.apply(operators.COMPARISONS[operator], first.term, second.term))
        return operators.binary(m, operator, first, second)

    def _equal(self, left: Single, right: Single) -> Expr:
        m = self.m
        if isinstance(left, Null) or isinstance(right, Null):
            return m.terms.and_(m.is_null(left), m.is_null(right))
        if isinstance(left, Scalar) and isinstance(right, Scalar):
            # Beside a number the empty text counts as zero, which is why `qty != ''` skips a quantity of 0.
            first, second = (
                const(0) if one.constant == "" and other.term.type in _NUMBERS else one.term
                for one, other in ((left, right), (right, left))
            )
            if Type.BOOL in (first.type, second.type):  # Beside anything else, a truth value is a number too.
                first, second = (m.terms.cast(const(0) if e == const("") else e, Type.INT) for e in (first, second))
            elif "" in (left.constant, right.constant) and (first.type.temporal or second.type.temporal):
                return FALSE
            alike = first.type is second.type or {first.type, second.type} == set(_NUMBERS)
            if alike and (left.primitive == "char") == (right.primitive == "char"):
                return m.terms.or_(m.terms.and_(left.null, right.null), m.terms.apply(Op.EQ, first, second))
        if left is right or any(isinstance(each, Fragment) for each in (left, right)):
            return const(left is right)
        # OGNL converts values of different types by rules of its own.
        answer = m.shared((left, right), lambda: Unknown("a comparison in a mapper", m.span, nullable=False))
        return java.as_condition(m, answer)


def _as_java(match: re.Match[str]) -> str:
    """One character in single quotes is a `char`, as in Java."""
    if match[1] is not None and len(match[1]) != 1:
        return '"' + match[1].replace('"', '\\"') + '"'
    if match[3]:
        return f'{_CLASS}("{match[3].replace("$", ".")}").'
    return _WORDS.get(match[2], match[0])


def _missing(m: Machine, name: str) -> Value:
    m.warn("unknown-parameter", f"the mapper finds no parameter or property {name}, so this throws", "check its name")
    m.fail("MyBatisSystemException")
    return NULL


@lru_cache(maxsize=4096)
def members(cls: JavaClass, writing: bool = False) -> dict[str, properties.Property]:
    """MyBatis uses a field that has no accessor."""
    return properties.fields(cls) | (properties.writable(cls) if writing else properties.readable(cls))


def read_property(m: Machine, name: str, holder: Single) -> Value:
    if isinstance(holder, Null):
        return NULL
    if isinstance(holder, Instance) and isinstance(holder.base, Map):
        holder = holder.base  # Even where its class has a getter of that name.
    if isinstance(holder, Collection) and name in ("size", "isEmpty", "empty", "keys", "values"):
        return java.invoke(m, holder, {"empty": "isEmpty", "keys": "keySet"}.get(name, name))
    if isinstance(holder, Map):
        return holder.lookup(m, string(name))[1]
    if isinstance(holder, Array) and name == "length":
        return integer(holder.length)
    if isinstance(holder, Instance):
        if getter := members(holder.cls).get(name):
            return getter.read(m, holder)
        if holder.base is None:
            return _missing(m, name)
    if isinstance(holder, Unknown):
        return m.shape(holder, name, lambda: Unknown(f"{holder.label}.{name}", m.span, excused=holder.excused))
    prefix = "is" if name.startswith(("emptyOf", "nonEmptyOf")) else "get"  # Those are a wrapper's.
    return java.invoke(m, holder, f"{prefix}{name[0].upper()}{name[1:]}")
