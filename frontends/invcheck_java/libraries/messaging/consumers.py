"""Finds the code that consumes messages by a means that is not modelled, such as a `KafkaConsumer`."""

from collections.abc import Iterator
from dataclasses import dataclass

from invcheck_ir.source import Diagnostic
from invcheck_java.entries.entry import Entry
from invcheck_java.index.classes import Classes, JavaClass
from invcheck_java.libraries.messaging.listeners import JMS, RABBIT, TOPICS, bound_destination
from invcheck_java.libraries.messaging.topologies import SOURCES, destinations, topology
from invcheck_java.libraries.spring.context.application import Application, applications
from invcheck_java.syntax import tree

# What such a file mentions, and the methods and constructors whose first argument names its destinations.
_SIGNS = {
    TOPICS: (
        r"\b(StreamsBuilder|KafkaConsumer|ReceiverOptions|ContainerProperties)\b",
        (*SOURCES, "subscribe", "subscription", "ContainerProperties"),
    ),
    RABBIT: (r"MessageListenerContainer|basicConsume", ("setQueueNames", "addQueueNames", "setQueues", "basicConsume")),
    JMS: (r"MessageListenerContainer", ("setDestinationName",)),
}
_ROUTES = r"\bextends\s+RouteBuilder\b|\b(Command|DomainEvent)HandlersBuilder\b"  # Of Camel and Eventuate.
_DATA_ACCESS = r"(?i)persistence|jdbc|batis|jooq"


@dataclass(frozen=True)
class _Consumer:
    cls: JavaClass
    place: tree.Node
    destinations: list[str] | None  # None where they are not known.


def other_consumers(classes: Classes, broker: str, destination: str | None) -> Iterator[JavaClass]:
    """Those that may get a message. A destination of None may be any."""
    for each in (each for app in applications(classes) for each in _consumers(app, broker)):
        if destination is None or each.destinations is None or destination in each.destinations:
            yield each.cls


def unread_consumers(classes: Classes) -> Iterator[Entry]:
    """Messages from outside may reach them too, so in a service with a database each class is an entry point."""
    for app in (each for each in applications(classes) if each.mentions(_DATA_ACCESS)):
        places = {cls: cls.written.span for cls in app.mentioning(_ROUTES)}
        places |= {each.cls: each.place.span for broker in _SIGNS for each in _consumers(app, broker)}
        for cls, span in places.items():
            message = f"{cls.name} consumes messages by a means that is not modelled"
            hint = 'name the method that handles them in the manifest: {"entry": "Class.method"}'
            yield Entry(cls.name, span, (), Diagnostic("unmodelled-framework", message, span, hint))


def _consumers(app: Application, broker: str) -> Iterator[_Consumer]:
    mentions, subscribing = _SIGNS[broker]
    modelled = {id(node) for method in topology(app).methods for node in tree.find(method.declaration, tree.Expression)}
    for cls in app.mentioning(mentions):
        for name, argument in _first_arguments(cls):
            if name in subscribing and id(argument) not in modelled:
                yield _Consumer(cls, argument, destinations(cls, argument))
    for factory in app.factories if broker == TOPICS else ():
        declared = factory.declaration.result
        if declared.simple in ("BiFunction", "BiConsumer") and declared.argument(0).simple in ("KStream", "KTable"):
            bindings = (bound_destination(app, f"{factory.declaration.name}-in-{at}") for at in (0, 1))
            yield _Consumer(factory.owner, factory.declaration, [name for each in bindings for name in each.split(",")])


def _first_arguments(cls: JavaClass) -> Iterator[tuple[str, tree.Expression]]:
    for node in tree.find(cls.written, tree.Expression):
        if isinstance(node, tree.New) and node.arguments:
            yield node.type.simple, node.arguments[0]
        elif isinstance(node, tree.Invoke) and node.arguments:
            in_memory = tree.dotted(node.target) in ("Arrays", "StreamSupport")
            if not in_memory and not isinstance(node.arguments[0], tree.Lambda | tree.MethodReference):
                yield node.name, node.arguments[0]
