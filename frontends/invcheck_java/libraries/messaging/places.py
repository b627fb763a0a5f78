"""Evaluating something on another service's behalf."""

from collections.abc import Iterator
from contextlib import contextmanager

from invcheck_java.index.classes import Method
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.libraries.spring.context import beans
from invcheck_java.libraries.spring.context.application import Application


@contextmanager
def at(m: Machine, app: Application, method: Method) -> Iterator[None]:
    """The current place decides whose beans and properties apply, and where a report points."""
    span, m.terms.span = m.span, method.declaration.span
    try:
        with beans.on_behalf_of(m, app.service):
            yield
    finally:
        m.terms.span = span
