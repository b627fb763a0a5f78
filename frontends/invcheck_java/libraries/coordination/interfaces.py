"""Annotations on repositories, mappers and clients, whose methods have no body for `Extension.around` to wrap."""

from collections.abc import Callable
from typing import TypeVar

from invcheck_java.index.classes import JavaClass, Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.models import Call
from invcheck_java.interpreter.state.values import Value

_Marks = TypeVar("_Marks")


def around_bodiless(
    call: Call,
    concern: str,
    marks_of: Callable[[Method, JavaClass], _Marks | None],
    wrap: Callable[[Method, _Marks, Callable[[], Value]], Value],
) -> Value | None:
    """For `Extension.dispatch`: wrap a call if its method has marks, and let the other extensions make it."""
    m, kind = call.m, call.kind
    if not isinstance(kind, JavaClass):
        return None
    inside: list[tuple[JavaClass, str]] = m.local(("wrapped", concern), list)
    method = next(
        (each for each in kind.methods_named(call.name) if each.declaration.accepts(len(call.arguments))), None
    )
    if not method or (kind, call.name) in inside or not (marks := marks_of(method, kind)):
        return None

    def proceed() -> Value:
        inside.append((kind, call.name))
        try:
            return java.invoke(m, call.receiver, call.name, *call.arguments)
        finally:
            inside.pop()

    return wrap(method, marks, proceed)
