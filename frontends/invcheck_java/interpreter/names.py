"""Finds what a name, a field access or an array access refers to."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import Expr
from invcheck_java.index.classes import Field, JavaClass, Kind, name_of
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.calls import Calls
from invcheck_java.interpreter.models import find_model
from invcheck_java.interpreter.objects import looks_like_database
from invcheck_java.interpreter.values import (
    BOXES,
    NULL,
    Cell,
    Instance,
    Local,
    Scalar,
    Scope,
    Single,
    Unknown,
    Value,
    integer,
)
from invcheck_java.syntax import tree


@dataclass(frozen=True)
class Place:
    read: Callable[[], Value]
    write: Callable[[Value], Value]  # Gives the value as it was stored.


class Names(Calls):
    def this(self, scope: Scope, qualifier: str | None = None) -> Instance:
        for each in scope.chain():
            if each.this and (qualifier is None or each.cls.name == qualifier.rpartition(".")[2]):
                return each.this
        return self.unreadable("there is no object for `this` here", "check that the code compiles")

    def place(self, node: tree.Expression, scope: Scope) -> Place:
        match node:
            case tree.Name(name):
                return self._variable(name, scope)
            case tree.Member(target, name):
                if kind := self.named_class(target, scope):
                    return self._static(kind, name, scope)
                subject = self.evaluate(target, scope)
                return self._on_each(subject, partial(self._member, name, self.static_type(target, scope), target))
            case tree.Index(target, position):
                array, index = self.evaluate(target, scope), self.scalar(self.evaluate(position, scope), "int").term
                if isinstance(array, Unknown):
                    array = self.coerce(array, tree.OBJECT.array(), scope.cls)
                return self._on_each(array, partial(self._element, index))
        return self.unreadable("this cannot be assigned to", "check that the code compiles")

    def _on_each(self, subject: Value, place: Callable[[Single], Place]) -> Place:
        return Place(
            lambda: self.each(self.require(subject), lambda one: place(one).read()),
            lambda value: self.each(self.require(subject), lambda one: place(one).write(value)),
        )

    def _cell(self, cell: Cell, name: str, declared: tree.TypeName, context: JavaClass) -> Place:
        def write(value: Value) -> Value:
            value = self.named(name, self.coerce(value, declared, context))
            self.write(cell, value)
            return value

        return Place(lambda: self.read(cell), write)

    def _field(self, instance: Instance | None, field: Field) -> Place:
        variable = field.declaration
        return self._cell(self.field_cell(instance, field), variable.name, variable.type, field.owner)

    def _find(self, name: str, scope: Scope) -> tuple[Scope, Local | Field | None] | None:
        """The scope that has a name, and what it is there: None for an enum constant."""
        for each in scope.chain():
            if name in each.variables:
                return each, each.variables[name]
            if each.opens_class and ((field := each.cls.field(name)) or name in each.cls.constants):
                return each, field
        return None

    def is_variable(self, name: str, scope: Scope) -> bool:
        return self._find(name, scope) is not None

    def local_variable(self, name: str, scope: Scope) -> Local | None:
        _, found = self._find(name, scope) or (None, None)
        return found if isinstance(found, Local) else None

    def _variable(self, name: str, scope: Scope) -> Place:
        match self._find(name, scope):
            case (_, Local(cell, declared, owner)):
                return self._cell(cell, name, declared, owner)
            case (found, Field() as field):
                return self._field(found.this, field)
            case (found, None):
                return self._static(found.cls, name, scope)
        if kind := self.statically_imported(name, scope):
            return self._static(kind, name, scope)
        if name in ("log", "logger") and any(each.cls.library_supertypes for each in scope.chain()):  # Inherited.
            return Place(partial(self.environment.models.providers["Log"], self), lambda written: written)
        return self.unreadable(f"{name} is not declared", "include the source that declares it", "unresolved-name")

    def _static(self, kind: Kind, name: str, scope: Scope) -> Place:
        if isinstance(kind, JavaClass) and (field := kind.field(name)):
            return self._field(None, field)
        value = self.environment.models.constants.get((kind, name))
        if name in kind.constants if isinstance(kind, JavaClass) else "Enum" in self.lineage(kind):
            value = Scalar(const(name), kind)
        label, database = f"{name_of(kind)}.{name}", looks_like_database(kind, scope.cls)
        constant = value or self.shared(
            (kind, name), lambda: Unknown(label, self.span, nullable=False, reaches_database=database)
        )
        return Place(lambda: constant, lambda written: written)

    def _member(self, name: str, static: Kind | None, target: tree.Expression, subject: Single) -> Place:
        if isinstance(subject, Instance):
            cls = static if isinstance(static, JavaClass) and static in subject.cls.lineage else subject.cls
            if field := cls.field(name) or subject.cls.field(name):
                return self._field(subject, field)
        elif isinstance(subject, Scalar) and isinstance(subject.kind, JavaClass):
            place = partial(self._member, name, None, target)
            return Place(
                lambda: self.each_instance(subject, lambda one: place(one).read()),
                lambda value: self.each_instance(subject, lambda one: place(one).write(value)),
            )
        elif subject is NULL:  # Only on paths that have thrown.
            return Place(lambda: NULL, lambda value: value)
        elif isinstance(subject, Array) and name == "length":
            return Place(lambda: integer(subject.length), lambda value: value)
        elif isinstance(subject, Unknown):
            part = Unknown(f"{subject.label}.{name}", self.span, reaches_database=subject.reaches_database)
            part.excused = subject.excused
            return Place(lambda: self.shape(subject, name, lambda: part), lambda value: value)
        return self.unreadable(f"the field {name} is not declared", "include its source", "unresolved-name")

    def _element(self, index: Expr, array: Single) -> Place:
        if not isinstance(array, Array):
            self.unreadable("an array was expected here", "check that the code compiles")
        array.check(self, index)

        def write(value: Value) -> Value:
            value = self.coerce(value, array.element, array.context or self.context)
            array.set(self, index, value)
            return value

        return Place(lambda: array.get(self, index), write)

    def named_class(self, node: tree.Expression, scope: Scope) -> Kind | None:
        """The class that an expression names, unless it is a value."""
        if isinstance(node, tree.TypeExpression):
            return scope.cls.resolve(node.type.name)
        name = tree.dotted(node)
        if name is None or self._find(name.partition(".")[0], scope):
            return None
        kind = scope.cls.resolve(name)
        if isinstance(kind, JavaClass):
            return kind
        *before, last = name.split(".")
        if self.statically_imported(name.partition(".")[0], scope, exactly=True):
            return None
        # A library's classes and constants differ only by convention: Map.Entry, System.out, BigDecimal.ONE.
        after_class = any(part[0].isupper() for part in before)
        constant = last.isupper() and (after_class or (not before and self.statically_imported(last, scope)))
        return kind if last[0].isupper() and (not constant or last in self.environment.models.parents) else None

    def statically_imported(self, name: str, scope: Scope, exactly: bool = False) -> Kind | None:
        """The class from which a static import brings a member. With `exactly`, unknown wildcards do not count."""
        fallback, models = None, self.environment.models
        for imported in scope.cls.file.static_imports:
            owner, _, member = imported.rpartition(".")
            if member not in (name, "*"):
                continue
            kind = scope.cls.index.resolve(owner, scope.cls.file)
            if isinstance(kind, JavaClass):
                if kind.field(name) or kind.methods_named(name) or name in kind.constants:
                    return kind
            elif member == name or models.has_member(kind, name):
                return kind
            elif not exactly:
                fallback = fallback or kind
        return fallback

    def has_static(self, kind: Kind, name: str, count: int) -> bool:
        if isinstance(kind, JavaClass) and (methods := kind.methods_named(name)):
            return any(method.static and method.declaration.accepts(count) for method in methods)
        lineage = self.lineage(kind) if isinstance(kind, JavaClass) else [kind]
        return find_model(self.environment.models.statics, lineage, name, count) is not None

    def static_type(self, node: tree.Expression, scope: Scope) -> Kind | None:
        """An expression's declared type, where that is plain from its text. Arrays and type variables give None."""
        match node:
            case tree.This(None):
                return scope.cls
            case tree.Super(None):
                return next(iter(scope.cls.supertypes), None)
            case tree.Literal(_, kind) if kind != "null":
                return kind
        declared, context = self._declared_type(node, scope) or (None, scope.cls)
        if declared is None or declared.dimensions:
            return None
        resolved = context.resolve(declared.name)
        known = resolved == "Object" or resolved in BOXES or resolved in self.environment.models.parents
        return resolved if isinstance(resolved, JavaClass) or known else None

    def _declared_type(self, node: tree.Expression, scope: Scope) -> tuple[tree.TypeName, JavaClass] | None:
        """With the class in which its name is to be resolved."""
        match node:
            case tree.Cast(declared) | tree.New(declared, body=None, outer=None):
                return declared, scope.cls
            case tree.Index(array) if (found := self._declared_type(array, scope)) and found[0].dimensions:
                return found[0].array(-1), found[1]
            case tree.Invoke(target, name, arguments):
                cls = self.static_type(target, scope) if target else scope.cls
                named = cls.methods_named(name) if isinstance(cls, JavaClass) else ()
                fitting = [each for each in named if each.declaration.accepts(len(arguments))]
                if len(fitting) == 1 and not fitting[0].declaration.type_parameters:
                    return fitting[0].declaration.result, fitting[0].owner
            case tree.Name(name) | tree.Member(tree.This(None), name):
                match self._find(name, scope):
                    case (_, Local() as local) if isinstance(node, tree.Name):
                        return local.type, local.owner
                    case (_, Field(owner, variable)):
                        return variable.type, owner
        return None
