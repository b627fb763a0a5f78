"""Libraries that copy properties from one object to another: BeanUtils, MapStruct and ModelMapper."""

from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import Value
from invcheck_java.libraries.mapping import beanutils, generated, mapstruct, modelmapper
from invcheck_java.syntax import tree


class _Mapping(Extension):
    models = Models(beanutils.MODELS, mapstruct.MODELS, modelmapper.MODELS)

    def provide(self, m: Machine, variable: tree.Variable, owner: JavaClass) -> Value | None:
        kind = owner.resolve(variable.type.name)
        return java.component_of(m, kind) if isinstance(kind, JavaClass) and mapstruct.is_mapper(kind) else None

    def dispatch(self, call: Call) -> Value | None:
        return mapstruct.implement(call) or generated.dispatch(call)


EXTENSION = _Mapping()
