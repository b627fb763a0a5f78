"""The events that a repository publishes for an aggregate when it saves or deletes it."""

from functools import partial

from invcheck_ir.expr import TRUE
from invcheck_java.interpreter import java
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, Instance, Single, Value
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.jpa.metamodel.marks import method_marks
from invcheck_java.libraries.messaging.events import publish

MODELS = Models()
_ROOT = "AbstractAggregateRoot"


@MODELS.static(_ROOT, "new")
def _new_root(call: Call) -> None:
    """Its events are kept beside the object, since Hibernate makes objects without running this."""


def _registered(m: Machine, aggregate: Instance) -> Collection:
    return m.shared((_ROOT, aggregate), lambda: Collection("ArrayList"))


def inherited(call: Call, aggregate: Instance) -> Value | None:
    """The methods of `AbstractAggregateRoot`. None for any other."""
    if _ROOT not in aggregate.cls.library_supertypes:
        return None
    m, events = call.m, _registered(call.m, aggregate)
    if call.name in ("registerEvent", "andEvent"):
        java.invoke(m, events, "add", call[0])
        return aggregate if call.name == "andEvent" else call[0]
    if call.name == "clearDomainEvents":
        return java.invoke(m, events, "clear")
    return events if call.name == "domainEvents" else None


def publish_from(m: Machine, given: Value) -> None:
    """`given` is an aggregate, or several."""

    def from_one(one: Single) -> None:
        if isinstance(one, Container):
            java.iterate(m, one, partial(publish_from, m))
        elif isinstance(one, Instance) and (getter := _marked(one, "DomainEvents", "domainEvents")):
            m.each(java.invoke(m, one, getter), partial(_publish_all, m))
            if cleaner := _marked(one, "AfterDomainEventPublication", "clearDomainEvents"):
                java.invoke(m, one, cleaner)

    m.each(given, from_one)


def _marked(aggregate: Instance, annotation: str, usual: str) -> str | None:
    methods = (each for cls in aggregate.cls.lineage for each in cls.methods if method_marks(each)(annotation))
    return next((each.declaration.name for each in methods), usual * (_ROOT in aggregate.cls.library_supertypes))


def _publish_all(m: Machine, events: Single) -> None:
    if events is not NULL:
        java.visit_entries(
            m, java.entries_of(m, events) if isinstance(events, Container) else [(TRUE, events)], partial(publish, m)
        )
