"""Evaluates expressions."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Origin
from invcheck_ir.source import UnreadableError
from invcheck_ir.values import Type
from invcheck_java.index.classes import JavaClass, Kind, name_of
from invcheck_java.interpreter import operators, overloads
from invcheck_java.interpreter.arrays import Array
from invcheck_java.interpreter.inert import is_inert
from invcheck_java.interpreter.names import Names
from invcheck_java.interpreter.terms import ZERO
from invcheck_java.interpreter.values import (
    BOXES,
    DRIVER_CLASSES,
    NULL,
    WIDENING,
    Closure,
    Instance,
    Scalar,
    Scope,
    Single,
    Unknown,
    Value,
    boolean,
    class_scope,
    integer,
    string,
)
from invcheck_java.syntax import tree

_OF_OBJECT = ("getClass", "hashCode", "equals", "toString", "clone")
_STATEMENTS = ("Statement", "PreparedStatement")


class Expressions(Names):
    @abstractmethod
    def switch(self, node: tree.Switch, scope: Scope) -> Value: ...

    def evaluate(self, expression: tree.Expression, scope: Scope, expected: tree.TypeName | None = None) -> Value:
        """`expected` gives a bare `{...}` its type. What cannot be read becomes a gap, and an unknown value."""
        span, self.terms.span = self.span, expression.span
        if not isinstance(expression, tree.MethodReference):
            self.coverage.reached.add(expression)
        try:
            return self._evaluate(expression, scope, expected)
        except UnreadableError as error:
            return self.gap(error)
        finally:
            self.terms.span = span

    def _evaluate(self, node: tree.Expression, scope: Scope, expected: tree.TypeName | None) -> Value:
        match node:
            case tree.Literal(None):
                return NULL
            case tree.Literal(value, kind) if value is not None:
                return Scalar(const(chr(int(value)) if kind == "char" else value), kind)
            case tree.Name() | tree.Member() | tree.Index():
                return self.place(node, scope).read()
            case tree.This(qualifier) | tree.Super(qualifier):
                this = self.this(scope, qualifier)
                return this.constant or this.delegate or this
            case tree.Invoke():
                return self._invoke(node, scope)
            case tree.New():
                return self._new(node, scope)
            case tree.NewArray():
                return self._new_array(node, scope, node.type or expected or tree.OBJECT.array())
            case tree.Unary(operator, operand):
                inner = self.evaluate(operand, scope)
                return operators.unary(self, operator, self._operand(inner, boolean(TRUE) if operator == "!" else NULL))
            case tree.Binary("&&" | "||" as operator, left, right):
                decided, test = const(operator == "||"), self.condition(self.evaluate(left, scope))
                going_on = test if operator == "&&" else self.terms.not_(test)
                return self._short_circuit(going_on, right, scope, decided)
            case tree.Binary(operator, left, right):
                return self._binary(operator, self.evaluate(left, scope), self.evaluate(right, scope))
            case tree.Step(operator, target, prefix):
                place = self.place(target, scope)
                old = place.read()
                new = place.write(self._compound(operator, old, integer(1)))
                return new if prefix else old
            case tree.Assign(operator, target, operand):
                place = self.place(target, scope)
                if operator:
                    return place.write(self._compound(operator, place.read(), self.evaluate(operand, scope)))
                return place.write(self.evaluate(operand, scope))
            case tree.Conditional():
                return self._conditional(node, scope)
            case tree.Cast(declared, operand):
                return self._cast(self.evaluate(operand, scope), declared, scope)
            case tree.InstanceOf(operand, pattern):
                return boolean(self.match(self.evaluate(operand, scope), pattern, scope))
            case tree.Lambda():
                run = partial(self._run_lambda, node, scope)
                return Closure(run, node=node, inert=partial(is_inert, self, node, scope))
            case tree.MethodReference():
                run = partial(self._run_reference, node, self._method_reference(node, scope))
                return Closure(run, node=node, inert=partial(is_inert, self, node, scope))
            case tree.ClassLiteral(declared):
                return self.class_object(scope.cls.resolve(declared.name), declared.dimensions)
            case tree.Switch():
                return self.switch(node, scope)
        return self.unreadable("this is not an expression", "check that the code compiles")

    # Operators.

    def _short_circuit(self, going_on: Expr, right: tree.Expression, scope: Scope, decided: Expr) -> Value:
        """The result leaves the path condition out, so that the same test elsewhere is seen to be the same."""
        results = [decided]
        self.when(going_on, lambda: results.append(self.condition(self.evaluate(right, scope))))
        if decided == FALSE:
            return boolean(self.terms.and_(going_on, results[-1]))
        return boolean(self.terms.or_(self.terms.not_(going_on), results[-1]))

    def _operand(self, value: Value, other: Value) -> Scalar:
        """An unknown takes the type that the value has on other paths, or that of the other operand."""
        options = [each for _, each in self.options(value)]
        if any(isinstance(each, Unknown) for each in options):
            known = (each.primitive for each in (*options, other) if isinstance(each, Scalar))
            return self.scalar(value, next(known, None) or "long")
        scalar = self.scalar(value)
        if not scalar.primitive:
            self.unreadable(f"a {name_of(scalar.kind)} cannot be an operand here", "check that the code compiles")
        return scalar

    def _binary(self, operator: str, left: Value, right: Value) -> Value:
        operands = [option for side in (left, right) for _, option in self.options(side)]
        if operator == "+" and any(not _is_numeric(each) for each in operands):
            return string(self.terms.apply(Op.CONCAT, self.text(left), self.text(right)))
        if operator in ("==", "!=") and not any(isinstance(each, Scalar) and each.kind in BOXES for each in operands):
            same = self.holds(left, lambda one: self.holds(right, partial(self._identical, one)))
            return boolean(same if operator == "==" else self.terms.not_(same))
        return operators.binary(self, operator, self._operand(left, right), self._operand(right, left))

    def _identical(self, left: Single, right: Single) -> Expr:
        """`==` on references."""
        terms = self.terms
        if left == right:
            return TRUE
        if left is NULL or right is NULL:
            return self.is_null(right if left is NULL else left)
        if isinstance(left, Unknown) or isinstance(right, Unknown):
            unknown, other = (left, right) if isinstance(left, Unknown) else (right, left)
            assert isinstance(unknown, Unknown)
            if isinstance(other, Scalar):
                return self.equal(self.scalar(unknown, other.kind), other)
            return self.unknown_fact(unknown, other.label if isinstance(other, Unknown) else f"object {id(other)}")
        if not isinstance(left, Scalar) or not isinstance(right, Scalar):
            return FALSE
        equal = self.equal(left, right)
        interned = left.kind == "String" and self.cases(left.term) and self.cases(right.term)
        if interned or left.primitive in ("boolean", "char") or "Enum" in self.lineage(left.kind):
            return equal
        cached = left.null
        if left.primitive and left.term.type is Type.INT:
            small = terms.apply(Op.GE, left.term, const(-128)), terms.apply(Op.LE, left.term, const(127))
            cached = terms.or_(cached, terms.and_(*small))
        if not terms.implies(equal, cached):
            message = f"this compares two {name_of(left.kind)} objects by identity, so equal values may differ"
            self.warn("identity-comparison", message, "use equals()")
        return terms.and_(equal, terms.or_(cached, self.choose(Type.BOOL, Origin.UNKNOWN, "both are one object")))

    def _compound(self, operator: str, old: Value, operand: Value) -> Value:
        result = self._binary(operator, old, operand)
        return self.scalar(result, old.primitive) if isinstance(old, Scalar) and old.primitive else result

    def _conditional(self, node: tree.Conditional, scope: Scope) -> Value:
        test, entry = self.condition(self.evaluate(node.condition, scope)), self.guard
        arms: list[tuple[Expr, Value]] = []

        def run(when: Expr, arm: tree.Expression) -> None:
            arms.append((when, self.evaluate(arm, scope)))

        self.when(test, partial(run, test, node.then), partial(run, self.terms.not_(test), node.otherwise))
        kinds = [value.kind if isinstance(value, Scalar) else None for _, value in arms]
        if len(arms) == 1 and entry != FALSE:  # The arm that is not taken still decides the type.
            kinds.append(self.static_type(node.otherwise if arms[0][0] == test else node.then, scope))
        common = operators.common_primitive(kinds)
        if common is None:
            return self.merge(arms)
        return self.branch((when, partial(self.scalar, value, common)) for when, value in arms)

    def _cast(self, value: Value, declared: tree.TypeName, scope: Scope) -> Value:
        kind = scope.cls.resolve(declared.name)
        checkable = isinstance(kind, JavaClass) or kind in self.environment.models.parents
        if checkable and not declared.dimensions:

            def misfit(one: Single) -> Expr:
                if not isinstance(one, Scalar | Instance) or kind in DRIVER_CLASSES.get(one.kind, ()):
                    return FALSE
                return self.terms.not_(self.terms.or_(self.is_null(one), self.is_a(one, kind)))

            self.fail("ClassCastException", self.holds(value, misfit))
        return self.coerce(value, declared, scope.cls)

    def match(self, value: Value, pattern: tree.Pattern, scope: Scope, nested: bool = False) -> Expr:
        """Test a pattern, and bind its variables."""
        declared = pattern.type
        kind = "[]" if declared.dimensions else scope.cls.resolve(declared.name)
        fits = TRUE if kind == "var" or kind in BOXES else self.is_a(value, kind)
        if nested and pattern.components is None:
            fits = self.terms.or_(fits, self.is_null(value))

        def bind() -> Value:
            narrowed = self.coerce(self.merge(self.options(value)), declared, scope.cls)
            if pattern.name:
                self.declare(scope, pattern.name, declared, narrowed)
            accessors = kind.written.components if isinstance(kind, JavaClass) else ()
            parts = zip(accessors, pattern.components or (), strict=False)
            tests = [self.match(self.invoke(narrowed, each.name), part, scope, nested=True) for each, part in parts]
            return boolean(self.terms.and_(*tests))

        if pattern.components is None:
            self.when(fits, bind)
            return fits
        return self.condition(self.when(fits, bind, lambda: boolean(FALSE)))

    # Calls.

    def _arguments(self, nodes: Sequence[tree.Expression], scope: Scope) -> tuple[list[Value], list[Kind | None]]:
        values = [self.evaluate(each, scope) for each in nodes]
        self.context = scope.cls
        return values, [self.static_type(each, scope) for each in nodes]

    def _invoke(self, node: tree.Invoke, scope: Scope) -> Value:
        name, target = node.name, node.target
        if target is None:
            return self._invoke_in_sight(name, scope, *self._arguments(node.arguments, scope))
        if isinstance(target, tree.Super):
            return self._invoke_super(target, name, scope, *self._arguments(node.arguments, scope))
        if kind := self.named_class(target, scope):
            arguments, declared = self._arguments(node.arguments, scope)
            return self.invoke_static(kind, name, *arguments, declared=declared)
        receiver = self.evaluate(target, scope)
        static = self.static_type(target, scope)
        if receiver is NULL and name != "close" and static in _STATEMENTS:
            self.unreadable("no statement has been prepared here", "prepare it in this method, or in the constructor")
        arguments, declared = self._arguments(node.arguments, scope)
        return self.invoke(receiver, name, *arguments, declared=declared, seen_as=static)

    def _invoke_in_sight(self, name: str, scope: Scope, arguments: list[Value], declared: list[Kind | None]) -> Value:
        classes = [each for each in scope.chain() if each.opens_class]
        for each in classes:
            if method := overloads.pick(self, each.cls.methods_named(name), arguments, declared):
                if method.static or "private" in method.declaration.modifiers:
                    return self.call(method, each.this, arguments)
                return self.invoke(self.this(each), name, *arguments, declared=declared, seen_as=each.cls)
        imported = self.statically_imported(name, scope)
        for each in classes if imported is None else ():
            if each.cls.kind == "enum" and name in ("values", "valueOf"):
                return self.invoke_static(each.cls, name, *arguments)
            if each.this and (each.this.base or each.this.constant or each is classes[-1] or name in _OF_OBJECT):
                return self.invoke(each.this, name, *arguments)
        if imported is None:
            self.unreadable(f"{name}() is not declared", "include its source in the app folder", "unresolved-call")
        return self.invoke_static(imported, name, *arguments, declared=declared)

    def _invoke_super(
        self, target: tree.Super, name: str, scope: Scope, arguments: Sequence[Value], declared: Sequence[Kind | None]
    ) -> Value:
        named = scope.cls.resolve(target.qualifier) if target.qualifier else scope.cls
        methods = named.methods_named(name) if isinstance(named, JavaClass) else []
        method = overloads.pick(self, [each for each in methods if each.owner is not scope.cls], arguments, declared)
        if method and method.declaration.body:
            return self.call(method, self.this(scope), arguments)
        return self.inherited(self.this(scope), name, arguments, None)

    def _new(self, node: tree.New, scope: Scope) -> Value:
        if node.outer is None:
            return self._instantiate(node, scope, scope)

        def within(outer: Single) -> Value:
            if not isinstance(outer, Instance):
                self.unreadable("the enclosing object is not known", "create the inner object inside its outer class")
            return self._instantiate(node, scope, class_scope(outer.cls, outer))

        return self.each(self.require(self.evaluate(node.outer, scope)), within)

    def _instantiate(self, node: tree.New, scope: Scope, enclosing: Scope) -> Value:
        kind = scope.cls.inner(node.body) if node.body else enclosing.cls.resolve(node.type.name)
        return self._create(kind, enclosing, *self._arguments(node.arguments, scope))

    def _create(
        self, kind: Kind, scope: Scope, arguments: Sequence[Value], declared: Sequence[Kind | None] = ()
    ) -> Value:
        if isinstance(kind, str):
            return self.construct(kind, arguments)
        instance = Instance(kind, self.setting_up)
        self.enclose(instance, kind, scope)
        return self.construct(kind, arguments, instance, declared)

    def _new_array(self, node: tree.NewArray, scope: Scope, declared: tree.TypeName) -> Value:
        element = declared.array(-1)
        if node.sizes:
            sizes = [self.scalar(self.evaluate(each, scope), "int").term for each in node.sizes]
            return self._allocate(element, scope.cls, sizes)
        values = [self.coerce(self.evaluate(each, scope, element), element, scope.cls) for each in node.elements]
        return Array.of(self, element, scope.cls, values)

    def _allocate(self, element: tree.TypeName, context: JavaClass, sizes: Sequence[Expr]) -> Array:
        self.fail("NegativeArraySizeException", self.terms.apply(Op.LT, sizes[0], ZERO))
        count = self.bound(sizes[0], "this array") if sizes[1:] else 0
        rows = [self._allocate(element.array(-1), context, sizes[1:]) for _ in range(count)]
        return Array.of(self, element, context, rows, sizes[0])

    def _run_lambda(self, node: tree.Lambda, captured: Scope, arguments: Sequence[Value]) -> Value:
        if len(arguments) != len(node.parameters):
            self.unreadable("this call on a lambda is not modelled", "call the lambda's own method")
        scope, body = Scope(captured.cls, captured.this, captured), node.body
        for parameter, argument in zip(node.parameters, arguments, strict=True):
            self.declare(scope, parameter.name, parameter.type, argument)
        if isinstance(body, tree.Block):
            return self.until(("return",), lambda: self.execute(body, scope))
        return self.evaluate(body, scope)

    def _run_reference(
        self, node: tree.MethodReference, target: Callable[[Sequence[Value]], Value], arguments: Sequence[Value]
    ) -> Value:
        self.coverage.reached.add(node)
        return target(arguments)

    def _method_reference(self, node: tree.MethodReference, scope: Scope) -> Callable[[Sequence[Value]], Value]:
        name, target = node.name, node.target
        if isinstance(target, tree.Super):
            return lambda arguments: self._invoke_super(target, name, scope, arguments, ())
        if isinstance(target, tree.TypeExpression) and target.type.dimensions and name == "new":
            element = target.type.array(-1)
            return lambda arguments: self._allocate(element, scope.cls, [self.scalar(arguments[0], "int").term])
        kind = self.named_class(target, scope)
        if kind is None:
            receiver = self.require(self.evaluate(target, scope))
            return lambda arguments: self.invoke(receiver, name, *arguments)
        return partial(self._create, kind, scope) if name == "new" else partial(self._invoke_unbound, kind, name)

    def _invoke_unbound(self, kind: Kind, name: str, arguments: Sequence[Value]) -> Value:
        if self.has_static(kind, name, len(arguments)) or not arguments:
            return self.invoke_static(kind, name, *arguments)
        first = arguments[0]
        if isinstance(first, Unknown) or any(isinstance(each, Closure) for _, each in self.options(first)):
            first = self.coerce(
                first, tree.TypeName(name_of(kind)), kind if isinstance(kind, JavaClass) else self.context
            )
        elif isinstance(kind, str) and self.is_a(first, kind) == FALSE and self.is_null(first) != TRUE:
            return self.invoke_static(kind, name, *arguments)
        return self.invoke(first, name, *arguments[1:])


def _is_numeric(value: Single) -> bool:
    if isinstance(value, Scalar):
        return value.primitive in (*WIDENING, "char")
    return isinstance(value, Unknown) and value.kind == "Object"
