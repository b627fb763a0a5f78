"""The reading half of a persistence context: one object for each row, proxies, and locks.

Keys are symbolic, so a row may be that of any object already managed. Loading it gives a choice between those objects
and a new one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import TRUE, Expr, Op
from invcheck_ir.program import Execute
from invcheck_java.index.classes import Field, JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Cell, Entries, Instance, Single, Slot, Value
from invcheck_java.libraries.jpa.context import errors, paths
from invcheck_java.libraries.jpa.context.callbacks import call_back
from invcheck_java.libraries.jpa.context.records import Loaded, Record, cell_of
from invcheck_java.libraries.jpa.context.statements import NO_LOCK, Database, Lock, Row, Source
from invcheck_java.libraries.jpa.metamodel.mapping import Association, Attribute, Column, Entity, columns_of
from invcheck_java.libraries.jpa.metamodel.reading import Mappings
from invcheck_java.libraries.spring.tx.transactions import Resource, Transaction


class Loader(Resource, ABC):
    def __init__(self, m: Machine, mappings: Mappings, ends_with: Transaction | None) -> None:
        self.m, self.terms, self.mappings = m, m.terms, mappings
        self.database = Database(m, mappings, m.service)
        self.records = Slot[tuple[Record, ...]](())
        self.closed = False
        self._ends_with = ends_with
        self._fetching: list[Association] = []  # The eager associations that are being loaded, outermost first.

    # Objects by key.

    def add(self, entity: Entity, instance: Instance, key: Sequence[Expr], own: bool) -> Record:
        record = Record(self.m, entity, instance, key, own)
        if own and isinstance(instance, Loaded):
            instance.key = record.key
        self.m.store(self.records, (*self.records.content, record))
        return record

    def by_key(
        self,
        entity: Entity,
        key: Sequence[Expr],
        known: Callable[[Record], Value | None],
        new: Callable[[], Value | None],
        candidates: Sequence[Record] | None = None,
    ) -> Value:
        """Run `known` on the managed object with this key, or else `new`."""
        related = (
            each
            for each in (self.records.content if candidates is None else candidates)
            if each.entity.root is entity.root
        )
        ordered = sorted(related, key=lambda each: each.key != tuple(key))
        return self._first([(self._has_key(each, key), each) for each in ordered], known, new)

    def _has_key(self, record: Record, key: Sequence[Expr]) -> Expr:
        terms, managed, same = self.terms, record.managed.content, self.database.same(record.key, key)
        both = terms.and_(managed, same)
        if same == TRUE or not terms.possible(self.m.guard, both) or terms.implies(self.m.guard, both):
            return both
        return paths.opaque(self.m, managed, same)  # Whether an object is managed depends on all the keys before it.

    def by_object(
        self, instance: Single, known: Callable[[Record], Value | None], new: Callable[[], Value | None]
    ) -> Value:
        """Run `known` where an object is managed, and `new` where it is not."""
        matches = [(each.attached, each) for each in self.records.content if each.instance is instance]
        return self._first(matches, known, new)

    def _first(
        self,
        matches: Sequence[tuple[Expr, Record]],
        known: Callable[[Record], Value | None],
        new: Callable[[], Value | None],
    ) -> Value:
        arms, rest = [], self.m.guard
        for when, record in matches:
            arms.append((self.terms.and_(rest, when), partial(known, record)))
            rest = self.terms.and_(rest, self.terms.not_(when))
        return paths.branch(self.m, [*arms, (rest, new)])

    def find(self, entity: Entity, key: Sequence[Expr], lock: Lock = NO_LOCK) -> Value:
        """`EntityManager.find`. It runs no SQL for an object that is managed already, unless that needs a lock."""
        m = self.m

        def fetch() -> Value:
            return self.first(self.select(entity, entity.key, key, lock))

        def known(record: Record) -> Value:
            if entity.cls not in record.entity.cls.lineage:
                return NULL
            m.when(
                self.terms.not_(record.loaded.content),
                partial(self.initialize, record, lock),
                partial(self.lock, record, lock),
            )
            return m.select(self.terms.or_(record.removed.content, record.broken.content), NULL, record.instance)

        return self.by_key(entity, key, known, fetch)

    def reference(self, entity: Entity, key: Sequence[Expr], eager: bool = False) -> Value:
        """The object with this key, which is a proxy unless it is managed already."""

        def known(record: Record) -> Value:
            if eager:
                self.m.when(self.terms.not_(record.loaded.content), partial(self.initialize, record, optional=True))
            return record.instance

        def proxy() -> Value:
            if len(self.mappings.family(entity)) > 1:  # Only its row tells its class.
                return self.first(self.select(entity, entity.key, key, optional=True))
            return known(self._blank(self.mappings.family(entity)[0], key))

        return self.by_key(entity, key, known, proxy)

    def first(self, entries: Entries) -> Value:
        return self.m.merge([*entries, (TRUE, NULL)])

    # Rows.

    def select(
        self,
        entity: Entity,
        columns: Sequence[Column],
        values: Sequence[Expr],
        lock: Lock = NO_LOCK,
        optional: bool = False,
        order_by: str = "",
    ) -> Entries:
        """The entities whose columns have these values."""
        source = Source(self.database, entity, entity.name[0].lower())
        done = self._query(
            source, columns, values, order_by + lock.clause(self.m.settings.dialect, self._locked(source)), optional
        )
        known = {column.place: term for column, term in zip(columns, values, strict=True)}
        return self.entities(source, done, known, lock, optional)

    def exists(self, entity: Entity, key: Sequence[Expr]) -> Expr:
        return self.database.present(self._query(Source(self.database, entity, "e"), entity.key, key, "", False), 0)

    def _locked(self, source: Source) -> str:
        return source.alias if "left join" in source.clause() else ""

    def _query(
        self, source: Source, columns: Sequence[Column], values: Sequence[Expr], ending: str, optional: bool
    ) -> Execute:
        where = " and ".join((*(f"{source.spell(each)} = ?" for each in columns), *source.conditions))
        text = f"select {source.outputs} from {source.clause()} where {where}{ending}"
        return self.database.execute(text, list(zip(columns, values, strict=True)), optional=optional)

    def entities(
        self, source: Source, done: Execute, known: Row, lock: Lock = NO_LOCK, optional: bool = False
    ) -> Entries:
        """The objects for the rows of a query that returns no entity twice."""
        start, entries = len(self.records.content), []
        siblings: list[tuple[Expr, ...]] = []
        for number in range(done.width):
            row, present = source.row(done, number) | dict(known), self.database.present(done, number)
            others = [each for at, each in enumerate(self.records.content) if at < start or each.key not in siblings]
            entries.append(
                (present, paths.when(self.m, present, partial(self.entity, source, row, lock, optional, others)))
            )
            siblings.append(tuple(row[each.place] for each in source.entity.key))
        return entries

    def entity(
        self,
        source: Source,
        row: Row,
        lock: Lock = NO_LOCK,
        optional: bool = False,
        candidates: Sequence[Record] | None = None,
    ) -> Value:
        """The object for a row. One that is managed already keeps its state, however the row has changed."""
        m, key = self.m, [row[each.place] for each in source.entity.key]

        def known(record: Record) -> Value:
            if record.entity in source.family:
                fill, check = partial(self.fill, record, row, optional), partial(self._check_version, record, row, lock)
                m.when(self.terms.not_(record.loaded.content), fill, check)
                self._note_lock(record, lock)
            return record.instance

        def new(entity: Entity) -> Value:
            record = self._blank(entity, key)
            self.fill(record, row, optional, fresh=True)
            self._note_lock(record, lock)
            return record.instance

        def of_its_class(family: Sequence[Entity]) -> Value:
            if len(family) == 1:
                return new(family[0])
            return m.when(self._is_a(family[0], row), partial(new, family[0]), partial(of_its_class, family[1:]))

        return self.by_key(source.entity, key, known, partial(of_its_class, source.family), candidates)

    def _is_a(self, entity: Entity, row: Row) -> Expr:
        if entity.discriminator:
            column, value = entity.discriminator
            return self.terms.apply(Op.EQ, row[column.place], const(value))
        return self.terms.not_(self.terms.apply(Op.IS_NULL, row[entity.tables[-1], entity.key[0].name]))

    def initialize(self, record: Record, lock: Lock = NO_LOCK, optional: bool = False) -> None:
        """Read an object's state from its row."""
        source = Source(self.database, record.entity, record.entity.name[0].lower())
        ending = lock.clause(self.m.settings.dialect, self._locked(source))
        done = self._query(source, record.entity.key, record.key, ending, optional)
        row = source.row(done, 0) | {
            column.place: term for column, term in zip(record.entity.key, record.key, strict=True)
        }
        missing = self.terms.not_(self.database.present(done, 0))
        record.broken.set(self.m, missing)
        # An optional row is read whether or not it is there, so that nothing depends on the query until it is used.
        self.m.when(TRUE if optional else self.terms.not_(missing), partial(self.fill, record, row, optional))
        record.loaded.set(self.m, TRUE)
        self._note_lock(record, lock)

    def _blank(self, entity: Entity, key: Sequence[Expr]) -> Record:
        instance = self.instantiate(entity.cls, (*entity.id, *entity.attributes))
        record = self.add(entity, instance, key, own=True)
        row = {column.place: term for column, term in zip(entity.key, key, strict=True)}
        instance.fields |= {each.field: Cell(self._value(record, each, row, [])) for each in entity.id}
        instance.on_access, instance.loaded = partial(self._access, record), record.loaded
        return record

    def instantiate(self, cls: JavaClass, attributes: Sequence[Attribute]) -> Loaded:
        """The constructor matters only to the fields that are not stored."""
        instance = Loaded(cls)
        if len(cls.instance_fields) > len(attributes) and any(not c.declaration.parameters for c in cls.constructors):
            java.construct(self.m, cls, [], instance)
        elif len(cls.instance_fields) > len(attributes):
            for each in reversed(cls.lineage):
                java.initialize(self.m, each, instance)
        return instance

    def fill(self, record: Record, row: Row, optional: bool = False, fresh: bool = False) -> None:
        m, entity, unfit = self.m, record.entity, list[Expr]()
        record.loaded.set(m, TRUE)
        for attribute in entity.attributes:
            value = self._value(record, attribute, row, unfit)
            if fresh:
                record.instance.fields[attribute.field] = Cell(value)
            else:
                m.write(cell_of(m, record.instance, attribute.field), value)
        record.remember((each.place, row[each.place]) for each in columns_of(entity.attributes))
        if optional:
            record.broken.set(m, self.terms.or_(record.broken.content, *unfit))
        else:
            errors.throw(m, "HibernateException", self.terms.or_(*unfit))
        self._fetch_eager(record)
        call_back(self.database, entity, record.instance, "PostLoad")

    @abstractmethod
    def _value(self, record: Record | None, attribute: Attribute, row: Row, unfit: list[Expr]) -> Value: ...

    @abstractmethod
    def _fetch_eager(self, record: Record) -> None: ...

    @abstractmethod
    def _access(self, record: Record, field: Field) -> None: ...

    # Locks.

    def lock(self, record: Record, lock: Lock) -> None:
        """Lock the row of an object that is loaded. Its state stays as it is."""
        if lock.pessimistic:
            self.m.when(self.terms.not_(record.uninserted.content), partial(self.check_row, record, lock))
        self._note_lock(record, lock)

    def check_row(self, record: Record, lock: Lock = NO_LOCK) -> None:
        """Throw unless the row is still there, with the version that was read."""
        entity, database = record.entity, self.database
        where, clause = record.identity(entity.table), lock.clause(self.m.settings.dialect)
        name, table = database.quoted(entity.key[0].name), database.quoted(entity.table)
        done = database.execute(
            f"select {name} from {table} where {database.equalities(where)}{clause}", [*where.items()]
        )
        errors.throw(self.m, errors.STALE, self.terms.not_(database.present(done, 0)))

    def _check_version(self, record: Record, row: Row, lock: Lock) -> None:
        if lock.pessimistic and record.entity.version:
            column = record.entity.version.column
            same = self.terms.apply(Op.SAME, record.stored(column), row[column.place])
            errors.throw(self.m, errors.STALE, self.terms.not_(same))

    def _note_lock(self, record: Record, lock: Lock) -> None:
        raises = lock.mode.endswith("INCREMENT") or lock.mode == "WRITE"
        if raises or lock.mode in ("OPTIMISTIC", "READ"):
            errors.throw(self.m, "HibernateException", const(record.entity.version is None))
            (record.forced if raises else record.watched).set(self.m, TRUE)
