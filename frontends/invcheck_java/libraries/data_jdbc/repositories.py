"""The methods of a Spring Data JDBC repository: inherited, with `@Query`, or derived from their names."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Op
from invcheck_java.index import annotations
from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Unknown, Value, boolean, integer, string
from invcheck_java.libraries.data_jdbc.aggregates import HINT, Store, bound
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map, MapEntry
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.libraries.jpa.query.paging import Page, Pageable, Sort
from invcheck_java.libraries.mapping.properties import Typed
from invcheck_java.libraries.spring.tx import demarcation, transactions
from invcheck_java.libraries.spring_jdbc import operations, rows
from invcheck_java.libraries.spring_jdbc.parameters import each_named
from invcheck_java.libraries.spring_jdbc.running import each_statement
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Part, Script, Trim, When, joined, quoted, value_list

_DERIVED = re.compile(r"(find|read|get|query|search|stream|count|exists|delete|remove)(\w*?)By(\w*?)(?:OrderBy(\w+))?")
# The SQL for each keyword, with `@` for the column. Longer keywords come first.
_TESTS = {
    "NotNull": "@ IS NOT NULL",
    "Null": "@ IS NULL",
    "NotBetween": "@ NOT BETWEEN ? AND ?",
    "Between": "@ BETWEEN ? AND ?",
    "LessThanEqual": "@ <= ?",
    "GreaterThanEqual": "@ >= ?",
    "LessThan|Before": "@ < ?",
    "GreaterThan|After": "@ > ?",
    "NotLike": "@ NOT LIKE ?",
    "Like": "@ LIKE ?",
    "StartingWith|StartsWith": "STARTS_WITH(@, ?)",
    "EndingWith|EndsWith": "@ LIKE CONCAT('%', ?)",
    "NotContaining": "STRPOS(@, ?) = 0",
    "Containing|Contains": "STRPOS(@, ?) > 0",
    "NotIn": "@ NOT IN",
    "In": "@ IN",
    "True": "@ = TRUE",
    "False": "@ = FALSE",
    "Not": "@ <> ?",
    "Equals|": "@ IS NOT DISTINCT FROM ?",
}
_LOCKS = {"PESSIMISTIC_WRITE": " FOR UPDATE", "PESSIMISTIC_READ": " FOR SHARE"}


@dataclass(frozen=True)
class Repository:
    store: Store
    cls: JavaClass

    @property
    def m(self) -> Machine:
        return self.store.m

    def call(self, name: str, arguments: Sequence[Value], method: Method | None) -> Value:
        """The inherited methods that write have a transaction of their own."""
        m = self.m
        definition = demarcation.declared(m, method, self.cls) if method else None
        query = method.declaration.modifiers.annotation("Query") if method else None
        if method and query:
            run = partial(self._annotated, method, annotations.text(query, method.owner) or "", arguments)
        else:
            run = partial(self._inherited, name, arguments, method)
            definition = definition or (transactions.Definition() if name.startswith(("save", "delete")) else None)
        return transactions.transactional(m, definition, run) if definition else run()

    def _inherited(self, name: str, arguments: Sequence[Value], method: Method | None) -> Value:
        m, store = self.m, self.store
        match name, arguments:
            case "save", [value]:
                return store.save(value)
            case "saveAll", [values]:
                saved = Collection("ArrayList")
                java.iterate(m, values, lambda each: java.invoke(m, saved, "add", store.save(each)))
                return saved
            case "delete", [value]:
                store.delete(store.key.field.read(m, value), java.require(m, value))
            case "deleteById", [key]:
                store.delete(self._required(key))
            case "deleteAll" | "deleteAllById", [values]:
                java.iterate(m, values, lambda each: self._inherited(name.replace("All", ""), [each], None))
            case "deleteAll", []:
                store.delete_all()
            case "findById", [key]:
                found = store.select(["WHERE ", *store.test(store.key.column, self._required(key)), self._lock(method)])
                return self._shaped(found, method) if method else Optional(operations.single(m, found, required=False))
            case "existsById", [key]:
                return self._exists(["WHERE ", *store.test(store.key.column, self._required(key))])
            case "findAllById", [keys]:
                return store.select(["WHERE ", *self._among(f"{quoted(m, store.key.column)} IN", keys)])
            case "findAll", _:
                found = store.select(self._window(arguments, []))
                return self._paged(found, arguments) if any(isinstance(each, Pageable) for each in arguments) else found
            case "count", []:
                return self._count([])
            case _ if method and (match := _DERIVED.fullmatch(name)):
                return self._derived(match, arguments, method)
            case _:
                raise UnmodelledError
        return NULL

    def _required(self, key: Value) -> Value:
        self.m.fail("IllegalArgumentException", self.m.is_null(key))
        return key

    def _count(self, where: Script) -> Value:
        m, script = self.m, [f"SELECT COUNT(*) FROM {self.store.table} ", *where]
        return operations.single(
            m, operations.query_list(m, partial(each_statement, m, script), rows.reader_for(m, "Long"))
        )

    def _exists(self, where: Script) -> Value:
        return boolean(self.m.terms.apply(Op.GT, java.as_scalar(self.m, self._count(where), "long").term, ZERO))

    def _lock(self, method: Method | None) -> str:
        mark = method.declaration.modifiers.annotation("Lock") if method else None
        return _LOCKS.get(annotations.text(mark, method.owner) or "", "") if method and mark else ""

    def _annotated(self, method: Method, sql: str, arguments: Sequence[Value]) -> Value:
        m, declaration = self.m, method.declaration
        if not sql or ":#{" in sql:
            m.unreadable("a named query, or an expression in a @Query, is not modelled", HINT)
        marks = [each.modifiers.annotation("Param") for each in declaration.parameters]
        names = [
            annotations.text(mark, method.owner) if mark else e.name
            for e, mark in zip(declaration.parameters, marks, strict=True)
        ]
        given = [
            (TRUE, MapEntry(string(name or ""), bound(m, each).value))
            for name, each in zip(names, arguments, strict=True)
        ]
        prepare = partial(each_named, m, const(sql), Map("HashMap", given))
        if declaration.modifiers.annotation("Modifying"):
            return self._counted(operations.update(m, prepare), method)
        result = Typed(declaration.result, method.owner).seen_from(self.cls)
        wanted = result.argument() if result.name.arguments else result
        if wanted.bean is self.store.entity.cls:
            return self._shaped(self.store.load(prepare), method)
        return self._shaped(operations.query_list(m, prepare, rows.reader_for(m, wanted.kind)), method)

    def _counted(self, count: Value, method: Method) -> Value:
        m, result = self.m, method.declaration.result
        if result.name.lower() == "boolean":
            return boolean(m.terms.apply(Op.GT, java.as_scalar(m, count, "int").term, ZERO))
        return NULL if result.name == "void" else java.coerce(m, count, result, method.owner)

    def _shaped(self, found: Value, method: Method) -> Value:
        m, result = self.m, Typed(method.declaration.result, method.owner)
        if result.kind == "Stream":
            return java.invoke(m, found, "stream")
        if "Iterable" in m.lineage(result.kind):
            return Collection("LinkedHashSet", java.entries_of(m, found)) if result.kind == "Set" else found
        one = operations.single(m, found, required=False)
        return Optional(one) if result.kind == "Optional" else java.coerce(m, one, result.name, result.context)

    # Derived queries.

    def _derived(self, match: re.Match[str], arguments: Sequence[Value], method: Method) -> Value:
        m, (verb, subject, predicate, order) = self.m, match.groups("")
        values = iter(each for each in arguments if not isinstance(each, Pageable | Sort))
        alternatives = [
            joined([self._test(part, values) for part in re.split(r"And(?=[A-Z])", each)], " AND ")
            for each in filter(None, re.split(r"Or(?=[A-Z])", predicate))
        ]
        where = [Trim(joined(alternatives, " OR "), "WHERE")]
        if verb in ("count", "exists"):
            return self._exists(where) if verb == "exists" else self._counted(self._count(where), method)
        keys = re.findall(r"(\w+?)(Asc(?=[A-Z]|$)|Desc(?=[A-Z]|$)|$)", order)
        top = re.search(r"(?:First|Top)(\d*)", subject)
        window = self._window(arguments, [(name, direction == "Desc") for name, direction in keys])
        found = self.store.select([*where, *window, f" LIMIT {top[1] or 1}" if top else "", self._lock(method)])
        if verb in ("delete", "remove"):
            java.iterate(m, found, lambda each: self._inherited("delete", [each], None))
            return self._counted(java.invoke(m, found, "size"), method)
        result = Typed(method.declaration.result, method.owner).seen_from(self.cls)
        if (result.argument() if result.name.arguments else result).bean is not self.store.entity.cls:
            m.unreadable("a projection is not modelled", HINT, writes=frozenset())
        return self._paged(found, arguments) if result.kind in ("Page", "Slice") else self._shaped(found, method)

    def _column(self, path: str) -> str:
        column = self.store.entity.paths().get(path[0].upper() + path[1:].replace("_", ""))
        if column is None:
            raise UnmodelledError
        return quoted(self.m, column)

    def _test(self, written: str, values: Iterator[Value]) -> Script:
        m, paths = self.m, self.store.entity.paths()
        part, blind = re.subn(r"Ignor(?:ing|e)Case", "", written.replace("_", ""))
        found = ((re.fullmatch(rf"(\w+?)(?:Is)?(?:{words})", part), sql) for words, sql in _TESTS.items())
        path, sql = next(((match[1], sql) for match, sql in found if match and match[1] in paths), (part, ""))
        sql = sql.replace("@", "UPPER(@)").replace("?", "UPPER(?)") if blind else sql
        first, *rest = sql.replace("@", self._column(path)).split("?")
        if first.endswith(" IN"):
            return self._among(first, next(values))
        given = [next(values) for _ in rest]
        if "DISTINCT" in first:  # A plain equality is the one that an index serves.
            absent, column = m.is_null(given[0]), first.partition(" IS ")[0]
            equal: Script = [f"{column} = {'UPPER(' * blind}", bound(m, given[0]), rest[0]]
            return [When(absent, [f"{column} IS NULL"]), When(m.terms.not_(absent), equal)]
        return [first, *(part for value, text in zip(given, rest, strict=True) for part in (bound(m, value), text))]

    def _among(self, start: str, given: Value) -> Script:
        m = self.m
        values = [(when, bound(m, each).value) for when, each in java.entries_of(m, given)]
        some = m.terms.or_(*(when for when, _ in values))
        return [When(some, [start, *value_list(m, values)]), When(m.terms.not_(some), [str("NOT" in start).upper()])]

    def _window(self, arguments: Sequence[Value], keys: Sequence[tuple[str, bool]]) -> Script:
        """An order that is not known is left out, so that the rows come in any."""
        page = next((each for each in arguments if isinstance(each, Pageable)), None)
        sort = next((each for each in (*arguments, page and page.sort) if isinstance(each, Sort)), Sort())
        order = ", ".join(self._column(name) + " DESC" * descends for name, descends in (*keys, *(sort.keys or ())))
        script: list[Part] = [Trim([order], "ORDER BY")]
        if page and page.size:
            script += [" LIMIT ", Bound(integer(page.size)), " OFFSET ", Bound(integer(page.offset(self.m)))]
        return script

    def _paged(self, found: Value, arguments: Sequence[Value]) -> Value:
        page = next((each for each in arguments if isinstance(each, Pageable)), Pageable(ZERO, None))
        total = java.as_scalar(self.m, Unknown("the number of rows on all pages", self.m.span, nullable=False), "long")
        return Page(java.entries_of(self.m, found), page, total.term)
