"""When a persistence context is flushed, what that cascades to, and how long the context lasts."""

from collections.abc import Callable, Collection
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.source import UnreadableError
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Value, string
from invcheck_java.libraries.jpa.context import (
    errors,
    finding,
    loading,
    objects,
    paths,
    persisting,
    removing,
    writing,
)
from invcheck_java.libraries.jpa.context.collections import LazyCollection
from invcheck_java.libraries.jpa.context.session import (
    Record,
    Session,
    detach,
    flag,
    is_attached,
    is_live,
    notice_changes,
    set_flag,
)
from invcheck_java.libraries.jpa.metamodel.mapping import Entity, Linked, ToOne, cascading
from invcheck_java.libraries.spring.tx import transactions


class _Context(transactions.Resource):
    def __init__(self, session: Session) -> None:
        self.session = session

    def flush(self, m: Machine) -> None:
        session = self.session
        try:
            m.when(m.terms.not_(_has_mode(session, "MANUAL")), partial(synchronize, session))
        except UnreadableError as error:
            m.gap(UnreadableError(error.problem))
        for record in writing.flagged(session, "watched"):
            watched = m.terms.and_(is_live(session, record), flag(session, record, "watched"))
            paths.when(m, watched, partial(_verify, session, record))

    def rolled_back(self, m: Machine) -> None:
        detach(self.session, None)


def with_session(m: Machine, action: Callable[[Session], Value | None]) -> Value:
    """Run an action in the context of the transaction or of the web request, or else in one of its own."""
    resources = transactions.resources(m)
    if resources is None:
        session = Session(m, None)
        try:
            return action(session) or NULL
        finally:
            session.closed = True
    if Session not in resources:
        resources[Session] = _Context(
            Session(m, None if resources is transactions.view(m) else transactions.current(m))
        )
    context = resources[Session]
    assert isinstance(context, _Context)
    return action(context.session) or NULL


def require_transaction(session: Session) -> None:
    errors.throw(session.m, "TransactionRequiredException", const(transactions.active(session.m) is None))


def _verify(session: Session, record: Record) -> None:
    finding.check_row(session, record)
    set_flag(session, record, "watched", False)


def _has_mode(session: Session, *modes: str) -> Expr:
    m, settings = session.m, session.database.settings
    usual = string(settings.flush_mode if settings else "AUTO")
    mode = java.as_scalar(m, m.merge([*session.flush_mode.content, (TRUE, usual)])).term
    return m.terms.or_(*(m.terms.apply(Op.EQ, mode, const(each)) for each in modes))


def flush_for(session: Session, tables: Collection[str], native: bool = False, mode: str = "") -> None:
    """Before a query. If something is pending in one of its tables, all that their service has pending is written."""
    m, transaction = session.m, transactions.active(session.m)
    if not transaction or transaction.definition.read_only:
        return

    def flush() -> None:
        _cascade_all(session)
        near = next(iter(tables), "")
        wanted = None if native or _has_mode(session, "ALWAYS") == TRUE else tables
        paths.when(
            m, TRUE if wanted is None else _is_pending(session, wanted), partial(writing.write_all, session, near)
        )

    m.when(const(mode in ("AUTO", "ALWAYS")) if mode else _has_mode(session, "AUTO", "ALWAYS"), flush)


def _is_pending(session: Session, tables: Collection[str]) -> Expr:
    m, terms, conditions = session.m, session.terms, list[Expr]()
    for record in session.records.content:
        notice_changes(session, record)
        if (record.own or record.pending.content != FALSE) and _is_stored_in(session, record, tables):
            unwritten = terms.or_(record.pending.content, flag(session, record, "uninserted"))
            conditions.append(terms.and_(unwritten, is_attached(session, record)))
    for removal in session.removals.content:
        owned = (each.table for each in removal.entity.associations if isinstance(each, Linked) and each.owned)
        if any(each in tables for each in (*removal.entity.tables, *owned)):
            conditions += (when for when, _ in writing.doomed(session, removal))
    for record, attribute in writing.tracked(session):
        if isinstance(attribute, Linked) and attribute.owned and attribute.table in tables:
            conditions.append(writing.has_changed(session, record, attribute))
    return terms.or_(*(each for each in conditions if terms.possible(m.guard, each)))


def _is_stored_in(session: Session, record: Record, tables: Collection[str]) -> bool:
    return any(table in tables for entity in session.mappings.family(record.entity) for table in entity.tables)


def synchronize(session: Session) -> None:
    """`EntityManager.flush`."""
    _cascade_all(session)
    writing.write_all(session)


def _cascade_all(session: Session) -> None:
    """Only what the application has changed can lead to a new entity or an orphan."""
    m, span = session.m, session.m.span

    def cascade(record: Record, attribute: ToOne | Linked) -> None:
        session.terms.span = record.span.content
        persisting.cascade(session, record, attribute)
        removing.remove_all(session, removing.orphans(session, record, attribute))

    _revive(session)
    for record, attribute in writing.tracked(session):
        if "PERSIST" in attribute.cascades or attribute.removes_orphans:
            paths.when(m, is_live(session, record), partial(cascade, record, attribute))
    session.terms.span = span


def _revive(session: Session) -> None:
    """A removed entity is persisted again by any loaded association that still has it, and cascades that."""
    m = session.m
    removals = [each for each in session.removals.content if not each.cascaded and writing.doomed(session, each)]
    removed = {record for each in session.removals.content for _, record in each.targets}
    for removal in removals:
        for when, record in removal.targets:
            paths.when(m, when, partial(_meet_owners, session, record, removal.entity))
    roots = {each.entity.root for each in removals}

    def revive(record: Record, attribute: ToOne | Linked) -> None:
        if attribute.eager:
            m.each_of(objects.value_of(session, record, attribute), LazyCollection, LazyCollection.load)
        persisting.cascade(session, record, attribute)

    for record in session.records.content if roots else ():
        seen = record.instances and record not in removed and loading.has_state_everywhere(record)
        for attribute in cascading(record.entity, "PERSIST") if seen else ():
            loaded = isinstance(attribute, ToOne) or attribute.eager or objects.is_touched(session, record, attribute)
            if loaded and session.mappings.target(attribute).root in roots:
                paths.when(m, is_live(session, record), partial(revive, record, attribute))


def _meet_owners(session: Session, record: Record, entity: Entity) -> None:
    """Make the objects that were loaded with a removed one, and that eagerly hold it in turn."""
    for attribute in entity.associations:
        if isinstance(attribute, ToOne) and loading.is_eager(session, entity, attribute) and not record.own:
            back = cascading(session.mappings.target(attribute), "PERSIST")
            if any(
                isinstance(each, Linked) and each.eager and each.owner_columns == attribute.columns for each in back
            ):
                objects.loaded_value(session, record, attribute)
