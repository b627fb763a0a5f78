"""Vavr's `Try`, `Either` and `Option`. Each holds a value, or else an exception, a left side or nothing."""

from __future__ import annotations

from collections.abc import Callable

from invcheck_ir.expr import FALSE, TRUE, Expr
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.models import Call, Models
from invcheck_java.interpreter.state.values import NULL, ClassObject, Closure, Object, Value, boolean, boxed
from invcheck_java.interpreter.symbols import Symbols
from invcheck_java.libraries.jdk.streams import Optional
from invcheck_java.syntax.tree import TypeName

MODELS = Models(packages="io.vavr")
_ALL = "Try Either Option"
MODELS.extends("Object", _ALL)


class _Outcome(Object):
    def __init__(self, kind: str, good: bool, held: Value) -> None:
        self.kind, self.good, self.held = kind, good, boxed(held)

    def parts(self) -> list[Value]:
        return [self.held]

    def like(self, good: bool, held: Value) -> _Outcome:
        return _Outcome(str(self.kind), good, held)

    def guarded(self, m: Machine, action: Callable[[], Value]) -> Value:
        """Only a `Try` catches what its stages throw."""
        return m.catching(action, lambda error: self.like(False, error)) if self.kind == "Try" else action()


def _option(m: Machine, value: Value) -> Value:
    return m.select(m.is_null(value), _Outcome("Option", False, NULL), _Outcome("Option", True, value))


@MODELS.shape("Option")
def _any_option(symbols: Symbols, declared: TypeName) -> Value:
    optional = symbols.value(TypeName("java.util.Optional", declared.arguments))
    return _option(symbols.m, java.invoke(symbols.m, optional, "orElse", NULL))


@MODELS.static("Try", "of ofSupplier ofCallable run runRunnable")
def _attempt(call: Call) -> Value:
    start = _Outcome("Try", True, NULL)
    return start.guarded(call.m, lambda: start.like(True, java.apply(call.m, call[0])))


@MODELS.static(_ALL, "success right some failure left none")
def _known(call: Call) -> Value:
    return _Outcome(str(call.kind), call.name in ("success", "right", "some"), next(iter(call.arguments), NULL))


@MODELS.static("Option", "of ofOptional")
def _of_nullable(call: Call) -> Value:
    return _option(call.m, call[0] if call.name == "of" else java.invoke(call.m, call[0], "orElse", NULL))


@MODELS.method(_ALL, "isSuccess isRight isDefined isFailure isLeft isEmpty")
def _is_good(call: Call, outcome: _Outcome) -> Value:
    return boolean(TRUE if outcome.good == (call.name in ("isSuccess", "isRight", "isDefined")) else FALSE)


@MODELS.method(_ALL, "map mapTry flatMap flatMapTry peek andThen andThenTry onSuccess forEach")
def _on_good(call: Call, outcome: _Outcome) -> Value:
    m = call.m

    def run() -> Value:
        takes_value = not (isinstance(call[0], Closure) and call.name.startswith("andThen") and not call[0].unary)
        result = java.apply(m, call[0], *[outcome.held][:takes_value])
        return result if call.name.startswith("flat") else outcome.like(True, result) if "map" in call.name else outcome

    if not outcome.good:
        return outcome
    return run() if call.name in ("peek", "onSuccess", "forEach") else outcome.guarded(m, run)


@MODELS.method(_ALL, "mapLeft peekLeft onFailure onEmpty recover recoverWith orElse")
def _on_other(call: Call, outcome: _Outcome) -> Value:
    """Some take the class of the exceptions that they are for."""
    m, handler = call.m, call[-1]

    def run() -> Value:
        given = () if call.name in ("onEmpty", "orElse") else (outcome.held,)
        result = java.apply(m, handler, *given) if isinstance(handler, Closure) else handler
        if call.name in ("recover", "mapLeft"):
            return outcome.like(call.name == "recover", result)
        return result if call.name in ("recoverWith", "orElse") else outcome

    if outcome.good:
        return outcome
    fits: Expr = java.is_a(m, outcome.held, call[0].named) if isinstance(call[0], ClassObject) else TRUE
    return m.when(fits, (lambda: outcome.guarded(m, run)) if "recover" in call.name else run, lambda: outcome)


@MODELS.method(_ALL, "get getOrNull getOrElse getOrElseGet getOrElseThrow")
def _get(call: Call, outcome: _Outcome) -> Value:
    m = call.m
    if outcome.good or call.name == "getOrNull":
        return outcome.held if outcome.good else NULL
    if call.name == "get":
        m.jump("throw", outcome.held) if outcome.kind == "Try" else m.fail("NoSuchElementException")
    other = call[0]
    if isinstance(other, Closure):
        takes_cause = outcome.kind != "Option" and call.name != "getOrElse" and other.unary
        other = java.apply(m, other, *[outcome.held][:takes_cause])
    if call.name == "getOrElseThrow":
        m.jump("throw", other)
    return other


@MODELS.method("Try Either", "getCause getLeft")
def _get_other(call: Call, outcome: _Outcome) -> Value:
    call.m.fail("NoSuchElementException", TRUE if outcome.good else FALSE)
    return outcome.held


@MODELS.method("Option", "filter/1")
def _filter(call: Call, option: _Outcome) -> Value:
    passes = java.satisfies(call.m, call[0], option.held) if option.good else FALSE
    return call.m.select(passes, option, option.like(False, NULL))


@MODELS.method("Try Either", "fold")
def _fold(call: Call, outcome: _Outcome) -> Value:
    return java.apply(call.m, call[outcome.good], outcome.held)


@MODELS.method("Try", "andFinally andFinallyTry")
def _finally(call: Call, outcome: _Outcome) -> Value:
    def run() -> Value:
        java.apply(call.m, call[0])
        return outcome

    return outcome.guarded(call.m, run)


@MODELS.method(_ALL, "toEither/0 toOption toJavaOptional")
def _convert(call: Call, outcome: _Outcome) -> Value:
    if call.name == "toJavaOptional":
        return Optional(outcome.held if outcome.good else NULL)
    return _Outcome(call.name.removeprefix("to"), outcome.good, outcome.held)
