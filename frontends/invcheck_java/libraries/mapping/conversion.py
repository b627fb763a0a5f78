"""What mapping libraries have in common: turning a value of one type into another."""

from abc import ABC, abstractmethod
from functools import partial

from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass
from invcheck_java.interpreter import java, operators
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import NULL, Scalar, Unknown, Value, scalar_type, string
from invcheck_java.libraries.jdk.collections import Collection
from invcheck_java.libraries.mapping.properties import Property, Typed

_NUMBERS = {Type.INT, Type.DECIMAL}
_TIMES = {Type.DATE, Type.TIMESTAMP}
_DEEPEST = 6


class Converter(ABC):
    def __init__(self, m: Machine) -> None:
        self.m = m
        self._depth = 0

    @abstractmethod
    def bean(self, value: Value, source: Typed, target: JavaClass) -> Value:
        """A new object, filled from one that is not null."""

    def convert(self, value: Value, source: Typed, target: Typed) -> Value:
        if self._depth >= _DEEPEST:
            return self.any_value(target)  # The objects go round in a cycle.
        self._depth += 1
        try:
            return self.m.when(self.m.is_null(value), lambda: NULL, partial(self._present, value, source, target))
        finally:
            self._depth -= 1

    def assign(self, holder: Value, target: Property, value: Value, skip_null: bool = False) -> None:
        """A primitive is left as it is by a null."""
        m, write = self.m, partial(target.write, self.m, holder, value)
        if skip_null or target.type.primitive:
            m.when(m.terms.not_(m.is_null(value)), write)
        else:
            write()

    def _present(self, value: Value, source: Typed, target: Typed) -> Value:
        m = self.m
        if "Iterable" in m.lineage(target.kind) and "Iterable" in m.lineage(source.kind):
            result = Collection("LinkedHashSet" if "Set" in m.lineage(target.kind) else "ArrayList")
            java.iterate(
                m,
                value,
                lambda each: java.invoke(m, result, "add", self.convert(each, source.argument(), target.argument())),
            )
            return result
        if source.fits(m, target):
            return value
        if isinstance(value, Unknown) and source.kind == "Object":
            return java.coerce(m, value, target.name, target.context)
        if target.bean and source.bean:
            return self.bean(value, source, target.bean)
        if scalar_type(source.kind) and (converted := convert_scalar(m, java.as_scalar(m, value), target)):
            return converted
        if target.bean and source.opaque:
            return self.bean(value, source, target.bean)
        return self.any_value(target)

    def any_value(self, target: Typed) -> Value:
        """What a conversion that is not modelled gives."""
        unknown = Unknown(f"the mapped {target.name}", self.m.span, nullable=False)
        return java.coerce(self.m, unknown, target.name, target.context)


def convert_scalar(m: Machine, value: Scalar, target: Typed) -> Value | None:
    """Between numbers, between dates, and to and from the text of a number, a boolean, a UUID or an enum."""
    kind, held = target.kind, {value.term.type, scalar_type(target.kind)}
    if isinstance(kind, JavaClass):
        return java.enum_named(m, kind, value.term) if held == {Type.TEXT} else None
    if held <= _NUMBERS:
        return operators.convert(m, value, kind)
    if held <= _TIMES or len(held) == 1:
        return Scalar(m.terms.cast(value.term, scalar_type(kind) or Type.TEXT), kind)
    if held & {None, Type.TIME, *_TIMES}:
        return None
    if kind == "String":
        return string(java.text_of(m, value))
    return java.invoke_static(m, kind, "valueOf", value) if value.kind == "String" else None
