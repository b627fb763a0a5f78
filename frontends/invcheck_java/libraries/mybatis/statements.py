"""Runs the statement behind a mapper's method, or the one that a `SqlSession` is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from xml.etree.ElementTree import Element

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Op
from invcheck_ir.source import UnreadableError
from invcheck_java.accounting.effects import Effects
from invcheck_java.index.annotations import text
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Action, Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    ClassObject,
    Instance,
    Object,
    Single,
    Value,
    boolean,
    integer,
    string,
)
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection, to_array
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.mapping.properties import Typed
from invcheck_java.libraries.mybatis import effects, paging, providers, results
from invcheck_java.libraries.mybatis.definitions import STATEMENTS, Definitions, Found, definitions_of
from invcheck_java.libraries.mybatis.dynamic import Template
from invcheck_java.libraries.mybatis.ognl import Names, members, read_property
from invcheck_java.libraries.mybatis.session import Session
from invcheck_java.libraries.spring_jdbc import rows
from invcheck_java.libraries.spring_jdbc.scripts import Part, Script
from invcheck_java.syntax.tree import OBJECT, TypeName

MODELS = Models(packages="org.apache.ibatis org.mybatis")
MODELS.extends("SqlSession", "SqlSessionTemplate")
_LAST_KEY = ("LAST_INSERT_ID", "LASTVAL", "CURRVAL", "IDENTITY", "SCOPE_IDENTITY")


def run(call: Call, mapper: JavaClass, method: Method, found: Found) -> Value:
    m, (element, namespace) = call.m, found
    definitions = definitions_of(m.environment.classes, m.service)
    kinds = [_library_types(m, method, each.type) for each in method.declaration.parameters]
    page = next((each for each, kind in zip(call.arguments, kinds, strict=False) if kind & {*paging.PAGE_TYPES}), NULL)
    bounds = next((each for each, kind in zip(call.arguments, kinds, strict=False) if "RowBounds" in kind), NULL)
    result = Typed(method.declaration.result, method.owner).seen_from(mapper)

    def act() -> Value:
        if any("ResultHandler" in kind for kind in kinds):
            m.unreadable("a result handler is not modelled", "docs/sql.md lists what is")
        statement = _Statement(definitions, namespace, element, _names(m, method, call.arguments, kinds))
        if element.tag != "select":
            return _typed(m, statement.write(), result)
        if key := method.declaration.modifiers.annotation("MapKey"):
            return _by_key(m, statement.rows(result.argument(1)), text(key, method.owner) or "")
        if page is not NULL and definitions.uses_plus:
            found = m.each(paging.as_page(m, page), partial(statement.on_page, result.argument()))
            is_page = paging.simple_name(result.kind) in paging.PAGE_TYPES
            return found if is_page else java.invoke(m, found, "getRecords")
        return m.each(
            bounds, lambda one: statement.select(result, one.window if isinstance(one, paging.Bounds) else None)
        )

    return locally(m, act, effects.of_statement(definitions, *found))


def locally(m: Machine, action: Action, most: Effects) -> Value:
    """Run an action. If part of it cannot be read, the gap reaches only the tables that it was seen to write."""
    try:
        return action() or NULL
    except UnreadableError as error:
        named = frozenset(name for name, table in m.environment.schema.items() if table.sql_name in most.tables)
        raise UnreadableError(error.problem, None if most.unread else named) from None


def _library_types(m: Machine, method: Method, declared: TypeName) -> set[str]:
    return {
        paging.simple_name(each) for each in m.lineage(method.owner.resolve(declared.name)) if isinstance(each, str)
    }


def _typed(m: Machine, count: Value, result: Typed) -> Value:
    if result.name.name == "void":
        return NULL
    if result.kind == "Boolean":
        return boolean(m.terms.apply(Op.GT, java.as_scalar(m, count, "int").term, const(0)))
    number = java.as_scalar(m, count, "long" if result.kind == "Long" else "int")
    return java.coerce(m, number, result.name, result.context)


def _by_key(m: Machine, found: Value, name: str) -> Value:
    result = Map("HashMap")
    java.iterate(m, found, lambda each: result.put(m, m.each(each, partial(read_property, m, name)), each))
    return result


def _names(m: Machine, method: Method, arguments: Sequence[Value], kinds: Sequence[set[str]]) -> Names:
    given = zip(method.declaration.parameters, arguments, kinds, strict=True)
    passed = [
        (each, each.modifiers.annotation("Param"), value) for each, value, kind in given if "RowBounds" not in kind
    ]
    if len(passed) == 1 and passed[0][1] is None:
        return _lone(m, passed[0][2], passed[0][0].name)
    variables: dict[str, Value] = {}
    for number, (parameter, mark, value) in enumerate(passed):
        name = (text(mark, method.owner) if mark else parameter.name) or ""
        name = {"WRAPPER": "ew", "ENTITY": "et"}.get(name, name)  # The constants of MyBatis-Plus.
        variables |= dict.fromkeys((f"arg{number}", f"param{number + 1}", name), value)
    everything = Map("HashMap", [(TRUE, MapEntry(string(name), value)) for name, value in variables.items()])
    return Names(m, {**variables, "_parameter": everything if passed else NULL}, None if passed else NULL)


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
    def _session(self) -> Session:
        return Session(self.m, self.definitions, self.namespace)

    def _script(self, element: Element) -> Script:
        if element.get("statementType", "PREPARED") == "CALLABLE":
            self.m.unreadable("a stored procedure is not modelled", "docs/sql.md lists what is")
        if not element.get("provider"):
            return Template(self.definitions, self.namespace, self.names, {}).script(element)
        parts: list[Part] = []
        for when, script, names in providers.provided(self.definitions, element, self.names):
            parts.append(Template(self.definitions, self.namespace, names, {}).when(when, script))
        return parts

    # Reading.

    def select(self, result: Typed, window: paging.Window | None = None) -> Value:
        m, wanted = self.m, results.element_type(self.m, result)
        found = self.rows(wanted, window)
        if result.name.name == "void":
            return NULL
        if result.name.dimensions and wanted is not result:
            return to_array(m, java.entries_of(m, found), wanted.name)
        if "Set" in m.lineage(result.kind):
            collection = results.new_collection(m, result)
            java.invoke(m, collection, "addAll", found)
            return collection
        if wanted is not result and result.kind != "Optional":
            return found
        one = only(m, found)
        if result.primitive:
            m.fail("BindingException", m.is_null(one))
        return Optional(one) if result.kind == "Optional" else java.coerce(m, one, result.name, result.context)

    def on_page(self, wanted: Typed, page: Single) -> Value:
        if not isinstance(page, paging.Page):
            return paging.Page(rows=self.rows(wanted))
        return page.fill(self.m, self.rows(wanted, page.window(self.m) if self.definitions.paginates else None))

    def rows(self, wanted: Typed, window: paging.Window | None = None) -> Value:
        m, session = self.m, self._session
        if self.element.get("flushCache", "").lower() == "true":
            session.flush()
        shape = results.shape_of(m, self.definitions, self.namespace, self.element, wanted)
        script, shared = self._script(self.element), self.element.get("useCache") != "false"

        def read(found: ResultSet) -> Value:
            return results.Reader(m, self.definitions, self._nested, shape, found).read()

        def run(tail: Script) -> Value:
            return session.query(self.element, [*script, *tail], read, shared)

        return run(window.clause() if window else []) if window or self.within else session.paged(run)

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
        if query is None:
            usual = str(self.definitions.generates_keys and element.tag == "insert").lower()
            wants_keys = element.get("keyProperty") and element.get("useGeneratedKeys", usual) == "true"
            return self._write(element if wants_keys else None)
        if query.get("order") == "BEFORE":
            self._select_key(query)
            return self._write(None)
        words = self.m.environment.reader.tokens("".join(query.itertext()))
        if any(word.key in _LAST_KEY for word in words):  # That comes to the same as asking the driver.
            return self._write(query)
        count = self._write(None)
        self._select_key(query)
        return count

    def _write(self, keyed: Element | None) -> Value:
        """`keyed` names the properties that take the generated keys."""
        if keyed is None:
            return self._session.update(self._script(self.element))
        columns = [each.strip() for each in self.element.get("keyColumn", "").lower().split(",") if each.strip()]
        return self._session.update(self._script(self.element), columns, partial(self._assign_keys, keyed))

    def _select_key(self, query: Element) -> None:
        self._session.query(object(), self._script(query), partial(self._assign_keys, query), shared=False)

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
            elif isinstance(holder, Instance):
                m.fail("MyBatisSystemException")

        def read(found: ResultSet, number: int) -> Value:
            for column, path in enumerate(keyed.get("keyProperty", "").split(",")[: len(keys.labels)]):
                owner, _, name = path.strip().rpartition(".")
                lone = "param1" if "param1" in self.names.variables else "_parameter"
                m.each(self.names.value(owner or lone), partial(assign, column, name, number))
            return NULL

        rows.collect(m, keys, read)


def only(m: Machine, found: Value) -> Value:
    """The one element of a query's result, or null."""
    return m.each(
        found, lambda one: rows.only(m, one, None, "MyBatisSystemException") if isinstance(one, Collection) else one
    )


# A session that the application holds. Spring's takes part in its transactions, as a mapper does.


class _SqlSession(Object):
    kind = "SqlSessionTemplate"
    reaches_database = True


@MODELS.provider("SqlSession SqlSessionTemplate")
def _provide_session(m: Machine) -> Value:
    return _SqlSession()


@MODELS.method("SqlSession", "selectOne selectList insert update delete")
def _by_name(call: Call, session: Object) -> Value:
    m, name = call.m, str(call.constant(0))
    definitions = definitions_of(m.environment.classes, m.service)
    found = definitions.find("", name, *STATEMENTS, dialect=m.settings.dialect)
    if found is None or len(call.arguments) > 2:
        raise UnmodelledError
    statement = _Statement(definitions, found[1], found[0], _lone(m, call[1] if call.arguments[1:] else NULL))
    if not call.name.startswith("select"):
        return statement.write()
    selected = statement.rows(Typed(OBJECT, m.context))
    return only(m, selected) if call.name == "selectOne" else selected


@MODELS.method("SqlSession", "getMapper")
def _get_mapper(call: Call, session: Object) -> Value:
    wanted = call[0]
    if not isinstance(wanted, ClassObject) or not isinstance(wanted.named, JavaClass):
        raise UnmodelledError
    return java.provide(call.m, TypeName(wanted.named.name), wanted.named, wanted.named.name)
