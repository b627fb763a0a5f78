"""Loads, saves and deletes whole aggregates. There is no session: each call runs its statements at once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_ir.values import Type
from invcheck_java.interpreter import java
from invcheck_java.interpreter.program.terms import ONE, ZERO
from invcheck_java.interpreter.state.machine import Action, Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import (
    NULL,
    Object,
    Scalar,
    Single,
    Thrown,
    Unknown,
    Value,
    integer,
    scalar_type,
)
from invcheck_java.libraries.data_jdbc.mapping import AUDITED, Column, Held, Mapped, mapped
from invcheck_java.libraries.jdbc.results import ResultSet
from invcheck_java.libraries.jdk.collections import Collection, by_position
from invcheck_java.libraries.mapping import properties
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring_jdbc import operations, rows
from invcheck_java.libraries.spring_jdbc.running import each_statement
from invcheck_java.libraries.spring_jdbc.scripts import Bound, Script, joined, quoted

MODELS = Models(packages="org.springframework.data.jdbc")
HINT = "docs/sql.md lists what is"
_HOOKS = (
    *(
        "BeforeConvertCallback",
        "BeforeSaveCallback",
        "AfterSaveCallback",
        "AfterConvertCallback",
        "BeforeDeleteCallback",
    ),
    *("BeforeConvertEvent", "BeforeSaveEvent", "AfterSaveEvent", "AbstractRelationalEventListener", "NamingStrategy"),
)
_CONFLICT = "OptimisticLockingFailureException"


class _Reference(Object):
    kind = "AggregateReference"

    def __init__(self, key: Value) -> None:
        self.key = key


@MODELS.static("AggregateReference", "to")
def _refer(call: Call) -> Value:
    return _Reference(java.require(call.m, call[0]))


@MODELS.method("AggregateReference", "getId")
def _referred(call: Call, reference: _Reference) -> Value:
    return reference.key


def bound(m: Machine, value: Value) -> Bound:
    return Bound(m.each(value, lambda one: one.key if isinstance(one, _Reference) else one))


@dataclass(frozen=True)
class Store:
    """The table of one class."""

    m: Machine
    entity: Mapped

    @property
    def table(self) -> str:
        return quoted(self.m, self.entity.table)

    @property
    def key(self) -> Column:
        key = self.entity.marked("Id")
        if key is None:
            self.m.unreadable(f"{self.entity.cls.name} has no @Id", HINT + " modelled")
        return key

    def test(self, column: str, value: Value) -> Script:
        return [f"{quoted(self.m, column)} = ", bound(self.m, value)]

    def change(self, script: Script) -> Value:
        return operations.update(self.m, partial(each_statement, self.m, script))

    # Loading.

    def select(self, tail: Script) -> Value:
        columns = ", ".join(quoted(self.m, each) for each in self.entity.paths().values())
        return self.load(partial(each_statement, self.m, [f"SELECT {columns} FROM {self.table} ", *tail]))

    def load(self, prepare: operations.Prepare) -> Value:
        return operations.query_list(self.m, prepare, lambda found, _: self._read(self.entity, found))

    def _read(self, entity: Mapped, found: ResultSet) -> Value:
        m = self.m
        values = {each.name: self._cell(each, found) for each in entity.columns if each.column in found.labels}
        values |= {each.name: self._read(each.value, found) for each in entity.embedded}
        values |= {each.name: self._load_held(each, values.get(self.key.name, NULL)) for each in entity.held}
        if entity is self.entity:
            return self._made(entity, values)
        absent = m.terms.and_(*map(m.is_null, values.values()))
        return m.when(absent, lambda: NULL, partial(self._made, entity, values))

    def _cell(self, column: Column, found: ResultSet) -> Value:
        m, typed, at = self.m, column.field.type, found.labels.index(column.column)
        if typed.kind == "AggregateReference":
            key = rows.column(m, found, at, typed.argument(1).kind)
            return m.select(m.is_null(key), NULL, _Reference(key))
        if scalar_type(typed.kind):
            return rows.column(m, found, at, typed.kind)
        return java.coerce(m, Unknown(f"the converted {column.name}", m.span), typed.name, typed.context)

    def _made(self, entity: Mapped, values: Mapping[str, Value]) -> Value:
        m, cls = self.m, entity.cls
        chosen = (each for each in cls.constructors if each.declaration.modifiers.annotation("PersistenceCreator"))
        constructor = next(chosen, None) or properties.needed_constructor(cls)
        wanted = properties.parameters(constructor) if constructor else {}
        result = java.construct(m, cls, [values.get(name, NULL) for name in wanted])
        for name, own in properties.fields(cls).items():
            if name in values and name not in wanted:
                m.when(
                    m.terms.not_(m.is_null(values[name])) if own.type.primitive else TRUE,
                    partial(own.write, m, result, values[name]),
                )
        return result

    def _store_of(self, held: Held) -> "Store":
        entity = mapped(held.cls)
        if held.container == "Map" or entity.held:
            self.m.unreadable(f"{held.name}, a map of entities or one that holds others, is not modelled", HINT)
        return Store(self.m, entity)

    def _load_held(self, held: Held, key: Value) -> Value:
        m, order = self.m, f" ORDER BY {quoted(self.m, held.key)}" * (held.container == "List")
        found = self._store_of(held).select(["WHERE ", *self.test(held.back, key), order])
        if not held.container:
            return operations.single(m, found, required=False)
        return Collection("ArrayList" if held.container == "List" else "LinkedHashSet", java.entries_of(m, found))

    # Saving.

    def save(self, value: Value, is_new: Expr | None = None) -> Value:
        value = java.require(self.m, value)
        self._note_hooks()
        is_new = self._is_new(value) if is_new is None else is_new
        return self._wrapping(partial(self.m.when, is_new, partial(self._insert, value), partial(self._update, value)))

    def _is_new(self, value: Value) -> Expr:
        if "Persistable" in self.entity.cls.library_supertypes:
            return java.as_condition(self.m, java.invoke(self.m, value, "isNew"))
        return self._is_unset(self.entity.marked("Version") or self.key, value)

    def _is_unset(self, column: Column, value: Value) -> Expr:
        m, held = self.m, column.field.read(self.m, value)
        return (
            m.terms.apply(Op.EQ, java.as_scalar(m, held).term, ZERO) if column.field.type.primitive else m.is_null(held)
        )

    def _values(self, entity: Mapped, value: Value, skipped: Sequence[str]) -> Iterator[tuple[str, Value]]:
        m = self.m

        def read(own: properties.Property) -> Value:
            return m.when(m.is_null(value), lambda: NULL, partial(own.read, m, value))

        yield from ((each.column, read(each.field)) for each in entity.columns if each.mark not in skipped)
        for each in entity.embedded:
            yield from self._values(each.value, read(each.field), skipped)

    def _insert(self, value: Value, extra: Sequence[tuple[str, Value]] = ()) -> Value:
        m, entity, key = self.m, self.entity, self.entity.marked("Id")
        if version := entity.marked("Version"):
            value = self._with(value, version, integer(int(version.field.type.primitive), version.field.type.name.name))
        value = self._audited(value, AUDITED)

        def run(generates: bool) -> Value:
            given = [
                *self._values(entity, value, ("ReadOnlyProperty", "Id" if generates else "")[: 1 + generates]),
                *extra,
            ]
            names = ", ".join(quoted(m, name) for name, _ in given)
            script = [f"INSERT INTO {self.table} ({names}) VALUES (", *joined([[bound(m, e)] for _, e in given]), ")"]
            if not (key and generates):
                self.change(script)
                return value
            holder = rows.KeyHolder()
            operations.update(m, partial(each_statement, m, script), holder, [key.column])
            made = java.as_scalar(m, java.invoke(m, holder, "getKey"), key.field.type.kind)
            return self._with(value, key, Scalar(made.term, key.field.type.kind))

        stored = m.when(self._is_unset(key, value) if key else FALSE, partial(run, True), partial(run, False))
        self._insert_held(stored)
        return stored

    def _update(self, value: Value) -> Value:
        m, entity, version = self.m, self.entity, self.entity.marked("Version")
        where = self._row_of(value)
        if version:
            old = java.as_scalar(m, version.field.read(m, value))
            value = self._with(value, version, Scalar(m.terms.apply(Op.ADD, old.term, ONE), old.kind))
        value = self._audited(value, AUDITED[2:])
        changes = [
            self.test(*each) for each in self._values(entity, value, ("Id", "ReadOnlyProperty", "InsertOnlyProperty"))
        ]
        if changes:
            count = java.as_scalar(m, self.change([f"UPDATE {self.table} SET ", *joined(changes), *where]), "int")
            failure = _CONFLICT if version else "IncorrectUpdateSemanticsDataAccessException"
            m.fail(failure, m.terms.apply(Op.EQ, count.term, ZERO))
        self._delete_held(self.key.field.read(m, value))
        self._insert_held(value)
        return value

    def _row_of(self, value: Value) -> Script:
        columns = [self.key, *filter(None, [self.entity.marked("Version")])]
        return [
            " WHERE ",
            *joined([self.test(each.column, each.field.read(self.m, value)) for each in columns], " AND "),
        ]

    def _with(self, value: Value, column: Column, changed: Value) -> Value:
        """An object whose field is final is copied."""
        m, member = self.m, column.field.member
        if self.entity.cls.kind != "record" and "final" not in member.declaration.modifiers:
            column.field.write(m, value, changed)
            return value
        values = {name: own.read(m, value) for name, own in properties.fields(self.entity.cls).items()}
        return self._made(self.entity, values | {column.name: changed})

    def _audited(self, value: Value, marks: Sequence[str]) -> Value:
        m = self.m
        for column in (
            each
            for each in self.entity.columns
            if each.mark in marks and m.environment.classes.naming("EnableJdbcAuditing")
        ):
            typed, held = column.field.type, scalar_type(column.field.type.kind)
            stamp: Value = java.coerce(m, Unknown("the auditor", m.span, nullable=False), typed.name, typed.context)
            if column.mark.endswith("Date") and held:
                stamp = Scalar(m.terms.cast(m.choose(Type.TIMESTAMP, Origin.CLOCK, "now"), held), typed.kind)
            value = self._with(value, column, stamp)
        return value

    def _insert_held(self, value: Value) -> None:
        m = self.m
        for held in self.entity.held:
            m.when(m.terms.not_(m.is_null(held.field.read(m, value))), partial(self._insert_each, held, value))

    def _insert_each(self, held: Held, value: Value) -> None:
        m, store = self.m, self._store_of(held)
        content, back = held.field.read(m, value), (held.back, self.key.field.read(m, value))
        entries = java.entries_of(m, content) if held.container else [(TRUE, content)]
        for at, (present, each) in enumerate(by_position(m, entries) if held.container == "List" else entries):
            extra = [back, (held.key, integer(at))] if held.container == "List" else [back]
            m.when(present, partial(store._insert, each, extra))

    # Deleting.

    def delete(self, key: Value, value: Value = NULL) -> None:
        """Given the entity, its version must still be the row's."""
        m, by_key = self.m, [" WHERE ", *self.test(self.key.column, key)]
        self._note_hooks()

        def run() -> None:
            if self.entity.held:
                lock = [f"SELECT {quoted(m, self.key.column)} FROM {self.table}", *by_key, " FOR UPDATE"]
                operations.query(m, partial(each_statement, m, lock), lambda _: None)
            self._delete_held(key)
            count = self.change([f"DELETE FROM {self.table}", *(by_key if value is NULL else self._row_of(value))])
            if value is not NULL and self.entity.marked("Version"):
                m.fail(_CONFLICT, m.terms.apply(Op.EQ, java.as_scalar(m, count, "int").term, ZERO))

        self._wrapping(run)

    def delete_all(self) -> None:
        for held in self.entity.held:
            self.change([f"DELETE FROM {self._store_of(held).table} WHERE {quoted(self.m, held.back)} IS NOT NULL"])
        self.change([f"DELETE FROM {self.table}"])

    def _delete_held(self, key: Value) -> None:
        for held in self.entity.held:
            self.change([f"DELETE FROM {self._store_of(held).table} WHERE ", *self.test(held.back, key)])

    def _wrapping(self, action: Action) -> Value:
        """Before Spring Boot 4, any failure but a conflict of versions comes inside an exception of the library's."""
        m = self.m
        if (beans.running(m).boot_version or (3,)) >= (4,):
            return action() or NULL

        def wrap(error: Single) -> Value:
            return m.select(java.is_a(m, error, _CONFLICT), error, Thrown("DbActionExecutionException", NULL, error))

        return m.catching(action, lambda thrown: m.jump("throw", m.each(thrown, wrap)))

    def _note_hooks(self) -> None:
        m, cls = self.m, self.entity.cls
        hooks = [each.name for each in m.environment.classes.naming(*_HOOKS)]
        publishes = (
            "AbstractAggregateRoot" in cls.library_supertypes or "@DomainEvents" in cls.index.files[cls.file.path]
        )
        for what in [
            *(f"the callback in {name}" for name in hooks[:1]),
            *[f"publishing the events of {cls.name}"] * publishes,
        ]:
            m.gap(UnreadableError(Diagnostic("unmodelled-callback", f"{what} is not modelled", m.span, HINT)))
