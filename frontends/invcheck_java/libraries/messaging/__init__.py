"""Messages, events and tasks. Each becomes a `Send` whose body is the code that it starts."""

from collections.abc import Iterable
from functools import partial

from invcheck_java.entries.entry import Entry, Framework, made_later
from invcheck_java.index.classes import Classes
from invcheck_java.interpreter.state.models import Call, Extension, Models
from invcheck_java.interpreter.state.values import Value
from invcheck_java.libraries.messaging import containers, delivery, envelopes, rabbit, streams, topics
from invcheck_java.libraries.messaging.consumers import unread_consumers
from invcheck_java.libraries.messaging.events import Events
from invcheck_java.libraries.messaging.listeners import STREAM_INPUT, TOPOLOGY_INPUT, listeners
from invcheck_java.libraries.messaging.tasks import Async
from invcheck_java.libraries.spring.context.application import applications


class _Brokers(Framework):
    models = Models(containers.MODELS, envelopes.MODELS, rabbit.MODELS, streams.MODELS, topics.MODELS)

    def discover(self, classes: Classes) -> Iterable[Entry]:
        """Every listener. Whether only analyzed code sends to one shows once the others are lowered."""
        for each in {listener.name: listener for listener in listeners(classes)}.values():
            method, run = each.factory or each.method, partial(delivery.listen, each)
            yield Entry(each.name, method.declaration.span, (method,), redeliverable=True, argument=made_later, run=run)
        yield from (each for app in applications(classes) for each in topics.polled(app))
        yield from unread_consumers(classes)

    def dispatch(self, call: Call) -> Value | None:
        if (topic := call.name.removesuffix(TOPOLOGY_INPUT)) != call.name:
            return envelopes.each_envelope(call.m, call[0], partial(streams.run_topology, call.m, topic))
        definition = call.name.removesuffix(STREAM_INPUT)
        return None if definition == call.name else topics.run_binding(call.m, definition, call[0])


EXTENSIONS: tuple[Extension, ...] = (Async(), Events(), _Brokers())
