"""Statements whose text a method returns, and the class `SQL` with which such methods build it."""

from dataclasses import replace
from xml.etree.ElementTree import Element

from invcheck_ir.expr import Expr
from invcheck_java.index.annotations import text
from invcheck_java.index.classes import Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import Object, Slot, Value, boolean, string
from invcheck_java.libraries.jdk.collections import listed
from invcheck_java.libraries.mybatis.definitions import Definitions, parse_script
from invcheck_java.libraries.mybatis.ognl import Names
from invcheck_java.syntax import tree
from invcheck_java.syntax.parser import parse_members

MODELS = Models(packages="org.apache.ibatis")
_HINT = "docs/sql.md lists what is read"
# Each clause in its place, with what opens it, what stands between its items, and what closes it.
_CLAUSES = {
    "SELECT": ("SELECT", ",", ""),
    "SELECT_DISTINCT": ("SELECT DISTINCT", ",", ""),
    "INSERT_INTO": ("INSERT INTO", ",", ""),
    "INTO_COLUMNS": ("(", ",", ")"),
    "INTO_VALUES": ("VALUES (", ",", ")"),
    "UPDATE": ("UPDATE", ",", ""),
    "DELETE_FROM": ("DELETE FROM", ",", ""),
    "FROM": ("FROM", ",", ""),
    "JOIN": ("JOIN", " JOIN ", ""),
    "INNER_JOIN": ("INNER JOIN", " INNER JOIN ", ""),
    "LEFT_OUTER_JOIN": ("LEFT OUTER JOIN", " LEFT OUTER JOIN ", ""),
    "SET": ("SET", ",", ""),
    "WHERE": ("WHERE", " AND ", ""),
    "GROUP_BY": ("GROUP BY", ",", ""),
    "HAVING": ("HAVING", " AND ", ""),
    "ORDER_BY": ("ORDER BY", ",", ""),
    "LIMIT": ("LIMIT", ",", ""),
    "OFFSET": ("OFFSET", ",", ""),
}


class _Builder(Object):
    kind = "SQL"
    mutable = True

    def __init__(self) -> None:
        self.items = Slot[tuple[tuple[str, Expr, str], ...]](())  # A clause, the item's condition, and its text.


@MODELS.static("SQL", "new")
def _new(call: Call) -> Value:
    return _Builder()


@MODELS.method("SQL", " ".join((*_CLAUSES, "VALUES")))
def _add(call: Call, builder: _Builder) -> Value:
    m, given = call.m, [each for _, each in listed(call.m, call.arguments)]
    clauses = ("INTO_COLUMNS", "INTO_VALUES") if call.name == "VALUES" else [call.name] * len(given)
    for clause, value in zip(clauses, given, strict=True):
        added = ((clause, m.terms.and_(m.guard, when), sql) for when, sql in _texts(m, value))
        m.store(builder.items, (*builder.items.content, *added))
    return builder


@MODELS.method("SQL", "toString")
def _spell(call: Call, builder: _Builder) -> Value:
    """The text that stands for it names a script, since the text itself may have a great many spellings."""
    script = Element("script")
    conditions: list[Expr] = []
    for clause, (opening, between, closing) in _CLAUSES.items():
        trim = Element("trim", prefix=opening, suffix=closing, prefixOverrides=between)
        for _, when, sql in (item for item in builder.items.content if item[0] == clause):
            trim.append(item := Element("if", test=f"_conditions{len(conditions)}"))
            item.text = f"{between} ({sql})" if between == " AND " else f"{between} {sql}"
            conditions.append(when)
        script.extend([trim] if len(trim) else [])
    built = _built(call.m)
    built[name := f"the SQL built at {call.m.span} ({len(built)})"] = script, conditions
    return string(name)


@MODELS.method("SQL", "getSelf")
def _itself(call: Call, builder: _Builder) -> Value:
    return builder


def with_to_string(declaration: tree.ClassDeclaration) -> tree.ClassDeclaration:
    """A subclass, as in `new SQL() {{ ... }}`, is given the `toString` that it inherits."""
    added = parse_members("public String toString() { return getSelf().toString(); }", declaration.span)
    return replace(declaration, members=(*declaration.members, *added))


def _built(m: Machine) -> dict[str, tuple[Element, list[Expr]]]:
    return m.shared("built SQL", dict)


def _texts(m: Machine, value: Value) -> list[tuple[Expr, str]]:
    cases = m.cases(java.text_of(m, value))
    if cases is None:
        m.unreadable("a provider's SQL is not known until run time", _HINT, "dynamic-sql")
    return cases


def method_of(definitions: Definitions, element: Element) -> Method | None:
    cls = definitions.class_named(element.get("provider", ""))
    names = (element.get("method"), "provideSql", element.get("id"))
    return next((each for name in names if name and cls for each in cls.methods_named(name)), None)


def provided(definitions: Definitions, element: Element, names: Names) -> list[tuple[Expr, Element, Names]]:
    """Each script that a statement's provider may return, with its condition and the names that it can use."""
    m, method = names.m, method_of(definitions, element)
    if method is None:
        m.unreadable("the provider of this statement has no source", "include it in the app folder")
    wanted = method.declaration.parameters
    marks = [each.modifiers.annotation("Param") for each in wanted]
    if len(wanted) == 1 and marks == [None] and (names.parameter or wanted[0].type.simple == "Map"):
        arguments = [names.value("_parameter")]
    else:
        named = (text(mark, method.owner) if mark else each.name for each, mark in zip(wanted, marks, strict=True))
        known = (name if name in names.variables else f"param{at}" for at, name in enumerate(named, 1))
        arguments = [names.value(name or "") for name in known]
    provider = None if method.static else java.construct(m, method.owner, ())
    result = java.call_method(m, method, provider if isinstance(provider, Object) else None, arguments)
    scripts = []
    for when, sql in _texts(m, result):
        script, conditions = _built(m).get(sql) or (parse_script(sql, m.span), [])
        flags = {f"_conditions{at}": boolean(each) for at, each in enumerate(conditions)}
        scripts.append((when, script, names.plus(flags)))
    return scripts
