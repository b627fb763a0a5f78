"""Executes statements."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import partial
from itertools import count

from invcheck_ir.build import const
from invcheck_ir.expr import FALSE, TRUE, Expr, Op
from invcheck_ir.program import Body
from invcheck_ir.source import UnreadableError
from invcheck_java.interpreter.arrays import Container
from invcheck_java.interpreter.expressions import Expressions
from invcheck_java.interpreter.machine import Action, Arrival, Round
from invcheck_java.interpreter.tidy import tidy
from invcheck_java.interpreter.values import (
    NULL,
    Cell,
    Closure,
    Instance,
    Scalar,
    Scope,
    Thrown,
    Unknown,
    Value,
    boolean,
)
from invcheck_java.limits import MOST_ROUNDS, MOST_STEPS, TooLargeError
from invcheck_java.syntax import tree

_MOST_STATES = 32
_FORECAST = 64  # The round in which a loop's length is estimated. A counter that doubles has run out by then.
_Measures = dict[Hashable, int | Fraction]


class Interpreter(Expressions):
    _steps = 0

    def finish(self, taken: Iterable[str]) -> Body:
        """The program, in which no variable has one of the `taken` names."""
        for check in self.last_checks.values():
            check()
        return tidy(tuple(self.terms.body), self.terms.names, taken, self.optional, self.first_row_only)

    def execute(self, statement: tree.Statement, scope: Scope, labels: tuple[str, ...] = ()) -> None:
        self._steps += 1
        if self._steps > MOST_STEPS:
            raise TooLargeError(f"it executes more than {MOST_STEPS:,} Java statements")
        self.terms.span, self.context = statement.span, scope.cls
        try:
            self._execute(statement, scope, labels)
        except UnreadableError as error:
            unknown = self.gap(error)
            if isinstance(statement, tree.Variable):
                self.declare(scope, statement.name, tree.VAR, unknown)

    def _execute(self, node: tree.Statement, scope: Scope, labels: tuple[str, ...]) -> None:
        match node:
            case tree.Block(statements):
                self._sequence(statements, scope.child())
            case tree.Variable(name, declared, value):
                self.declare(scope, name, declared, self.evaluate(value, scope, declared) if value else None)
            case tree.Evaluate(expression):
                self.evaluate(expression, scope)
            case tree.If(condition, then, otherwise):
                # What a pattern binds outlives the statement only if one arm leaves.
                negated = isinstance(condition, tree.Unary | tree.Binary) and condition.operator in ("!", "||")
                inner = scope if negated or _leaves(otherwise) else scope.child()
                test = self.condition(self.evaluate(condition, inner))
                rest = [otherwise] if otherwise else []
                self.when(test, lambda: self.execute(then, inner), lambda: self._sequence(rest, inner))
            case tree.Loop():
                self.until(("break",), lambda: self._loop(node, scope.child(), labels))
            case tree.ForEach():
                self.until(("break",), lambda: self._for_each(node, scope, labels))
            case tree.Labelled(name, body):
                self.until(("break",), lambda: self.execute(body, scope, (*labels, name)), (name,))
            case tree.Jump(kind, value, label):
                result = self.evaluate(value, scope) if value else None
                if result and kind == "return":
                    result = self.coerce(result, scope.result, scope.cls)
                self.jump(kind, self.require(result) if result and kind == "throw" else result, label)
            case tree.Switch():
                self.switch(node, scope, ("break",))
            case tree.Try(cleanup=tree.Block() as cleanup):
                self.finally_(lambda: self._try(node, scope), lambda: self.execute(cleanup, scope))
            case tree.Try():
                self._try(node, scope)
            case tree.Synchronized(monitor, body):
                self.evaluate(monitor, scope)
                self.note_lock(node.span)
                self.execute(body, scope)
            case tree.ClassDeclaration(name=name):
                scope.cls.local_classes[name] = scope.cls.inner(node)
            case tree.Assert():
                pass  # Assertions are off unless the JVM is told otherwise.

    def _sequence(self, statements: Sequence[tree.Statement], scope: Scope) -> None:
        for statement in statements:
            self.execute(statement, scope)

    # Loops.

    def _loop(self, node: tree.Loop, scope: Scope, labels: tuple[str, ...]) -> None:
        def test() -> Expr:
            going_on = self.condition(self.evaluate(node.condition, scope)) if node.condition else TRUE
            seen.update(self._states(node, scope, counts_in_body, certain=going_on == TRUE))
            if seen:
                self.measure(node, _MOST_STATES - len(seen))
            return going_on

        def body() -> None:
            self.until(("continue",), lambda: self.execute(node.body, scope), (None, *labels))
            self._sequence(node.update, scope)

        self._sequence(node.start, scope)
        # A test that is only a flag or `true` leaves the counting to the body.
        flags = tree.Name, tree.Literal, tree.Unary
        counts_in_body = all(isinstance(each, flags) for each in tree.find(node.condition, tree.Node))
        seen: set[Hashable] = set()
        self.repeat(test, body, node.tests_first, counts_in_body)

    def _states(self, node: tree.Loop, scope: Scope, counts_in_body: bool, certain: bool) -> Iterator[Hashable]:
        """What steers a state machine or a walk along known objects, which runs on while it reaches new states.

        Numbers in the test are left to `measure`, since a counter is new in every round of an endless loop too.
        """
        switched = [each.subject for each in tree.find(node.body, tree.Switch)] if counts_in_body else []
        for name in (*tree.find(node.condition, tree.Name), *switched):
            local = isinstance(name, tree.Name) and self.local_variable(name.name, scope)
            value = self.read(local.cell) if local else NULL
            if isinstance(value, Scalar):
                if name in switched or "Enum" in self.lineage(value.kind) or (certain and value.kind == "String"):
                    yield from ((local, each) for _, each in self.cases(value.term) or ())
            elif certain and isinstance(value, Instance | Thrown):
                yield local, value

    def repeat(
        self, test: Callable[[], Expr], body: Action, tests_first: bool = True, counts_in_body: bool = False
    ) -> None:
        """Unroll a loop: in full while something finite is running out, and otherwise as far as the loop bound.

        The paths that end it jump to a "break", which the caller takes.
        """
        span, outer, rounds, mark = self.span, self.progress, self.rounds, len(self.exits)
        lowest: _Measures = {}
        measured: _Measures = {}
        try:
            for done in count():
                last = self.rounds[-1] if done else Round()
                self.progress, self.rounds = measured, (*rounds, Round())
                going_on = test() if done or tests_first else TRUE
                self.terms.span = span
                self.jump("break", when=self.terms.not_(going_on))
                first_sight = done <= (counts_in_body or not tests_first)
                moved = last.rows_left | last.elements_left
                measured |= {key: left for key, left in moved.items() if key not in measured and left >= 0}
                falling = any(
                    left < lowest[key] if key in lowest else first_sight or key in last.rows_left
                    for key, left in measured.items()
                )
                if done >= max(self.settings.loop, not tests_first) and not falling:
                    self._cut_short(mark, leaves=going_on != TRUE)
                if done >= MOST_ROUNDS or (done == _FORECAST and self._runs_long(mark, lowest, measured)):
                    self.unreadable(f"this loop runs more than {MOST_ROUNDS} times", "lower its count", "too-large")
                lowest |= {key: min(left, lowest.get(key, left)) for key, left in measured.items()}
                measured = {}
                self.progress = measured if counts_in_body else None
                body()
        finally:
            self.progress, self.rounds = outer, rounds

    def _has_ended(self, mark: int) -> bool:
        """Whether any path has left a loop without an exception, since there were `mark` exits."""
        return any(each.kind != "throw" for each in self.exits[mark:])

    def _runs_long(self, mark: int, before: _Measures, now: _Measures) -> bool:
        """Whether a loop that no path has left is, at its present pace, past the limit."""
        paces = {key: before[key] - left for key, left in now.items() if left < before.get(key, left)}
        return bool(paces) and not self._has_ended(mark) and all(now[key] > MOST_ROUNDS * paces[key] for key in paces)

    def _cut_short(self, mark: int, leaves: bool) -> None:
        """The paths that are left out go on as if the loop had ended, which keeps the guards after it simple."""
        if not self._has_ended(mark):  # To leave out every run would hide what the request does.
            message = f"no run gets to the end of this loop in {self.settings.loop} rounds"
            self.unreadable(message, "raise the bound with --loop, or make its body a functionality", "endless-loop")
        self.assume(FALSE, loop=True)
        message = f"runs that go round this loop more than {self.settings.loop} times are left out"
        self.note("loop-bound", message, "raise the bound with --loop")
        if leaves:
            self.jump("break")
        self.join(())

    def _for_each(self, node: tree.ForEach, scope: Scope, labels: tuple[str, ...]) -> None:
        def visit(element: Value) -> None:
            inner = scope.child()
            self.declare(inner, node.variable.name, node.variable.type, element)
            self.until(("continue",), lambda: self.execute(node.body, inner), (None, *labels))

        source = self.evaluate(node.source, scope)
        if isinstance(source, Closure) or (isinstance(source, Instance) and source.cls.methods_named("iterator")):
            cursor = source.run(()) if isinstance(source, Closure) else self.invoke(source, "iterator")
            self.repeat(
                lambda: self.condition(self.invoke(cursor, "hasNext")), lambda: visit(self.invoke(cursor, "next"))
            )
        elif isinstance(source, Container):
            source.for_each(self, visit)
        else:
            self.iterate(source, visit)

    # Switch.

    def switch(self, node: tree.Switch, scope: Scope, ends: tuple[str, ...] = ("yield",)) -> Value:
        subject = self.evaluate(node.subject, scope)
        if not any(isinstance(each, tree.Literal) and each.value is None for c in node.cases for each in c.labels):
            subject = self.require(subject)
        return self.until(ends, lambda: self._cases(node, subject, scope.child()))

    def _cases(self, node: tree.Switch, subject: Value, scope: Scope) -> None:
        starts: dict[tree.Case, tuple[Expr, Scope]] = {}
        for case in node.cases:
            inner = scope.child() if any(isinstance(each, tree.Pattern) for each in case.labels) else scope
            matches = self.terms.or_(*(self._matches(subject, label, inner) for label in case.labels if self._going))
            if case.condition and self._going:
                further = partial(self.evaluate, case.condition, inner)
                matches = self.condition(self.when(matches, further, lambda: boolean(FALSE)))
            starts[case] = self.terms.and_(self.guard, matches), inner
            self.guard = self.terms.and_(self.guard, self.terms.not_(matches))
        unmatched = self.guard
        falling: list[Arrival] = []
        for case, (guard, inner) in starts.items():
            for variable in (each for each in case.body if isinstance(each, tree.Variable)):
                self.declare(inner, variable.name, variable.type, None)  # Later cases can use it.
            self.guard = self.terms.or_(guard, unmatched if case.is_default else FALSE, *(each for each, _ in falling))
            falling = self.attempt(partial(self._sequence, case.body, inner))
        self.join(falling if any(case.is_default for case in node.cases) else [*falling, (unmatched, None)])

    @property
    def _going(self) -> bool:
        return self.guard != FALSE

    def _matches(self, subject: Value, label: tree.Expression, scope: Scope) -> Expr:
        if isinstance(label, tree.Pattern):
            return self.match(subject, label, scope)
        enum = isinstance(subject, Scalar) and "Enum" in self.lineage(subject.kind)
        if isinstance(label, tree.Name) and (enum or (isinstance(subject, Unknown) and label.name.isupper())):
            name = subject if isinstance(subject, Scalar) else self.scalar(subject)
            return self.terms.apply(Op.EQ, name.term, const(label.name))
        value = self.evaluate(label, scope)
        if isinstance(subject, Scalar) and subject.primitive and value is not NULL:
            value = self.scalar(value, subject.primitive)
        return self.equal(value, subject)

    # Exceptions.

    def _try(self, node: tree.Try, scope: Scope) -> None:
        body = partial(self._with_resources, node.resources, node.body, scope.child())
        if node.catches:
            self.catching(body, partial(self._catch, node.catches, scope))
        else:
            body()

    def _with_resources(
        self, resources: Sequence[tree.Variable | tree.Expression], body: tree.Block, scope: Scope
    ) -> None:
        if not resources:
            self.execute(body, scope)
            return
        first = resources[0]
        if isinstance(first, tree.Variable):
            self.execute(first, scope)
            first = tree.Name(first.name, span=first.span)
        resource, span = self.evaluate(first, scope), first.span
        failed = Cell(boolean(FALSE))

        def rethrow(exception: Value) -> None:
            self.write(failed, boolean(TRUE))
            self.jump("throw", exception)

        def close() -> None:
            self.terms.span = span
            present = self.terms.not_(FALSE if isinstance(resource, Unknown) else self.is_null(resource))
            self.catching(
                lambda: self.when(present, lambda: self.invoke(resource, "close")),
                # The body's own exception suppresses one from closing.
                lambda thrown: self.jump("throw", thrown, when=self.terms.not_(self.condition(self.read(failed)))),
            )

        use = partial(self._with_resources, resources[1:], body, scope)
        self.finally_(lambda: self.catching(use, rethrow) if isinstance(resource, Instance) else use(), close)

    def _catch(self, catches: Sequence[tree.Catch], scope: Scope, exception: Value) -> None:
        if not catches:
            self.jump("throw", self.merge(self.options(exception)))
            return
        clause = catches[0]

        def handle() -> None:
            inner = scope.child()
            self.declare(inner, clause.name, tree.VAR, self.merge(self.options(exception)))
            self.execute(clause.body, inner)

        caught = self.terms.or_(*(self.is_a(exception, scope.cls.resolve(each.name)) for each in clause.types))
        self.when(caught, handle, lambda: self._catch(catches[1:], scope, exception))


def _leaves(statement: tree.Statement | None) -> bool:
    if isinstance(statement, tree.Block):
        return any(map(_leaves, statement.statements[-1:]))
    return isinstance(statement, tree.Jump)
