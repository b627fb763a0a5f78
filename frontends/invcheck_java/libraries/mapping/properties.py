"""The properties of the application's classes, as libraries find them by reflection."""

from __future__ import annotations

import re
from dataclasses import dataclass

from invcheck_java.accounting.known import Reach
from invcheck_java.accounting.summaries import summaries
from invcheck_java.index.classes import Field, JavaClass, Kind, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import BOXES, Instance, Value, scalar_type
from invcheck_java.syntax import tree

_GETTER, _SETTER = re.compile(r"(?:get|is)([^a-z].*)"), re.compile(r"set([^a-z].*)")


@dataclass(frozen=True)
class Typed:
    """A type, with the class in which its name is to be resolved."""

    name: tree.TypeName
    context: JavaClass

    @property
    def kind(self) -> Kind:
        """A primitive counts as its box."""
        return "[]" if self.name.dimensions else self.context.resolve(BOXES.get(self.name.name, self.name.name))

    @property
    def primitive(self) -> bool:
        return self.name.name in BOXES and not self.name.dimensions

    @property
    def bean(self) -> JavaClass | None:
        """Its class, if that is one of the application's and has properties."""
        return self.kind if isinstance(self.kind, JavaClass) and not scalar_type(self.kind) else None

    def argument(self, index: int = 0) -> Typed:
        """An array's element, or a type argument."""
        return Typed(self.name.array(-1) if self.name.dimensions else self.name.argument(index), self.context)

    @property
    def opaque(self) -> bool:
        """Whether it is a class of an unknown library, or a generated one whose source is not at hand."""
        known = summaries(self.context.index).program.known
        return isinstance(self.kind, str) and known.reach(self.name.name, self.context) is Reach.UNKNOWN

    def fits(self, m: Machine, wanted: Typed) -> bool:
        """Whether a value of this type can be assigned to the other."""
        count = 1 if wanted.name.dimensions else min(len(self.name.arguments), len(wanted.name.arguments))
        inside = (self.argument(at).fits(m, wanted.argument(at)) for at in range(count))
        return wanted.kind in m.lineage(self.kind) and all(inside)

    def seen_from(self, cls: JavaClass) -> Typed:
        """With the type variables of its context replaced by what a subclass gives for them."""
        for child in cls.lineage:
            for kind, written in zip(child.supertypes, child.written.supertypes, strict=False):
                if kind is self.context:
                    bound = dict(zip(self.context.written.type_parameters, written.arguments, strict=False))
                    if (name := self.name.substituted(bound)) != self.name:
                        return Typed(name, child).seen_from(cls)
        return self


def type_of(cls: JavaClass) -> Typed:
    return Typed(tree.TypeName(cls.name), cls)


@dataclass(frozen=True)
class Property:
    type: Typed
    member: Method | Field

    def read(self, m: Machine, holder: Value) -> Value:
        member = self.member
        if isinstance(member, Method):
            return java.invoke(m, holder, member.declaration.name)
        return m.each_of(java.require(m, holder), Instance, lambda one: m.read(java.field_cell(m, one, member)))

    def write(self, m: Machine, holder: Value, value: Value) -> None:
        member = self.member
        if isinstance(member, Method):
            java.invoke(m, holder, member.declaration.name, value)
        else:
            value = java.coerce(m, value, self.type.name, self.type.context)
            m.each_of(java.require(m, holder), Instance, lambda one: m.write(java.field_cell(m, one, member), value))


def readable(cls: JavaClass) -> dict[str, Property]:
    """Getters, and accessors that are named after a field, as a record's are."""
    found = {}
    for method in _public_methods(cls, 0):
        name = method.declaration.name
        match = _GETTER.fullmatch(name)
        if (match or cls.field(name)) and method.declaration.result.name != "void":
            result = Typed(method.declaration.result, method.owner).seen_from(cls)
            found[_decapitalized(match[1]) if match else name] = Property(result, method)
    return found


def writable(cls: JavaClass, fluent: bool = False) -> dict[str, Property]:
    """Setters. With `fluent`, also the methods that take a value and return the object, as a builder's do."""
    found = {}
    for method in _public_methods(cls, 1):
        declaration, match = method.declaration, _SETTER.fullmatch(method.declaration.name)
        if match or (fluent and declaration.result.simple == method.owner.name):
            parameter = Typed(declaration.parameters[0].type, method.owner).seen_from(cls)
            found[_decapitalized(match[1]) if match else declaration.name] = Property(parameter, method)
    return found


def fields(cls: JavaClass, only_public: bool = False) -> dict[str, Property]:
    return {
        each.declaration.name: Property(Typed(each.declaration.type, each.owner).seen_from(cls), each)
        for each in cls.instance_fields
        if "public" in each.declaration.modifiers or not only_public
    }


def parameters(constructor: Method) -> dict[str, Typed]:
    return {each.name: Typed(each.type, constructor.owner) for each in constructor.declaration.parameters}


def needed_constructor(cls: JavaClass) -> Method | None:
    """The fullest constructor of a class that cannot be made without arguments."""
    sizes = {each: len(each.declaration.parameters) for each in cls.constructors}
    return max(sizes, key=sizes.__getitem__) if sizes and all(sizes.values()) else None


def _public_methods(cls: JavaClass, count: int) -> list[Method]:
    """Overriding ones come last."""
    return [
        method
        for owner in reversed(cls.lineage)
        for method in owner.methods
        if ("public" in method.declaration.modifiers or owner.kind == "interface")
        and not method.static
        and len(method.declaration.parameters) == count
    ]


def _decapitalized(name: str) -> str:
    """A property with `getURL` is called URL."""
    return name if name[:2].isupper() and name[1:2].isalpha() else name[0].lower() + name[1:]
