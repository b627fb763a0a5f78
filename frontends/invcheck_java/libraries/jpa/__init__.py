"""JPA as Hibernate implements it, and Spring Data's repositories.

`metamodel` turns annotations into a mapping and into DDL. `context` is the persistence context, which starts at
`context.session`. `query` takes JPQL and the names of methods to the statements of `sql`. `repositories` and `manager`
are the two front doors.
"""

from invcheck_ir.source import UnreadableError
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import Instance, Unknown, Value
from invcheck_java.libraries.jpa import events, manager, repositories
from invcheck_java.libraries.jpa.contents import Opaque
from invcheck_java.libraries.jpa.context import errors
from invcheck_java.libraries.jpa.metamodel.hierarchy import is_entity
from invcheck_java.libraries.jpa.metamodel.reading import mappings_of
from invcheck_java.libraries.jpa.metamodel.settings import MODELLED_SETTINGS
from invcheck_java.libraries.jpa.metamodel.tables import EntityTable, entity_tables
from invcheck_java.libraries.jpa.query import criteria, paging, results
from invcheck_java.syntax import tree

__all__ = ["EXTENSION", "EntityTable", "entity_tables"]


class _Jpa(Extension):
    models = Models(criteria.MODELS, errors.MODELS, events.MODELS, paging.MODELS, manager.MODELS, results.MODELS)
    models.accounts_for(settings=MODELLED_SETTINGS)

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        return None if variable.type.dimensions else repositories.repository_of(owner.resolve(variable.type.name))

    def dispatch(self, call: Call) -> Value | None:
        m, receiver = call.m, call.receiver
        if isinstance(receiver, results.Projection):
            return results.projected(m, receiver, call.name)
        if isinstance(receiver, Instance):
            return events.inherited(call, receiver)
        if isinstance(receiver, Opaque):
            receiver.note_call(call.name)
        if isinstance(receiver, Unknown):
            receiver = repositories.repository_of(receiver.kind) or receiver
        if not isinstance(receiver, repositories.Repository) or m.setting_up:
            return None
        return repositories.invoke(m, receiver, call.name, call.arguments)

    def tables_of(self, cls: JavaClass, cascading: bool) -> frozenset[str] | None:
        try:
            return mappings_of(cls.index).tables_written(cls, cascading) if is_entity(cls) else None
        except UnreadableError:
            return None


EXTENSION = _Jpa()
