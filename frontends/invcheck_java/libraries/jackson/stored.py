"""JSON that goes through a table, as the payload of an outbox does, and is read back by another request.

The solver cannot follow a text's characters, but it knows that a function gives equal results for equal texts. So the
writer spells the text out and states what each path in it holds. The reader takes any value for each path that it asks
for, and states that this is what the path holds, if the text has it. A text that no request wrote still means anything.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Apply, Expr, Op, Var
from invcheck_ir.program import Assume, Body, Choose, Let, Send, instructions
from invcheck_ir.values import Type
from invcheck_ir.walk import find
from invcheck_java.index.classes import Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Scalar, Single, Unknown, Value, string
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jdk.strings import concat

_NULL, _PRESENT = const(1), const(2)  # What `JSON_KIND` gives.
_Fact = tuple[Expr, str, Expr, Expr | None]  # When it holds, a path, whether that is null, and the scalar or length.


def _is(m: Machine, text: Expr, path: str, kind: Expr) -> Expr:
    return m.terms.apply(Op.EQ, m.terms.apply(Op.JSON_KIND, text, const(path)), kind)


def _holds(m: Machine, text: Expr, path: str, value: Expr) -> Expr:
    found = m.terms.cast(m.terms.apply(Op.JSON_VALUE, text, const(path)), value.type)
    return m.terms.apply(Op.SAME, found, value)


# Writing.


def spell(m: Machine, document: Value) -> Expr:
    """The text of a document, with all that a reader may learn from it stated."""
    terms, facts = m.terms, list[_Fact]()
    text = _spell(m, document, "", TRUE, facts)
    for when, path, null, value in facts:
        present = terms.and_(_is(m, text, path, _PRESENT), _holds(m, text, path, value) if value else TRUE)
        fact = terms.if_(null, _is(m, text, path, _NULL), present)
        if fact != FALSE:  # A constant whose text does not give it back exactly, such as a third.
            m.assume(terms.or_(terms.not_(when), fact))
    return text


def _spell(m: Machine, document: Value, path: str, when: Expr, facts: list[_Fact]) -> Expr:
    options = [
        (condition, string(_spell_one(m, one, path, m.terms.and_(when, condition), facts)))
        for condition, one in m.options(document)
    ]
    return java.as_scalar(m, m.merge(options)).term


def _spell_one(m: Machine, one: Single, path: str, when: Expr, facts: list[_Fact]) -> Expr:
    terms = m.terms
    if isinstance(one, Scalar):
        facts.append((when, path, one.null, one.term))
        printed = terms.cast(one.term, Type.TEXT)
        bare = one.term.type in (Type.INT, Type.BOOL)
        return terms.apply(Op.COALESCE, printed if bare else terms.apply(Op.JSON_QUOTE, printed), const("null"))
    if isinstance(one, Map):
        facts.append((when, path, FALSE, None))
        parts = [
            concat(m, const(f"{json.dumps(key)}:"), _spell(m, value, f"{path}{key}/", when, facts))
            for key, value in _members(m, one)
        ]
        separated = [piece for part in parts for piece in (const(","), part)][1:]
        return concat(m, const("{"), *separated, const("}"))
    if isinstance(one, Collection):
        return _spell_array(m, one, path, when, facts)
    if one is NULL:
        facts.append((when, path, TRUE, None))
    return const("null")


def _members(m: Machine, document: Map) -> Iterator[tuple[str, Value]]:
    """What is not known is left out, so that it reads back as any value."""
    for there, entry in document.held.content:
        if isinstance(entry, MapEntry) and isinstance(entry.key, Scalar) and m.terms.implies(m.guard, there):
            key, value = entry.key.constant, m.read(entry.value)
            if isinstance(key, str) and "/" not in key and _is_known(m, value):
                yield key, value


def _is_known(m: Machine, document: Value) -> bool:
    def known(one: Single) -> bool:
        if isinstance(one, Collection) and not isinstance(one, Map):
            return all(_is_known(m, each) for _, each in one.entries(m))
        return one is NULL or isinstance(one, Scalar | Map)

    return all(known(one) for _, one in m.options(document))


def _spell_array(m: Machine, array: Collection, path: str, when: Expr, facts: list[_Fact]) -> Expr:
    terms, pieces = m.terms, list[Expr]()
    length = terms.count(there for there, _ in array.entries(m))
    facts.append((when, path, FALSE, length))
    for index in range(len(array.entries(m))):
        there = terms.apply(Op.GT, length, const(index))
        element = m.merge(list(zip(array.at(m, const(index)), array.parts(), strict=True)))
        text = _spell(m, element, f"{path}{index}/", terms.and_(when, there), facts)
        pieces.append(terms.if_(there, concat(m, const("," * bool(index)), text), const("")))
    return concat(m, const("["), *pieces, const("]"))


def can_spell(m: Machine, document: Value) -> bool:
    return _is_known(m, document) and not any(isinstance(one, Scalar) for _, one in m.options(document))


# Reading.


def comes_from_table(m: Machine, text: Expr) -> bool:
    """Whether a statement, or a read of a store such as Redis, gave the text."""
    definition = m.terms.definition(text)
    if isinstance(definition, Apply):
        return any(comes_from_table(m, each) for each in definition.operands if each.type is Type.TEXT)
    return isinstance(text, Var) and text.name.startswith(("sql", "entry"))


class _Links:
    """What a reader has stated. At the end, it takes back the statements about values that nothing else uses."""

    def __init__(self, m: Machine) -> None:
        self._m, self._subjects = m, dict[Expr, Expr]()

    def add(self, link: Assume, subject: Expr) -> None:
        if link.condition != TRUE:
            self._m.terms.body.append(link)
            self._subjects[link.condition] = subject

    def __call__(self) -> None:
        body, used = self._m.terms.body, set[Expr]()
        for each in reversed(list(instructions(tuple(body)))):
            idle = isinstance(each, Let | Choose) and each.target not in used
            if not idle and not (isinstance(each, Assume) and each.condition in self._subjects):
                used.update(find(replace(each, body=()) if isinstance(each, Send) else each, Var))
        body[:] = self._without(tuple(body), {link for link, subject in self._subjects.items() if subject not in used})

    def _without(self, body: Body, links: set[Expr]) -> Body:
        kept = (each for each in body if not (isinstance(each, Assume) and each.condition in links))
        return tuple(
            replace(each, body=self._without(each.body, links)) if isinstance(each, Send) else each for each in kept
        )


@dataclass(eq=False)
class Fragment(Unknown):
    """What a stored text has at a path."""

    text: Expr = FALSE
    path: str = ""

    def state(self, m: Machine, fact: Expr, subject: Expr, kind: Expr = _PRESENT) -> None:
        """Leave out the runs in which the path holds this kind of thing, and a fact about a value is false."""
        condition = m.terms.or_(m.terms.not_(m.guard), m.terms.not_(_is(m, self.text, self.path, kind)), fact)
        links = m.last_checks.setdefault(_Links, _Links(m))
        assert isinstance(links, _Links)
        links.add(Assume(condition, m.span), subject)

    def child(self, m: Machine, step: str | int) -> "Fragment":
        def create() -> Value:
            return Fragment(f"{self.label}.{step}", m.span, text=self.text, path=f"{self.path}{step}/")

        child = m.shape(self, ("child", step), create)
        assert isinstance(child, Fragment)
        null = m.is_null(child)
        child.state(m, null, null, _NULL)
        child.state(m, m.terms.not_(null), null)
        return child

    def scalar(self, m: Machine, kind: Kind) -> Scalar:
        value = java.as_scalar(m, self, kind)
        self.state(m, _holds(m, self.text, self.path, value.term), value.term)
        return value

    def elements(self, m: Machine) -> Collection:
        length = self.scalar(m, "int").term
        m.assume(m.terms.apply(Op.GE, length, const(0)))
        places = range(java.size_bound(m, length, self.label))
        return Collection("ArrayList", [(m.terms.apply(Op.GT, length, const(at)), self.child(m, at)) for at in places])
