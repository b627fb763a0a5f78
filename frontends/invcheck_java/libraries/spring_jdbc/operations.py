"""What Spring's JDBC classes do with a statement once it is prepared and bound."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Closure, Instance, Object, Value, integer
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.spring.tx.errors import translating
from invcheck_java.libraries.spring_jdbc.rows import KeyHolder, RowReader, collect, only, with_rows
from invcheck_java.syntax import tree

Use = Callable[[Value], Value]  # Takes a JDBC statement.
Prepare = Callable[[Sequence[str] | None, Use], Value]  # Makes the statement, for these generated keys, and uses it.
_ROW_CALLBACKS = {"RowMapper": "mapRow", "RowCallbackHandler": "processRow", "ResultSetExtractor": "extractData"}


def call_back(m: Machine, callback: Value, method: str, *arguments: Value) -> Value:
    return m.each(
        java.require(m, callback),
        lambda one: one.run(arguments) if isinstance(one, Closure) else java.invoke(m, one, method, *arguments),
    )


def query(m: Machine, prepare: Prepare, use: Callable[[ResultSet], Value | None]) -> Value:
    return translating(
        m, lambda: prepare(None, lambda statement: with_rows(m, java.invoke(m, statement, "executeQuery"), use))
    )


def query_list(m: Machine, prepare: Prepare, read: RowReader) -> Value:
    return query(m, prepare, lambda rows: collect(m, rows, read))


def single(m: Machine, found: Value, required: bool = True) -> Value:
    none, several = "EmptyResultDataAccessException" if required else None, "IncorrectResultSizeDataAccessException"
    return m.each(found, lambda one: only(m, one, none, several) if isinstance(one, Collection) else one)


def mapping_with(m: Machine, mapper: Value) -> RowReader:
    return lambda rows, number: call_back(m, mapper, "mapRow", rows, integer(number))


def query_with(m: Machine, prepare: Prepare, callback: Value) -> Value:
    """Hand the rows to a `RowMapper`, a `RowCallbackHandler` or a `ResultSetExtractor`."""
    method = row_callback(m, callback)
    if method == "extractData":
        return query(m, prepare, partial(call_back, m, callback, method))
    if method == "mapRow":
        return query_list(m, prepare, mapping_with(m, callback))
    query_list(m, prepare, lambda rows, _: call_back(m, callback, method, rows))
    return NULL


def row_callback(m: Machine, callback: Value) -> str:
    """The method of the interface that Java would take a callback for."""
    one = m.options(java.require(m, callback))[0][1]
    lineage = m.lineage(one.kind) if isinstance(one, Object) else []
    if method := next((method for kind, method in _ROW_CALLBACKS.items() if kind in lineage), None):
        return method
    match one.node if isinstance(one, Closure) else None:
        case tree.Lambda(parameters, body):
            count, gives = len(parameters), not isinstance(body, tree.Block) or _returns_value(body)
        case tree.MethodReference(_, name) if target := _taking_rows(m, name):
            count, gives = len(target.parameters), target.result.name != "void"
        case _:
            m.unreadable("it is not known what this callback does with the rows", "docs/sql.md lists what is modelled")
    return "mapRow" if count == 2 else "extractData" if gives else "processRow"


def _returns_value(body: tree.Block) -> bool:
    inner = tuple(each for each in tree.find(body, tree.Node) if isinstance(each, tree.Lambda | tree.Method))
    jumps = set(tree.find(body, tree.Jump)) - set(tree.find(inner, tree.Jump))
    return any(each.kind == "return" and each.value for each in jumps)


def _taking_rows(m: Machine, name: str) -> tree.Method | None:
    named = (
        each.declaration
        for cls in m.environment.classes.mentioning(re.escape(name))
        for each in cls.methods_named(name)
    )
    return next((each for each in named if each.parameters and each.parameters[0].type.simple == "ResultSet"), None)


def update(m: Machine, prepare: Prepare, holder: Value = NULL, columns: Sequence[str] = ()) -> Value:
    def run(statement: Value) -> Value:
        count = java.invoke(m, statement, "executeUpdate")
        if isinstance(holder, KeyHolder):
            holder.fill(m, java.invoke(m, statement, "getGeneratedKeys"))
        return count

    if isinstance(holder, Instance):
        m.unreadable("this KeyHolder is not modelled", "docs/sql.md lists what is modelled")
    return translating(m, lambda: prepare(None if holder is NULL else columns, run))
