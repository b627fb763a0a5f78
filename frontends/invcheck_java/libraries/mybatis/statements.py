"""Runs the statement behind a mapper's method."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from xml.etree.ElementTree import Element

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Op
from invcheck_java.index.annotations import text
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java, overloads
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call
from invcheck_java.interpreter.state.values import NULL, Instance, Single, Value, boolean, integer, string
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection, to_array
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.mapping.properties import Typed
from invcheck_java.libraries.mybatis import results
from invcheck_java.libraries.mybatis.definitions import Definitions, definitions_of
from invcheck_java.libraries.mybatis.dynamic import Template
from invcheck_java.libraries.mybatis.ognl import Names, members, read_property
from invcheck_java.libraries.spring.tx import transactions
from invcheck_java.libraries.spring.tx.errors import translating
from invcheck_java.libraries.spring_jdbc import operations, rows
from invcheck_java.libraries.spring_jdbc.running import each_statement

_LAST_KEY = re.compile(r"last_insert_id|lastval|currval|identity", re.IGNORECASE)


def run(call: Call) -> Value | None:
    """None if the call is not to a mapper's statement."""
    m, mapper = call.m, call.kind
    if not isinstance(mapper, JavaClass) or mapper.kind != "interface":
        return None
    method = overloads.pick(m, mapper.methods_named(call.name), call.arguments)
    definitions = definitions_of(m.environment.classes, m.service)
    found = definitions.statement(mapper, call.name, m.settings.dialect)
    if method is None or found is None:
        return None
    element, namespace = found
    kinds = (method.owner.resolve(each.type.name) for each in method.declaration.parameters)
    if any({"RowBounds", "ResultHandler", "Page", "IPage"} & {*m.lineage(kind)} for kind in kinds):
        m.unreadable("paging and result handlers are not modelled", "use LIMIT in the statement")
    statement = _Statement(definitions, namespace, element, _names(m, method, call.arguments))
    result = Typed(method.declaration.result, method.owner).seen_from(mapper)
    if element.tag != "select":
        return _typed(m, statement.write(), result)
    if key := method.declaration.modifiers.annotation("MapKey"):
        return _by_key(m, statement.rows(result.argument(1)), text(key, method.owner) or "")
    return statement.select(result)


def _typed(m: Machine, count: Value, result: Typed) -> Value:
    if result.name.name == "void":
        return NULL
    if result.kind == "Boolean":
        return boolean(m.terms.apply(Op.GT, java.as_scalar(m, count, "int").term, const(0)))
    return java.coerce(
        m, java.as_scalar(m, count, "long" if result.kind == "Long" else "int"), result.name, result.context
    )


def _by_key(m: Machine, found: Value, name: str) -> Value:
    result = Map("HashMap")
    java.iterate(m, found, lambda each: result.put(m, m.each(each, partial(read_property, m, name)), each))
    return result


def _names(m: Machine, method: Method, arguments: Sequence[Value]) -> Names:
    parameters = method.declaration.parameters
    marks = [each.modifiers.annotation("Param") for each in parameters]
    if len(arguments) == 1 and marks == [None]:
        return _lone(m, arguments[0], parameters[0].name)
    variables: dict[str, Value] = {}
    for number, (parameter, mark, value) in enumerate(zip(parameters, marks, arguments, strict=True)):
        name = text(mark, method.owner) if mark else parameter.name
        variables |= dict.fromkeys((f"arg{number}", f"param{number + 1}", name or ""), value)
    everything = Map("HashMap", [(TRUE, MapEntry(string(name), value)) for name, value in variables.items()])
    return Names(m, {**variables, "_parameter": everything if arguments else NULL}, None if arguments else NULL)


def _lone(m: Machine, value: Value, name: str = "list") -> Names:
    if any(isinstance(one, Array | Collection) and not isinstance(one, Map) for _, one in m.options(value)):
        return Names(m, dict.fromkeys(("_parameter", "collection", "list", "array", name), value))
    return Names(m, {"_parameter": value}, value)


@dataclass(frozen=True)
class _Statement:
    definitions: Definitions
    namespace: str
    element: Element
    names: Names
    within: tuple[Element, ...] = ()  # The selects that it is nested in.

    @property
    def m(self) -> Machine:
        return self.names.m

    @property
    def _asked(self) -> set[Element]:
        """The queries of the current transaction since its last write."""
        transaction = transactions.current(self.m)
        return self.m.local(("mybatis session", transaction), set) if transaction else set()

    def _prepare(self, element: Element) -> operations.Prepare:
        if element.get("statementType", "PREPARED") == "CALLABLE" or element.get("databaseId"):
            self.m.unreadable("stored procedures and databaseId are not modelled", "use one plain statement")
        script = Template(self.definitions, self.namespace, self.names, {}).script(element)
        return partial(each_statement, self.m, script)

    # Reading.

    def select(self, result: Typed) -> Value:
        m, wanted = self.m, results.element_type(self.m, result)
        found = self.rows(wanted)
        if result.name.name == "void":
            return NULL
        if wanted is not result and result.kind != "Optional":
            if result.name.dimensions:
                return to_array(m, java.entries_of(m, found), wanted.name)
            collection = results.new_collection(m, result)
            java.invoke(m, collection, "addAll", found)
            return collection
        one = m.each(
            found,
            lambda each: rows.only(m, each, None, "MyBatisSystemException") if isinstance(each, Collection) else each,
        )
        if result.primitive:
            m.fail("BindingException", m.is_null(one))
        return Optional(one) if result.kind == "Optional" else java.coerce(m, one, result.name, result.context)

    def rows(self, wanted: Typed) -> Value:
        m = self.m
        cached = (
            each.tag in ("cache", "cache-ref") for root in self.definitions.roots(self.namespace) for each in root
        )
        if any(cached) and self.element.get("useCache") != "false":
            message = f"the cache of {self.namespace.rpartition('.')[2]} is taken never to answer a query"
            m.note("mapper-cache", message, 'use useCache="false" where a stale answer matters')
        if self.element in self._asked and not self.within:
            message = "this query is taken to reach the database again, though its session may answer it from memory"
            m.note("session-cache", message, 'use flushCache="true" where a stale answer matters')
        if self.element.get("flushCache", "").lower() != "true":
            self._asked.add(self.element)
        shape = results.shape_of(m, self.definitions, self.namespace, self.element, wanted)
        reader = partial(results.Reader, m, self.definitions, self._nested, shape)
        return operations.query(m, self._prepare(self.element), lambda found: reader(found).read())

    def _nested(self, namespace: str, reference: str, parameter: Value, result: Typed) -> Value:
        m, found = self.m, self.definitions.find(namespace, reference, "select")
        if found is None:
            m.unreadable(f"there is no select {reference}", "include its mapper in the app folder")
        within, most = (*self.within, self.element), max(m.settings.loop, 1)
        if within.count(found[0]) > most:
            text = f"runs in which {reference} is nested in itself more than {most} times are left out"
            m.note("loop-bound", text, "raise the bound with --loop")
            m.assume(FALSE, loop=True)
            return NULL
        return _Statement(self.definitions, found[1], found[0], _lone(m, parameter), within).select(result)

    # Writing.

    def write(self) -> Value:
        element, query = self.element, self.element.find("selectKey")
        self._asked.clear()
        if query is None:
            usual = str(self.definitions.generates_keys and element.tag == "insert").lower()
            if element.get("keyProperty") and element.get("useGeneratedKeys", usual) == "true":
                return self._insert_with_keys(element)
            return operations.update(self.m, self._prepare(element))
        if query.get("order") == "BEFORE":
            self._select_key(query)
            return operations.update(self.m, self._prepare(element))
        if _LAST_KEY.search("".join(query.itertext())):  # That comes to the same as asking the driver.
            return self._insert_with_keys(query)
        count = operations.update(self.m, self._prepare(element))
        self._select_key(query)
        return count

    def _insert_with_keys(self, keyed: Element) -> Value:
        m = self.m

        def execute(statement: Value) -> Value:
            count = java.invoke(m, statement, "executeUpdate")
            rows.with_rows(m, java.invoke(m, statement, "getGeneratedKeys"), partial(self._assign_keys, keyed))
            return count

        columns = re.findall(r"\w+", self.element.get("keyColumn", "").lower())
        return translating(m, lambda: self._prepare(self.element)(columns, execute))

    def _select_key(self, query: Element) -> None:
        operations.query(self.m, self._prepare(query), partial(self._assign_keys, query))

    def _assign_keys(self, keyed: Element, keys: ResultSet) -> None:
        """Each row goes to one of the objects that were inserted."""
        m = self.m

        def assign(column: int, name: str, number: int, holder: Single) -> None:
            if isinstance(holder, Map):
                holder.put(m, string(name), rows.column(m, keys, column, "Object"))
            elif isinstance(holder, Collection):
                m.each(java.invoke(m, holder, "get", integer(number)), partial(assign, column, name, number))
            elif isinstance(holder, Instance) and (setter := members(holder.cls, True).get(name)):
                setter.write(m, holder, rows.column(m, keys, column, setter.type.kind))
            else:
                m.unreadable(f"the key property {name} cannot be set on this parameter", "check keyProperty")

        def read(found: ResultSet, number: int) -> Value:
            for column, path in enumerate(keyed.get("keyProperty", "").split(",")):
                owner, _, name = path.strip().rpartition(".")
                lone = "param1" if "param1" in self.names.variables else "_parameter"
                m.each(self.names.value(owner or lone), partial(assign, column, name, number))
            return NULL

        rows.collect(m, keys, read)
