"""jOOQ's records: the rows of a result, which remember what was changed and can store themselves."""

import re
from collections.abc import Sequence
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.schema import Table
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass, Kind, name_of
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models, UnmodelledError
from invcheck_java.interpreter.state.values import (
    NULL,
    Cell,
    ClassObject,
    Instance,
    Object,
    Scalar,
    Single,
    Unknown,
    Value,
    boolean,
    default_value,
    integer,
    scalar_type,
    string,
)
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jooq.terms import Relation, Term, is_text, name_in, one, resolved
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.spring_jdbc import operations, rows
from invcheck_java.libraries.spring_jdbc.running import each_statement
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Part, Script, Trim, When, joined, quoted
from invcheck_java.syntax import tree

MODELS = Models(packages="org.jooq")
BASES = ("UpdatableRecordImpl", "TableRecordImpl")
_TIMES = {Type.DATE: "LocalDate", Type.TIME: "LocalTime", Type.TIMESTAMP: "LocalDateTime"}


class Record(Object):
    """It also stands for a generated POJO that has no source."""

    kind = "JooqRecord"
    mutable = True

    def __init__(
        self, fields: Sequence[Term], relation: Relation | None, values: Sequence[Value] | None = None
    ) -> None:
        self.fields, self.relation = fields, relation
        self.values = [Cell(each) for each in values or [NULL] * len(fields)]
        self.originals = [Cell(each) for each in values or [NULL] * len(fields)]
        self.changed = [Cell(boolean(FALSE)) for _ in fields]
        self.fetched = Cell(boolean(FALSE if values is None else TRUE))

    def position(self, call: Call, index: int) -> int:
        """The place of the field that an argument is, names or counts."""
        m, given = call.m, call[index]
        if isinstance(given, Scalar) and not is_text(m, given):
            return int(call.constant(index))
        wanted = None if is_text(m, given) else one(m, given, Term)
        name = wanted.name if wanted else name_in(call, index)
        same = [at for at, each in enumerate(self.fields) if wanted and each.script == wanted.script]
        found = same or [at for at, each in enumerate(self.fields) if each.name == name]
        if not found:
            m.fail("IllegalArgumentException")
        return found[0]

    def named(self, name: str) -> int | None:
        """The place of the column for a Java property."""
        plain = name.replace("_", "").lower()
        return next((at for at, each in enumerate(self.fields) if each.name.replace("_", "") == plain), None)

    def set(self, m: Machine, at: int, value: Value) -> None:
        m.write(self.values[at], value)
        m.write(self.changed[at], boolean(TRUE))

    def is_changed(self, m: Machine, at: int) -> Expr:
        return java.as_condition(m, m.read(self.changed[at]))

    def settle(self, m: Machine) -> None:
        """It now agrees with its row."""
        for value, original, changed in zip(self.values, self.originals, self.changed, strict=True):
            m.write(original, m.read(value))
            m.write(changed, boolean(FALSE))
        m.write(self.fetched, boolean(TRUE))

    def load(self, m: Machine, source: Single) -> None:
        """Take the values of an object or of another record. Null leaves a NOT NULL column to its default."""
        source = resolved(m, source)
        if isinstance(source, Record):
            given = {each.name: m.read(cell) for each, cell in zip(source.fields, source.values, strict=True)}
        elif isinstance(source, Instance):
            getters = properties.fields(source.cls, only_public=True) | properties.readable(source.cls)
            given = {name: each.read(m, source) for name, each in getters.items() if self.named(name) is not None}
        else:
            raise UnmodelledError
        for name, value in given.items():
            if (at := self.named(name)) is not None:
                table = self.fields[at].table
                required = table is not None and not table.column(self.fields[at].name).nullable
                m.when(m.terms.not_(m.is_null(value)) if required else TRUE, partial(self.set, m, at, value))

    def into(self, m: Machine, target: Value) -> Value:
        """The same values as a record of a table, a scalar, or an object of a class."""
        if not isinstance(target, ClassObject):
            relation = one(m, target, Relation)
            own = [(each, m.read(cell)) for each, cell in zip(self.fields, self.values, strict=True)]
            by_name = {each.name: value for each, value in own if each.table in (None, relation.table(m))}
            fields = relation.fields(m)
            return Record(fields, relation, [by_name.get(each.name, NULL) for each in fields])
        kind = target.named
        if scalar_type(kind):
            return converted(m, m.read(self.values[0]), kind)
        if isinstance(kind, JavaClass) and set(kind.library_supertypes).isdisjoint(BASES):
            return self._as_object(m, kind)
        return Record(self.fields, self.relation, [m.read(each) for each in self.values])

    def _as_object(self, m: Machine, cls: JavaClass) -> Value:
        constructor = properties.needed_constructor(cls)
        wanted = properties.parameters(constructor) if constructor else {}
        places = [self.named(name) for name in wanted]
        if None in places and len(wanted) == len(self.fields):
            places = list(range(len(wanted)))
        given = zip(places, wanted.values(), strict=True)
        result = java.construct(m, cls, [NULL if at is None else self._as(m, at, typed) for at, typed in given])
        for name, setter in (properties.fields(cls, only_public=True) | properties.writable(cls)).items():
            if name not in wanted and (at := self.named(name)) is not None:
                setter.write(m, result, self._as(m, at, setter.type))
        return result

    def _as(self, m: Machine, at: int, wanted: properties.Typed) -> Value:
        value = converted(m, m.read(self.values[at]), wanted.kind)
        return m.select(m.is_null(value), default_value(wanted.name), value) if wanted.primitive else value


def converted(m: Machine, value: Value, kind: Kind) -> Value:
    held = scalar_type(kind)

    def convert(each: Single) -> Value:
        if not isinstance(each, Scalar) or held is None or each.kind == kind:
            return each
        if isinstance(kind, JavaClass):
            return m.when(each.null, lambda: NULL, lambda: java.enum_named(m, kind, m.terms.cast(each.term, held)))
        return Scalar(m.terms.cast(each.term, held), kind, each.null)

    return m.each(value, convert)


def read_row(
    m: Machine, fields: Sequence[Term], relation: Relation | None, found: ResultSet, number: int = 0
) -> Record:
    fields = fields or [Term([label], label) for label in found.labels]

    def cell(at: int, field: Term) -> Value:
        if field.holds == "Object":
            return Unknown(f"the converted {field.name}", m.span)
        value = rows.column(m, found, at, field.holds if field.holds and scalar_type(field.holds) else "Object")
        usual = _TIMES.get(value.term.type) if isinstance(value, Scalar) and not field.holds else None
        return converted(m, value, usual) if usual else value

    return Record(fields, relation, [cell(at, field) for at, field in enumerate(fields)])


def fetch(m: Machine, script: Script, fields: Sequence[Term], relation: Relation | None) -> Value:
    return operations.query_list(m, partial(each_statement, m, script), partial(read_row, m, fields, relation))


def execute(m: Machine, script: Script) -> Value:
    return operations.update(m, partial(each_statement, m, script))


def new_record(m: Machine, relation: Relation, values: Sequence[Value] = ()) -> Record:
    record = Record(relation.fields(m), relation)
    if len(values) == len(record.fields):
        for at, value in enumerate(values):
            record.set(m, at, value)
    elif values:
        m.each(java.require(m, values[0]), partial(record.load, m))
    return record


def relation_of_class(m: Machine, kind: Kind) -> Relation | None:
    """The table behind a generated record or POJO that has no source."""
    plain = name_of(kind).rpartition(".")[2].removesuffix("Record").lower()
    names = (table.sql_name for table in m.environment.schema.values())
    return next((Relation(name) for name in names if name.replace("_", "") == plain), None)


@MODELS.static(" ".join(BASES), "new/1")
def _new_base(call: Call) -> Value:
    return new_record(call.m, one(call.m, call[0], Relation))


@MODELS.method(f"JooqRecord {' '.join(BASES)}", "*")
def on_record(call: Call, record: Record) -> Value:
    m, name = call.m, call.name
    numbered = re.fullmatch(r"(?:value|component)(\d+)", name)
    own = record.named(name[3:]) if name.startswith(("get", "set")) else None
    match name, len(call.arguments):
        case _, 0 if numbered or (own is not None and name.startswith("get")):
            return m.read(record.values[int(numbered[1]) - 1 if numbered else own or 0])
        case _, 1 if own is not None and name.startswith("set"):
            record.set(m, own, call[0])
        case "get" | "getValue", _:
            value = m.read(record.values[record.position(call, 0)])
            wanted = call.arguments[-1]
            return converted(m, value, wanted.named) if isinstance(wanted, ClassObject) else value
        case "set" | "setValue" | "with", 2:
            record.set(m, record.position(call, 0), call[1])
        case "from", 1:
            m.each(java.require(m, call[0]), partial(record.load, m))
        case "into", 1:
            return record.into(m, call[0])
        case "map", 1:
            return java.apply(m, call[0], record)
        case "changed" | "touched", 0:
            return boolean(m.terms.or_(*(record.is_changed(m, at) for at in range(len(record.fields)))))
        case "changed" | "touched", 1 | 2 if isinstance(flag := call[-1], Scalar) and flag.term.type is Type.BOOL:
            for cell in [record.changed[record.position(call, 0)]] if call.arguments[1:] else record.changed:
                m.write(cell, flag)
        case "store" | "insert" | "update" | "delete" | "refresh" | "merge", 0:
            return Storing(m, record).run(name)
        case "attach" | "resetChangedOnNotNull" | "resetTouchedOnNotNull", _:
            pass
        case _:
            raise UnmodelledError
    return record


class Storing:
    """The statements with which one record reaches its row."""

    def __init__(self, m: Machine, record: Record, versioned: bool = True) -> None:
        """`executeUpdate` and its like are not `versioned`: they neither raise a version nor check one."""
        if record.relation is None:
            raise UnmodelledError
        self.m, self._record, self._name = m, record, quoted(m, record.relation.name)
        self._table = record.relation.table(m)
        self._key = [at for at, each in enumerate(record.fields) if each.name in self._table.primary_key]
        self._version = record.named(_version_column(m, record.relation, self._table)) if versioned else None
        self._checks = versioned and _is_set(m, "ExecuteWithOptimisticLocking")

    def run(self, name: str) -> Value:
        m, record = self.m, self._record
        if name != "insert" and not self._key:
            raise UnmodelledError
        if name == "store":
            moved = m.terms.or_(*(record.is_changed(m, at) for at in self._key))
            stored = m.terms.and_(java.as_condition(m, m.read(record.fetched)), m.terms.not_(moved))
            return m.when(stored, partial(self.run, "update"), partial(self.run, "insert"))
        if name in ("refresh", "delete"):
            return self._refresh() if name == "refresh" else self._checked([f"DELETE FROM {self._name}"])
        changes = m.terms.or_(*(record.is_changed(m, at) for at in range(len(record.fields))))
        count = self._insert(name == "merge") if name != "update" else m.when(changes, self._update, lambda: integer(0))
        record.settle(m)
        return count

    def assignments(self, with_key: bool = True) -> list[tuple[Expr, str, Script]]:
        """Each column, with the condition under which it was changed and its value."""
        m, record = self.m, self._record
        places = (at for at in range(len(record.fields)) if with_key or at not in self._key)
        return [(record.is_changed(m, at), quoted(m, record.fields[at].name), [self._bound(at)]) for at in places]

    def _bound(self, at: int) -> Bound:
        value = self.m.read(self._record.values[at])
        is_converted = self._record.fields[at].holds == "Object"
        return Bound(Unknown("a converted value", self.m.span) if is_converted else value)

    def _where(self) -> Script:
        tests: list[Script] = [
            [f"{quoted(self.m, self._record.fields[at].name)} = ", self._bound(at)] for at in self._key
        ]
        return [" WHERE ", *joined(tests, " AND ")]

    def _insert(self, merges: bool) -> Value:
        m, record = self.m, self._record
        if self._version is not None:
            self._advance(self._version)
        script = [f"INSERT INTO {self._name} ", *listed_values(self.assignments())]
        if merges:
            key = ", ".join(quoted(m, name) for name in self._table.primary_key)
            script += [f" ON CONFLICT ({key}) DO UPDATE ", set_clause(self.assignments(with_key=False))]
        holder = rows.KeyHolder()
        generated = [at for at, each in enumerate(record.fields) if self._table.column(each.name).generated]
        names = [record.fields[at].name for at in generated]
        count = operations.update(m, partial(each_statement, m, script), holder if names else NULL, names)

        def take(keys: Value) -> None:
            for at, name in zip(generated, names, strict=True):
                value = java.invoke(m, keys, "get", string(name))
                m.write(record.values[at], converted(m, value, record.fields[at].holds or "Object"))

        java.iterate(m, holder.rows, take)
        return count

    def _advance(self, at: int) -> None:
        m, old = self.m, self.m.read(self._record.values[at])
        number = m.when(m.is_null(old), lambda: integer(ZERO, "long"), lambda: java.as_scalar(m, old, "long"))
        following = Scalar(m.terms.apply(Op.ADD, java.as_scalar(m, number).term, ONE), "Number")
        self._record.set(m, at, converted(m, following, self._record.fields[at].holds or "Number"))

    def _update(self) -> Value:
        test = self._version_test()
        if self._version is not None:
            self._advance(self._version)
        changes = self.assignments(with_key=False)
        some = self.m.terms.or_(*(when for when, _, _ in changes))
        start: Script = [f"UPDATE {self._name} ", set_clause(changes)]
        return self.m.when(some, partial(self._checked, start, test), lambda: integer(0))

    def _version_test(self) -> Script:
        if self._version is None or not self._checks:
            return []
        name = quoted(self.m, self._record.fields[self._version].name)
        return [f" AND {name} IS NOT DISTINCT FROM ", self._bound(self._version)]

    def _checked(self, start: Script, test: Script | None = None) -> Value:
        """With optimistic locking and no version, jOOQ locks the row and compares it with what it had fetched."""
        m, record, test = self.m, self._record, self._version_test() if test is None else test
        if self._checks and not test and not _is_set(m, "ExecuteWithOptimisticLockingExcludeUnversioned"):
            now = self._current(" FOR UPDATE", "DataChangedException")
            pairs = zip(now.values, record.originals, strict=True)
            m.fail(
                "DataChangedException",
                m.terms.not_(m.terms.and_(*(java.equal(m, m.read(a), m.read(b)) for a, b in pairs))),
            )
        count = execute(m, [*start, *self._where(), *test])
        if test:
            m.fail("DataChangedException", m.terms.apply(Op.EQ, java.as_scalar(m, count, "int").term, ZERO))
        return count

    def _current(self, lock: str, absent: str) -> Record:
        m, fields = self.m, self._record.fields
        script = ["SELECT ", *joined([each.script for each in fields]), f" FROM {self._name}", *self._where(), lock]
        found = m.each_of(fetch(m, script, fields, None), Collection, lambda each: rows.only(m, each, absent, absent))
        return one(m, found, Record)

    def _refresh(self) -> Value:
        m = self.m
        for own, stored in zip(self._record.values, self._current("", "NoDataFoundException").values, strict=True):
            m.write(own, m.read(stored))
        self._record.settle(m)
        return NULL


def listed_values(assignments: Sequence[tuple[Expr, str, Script]]) -> list[Part]:
    columns = Trim([When(when, [f", {name}"]) for when, name, _ in assignments], leading=",")
    values = Trim([When(when, [", ", *value]) for when, _, value in assignments], leading=",")
    return ["(", columns, ") VALUES (", values, ")"]


def set_clause(assignments: Sequence[tuple[Expr, str, Script]]) -> Trim:
    return Trim([When(when, [f", {name} = ", *value]) for when, name, value in assignments], "SET", leading=",")


def _is_set(m: Machine, setting: str) -> bool:
    """Whether the application turns on one of jOOQ's settings."""
    names = (f"with{setting}", f"set{setting}")
    calls = (each for cls in m.environment.classes.naming(*names) for each in tree.find(cls.written, tree.Invoke))
    given = (each.arguments[0] for each in calls if each.name in names and each.arguments)
    return any(not (isinstance(each, tree.Literal) and each.value is False) for each in given)


def _version_column(m: Machine, relation: Relation, table: Table) -> str:
    """By the generated class, or else by the generator's settings in the build. Empty if there is none."""
    if relation.generated:
        methods = relation.generated.methods_named("getRecordVersion")
        return next(
            (each.name.lower() for method in methods for each in tree.find(method.declaration.body, tree.Name)), ""
        )
    texts = (text for text in m.environment.classes.files.values() if "ecordVersionFields" in text)
    patterns = [each for text in texts for each in re.findall(r"""ecordVersionFields\W+?([\w|.*]+)""", text)]
    wanted = {name.rpartition(".")[2].lstrip("*").lower() for each in patterns for name in each.split("|")}
    return next((each.name for each in table.columns if each.name in wanted), "")
