"""`JdbcClient`."""

from collections.abc import Sequence
from functools import partial

from invcheck_ir.expr import TRUE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Cell, ClassObject, Object, Value, integer
from invcheck_java.libraries.jdbc.statements import key_columns
from invcheck_java.libraries.jdk.collections import Collection, filled, listed
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.spring_jdbc import operations, rows
from invcheck_java.libraries.spring_jdbc.parameters import each_named
from invcheck_java.libraries.spring_jdbc.running import prepared

MODELS = Models()


class _Client(Object):
    kind = "JdbcClient"
    reaches_database = True


class _Statement(Object):
    kind = "StatementSpec"
    reaches_database = True

    def __init__(self, m: Machine, text: Value) -> None:
        self.m, self.text = m, java.text_of(m, text)
        self.positional, self.named = Collection("ArrayList"), Map("LinkedHashMap")
        self.source = Cell(NULL)

    def prepare(self, keys: Sequence[str] | None, use: operations.Use) -> Value:
        m, source = self.m, self.m.read(self.source)
        if source is not NULL or self.named.held.content:
            return each_named(m, self.text, m.select(m.is_null(source), self.named, source), keys, use)
        sizes = m.cases(self.positional.size(m)) or [(TRUE, 0)]
        return m.branch((when, partial(self._positional, size, keys, use)) for when, size in sizes)

    def _positional(self, size: int, keys: Sequence[str] | None, use: operations.Use) -> Value:
        values = [java.invoke(self.m, self.positional, "get", integer(index)) for index in range(size)]
        return use(prepared(self.m, self.text, values, keys))


class _Query(Object):
    kind = "MappedQuerySpec"
    reaches_database = True

    def __init__(self, statement: _Statement, read: rows.RowReader) -> None:
        self.statement, self.read = statement, read


@MODELS.provider("JdbcClient")
def _provide(m: Machine) -> Value:
    return _Client()


@MODELS.static("JdbcClient", "create")
def _create(call: Call) -> Value:
    return _Client()


@MODELS.method("JdbcClient", "sql")
def _sql(call: Call, client: _Client) -> Value:
    return _Statement(call.m, call[0])


@MODELS.method("StatementSpec", "param")
def _param(call: Call, statement: _Statement) -> Value:
    m, positional = call.m, statement.positional
    if len(call.arguments) == 1:
        positional.add(m, call[0])
    elif call.scalar(0).kind == "String":
        statement.named.put(m, call[0], call[1])
    else:
        index = call.constant(0) - 1
        while call.known(positional.size(m)) <= index:
            positional.add(m, NULL)
        java.invoke(m, positional, "set", integer(index), call[1])
    return statement


@MODELS.method("StatementSpec", "params paramSource")
def _params(call: Call, statement: _Statement) -> Value:
    m, first = call.m, call.m.options(call[0])[0][1] if call.arguments else NULL
    if call.name == "paramSource":
        m.write(statement.source, call[0])
    elif isinstance(first, Map):
        java.invoke(m, statement.named, "putAll", call[0])
    else:
        values = call[0] if isinstance(first, Collection) else Collection("ArrayList", listed(m, call.arguments))
        java.invoke(m, statement.positional, "addAll", values)
    return statement


@MODELS.method("StatementSpec", "update")
def _update(call: Call, statement: _Statement) -> Value:
    columns = key_columns(call, *call.arguments[1:])
    return operations.update(call.m, statement.prepare, call[0] if call.arguments else NULL, columns)


@MODELS.method("StatementSpec", "query")
def _query(call: Call, statement: _Statement) -> Value:
    m = call.m
    if not call.arguments:
        return _Query(statement, partial(rows.as_map, m))
    if isinstance(wanted := call[0], ClassObject):
        return _Query(statement, rows.reader_for(m, wanted.named))
    if operations.row_callback(m, wanted) == "mapRow":
        return _Query(statement, operations.mapping_with(m, wanted))
    return operations.query_with(m, statement.prepare, wanted)


@MODELS.method(
    "MappedQuerySpec",
    "list set stream single optional listOfRows singleRow singleColumn singleValue optionalValue rowSet",
)
def _fetch(call: Call, query: _Query) -> Value:
    m, name, prepare = call.m, call.name, query.statement.prepare
    if name == "rowSet":
        return operations.query(m, prepare, lambda found: found)
    read = partial(rows.as_value, m, "Object") if name.endswith(("Column", "Value")) else query.read
    found = operations.query_list(m, prepare, read)
    if name.startswith("optional"):
        return Optional(operations.single(m, found, required=False))
    if name in ("single", "singleRow", "singleValue"):
        return operations.single(m, found)
    if name == "set":
        return filled(m, "LinkedHashSet", java.entries_of(m, found))
    return java.invoke(m, found, "stream") if name == "stream" else found
