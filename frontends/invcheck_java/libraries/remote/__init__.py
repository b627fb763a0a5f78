"""Calls to other services. The callee's code runs in place, between two cuts, on copies of what was sent."""

from collections.abc import Callable
from dataclasses import replace

from invcheck_ir.program import Execute
from invcheck_java.index.classes import Method
from invcheck_java.interpreter.state.machine import Frame, Machine
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import Instance, Value
from invcheck_java.libraries.jackson import documents, mappers
from invcheck_java.libraries.remote import clients, grpc, http, hypermedia, reactor, templates, urls
from invcheck_java.libraries.remote.interfaces import Interfaces
from invcheck_java.libraries.remote.others import Others
from invcheck_java.libraries.remote.resilience import Resilience


class _Http(Extension):
    models = Models(*(each.MODELS for each in (clients, grpc, http, hypermedia, mappers, reactor, templates, urls)))

    def dispatch(self, call: Call) -> Value | None:
        return hypermedia.on_model(call)

    def statement(self, m: Machine, execute: Execute, proceed: Callable[[Execute], Execute]) -> Execute:
        return proceed(replace(execute, arguments=tuple(documents.for_storing(m, each) for each in execute.arguments)))

    def around(self, call: Call, method: Method, caller: Instance | None, proceed: Callable[[], Value]) -> Value:
        """The framework subscribes to what an entry point returns."""
        m, result = call.m, proceed()
        if m.stack or m.setting_up:
            return result
        m.stack.append(Frame(method, None, call.arguments))  # What its stages call is no entry point.
        try:
            return reactor.blocked(m, result)
        finally:
            m.stack.pop()


EXTENSIONS: tuple[Extension, ...] = (_Http(), Resilience(), Interfaces(), Others())
