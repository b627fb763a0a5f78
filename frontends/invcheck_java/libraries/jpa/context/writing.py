"""The statements that bring the database in line with one managed object."""

from collections.abc import Sequence
from functools import partial

from invcheck_ir.build import const, is_null_literal
from invcheck_ir.expr import FALSE, TRUE, Const, Expr, Op
from invcheck_ir.values import Type
from invcheck_java.interpreter.program.terms import ONE
from invcheck_java.interpreter.state.values import Instance, Value
from invcheck_java.libraries.jpa.context import errors, paths
from invcheck_java.libraries.jpa.context.associations import Associations
from invcheck_java.libraries.jpa.context.callbacks import call_back, clock, validate
from invcheck_java.libraries.jpa.context.columns import Values, typed, values_of
from invcheck_java.libraries.jpa.context.records import Link, Record, cell_of
from invcheck_java.libraries.jpa.metamodel.mapping import Association, Basic, Entity, Holding, Linked, ToOne, columns_of
from invcheck_java.libraries.jpa.metamodel.reading import is_unversioned


class Writer(Associations):
    def state(self, record: Record) -> Values:
        return values_of(self.database, record.instance, record.entity.attributes)

    def read(self, instance: Instance, attribute: Association | Basic) -> Value:
        return self.m.read(cell_of(self.m, instance, attribute.field))

    def assign(self, instance: Instance, attribute: Basic, term: Expr) -> None:
        self.m.write(cell_of(self.m, instance, attribute.field), typed(self.m, term, attribute.kind, FALSE))

    def unsaved_reference(self, entity: Entity, instance: Instance, values: Values) -> Expr:
        """Whether it refers to an entity that has no key yet."""
        terms = self.terms
        conditions = (
            terms.and_(present, terms.apply(Op.IS_NULL, values[each.columns[0]]))
            for each in entity.attributes
            if isinstance(each, ToOne)
            for present, value in self.elements(each, self.read(instance, each))
            if not terms.implies(terms.and_(self.m.guard, present), self.is_managed(value))
        )
        return terms.or_(*conditions)

    def is_managed(self, value: Value) -> Expr:
        records = self.records.content
        return self.m.holds(value, lambda one: self.terms.or_(*(r.attached for r in records if r.instance is one)))

    # Rows.

    def insert(self, entity: Entity, instance: Instance, key: Sequence[Expr] | None, values: Values) -> Sequence[Expr]:
        """Without a key, the database generates one. Gives the key."""
        validate(self.database, entity, instance)
        if entity.discriminator:
            values = values | {entity.discriminator[0]: const(entity.discriminator[1])}
        if entity.dynamic_insert:
            values = self._with_defaults(values)
        for table in entity.tables:
            row = dict(zip(entity.key, key, strict=True)) if key else {}
            row |= {column: term for column, term in values.items() if column.table == table and column.insertable}
            # The key is also a column of the tables of subclasses, and one column may have two attributes.
            by_name = {column.name: (column, term) for column, term in reversed(row.items())}
            row = dict(reversed(by_name.values()))
            done = self.database.insert(table, row, None if key else [entity.key[0].name])
            key = key or [self.terms.cast(done.cell(0, 0), entity.key[0].type)]
        assert key
        return key

    def _with_defaults(self, values: Values) -> Values:
        """@DynamicInsert leaves out the columns that are null."""
        filled = {}
        for column, term in values.items():
            default = self.database.column(column).default
            if isinstance(default, Const):
                filled[column] = self.terms.apply(Op.COALESCE, term, self.terms.cast(default, term.type))
            elif not is_null_literal(term):
                filled[column] = term
        return filled

    def insert_pending(self, record: Record) -> None:
        """It is inserted as it was when it was persisted. What has changed since then takes an UPDATE."""
        self.terms.span = record.span.content
        values = {each: record.stored(each) for each in columns_of(record.entity.attributes)}
        self.insert(record.entity, record.instance, record.key, values | record.held_by)
        record.uninserted.set(self.m, FALSE)
        call_back(self.database, record.entity, record.instance, "PostPersist")

    def update(self, record: Record, collections_changed: Expr) -> None:
        """Write the object's row if it differs from the snapshot."""
        m, terms, entity = self.m, self.terms, record.entity
        terms.span, values = record.span.content, self.state(record)
        errors.throw(m, "IllegalStateException", self.unsaved_reference(entity, record.instance, values))
        dirty = terms.or_(*self._differences(record, values).values(), record.forced.content, collections_changed)
        m.when(FALSE if entity.immutable else dirty, partial(self._update, record, collections_changed))
        record.remember((column.place, term) for column, term in self.state(record).items())
        record.dangling.set(m, FALSE)
        record.forced.set(m, FALSE)

    def _differences(self, record: Record, values: Values) -> Values:
        version = record.entity.version
        return {
            column: self.terms.not_(self.terms.apply(Op.SAME, term, record.stored(column)))
            for column, term in values.items()
            if column.updatable and not (version and column == version.column)
        }

    def _update(self, record: Record, collections_changed: Expr) -> None:
        entity, database = record.entity, self.database
        call_back(database, entity, record.instance, "PreUpdate")
        validate(database, entity, record.instance)
        values = self.state(record)
        changed = self._differences(record, values)
        if version := entity.version:
            old = record.stored(version.column)
            new = self.terms.apply(Op.ADD, old, ONE) if old.type is Type.INT else clock(self.m, "@Version")
            self.m.assume(TRUE if old.type is Type.INT else self.terms.not_(self.terms.apply(Op.SAME, old, new)))
            if exempt := columns_of([each for each in entity.attributes if is_unversioned(each)]):
                counted = (when for column, when in changed.items() if column not in exempt)
                new = self.terms.if_(self.terms.or_(*counted, record.forced.content, collections_changed), new, old)
            values[version.column], changed[version.column] = new, TRUE
        for table in entity.tables:
            own = {column: when for column, when in changed.items() if column.table == table}
            needed = self.terms.or_(*own.values()) if len(entity.tables) > 1 else const(bool(own))
            self.m.when(needed, partial(self._update_table, record, table, values, own))
        if version:
            self.assign(record.instance, version, values[version.column])
        call_back(database, entity, record.instance, "PostUpdate")

    def _update_table(self, record: Record, table: str, values: Values, changed: Values) -> None:
        database, assignments, arguments = self.database, [], list[Expr]()
        for column, when in changed.items():
            name, value = database.quoted(column.name), database.bound(column, values[column])
            if not record.entity.dynamic_update or self.terms.implies(self.m.guard, when):
                assignments.append(f"{name} = ?")
                arguments.append(value)
            elif self.terms.possible(self.m.guard, when):  # One statement stands for every set of changed columns.
                assignments.append(f"{name} = case when ? then ? else {name} end")
                arguments += when, value
        where = record.identity(table)
        arguments += (database.bound(*each) for each in where.items())
        text = f"update {database.quoted(table)} set {', '.join(assignments)} where {database.equalities(where)}"
        database.expect_row(database.run(database.prepare(text, arguments), arguments))

    def delete(self, record: Record) -> None:
        entity, database = record.entity, self.database
        self.terms.span = record.span.content
        for table in reversed(entity.tables):
            where = record.identity(table)
            text = entity.custom_delete or f"delete from {database.quoted(table)} where {database.equalities(where)}"
            database.expect_row(database.execute(text, list(where.items())))
        record.managed.set(self.m, FALSE)
        call_back(database, entity, record.instance, "PostRemove")

    # Collections.

    def current_links(self, record: Record, attribute: Association) -> list[Link]:
        """A collection that has been replaced is loaded, to tell which elements have gone."""
        m, value = self.m, self.read(record.instance, attribute)
        lazy = record.collections.get(attribute) if isinstance(attribute, Linked) else None
        if lazy and lazy.load:
            replaced = m.holds(value, lambda one: const(one is not lazy))
            errors.throw(m, "HibernateException", replaced if attribute.removes_orphans else FALSE)
            m.when(replaced, lazy.load)
        return self.links(attribute, value)

    def missing(self, attribute: Association, links: Sequence[Link], others: Sequence[Link]) -> list[Link]:
        """The links, each present where the others have nothing like it."""
        terms, by_identity = self.terms, not (isinstance(attribute, Linked) and attribute.element)

        def alike(first: Link, second: Link) -> Expr:
            if by_identity and first.value == second.value:
                return TRUE
            return terms.and_(*(terms.apply(Op.SAME, *pair) for pair in zip(first.terms, second.terms, strict=True)))

        found = []
        for link in links:
            same = (other.present for other in others if other.value == link.value)
            if terms.implies(terms.and_(self.m.guard, link.present), terms.or_(*same)):
                continue
            kept = terms.or_(*(terms.and_(other.present, alike(link, other)) for other in others))
            if terms.possible(self.m.guard, gone := terms.and_(link.present, terms.not_(kept))):
                found.append(Link(gone, link.value, link.terms))
        return found

    def has_changed(self, record: Record, attribute: Linked) -> Expr:
        changes: list[Expr] = []

        def compare() -> None:
            terms, now = self.terms, self.current_links(record, attribute)
            before = record.links_of(attribute).content
            different = (*self.missing(attribute, now, before), *self.missing(attribute, before, now))
            changes.extend(each.present for each in different)
            if attribute.container == "List" and attribute.holding is Holding.OWN_TABLE:  # It may have duplicates.
                sizes = (terms.count(terms.and_(self.m.guard, each.present) for each in side) for side in (now, before))
                changes.append(terms.apply(Op.NE, *sizes))
            if attribute.index:
                changes.append(const([each.value for each in now] != [each.value for each in before]))

        self.m.when(record.live, compare)
        return self.terms.and_(record.live, self.terms.or_(*changes))

    def write_collection(self, record: Record, attribute: Linked) -> None:
        """A set is changed row by row. The rows of a list have no identity, so all are deleted and inserted again."""
        m, now = self.m, self.current_links(record, attribute)
        before, self.terms.span = record.links_of(attribute).content, record.span.content
        anew = attribute.container == "List" and (attribute.holding is Holding.OWN_TABLE or bool(attribute.index))
        if anew:
            m.when(self.terms.or_(*(each.present for each in before)), partial(self.unlink, record, attribute))
        else:
            for link in self.missing(attribute, before, now):
                paths.when(m, link.present, partial(self.unlink, record, attribute, link))
        added = now if anew else self.missing(attribute, now, before)
        for at, link in enumerate(added):
            position = self.terms.count(each.present for each in added[:at])
            paths.when(m, link.present, partial(self._link, record, attribute, link, position))
        record.relink(attribute, now)

    def _element_values(self, attribute: Linked, link: Link) -> Values:
        columns = columns_of([attribute.element]) if attribute.element else attribute.target_columns
        return dict(zip(columns or self.target(attribute).key, link.terms, strict=True))

    def _link(self, record: Record, attribute: Linked, link: Link, position: Expr) -> None:
        database, element = self.database, self._element_values(attribute, link)
        owner = dict(zip(attribute.owner_columns, record.key, strict=True))
        owner |= {attribute.index: position} if attribute.index else {}
        if attribute.target:
            unsaved = self.terms.and_(
                self.terms.not_(self.is_managed(link.value)), self.terms.apply(Op.IS_NULL, link.terms[0])
            )
            errors.throw(self.m, "IllegalStateException", unsaved)
        if attribute.holding is Holding.OWN_TABLE:
            database.insert(attribute.table, owner | element)
        elif attribute.owner_columns[0].updatable:
            assignments, where = database.equalities(owner, separator=", "), database.equalities(element)
            text = f"update {database.quoted(attribute.table)} set {assignments} where {where}"
            database.execute(text, [*owner.items(), *element.items()])

    def unlink(self, record: Record, attribute: Linked, link: Link | None = None) -> None:
        """Take one element from its owner, or all of them."""
        database, table = self.database, self.database.quoted(attribute.table)
        where = dict(zip(attribute.owner_columns, record.key, strict=True))
        where |= self._element_values(attribute, link) if link else {}
        if attribute.holding is Holding.OWN_TABLE:
            database.execute(f"delete from {table} where {database.equalities(where)}", list(where.items()))
        elif attribute.owner_columns[0].nullable and attribute.owner_columns[0].updatable:
            cleared = ", ".join(f"{database.quoted(each.name)} = null" for each in attribute.owner_columns)
            database.execute(f"update {table} set {cleared} where {database.equalities(where)}", list(where.items()))
