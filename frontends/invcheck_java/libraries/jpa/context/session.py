"""A persistence context: when it flushes, in which order, and how long it lasts."""

from collections.abc import Callable, Collection
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, Expr
from invcheck_ir.source import UnreadableError
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Value
from invcheck_java.libraries.jpa.context import errors, paths
from invcheck_java.libraries.jpa.context.lifecycle import Lifecycle
from invcheck_java.libraries.jpa.context.records import Record
from invcheck_java.libraries.jpa.metamodel.mapping import Association, Holding, Linked
from invcheck_java.libraries.jpa.metamodel.marks import class_marks
from invcheck_java.libraries.jpa.metamodel.reading import Mappings, is_unversioned
from invcheck_java.libraries.spring.tx import transactions


class Session(Lifecycle):
    def flush(self, m: Machine) -> None:
        """Before a commit."""
        self.resume()
        try:
            self.synchronize()
        except UnreadableError as error:
            m.gap(UnreadableError(error.problem))
        for record in self.records.content:
            paths.when(m, self.terms.and_(record.live, record.watched.content), partial(self._verify, record))

    def rolled_back(self, m: Machine) -> None:
        """That detaches everything. Mostly the request ends there, so the work waits until the context is used."""
        m.store(self.rollbacks, (*self.rollbacks.content, (m.guard, self.records.content)))

    def resume(self) -> None:
        for guard, records in self.rollbacks.content:
            if self.terms.possible(self.m.guard, guard):
                self.m.when(guard, partial(self.clear, records))

    def note_saved(self, value: Value) -> None:
        """Show an object's statements at the call that saves it."""
        saved = [one for _, one in self.m.options(value)]
        for record in self.records.content:
            if record.instance in saved:
                self.m.store(record.span, self.m.span)

    def require_transaction(self) -> None:
        errors.throw(self.m, "TransactionRequiredException", const(not self._in_transaction()))

    def _in_transaction(self) -> bool:
        transaction = transactions.current(self.m)
        return transaction is not None and not transaction.over

    def flush_for(self, tables: Collection[str] | None) -> None:
        """Before a query on these tables, or on any. If something is pending in one of them, everything is written."""
        transaction = transactions.current(self.m)
        if not transaction or transaction.over or transaction.definition.read_only:
            return
        self._cascade_all()
        pending = (self._is_pending(record, tables) for record in self.records.content)
        paths.when(self.m, self.terms.or_(*pending), self._write_all)

    def _is_pending(self, record: Record, tables: Collection[str] | None) -> Expr:
        terms, conditions = self.terms, list[Expr]()
        if tables is None or any(each in tables for each in record.entity.tables):
            changed = terms.and_(record.loaded.content, record.touched())
            conditions += record.uninserted.content, record.removed.content, changed
        for attribute in _owned(record):
            if tables is None or attribute.table in tables:
                conditions += self.has_changed(record, attribute), record.removed.content
        return terms.and_(record.managed.content, terms.or_(*conditions))

    def synchronize(self) -> None:
        """`EntityManager.flush`."""
        self._cascade_all()
        self._write_all()

    def _cascade_all(self) -> None:
        def cascade(record: Record) -> None:
            self.terms.span = record.span.content
            self.persist_associated(record)
            for attribute in record.entity.attributes:
                if isinstance(attribute, Association):
                    self.remove_orphans(record, attribute)

        for record in self.records.content:
            paths.when(self.m, record.live, partial(cascade, record))

    def _write_all(self) -> None:
        """Inserts come first, then updates, then the rows of collections, and deletes last."""
        m, terms, records = self.m, self.terms, self.records.content
        changes = {record: {each: self.has_changed(record, each) for each in _owned(record)} for record in records}
        is_new = {record: record.new.content for record in records}
        self.insert_all()
        for record in records:
            counted = (changed for each, changed in changes[record].items() if not is_unversioned(each))
            grown = terms.and_(terms.or_(*counted), terms.not_(is_new[record]))
            versioned = grown if record.entity.version else FALSE
            suspect = terms.and_(record.live, terms.or_(record.touched(), versioned))
            paths.when(m, suspect, partial(self.update, record, versioned))
            if record.entity.version:
                record.new.set(m, FALSE)
        for record in records:
            for attribute, changed in changes[record].items():
                paths.when(m, self._is_doomed(record), partial(self.unlink, record, attribute))
                paths.when(m, changed, partial(self.write_collection, record, attribute))
        for removed, record in self.removals.content:
            paths.when(m, terms.and_(removed, self._is_doomed(record)), partial(self.delete, record))

    def _is_doomed(self, record: Record) -> Expr:
        return self.terms.and_(record.managed.content, record.removed.content)

    def _verify(self, record: Record) -> None:
        self.check_row(record)
        record.watched.set(self.m, FALSE)


def _owned(record: Record) -> list[Linked]:
    linked = (each for each in record.entity.attributes if isinstance(each, Linked))
    return [each for each in linked if each.holding is not Holding.INVERSE]


def with_session(m: Machine, action: Callable[[Session], Value | None]) -> Value:
    """Run an action in the context of the transaction or of the web request, or else in one of its own."""
    resources, mappings = transactions.resources(m), mappings_of(m)
    if resources is None:
        session = Session(m, mappings, None)
        try:
            return action(session) or NULL
        finally:
            session.closed = True
    if Session not in resources:
        ends_with = None if resources is transactions.view(m) else transactions.current(m)
        resources[Session] = Session(m, mappings, ends_with)
    shared = resources[Session]
    assert isinstance(shared, Session)
    shared.resume()
    return action(shared) or NULL


def named_query(m: Machine, name: str) -> tuple[str, bool] | None:
    """Its text, and whether that is native SQL."""
    marks = (
        mark
        for cls in mappings_of(m).classes
        for kind in ("NamedQuer", "NamedNativeQuer")
        for mark in class_marks(cls).repeated(f"{kind}y", f"{kind}ies")
    )
    return next(((each.text("query"), "Native" in each.name) for each in marks if each.text("name") == name), None)


def mappings_of(m: Machine) -> Mappings:
    return m.shared(Mappings, lambda: Mappings(m.environment.classes))
