"""Binds Java values to the parameters of a query, and finds those parameters in native SQL."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count

from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Instance, Scalar, Unknown, Value
from invcheck_java.libraries.jpa.context.columns import attribute_values, key_of, to_column, to_term
from invcheck_java.libraries.jpa.context.database import Database
from invcheck_java.libraries.jpa.metamodel.hierarchy import is_entity
from invcheck_java.libraries.jpa.metamodel.mapping import Basic, Embedded, Entity
from invcheck_java.libraries.jpa.query.syntax import QueryError
from invcheck_java.libraries.jpa.sql import nodes

Like = Basic | Embedded | Entity | None  # What a parameter is compared with or assigned to.
_SPEL_PATH = re.compile(r"[:?]#\{\s*(?:#(\w+)|\[(\d+)\])((?:\??\.\w+(?:\(\))?)*)\s*\}")
_MARK = r"[:?]\#\{[^}]*\}|:\w+|\?\d*"
_NATIVE = re.compile(
    rf"""'(?:[^']|'')*'|"[^"]*"|`[^`]*`|(?P<comment>--[^\n]*|/\*.*?\*/)|(?P<cast>\\*:\\*:)|(?P<colon>\\+:)"""
    rf"|\bin\s*(?:\(\s*(?P<listed>{_MARK})\s*\)|(?P<bare>{_MARK}))|(?P<before>(?<=like\s)%)?(?P<mark>{_MARK})(?P<after>%(?![\s]*\d))?",
    re.DOTALL | re.IGNORECASE,
)


def property_of(m: Machine, owner: Value, name: str) -> Value:
    def read(instance: Instance) -> Value:
        getters = (each for each in (f"get{name[0].upper()}{name[1:]}", name) if instance.cls.methods_named(each))
        getter, member = next(getters, None), instance.cls.field(name)
        if member and not getter:
            return m.read(java.field_cell(m, instance, member))
        return java.invoke(m, instance, getter or f"is{name[0].upper()}{name[1:]}")

    return m.each_of(java.require(m, owner), Instance, read)


@dataclass(frozen=True)
class Parameters:
    database: Database
    values: Mapping[str, Value]  # By ":name" and by "?1".
    native: bool = False

    def one(self, name: str, like: Like) -> list[nodes.Node]:
        """A value, which has several columns if it is embedded or has such a key."""
        return list(map(nodes.Bound, self._terms(self._value(name), like)))

    def many(self, name: str, like: Like) -> tuple[Expr, list[nodes.Node]]:
        """Whether a collection has any element, and an item for each that it may have. One that is absent repeats."""
        m, value = self.database.m, self._value(name)
        several = value is NULL or any(isinstance(one, Container | Unknown) for _, one in m.options(value))
        entries: list[tuple[Expr, Value]] = [] if several else [(TRUE, value)]
        if several:
            given = m.terms.not_(m.is_null(value))
            m.when(
                given, lambda: entries.extend((m.terms.and_(given, when), e) for when, e in java.entries_of(m, value))
            )
        padded = (m.merge([entry, *entries, *[(TRUE, NULL)] * self.native]) for entry in entries)
        items = [nodes.row_of(list(map(nodes.Bound, self._terms(each, like)))) for each in padded]
        return m.terms.or_(*(when for when, _ in entries)), items

    def _value(self, written: str) -> Value:
        m, spel = self.database.m, _SPEL_PATH.fullmatch(written)
        name = (f":{spel[1]}" if spel[1] else f"?{int(spel[2]) + 1}") if spel else written
        if name not in self.values and "#{" in written:
            return m.local(written, lambda: Unknown(f"the expression {written[1:]}", m.span))
        if name not in self.values:
            raise QueryError(f"the parameter {name}, which is not bound")
        value = self.values[name]
        for safe, step in re.findall(r"(\??)\.([\w()]+)", spel[3] if spel else ""):
            follow = (
                partial(java.invoke, m, value, step[:-2])
                if step.endswith("()")
                else partial(property_of, m, value, step)
            )
            value = m.when(m.is_null(value), lambda: NULL, follow) if safe else follow()
        return value

    def _terms(self, value: Value, like: Like) -> Sequence[Expr]:
        database, m = self.database, self.database.m
        if isinstance(like, Embedded):
            return list(attribute_values(database, like, value).values())
        options, basic = [one for _, one in m.options(value)], like if isinstance(like, Basic) else None
        if isinstance(like, Entity) and not any(isinstance(one, Scalar) for one in options):
            return key_of(database, like, value)
        if (
            basic
            and (basic.converter or basic.opaque)
            and any(getattr(one, "kind", None) == basic.kind for one in options)
        ):
            return [to_column(m, basic, value)]
        for one in options:
            if isinstance(one, Instance) and is_entity(one.cls):
                return key_of(database, database.mappings.entity(one.cls), value)
            if isinstance(one, Container):
                return [m.terms.if_(m.is_null(value), to_term(m, NULL, Type.INT), ZERO)]  # As in `:ids IS NULL`.
            if isinstance(one, Instance):
                raise QueryError("an object as a parameter")
        is_enum = any(isinstance(getattr(one, "kind", None), JavaClass) for one in options)
        term = to_term(
            m, value, None, basic.kind if basic else "String", basic.ordinal if basic else self.native and is_enum
        )
        return [database.bound(basic.column, term).term if basic and term.type is Type.BOOL else term]

    def native_sql(self, text: str) -> nodes.Phrase:
        """The application's own SQL, with its parameters bound."""
        parts: list[str | nodes.Node] = []
        text, position, anonymous = text.strip().removesuffix(";"), 0, count(1)
        for match in _NATIVE.finditer(text):
            parts.append(text[position : match.start()])
            position, mark = match.end(), match["listed"] or match["bare"] or match["mark"]
            name = f"?{next(anonymous)}" if mark == "?" else mark
            if not name:
                parts.append(
                    " " if match["comment"] else "::" if match["cast"] else ":" if match["colon"] else match[0]
                )
            elif not match["mark"]:
                parts += "in ", nodes.Listed(tuple(self.many(name, None)[1]) or (nodes.Literal("null"),))
            else:
                before, after = ([nodes.Literal("'%'")] * bool(match[each]) for each in ("before", "after"))
                pieces = (*before, nodes.row_of(self.one(name, None)), *after)
                parts.append(nodes.Call("concat", pieces) if before or after else pieces[0])
        return nodes.Phrase((*parts, text[position:]))
