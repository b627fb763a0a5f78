"""Makes "any value of this type", out of the request's inputs or out of unknowns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from itertools import combinations

from invcheck_ir import build
from invcheck_ir.expr import Const, Expr, Op, Var
from invcheck_ir.program import Assume, Input, Origin
from invcheck_ir.values import DAY, Type
from invcheck_ir.values import Value as Constant
from invcheck_java.index.classes import Field, JavaClass, Kind
from invcheck_java.interpreter import objects
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Cell, Instance, Scalar, Unknown, Value, scalar_type
from invcheck_java.syntax.tree import GENERATED, TypeName

_DEEPEST_OBJECTS = 5


@dataclass(eq=False)
class Request:
    inputs: list[Input] = field(default_factory=list)
    domains: list[Expr] = field(default_factory=list)


@dataclass(frozen=True)
class Symbols:
    """A place in a value under construction."""

    m: Machine
    context: JavaClass | None  # Where the names of types are resolved; a scalar needs none.
    path: tuple[str | int, ...]
    request: Request | None = None  # Takes the scalars as its inputs. Without it they are unknowns.
    within: tuple[JavaClass, ...] = ()

    @property
    def label(self) -> str:
        return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in self.path)[1:]

    def at(self, step: str | int) -> Symbols:
        return replace(self, path=(*self.path, step))

    def value(self, declared: TypeName) -> Value:
        m = self.m
        assert self.context
        if declared.dimensions:
            length, elements = self.elements(declared.array(-1))
            return Array.of(m, declared.array(-1), self.context, elements, length)
        kind = self.context.resolve(declared.name)
        if scalar_type(kind):
            return self.scalar(kind)
        if shape := m.environment.models.shapes.get(kind):
            return shape(self, declared)
        # A recursive or deeply nested type is unfolded only as far as the code goes.
        if kind in self.within or (isinstance(kind, JavaClass) and len(self.within) >= _DEEPEST_OBJECTS):
            return Unknown(self.label, m.span, declared, kind)
        if isinstance(kind, JavaClass) and kind.concrete:
            return self._instance(kind, declared)
        if isinstance(kind, JavaClass) and (classes := m.environment.classes.implementations(kind)):
            picked = self.at("class")._variable(Type.TEXT, [cls.name for cls in classes])
            conditions = (m.terms.apply(Op.EQ, picked, build.const(cls.name)) for cls in classes)
            inner = replace(self, within=(*self.within, kind))
            instances = [inner.at(cls.name)._instance(cls, declared) for cls in classes]
            return m.merge(list(zip(conditions, instances, strict=True)))
        return objects.provide(m, declared, self.context, self.label)

    def scalar(self, kind: Kind) -> Scalar:
        held = scalar_type(kind) or Type.TEXT
        variable = self._variable(held, list(kind.constants) if isinstance(kind, JavaClass) else None)
        if kind in ("char", "Character"):
            self.restrict(build.apply(Op.EQ, build.apply(Op.LENGTH, variable), build.const(1)))
        if kind == "YearMonth":
            self.restrict(build.apply(Op.EQ, build.apply(Op.DAY_OF_MONTH, variable), build.const(1)))
        if held is Type.TIME:
            self.restrict(_between(build.cast(variable, Type.INT), 0, DAY - 1))
        return Scalar(variable, kind)

    def elements(self, declared: TypeName, most: int | None = None) -> tuple[Expr, list[Value]]:
        """A length, and as many elements as it may come to."""
        length = self.length(most)
        return length, [self.at(index).value(declared) for index in range(most or self.m.settings.loop)]

    def length(self, most: int | None = None) -> Var:
        if most is None:
            most = self.m.settings.loop
            self.m.note("list-bound", f"{self.label} has at most {most} elements", "raise the bound with --loop")
        length = self.at("length")._declare(Type.INT, list(range(most + 1)), self.path)
        self.restrict(_between(length, 0, most))
        return length

    def distinct(self, length: Expr, elements: list[Value]) -> None:
        """Make the elements of a set differ, as far as they are scalars."""
        for (_, first), (index, second) in combinations(enumerate(elements), 2):
            if isinstance(first, Scalar) and isinstance(second, Scalar):
                absent = build.apply(Op.LE, length, build.const(index))
                self.restrict(build.or_(absent, build.apply(Op.NE, first.term, second.term)))

    def restrict(self, condition: Expr) -> None:
        """Narrow the values. The condition is built with `invcheck_ir.build`, since no `Let` comes before an input."""
        if self.request:
            self.request.domains.append(condition)
        else:
            self.m.terms.body.append(Assume(condition, self.m.span))

    def _variable(self, kind: Type, values: list[Constant] | None) -> Var:
        variable = self._declare(kind, values)
        if values:
            self.restrict(build.or_(*(build.apply(Op.EQ, variable, Const(each, kind)) for each in values)))
        return variable

    def _declare(self, kind: Type, values: list[Constant] | None, list_path: tuple[str | int, ...] = ()) -> Var:
        if self.request:
            variable = Var(self.label, kind)
            self.request.inputs.append(Input(variable, list_path or self.path, bool(list_path)))
        else:
            variable = self.m.choose(kind, Origin.UNKNOWN, self.label, build.const(True))
        self.m.terms.declare(variable, values)
        return variable

    def _instance(self, cls: JavaClass, declared: TypeName) -> Value:
        bound = dict(zip(cls.written.type_parameters, declared.arguments, strict=False))
        fields = {
            each: replace(self, context=each.owner, within=(*self.within, cls))
            .at(each.declaration.name)
            .value(each.declaration.type.substituted(bound))
            for each in cls.instance_fields
        }
        instance = Instance(cls, shared=False)
        if self.request and (taken := _taken_by_constructor(cls)):  # It may refuse or change the values.
            self.m.language.construct(self.m, cls, [fields.pop(each) for each in taken], instance)
            fields = {each: value for each, value in fields.items() if "final" not in each.declaration.modifiers}
        instance.fields |= {each: Cell(value) for each, value in fields.items()}
        return instance


def _taken_by_constructor(cls: JavaClass) -> list[Field]:
    """The fields that every object of a class is constructed from, if its parameters are named after them."""
    if cls.kind == "record":
        return cls.instance_fields
    if len(cls.constructors) != 1 or GENERATED in cls.constructors[0].declaration.modifiers:
        return []
    fields = {(each.declaration.name, each.declaration.type): each for each in cls.instance_fields}
    wanted = [(each.name, each.type) for each in cls.constructors[0].declaration.parameters]
    return [fields[each] for each in wanted] if fields.keys() >= set(wanted) else []


def _between(term: Expr, lowest: int, highest: int) -> Expr:
    return build.and_(build.apply(Op.GE, term, build.const(lowest)), build.apply(Op.LE, term, build.const(highest)))
