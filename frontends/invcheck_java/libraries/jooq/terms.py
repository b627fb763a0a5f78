"""jOOQ's tables, fields and conditions, each as the piece of SQL that it stands for.

The generated classes are seldom among the sources. Without them `BOOK.TITLE` is an unknown value with that label, and
is matched to the schema by the names that the generator would have chosen.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from invcheck_ir.expr import TRUE, Expr
from invcheck_ir.schema import Table
from invcheck_java.index.classes import JavaClass, Kind
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    Instance,
    Object,
    Scalar,
    Single,
    Unknown,
    Value,
    scalar_type,
    string,
)
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.spring_jdbc.scripts import (
    Bound,
    Fragment,
    Part,
    Script,
    Trim,
    When,
    quoted,
    several,
    spliced,
    table_named,
)

MODELS = Models(packages="org.jooq")
HINT = "docs/sql.md lists what is"
_ALIASED = " as "  # In the label of a generated table that has no source.
_Kind = TypeVar("_Kind")
_MARKS = re.compile(r"\?|\{(\d+)\}")


class Term(Fragment):
    """A field or a condition."""

    kind = "JooqTerm"

    def __init__(self, script: Script, name: str = "", table: Table | None = None, holds: Kind | None = None) -> None:
        super().__init__(script)
        self.name = name  # Its label in a result.
        self.table = table  # If it is a column.
        self.holds = holds  # The Java type of its values, where that is declared.
        self.definition: Script | None = None  # What a field with an alias stands for in a select list.
        self.awaits: tuple[str, Script] | None = None  # What `and` or `otherwise` would complete.


class Name(Object):
    kind = "JooqName"

    def __init__(self, parts: Sequence[str]) -> None:
        self.parts_named = parts


@dataclass(eq=False)
class Relation(Object):
    name: str
    alias: str = ""
    generated: JavaClass | None = None
    kind = "JooqTable"

    def __post_init__(self) -> None:
        self.columns: list[str] = []  # Those that its generated class has declared, in order.

    def table(self, m: Machine) -> Table:
        found = table_named(m, self.name)
        if found is None:
            m.unreadable(f"there is no table '{self.name}'", "include the DDL that defines it", "unknown-table")
        return found

    def spelled(self, m: Machine) -> str:
        return f"{quoted(m, self.name)} {self.alias and 'AS ' + quoted(m, self.alias)}"

    def field(self, m: Machine, name: str) -> Term:
        declared = self.generated.field(name.upper()) if self.generated else None
        holds = declared.owner.resolve(declared.declaration.type.argument(1).name) if declared else None
        return Term([f"{quoted(m, self.alias or self.name)}.{quoted(m, name)}"], name, table_named(m, self.name), holds)

    def fields(self, m: Machine) -> list[Term]:
        names = self.columns or [each.name for each in self.table(m).columns if not each.hidden]
        return [self.field(m, name) for name in names]


def resolved(m: Machine, value: Single) -> Single:
    """The table or field that a generated constant stands for. Any other value stays as it is."""
    if isinstance(value, Instance) and isinstance(value.base, Relation):
        value.base.generated = value.cls
    if isinstance(value, Instance) and isinstance(value.base, Object) and str(value.base.kind).startswith("Jooq"):
        return value.base
    steps = value.label.split(".")[-2:] if isinstance(value, Unknown) else []
    relations = [_relation_named(m, each) for each in steps]
    if len(steps) == 2 and relations[0]:
        names = {each.name.upper(): each.name for each in relations[0].table(m).columns}
        if column := names.get(steps[1].rstrip("_")):
            return relations[0].field(m, column)
    return relations[-1] if relations and relations[-1] else value


def _relation_named(m: Machine, constant: str) -> Relation | None:
    name, _, alias = constant.partition(_ALIASED)
    return (
        Relation(name.lower().rstrip("_"), alias)
        if name.isupper() and table_named(m, name.lower().rstrip("_"))
        else None
    )


def one(m: Machine, value: Value, kind: type[_Kind]) -> _Kind:
    """An argument that must be the same table, field or record on every path."""
    options = [resolved(m, each) for _, each in m.options(java.require(m, value))]
    if len(options) != 1 or not isinstance(options[0], kind):
        raise UnmodelledError
    return options[0]


def script_of(m: Machine, value: Value) -> Script:
    """A field, a condition or a subquery as its SQL, and anything else as a bound value."""
    options = [(when, resolved(m, each)) for when, each in m.options(value)]
    if not any(isinstance(each, Fragment | Name) for _, each in options):
        if any(isinstance(each, Object) and not isinstance(each, Unknown | Array) for _, each in options):
            m.unreadable("this kind of value in a jOOQ query is not modelled", HINT)
        return [Bound(value)]
    return [When(when, _spelled(m, each)) for when, each in options]


def _spelled(m: Machine, value: Single) -> Script:
    if isinstance(value, Name):
        return [".".join(quoted(m, each) for each in value.parts_named)]
    return value.script if isinstance(value, Fragment) else [Bound(value)]


def is_text(m: Machine, value: Value) -> bool:
    return all(isinstance(each, Scalar) and each.kind == "String" for _, each in m.options(value))


def plain_sql(m: Machine, arguments: Sequence[Value]) -> Script:
    """A text in which each `?` or `{0}` stands for one of the arguments after it."""
    given = [script_of(m, each) for _, each in several(m, arguments[1:])]

    def filled(part: Part) -> Script:
        if isinstance(part, When):
            return [When(part.condition, [each for inner in part.parts for each in filled(inner)])]
        if not isinstance(part, str) or not given:
            return [part]
        pieces = _MARKS.split(part)
        places = [at if number is None else int(number) for at, number in enumerate(pieces[1::2])]
        if any(at >= len(given) for at in places):
            raise UnmodelledError
        return [
            pieces[0],
            *(each for at, text in zip(places, pieces[2::2], strict=True) for each in (*given[at], text)),
        ]

    return [each for part in spliced(m, arguments[0]) for each in filled(part)]


def conjunction(m: Machine, arguments: Sequence[Value], word: str = "AND") -> Script:
    """Conditions, or the SQL of one. Those that are `noCondition()` vanish."""
    if arguments and is_text(m, arguments[0]):
        return plain_sql(m, arguments)
    parts = [When(when, [Trim(script_of(m, each), f"{word} (", ")")]) for when, each in several(m, arguments)]
    return [Trim(parts, leading=(word,))]


def combined(left: Script, word: str, right: Script, when: Expr = TRUE) -> Script:
    """`word` is AND or OR, and may be followed by NOT."""
    operands: Script = [Trim(left, "(", ")"), When(when, [Trim(right, f"{word} (", ")")])]
    return [Trim(operands, leading=word.split()[:1])]


def name_in(call: Call, index: int) -> str:
    given = call[index]
    return (given.parts_named[-1] if isinstance(given, Name) else str(call.constant(index))).lower()


def is_data_type(value: Value) -> bool:
    return isinstance(value, Unknown) and value.label.startswith("SQLDataType.")


# Generated tables.


@MODELS.static("TableImpl", "new")
def _new_table(call: Call) -> Value:
    aliased = next((each for each in call.arguments[1:] if isinstance(each, Instance) and each.base), None)
    name = name_in(call, 0)
    return Relation(one(call.m, aliased, Relation).name, name) if aliased else Relation(name)


@MODELS.method("TableImpl JooqTable", "createField field fields asterisk as getName")
def on_table(call: Call, relation: Relation) -> Value:
    m = call.m
    if isinstance(call.kind, JavaClass):
        relation.generated = call.kind
    match call.name:
        case "createField":
            relation.columns.append(name_in(call, 0))
            return _declared(call, relation.field(m, relation.columns[-1]))
        case "field":
            return relation.field(m, name_in(call, 0) if is_text(m, call[0]) else one(m, call[0], Term).name)
        case "fields":
            return Collection("ArrayList", [(TRUE, each) for each in relation.fields(m)])
        case "as":  # An unknown value, since Java reads the fields of no other object that has no source.
            return Unknown(f"{relation.name.upper()}{_ALIASED}{name_in(call, 0)}", m.span, nullable=False)
        case "getName":
            return string(relation.name)
        case "asterisk":
            return relation
    raise UnmodelledError


def _declared(call: Call, field: Term) -> Term:
    """A field with a converter of the application's holds values that are not the column's."""
    converted = any(isinstance(each, Instance) and not isinstance(each.base, Relation) for each in call.arguments)
    if converted or not scalar_type(field.holds or "String"):
        field.holds = "Object"
    return field
