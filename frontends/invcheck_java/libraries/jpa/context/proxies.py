"""Tells where the object for a row is a proxy, whose own fields stay empty however it is loaded.

A row gets one if a lazy reference or `getReference` names it before it is loaded. Later lookups then give that proxy.
"""

from invcheck_ir.expr import Expr
from invcheck_java.libraries.jpa.context import loading, paths
from invcheck_java.libraries.jpa.context.session import Record, Session, latest, same_key
from invcheck_java.libraries.jpa.metamodel.mapping import ToOne


def is_proxy(session: Session, record: Record) -> Expr:
    m, terms = session.m, session.terms
    mentions = [(when, time) for when, time in latest(session, session.references, record)]
    for fact in session.loads.everything():
        row = fact.content.row
        for attribute in loading.associations_of(session, fact.record.entity):
            is_lazy = isinstance(attribute, ToOne) and attribute.by_key and not attribute.eager
            if isinstance(attribute, ToOne) and is_lazy and record.entity.root in attribute.target.lineage:
                key = [row.term(m, each) for each in attribute.columns]
                mentions.append((paths.both(m, fact.guard, same_key(m, key, record.key)), fact.record.time))
    loads = [(when, load) for when, load in loading.loads_of(session, record) if not load.row.read.for_proxy]
    conditions = []
    for mentioned, time in mentions:
        loaded = paths.any_of(m, [when for when, load in loads if load.record.time <= time])
        conditions.append(paths.both(m, mentioned, terms.not_(loaded)))
    return paths.any_of(m, conditions)
