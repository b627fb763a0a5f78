"""The methods of `BaseMapper`, each as the script that MyBatis-Plus writes for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from xml.etree.ElementTree import Element

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import UnmodelledError
from invcheck_java.interpreter.state.values import NULL, Instance, Scalar, Single, Value, boolean, integer
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jdk.maps import Map
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.mapping.properties import Typed
from invcheck_java.libraries.mybatis import paging, results
from invcheck_java.libraries.mybatis.plus import fills
from invcheck_java.libraries.mybatis.plus.entities import Attribute, Entity
from invcheck_java.libraries.mybatis.plus.wrappers import Wrapper, bound, each_wrapper, is_wrapper, require_all
from invcheck_java.libraries.mybatis.session import Session
from invcheck_java.libraries.mybatis.statements import only
from invcheck_java.libraries.spring_jdbc import rows
from invcheck_java.libraries.spring_jdbc.scripts import Part, Script, Trim, When, value_list
from invcheck_java.syntax.tree import TypeName

_ROW_TYPES = {"selectMaps": "Map", "selectMapsPage": "Map", "selectObjs": "Object", "selectCount": "Long"}


@dataclass(frozen=True)
class Mapper:
    session: Session
    entity: Entity

    @property
    def m(self) -> Machine:
        return self.session.m

    def call(self, name: str, arguments: Sequence[Value]) -> Value:
        m = self.m
        match name, arguments:
            case "insert" | "updateById" | "insertOrUpdate", [many, *_] if is_collection(m, many):
                java.iterate(m, many, lambda each: self.call(name, [each]))
                return Collection("ArrayList")
            case "insertBatchSomeColumn", [many]:
                java.iterate(m, many, self._insert)
                return java.invoke(m, many, "size")
            case "insert", [value]:
                return self._insert(value)
            case "insertOrUpdate", [value]:
                return self._insert_or_update(value)
            case "updateById", [value]:
                return self._update(java.require(m, value), self._keyed(self._key.field.read(m, value)))
            case "update", [*value, wrapper]:
                return each_wrapper(m, wrapper, partial(self._update, value[0] if value else NULL))
            case "deleteById", [given, *_]:
                return self._delete(self._keyed(self._key_in(given)), given if self._is_entity(given) else NULL)
            case "deleteBatchIds" | "deleteByIds", [keys, *_]:
                nothing = java.as_condition(m, java.invoke(m, keys, "isEmpty"))
                return m.when(nothing, lambda: integer(0), lambda: self._delete(self._among(keys)))
            case "deleteByMap", [values]:
                return self._delete(require_all(m, Wrapper(), values))
            case "delete", [wrapper]:
                return each_wrapper(m, wrapper, self._delete)
        return self._query(name, arguments)

    def _query(self, name: str, arguments: Sequence[Value]) -> Value:
        m = self.m
        match name, arguments:
            case "selectById", [key]:
                return only(m, self._select(name, self._keyed(key)))
            case "selectBatchIds" | "selectByIds", [keys]:
                return self._select(name, self._among(keys))
            case "selectByMap", [values]:
                return self._select("selectList", require_all(m, Wrapper(), values))
            case "selectOne", [wrapper, *strict]:
                found = self._query("selectList", [wrapper])
                first = partial(first_of, m, found)
                return m.when(java.as_condition(m, strict[0]) if strict else TRUE, partial(only, m, found), first)
            case "selectCount", [wrapper]:
                return only(m, each_wrapper(m, wrapper, partial(self._select, name)))
            case "exists", [wrapper]:
                count = java.as_scalar(m, self._query("selectCount", [wrapper]), "long")
                return boolean(m.terms.apply(Op.GT, count.term, ZERO))
            case "selectList" | "selectMaps" | "selectObjs", [wrapper]:
                return each_wrapper(m, wrapper, partial(self._select, name))
            case "selectPage" | "selectMapsPage" | "selectList" | "selectMaps", [page, wrapper] if not is_wrapper(
                m, page
            ):
                filled = m.each(paging.as_page(m, page), partial(self._on_page, name, wrapper))
                return filled if name.endswith("Page") else java.invoke(m, filled, "getRecords")
        raise UnmodelledError

    # Conditions.

    @property
    def _key(self) -> Attribute:
        if self.entity.key is None:
            self.m.unreadable(f"{self.entity.cls.name} has no key", "check that it has the field that @TableId marks")
        return self.entity.key

    def _is_entity(self, value: Value) -> bool:
        return any(isinstance(one, Instance) for _, one in self.m.options(value))

    def _key_in(self, value: Value) -> Value:
        return self._key.field.read(self.m, value) if self._is_entity(value) else value

    def _keyed(self, key: Value) -> Wrapper:
        wrapper = Wrapper()
        wrapper.require(self.m, [f"{self._key.column} = ", bound(self.m, key, self._key.handler)])
        return wrapper

    def _among(self, keys: Value) -> Wrapper:
        m, wrapper = self.m, Wrapper()
        listed = [(when, bound(m, self._key_in(each)).value) for when, each in java.entries_of(m, keys)]
        wrapper.require(m, [f"{self._key.column} IN ", *value_list(m, listed)])
        return wrapper

    def _uses(self, attribute: Attribute, value: Value, use: str) -> Expr:
        """When a statement has a place for an attribute of an entity."""
        m, strategy = self.m, attribute.strategies[use]
        if use in attribute.fills or strategy in ("ALWAYS", "NEVER"):
            return const(use in attribute.fills or strategy == "ALWAYS")
        held = attribute.field.read(m, value)
        is_text = strategy == "NOT_EMPTY" and isinstance(held, Scalar) and held.term.type is Type.TEXT
        empty = m.terms.apply(Op.EQ, held.term, const("")) if is_text and isinstance(held, Scalar) else FALSE
        return m.terms.not_(m.terms.or_(m.is_null(held), empty))

    def _value(self, attribute: Attribute, value: Value) -> Part:
        return bound(self.m, attribute.field.read(self.m, value), attribute.handler)

    def _where(self, wrapper: Wrapper, more: Script = ()) -> Script:
        m, entity, tests = self.m, self.entity, list[Part]()

        def match(example: Instance) -> None:
            for each in entity.attributes:
                if each.condition and each.condition != "EQUAL":
                    m.unreadable("the condition of a @TableField is not modelled", "docs/sql.md lists what is")
                when = m.terms.and_(m.guard, self._uses(each, example, "where"))
                tests.append(When(when, [f" AND {each.column} = ", self._value(each, example)]))

        m.each_of(m.read(wrapper.example), Instance, match)
        if entity.flag:
            tests.append(
                f" AND {entity.flag.column} {'IS NULL' if entity.live.lower() == 'null' else f'= {entity.live}'}"
            )
        return [Trim([*tests, wrapper.tests(" AND ("), *more], "WHERE", leading=("AND",)), *wrapper.tail()]

    # Reading.

    def _on_page(self, name: str, wrapper: Value, page: Single) -> Value:
        m = self.m
        window = page.window(m) if isinstance(page, paging.Page) and self.session.definitions.paginates else None
        found = each_wrapper(m, wrapper, lambda one: self._select(name, one, window))
        return page.fill(m, found) if isinstance(page, paging.Page) else paging.Page(rows=found)

    def _select(self, name: str, wrapper: Wrapper, window: paging.Window | None = None) -> Value:
        m, entity, chosen = self.m, self.entity, wrapper.has(self.m, "select")
        usual = "*" if name == "selectCount" else ", ".join(each.column for each in entity.attributes if each.selected)
        columns: Script = [When(chosen, [wrapper.listing("select")]), When(m.terms.not_(chosen), [usual])]
        if name == "selectCount":
            columns = ["COUNT(", *columns, ") AS total"]
        script = [wrapper.listing("first"), "SELECT ", *columns, f" FROM {entity.table} ", *self._where(wrapper)]

        def read(found: ResultSet) -> Value:
            return results.Reader(m, self.session.definitions, None, self._shape(name), found).read()

        def run(tail: Script) -> Value:
            return self.session.query((entity.cls, name), [*script, *tail], read)

        return run(window.clause()) if window else self.session.paged(run)

    def _shape(self, name: str) -> results.Shape:
        if name in _ROW_TYPES:
            return results.Shape(Typed(TypeName(_ROW_TYPES[name]), self.entity.cls))
        attributes = self.entity.attributes
        mappings = [Element("result", property=e.name, column=e.label, typeHandler=e.handler) for e in attributes]
        return results.Shape(properties.type_of(self.entity.cls), mappings)

    # Writing.

    def _insert(self, given: Value) -> Value:
        m, entity, value = self.m, self.entity, java.require(self.m, given)
        listed = {each.name: self._uses(each, value, "insert") for each in entity.others}
        fills.prepare(m, entity, value, "insert")
        generated = entity.key is not None and entity.key_source == "AUTO"
        if entity.key:
            listed[entity.key.name] = m.terms.not_(m.is_null(entity.key.field.read(m, value))) if generated else TRUE
        columns = [When(listed[each.name], [f", {each.column}"]) for each in entity.attributes]
        values = [When(listed[each.name], [", ", self._value(each, value)]) for each in entity.attributes]
        script: Script = [
            f"INSERT INTO {entity.table} (",
            Trim(columns, leading=","),
            ") VALUES (",
            Trim(values, leading=","),
            ")",
        ]
        if not generated:
            return self.session.update(script)

        def assign(keys: ResultSet, number: int) -> Value:
            self._key.field.write(m, value, rows.column(m, keys, 0, self._key.field.type.kind))
            return NULL

        def take(keys: ResultSet) -> None:
            rows.collect(m, keys, assign)

        return self.session.update(script, [self._key.label], take)

    def _insert_or_update(self, value: Value) -> Value:
        m, key = self.m, self._key.field.read(self.m, value)
        stored = m.when(m.is_null(key), lambda: NULL, partial(self._query, "selectById", [key]))
        count = m.when(m.is_null(stored), partial(self._insert, value), partial(self.call, "updateById", [value]))
        return boolean(m.terms.apply(Op.GE, java.as_scalar(m, count, "int").term, ONE))

    def _update(self, value: Value, wrapper: Wrapper) -> Value:
        m, assignments, more = self.m, list[Part](), list[Part]()

        def add() -> None:
            one = java.require(m, value)
            more.extend(self._next_version(one))
            changed = [each for each in self.entity.others if each is not self.entity.flag]
            assignments.extend(self._assignments(changed, one))

        m.when(m.terms.not_(m.is_null(value)), add)
        changes = Trim([*assignments, *wrapper.clauses["set"].content], "SET", leading=",", needed=True)
        return self.session.update([f"UPDATE {self.entity.table} ", changes, *self._where(wrapper, more)])

    def _assignments(self, attributes: Sequence[Attribute], value: Value) -> Script:
        m = self.m
        used = [m.terms.and_(m.guard, self._uses(each, value, "update")) for each in attributes]
        fills.prepare(m, self.entity, value, "update")
        return [
            When(when, [f", {each.column} = ", each.update.replace("%s", each.column) or self._value(each, value)])
            for when, each in zip(used, attributes, strict=True)
        ]

    def _next_version(self, value: Value) -> Script:
        """Raise an entity's version, and give the test for the one that it had. Without its plugin, nothing does."""
        m, version = self.m, self.entity.version
        if version is None or not self.session.definitions.locks_optimistically:
            return []
        old, tests = version.field.read(m, value), list[Part]()

        def advance() -> None:
            number = java.as_scalar(m, old)
            is_time = number.term.type.temporal
            new = m.choose(Type.TIMESTAMP, Origin.CLOCK, "now") if is_time else m.terms.apply(Op.ADD, number.term, ONE)
            if is_time:
                m.assume(m.terms.apply(Op.GT, new, number.term))
            tests.append(When(m.guard, [f" AND {version.column} = ", bound(m, number)]))
            version.field.write(m, value, Scalar(new, number.kind))

        m.when(m.terms.not_(m.is_null(old)), advance)
        return tests

    def _delete(self, wrapper: Wrapper, value: Value = NULL) -> Value:
        entity = self.entity
        if entity.flag is None:
            return self.session.update([f"DELETE FROM {entity.table} ", *self._where(wrapper)])
        filled = [each for each in entity.others if "update" in each.fills and each is not entity.flag]
        changes = self._assignments(filled, value) if value is not NULL else []
        mark = f"UPDATE {entity.table} SET {entity.flag.column} = {entity.deleted}"
        return self.session.update([mark, *changes, " ", *self._where(wrapper)])


def is_collection(m: Machine, value: Value) -> bool:
    return any(isinstance(one, Collection) and not isinstance(one, Map) for _, one in m.options(value))


def first_of(m: Machine, found: Value) -> Value:
    nothing = java.as_condition(m, java.invoke(m, found, "isEmpty"))
    return m.when(nothing, lambda: NULL, lambda: java.invoke(m, found, "get", integer(0)))
