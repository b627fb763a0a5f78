"""What the fields of a loaded entity hold: values at once, and associations when they are first used."""

from collections.abc import Mapping, Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.source import Diagnostic, UnreadableError
from invcheck_java.index.classes import Field
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.values import NULL, Cell, Entries, Instance, Single, Slot, Value
from invcheck_java.libraries.jpa.context import errors, paths
from invcheck_java.libraries.jpa.context.columns import attribute_values, from_column, key_of
from invcheck_java.libraries.jpa.context.loading import Loader
from invcheck_java.libraries.jpa.context.records import Deferred, Flag, LazyCollection, Link, Record, cell_of
from invcheck_java.libraries.jpa.context.statements import Row, Source, read_row
from invcheck_java.libraries.jpa.metamodel.mapping import (
    Association,
    Attribute,
    Basic,
    Column,
    Embedded,
    Entity,
    Holding,
    Linked,
    ToOne,
    Unmapped,
    columns_of,
)
from invcheck_java.libraries.spring.tx.transactions import current

_DEEPEST_EAGER = 2  # Associations in a row.
_MOST_EAGER = 12  # Objects in the context.


class Associations(Loader):
    def _value(self, record: Record | None, attribute: Attribute, row: Row, unfit: list[Expr]) -> Value:
        m, terms = self.m, self.terms
        match attribute:
            case Basic():
                value, wrong = from_column(self.database, attribute, row[attribute.column.place])
                unfit.append(wrong)
                return value
            case Embedded():
                inner: list[Expr] = []
                instance = self.instantiate(attribute.cls, attribute.attributes)
                instance.fields |= {a.field: Cell(self._value(record, a, row, inner)) for a in attribute.attributes}
                instance.on_access = partial(self.resolve, record, instance)
                empty = terms.and_(*(self._is_null(each, row) for each in columns_of(attribute.attributes)))
                unfit.append(terms.and_(terms.not_(empty), terms.or_(*inner)))
                return m.select(empty, NULL, instance)
            case ToOne():
                return self.deferred(attribute, [row[each.place] for each in attribute.columns])
            case Linked() if record and attribute.container:
                return self._collection(record, attribute)
            case Linked() if record:
                return Deferred(lambda: self.first(self._load(record, attribute)))
        return Deferred(partial(self.refuse, attribute))

    def deferred(self, attribute: ToOne, key: Sequence[Expr]) -> Deferred:
        absent = self._is_null(attribute.columns[0], {attribute.columns[0].place: key[0]})
        return Deferred(lambda: self.m.when(absent, lambda: NULL, partial(self._target, attribute, key)), key)

    def value(self, attribute: Attribute, row: Row) -> Value:
        """What an attribute holds in a row that no entity is made from."""
        return self._value(None, attribute, row, [])

    def _is_null(self, column: Column, row: Row) -> Expr:
        return self.terms.apply(Op.IS_NULL, row[column.place]) if self.database.column(column).nullable else FALSE

    def refuse(self, attribute: Attribute) -> Value:
        what = attribute.reason if isinstance(attribute, Unmapped) else "an association within a value"
        message = f"{attribute.field.owner.name}.{attribute.field.declaration.name} is not modelled: it has {what}"
        problem = Diagnostic("unsupported-mapping", message, self.m.span, "docs/jpa.md lists what is modelled")
        return self.m.gap(UnreadableError(problem, frozenset() if what == "@Formula" else None))

    # Associations.

    def _fetch_eager(self, record: Record) -> None:
        """Eager associations can pull in a whole schema, so the far ones wait until they are used."""
        far = len(self._fetching) >= _DEEPEST_EAGER or len(self.records.content) > _MOST_EAGER
        for attribute in (each for each in record.entity.attributes if isinstance(each, Association)):
            if _must_be_known(attribute) or (attribute.eager and not far):
                self.fetch(record, attribute, attribute.eager)
            elif attribute.eager:
                name = f"{attribute.field.owner.name}.{attribute.field.declaration.name}"
                message = f"{name} is eager, but in a large graph of objects it is taken to load when it is first used"
                self.m.note("late-eager", message, "make it lazy", attribute.field.declaration.span)

    def fetch(self, record: Record, attribute: Association, eager: bool = True) -> None:
        """Load an association now. One that leads back to itself is loaded on use from the second time on."""
        if attribute in self._fetching:
            return
        self._fetching += [attribute] * eager
        try:
            self.resolve(record, record.instance, attribute.field)
            value = self.m.read(cell_of(self.m, record.instance, attribute.field))
            if isinstance(attribute, Linked) and (lazy := record.collections.get(attribute)) and lazy.load and eager:
                lazy.load()
            elif isinstance(attribute, ToOne) and attribute.removes_orphans:
                record.relink(attribute, self.links(attribute, value))
        finally:
            del self._fetching[len(self._fetching) - eager :]

    def _access(self, record: Record, field: Field) -> None:
        """Runs before the application reads or writes a field."""
        m = self.m
        if all(field != each.field for each in record.entity.id):

            def load() -> None:
                self._require_open(record)
                errors.untranslated(m, partial(self.initialize, record))

            paths.when(m, self.terms.not_(record.loaded.content), load)
            m.fail("EntityNotFoundException", record.broken.content)
        self.resolve(record, record.instance, field)

    def resolve(self, record: Record | None, instance: Instance, field: Field) -> None:
        m, cell = self.m, cell_of(self.m, instance, field)

        def resolve(deferred: Deferred) -> None:
            m.write(cell, deferred.resolve())
            if record:
                record.settle(cell.content[:1])

        if any(isinstance(each, Deferred) for each in cell.values()):
            paths.contained(m, lambda: m.each_of(m.read(cell), Deferred, resolve))

    def _require_open(self, record: Record) -> None:
        if not self.mappings.settings(record.entity.cls).lazy_outside:
            closed = self.closed or bool(self._ends_with and self._ends_with.over and not self._is_finishing())
            self.m.fail("LazyInitializationException", TRUE if closed else self.terms.not_(record.managed.content))

    def _is_finishing(self) -> bool:
        """A transaction's last callbacks still have its session."""
        return current(self.m) is self._ends_with

    def _target(self, attribute: ToOne, key: Sequence[Expr]) -> Value:
        target = self.mappings.entity(attribute.target)
        if [each.name for each in attribute.referenced] == [each.name for each in target.key]:
            return self.reference(target, key, eager=attribute.eager or attribute in self._fetching)
        return self.first(self.select(target, attribute.referenced, key, optional=True))

    def _collection(self, record: Record, attribute: Linked) -> LazyCollection:
        m = self.m
        if attribute in record.collections:
            collection = record.collections[attribute]
            elsewhere = self.terms.not_(m.guard)
            m.store(collection.so_far, tuple((self.terms.and_(elsewhere, w), e) for w, e in collection.so_far.content))
            collection.loaded.set(m, FALSE)
            m.store(collection.ensured, set())
            return collection
        collection = record.collections[attribute] = LazyCollection(
            "LinkedHashSet" if attribute.container == "Set" else "ArrayList"
        )
        collection.loaded, collection.ensured = Flag(scope=m.guard), Slot(set())
        collection.queues = attribute.container == "List" and attribute.holding is Holding.INVERSE

        ensured = collection.ensured

        def load() -> None:
            if not attribute.eager:
                self._require_open(record)
            collection.loaded.set(m, TRUE)
            queued = collection.so_far.content
            found = [
                (self.terms.and_(m.guard, present, self.terms.not_(self._is_among(each, queued))), each)
                for present, each in self._load(record, attribute)
            ]
            m.store(collection.so_far, (*found, *queued))

        def ensure() -> None:
            # The guard is remembered, since a condition too large to simplify would have it load again and again.
            if m.guard not in ensured.content and self.terms.possible(
                m.guard, self.terms.not_(collection.loaded.content)
            ):
                paths.when(m, self.terms.not_(collection.loaded.content), load)
                m.store(ensured, {*ensured.content, m.guard})

        collection.load = ensure
        return collection

    def _is_among(self, value: Value, entries: Entries) -> Expr:
        def test(one: Single) -> Expr:
            found = (self.terms.and_(when, self.m.holds(each, lambda it: const(it is one))) for when, each in entries)
            return self.terms.or_(*found)

        return self.m.holds(value, test)

    def _load(self, record: Record, attribute: Linked) -> Entries:
        """The elements that the database has."""
        database, owner = self.database, attribute.owner_columns
        values = list(zip(owner, record.key, strict=True))
        entries: Entries
        if attribute.element:
            columns = columns_of([attribute.element])
            outputs = ", ".join(f"j.{database.quoted(each.name)}" for each in columns)
            text = f"select {outputs} from {database.quoted(attribute.table)} j where {database.equalities(owner, 'j')}"
            spelled = {
                a.field.declaration.name: f"j.{database.quoted(c.name)}"
                for a in _parts(attribute.element)
                for c in columns_of([a])
            }
            done = database.execute(text + self._ordering(attribute, spelled, "j", outputs), values, optional=True)
            rows = ((database.present(done, at), read_row(database, columns, done, at)) for at in range(done.width))
            entries = [
                (present, self.m.when(present, partial(self.value, attribute.element, row))) for present, row in rows
            ]
        elif other_side := self._other_side(record, attribute):
            entries = [(TRUE, other_side.instance)]
        else:
            assert attribute.target
            target = self.mappings.entity(attribute.target)
            source = Source(database, target, target.name[0].lower() + "1", attribute.restriction)
            spelled = {
                a.field.declaration.name: source.spell(c)
                for a in (*target.id, *target.attributes)
                for c in columns_of([a])
            }
            holder = "j" if attribute.target_columns else source.alias
            ordering = self._ordering(attribute, spelled, holder, source.spell(target.key[0]))
            if attribute.target_columns:
                pairs = zip(attribute.target_columns, target.key, strict=True)
                on = " and ".join(f"j.{database.quoted(ours.name)} = {source.spell(theirs)}" for ours, theirs in pairs)
                where = " and ".join((database.equalities(owner, "j"), *source.conditions))
                tables = f"{database.quoted(attribute.table)} j join {source.clause(on)}"
                text = f"select {source.outputs} from {tables} where {where}"
                done, known = database.execute(text + ordering, values, optional=True), {}
            else:
                done = self._query(source, owner, record.key, ordering, optional=True)
                known = {column.place: term for column, term in values}
            entries = self.entities(source, done, known, optional=True)
        if is_tracked(attribute):
            record.relink(attribute, self._as_links(attribute, entries))
        return entries

    def _other_side(self, record: Record, attribute: Linked) -> Record | None:
        """The object whose one-to-one association led here, if that is how this one was loaded."""
        if attribute.container or not attribute.back:
            return None
        loaded = (each for each in self.records.content if each.entity.cls is attribute.target)
        pointing = (each for each in loaded if tuple(map(each.stored, attribute.owner_columns)) == record.key)
        return next((each for each in pointing if self.terms.implies(self.m.guard, each.live)), None)

    def _ordering(self, attribute: Linked, spelled: Mapping[str, str], holder: str, usual: str) -> str:
        if attribute.index:
            return f" order by {holder}.{self.database.quoted(attribute.index.name)}"
        words = attribute.order_by.replace(",", " , ").split()
        if not words or words[0].lower() in ("asc", "desc"):
            words.insert(0, usual)
        return " order by " + " ".join(spelled.get(word, word) for word in words) if attribute.order_by else ""

    def elements(self, attribute: Association, value: Value) -> Entries:
        """What an association holds, as far as that is loaded."""
        m, entries = self.m, list[tuple[Expr, Value]]()
        for when, one in m.options(value):
            if one is NULL or isinstance(one, Deferred):
                continue
            if not isinstance(attribute, Linked) or not attribute.container:
                entries.append((when, one))
            else:
                with m.under(self.terms.and_(m.guard, when)):
                    held = one.so_far.content if isinstance(one, LazyCollection) else java.entries_of(m, one)
                entries += ((self.terms.and_(when, present), each) for present, each in held)
        return [each for each in entries if self.terms.possible(m.guard, each[0])]

    def links(self, attribute: Association, value: Value) -> list[Link]:
        return self._as_links(attribute, self.elements(attribute, value))

    def _as_links(self, attribute: Association, entries: Entries) -> list[Link]:
        links = []

        def link(present: Expr, value: Value) -> None:
            if isinstance(attribute, Linked) and attribute.element:
                terms = tuple(attribute_values(self.database, attribute.element, value).values())
            else:
                terms = key_of(self.database, self.target(attribute), value)
            links.append(Link(present, value, terms))

        for present, value in entries:
            self.m.when(present, partial(link, present, value))
        return links

    def target(self, attribute: Association) -> Entity:
        assert isinstance(attribute, ToOne | Linked)
        assert attribute.target
        return self.mappings.entity(attribute.target)


def is_tracked(attribute: Association) -> bool:
    """Whether a flush must know which elements have come and gone."""
    return attribute.removes_orphans or (isinstance(attribute, Linked) and attribute.holding is not Holding.INVERSE)


def _must_be_known(attribute: Association) -> bool:
    """A single reference that is tracked could be overwritten before it was ever read."""
    return is_tracked(attribute) and not (isinstance(attribute, Linked) and attribute.container)


def _parts(element: Basic | Embedded) -> Sequence[Attribute]:
    return element.attributes if isinstance(element, Embedded) else ()
