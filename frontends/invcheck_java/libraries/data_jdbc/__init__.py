"""Spring Data JDBC: repositories that store whole aggregates, and `JdbcAggregateTemplate`."""

from contextlib import suppress

from invcheck_ir.expr import FALSE, TRUE
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java, overloads
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models, UnmodelledError
from invcheck_java.interpreter.state.values import NULL, ClassObject, Instance, Object, Unknown, Value
from invcheck_java.libraries.data_jdbc import aggregates
from invcheck_java.libraries.data_jdbc.aggregates import Store
from invcheck_java.libraries.data_jdbc.mapping import is_mapped, mapped, root_of
from invcheck_java.libraries.data_jdbc.repositories import Repository
from invcheck_java.syntax import tree

_MODELS = Models(aggregates.MODELS, packages="org.springframework.data.jdbc")
_TEMPLATES = "JdbcAggregateTemplate JdbcAggregateOperations"


class _Template(Object):
    kind = "JdbcAggregateTemplate"
    reaches_database = True


@_MODELS.provider(_TEMPLATES)
def _provide_template(m: Machine) -> Value:
    return _Template()


@_MODELS.method("JdbcAggregateTemplate", "save insert update delete deleteById findById existsById findAll count")
def _on_template(call: Call, template: _Template) -> Value:
    m = call.m
    given = [one for each in call.arguments for _, one in m.options(each) if isinstance(one, ClassObject | Instance)]
    cls = next((each.named if isinstance(each, ClassObject) else each.cls for each in given), None)
    if not isinstance(cls, JavaClass):
        raise UnmodelledError
    store, arguments = Store(m, mapped(cls)), [each for each in call.arguments if not isinstance(each, ClassObject)]
    if call.name in ("insert", "update"):
        return store.save(call[0], TRUE if call.name == "insert" else FALSE)
    result = Repository(store, cls).call(call.name, arguments, None)
    return java.invoke(m, result, "orElse", NULL) if call.name == "findById" else result


class _DataJdbc(Extension):
    models = _MODELS

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        kind = None if variable.type.dimensions else owner.resolve(variable.type.name)
        if kind is None or root_of(kind) is None:
            return None
        return Unknown(variable.name, m.span, variable.type, kind, nullable=False, reaches_database=True)

    def dispatch(self, call: Call) -> Value | None:
        m, cls, root = call.m, call.kind, root_of(call.kind)
        if root is None or not isinstance(cls, JavaClass) or m.setting_up:
            return None
        method = overloads.pick(m, cls.methods_named(call.name), call.arguments)
        with suppress(UnmodelledError):
            return Repository(Store(m, mapped(root)), cls).call(call.name, call.arguments, method)
        return m.unreadable(f"{cls.name}.{call.name}() is not modelled", aggregates.HINT, "unresolved-call")

    def tables_of(self, cls: JavaClass, cascading: bool) -> frozenset[str] | None:
        return mapped(cls).tables() if is_mapped(cls) else None


EXTENSION = _DataJdbc()
