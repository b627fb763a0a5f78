"""Evaluates something on another service's behalf, such as the destinations of its listeners."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from invcheck_ir.expr import TRUE
from invcheck_java.index.classes import Method
from invcheck_java.interpreter import java
from invcheck_java.interpreter.state.machine import Machine
from invcheck_java.interpreter.state.values import Scalar
from invcheck_java.libraries.messaging.listeners import Listener, listeners
from invcheck_java.libraries.spring.context import beans, settings
from invcheck_java.libraries.spring.context.application import Application

_BEAN_PROPERTY = re.compile(r"#\{\s*@?(\w+)\.(\w+(?:\(\))?)\s*\}")
_MAY_LISTEN = (
    r"@(?!Event|TransactionalEvent)\w+Listener\b|\b(Binding|StreamsBuilder)\b|@Bean\b[^;]*\b(Consumer|Function)<"
)


@contextmanager
def at(m: Machine, app: Application, method: Method) -> Iterator[None]:
    """The current place decides whose beans and properties apply, and where a report points."""
    span, m.terms.span = m.span, method.declaration.span
    try:
        with beans.on_behalf_of(m, app.service):
            yield
    finally:
        m.terms.span = span


def listening(m: Machine, broker: str) -> list[Listener]:
    """With the destinations that only their beans know."""
    m.environment.classes.require_readable(_MAY_LISTEN)
    found = (each for each in listeners(m.environment.classes) if each.broker == broker)
    return m.shared(("listeners", broker), lambda: [_evaluated(m, each) for each in found])


def _evaluated(m: Machine, listener: Listener) -> Listener:
    def evaluate(destination: str) -> str:
        reference = _BEAN_PROPERTY.fullmatch(destination)
        if not reference:
            return destination
        bean, member = reference.groups()
        owners = [each for each in beans.all_candidates(listener.application) if bean in each.names]
        if not owners and bean != "__listener":
            return destination
        getter = member.removesuffix("()") if "(" in member else f"get{member[0].upper()}{member[1:]}"
        with at(m, listener.application, listener.method):
            name = java.invoke(m, owners[0].value(m) if owners else beans.bean(m, listener.bean), getter)
        return name.constant if isinstance(name, Scalar) and isinstance(name.constant, str) else destination

    for destination in listener.destinations:
        settings.remember_if_configured(m, listener.application, destination)
    with m.under(TRUE):
        return replace(listener, destinations=tuple(map(evaluate, listener.destinations)))
