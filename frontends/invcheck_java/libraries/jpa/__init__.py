"""JPA as Hibernate implements it, and Spring Data's repositories.

`reading` turns annotations into a `mapping`, and `tables` turns that into DDL. A persistence context is built up in
`loading`, `associations`, `writing`, `lifecycle` and `session`. `repositories` and `manager` are its two front doors;
their queries go from a method's name (`derived`) through `jpql` to SQL, which `queries` runs.
"""

from invcheck_java.index.classes import Field, JavaClass
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import Instance, Unknown, Value
from invcheck_java.libraries.jpa import events, manager, repositories
from invcheck_java.libraries.jpa.context import errors
from invcheck_java.libraries.jpa.context.contents import Opaque
from invcheck_java.libraries.jpa.context.records import Loaded
from invcheck_java.libraries.jpa.metamodel.tables import EntityTable, entity_tables
from invcheck_java.libraries.jpa.query import criteria, paging, queries
from invcheck_java.syntax import tree

__all__ = ["EXTENSION", "EntityTable", "entity_tables"]


class _Jpa(Extension):
    models = Models(criteria.MODELS, errors.MODELS, events.MODELS, paging.MODELS, manager.MODELS, queries.MODELS)

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        return None if variable.type.dimensions else repositories.repository_of(owner.resolve(variable.type.name))

    def dispatch(self, call: Call) -> Value | None:
        m, receiver = call.m, call.receiver
        if isinstance(receiver, queries.Projection):
            return queries.projected(m, receiver, call.name)
        if isinstance(receiver, Instance):
            return events.inherited(call, receiver)
        if isinstance(receiver, Opaque):
            receiver.note_call(call.name)
        if isinstance(receiver, Unknown):
            receiver = repositories.repository_of(receiver.kind) or receiver
        if not isinstance(receiver, repositories.Repository) or m.setting_up:
            return None
        return repositories.invoke(m, receiver, call.name, call.arguments)

    def before_access(self, m: Machine, instance: Instance, field: Field) -> None:
        if isinstance(instance, Loaded):
            instance.on_access(field)


EXTENSION = _Jpa()
