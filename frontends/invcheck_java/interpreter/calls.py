"""Method calls and constructors: the application's are inlined, and a library's go to its models."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op, Var
from invcheck_ir.source import Diagnostic, Span, UnreadableError
from invcheck_java.index.classes import JavaClass, Kind, Method
from invcheck_java.interpreter import overloads
from invcheck_java.interpreter.arrays import Array, Container, Entries
from invcheck_java.interpreter.coverage import Coverage
from invcheck_java.interpreter.machine import Environment, Unreachable
from invcheck_java.interpreter.models import Call, Model, UnmodelledError, find_model
from invcheck_java.interpreter.objects import Objects
from invcheck_java.interpreter.unresolved import unresolved
from invcheck_java.interpreter.values import (
    NULL,
    Cell,
    Closure,
    Instance,
    Local,
    Null,
    Object,
    Scalar,
    Scope,
    Single,
    Unknown,
    Value,
    boolean,
    boxed,
    class_scope,
    string,
)
from invcheck_java.limits import DEEPEST_CALLS, DEEPEST_RECURSION, TooLargeError
from invcheck_java.syntax import tree

_FUNCTIONAL_METHODS = ("apply", "accept", "test", "compare", "get", "run", "call", "applyAsInt", "applyAsLong")
Declared = Sequence[Kind | None]  # The static types of a call's arguments, where they are known.


class TooDeepError(Exception):
    """A method's recursion has no end that is known at analysis time."""

    def __init__(self, method: Method) -> None:
        self.method = method


@dataclass(frozen=True)
class Frame:
    method: Method
    this: Instance | None
    arguments: Sequence[Value]


class Calls(Objects):
    def __init__(self, environment: Environment, entry: Method, bounded: Set[Method] = frozenset()) -> None:
        """The recursion of the `bounded` methods counts as a loop."""
        super().__init__(environment, entry.declaration.span)
        self.context = entry.owner  # The class whose code made the current call.
        self.stack: list[Frame] = []
        self.coverage = Coverage()
        self.recursive: set[Method] = set()  # Those that have called themselves deeper than the loop bound.
        self._bounded = bounded
        self._cut: set[Method] = set()

    def invoke(
        self, receiver: Value, name: str, *arguments: Value, declared: Declared = (), seen_as: Kind | None = None
    ) -> Value:
        """Call an instance method. `seen_as` is the receiver's static type, where that is known."""
        return self.each(self.require(receiver), lambda one: self._dispatch(one, name, arguments, declared, seen_as))

    def _dispatch(
        self, receiver: Single, name: str, arguments: Sequence[Value], declared: Declared, seen_as: Kind | None = None
    ) -> Value:
        if isinstance(receiver, Null):
            return NULL  # Only on paths that have thrown.
        if isinstance(receiver, Scalar):
            return self._on_scalar(receiver, name, arguments, declared)
        if isinstance(receiver, Instance) and receiver.delegate:
            receiver = receiver.delegate
        kind = receiver.kind
        methods = kind.methods_named(name) if isinstance(kind, JavaClass) else []
        if name == "equals" and (not declared or "Object" in (declared[0], seen_as)):  # No overload of it fits.
            methods = [each for each in methods if [p.type.simple for p in each.declaration.parameters] == ["Object"]]
        method = overloads.pick(self, overloads.in_sight(methods, seen_as, len(arguments)), arguments, declared)
        if method and method.declaration.body:
            return self.call(method, receiver, arguments)
        if isinstance(receiver, Instance):
            return self.inherited(receiver, name, arguments, method)
        call = Call(self, kind, name, arguments, receiver)
        if isinstance(receiver, Unknown):
            modelled = not receiver.excused and not method
            return self._library(call, self._model(call, [kind, "Unknown"], exact=True) if modelled else None, method)
        if isinstance(receiver, Closure) and method:
            types = (each.type for each in method.declaration.parameters)
            typed = [self.coerce(value, each, method.owner) for value, each in zip(arguments, types, strict=False)]
            return self._returned(method, receiver.run(typed))
        model = self._model(call, [*self.lineage(kind)[:-1], *_functional(receiver), "Object"])
        if model is None and isinstance(receiver, Closure) and kind == "Function" and not self._is_default_method(name):
            return receiver.run(arguments)  # No declared type has told its interface, as in a list of lambdas.
        return self._library(call, model)

    def _is_default_method(self, name: str) -> bool:
        return any(self.environment.classes.mentioning(rf"\bdefault\b[^;(]*\b{name}\b"))

    def _on_scalar(self, receiver: Scalar, name: str, arguments: Sequence[Value], declared: Declared) -> Value:
        cls = receiver.kind
        if isinstance(cls, JavaClass) and any(
            each.declaration.accepts(len(arguments)) for each in cls.methods_named(name)
        ):
            return self.each_instance(receiver, lambda one: self._dispatch(one, name, arguments, declared))
        box = boxed(receiver)
        assert isinstance(box, Scalar)
        call = Call(self, box.kind, name, arguments, box)
        if model := self._model(call, self.lineage(box.kind)):
            with suppress(UnmodelledError):
                return model(call) or NULL
        if all(isinstance(each, Scalar) for each in arguments):  # A value's methods give equal results for equal calls.
            return self.shared((box, name, *arguments), lambda: self._library(call, None))
        return self._library(call, None)

    def inherited(self, receiver: Instance, name: str, arguments: Sequence[Value], abstract: Method | None) -> Value:
        """Call a method that an object has from a library's class."""
        if isinstance(receiver.base, Unknown) and name not in ("equals", "hashCode", "toString", "getClass"):
            return self._library(Call(self, receiver.cls, name, arguments, receiver), None, abstract)
        subject = receiver.constant or (receiver if name in ("getClass", "toString") else receiver.base) or receiver
        call = Call(self, subject.kind if receiver.constant else receiver.cls, name, arguments, subject)
        lineage = self.lineage(receiver.cls)
        if subject is receiver:  # An interface's models expect their own objects.
            lineage = [kind for kind in lineage if kind in ("Record", "Object", "Iterable", "Comparator")]
        return self._library(call, self._model(call, lineage), abstract)

    def invoke_static(self, kind: Kind, name: str, *arguments: Value, declared: Declared = ()) -> Value:
        if isinstance(kind, JavaClass) and (
            method := overloads.pick(self, kind.methods_named(name), arguments, declared)
        ):
            return self.call(method, None, arguments)
        call = Call(self, kind, name, arguments)
        lineage = self.lineage(kind) if isinstance(kind, JavaClass) else [kind]
        return self._library(call, find_model(self.environment.models.statics, lineage, name, len(arguments)))

    def _model(self, call: Call, lineage: Sequence[Kind], exact: bool = False) -> Model | None:
        """An unknown object can take only the models that never look at their receiver, which are those for `*`."""
        methods = self.environment.models.methods
        if exact:
            return methods.get(("Unknown", call.name)) or find_model(methods, lineage[:1], "*", 0)
        return find_model(methods, lineage, call.name, len(call.arguments))

    def _library(self, call: Call, model: Model | None, abstract: Method | None = None) -> Value:
        if model:
            try:
                return model(call) or NULL
            except UnmodelledError:
                pass
        for extension in self.environment.extensions:
            if result := extension.dispatch(call):
                return result
        return unresolved(call, abstract)

    def call(
        self, method: Method, this: Object | None, arguments: Sequence[Value], scope: Scope | None = None
    ) -> Value:
        """Inline one of the application's methods. Its parameters and top-level variables are left in `scope`."""
        call = Call(self, this.kind if this else method.owner, method.declaration.name, arguments, this or NULL)
        if not method.declaration.body:
            return self._library(call, None, method)
        if "synchronized" in method.declaration.modifiers:
            self.note_lock(method.declaration.span)
        instance = None if method.static or this is None else self._as_instance(method.owner, this)
        scope = scope or class_scope(method.owner, instance)
        proceed: Callable[[], Value] = partial(self._inline, method, scope, arguments)
        for extension in reversed(self.environment.extensions):
            proceed = partial(extension.around, call, method, self.stack[-1].this if self.stack else None, proceed)
        return proceed()

    def _as_instance(self, interface: JavaClass, this: Object) -> Instance:
        """A default method of a lambda or an unknown needs a `this` that passes other calls on."""
        if isinstance(this, Instance):
            return this
        instance = Instance(interface, shared=False)
        instance.delegate = this
        return instance

    @contextmanager
    def where_written(self, text: Expr) -> Iterator[None]:
        """Step out of the helpers that were handed this SQL, so that a report shows the line that spells it."""
        span, callers = self.span, self.callers
        for frame in reversed(self.stack):
            if not self.callers or not any(isinstance(each, Scalar) and each.term == text for each in frame.arguments):
                break
            *self.callers, self.terms.span = self.callers
        try:
            yield
        finally:
            self.terms.span, self.callers = span, callers

    def note_lock(self, span: Span) -> None:
        message = "this lock protects nothing, since every service has several instances"
        self.note("local-lock", message, "lock a row, or use a constraint", span)

    def _inline(self, method: Method, scope: Scope, arguments: Sequence[Value]) -> Value:
        declaration, span, context = method.declaration, self.span, self.context
        if len(self.stack) >= DEEPEST_CALLS:
            raise TooLargeError(f"its calls are nested more than {DEEPEST_CALLS} deep")
        depth = sum(frame.method.declaration is declaration for frame in self.stack)
        if depth > self.settings.loop:
            self._recurse(method, depth)
        if overloads.spreads(self, method, arguments):
            fixed, element = len(declaration.parameters) - 1, declaration.parameters[-1].type.array(-1)
            rest = [self.coerce(each, element, method.owner) for each in arguments[fixed:]]
            arguments = [*arguments[:fixed], Array.of(self, element, method.owner, rest)]
        for parameter, argument in zip(declaration.parameters, arguments, strict=True):
            self.declare(scope, parameter.name, parameter.type, argument)
        callers = self.callers
        self.callers = [*callers, span] if self.stack else callers
        self.stack.append(Frame(method, scope.this, arguments))
        try:
            return self.until(("return",), lambda: self._run(method, scope))
        except Unreachable:
            if not depth and method in self._cut:  # To leave out every run would hide what the request does.
                self.gap(UnreadableError(_too_deep(method)))
            raise
        finally:
            self.stack.pop()
            self.callers, self.context = callers, context

    def _recurse(self, method: Method, depth: int) -> None:
        """Go deeper than the loop bound, unless an earlier attempt has shown that the data decides how deep."""
        if method in self._bounded:
            self._cut.add(method)
            self.assume(FALSE, loop=True)
            message = f"runs in which {method} calls itself more than {self.settings.loop} levels deep are left out"
            self.note("loop-bound", message, "raise the bound with --loop", method.declaration.span)
            raise Unreachable
        self.recursive.add(method)
        if depth >= DEEPEST_RECURSION:
            raise TooDeepError(method)

    def _run(self, method: Method, scope: Scope) -> None:
        assert method.declaration.body
        statements = method.declaration.body.statements
        self.coverage.entered.add(method.declaration)
        scope.result = method.declaration.result
        if method.declaration.name == tree.CONSTRUCTOR:
            statements = self._chain(scope, statements)
        for statement in statements:
            self.execute(statement, scope)

    def _returned(self, method: Method, value: Value) -> Value:
        result = method.declaration.result
        return NULL if result.name == "void" else self.coerce(value, result, method.owner)

    def declare(self, scope: Scope, name: str, declared: tree.TypeName, value: Value | None) -> None:
        if value is not None and declared.name == "var" and isinstance(value, Scalar) and value.primitive:
            declared = tree.TypeName(str(value.kind))
        local = Local(Cell(), declared, scope.cls)
        if value is not None:
            self.write(local.cell, self.named(name, self.coerce(value, declared, scope.cls)))
        scope.variables[name] = local

    def named(self, name: str, value: Value) -> Value:
        """Let the IR call a value by its Java name."""
        if isinstance(value, Scalar) and isinstance(value.term, Var):
            self.terms.names.setdefault(value.term.name, name)
        return value

    # Constructors.

    def construct(
        self, kind: Kind, arguments: Sequence[Value], instance: Instance | None = None, declared: Declared = ()
    ) -> Value:
        """Run a constructor, on a new object unless one is given."""
        if isinstance(kind, str):
            statics, throwable = self.environment.models.statics, "Throwable" in self.lineage(kind)
            model = find_model(statics, [kind, "Throwable"] if throwable else [kind], "new", len(arguments))
            return self._library(Call(self, kind, "new", arguments), model)
        instance = instance or Instance(kind, self.setting_up)
        if constructor := overloads.pick(self, kind.constructors, arguments, declared):
            self._inline(constructor, class_scope(kind, instance), arguments)
        elif kind.constructors or (arguments and kind.name):
            self.unreadable(f"{kind.name} has no constructor for these arguments", "check that the code compiles")
        else:
            self._construct_parent(kind, instance, arguments)
        return instance

    def _chain(self, scope: Scope, statements: tuple[tree.Statement, ...]) -> tuple[tree.Statement, ...]:
        """Run a constructor's `this(...)` or `super(...)`, written or implied, and give its other statements."""
        assert scope.this
        match statements:
            case (tree.Evaluate(tree.Invoke(target, tree.CONSTRUCTOR, operands)), *_):
                arguments = [self.evaluate(each, scope) for each in operands]
                if isinstance(target, tree.This):
                    self.construct(scope.cls, arguments, scope.this)
                else:
                    self._construct_parent(scope.cls, scope.this, arguments)
                return statements[1:]
        self._construct_parent(scope.cls, scope.this, ())
        return statements

    def _construct_parent(self, cls: JavaClass, instance: Instance, arguments: Sequence[Value]) -> None:
        parent = cls.supertypes[0] if cls.written.extends else "Object"
        if isinstance(parent, JavaClass) and parent.kind != "interface":
            if cls in instance.enclosing:
                self.enclose(instance, parent, instance.enclosing[cls])
            self.construct(parent, arguments, instance)
        elif isinstance(parent, str) and parent != "Object" and (cls.name or self._is_library_class(parent)):
            try:
                base = self.construct(parent, arguments)
            except UnreadableError as error:
                base = self.gap(error)
            instance.base = base if isinstance(base, Object) else None
        self.initialize(cls, instance)

    def _is_library_class(self, name: str) -> bool:
        """An anonymous class does not say whether it extends or implements."""
        return "Throwable" in self.lineage(name) or any(
            kind == name and method.startswith("new") for kind, method in self.environment.models.statics
        )

    def enclose(self, instance: Instance, cls: JavaClass, scope: Scope) -> None:
        """Give the code of an inner class what it captures from the place where the object is made."""
        outer = cls.outer
        if outer and cls not in outer.member_classes.values():
            instance.enclosing[cls] = scope
        elif outer and cls.kind == "class" and "static" not in cls.written.modifiers:
            around = (each.this for each in scope.chain() if each.this and outer in each.this.cls.lineage)
            instance.enclosing[cls] = class_scope(outer, next(around, None))

    # What models need of any object.

    def apply(self, function: Value, *arguments: Value) -> Value:
        """Call a lambda, or any object that stands for one."""

        def run(one: Single) -> Value:
            if isinstance(one, Closure):
                return one.run(arguments)
            own = (name for name in _FUNCTIONAL_METHODS if isinstance(one, Instance) and one.cls.methods_named(name))
            return self.invoke(one, next(own, "apply"), *arguments)

        return self.each(self.require(function), run)

    def test(self, function: Value, *arguments: Value) -> Expr:
        return self.condition(self.apply(function, *arguments))

    def text(self, value: Value) -> Expr:
        """`String.valueOf`."""
        if isinstance(value, Scalar) and value.kind == "String":
            certain = not self.terms.possible(self.guard, value.null)
            return value.term if certain else self.terms.apply(Op.COALESCE, value.term, const("null"))
        absent = self.holds(value, lambda one: FALSE if isinstance(one, Unknown) else self.is_null(one))
        text = self.when(absent, lambda: string("null"), lambda: self.invoke(value, "toString"))
        return self.scalar(text, "String").term

    def equal(self, left: Value, right: Value) -> Expr:
        """`Objects.equals`."""
        if left is right:
            return TRUE
        left, right = boxed(left), boxed(right)
        if isinstance(left, Scalar) and isinstance(right, Scalar) and left.kind == right.kind != "BigDecimal":
            both_there = not self.terms.possible(self.guard, self.terms.or_(left.null, right.null))
            return self.terms.apply(Op.EQ if both_there else Op.SAME, left.term, right.term)
        absent, present = lambda: boolean(self.is_null(right)), lambda: self.invoke(left, "equals", right)
        return self.condition(self.when(self.is_null(left), absent, present))

    def iterate(self, source: Value, visit: Callable[[Value], Value | None]) -> None:
        """Run an action on each element of an array or an `Iterable`."""
        self.visit(self.entries(source), visit)

    def visit(self, entries: Entries, visit: Callable[[Value], Value | None]) -> None:
        for present, element in entries:
            with self.new_round():
                self.when(present, partial(visit, element))

    def entries(self, source: Value) -> Entries:
        """The elements that an array or an `Iterable` has now."""
        entries: list[tuple[Expr, Value]] = []
        options = self.options(self.require(source))

        def collect(when: Expr, one: Single) -> None:
            if isinstance(one, Instance) and isinstance(one.base, Container):
                one = one.base
            if isinstance(one, Unknown):
                unknown = tree.TypeName("List", (tree.OBJECT,))
                one = self.options(self.coerce(one, unknown, self.context))[0][1]
            if not isinstance(one, Container):
                self.unreadable("the elements of this object cannot be listed", "copy them into a list first")
            entries.extend((self.terms.and_(when, present), element) for present, element in one.entries(self))

        self.branch((when, partial(collect, when, one)) for when, one in options)
        return [
            (TRUE if self.terms.implies(self.guard, present) else present, element)
            for present, element in entries
            if self.terms.possible(self.guard, present)
        ]


def _too_deep(method: Method) -> Diagnostic:
    message = f"{method} calls itself more than {DEEPEST_RECURSION} levels deep"
    return Diagnostic("deep-recursion", message, method.declaration.span, "use a loop")


def _functional(receiver: Object) -> list[Kind]:
    return ["Comparator", "Function"] if isinstance(receiver, Closure) else []
