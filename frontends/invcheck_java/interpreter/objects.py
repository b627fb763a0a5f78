"""Conversions, fields, and the objects that exist before a request arrives."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.source import UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index.classes import Field, JavaClass, Kind, name_of
from invcheck_java.interpreter import operators, sharing
from invcheck_java.interpreter.machine import Action, Machine
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.interpreter.values import (
    BOXES,
    DRIVER_CLASSES,
    NULL,
    SCALARS,
    WIDENING,
    Cell,
    Choice,
    ClassObject,
    Closure,
    Instance,
    Local,
    Null,
    Object,
    Scalar,
    Scope,
    Single,
    Slot,
    Unknown,
    Unparsed,
    Value,
    boxed,
    class_scope,
    default_value,
    scalar_type,
)
from invcheck_java.syntax import tree

_DATABASE_NAME = re.compile(
    r"Dao|DAO|Repo|(?<!Object)(?<!Model)(?<!Json)Mapper|EntityManager|(?<!Http)Session|Jdbc|JDBC|Sql|SQL|DSL|Jdbi"
    r"|Query|Transaction|DataSource|Database|D[bB](?![a-z])|Store$|Statement$|ResultSet$|RowSet|Saga|Persist"
)
_DATABASE_PACKAGE = re.compile(r"sql|jdbc|jdbi|jooq|persistence|hibernate|batis|dbutils|ebean|\.transaction|\.jpa")
# These have sessions, stores and queries too.
_OTHER_PACKAGE = re.compile(r"\.(websocket|socket|mail|jsch|stripe|lucene)\.|^java\.security\.|\.security\.core\.")
_RECREATED = ("Statement", "PreparedStatement", "ResultSet", "ThreadLocal")  # No request sees what another left there.


def looks_like_database(kind: Kind, context: JavaClass) -> bool:
    """Whether a type with no code to read might run SQL."""
    name = name_of(kind)
    if name.endswith("Exception") or scalar_type(kind):
        return False
    if isinstance(kind, JavaClass):
        throws = (each.simple for method in kind.methods for each in method.declaration.throws)
        inherited = any(looks_like_database(parent, kind) for parent in kind.supertypes if parent is not kind)
        marked = kind.written.modifiers.annotation("Mapper", "Repository", "Dao")
        libraries = (each for each in kind.file.imports if not each.startswith("java."))
        annotated = marked or (kind.kind == "interface" and any(map(_DATABASE_PACKAGE.search, libraries)))
        return bool(_DATABASE_NAME.search(name) or annotated) or inherited or "SQLException" in throws
    imported = next((each for each in context.file.imports if each.endswith(f".{name}")), "")
    if _DATABASE_PACKAGE.search(imported):
        return True
    return bool(_DATABASE_NAME.search(name)) and not _OTHER_PACKAGE.search(imported)


class Objects(Machine, ABC):
    @abstractmethod
    def evaluate(self, expression: tree.Expression, scope: Scope, expected: tree.TypeName | None = None) -> Value: ...

    @abstractmethod
    def execute(self, statement: tree.Statement, scope: Scope) -> None: ...

    @abstractmethod
    def construct(self, kind: Kind, arguments: Sequence[Value], instance: Instance | None = None) -> Value: ...

    # Conversions.

    def require(self, value: Value) -> Value:
        """Throw NullPointerException where the value is null. An unknown is taken to be there when it is used."""
        if isinstance(value, Unparsed):
            raise value.error
        if isinstance(value, Object) or (isinstance(value, Scalar) and value.null is FALSE):
            return value
        null = self.holds(value, lambda option: FALSE if isinstance(option, Unknown) else self.is_null(option))
        self.fail("NullPointerException", null)
        if isinstance(value, Choice):
            value = self.merge(value.options)
        return replace(value, null=FALSE) if isinstance(value, Scalar) else value

    def scalar(self, value: Value, kind: Kind | None = None) -> Scalar:
        """Unbox a value. `kind` converts a primitive, and says what an unknown is."""
        if isinstance(value, Scalar) and value.null is FALSE and kind in (None, value.kind):
            return value

        def unbox(option: Single) -> Value:
            if isinstance(option, Unknown):
                wanted = kind or (option.kind if scalar_type(option.kind) else "String")
                label = option.label
                return self.shape(option, _shape_key(wanted), lambda: self._unknown_scalar(wanted, label))
            if isinstance(option, Scalar) and option.primitive and isinstance(kind, str) and kind in BOXES:
                return operators.convert(self, option, kind)
            return option

        result = self.each(self.require(value), unbox)
        numbers = [each for _, each in self.options(result) if isinstance(each, Scalar) and each.primitive in WIDENING]
        if isinstance(result, Choice) and len(numbers) == len(self.options(result)):  # As in `average().orElse(0)`.
            result = self.scalar(result, operators.promoted(*numbers))
        if not isinstance(result, Scalar):
            self.unreadable("a number, text or date was expected here", "check that the code compiles")
        return replace(result, kind=kind) if isinstance(value, Unknown) and kind else result

    def _unknown_scalar(self, kind: Kind, label: str) -> Scalar:
        return Symbols(self, None, (label,)).scalar(kind)

    def condition(self, value: Value) -> Expr:
        return self.terms.truth(self.scalar(value, "boolean").term)

    def coerce(self, value: Value, declared: tree.TypeName, context: JavaClass) -> Value:
        """Convert a value as assigning it to a variable of this type does."""
        if declared.name == "var":
            return value
        if declared.name in BOXES and not declared.dimensions:
            return self.scalar(value, declared.name)
        return self.each(value, partial(self._as_reference, declared, context))

    def _as_reference(self, declared: tree.TypeName, context: JavaClass, value: Single) -> Value:
        if isinstance(value, Scalar) and declared.simple in DRIVER_CLASSES.get(value.kind, ()):
            return operators.convert(self, value, declared.simple)
        if isinstance(value, Scalar):
            narrowed = value.kind == "int" and declared.name in ("Byte", "Short", "Character")
            return operators.convert(self, value, declared.name) if narrowed else boxed(value)
        if isinstance(value, Closure) and value.kind == "Function" and declared.name != "Object":
            kind = context.resolve(declared.name)
            return Closure(value.run, kind, value.node, value.inert)
        return self._as_known(value, declared, context) if isinstance(value, Unknown) else value

    def _as_known(self, value: Unknown, declared: tree.TypeName, context: JavaClass) -> Value:
        kind, models = context.resolve(declared.name), self.environment.models
        if kind in models.providers and not declared.dimensions and not value.excused:
            return models.providers[kind](self)
        if scalar_type(kind) and not declared.dimensions:
            return self.select(self.is_null(value), NULL, self.scalar(value, kind))
        data = isinstance(kind, JavaClass) and kind.concrete
        if data or declared.dimensions or kind in models.shapes:
            key = (declared.dimensions, kind)
            shaped = self.shape(value, key, lambda: Symbols(self, context, (value.label,)).value(declared))
            return self.select(self.is_null(value) if data else FALSE, NULL, shaped)
        if value.kind != "Object" or kind == "Object" or len(declared.name) == 1:
            return value
        database = value.reaches_database or looks_like_database(kind, context)
        return replace(value, type=declared, kind=kind, reaches_database=database)

    def is_a(self, value: Value, kind: Kind) -> Expr:
        """`instanceof`."""

        def test(option: Single) -> Expr:
            if isinstance(option, Null):
                return FALSE
            if isinstance(option, Scalar):
                own = BOXES.get(option.kind, option.kind) if isinstance(option.kind, str) else option.kind
                fits = const(kind in self.lineage(own) or (own == "Number" and kind in ("Integer", "Long")))
                return self.terms.and_(fits, self.terms.not_(option.null))
            return self.terms.and_(option.is_a(self, kind), self.terms.not_(self.is_null(option)))

        return self.holds(value, test)

    def class_object(self, kind: Kind, dimensions: int = 0) -> ClassObject:
        return self.shared(("class", kind, dimensions), lambda: ClassObject(kind, dimensions))

    # Fields.

    def field_cell(self, instance: Instance | None, field: Field) -> Cell:
        """Where a field is kept. A static one needs no instance."""
        if instance is None or field.static:
            instance = self._statics(field.owner)
        for extension in self.environment.extensions:
            extension.before_access(self, instance, field)
        cell = instance.fields.setdefault(field, Cell(default_value(field.declaration.type)))
        if instance.shared and not self.setting_up:
            self.local(cell, lambda: self._forget_changes(cell, field))
        return cell

    def _forget_changes(self, cell: Cell, field: Field) -> None:
        """On a request's first use of a shared field, make it whatever the environment or other requests left there."""
        variable, owner = field.declaration, field.owner
        if any(each.simple in _RECREATED for each in (variable.type, *variable.type.arguments)):
            if self.read(cell) is NULL and (call := sharing.sole_preparation(field)):
                self.set_up(lambda: self.write(cell, self._prepared(call, owner)))
            return
        with self.under(TRUE):
            initial = self.read(cell)
            holds_data = scalar_type(owner.resolve(variable.type.name)) or variable.type.dimensions
            container = any(map(_can_change, cell.values()))
            value: Value | None = None
            cached = initial is NULL and self._is_data(variable.type, owner) and sharing.is_computed(field)
            if initial is NULL and not holds_data and not cached and owner.kind != "enum":
                value = self.inject(variable, owner)
            elif sharing.is_reassigned(field) or (container and sharing.is_mutated(field)):
                value = self._left_by_others(field, initial)
            elif variable.value is None and variable.modifiers.annotations and initial == default_value(variable.type):
                value = self.inject(variable, owner)
            if value is not None:
                self.store(cell, ((TRUE, value),))

    def _prepared(self, call: tree.Invoke, owner: JavaClass) -> Value:
        """The statement that an initializing method left in a field."""
        scope, declared = class_scope(owner).child(), tree.TypeName("Connection")
        scope.variables["%"] = Local(Cell(self.provide(declared, owner, "connection")), declared, owner)
        return self.evaluate(replace(call, target=tree.Name("%", span=call.span)), scope)

    def _is_data(self, declared: tree.TypeName, context: JavaClass) -> bool:
        """Whether a type is a collection, or a class with nothing but scalars in it."""
        kind = context.resolve(declared.name)
        if isinstance(kind, str):
            return kind in self.environment.models.shapes
        fields = kind.instance_fields
        return bool(fields) and all(scalar_type(each.owner.resolve(each.declaration.type.name)) for each in fields)

    def _left_by_others(self, field: Field, initial: Value) -> Value:
        variable, label = field.declaration, f"{field.owner.name}.{field.declaration.name}"
        if isinstance(initial, Object) and initial.reaches_database:
            return initial
        message = f"requests share and change {label}, so each finds any value in it"
        self.note("shared-field", message, "keep state that requests share in the database", variable.span)
        unknown = Unknown(label, variable.span, nullable=initial is NULL)
        return self.coerce(unknown, variable.type, field.owner)

    def _statics(self, cls: JavaClass) -> Instance:
        """An object that holds a class's static fields."""
        holder = self.shared(("statics", cls), lambda: Instance(cls, shared=True))
        if self.first_time(("initialized", cls)):
            self.set_up(lambda: self.initialize(cls, None))
        return holder

    def first_time(self, key: tuple[object, ...]) -> bool:
        seen = self.shared(key, lambda: Slot(False))
        first = not seen.content
        if first:
            self.store(seen, True)
        return first

    def initialize(self, cls: JavaClass, instance: Instance | None) -> None:
        """Run a class's initializers: the static ones if there is no instance."""
        scope = class_scope(cls, instance)
        for member in cls.declaration.members:
            if isinstance(member, tree.Initializer) and ("static" in member.modifiers) == (instance is None):
                self.execute(member.body, scope)
            elif isinstance(member, tree.Variable) and member.value:
                field = cls.fields[member.name]
                if field.static == (instance is None):
                    value = self.coerce(self.evaluate(member.value, scope, member.type), member.type, cls)
                    self.write(self.field_cell(instance, field), value)

    def enum_instance(self, cls: JavaClass, name: str) -> Instance:
        """The object behind an enum constant, which holds its fields."""
        constant = cls.written.constants[cls.constants.index(name)]
        own = cls.inner(constant.body) if constant.body else cls
        instance = self.shared((cls, name), lambda: Instance(own, shared=True))
        if self.first_time(("initialized", cls, name)):
            instance.constant, scope = Scalar(const(name), cls), class_scope(cls)
            self.set_up(lambda: self.construct(own, [self.evaluate(e, scope) for e in constant.arguments], instance))
        return instance

    def each_instance(self, value: Scalar, action: Callable[[Instance], Value]) -> Value:
        """Run an action on whichever constant an enum value is."""
        cls = value.kind
        assert isinstance(cls, JavaClass)
        cases = self.cases(value.term) or [(self.terms.apply(Op.EQ, value.term, const(c)), c) for c in cls.constants]
        return self.branch((when, partial(lambda n: action(self.enum_instance(cls, n)), n)) for when, n in cases)

    def enum_named(self, cls: JavaClass, name: Expr) -> Scalar:
        """The constant with a name; throws IllegalArgumentException if there is none."""
        matches = [(self.terms.apply(Op.EQ, name, const(each)), Scalar(const(each), cls)) for each in cls.constants]
        self.fail("IllegalArgumentException", self.terms.not_(self.terms.or_(*(when for when, _ in matches))))
        return self.scalar(self.merge(matches))

    # What exists before the request.

    def set_up(self, action: Action) -> None:
        """Run code that ran once, when the service started, and that is taken to have succeeded."""
        saved = self.guard, self.exits, self.setting_up, self.progress
        self.guard, self.exits, self.setting_up, self.progress = TRUE, [], True, None
        try:
            arrivals = self.attempt(action)
            if not arrivals:
                self.terms.span = self.exits[0].span if self.exits else self.span
                self.unreadable("this always throws while the service starts", "check the constructor or initializer")
            self.guard = TRUE
            self.assume(arrivals[0][0])
        finally:
            self.guard, self.exits, self.setting_up, self.progress = saved

    def component(self, cls: JavaClass) -> Instance:
        """The one instance of a class that serves requests, built with its fullest constructor."""
        if (
            cls.kind == "class"
            and not cls.concrete
            and len(found := self.environment.classes.implementations(cls)) == 1
        ):
            cls = found[0]
        instance = self.shared(("component", cls), lambda: Instance(cls, shared=True))
        if self.first_time(("constructed", cls)):
            offered = [each for each in cls.constructors if "private" not in each.declaration.modifiers]
            signatures = [each.declaration.parameters for each in offered or cls.constructors]
            parameters = max(signatures, key=len, default=())
            self.set_up(lambda: self.construct(cls, [self.inject(each, cls) for each in parameters], instance))
        return instance

    def inject(self, variable: tree.Variable, owner: JavaClass) -> Value:
        """What the environment hands to a component."""
        span = self.span
        try:
            for extension in self.environment.extensions:
                if provided := extension.provide(self, variable, owner):
                    return provided
            self.terms.span = variable.span
            return self.provide(variable.type, owner, variable.name)
        except UnreadableError as error:
            if not self.setting_up or error not in self.environment.classes.unreadable.values():
                raise
            return Unparsed(error)
        finally:
            self.terms.span = span

    def provide(self, declared: tree.TypeName, context: JavaClass, label: str) -> Value:
        """Something of a type, from outside the request."""
        kind, models = context.resolve(declared.name), self.environment.models
        if declared.dimensions or scalar_type(kind) or kind in models.shapes or kind in models.providers:
            return self.coerce(Unknown(label, self.span, nullable=False), declared, context)
        if isinstance(kind, JavaClass):
            classes = [kind] if kind.concrete else self.environment.classes.implementations(kind)
            if classes:
                picks = [self.choose(Type.BOOL, Origin.UNKNOWN, f"{label} is a {c.name}", TRUE) for c in classes[:-1]]
                return self.merge(list(zip((*picks, TRUE), map(self.component, classes), strict=True)))
        database = looks_like_database(kind, context)
        return Unknown(label, self.span, declared, kind, nullable=False, external=True, reaches_database=database)


def _shape_key(kind: Kind) -> object:
    """An unknown that is used as an int and as a Long is one number."""
    return SCALARS.get(kind, kind) if isinstance(kind, str) else kind


def _can_change(value: Value) -> bool:
    """An application's object is left out, since each of its fields is judged by itself."""
    if not isinstance(value, Object) or isinstance(value, Instance):
        return False
    return value.mutable or any(map(_can_change, value.parts()))
