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
    ClassObject,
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
    joined,
    quoted,
    several,
    spliced,
    table_named,
    value_list,
)

MODELS = Models(packages="org.jooq")
HINT = "docs/sql.md lists what is"
_ALIASED = " as "  # In the label of a generated table that has no source.
_Kind = TypeVar("_Kind")
_MARKS = re.compile(r"\?|\{(\d+)\}")


def _each(table: dict[str, str]) -> dict[str, str]:
    return {name: text for names, text in table.items() for name in names.split()}


# In a template, `{0}` is the receiver or the first argument, and `{*}` is all the arguments.
_METHODS = _each(
    {
        "eq equal": "{0} = {1}",
        "ne notEqual": "{0} <> {1}",
        "lt lessThan": "{0} < {1}",
        "le lessOrEqual": "{0} <= {1}",
        "gt greaterThan": "{0} > {1}",
        "ge greaterOrEqual": "{0} >= {1}",
        "isNull": "{0} IS NULL",
        "isNotNull": "{0} IS NOT NULL",
        "isTrue": "{0} = TRUE",
        "isFalse": "{0} = FALSE",
        "isDistinctFrom": "{0} IS DISTINCT FROM {1}",
        "isNotDistinctFrom": "{0} IS NOT DISTINCT FROM {1}",
        "equalIgnoreCase": "LOWER({0}) = LOWER({1})",
        "like": "{0} LIKE {1}",
        "notLike": "{0} NOT LIKE {1}",
        "likeIgnoreCase": "LOWER({0}) LIKE LOWER({1})",
        "contains": "STRPOS({0}, {1}) > 0",
        "containsIgnoreCase": "STRPOS(LOWER({0}), LOWER({1})) > 0",
        "startsWith": "STARTS_WITH({0}, {1})",
        "between": "{0} BETWEEN {1} AND {2}",
        "notBetween": "{0} NOT BETWEEN {1} AND {2}",
        "plus add": "({0} + {1})",
        "minus sub subtract": "({0} - {1})",
        "mul times multiply": "({0} * {1})",
        "div divide": "({0} / {1})",
        "mod modulo rem": "({0} % {1})",
        "neg unaryMinus": "(- {0})",
        "not": "NOT ({0})",
        "asc": "{0}",
        "desc": "{0} DESC",
        "nullsFirst": "{0} NULLS FIRST",
        "nullsLast": "{0} NULLS LAST",
        "filterWhere": "{0} FILTER (WHERE {1})",
        "cast coerce": "{0}",
    }
)
_FUNCTIONS = _each(
    {
        "val value inline": "{0}",
        "not": "NOT ({0})",
        "exists": "EXISTS {0}",
        "notExists": "NOT EXISTS {0}",
        "countDistinct": "COUNT(DISTINCT {0})",
        "currentTimestamp currentLocalDateTime currentOffsetDateTime currentInstant now": "CURRENT_TIMESTAMP",
        "currentDate currentLocalDate": "CURRENT_DATE",
        "trueCondition": "TRUE",
        "falseCondition": "FALSE",
        "noCondition": "",
        "one": "1",
        "zero": "0",
        "asterisk": "*",
        "defaultValue default_": "DEFAULT",
        "iif": "CASE WHEN {0} THEN {1} ELSE {2} END",
        "row": "({*})",
    }
)
_PLAIN_FUNCTIONS = (
    "sum min max avg coalesce nvl ifnull nullif greatest least abs round floor ceil lower upper trim concat"
)
_FUNCTIONS |= {name: f"{name.upper()}({{*}})" for name in (*_PLAIN_FUNCTIONS.split(), "length", "count")}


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


def _from_template(m: Machine, template: str, arguments: Sequence[Value]) -> Term:
    pieces = re.split(r"\{(\d|\*)\}", template)
    script: list[Part] = [pieces[0]]
    for mark, text in zip(pieces[1::2], pieces[2::2], strict=True):
        if mark != "*" and int(mark) >= len(arguments):
            raise UnmodelledError
        chosen = [each for _, each in several(m, arguments)] if mark == "*" else [arguments[int(mark)]]
        script += [*(joined([script_of(m, each) for each in chosen]) or ["*"]), text]
    return Term(script)


CONNECTIVES = {"and": "AND", "or": "OR", "andNot": "AND NOT", "orNot": "OR NOT"}
CONNECTIVES |= {"andExists": "AND EXISTS", "andNotExists": "AND NOT EXISTS", "orExists": "OR EXISTS"}


@MODELS.method("JooqTerm", "*")
def on_term(call: Call, term: Term) -> Value:
    m, name = call.m, call.name
    if term.awaits and name in term.awaits[0].split():
        return _completed(call, term.awaits[1])
    if name in CONNECTIVES:
        return Term(combined(term.script, CONNECTIVES[name], conjunction(m, call.arguments)))
    if name in ("in", "notIn"):
        return _membership(call, term)
    if name == "between" and len(call.arguments) == 1:
        half = Term([])
        half.awaits = "and", [*term.script, " BETWEEN ", *script_of(m, call[0])]
        return half
    if name == "as":
        label = name_in(call, 0)
        aliased = Term([quoted(m, label)], label, None, term.holds)
        aliased.definition = [*term.script, f" AS {quoted(m, label)}"]
        return aliased
    if name == "getName":
        return string(term.name)
    if name not in _METHODS:
        raise UnmodelledError
    return _from_template(m, _METHODS[name], [term, *call.arguments])


def _completed(call: Call, start: Script) -> Term:
    """The next step of a BETWEEN or a CASE."""
    m = call.m
    if call.name != "when":
        word, end = (" AND ", "") if call.name == "and" else (" ELSE ", " END")
        return Term([*start, word, *script_of(m, call[0]), end])
    script = [*start, " WHEN ", *script_of(m, call[0]), " THEN ", *script_of(m, call[1])]
    result = Term([*script, " END"])
    result.awaits = "when otherwise else_", script
    return result


def _membership(call: Call, term: Term) -> Term:
    m, test = call.m, " IN " if call.name == "in" else " NOT IN "
    if len(call.arguments) == 1 and isinstance(call[0], Fragment) and not isinstance(call[0], Term):
        return Term([*term.script, test, *call[0].script])
    values = several(m, call.arguments)
    if any(isinstance(resolved(m, each), Fragment) for _, value in values for _, each in m.options(value)):
        return Term([*term.script, test, "(", *joined([script_of(m, each) for _, each in values]), ")"])
    some = m.terms.or_(*(when for when, _ in values))
    empty = "FALSE" if call.name == "in" else "TRUE"
    return Term([When(some, [*term.script, test, *value_list(m, values)]), When(m.terms.not_(some), [empty])])


def name_in(call: Call, index: int) -> str:
    given = call[index]
    return (given.parts_named[-1] if isinstance(given, Name) else str(call.constant(index))).lower()


@MODELS.static("DSL", " ".join(_FUNCTIONS))
def _function(call: Call) -> Value:
    result = _from_template(call.m, _FUNCTIONS[call.name], call.arguments)
    result.name = call.name.lower()
    return result


@MODELS.static("DSL", "and or condition when case_ choose excluded")
def _condition(call: Call) -> Value:
    m = call.m
    if call.name == "excluded":
        return Term([f"excluded.{quoted(m, one(m, call[0], Term).name)}"])
    if call.name == "when":
        return _completed(call, ["CASE"])
    if call.name in ("case_", "choose"):
        start = Term([])
        start.awaits = "when", ["CASE ", *(script_of(m, call[0]) if call.arguments else ())]
        return start
    return Term(conjunction(m, call.arguments, "OR" if call.name == "or" else "AND"))


@MODELS.static("DSL", "name unquotedName quotedName")
def _name(call: Call) -> Value:
    return Name([str(call.constant(at)).lower() for at in range(len(call.arguments))])


@MODELS.static("DSL", "table")
def _table(call: Call) -> Value:
    return Relation(name_in(call, 0).rpartition(".")[2])


@MODELS.static("DSL", "field")
def _field(call: Call) -> Value:
    m = call.m
    holds = next((each.named for each in call.arguments if isinstance(each, ClassObject)), None)
    rest = [each for each in call.arguments[1:] if not isinstance(each, ClassObject) and not is_data_type(each)]
    script = plain_sql(m, [call[0], *rest]) if is_text(m, call[0]) else script_of(m, call[0])
    is_named = isinstance(call[0], Name) or (is_text(m, call[0]) and not rest)
    return Term(script, name_in(call, 0).rpartition(".")[2] if is_named else "", None, holds)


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
